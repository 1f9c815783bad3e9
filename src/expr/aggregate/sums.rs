//! The aggregates whose state has a fixed size: counts, sums, means and spreads.

use super::exact::{ExactSum, SPARE_BINS};
use super::moments::IntMoments;
use super::{Accumulator, Update, look_ahead};
use crate::data::bytes::{put_varint, take_array, take_varint};
use crate::data::{Column, MISSING_INT, Slot};
use crate::error::{Error, Result};
use crate::expr::try_each;

pub(super) trait State: Clone + Default + Send + 'static {
    fn export(&self, out: &mut Vec<u8>);
    fn merge(&mut self, bytes: &[u8], at: &mut usize);
}

struct Fixed<S, U, F> {
    states: Vec<S>,
    update: U,
    finish: F,
}

fn fixed<S: State>(
    update: impl Fn(&mut [S], Update) + Send + 'static,
    finish: impl Fn(&[S]) -> Result<Column> + Send + 'static,
) -> Box<dyn Accumulator> {
    Box::new(Fixed { states: Vec::new(), update, finish })
}

impl<S: State, U: Fn(&mut [S], Update) + Send, F: Fn(&[S]) -> Result<Column> + Send> Accumulator for Fixed<S, U, F> {
    fn resize(&mut self, count: usize) {
        self.states.resize(count, S::default());
    }

    fn update(&mut self, update: Update) {
        (self.update)(&mut self.states, update);
    }

    fn export(&self, group: usize, out: &mut Vec<u8>) {
        self.states[group].export(out);
    }

    fn merge(&mut self, group: usize, bytes: &[u8], at: &mut usize) {
        self.states[group].merge(bytes, at);
    }

    fn finish(self: Box<Self>) -> Result<Column> {
        (self.finish)(&self.states)
    }

    fn size(&self) -> usize {
        size_of_val(self.states.as_slice())
    }
}

/// Calls `add` with each row's state and value.
#[inline(always)]
fn each<S, T: Copy>(states: &mut [S], groups: &[u32], values: &[T], add: impl Fn(&mut S, T)) {
    for (row, (&group, &value)) in groups.iter().zip(values).enumerate() {
        look_ahead(states, groups, row);
        if let Some(state) = states.get_mut(group as usize) {
            add(state, value);
        }
    }
}

impl State for i64 {
    fn export(&self, out: &mut Vec<u8>) {
        put_varint(out, *self as u64);
    }

    fn merge(&mut self, bytes: &[u8], at: &mut usize) {
        *self += take_varint(bytes, at) as i64;
    }
}

pub(super) fn count(flag: Option<Slot>) -> Box<dyn Accumulator> {
    let update = move |counts: &mut [i64], update: Update| match flag {
        Some(flag) => {
            each(counts, update.groups, &update.frame.get(flag).bools(), |count, flag| *count += i64::from(flag == 1))
        }
        None => each(counts, update.groups, update.groups, |count, _| *count += 1),
    };
    fixed(update, |counts| Ok(counts.to_vec().into()))
}

/// The sum, and whether there was any value.
impl State for (i128, bool) {
    fn export(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.0 << 1 | i128::from(self.1)).to_le_bytes());
    }

    fn merge(&mut self, bytes: &[u8], at: &mut usize) {
        let other = i128::from_le_bytes(take_array(bytes, at));
        *self = (self.0 + (other >> 1), self.1 || other & 1 == 1);
    }
}

fn adding_ints<S>(ints: Slot, add: impl Fn(&mut S, i64)) -> impl Fn(&mut [S], Update) {
    move |states: &mut [S], update: Update| {
        each(states, update.groups, &update.frame.get(ints).ints(), |state, value| {
            if value != MISSING_INT {
                add(state, value);
            }
        });
    }
}

pub(super) fn sum_ints(ints: Slot, label: String) -> Box<dyn Accumulator> {
    let update = adding_ints(ints, |sum: &mut (i128, bool), value| *sum = (sum.0 + i128::from(value), true));
    fixed(update, move |sums| {
        let overflow = |group| {
            Error::data(format!("the sum of {label} overflows an int")).in_row(group).hint("sum `float(…)` of it")
        };
        let sums = try_each(sums.len(), |group| match sums[group] {
            (sum, true) => i64::try_from(sum).ok().filter(|&sum| sum != MISSING_INT).ok_or_else(|| overflow(group)),
            (_, false) => Ok(MISSING_INT),
        });
        Ok(sums?.into())
    })
}

impl<const N: usize> State for [ExactSum; N]
where
    Self: Default,
{
    fn export(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|sum| sum.export(out));
    }

    fn merge(&mut self, bytes: &[u8], at: &mut usize) {
        self.iter_mut().for_each(|sum| sum.merge(bytes, at));
    }
}

fn of_floats<S: State>(
    floats: Slot,
    add: impl Fn(&mut S, f64) + Send + 'static,
    result: impl Fn(&S) -> f64 + Send + 'static,
) -> Box<dyn Accumulator> {
    let update = move |states: &mut [S], update: Update| {
        each(states, update.groups, &update.frame.get(floats).floats(), |state, value| {
            if !value.is_nan() {
                add(state, value);
            }
        });
    };
    fixed(update, move |states| Ok(states.iter().map(&result).collect::<Vec<f64>>().into()))
}

pub(super) fn sum(floats: Slot, is_mean: bool) -> Box<dyn Accumulator> {
    let result = move |[sum]: &[ExactSum; 1]| match sum.count {
        0 => f64::NAN,
        count if is_mean => match sum.value() {
            total if total.is_finite() => total / count as f64,
            _ => libm::scalbn(sum.shifted(-1).value() / count as f64, 64),
        },
        _ => sum.value(),
    };
    of_floats(floats, |[sum]: &mut [ExactSum; 1], value| sum.add(value), result)
}

/// A product and its rounding error.
fn product(left: f64, right: f64) -> (f64, f64) {
    let rounded = left * right;
    (rounded, if rounded.is_finite() { left.mul_add(right, -rounded) } else { 0.0 })
}

/// The square of a very large or very small value is no float, so it is made at another scale.
#[inline(always)]
fn add_square(squares: &mut ExactSum, value: f64) {
    let (value, bins) = match value.abs() {
        0.0 => return,
        ..1e-120 => (libm::scalbn(value, 32 * SPARE_BINS), -SPARE_BINS),
        1e120.. => (libm::scalbn(value, -32 * SPARE_BINS), SPARE_BINS),
        _ => (value, 0),
    };
    let (square, error) = product(value, value);
    squares.add_shifted(square, bins);
    squares.add_shifted(error, bins);
}

/// The variance of `count` values whose `n Σx² − (Σx)²` is `scatter`, or its root.
fn dispersion(scatter: f64, count: f64, is_sample: bool, is_root: bool) -> f64 {
    let variance = scatter / (count * (count - f64::from(u8::from(is_sample))));
    if is_root { variance.sqrt() } else { variance }
}

/// `n Σx² − (Σx)²` loses most of its digits, so both sums are kept to twice a float's precision.
pub(super) fn spread(floats: Slot, is_sample: bool, is_root: bool) -> Box<dyn Accumulator> {
    let add = |[sum, squares]: &mut [ExactSum; 2], value: f64| {
        sum.add(value);
        add_square(squares, value);
    };
    let result = move |[sum, squares]: &[ExactSum; 2]| {
        let (count, bins) = (sum.count as f64, squares.magnitude() / 2);
        let ((sum, sum_rest), (squares, squares_rest)) = (sum.shifted(-bins).pair(), squares.shifted(-2 * bins).pair());
        let ((scaled, scaled_error), (squared, squared_error)) = (product(count, squares), product(sum, sum));
        let small = (scaled_error - squared_error) + (count * squares_rest - 2.0 * sum * sum_rest);
        let difference = (scaled - squared) + small;
        // Below this it is the rounding of the pairs, and the values are all the same.
        let difference = if difference < scaled * 1e-31 { 0.0 } else { difference };
        libm::scalbn(dispersion(difference, count, is_sample, is_root), bins * if is_root { 64 } else { 128 })
    };
    of_floats(floats, add, result)
}

pub(super) fn spread_of_ints(ints: Slot, is_sample: bool, is_root: bool) -> Box<dyn Accumulator> {
    let result = move |moments: &IntMoments| dispersion(moments.scatter(), moments.count as f64, is_sample, is_root);
    fixed(adding_ints(ints, IntMoments::add), move |states| Ok(states.iter().map(result).collect::<Vec<f64>>().into()))
}
