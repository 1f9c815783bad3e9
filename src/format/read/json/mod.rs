//! JSON: one document, an array of any size, or values one after another.

mod decode;
mod framing;
mod infer;
mod plan;
mod tokens;
mod tree;
mod values;

use std::sync::Arc;

use jiter::{Jiter, Peek};

use super::chunk::Chunk;
use super::schema::{Declared, types_hint};
use super::{Change, Decoder, InputStyle, MOST_CELLS, Preamble, Reader, Settings, Start, Wanted};
use crate::data::{Frame, Range, Shape, Slots, quoted_name};
use crate::error::{Error, Result, Signal, shown};
use crate::format::Format;
use decode::Misfit;
use framing::JsonFile;
use infer::{Counts, Inference, MOST_NESTED_FIELDS};
use plan::Plan;
use tokens::Tokens;
use tree::{Node, Object};
pub(crate) use values::JsonValues;

#[derive(Clone)]
struct JsonReader {
    settings: Arc<Settings>,
    /// What the first file's name or `--from` says, and whether that file is an array.
    format: Format,
    is_array: bool,
    /// In the first file that has any, and its place.
    records: u64,
    first_file: Option<usize>,
    root: Object,
    counts: Counts,
    /// `--types` is laid over the tree once the sample has shown what its paths mean.
    has_declared: bool,
}

pub(super) fn open(start: &Start, settings: &Arc<Settings>) -> Result<Box<dyn Reader>> {
    if let Some(option) = settings.table_option() {
        return Err(Error::meta(format!("{option} is for reading tables, and {} is JSON", start.name)));
    }
    let mut root = Object::default();
    for (name, of) in settings.schema.iter().flatten() {
        let number = root.add(name);
        root.fields[number].1 = Node::declared(of);
    }
    Ok(Box::new(JsonReader {
        settings: Arc::clone(settings),
        format: start.format,
        is_array: is_array(start),
        records: 0,
        first_file: None,
        root,
        counts: Counts::default(),
        has_declared: false,
    }))
}

/// Whether content of no known format is more likely JSON than a table.
pub(super) fn is_likely(start: &[u8]) -> bool {
    let Some((first, rest)) = start.trim_ascii_start().split_first() else { return false };
    let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
    match (first, rest.trim_ascii_start().first()) {
        (b'{', None | Some(b'"' | b'}')) | (b'[', None | Some(b'"' | b'{' | b'[' | b']')) => true,
        // Such as `{a: 1}`, for which an error about JSON is the helpful one.
        (b'{', _) => line.contains(&b':') && !line.contains(&b'\t'),
        // A table or a log may start with `[id]` or `[1] started`.
        (b'[', _) => {
            let mut jiter = Jiter::new(start).with_allow_inf_nan();
            match jiter.next_skip() {
                Ok(()) => jiter.peek().map_or(true, |peek| peek == Peek::Array || peek == Peek::Object),
                Err(error) => error.index > line.len().min(64),
            }
        }
        _ => false,
    }
}

/// Whether the records are the elements of arrays. Lines that are each an array are records themselves.
fn is_array(start: &Start) -> bool {
    let Some(inner) = start.bytes.trim_ascii_start().strip_prefix(b"[") else { return false };
    let mut jiter = Jiter::new(start.bytes).with_allow_inf_nan();
    let mut is_one_of_many = || jiter.next_skip().is_ok() && jiter.peek().is_ok();
    let holds_objects = matches!(inner.trim_ascii_start(), [b'{' | b']', ..]);
    if start.format != Format::Json {
        // An array that spans lines is no line of JSONL, whatever the file is called.
        let first_line = memchr::memchr(b'\n', inner).map(|feed| &inner[..feed]);
        return holds_objects && first_line.is_some_and(|line| !line.trim_ascii_end().ends_with(b"]"));
    }
    !start.is_guessed || holds_objects || !is_one_of_many()
}

/// Puts a declared type at its path, making the fields that are not there unless `must_exist`.
fn declare(
    object: &mut Object,
    path: &[String],
    declared: &Declared,
    must_exist: bool,
    settings: &Settings,
) -> Result<()> {
    // A flat key with dots in it goes before nested ones.
    let known = |length| Some((object.keys.find(path[..length].join(".").as_bytes(), 0)?, length));
    let (number, length) = match (1..=path.len()).rev().find_map(known) {
        Some(found) => found,
        None if must_exist => {
            let names = object.fields.iter().map(|(name, _)| &**name);
            return Err(settings.undeclarable(&path.join("."), names));
        }
        None => (object.add(&path[0]), 1),
    };
    let node = &mut object.fields[number].1;
    if length == path.len() {
        *node = Node { is_optional: node.is_optional, ..Node::declared(&declared.of) };
        return Ok(());
    }
    if node.fixed.is_some() {
        let (path, outer) = (declared.path.join("."), quoted_name(&object.fields[number].0));
        return Err(Error::meta(format!("--types cannot name {path}, since the type of {outer} is fixed as a whole")));
    }
    declare(node.inner_mut(), &path[length..], declared, must_exist, settings)
}

impl Reader for JsonReader {
    fn preamble(&self, start: &Start) -> Result<Option<Preamble>> {
        let has_content = !start.bytes.trim_ascii().is_empty();
        Ok(has_content.then(|| Preamble { length: 0, framing: Box::new(JsonFile { is_array: is_array(start) }) }))
    }

    fn infer(&mut self, chunk: &Chunk) -> Result<bool> {
        let settings = &*self.settings;
        let tokens = Tokens::new(chunk, &settings.missing)?;
        let mut inference = Inference { tokens, counts: &mut self.counts, settings, has_learned: false };
        let is_first_file = *self.first_file.get_or_insert(chunk.file.index) == chunk.file.index;
        while let Some(peek) = inference.tokens.next_record()? {
            self.records += u64::from(is_first_file);
            if settings.schema.is_some() {
                inference.tokens.skip(peek)?;
            } else {
                inference.record(&mut self.root, peek)?;
            }
        }
        Ok(inference.has_learned)
    }

    fn conclude(&mut self, is_whole: bool) -> Result<()> {
        let settings = &*self.settings;
        if !std::mem::replace(&mut self.has_declared, true) {
            let must_exist = is_whole && self.records > 0 && settings.schema.is_none();
            for declared in &settings.declared {
                declare(&mut self.root, &declared.path, declared, must_exist, settings)?;
            }
        }
        let mut say = |path: &[&str]| {
            let (name, path) = (&settings.name, dotted(path));
            let reason = format!("has more than {MOST_NESTED_FIELDS} different keys inside");
            settings.notes.say(format!("{name}: {path} {reason}, so it is kept as JSON text"));
        };
        self.root.fields.iter().for_each(|(name, node)| node.for_each_raw(&mut vec![name], &mut say));
        Ok(())
    }

    fn can_widen(&self) -> bool {
        self.settings.schema.is_none()
    }

    fn is_single(&self) -> bool {
        self.format == Format::Json && !self.is_array && self.records == 1
    }

    fn style(&self) -> InputStyle {
        let format = if self.records > 1 && !self.is_array { Format::Jsonl } else { self.format };
        InputStyle { format, separator: b'\t', had_header: true, has_decimal_comma: false }
    }

    fn bind(&self, _: usize, slots: &mut Slots) -> Vec<(String, Shape)> {
        self.root.to_types().into_iter().map(|(name, of)| (name, Shape::spelled(&of, slots))).collect()
    }

    fn decoder(self: Arc<Self>, wanted: &Wanted) -> Box<dyn Decoder> {
        let plan = Plan::new(wanted, &self.root, self.settings.schema.is_some());
        let most_padding = (wanted.record_limit / size_of::<Range>()).max(4 * MOST_CELLS);
        Box::new(JsonDecoder { reader: self, plan, most_padding })
    }

    fn duplicate(&self) -> Box<dyn Reader> {
        Box::new(self.clone())
    }
}

fn dotted(path: &[&str]) -> String {
    path.iter().map(|name| quoted_name(name)).collect::<Vec<_>>().join(".")
}

struct JsonDecoder {
    reader: Arc<JsonReader>,
    plan: Plan,
    /// The most missing cells that one frame may hold.
    most_padding: usize,
}

impl JsonDecoder {
    fn wider(&self, chunk: &Chunk) -> Result<JsonReader> {
        let mut wider = JsonReader::clone(&self.reader);
        wider.infer(chunk)?;
        Ok(wider)
    }

    /// A data error where the type is declared, and else a contradiction.
    fn explain(&self, chunk: &Chunk, misfit: &Misfit) -> Error {
        let (place, rest) = (chunk.place_of_byte(misfit.at), &chunk.bytes()[misfit.at..]);
        let mut jiter = Jiter::new(rest).with_allow_inf_nan();
        let value = &rest[..jiter.next_skip().map_or(rest.len(), |()| jiter.current_index())];
        let value = shown(value.strip_circumfix(b"\"", b"\"").unwrap_or(value));
        let found = match rest.first() {
            Some(b'"') => format!("the text {value}"),
            Some(b'{') => format!("the object {value}"),
            Some(b'[') => format!("the list {value}"),
            _ => value.replace('"', ""),
        };
        let mut path = self.plan.path(misfit.step);
        path.extend(misfit.key.as_deref());
        let field = dotted(&path);
        if self.plan.steps[misfit.step].is_declared {
            let problem = match self.reader.root.follow(&path) {
                Some((length, node)) if misfit.key.is_none() => {
                    format!("{} is declared {}", dotted(&path[..length]), node.to_type(false))
                }
                _ => "is not a declared field".to_owned(),
            };
            return Error::data(format!("{place}: {field} holds {found}, but {problem}"))
                .hint("widen the type that --types or --schema gives");
        }
        let wider = match self.wider(chunk) {
            Ok(wider) => wider,
            Err(error) => return error,
        };
        let problem =
            if misfit.key.is_some() { "no earlier row had that key" } else { "no earlier value was of that kind" };
        let error = Error::signalling(Signal::Contradiction, format!("{place}: {field} holds {found}, and {problem}"));
        match wider.root.follow(&path) {
            Some((length, node)) => error.hint(types_hint(&path[..length], &node.to_type(false))),
            None => error,
        }
    }
}

impl Decoder for JsonDecoder {
    fn decode(&self, chunk: &Chunk) -> Result<Frame> {
        decode::decode(self, chunk)
    }

    fn widen(&self, chunk: &Chunk) -> Result<(Box<dyn Reader>, Vec<Change>)> {
        let (mut wider, mut changes) = (self.wider(chunk)?, Vec::new());
        wider.conclude(false)?;
        wider.root.changes_from(&self.reader.root, &mut changes);
        Ok((Box::new(wider), changes))
    }
}
