//! A sorted run: records end to end, in memory or in a spill file, with an index of its blocks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::frames::{Codec, PADDING};
use super::record::Record;
use crate::data::bytes::{append, append_short, prefetch};
use crate::error::{Result, Signal};
use crate::io::{Discarder, SpillFile};
use crate::resources::{KIB, Reservation, Spill};

/// A spilled run is written in pieces that stay in the cache.
const WRITE_SIZE: usize = 256 * KIB;
/// A block's key is cut to this, unless more is needed to tell it from the record before.
const SHORT_KEY: usize = 64;
/// What ordering a record takes beside its bytes.
pub(super) const ENTRY_SIZE: usize = 16;

pub(super) enum Storage {
    Memory { bytes: Vec<u8>, _reservation: Reservation },
    File { file: Arc<SpillFile>, offset: u64, codec: Option<Codec> },
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct Block {
    /// Offsets into the run's records, into its storage, and into its keys.
    end: u64,
    stored_end: u64,
    key_end: u32,
    /// How long the first record's key is without its tail.
    pub group_length: u32,
    pub records: u32,
    checksum: u32,
}

pub(super) struct Run {
    pub storage: Storage,
    pub blocks: Vec<Block>,
    /// For each block, a key above the records before it and no greater than its first.
    pub keys: Vec<u8>,
    /// The longest key with its tail.
    pub longest: usize,
    /// The size at which a block is ended. A record that is longer has a block to itself.
    pub block_size: usize,
}

impl Run {
    pub fn size(&self) -> u64 {
        self.start(self.blocks.len())
    }

    pub fn start(&self, block: usize) -> u64 {
        block.checked_sub(1).map_or(0, |before| self.blocks[before].end)
    }

    pub fn key(&self, block: usize) -> &[u8] {
        let start = block.checked_sub(1).map_or(0, |before| self.blocks[before].key_end);
        &self.keys[start as usize..self.blocks[block].key_end as usize]
    }

    /// Whether the block is one record whose whole key the index has.
    pub fn is_known(&self, block: usize) -> bool {
        self.blocks[block].records == 1 && self.key(block).len() < SHORT_KEY
    }

    /// The memory that a window needs for this block.
    pub fn weight(&self, block: usize) -> usize {
        (self.blocks[block].end - self.start(block)) as usize + self.blocks[block].records as usize * ENTRY_SIZE
    }

    pub fn index_size(&self) -> usize {
        self.keys.len() + self.blocks.len() * (size_of::<Block>() + 8)
    }

    fn stored_start(&self, block: usize) -> u64 {
        block.checked_sub(1).map_or(0, |before| self.blocks[before].stored_end)
    }

    /// Appends the records of `blocks`.
    pub fn read(&self, blocks: std::ops::Range<usize>, out: &mut Vec<u8>) -> Result<()> {
        let start = self.stored_start(blocks.start);
        let within = |block: usize| (self.stored_start(block) - start) as usize;
        let (file, offset, codec) = match &self.storage {
            Storage::File { file, offset, codec } => (file, offset + start, *codec),
            Storage::Memory { bytes, .. } => {
                out.extend_from_slice(&bytes[start as usize..][..within(blocks.end)]);
                return Ok(());
            }
        };
        let mut frames = Vec::with_capacity(codec.map_or(0, |_| within(blocks.end) + PADDING));
        let stored = if codec.is_some() { &mut frames } else { &mut *out };
        let first = stored.len();
        file.read_into(offset, within(blocks.end), stored).map_err(|error| error.with_signal(Signal::Damaged))?;
        let damaged = || file.damaged().with_signal(Signal::Damaged);
        let checksum = |block: usize| libdeflater::crc32(&stored[first..][within(block)..within(block + 1)]);
        if blocks.into_iter().any(|block| checksum(block) != self.blocks[block].checksum) {
            return Err(damaged());
        }
        codec.map_or(Ok(()), |codec| codec.read_frames(frames, out).ok_or_else(damaged))
    }

    /// Joins neighbouring blocks up to `block_size`, to make the index smaller.
    pub fn coarsen(&mut self, block_size: usize) {
        let (mut blocks, mut keys, mut start) = (Vec::<Block>::new(), Vec::new(), 0);
        for (index, block) in self.blocks.iter().enumerate() {
            match blocks.last_mut().filter(|_| block.end - start <= (block_size + block_size / 2) as u64) {
                Some(open) => {
                    let mut checksum = crc32fast::Hasher::new_with_initial(open.checksum);
                    checksum.combine(&crc32fast::Hasher::new_with_initial_len(
                        block.checksum,
                        block.stored_end - open.stored_end,
                    ));
                    *open = Block {
                        end: block.end,
                        stored_end: block.stored_end,
                        records: open.records + block.records,
                        checksum: checksum.finalize(),
                        ..*open
                    };
                }
                None => {
                    start = self.start(index);
                    keys.extend_from_slice(self.key(index));
                    blocks.push(Block { key_end: keys.len() as u32, ..*block });
                }
            }
        }
        blocks.shrink_to_fit();
        (self.blocks, self.keys, self.block_size) = (blocks, keys, block_size);
    }

    /// Whether its records are known to start alike.
    pub fn is_repetitive(&self) -> bool {
        matches!(self.storage, Storage::File { codec: Some(Codec::Prefixes), .. })
    }

    pub fn into_file(self) -> Option<Arc<SpillFile>> {
        if let Storage::File { file, .. } = self.storage { Some(file) } else { None }
    }

    /// Gives back the space before `block` but for the first `freed` bytes, if that is worth a call. Tells how much.
    pub fn free_before(&self, block: usize, freed: u64, discarder: &Discarder) -> u64 {
        let Storage::File { file, offset, .. } = &self.storage else { return 0 };
        let end = (offset + self.stored_start(block)) / WRITE_SIZE as u64 * WRITE_SIZE as u64;
        let length = end.saturating_sub(offset + freed);
        if length >= 4 * WRITE_SIZE as u64 && discarder.accepts(file, offset + freed, length) { length } else { 0 }
    }

    /// Gives the run's space back, though other runs keep its file open.
    pub fn discard(self) {
        if let Storage::File { file, offset, .. } = &self.storage {
            file.discard(*offset, self.stored_start(self.blocks.len()));
        }
    }
}

/// Writes one run, whose storage has room for all of it.
pub(super) struct RunWriter {
    run: Run,
    /// What is not yet in the file, or the whole of a run in memory.
    pending: Vec<u8>,
    written: u64,
    write_time: Duration,
    compressed: Vec<u8>,
    /// Where the open block starts in `pending`.
    block_start: usize,
    /// The key and tail of the last record before it.
    last_key: Vec<u8>,
}

impl RunWriter {
    pub fn new(mut storage: Storage, block_size: usize, longest: usize) -> RunWriter {
        let pending = match &mut storage {
            Storage::Memory { bytes, .. } => std::mem::take(bytes),
            Storage::File { .. } => Vec::with_capacity(WRITE_SIZE + 2 * block_size),
        };
        let run = Run { storage, blocks: Vec::new(), keys: Vec::new(), longest, block_size };
        RunWriter {
            run,
            pending,
            written: 0,
            write_time: Duration::ZERO,
            compressed: Vec::new(),
            block_start: 0,
            last_key: Vec::new(),
        }
    }

    /// Appends the records at these offsets, which are in order.
    pub fn write(&mut self, bytes: &[u8], offsets: &[u64]) -> Result<()> {
        // The records are not in the cache, so no more is read of each than most of them need.
        match bytes.len() / offsets.len().max(1) {
            ..28 => self.write_by::<32>(bytes, offsets),
            28..44 => self.write_by::<48>(bytes, offsets),
            44..60 => self.write_by::<64>(bytes, offsets),
            60..88 => self.write_by::<96>(bytes, offsets),
            _ => self.write_by::<128>(bytes, offsets),
        }
    }

    fn write_by<const REACH: usize>(&mut self, bytes: &[u8], mut offsets: &[u64]) -> Result<()> {
        while let Some(&first) = offsets.first() {
            let (limit, mut count) = (self.pending.len() + self.run.block_size, 0);
            for (index, &offset) in offsets.iter().enumerate() {
                if let Some(&ahead) = offsets.get(index + 24) {
                    prefetch(bytes, ahead as usize);
                    prefetch(bytes, ahead as usize + REACH / 2);
                    prefetch(bytes, ahead as usize + REACH - 1);
                }
                let end = Record::at(bytes, offset as usize).end;
                if count > 0 && self.pending.len() + (end - offset as usize) > limit {
                    break;
                }
                if !append_short::<REACH>(&mut self.pending, bytes, offset as usize, end) {
                    append(&mut self.pending, bytes, offset as usize, end);
                }
                count += 1;
            }
            self.end_block(bytes, Record::at(bytes, first as usize), count)?;
            self.last_key.clear();
            self.last_key.extend_from_slice(Record::at(bytes, offsets[count - 1] as usize).sort_key(bytes));
            offsets = &offsets[count..];
        }
        Ok(())
    }

    fn end_block(&mut self, bytes: &[u8], first: Record, records: usize) -> Result<()> {
        let key = first.sort_key(bytes);
        let shared = key.iter().zip(&self.last_key).take_while(|(own, last)| own == last).count();
        self.run.keys.extend_from_slice(&key[..key.len().min(SHORT_KEY.max(shared + 1))]);
        let is_spilled = matches!(self.run.storage, Storage::File { .. });
        let length = self.pending.len() - self.block_start;
        if let Storage::File { codec: Some(codec), .. } = self.run.storage {
            codec.make_frame(&mut self.pending, self.block_start, records, &mut self.compressed);
        }
        self.run.blocks.push(Block {
            end: self.run.size() + length as u64,
            stored_end: self.written + self.pending.len() as u64,
            key_end: self.run.keys.len() as u32,
            group_length: (first.tail - first.key) as u32,
            records: records as u32,
            checksum: if is_spilled { libdeflater::crc32(&self.pending[self.block_start..]) } else { 0 },
        });
        // Whole pages spare the kernel from zeroing and rewriting part of one.
        self.flush(WRITE_SIZE)?;
        self.block_start = self.pending.len();
        Ok(())
    }

    /// Writes what is pending up to the last multiple of `unit` in the file.
    fn flush(&mut self, unit: usize) -> Result<()> {
        let Storage::File { file, offset, .. } = &self.run.storage else { return Ok(()) };
        let start = offset + self.written;
        let count = ((start + self.pending.len() as u64) / unit as u64 * unit as u64).saturating_sub(start) as usize;
        if count > 0 {
            let began = Instant::now();
            file.write_at(&self.pending[..count], start)?;
            self.write_time += began.elapsed();
            self.pending.drain(..count);
            self.written += count as u64;
        }
        Ok(())
    }

    pub fn finish(mut self, spill: &Spill) -> Result<Run> {
        self.flush(1)?;
        spill.has_written(self.written, self.write_time);
        if let Storage::Memory { bytes, .. } = &mut self.run.storage {
            *bytes = self.pending;
        }
        self.run.blocks.shrink_to_fit();
        self.run.keys.shrink_to_fit();
        Ok(self.run)
    }
}
