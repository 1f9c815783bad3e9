//! A chunk of JSON as tokens that are ranges of it, for inference and decoding to share.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use memchr::{memchr, memrchr};

use super::super::chunk::Chunk;
use super::framing::JsonFile;
use crate::data::Range;
use crate::data::number::{Numeric, classify_at};
use crate::error::{Error, Result, shown};

/// Whatever walks a type recurses this deep.
pub(super) const MOST_DEPTH: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scalar {
    Null,
    NotANumber,
    Number,
    Bool,
    /// Its range leaves the quotes out, and may hold escapes.
    Text,
}

pub(super) struct Tokens<'a> {
    pub chunk: &'a Chunk,
    pub bytes: &'a [u8],
    jiter: Jiter<'a>,
    /// Spellings that are missing.
    missing: &'a [Vec<u8>],
    has_backslash: bool,
    /// Where escapes are decoded.
    tape: Vec<u8>,
    is_array_file: bool,
    is_in_array: bool,
}

impl<'a> Tokens<'a> {
    pub fn new(chunk: &'a Chunk, missing: &'a [Vec<u8>]) -> Result<Tokens<'a>> {
        let bytes = chunk.bytes();
        if let Err(error) = simdutf8::compat::from_utf8(bytes) {
            return Err(Error::data(format!("{}: the text is not UTF-8", chunk.place_of_byte(error.valid_up_to())))
                .hint("name the file's encoding with --encoding, such as ISO-8859-1"));
        }
        Ok(Tokens {
            chunk,
            bytes,
            jiter: Jiter::new(bytes).with_allow_inf_nan(),
            missing,
            has_backslash: memchr(b'\\', bytes).is_some(),
            tape: Vec::new(),
            is_array_file: chunk.framing::<JsonFile>()?.is_array,
            is_in_array: chunk.starts_in_array,
        })
    }

    #[inline(always)]
    pub fn at(&self) -> usize {
        self.jiter.current_index()
    }

    /// The first byte of the next record.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Peek>> {
        while let Ok(peek) = self.jiter.peek() {
            let element = if self.is_in_array {
                self.next_item()?
            } else if self.is_array_file && peek == Peek::Array {
                self.first_item()?
            } else {
                return Ok(Some(peek));
            };
            self.is_in_array = element.is_some();
            if element.is_some() {
                return Ok(element);
            }
        }
        if self.is_in_array && self.chunk.ends_file { self.next_item() } else { Ok(None) }
    }

    #[inline(always)]
    pub fn peek(&mut self) -> Result<Peek> {
        self.jiter.peek().map_err(|error| malformed(self.chunk, &error))
    }

    #[inline(always)]
    pub fn first_item(&mut self) -> Result<Option<Peek>> {
        self.jiter.known_array().map_err(|error| malformed(self.chunk, &error))
    }

    #[inline(always)]
    pub fn next_item(&mut self) -> Result<Option<Peek>> {
        self.jiter.array_step().map_err(|error| malformed(self.chunk, &error))
    }

    /// A key may hold escapes.
    #[inline(always)]
    pub fn first_key(&mut self) -> Result<Option<Range>> {
        let key = self.jiter.next_object_bytes().map_err(|error| malformed(self.chunk, &error))?;
        Ok(key.map(|key| range_in(self.bytes, key)))
    }

    #[inline(always)]
    pub fn next_key(&mut self) -> Result<Option<Range>> {
        let key = self.jiter.next_key_bytes().map_err(|error| malformed(self.chunk, &error))?;
        Ok(key.map(|key| range_in(self.bytes, key)))
    }

    /// Any value but an object or an array.
    #[inline(always)]
    pub fn scalar(&mut self, peek: Peek) -> Result<(Scalar, Range)> {
        let start = self.at();
        let scalar = match peek {
            Peek::String => self.jiter.known_bytes().map(|_| Scalar::Text),
            Peek::Null => self.jiter.known_null().map(|()| Scalar::Null),
            Peek::True | Peek::False => self.jiter.known_bool(peek).map(|_| Scalar::Bool),
            Peek::NaN => self.jiter.known_number_bytes(peek).map(|_| Scalar::NotANumber),
            _ => self.jiter.known_number_bytes(peek).map(|_| Scalar::Number),
        };
        let scalar = scalar.map_err(|error| malformed(self.chunk, &error))?;
        let quote = usize::from(scalar == Scalar::Text);
        let range = Range::new(start + quote, self.at() - quote);
        let is_missing = !self.missing.is_empty() && self.is_missing(range);
        Ok((if is_missing { Scalar::Null } else { scalar }, range))
    }

    fn is_missing(&mut self, range: Range) -> bool {
        let (markers, text) = (self.missing, self.text(range));
        markers.iter().any(|marker| marker == text)
    }

    #[inline(always)]
    pub fn is_int(&self, number: Range) -> bool {
        classify_at(self.bytes, number) == Numeric::Int
    }

    /// Passes over any value.
    pub fn skip(&mut self, peek: Peek) -> Result<Range> {
        let start = self.at();
        self.jiter.known_skip(peek).map_err(|error| malformed(self.chunk, &error))?;
        Ok(Range::new(start, self.at()))
    }

    #[inline(always)]
    pub fn has_escape(&self, text: Range) -> bool {
        self.has_backslash && memchr(b'\\', self.raw(text)).is_some()
    }

    #[inline(always)]
    pub fn raw(&self, range: Range) -> &'a [u8] {
        range.of(self.bytes).unwrap_or_default()
    }

    /// The value of a string or a key.
    #[inline(always)]
    pub fn text(&mut self, text: Range) -> &[u8] {
        if self.has_escape(text) { self.unescape(text) } else { self.raw(text) }
    }

    fn unescape(&mut self, text: Range) -> &[u8] {
        let quoted = &self.bytes[text.start as usize - 1..=text.end as usize];
        let mut jiter = Jiter::with_tape(quoted, std::mem::take(&mut self.tape));
        // The string has been through the same parser, so it is valid, and its escapes put it on the tape.
        let length = jiter.known_str().map_or(0, str::len);
        self.tape = jiter.into_tape();
        &self.tape[..length]
    }

    pub fn too_deep(&self) -> Error {
        too_deep(self.chunk, self.at())
    }
}

#[inline(always)]
fn range_in(whole: &[u8], part: &[u8]) -> Range {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    Range::new(start, start + part.len())
}

fn too_deep(chunk: &Chunk, at: usize) -> Error {
    Error::data(format!("{}: JSON is nested more than {MOST_DEPTH} deep", chunk.place_of_byte(at)))
}

#[cold]
fn malformed(chunk: &Chunk, error: &JiterError) -> Error {
    const CONTEXT: usize = 30;
    let problem = match &error.error_type {
        JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => return too_deep(chunk, error.index),
        JiterErrorType::JsonError(problem) => problem.to_string().replace("EOF", "it ends"),
        JiterErrorType::WrongType { .. } => "expected a value".to_owned(),
    };
    let bytes = chunk.bytes().trim_ascii_end();
    let at = error.index.min(bytes.len());
    let start = memrchr(b'\n', &bytes[..at]).map_or(0, |feed| feed + 1).max(at.saturating_sub(CONTEXT));
    let end = memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |length| at + length).min(at + CONTEXT);
    let near = if start < end { format!(", near {}", shown(bytes[start..end].trim_ascii())) } else { String::new() };
    Error::data(format!("{}: invalid JSON: {problem}{near}", chunk.place_of_byte(at)))
}
