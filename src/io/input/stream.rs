//! Bytes that a thread of their own makes or fetches: a download, a query's rows, a converted document.
//!
//! It starts when they are first wanted, and stays a few pieces ahead. Its end is a message, so a thread that has died
//! is never taken for the end of the data.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use parking_lot::Mutex;

use super::Location;
use crate::error::{Error, Result};
use crate::resources::KIB;

const PIECE_SIZE: usize = 256 * KIB;

type Producer = Box<dyn FnOnce(&mut Supply) -> Result<()> + Send>;

/// `None` is the end.
type Piece = Result<Option<Vec<u8>>>;

pub(crate) struct Stream {
    pub name: String,
    /// What its producer takes.
    pub memory: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    producer: Option<Producer>,
    pieces: Option<Receiver<Piece>>,
    pending: VecDeque<u8>,
    outcome: Option<Result<()>>,
}

/// The producer's end: it appends to `bytes`, and calls `pass_on` after each row or read.
pub(crate) struct Supply {
    pub bytes: Vec<u8>,
    sender: SyncSender<Piece>,
}

impl Supply {
    pub fn pass_on(&mut self) -> Result<()> {
        if self.bytes.len() < PIECE_SIZE { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let piece = std::mem::replace(&mut self.bytes, Vec::with_capacity(PIECE_SIZE + PIECE_SIZE / 8));
        self.sender.send(Ok(Some(piece))).map_err(|_| Error::cancelled())
    }

    /// Passes on all of `source`, and counts it. The inner error is the source's.
    pub fn copy(&mut self, mut source: impl Read, count: &mut u64) -> Result<std::io::Result<()>> {
        loop {
            let before = self.bytes.len();
            let read = source.by_ref().take(PIECE_SIZE as u64).read_to_end(&mut self.bytes);
            *count += (self.bytes.len() - before) as u64;
            self.pass_on()?;
            if !matches!(read, Ok(1..)) {
                return Ok(read.map(drop));
            }
        }
    }
}

impl Location {
    /// What `produce` supplies. It takes up to `memory` bytes for itself.
    pub fn produced(
        name: String,
        memory: usize,
        produce: impl FnOnce(&mut Supply) -> Result<()> + Send + 'static,
    ) -> Location {
        let state = Mutex::new(State { producer: Some(Box::new(produce)), ..State::default() });
        Location::Stream(Arc::new(Stream { name, memory: memory + 8 * PIECE_SIZE, state }))
    }
}

impl Stream {
    /// Waits for `count` bytes, or for the end.
    fn fill(&self, state: &mut State, count: usize) -> Result<()> {
        if let Some(produce) = state.producer.take() {
            let (sender, pieces) = sync_channel(2);
            let run = move || {
                let mut supply = Supply { bytes: Vec::new(), sender };
                let outcome = produce(&mut supply).and_then(|()| supply.flush());
                _ = supply.sender.send(outcome.map(|()| None));
            };
            std::thread::Builder::new().spawn(run).map_err(|cause| Error::io("cannot start a thread", &cause))?;
            state.pieces = Some(pieces);
        }
        while state.pending.len() < count && state.outcome.is_none() {
            match state.pieces.as_ref().and_then(|pieces| pieces.recv().ok()) {
                Some(Ok(Some(piece))) if state.pending.is_empty() => state.pending = piece.into(),
                Some(Ok(Some(piece))) => state.pending.extend(piece),
                Some(outcome) => state.outcome = Some(outcome.map(drop)),
                None => state.outcome = Some(Err(Error::data(format!("cannot read {}: it broke off", self.name)))),
            }
        }
        state.outcome.clone().unwrap_or(Ok(()))
    }

    /// The first `count` bytes that have not been read, or all if they are fewer.
    pub fn peek(&self, count: usize) -> Result<Vec<u8>> {
        let state = &mut *self.state.lock();
        self.fill(state, count).map(|()| state.pending.iter().take(count).copied().collect())
    }

    /// Appends up to `most` bytes. 0 means the end.
    pub(super) fn read_some(&self, most: usize, out: &mut Vec<u8>) -> Result<usize> {
        let state = &mut *self.state.lock();
        self.fill(state, 1)?;
        let front = state.pending.as_slices().0;
        let count = most.min(front.len());
        out.extend_from_slice(&front[..count]);
        state.pending.drain(..count);
        Ok(count)
    }

    /// Ends the producer, and so whatever lock it holds on a database.
    pub fn close(&self) {
        *self.state.lock() = State::default();
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.name)
    }
}
