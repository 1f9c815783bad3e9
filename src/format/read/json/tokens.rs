//! A chunk of JSON as tokens that are ranges of it, for inference and decoding to share.
//!
//! The usual tokens are recognised a block at a time. Anything else, and every mistake, is left to `jiter`.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use memchr::{memchr, memrchr};

use super::super::chunk::Chunk;
use super::framing::JsonFile;
use crate::data::Range;
use crate::data::blocks::{BLOCK, Block, block_at, each, glance};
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

/// A key as it is usually written: in quotes, with no escape, and with its colon next.
pub(super) struct UsualKey {
    block: Block,
    length: u32,
}

impl UsualKey {
    /// `None` if it needs an escape or is longer than a block.
    pub fn new(name: &str) -> Option<UsualKey> {
        let (text, is_plain) = (format!("\"{name}\":"), |byte| !matches!(byte, ..b' ' | b'"' | b'\\'));
        (text.len() <= BLOCK && name.bytes().all(is_plain))
            .then(|| UsualKey { block: block_at(text.as_bytes(), 0), length: text.len() as u32 })
    }
}

pub(super) struct Tokens<'a> {
    pub chunk: &'a Chunk,
    pub bytes: &'a [u8],
    at: usize,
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
            at: 0,
            missing,
            has_backslash: memchr(b'\\', bytes).is_some(),
            tape: Vec::new(),
            is_array_file: chunk.framing::<JsonFile>()?.is_array,
            is_in_array: chunk.starts_in_array,
        })
    }

    #[inline(always)]
    pub fn at(&self) -> usize {
        self.at
    }

    /// Lets `jiter` read on from here.
    #[inline(never)]
    fn parse<T>(&mut self, read: impl FnOnce(&mut Jiter<'a>) -> Result<T, JiterError>) -> Result<T> {
        let mut jiter = Jiter::new(&self.bytes[self.at..]).with_allow_inf_nan();
        let value =
            read(&mut jiter).map_err(|error| malformed(self.chunk, &error.error_type, self.at + error.index))?;
        self.at += jiter.current_index();
        Ok(value)
    }

    /// The first byte from `at` that is no white space, and its place.
    #[inline(always)]
    fn visible(&self, mut at: usize) -> Option<(u8, usize)> {
        loop {
            match *self.bytes.get(at)? {
                b' ' | b'\t' | b'\n' | b'\r' => at += 1,
                byte => return Some((byte, at)),
            }
        }
    }

    #[inline(always)]
    fn peek_from(&mut self, at: usize) -> Option<Peek> {
        let (byte, at) = self.visible(at)?;
        self.at = at;
        Some(Peek::new(byte))
    }

    /// The closing quote of a string that has no escape.
    #[inline(always)]
    fn plain_end(&self, start: usize) -> Option<usize> {
        let mut at = start;
        loop {
            // The zeros past the end stop it too.
            let block = block_at(self.bytes, at);
            let stops = (block & each(0xe0)).simd_eq(each(0)) | block.simd_eq(each(b'"')) | block.simd_eq(each(b'\\'));
            let length = stops.to_bitmask().trailing_zeros() as usize;
            at += length;
            if length < BLOCK {
                return (self.bytes.get(at) == Some(&b'"')).then_some(at);
            }
        }
    }

    /// Takes `opening` and `key`, if they come next. Where the value starts then depends on no scan.
    #[inline(always)]
    pub fn take_usual_key(&mut self, opening: u8, key: &UsualKey) -> bool {
        let is_key = |quote| block_at(self.bytes, quote).simd_eq(key.block).to_bitmask().trailing_ones() >= key.length;
        match self.visible(self.at + 1) {
            Some((_, quote)) if self.bytes[self.at] == opening && is_key(quote) => {
                self.at = quote + key.length as usize;
                true
            }
            _ => false,
        }
    }

    /// Takes `opening`, a plain key and its colon.
    #[inline(always)]
    fn plain_key(&mut self, opening: u8) -> Option<Range> {
        let (_, at) = self.visible(self.at).filter(|&(byte, _)| byte == opening)?;
        let (_, quote) = self.visible(at + 1).filter(|&(byte, _)| byte == b'"')?;
        let end = self.plain_end(quote + 1)?;
        self.at = self.visible(end + 1).filter(|&(byte, _)| byte == b':')?.1 + 1;
        Some(Range::new(quote + 1, end))
    }

    #[inline(always)]
    fn plain_scalar(&mut self, peek: Peek) -> Option<Scalar> {
        if peek == Peek::String {
            self.at = self.plain_end(self.at + 1)? + 1;
            return Some(Scalar::Text);
        }
        let block = block_at(self.bytes, self.at);
        let stops = block.simd_lt(each(b'+')) | block.simd_eq(each(b',')) | (block | each(0x20)).simd_eq(each(b'}'));
        let end = self.at + stops.to_bitmask().trailing_zeros() as usize;
        glance(self.bytes, Range::new(self.at, end)).is_number.then(|| {
            self.at = end;
            Scalar::Number
        })
    }

    /// The first byte of the next record.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Peek>> {
        while let Some(peek) = self.peek_from(self.at) {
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
        self.peek_from(self.at).map_or_else(|| self.parse(Jiter::peek), Ok)
    }

    #[inline(always)]
    pub fn first_item(&mut self) -> Result<Option<Peek>> {
        match self.visible(self.at + 1) {
            Some((byte, at)) if byte != b']' => Ok(self.peek_from(at)),
            _ => self.parse(Jiter::known_array),
        }
    }

    #[inline(always)]
    pub fn next_item(&mut self) -> Result<Option<Peek>> {
        match self.bytes.get(self.at) {
            Some(b']') => {
                self.at += 1;
                Ok(None)
            }
            Some(b',') if self.visible(self.at + 1).is_some_and(|(byte, _)| byte != b']') => {
                Ok(self.peek_from(self.at + 1))
            }
            _ => self.parse(Jiter::array_step),
        }
    }

    /// A key may hold escapes.
    #[inline(always)]
    pub fn first_key(&mut self) -> Result<Option<Range>> {
        let bytes = self.bytes;
        match self.plain_key(b'{') {
            None => self.parse(|jiter| Ok(jiter.next_object_bytes()?.map(|key| range_in(bytes, key)))),
            key => Ok(key),
        }
    }

    #[inline(always)]
    pub fn next_key(&mut self) -> Result<Option<Range>> {
        let bytes = self.bytes;
        if bytes.get(self.at) == Some(&b'}') {
            self.at += 1;
            return Ok(None);
        }
        match self.plain_key(b',') {
            None => self.parse(|jiter| Ok(jiter.next_key_bytes()?.map(|key| range_in(bytes, key)))),
            key => Ok(key),
        }
    }

    /// Any value but an object or an array.
    #[inline(always)]
    pub fn scalar(&mut self, peek: Peek) -> Result<(Scalar, Range)> {
        let start = self.at();
        let scalar = match self.plain_scalar(peek) {
            Some(scalar) => scalar,
            None => self.parse(|jiter| match peek {
                Peek::String => jiter.known_bytes().map(|_| Scalar::Text),
                Peek::Null => jiter.known_null().map(|()| Scalar::Null),
                Peek::True | Peek::False => jiter.known_bool(peek).map(|_| Scalar::Bool),
                Peek::NaN => jiter.known_number_bytes(peek).map(|_| Scalar::NotANumber),
                _ => jiter.known_number_bytes(peek).map(|_| Scalar::Number),
            })?,
        };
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
        self.parse(|jiter| jiter.known_skip(peek))?;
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
fn malformed(chunk: &Chunk, problem: &JiterErrorType, at: usize) -> Error {
    const CONTEXT: usize = 30;
    let problem = match problem {
        JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => return too_deep(chunk, at),
        JiterErrorType::JsonError(problem) => problem.to_string().replace("EOF", "it ends"),
        JiterErrorType::WrongType { .. } => "expected a value".to_owned(),
    };
    let bytes = chunk.bytes().trim_ascii_end();
    let at = at.min(bytes.len());
    let start = memrchr(b'\n', &bytes[..at]).map_or(0, |feed| feed + 1).max(at.saturating_sub(CONTEXT));
    let end = memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |length| at + length).min(at + CONTEXT);
    let near = if start < end { format!(", near {}", shown(bytes[start..end].trim_ascii())) } else { String::new() };
    Error::data(format!("{}: invalid JSON: {problem}{near}", chunk.place_of_byte(at)))
}
