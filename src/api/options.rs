//! What a run is given beside its script.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{Error, Listener, Notes, Result};
use crate::exec::{Limits, Spark};
use crate::format::{ReadOptions, WriteOptions};
use crate::plan::{Presentation, Settings};
use crate::resources::{Chosen, Grant, MIB, Meter, Watcher, size_text};

/// Less than this is more likely a forgotten unit than a wish.
const LEAST_MEMORY: usize = 32 * MIB;
const MOST_THREADS: usize = 4096;

/// Inputs, outputs and resources. The default reads standard input, writes standard output, and takes what the job was granted.
#[derive(Clone, Default)]
pub struct Options {
    /// The files or globs that `input` reads. None, or `-`, is standard input.
    pub files: Vec<PathBuf>,
    /// How to read them.
    pub read: ReadOptions,
    /// The file that the result goes to. Unset, it is standard output.
    pub output: Option<PathBuf>,
    /// How to write the result.
    pub write: WriteOptions,
    /// Unless `write` names a format or a separator, the result is laid out for people and made harmless to a terminal:
    /// an aligned table, or indented JSON if it is nested.
    pub for_terminal: bool,
    /// The values of `$NAME`.
    pub parameters: HashMap<String, String>,
    /// The bound on memory, in bytes. See [`tune_allocator`](crate::tune_allocator).
    pub memory: Option<usize>,
    /// The most threads to use.
    pub threads: Option<usize>,
    /// The folders that temporary files are spread over.
    pub tmp: Vec<PathBuf>,
    /// Compress temporary files from the start, and not only once the disk proves slow or short of space.
    pub compress_spill: bool,
    /// Keep finished work in this folder, so that the same run goes on from there after a kill or a failure.
    pub checkpoint: Option<PathBuf>,
    /// Run the passes on this cluster. Each task has one thread's share of the memory.
    pub spark: Option<Spark>,
    /// Is given each note once. Unset, notes go to standard error.
    pub on_note: Option<Arc<Listener>>,
    /// Is called when each pass starts and when it ends, and the run waits for it. To follow a pass in between, keep a
    /// clone of its [`Progress`](crate::Progress) and read that from another thread.
    pub on_progress: Option<Watcher>,
    /// Counts each join's unmatched right rows for the [`Report`](crate::Report), which takes a flag for each right row.
    pub stats: bool,
    /// For tests: gives each worker this many bytes, and spills all that can be spilled.
    #[doc(hidden)]
    pub force_spill: Option<usize>,
}

impl Options {
    pub(super) fn settings(&self) -> Settings {
        let listener = self.on_note.clone().unwrap_or_else(|| {
            // Nothing can be done about a standard error that is closed.
            Arc::new(|note: &str| {
                drop(std::io::Write::write_all(&mut std::io::stderr(), format!("note: {note}\n").as_bytes()))
            })
        });
        Settings {
            files: self.files.clone(),
            read: self.read.clone(),
            output: self.output.clone().filter(|path| path.as_os_str() != "-"),
            write: self.write.clone(),
            parameters: self.parameters.clone(),
            notes: Notes::new(listener),
            embedded: Default::default(),
            stats: self.stats,
            presentation: if self.for_terminal { Presentation::Terminal } else { Presentation::Data },
            is_distributed: self.spark.is_some(),
        }
    }

    /// What was asked for, and for the rest what the job was granted.
    pub(super) fn grant(&self) -> Result<Grant> {
        fn asked<T: Clone>(value: &Option<T>, granted: Chosen<T>) -> Chosen<T> {
            value.clone().map_or(granted, |value| Chosen { value, reason: "as asked".to_owned() })
        }
        if let Some(memory) = self.memory.filter(|&memory| memory < LEAST_MEMORY) {
            let error = Error::meta(format!(
                "{memory} bytes of memory are too few, and the least is {}",
                size_text(LEAST_MEMORY)
            ));
            return Err(error.hint("give a unit, as in --memory 512M"));
        }
        if self.threads.is_some_and(|threads| !(1..=MOST_THREADS).contains(&threads)) {
            return Err(Error::meta(format!("the number of threads is from 1 to {MOST_THREADS}")));
        }
        if let Some(tmp) = self.tmp.iter().find(|tmp| !tmp.is_dir()) {
            return Err(Error::meta(format!("{} is no folder, so temporary files cannot go there", tmp.display())));
        }
        let Grant { threads, memory, tmp } = Grant::detect();
        Ok(Grant {
            threads: asked(&self.threads, threads),
            memory: asked(&self.memory, memory),
            tmp: asked(&self.tmp.first().cloned(), tmp),
        })
    }

    /// Unless it was asked for, more than a task can use is left to Spark and the system's cache.
    pub(super) fn task_memory(&self, grant: &Grant) -> usize {
        let most = if self.memory.is_some() { usize::MAX } else { 2048 * MIB };
        (grant.memory.value / grant.threads.value).clamp(grant.memory.value.min(64 * MIB), most)
    }

    pub(super) fn limits(&self, grant: &Grant) -> Limits {
        Limits {
            memory: grant.memory.value,
            threads: grant.threads.value,
            tmp: if self.tmp.is_empty() { vec![grant.tmp.value.clone()] } else { self.tmp.clone() },
            compresses_spill: self.compress_spill,
            checkpoint: self.checkpoint.clone(),
            forced_work: self.force_spill,
            meter: Arc::new(Meter::new(self.on_progress.clone())),
        }
    }
}
