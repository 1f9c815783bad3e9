//! Records that are in order as they come, and so are never stored.

use std::ops::Range;
use std::sync::Arc;

use super::batch::{Batch, Batching};
use super::order::same_key;
use super::record::Record;
use crate::data::Bytes;
use crate::error::Result;

#[derive(Default)]
pub(crate) struct Records {
    pub(super) bytes: Bytes,
    pub(super) offsets: Vec<u64>,
}

impl Records {
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    fn record(&self, index: usize) -> Record {
        Record::at(&self.bytes, self.offsets[index] as usize)
    }

    pub fn put_first(&mut self, earlier: &Records) {
        let base = self.bytes.len() as u64;
        self.offsets.splice(..0, earlier.offsets.iter().map(|offset| base + offset));
        Arc::make_mut(&mut self.bytes).extend_from_slice(&earlier.bytes);
    }

    /// Where the records of the first key end, and where those of the last start.
    pub fn outer_groups(&self) -> (usize, usize) {
        let differs = |&index: &usize| !same_key(&self.bytes, self.record(index - 1), self.record(index));
        ((1..self.len()).find(differs).unwrap_or(self.len()), (1..self.len()).rfind(differs).unwrap_or(0))
    }

    pub fn copy_from(&self, start: usize) -> Records {
        let (mut bytes, mut offsets) = (Vec::new(), Vec::new());
        for index in start..self.len() {
            offsets.push(bytes.len() as u64);
            bytes.extend_from_slice(&self.bytes[self.offsets[index] as usize..self.record(index).end]);
        }
        Records { bytes: Arc::new(bytes), offsets }
    }

    /// Calls `visit` with these records. `is_open` says that their first group has begun, and `goes_on` that their last
    /// has not ended.
    pub fn split(
        &self,
        range: Range<usize>,
        batching: Batching,
        is_open: &mut bool,
        goes_on: bool,
        visit: &mut impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let next_key = goes_on.then(|| self.record(range.end).sort_key(&self.bytes));
        batching.split(&self.bytes, &self.offsets[range], is_open, next_key, visit)
    }
}
