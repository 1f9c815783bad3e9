//! An input with its types: text whose types are inferred, or files that state theirs.

use std::sync::Arc;

use arrow_schema::DataType;

use super::documents::{xlsx, xml};
use super::inferred::{Inferred, Known};
use super::portion::{self, Keeper, Lesson, Portion, Seams};
use super::scan::Scan;
use super::typed::{Bound, Parts, Typed};
use super::{Change, InputStyle, Settings, source};
use crate::data::{Kind, Shape, Slot, SlotSet, Slots, quoted_name};
use crate::error::{Error, Notes, Result};
use crate::format::{Format, ReadOptions, Verbatim};
use crate::io::{Input, Location};
use crate::resources::Resources;

/// Files and pipes that are read as one stream.
pub(crate) struct Dataset {
    /// As they were named.
    locations: Vec<Location>,
    options: ReadOptions,
    name: String,
    body: Body,
}

enum Body {
    Text(Inferred),
    /// Text that gaul makes of a document or of a database's rows, and what the columns of those were.
    Converted(Inferred, Vec<SourceColumn>),
    Typed(Arc<Typed>),
}

/// A database's rows as JSONL. One that has no fixed columns lists none.
pub(crate) struct RowSource {
    pub location: Location,
    pub columns: Vec<SourceColumn>,
}

#[derive(Clone)]
pub(crate) struct SourceColumn {
    pub name: String,
    /// `None` is left to inference.
    pub kind: Option<Kind>,
    pub stored: Option<DataType>,
}

/// An input's types, tied to slots.
#[derive(Clone)]
pub(crate) struct Binding {
    /// An entity.
    pub shape: Shape,
    pub verbatim: Option<Verbatim>,
    /// Rows that fail one of these need not be read.
    pub bounds: Vec<Bound>,
    /// `None` for typed files.
    pub(super) known: Option<Known>,
}

impl Binding {
    /// The slots that a scan can fill, with the text of each column in that column's place.
    pub fn slots(&self) -> Vec<Slot> {
        let texts = self.verbatim.iter().flat_map(|verbatim| &verbatim.columns).map(|&(.., text)| text);
        texts.chain(self.shape.slots()).collect()
    }

    /// The columns that a plan relies on if it reads the `live` slots, or uses every key that there is.
    pub fn doubts(&self, live: &SlotSet, needs_all_keys: bool) -> Vec<usize> {
        let unsettled = self.known.as_ref().filter(|known| !known.is_settled);
        unsettled.map_or(Vec::new(), |known| known.reader.doubts(self.shape.fields(), live, needs_all_keys))
    }

    pub fn is_typed(&self) -> bool {
        self.known.is_none()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ScanRequest<'a> {
    pub binding: &'a Binding,
    /// The slots that frames must hold, at any depth.
    pub live: &'a SlotSet,
    /// The table columns whose inferred kind the plan relies on.
    pub checked: &'a [usize],
    /// `None` is the whole input.
    pub portion: Option<&'a Portion>,
    /// Save what a pipe gives, for later scans.
    pub keep: bool,
    /// Go on from the chunk that contradicted the last scan, in place of starting over.
    pub resume: bool,
}

impl Dataset {
    pub fn open(
        mut locations: Vec<Location>,
        options: &ReadOptions,
        resources: &Arc<Resources>,
        notes: &Notes,
    ) -> Result<Dataset> {
        let name = match locations.as_slice() {
            [] => return Err(Error::meta("there is no file to read")),
            [only] => only.name(),
            [first, second] => format!("{} and {}", first.name(), second.name()),
            [first, others @ ..] => format!("{} and {} other files", first.name(), others.len()),
        };
        let settings = Settings::new(name.clone(), options, resources.memory, notes)?;
        let format = match source::named_format(&locations[0].name(), &settings) {
            None => source::format_by_magic(&locations[0].peek(source::MAGIC_SIZE)?),
            named => named,
        };
        settings.refuse_foreign_options(format)?;
        let converted = |locations: Vec<Location>, from, sep: Option<&str>| {
            let options =
                ReadOptions { from: Some(from), sep: sep.map(str::to_owned), encoding: None, ..options.clone() };
            let settings = Settings::new(name.clone(), &options, resources.memory, notes)?;
            Ok::<_, Error>(Body::Converted(Inferred::open(locations, settings, resources)?, Vec::new()))
        };
        let body = match format {
            Some(format @ (Format::Parquet | Format::Avro | Format::Arrow)) => {
                Body::Typed(Arc::new(Typed::open(format, &locations, &settings, resources)?))
            }
            Some(Format::Xlsx) => {
                let sheets = locations.iter().map(|location| xlsx::as_csv(location.clone(), &settings, resources));
                converted(sheets.collect::<Result<_>>()?, Format::Csv, Some(","))?
            }
            Some(Format::Xml) => converted(xml::as_jsonl(&locations, &settings, resources)?, Format::Jsonl, None)?,
            _ => Body::Text(Inferred::open(locations.clone(), settings, resources)?),
        };
        Dataset { locations, options: options.clone(), name, body }.checked()
    }

    pub fn of_rows(
        source: RowSource,
        options: &ReadOptions,
        resources: &Arc<Resources>,
        notes: &Notes,
    ) -> Result<Dataset> {
        let RowSource { mut location, columns } = source;
        let (name, as_json) = (location.name(), ReadOptions { from: Some(Format::Jsonl), ..options.clone() });
        let mut settings = Settings::new(name.clone(), &as_json, resources.memory, notes)?;
        if !columns.is_empty() && settings.schema.is_none() {
            let is_empty = location.peek(1)?.is_empty();
            settings.declare(
                columns.iter().map(|column| (&column.name, column.kind.clone().or(is_empty.then_some(Kind::Unknown)))),
            );
        }
        let body = Body::Converted(Inferred::open(vec![location.clone()], settings, resources)?, columns);
        Dataset { locations: vec![location], options: options.clone(), name, body }.checked()
    }

    fn checked(self) -> Result<Dataset> {
        if let (Body::Typed(typed), Some(key)) = (&self.body, &self.options.filename)
            && typed.bind(&mut Slots::default()).iter().any(|(name, _)| name == key)
        {
            return Err(filename_clash(&self.name, key));
        }
        Ok(self)
    }

    fn text(&self) -> Option<&Inferred> {
        match &self.body {
            Body::Text(text) | Body::Converted(text, _) => Some(text),
            Body::Typed(_) => None,
        }
    }

    pub fn is_typed(&self) -> bool {
        self.text().is_none()
    }

    pub fn name(&self) -> String {
        self.name.clone()
    }

    pub fn sources(&self) -> (&[Location], &ReadOptions) {
        (&self.locations, &self.options)
    }

    /// Whether the input is one entity, and not a stream of them.
    pub fn is_single(&self) -> bool {
        matches!(&self.body, Body::Text(text) if text.is_single)
    }

    pub fn style(&self) -> InputStyle {
        match &self.body {
            Body::Text(text) => text.style(),
            _ => {
                let had_header = self.text().is_none_or(|text| text.style().had_header);
                InputStyle { format: Format::Tsv, separator: b'\t', had_header, has_decimal_comma: false }
            }
        }
    }

    /// What reading the `live` slots of a binding takes: once, and for each worker.
    pub fn memory(&self, binding: &Binding, live: &SlotSet) -> (usize, usize) {
        match &self.body {
            Body::Text(text) | Body::Converted(text, _) => text.decoder_memory,
            Body::Typed(typed) => typed.memory(&binding.shape, live),
        }
    }

    /// What a download or a query takes for as long as it is open.
    pub fn standing_memory(&self) -> usize {
        self.streams().map(|stream| stream.memory).max().unwrap_or(0)
    }

    fn streams(&self) -> impl Iterator<Item = &crate::io::Stream> {
        let locations = self.text().into_iter().flat_map(|text| text.locations.iter());
        locations.filter_map(|location| if let Location::Stream(stream) = location { Some(&**stream) } else { None })
    }

    /// Ends any query that has not been read to its end.
    pub fn close(&self) {
        self.streams().for_each(crate::io::Stream::close);
    }

    /// The bytes of all its files, unless one is a pipe.
    pub fn stored_size(&self) -> Option<u64> {
        self.text().map_or(&self.locations[..], |text| &text.locations).iter().map(Location::stored_size).sum()
    }

    /// Whether it is files of a table that are quick to read again.
    pub fn is_plain_table(&self) -> bool {
        matches!(&self.body, Body::Text(text) if text.is_plain_table())
    }

    /// Whether it can be read only once, unless that reading is kept.
    pub fn is_pipe(&self) -> bool {
        self.text().is_some_and(Inferred::is_pipe)
    }

    /// Whether it is a pipe whose writer may go on for ever, and so is not read ahead.
    pub fn is_endless(&self) -> bool {
        self.is_pipe() && self.streams().next().is_none()
    }

    /// Whether opening the same paths again would not give the same bytes, as a new download or query would.
    pub fn has_named_pipe(&self) -> bool {
        self.locations.iter().any(|location| !location.is_replayable() && !matches!(location, Location::Stream(_)))
    }

    /// Whether a scan can start from the first row.
    pub fn is_replayable(&self) -> bool {
        self.text().is_none_or(Inferred::is_replayable)
    }

    /// Whether the types hold for the whole input.
    pub fn is_settled(&self) -> bool {
        self.text().is_none_or(Inferred::is_settled)
    }

    /// Whether any row may still bring a new key or kind.
    pub fn has_open_schema(&self) -> bool {
        self.watches_every_key() || (!self.is_settled() && self.style().format.is_genomic())
    }

    /// Whether a new key or kind contradicts every scan, and not only one that has asked for it to be checked.
    pub fn watches_every_key(&self) -> bool {
        self.text().is_some_and(|text| !text.is_settled() && text.style().format.is_json())
    }

    /// New slots for the types as they are now known. `input` goes into the origins of table columns.
    pub fn bind(&self, input: usize, slots: &mut Slots) -> Binding {
        self.bind_with(input, false, slots)
    }

    /// With `has_unseen_keys` it cannot be scanned, and each column of keys has one more than is known.
    pub fn bind_with(&self, input: usize, has_unseen_keys: bool, slots: &mut Slots) -> Binding {
        let (mut fields, known) = match &self.body {
            Body::Typed(typed) => (typed.bind(slots), None),
            Body::Text(text) | Body::Converted(text, _) => {
                let known = text.known(has_unseen_keys);
                (known.reader.bind(input, slots), Some(known))
            }
        };
        let verbatim = known.as_ref().and_then(|known| known.reader.verbatim(&fields, slots));
        if let Body::Converted(_, columns) = &self.body {
            for SourceColumn { name, stored, .. } in columns.iter().filter(|column| column.stored.is_some()) {
                let leaf = fields.iter().find(|(known, _)| known == name).and_then(|(_, field)| field.leaf());
                leaf.zip(stored.clone())
                    .into_iter()
                    .for_each(|(leaf, of)| slots.set_stored_type(leaf.slot, Kind::Float, of));
            }
        }
        if let Some(name) = &self.options.filename {
            fields.push((name.clone(), Shape::spelled(&Kind::Text.into(), slots)));
        }
        Binding { shape: Shape::Entity(fields), verbatim, bounds: Vec::new(), known }
    }

    /// A scan of typed files. See [`Typed::scan`].
    pub fn parts(
        &self,
        binding: &Binding,
        live: &SlotSet,
        portion: Option<&Portion>,
        is_by_batch: bool,
        resources: &Arc<Resources>,
    ) -> Option<Parts> {
        let Body::Typed(typed) = &self.body else { return None };
        let filename =
            binding.shape.slots().pop().filter(|&slot| self.options.filename.is_some() && live.contains(slot));
        Some(typed.scan(&binding.shape, filename, live, &binding.bounds, is_by_batch, resources).within(portion))
    }

    /// A scan of text.
    pub fn scan(&self, request: ScanRequest, resources: &Arc<Resources>) -> Result<Scan> {
        let (text, known) = self.text().zip(request.binding.known.as_ref()).ok_or_else(Error::cancelled)?;
        text.scan(known, request, resources)
    }

    /// Takes in the chunk that contradicted the last scan, once its workers have stopped.
    pub fn widen(&self) -> Result<Vec<Change>> {
        self.text().map_or(Ok(Vec::new()), Inferred::widen)
    }

    /// Infers the types from the whole input. A pipe is kept, so that it can be scanned afterwards.
    pub fn settle(&self, resources: &Arc<Resources>) -> Result<()> {
        self.text().map_or(Ok(()), |text| text.settle(resources))
    }

    /// Its files in portions of about `size` bytes of text.
    pub fn portions(&self, size: u64) -> Result<Vec<Portion>> {
        let of_text = |file: &Location| Ok(if Input::is_plain_file(file)? { Seams::Lines } else { Seams::Nowhere });
        match &self.body {
            Body::Text(text) => portion::cut(&text.locations, size, of_text),
            Body::Converted(text, _) => portion::cut(&text.locations, size, |_| Ok(Seams::Nowhere)),
            Body::Typed(typed) => typed.portions(size),
        }
    }

    /// Reads a portion for what it adds to the sample's types, and gives the number of its last line.
    pub fn survey(&self, portion: &Portion, resources: &Resources, keep: Keeper) -> Result<u64> {
        self.text().map_or(Ok(0), |text| text.survey(portion, resources, keep))
    }

    /// Settles the types by the lessons of all its portions, and passes on those that were news.
    pub fn learn(
        &self,
        lessons: &mut dyn Iterator<Item = Result<Lesson>>,
        resources: &Resources,
        keep: Keeper,
    ) -> Result<()> {
        self.text().map_or(Ok(()), |text| text.learn(lessons, resources, keep))
    }
}

pub(super) fn filename_clash(input: &str, key: &str) -> Error {
    Error::meta(format!("{input} already has a field {}", quoted_name(key))).hint("give --filename another name")
}
