//! Inverts the Burrows-Wheeler transform, along many stretches of the text at once.
//!
//! Each row of the sorted rotations links to the row that starts one byte later. To follow the links from the start is
//! to wait for one cache miss per byte. So every `SPACING`th row is made a station, lanes travel side by side from one
//! station to the next, and their stretches are put in order afterwards.

use super::symbols::BLOCK_SIZE;

const SPACING: usize = 1 << 10;
const LANES: usize = 16;

/// A power of two, so that a row needs no bounds check.
const ROWS: usize = BLOCK_SIZE.next_power_of_two();

/// Lanes keep in step and never visit a row twice. The addition keeps them out of each other's cache sets.
const LANE_SIZE: usize = BLOCK_SIZE / LANES + 6;

/// What a lane saw from a station on.
#[derive(Clone, Copy, Default)]
struct Stretch {
    start: usize,
    end: usize,
    next_row: usize,
}

/// Buffers that serve one block after another.
#[derive(Default)]
pub(super) struct Rotations {
    /// For each row, the next row above the row's first byte.
    links: Vec<u32>,
    lanes: Vec<u8>,
}

impl Rotations {
    /// Replaces the last column by the text, which is row `origin`.
    pub fn restore(&mut self, column: &mut [u8], origin: usize) -> Option<()> {
        if origin >= column.len() {
            return None;
        }
        if self.links.is_empty() {
            (self.links, self.lanes) = (vec![0; ROWS], vec![0; LANES * LANE_SIZE]);
        }
        let links: &mut [u32; ROWS] = self.links.first_chunk_mut()?;
        link(column, links);
        let stretches = travel(links, column.len(), self.lanes.first_chunk_mut()?);

        // A text that repeats itself links up as a shorter cycle, so the length decides when to stop.
        let (mut row, mut rest) = (origin, column);
        while let Some(first) = rest.first_mut() {
            let stretch = stretches.get(row / SPACING).filter(|known| row % SPACING == 0 && known.start < known.end);
            let mut count = 1;
            if let Some(stretch) = stretch {
                count = rest.len().min(stretch.end - stretch.start);
                rest[..count].copy_from_slice(&self.lanes[stretch.start..][..count]);
                row = stretch.next_row;
            } else {
                (row, *first) = follow(links, row);
            }
            rest = &mut rest[count..];
        }
        Some(())
    }
}

#[inline(always)]
fn follow(links: &[u32; ROWS], row: usize) -> (usize, u8) {
    let link = links[row % ROWS];
    ((link >> 8) as usize, link as u8)
}

/// A counting sort of the column. Its quarters go side by side, as runs would make each count wait for the last.
fn link(column: &[u8], links: &mut [u32; ROWS]) {
    const WAYS: usize = 4;
    #[inline(always)]
    fn each(column: &[u8], mut visit: impl FnMut(usize, usize, u8)) {
        let share = column.len() / WAYS;
        let ways: [&[u8]; WAYS] = std::array::from_fn(|way| &column[way * share..][..share]);
        for index in 0..share {
            ways.iter().enumerate().for_each(|(way, bytes)| visit(way, way * share + index, bytes[index]));
        }
        (WAYS * share..column.len()).for_each(|row| visit(WAYS - 1, row, column[row]));
    }
    let mut places = [[0u32; WAYS]; 256];
    each(column, |way, _, byte| places[usize::from(byte)][way] += 1);
    places.as_flattened_mut().iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
    each(column, |way, row, byte| {
        let place = &mut places[usize::from(byte)][way];
        links[*place as usize % ROWS] = (row as u32) << 8 | u32::from(byte);
        *place += 1;
    });
}

/// Runs the lanes until one finds no station left. The others then stop short, and leave the rest to `restore`.
fn travel(links: &[u32; ROWS], rows: usize, seen: &mut [u8; LANES * LANE_SIZE]) -> Vec<Stretch> {
    let mut stretches = vec![Stretch::default(); rows.div_ceil(SPACING)];
    if stretches.len() < LANES {
        return stretches;
    }
    let mut stations: [usize; LANES] = std::array::from_fn(|lane| lane);
    let mut at = stations.map(|station| station * SPACING);
    (0..LANES).for_each(|lane| stretches[lane].start = lane * LANE_SIZE);
    let mut unvisited = LANES;
    let mut step = 0;
    while unvisited + LANES <= stretches.len() && step < LANE_SIZE {
        for lane in 0..LANES {
            let place = lane * LANE_SIZE + step;
            (at[lane], seen[place]) = follow(links, at[lane]);
            if at[lane] % SPACING == 0 {
                let done = &mut stretches[stations[lane]];
                (done.end, done.next_row) = (place + 1, at[lane]);
                (stations[lane], at[lane]) = (unvisited, unvisited * SPACING);
                stretches[unvisited].start = place + 1;
                unvisited += 1;
            }
        }
        step += 1;
    }
    for lane in 0..LANES {
        let unfinished = &mut stretches[stations[lane]];
        (unfinished.end, unfinished.next_row) = (lane * LANE_SIZE + step, at[lane]);
    }
    stretches
}
