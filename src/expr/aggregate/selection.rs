//! Finds the values at given places in the order of many groups, without sorting them.
//!
//! Each reading of the values counts the next bits of those that could still be wanted, until these fit in memory.

use std::hint::select_unpredictable as select;
use std::sync::Arc;

use crate::data::bytes::word;
use crate::error::Result;
use crate::io::{SpillFile, Stretch};
use crate::resources::{Reservation, Resources};

/// A rank and the number of its group.
const ENTRY_SIZE: usize = 12;
/// So many are stored together. Their buffer stays in the cache, and the allocator reuses it.
const CHUNK_ENTRIES: usize = 32 << 10;

/// Ranks of floats in any order, in the store while it has room and else in a spill file.
pub(super) struct Ranks {
    resources: Arc<Resources>,
    kept: Vec<(Vec<u8>, Reservation)>,
    spilled: Option<(SpillFile, Vec<Stretch>)>,
}

/// The candidates of one group: `count` ranks with the upper bits of `low`, of which the one at `place` is wanted.
struct Search {
    low: u64,
    count: usize,
    place: usize,
}

/// The rank at `place` and the next one, which is at most `above`. Both are `above` if there are none.
pub(super) fn neighbours(ranks: &mut [u64], place: usize, above: u64) -> [u64; 2] {
    if ranks.is_empty() {
        return [above; 2];
    }
    let (_, &mut lower, rest) = ranks.select_nth_unstable(place);
    [lower, rest.iter().copied().fold(above, u64::min)]
}

impl Ranks {
    pub fn new(resources: &Arc<Resources>) -> Ranks {
        Ranks { resources: Arc::clone(resources), kept: Vec::new(), spilled: None }
    }

    /// Adds pairs of a rank and a group.
    pub fn add(&mut self, ranks: impl Iterator<Item = (u64, u32)>) -> Result<()> {
        let mut ranks = ranks.peekable();
        while ranks.peek().is_some() {
            let mut bytes = Vec::with_capacity(CHUNK_ENTRIES * ENTRY_SIZE);
            for (rank, group) in ranks.by_ref().take(CHUNK_ENTRIES) {
                bytes.extend_from_slice(&(u128::from(group) << 64 | u128::from(rank)).to_le_bytes()[..ENTRY_SIZE]);
            }
            bytes.shrink_to_fit();
            self.store(bytes)?;
        }
        Ok(())
    }

    fn store(&mut self, bytes: Vec<u8>) -> Result<()> {
        if let Some(reservation) = self.resources.room_to_keep(bytes.len()) {
            self.kept.push((bytes, reservation));
            return Ok(());
        }
        let (file, stretches) = match &mut self.spilled {
            Some(spilled) => spilled,
            none => none.insert((SpillFile::create(&self.resources)?, Vec::new())),
        };
        stretches.push(file.append(&bytes)?);
        Ok(())
    }

    fn for_each(&self, mut visit: impl FnMut(u64, usize)) -> Result<()> {
        let mut visit_all = |bytes: &[u8]| {
            let entries = bytes.as_chunks::<ENTRY_SIZE>().0;
            entries.iter().for_each(|entry| visit(word(entry, 0), (word(entry, 4) >> 32) as usize));
        };
        self.kept.iter().for_each(|(bytes, _)| visit_all(bytes));
        let Some((file, stretches)) = &self.spilled else { return Ok(()) };
        stretches.iter().try_for_each(|&stretch| file.read(stretch).map(|bytes| visit_all(&bytes)))
    }

    /// Each group's [`neighbours`], given the number of its ranks and the place.
    pub fn select(&self, wanted: impl Iterator<Item = (usize, usize)>) -> Result<Vec<[u64; 2]>> {
        let mut searches: Vec<Search> = wanted.map(|(count, place)| Search { low: 0, count, place }).collect();
        let (room, mut unknown_bits) = (self.resources.work / 64, 64);
        let span = |bits: u32| u64::MAX.unbounded_shr(64 - bits);
        while unknown_bits > 0 && searches.iter().map(|search| search.count).sum::<usize>() > room {
            let (span, step) = (span(unknown_bits), (room / searches.len()).clamp(1 << 4, 1 << 16).ilog2());
            let step = step.min(unknown_bits);
            unknown_bits -= step;
            let mut counts = vec![0; searches.len() << step];
            self.for_each(|rank, group| {
                let offset = rank.wrapping_sub(searches[group].low);
                if offset <= span {
                    counts[group << step | (offset >> unknown_bits) as usize] += 1;
                }
            })?;
            searches.iter_mut().zip(counts.chunks(1 << step)).for_each(|(it, counts)| it.narrow(counts, unknown_bits));
        }

        let (span, mut found) = (span(unknown_bits), vec![(Vec::new(), u64::MAX); searches.len()]);
        self.for_each(|rank, group| {
            let (low, (candidates, above)) = (searches[group].low, &mut found[group]);
            *above = select(rank > low + span, rank, u64::MAX).min(*above);
            if span > 0 && rank.wrapping_sub(low) <= span {
                candidates.push(rank);
            }
        })?;
        let settle = |(search, (mut candidates, above)): (Search, (Vec<u64>, u64))| match span {
            // The candidates are all one value, and may be any number.
            0 => neighbours(&mut [search.low; 2][..(search.count - search.place).min(2)], 0, above),
            _ => neighbours(&mut candidates, search.place, above),
        };
        Ok(searches.into_iter().zip(found).map(settle).collect())
    }
}

impl Search {
    /// `counts` has the number of candidates for each value of the bits that come above `shift`.
    fn narrow(&mut self, counts: &[usize], shift: u32) {
        for (digit, &count) in (0u64..).zip(counts) {
            if self.place < count {
                (self.low, self.count) = (self.low | digit << shift, count);
                return;
            }
            self.place -= count;
        }
    }
}
