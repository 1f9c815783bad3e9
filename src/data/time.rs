//! Dates and times, which are held as their ISO 8601 text.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;

/// `2021-02-03` and nothing else, since ISO 8601's other forms look like numbers.
pub(crate) fn parse_date(text: &[u8]) -> Option<Date> {
    let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = *text else { return None };
    let value = |digits: &[u8]| {
        digits.iter().try_fold(0, |value, digit| digit.is_ascii_digit().then(|| value * 10 + i16::from(digit - b'0')))
    };
    Date::new(value(&[y0, y1, y2, y3])?, value(&[m0, m1])? as i8, value(&[d0, d1])? as i8).ok()
}

/// `14:05`, with optional seconds and fraction.
pub(crate) fn parse_time(text: &[u8]) -> Option<Time> {
    let is_clock = text.get(2) == Some(&b':') && text.iter().all(|byte| byte.is_ascii_digit() || b":.".contains(byte));
    std::str::from_utf8(text).ok().filter(|_| is_clock)?.parse().ok()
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
        if text.len() == 10 {
            return Some(Moment { local: date.into(), offset_seconds: None });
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
