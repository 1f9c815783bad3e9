//! Puts each row's parts end to end, a column at a time, so that each loop has one simple job.

use std::sync::Arc;

use super::texts::{Range, Texts};

/// A part is copied in blocks of this size. As many spare bytes follow each row, for the last block to run into.
const BLOCK: usize = 16;

pub(crate) struct Joining {
    bytes: Vec<u8>,
    /// Each row's end moves on as parts are added.
    ranges: Vec<Range>,
}

impl Joining {
    /// With room for at most these lengths.
    pub fn new(lengths: &[usize]) -> Joining {
        let (mut ranges, mut end) = (vec![Range::MISSING; lengths.len()], 0);
        for (range, length) in ranges.iter_mut().zip(lengths) {
            (*range, end) = (Range::new(end, end), end + length + BLOCK);
        }
        // Wrapped offsets would be silently wrong values. The pass turns the panic into an error.
        assert!(u32::try_from(end).is_ok(), "one batch holds more than 4 GiB of text");
        Joining { bytes: vec![0; end + 128], ranges }
    }

    /// Adds to each row what `write` puts at the start of the room that it is given. It returns the length.
    #[inline(always)]
    pub fn add<T>(&mut self, values: &[T], mut write: impl FnMut(&T, &mut [u8]) -> usize) {
        let bytes = self.bytes.as_mut_slice();
        for (range, value) in self.ranges.iter_mut().zip(values) {
            range.end += write(value, &mut bytes[range.end as usize..]) as u32;
        }
    }

    pub fn add_texts(&mut self, texts: &Texts) {
        let source = texts.bytes.as_slice();
        self.add(&texts.ranges, |&range, room| copy(source, range, room));
    }

    /// Makes the rows missing for which `is_missing` holds.
    #[inline(always)]
    pub fn clear<T>(&mut self, values: &[T], is_missing: impl Fn(&T) -> bool) {
        for (range, value) in self.ranges.iter_mut().zip(values) {
            *range = std::hint::select_unpredictable(is_missing(value), Range::MISSING, *range);
        }
    }

    pub fn finish(self) -> Texts {
        Texts::new(Arc::new(self.bytes), self.ranges)
    }
}

/// Copies a value to the start of a row's room, and gives its length.
#[inline(always)]
pub(crate) fn copy(source: &[u8], range: Range, room: &mut [u8]) -> usize {
    let (start, length) = (range.start as usize, range.length());
    match source.get(start..start + BLOCK) {
        Some(block) if length <= BLOCK => room[..BLOCK].copy_from_slice(block),
        _ => room[..length].copy_from_slice(range.of(source).unwrap_or_default()),
    }
    length
}

/// Adds each value's length to its row's.
pub(crate) fn add_lengths(lengths: &mut [usize], texts: &Texts, extra: usize) {
    lengths.iter_mut().zip(texts.ranges.iter()).for_each(|(total, range)| *total += range.length() + extra);
}

/// The parts of each row end to end, or missing if any is.
pub(crate) fn concatenate(parts: &[Texts], rows: usize) -> Texts {
    let mut lengths = vec![0; rows];
    parts.iter().for_each(|part| add_lengths(&mut lengths, part, 0));
    let mut joining = Joining::new(&lengths);
    parts.iter().for_each(|part| joining.add_texts(part));
    parts.iter().for_each(|part| joining.clear(&part.ranges, |range| range.is_missing()));
    joining.finish()
}
