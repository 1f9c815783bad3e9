//! The keys and values of an INFO or attributes column: `a=1;b` in VCF and GFF, `a "1"; b 2;` in GTF.

use memchr::{memchr, memchr2_iter};

use crate::data::Range;
use crate::format::Format;

#[derive(Clone, Copy)]
pub(in crate::format) struct Pair<'a> {
    /// The key and the value as they are written.
    pub whole: &'a [u8],
    pub key: &'a [u8],
    /// Empty for a key that stands alone, and missing for an empty value.
    pub value: Range,
}

#[inline]
pub(in crate::format) fn for_each_pair<'a>(
    format: Format,
    bytes: &'a [u8],
    cell: Range,
    mut visit: impl FnMut(Pair<'a>),
) {
    let Some(text) = cell.of(bytes) else { return };
    let is_gtf = format == Format::Gtf;
    let (mut start, mut is_quoted) = (0, false);
    for end in memchr2_iter(b';', if is_gtf { b'"' } else { b';' }, text).chain([text.len()]) {
        if text.get(end) == Some(&b'"') {
            // A quote closes a value only at its end, so that a stray one cannot swallow the keys after it.
            let rest = text[end + 1..].trim_ascii_start();
            is_quoted = if is_quoted {
                text[end - 1] == b'\\' && !matches!(rest, [] | [b';', ..])
            } else {
                text[..end].ends_with(b" ") && memchr(b'"', rest).is_some()
            };
            continue;
        }
        if is_quoted && end < text.len() {
            continue;
        }
        let written = text[start..end].trim_ascii_start();
        let (whole, at) = (written.trim_ascii_end(), cell.start as usize + end - written.len());
        start = end + 1;
        match whole {
            [] | b"." => {}
            [b'#', ..] if is_gtf => return,
            _ if is_gtf => visit(spaced_pair(whole, at)),
            _ => visit(assigned_pair(written, at)),
        }
    }
}

#[inline]
fn assigned_pair(whole: &[u8], at: usize) -> Pair<'_> {
    let end = at + whole.len();
    match whole.iter().position(|&byte| byte == b'=') {
        Some(length) => Pair { whole, key: &whole[..length], value: value(at + length + 1, end) },
        None => Pair { whole, key: whole, value: Range::new(end, end) },
    }
}

#[inline]
fn spaced_pair(whole: &[u8], at: usize) -> Pair<'_> {
    let end = at + whole.len();
    let (key, rest) = whole.split_at(whole.iter().position(|&byte| byte == b' ').unwrap_or(whole.len()));
    let value = match rest.trim_ascii_start() {
        [b'"', inner @ .., b'"'] => value(end - 1 - inner.len(), end - 1),
        bare => Range::new(end - bare.len(), end),
    };
    Pair { whole, key, value }
}

fn value(start: usize, end: usize) -> Range {
    if start == end { Range::MISSING } else { Range::new(start, end) }
}
