//! Numbers distinct byte strings in order of first appearance.
//!
//! Open addressing, with each key's number beside its bytes. A batch is looked up in stages, so that the cache misses
//! of its rows overlap; a general hash table makes each row wait for its own.

use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;

use super::bytes::{equal, prefetch, word};
use super::column::NO_ROW;
use super::texts::{Range, Texts};
use crate::resources::large_buffer;

/// A key's number and its length, before its bytes.
const HEADER: usize = 8;
/// How many rows ahead memory is asked for.
const AHEAD: usize = 12;

#[derive(Default)]
pub(crate) struct KeyTable {
    /// The upper half of the hash, and one more than the key's place in the arena. Zero is a free slot.
    slots: Vec<u64>,
    arena: Vec<u8>,
    starts: Vec<u32>,
    hasher: foldhash::fast::RandomState,
}

impl KeyTable {
    /// What a key takes beside its own bytes: two slots, its header and its start.
    pub const PER_KEY: usize = 2 * size_of::<u64>() + HEADER + size_of::<u32>();

    /// With room for `count` keys of `size` bytes in all.
    pub fn with_capacity(count: usize, size: usize) -> KeyTable {
        let mut table = KeyTable { arena: large_buffer(size + count * HEADER + 128), ..KeyTable::default() };
        table.move_to(2 * count);
        table
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn size(&self) -> usize {
        self.slots.len() * 8 + self.arena.len() + self.starts.len() * 4
    }

    pub fn key(&self, number: usize) -> &[u8] {
        let start = self.starts[number] as usize;
        &self.arena[start + HEADER..][..(word(&self.arena, start) >> 32) as usize]
    }

    #[inline(always)]
    fn hash(&self, key: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        (hasher.finish() >> 32) as u32
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn after(&self, slot: usize) -> usize {
        if slot + 1 == self.slots.len() { 0 } else { slot + 1 }
    }

    /// The key's number, or else the free slot where it belongs.
    #[inline(always)]
    fn probe(&self, hash: u32, bytes: &[u8], key: Range) -> Result<u32, usize> {
        let mut at = self.home(hash);
        while let Some(&slot) = self.slots.get(at).filter(|&&slot| slot != 0) {
            if (slot >> 32) as u32 == hash {
                let start = slot as u32 as usize - 1;
                let header = word(&self.arena, start);
                if (header >> 32) as usize == key.length()
                    && equal(&self.arena, start + HEADER, bytes, key.start as usize, key.length())
                {
                    return Ok(header as u32);
                }
            }
            at = self.after(at);
        }
        Err(at)
    }

    /// Makes room for `more` keys, with at least half of the slots free.
    fn reserve(&mut self, more: usize) {
        let wanted = 2 * (self.len() + more);
        if wanted > self.slots.len() {
            self.move_to(wanted.next_power_of_two());
        }
    }

    /// Gives up the slots that were meant for many more keys, so that the rest stay in the cache.
    pub fn shrink(&mut self) {
        if 16 * self.len() < self.slots.len() {
            self.move_to(4 * self.len());
        }
    }

    fn move_to(&mut self, slots: usize) {
        let old = std::mem::replace(&mut self.slots, large_buffer(slots));
        self.slots.resize(slots, 0);
        for slot in old.into_iter().filter(|&slot| slot != 0) {
            let mut at = self.home((slot >> 32) as u32);
            while self.slots[at] != 0 {
                at = self.after(at);
            }
            self.slots[at] = slot;
        }
    }

    #[inline(always)]
    fn insert_hashed(&mut self, hash: u32, bytes: &[u8], key: Range) -> u32 {
        self.probe(hash, bytes, key).unwrap_or_else(|free| {
            let (number, start) = (self.len() as u32, self.arena.len() as u32);
            self.slots[free] = u64::from(hash) << 32 | u64::from(start + 1);
            self.arena.extend_from_slice(&((key.length() as u64) << 32 | u64::from(number)).to_le_bytes());
            key.append_to(bytes, &mut self.arena);
            self.starts.push(start);
            number
        })
    }

    /// The key's number, which is the count before if it is new.
    pub fn insert(&mut self, key: &[u8]) -> u32 {
        self.reserve(1);
        self.insert_hashed(self.hash(key), key, Range::new(0, key.len()))
    }

    fn hashes(&self, keys: &Texts) -> Vec<u32> {
        keys.iter().map(|key| self.hash(key.unwrap_or_default())).collect()
    }

    #[inline(always)]
    fn look_ahead(&self, hashes: &[u32], row: usize) {
        if let Some(&[near, .., far]) = hashes.get(row + AHEAD..=row + 2 * AHEAD) {
            prefetch(&self.slots, self.home(far));
            prefetch(&self.slots, self.home(far) + 2);
            // A key that is not at home is most often next door.
            let [home, next] = [0, 1].map(|step| self.slots.get(self.home(near) + step).copied().unwrap_or(0));
            let is_its = |slot: u64| (slot >> 32) as u32 == near;
            let start = select_unpredictable(is_its(home), home, select_unpredictable(is_its(next), next, 1));
            let start = start as u32 as usize;
            prefetch(&self.arena, start.saturating_sub(1));
            prefetch(&self.arena, start + HEADER + 30);
        }
    }

    /// [`KeyTable::insert`] of each key. None is missing.
    pub fn insert_all(&mut self, keys: &Texts) -> Vec<u32> {
        self.reserve(keys.len());
        let mut numbers = self.hashes(keys);
        for (row, &key) in keys.ranges.iter().enumerate() {
            self.look_ahead(&numbers, row);
            numbers[row] = self.insert_hashed(numbers[row], &keys.bytes, key);
        }
        numbers
    }

    /// Each key's number, or [`NO_ROW`] if it is missing or not in the table.
    pub fn find_all(&self, keys: &Texts) -> Vec<u32> {
        let mut numbers = self.hashes(keys);
        for (row, &key) in keys.ranges.iter().enumerate() {
            self.look_ahead(&numbers, row);
            numbers[row] =
                if key.is_missing() { NO_ROW } else { self.probe(numbers[row], &keys.bytes, key).unwrap_or(NO_ROW) };
        }
        numbers
    }
}
