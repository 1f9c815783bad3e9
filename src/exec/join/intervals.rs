//! Finds the right rows whose intervals overlap a left row's.
//!
//! Each key's rows are put in the order of their starts and read as a balanced tree, in which every node also has the
//! greatest end beneath it. A search costs the logarithm of their number, and then one step for each hit.

use std::ops::Range;

/// Intervals of a like length are swept together, so that a few very long ones do not keep the rest in play.
pub(super) fn length_class(start: f64, end: f64) -> u8 {
    (((end - start) as u64 | 255).ilog2() / 4) as u8
}

/// Below this many nodes, looking at each is quicker than descending.
const LEAF: usize = 8;

#[derive(Clone, Copy)]
struct Node {
    start: f64,
    end: f64,
    greatest_end: f64,
    row: u32,
}

pub(super) struct Intervals(Vec<Node>);

impl Intervals {
    /// `groups` has where each key's rows start, and where the last's end. A row with a missing bound is never found.
    pub fn new(starts: &[f64], ends: &[f64], groups: &[u32]) -> Intervals {
        let node = |((&start, &end), row): ((&f64, &f64), u32)| match start.is_nan() || end.is_nan() {
            true => Node { start: f64::INFINITY, end: f64::NAN, greatest_end: f64::NAN, row },
            false => Node { start, end, greatest_end: end, row },
        };
        let mut nodes: Vec<Node> = starts.iter().zip(ends).zip(0..).map(node).collect();
        for &[start, end] in groups.array_windows() {
            let nodes = &mut nodes[start as usize..end as usize];
            nodes.sort_by(|left, right| left.start.total_cmp(&right.start));
            mark_ends(nodes);
        }
        Intervals(nodes)
    }

    /// Appends the rows of one key that overlap `start..=end`.
    pub fn find(&self, group: Range<usize>, start: f64, end: f64, rows: &mut Vec<u32>) {
        search(&self.0[group], start, end, rows);
    }
}

fn mark_ends(nodes: &mut [Node]) -> f64 {
    let (before, rest) = nodes.split_at_mut(nodes.len() / 2);
    let Some((middle, after)) = rest.split_first_mut() else { return f64::NAN };
    middle.greatest_end = middle.end.max(mark_ends(before)).max(mark_ends(after));
    middle.greatest_end
}

fn search(mut nodes: &[Node], start: f64, end: f64, rows: &mut Vec<u32>) {
    while nodes.len() > LEAF {
        let (before, rest) = nodes.split_at(nodes.len() / 2);
        let middle = &rest[0];
        if middle.greatest_end < start {
            return;
        }
        if middle.start <= end {
            search(before, start, end, rows);
            rows.extend((middle.end >= start).then_some(middle.row));
            nodes = &rest[1..];
        } else {
            nodes = before;
        }
    }
    rows.extend(nodes.iter().filter(|node| node.start <= end && node.end >= start).map(|node| node.row));
}
