//! A shape as a flat list of instructions.

use std::sync::Arc;

use super::tokens::{NotUtf8, Tokens, checked_size, is_string};
use super::writer::{ListStep, Opening, Step, ValueStep, Writer};
use crate::data::blocks::BLOCK;
use crate::data::{Column, Frame, Leaf, Range, Shape, Slot, Texts};
use crate::error::Result;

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
                let close = Instruction::Close(opening.len());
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
        Ok(Writer::new(steps))
    }

    /// Each row's value, missing where nothing is written.
    pub fn texts(&self, frame: &Frame) -> Result<Texts> {
        let writer = self.bind(frame)?;
        let (mut bytes, mut ranges) = (Vec::new(), Vec::with_capacity(frame.len()));
        let at = writer.write(0..frame.len(), &mut bytes, 0, b"", |_, start, end| {
            ranges.push(if start == end { Range::MISSING } else { Range::new(start, end - 1) });
            end
        });
        bytes.resize(checked_size(at)? + BLOCK, 0);
        Ok(Texts::new(Arc::new(bytes), ranges))
    }
}
