//! When and how a table cell is quoted.

use crate::data::Range;
use crate::data::blocks::{Block, each, holds};

#[derive(Debug, Clone, Copy)]
pub(super) struct Quoting {
    pub separator: u8,
}

impl Quoting {
    /// In TSV a quote is an ordinary character, unless it encloses the cell.
    pub fn is_tsv(self) -> bool {
        self.separator == b'\t'
    }

    /// False only if the text surely needs no quotes.
    #[inline(always)]
    pub fn may_need_quotes(self, bytes: &[u8], range: Range) -> bool {
        holds(bytes, range, |block: Block| {
            let is = |byte| block.simd_eq(each(byte));
            is(self.separator) | is(b'"') | is(b'\n') | is(b'\r')
        })
    }

    /// Appends the cell at `range`, or nothing if it is missing.
    #[inline(always)]
    pub fn append(self, bytes: &[u8], range: Range, out: &mut Vec<u8>) {
        if self.may_need_quotes(bytes, range) {
            self.append_doubtful(range.of(bytes).unwrap_or_default(), out);
        } else {
            range.append_to(bytes, out);
        }
    }

    pub fn append_whole(self, cell: &[u8], out: &mut Vec<u8>) {
        self.append(cell, Range::new(0, cell.len()), out);
    }

    #[inline(never)]
    fn append_doubtful(self, cell: &[u8], out: &mut Vec<u8>) {
        if self.is_tsv() && !is_wholly_quoted(cell) && memchr::memchr3(b'\t', b'\n', b'\r', cell).is_none() {
            return out.extend_from_slice(cell);
        }
        out.push(b'"');
        let mut written = 0;
        for quote in memchr::memchr_iter(b'"', cell) {
            // The quote ends this stretch and also starts the next, which doubles it.
            out.extend_from_slice(&cell[written..=quote]);
            written = quote;
        }
        out.extend_from_slice(&cell[written..]);
        out.push(b'"');
    }
}

/// Whether quotes enclose the cell, and those inside it come in pairs.
fn is_wholly_quoted(cell: &[u8]) -> bool {
    let [b'"', inside @ .., b'"'] = cell else { return false };
    inside.split(|&byte| byte != b'"').all(|quotes| quotes.len() % 2 == 0)
}
