//! The join of a left side that comes in key order: it streams past the sorted right, a window at a time.
//!
//! Memory: two windows for each worker, each a small part of `work`.

use std::cmp::Ordering;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::matching::{Matching, Right};
use super::{Side, Tally};
use crate::data::bytes::{first_bytes, word};
use crate::data::{Frame, NO_ROW, Range, Slot, Texts};
use crate::error::Result;
use crate::exec::nested::Sides;
use crate::exec::sink::{At, Feed, Sink};
use crate::plan::op::Join;
use crate::sort::{Sorted, Window};

/// The right rows of one window, and their keys in order.
struct Table {
    keys: Texts,
    right: Right,
}

struct Part<'a> {
    window: Window<'a>,
    /// Its table, for as long as a worker holds it.
    table: Mutex<Weak<Table>>,
    flags: OnceLock<Vec<AtomicBool>>,
}

pub(super) struct Zipping<'a> {
    join: &'a Join,
    /// The slot of the left's keys.
    key: Slot,
    sorted: &'a Sorted,
    parts: Vec<Part<'a>>,
    /// The part that each worker has come to, if none can go back. With other keys only the speed depends on their order.
    places: Option<Vec<AtomicUsize>>,
    feeds: AtomicUsize,
    tally: &'a Tally,
    sides: Sides<'a>,
    next: &'a dyn Sink,
}

impl<'a> Zipping<'a> {
    pub fn by_keys(
        join: &'a Join,
        sorted: &'a Sorted,
        windows: Vec<Window<'a>>,
        tally: &'a Tally,
        next: &'a dyn Sink,
    ) -> Self {
        let parts = windows.into_iter().map(|window| Part { window, table: Mutex::default(), flags: OnceLock::new() });
        let (key, feeds, sides) = (join.keyed.key, AtomicUsize::new(0), Sides::default());
        Zipping { join, key, sorted, parts: parts.collect(), places: None, feeds, tally, sides, next }
    }

    /// `sorted` has each left row's matches under its id, which the left has in the slot of the right's key.
    pub fn by_ids(
        join: &'a Join,
        sorted: &'a Sorted,
        windows: Vec<Window<'a>>,
        tally: &'a Tally,
        next: &'a dyn Sink,
    ) -> Self {
        let places = Some(std::iter::repeat_with(AtomicUsize::default).take(sorted.readers).collect());
        Zipping { key: join.right_key, places, ..Zipping::by_keys(join, sorted, windows, tally, next) }
    }

    pub fn count_matched(&self) {
        self.parts.iter().filter_map(|part| part.flags.get()).for_each(|flags| self.tally.counted.add_flags(flags));
    }

    fn table(&self, part: &Part, known: &mut Weak<Table>) -> Result<Arc<Table>> {
        if let Some(table) = known.upgrade() {
            return Ok(table);
        }
        if let Some(oldest) = self.places.iter().flatten().map(|place| place.load(Relaxed)).min() {
            self.sorted.free_before_window(&self.parts[oldest].window);
        }
        let table = Arc::new(self.sorted.read_window(&part.window, |batch| {
            let rows = self.join.right_layout.unpack(batch.bytes, batch.payloads.clone());
            Ok(Table { keys: batch.group_keys(), right: Right::new(self.join, rows, batch.starts.clone()) })
        })?);
        *known = Arc::downgrade(&table);
        Ok(table)
    }
}

impl Table {
    /// Each key's number, or [`NO_ROW`]. It is quick if they rise.
    fn find_all(&self, keys: &Texts) -> Vec<u32> {
        let (known, own) = (self.keys.ranges.as_slice(), self.keys.bytes.as_slice());
        let start =
            |bytes: &[u8], key: Range| (word(bytes, key.start as usize) & first_bytes(key.length())).swap_bytes();
        let (mut numbers, mut at) = (vec![NO_ROW; keys.len()], 0);
        for (number, &key) in numbers.iter_mut().zip(keys.ranges.iter()).filter(|(_, key)| !key.is_missing()) {
            let wanted = start(&keys.bytes, key);
            let compare = |other: &Range| match start(own, *other).cmp(&wanted) {
                Ordering::Equal if key.length() > 8 => other.of(own).cmp(&key.of(&keys.bytes)),
                order => order,
            };
            let is_before = |at: usize| known.get(at).is_some_and(|other| compare(other).is_lt());
            at += usize::from(is_before(at));
            if known.get(at).is_none_or(|other| compare(other).is_ne())
                && (is_before(at) || at > 0 && !is_before(at - 1))
            {
                at = known.partition_point(|other| compare(other).is_lt());
            }
            *number = if known.get(at).is_some_and(|other| compare(other).is_eq()) { at as u32 } else { NO_ROW };
        }
        numbers
    }
}

impl Sink for Zipping<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        let place = self.places.as_ref().and_then(|places| places.get(self.feeds.fetch_add(1, Relaxed)));
        Box::new(ZippingFeed { zipping: self, place, current: None, ahead: None, next: self.next.feed() })
    }

    fn next(&self) -> Option<&dyn Sink> {
        Some(self.next)
    }

    fn cancel_from(&self, _: u64) {
        self.tally.was_cut_short.store(true, Relaxed);
    }
}

struct ZippingFeed<'a> {
    zipping: &'a Zipping<'a>,
    place: Option<&'a AtomicUsize>,
    current: Option<Arc<Table>>,
    ahead: Option<Arc<Table>>,
    next: Box<dyn Feed + 'a>,
}

impl ZippingFeed<'_> {
    fn table(&mut self, number: usize) -> Result<Arc<Table>> {
        let (zipping, part) = (self.zipping, &self.zipping.parts[number]);
        self.place.inspect(|place| place.store(number, Relaxed));
        // While another worker loads this part, there is time to load a later one.
        if part.table.is_locked() {
            let later = zipping.parts[number + 1..].iter().take(zipping.sorted.readers - 1);
            let mut unloaded = later.filter_map(|part| Some((part, part.table.try_lock()?)));
            if let Some((part, mut known)) = unloaded.find(|(_, known)| known.strong_count() == 0) {
                self.ahead = Some(zipping.table(part, &mut known)?);
            }
        }
        let table = zipping.table(part, &mut part.table.lock())?;
        Ok(Arc::clone(self.current.insert(table)))
    }
}

impl Feed for ZippingFeed<'_> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        let Zipping { join, key, parts, places, tally, sides, .. } = self.zipping;
        tally.see(Side::Left, join, &frame, at);
        let (keys, mut start) = (frame.get(*key).texts(), 0);
        while start < frame.len() {
            // A row with no key matches nothing in whichever part it is tried.
            let first = (start..frame.len()).find_map(|row| keys.get(row)).unwrap_or_default();
            let number = parts.partition_point(|part| part.window.ends_before(first));
            let is_outside = |&row: &usize| keys.get(row).is_some_and(|key| !parts[number].window.holds(key));
            let is_all = places.is_some() && !is_outside(&(frame.len() - 1));
            let end = (start..frame.len()).take_while(|_| !is_all).find(is_outside).unwrap_or(frame.len());

            let (table, rows) = (self.table(number)?, frame.slice(start..end));
            let flagged = if places.is_some() { 0 } else { table.right.rows.len() };
            let flags = parts[number].flags.get_or_init(|| Right::flags(join, flagged));
            let groups = table.find_all(&rows.get(*key).texts());
            let mut matching = Matching::new(join, rows, None, sides);
            let mut emit = |rows, is_last| self.next.push(rows, at.part(is_last && end == frame.len()));
            let met = matching.meet(&table.right, flags, &groups, true, &mut emit);
            tally.add_matched(at, matching.matched());
            met?;
            start = end;
        }
        Ok(())
    }

    fn next(&mut self) -> Option<&mut dyn Feed> {
        Some(&mut *self.next)
    }
}
