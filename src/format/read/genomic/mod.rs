//! VCF, BED, GFF and GTF: tables with fixed columns, some of which hold keys and values.
//!
//! Every value is a table cell, so a type is checked only where the plan relies on it. The plan relies on a column of
//! keys where it would read one that no row has shown yet.

mod decode;
mod header;
mod keys;
mod rows;
mod values;

use std::sync::Arc;

use hashbrown::HashMap;

use super::chunk::Chunk;
use super::chunk::Rows;
use super::table::Spelling;
use super::{BLOCK_SIZE, Decoder, InputStyle, Preamble, Reader, Settings, Start, Wanted};
use crate::data::{CellStyle, Form, Kind, Leaf, Origin, Repr, Shape, SlotSet, Slots, Type, quoted_name};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::format::genomic::{Definition, SAMPLE_NAME, UNSEEN_KEY, Verbatim, defines_all};
use crate::resources::MIB;
use header::Header;
pub(super) use header::recognise;
use keys::{Commas, Key};
use rows::Layout;
use values::{Choose, Found};

const INFO: usize = 7;
/// A VCF's samples, or a feature's attributes.
const LAST: usize = 8;
/// What a key costs in the reader, the plan and the frames together.
const BYTES_PER_KEY: usize = 4096;

#[derive(Clone)]
struct GenomicReader {
    settings: Arc<Settings>,
    /// That of the first file.
    header: Arc<Header>,
    spelling: Spelling,
    /// The columns, and then the keys in them. A key's place here is its origin, and never changes.
    keys: Vec<Key>,
    /// For each column that holds keys, their places by name.
    places: Vec<Option<HashMap<Vec<u8>, usize>>>,
}

pub(super) fn open(start: &Start, settings: &Arc<Settings>) -> Result<Box<dyn Reader>> {
    let (format, options) = (start.format, &settings.options);
    let is_of_use = |option: &&str| format == Format::Bed && matches!(*option, "--names" | "--no-header");
    let refused = settings.table_option().filter(|option| !is_of_use(option));
    if let Some(option) = refused.or(options.schema.as_ref().map(|_| "--schema")) {
        return Err(Error::meta(format!("{} is read as {format}, to which {option} does not apply", settings.name))
            .hint("--types declares types, and --from tsv reads it as a plain table"));
    }
    let header = Header::read(start, settings)?.unwrap_or_else(|| Header::bare(format, settings));
    if start.is_guessed && format == Format::Bed {
        settings.notes.say(format!("{} is read as BED (--from says otherwise)", settings.name));
    }
    let spelling = Spelling::new(settings, b'\t');
    let (settings, header) = (Arc::clone(settings), Arc::new(header));
    let mut reader = GenomicReader { settings, header, spelling, keys: Vec::new(), places: Vec::new() };
    reader.add_columns();
    reader.add_defined_keys();
    reader.declare()?;
    Ok(Box::new(reader))
}

impl GenomicReader {
    fn add_columns(&mut self) {
        let format = self.header.format;
        for (index, name) in self.header.names.iter().enumerate() {
            let stated = match (format, index) {
                (Format::Bed, 1 | 2) | (Format::Vcf, 1) | (Format::Gff | Format::Gtf, 3 | 4 | 7) => Some(Kind::Int),
                (Format::Bed, 3..) => None,
                (_, 5) => Some(Kind::Float),
                _ => Some(Kind::Text),
            };
            let commas = if (format, index) == (Format::Vcf, 4) { Commas::Separate } else { Commas::AreText };
            let key = Key::new(name, None, commas);
            self.keys.push(stated.into_iter().fold(key, |key, kind| key.stating(kind, &self.spelling)));
            let holds_keys =
                matches!((format, index), (Format::Vcf, INFO) | (Format::Vcf | Format::Gff | Format::Gtf, LAST));
            self.places.push(holds_keys.then(HashMap::new));
        }
    }

    fn add_defined_keys(&mut self) {
        let header = Arc::clone(&self.header);
        let lines = header.text.split(|&byte| byte == b'\n').filter(|_| header.format == Format::Vcf);
        for Definition { section, id, kind, is_list } in lines.filter_map(Definition::parse) {
            let column = if section == "INFO" { INFO } else { LAST };
            if let Some(place) = self.place(column, id).filter(|&place| self.keys[place].stated.is_none()) {
                let commas = if is_list { Commas::Separate } else { Commas::AreText };
                self.keys[place] = Key { commas, ..self.keys[place].clone() }.stating(kind, &self.spelling);
            }
        }
    }

    fn declare(&mut self) -> Result<()> {
        let settings = Arc::clone(&self.settings);
        for declared in &settings.declared {
            let names = &self.header.names;
            let column = names.iter().position(|name| Some(name) == declared.path.first());
            let place = match (column, &declared.path[1..]) {
                (Some(column), []) if self.places[column].is_none() => Some(column),
                (Some(column), [name]) => self.place(column, name.as_bytes()),
                _ => None,
            };
            let name = declared.path.join(".");
            let Some(place) = place else {
                return Err(settings.undeclarable(&name, self.header.names.iter().map(String::as_str)));
            };
            let item = if let Type::List(item) = &declared.of { item } else { &declared.of };
            if !matches!(item, Type::Plain { .. }) {
                return Err(Error::meta(format!("{name} cannot be declared {}", declared.of))
                    .hint("it holds a plain value or a list of them"));
            }
            self.keys[place].declared = Some(declared.of.clone());
        }
        Ok(())
    }

    /// The place of a key, which is added if it is new. `None` if the column holds no keys.
    fn place(&mut self, column: usize, name: &[u8]) -> Option<usize> {
        let is_sample_key = self.is_samples(column);
        let places = self.places.get_mut(column)?.as_mut()?;
        Some(*places.entry_ref(name).or_insert_with(|| {
            let mut field = std::str::from_utf8(name)
                .map_or_else(|_| encoding_rs::mem::decode_latin1(name).into_owned(), str::to_owned);
            if is_sample_key && field == SAMPLE_NAME {
                field += "_2";
            }
            let commas = if self.header.format == Format::Vcf { Commas::SeparateNumbers } else { Commas::AreText };
            let key = Key::new(&field, Some(column), commas);
            // A haploid genotype looks like a number.
            let is_genotype = is_sample_key && field == "GT";
            self.keys.push(if is_genotype { key.stating(Kind::Text, &self.spelling) } else { key });
            self.keys.len() - 1
        }))
    }

    fn is_samples(&self, column: usize) -> bool {
        column == LAST && self.header.has_samples()
    }

    fn columns_of_keys(&self) -> Vec<usize> {
        (0..self.places.len()).filter(|&column| self.places[column].is_some()).collect()
    }

    /// The places of a column's keys, each with its shape. `field` is what `bind` made of the column.
    fn bound_keys<'a>(&self, column: usize, field: &'a Shape) -> impl Iterator<Item = (usize, &'a Shape)> {
        let shapes = field.item().unwrap_or(field).fields().iter().skip(usize::from(self.is_samples(column)));
        self.keys_in(column).zip(shapes.map(|(_, shape)| shape))
    }

    fn keys_in(&self, column: usize) -> impl Iterator<Item = usize> {
        (0..self.keys.len()).filter(move |&place| self.keys[place].column == Some(column))
    }

    fn path<'a>(&'a self, key: &'a Key) -> Vec<&'a str> {
        key.column.map(|column| &*self.keys[column].name).into_iter().chain([&*key.name]).collect()
    }

    fn label(&self, key: &Key) -> String {
        self.path(key).into_iter().map(quoted_name).collect::<Vec<_>>().join(".")
    }

    fn shape(&self, place: usize, input: usize, slots: &mut Slots) -> Shape {
        let key = &self.keys[place];
        let (item, is_list) = key.item_type();
        let style = CellStyle {
            inferred_from: key.declared.is_none().then_some(Origin { input, column: place }).into_iter().collect(),
            missing: self.settings.missing.iter().cloned().chain([b".".to_vec()]).collect(),
            is_stated: key.stated.is_some(),
            ..CellStyle::default()
        };
        let leaf = Leaf {
            slot: slots.add(if is_list || key.column.is_some() { Repr::Text } else { Repr::Cell(b'\t') }),
            kind: key.kind(),
            form: Form::Cell(Arc::new(style)),
            optional: key.column.is_some()
                || !matches!(&*key.name, "CHROM" | "POS" | "REF" | "chrom" | "type" | "start" | "end"),
            tag: if let Type::Plain { tag, .. } = item { tag } else { None },
        };
        if is_list { Shape::list(leaf.into(), slots) } else { leaf.into() }
    }

    fn find(&self, chunk: &Chunk, rows: &Rows, column: usize, choose: impl Choose) -> Result<Vec<Found>> {
        if self.is_samples(column) {
            return values::in_samples(chunk, rows, column, self.header.samples.len(), choose);
        }
        Ok(values::in_pairs(rows, column, self.header.format, choose))
    }

    fn observe(&mut self, place: usize, rows: &Rows, found: &Found) {
        self.keys[place].observe_repeats(&found.owners);
        self.keys[place].observe_values(&self.spelling, &rows.table.bytes, &found.values);
    }

    fn infer_keys(&mut self, chunk: &Chunk, rows: &Rows, column: usize) -> Result<()> {
        let most = self.keys.len().max(self.settings.memory / BYTES_PER_KEY);
        let (known, mut unknown) = (self.places[column].as_ref(), HashMap::<Vec<u8>, usize>::new());
        let found = self.find(chunk, rows, column, |name: &[u8], _| {
            let next = self.keys.len() + unknown.len();
            let place = known.and_then(|known| known.get(name).copied());
            place.or_else(|| (next <= most).then(|| *unknown.entry_ref(name).or_insert(next)))
        })?;
        if self.keys.len() + unknown.len() > most {
            let (place, name) = (chunk.place(0), &self.keys[column].name);
            return Err(Error::data(format!("{place}: {name} has more than {most} keys, the most that fit"))
                .hint(format!("{}, or read it as text with --from tsv", self.settings.more_memory())));
        }
        let mut unknown: Vec<_> = unknown.into_iter().collect();
        unknown.sort_unstable_by_key(|&(_, place)| place);
        for (name, _) in unknown {
            self.place(column, &name);
        }
        found.iter().enumerate().for_each(|(place, found)| self.observe(place, rows, found));
        Ok(())
    }

    fn note_overruled(&self) {
        for key in self.keys.iter().filter(|key| key.declared.is_none()) {
            if let Some(stated) = key.stated.as_ref().filter(|&stated| *stated != key.kind()) {
                let source = if key.column.is_some() { "the header" } else { "the format" };
                let (name, label, kind) = (&self.settings.name, self.label(key), key.kind());
                let note = format!("{name}: {source} makes {label} {stated}, but its values make it {kind}");
                self.settings.notes.say(note);
            }
        }
    }
}

impl Reader for GenomicReader {
    fn preamble(&self, start: &Start) -> Result<Option<Preamble>> {
        let Some(header) = Header::read(start, &self.settings)? else { return Ok(None) };
        let (own, name) = (&self.header, start.name);
        let has_rows = header.length < start.bytes.len();
        let differences = [
            (header.format != own.format, "format"),
            (!header.samples.iter().eq(own.samples.iter()), "samples"),
            (header.names != own.names, "columns"),
        ];
        if let Some((_, difference)) = differences.iter().find(|&&(differs, _)| differs && has_rows) {
            return Err(Error::data(format!("{name} does not have the {difference} of the files before it"))
                .hint("read them separately and combine them with `union`"));
        }
        if !defines_all(&own.text, &header.text) {
            let input = &self.settings.name;
            self.settings.notes.say(format!("{input}: the headers define different keys, and only the first is used"));
        }
        Ok(Some(Preamble { length: header.length, framing: Box::new(Layout::new(&header, &self.settings.notes)) }))
    }

    fn infer(&mut self, chunk: &Chunk) -> Result<bool> {
        let rows = chunk.framing::<Layout>()?.rows(chunk)?;
        let before: Vec<_> = self.keys.iter().map(|key| key.seen).collect();
        for column in (0..self.places.len()).filter(|_| rows.table.rows() > 0) {
            match self.places[column] {
                Some(_) => self.infer_keys(chunk, &rows, column)?,
                None if self.keys[column].seen.evidence.is_text() => {}
                None => self.observe(column, &rows, &Found::cells(&rows, column)),
            }
        }
        Ok(!self.keys.iter().map(|key| key.seen).eq(before))
    }

    fn conclude(&mut self, _: bool) -> Result<()> {
        self.note_overruled();
        Ok(())
    }

    fn can_widen(&self) -> bool {
        true
    }

    fn style(&self) -> InputStyle {
        InputStyle { format: self.header.format, separator: b'\t', had_header: true, has_decimal_comma: false }
    }

    /// A block should hold several rows, or most of it is copied on to the next.
    fn block_size(&self, work: usize) -> usize {
        const BYTES_PER_SAMPLE: usize = 32;
        (self.header.samples.len() * BYTES_PER_SAMPLE).clamp(BLOCK_SIZE, 2 * MIB).min(work / 8).max(BLOCK_SIZE / 8)
    }

    fn bind(&self, input: usize, slots: &mut Slots) -> Vec<(String, Shape)> {
        let mut field = |column: usize| {
            if self.places[column].is_none() {
                return self.shape(column, input, slots);
            }
            let key = |place: usize| (self.keys[place].name.to_string(), self.shape(place, input, slots));
            let mut keys: Vec<_> = self.keys_in(column).map(key).collect();
            if !self.is_samples(column) {
                return Shape::Entity(keys);
            }
            // Like a cell, a name such as 17 may be compared with a number.
            let style = CellStyle { inferred_from: vec![Origin { input, column }], ..CellStyle::default() };
            let name = Leaf { form: Form::Cell(Arc::new(style)), ..Leaf::computed(slots.add(Repr::Text), Kind::Text) };
            keys.insert(0, (SAMPLE_NAME.to_owned(), name.into()));
            Shape::list(Shape::Entity(keys), slots)
        };
        self.header.names.iter().enumerate().map(|(column, name)| (name.clone(), field(column))).collect()
    }

    fn verbatim(&self, fields: &[(String, Shape)], slots: &mut Slots) -> Option<Verbatim> {
        let column = |(column, (name, shape)): (usize, &(String, Shape))| {
            let repr = if self.is_samples(column) { Repr::Text } else { Repr::Cell(b'\t') };
            (name.clone(), shape.clone(), shape.leaf().map_or_else(|| slots.add(repr), |leaf| leaf.slot))
        };
        let Header { format, text, names, .. } = &*self.header;
        let columns = fields.iter().enumerate().map(column).collect();
        Some(Verbatim { format: *format, header: Arc::clone(text), names: names.clone(), columns })
    }

    fn with_unseen_keys(&self) -> Option<Box<dyn Reader>> {
        let (mut reader, columns) = (self.clone(), self.columns_of_keys());
        for &column in &columns {
            reader.place(column, UNSEEN_KEY.as_bytes());
        }
        (!columns.is_empty()).then(|| Box::new(reader) as _)
    }

    fn doubts(&self, fields: &[(String, Shape)], live: &SlotSet, needs_all_keys: bool) -> Vec<usize> {
        let mut doubts = Vec::new();
        for column in self.columns_of_keys() {
            doubts.extend(needs_all_keys.then_some(column));
            for (place, _) in self.bound_keys(column, &fields[column].1).filter(|(_, shape)| is_live(shape, live)) {
                let key = &self.keys[place];
                doubts.extend(if *key.name == *UNSEEN_KEY {
                    Some(column)
                } else {
                    key.may_change_structure().then_some(place)
                });
            }
        }
        doubts
    }

    fn decoder(self: Arc<Self>, wanted: &Wanted) -> Box<dyn Decoder> {
        Box::new(decode::GenomicDecoder::new(self, wanted))
    }

    fn duplicate(&self) -> Box<dyn Reader> {
        Box::new(self.clone())
    }
}

fn is_live(shape: &Shape, live: &SlotSet) -> bool {
    shape.all_slots().into_iter().any(|slot| live.contains(slot))
}
