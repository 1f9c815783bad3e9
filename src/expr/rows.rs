//! The loops over rows that functions of text share.

use crate::data::{Range, Texts, TextsBuilder};
use crate::error::Result;

/// Each row's values, or `None` if any of them is missing.
#[inline(always)]
pub(crate) fn zipped<const N: usize>(columns: &[Texts; N]) -> impl ExactSizeIterator<Item = Option<[&[u8]; N]>> {
    let views = columns.each_ref().map(|texts| (texts.bytes.as_slice(), texts.ranges.as_slice()));
    (0..columns.first().map_or(0, Texts::len)).map(move |row| {
        let mut values = [&[][..]; N];
        for (value, (bytes, ranges)) in values.iter_mut().zip(&views) {
            *value = ranges[row].of(bytes)?;
        }
        Some(values)
    })
}

/// The text that `write` appends for each row whose values are all present. Where it gives false, that is missing.
#[inline(always)]
pub(crate) fn written<const N: usize>(
    columns: &[Texts; N],
    mut write: impl FnMut(usize, [&[u8]; N], &mut Vec<u8>) -> Result<bool>,
) -> Result<Texts> {
    let rows = zipped(columns);
    let mut texts = TextsBuilder::with_capacity(rows.len(), columns.first().map_or(0, Texts::size) + 128);
    for (row, values) in rows.enumerate() {
        match values {
            Some(values) if write(row, values, &mut texts.bytes)? => texts.end(),
            _ => texts.end_missing(),
        }
    }
    Ok(texts.finish())
}

/// The bytes `piece` of the value at `whole`.
#[inline(always)]
pub(crate) fn piece_of(whole: Range, piece: std::ops::Range<usize>) -> Range {
    Range::new(whole.start as usize + piece.start, whole.start as usize + piece.end)
}

/// The piece that `cut` picks from the first value of each row whose values are all present. No byte is copied.
#[inline(always)]
pub(crate) fn pieces<const N: usize>(
    columns: &[Texts; N],
    cut: impl Fn(usize, [&[u8]; N]) -> Option<std::ops::Range<usize>>,
) -> Texts {
    let range = |(row, (values, &whole)): (usize, (Option<_>, &Range))| {
        values.and_then(|values| cut(row, values)).map_or(Range::MISSING, |piece| piece_of(whole, piece))
    };
    columns[0].with_ranges(zipped(columns).zip(columns[0].ranges.iter()).enumerate().map(range).collect())
}
