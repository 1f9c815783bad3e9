//! JSON that stands in the texts of a column. They are made into records, and read as a file of those would be.

use std::sync::Arc;

use jiter::Jiter;

use super::super::chunk::{Chunk, File, Survey};
use super::super::{Reader, Settings, Start, Wanted};
use super::framing::JsonFile;
use super::infer::VALUE;
use super::tokens::MOST_DEPTH;
use crate::data::{Frame, Kind, Shape, SlotSet, Slots, Texts};
use crate::error::{Error, Notes, Result};
use crate::format::{Format, ReadOptions};
use crate::resources::MIB;

/// What the missing cells of one batch may take, where its objects have few keys in common.
const MOST_PADDING: usize = 256 * MIB;

/// The type of all the values that it has been shown. Those must have passed [`JsonValues::is_valid`].
pub(crate) struct JsonValues(Box<dyn Reader>);

fn records(texts: &Texts) -> Chunk {
    let opening = format!("{{\"{VALUE}\":");
    let mut bytes = Vec::with_capacity(texts.size() + 16 * texts.len());
    for text in texts.iter() {
        [opening.as_bytes(), text.unwrap_or(b"null"), b"}\n"].iter().for_each(|part| bytes.extend_from_slice(part));
    }
    let file = Arc::new(File { index: 0, name: String::new(), framing: Box::new(JsonFile { is_array: false }) });
    let (range, survey) = (0..bytes.len(), Survey::of(&bytes));
    Chunk { file, buffer: Arc::new(bytes), range, first_line: 1, survey, starts_in_array: false, ends_file: true }
}

impl JsonValues {
    /// Notes call the values `name`.
    pub fn new(name: &str, notes: &Notes) -> Result<JsonValues> {
        let settings = Settings::new(name.to_owned(), &ReadOptions::default(), MOST_PADDING, notes)?;
        let start = Start { name, format: Format::Jsonl, is_guessed: false, bytes: &[], is_all: true };
        super::open(&start, &Arc::new(settings)).map(JsonValues)
    }

    /// Whether `text` is exactly one JSON value.
    pub fn is_valid(text: &[u8]) -> bool {
        let mut jiter = Jiter::new(text).with_allow_inf_nan();
        simdutf8::basic::from_utf8(text).is_ok() && jiter.next_skip().is_ok() && jiter.finish().is_ok()
    }

    /// Batches must come in order, since that is the order of an entity's fields. Tells whether it has learned anything.
    pub fn infer(&mut self, texts: &Texts) -> Result<bool> {
        // The reader's own errors point at lines of a file, and this is the only one that valid values can meet.
        let too_deep = |_| Error::data(format!("a JSON text is nested more than {MOST_DEPTH} deep"));
        self.0.infer(&records(texts)).map_err(too_deep)
    }

    /// A shape in new slots, and what fills them from texts that have been through [`JsonValues::infer`].
    pub fn decoder(&mut self, slots: &mut Slots) -> Result<(Shape, impl Fn(&Texts) -> Result<Frame> + use<>)> {
        self.0.conclude(true)?;
        let mut fields = self.0.bind(0, slots);
        if fields.is_empty() {
            fields.push((VALUE.to_owned(), Shape::spelled(&Kind::Unknown.into(), slots)));
        }
        let shape = fields[0].1.clone();
        let live: SlotSet = shape.all_slots().into_iter().collect();
        let wanted = Wanted { fields: &fields, verbatim: None, live: &live, checked: &[], record_limit: MOST_PADDING };
        let decoder = Arc::<dyn Reader>::from(self.0.duplicate()).decoder(&wanted);
        let too_sparse = |_| Error::data("the JSON texts of neighbouring rows have too many different keys to fit");
        Ok((shape, move |texts: &Texts| decoder.decode(&records(texts)).map_err(too_sparse)))
    }
}
