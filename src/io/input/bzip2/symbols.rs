//! Undoes a bzip2 block's Huffman, zero-run and move-to-front coding, which leaves the last column of its sorted
//! rotations.

/// The most bytes in a block, before its runs are expanded.
pub(super) const BLOCK_SIZE: usize = 900_000;

const LONGEST_CODE: usize = 20;

/// Codes up to this length are found by one look-up.
const QUICK_BITS: usize = 10;

/// Symbols in a row that share one code.
const GROUP: usize = 50;

/// The front of the move-to-front list, which is kept in registers.
const FRONT: usize = size_of::<u128>();

/// Reads bits, highest first. Past the end they are zeros, so the caller checks where it stopped.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8], position: usize) -> Self {
        Bits { bytes, position }
    }

    /// At least the next 57 bits, from the top.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
        u64::from_be_bytes(word) << (self.position % 8)
    }

    /// `count` is from 1 to 57.
    pub fn take(&mut self, count: usize) -> usize {
        let bits = self.peek() >> (64 - count);
        self.position += count;
        bits as usize
    }

    pub fn take_flag(&mut self) -> bool {
        self.take(1) == 1
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; 8] {
    std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))
}

/// A canonical Huffman code. An entry is a symbol above a byte of length.
struct Code {
    /// Zero for a longer code.
    quick: [u32; 1 << QUICK_BITS],
    /// Each longer code's entry, and the first `LONGEST_CODE` bits that come after all of its own.
    long: Vec<(u32, u32)>,
}

impl Code {
    fn read(bits: &mut Bits, symbols: usize) -> Option<Code> {
        let mut length = bits.take(5);
        let mut entries = Vec::with_capacity(symbols);
        for symbol in 0..symbols {
            while Some(length).filter(|length| (1..=LONGEST_CODE).contains(length)).map(|_| bits.take_flag())? {
                length = if bits.take_flag() { length - 1 } else { length + 1 };
            }
            entries.push((symbol << 8 | length) as u32);
        }
        entries.sort_by_key(|&entry| entry as u8);

        let mut code = Code { quick: [0; _], long: Vec::new() };
        let mut start = 0;
        for entry in entries {
            let end = start + (1 << (LONGEST_CODE - usize::from(entry as u8)));
            // A table that no group uses may be over-full.
            if end > 1 << LONGEST_CODE {
                break;
            }
            if usize::from(entry as u8) <= QUICK_BITS {
                code.quick[start >> (LONGEST_CODE - QUICK_BITS)..end >> (LONGEST_CODE - QUICK_BITS)].fill(entry);
            } else {
                code.long.push((entry, end as u32));
            }
            start = end;
        }
        Some(code)
    }

    #[inline(always)]
    fn entry(&self, window: u64) -> Option<u32> {
        match self.quick[(window >> (64 - QUICK_BITS)) as usize] {
            0 => self.long_entry((window >> (64 - LONGEST_CODE)) as u32),
            entry => Some(entry),
        }
    }

    #[cold]
    fn long_entry(&self, bits: u32) -> Option<u32> {
        self.long.get(self.long.partition_point(|&(_, end)| end <= bits)).map(|&(entry, _)| entry)
    }
}

/// The byte values that the block uses, in order.
fn read_alphabet(bits: &mut Bits) -> Vec<u8> {
    let ranges = bits.take(16);
    let mut alphabet = Vec::new();
    for range in (0..16).filter(|range| ranges << range & 0x8000 != 0) {
        alphabet.extend((0..16).filter(|_| bits.take_flag()).map(|low| range << 4 | low));
    }
    alphabet
}

/// Which of `codes` each group uses.
fn read_selectors(bits: &mut Bits, codes: usize) -> Option<Vec<u8>> {
    let mut recent: Vec<u8> = (0..codes as u8).collect();
    (0..bits.take(15))
        .map(|_| {
            let place = bits.peek().leading_ones() as usize;
            bits.position += place + 1;
            recent.get_mut(..=place)?.rotate_right(1);
            Some(recent[0])
        })
        .collect()
}

/// For each place in the front, the bytes up to and including it.
const UP_TO: [u128; FRONT] = {
    let mut masks = [0; FRONT];
    let mut place = 0;
    while place < FRONT {
        masks[place] = u128::MAX >> (8 * (FRONT - 1 - place));
        place += 1;
    }
    masks
};

/// Fills `column`, and gives the number of bytes. `None` means that the bits are no block.
#[inline(always)]
pub(super) fn read_column(source: &mut Bits, column: &mut Vec<u8>) -> Option<usize> {
    let alphabet = read_alphabet(source);
    let count = Some(source.take(3)).filter(|count| (2..=6).contains(count) && !alphabet.is_empty())?;
    let selectors = read_selectors(source, count)?;
    let codes = (0..count).map(|_| Code::read(source, alphabet.len() + 2)).collect::<Option<Vec<_>>>()?;

    let mut recent = [0; 256];
    recent[..alphabet.len()].copy_from_slice(&alphabet);
    let (front, back) = recent.split_first_chunk_mut::<FRONT>()?;
    let mut front = u128::from_le_bytes(*front);
    column.resize(BLOCK_SIZE + FRONT, 0);
    let (mut bits, column) = (*source, &mut column[..]);
    let (mut filled, mut digit) = (0, 0);
    let rare = FRONT.min(alphabet.len());

    for selector in selectors {
        let code = &codes[usize::from(selector)];
        for _ in 0..GROUP / 2 {
            let mut window = bits.peek();
            for _ in 0..2 {
                let entry = code.entry(window)?;
                window <<= entry & 63;
                bits.position += usize::from(entry as u8);

                // Symbols 0 and 1 are the digits of a run's length. They mix with the others at random, so both kinds
                // take the same path: a digit is a move from place 0, and a move is a run of one.
                let symbol = (entry >> 8) as usize;
                let place = symbol.saturating_sub(1);
                let copies = std::hint::select_unpredictable(symbol < 2, (symbol + 1) << digit, 1);
                digit = std::hint::select_unpredictable(symbol < 2, digit + 1, 0);
                if place < rare {
                    let moved = UP_TO[place % FRONT];
                    front = front & !moved | front << 8 & moved | front >> (8 * place) & 0xff;
                } else if place < alphabet.len() {
                    let byte = back[place - FRONT];
                    back.copy_within(..place - FRONT, 1);
                    back[0] = (front >> (8 * (FRONT - 1))) as u8;
                    front = front << 8 | u128::from(byte);
                } else {
                    *source = bits;
                    return (filled <= BLOCK_SIZE).then_some(filled);
                }
                if copies <= FRONT {
                    *column.get_mut(filled..)?.first_chunk_mut()? = [front as u8; FRONT];
                } else {
                    column.get_mut(filled..filled + copies)?.fill(front as u8);
                }
                filled += copies;
            }
        }
    }
    None
}
