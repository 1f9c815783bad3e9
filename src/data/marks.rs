//! Finds the separators and line ends of a chunk, 64 bytes at a time, with the widest SIMD that the CPU has.

const BLOCK: usize = 64;
/// How many blocks are compared before their positions are written.
const STRETCH: usize = 16;

/// Appends the position after each `separator` and line feed in `bytes[from..]`, and counts the line feeds.
pub(super) fn find(bytes: &[u8], from: usize, separator: u8, starts: &mut Vec<u32>) -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        if x86::has_avx512() {
            // SAFETY: the CPU has the features that the function is compiled for.
            return unsafe { x86::find_avx512(bytes, from, separator, starts) };
        }
        if x86::has_avx2() {
            // SAFETY: as above.
            return unsafe { x86::find_avx2(bytes, from, separator, starts) };
        }
    }
    find_portable(bytes, from, separator, starts)
}

/// `masks` gives a block's separator and line feed bits, and `positions` writes out the set bits plus a base.
#[inline(always)]
fn find_with(
    bytes: &[u8],
    from: usize,
    starts: &mut Vec<u32>,
    masks: impl Fn(&[u8; BLOCK]) -> (u64, u64),
    positions: impl Fn(u64, u32, &mut [std::mem::MaybeUninit<u32>; BLOCK]),
) -> usize {
    let (blocks, tail) = bytes[from..].as_chunks::<BLOCK>();
    let mut padded = [0; BLOCK];
    padded[..tail.len()].copy_from_slice(tail);
    let (mut lines, mut base) = (0, from as u32 + 1);
    let mut found = std::mem::take(starts);
    // The marks of a stretch are found first, since a load can wait for an earlier store whose place is not yet known.
    let last = (std::slice::from_ref(&padded), (1 << tail.len()) - 1);
    for (stretch, valid) in blocks.chunks(STRETCH).map(|stretch| (stretch, u64::MAX)).chain([last]) {
        let (mut marks, mut most) = ([0; STRETCH], BLOCK);
        for (marks, block) in marks.iter_mut().zip(stretch) {
            let (separators, feeds) = masks(block);
            *marks = (separators | feeds) & valid;
            most += marks.count_ones() as usize;
            lines += feeds.count_ones() as usize;
        }
        found.reserve(most);
        let (room, mut count) = (found.spare_capacity_mut(), 0);
        for &marks in &marks[..stretch.len()] {
            let Some(room) = room[count..].first_chunk_mut() else { break };
            positions(marks, base, room);
            (count, base) = (count + marks.count_ones() as usize, base.wrapping_add(BLOCK as u32));
        }
        // SAFETY: `positions` has written one element for each set bit.
        unsafe { found.set_len(found.len() + count) };
    }
    *starts = found;
    lines
}

/// Writes eight at a time whether or not they exist, so that the loop's branch is easy to predict.
#[inline(always)]
fn positions_by_bit(mut marks: u64, base: u32, room: &mut [std::mem::MaybeUninit<u32>; BLOCK]) {
    for eight in room.as_chunks_mut::<8>().0 {
        for position in eight {
            position.write(base.wrapping_add(marks.trailing_zeros()));
            marks &= marks.wrapping_sub(1);
        }
        if marks == 0 {
            break;
        }
    }
}

fn find_portable(bytes: &[u8], from: usize, separator: u8, starts: &mut Vec<u32>) -> usize {
    // The comparison is vectorised by the compiler on any CPU, and a multiplication gathers eight flags into a byte.
    let mask = |block: &[u8; BLOCK], wanted: u8| {
        let flags = block.map(|byte| u8::from(byte == wanted));
        let gathered = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        flags.as_chunks().0.iter().rev().fold(0, |mask, eight| mask << 8 | gathered(eight))
    };
    find_with(bytes, from, starts, |block| (mask(block, separator), mask(block, b'\n')), positions_by_bit)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::{MaybeUninit, transmute};

    use super::{BLOCK, find_with, positions_by_bit};

    pub(super) use crate::data::simd::has_avx2;

    pub fn has_avx512() -> bool {
        crate::data::simd::has_avx512() && is_x86_feature_detected!("avx512vbmi2")
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub fn find_avx2(bytes: &[u8], from: usize, separator: u8, starts: &mut Vec<u32>) -> usize {
        let masks = |block: &[u8; BLOCK]| {
            // SAFETY: any 64 bytes are two valid vectors.
            let halves: [__m256i; 2] = unsafe { transmute(*block) };
            let half = |half, byte: u8| _mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8)));
            let mask = |byte| u64::from(half(halves[0], byte) as u32) | u64::from(half(halves[1], byte) as u32) << 32;
            (mask(separator), mask(b'\n'))
        };
        find_with(bytes, from, starts, masks, positions_by_bit)
    }

    #[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
    pub fn find_avx512(bytes: &[u8], from: usize, separator: u8, starts: &mut Vec<u32>) -> usize {
        // SAFETY: any 64 bytes are a valid vector.
        let vector = |block: [u8; BLOCK]| unsafe { transmute::<[u8; BLOCK], __m512i>(block) };
        let offsets = vector(std::array::from_fn(|offset| offset as u8));
        let mask = |block: &[u8; BLOCK], byte: u8| _mm512_cmpeq_epi8_mask(vector(*block), _mm512_set1_epi8(byte as i8));
        let positions = |marks: u64, base: u32, room: &mut [MaybeUninit<u32>; BLOCK]| {
            let mut packed = _mm512_maskz_compress_epi8(marks, offsets);
            for (index, sixteen) in room.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                let wide = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(packed));
                let wide = _mm512_add_epi32(wide, _mm512_set1_epi32(base as i32));
                // SAFETY: a vector is 16 valid integers.
                *sixteen = unsafe { transmute::<__m512i, [MaybeUninit<u32>; 16]>(wide) };
                if marks.count_ones() as usize <= 16 * (index + 1) {
                    break;
                }
                packed = _mm512_alignr_epi32::<4>(packed, packed);
            }
        };
        find_with(bytes, from, starts, |block| (mask(block, separator), mask(block, b'\n')), positions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_agrees_with_a_plain_loop() {
        type Kernel = fn(&[u8], usize, u8, &mut Vec<u32>) -> usize;
        let mut kernels: Vec<Kernel> = vec![find, find_portable];
        #[cfg(target_arch = "x86_64")]
        if x86::has_avx2() {
            // SAFETY: the CPU has AVX2.
            kernels.push(|bytes, from, separator, starts| unsafe { x86::find_avx2(bytes, from, separator, starts) });
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let alphabet = &b"\t\n\0abcdefghijklmnop"[..random.usize(1..20)];
            let bytes: Vec<u8> = (0..random.usize(..300)).map(|_| *random.choice(alphabet).unwrap()).collect();
            let from = random.usize(..=bytes.len());
            let after = |wanted: &[u8]| -> Vec<u32> {
                (from..bytes.len()).filter(|&at| wanted.contains(&bytes[at])).map(|at| at as u32 + 1).collect()
            };
            for kernel in &kernels {
                let mut starts = Vec::new();
                assert_eq!(kernel(&bytes, from, b'\t', &mut starts), after(b"\n").len());
                assert_eq!(starts, after(b"\t\n"));
            }
        }
    }
}
