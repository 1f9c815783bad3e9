//! Every stream of a bzip2 file, with its blocks decoded side by side.
//!
//! The data is cut wherever a magic number appears, and workers decode the segments on the guess that each is a block.
//! They then take turns to check the guesses and the streams' checksums, to queue the content, and to take as much of
//! it as was asked for. A segment that is no block was cut at a magic number that the data spelled by chance, and is
//! joined to the next. No segment is handed out while content is queued, so each worker accounts for one block.

mod block;
mod rotations;
mod runs;
mod segment;
mod symbols;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use super::reader::{Fault, Reader};
use crate::error::{Error, Result};
use crate::io::Compression;
use crate::resources::{MIB, Turns};
use block::{Decoded, Decoder, Part};
use segment::{CHECKSUM_BITS, Cutter, LONGEST_BLOCK, MAGIC_BITS, Mark, Segment};

/// The decoder's 5.4 MB, a block as stored, and its content.
pub(super) const WORKER_MEMORY: usize = 8 * MIB;

/// Bounds a task in a file of nothing but empty streams.
const MOST_SEGMENTS: usize = 64;

/// Bounds the attempts on a corrupt block. Chance puts a magic number in one block in 40 million.
const MOST_FALSE_CUTS: usize = 64;

pub(super) struct Streams {
    cutter: Cutter,
    tickets: u64,
    shared: Arc<Shared>,
}

struct Shared {
    name: Arc<str>,
    assembly: Turns<Assembly>,
    idle: Mutex<Vec<Decoder>>,
    has_queue: AtomicBool,
    /// The last segment has been checked and all content taken.
    is_complete: AtomicBool,
    is_abandoned: AtomicBool,
}

impl Streams {
    pub fn new(name: Arc<str>) -> Self {
        let [has_queue, is_complete, is_abandoned] = [false; 3].map(AtomicBool::new);
        let assembly = Turns::new(Assembly::default());
        let shared = Shared { name, assembly, idle: Mutex::default(), has_queue, is_complete, is_abandoned };
        Streams { cutter: Cutter::default(), tickets: 0, shared: Arc::new(shared) }
    }

    pub fn next(&mut self, reader: &mut Reader, size: usize) -> Result<Option<Task>> {
        if self.shared.is_complete.load(SeqCst) {
            return Ok(None);
        }
        if self.shared.is_abandoned.load(SeqCst) {
            return Err(Error::cancelled());
        }
        let mut segments: Vec<Segment> = Vec::new();
        if !self.shared.has_queue.load(SeqCst) {
            while !self.cutter.has_ended
                && segments.len() < MOST_SEGMENTS
                && segments.last().is_none_or(|last| last.mark != Mark::Block)
            {
                segments.push(self.cutter.cut(reader)?);
            }
        }
        self.tickets += 1;
        Ok(Some(Task { shared: Arc::clone(&self.shared), ticket: Some(self.tickets - 1), segments, size }))
    }
}

/// At most one block to decode, and then a turn at the queue.
pub(super) struct Task {
    shared: Arc<Shared>,
    /// Until the turn is over.
    ticket: Option<u64>,
    segments: Vec<Segment>,
    size: usize,
}

impl Task {
    pub fn run(mut self, out: &mut Vec<u8>) -> Result<()> {
        let shared = &*self.shared;
        let failure = |fault: Fault, offset| fault.error(&shared.name, Compression::Bzip2, offset);
        let mut decoder = shared.idle.lock().pop().unwrap_or_default();
        let mut guesses = Vec::new();
        for segment in self.segments.drain(..) {
            guesses.push((guess(&mut decoder, &segment).map_err(|fault| failure(fault, segment.offset))?, segment));
        }
        let mut assembly = shared.assembly.wait(self.ticket.ok_or_else(Error::cancelled)?)?;
        guesses
            .into_iter()
            .try_for_each(|(decoded, segment)| assembly.accept(segment, decoded, &mut decoder))
            .and_then(|()| assembly.take(self.size, out))
            .map_err(|fault| failure(fault, assembly.offset))?;
        let has_queue = !assembly.queue.is_empty() || assembly.taken < assembly.current.len();
        shared.has_queue.store(has_queue, SeqCst);
        shared.is_complete.store(assembly.has_ended && !has_queue, SeqCst);
        shared.assembly.pass(assembly);
        shared.idle.lock().push(decoder);
        self.ticket = None;
        Ok(())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.shared.is_abandoned.store(true, SeqCst);
            self.shared.assembly.cancel_from(ticket);
        }
    }
}

fn guess(decoder: &mut Decoder, segment: &Segment) -> Result<Option<Decoded>, Fault> {
    if segment.mark == Mark::Block { decoder.decode(segment) } else { Ok(None) }
}

/// The segments put back in order.
#[derive(Default)]
struct Assembly {
    /// A segment that made no sense alone.
    unfinished: Option<Segment>,
    false_cuts: usize,
    /// Where the segment at hand starts.
    offset: u64,
    /// Of the current stream's blocks so far.
    checksum: u32,
    has_ended: bool,
    queue: VecDeque<Part>,
    /// The part that has left the queue, and how much of it is gone.
    current: Vec<u8>,
    taken: usize,
}

impl Assembly {
    fn accept(
        &mut self,
        mut segment: Segment,
        mut decoded: Option<Decoded>,
        decoder: &mut Decoder,
    ) -> Result<(), Fault> {
        if let Some(mut unfinished) = self.unfinished.take() {
            unfinished.absorb(&segment);
            segment = unfinished;
            decoded = guess(decoder, &segment)?;
        }
        self.offset = segment.offset;
        let is_whole = match (segment.mark, decoded) {
            (Mark::Block, Some(decoded)) if !segment.is_last => {
                self.checksum = self.checksum.rotate_left(1) ^ decoded.checksum;
                self.queue.extend(decoded.parts);
                true
            }
            (Mark::Block, _) => false,
            (Mark::FileStart | Mark::StreamEnd, _) => self.cross_boundary(&segment)?,
        };
        if is_whole {
            (self.false_cuts, self.has_ended) = (0, segment.is_last);
            return Ok(());
        }
        if segment.is_last && (self.false_cuts == 0 || segment.mark != Mark::Block) {
            return Err(Fault::Truncated);
        }
        if segment.is_last || self.false_cuts == MOST_FALSE_CUTS || segment.bytes.len() > LONGEST_BLOCK {
            return Err(Fault::corrupt("a block is invalid or has the wrong checksum"));
        }
        self.false_cuts += 1;
        self.unfinished = Some(segment);
        Ok(())
    }

    /// Checks the end of one stream and the header of the next. `false` means that the segment stops short of them.
    fn cross_boundary(&mut self, segment: &Segment) -> Result<bool, Fault> {
        let is_end = segment.mark == Mark::StreamEnd;
        let header = if is_end { (segment.start + MAGIC_BITS + CHECKSUM_BITS).div_ceil(8) } else { 0 };
        if segment.end < header * 8 {
            return Ok(false);
        }
        if is_end && segment.checksum() != Some(self.checksum) {
            return Err(Fault::corrupt("a stream has the wrong checksum"));
        }
        let is_whole = match (&segment.bytes[header..], segment.end - header * 8, segment.is_last) {
            ([], _, true) | ([b'B', b'Z', b'h', b'1'..=b'9'], 32, false) => true,
            (_, ..32, false) | ([b'B'] | [b'B', b'Z'] | [b'B', b'Z', b'h', ..], ..80, true) => false,
            ([b'B', b'Z', b'h', ..], ..) => return Err(Fault::corrupt("a stream does not start with a block")),
            _ => return Err(Fault::Trailing),
        };
        if is_whole {
            self.checksum = 0;
        }
        Ok(is_whole)
    }

    /// Moves up to `size` queued bytes to `out`.
    fn take(&mut self, mut size: usize, out: &mut Vec<u8>) -> Result<(), Fault> {
        while size > 0 {
            if self.taken == self.current.len() {
                let Some(part) = self.queue.pop_front() else { break };
                (self.current, self.taken) = (part.into_bytes()?, 0);
            }
            let count = size.min(self.current.len() - self.taken);
            out.extend_from_slice(&self.current[self.taken..][..count]);
            self.taken += count;
            size -= count;
        }
        Ok(())
    }
}
