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
        out.extend_from_slice(&source[start..end]);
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
