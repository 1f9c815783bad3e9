//! JSON and JSON Lines.
//!
//! A batch is written in two passes. The first goes column by column, and leaves each value as a token that is legal
//! JSON. The second goes row by row, and only copies keys and tokens.

mod cursor;
mod program;
mod spelling;
mod tokens;
mod writer;

pub(super) use program::Program;
pub(super) use tokens::NotUtf8;

use self::cursor::put;
use super::{Encoder, ListPiece};
use crate::data::{Frame, Shape, Slot, Texts};
use crate::error::Result;
use crate::format::Format;

/// Each row's value of any shape as JSON text, which is missing where the value is.
pub(crate) fn write_json_values(shape: &Shape, frame: &Frame) -> Result<Texts> {
    Program::new("", shape, NotUtf8::Fails).texts(frame)
}

pub(super) struct Json {
    program: Program,
    slots: Vec<Slot>,
    document: Document,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Document {
    Lines,
    Array,
    Object,
}

impl Json {
    pub fn new(format: Format, shape: &Shape, is_single: bool) -> Json {
        let document = match (format, is_single) {
            (Format::Json, false) => Document::Array,
            (Format::Json, true) => Document::Object,
            _ => Document::Lines,
        };
        Json { program: Program::of_fields(shape), slots: shape.all_slots(), document }
    }

    fn lead(&self) -> &'static [u8] {
        if self.document == Document::Array { b",\n{" } else { b"{" }
    }

    #[inline(always)]
    fn end_row(&self, out: &mut Vec<u8>, at: usize) -> usize {
        let at = at - usize::from(out[at - 1] == b',');
        if self.document == Document::Array { put(out, at, b"}") } else { put(out, at, b"}\n") }
    }
}

impl Encoder for Json {
    fn header(&self) -> Vec<u8> {
        if self.document == Document::Array { b"[".to_vec() } else { Vec::new() }
    }

    fn joint(&self) -> &'static [u8] {
        if self.document == Document::Array { b"," } else { b"" }
    }

    fn encode(&self, frame: &Frame, piece: Option<ListPiece>, out: &mut Vec<u8>) -> Result<()> {
        let writer = self.program.bind(frame)?;
        let mut at = out.len();
        if let Some(piece) = piece {
            for row in 0..frame.len() {
                at = put(out, at, if piece.is_first { self.lead() } else { b"" });
                at = writer.write_piece(row, piece, out, at)?;
                at = if piece.is_last { self.end_row(out, at) } else { at };
            }
        } else {
            let (rows, finish) = (0..frame.len(), |out: &mut Vec<u8>, _, end| self.end_row(out, end));
            // A lead that is known here needs no call to be copied.
            at = match self.lead() {
                &[brace] => writer.write(rows, out, at, &[brace], finish),
                lead => writer.write(rows, out, at, lead, finish),
            };
        }
        out.truncate(at);
        Ok(())
    }

    fn footer(&self, has_rows: bool) -> Vec<u8> {
        match (self.document, has_rows) {
            (Document::Array, true) => b"\n]\n".to_vec(),
            (Document::Array, false) => b"]\n".to_vec(),
            (Document::Object, false) => b"{}\n".to_vec(),
            (Document::Object, true) | (Document::Lines, _) => Vec::new(),
        }
    }

    fn can_stream_lists(&self) -> bool {
        true
    }

    fn slots(&self) -> Vec<Slot> {
        self.slots.clone()
    }
}
