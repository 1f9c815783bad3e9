//! Between spellings and native values.

use super::{Faults, try_each};
use crate::data::number::{self, Decimal, is_marker};
use crate::data::short::short_floats;
use crate::data::{CellStyle, Column, Kind, MISSING_BOOL, MISSING_INT, Texts, TextsBuilder};
use crate::error::{Notes, Result, Signal, shown};

/// Table cells as plain spellings of `kind`.
pub(crate) fn cleaned(cells: &Texts, style: &CellStyle, kind: &Kind) -> Texts {
    let cells = style.present(cells, kind.is_text());
    if *kind == Kind::Float && style.has_decimal_comma {
        let mut points = TextsBuilder::with_capacity(cells.len(), cells.size());
        for cell in cells.iter() {
            points.bytes.extend(cell.unwrap_or_default().iter().map(|&byte| if byte == b',' { b'.' } else { byte }));
            if cell.is_some() { points.end() } else { points.end_missing() }
        }
        return points.finish();
    }
    if *kind == Kind::Bool && (style.true_text.is_some() || style.false_text.is_some()) {
        let usual = |cell| match cell {
            Some(_) if cell == style.true_text.as_deref() => Some(&b"true"[..]),
            Some(_) if cell == style.false_text.as_deref() => Some(&b"false"[..]),
            _ => cell,
        };
        return cells.iter().map(usual).collect();
    }
    cells
}

/// Any plain column as the text that is written for it.
pub(crate) fn spell(column: &Column) -> Texts {
    crate::data::native::spelled(column, number::write_float)
}

pub(crate) fn ints_to_floats(values: &[i64]) -> Vec<f64> {
    values.iter().map(|&value| if value == MISSING_INT { f64::NAN } else { value as f64 }).collect()
}

/// What becomes of a text that did not read as `wanted`: a marker is missing, and anything else is a fault.
#[cold]
fn unreadable<T>(text: Option<&[u8]>, row: usize, missing: T, faults: Faults, label: &str, wanted: &str) -> Result<T> {
    match text {
        Some(text) if !is_marker(text) => {
            faults.raise(row, missing, || format!("{label} is {}, which is {wanted}", shown(text)))
        }
        _ => Ok(missing),
    }
}

/// With `notes`, a value that a float cannot hold is noted.
pub(crate) fn read_floats(texts: &Texts, label: &str, faults: Faults, notes: Option<&Notes>) -> Result<Vec<f64>> {
    let mut values = short_floats(texts);
    if values.iter().fold(true, |are_plain, value| are_plain & !value.is_nan()) {
        return Ok(values);
    }
    for (row, value) in values.iter_mut().enumerate().filter(|(_, value)| value.is_nan()) {
        *value = match texts.get(row).and_then(number::parse_float) {
            Some(value) => value,
            None => unreadable(texts.get(row), row, f64::NAN, faults, label, "no number")
                .map_err(|error| error.with_signal(Signal::NoNumber))?,
        };
    }
    let is_lost = |(value, text): (&f64, Option<&[u8]>)| {
        let exact =
            text.filter(|text| text.len() > 4 && (*value == 0.0 || value.is_infinite())).and_then(Decimal::parse);
        exact.is_some_and(|exact| exact.digit_count() > 0)
    };
    let has_extremes = || values.iter().fold(false, |found, value| found | (*value == 0.0) | value.is_infinite());
    if let Some(notes) = notes.filter(|_| has_extremes() && values.iter().zip(texts.iter()).any(is_lost)) {
        notes.say(format!("{label} has values beyond the range of a float, which arithmetic takes as 0 or Inf"));
    }
    Ok(values)
}

/// Any spelling of a whole number will do: `08`, `1e3`, `2.0`.
pub(crate) fn read_ints(texts: &Texts, label: &str, faults: Faults) -> Result<Vec<i64>> {
    let (bytes, ranges) = (texts.bytes.as_slice(), texts.ranges.as_slice());
    try_each(ranges.len(), |row| match number::int_at(bytes, ranges[row]) {
        Some(value) if value != MISSING_INT => Ok(value),
        _ => match texts.get(row).and_then(Decimal::parse).and_then(Decimal::to_int) {
            Some(value) => Ok(value),
            None => unreadable(texts.get(row), row, MISSING_INT, faults, label, "no whole number of 64 bits"),
        },
    })
}

pub(crate) fn read_bools(texts: &Texts, label: &str, faults: Faults) -> Result<Vec<u8>> {
    try_each(texts.len(), |row| match texts.get(row).and_then(number::parse_bool) {
        Some(value) => Ok(value.into()),
        None => unreadable(texts.get(row), row, MISSING_BOOL, faults, label, "neither true nor false"),
    })
}
