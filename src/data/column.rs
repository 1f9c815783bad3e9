//! One field's values for a batch of rows. Clones share their storage.

use std::sync::Arc;

use super::frame::Frame;
use super::simd::widest;
use super::table::Cells;
use super::texts::{Range, Texts, TextsBuilder};

/// A NaN that a typed file held as a value. It is missing as any other is, but a typed file gets it back.
pub(crate) const STORED_NAN: f64 = f64::from_bits(0x7ff8_0000_0000_0001);

pub(crate) fn is_stored_nan(value: f64) -> bool {
    value.to_bits() == STORED_NAN.to_bits()
}

/// A missing int. Reading this one value as an int is an overflow. A missing float is NaN.
pub(crate) const MISSING_INT: i64 = i64::MIN;
/// A missing bool; false is 0 and true is 1.
pub(crate) const MISSING_BOOL: u8 = 2;
/// In a list of rows to gather, a row of missing values.
pub(crate) const NO_ROW: u32 = u32::MAX;

#[derive(Debug, Clone)]
pub(crate) enum Column {
    /// This many missing values, of any type.
    Missing(usize),
    /// Text, or any value that still has the spelling that it was read with.
    Text(Texts),
    /// Like `Text`: one column of a table.
    Cell(Arc<Cells>, usize),
    Int(Arc<Vec<i64>>),
    Float(Arc<Vec<f64>>),
    Bool(Arc<Vec<u8>>),
    List(List),
}

/// Row `r` holds the items `offsets[r]..offsets[r + 1]`. The offsets run from 0 to the number of items.
#[derive(Debug, Clone)]
pub(crate) struct List {
    pub offsets: Arc<Vec<u32>>,
    pub items: Arc<Frame>,
}

impl List {
    pub fn new(offsets: Vec<u32>, items: Frame) -> List {
        List { offsets: Arc::new(offsets), items: Arc::new(items) }
    }

    /// The lists of `rows` rows, from items whose origins are their rows, in ascending order.
    pub fn from_owned(items: Frame, rows: usize) -> List {
        let mut offsets = vec![0; rows + 1];
        items.origins().iter().for_each(|&owner| offsets[owner as usize + 1] += 1);
        (0..rows).for_each(|row| offsets[row + 1] += offsets[row]);
        List::new(offsets, items)
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn range(&self, row: usize) -> std::ops::Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// The row that each item belongs to.
    pub fn owners(&self) -> Vec<u32> {
        owners(&self.offsets)
    }

    /// The items, each with its row as its origin.
    pub fn owned_items(&self) -> Frame {
        Frame::clone(&self.items).with_origins(self.owners().into_iter().map(u64::from).collect())
    }

    fn gather(&self, rows: &[u32]) -> List {
        let (mut offsets, mut items) = (Vec::with_capacity(rows.len() + 1), Vec::new());
        offsets.push(0);
        for &row in rows {
            if row != NO_ROW {
                items.extend(self.offsets[row as usize]..self.offsets[row as usize + 1]);
            }
            offsets.push(items.len() as u32);
        }
        List::new(offsets, self.items.gather(&items))
    }
}

/// For runs that begin at `offsets`, the last of which is their end, the run that each position is in.
pub(crate) fn owners(offsets: &[u32]) -> Vec<u32> {
    // A sum over marks, since a loop for each run would be mispredicted at every end.
    let mut owners = vec![0u32; offsets.last().map_or(0, |&end| end as usize) + 1];
    offsets.iter().skip(1).for_each(|&end| owners[end as usize] += 1);
    owners.pop();
    let mut sum = 0;
    for owner in &mut owners {
        sum += *owner;
        *owner = sum;
    }
    owners
}

macro_rules! column_from_vector {
    ($($variant:ident: $value:ty),*) => {$(
        impl From<Vec<$value>> for Column {
            fn from(values: Vec<$value>) -> Column {
                Column::$variant(Arc::new(values))
            }
        }
    )*};
}
column_from_vector!(Int: i64, Float: f64, Bool: u8);

impl From<Texts> for Column {
    fn from(texts: Texts) -> Column {
        Column::Text(texts)
    }
}

impl From<List> for Column {
    fn from(list: List) -> Column {
        Column::List(list)
    }
}

impl Column {
    pub fn len(&self) -> usize {
        match self {
            Column::Missing(rows) => *rows,
            Column::Text(texts) => texts.len(),
            Column::Cell(cells, _) => cells.len(),
            Column::Int(values) => values.len(),
            Column::Float(values) => values.len(),
            Column::Bool(values) => values.len(),
            Column::List(list) => list.len(),
        }
    }

    /// The length of a column that the checked plan says is of another kind, and so must be all missing.
    fn missing_rows(&self) -> usize {
        assert!(matches!(self, Column::Missing(_)), "a column is not of the kind that the plan gave it");
        self.len()
    }

    pub fn texts(&self) -> Texts {
        match self {
            Column::Text(texts) => texts.clone(),
            Column::Cell(cells, index) => cells.column(*index),
            _ => Texts::repeated(None, self.missing_rows()),
        }
    }

    pub fn ints(&self) -> Arc<Vec<i64>> {
        let Column::Int(values) = self else { return Arc::new(vec![MISSING_INT; self.missing_rows()]) };
        Arc::clone(values)
    }

    pub fn floats(&self) -> Arc<Vec<f64>> {
        let Column::Float(values) = self else { return Arc::new(vec![f64::NAN; self.missing_rows()]) };
        Arc::clone(values)
    }

    pub fn bools(&self) -> Arc<Vec<u8>> {
        let Column::Bool(values) = self else { return Arc::new(vec![MISSING_BOOL; self.missing_rows()]) };
        Arc::clone(values)
    }

    pub fn list(&self) -> List {
        let Column::List(list) = self else { return List::new(vec![0; self.missing_rows() + 1], Frame::new(0)) };
        list.clone()
    }

    /// 1 where the row has a value, else 0.
    pub fn presence(&self) -> Vec<u8> {
        match self {
            Column::Missing(rows) => vec![0; *rows],
            Column::Text(_) | Column::Cell(..) => {
                self.texts().ranges.iter().map(|range| u8::from(!range.is_missing())).collect()
            }
            Column::Int(values) => values.iter().map(|&value| u8::from(value != MISSING_INT)).collect(),
            Column::Float(values) => values.iter().map(|value| u8::from(!value.is_nan())).collect(),
            Column::Bool(values) => values.iter().map(|&value| u8::from(value != MISSING_BOOL)).collect(),
            Column::List(list) => list.offsets.array_windows().map(|[start, end]| u8::from(start < end)).collect(),
        }
    }

    /// The values of `rows`, in that order. [`NO_ROW`] gives a missing value.
    pub fn gather(&self, rows: &[u32]) -> Column {
        fn pick<T: Copy>(values: &[T], rows: &[u32], missing: T) -> Vec<T> {
            rows.iter().map(|&row| values.get(row as usize).copied().unwrap_or(missing)).collect()
        }
        match self {
            Column::Missing(_) => Column::Missing(rows.len()),
            Column::Text(texts) => texts.with_ranges(pick(&texts.ranges, rows, Range::MISSING)).prefetched().into(),
            Column::Cell(cells, index) => Column::Cell(Arc::new(cells.gather(rows)), *index),
            Column::Int(values) => pick(values, rows, MISSING_INT).into(),
            Column::Float(values) => pick(values, rows, f64::NAN).into(),
            Column::Bool(values) => pick(values, rows, MISSING_BOOL).into(),
            Column::List(list) => list.gather(rows).into(),
        }
    }

    /// The same values, missing where the flag is 1.
    pub fn cleared(&self, flags: &[u8]) -> Column {
        if !flags.contains(&1) {
            return self.clone();
        }
        if let Column::Text(_) | Column::Cell(..) = self {
            let texts = self.texts();
            let mut ranges = texts.ranges.to_vec();
            widest(
                #[inline(always)]
                || {
                    for (range, &flag) in ranges.iter_mut().zip(flags) {
                        *range = std::hint::select_unpredictable(flag == 1, Range::MISSING, *range);
                    }
                },
            );
            return texts.with_ranges(ranges).into();
        }
        self.gather(&flags.iter().zip(0..).map(|(&flag, row)| if flag == 1 { NO_ROW } else { row }).collect::<Vec<_>>())
    }

    /// Columns of one kind, end to end. The items of lists must be in the same slots.
    pub fn concat(columns: &[&Column]) -> Column {
        fn join<T: Copy>(columns: &[&Column], values: fn(&Column) -> Arc<Vec<T>>) -> Vec<T> {
            let mut all = Vec::new();
            columns.iter().for_each(|column| all.extend_from_slice(&values(column)));
            all
        }
        match columns.iter().find(|column| !matches!(column, Column::Missing(_))) {
            None | Some(Column::Missing(_)) => Column::Missing(columns.iter().map(|column| column.len()).sum()),
            Some(Column::Text(_) | Column::Cell(..)) => concat_texts(columns).into(),
            Some(Column::Int(_)) => join(columns, Column::ints).into(),
            Some(Column::Float(_)) => join(columns, Column::floats).into(),
            Some(Column::Bool(_)) => join(columns, Column::bools).into(),
            Some(Column::List(_)) => {
                let lists: Vec<List> = columns.iter().map(|column| column.list()).collect();
                let mut offsets = vec![0];
                for list in &lists {
                    let base = offsets[offsets.len() - 1];
                    offsets.extend(list.offsets[1..].iter().map(|offset| base + offset));
                }
                List::new(offsets, Frame::concat(&lists.iter().map(|list| &*list.items).collect::<Vec<_>>())).into()
            }
        }
    }

    /// About how many bytes the values take, counting only the parts of shared buffers that they use.
    pub fn size(&self) -> usize {
        match self {
            Column::Missing(_) => 0,
            Column::Text(texts) => texts.size() + 8 * self.len(),
            Column::Cell(cells, _) => (cells.table.bytes.len() / cells.table.starts.len() + 8) * self.len(),
            Column::List(list) => list.items.size() + 4 * self.len(),
            _ => 8 * self.len(),
        }
    }
}

fn concat_texts(columns: &[&Column]) -> Texts {
    let parts: Vec<Texts> = columns.iter().map(|column| column.texts()).collect();
    if parts.iter().all(|part| Arc::ptr_eq(&part.bytes, &parts[0].bytes)) {
        return parts[0].with_ranges(parts.iter().flat_map(|part| part.ranges.iter().copied()).collect());
    }
    let (values, size) = (parts.iter().map(Texts::len).sum(), parts.iter().map(Texts::size).sum::<usize>());
    let mut all = TextsBuilder::with_capacity(values, size + 128);
    for part in &parts {
        for range in part.ranges.iter() {
            range.append_to(&part.bytes, &mut all.bytes);
            if range.is_missing() { all.end_missing() } else { all.end() }
        }
    }
    all.finish()
}
