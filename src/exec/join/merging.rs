//! The join of two sides that were sorted together.
//!
//! Most batches hold whole keys. A key with more rows than a batch comes in pieces, its right rows first. Those are kept
//! as blocks, in memory up to a quarter of `work` and then in a spill file, and each piece of left rows meets them all.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::matching::{Emit, Matching, Right};
use super::{Side, Tally};
use crate::data::bytes::{put_varint, take_varint};
use crate::data::{Frame, NO_ROW, Range, Slot, owners};
use crate::error::Result;
use crate::exec::engine::Engine;
use crate::exec::nested::Sides;
use crate::exec::pass::Worker;
use crate::exec::sorting::after_step;
use crate::io::{SpillFile, Stretch};
use crate::plan::op::Join;
use crate::resources::Resources;
use crate::sort::Batch;

/// Some right rows of the key that is coming in pieces.
struct Block {
    /// Each row's length and bytes, or their place in the spill file.
    packed: std::result::Result<Arc<Vec<u8>>, Stretch>,
    flags: Vec<AtomicBool>,
    /// The least start and the greatest end, if the join is a sweep.
    extent: Option<[f64; 2]>,
}

#[derive(Default)]
pub(super) struct OpenKey {
    blocks: Vec<Block>,
    bytes_in_memory: usize,
    file: Option<SpillFile>,
    /// The blocks that were unpacked last, the latest at the back.
    recent: VecDeque<(usize, Arc<Right>)>,
}

fn extent(frame: &Frame, [starts, ends]: [Slot; 2]) -> [f64; 2] {
    let fold = |slot, pick: fn(f64, f64) -> f64| frame.get(slot).floats().iter().copied().fold(f64::NAN, pick);
    [fold(starts, f64::min), fold(ends, f64::max)]
}

impl OpenKey {
    fn add(&mut self, join: &Join, resources: &Resources, batch: &Batch, rows: &[Range]) -> Result<()> {
        let mut bytes = Vec::new();
        for row in rows {
            put_varint(&mut bytes, row.length() as u64);
            row.append_to(batch.bytes, &mut bytes);
        }
        let extent =
            join.overlap.map(|overlap| extent(&join.right_layout.unpack(batch.bytes, rows.to_vec()), overlap.right));
        self.bytes_in_memory += bytes.len();
        let packed = if self.bytes_in_memory <= resources.work / 4 {
            bytes.shrink_to_fit();
            Ok(Arc::new(bytes))
        } else {
            let file = self.file.take().map_or_else(|| SpillFile::create(resources), Ok)?;
            Err(self.file.insert(file).append(&bytes)?)
        };
        self.blocks.push(Block { packed, flags: Right::flags(join, rows.len()), extent });
        Ok(())
    }

    fn load(&mut self, join: &Join, resources: &Resources, number: usize) -> Result<Arc<Right>> {
        let known = self.recent.iter().position(|(known, _)| *known == number).and_then(|at| self.recent.remove(at));
        let right = match (known, &self.blocks[number].packed) {
            (Some((_, right)), _) => right,
            (None, packed) => {
                let read = |stretch| self.file.as_ref().map_or(Ok(Vec::new()), |file| file.read(stretch));
                let bytes = packed.clone().or_else(|stretch| read(stretch).map(Arc::new))?;
                let (mut rows, mut at) = (Vec::new(), 0);
                while at < bytes.len() {
                    let length = take_varint(&bytes, &mut at) as usize;
                    rows.push(Range::new(at, at + length));
                    at += length;
                }
                let starts = vec![0, rows.len() as u32];
                Arc::new(Right::new(join, join.right_layout.unpack(&bytes, rows), starts))
            }
        };
        if self.recent.len() >= (resources.work / 8 / resources.batch_size()).clamp(2, 16) {
            self.recent.pop_front();
        }
        self.recent.push_back((number, Arc::clone(&right)));
        Ok(right)
    }

    fn meet(
        &mut self,
        join: &Join,
        resources: &Resources,
        left: &Frame,
        matching: &mut Matching,
        emit: Emit,
    ) -> Result<()> {
        let reach = join.overlap.map(|overlap| extent(left, overlap.left));
        let groups = vec![0; left.len()];
        for number in 0..self.blocks.len() {
            if self.blocks[number]
                .extent
                .zip(reach)
                .is_none_or(|(block, reach)| block[0] <= reach[1] && reach[0] <= block[1])
            {
                let right = self.load(join, resources, number)?;
                matching.meet(&right, &self.blocks[number].flags, &groups, false, emit)?;
            }
        }
        let nothing = Right::new(join, join.right_layout.unpack(&Arc::default(), Vec::new()), vec![0]);
        matching.meet(&nothing, &[], &vec![NO_ROW; left.len()], true, emit)
    }
}

pub(super) fn consume(
    engine: &Engine,
    join: &Join,
    sides: &Sides,
    tally: &Tally,
    open: &mut OpenKey,
    batch: &Batch,
    worker: &mut Worker,
) -> Result<()> {
    // Each row is written to both sides and kept by one, since which it is of is hard to predict.
    let rows = batch.payloads.len();
    let (mut lefts, mut rights) = (vec![Range::MISSING; rows], vec![Range::MISSING; rows]);
    let (mut groups, mut starts) = (vec![0u32; rows], vec![0u32; batch.starts.len()]);
    let (mut left_count, mut right_count) = (0, 0);
    for ((&payload, &tail), group) in batch.payloads.iter().zip(&batch.tails).zip(owners(&batch.starts)) {
        let is_left = usize::from(batch.bytes[tail as usize] == Side::Left as u8);
        (lefts[left_count], groups[left_count], rights[right_count]) = (payload, group, payload);
        (left_count, right_count) = (left_count + is_left, right_count + 1 - is_left);
        starts[group as usize + 1] = right_count as u32;
    }
    lefts.truncate(left_count);
    groups.truncate(left_count);
    rights.truncate(right_count);

    let left = join.keyed.layout.unpack(batch.bytes, lefts);
    let mut matching = Matching::new(join, left.clone(), None, sides);
    let (feed, at) = worker.feed(false)?;
    let emit: Emit = &mut |frame, _| feed.push(frame, at);
    let placed = |error| after_step(error, &join.keyed, &left);
    if batch.begins && batch.ends {
        let (flags, right) =
            (Right::flags(join, right_count), Right::new(join, join.right_layout.unpack(batch.bytes, rights), starts));
        matching.meet(&right, &flags, &groups, true, emit).map_err(placed)?;
        right.unmatched(join, &flags, emit)?;
        tally.counted.add_flags(&flags);
    } else {
        if right_count > 0 {
            open.add(join, engine.resources, batch, &rights)?;
        }
        if left_count > 0 {
            open.meet(join, engine.resources, &left, &mut matching, emit).map_err(placed)?;
        }
        for number in (0..open.blocks.len()).filter(|_| batch.ends && join.keeps_right()) {
            open.load(join, engine.resources, number)?.unmatched(join, &open.blocks[number].flags, emit)?;
        }
        if batch.ends {
            open.blocks.iter().for_each(|block| tally.counted.add_flags(&block.flags));
            *open = OpenKey::default();
        }
    }
    tally.add_matched(at, matching.matched());
    Ok(())
}
