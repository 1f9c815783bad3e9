//! Dates and times, which are held as their ISO 8601 text.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;

/// What up to four digits spell.
#[inline(always)]
fn number(digits: &[u8]) -> Option<i16> {
    digits.iter().try_fold(0, |value, digit| digit.is_ascii_digit().then(|| value * 10 + i16::from(digit - b'0')))
}

/// `2021-02-03` and nothing else, since ISO 8601's other forms look like numbers.
pub(crate) fn parse_date(text: &[u8]) -> Option<Date> {
    let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = *text else { return None };
    Date::new(number(&[y0, y1, y2, y3])?, number(&[m0, m1])? as i8, number(&[d0, d1])? as i8).ok()
}

/// `14:05`, with optional seconds and fraction.
pub(crate) fn parse_time(text: &[u8]) -> Option<Time> {
    let is_clock = text.get(2) == Some(&b':') && text.iter().all(|byte| byte.is_ascii_digit() || b":.".contains(byte));
    std::str::from_utf8(text).ok().filter(|_| is_clock)?.parse().ok()
}

/// What follows the date in most cells: nothing, or whole seconds and perhaps `Z`.
#[inline(always)]
fn usual_clock(text: &[u8]) -> Option<(Time, Option<i32>)> {
    let [b'T' | b' ', h0, h1, b':', m0, m1, b':', s0, s1, ref zone @ ..] = *text else {
        return text.is_empty().then_some((Time::midnight(), None));
    };
    let offset_seconds = match zone {
        b"" => None,
        b"Z" => Some(0),
        _ => return None,
    };
    let time = Time::new(number(&[h0, h1])? as i8, number(&[m0, m1])? as i8, number(&[s0, s1])? as i8, 0);
    Some((time.ok()?, offset_seconds))
}

/// A date and a time of day as written, with the offset from UTC if one was given.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment {
    pub local: DateTime,
    pub offset_seconds: Option<i32>,
}

impl Moment {
    /// A date, then `T` or a space and a time. A date alone is its midnight.
    pub fn parse(text: &[u8]) -> Option<Moment> {
        let date = parse_date(text.get(..10)?)?;
        if let Some((time, offset_seconds)) = usual_clock(&text[10..]) {
            return Some(Moment { local: date.to_datetime(time), offset_seconds });
        }
        let pieces = Pieces::parse(text).ok().filter(|_| text.get(13) == Some(&b':'))?;
        let offset_seconds = pieces.to_numeric_offset().map(|offset| offset.seconds());
        Some(Moment { local: date.to_datetime(pieces.time()?), offset_seconds })
    }

    /// The time since 1970, by which moments compare. One with no offset counts as UTC.
    pub fn instant(self) -> SignedDuration {
        let offset = SignedDuration::from_secs(self.offset_seconds.unwrap_or(0).into());
        self.local.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)) - offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_clocks_are_read_as_the_library_reads_them() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..3000 {
            let [hour, minute, second] = [26, 62, 62].map(|end| random.u8(..end));
            let (between, zone) = (["T", " ", "_"][random.usize(..3)], ["", "Z", "+01:00", "x"][random.usize(..4)]);
            let text = format!("2024-02-29{between}{hour:02}:{minute:02}:{second:02}{zone}");
            let found = Moment::parse(text.as_bytes()).map(|moment| (Some(moment.local.time()), moment.offset_seconds));
            let parts = |pieces: Pieces| (pieces.time(), pieces.to_numeric_offset().map(|offset| offset.seconds()));
            assert_eq!(found, Pieces::parse(&text).ok().map(parts), "{text}");
        }
    }
}
