//! A batch of rows, column by column.

use std::sync::Arc;

use super::column::Column;
use super::slot::{Slot, SlotSet};
use super::table::Cells;

#[derive(Debug, Clone, Default)]
pub(crate) struct Frame {
    rows: usize,
    /// In slot order.
    columns: Vec<(Slot, Column)>,
    /// Where each row came from: its line within an input chunk, or its row in the enclosing frame.
    /// `None` is 0, 1, 2…
    origins: Option<Arc<Vec<u64>>>,
}

impl Frame {
    pub fn new(rows: usize) -> Frame {
        Frame { rows, ..Frame::default() }
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    fn position(&self, slot: Slot) -> Result<usize, usize> {
        self.columns.binary_search_by_key(&slot, |(slot, _)| *slot)
    }

    /// A frame without rows has every slot. In any other, the plan has made sure that the slot is there.
    pub fn get(&self, slot: Slot) -> &Column {
        static EMPTY: Column = Column::Missing(0);
        self.find(slot).unwrap_or_else(|| {
            assert!(self.is_empty(), "the plan reads {slot:?}, which nothing has filled");
            &EMPTY
        })
    }

    pub fn find(&self, slot: Slot) -> Option<&Column> {
        self.position(slot).ok().map(|position| &self.columns[position].1)
    }

    pub fn set(&mut self, slot: Slot, column: impl Into<Column>) {
        let column = column.into();
        debug_assert_eq!(column.len(), self.rows);
        match self.position(slot) {
            Ok(position) => self.columns[position].1 = column,
            Err(position) => self.columns.insert(position, (slot, column)),
        }
    }

    pub fn with(mut self, slot: Slot, column: impl Into<Column>) -> Frame {
        self.set(slot, column);
        self
    }

    /// Adds the columns of a frame with as many rows. As with [`Frame::set`], they replace any in the same slots.
    pub fn beside(mut self, other: Frame) -> Frame {
        self.columns.retain(|(slot, _)| other.find(*slot).is_none());
        self.columns.extend(other.columns);
        self.columns.sort_by_key(|(slot, _)| *slot);
        self
    }

    /// Only the columns in `slots`.
    pub fn keep(mut self, slots: &SlotSet) -> Frame {
        self.columns.retain(|(slot, _)| slots.contains(*slot));
        self
    }

    /// For each pair, the column in its first slot put in its second. Other columns go.
    pub fn moved(&self, moves: &[(Slot, Slot)]) -> Frame {
        let mut columns: Vec<_> = moves.iter().map(|&(from, to)| (to, self.get(from).clone())).collect();
        columns.sort_by_key(|(slot, _)| *slot);
        Frame { rows: self.rows, columns, origins: self.origins.clone() }
    }

    #[inline]
    pub fn origin(&self, row: usize) -> u64 {
        self.origins.as_ref().and_then(|origins| origins.get(row).copied()).unwrap_or(row as u64)
    }

    pub fn origins(&self) -> Arc<Vec<u64>> {
        self.origins.clone().unwrap_or_else(|| Arc::new((0..self.rows as u64).collect()))
    }

    pub fn with_origins(mut self, origins: Vec<u64>) -> Frame {
        self.origins = Some(Arc::new(origins));
        self
    }

    /// Makes each row its own origin.
    pub fn without_origins(mut self) -> Frame {
        self.origins = None;
        self
    }

    /// These rows, in this order; see [`Column::gather`]. Cells of one table stay together.
    pub fn gather(&self, rows: &[u32]) -> Frame {
        let mut gathered: Vec<(&Arc<Cells>, Arc<Cells>)> = Vec::new();
        let mut columns = Vec::with_capacity(self.columns.len());
        for (slot, column) in &self.columns {
            let Column::Cell(cells, index) = column else {
                columns.push((*slot, column.gather(rows)));
                continue;
            };
            let known = gathered.iter().position(|(old, _)| Arc::ptr_eq(old, cells)).unwrap_or_else(|| {
                gathered.push((cells, Arc::new(cells.gather(rows))));
                gathered.len() - 1
            });
            columns.push((*slot, Column::Cell(Arc::clone(&gathered[known].1), *index)));
        }
        let origins = rows.iter().map(|&row| self.origin(row as usize)).collect();
        Frame { rows: rows.len(), columns, origins: Some(Arc::new(origins)) }
    }

    pub fn slice(&self, rows: std::ops::Range<usize>) -> Frame {
        if rows.len() == self.rows { self.clone() } else { self.gather(&Vec::from_iter(rows.map(|row| row as u32))) }
    }

    /// The rows whose flag is 1.
    pub fn filter(self, flags: &[u8]) -> Frame {
        let rows = Frame::rows_where(flags);
        if rows.len() == self.rows { self } else { self.gather(&rows) }
    }

    /// The positions of the flags that are 1.
    pub fn rows_where(flags: &[u8]) -> Vec<u32> {
        // Written without a branch, since a filter's outcome is hard to predict.
        let (mut rows, mut count) = (vec![0; flags.len()], 0);
        for (row, &flag) in flags.iter().enumerate() {
            rows[count] = row as u32;
            count += usize::from(flag == 1);
        }
        rows.truncate(count);
        rows
    }

    /// Frames end to end. A slot that one of them lacks is missing there.
    pub fn concat(frames: &[&Frame]) -> Frame {
        if let [frame] = frames {
            return Frame::clone(frame);
        }
        let mut slots: Vec<Slot> = frames.iter().flat_map(|frame| &frame.columns).map(|(slot, _)| *slot).collect();
        slots.sort_unstable();
        slots.dedup();
        let blanks: Vec<Column> = frames.iter().map(|frame| Column::Missing(frame.rows)).collect();
        let column = |slot| {
            let parts = frames.iter().zip(&blanks);
            let parts = parts.map(|(frame, blank)| frame.position(slot).map_or(blank, |at| &frame.columns[at].1));
            (slot, Column::concat(&parts.collect::<Vec<_>>()))
        };
        let origins: Vec<u64> = frames.iter().flat_map(|frame| (0..frame.rows).map(|row| frame.origin(row))).collect();
        Frame { rows: origins.len(), columns: slots.into_iter().map(column).collect(), origins: Some(origins.into()) }
    }

    /// See [`Column::size`].
    pub fn size(&self) -> usize {
        self.columns.iter().map(|(_, column)| column.size()).sum()
    }
}
