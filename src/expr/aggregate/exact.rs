//! A float sum that is the same in any order of adding.
//!
//! A float is an integer on a binary line that is cut, at fixed places, into bins of 64 bits. The sum keeps the highest
//! bin that any value has touched and the two below it. So it is exact to at least 64 bits below the last bit of the
//! largest value, what is cut off depends on no order, and there is one rounding, at the end.

use crate::data::bytes::{put_varint, take_varint};

const BINS: usize = 3;
/// How many bins lie below those of any float, for values that are added shifted.
pub(super) const SPARE_BINS: i32 = 20;
/// The bin of the number one.
const UNIT_BIN: i32 = SPARE_BINS + 16;

/// It fills one cache line.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct ExactSum {
    /// From the highest bin down. Carries wait in the upper halves.
    bins: [i128; BINS],
    pub count: u64,
    top: u32,
    /// A bit for each sign of infinity that was added.
    infinities: u8,
}

impl ExactSum {
    /// `value` is not NaN.
    #[inline(always)]
    pub fn add(&mut self, value: f64) {
        self.add_shifted(value, 0);
    }

    /// Adds `value` times 2^(64 `bins`), which need not fit a float. `bins` is at least `-SPARE_BINS`.
    #[inline(always)]
    pub fn add_shifted(&mut self, value: f64, bins: i32) {
        self.count += 1;
        let bits = value.to_bits();
        let biased = (bits >> 52) as u32 & 0x7ff;
        if biased == 0x7ff {
            self.infinities |= 1 << (bits >> 63);
            return;
        }
        let mantissa = (bits & ((1 << 52) - 1)) | u64::from(biased != 0) << 52;
        let shift = biased.saturating_sub(1);
        let (bin, wide) = (shift / 64 + 1 + (SPARE_BINS + bins) as u32, u128::from(mantissa) << (shift % 64));
        if bin > self.top {
            self.raise(bin);
        }
        let (below, sign) = ((self.top - bin) as usize, i128::from(bits as i64 >> 63));
        for (index, half) in [(below, (wide >> 64) as u64), (below + 1, wide as u64)] {
            let half = i128::from(if index < BINS { half } else { 0 });
            self.bins[index.min(BINS - 1)] += (half ^ sign) - sign;
        }
    }

    #[inline]
    fn raise(&mut self, top: u32) {
        let [first, second, _] = self.bins;
        self.bins = match top - self.top {
            0 => self.bins,
            1 => [0, first, second],
            2 => [0, 0, first],
            _ => [0; BINS],
        };
        self.top = top;
    }

    /// The sum times 2^(64 `bins`).
    pub fn shifted(&self, bins: i32) -> ExactSum {
        ExactSum { top: self.top.saturating_add_signed(bins), ..*self }
    }

    /// How many bins the largest value lies above one.
    pub fn magnitude(&self) -> i32 {
        self.top as i32 - UNIT_BIN
    }

    pub fn export(&self, out: &mut Vec<u8>) {
        [self.count, self.top.into(), self.infinities.into()].into_iter().for_each(|value| put_varint(out, value));
        self.bins.iter().for_each(|bin| out.extend_from_slice(&bin.to_le_bytes()));
    }

    pub fn merge(&mut self, bytes: &[u8], at: &mut usize) {
        let [count, top, infinities] = [(); 3].map(|()| take_varint(bytes, at));
        let bins = [(); BINS].map(|()| i128::from_le_bytes(crate::data::bytes::take_array(bytes, at)));
        let mut other = ExactSum { bins, count, top: top as u32, infinities: infinities as u8 };
        let top = self.top.max(other.top);
        self.raise(top);
        other.raise(top);
        self.bins.iter_mut().zip(other.bins).for_each(|(bin, other)| *bin += other);
        self.count += other.count;
        self.infinities |= other.infinities;
    }

    /// The nearest float, or NaN for infinities of both signs.
    pub fn value(&self) -> f64 {
        if self.infinities != 0 {
            return [f64::INFINITY, f64::NEG_INFINITY, f64::NAN][usize::from(self.infinities) - 1];
        }
        let middle = self.bins[1] + (self.bins[2] >> 64);
        let (high, low) = (self.bins[0] + (middle >> 64), (middle as u128) << 64 | u128::from(self.bins[2] as u64));
        let is_negative = high < 0;
        let (high, low) = if is_negative {
            ((!high + i128::from(low == 0)) as u128, low.wrapping_neg())
        } else {
            (high as u128, low)
        };
        let (high, low, scale) = if high == 0 { (low, 0, -128) } else { (high, low, 0) };
        if high == 0 {
            return 0.0;
        }
        let zeros = high.leading_zeros();
        let leading = high << zeros | low.unbounded_shr(128 - zeros);
        // The last bit says that something follows, so that a tie is only rounded as one if it is one.
        let rounded = ((leading >> 65) as i64 | i64::from(leading << 63 != 0 || low << zeros != 0)) as f64;
        let size = libm::scalbn(rounded, 65 - zeros as i32 + scale + 64 * (self.top as i32 - SPARE_BINS) - 1074);
        if is_negative { -size } else { size }
    }

    /// The sum to twice a float's precision: the nearest float, and the nearest to what is left.
    pub fn pair(&self) -> (f64, f64) {
        let (high, mut rest) = (self.value(), *self);
        if !high.is_finite() {
            return (high, 0.0);
        }
        rest.add(-high);
        (high, rest.value())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(values: &[f64]) -> ExactSum {
        let mut sum = ExactSum::default();
        values.iter().for_each(|&value| sum.add(value));
        sum
    }

    #[test]
    fn a_sum_is_rounded_once() {
        assert_eq!(sum(&[0.1; 10]).value(), 1.0);
        assert_eq!(sum(&[1e16, 1.0, -1e16]).value(), 1.0);
        assert_eq!(sum(&[5e-324, -1e-323]).value(), -5e-324);
        assert_eq!(sum(&[f64::MAX, f64::MAX, -f64::MAX]).value(), f64::MAX);
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..10_000 {
            let [left, right] = [(); 2].map(|()| (random.f64() - 0.5) * 2f64.powi(random.i32(-30..30)));
            assert_eq!(sum(&[left, right]).value(), left + right);
        }
    }

    #[test]
    fn neither_order_nor_split_changes_a_sum() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let mut values: Vec<f64> =
                (0..50).map(|_| (random.f64() - 0.5) * 2f64.powi(random.i32(-200..200))).collect();
            let whole = sum(&values).value();
            random.shuffle(&mut values);
            let (first, second) = values.split_at(random.usize(..50));
            let (mut merged, mut state) = (sum(first), Vec::new());
            sum(second).export(&mut state);
            merged.merge(&state, &mut 0);
            assert_eq!(merged.value().to_bits(), whole.to_bits());
        }
    }
}
