//! VCF, BED, GFF and GTF. A column that no step has changed is copied from the input's text, and is never parsed.

mod fit;
mod header;
mod pairs;
mod samples;
mod values;

use std::sync::Arc;

pub(crate) use fit::still_fits;

use super::cells::{Field, Fields};
use super::{Encoder, Encoding, ListPiece};
use crate::data::{Frame, Piece, Shape, Slot, Texts, pieces};
use crate::error::{Error, Result, shown};
use crate::format::Format;
use crate::format::genomic::{SAMPLES, Verbatim};
use pairs::Pairs;
use samples::Samples;
use values::{Place, Values};

struct Genomic {
    header: Vec<u8>,
    parts: Vec<Part>,
    spelling: Fields,
}

/// Some columns of each line.
enum Part {
    Absent,
    /// Columns in the text that they were read with.
    Copied(Vec<Slot>),
    Plain(Field),
    Pairs(Pairs),
    Samples(Samples),
}

/// A part's text in one frame.
enum Source<'a> {
    /// An empty cell of the input stays empty.
    Copied(Texts),
    Texts(Texts),
    Values(Values<'a>),
}

/// The list of samples, if its names have to be found before the header can be written.
pub(crate) fn changed_samples<'a>(
    format: Format,
    shape: &'a Shape,
    verbatim: Option<&Verbatim>,
) -> Result<Option<&'a Shape>> {
    let placed = fit::place(format, shape, verbatim)?;
    let samples = placed.iter().find(|&&(name, _)| (format, name) == (Format::Vcf, SAMPLES)).and_then(|field| field.1);
    Ok(samples.filter(|samples| verbatim.and_then(|verbatim| verbatim.text_of(SAMPLES, samples)).is_none()))
}

/// `verbatim` is that of an input in the same format, and `sample_names` are those in the [`changed_samples`].
pub(crate) fn genomic_encoder(
    encoding: &Encoding,
    shape: &Shape,
    verbatim: Option<&Verbatim>,
    sample_names: &[String],
) -> Result<Arc<dyn Encoder>> {
    let format = encoding.format;
    if encoding.separator != b'\t' || encoding.missing.as_deref().is_some_and(|missing| missing != ".") {
        return Err(Error::meta(format!("{format} always has tabs between its cells, and `.` for a missing value"))
            .hint("write `--to tsv` to choose others"));
    }
    if let Some(name) = sample_names.iter().find(|name| name.is_empty() || name.contains(['\t', '\n', '\r'])) {
        return Err(Error::data(format!("{} cannot be the name of a sample in VCF", shown(name.as_bytes()))));
    }
    let placed = fit::place(format, shape, verbatim)?;
    let (mut parts, mut samples) = (Vec::new(), Some(&[][..]));
    for &(name, field) in &placed {
        let is_samples = (format, name) == (Format::Vcf, SAMPLES);
        let read = verbatim.and_then(|verbatim| verbatim.column(name));
        let text = verbatim.zip(field).and_then(|(verbatim, field)| verbatim.text_of(name, field));
        if is_samples {
            samples = text.is_none().then_some(sample_names);
        }
        match (field, text, parts.last_mut()) {
            (None, ..) => parts.push(Part::Absent),
            (_, Some(text), Some(Part::Copied(texts))) => texts.push(text),
            (_, Some(text), _) => parts.push(Part::Copied(vec![text])),
            _ if is_samples && sample_names.is_empty() => {}
            (Some(Shape::List(list, sample)), ..) if is_samples => {
                parts.push(Part::Samples(Samples::new(*list, sample, sample_names)?));
            }
            (Some(Shape::Entity(keys)), ..) => parts.push(Part::Pairs(Pairs::new(format, keys, read)?)),
            (Some(shape), ..) => parts.push(Part::Plain(Field { name: name.to_owned(), shape: shape.clone() })),
        }
    }
    let read = verbatim.map(|verbatim| &*verbatim.header);
    let header = match format {
        _ if !encoding.has_header => Vec::new(),
        Format::Bed => header::bed(&placed, verbatim),
        Format::Vcf => {
            let written = parts.iter().flat_map(|part| {
                let (section, keys) = match part {
                    Part::Pairs(pairs) => ("INFO", &pairs.changed[..]),
                    Part::Samples(samples) => ("FORMAT", &samples.keys[..]),
                    _ => ("", &[][..]),
                };
                keys.iter().map(move |key| header::definition(section, key))
            });
            header::vcf(read.unwrap_or_default(), &written.collect::<Vec<_>>(), samples)
        }
        Format::Gff => read.unwrap_or(b"##gff-version 3\n").to_vec(),
        _ => read.unwrap_or_default().to_vec(),
    };
    // BED gives its further columns no types, so a marker such as NA can stay as it is.
    let missing = if format == Format::Bed { encoding.missing.clone() } else { Some(".".to_owned()) };
    let spelling = Fields::new(&Encoding { missing, ..encoding.clone() }, &Shape::Entity(Vec::new()))?;
    Ok(Arc::new(Genomic { header, parts, spelling }))
}

impl Genomic {
    fn sources(&self, frame: &Frame) -> Result<Vec<Source<'_>>> {
        let mut sources = Vec::new();
        for part in &self.parts {
            match part {
                Part::Absent => sources.push(Source::Texts(Texts::repeated(None, frame.len()))),
                Part::Copied(slots) => {
                    let columns: Vec<_> = slots.iter().map(|&slot| frame.get(slot)).collect();
                    sources
                        .extend(pieces(&columns, b'\t').into_iter().map(|Piece { texts, .. }| Source::Copied(texts)));
                }
                Part::Plain(field) => {
                    sources.push(Source::Values(Values::new(field, Place::Column, &self.spelling, frame)?));
                }
                Part::Pairs(pairs) => sources.push(Source::Texts(pairs.texts(&self.spelling, frame)?)),
                Part::Samples(samples) => sources.push(Source::Texts(samples.texts(&self.spelling, frame)?)),
            }
        }
        Ok(sources)
    }
}

impl Encoder for Genomic {
    fn header(&self) -> Vec<u8> {
        self.header.clone()
    }

    fn encode(&self, frame: &Frame, _: Option<ListPiece>, out: &mut Vec<u8>) -> Result<()> {
        let sources = self.sources(frame)?;
        for row in 0..frame.len() {
            let start = out.len();
            for source in &sources {
                match source {
                    Source::Texts(texts) if texts.ranges[row].is_missing() => out.push(b'.'),
                    Source::Copied(texts) if texts.ranges[row].is_missing() => {}
                    Source::Copied(texts) | Source::Texts(texts) => texts.ranges[row].append_to(&texts.bytes, out),
                    Source::Values(values) => values.write(row, out)?,
                }
                out.push(b'\t');
            }
            out.pop();
            out.push(b'\n');
            if out[start] == b'#' {
                let message = format!("the row {} would be read as a comment", shown(out[start..].trim_ascii_end()));
                return Err(Error::data(message).in_row(row));
            }
        }
        Ok(())
    }

    fn slots(&self) -> Vec<Slot> {
        let slots = |part: &Part| match part {
            Part::Absent => Vec::new(),
            Part::Copied(slots) => slots.clone(),
            Part::Plain(field) => field.shape.all_slots(),
            Part::Pairs(pairs) => pairs.slots(),
            Part::Samples(samples) => samples.slots(),
        };
        self.parts.iter().flat_map(slots).collect()
    }
}
