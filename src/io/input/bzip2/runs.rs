//! Expands bzip2's runs: four equal bytes are followed by a count of further copies.

use std::io::{self, Read};

use wide::u8x16;

const RUN: usize = 4;

pub(super) struct Runs<'a> {
    /// What is due: bytes as they are, then copies of the last of them, then the rest.
    plain: &'a [u8],
    copies: io::Take<io::Repeat>,
    rest: &'a [u8],
}

impl<'a> Runs<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Runs { plain: &[], copies: io::repeat(0).take(0), rest: text }
    }
}

impl Read for Runs<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        loop {
            filled += self.plain.read(&mut out[filled..])?;
            filled += self.copies.read(&mut out[filled..])?;
            if filled == out.len() || self.rest.is_empty() {
                return Ok(filled);
            }
            (self.plain, self.rest) = self.rest.split_at(find_run(self.rest).map_or(self.rest.len(), |at| at + RUN));
            if let (Some(&byte), Some(&count)) = (self.plain.last(), self.rest.split_off_first()) {
                self.copies = io::repeat(byte).take(count.into());
            }
        }
    }
}

fn find_run(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    while let Some(window) = text[at..].first_chunk::<{ 16 + RUN - 1 }>() {
        let from = |shift: usize| u8x16::from_array(window[shift..].first_chunk().copied().unwrap_or_default());
        match (from(0).simd_eq(from(1)) & from(0).simd_eq(from(2)) & from(0).simd_eq(from(3))).to_bitmask() {
            0 => at += 16,
            starts => return Some(at + starts.trailing_zeros() as usize),
        }
    }
    text[at..].windows(RUN).position(|run| run == [run[0]; RUN]).map(|start| at + start)
}
