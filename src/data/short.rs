//! Short numbers, the usual kind, read with no branch, so that a loop over a column can be vectorised.

use std::hint::select_unpredictable as select;

use super::bytes::two_words;
use super::number::{EACH_BYTE, POWERS_OF_TEN, digits_value, non_digits};
use super::simd::widest;
use super::texts::Texts;

/// Up to eight characters of digits and a point, then perhaps a small exponent: `±digits × 10^power`.
pub(crate) struct Short {
    /// If not, the value is anything else and the other fields mean nothing.
    pub is_valid: bool,
    pub is_negative: bool,
    /// A digit's value in each byte, with the last digit in the highest.
    pub digits: u64,
    pub power: i64,
}

impl Short {
    /// From a value's first two words.
    #[inline(always)]
    pub(super) fn parse(first: u64, second: u64, length: u64) -> Short {
        let down = |word: u64, bytes: u64| select(bytes < 8, word >> (8 * bytes % 64), 0);
        let up = |word: u64, bytes: u64| select(bytes < 8, word << (8 * bytes % 64), 0);
        let first_stop = |stops: u64| u64::from(stops.trailing_zeros()) / 8;

        let sign = u64::from(first & 0xff == u64::from(b'-'));
        let (head, rest, length) =
            (down(first, sign) | up(second, 8 - sign), down(second, sign), length.saturating_sub(sign));
        let stops = non_digits(head) | up(EACH_BYTE * 0x80, length);
        let whole = first_stop(stops);
        let has_point = (whole < length) & (down(head, whole) & 0xff == u64::from(b'.'));
        let used = select(has_point, first_stop(stops & stops.wrapping_sub(1)), whole);
        let (digits, above) = (used - u64::from(has_point), up(u64::MAX, whole));
        let mantissa = up((head & !above) | (head >> 8 & above), 8 - digits) & (EACH_BYTE * 0x0f);

        let (suffix, left) = (down(head, used) | up(rest, 8 - used), length - used);
        let is_below_one = suffix >> 8 & 0xff == u64::from(b'-');
        let marks = 1 + u64::from(is_below_one | (suffix >> 8 & 0xff == u64::from(b'+')));
        let (places, exponent) = (left.wrapping_sub(marks), down(suffix, marks));
        let (lead, next) = ((exponent & 0xff) ^ 0x30, (exponent >> 8 & 0xff) ^ 0x30);
        let has_exponent =
            (suffix & 0xdf == u64::from(b'E')) & (lead < 10) & ((places == 1) | (places == 2) & (next < 10));
        let size = select(has_exponent, select(places == 1, lead, lead * 10 + next), 0) as i64;
        let power = whole as i64 - digits as i64 + select(is_below_one, -size, size);

        let is_valid = (whole > 0) & ((left == 0) | has_exponent);
        Short { is_valid, is_negative: sign == 1, digits: mantissa, power }
    }

    /// The nearest float, or NaN if that takes more than one operation.
    #[inline(always)]
    pub(super) fn to_float(&self) -> f64 {
        let (mantissa, size) = (digits_value(self.digits, 8) as i64 as f64, self.power.unsigned_abs());
        // Both numbers are exact, so one operation rounds correctly.
        let scale = POWERS_OF_TEN[size.min(22) as usize];
        let value = select(self.power <= 0, mantissa / scale, mantissa * scale);
        select(
            self.is_valid & (size <= 22),
            f64::from_bits(value.to_bits() | u64::from(self.is_negative) << 63),
            f64::NAN,
        )
    }
}

/// What `convert` makes of each value. Mark it `#[inline(always)]`, and give it no branches.
#[inline(always)]
pub(crate) fn map_shorts<T: Copy + Default>(texts: &Texts, convert: impl Fn(Short) -> T) -> Vec<T> {
    const STRETCH: usize = 256;
    let (bytes, mut values) = (texts.bytes.as_slice(), vec![T::default(); texts.len()]);
    let (mut heads, mut tails) = ([0; STRETCH], [0; STRETCH]);
    widest(
        #[inline(always)]
        || {
            for (values, ranges) in values.chunks_mut(STRETCH).zip(texts.ranges.chunks(STRETCH)) {
                for ((head, tail), range) in heads.iter_mut().zip(&mut tails).zip(ranges) {
                    [*head, *tail] = two_words(bytes, range.start as usize);
                }
                for row in 0..values.len().min(ranges.len()).min(STRETCH) {
                    values[row] = convert(Short::parse(heads[row], tails[row], ranges[row].length() as u64));
                }
            }
        },
    );
    values
}

/// The floats of the short values. The others are NaN, and are left to [`super::number::parse_float`].
pub(crate) fn short_floats(texts: &Texts) -> Vec<f64> {
    map_shorts(
        texts,
        #[inline(always)]
        |number| number.to_float(),
    )
}
