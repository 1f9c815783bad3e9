//! A column of byte strings: ranges of one shared buffer.

use std::sync::Arc;

use super::bytes::{append, prefetch};
use super::simd::widest;
use crate::resources::MIB;

/// A buffer that columns share. It is shorter than 4 GiB.
pub(crate) type Bytes = Arc<Vec<u8>>;

/// Where a value lies in its buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Range {
    pub start: u32,
    pub end: u32,
}

impl Range {
    /// Backwards, so that the bounds check of a lookup is also the check for a missing value.
    pub const MISSING: Range = Range { start: 1, end: 0 };

    #[inline(always)]
    pub fn new(start: usize, end: usize) -> Range {
        Range { start: start as u32, end: end as u32 }
    }

    #[inline(always)]
    pub fn is_missing(self) -> bool {
        self.start > self.end
    }

    /// Zero for a missing value.
    #[inline(always)]
    pub fn length(self) -> usize {
        self.end.saturating_sub(self.start) as usize
    }

    #[inline(always)]
    pub fn of(self, bytes: &[u8]) -> Option<&[u8]> {
        bytes.get(self.start as usize..self.end as usize)
    }

    /// The greatest length.
    pub fn longest(ranges: &[Range]) -> usize {
        widest(
            #[inline(always)]
            || ranges.iter().fold(0, |longest, range| range.end.saturating_sub(range.start).max(longest)) as usize,
        )
    }

    /// Appends the value, or nothing if it is missing.
    #[inline(always)]
    pub fn append_to(self, bytes: &[u8], out: &mut Vec<u8>) {
        append(out, bytes, self.start as usize, self.start as usize + self.length());
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Texts {
    pub bytes: Bytes,
    pub ranges: Arc<Vec<Range>>,
}

impl Texts {
    pub fn new(bytes: Bytes, ranges: Vec<Range>) -> Texts {
        Texts { bytes, ranges: Arc::new(ranges) }
    }

    pub fn repeated(value: Option<&[u8]>, count: usize) -> Texts {
        let range = value.map_or(Range::MISSING, |value| Range::new(0, value.len()));
        // The padding lets a short value be copied at a fixed width.
        Texts::new(Arc::new([value.unwrap_or_default(), &[0; 32]].concat()), vec![range; count])
    }

    pub fn len(&self) -> usize {
        self.ranges.len()
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<&[u8]> {
        self.ranges[row].of(&self.bytes)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> + Clone {
        let bytes = self.bytes.as_slice();
        self.ranges.iter().map(move |range| range.of(bytes))
    }

    /// Other ranges of the same buffer.
    pub fn with_ranges(&self, ranges: Vec<Range>) -> Texts {
        Texts::new(Arc::clone(&self.bytes), ranges)
    }

    /// For values picked from all over a buffer that is too large for the cache, such as a join's table.
    pub fn prefetched(self) -> Texts {
        if self.bytes.len() > 2 * MIB {
            self.ranges.iter().for_each(|range| {
                prefetch(&self.bytes, range.start as usize);
                prefetch(&self.bytes, range.end as usize);
            });
        }
        self
    }

    /// The same values, less those that are one of `markers`.
    pub fn without(&self, markers: &[&[u8]]) -> Texts {
        // A hash of the length and the first byte turns nearly every other value away, and is all that one byte needs.
        let hash = |first: u8, length: usize| usize::from(first) | length.min(7) << 8;
        let mut suspects = [false; 8 << 8];
        markers.iter().for_each(|marker| suspects[hash(marker.first().copied().unwrap_or(0), marker.len())] = true);
        let (bytes, mut ranges) = (self.bytes.as_slice(), self.ranges.to_vec());
        for range in &mut ranges {
            let (length, first) = (range.length(), bytes.get(range.start as usize).copied().unwrap_or(0));
            let mut is_marker = suspects[hash(if length == 0 { 0 } else { first }, length)];
            if is_marker & (length > 1) {
                is_marker = range.of(bytes).is_some_and(|value| markers.contains(&value));
            }
            *range = std::hint::select_unpredictable(is_marker, Range::MISSING, *range);
        }
        self.with_ranges(ranges)
    }

    /// The bytes of all values together.
    pub fn size(&self) -> usize {
        self.ranges.iter().map(|range| range.length()).sum()
    }
}

impl<'a> FromIterator<Option<&'a [u8]>> for Texts {
    fn from_iter<I: IntoIterator<Item = Option<&'a [u8]>>>(values: I) -> Texts {
        let mut texts = TextsBuilder::default();
        values.into_iter().for_each(|value| texts.push(value));
        texts.finish()
    }
}

/// Builds [`Texts`]: write a value into `bytes` and call `end`, or `push` it whole.
#[derive(Default)]
pub(crate) struct TextsBuilder {
    pub bytes: Vec<u8>,
    ranges: Vec<Range>,
    start: usize,
}

impl TextsBuilder {
    pub fn with_capacity(values: usize, bytes: usize) -> Self {
        TextsBuilder { bytes: Vec::with_capacity(bytes), ranges: Vec::with_capacity(values), start: 0 }
    }

    /// What was written since the last value is the next value.
    #[inline(always)]
    pub fn end(&mut self) {
        self.ranges.push(Range::new(self.start, self.bytes.len()));
        self.start = self.bytes.len();
    }

    /// The next value is missing, and what was written of it is dropped.
    #[inline(always)]
    pub fn end_missing(&mut self) {
        self.bytes.truncate(self.start);
        self.ranges.push(Range::MISSING);
    }

    #[inline]
    pub fn push(&mut self, value: Option<&[u8]>) {
        match value {
            Some(value) => {
                self.bytes.extend_from_slice(value);
                self.end();
            }
            None => self.end_missing(),
        }
    }

    pub fn finish(self) -> Texts {
        // Wrapped offsets would be silently wrong values. The pass turns the panic into an error.
        assert!(u32::try_from(self.bytes.len()).is_ok(), "one batch holds more than 4 GiB of text");
        Texts::new(Arc::new(self.bytes), self.ranges)
    }
}
