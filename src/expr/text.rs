//! Text by character. A byte that is not UTF-8 counts as one character, and passes through.

use std::ops::Range;

/// The character that `text` starts with, if it is valid, and how many bytes to step over.
#[inline]
fn first_character(text: &[u8]) -> (Option<char>, usize) {
    let letter = match text {
        [byte, ..] if byte.is_ascii() => Some(char::from(*byte)),
        _ => text[..text.len().min(4)].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next()),
    };
    (letter, letter.map_or(1, char::len_utf8))
}

/// Where each character lies, and what it is if it is valid.
pub(crate) fn characters(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Option<char>)> + Clone {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (letter, width) = first_character(text.get(end..).filter(|rest| !rest.is_empty())?);
        end += width;
        Some((end - width..end, letter))
    })
}

/// How many bytes the character at `at` takes; 1 at the end of `text`.
pub(crate) fn width_at(text: &[u8], at: usize) -> usize {
    first_character(text.get(at..).unwrap_or_default()).1
}

#[inline]
pub(crate) fn length(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { characters(text).count() }
}

/// Up to `count` characters from `start`, which counts from the end if it is negative.
#[inline]
pub(crate) fn substring(text: &[u8], start: i64, count: i64) -> Option<Range<usize>> {
    let length = length(text);
    let start =
        usize::try_from(if start < 0 { start + length as i64 } else { start }).ok().filter(|&at| at < length)?;
    let end = start.saturating_add(usize::try_from(count).ok()?).min(length);
    if length == text.len() {
        return Some(start..end);
    }
    let offset = |position| characters(text).nth(position).map_or(text.len(), |(place, _)| place.start);
    Some(offset(start)..offset(end))
}

/// `text` less the white space at its ends, no-break spaces included.
#[inline]
pub(crate) fn trimmed(text: &[u8]) -> Range<usize> {
    if text.first().is_some_and(u8::is_ascii_graphic) && text.last().is_some_and(u8::is_ascii_graphic) {
        return 0..text.len();
    }
    let mut solid = characters(text).filter(|(_, letter)| !letter.is_some_and(char::is_whitespace));
    let Some((first, _)) = solid.next() else { return 0..0 };
    first.start..solid.last().map_or(first.end, |(last, _)| last.end)
}

pub(crate) fn write_reversed(text: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend(text.iter().rev());
    if !text.is_ascii() {
        for (place, _) in characters(text) {
            out[start + text.len() - place.end..start + text.len() - place.start].reverse();
        }
    }
}

fn write_letters(letters: impl Iterator<Item = char>, out: &mut Vec<u8>) {
    letters.for_each(|letter| out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()));
}

#[inline]
pub(crate) fn write_upper(text: &[u8], out: &mut Vec<u8>) {
    if text.is_ascii() {
        return out.extend(text.iter().map(u8::to_ascii_uppercase));
    }
    for chunk in text.utf8_chunks() {
        write_letters(chunk.valid().chars().flat_map(char::to_uppercase), out);
        out.extend_from_slice(chunk.invalid());
    }
}

#[inline]
pub(crate) fn write_lower(text: &[u8], out: &mut Vec<u8>) {
    if text.is_ascii() {
        return out.extend(text.iter().map(u8::to_ascii_lowercase));
    }
    for chunk in text.utf8_chunks() {
        // Sigma is the one letter whose small form depends on its neighbours.
        if chunk.valid().contains('Σ') {
            out.extend_from_slice(chunk.valid().to_lowercase().as_bytes());
        } else {
            write_letters(chunk.valid().chars().flat_map(char::to_lowercase), out);
        }
        out.extend_from_slice(chunk.invalid());
    }
}

/// `count` characters of `fill`, over and over.
pub(crate) fn write_padding(fill: &[u8], count: usize, out: &mut Vec<u8>) {
    match fill {
        [byte] => out.resize(out.len() + count, *byte),
        _ => characters(fill).cycle().take(count).for_each(|(place, _)| out.extend_from_slice(&fill[place])),
    }
}

/// Calls `visit` with the number and the text of each word of a name. A word ends at anything but a letter or a digit,
/// and before a capital that follows a small letter (`log2|Fold`) or that starts a word after capitals (`HGNC|Symbol`).
fn for_each_word(text: &[u8], mut visit: impl FnMut(usize, &[u8])) {
    const COMBINING_MARKS: Range<char> = '\u{300}'..'\u{370}';
    let is_small_at = |at: usize| first_character(&text[at..]).0.is_some_and(char::is_lowercase);
    // The plural of an acronym, as in `SNPs`, is no word of its own.
    let is_word_at = |at: usize| is_small_at(at) && (text[at] != b's' || is_small_at(at + 1));
    let (mut start, mut count, mut was_capital) = (0, 0, None);
    let mut finish = |word: Range<usize>| {
        if !word.is_empty() {
            visit(count, &text[word]);
            count += 1;
        }
    };
    for (place, letter) in characters(text) {
        let Some(letter) = letter else { continue };
        if letter.is_uppercase() {
            if was_capital == Some(false) || is_word_at(place.end) {
                finish(start..place.start);
                start = place.start;
            }
            was_capital = Some(true);
        } else if letter.is_lowercase() {
            was_capital = Some(false);
        } else if !letter.is_alphanumeric() && !COMBINING_MARKS.contains(&letter) {
            finish(start..place.start);
            (start, was_capital) = (place.end, None);
        }
    }
    finish(start..text.len());
}

pub(crate) fn write_snake_case(text: &[u8], out: &mut Vec<u8>) {
    for_each_word(text, |number, word| {
        out.extend((number > 0).then_some(b'_'));
        write_lower(word, out);
    });
}

pub(crate) fn write_camel_case(text: &[u8], out: &mut Vec<u8>) {
    for_each_word(text, |number, word| {
        let (initial, rest) = word.split_at(if number > 0 { width_at(word, 0) } else { 0 });
        write_upper(initial, out);
        write_lower(rest, out);
    });
}

/// Each IUPAC code's complement, and any other byte itself.
const COMPLEMENTS: [u8; 256] = {
    let (codes, complements) = (b"ACGTURYKMBVDHacgturykmbvdh", b"TGCAAYRMKVBHDtgcaayrmkvbhd");
    let (mut table, mut index) = ([0; 256], 0);
    while index < table.len() {
        table[index] = index as u8;
        index += 1;
    }
    index = 0;
    while index < codes.len() {
        table[codes[index] as usize] = complements[index];
        index += 1;
    }
    table
};

/// A symbolic allele such as `<DEL>` is no sequence, and stays as it is.
pub(crate) fn write_complement(text: &[u8], out: &mut Vec<u8>) {
    match text {
        [b'<', .., b'>'] => out.extend_from_slice(text),
        _ => out.extend(text.iter().map(|&code| COMPLEMENTS[usize::from(code)])),
    }
}
