//! Looks at a value 32 bytes at a time. Reading past its end, into the rest of its buffer, saves a loop over the tail.

use wide::i8x32;

use super::Range;

pub(crate) const BLOCK: usize = 32;

/// Signed, so that one comparison finds both control characters and bytes that are not ASCII.
pub(crate) type Block = i8x32;

#[inline(always)]
pub(crate) fn each(byte: u8) -> Block {
    Block::splat(byte as i8)
}

/// The bytes from `at`, with zeros past the end of `bytes`.
#[inline(always)]
pub(crate) fn array_at(bytes: &[u8], at: usize) -> [u8; BLOCK] {
    #[cold]
    fn padded(rest: &[u8]) -> [u8; BLOCK] {
        std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))
    }
    // To choose between places, not values, keeps the usual block from passing through the stack.
    let near_end;
    *match bytes.get(at..at + BLOCK).and_then(<[u8]>::first_chunk) {
        Some(array) => array,
        None => {
            near_end = padded(bytes.get(at..).unwrap_or_default());
            &near_end
        }
    }
}

#[inline(always)]
pub(crate) fn block_at(bytes: &[u8], at: usize) -> Block {
    Block::from_ne_bytes(array_at(bytes, at))
}

/// A block whose first `count` bytes have all bits set, and the others none.
#[inline(always)]
pub(crate) fn mask_of_first(count: usize) -> &'static [u8; BLOCK] {
    static MASKS: [[u8; BLOCK]; 2] = [[0xFF; BLOCK], [0; BLOCK]];
    MASKS.as_flattened()[BLOCK - count.min(BLOCK)..].first_chunk().unwrap_or(&MASKS[1])
}

/// Whether `test` picks any byte of the value. False for a missing one.
#[inline(always)]
pub(crate) fn holds(bytes: &[u8], range: Range, test: impl Fn(Block) -> Block) -> bool {
    let (mut at, mut left) = (range.start as usize, range.length());
    while left > BLOCK {
        if test(block_at(bytes, at)).any() {
            return true;
        }
        (at, left) = (at + BLOCK, left - BLOCK);
    }
    u64::from(test(block_at(bytes, at)).to_bitmask()) & ((1 << left) - 1) != 0
}

/// Appends the value with each `old` byte made a `new` one.
#[inline(always)]
pub(crate) fn append_replacing(bytes: &[u8], range: Range, old: u8, new: u8, out: &mut Vec<u8>) {
    let end = out.len() + range.length();
    let mut at = range.start as usize;
    while out.len() < end {
        let block = block_at(bytes, at);
        out.extend_from_slice(&(block ^ (block.simd_eq(each(old)) & each(old ^ new))).to_ne_bytes());
        at += BLOCK;
    }
    out.truncate(end);
}

/// What one block shows of a value.
#[derive(Default)]
pub(crate) struct Glance {
    /// It is spelled as JSON spells numbers, and is shorter than a block.
    pub is_number: bool,
    /// If so, it has no point and no exponent.
    pub is_whole: bool,
}

#[inline(always)]
pub(crate) fn glance(bytes: &[u8], range: Range) -> Glance {
    let length = range.length();
    if length >= BLOCK {
        return Glance::default();
    }
    let block = block_at(bytes, range.start as usize);
    let within = (1 << length) - 1;
    let bits = |lanes: Block| u64::from(lanes.to_bitmask()) & within;
    let places = |byte| bits(block.simd_eq(each(byte)));
    let digits = bits(block.simd_gt(each(b'0' - 1)) & block.simd_lt(each(b'9' + 1)));
    // The place that has been reached is a single bit. Adding the digits' bits carries it past a run of them.
    let past_digits = |place: u64| (place + digits) & !digits;
    let first = 1 + (places(b'-') & 1);
    let leading_zero = first & places(b'0') & (digits >> 1);
    let point = past_digits(first) & places(b'.');
    let mut needed_digits = first | point << 1;
    let mut place = past_digits(past_digits(first) + point);
    if place & within != 0 {
        let exponent = (place & (places(b'e') | places(b'E'))) << 1;
        let power = exponent + (exponent & (places(b'+') | places(b'-')));
        needed_digits |= power;
        place = past_digits(power);
    }
    let faults = leading_zero | (needed_digits & !digits) | (place ^ (within + 1));
    Glance { is_number: faults == 0, is_whole: past_digits(first) == within + 1 }
}
