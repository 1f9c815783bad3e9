//! The row loop, which runs a program on the columns of one frame.
//!
//! Whatever is present is written with a comma after it, and a closing bracket takes the last comma's place. So no
//! step needs to know what came before it, and an entity is empty if its opening brace is the last byte.
//!
//! Within a row each piece waits for the length of the one before. So where rows are known to be short, each step is
//! done for several at once, in lanes that are then moved together.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::cursor::{put, room};
use super::spelling::write_escaped;
use super::tokens::Tokens;
use crate::data::blocks::BLOCK;
use crate::data::bytes::prefetch;
use crate::data::simd::widest;
use crate::data::{Range, Slot};
use crate::error::{Error, Result};
use crate::format::write::ListPiece;
use crate::resources::KIB;

const LANES: usize = 8;
const WIDEST_LANE: usize = 16 * KIB;
/// How far a step may write beyond what counts.
const OVERRUN: usize = 2 * BLOCK + 2;

/// A key, if there is one, with all the punctuation up to its value.
pub(super) struct Opening {
    /// The first bytes of `text`, to copy at a fixed width.
    head: [u8; BLOCK],
    text: Vec<u8>,
}

impl Opening {
    pub fn new(key: Option<&str>, bracket: &[u8]) -> Opening {
        let mut text = Vec::new();
        if let Some(key) = key {
            text.push(b'"');
            write_escaped(key.as_bytes(), &mut text);
            text.extend_from_slice(b"\":");
        }
        text.extend_from_slice(bracket);
        Opening { head: std::array::from_fn(|index| text.get(index).copied().unwrap_or(0)), text }
    }

    pub fn len(&self) -> usize {
        self.text.len()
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

/// A tag of its own is quicker to read than one hidden in a field.
#[repr(u8)]
pub(super) enum Step<'a> {
    Value(ValueStep<'a>),
    Open(&'a Opening),
    Close(usize),
    List(ListStep<'a>),
}

pub(super) struct ValueStep<'a> {
    pub opening: &'a Opening,
    pub tokens: Tokens,
    pub is_string: bool,
}

pub(super) struct ListStep<'a> {
    pub opening: &'a Opening,
    pub slot: Slot,
    pub offsets: Arc<Vec<u32>>,
    pub item: Writer<'a>,
}

/// Each `write` takes a position in `out`, and gives the next.
pub(super) struct Writer<'a> {
    steps: Vec<Step<'a>>,
    /// Room for any row, if they are short.
    lane_width: Option<usize>,
}

impl<'a> Writer<'a> {
    pub fn new(steps: Vec<Step<'a>>) -> Writer<'a> {
        let most_written = |step: &Step| match step {
            Step::Value(value) => Some(value.opening.len() + Range::longest(&value.tokens.ranges) + 2),
            Step::Open(opening) => Some(opening.len()),
            Step::Close(_) => Some(1),
            Step::List(_) => None,
        };
        let add = |width, step| Some(width + most_written(step)?).filter(|&width| width <= WIDEST_LANE);
        Writer { lane_width: steps.iter().try_fold(OVERRUN, add), steps }
    }

    /// Writes each row after `lead`. `finish` is told where its own text starts and ends, may replace the last byte
    /// with up to a block, and gives the next position.
    #[inline(always)]
    pub fn write(
        &self,
        mut rows: std::ops::Range<usize>,
        out: &mut Vec<u8>,
        mut at: usize,
        lead: &[u8],
        mut finish: impl FnMut(&mut Vec<u8>, usize, usize) -> usize,
    ) -> usize {
        while let Some(width) = self.lane_width.filter(|_| rows.len() >= LANES) {
            // No lane is reached by the rows before it once they are in their places.
            let starts = std::array::from_fn(|lane| at + (lead.len() + width) * lane + lead.len());
            for (start, end) in starts.into_iter().zip(self.fill_lanes(rows.start, out, starts)) {
                let own = put(out, at, lead);
                out.copy_within(start..end, own);
                at = finish(out, own, own + end - start);
            }
            rows.start += LANES;
        }
        for row in rows {
            let start = put(out, at, lead);
            let end = run_alone(&self.steps, row, out, start);
            at = finish(out, start, end);
        }
        at
    }

    #[inline(never)]
    fn fill_lanes(&self, first: usize, out: &mut Vec<u8>, starts: [usize; LANES]) -> [usize; LANES] {
        // A lane in which nothing is written has to exist too.
        room(out, starts[LANES - 1], 0);
        widest(
            #[inline(always)]
            || run(&self.steps, first, out, starts),
        )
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
            at = run_alone(&self.steps[..index], row, out, at);
            at = list.opening.write(out, at);
        }
        at = list.write_items(row, out, at);
        if piece.is_last {
            at = put(out, at - 1, b"],");
            at = run_alone(&self.steps[index + 1..], row, out, at);
        }
        Ok(at)
    }
}

#[inline(always)]
fn run_alone(steps: &[Step], row: usize, out: &mut Vec<u8>, at: usize) -> usize {
    run(steps, row, out, [at])[0]
}

/// Writes the rows from `first` on, one at each place.
#[inline(always)]
fn run<const N: usize>(steps: &[Step], first: usize, out: &mut Vec<u8>, mut places: [usize; N]) -> [usize; N] {
    for step in steps {
        match step {
            Step::Value(value) => value.write(first, out, &mut places),
            Step::Open(opening) => places.iter_mut().for_each(|at| *at = opening.write(out, *at)),
            Step::Close(opening_length) => {
                for at in &mut places {
                    let is_empty = out[*at - 1] == b'{';
                    *at = select_unpredictable(is_empty, *at - opening_length, put(out, *at - 1, b"},"));
                }
            }
            Step::List(list) => {
                for (at, row) in places.iter_mut().zip(first..).filter(|(_, row)| !list.items(*row).is_empty()) {
                    let start = list.opening.write(out, *at);
                    let end = list.write_items(row, out, start);
                    *at = put(out, end - 1, b"],");
                }
            }
        }
    }
    places
}

impl ListStep<'_> {
    #[inline(always)]
    fn items(&self, row: usize) -> std::ops::Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    #[inline(never)]
    fn write_items(&self, row: usize, out: &mut Vec<u8>, at: usize) -> usize {
        let or_null = |out: &mut Vec<u8>, start, end| if start == end { put(out, end, b"null,") } else { end };
        self.item.write(self.items(row), out, at, b"", or_null)
    }
}

impl ValueStep<'_> {
    /// A short value is copied even if it is missing, and then not counted, since presence is hard to predict.
    #[inline(always)]
    fn write<const N: usize>(&self, first: usize, out: &mut Vec<u8>, places: &mut [usize; N]) {
        let (head, opening_length, bytes) = (self.opening.head, self.opening.len(), self.tokens.unchanged());
        let (closing, closing_length) = self.closing();
        prefetch(&self.tokens.ranges, first + 2 * LANES);
        for (at, &range) in places.iter_mut().zip(&self.tokens.ranges[first..first + N]) {
            let (start, length) = (range.start as usize, range.length());
            let Some(block) = bytes.get(start..start + BLOCK).filter(|_| opening_length <= BLOCK && length <= BLOCK)
            else {
                *at = self.write_long(range, out, *at);
                continue;
            };
            let room = room(out, *at, OVERRUN);
            room[..BLOCK].copy_from_slice(&head);
            room[opening_length..][..BLOCK].copy_from_slice(block);
            room[opening_length + length..][..2].copy_from_slice(&closing);
            *at += select_unpredictable(range.is_missing(), 0, opening_length + length + closing_length);
        }
    }

    #[inline(never)]
    fn write_long(&self, range: Range, out: &mut Vec<u8>, mut at: usize) -> usize {
        let Some(token) = self.tokens.get(range) else { return at };
        at = self.opening.write(out, at);
        at = put(out, at, token);
        let (closing, length) = self.closing();
        put(out, at, &closing);
        at + length
    }

    /// Two bytes, and how many of them count.
    #[inline(always)]
    fn closing(&self) -> ([u8; 2], usize) {
        if self.is_string { (*b"\",", 2) } else { (*b",,", 1) }
    }
}
