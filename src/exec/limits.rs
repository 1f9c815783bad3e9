//! What a run may use, and how that is shared out for a plan.

use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::format::Dataset;
use crate::plan::Plan;
use crate::plan::op::{Group, Op, Start, Writer};
use crate::resources::{
    COLUMN_ONCE, COLUMN_PER_WORKER, LEAST_MEMORY, Meter, Resources, Spill, most_columns, size_text,
};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Limits {
    pub memory: usize,
    pub threads: usize,
    /// Never empty.
    pub tmp: Vec<PathBuf>,
    pub compresses_spill: bool,
    pub checkpoint: Option<PathBuf>,
    /// For tests: each worker's share in bytes, with nothing kept in memory that could be spilled.
    pub forced_work: Option<usize>,
    #[serde(skip)]
    pub meter: Arc<Meter>,
}

impl Limits {
    /// `codecs` take memory once and for each worker. Sorted runs leave `spare` eighths of the store free.
    pub(super) fn resources(&self, codecs: (usize, usize), spare: usize) -> Resources {
        let mut resources = Resources::new(self.memory, self.threads, PathBuf::new(), codecs.0, codecs.1);
        resources.spill = Spill::new(self.tmp.clone(), self.compresses_spill);
        resources.meter = Arc::clone(&self.meter);
        resources.spare = resources.store.free() / 8 * spare;
        resources.forcing(self.forced_work)
    }

    pub(super) fn share_out(&self, plan: &Plan, datasets: &[Arc<Dataset>]) -> Result<Arc<Resources>> {
        // One input is read at a time, but every output is open throughout.
        let mut decoder = (0, 0);
        let mut start = |start: &Start| {
            if let Start::Scan { input, binding, live } = start {
                let need = datasets[*input].memory(binding, live);
                decoder = (need.0.max(decoder.0), need.1.max(decoder.1));
            }
        };
        plan.visit(&mut start, &mut |_| {});
        decoder.0 = datasets.iter().fold(decoder.0, |total, dataset| total.saturating_add(dataset.standing_memory()));
        let (mut encoder, mut spare, mut columns) = ((0, 0), 0, 0);
        let mut is_typed = datasets.iter().any(|dataset| dataset.is_typed());
        plan.visit(&mut |_| {}, &mut |op| match op {
            Op::Write(write) => {
                let memory = write.compression.encoder_memory();
                encoder = (encoder.0 + memory.once, encoder.1.max(memory.per_worker));
                if let Writer::Rows(loading) = &write.writer {
                    let memory = loading.memory();
                    (encoder, is_typed) = ((encoder.0 + memory.once, encoder.1 + memory.per_worker), true);
                }
            }
            Op::Group(Group { streamed: None, .. }) => spare = 7,
            Op::Join(_) | Op::Aggregate(_) | Op::Each { .. } => spare = spare.max(5),
            Op::Spread { cells, .. } => columns += cells.len(),
            _ => {}
        });
        let most = most_columns(self.memory);
        plan.visit(
            &mut |start| {
                columns += if let Start::Scan { binding, .. } = start { binding.shape.fields().len() } else { 0 }
            },
            &mut |_| {},
        );
        if columns > most {
            let error = Error::data(format!(
                "the script reads or pivots {columns} columns in all, and the most that fit are {most}"
            ));
            return Err(error.hint(format!("raise --memory, which is {}", size_text(self.memory))));
        }
        // The sizes of a typed file's pages and batches are the file's to choose.
        let least = [decoder.0, decoder.1, encoder.0, encoder.1].into_iter().fold(LEAST_MEMORY, usize::saturating_add);
        if is_typed && least > self.memory {
            let error =
                Error::data(format!("the pages and batches of this run's files need about {}", size_text(least)));
            return Err(error.hint(format!("use fewer fields, or raise --memory, which is {}", size_text(self.memory))));
        }
        let once = decoder.0 + encoder.0 + columns * COLUMN_ONCE;
        Ok(Arc::new(self.resources((once, decoder.1 + encoder.1 + columns * COLUMN_PER_WORKER), spare)))
    }
}
