//! JSON with a line for each field, for people to read. A list of plain values stays on one line.

use std::io::Write;
use std::sync::Arc;

use super::aligned::is_live;
use super::json::Json;
use super::{Encoder, ListPiece};
use crate::data::{Frame, Shape, Slot};
use crate::error::Result;
use crate::format::Format;

struct Indented(Json);

pub(crate) fn indented_json(shape: &Shape) -> Arc<dyn Encoder> {
    Arc::new(Indented(Json::new(Format::Jsonl, shape, false)))
}

impl Encoder for Indented {
    fn header(&self) -> Vec<u8> {
        Vec::new()
    }

    fn encode(&self, frame: &Frame, _: Option<ListPiece>, out: &mut Vec<u8>) -> Result<()> {
        let mut compact = Vec::new();
        self.0.encode(frame, None, &mut compact).map(|()| indent(&String::from_utf8_lossy(&compact), out))
    }

    fn slots(&self) -> Vec<Slot> {
        self.0.slots()
    }
}

/// Works on the text, so that numbers keep their spelling.
fn indent(compact: &str, out: &mut Vec<u8>) {
    // For each open bracket, whether its items have lines of their own.
    let mut open: Vec<bool> = Vec::new();
    let new_line = |out: &mut Vec<u8>, depth: usize| {
        out.extend(std::iter::once(b'\n').chain(std::iter::repeat_n(b' ', 2 * depth)))
    };
    let (mut letters, mut is_in_text, mut is_escaped) = (compact.chars().peekable(), false, false);
    while let Some(letter) = letters.next() {
        if !is_in_text && matches!(letter, '}' | ']') && open.pop() == Some(true) {
            new_line(out, open.len());
        }
        // Writing to a vector cannot fail.
        let _ = if is_live(letter) && letter != '\n' {
            write!(out, "\\u{:04x}", letter as u32)
        } else {
            write!(out, "{letter}")
        };
        match letter {
            '"' if !is_escaped => is_in_text = !is_in_text,
            _ if is_in_text => {}
            '{' | '[' => {
                open.push(if letter == '{' { letters.peek() != Some(&'}') } else { letters.peek() == Some(&'{') })
            }
            _ => {}
        }
        match letter {
            _ if is_in_text => {}
            '{' | '[' | ',' if open.last() == Some(&true) => new_line(out, open.len()),
            ',' | ':' => out.push(b' '),
            _ => {}
        }
        is_escaped = letter == '\\' && !is_escaped;
    }
}
