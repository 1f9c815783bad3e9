//! The values of many groups, brought together group by group.

pub(super) struct Grouped<T> {
    values: Vec<T>,
    /// Where each group's values start, and where the last's end.
    starts: Vec<usize>,
}

impl<T: Copy + Default> Grouped<T> {
    /// `counts` says how many of `values` each group has. They keep their order.
    pub fn new(counts: &[usize], values: impl Iterator<Item = (T, u32)>) -> Grouped<T> {
        let mut total = 0;
        // Each group's cursor is one place on, where it ends as the start of the next.
        let cursors = counts.iter().map(|count| {
            let start = total;
            total += count;
            start
        });
        let mut starts: Vec<usize> = std::iter::once(0).chain(cursors).collect();
        let mut placed = vec![T::default(); total];
        for (value, group) in values {
            let cursor = &mut starts[group as usize + 1];
            placed[*cursor] = value;
            *cursor += 1;
        }
        Grouped { values: placed, starts }
    }

    pub fn of(&self, group: usize) -> &[T] {
        &self.values[self.starts[group]..self.starts[group + 1]]
    }

    pub fn of_mut(&mut self, group: usize) -> &mut [T] {
        &mut self.values[self.starts[group]..self.starts[group + 1]]
    }
}
