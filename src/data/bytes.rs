//! Small byte-level moves that the row loops share.

/// Appends `source[start..end]`. A short piece is copied at a fixed width, which beats a call to `memcpy`.
#[inline(always)]
pub(crate) fn append(out: &mut Vec<u8>, source: &[u8], start: usize, end: usize) {
    if !append_short::<32>(out, source, start, end) && !append_short::<128>(out, source, start, end) {
        out.extend_from_slice(&source[start.min(source.len())..][..end - start]);
    }
}

/// [`append`] by copying `N` bytes. False, with nothing done, if those are too few or are not all there.
#[inline(always)]
pub(crate) fn append_short<const N: usize>(out: &mut Vec<u8>, source: &[u8], start: usize, end: usize) -> bool {
    let Some(block) = source.get(start..start + N).filter(|_| end - start <= N) else { return false };
    let length = out.len() + (end - start);
    out.extend_from_slice(block);
    out.truncate(length);
    true
}

/// Eight bytes from `at`, first byte lowest, with zeros past the end of `source`.
#[inline(always)]
pub(crate) fn word(source: &[u8], at: usize) -> u64 {
    #[cold]
    #[inline(never)]
    fn near_end(source: &[u8], at: usize) -> u64 {
        source.get(at..).unwrap_or_default().iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
    match source.get(at..at + 8).and_then(<[u8]>::first_chunk) {
        Some(&bytes) => u64::from_le_bytes(bytes),
        None => near_end(source, at),
    }
}

/// The [`word`] at `at`, and the next.
#[inline(always)]
pub(crate) fn two_words(source: &[u8], at: usize) -> [u64; 2] {
    #[cold]
    fn near_end(source: &[u8], at: usize) -> [u64; 2] {
        [word(source, at), word(source, at + 8)]
    }
    match source.get(at..at + 16).map(<[u8]>::as_chunks) {
        Some((&[first, second], _)) => [u64::from_le_bytes(first), u64::from_le_bytes(second)],
        _ => near_end(source, at),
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

/// Asks for the cache lines of `source[at]`, which need not exist.
#[inline(always)]
pub(crate) fn prefetch<T>(source: &[T], at: usize) {
    for line in 0..const { size_of::<T>().div_ceil(64) } {
        let address = source.as_ptr().wrapping_add(at).wrapping_byte_add(64 * line);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults, whatever the address, and SSE is part of x86-64.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = address;
    }
}

/// The next `N` bytes, with `at` moved past them.
#[inline]
pub(crate) fn take_array<const N: usize>(source: &[u8], at: &mut usize) -> [u8; N] {
    *at += N;
    std::array::from_fn(|index| source[*at - N + index])
}

/// Where `length` bytes from two places first differ, or else no less than `length`. `None` for long ones, and near the
/// end of a buffer.
#[inline(always)]
fn shared_start(left: &[u8], left_at: usize, right: &[u8], right_at: usize, length: usize) -> Option<usize> {
    let same = |from: usize| {
        let [left, right] = [left[left_at + from..].first_chunk::<32>()?, right[right_at + from..].first_chunk()?];
        Some(u64::from(wide::u8x32::from(*left).simd_eq(wide::u8x32::from(*right)).to_bitmask()))
    };
    match length {
        ..=32 => Some(same(0)?.trailing_ones() as usize),
        33..=64 => Some((same(0)? | same(32)? << 32).trailing_ones() as usize),
        _ => None,
    }
}

/// Whether `length` bytes of two buffers are the same. Short ones are compared with no call and no branch on the data.
#[inline(always)]
pub(crate) fn equal(left: &[u8], left_at: usize, right: &[u8], right_at: usize, length: usize) -> bool {
    match shared_start(left, left_at, right, right_at, length) {
        Some(shared) => shared >= length,
        None => left[left_at..left_at + length] == right[right_at..right_at + length],
    }
}

/// Whether one stretch of `bytes` sorts after another, where neither is the start of the other unless they are equal.
#[inline(always)]
pub(crate) fn is_after(bytes: &[u8], left: std::ops::Range<usize>, right: std::ops::Range<usize>) -> bool {
    let length = left.len().min(right.len());
    match shared_start(bytes, left.start, bytes, right.start, length) {
        Some(shared) => {
            let at = shared.min(length.saturating_sub(1));
            (shared < length) & (bytes[left.start + at] > bytes[right.start + at])
        }
        None => bytes[left] > bytes[right],
    }
}
