//! Kernels: what expressions and aggregates do to columns. They know nothing of names or of the plan.

pub(crate) mod aggregate;
pub(crate) mod arithmetic;
pub(crate) mod calendar;
pub(crate) mod compare;
pub(crate) mod convert;
pub(crate) mod growth;
pub(crate) mod lengths;
pub(crate) mod normal;
pub(crate) mod rounding;
pub(crate) mod rows;
pub(crate) mod running;
pub(crate) mod split;
pub(crate) mod text;

use crate::data::{Frame, Slot, quoted_name};
use crate::error::{Error, Result, shown};

/// What a kernel does with a value that it cannot take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Faults {
    Stop,
    /// Under `try`.
    BecomeMissing,
}

impl Faults {
    /// A data error in `row`, or else `missing`.
    #[cold]
    pub fn raise<T>(self, row: usize, missing: T, message: impl FnOnce() -> String) -> Result<T> {
        if self == Faults::Stop { Err(Error::data(message()).in_row(row)) } else { Ok(missing) }
    }
}

/// What `value` gives for each row, or its first error. Unlike `collect`, it sizes the vector once.
#[inline(always)]
pub(crate) fn try_each<T>(rows: usize, mut value: impl FnMut(usize) -> Result<T>) -> Result<Vec<T>> {
    let mut values = Vec::with_capacity(rows);
    for row in 0..rows {
        values.push(value(row)?);
    }
    Ok(values)
}

/// One row as a message shows it, by those of the named slots that the frame has.
pub(crate) fn describe(frame: &Frame, named: &[(String, Slot)], row: usize) -> String {
    let field = |(name, slot): &(String, Slot)| {
        let value = convert::spell(&frame.find(*slot)?.gather(&[row as u32]));
        Some(format!("{} is {}", quoted_name(name), value.get(0).map_or("missing".to_owned(), shown)))
    };
    named.iter().filter_map(field).collect::<Vec<_>>().join(", ")
}
