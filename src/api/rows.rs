//! A result as an iterator. The engine runs on a thread of its own, and at most three batches are Rust values at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use serde::de::DeserializeOwned;

use super::closures::each_row;
use super::records::{Values, type_of};
use crate::data::{Frame, Shape, Slot};
use crate::error::{Error, ErrorKind, Result, Signal};
use crate::format::{Encoder, ListPiece};
use crate::plan::Receiver;

type Run<T> = (mpsc::Receiver<Vec<T>>, JoinHandle<Result<()>>);

/// The rows of a result, in order. An error is the last item.
///
/// Dropping it stops the run as a closed pipe does, and waits for any `tee` or `write` to finish. An error in those is
/// seen only by reading to the end.
#[derive(Debug)]
pub struct Rows<T> {
    batch: std::vec::IntoIter<T>,
    run: Option<Run<T>>,
    failure: Option<Error>,
    is_dropped: Arc<AtomicBool>,
}

impl<T: DeserializeOwned + Send + 'static> Rows<T> {
    /// Waits for the first rows, so that the meta phase is over.
    pub(super) fn start(run: impl FnOnce(Receiver) -> Result<()> + Send + 'static) -> Result<Self> {
        // As much as a main thread has, since the meta phase runs here.
        const STACK_SIZE: usize = 8 << 20;
        let ((sender, batches), is_dropped) = (mpsc::sync_channel(1), Arc::<AtomicBool>::default());
        let flag = Arc::clone(&is_dropped);
        let encoder = move |shape| -> Arc<dyn Encoder> {
            Arc::new(Handover { shape, sender: sender.clone(), is_dropped: Arc::clone(&flag) })
        };
        let receiver = Receiver { row: type_of::<T>(), encoder: Box::new(encoder) };
        let thread = std::thread::Builder::new().name("gaul".to_owned()).stack_size(STACK_SIZE);
        let thread = thread.spawn(|| run(receiver)).map_err(|cause| Error::io("cannot start a thread", &cause))?;
        let mut rows = Rows { batch: Vec::new().into_iter(), run: Some((batches, thread)), failure: None, is_dropped };
        rows.receive();
        rows.failure.take_if(|error| error.kind() != ErrorKind::Data).map_or(Ok(rows), Err)
    }
}

impl<T> Rows<T> {
    fn receive(&mut self) {
        match self.run.as_ref().and_then(|(batches, _)| batches.recv().ok()) {
            Some(batch) => self.batch = batch.into_iter(),
            None => self.end(),
        }
    }

    fn end(&mut self) {
        let Some((batches, thread)) = self.run.take() else { return };
        drop(batches);
        let panicked = |_| Err(Error::data("internal error: the run failed").hint("please report this"));
        self.failure = thread.join().unwrap_or_else(panicked).err();
    }
}

impl<T> Iterator for Rows<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        while self.batch.len() == 0 && self.run.is_some() {
            self.receive();
        }
        self.batch.next().map(Ok).or_else(|| self.failure.take().map(Err))
    }
}

impl<T> Drop for Rows<T> {
    fn drop(&mut self) {
        self.is_dropped.store(true, Relaxed);
        self.end();
    }
}

/// Stands where a file's encoder would, and so is given the batches in order.
struct Handover<T> {
    shape: Shape,
    sender: SyncSender<Vec<T>>,
    is_dropped: Arc<AtomicBool>,
}

fn dropped() -> Error {
    Error::signalling(Signal::ClosedPipe, "the iterator was dropped")
}

impl<T: DeserializeOwned + Send> Encoder for Handover<T> {
    fn header(&self) -> Vec<u8> {
        Vec::new()
    }

    fn encode(&self, frame: &Frame, _: Option<ListPiece>, out: &mut Vec<u8>) -> Result<()> {
        let (values, mut rows) = (Values::new(&self.shape, frame), Vec::with_capacity(frame.len()));
        let outcome = each_row(frame, |row| values.get(row).map(|value| rows.push(value)));
        // A byte tells the output that rows have been handed on, so that the run cannot start over.
        out.push(0);
        self.sender.send(rows).map_err(|_| dropped()).and(outcome)
    }

    fn check_wanted(&self) -> Result<()> {
        if self.is_dropped.load(Relaxed) { Err(dropped()) } else { Ok(()) }
    }

    fn needs_order(&self) -> bool {
        true
    }

    fn slots(&self) -> Vec<Slot> {
        self.shape.all_slots()
    }
}
