//! Keys that tell rows of table cells apart, in no useful order.
//!
//! A key is a hash and then the cells, packed. Neighbouring cells are so copied in one piece, the hash gives the radix
//! sort bits that all count, and a record need not hold the cells twice ([`crate::sort::abridged`]).

use std::fmt::NumBuffer;
use std::hash::BuildHasher;
use std::sync::Arc;

use crate::data::bytes::word;
use crate::data::{CellPacker, Column, Frame, Range, Slot, Texts, TextsBuilder, number};

const HASH_SIZE: usize = 4;

/// A column of cells that are equal if their bytes are, or if they spell the same int.
pub(crate) struct KeyCell {
    pub read: Slot,
    /// The same, with markers missing.
    pub cleaned: Slot,
    pub is_int: bool,
}

impl KeyCell {
    /// Each value in its one spelling. The column stays a part of its table if that changes nothing.
    fn column(&self, frame: &Frame) -> Column {
        let (read, cleaned) = (frame.get(self.read), frame.get(self.cleaned));
        if self.is_int && !are_plain_ints(&cleaned.texts()) {
            return respelled(&cleaned.texts()).into();
        }
        let is_same = |left: Texts, right: Texts| Arc::ptr_eq(&left.bytes, &right.bytes) && left.ranges == right.ranges;
        if self.read == self.cleaned || is_same(read.texts(), cleaned.texts()) { read } else { cleaned }.clone()
    }
}

fn are_plain_ints(ints: &Texts) -> bool {
    let is_odd = |range: &Range| {
        let [first, second, ..] = word(&ints.bytes, range.start as usize).to_le_bytes();
        (range.length() > 1) & ((first == b'0') | (first == b'+') | (first == b'-') & (second == b'0'))
    };
    !ints.ranges.iter().fold(false, |found, range| found | is_odd(range))
}

fn respelled(ints: &Texts) -> Texts {
    let (mut plain, mut digits) = (TextsBuilder::with_capacity(ints.len(), ints.size()), NumBuffer::new());
    for &range in ints.ranges.iter() {
        plain.push(number::int_at(&ints.bytes, range).map(|value| value.format_into(&mut digits).as_bytes()));
    }
    plain.finish()
}

pub(crate) fn encode_cells(cells: &[KeyCell], separator: u8, frame: &Frame) -> Texts {
    let columns: Vec<Column> = cells.iter().map(|cell| cell.column(frame)).collect();
    let packer = CellPacker::new(&columns, separator);
    let mut keys = TextsBuilder::with_capacity(frame.len(), packer.size() + HASH_SIZE * frame.len() + 256);
    let mut starts = vec![0; frame.len() + 1];
    for (row, end) in starts[1..].iter_mut().enumerate() {
        keys.bytes.extend_from_slice(&[0; HASH_SIZE]);
        // A plain table may hold quotes, so only what no plain table holds can decide the form.
        packer.pack(row, &mut keys.bytes, |cell| memchr::memchr2(separator, b'\n', cell).is_some());
        keys.end();
        *end = keys.bytes.len();
    }
    for &[start, end] in starts.array_windows() {
        let (hash, packed) = keys.bytes[start..end].split_at_mut(HASH_SIZE);
        // One bit has the form, so that no key of one form is the start of a key of the other.
        let is_line = u32::from(packed.last() == Some(&b'\n'));
        let bits = foldhash::fast::FixedState::default().hash_one(&*packed) as u32;
        hash.copy_from_slice(&(bits << 1 | is_line).to_be_bytes());
    }
    keys.finish()
}
