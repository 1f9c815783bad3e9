//! Small byte-level moves that the row loops share.

/// Appends `source[start..end]`. A short piece is copied at a fixed width, which beats a call to `memcpy`.
#[inline(always)]
pub(crate) fn append(out: &mut Vec<u8>, source: &[u8], start: usize, end: usize) {
    #[inline(always)]
    fn fixed<const N: usize>(out: &mut Vec<u8>, source: &[u8], start: usize, length: usize) -> bool {
        let Some(block) = source.get(start..start + N).filter(|_| length <= N) else { return false };
        let end = out.len() + length;
        out.extend_from_slice(block);
        out.truncate(end);
        true
    }
    let length = end - start;
    if !fixed::<32>(out, source, start, length) && !fixed::<128>(out, source, start, length) {
        out.extend_from_slice(&source[start.min(source.len())..][..length]);
    }
}

/// Eight bytes from `at`, first byte lowest, with zeros past the end of `source`.
#[inline(always)]
pub(crate) fn word(source: &[u8], at: usize) -> u64 {
    let rest = source.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(&bytes) => u64::from_le_bytes(bytes),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// A mask of the first `count` bytes of a [`word`].
#[inline(always)]
pub(crate) fn first_bytes(count: usize) -> u64 {
    if count >= 8 { u64::MAX } else { (1 << (8 * count)) - 1 }
}

#[inline(always)]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Reads what [`put_varint`] wrote, and moves `at` past it.
#[inline(always)]
pub(crate) fn take_varint(source: &[u8], at: &mut usize) -> u64 {
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = source[*at];
        *at += 1;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value;
        }
        shift += 7;
    }
}

/// Asks for the cache line at `source[at]`, which need not exist.
#[inline(always)]
pub(crate) fn prefetch<T>(source: &[T], at: usize) {
    let address = source.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// The next `N` bytes, with `at` moved past them.
#[inline]
pub(crate) fn take_array<const N: usize>(source: &[u8], at: &mut usize) -> [u8; N] {
    *at += N;
    std::array::from_fn(|index| source[*at - N + index])
}

/// Whether `length` bytes of two buffers are the same. Short ones are compared with no call and no branch on the data.
#[inline(always)]
pub(crate) fn equal(left: &[u8], left_at: usize, right: &[u8], right_at: usize, length: usize) -> bool {
    #[cfg(target_arch = "x86_64")]
    if let (Some(left), Some(right), ..=32) =
        (left[left_at..].first_chunk::<32>(), right[right_at..].first_chunk::<32>(), length)
    {
        use std::arch::x86_64::{__m128i, _mm_cmpeq_epi8, _mm_movemask_epi8};
        // SAFETY: any 32 bytes are two valid vectors, and SSE2 is part of x86-64.
        let same = unsafe {
            let [left, right] = [left, right].map(|&bytes| std::mem::transmute::<[u8; 32], [__m128i; 2]>(bytes));
            [0, 1].map(|half| _mm_movemask_epi8(_mm_cmpeq_epi8(left[half], right[half])) as u32)
        };
        return (same[0] | same[1] << 16).trailing_ones() as usize >= length;
    }
    left[left_at..left_at + length] == right[right_at..right_at + length]
}
