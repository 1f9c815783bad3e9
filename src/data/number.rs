//! Numbers as text: reading, exact comparison and writing.

use std::cmp::Ordering;
use std::fmt::NumBuffer;

use super::bytes::{first_bytes, two_words, word};
use super::column::MISSING_INT;
use super::short::Short;
use super::texts::Range;

/// The spellings that are missing in a column that is not text.
pub(crate) const MARKERS: [&[u8]; 7] = [b".", b"NA", b"N/A", b"NaN", b"nan", b"null", b"NULL"];

#[inline]
pub(crate) fn is_marker(cell: &[u8]) -> bool {
    MARKERS.contains(&cell)
}

/// `true` or `false` in any letter case.
pub(crate) fn parse_bool(text: &[u8]) -> Option<bool> {
    if text.eq_ignore_ascii_case(b"true") { Some(true) } else { text.eq_ignore_ascii_case(b"false").then_some(false) }
}

#[inline(always)]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn is_infinity(unsigned: &[u8]) -> bool {
    matches!(unsigned, b"Inf" | b"inf" | b"Infinity")
}

pub(super) const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
/// Those that a float holds exactly.
pub(crate) const POWERS_OF_TEN: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
    1e21, 1e22,
];

/// The top bit of each byte of `word` that is no digit.
#[inline(always)]
pub(super) fn non_digits(word: u64) -> u64 {
    let offset = word ^ (EACH_BYTE * 0x30);
    (((offset & (EACH_BYTE * 0x7f)) + EACH_BYTE * 0x76) | offset) & (EACH_BYTE * 0x80)
}

/// The value of each two digits, 16 bits apart. `digits` has a digit's value in each byte, the first lowest.
#[inline(always)]
pub(crate) fn digit_pairs(digits: u64) -> u64 {
    (digits.wrapping_mul(2561) >> 8) & 0x00ff_00ff_00ff_00ff
}

/// The value of the first `count` bytes of `word`, which are 1 to 8 digits.
#[inline(always)]
pub(super) fn digits_value(word: u64, count: usize) -> u64 {
    let pairs = digit_pairs((word & (EACH_BYTE * 0x0f)) << (64 - 8 * count));
    let quads = (pairs.wrapping_mul(6_553_601) >> 16) & 0x0000_ffff_0000_ffff;
    quads.wrapping_mul(42_949_672_960_001) >> 32
}

/// Digits with an optional sign; leading zeros are allowed. `None` for anything else, and beyond 64 bits.
pub(crate) fn parse_int(text: &[u8]) -> Option<i64> {
    std::str::from_utf8(text).ok()?.parse().ok()
}

/// [`parse_int`] of a value in its buffer, which lets up to 16 digits be read a word at a time.
#[inline(always)]
pub(crate) fn int_at(bytes: &[u8], range: Range) -> Option<i64> {
    let (start, length) = (range.start as usize, range.length());
    if (1..=16).contains(&length) {
        let (head, head_length) = (word(bytes, start), (length - 1) % 8 + 1);
        let tail = if length > 8 { word(bytes, start + head_length) } else { EACH_BYTE * 0x30 };
        if (non_digits(head) & first_bytes(head_length)) | non_digits(tail) == 0 {
            let scale = if length > 8 { 100_000_000 } else { 1 };
            return Some((digits_value(head, head_length) * scale + digits_value(tail, 8)) as i64);
        }
    }
    parse_int(range.of(bytes)?)
}

/// The nearest float to any text that spells a number.
pub(crate) fn parse_float(text: &[u8]) -> Option<f64> {
    let (_, unsigned) = split_sign(text);
    let is_spelled_out = unsigned.first().is_some_and(u8::is_ascii_alphabetic);
    if is_spelled_out && !is_infinity(unsigned) { None } else { fast_float2::parse(text).ok() }
}

/// [`parse_float`] of a value in its buffer. Short ones, the usual kind, are read without a loop.
#[inline(always)]
pub(crate) fn float_at(bytes: &[u8], range: Range) -> Option<f64> {
    let [first, second] = two_words(bytes, range.start as usize);
    let value = Short::parse(first, second, range.length() as u64).to_float();
    if value.is_nan() { parse_float(range.of(bytes)?) } else { Some(value) }
}

/// What a table cell is to inference.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numeric {
    Int,
    Float,
    /// Also codes that look like numbers: a leading zero, and whole numbers with a `+` or beyond 64 bits.
    No,
}

/// Classifies a value in its buffer.
#[inline(always)]
pub(crate) fn classify_at(bytes: &[u8], range: Range) -> Numeric {
    let Some(cell) = range.of(bytes) else { return Numeric::No };
    let (_, unsigned) = split_sign(cell);
    if matches!(unsigned, [b'0', b'0'..=b'9', ..]) {
        return Numeric::No;
    }
    let (start, length) = (range.end as usize - unsigned.len(), unsigned.len());
    let others = |from: usize| non_digits(word(bytes, start + from)) & first_bytes(length.saturating_sub(from));
    let is_whole = if length <= 16 { others(0) | others(8) == 0 } else { unsigned.iter().all(u8::is_ascii_digit) };
    if is_whole {
        let fits = (1..=18).contains(&length) || parse_int(cell).is_some();
        if fits && cell[0] != b'+' { Numeric::Int } else { Numeric::No }
    } else if float_at(bytes, range).is_some() {
        Numeric::Float
    } else {
        Numeric::No
    }
}

/// The exact value that a text spells: `±0.DIGITS × 10^exponent`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Decimal<'a> {
    pub is_negative: bool,
    /// The digits from the first to the last that is not zero, on either side of the point. None for 0 and infinity.
    pub digits: [&'a [u8]; 2],
    /// [`Decimal::INFINITE`] for infinity.
    pub exponent: i64,
}

impl<'a> Decimal<'a> {
    pub const INFINITE: i64 = i64::MAX;

    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Decimal<'a>> {
        let count = |text: &[u8], is_wanted: fn(&u8) -> bool| text.iter().take_while(|byte| is_wanted(byte)).count();
        let (is_negative, unsigned) = split_sign(text);
        let (mut whole, rest) = unsigned.split_at(count(unsigned, u8::is_ascii_digit));
        let (mut fraction, rest) = match rest {
            [b'.', rest @ ..] => rest.split_at(count(rest, u8::is_ascii_digit)),
            _ => (&rest[..0], rest),
        };
        if whole.is_empty() && fraction.is_empty() {
            return is_infinity(unsigned).then_some(Decimal {
                is_negative,
                digits: [&[]; 2],
                exponent: Self::INFINITE,
            });
        }
        let mut exponent = match rest {
            [] => 0,
            [b'e' | b'E', power @ ..] => parse_exponent(power)?,
            _ => return None,
        };
        whole = &whole[count(whole, |&digit| digit == b'0')..];
        exponent += whole.len() as i64;
        while let ([], [b'0', rest @ ..]) = (whole, fraction) {
            (fraction, exponent) = (rest, exponent - 1);
        }
        while let [rest @ .., b'0'] = fraction {
            fraction = rest;
        }
        while let ([rest @ .., b'0'], []) = (whole, fraction) {
            whole = rest;
        }
        Some(Decimal { is_negative, digits: [whole, fraction], exponent })
    }

    pub fn is_zero(&self) -> bool {
        self.digit_count() == 0 && self.exponent != Self::INFINITE
    }

    pub fn digit_count(&self) -> usize {
        self.digits[0].len() + self.digits[1].len()
    }

    /// The significant digits, as values from 0 to 9.
    pub fn each_digit(&self) -> impl Iterator<Item = u8> + use<'a> {
        self.digits[0].iter().chain(self.digits[1]).map(|digit| digit - b'0')
    }

    pub fn compare(&self, other: &Decimal) -> Ordering {
        let sign = |number: &Decimal| if number.is_zero() { 0 } else { 1 - 2 * i8::from(number.is_negative) };
        if sign(self) != sign(other) || self.is_zero() {
            return sign(self).cmp(&sign(other));
        }
        let size = self.exponent.cmp(&other.exponent).then_with(|| self.each_digit().cmp(other.each_digit()));
        if self.is_negative { size.reverse() } else { size }
    }

    /// The value as an int, if it is exactly one.
    pub fn to_int(self) -> Option<i64> {
        if self.is_zero() {
            return Some(0);
        }
        let zeros = self.exponent.checked_sub(self.digit_count() as i64).filter(|zeros| (0..19).contains(zeros))?;
        let digits = self.each_digit().try_fold(0i64, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
        let size = digits.checked_mul(10i64.pow(zeros as u32))?;
        Some(if self.is_negative { -size } else { size }).filter(|&value| value != MISSING_INT)
    }
}

/// Exponents too long for any real number are held at a bound that later sums cannot overflow.
fn parse_exponent(text: &[u8]) -> Option<i64> {
    let (is_negative, digits) = split_sign(text);
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let size = digits.iter().fold(0i64, |size, digit| (size * 10 + i64::from(digit - b'0')).min(1 << 58));
    Some(if is_negative { -size } else { size })
}

/// Compares two spelled numbers by their exact values. `None` if either is no number.
pub(crate) fn compare_spelled(left: &[u8], right: &[u8]) -> Option<Ordering> {
    Some(Decimal::parse(left)?.compare(&Decimal::parse(right)?))
}

#[inline]
pub(crate) fn write_int(value: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(value.format_into(&mut NumBuffer::new()).as_bytes());
}

/// The shortest text that reads back as `value`, which is not NaN. Whole numbers below 1e15 have no point.
#[inline]
pub(crate) fn write_float(value: f64, out: &mut Vec<u8>) {
    if value.abs() < 1e15 && value == (value as i64) as f64 {
        write_int(value as i64, out);
    } else if value.is_infinite() {
        out.extend_from_slice(if value < 0.0 { b"-Inf" } else { b"Inf" });
    } else if (1e15..1e16).contains(&value.abs()) && value.fract() == 0.0 {
        // The library would end these in `.0`.
        out.extend_from_slice(format!("{value:e}").replace('e', "e+").as_bytes());
    } else {
        out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_word_readers_agree_with_the_plain_ones() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..200_000 {
            let alphabet = &b"01234567890123456789..--eE+x\xff"[..random.usize(5..30)];
            let bytes: Vec<u8> = (0..random.usize(..30)).map(|_| *random.choice(alphabet).unwrap()).collect();
            let end = random.usize(..=bytes.len().min(20));
            let (range, text) = (Range::new(0, end), &bytes[..end]);
            assert_eq!(int_at(&bytes, range), parse_int(text), "{}", text.escape_ascii());
            let float = parse_float(text);
            assert_eq!(float_at(&bytes, range).map(f64::to_bits), float.map(f64::to_bits), "{}", text.escape_ascii());
            assert_eq!(Decimal::parse(text).is_some(), float.is_some(), "{}", text.escape_ascii());
        }
    }

    #[test]
    fn numbers_compare_beyond_the_range_of_a_float() {
        let rising = ["-Inf", "-1e400", "-2", "-1e-400", "0", "1e-400", "1e-350", ".05", "1", "10.5", "1e400", "Inf"];
        for pair in rising.windows(2) {
            assert_eq!(compare_spelled(pair[0].as_bytes(), pair[1].as_bytes()), Some(Ordering::Less), "{pair:?}");
        }
        for (left, right) in [("1e+05", "100000"), ("250.1", "250.10"), ("-0.0", "0"), ("007", "7")] {
            assert_eq!(compare_spelled(left.as_bytes(), right.as_bytes()), Some(Ordering::Equal));
        }
    }

    #[test]
    fn floats_are_written_in_their_shortest_form() {
        for (value, wanted) in
            [(1e5, "100000"), (0.25, "0.25"), (-1.5e15, "-1.5e+15"), (1.5e16, "1.5e+16"), (2e-9, "2e-9")]
        {
            let mut text = Vec::new();
            write_float(value, &mut text);
            assert_eq!(text, wanted.as_bytes());
        }
    }

    #[test]
    fn codes_are_not_numbers() {
        let class = |cell: &str| classify_at(cell.as_bytes(), Range::new(0, cell.len()));
        assert_eq!(["0", "-12", "9223372036854775807"].map(class), [Numeric::Int; 3]);
        assert_eq!(["0.5", "+1.5", "1e-400", "-Inf", "2E4"].map(class), [Numeric::Float; 5]);
        assert_eq!(["007", "+7", "9223372036854775808", "-", "008.45", "nan", "1,5"].map(class), [Numeric::No; 7]);
    }
}
