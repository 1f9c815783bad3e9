//! A radix sort that takes only as many digits as the numbers need.
//!
//! A load can wait for an earlier store whose place is not yet known, so the loops find several places at a time.

const MOST_BITS: u32 = 11;
const GROUP: usize = 8;
/// Up to this many numbers are sorted by comparing.
const FEW: usize = 256;
/// So many numbers and their copy fit in a core's cache.
const CACHED: usize = 1 << 15;
/// The share of numbers that may be left tied, to be settled by comparing. More cost as much as another digit.
const TIED: f64 = 0.05;

/// Some bits of the numbers, and how many numbers have each value of them.
struct Digit {
    shift: u32,
    width: u32,
    counts: [u32; 1 << MOST_BITS],
}

#[inline(always)]
fn value(number: u64, shift: u32, width: u32) -> usize {
    (number >> shift) as usize & ((1 << width) - 1) & ((1 << MOST_BITS) - 1)
}

impl Digit {
    fn count(&mut self, numbers: &[u64]) {
        let (shift, width, (groups, rest)) = (self.shift, self.width, numbers.as_chunks::<GROUP>());
        for group in groups {
            group.map(|number| value(number, shift, width)).into_iter().for_each(|value| self.counts[value] += 1);
        }
        rest.iter().for_each(|&number| self.counts[value(number, shift, width)] += 1);
    }

    /// The chance that two of the `total` numbers are alike in it.
    fn tie_chance(&self, total: usize) -> f64 {
        let pairs: u64 = self.counts[..1 << self.width].iter().map(|&count| u64::from(count).pow(2)).sum();
        pairs as f64 / (total as f64).powi(2)
    }

    fn scatter(&mut self, from: &[u64], to: &mut [u64]) {
        let (shift, width, mut total) = (self.shift, self.width, 0);
        self.counts[..1 << width].iter_mut().for_each(|count| (*count, total) = (total, total + *count));
        let mut claim = |number: u64| {
            let place = &mut self.counts[value(number, shift, width)];
            std::mem::replace(place, *place + 1) as usize
        };
        let (groups, rest) = from.as_chunks::<GROUP>();
        for &group in groups {
            group.map(&mut claim).into_iter().zip(group).for_each(|(place, number)| to[place] = number);
        }
        rest.iter().for_each(|&number| to[claim(number)] = number);
    }
}

/// Sorts numbers that have `bits` bits above their lowest `low`, in which they already rise.
pub(super) fn sort(numbers: &mut [u64], scratch: &mut Vec<u64>, low: u32, bits: u32) {
    if numbers.is_sorted() {
        return;
    }
    let length = numbers.len();
    if length < FEW {
        return numbers.sort_unstable();
    }
    if length > CACHED && bits > 2 * MOST_BITS {
        return sort_in_parts(numbers, scratch, low, bits);
    }
    let most_digits = bits.div_ceil(MOST_BITS.min(length.ilog2()));
    let (width, mut digits) = (bits.div_ceil(most_digits), Vec::with_capacity(most_digits as usize));
    let (mut lowest, mut tied) = (low + bits, length as f64);
    // Digits of text have few values, so more of them are needed than of hashes.
    while lowest > low && tied > TIED {
        let width = width.min(lowest - low);
        lowest -= width;
        let digit = digits.push_mut(Digit { shift: lowest, width, counts: [0; _] });
        digit.count(numbers);
        tied *= digit.tie_chance(length);
    }
    scratch.resize(scratch.len().max(length), 0);
    let (mut from, mut to) = (&mut *numbers, &mut scratch[..length]);
    for digit in digits.iter_mut().rev() {
        digit.scatter(from, to);
        std::mem::swap(&mut from, &mut to);
    }
    if digits.len() % 2 == 1 {
        to.copy_from_slice(from);
    }
    if lowest > low {
        settle_ties(numbers, scratch, low, lowest);
    }
}

/// Cuts the numbers by their highest bits into parts that can be sorted within the cache.
fn sort_in_parts(numbers: &mut [u64], scratch: &mut Vec<u64>, low: u32, bits: u32) {
    let width = ((numbers.len() / CACHED).ilog2() + 3).min(MOST_BITS);
    let mut digit = Digit { shift: low + bits - width, width, counts: [0; _] };
    digit.count(numbers);
    scratch.clear();
    scratch.extend_from_slice(numbers);
    digit.scatter(scratch, numbers);
    let mut start = 0;
    for &end in &digit.counts[..1 << width] {
        sort(&mut numbers[start..end as usize], scratch, low, bits - width);
        start = end as usize;
    }
}

/// Finishes numbers that are in order by their bits from `lowest` up.
fn settle_ties(numbers: &mut [u64], scratch: &mut Vec<u64>, low: u32, lowest: u32) {
    let mut at = 1;
    while at < numbers.len() {
        if numbers[at - 1] > numbers[at] {
            let is_tied = |number: &&u64| (**number ^ numbers[at]) >> lowest == 0;
            let start = at - numbers[..at].iter().rev().take_while(is_tied).count();
            let end = at + numbers[at..].iter().take_while(is_tied).count();
            sort(&mut numbers[start..end], scratch, low, lowest - low);
            at = end;
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_of_any_spread_are_sorted() {
        let mut random = fastrand::Rng::with_seed(5);
        for round in 0..200 {
            let (longest, low) = if round % 10 == 0 { (4 * super::CACHED, 17) } else { (3000, 12) };
            let (length, bits) = (random.usize(..longest), random.u32(..=64 - low));
            let mask = random.u64(..) | random.u64(..);
            // Digits that repeat each other look as if they left fewer ties than they do.
            let values = [random.u64(1..), random.u64(1..9)][random.usize(..2)];
            let mut key = || ((random.u64(..values) & 0x7FF) * 0x0020_0400_8010_0000 + random.u64(..1 << 20)) & mask;
            let mut numbers: Vec<u64> =
                (0..length as u64).map(|at| key().unbounded_shr(64 - bits) << low | at).collect();
            let mut wanted = numbers.clone();
            wanted.sort_unstable();
            super::sort(&mut numbers, &mut Vec::new(), low, bits);
            assert_eq!(numbers, wanted);
        }
    }
}
