//! Bytes compared 64 at a time, with a bit for each. SSE2 is enough here, and every x86-64 CPU has it.

pub(super) const WIDTH: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Lanes([u8; WIDTH]);

impl Lanes {
    /// The bytes from `at`, with zeros past the end.
    #[inline(always)]
    pub fn at(bytes: &[u8], at: usize) -> Lanes {
        let rest = &bytes[at..];
        Lanes(rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; WIDTH];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        }))
    }

    /// Each byte with `bits` set.
    #[inline(always)]
    pub fn with_bits(self, bits: u8) -> Lanes {
        let mut lanes = self;
        lanes.0.iter_mut().for_each(|byte| *byte |= bits);
        lanes
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn equal(&self, byte: u8) -> u64 {
        use std::arch::x86_64::{__m128i, _mm_cmpeq_epi8, _mm_movemask_epi8, _mm_set1_epi8};
        // SAFETY: any 64 bytes are four valid vectors, and SSE2 is part of x86-64.
        unsafe {
            let [first, second, third, fourth] = std::mem::transmute::<[u8; WIDTH], [__m128i; 4]>(self.0);
            let mask = |vector| _mm_movemask_epi8(_mm_cmpeq_epi8(vector, _mm_set1_epi8(byte as i8))) as u64;
            mask(first) | mask(second) << 16 | mask(third) << 32 | mask(fourth) << 48
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    #[inline(always)]
    pub fn equal(&self, byte: u8) -> u64 {
        // The compiler vectorises the comparison, and a multiplication gathers eight flags into a byte.
        let flags = self.0.map(|lane| u8::from(lane == byte));
        let gathered = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        flags.as_chunks().0.iter().rev().fold(0, |mask, eight| mask << 8 | gathered(eight))
    }
}

/// Follows quotes from one mask to the next.
#[derive(Default)]
pub(super) struct Quoting {
    /// All ones inside quotes.
    carry: u64,
}

impl Quoting {
    /// The bits from each opening quote up to, but not including, its closing quote.
    #[inline(always)]
    pub fn inside(&mut self, quotes: u64) -> u64 {
        let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |mask, shift| mask ^ mask << shift) ^ self.carry;
        self.carry = (inside as i64 >> 63) as u64;
        inside
    }

    pub fn is_open(&self) -> bool {
        self.carry != 0
    }
}

/// Moves each of a series of masks on by one byte.
#[derive(Default)]
pub(super) struct Following(pub u64);

impl Following {
    #[inline(always)]
    pub fn of(&mut self, mask: u64) -> u64 {
        mask << 1 | std::mem::replace(&mut self.0, mask >> 63)
    }
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(super) fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        position
    })
}
