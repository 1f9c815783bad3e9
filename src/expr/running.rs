//! Values that depend on the rows before, in runs of rows that share a key.

use std::sync::Arc;

use super::try_each;
use crate::data::{Column, Frame, MISSING_INT, Slot, TextsBuilder, quoted_name};
use crate::error::{Error, Result, shown};

/// What one batch leaves for the next.
#[derive(Debug, Clone, Default)]
pub(crate) struct Carry {
    count: i64,
    int: Option<i64>,
    float: Option<f64>,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
}

/// Is given a batch, whether each row starts a run, and the state of the run that the batch begins in.
pub(crate) type Running = Arc<dyn Fn(&Frame, &[bool], &mut Carry) -> Result<Column> + Send + Sync>;

/// What `step` gives for each row, with the state made new at the start of each run.
#[inline(always)]
fn each<T>(starts: &[bool], carry: &mut Carry, mut step: impl FnMut(usize, &mut Carry) -> Result<T>) -> Result<Vec<T>> {
    try_each(starts.len(), |row| {
        if starts[row] {
            *carry = Carry::default();
        }
        step(row, carry)
    })
}

/// For each row, the text that `step` leaves held. `step` moves a pair of texts along, with no copy until the batch ends.
fn holding<'a>(
    starts: &[bool],
    held: &'a Carry,
    mut step: impl FnMut(usize, &mut [Option<&'a [u8]>; 2]) -> Result<Option<&'a [u8]>>,
) -> Result<(Column, Carry)> {
    let (mut pair, mut texts) = ([held.key.as_deref(), held.value.as_deref()], TextsBuilder::default());
    for (row, &is_start) in starts.iter().enumerate() {
        pair = if is_start { [None; 2] } else { pair };
        texts.push(step(row, &mut pair)?);
    }
    let [key, value] = pair.map(|text| text.map(<[u8]>::to_vec));
    Ok((texts.finish().into(), Carry { key, value, ..Carry::default() }))
}

fn settle(carry: &mut Carry, (column, next): (Column, Carry)) -> Result<Column> {
    *carry = next;
    Ok(column)
}

/// The position from 1.
pub(crate) fn position() -> Running {
    Arc::new(|_, starts, carry| {
        let next = |&is_start: &bool| {
            carry.count = if is_start { 1 } else { carry.count + 1 };
            carry.count
        };
        Ok(starts.iter().map(next).collect::<Vec<i64>>().into())
    })
}

/// Whether the flag has been true in every row so far.
pub(crate) fn so_far(flag: Slot) -> Running {
    Arc::new(move |frame, starts, carry| {
        let flags = frame.get(flag).bools();
        let step = |row: usize, carry: &mut Carry| {
            carry.count += i64::from(flags[row] != 1);
            Ok(u8::from(carry.count == 0))
        };
        Ok(each(starts, carry, step)?.into())
    })
}

pub(crate) fn sum_of_ints(slot: Slot) -> Running {
    Arc::new(move |frame, starts, carry| {
        let values = frame.get(slot).ints();
        let step = |row: usize, carry: &mut Carry| {
            if values[row] != MISSING_INT {
                let sum = carry.int.unwrap_or(0).checked_add(values[row]).filter(|&sum| sum != MISSING_INT);
                carry.int = Some(sum.ok_or_else(|| Error::data("the running sum overflows an int").in_row(row))?);
            }
            Ok(carry.int.unwrap_or(MISSING_INT))
        };
        Ok(each(starts, carry, step)?.into())
    })
}

pub(crate) fn sum_of_floats(slot: Slot) -> Running {
    Arc::new(move |frame, starts, carry| {
        let values = frame.get(slot).floats();
        let step = |row: usize, carry: &mut Carry| {
            if !values[row].is_nan() {
                carry.float = Some(carry.float.unwrap_or(0.0) + values[row]);
            }
            Ok(carry.float.unwrap_or(f64::NAN))
        };
        Ok(each(starts, carry, step)?.into())
    })
}

/// The position of the first row with the same key. The rows are in the key's order.
pub(crate) fn rank(key: Slot) -> Running {
    Arc::new(move |frame, starts, carry| {
        let (keys, before) = (frame.get(key).texts(), carry.key.take());
        let ranks = each(starts, carry, |row, carry| {
            carry.count += 1;
            if carry.int.is_none() || keys.get(row) != row.checked_sub(1).map_or(before.as_deref(), |row| keys.get(row))
            {
                carry.int = Some(carry.count);
            }
            Ok(keys.get(row).and(carry.int).unwrap_or(MISSING_INT))
        })?;
        carry.key = keys.iter().last().map_or(before, |key| key.map(<[u8]>::to_vec));
        Ok(ranks.into())
    })
}

/// The text of the row before.
pub(crate) fn previous(slot: Slot) -> Running {
    Arc::new(move |frame, starts, carry| {
        let values = frame.get(slot).texts();
        let result = holding(starts, carry, |row, [_, held]| Ok(std::mem::replace(held, values.get(row))))?;
        settle(carry, result)
    })
}

/// The first text of the run.
pub(crate) fn first(slot: Slot) -> Running {
    Arc::new(move |frame, starts, carry| {
        let values = frame.get(slot).texts();
        let result = holding(starts, carry, |row, [_, held]| {
            *held = held.or(values.get(row));
            Ok(*held)
        })?;
        settle(carry, result)
    })
}

/// The text whose key is the least, or the greatest, so far.
pub(crate) fn extreme(key: Slot, value: Slot, is_max: bool) -> Running {
    Arc::new(move |frame, starts, carry| {
        let (keys, values) = (frame.get(key).texts(), frame.get(value).texts());
        let result = holding(starts, carry, |row, [best, held]| {
            let key = keys.get(row);
            if key.is_some() && (best.is_none() || if is_max { key > *best } else { key < *best }) {
                (*best, *held) = (key, values.get(row));
            }
            Ok(*held)
        })?;
        settle(carry, result)
    })
}

/// Stops where a run has two spellings of the key `name`.
pub(crate) fn one_spelling(slot: Slot, name: String) -> Running {
    Arc::new(move |frame, starts, carry| {
        let spellings = frame.get(slot).texts();
        let result = holding(starts, carry, |row, [_, first]| {
            *first = first.or(spellings.get(row));
            check_spelling(&name, *first, spellings.get(row)).map(|()| None)
        })?;
        settle(carry, result)
    })
}

/// Two spellings of one value may really be two codes, so they are not merged unasked. A zero's sign is no matter.
#[inline]
pub(crate) fn check_spelling(name: &str, first: Option<&[u8]>, other: Option<&[u8]>) -> Result<()> {
    let (Some(first), Some(other)) = (first, other) else { return Ok(()) };
    if first == other || first.strip_prefix(b"-").unwrap_or(first) == other.strip_prefix(b"-").unwrap_or(other) {
        return Ok(());
    }
    let name = quoted_name(name);
    let error =
        Error::data(format!("{name} holds {} and {}, which are one value or two codes", shown(first), shown(other)));
    let kind = if crate::data::number::Decimal::parse(first).is_some() {
        "float"
    } else if first.contains(&b':') {
        "datetime"
    } else {
        "bool"
    };
    Err(error.hint(format!("--types {name}:text keeps them apart, and --types {name}:{kind} merges them")))
}

/// Shows `see` each text that is present, in order.
pub(crate) fn observe(slot: Slot, see: impl Fn(&[u8]) -> Result<()> + Send + Sync + 'static) -> Running {
    Arc::new(move |frame, _, _| {
        frame.get(slot).texts().iter().flatten().try_for_each(&see)?;
        Ok(has_learned(true, frame))
    })
}

/// What a running column that only looks at its rows gives: it is missing unless the batch has told it something new.
pub(crate) fn has_learned(is_news: bool, frame: &Frame) -> Column {
    if is_news { vec![1u8; frame.len()].into() } else { Column::Missing(frame.len()) }
}
