//! Arrow arrays as columns.

use std::fmt::NumBuffer;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, UnionArray, make_array};
use arrow_buffer::NullBuffer;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::shapes::{decoded, item, kind};
use super::{Fault, is_read};
use crate::data::number::parse_float;
use crate::data::{
    Column, Form, Frame, Kind, Leaf, List, MISSING_BOOL, MISSING_INT, Range, STORED_NAN, Shape, SlotSet, Texts,
    TextsBuilder,
};
use crate::error::shown;
use crate::format::read::schema::spells;

/// A value that does not convert is an error, and not a null.
pub(in crate::format) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, arrow_schema::ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// The same bits as another type, such as instants under a zone whose name need not be known.
pub(in crate::format) fn relabelled(array: &dyn Array, to: DataType) -> Result<ArrayRef, arrow_schema::ArrowError> {
    array.to_data().into_builder().data_type(to).build().map(make_array)
}

/// The decimals whose digits are those of a count of `unit`.
pub(in crate::format) fn in_seconds(unit: TimeUnit) -> DataType {
    let places = match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    DataType::Decimal128(38, places)
}

pub(super) fn frame(batch: &RecordBatch, shape: &Shape, live: &SlotSet) -> Result<Frame, Fault> {
    let mut frame = Frame::new(batch.num_rows());
    let mut columns = batch.schema_ref().fields().iter().zip(batch.columns()).peekable();
    for (name, field) in shape.fields().iter().filter(|(_, field)| is_read(field, live)) {
        // They are nearly always in the same order, and a search for each would be slow in a wide table.
        while columns.next_if(|(known, _)| known.name() != name).is_some() {}
        let array = columns.next().map(|(_, array)| array).or_else(|| batch.column_by_name(name));
        let filled = fill(array.ok_or("a column is absent")?, None, field, live, &mut frame);
        filled.map_err(|fault| format!("{}: {fault}", crate::data::quoted_name(name)))?;
    }
    Ok(frame)
}

/// `outer` says where the struct that holds the array is null, and so the array's values mean nothing.
fn fill(
    array: &ArrayRef,
    outer: Option<&NullBuffer>,
    shape: &Shape,
    live: &SlotSet,
    frame: &mut Frame,
) -> Result<(), Fault> {
    if !is_read(shape, live) {
        return Ok(());
    }
    let array = &cast(array, decoded(array.data_type()))?;
    if let Some(union) = array.as_union_opt() {
        return fill_union(union, outer, shape, live, frame);
    }
    let nulls = NullBuffer::union(outer, array.logical_nulls().as_ref());
    match shape {
        Shape::Leaf(leaf) => frame.set(leaf.slot, column(array, nulls.as_ref(), leaf)?),
        Shape::Entity(fields) => {
            let entity = array.as_struct_opt().ok_or("it is no struct")?;
            for (name, field) in fields.iter().filter(|(_, field)| is_read(field, live)) {
                fill(entity.column_by_name(name).ok_or("a field is absent")?, nulls.as_ref(), field, live, frame)?;
            }
        }
        Shape::List(slot, shape) => frame.set(*slot, list(array, nulls.as_ref(), shape, live)?),
        Shape::Union(_) => return Err("it is no union".into()),
    }
    Ok(())
}

fn list(array: &ArrayRef, nulls: Option<&NullBuffer>, shape: &Shape, live: &SlotSet) -> Result<Column, Fault> {
    let (offsets, values, is_map): (_, ArrayRef, _) = match array.as_map_opt() {
        Some(map) => (map.offsets().clone(), Arc::new(map.entries().clone()), true),
        None => {
            let item = item(array.data_type()).ok_or("it is no list")?;
            let list = cast(array, &DataType::List(Arc::new(item.clone())))?;
            (list.as_list::<i32>().offsets().clone(), Arc::clone(list.as_list::<i32>().values()), false)
        }
    };
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    let values = values.slice(first as usize, (last - first) as usize);
    let mut items = Frame::new(values.len());
    match values.as_struct_opt().filter(|_| is_map) {
        Some(entries) => {
            for (part, (_, field)) in entries.columns().iter().zip(shape.fields()) {
                fill(part, None, field, live, &mut items)?;
            }
        }
        None => fill(&values, None, shape, live, &mut items)?,
    }
    let column = Column::from(List::new(offsets.iter().map(|offset| (offset - first) as u32).collect(), items));
    // A null list may still span items.
    let is_hiding =
        |row: usize| u8::from(nulls.is_some_and(|nulls| nulls.is_null(row)) && offsets[row] < offsets[row + 1]);
    Ok(column.cleared(&(0..array.len()).map(is_hiding).collect::<Vec<_>>()))
}

fn fill_union(
    union: &UnionArray,
    outer: Option<&NullBuffer>,
    shape: &Shape,
    live: &SlotSet,
    frame: &mut Frame,
) -> Result<(), Fault> {
    let mut members = Vec::new();
    for (id, field) in union.fields().iter() {
        members.push((kind(field.data_type()), arrow_select::union_extract::union_extract_by_id(union, id)?));
    }
    let mut nested = members.iter().filter(|(kind, _)| kind.is_none());
    for shape in if let Shape::Union(shapes) = shape { &shapes[..] } else { std::slice::from_ref(shape) } {
        let Shape::Leaf(leaf) = shape else {
            fill(&nested.next().ok_or("a member is absent")?.1, outer, shape, live, frame)?;
            continue;
        };
        let mut parts = Vec::new();
        for (_, array) in members.iter().filter(|(kind, _)| kind.as_ref() == Some(&leaf.kind)) {
            parts.push(column(array, NullBuffer::union(outer, array.logical_nulls().as_ref()).as_ref(), leaf)?.texts());
        }
        frame
            .set(leaf.slot, (0..union.len()).map(|row| parts.iter().find_map(|part| part.get(row))).collect::<Texts>());
    }
    Ok(())
}

fn with_nulls<T: Copy>(mut values: Vec<T>, nulls: Option<&NullBuffer>, missing: T) -> Vec<T> {
    if let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| values[row] = missing);
    }
    values
}

pub(super) fn column(array: &ArrayRef, nulls: Option<&NullBuffer>, leaf: &Leaf) -> Result<Column, Fault> {
    Ok(match (&leaf.form, &leaf.kind) {
        (_, Kind::Unknown) => Column::Missing(array.len()),
        (Form::Native, Kind::Int) => {
            let values = cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().values().to_vec();
            let is_lost =
                |(row, &value): (usize, &i64)| value == MISSING_INT && nulls.is_none_or(|nulls| nulls.is_valid(row));
            if values.contains(&MISSING_INT) && values.iter().enumerate().any(is_lost) {
                return Err("a value lies outside the range that the file's statistics give".into());
            }
            with_nulls(values, nulls, MISSING_INT).into()
        }
        (Form::Native, Kind::Float) => {
            let mut values = match array.as_primitive_opt::<Float32Type>() {
                Some(singles) => singles.values().iter().copied().map(widened).collect(),
                None => cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().to_vec(),
            };
            values.iter_mut().for_each(|value| *value = if value.is_nan() { STORED_NAN } else { *value });
            with_nulls(values, nulls, f64::NAN).into()
        }
        (Form::Native, _) => {
            let values = array.as_boolean_opt().ok_or("it is no bool")?.values().iter().map(u8::from).collect();
            with_nulls(values, nulls, MISSING_BOOL).into()
        }
        _ => {
            let texts = spelled(array, &leaf.kind)?;
            let texts = Texts::new(texts.bytes, with_nulls(Arc::unwrap_or_clone(texts.ranges), nulls, Range::MISSING));
            let is_valid = |text: &&[u8]| match leaf.kind {
                Kind::Date | Kind::Time | Kind::Datetime => spells(&leaf.kind, text),
                Kind::Json => serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok(),
                _ => true,
            };
            if let Some(text) = texts.iter().flatten().find(|text| !is_valid(text)) {
                return Err(format!("{} is beyond what a {} can be", shown(text), leaf.kind).into());
            }
            texts.into()
        }
    })
}

/// The double with the same short spelling, so that 1.1 is not 1.100000023841858.
fn widened(single: f32) -> f64 {
    let spelled = single.is_finite().then(|| parse_float(zmij::Buffer::new().format_finite(single).as_bytes()));
    spelled.flatten().filter(|&double| double as f32 == single).unwrap_or(single.into())
}

/// The values as text, with anything in the place of a null.
fn spelled(array: &ArrayRef, kind: &Kind) -> Result<Texts, Fault> {
    let mut texts = TextsBuilder::with_capacity(array.len(), 16 * array.len());
    let array = match array.data_type() {
        _ if *kind == Kind::Bytes => {
            for bytes in cast(array, &DataType::Binary)?.as_binary::<i32>() {
                texts.push(Some(BASE64_STANDARD.encode(bytes.unwrap_or_default()).as_bytes()));
            }
            return Ok(texts.finish());
        }
        DataType::FixedSizeBinary(16) => {
            for bytes in array.as_fixed_size_binary() {
                let hex =
                    format!("{:032x}", bytes.and_then(|bytes| bytes.try_into().ok()).map_or(0, u128::from_be_bytes));
                texts.push(Some([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").as_bytes()));
            }
            return Ok(texts.finish());
        }
        DataType::Duration(unit) => {
            let counts = cast(&cast(array, &DataType::Int64)?, &DataType::Decimal128(38, 0))?;
            relabelled(&counts, in_seconds(*unit))?
        }
        DataType::Int64 => {
            for &value in array.as_primitive::<Int64Type>().values() {
                texts.push(Some(value.format_into(&mut NumBuffer::new()).as_bytes()));
            }
            return Ok(texts.finish());
        }
        DataType::Timestamp(unit, Some(_)) => relabelled(array, DataType::Timestamp(*unit, Some("+00:00".into())))?,
        DataType::Date64 => cast(array, &DataType::Date32)?,
        _ => Arc::clone(array),
    };
    let texts = copied(cast(&array, &DataType::Utf8)?.as_string());
    Ok(if array.data_type().is_floating() { texts.without(&[b"NaN"]) } else { texts })
}

fn copied(strings: &StringArray) -> Texts {
    let offsets = strings.value_offsets();
    let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let mut ranges = vec![Range::MISSING; strings.len()];
    for (range, &[start, end]) in ranges.iter_mut().zip(offsets.array_windows()) {
        *range = Range::new(start as usize - first, end as usize - first);
    }
    // The padding lets the last values be read a block at a time too.
    Texts::new(Arc::new([&strings.value_data()[first..last], &[0; 32]].concat()), ranges)
}
