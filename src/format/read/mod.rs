//! Reading: files and pipes to frames, and the inference of their types.
//!
//! `source` cuts the input into chunks of whole records, a [`Reader`] knows one family of formats, and `inferred`
//! joins the two. `typed` has the files that need no inference. To add a text format, implement `Reader` and add a line to `FAMILIES`.

mod chunk;
mod dataset;
mod documents;
mod genomic;
mod inferred;
mod json;
mod locations;
mod masks;
mod portion;
mod scan;
mod schema;
mod settings;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod typed;

use std::any::Any;
use std::sync::Arc;

use super::{Format, Verbatim};
use crate::data::{Frame, Kind, Shape, SlotSet, Slots};
use crate::error::{Error, Result};
use crate::resources::KIB;
use chunk::Chunk;
pub(crate) use dataset::{Binding, Dataset, RowSource, ScanRequest, SourceColumn};
pub(crate) use json::JsonValues;
pub(crate) use locations::locations;
pub(crate) use portion::{Lesson, Portion};
pub(crate) use scan::{Passed, Scan};
pub(crate) use schema::{resolve_type, schema_json};
use settings::Settings;
pub(crate) use typed::Bound;
pub(super) use typed::{cast, in_seconds, relabelled};

/// Small enough that a chunk stays in a core's own cache from the read to the output.
const BLOCK_SIZE: usize = 256 * KIB;

/// Makes the reader of an input from its first file. Where that shows no header yet, the reader has no fields.
type Open = fn(&Start, &Arc<Settings>) -> Result<Box<dyn Reader>>;

/// The formats that can be read as one input, and their reader.
const FAMILIES: [(&[Format], Open); 6] = [
    (&[Format::Tsv, Format::Csv], table::open),
    (&[Format::Lines], table::open),
    (&[Format::Json, Format::Jsonl], json::open),
    (&[Format::Vcf], genomic::open),
    (&[Format::Bed], genomic::open),
    (&[Format::Gff, Format::Gtf], genomic::open),
];

/// The place of `format` in [`FAMILIES`].
fn family(format: Format) -> Result<usize> {
    let found = FAMILIES.iter().position(|(formats, _)| formats.contains(&format));
    found.ok_or_else(|| match format {
        Format::Table => Error::meta("the format table can be written but not read"),
        _ => Error::meta(format!("{format} cannot be read together with text"))
            .hint("`union` combines inputs of any formats"),
    })
}

/// What an output inherits from its input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct InputStyle {
    /// `Tsv` for space-separated input and for lines.
    pub format: Format,
    pub separator: u8,
    /// False only for `--no-header` without names.
    pub had_header: bool,
    pub has_decimal_comma: bool,
}

/// One way in which the types have widened.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Change {
    /// `saw_marker` tells whether an earlier row held a missing marker in this column.
    Column {
        column: usize,
        from: Kind,
        to: Kind,
        saw_marker: bool,
    },
    JsonKey,
    JsonKind,
    /// Earlier values would now be read otherwise: a column has become a list, or a JSON field is now kept as text.
    Structure,
}

/// The first bytes of a file, as UTF-8 with line feeds and less what `--skip` drops.
struct Start<'a> {
    name: &'a str,
    format: Format,
    /// Neither `--from` nor the extension gave the format. Any table is then `Csv`.
    is_guessed: bool,
    bytes: &'a [u8],
    /// No more will be offered: the file ends here, or memory does.
    is_all: bool,
}

/// What stands above a file's records.
struct Preamble {
    length: usize,
    framing: Box<dyn Framing>,
}

/// One input's format, with its types as far as they are known.
trait Reader: Send + Sync {
    /// Reads the top of a file. `None` if that takes more bytes, or the file has no content.
    fn preamble(&self, start: &Start) -> Result<Option<Preamble>>;

    /// Takes a chunk's values into the types, and tells whether it has learned anything. Chunks come in order.
    fn infer(&mut self, chunk: &Chunk) -> Result<bool>;

    /// Ends a round of inference, which has covered the sample or the whole input.
    fn conclude(&mut self, is_whole: bool) -> Result<()>;

    /// Whether any value could still change a type.
    fn can_widen(&self) -> bool;

    /// Whether all that has been inferred is one document.
    fn is_single(&self) -> bool {
        false
    }

    fn style(&self) -> InputStyle;

    /// How much to read at a time, for a worker with `work` bytes.
    fn block_size(&self, _work: usize) -> usize {
        BLOCK_SIZE
    }

    fn bind(&self, input: usize, slots: &mut Slots) -> Vec<(String, Shape)>;

    /// What writes `fields`, which `bind` gave, back as they were read.
    fn verbatim(&self, _fields: &[(String, Shape)], _slots: &mut Slots) -> Option<Verbatim> {
        None
    }

    /// A copy with one more key in each column of keys, if the format has such columns.
    fn with_unseen_keys(&self) -> Option<Box<dyn Reader>> {
        None
    }

    /// The columns that have to be checked if these slots are read, whatever is done with them.
    fn doubts(&self, _fields: &[(String, Shape)], _live: &SlotSet, _needs_all_keys: bool) -> Vec<usize> {
        Vec::new()
    }

    fn decoder(self: Arc<Self>, wanted: &Wanted) -> Box<dyn Decoder>;

    fn duplicate(&self) -> Box<dyn Reader>;
}

/// How one file falls into records. Its reader finds it again, with [`Chunk::framing`], in each chunk of the file.
trait Framing: Any + Send + Sync {
    /// The end of the last whole record in `bytes`, which start where a record does.
    fn boundary(&self, bytes: &[u8], has_quote: bool, is_in_array: bool) -> Option<Boundary>;

    /// The size of the pieces to decode `chunk` in, if as a whole it could give too many cells for its bytes.
    fn piece_size(&self, chunk: &Chunk, live_columns: usize) -> Option<usize>;

    /// Whether blank lines are rows, except at the end of the file.
    fn has_blank_rows(&self) -> bool {
        false
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Boundary {
    at: usize,
    /// It lies between two elements of an array that holds the records.
    is_in_array: bool,
}

/// The most cells, missing ones included, that a chunk of short records is made into.
const MOST_CELLS: usize = 256 * KIB;

/// What a scan asks of a reader.
struct Wanted<'a> {
    /// What `Reader::bind` gave.
    fields: &'a [(String, Shape)],
    verbatim: Option<&'a Verbatim>,
    live: &'a SlotSet,
    checked: &'a [usize],
    record_limit: usize,
}

/// Turns the chunks of one scan into frames, on any number of threads.
trait Decoder: Send + Sync {
    fn decode(&self, chunk: &Chunk) -> Result<Frame>;

    /// The reader with types that also fit `chunk`, which `decode` has found to contradict them.
    fn widen(&self, chunk: &Chunk) -> Result<(Box<dyn Reader>, Vec<Change>)>;
}
