//! Finds where a JSON file's records end, without parsing them.

use memchr::memchr_iter;

use super::super::chunk::Chunk;
use super::super::masks::{Lanes, Quoting, WIDTH, bits};
use super::super::{Boundary, Framing, MOST_CELLS};

pub(super) struct JsonFile {
    /// The records are the elements of the top-level arrays, and not the top-level values.
    pub is_array: bool,
}

impl Framing for JsonFile {
    fn boundary(&self, bytes: &[u8], _: bool, is_in_array: bool) -> Option<Boundary> {
        let between_objects = if self.is_array { None } else { between_objects(bytes) };
        between_objects.or_else(|| self.by_depth(bytes, is_in_array)).filter(|boundary| boundary.at > 0)
    }

    /// A column that any object of a chunk has gets a cell for every object, which few keys in each make costly.
    fn piece_size(&self, chunk: &Chunk, live_columns: usize) -> Option<usize> {
        const SHORTEST_FIELD: usize = 5;
        let bytes = chunk.bytes();
        let cells = |objects: usize, size: usize| objects * live_columns.min(size / SHORTEST_FIELD);
        if live_columns <= 8 || cells(memchr_iter(b'{', bytes).count(), bytes.len()) <= MOST_CELLS {
            return None;
        }
        // An object that is a field's value adds no row.
        let rows = memchr_iter(b'{', bytes).filter(|&at| !bytes[..at].trim_ascii_end().ends_with(b":"));
        rows.enumerate().find(|&(earlier, at)| cells(earlier, at) > MOST_CELLS).map(|(_, at)| at)
    }
}

/// No string holds a line feed, and nothing but the top level has `}` and `{` with no comma between them.
fn between_objects(bytes: &[u8]) -> Option<Boundary> {
    const LINES_TO_TRY: usize = 256;
    let is_between = |&at: &usize| bytes.get(at) == Some(&b'{') && bytes[..at].trim_ascii_end().ends_with(b"}");
    let at = memchr_iter(b'\n', bytes).rev().take(LINES_TO_TRY).map(|feed| feed + 1).find(is_between)?;
    Some(Boundary { at, is_in_array: false })
}

impl JsonFile {
    fn by_depth(&self, bytes: &[u8], mut is_in_array: bool) -> Option<Boundary> {
        let (mut depth, mut found) = (usize::from(is_in_array), None);
        let (mut quoting, mut is_escaped) = (Quoting::default(), false);
        for base in (0..bytes.len()).step_by(WIDTH) {
            let lanes = Lanes::at(bytes, base);
            let outside = !quoting.inside(lanes.equal(b'"') & !escaped(lanes.equal(b'\\'), &mut is_escaped));
            let feeds = lanes.equal(b'\n');
            if let Some(bit) = bits(feeds & !outside).next() {
                // This is not JSON, which the decoder will say better.
                return Some(Boundary { at: base + bit + 1, is_in_array });
            }
            // Setting this bit makes square brackets curly.
            let curly = lanes.with_bits(0x20);
            let (opens, closes) = (curly.equal(b'{') & outside, curly.equal(b'}') & outside);
            let (commas, mut brackets, mut ahead) = (lanes.equal(b',') & outside, opens | closes, u64::MAX);
            loop {
                let bracket = brackets.isolate_lowest_one();
                let before = ahead & bracket.wrapping_sub(1);
                if depth == 1 && is_in_array && commas & before != 0 {
                    found = Some(Boundary { at: base + (commas & before).ilog2() as usize, is_in_array: true });
                } else if depth == 0 && feeds & before != 0 {
                    found = Some(Boundary { at: base + (feeds & before).ilog2() as usize + 1, is_in_array: false });
                }
                if bracket == 0 {
                    break;
                }
                let at = base + bracket.trailing_zeros() as usize;
                if opens & bracket != 0 {
                    is_in_array |= depth == 0 && self.is_array && bytes[at] == b'[';
                    depth += 1;
                } else if depth > 1 {
                    depth -= 1;
                } else {
                    (depth, is_in_array, found) = (0, false, Some(Boundary { at: at + 1, is_in_array: false }));
                }
                (brackets, ahead) = (brackets ^ bracket, ahead & !before);
            }
        }
        found
    }
}

/// The bytes that a backslash escapes. `carry` is whether the first one is, and then whether the next is.
#[inline(always)]
fn escaped(backslashes: u64, carry: &mut bool) -> u64 {
    let mut escaped = u64::from(std::mem::take(carry));
    for bit in bits(backslashes) {
        if escaped >> bit & 1 == 0 {
            escaped |= 1 << bit << 1;
            *carry = bit == WIDTH - 1;
        }
    }
    escaped
}
