//! The quick way through well-formed quotes and CRLF: bit masks find the bytes to drop, and the rest is a plain table.

use std::sync::Arc;

use super::super::masks::{Following, Lanes, Quoting, WIDTH, bits};
use crate::data::Table;
use crate::data::bytes::append;

/// What quotes mean in a chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Quotes {
    Ordinary,
    /// They go around cells that would be cells without them, as in TSV.
    Needless,
    /// They may hold separators and line breaks.
    Binding,
}

/// `None` if anything is irregular: a quote, a carriage return, or the number of cells in a line.
pub(super) fn split(bytes: &[u8], separator: u8, width: usize, quotes: Quotes) -> Option<Table> {
    let Stripped { bytes, hidden, is_plain } = strip(bytes, separator, quotes)?;
    let mut table = Table::split(&Arc::new(bytes), 0, separator, width)?;
    let bytes = Arc::get_mut(&mut table.bytes)?;
    hidden.into_iter().for_each(|(at, byte)| bytes[at as usize] = byte);
    Some(Table { is_plain, ..table })
}

struct Stripped {
    bytes: Vec<u8>,
    /// The separators and line feeds inside cells, which have been overwritten so that they split nothing.
    hidden: Vec<(u32, u8)>,
    is_plain: bool,
}

fn strip(bytes: &[u8], separator: u8, meaning: Quotes) -> Option<Stripped> {
    let mut out = Vec::with_capacity(bytes.len() + 2 * WIDTH);
    let (mut hidden, mut is_plain) = (Vec::new(), true);
    let mut quoting = Quoting::default();
    let (mut after_mark, mut after_close, mut after_return) = (Following(1), Following(0), Following(0));
    let mut copied = 0;
    for base in (0..bytes.len()).step_by(WIDTH) {
        let lanes = Lanes::at(bytes, base);
        let (feeds, returns) = (lanes.equal(b'\n'), lanes.equal(b'\r'));
        let marks = feeds | lanes.equal(separator);
        let quotes = if meaning == Quotes::Ordinary { 0 } else { lanes.equal(b'"') };
        let inside = quoting.inside(quotes);
        let (opens, line_returns) = (quotes & inside, returns & !inside);
        let closed = after_close.of(quotes & !inside);
        let irregular = opens & !(after_mark.of(marks) | closed)
            | closed & !(marks | returns | quotes)
            | after_return.of(line_returns) & !feeds;
        // The second quote of a doubled pair looks like one that opens the cell again, and it stays.
        let doubled = opens & closed;
        let special = (marks | returns) & inside | doubled;
        if irregular != 0 || (special != 0 && meaning == Quotes::Needless) {
            return None;
        }
        let dropped = quotes & !doubled | line_returns;
        if special != 0 {
            is_plain = false;
            let dropped_before = |bit: usize| copied - out.len() + (dropped & ((1 << bit) - 1)).count_ones() as usize;
            hidden
                .extend(bits(marks & inside).map(|bit| ((base + bit - dropped_before(bit)) as u32, bytes[base + bit])));
        }
        for bit in bits(dropped) {
            append(&mut out, bytes, copied, base + bit);
            copied = base + bit + 1;
        }
    }
    out.extend_from_slice(&bytes[copied..]);
    hidden.iter().for_each(|&(at, _)| out[at as usize] = b'"');
    (!quoting.is_open()).then_some(Stripped { bytes: out, hidden, is_plain })
}
