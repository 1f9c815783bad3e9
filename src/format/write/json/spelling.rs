//! JSON's spelling of strings and numbers: quick looks that pass most values, and rewrites for the rest.

use crate::data::Range;
use crate::data::blocks::{BLOCK, Block, block_at, each, holds};
use crate::data::number::{self, Decimal};
use crate::data::numerals::{LANES, Numerals, lanes_outside};
use crate::data::simd::widest;

/// JSON has no infinity, but readers take this for it.
const INFINITY: &[u8] = b"1e999";

/// True for text that has to be escaped, and for text that is not ASCII.
#[inline(always)]
pub(super) fn may_need_escapes(bytes: &[u8], range: Range) -> bool {
    holds(bytes, range, |block| block.simd_lt(each(b' ')) | quotes_and_backslashes(block))
}

#[inline(always)]
fn quotes_and_backslashes(block: Block) -> Block {
    block.simd_eq(each(b'"')) | block.simd_eq(each(b'\\'))
}

/// Appends what stands between the quotes of the string `text`.
pub(super) fn write_escaped(text: &[u8], out: &mut Vec<u8>) {
    let mut written = 0;
    for start in (0..text.len()).step_by(BLOCK) {
        let block = block_at(text, start);
        let mut found = ((block & each(0xe0)).simd_eq(each(0)) | quotes_and_backslashes(block)).to_bitmask();
        while found != 0 {
            let at = start + found.trailing_zeros() as usize;
            let Some(&byte) = text.get(at) else { break };
            out.extend_from_slice(&text[written..at]);
            write_escape(byte, out);
            (written, found) = (at + 1, found & (found - 1));
        }
    }
    out.extend_from_slice(&text[written..]);
}

fn write_escape(byte: u8, out: &mut Vec<u8>) {
    let letter = match byte {
        b'"' | b'\\' => byte,
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        _ => {
            let digit = |value: u8| b"0123456789abcdef"[usize::from(value & 0xf)];
            return out.extend_from_slice(&[b'\\', b'u', b'0', b'0', digit(byte >> 4), digit(byte)]);
        }
    };
    out.extend_from_slice(&[b'\\', letter]);
}

/// True for JSON text that holds white space, and for text that is not ASCII.
#[inline(always)]
pub(super) fn may_need_compacting(bytes: &[u8], range: Range) -> bool {
    holds(bytes, range, |block| block.simd_lt(each(b' ' + 1)))
}

/// Appends JSON text without the white space between its tokens, where a line break would split a row.
pub(super) fn write_compact(json: &[u8], out: &mut Vec<u8>) {
    let (mut is_in_string, mut is_escaped) = (false, false);
    out.extend(json.iter().filter(|&&byte| {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_in_string || !byte.is_ascii_whitespace()
    }));
}

/// The rows whose values may not be JSON numbers, less the missing ones.
pub(super) fn doubtful_numbers(bytes: &[u8], ranges: &[Range]) -> Vec<usize> {
    let mut rows = Vec::new();
    widest(
        #[inline(always)]
        || {
            for (index, ranges) in ranges.chunks(LANES).enumerate() {
                let mut fine = Numerals::read(bytes, ranges).numbers;
                for (lane, range) in ranges.iter().enumerate() {
                    fine |= u32::from(range.is_missing()) << lane;
                }
                for lane in lanes_outside(fine, ranges.len()) {
                    rows.push(index * LANES + lane);
                }
            }
        },
    );
    rows
}

/// Appends the legal spelling nearest to `text` that has its exact value. False if it is no number.
pub(super) fn write_number(text: &[u8], has_decimal_comma: bool, out: &mut Vec<u8>) -> bool {
    fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
    }
    let unsigned = if let [b'+' | b'-', unsigned @ ..] = text { unsigned } else { text };
    let (mut whole, rest) = split_digits(unsigned);
    let (fraction, exponent) = match rest {
        [b'.', rest @ ..] => split_digits(rest),
        [b',', rest @ ..] if has_decimal_comma => split_digits(rest),
        _ => (&rest[..0], rest),
    };
    if text.starts_with(b"-") {
        out.push(b'-');
    }
    if whole.is_empty() && fraction.is_empty() {
        out.extend_from_slice(INFINITY);
        return Decimal::parse(text).is_some();
    }
    while let [b'0', rest @ ..] = whole {
        whole = rest;
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if !fraction.is_empty() {
        out.push(b'.');
        out.extend_from_slice(fraction);
    }
    out.extend_from_slice(exponent);
    match exponent {
        [b'e' | b'E', b'+' | b'-', power @ ..] | [b'e' | b'E', power @ ..] => {
            !power.is_empty() && power.iter().all(u8::is_ascii_digit)
        }
        _ => exponent.is_empty(),
    }
}

pub(super) fn write_float(value: f64, out: &mut Vec<u8>) {
    if value.is_finite() {
        return number::write_float(value, out);
    }
    if value < 0.0 {
        out.push(b'-');
    }
    out.extend_from_slice(INFINITY);
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering;

    use super::*;
    use crate::data::blocks::glance;

    #[test]
    fn numbers_are_judged_as_serde_json_judges_them_and_keep_their_value() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..50_000 {
            let alphabet = &b"1234500678900..--eE+x\xff"[..random.usize(5..23)];
            let bytes: Vec<u8> = (0..random.usize(..40)).map(|_| *random.choice(alphabet).unwrap()).collect();
            let end = random.usize(..=bytes.len()).min(if random.bool() { 6 } else { 40 });
            let (text, mut respelled) = (&bytes[..end], Vec::new());
            let is_legal = |text: &[u8]| serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok();
            let shown = text.escape_ascii();
            assert_eq!(glance(&bytes, Range::new(0, end)).is_number, is_legal(text) && end < BLOCK, "{shown}");
            assert_eq!(write_number(text, false, &mut respelled), Decimal::parse(text).is_some(), "{shown}");
            if Decimal::parse(text).is_some() {
                assert!(is_legal(&respelled) && (respelled == text || !is_legal(text)), "{shown}");
                assert_eq!(number::compare_spelled(text, &respelled), Some(Ordering::Equal), "{shown}");
            }
        }
    }
}
