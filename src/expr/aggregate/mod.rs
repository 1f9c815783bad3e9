//! Accumulators: the state of one aggregate for many groups.
//!
//! None depends on how the rows were split among workers or on the order in which the parts are merged. Sums are
//! exact, and whatever goes by input order is told each row's position.

mod collect;
mod distinct;
mod exact;
mod grouped;
mod moments;
mod overflow;
mod pick;
mod quantile;
mod selection;
mod sums;
#[cfg(test)]
mod tests;

pub(crate) use overflow::Overflow;
use overflow::Spillable;

use crate::data::bytes::prefetch;
use crate::data::{Column, Frame, Slot};
use crate::error::Result;

#[derive(Debug, Clone)]
pub(crate) enum Function {
    /// The rows whose flag is true, or all.
    Count(Option<Slot>),
    /// With what a message calls the values.
    SumInts(Slot, String),
    Sum(Slot),
    Mean(Slot),
    /// The variance, or its root.
    Spread {
        numbers: Slot,
        are_ints: bool,
        is_sample: bool,
        is_root: bool,
    },
    Quantile(Slot, f64),
    /// Of binary keys.
    CountDistinct(Slot),
    /// One of the texts that are present.
    Pick {
        value: Slot,
        rank: Rank,
    },
    /// The texts that are present, in the slot `item` of a list. With a `key`, the first of each.
    List {
        value: Slot,
        key: Option<Slot>,
        item: Slot,
    },
}

/// Which value is picked. Of equal ones, the first.
#[derive(Debug, Clone)]
pub(crate) enum Rank {
    First,
    Last,
    /// A second is an error, with what the message calls the values.
    Only(String),
    Int {
        ints: Slot,
        is_max: bool,
    },
    /// If the values spell these floats, they settle ties exactly.
    Float {
        floats: Slot,
        is_spelled: bool,
        is_max: bool,
    },
    Key {
        keys: Slot,
        is_max: bool,
    },
}

impl Function {
    pub fn inputs(&self) -> Vec<Slot> {
        match self {
            Function::Count(flag) => flag.iter().copied().collect(),
            Function::SumInts(slot, _)
            | Function::Sum(slot)
            | Function::Mean(slot)
            | Function::Spread { numbers: slot, .. }
            | Function::Quantile(slot, _)
            | Function::CountDistinct(slot)
            | Function::Pick { value: slot, rank: Rank::First | Rank::Last | Rank::Only(_) } => vec![*slot],
            Function::Pick {
                value,
                rank: Rank::Int { ints: by, .. } | Rank::Float { floats: by, .. } | Rank::Key { keys: by, .. },
            } => {
                vec![*value, *by]
            }
            Function::List { value, key, .. } => std::iter::once(*value).chain(*key).collect(),
        }
    }

    pub fn accumulator(&self) -> Box<dyn Accumulator> {
        match self.clone() {
            Function::Count(flag) => sums::count(flag),
            Function::SumInts(ints, label) => sums::sum_ints(ints, label),
            Function::Sum(floats) => sums::sum(floats, false),
            Function::Mean(floats) => sums::sum(floats, true),
            Function::Spread { numbers, are_ints, is_sample, is_root } => {
                (if are_ints { sums::spread_of_ints } else { sums::spread })(numbers, is_sample, is_root)
            }
            Function::Quantile(floats, share) => Box::new(quantile::Quantile::new(floats, share)),
            Function::CountDistinct(key) => Box::new(distinct::Distinct::new(key)),
            Function::Pick { value, rank } => Box::new(pick::Pick::new(value, rank)),
            Function::List { value, key, item } => Box::new(collect::Collect::new(value, key, item)),
        }
    }
}

/// A batch on its way into accumulators.
#[derive(Clone, Copy)]
pub(crate) struct Update<'a> {
    pub frame: &'a Frame,
    /// Each row's group. A row whose group does not exist is passed over.
    pub groups: &'a [u32],
    /// Each row's place in the input. Rows with the same one come through one worker, in their order.
    pub positions: &'a [u64],
    /// Rises each time that worker starts on new accumulators.
    pub generation: u32,
}

/// Orders rows as the input did. Where two are equal, the one that came to the accumulator first is earlier.
type Place = (u64, u32);

impl Update<'_> {
    #[inline(always)]
    fn place(&self, row: usize) -> Place {
        (self.positions[row], self.generation)
    }
}

/// Asks for the state of a later row, since the states of thousands of groups do not stay in the cache.
#[inline(always)]
fn look_ahead<S>(states: &[S], groups: &[u32], row: usize) {
    if let Some(&group) = groups.get(row + 24) {
        prefetch(states, group as usize);
    }
}

pub(crate) trait Accumulator: Send {
    /// Makes the number of groups `count`, which is no fewer than before.
    fn resize(&mut self, count: usize);
    fn update(&mut self, update: Update);
    /// Appends one group's state.
    fn export(&self, group: usize, out: &mut Vec<u8>);
    /// Takes in the exported state at `bytes[*at..]`, and moves `at` past it.
    fn merge(&mut self, group: usize, bytes: &[u8], at: &mut usize);
    /// Each group's result. An error's row is the group.
    fn finish(self: Box<Self>) -> Result<Column>;
    /// The bytes in use.
    fn size(&self) -> usize;
    fn spillable(&mut self) -> Option<Spillable<'_>> {
        None
    }
}

/// The aggregate of each of `count` groups of a frame that is whole and in order.
pub(crate) fn over(function: &Function, frame: &Frame, groups: &[u32], count: usize) -> Result<Column> {
    let mut accumulator = function.accumulator();
    accumulator.resize(count);
    accumulator.update(Update { frame, groups, positions: &vec![0; frame.len()], generation: 0 });
    accumulator.finish()
}
