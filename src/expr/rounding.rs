//! Rounding as on paper: by the decimal that is written for a number, with ties away from zero.

use std::fmt::NumBuffer;
use std::io::Write;

use crate::data::number::{Decimal, POWERS_OF_TEN, parse_float, write_int};

/// More digits than a float has, and no more than an int has.
const MOST_DIGITS: i64 = 18;

/// The first `kept` digits of `exact`, rounded, as a whole number and the power of ten that it is multiplied by.
fn leading_digits(exact: &Decimal, kept: i64) -> (i64, i64) {
    let Ok(kept) = usize::try_from(kept.min(MOST_DIGITS).min(exact.digit_count() as i64)) else { return (0, 0) };
    let mut digits = exact.each_digit();
    let whole = digits.by_ref().take(kept).fold(0, |whole, digit| whole * 10 + i64::from(digit));
    (whole + i64::from(digits.next().is_some_and(|digit| digit >= 5)), exact.exponent - kept as i64)
}

/// `value` with as many digits of its shortest spelling as `kept` says, given how many stand before the point.
fn by_spelling(value: f64, kept: impl FnOnce(i64) -> i64) -> f64 {
    let mut shortest = zmij::Buffer::new();
    let Some(exact) = Decimal::parse(shortest.format_finite(value).as_bytes()) else { return value };
    let (whole, power) = leading_digits(&exact, kept(exact.exponent));
    let mut spelling = std::io::Cursor::new([0; 48]);
    let rounded = write!(spelling, "{whole}e{power}").ok();
    let rounded = rounded.and_then(|()| parse_float(&spelling.get_ref()[..spelling.position() as usize]));
    rounded.map_or(value, |rounded| rounded.copysign(value))
}

/// `value` to `places` after the point, or before it if they are negative.
#[inline]
pub(crate) fn to_places(value: f64, places: i64) -> f64 {
    if places == 0 || !value.is_finite() {
        return value.round();
    }
    if let Some(&scale) = POWERS_OF_TEN.get(places.unsigned_abs() as usize) {
        let scaled = if places > 0 { value * scale } else { value / scale };
        let whole = scaled.round();
        // Scaling errs by far less than this margin, so only a near tie needs the digits.
        if scaled.abs() < 1e12 && (scaled - whole).abs() < 0.499 {
            return if places > 0 { whole / scale } else { whole * scale };
        }
    }
    by_spelling(value, |before_point| before_point.saturating_add(places))
}

/// `value` to `digits` significant digits. Undefined for fewer than one.
#[inline]
pub(crate) fn to_digits(value: f64, digits: i64) -> f64 {
    match digits {
        ..=0 => f64::NAN,
        _ if value == 0.0 || !value.is_finite() => value,
        // The logarithm is one off only for a value that rounds to a power of ten either way.
        1..=10 => to_places(value, digits - 1 - value.abs().log10().floor() as i64),
        _ => by_spelling(value, |_| digits),
    }
}

/// [`to_digits`] of a number that is beyond the range of a float.
pub(crate) fn write_to_digits(exact: &Decimal, digits: i64, out: &mut Vec<u8>) {
    let (whole, power) = leading_digits(exact, digits);
    let mut buffer = NumBuffer::new();
    let whole = whole.format_into(&mut buffer);
    let (first, fraction) = whole.split_at(1);
    let fraction = fraction.trim_end_matches('0');
    let (sign, point) = (if exact.is_negative { "-" } else { "" }, if fraction.is_empty() { "" } else { "." });
    [sign, first, point, fraction, "e"].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
    write_int(power + whole.len() as i64 - 1, out);
}

/// A number that is not zero as `±D.DDD × 10^power`, however large the power.
pub(crate) fn scientific(exact: &Decimal) -> (f64, f64) {
    let (whole, power) = leading_digits(exact, MOST_DIGITS);
    let mantissa = whole as f64 / POWERS_OF_TEN[(exact.exponent - 1 - power) as usize];
    (if exact.is_negative { -mantissa } else { mantissa }, (exact.exponent - 1) as f64)
}

/// [`to_places`] of an int. `None` if the result is too large.
pub(crate) fn int_to_places(value: i64, places: i64) -> Option<i64> {
    let unit = 10i128.pow(places.clamp(-20, 0).unsigned_abs() as u32);
    i64::try_from((i128::from(value).abs() + unit / 2) / unit * unit * i128::from(value.signum())).ok()
}

/// [`to_digits`] of an int, for one digit or more. `None` if the result is too large.
pub(crate) fn int_to_digits(value: i64, digits: i64) -> Option<i64> {
    int_to_places(value, digits - 1 - i64::from(value.unsigned_abs().checked_ilog10().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcuts_agree_with_the_digits() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..50_000 {
            let size = 10i64.pow(random.u32(1..18));
            let value: f64 = format!("{}e{}", random.i64(-size..size), random.i32(-25..5)).parse().unwrap();
            let (places, digits) = (random.i64(-6..25), random.i64(1..20));
            assert_eq!(to_places(value, places), by_spelling(value, |before| before + places), "{value} {places}");
            assert_eq!(to_digits(value, digits), by_spelling(value, |_| digits), "{value} {digits}");
        }
    }
}
