//! The rows that go in, out and through each join in one attempt at a plan. They are counted a batch at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::sink::{At, Feed, Sink};
use crate::data::{Frame, Slot};
use crate::error::{Result, Span};
use crate::plan::op::Target;

/// A sum over tasks, from which the latest tasks can be taken out again.
#[derive(Default)]
pub(crate) struct Count {
    total: AtomicU64,
    /// Tasks and their shares. Those in hand at one time have different places, so no worker waits for another.
    recent: Vec<Mutex<(u64, u64)>>,
}

impl Count {
    /// A scan hands out about two tasks for each thread beyond one that fails, and all of those must have a place.
    fn new(total: u64, threads: usize) -> Count {
        Count { total: total.into(), recent: std::iter::repeat_with(Mutex::default).take(4 * threads + 4).collect() }
    }

    pub(super) fn add(&self, task: u64, rows: usize) {
        self.total.fetch_add(rows as u64, Relaxed);
        let Some(place) = (task as usize).checked_rem(self.recent.len()) else { return };
        let (known, share) = &mut *self.recent[place].lock();
        if task > *known {
            (*known, *share) = (task, 0);
        }
        *share += if task == *known { rows as u64 } else { 0 };
    }

    pub(super) fn clear(&self) {
        self.total.store(0, Relaxed);
        self.recent.iter().for_each(|place| *place.lock() = (0, 0));
    }

    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    fn before(&self, task: u64) -> u64 {
        let later = self.recent.iter().map(|place| *place.lock()).filter(|&(known, _)| known >= task);
        self.total() - later.map(|(_, share)| share).sum::<u64>()
    }
}

#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Subject {
    Input(usize),
    Output(Target, Span),
    Assertion(Span),
    Join { step: String, span: Span, has_flags: bool },
}

/// What is counted about one scan, write or join.
#[derive(Default)]
pub(crate) struct Counted {
    /// Of a join, those on the left.
    pub rows: Count,
    /// Of an assertion, those that fail it.
    pub matched: Count,
    pub right_rows: Count,
    pub right_matched: AtomicU64,
    pub is_sorted: AtomicBool,
    pub is_zipped: AtomicBool,
    /// A bit for each row of a lookup table that has been matched, while the run may yet resume with a new table.
    right_bits: Mutex<Vec<u64>>,
    is_complete: AtomicBool,
}

impl Counted {
    /// Takes the flags of some right rows, which will be set no more.
    pub(super) fn add_flags(&self, flags: &[AtomicBool]) {
        self.right_matched.fetch_add(flags.iter().filter(|flag| flag.load(Relaxed)).count() as u64, Relaxed);
    }

    /// Runs `probe` on a lookup table's flags, which start as the attempt that is being resumed left them.
    pub(super) fn with_flags(&self, flags: &[AtomicBool], probe: impl FnOnce() -> Result<()>) -> Result<()> {
        for (flags, bits) in flags.chunks(64).zip(std::mem::take(&mut *self.right_bits.lock())) {
            flags.iter().zip(0..).for_each(|(flag, bit)| flag.store(bits >> bit & 1 == 1, Relaxed));
        }
        let bits = |flags: &[AtomicBool]| flags.iter().rfold(0, |bits, flag| bits << 1 | u64::from(flag.load(Relaxed)));
        probe().map(|()| self.add_flags(flags)).inspect_err(|_| {
            *self.right_bits.lock() = flags.chunks(64).map(bits).collect();
        })
    }
}

/// The rows, those that matched, the right's rows, those that matched, and 1 if the join sorted.
pub(super) type Totals = [u64; 5];

impl Counted {
    fn totals(&self) -> Totals {
        let [rows, matched, right_rows] = [&self.rows, &self.matched, &self.right_rows].map(Count::total);
        [rows, matched, right_rows, self.right_matched.load(Relaxed), self.is_sorted.load(Relaxed).into()]
    }

    fn add(&self, totals: Totals) {
        let sums = [&self.rows.total, &self.matched.total, &self.right_rows.total, &self.right_matched];
        sums.into_iter().zip(totals).for_each(|(sum, more)| _ = sum.fetch_add(more, Relaxed));
        self.is_sorted.fetch_or(totals[4] == 1, Relaxed);
    }
}

/// The counts of the latest attempt that writes, and how many there were before it.
#[derive(Default)]
pub(crate) struct Counts {
    /// In the order in which the engine came to them, which is the same in an attempt that resumes.
    pub subjects: Mutex<Vec<(Subject, Arc<Counted>)>>,
    pub starts: u64,
    pub resumptions: u64,
    /// The task and the byte at which a scan was contradicted.
    pub(super) stopped_at: Mutex<(u64, u64)>,
    resumed: Vec<(Subject, Arc<Counted>)>,
    /// The same for the attempt that this one resumes.
    pub(super) resumed_at: (u64, u64),
}

impl Counts {
    /// The counts for the attempt after this one.
    pub(super) fn next(self, is_resumed: bool) -> Counts {
        Counts {
            starts: self.starts + u64::from(!is_resumed),
            resumptions: self.resumptions + u64::from(is_resumed),
            resumed: if is_resumed { self.subjects.into_inner() } else { Vec::new() },
            resumed_at: self.stopped_at.into_inner(),
            ..Counts::default()
        }
    }

    pub(super) fn totals(&self) -> Vec<(Subject, Totals)> {
        self.subjects.lock().iter().map(|(subject, counted)| (subject.clone(), counted.totals())).collect()
    }

    /// Adds the totals of the processes that have shared one pass. Each reading of an input is counted by itself.
    pub(super) fn add_tasks<'a>(&mut self, tasks: impl Iterator<Item = &'a [(Subject, Totals)]>) {
        let (subjects, mut places) = (self.subjects.get_mut(), Vec::new());
        for (index, (subject, totals)) in tasks.flat_map(|task| task.iter().enumerate()) {
            if index == places.len() {
                let known =
                    subjects.iter().position(|(known, _)| known == subject && !matches!(known, Subject::Input(_)));
                places.push(known.unwrap_or(subjects.len()));
                subjects.extend(known.is_none().then(|| (subject.clone(), Arc::default())));
            }
            subjects[places[index]].1.add(*totals);
        }
    }

    /// The steps of the joins that had rows on both sides and no match.
    pub(super) fn joins_without_matches(&self) -> impl Iterator<Item = String> {
        self.totals().into_iter().filter_map(|found| match found {
            (Subject::Join { step, .. }, [left, 0, right, ..]) if left > 0 && right > 0 => Some(step),
            _ => None,
        })
    }

    /// Runs `work`, which is all that the engine does for `subject`.
    pub(super) fn count(
        &self,
        subject: Subject,
        threads: usize,
        work: impl FnOnce(&Arc<Counted>) -> Result<()>,
    ) -> Result<()> {
        let mut subjects = self.subjects.lock();
        // What was complete, as a join's right side is, is done again from its start.
        let earlier = self.resumed.get(subjects.len());
        let earlier = earlier.filter(|(known, counted)| *known == subject && !counted.is_complete.load(Relaxed));
        let carried = |count: fn(&Counted) -> &Count| {
            Count::new(earlier.map_or(0, |(_, counted)| count(counted).before(self.resumed_at.0)), threads)
        };
        let counted = Arc::new(Counted {
            rows: carried(|counted| &counted.rows),
            matched: carried(|counted| &counted.matched),
            right_bits: Mutex::new(earlier.map(|(_, counted)| counted.right_bits.lock().clone()).unwrap_or_default()),
            ..Counted::default()
        });
        subjects.push((subject, Arc::clone(&counted)));
        drop(subjects);
        work(&counted).map(|()| counted.is_complete.store(true, Relaxed))
    }
}

/// A sink that counts rows and passes them on.
pub(super) struct Counting<'a> {
    count: &'a Count,
    /// Only the rows whose flag is true count.
    only: Option<Slot>,
    next: &'a dyn Sink,
}

impl Count {
    pub(super) fn before_sink<'a>(&'a self, only: Option<Slot>, next: &'a dyn Sink) -> Counting<'a> {
        Counting { count: self, only, next }
    }
}

impl Sink for Counting<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        Box::new(CountingFeed { sink: self, next: self.next.feed() })
    }

    fn next(&self) -> Option<&dyn Sink> {
        Some(self.next)
    }
}

struct CountingFeed<'a> {
    sink: &'a Counting<'a>,
    next: Box<dyn Feed + 'a>,
}

impl Feed for CountingFeed<'_> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        if at.piece.is_none_or(|piece| piece.is_first) {
            let flagged = |flag| frame.get(flag).bools().iter().filter(|&&flag| flag == 1).count();
            self.sink.count.add(at.task, self.sink.only.map_or(frame.len(), flagged));
        }
        self.next.push(frame, at)
    }

    fn next(&mut self) -> Option<&mut dyn Feed> {
        Some(&mut *self.next)
    }
}

#[cfg(test)]
mod tests {
    use super::Count;

    #[test]
    fn tasks_from_a_failed_one_on_are_taken_out_in_whatever_order_they_came() {
        let count = Count::new(1000, 1);
        // Task 13 is late, and its place has gone to task 21.
        for task in (0..13).chain(14..20).chain([22, 21, 21, 13]) {
            count.add(task, 10);
        }
        assert_eq!((count.total(), count.before(20)), (1230, 1200));
    }
}
