//! A shape as a flat list of instructions, and the row loop that runs them.
//!
//! Whatever is present is written with a comma after it, and a closing bracket takes the last comma's place. So no
//! instruction needs to know what came before it, and an entity is empty if its opening brace is the last byte.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::cursor::{put, room};
use super::spelling::write_escaped;
use super::tokens::{NotUtf8, Tokens, checked_size, is_string};
use crate::data::blocks::BLOCK;
use crate::data::{Column, Frame, Leaf, Range, Shape, Slot, Texts};
use crate::error::{Error, Result};
use crate::format::write::ListPiece;

pub(in crate::format::write) struct Program {
    instructions: Vec<Instruction>,
    not_utf8: NotUtf8,
}

enum Instruction {
    Value {
        opening: Opening,
        leaf: Leaf,
        path: String,
    },
    Open(Opening),
    /// Ends the entity whose opening had this length.
    Close(usize),
    List {
        opening: Opening,
        slot: Slot,
        item: Program,
    },
}

/// A key, if there is one, with all the punctuation up to its value.
struct Opening {
    /// The first bytes of `text`, to copy at a fixed width.
    head: [u8; BLOCK],
    text: Vec<u8>,
}

impl Opening {
    fn new(key: Option<&str>, bracket: &[u8]) -> Opening {
        let mut text = Vec::new();
        if let Some(key) = key {
            text.push(b'"');
            write_escaped(key.as_bytes(), &mut text);
            text.extend_from_slice(b"\":");
        }
        text.extend_from_slice(bracket);
        Opening { head: std::array::from_fn(|index| text.get(index).copied().unwrap_or(0)), text }
    }

    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>, at: usize) -> usize {
        if self.text.len() > BLOCK {
            return put(out, at, &self.text);
        }
        put(out, at, &self.head);
        at + self.text.len()
    }
}

impl Program {
    /// Writes a value of `shape`, which messages call `path`.
    pub fn new(path: &str, shape: &Shape, not_utf8: NotUtf8) -> Program {
        let mut program = Program { instructions: Vec::new(), not_utf8 };
        program.add(None, path, shape);
        program
    }

    /// Writes what stands between the braces of an entity.
    pub(super) fn of_fields(entity: &Shape) -> Program {
        let mut program = Program { instructions: Vec::new(), not_utf8: NotUtf8::Fails };
        program.add_fields("", entity);
        program
    }

    fn add_fields(&mut self, path: &str, entity: &Shape) {
        let dot = if path.is_empty() { "" } else { "." };
        entity.fields().iter().for_each(|(key, field)| self.add(Some(key), &format!("{path}{dot}{key}"), field));
    }

    fn add(&mut self, key: Option<&str>, path: &str, shape: &Shape) {
        match shape {
            Shape::Leaf(leaf) => {
                let opening = Opening::new(key, if is_string(leaf) { b"\"" } else { b"" });
                self.instructions.push(Instruction::Value { opening, leaf: leaf.clone(), path: path.to_owned() });
            }
            Shape::Entity(_) => {
                let opening = Opening::new(key, b"{");
                let close = Instruction::Close(opening.text.len());
                self.instructions.push(Instruction::Open(opening));
                self.add_fields(path, shape);
                self.instructions.push(close);
            }
            Shape::List(slot, item) => {
                let item = Program::new(path, item, self.not_utf8);
                self.instructions.push(Instruction::List { opening: Opening::new(key, b"["), slot: *slot, item });
            }
            Shape::Union(members) => members.iter().for_each(|member| self.add(key, path, member)),
        }
    }

    /// Checks every value of `frame`, after which writing cannot fail.
    pub(super) fn bind(&self, frame: &Frame) -> Result<Writer<'_>> {
        let mut steps = Vec::with_capacity(self.instructions.len());
        for instruction in &self.instructions {
            steps.push(match instruction {
                Instruction::Value { opening, leaf, path } => match frame.get(leaf.slot) {
                    Column::Missing(_) => continue,
                    column => {
                        let tokens = Tokens::new(path, leaf, column, self.not_utf8)?;
                        // In sparse tables most columns of a batch have no value at all.
                        if tokens.ranges.iter().all(|range| range.is_missing()) {
                            continue;
                        }
                        Step::Value(ValueStep { opening, tokens, is_string: is_string(leaf) })
                    }
                },
                Instruction::Open(opening) => Step::Open(opening),
                Instruction::Close(opening_length) => Step::Close(*opening_length),
                Instruction::List { opening, slot, item } => {
                    let list = frame.get(*slot).list();
                    let owner = |item: usize| list.offsets[1..].partition_point(|&end| end as usize <= item);
                    let item = item.bind(&list.items).map_err(|error| error.map_row(owner))?;
                    Step::List(ListStep { opening, slot: *slot, offsets: list.offsets, item })
                }
            });
        }
        Ok(Writer { steps })
    }

    /// Each row's value, missing where nothing is written.
    pub fn texts(&self, frame: &Frame) -> Result<Texts> {
        let writer = self.bind(frame)?;
        let (mut bytes, mut at) = (Vec::new(), 0);
        let write_row = |row| {
            let start = at;
            at = writer.write(row, &mut bytes, start);
            if at == start { Range::MISSING } else { Range::new(start, at - 1) }
        };
        let ranges = (0..frame.len()).map(write_row).collect();
        bytes.resize(checked_size(at)? + BLOCK, 0);
        Ok(Texts::new(Arc::new(bytes), ranges))
    }
}

/// A program with the columns of one frame. Each `write` takes a position in `out`, and gives the next.
pub(super) struct Writer<'a> {
    steps: Vec<Step<'a>>,
}

/// A tag of its own is quicker to read than one hidden in a field.
#[repr(u8)]
enum Step<'a> {
    Value(ValueStep<'a>),
    Open(&'a Opening),
    Close(usize),
    List(ListStep<'a>),
}

struct ValueStep<'a> {
    opening: &'a Opening,
    tokens: Tokens,
    is_string: bool,
}

struct ListStep<'a> {
    opening: &'a Opening,
    slot: Slot,
    offsets: Arc<Vec<u32>>,
    item: Writer<'a>,
}

impl Writer<'_> {
    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>, at: usize) -> usize {
        run(&self.steps, row, out, at)
    }

    /// The part of the row's text that belongs to this piece of its list.
    #[inline(never)]
    pub fn write_piece(&self, row: usize, piece: ListPiece, out: &mut Vec<u8>, mut at: usize) -> Result<usize> {
        let mut uses = self.steps.iter().enumerate().filter_map(|(index, step)| match step {
            Step::List(list) if list.slot == piece.list => Some((index, list)),
            _ => None,
        });
        let (Some((index, list)), None) = (uses.next(), uses.next()) else {
            let error = Error::data("a list that is larger than memory can be written only once in its entity");
            return Err(error.hint("remove its copies, or raise `--memory`").in_row(row));
        };
        if piece.is_first {
            at = run(&self.steps[..index], row, out, at);
            at = list.opening.write(out, at);
        }
        at = list.write_items(row, out, at);
        if piece.is_last {
            at = put(out, at - 1, b"],");
            at = run(&self.steps[index + 1..], row, out, at);
        }
        Ok(at)
    }
}

#[inline(always)]
fn run(steps: &[Step], row: usize, out: &mut Vec<u8>, mut at: usize) -> usize {
    for step in steps {
        at = match step {
            Step::Value(value) => value.write(row, out, at),
            Step::Open(opening) => opening.write(out, at),
            Step::Close(opening_length) => {
                let is_empty = out[at - 1] == b'{';
                select_unpredictable(is_empty, at - opening_length, put(out, at - 1, b"},"))
            }
            Step::List(list) if list.offsets[row] < list.offsets[row + 1] => {
                let start = list.opening.write(out, at);
                let end = list.write_items(row, out, start);
                put(out, end - 1, b"],")
            }
            Step::List(_) => at,
        };
    }
    at
}

impl ListStep<'_> {
    #[inline(never)]
    fn write_items(&self, row: usize, out: &mut Vec<u8>, mut at: usize) -> usize {
        for item in self.offsets[row] as usize..self.offsets[row + 1] as usize {
            let end = self.item.write(item, out, at);
            at = if end == at { put(out, at, b"null,") } else { end };
        }
        at
    }
}

impl ValueStep<'_> {
    /// A short value is copied even if it is missing, and then not counted, since presence is hard to predict.
    #[inline(always)]
    fn write(&self, row: usize, out: &mut Vec<u8>, at: usize) -> usize {
        let range = self.tokens.ranges[row];
        let (opening_length, length) = (self.opening.text.len(), range.length());
        let Some(block) = self.tokens.block(range).filter(|_| opening_length <= BLOCK && length <= BLOCK) else {
            return self.write_long(range, out, at);
        };
        let room = room(out, at, 2 * BLOCK + 2);
        room[..BLOCK].copy_from_slice(&self.opening.head);
        room[opening_length..][..BLOCK].copy_from_slice(block);
        let end = self.close(&mut room[opening_length + length..]) + opening_length + length;
        at + select_unpredictable(range.is_missing(), 0, end)
    }

    #[inline(never)]
    fn write_long(&self, range: Range, out: &mut Vec<u8>, mut at: usize) -> usize {
        let Some(token) = self.tokens.get(range) else { return at };
        at = self.opening.write(out, at);
        at = put(out, at, token);
        at + self.close(room(out, at, 2))
    }

    /// Writes two bytes, and says how many of them count.
    #[inline(always)]
    fn close(&self, room: &mut [u8]) -> usize {
        room[..2].copy_from_slice(&if self.is_string { *b"\"," } else { *b",," });
        1 + usize::from(self.is_string)
    }
}
