//! The exact sums from which the spread of ints follows. As floats, large ints lose the digits in which they differ.

use super::sums::State;
use crate::data::bytes::{put_varint, take_array, take_varint};

const TWO_TO_128: f64 = u128::MAX as f64;

#[derive(Clone, Default)]
pub(super) struct IntMoments {
    pub count: u64,
    sum: i128,
    /// The sum of the squares, and how often it has wrapped.
    squares: u128,
    wraps: u64,
}

impl IntMoments {
    #[inline(always)]
    pub fn add(&mut self, value: i64) {
        self.absorb(IntMoments {
            count: 1,
            sum: value.into(),
            squares: u128::from(value.unsigned_abs()).pow(2),
            wraps: 0,
        });
    }

    #[inline(always)]
    fn absorb(&mut self, other: IntMoments) {
        let (squares, has_wrapped) = self.squares.overflowing_add(other.squares);
        let wraps = self.wraps + other.wraps + u64::from(has_wrapped);
        *self = IntMoments { count: self.count + other.count, sum: self.sum + other.sum, squares, wraps };
    }

    /// `n Σx² − (Σx)²`, which is `n Σ(x − m)² − r²` for the mean's whole part `m` and remainder `r`.
    pub fn scatter(&self) -> f64 {
        let count = i128::from(self.count.max(1));
        let (mean, rest) = (self.sum.div_euclid(count), self.sum.rem_euclid(count));
        let low = self.squares.wrapping_sub(mean.wrapping_mul(self.sum + rest).cast_unsigned());
        // Floats are precise enough to tell how often that has wrapped.
        let rough = self.squares as f64 - mean as f64 * (self.sum + rest) as f64 - low as f64;
        let wraps = (self.wraps as f64 + rough / TWO_TO_128).round();
        match low.checked_mul(count.cast_unsigned()).filter(|_| wraps == 0.0) {
            Some(scaled) => (scaled - rest.cast_unsigned().pow(2)) as f64,
            None => (wraps * TWO_TO_128 + low as f64) * count as f64,
        }
    }
}

impl State for IntMoments {
    fn export(&self, out: &mut Vec<u8>) {
        put_varint(out, self.count);
        put_varint(out, self.wraps);
        out.extend_from_slice(&self.sum.to_le_bytes());
        out.extend_from_slice(&self.squares.to_le_bytes());
    }

    fn merge(&mut self, bytes: &[u8], at: &mut usize) {
        let [count, wraps] = [(); 2].map(|()| take_varint(bytes, at));
        let (sum, squares) = (i128::from_le_bytes(take_array(bytes, at)), u128::from_le_bytes(take_array(bytes, at)));
        self.absorb(IntMoments { count, sum, squares, wraps });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scatter_is_that_of_all_pairs() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..2000 {
            let (centre, shift) = (random.i64(..), random.u32(..64));
            let values: Vec<i64> =
                (0..random.usize(..40)).map(|_| centre.saturating_add(random.i64(..) >> shift)).collect();
            let (mut parts, mut state) = ([IntMoments::default(), IntMoments::default()], Vec::new());
            values.iter().for_each(|&value| parts[random.usize(..2)].add(value));
            parts[1].export(&mut state);
            parts[0].merge(&state, &mut 0);
            let gaps = values.iter().flat_map(|left| values.iter().map(|&right| left.abs_diff(right) as f64));
            let wanted = gaps.map(|gap| gap * gap).sum::<f64>() / 2.0;
            assert!((parts[0].scatter() - wanted).abs() <= wanted * 1e-12, "{values:?}");
        }
    }
}
