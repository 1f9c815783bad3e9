//! Moves the bits that a mask picks from a word side by side.
//!
//! x86 has an instruction for it, but that takes hundreds of cycles on older AMD CPUs, and other CPUs have none. Six
//! masked shifts do the same on any, and for several words at a time.

pub(super) struct Squeeze {
    mask: u64,
    /// The bits that go down by 1, then those that go down by 2, by 4 and so on.
    moves: [u64; 6],
}

impl Squeeze {
    pub fn new(mask: u64) -> Squeeze {
        // A bit goes down by the number of gaps below it. Each step finds one binary digit of that number for all bits.
        let (mut places, mut gaps) = (mask, !mask << 1);
        let moves = std::array::from_fn(|step| {
            let is_odd = (0..6).fold(gaps, |parity, reach| parity ^ parity << (1 << reach));
            let moved = is_odd & places;
            places = places ^ moved | moved >> (1 << step);
            gaps &= !is_odd;
            moved
        });
        Squeeze { mask, moves }
    }

    pub fn width(&self) -> u32 {
        self.mask.count_ones()
    }

    #[inline(always)]
    pub fn apply(&self, word: u64) -> u64 {
        (0..6).fold(word & self.mask, |bits, step| {
            let moved = bits & self.moves[step];
            bits ^ moved | moved >> (1 << step)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_masked_bits_keep_their_order() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..1000 {
            let (word, bits) = (random.u64(..), random.u64(..));
            for mask in [bits, bits & random.u64(..), bits << random.u32(..64), 0, u64::MAX] {
                let picked = (0..64).rev().filter(|bit| mask >> bit & 1 == 1);
                assert_eq!(Squeeze::new(mask).apply(word), picked.fold(0, |bits, bit| bits << 1 | word >> bit & 1));
            }
        }
    }
}
