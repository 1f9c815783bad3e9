//! Writing at a position in a buffer that is longer than its content.
//!
//! Appending to a `Vec` stores its length after every piece and loads it for the next, and short pieces then wait on
//! one another. A position that is passed by value stays in a register.

const GROWTH: usize = 4096;

/// The `length` bytes from `at`, to write into. Whoever began the writing cuts the buffer back at the end.
#[inline(always)]
pub(super) fn room(out: &mut Vec<u8>, at: usize, length: usize) -> &mut [u8] {
    #[cold]
    fn grow(out: &mut Vec<u8>, least: usize) {
        out.reserve(least - out.len());
        out.resize(out.capacity().min(least + GROWTH), 0);
    }
    if out.len() < at + length {
        grow(out, at + length);
    }
    &mut out[at..at + length]
}

/// Writes `bytes` at `at`, and gives the position after them.
#[inline(always)]
pub(super) fn put(out: &mut Vec<u8>, at: usize, bytes: &[u8]) -> usize {
    room(out, at, bytes.len()).copy_from_slice(bytes);
    at + bytes.len()
}
