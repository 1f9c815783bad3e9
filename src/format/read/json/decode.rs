//! A chunk of JSON as a frame whose values are ranges of it. A column takes no memory until it has a value.

use std::sync::Arc;

use jiter::Peek;

use super::super::chunk::{Chunk, count_lines};
use super::super::schema::spells;
use super::JsonDecoder;
use super::infer::VALUE;
use super::plan::{Entity, Plan, Step, Target};
use super::tokens::{Scalar, Tokens};
use crate::data::{Bytes, Column, Frame, List, Range, Texts};
use crate::error::{Error, Result};

/// Something that the types do not have.
pub(super) struct Misfit {
    pub step: usize,
    /// A key that the entity at the step lacks. Otherwise the value is of the wrong kind.
    pub key: Option<String>,
    /// Where the value starts in the chunk.
    pub at: usize,
}

struct Decoding<'a> {
    decoder: &'a JsonDecoder,
    plan: &'a Plan,
    tokens: Tokens<'a>,
    /// Each up to its last value. A list's ranges are of its items.
    columns: Vec<Vec<Range>>,
    /// For each step, one more than the last row in which it had a value, and for a list its items so far.
    marks: Vec<Mark>,
    /// Text that is not in the chunk as such. Its ranges go on from the chunk's.
    extra: Vec<u8>,
    /// The missing cells filled in so far.
    padding: usize,
    has_duplicate: bool,
    has_not_a_number: bool,
}

#[derive(Clone, Copy, Default)]
struct Mark {
    filled: u32,
    items: u32,
}

pub(super) fn decode(decoder: &JsonDecoder, chunk: &Chunk) -> Result<Frame> {
    let (plan, settings) = (&decoder.plan, &decoder.reader.settings);
    let mut decoding = Decoding {
        decoder,
        plan,
        tokens: Tokens::new(chunk, &settings.missing)?,
        columns: vec![Vec::new(); plan.columns.len()],
        marks: vec![Mark::default(); plan.steps.len()],
        extra: Vec::new(),
        padding: 0,
        has_duplicate: false,
        has_not_a_number: false,
    };
    let mut starts = Vec::new();
    while let Some(peek) = decoding.tokens.next_record()? {
        starts.push(decoding.tokens.at() as u32);
        decoding.record(peek, starts.len() as u32 - 1)?;
    }
    if decoding.has_duplicate {
        settings.notes.say(format!("{}: an object repeats a key, and the last value is kept", settings.name));
    }
    if decoding.has_not_a_number {
        settings.notes.say(format!("{}: NaN is read as missing", settings.name));
    }
    let (bytes, offset) = match decoding.extra.is_empty() {
        true => (Arc::clone(&chunk.buffer), chunk.range.start as u32),
        false => (Arc::new([chunk.bytes(), &decoding.extra].concat()), 0),
    };
    let frame = decoding.frame(&plan.top, starts.len(), &bytes, offset)?;
    Ok(match lines(chunk, &starts) {
        Some(lines) => frame.with_origins(lines),
        None => frame,
    })
}

/// The line of each record, unless those are 0, 1, 2…
fn lines(chunk: &Chunk, starts: &[u32]) -> Option<Vec<u64>> {
    let bytes = chunk.bytes();
    let starts_line = |&start: &u32| start == 0 || bytes[start as usize - 1] == b'\n';
    if starts.len() == chunk.survey.line_feeds as usize && starts.first() == Some(&0) && starts.iter().all(starts_line)
    {
        return None;
    }
    let (mut at, mut line) = (0, 0);
    let line_of = |&start: &u32| {
        line += u64::from(count_lines(&bytes[at..start as usize]));
        at = start as usize;
        line
    };
    Some(starts.iter().map(line_of).collect())
}

impl<'a> Decoding<'a> {
    fn record(&mut self, peek: Peek, row: u32) -> Result<()> {
        let entity = self.plan.steps[0].entity.as_ref();
        if peek == Peek::Object {
            return self.object(0, entity, row);
        }
        match entity.and_then(|entity| Some(entity.steps[entity.keys.find(VALUE.as_bytes(), 0)?])) {
            Some(step) => self.value(step, peek, row),
            None => Err(self.misfit(0, Some(VALUE.to_owned()), self.tokens.at())),
        }
    }

    #[cold]
    fn misfit(&self, step: usize, key: Option<String>, at: usize) -> Error {
        self.decoder.explain(self.tokens.chunk, &Misfit { step, key, at })
    }

    #[inline(always)]
    fn value(&mut self, index: usize, peek: Peek, row: u32) -> Result<()> {
        let step = &self.plan.steps[index];
        match peek {
            _ if step.raw != Target::None => self.raw(step.raw, peek, row),
            Peek::Object => self.object(index, step.entity.as_ref(), row),
            Peek::Array => self.array(index, step.list, row),
            _ => self.scalar(index, step, peek, row),
        }
    }

    fn object(&mut self, index: usize, entity: Option<&'a Entity>, row: u32) -> Result<()> {
        let start = self.tokens.at();
        let Some(entity) = entity else {
            return self.tokens.first_key()?.map_or(Ok(()), |_| Err(self.misfit(index, None, start)));
        };
        let mut expected = 0;
        while let Some(number) = self.next_field(index, entity, expected)? {
            let (field, peek) = (entity.steps[number], self.tokens.peek()?);
            if std::mem::replace(&mut self.marks[field].filled, row + 1) == row + 1 {
                self.has_duplicate = true;
                self.clear(field, row);
            }
            self.value(field, peek, row)?;
            expected = number + 1;
        }
        Ok(())
    }

    /// Takes a key and gives its field's number, or takes the object's end. Only at its start is field 0 `expected`.
    #[inline(always)]
    fn next_field(&mut self, index: usize, entity: &Entity, expected: usize) -> Result<Option<usize>> {
        if let Some(Some(key)) = entity.usual_keys.get(expected)
            && self.tokens.take_usual_key(if expected == 0 { b'{' } else { b',' }, key)
        {
            return Ok(Some(expected));
        }
        let Some(key) = (if expected == 0 { self.tokens.first_key() } else { self.tokens.next_key() })? else {
            return Ok(None);
        };
        let name = self.tokens.text(key);
        if let Some(number) = entity.keys.find(name, expected) {
            return Ok(Some(number));
        }
        let name = String::from_utf8_lossy(name).into_owned();
        self.tokens.peek()?;
        Err(self.misfit(index, Some(name), self.tokens.at()))
    }

    fn array(&mut self, index: usize, list: Option<(Target, usize)>, row: u32) -> Result<()> {
        let start = self.tokens.at();
        let Some(mut peek) = self.tokens.first_item()? else { return Ok(()) };
        let Some((target, item)) = list else { return Err(self.misfit(index, None, start)) };
        let first = self.marks[index].items;
        let mut end = first;
        loop {
            self.value(item, peek, end)?;
            end += 1;
            let Some(next) = self.tokens.next_item()? else { break };
            peek = next;
        }
        self.marks[index].items = end;
        self.put(target, row, Range { start: first, end })
    }

    #[inline(always)]
    fn scalar(&mut self, index: usize, step: &'a Step, peek: Peek, row: u32) -> Result<()> {
        let (scalar, mut range) = self.tokens.scalar(peek)?;
        let start = range.start as usize - usize::from(scalar == Scalar::Text);
        let mut target = match scalar {
            Scalar::Text if !step.spelled.is_empty() => {
                let text = self.tokens.text(range);
                step.spelled.iter().find(|(kind, _)| spells(kind, text)).map_or(step.text, |(_, target)| *target)
            }
            Scalar::Text => step.text,
            Scalar::Number if step.int != Target::None && self.tokens.is_int(range) => step.int,
            Scalar::Number => step.float,
            Scalar::Bool => step.boolean,
            Scalar::Null | Scalar::NotANumber => {
                self.has_not_a_number |= scalar == Scalar::NotANumber;
                return Ok(());
            }
        };
        if target == Target::None {
            // A field declared as text takes a number or a bool as its spelling.
            target = if step.is_declared { step.text } else { Target::None };
            if target == Target::None {
                return Err(self.misfit(index, None, start));
            }
        }
        if target != Target::Dead && self.tokens.has_escape(range) {
            let start = self.tokens.bytes.len() + self.extra.len();
            self.extra.extend_from_slice(self.tokens.text(range));
            range = Range::new(start, self.tokens.bytes.len() + self.extra.len());
        }
        self.put(target, row, range)
    }

    /// Keeps a value as its text, less the white space that would break a line of output.
    fn raw(&mut self, target: Target, peek: Peek, row: u32) -> Result<()> {
        let mut range = self.tokens.skip(peek)?;
        if target == Target::Dead {
            return Ok(());
        }
        let (mut text, start) = (self.tokens.raw(range), self.extra.len());
        if text.iter().any(u8::is_ascii_whitespace) {
            let (mut is_quoted, mut is_escaped) = (false, false);
            self.extra.extend(text.iter().filter(|&&byte| {
                is_quoted ^= byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
                is_quoted || !byte.is_ascii_whitespace()
            }));
            text = &self.extra[start..];
            range = Range::new(self.tokens.bytes.len() + start, self.tokens.bytes.len() + self.extra.len());
        }
        if matches!(text, b"null" | b"[]" | b"{}") { Ok(()) } else { self.put(target, row, range) }
    }

    #[inline(always)]
    fn put(&mut self, target: Target, row: u32, range: Range) -> Result<()> {
        let Target::Column(column) = target else { return Ok(()) };
        if self.columns[column as usize].len() != row as usize {
            self.pad(column as usize, row as usize)?;
        }
        self.columns[column as usize].push(range);
        Ok(())
    }

    fn pad(&mut self, column: usize, rows: usize) -> Result<()> {
        self.padding += rows - self.columns[column].len();
        if self.padding > self.decoder.most_padding {
            let place = self.tokens.chunk.place_of_byte(self.tokens.at());
            return Err(Error::data(format!("{place}: a record has too many objects with different keys to fit"))
                .hint(self.decoder.reader.settings.more_memory()));
        }
        self.columns[column].resize(rows, Range::MISSING);
        Ok(())
    }

    /// Takes back what has been put at a step from `row` on.
    #[cold]
    fn clear(&mut self, index: usize, row: u32) {
        let step = &self.plan.steps[index];
        if let Some((Target::Column(column), item)) = step.list
            && let Some(first) =
                self.columns[column as usize].iter().skip(row as usize).find(|range| !range.is_missing())
        {
            self.marks[index].items = first.start;
            self.clear(item, first.start);
        }
        let others = step.spelled.iter().map(|(_, target)| *target).chain(step.list.map(|(target, _)| target));
        for target in [step.int, step.float, step.boolean, step.text, step.raw].into_iter().chain(others) {
            if let Target::Column(column) = target {
                self.columns[column as usize].truncate(row as usize);
            }
        }
        for &field in step.entity.iter().flat_map(|entity| &entity.steps) {
            if self.marks[field].filled > row {
                self.marks[field].filled = 0;
                self.clear(field, row);
            }
        }
    }

    /// `offset` is where the chunk starts in `bytes`.
    fn frame(&mut self, columns: &[usize], rows: usize, bytes: &Bytes, offset: u32) -> Result<Frame> {
        let mut frame = Frame::new(rows);
        for &column in columns {
            let output = &self.plan.columns[column];
            if self.columns[column].is_empty() {
                frame.set(output.slot, Column::Missing(rows));
                continue;
            }
            self.pad(column, rows)?;
            let mut ranges = std::mem::take(&mut self.columns[column]);
            if let Some(items) = &output.items {
                let ends = ranges.iter().scan(0, |end, range| {
                    *end = range.end.max(*end);
                    Some(*end)
                });
                let offsets: Vec<u32> = std::iter::once(0).chain(ends).collect();
                let items = self.frame(items, offsets[rows] as usize, bytes, offset)?;
                frame.set(output.slot, List::new(offsets, items));
            } else {
                let moved = |range: Range| Range { start: range.start + offset, end: range.end + offset };
                ranges.iter_mut().for_each(|range| *range = if range.is_missing() { *range } else { moved(*range) });
                frame.set(output.slot, Texts::new(Arc::clone(bytes), ranges));
            }
        }
        Ok(frame)
    }
}
