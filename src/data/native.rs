//! Computed ints, floats and bools as text.

use std::sync::Arc;

use super::number::write_int;
use super::{Column, MISSING_INT, Range, Texts, TextsBuilder};

const PADDING: usize = 32;

/// The text of each value of a column of plain values.
pub(crate) fn spelled(column: &Column, write_float: impl Fn(f64, &mut Vec<u8>)) -> Texts {
    match column {
        Column::Int(values) => each_written(values, |value| value == MISSING_INT, write_int),
        Column::Float(values) => each_written(values, f64::is_nan, write_float),
        Column::Bool(values) => {
            let words = [Range::new(0, 5), Range::new(5, 9), Range::MISSING];
            let ranges = values.iter().map(|&value| words[usize::from(value.min(2))]).collect();
            Texts::new(Arc::new([b"falsetrue".as_slice(), &[0; PADDING]].concat()), ranges)
        }
        _ => column.texts(),
    }
}

fn each_written<T: Copy>(values: &[T], is_missing: impl Fn(T) -> bool, write: impl Fn(T, &mut Vec<u8>)) -> Texts {
    let mut texts = TextsBuilder::with_capacity(values.len(), 8 * values.len() + PADDING);
    for &value in values {
        if is_missing(value) {
            texts.end_missing();
        } else {
            write(value, &mut texts.bytes);
            texts.end();
        }
    }
    // The padding lets the last values be read a block at a time too.
    texts.bytes.extend_from_slice(&[0; PADDING]);
    texts.finish()
}
