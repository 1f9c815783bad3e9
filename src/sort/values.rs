//! The values of groups that are too many for an accumulator's memory, sorted by the worker that has them.

use std::sync::Arc;

use super::merge::Buffers;
use super::record::Record;
use super::sorter::Sorter;
use crate::data::bytes::word;
use crate::error::Result;
use crate::resources::Resources;

pub(crate) struct GroupedValues(Sorter);

impl GroupedValues {
    pub fn new(resources: &Arc<Resources>) -> GroupedValues {
        GroupedValues(Sorter::new(resources, None))
    }

    /// Adds pairs of a group and a binary key.
    pub fn add(&self, values: impl Iterator<Item = (u32, impl AsRef<[u8]>)>) -> Result<()> {
        let mut writer = self.0.writer(true);
        for (group, value) in values {
            let key = |out: &mut Vec<u8>| {
                out.extend_from_slice(&group.to_be_bytes());
                out.extend_from_slice(value.as_ref());
            };
            writer.push(key, |_| {}, |_| {})?;
        }
        writer.flush()
    }

    /// Calls `visit` with the group of each different pair.
    pub fn for_each_distinct(self, mut visit: impl FnMut(usize)) -> Result<()> {
        let mut last = Vec::new();
        self.0.finish(false)?.for_each_window(&mut Buffers::default(), |bytes, offsets| {
            let mut before = last.as_slice();
            for key in offsets.iter().map(|&offset| Record::at(bytes, offset as usize).sort_key(bytes)) {
                if key != before {
                    visit((word(key, 0) as u32).swap_bytes() as usize);
                }
                before = key;
            }
            last = before.to_vec();
            Ok(())
        })
    }
}
