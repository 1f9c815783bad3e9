//! Spelled values as the binary ones that typed files and databases hold. None is rounded to fit.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::data::number::{self, Decimal, is_marker};
use crate::data::short::short_floats;
use crate::data::time::{Moment, parse_time};
use crate::data::{Column, MISSING_BOOL, Texts, quoted_name};
use crate::error::{Error, Result, shown};

fn unfit(path: &str, text: &[u8], row: usize, why: &str) -> Error {
    let name = quoted_name(path);
    Error::data(format!("{name} is {}, which {why}", shown(text)))
        .in_row(row)
        .hint(format!("`convert {name} to text` keeps it as it is"))
}

pub(super) fn mixed_zones(path: &str) -> Error {
    let name = quoted_name(path);
    Error::data(format!("{name} has datetimes both with and without a zone"))
        .hint(format!("one column holds one kind; `convert {name} to text` keeps both"))
}

/// What `read` gives for each text that is present.
fn each<T>(
    path: &str,
    texts: &Texts,
    mut read: impl FnMut(&[u8]) -> Result<T, &'static str>,
) -> Result<Vec<Option<T>>> {
    let value = |(row, text): (usize, Option<&[u8]>)| {
        text.map(|text| read(text).map_err(|why| unfit(path, text, row, why))).transpose()
    };
    texts.iter().enumerate().map(value).collect()
}

fn spellings(column: &Column) -> Option<Texts> {
    matches!(column, Column::Text(_) | Column::Cell(..)).then(|| column.texts())
}

/// The values, and whether each is present, since a spelled one may be the least int.
pub(crate) fn ints(path: &str, column: &Column) -> Result<(Vec<i64>, Vec<u8>)> {
    let Some(texts) = spellings(column) else { return Ok((Arc::unwrap_or_clone(column.ints()), column.presence())) };
    let mut values = vec![0; texts.len()];
    for (row, (value, &range)) in values.iter_mut().zip(texts.ranges.iter()).enumerate() {
        match (number::int_at(&texts.bytes, range), range.of(&texts.bytes)) {
            (Some(read), _) => *value = read,
            (None, Some(text)) => {
                *value =
                    Decimal::parse(text).and_then(Decimal::to_int).ok_or_else(|| unfit(path, text, row, "is no int"))?
            }
            (None, None) => {}
        }
    }
    Ok((values, column.presence()))
}

/// The float that `text` spells, if writing that to as many digits gives them back.
pub(crate) fn float(text: &[u8]) -> Option<f64> {
    let value = number::parse_float(text)?;
    if text.len() <= 15 && value.is_normal() {
        return Some(value);
    }
    let exact = Decimal::parse(text)?;
    let is_same =
        |spelling: &str| Decimal::parse(spelling.as_bytes()).is_some_and(|again| again.compare(&exact).is_eq());
    // The shortest spelling is not always the nearest of its length.
    let is_held = exact.digit_count() == 0
        || value.is_finite()
            && (is_same(zmij::Buffer::new().format_finite(value))
                || is_same(&format!("{value:.*e}", exact.digit_count().min(800) - 1)));
    is_held.then_some(value)
}

/// NaN where a value is missing.
pub(crate) fn floats(path: &str, column: &Column) -> Result<Vec<f64>> {
    let Some(texts) = spellings(column) else { return Ok(Arc::unwrap_or_clone(column.floats())) };
    let mut values = short_floats(&texts);
    for (row, value) in values.iter_mut().enumerate().filter(|(_, value)| value.is_nan()) {
        if let Some(text) = texts.get(row).filter(|text| !is_marker(text)) {
            *value = float(text).ok_or_else(|| unfit(path, text, row, "a float of 64 bits cannot hold"))?;
        }
    }
    Ok(values)
}

pub(crate) fn bools(path: &str, column: &Column) -> Result<Vec<u8>> {
    let Some(texts) = spellings(column) else { return Ok(Arc::unwrap_or_clone(column.bools())) };
    let values = each(path, &texts, |text| number::parse_bool(text).ok_or("is neither true nor false"))?;
    Ok(values.into_iter().map(|value| value.map_or(MISSING_BOOL, u8::from)).collect())
}

pub(crate) fn bytes(path: &str, texts: &Texts) -> Result<Vec<Option<Vec<u8>>>> {
    each(path, texts, |text| BASE64_STANDARD.decode(text).map_err(|_| "is not base64"))
}

/// `clock` is the text from the hour on.
fn micros(duration: jiff::SignedDuration, clock: &[u8]) -> Result<i64, &'static str> {
    if clock.get(5..8) == Some(b":60") {
        Err("is a leap second")
    } else if duration.subsec_nanos() % 1000 == 0 {
        Ok(duration.as_micros() as i64)
    } else {
        Err("is finer than a microsecond")
    }
}

/// Microseconds since midnight.
pub(crate) fn times(path: &str, texts: &Texts) -> Result<Vec<Option<i64>>> {
    each(path, texts, |text| {
        micros(parse_time(text).ok_or("is no time")?.duration_since(jiff::civil::Time::midnight()), text)
    })
}

/// Microseconds since 1970, and whether the values have zones, if there are any values.
pub(crate) fn moments(path: &str, texts: &Texts) -> Result<(Vec<Option<i64>>, Option<bool>)> {
    let mut seen = [false; 2];
    let values = each(path, texts, |text| {
        let moment = Moment::parse(text).ok_or("is no date")?;
        seen[usize::from(moment.offset_seconds.is_some())] = true;
        micros(moment.instant(), text.get(11..).unwrap_or_default())
    })?;
    if seen == [true; 2] { Err(mixed_zones(path)) } else { Ok((values, seen.contains(&true).then_some(seen[1]))) }
}

pub(crate) fn check_utf8(path: &str, texts: &Texts) -> Result<()> {
    let is_invalid = |(_, text): &(usize, Option<&[u8]>)| text.is_some_and(|text| std::str::from_utf8(text).is_err());
    let Some((row, text)) = texts.iter().enumerate().find(is_invalid) else { return Ok(()) };
    let error =
        Error::data(format!("{} is {}, which is not UTF-8", quoted_name(path), shown(text.unwrap_or_default())));
    Err(error.in_row(row).hint("name the input's encoding, as in `--encoding ISO-8859-1`"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_float_holds_what_was_printed_from_one() {
        for text in [
            "0.1",
            "0.10000000000000001",
            "0.1000000000000000055511",
            "1e300",
            "5e-324",
            "0.000",
            "-Inf",
            "9007199254740992",
        ] {
            assert!(super::float(text.as_bytes()).is_some(), "{text}");
        }
        for text in ["1e-400", "1e400", "9007199254740993", "1234567890123456789012345", "0.12345678901234567890"] {
            assert_eq!(super::float(text.as_bytes()), None, "{text}");
        }
    }
}
