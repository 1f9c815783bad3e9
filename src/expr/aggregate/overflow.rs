//! The values for which the accumulators of one large group have no memory.
//!
//! All put theirs in one place, so that neither descriptors nor indexes grow with the number of aggregates.

use std::sync::Arc;

use super::Accumulator;
use super::distinct::Distinct;
use super::quantile::Quantile;
use super::selection::Ranks;
use crate::error::Result;
use crate::resources::Resources;
use crate::sort::GroupedValues;

/// An accumulator that can do without its values until the end.
pub(crate) enum Spillable<'a> {
    Distinct(&'a mut Distinct),
    Quantile(&'a mut Quantile),
}

fn spillable(accumulators: &mut [Box<dyn Accumulator>]) -> (Vec<&mut Distinct>, Vec<&mut Quantile>) {
    let (mut distincts, mut quantiles) = (Vec::new(), Vec::new());
    for state in accumulators.iter_mut().filter_map(|state| state.spillable()) {
        match state {
            Spillable::Distinct(state) => distincts.push(state),
            Spillable::Quantile(state) => quantiles.push(state),
        }
    }
    (distincts, quantiles)
}

pub(crate) struct Overflow {
    /// The groups of each accumulator. Here those of all accumulators of a kind are numbered in turn.
    width: usize,
    keys: GroupedValues,
    ranks: Ranks,
}

impl Overflow {
    pub fn new(resources: &Arc<Resources>, width: usize) -> Overflow {
        Overflow { width, keys: GroupedValues::new(resources), ranks: Ranks::new(resources) }
    }

    /// The bytes in use by the accumulators from which it would take.
    pub fn takeable(accumulators: &mut [Box<dyn Accumulator>]) -> usize {
        accumulators.iter_mut().filter_map(|state| state.spillable().is_some().then(|| state.size())).sum()
    }

    /// After this the accumulators are only updated, merged into, and given to [`Overflow::settle`].
    pub fn take(&mut self, accumulators: &mut [Box<dyn Accumulator>]) -> Result<()> {
        let ((mut distincts, mut quantiles), firsts) = (spillable(accumulators), (0u32..).step_by(self.width));
        let keys = distincts.iter_mut().zip(firsts.clone());
        self.keys.add(keys.flat_map(|(state, first)| state.pairs().map(move |(group, key)| (first + group, key))))?;
        distincts.iter_mut().for_each(|state| state.forget_keys());
        let values = quantiles.iter_mut().map(|state| state.values.drain(..)).zip(firsts);
        self.ranks.add(values.flat_map(|(values, first)| values.map(move |(rank, group)| (rank, first + group))))
    }

    /// Gives the accumulators what they need to finish.
    pub fn settle(mut self, accumulators: &mut [Box<dyn Accumulator>]) -> Result<()> {
        self.take(accumulators)?;
        let (distincts, quantiles) = spillable(accumulators);
        let mut counts = vec![0; distincts.len() * self.width];
        self.keys.for_each_distinct(|group| counts[group] += 1)?;
        distincts.into_iter().zip(counts.chunks(self.width)).for_each(|(state, own)| state.counts = Some(own.to_vec()));
        let found = self.ranks.select(quantiles.iter().flat_map(|state| state.places()))?;
        quantiles.into_iter().zip(found.chunks(self.width)).for_each(|(state, own)| state.found = Some(own.to_vec()));
        Ok(())
    }
}
