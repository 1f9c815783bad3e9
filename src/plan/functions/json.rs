//! Between values and JSON text.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Call, Function};
use crate::data::number::is_marker;
use crate::data::{Frame, Kind, Range, Repr, Shape};
use crate::error::{Result, shown};
use crate::expr::try_each;
use crate::format::{JsonValues, write_json_values};
use crate::plan::Reliance;
use crate::plan::builder::Builder;

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "to_json(x)",
        gives: "any value as JSON text",
        example: ["to_json([1, 2])", r#""[1,2]""#],
        compile: to_json,
    },
    Function {
        usage: "parse_json(s)",
        gives: "the value that JSON text spells",
        example: [r#"parse_json("[1, 2]")"#, "[1,2]"],
        compile: parse_json,
    },
];

fn to_json(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let term = call.term(builder, 0)?;
    let shape = builder.map_leaves(&term.shape, &mut |builder, leaf| {
        builder.rely_on(leaf, Reliance::Quoting);
        Ok(leaf.clone().into())
    })?;
    Ok(builder.result(Kind::Text, [&term], &shape.all_slots(), move |frame| write_json_values(&shape, frame)).into())
}

/// The type is that of all the values, so the plan so far is run to see them.
fn parse_json(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let term = call.term(builder, 0)?;
    let slot = if term.kind() == Some(&Kind::Json) { builder.as_spelling(&term)? } else { builder.as_text(&term)? };
    let (label, faults) = (term.label.clone(), builder.faults);
    let valid = builder.compute(&[slot], Repr::Text, move |frame| {
        let texts = frame.get(slot).texts();
        let ranges = try_each(texts.len(), |row| match texts.get(row).filter(|text| !is_marker(text)) {
            Some(text) if JsonValues::is_valid(text) => Ok(texts.ranges[row]),
            Some(text) => {
                faults.raise(row, Range::MISSING, || format!("{label} is {}, which is not JSON", shown(text)))
            }
            None => Ok(Range::MISSING),
        })?;
        Ok(texts.with_ranges(ranges))
    });
    let values = Arc::new(Mutex::new(JsonValues::new(&term.label, &builder.settings.notes)?));
    builder.rehearse(valid, |builder, slot| {
        let values = Arc::clone(&values);
        let infer = move |frame: &Frame| values.lock().infer(&frame.get(slot).texts());
        let kernel = Arc::new(move |frame: &Frame, _: &[bool], _: &mut _| {
            infer(frame).map(|is_news| crate::expr::running::has_learned(is_news, frame))
        });
        Ok(builder.scan(None, &[slot], Repr::Bool, kernel))
    })?;
    let (shape, decode) = values.lock().decoder(&mut builder.slots)?;
    let outputs = shape.slots();
    builder.compute_many(&[valid], &shape.slots(), move |frame| {
        let decoded = decode(&frame.get(valid).texts())?;
        Ok(outputs.iter().map(|&slot| decoded.get(slot).clone()).collect())
    });
    Ok(shape)
}
