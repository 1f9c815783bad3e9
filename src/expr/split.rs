//! Cuts texts at separators. A part is a range of the buffer that its text is in, and an empty part is missing.

use std::collections::{HashMap, HashSet};

use foldhash::fast::RandomState;
use memchr::memmem::Finder;
use regex::bytes::Regex;

use crate::data::bytes::{first_bytes, word};
use crate::data::{Frame, List, MISSING_BOOL, Range, Slot, Texts, TextsBuilder};
use crate::error::{Error, Result, shown};

/// An empty text separates characters. An empty match of a regex separates nothing.
#[derive(Debug, Clone)]
pub(crate) enum Separator {
    Text(Vec<u8>),
    Regex(Regex),
}

/// A separator made ready for one batch.
enum Searcher<'a> {
    Byte(u8),
    Text(Box<Finder<'a>>),
    Characters,
    Regex(&'a Regex),
}

/// Up to this length, searching a word at a time beats the calls to `memchr`.
const SHORT_TEXT: usize = 96;

impl<'a> Searcher<'a> {
    fn new(separator: &'a Separator) -> Self {
        match separator {
            Separator::Regex(regex) => Searcher::Regex(regex),
            Separator::Text(text) => match text[..] {
                [] => Searcher::Characters,
                [byte] => Searcher::Byte(byte),
                _ => Searcher::Text(Box::new(Finder::new(text))),
            },
        }
    }

    /// Gives `visit` the start and the end of each separator in `range`, for as long as it returns true.
    #[inline(always)]
    fn each_separator(&self, bytes: &[u8], range: Range, mut visit: impl FnMut(usize, usize) -> bool) -> bool {
        let (start, text) = (range.start as usize, range.of(bytes).unwrap_or_default());
        let mut visit = |at: usize, length: usize| visit(start + at, start + at + length);
        match self {
            Searcher::Byte(byte) if text.len() <= SHORT_TEXT => {
                const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
                for at in (0..text.len()).step_by(8) {
                    let differs = word(bytes, start + at) ^ u64::from_le_bytes([*byte; 8]);
                    let mut hits =
                        !(((differs & LOW_BITS) + LOW_BITS) | differs | LOW_BITS) & first_bytes(text.len() - at);
                    while hits != 0 {
                        if !visit(at + hits.trailing_zeros() as usize / 8, 1) {
                            return false;
                        }
                        hits &= hits - 1;
                    }
                }
                true
            }
            Searcher::Byte(byte) => memchr::memchr_iter(*byte, text).all(|at| visit(at, 1)),
            Searcher::Text(finder) => finder.find_iter(text).all(|at| visit(at, finder.needle().len())),
            Searcher::Characters => (1..text.len()).filter(|&at| text[at] & 0xc0 != 0x80).all(|at| visit(at, 0)),
            Searcher::Regex(regex) => {
                regex.find_iter(text).filter(|found| !found.is_empty()).all(|found| visit(found.start(), found.len()))
            }
        }
    }

    /// Visits up to `most` parts with their positions; the last is the remainder. A missing text has none.
    #[inline(always)]
    fn each_part(&self, bytes: &[u8], range: Range, most: usize, mut visit: impl FnMut(usize, Range)) {
        if range.is_missing() {
            return;
        }
        let (mut start, mut count) = (range.start as usize, 0);
        if most > 1 {
            self.each_separator(bytes, range, |end, next| {
                visit(count, part(start, end));
                (start, count) = (next, count + 1);
                count + 1 < most
            });
        }
        visit(count, part(start, range.end as usize));
    }
}

#[inline(always)]
fn part(start: usize, end: usize) -> Range {
    if start == end { Range::MISSING } else { Range::new(start, end) }
}

/// Each text as the list of its parts, which are in the slot `item`.
pub(crate) fn split(texts: &Texts, separator: &Separator, item: Slot) -> List {
    let (searcher, bytes) = (Searcher::new(separator), texts.bytes.as_slice());
    let (mut offsets, mut parts) = (Vec::with_capacity(texts.len() + 1), Vec::with_capacity(2 * texts.len()));
    offsets.push(0);
    for &range in texts.ranges.iter() {
        searcher.each_part(bytes, range, usize::MAX, |_, part| parts.push(part));
        offsets.push(parts.len() as u32);
    }
    List::new(offsets, Frame::new(parts.len()).with(item, texts.with_ranges(parts)))
}

/// One column for each of the first `count` parts, of which there is at least one. The last takes the remainder.
pub(crate) fn split_into(texts: &Texts, separator: &Separator, count: usize) -> Vec<Texts> {
    let (searcher, bytes) = (Searcher::new(separator), texts.bytes.as_slice());
    let mut columns = vec![vec![Range::MISSING; texts.len()]; count];
    for (row, &range) in texts.ranges.iter().enumerate() {
        searcher.each_part(bytes, range, count, |position, part| columns[position][row] = part);
    }
    columns.into_iter().map(|ranges| texts.with_ranges(ranges)).collect()
}

/// How to read text such as `DP=14;DB`.
#[derive(Clone)]
pub(crate) struct Pairs {
    pub between: Separator,
    pub inside: Separator,
}

/// What one key has in a batch.
pub(crate) struct KeyColumns {
    pub values: Texts,
    /// True where the key stands alone, and else missing.
    pub is_bare: Vec<u8>,
    pub is_seen: bool,
}

/// What precedes a key in [`Pairs::keys`] if it stood alone, and if it had a value.
pub(crate) const BARE_KEY: u8 = b'!';
const VALUED_KEY: u8 = b'=';

impl Pairs {
    /// Visits each pair's row, its key, and its value unless the key is bare.
    #[inline(always)]
    fn each<'t>(&self, texts: &'t Texts, mut visit: impl FnMut(usize, &'t [u8], Option<Range>)) {
        let (between, inside) = (Searcher::new(&self.between), Searcher::new(&self.inside));
        let (bytes, mut pairs) = (texts.bytes.as_slice(), Vec::new());
        for (row, &range) in texts.ranges.iter().enumerate() {
            between.each_part(bytes, range, usize::MAX, |_, pair| pairs.push(pair));
            for pair in pairs.drain(..).filter(|pair| !pair.is_missing()) {
                let (mut key_end, mut value) = (pair.end as usize, None);
                inside.each_separator(bytes, pair, |end, next| {
                    (key_end, value) = (end, Some(part(next, pair.end as usize)));
                    false
                });
                visit(row, &bytes[pair.start as usize..key_end], value);
            }
        }
    }

    /// For each row, the keys that no earlier row of the batch has used in the same way, each after a byte that says
    /// whether it is bare.
    pub fn keys(&self, texts: &Texts, item: Slot) -> List {
        let (mut seen, mut keys, mut owners) =
            (HashSet::<_, RandomState>::default(), TextsBuilder::default(), Vec::new());
        self.each(texts, |row, key, value| {
            if seen.insert((key, value.is_some())) {
                keys.bytes.push(if value.is_some() { VALUED_KEY } else { BARE_KEY });
                keys.push(Some(key));
                owners.push(row as u64);
            }
        });
        List::from_owned(Frame::new(owners.len()).with(item, keys.finish()).with_origins(owners), texts.len())
    }

    /// The columns of the `wanted` keys, at the positions that it gives them. Two values for one key are an error.
    pub fn columns(
        &self,
        texts: &Texts,
        wanted: &HashMap<Vec<u8>, usize, RandomState>,
        label: &str,
    ) -> Result<Vec<KeyColumns>> {
        let mut values = vec![vec![Range::MISSING; texts.len()]; wanted.len()];
        let mut bare = vec![vec![MISSING_BOOL; texts.len()]; wanted.len()];
        let (mut last_rows, mut repeated) = (vec![None; wanted.len()], None);
        self.each(texts, |row, key, value| {
            let Some(&position) = wanted.get(key) else { return };
            let found = (value.unwrap_or(Range::MISSING), if value.is_some() { MISSING_BOOL } else { 1 });
            let (value, is_bare) = (&mut values[position][row], &mut bare[position][row]);
            if last_rows[position] == Some(row)
                && (value.of(&texts.bytes), *is_bare) != (found.0.of(&texts.bytes), found.1)
            {
                repeated.get_or_insert((row, key));
            }
            (*value, *is_bare) = found;
            last_rows[position] = Some(row);
        });
        if let Some((row, key)) = repeated {
            let text = shown(texts.get(row).unwrap_or_default());
            let error = Error::data(format!("{label} is {text}, which gives the key {} two values", shown(key)));
            return Err(error.hint("`split … by … then … into key, value` keeps every pair, in a list").in_row(row));
        }
        let columns = values.into_iter().zip(bare).zip(last_rows).map(|((values, is_bare), last_row)| KeyColumns {
            values: texts.with_ranges(values),
            is_bare,
            is_seen: last_row.is_some(),
        });
        Ok(columns.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_agree_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for separator in [",", "\0", ",a", "é"] {
            let letters = [',', '\0', 'a', '-', 'é', '¬'];
            let text = |_| (0..random.usize(..120)).map(|_| random.choice(letters).unwrap()).collect();
            let all: Vec<String> = (0..200).map(text).collect();
            let texts: Texts = all.iter().map(|text| Some(text.as_bytes())).collect();
            for count in [1, 3, 50] {
                let columns = split_into(&texts, &Separator::Text(separator.into()), count);
                for (row, text) in all.iter().enumerate() {
                    let mut parts = text.splitn(count, separator);
                    for column in &columns {
                        assert_eq!(column.get(row), parts.next().filter(|part| !part.is_empty()).map(str::as_bytes));
                    }
                }
            }
        }
    }
}
