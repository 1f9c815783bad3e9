//! Runs that outlive the process, and places in their order that hold however the runs are later merged or cut.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::frames::Codec;
use super::merge::{Cut, Sorted, Task};
use super::run::{Block, Run, Storage};
use super::sorter::Sorter;
use crate::io::SpillFile;

/// A run's index, and where among some named files its records are.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRun {
    file: usize,
    offset: u64,
    codec: Option<Codec>,
    blocks: Vec<Block>,
    keys: Vec<u8>,
    longest: usize,
    block_size: usize,
}

#[derive(Default)]
pub(super) struct Kept {
    /// Unless there are none, every new run goes to one of these.
    pub files: Vec<Arc<SpillFile>>,
    /// How many of the first runs need no saving.
    saved: usize,
    pub mark: Option<u64>,
}

impl Sorter {
    pub fn keep_in(&self, files: Vec<Arc<SpillFile>>) {
        let state = &mut *self.state.lock();
        state.kept = Kept { files, saved: state.runs.len(), mark: None };
    }

    /// Later runs, and merged ones, are temporary. `mark` names the records so far, if all of them are kept.
    pub fn stop_keeping(&self, mark: Option<u64>) {
        self.state.lock().kept = Kept { mark, ..Kept::default() };
    }

    /// The runs since the last call. `None` if one is not in `files`.
    pub fn unsaved_runs(&self, files: &[Arc<SpillFile>]) -> Option<Vec<StoredRun>> {
        let state = &mut *self.state.lock();
        let store = |Run { storage, blocks, keys, longest, block_size }: &Run| {
            let &Storage::File { ref file, offset, codec } = storage else { return None };
            let file = files.iter().position(|known| Arc::ptr_eq(known, file))?;
            let (blocks, keys) = (blocks.clone(), keys.clone());
            Some(StoredRun { file, offset, codec, blocks, keys, longest: *longest, block_size: *block_size })
        };
        let first = std::mem::replace(&mut state.kept.saved, state.runs.len());
        state.runs[first..].iter().map(store).collect()
    }

    /// `None` if a run is not in `files`.
    pub fn restore(&self, runs: Vec<StoredRun>, files: &[Arc<SpillFile>]) -> Option<()> {
        for StoredRun { file, offset, codec, blocks, keys, longest, block_size } in runs {
            let storage = Storage::File { file: Arc::clone(files.get(file)?), offset, codec };
            {
                let state = &mut *self.state.lock();
                // A larger grant may have made larger blocks, of which a window has room for fewer.
                state.block_size = state.block_size.max(block_size);
                state.kept.saved += 1;
            }
            self.add(Run { storage, blocks, keys, longest, block_size });
        }
        Some(())
    }
}

impl Sorted {
    /// Leaves out of `tasks` the records below `from`, and cuts the rest into stretches of about `size` bytes.
    /// Each but the last comes with a key that is above all its records and above none of the next one's.
    pub fn stretches<'a>(
        &self,
        mut tasks: Vec<Task<'a>>,
        from: &'a [u8],
        size: usize,
    ) -> Vec<(Vec<Task<'a>>, Option<&'a [u8]>)> {
        let is_ahead = |cut: &Option<Cut>| cut.is_none_or(|cut| cut > Cut::before(from));
        tasks.retain(|task| task.last().is_some_and(is_ahead));
        let (mut stretches, mut stretch, mut windows) = (Vec::new(), Vec::new(), 0);
        let mut start = Some(Cut::before(from));
        for mut task in tasks {
            task.remove(0);
            task.retain(is_ahead);
            task.insert(0, start);
            windows += task.len() - 1;
            // A cut among records that tie depends on the runs, so it is moved back to the first of them.
            let mut key = None;
            if let [.., Some(before), Some(end)] = &mut task[..]
                && windows * self.window_size >= size
                && Cut::before(end.key) > *before
            {
                (*end, key) = (Cut::before(end.key), Some(end.key));
            }
            start = task.last().copied().flatten();
            stretch.push(task);
            if key.is_some() || start.is_none() {
                stretches.push((std::mem::take(&mut stretch), key));
                windows = 0;
            }
        }
        stretches
    }
}
