//! Runs a pass as several, each of which leaves all its rows in the stage's files and is recorded.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::filling::Filling;
use super::manifest::{Reach, Record};
use crate::error::Result;
use crate::format::{Passed, Scan};
use crate::resources::MIB;
use crate::sort::{Sorted, Task};

/// Runs a pass over the scan's tasks, from the one with the given number for as long as the function says.
type RunScan<'a> = &'a dyn Fn(&Scan, u64, &(dyn Fn() -> bool + Sync)) -> Result<()>;

impl Filling<'_> {
    /// An epoch's end cuts each worker's last run short, so small shares are filled several times in one.
    fn epoch_size(&self) -> usize {
        let shares = self.engine.resources.threads * self.engine.resources.work;
        shares.max((8 * shares).min(64 * MIB))
    }

    /// What an earlier run has left does not fit this run's pass.
    fn start_afresh(&self) -> Result<()> {
        self.earlier.iter().try_for_each(|_| self.record(Reach::Start).map(drop))
    }

    pub fn scan(&self, input: usize, open: &dyn Fn() -> Result<Scan>, run: RunScan) -> Result<()> {
        let scan = match self.scan_from_earlier(input, open)? {
            Some(scan) => scan,
            None => self.start_afresh().and_then(|()| open())?,
        };
        loop {
            let Passed { tasks, bytes, .. } = scan.passed();
            let end = bytes + self.epoch_size() as u64;
            run(&scan, tasks, &|| scan.passed().bytes < end)?;
            if scan.passed().bytes < end {
                return Ok(());
            }
            self.record(Reach::Scan { input, block_size: scan.block_size(), passed: scan.passed() })?;
        }
    }

    /// A scan that has passed the very chunks whose rows an earlier run has kept, if there is one.
    fn scan_from_earlier(&self, input: usize, open: &dyn Fn() -> Result<Scan>) -> Result<Option<Scan>> {
        let Some(record @ Record { reach: Reach::Scan { input: read, block_size, passed }, .. }) = &self.earlier else {
            return Ok(None);
        };
        if *read != input || *block_size > self.engine.resources.work {
            return Ok(None);
        }
        let (scan, claims) = (open()?, AtomicU64::new(0));
        scan.set_block_size(*block_size);
        self.engine.resources.on_every_worker(|| while claims.fetch_add(1, Relaxed) < passed.tasks && scan.skip() {});
        if scan.passed() == *passed { self.restore(record).map(|()| Some(scan)) } else { Ok(None) }
    }

    pub fn merge(&self, sorted: &Sorted, tasks: Vec<Task>, run: &dyn Fn(&[Task]) -> Result<()>) -> Result<()> {
        let Some(source) = sorted.mark else { return self.start_afresh().and_then(|()| run(&tasks)) };
        let from: &[u8] = match &self.earlier {
            Some(record @ Record { reach: Reach::Merge { source: read, key }, .. }) if *read == source => {
                self.restore(record).map(|()| key)?
            }
            _ => self.start_afresh().map(|()| &[])?,
        };
        for (tasks, end) in sorted.stretches(tasks, from, self.epoch_size()) {
            run(&tasks)?;
            end.map(|key| self.record(Reach::Merge { source, key: key.to_vec() })).transpose()?;
        }
        Ok(())
    }
}
