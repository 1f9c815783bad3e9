//! Packed rows that leave out their cells where the record's key ends in the same bytes.
//!
//! The last byte says where in the key the cells start, or is [`WHOLE`].

use std::sync::Arc;

use super::batch::Batch;
use crate::data::bytes::append;
use crate::data::{Bytes, Packer, Range};

/// Follows a packed row from which nothing was left out.
pub(crate) const WHOLE: u8 = u8::MAX;

#[inline(always)]
pub(crate) fn pack(packer: &Packer, row: usize, key: &[u8], out: &mut Vec<u8>) {
    let start = packer.pack_and_locate(row, out);
    let cells = &out[start..];
    let before = key.strip_suffix(cells).filter(|before| !cells.is_empty() && before.len() < WHOLE.into());
    let mark = before.map_or(WHOLE, |before| before.len() as u8);
    if mark != WHOLE {
        out.truncate(start);
    }
    out.push(mark);
}

/// The packed row that is first in each group, whole.
pub(crate) fn first_rows(batch: &Batch) -> (Bytes, Vec<Range>) {
    let bytes = batch.bytes.as_slice();
    let without_mark =
        |&start: &u32| Range { end: batch.payloads[start as usize].end - 1, ..batch.payloads[start as usize] };
    let mut rows: Vec<Range> = batch.starts[..batch.groups()].iter().map(without_mark).collect();
    if rows.iter().all(|row| bytes[row.end as usize] == WHOLE) {
        return (Arc::clone(batch.bytes), rows);
    }
    let keys = batch.group_keys();
    let mut whole = Vec::with_capacity(keys.size() + rows.iter().map(|row| row.length()).sum::<usize>() + 256);
    for (row, key) in rows.iter_mut().zip(keys.ranges.iter()) {
        let (start, mark) = (whole.len(), bytes[row.end as usize]);
        row.append_to(bytes, &mut whole);
        if mark != WHOLE {
            append(&mut whole, bytes, key.start as usize + usize::from(mark), key.end as usize);
        }
        *row = Range::new(start, whole.len());
    }
    (Arc::new(whole), rows)
}
