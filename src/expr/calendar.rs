//! Dates and times as people write them, and back to ISO 8601.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::DateTimePrinter;
use jiff::tz::Offset;

use crate::data::time::Moment;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The position of the name that `word` is, or is three or more letters of.
fn named(names: &[&str], word: &[u8]) -> Option<usize> {
    let starts = |name: &&str| name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    names.iter().position(starts).filter(|_| word.len() >= 3)
}

/// A part of a written date.
#[derive(Clone, Copy)]
enum Part {
    /// One or two digits.
    Short(i8),
    /// Four digits.
    Year(i16),
    /// A month by its name.
    Month(i8),
}

/// Runs of digits, of letters and of anything else.
fn runs(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    text.chunk_by(move |left, right| class(left) == class(right))
}

/// The three parts of a date, less its punctuation, its weekday and the `rd` of `3rd`.
fn date_parts(text: &[u8]) -> Option<[Part; 3]> {
    let value = |digits: &[u8]| digits.iter().fold(0, |value, digit| value * 10 + i16::from(digit - b'0'));
    let short = |digits: &[u8]| Part::Short(value(digits) as i8);
    if text.len() == 8 && text.iter().all(u8::is_ascii_digit) {
        return Some([Part::Year(value(&text[..4])), short(&text[4..6]), short(&text[6..])]);
    }
    let is_filler = |run: &[u8]| {
        run.iter().all(|byte| b" ,-/.".contains(byte))
            || [b"st", b"nd", b"rd", b"th"].iter().any(|suffix| run.eq_ignore_ascii_case(*suffix))
            || named(&WEEKDAYS, run).is_some()
    };
    let mut parts = runs(text).filter(|run| !is_filler(run)).map(|run| match (run[0].is_ascii_digit(), run.len()) {
        (true, 1 | 2) => Some(short(run)),
        (true, 4) => Some(Part::Year(value(run))),
        _ => named(&MONTHS, run).map(|month| Part::Month(month as i8 + 1)),
    });
    let found = [parts.next()??, parts.next()??, parts.next()??];
    (parts.next().is_none() && text[0].is_ascii_alphanumeric()).then_some(found)
}

/// The date of `text` and its time of day, which starts at the digits before the first colon and may be empty.
fn split_clock(text: &[u8]) -> (&[u8], &[u8]) {
    let Some(colon) = memchr::memchr(b':', text) else { return (text, &[]) };
    let (date, clock) =
        text.split_at(text[..colon].iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1));
    (date.strip_suffix(b"T").unwrap_or(date).trim_ascii_end(), clock)
}

fn without_word<'a>(text: &'a [u8], word: &str) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(word.len())?;
    start.eq_ignore_ascii_case(word.as_bytes()).then(|| rest.trim_ascii_start())
}

/// The digits of a time of day with their format, and what follows them.
fn clock_digits(text: &[u8]) -> (&[u8], &'static str, &[u8]) {
    let length = text.iter().take_while(|byte| byte.is_ascii_digit() || b":.".contains(byte)).count();
    let (digits, rest) = text.split_at(length);
    (
        digits,
        if memchr::memchr_iter(b':', digits).count() > 1 { "%H:%M:%S%.f" } else { "%H:%M" },
        rest.trim_ascii_start(),
    )
}

/// `14:05` or `2:05:09 PM`, and perhaps an offset from UTC.
pub(crate) fn read_clock(text: &[u8]) -> Option<(Time, Option<i32>)> {
    let (digits, format, mut rest) = clock_digits(text);
    let mut time = BrokenDownTime::parse(format, digits).ok()?.to_time().ok()?;
    for (half, first_hour) in [("am", 0), ("pm", 12)] {
        if let Some(after) = without_word(rest, half).filter(|_| (1..=12).contains(&time.hour())) {
            (time, rest) = (time.with().hour(time.hour() % 12 + first_hour).build().ok()?, after);
        }
    }
    let offset = match rest {
        [] => None,
        _ if ["z", "utc", "gmt"].iter().any(|zone| rest.eq_ignore_ascii_case(zone.as_bytes())) => Some(0),
        _ => {
            let format = if rest.len() == "+0100".len() && !rest.contains(&b':') { "%z" } else { "%:::z" };
            Some(BrokenDownTime::parse(format, rest).ok()?.offset()?.seconds())
        }
    };
    Some((time, offset))
}

/// A date, perhaps with a time, in any spelling that can be read one way only.
#[inline]
pub(crate) fn read(text: &[u8]) -> Option<Moment> {
    Moment::parse(text).or_else(|| {
        let (date, clock) = split_clock(text.trim_ascii());
        let ([Part::Year(year), Part::Short(month) | Part::Month(month), Part::Short(day)]
        | [Part::Short(day), Part::Month(month), Part::Year(year)]
        | [Part::Month(month), Part::Short(day), Part::Year(year)]) = date_parts(date)?
        else {
            return None;
        };
        let (time, offset_seconds) = if clock.is_empty() { (Time::midnight(), None) } else { read_clock(clock)? };
        Some(Moment { local: Date::new(year, month, day).ok()?.to_datetime(time), offset_seconds })
    })
}

/// A format that may fit a date that [`read`] refuses because its order or its century is open.
pub(crate) fn likely_format(text: &[u8]) -> Option<String> {
    let (date, clock) = split_clock(text.trim_ascii());
    let parts = date_parts(date)?;
    let year = if let Part::Year(_) = parts[2] { "%Y" } else { "%y" };
    let numbers = match parts {
        [Part::Short(32..), Part::Short(_), Part::Short(_)] => vec!["%y", "%m", "%d"],
        [Part::Short(_), Part::Short(13..), Part::Short(_) | Part::Year(_)] => vec!["%m", "%d", year],
        [Part::Short(_), Part::Short(_), Part::Short(_) | Part::Year(_)] => vec!["%d", "%m", year],
        [Part::Short(_), Part::Month(_), Part::Short(_)] | [Part::Month(_), Part::Short(_), Part::Short(_)] => {
            vec!["%d", year]
        }
        _ => return None,
    };
    let mut numbers = numbers.into_iter();
    let mut format = String::new();
    for run in runs(date) {
        format += match named(&MONTHS, run) {
            Some(_) if run.len() > 3 => "%B",
            Some(_) => "%b",
            None if run[0].is_ascii_digit() => numbers.next()?,
            None => std::str::from_utf8(run).ok()?,
        };
    }
    if !clock.is_empty() {
        let (_, digits, rest) = clock_digits(clock);
        let is_half_day = without_word(rest, "am").or(without_word(rest, "pm")).is_some();
        let digits = digits.trim_end_matches("%.f");
        format += &if is_half_day { format!(" {} %p", digits.replace('H', "I")) } else { format!(" {digits}") };
    }
    Some(format)
}

/// `text` by a `strptime` format, or why it does not fit.
pub(crate) fn read_with(text: &[u8], format: &[u8]) -> Result<Moment, jiff::Error> {
    let fields = BrokenDownTime::parse(format, text.trim_ascii())?;
    let (local, offset) = match fields.timestamp() {
        Some(timestamp) => (Offset::UTC.to_datetime(timestamp), Some(Offset::UTC)),
        None => (fields.to_datetime()?, fields.offset()),
    };
    // `%Y` takes `21` for the year 21, which is never what was meant.
    if local.year() < 1000 {
        let year = format!("{:04}", local.year());
        if local.year() < 0 || memchr::memmem::find(text, year.as_bytes()).is_none() {
            return Err(jiff::Error::from_args(format_args!("%Y is a year of four digits, and %y one of two")));
        }
    }
    Ok(Moment { local, offset_seconds: offset.map(Offset::seconds) })
}

/// What a `strftime` format can show of `moment`.
pub(crate) fn fields_of(moment: Moment) -> BrokenDownTime {
    let mut fields = BrokenDownTime::from(moment.local);
    fields.set_offset(moment.offset_seconds.and_then(|seconds| Offset::from_seconds(seconds).ok()));
    fields.set_timestamp(jiff::Timestamp::from_duration(moment.instant()).ok());
    fields
}

/// This and the writers below give whether they wrote a valid spelling.
pub(crate) fn write_date(date: Date, out: &mut Vec<u8>) -> bool {
    date.year() >= 0 && DateTimePrinter::new().print_date(&date, out).is_ok()
}

pub(crate) fn write_time(time: Time, out: &mut Vec<u8>) -> bool {
    DateTimePrinter::new().print_time(&time, out).is_ok()
}

pub(crate) fn write_moment(moment: Moment, out: &mut Vec<u8>) -> bool {
    let format = match moment.offset_seconds {
        None => "%FT%T%.f",
        Some(0) => "%FT%T%.fZ",
        Some(_) => "%FT%T%.f%:z",
    };
    fields_of(moment).format(format, out).is_ok()
}
