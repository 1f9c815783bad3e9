//! Tells which values of a column are numbers, sixteen at a time.
//!
//! The values are transposed, so that one vector holds the first character of each, the next the second, and so on.
//! One run of the grammar over those vectors then checks them all, with no branch on any character.

use wide::{i8x16, u8x16};

use super::blocks::array_at;
use super::texts::Range;

pub(crate) const LANES: usize = 16;
/// Longer values are not taken for numbers.
const LONGEST: usize = 2 * LANES;

/// A byte for each value. As a flag, it has all bits set or none.
type Lanes = i8x16;

#[inline(always)]
fn each(byte: u8) -> Lanes {
    Lanes::splat(byte as i8)
}

#[inline(always)]
fn signed(lanes: u8x16) -> Lanes {
    Lanes::from_ne_bytes(lanes.to_ne_bytes())
}

#[inline(always)]
fn are_digits(characters: Lanes) -> Lanes {
    (characters + each(0x80 - b'0')).simd_lt(each(0x80 + 10))
}

/// The first sixteen bytes from each start, by place. A start too near the end of `bytes` gives others.
#[inline(always)]
fn transpose(bytes: &[u8], ranges: &[Range; LANES]) -> [u8x16; LANES] {
    #[inline(always)]
    fn interleave(rows: [u8x16; LANES]) -> [u8x16; LANES] {
        let mut mixed = rows;
        for index in 0..LANES / 2 {
            mixed[2 * index] = u8x16::interleave_low(rows[index], rows[index + LANES / 2]);
            mixed[2 * index + 1] = u8x16::interleave_high(rows[index], rows[index + LANES / 2]);
        }
        mixed
    }
    let mut rows = [u8x16::ZERO; LANES];
    let Some(last) = bytes.len().checked_sub(LANES) else { return rows };
    for (row, range) in rows.iter_mut().zip(ranges) {
        *row = u8x16::from_ne_bytes(*bytes[last.min(range.start as usize)..].first_chunk().unwrap_or(&[0; LANES]));
    }
    interleave(interleave(interleave(interleave(rows))))
}

/// Copies values to where [`transpose`] can read them: sixteen of them, each with room after it.
#[cold]
fn spread_out(bytes: &[u8], ranges: &[Range]) -> ([[u8; LONGEST]; LANES], [Range; LANES]) {
    let (mut copies, mut places) = ([[0; LONGEST]; LANES], [Range::MISSING; LANES]);
    for (lane, range) in ranges.iter().enumerate() {
        copies[lane] = array_at(bytes, range.start as usize);
        places[lane] = Range::new(lane * LONGEST, lane * LONGEST + range.length().min(LONGEST + 1));
    }
    (copies, places)
}

/// What up to sixteen values are. Each mask has a bit for each, the first lowest.
pub(crate) struct Numerals {
    /// Spelled as JSON spells numbers.
    pub numbers: u32,
    /// Of those, the ones with no point and no exponent.
    pub wholes: u32,
    pub dots: u32,
    lengths: Lanes,
}

impl Numerals {
    #[inline(always)]
    pub fn read(bytes: &[u8], ranges: &[Range]) -> Numerals {
        let has_room = |ranges: &&[Range; LANES]| {
            ranges.iter().fold(0, |last, range| range.start.max(last)) as usize + LONGEST <= bytes.len()
        };
        let copies;
        let (bytes, ranges) = match ranges.first_chunk().filter(has_room) {
            Some(ranges) => (bytes, ranges),
            None => {
                copies = spread_out(bytes, ranges);
                (copies.0.as_flattened(), &copies.1)
            }
        };
        let mut lengths = [0; LANES];
        for (length, range) in lengths.iter_mut().zip(ranges) {
            *length = range.end.saturating_sub(range.start).min(i8::MAX as u32) as u8;
        }
        let longest = usize::from(lengths.into_iter().fold(0, u8::max)).min(LONGEST);
        let lengths = Lanes::from_ne_bytes(lengths);

        let (mut grammar, mut place) = (Grammar::new(), Lanes::ZERO);
        let mut places = transpose(bytes, ranges);
        let [first, second, third] = [signed(places[0]), signed(places[1]), signed(places[2])];
        for start in (0..longest).step_by(LANES) {
            if start > 0 {
                places = transpose(&bytes[start..], ranges);
            }
            for &characters in places.iter().take(longest - start) {
                let is_within = lengths.simd_gt(place);
                grammar.take(signed(characters) & is_within, is_within);
                place += each(1);
            }
        }

        let (is_negative, is_longer) = (first.simd_eq(each(b'-')), |length: usize| lengths.simd_gt(each(length as u8)));
        let has_leading_zero = (first.simd_eq(each(b'0')) & are_digits(second) & is_longer(1))
            | (is_negative & second.simd_eq(each(b'0')) & are_digits(third) & is_longer(2));
        let is_sound = grammar.after_digit & !(grammar.has_fault | first.simd_eq(each(b'+')) | is_longer(LONGEST));
        Numerals {
            numbers: (is_sound & !has_leading_zero).to_bitmask(),
            wholes: (is_sound & !has_leading_zero & !grammar.is_past_whole).to_bitmask(),
            dots: (first.simd_eq(each(b'.')) & lengths.simd_eq(each(1))).to_bitmask(),
            lengths,
        }
    }

    /// The mask of the values with more than `length` bytes, which is at most [`LONGEST`].
    #[inline(always)]
    pub fn longer_than(&self, length: u8) -> u32 {
        self.lengths.simd_gt(each(length)).to_bitmask()
    }
}

/// Which of the first `count` lanes are not in `mask`.
#[inline(always)]
pub(crate) fn lanes_outside(mask: u32, count: usize) -> impl Iterator<Item = usize> {
    let mut mask = !mask & ((1 << count) - 1);
    std::iter::from_fn(move || {
        let lane = mask.lowest_one()?;
        mask &= mask - 1;
        Some(lane as usize)
    })
}

/// How far each value has come in `-0.0e+0`.
#[derive(Default)]
struct Grammar {
    has_fault: Lanes,
    is_past_whole: Lanes,
    is_in_exponent: Lanes,
    after_digit: Lanes,
    may_have_sign: Lanes,
}

impl Grammar {
    #[inline(always)]
    fn new() -> Grammar {
        Grammar { may_have_sign: each(u8::MAX), ..Grammar::default() }
    }

    #[inline(always)]
    fn take(&mut self, characters: Lanes, is_within: Lanes) {
        let is = |byte: u8| characters.simd_eq(each(byte));
        let (is_digit, is_point) = (are_digits(characters), is(b'.'));
        let is_mark = (characters | each(0x20)).simd_eq(each(b'e'));
        let ends_digits = (is_point & !self.is_past_whole) | (is_mark & !self.is_in_exponent);
        let fits = is_digit | (self.after_digit & ends_digits) | (self.may_have_sign & (is(b'-') | is(b'+')));
        self.has_fault |= is_within & !fits;
        self.is_past_whole |= is_point | is_mark;
        self.is_in_exponent |= is_mark;
        self.after_digit = is_digit | (self.after_digit & !is_within);
        self.may_have_sign = is_mark;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Texts;

    #[test]
    fn numbers_are_judged_as_serde_json_judges_them() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces = ["0", "1", "7", "00", "305", "9007199254", ".", ".", "-", "e", "E-", "e+", "+", "x", "\0", "é"];
        let mut long_numbers = 0;
        for _ in 0..10_000 {
            let pieces = &pieces[..random.usize(5..=pieces.len())];
            let mut text = || (0..random.usize(..8)).map(|_| *random.choice(pieces).unwrap()).collect::<String>();
            let values: Vec<String> = (0..4 * pieces.len()).map(|_| text()).collect();
            let texts: Texts = values.iter().map(|text| Some(text.as_bytes())).collect();
            let values = &values[..random.usize(12..=LANES)];
            let read = Numerals::read(&texts.bytes, &texts.ranges[..values.len()]);
            for (lane, text) in values.iter().enumerate() {
                let is_number = text.len() <= LONGEST && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
                let wanted = [is_number, is_number && !text.contains(['.', 'e', 'E']), text == "."];
                assert_eq!([read.numbers, read.wholes, read.dots].map(|mask| mask >> lane & 1 == 1), wanted, "{text}");
                long_numbers += usize::from(is_number && text.len() > LANES);
            }
        }
        assert!(long_numbers > 1000);
    }
}
