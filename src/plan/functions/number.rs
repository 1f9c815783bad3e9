//! Functions of numbers.

use std::f64::consts::LN_10;

use super::arguments::texts_in;
use super::{Call, Function};
use crate::data::number::{self, Decimal};
use crate::data::{Form, Kind, Leaf, MISSING_INT, Repr, Shape, Slot};
use crate::error::Result;
use crate::expr::compare::Test;
use crate::expr::rows::written;
use crate::expr::{normal, rounding, try_each};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "abs(x)",
        gives: "`x` without its sign",
        example: ["abs(-1.5)", "1.5"],
        compile: |builder, call| of_number(builder, call, i64::wrapping_abs, f64::abs),
    },
    Function {
        usage: "floor(x)",
        gives: "the whole number below",
        example: ["floor(-1.5)", "-2"],
        compile: |builder, call| of_number(builder, call, |whole| whole, f64::floor),
    },
    Function {
        usage: "ceil(x)",
        gives: "the whole number above",
        example: ["ceil(-1.5)", "-1"],
        compile: |builder, call| of_number(builder, call, |whole| whole, f64::ceil),
    },
    Function {
        usage: "round(x, digits?)",
        gives: "`x` to `digits` places after the point, or before it if negative. Ties go away from zero, by the decimal as written",
        example: ["round(2.675, 2)", "2.68"],
        compile: round,
    },
    Function {
        usage: "signif(x, digits)",
        gives: "`x` to `digits` significant digits",
        example: ["signif(1234.5, 2)", "1200"],
        compile: signif,
    },
    Function {
        usage: "sqrt(x)",
        gives: "the square root",
        example: ["sqrt(2.25)", "1.5"],
        compile: |builder, call| of_float(builder, call, f64::sqrt),
    },
    Function {
        usage: "exp(x)",
        gives: "e to the power `x`",
        example: ["exp(0)", "1"],
        compile: |builder, call| of_float(builder, call, f64::exp),
    },
    Function {
        usage: "ln(x)",
        gives: "the natural logarithm, which of 0 is `-Inf`",
        example: ["ln(1)", "0"],
        compile: |builder, call| logarithm(builder, call, f64::ln),
    },
    Function {
        usage: "log2(x)",
        gives: "the logarithm to base 2",
        example: ["log2(8)", "3"],
        compile: |builder, call| logarithm(builder, call, f64::log2),
    },
    Function {
        usage: "log10(x)",
        gives: "the logarithm to base 10",
        example: ["-log10(1e-400)", "400"],
        compile: |builder, call| logarithm(builder, call, f64::log10),
    },
    Function {
        usage: "least(a, b, …)",
        gives: "the least of some numbers, texts or dates. Missing if any is; `min([a, b])` skips missing values",
        example: ["least(3, 1.5, 2)", "1.5"],
        compile: |builder, call| extreme(builder, call, false),
    },
    Function {
        usage: "greatest(a, b, …)",
        gives: "the greatest of some numbers, texts or dates. Missing if any is",
        example: ["greatest(3, 1.5, 2)", "3"],
        compile: |builder, call| extreme(builder, call, true),
    },
    Function {
        usage: "bit_and(a, b)",
        gives: "the bits that both ints have",
        example: ["bit_and(99, 2)", "2"],
        compile: |builder, call| bitwise(builder, call, |left, right| left & right),
    },
    Function {
        usage: "bit_or(a, b)",
        gives: "the bits that either int has",
        example: ["bit_or(1, 4)", "5"],
        compile: |builder, call| bitwise(builder, call, |left, right| left | right),
    },
    Function {
        usage: "pnorm(z)",
        gives: "the standard normal probability below `z`",
        example: ["round(pnorm(1.96), 3)", "0.975"],
        compile: |builder, call| of_float(builder, call, normal::probability),
    },
    Function {
        usage: "qnorm(p)",
        gives: "the inverse of `pnorm`",
        example: ["round(qnorm(0.975), 2)", "1.96"],
        compile: qnorm,
    },
];

fn of_float(builder: &mut Builder, call: &Call, apply: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Result<Shape> {
    let term = call.term(builder, 0)?;
    map_floats(builder, &term, apply)
}

fn map_floats(builder: &mut Builder, term: &Term, apply: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Result<Shape> {
    let slot = builder.as_float(term)?;
    let leaf = builder.result(Kind::Float, [term], &[slot], move |frame| {
        Ok(frame.get(slot).floats().iter().map(|&value| apply(value)).collect::<Vec<f64>>())
    });
    Ok(leaf.into())
}

/// An int of an int, and else a float. `of_int` must leave a missing int as it is.
fn of_number(
    builder: &mut Builder,
    call: &Call,
    of_int: fn(i64) -> i64,
    of_float: impl Fn(f64) -> f64 + Send + Sync + 'static,
) -> Result<Shape> {
    let term = call.term(builder, 0)?;
    if term.kind() != Some(&Kind::Int) {
        return map_floats(builder, &term, of_float);
    }
    let slot = builder.as_number(&term)?.slot;
    let leaf = builder.result(Kind::Int, [&term], &[slot], move |frame| {
        Ok(frame.get(slot).ints().iter().map(|&value| of_int(value)).collect::<Vec<i64>>())
    });
    Ok(leaf.into())
}

/// What `apply` makes of two ints. It gives `None` for an overflow.
fn of_two_ints(
    builder: &mut Builder,
    call: &Call,
    terms: [&Term; 2],
    apply: impl Fn(i64, i64) -> Option<i64> + Send + Sync + 'static,
) -> Result<Leaf> {
    let (left, right) = (builder.as_int(terms[0])?, builder.as_int(terms[1])?);
    let (name, faults) = (call.name.to_owned(), builder.faults);
    Ok(builder.result(Kind::Int, terms, &[left, right], move |frame| {
        let (left, right) = (frame.get(left).ints(), frame.get(right).ints());
        try_each(frame.len(), |row| match (left[row], right[row]) {
            (MISSING_INT, _) | (_, MISSING_INT) => Ok(MISSING_INT),
            (left, right) => apply(left, right).map_or_else(
                || faults.raise(row, MISSING_INT, || format!("{name}({left}, {right}) overflows an int")),
                Ok,
            ),
        })
    }))
}

fn bitwise(
    builder: &mut Builder,
    call: &Call,
    apply: impl Fn(i64, i64) -> i64 + Send + Sync + 'static,
) -> Result<Shape> {
    let terms = call.terms::<2>(builder)?;
    let checked = move |left, right| Some(apply(left, right)).filter(|&bits| bits != MISSING_INT);
    Ok(of_two_ints(builder, call, terms.each_ref(), checked)?.into())
}

/// The floats and the spellings of a number that may be beyond the range of a float; `None` for a computed one.
fn floats_and_spellings(builder: &mut Builder, term: &Term) -> Result<Option<[Slot; 2]>> {
    let leaf = builder.number_leaf(term)?;
    let read = || [builder.floats_of(leaf, term, builder.faults, false), builder.number_spellings(leaf)];
    Ok((leaf.form != Form::Native).then(read))
}

/// The exact number, if `nearest` has lost some or all of it by being so small or so large.
#[inline]
fn beyond_floats<'a>(nearest: f64, spelling: impl FnOnce() -> Option<&'a [u8]>) -> Option<Decimal<'a>> {
    if nearest.is_normal() { None } else { Decimal::parse(spelling()?).filter(|exact| exact.digit_count() > 0) }
}

/// Like [`of_float`], but for a number beyond the range of a float, `beyond` is given its mantissa and its power of ten.
fn of_any_size(
    builder: &mut Builder,
    call: &Call,
    apply: impl Fn(f64) -> f64 + Send + Sync + 'static,
    beyond: impl Fn((f64, f64)) -> f64 + Send + Sync + 'static,
) -> Result<Shape> {
    let term = call.term(builder, 0)?;
    let Some([floats, spellings]) = floats_and_spellings(builder, &term)? else {
        return map_floats(builder, &term, apply);
    };
    let leaf = builder.result(Kind::Float, [&term], &[floats, spellings], move |frame| {
        let spellings = frame.get(spellings).texts();
        let value = |(row, &nearest): (usize, &f64)| match beyond_floats(nearest, || spellings.get(row)) {
            Some(exact) => beyond(rounding::scientific(&exact)),
            None => apply(nearest),
        };
        Ok(frame.get(floats).floats().iter().enumerate().map(value).collect::<Vec<f64>>())
    });
    Ok(leaf.into())
}

fn logarithm(builder: &mut Builder, call: &Call, log: fn(f64) -> f64) -> Result<Shape> {
    of_any_size(builder, call, log, move |(mantissa, power)| log(mantissa) + power * log(10.0))
}

fn qnorm(builder: &mut Builder, call: &Call) -> Result<Shape> {
    of_any_size(builder, call, normal::quantile, |(mantissa, power)| {
        -normal::tail_distance(mantissa.ln() + power * LN_10)
    })
}

/// What `apply` makes of a number and a count of digits.
fn rounded(
    builder: &mut Builder,
    call: &Call,
    terms: [&Term; 2],
    of_int: fn(i64, i64) -> Option<i64>,
    of_float: impl Fn(f64, i64) -> f64 + Send + Sync + 'static,
) -> Result<Shape> {
    let Leaf { slot, kind, .. } = builder.as_number(terms[0])?;
    if kind == Kind::Int {
        return Ok(of_two_ints(builder, call, terms, of_int)?.into());
    }
    let digits = builder.as_int(terms[1])?;
    let leaf = builder.result(Kind::Float, terms, &[slot, digits], move |frame| {
        let value =
            |(&value, &digits): (&f64, &i64)| if digits == MISSING_INT { f64::NAN } else { of_float(value, digits) };
        Ok(frame.get(slot).floats().iter().zip(frame.get(digits).ints().iter()).map(value).collect::<Vec<f64>>())
    });
    Ok(leaf.into())
}

fn round(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let (term, places) = (call.term(builder, 0)?, call.term_or(builder, 1, "0", Kind::Int)?);
    rounded(builder, call, [&term, &places], rounding::int_to_places, rounding::to_places)
}

/// A spelled float gives a spelling, so that a p-value such as 1.234e-400 is shortened and not lost.
fn signif(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let [term, digits] = call.terms(builder)?;
    let Some([floats, spellings]) = floats_and_spellings(builder, &term)?.filter(|_| term.kind() != Some(&Kind::Int))
    else {
        let of_int =
            |value, digits| if digits < 1 { Some(MISSING_INT) } else { rounding::int_to_digits(value, digits) };
        return rounded(builder, call, [&term, &digits], of_int, rounding::to_digits);
    };
    let digits = builder.as_int(&digits)?;
    let slot = builder.compute(&[floats, spellings, digits], Repr::Text, move |frame| {
        let (floats, digits) = (frame.get(floats).floats(), frame.get(digits).ints());
        written(&texts_in(frame, [spellings]), |row, [spelling], out| {
            let is_defined = !floats[row].is_nan() && digits[row] >= 1;
            match beyond_floats(floats[row], || Some(spelling)) {
                _ if !is_defined => {}
                Some(exact) => rounding::write_to_digits(&exact, digits[row], out),
                None => number::write_float(rounding::to_digits(floats[row], digits[row]), out),
            }
            Ok(is_defined)
        })
    });
    let optional = term.shape.leaf().is_some_and(|leaf| leaf.optional);
    Ok(Leaf { slot, kind: Kind::Float, form: Form::Spelled, optional, tag: None }.into())
}

/// Whether a float holds all that there is to a number.
fn is_plain_float(term: &Term) -> bool {
    let is_held = |text: &String| {
        text.len() <= 15 && number::parse_float(text.as_bytes()).is_some_and(|value| value.is_normal() || text == "0")
    };
    let is_computed = term.shape.leaf().is_some_and(|leaf| leaf.form == Form::Native && leaf.kind == Kind::Float);
    is_computed || (term.kind().is_some_and(Kind::is_number) && term.constant.as_ref().is_some_and(is_held))
}

fn extreme(builder: &mut Builder, call: &Call, is_greatest: bool) -> Result<Shape> {
    let mut best = call.term(builder, 0)?;
    for index in 1..call.args.len() {
        let other = call.term(builder, index)?;
        best = best.with_shape(extreme_of_two(builder, call, [&best, &other], is_greatest)?);
    }
    Ok(best.shape)
}

fn extreme_of_two(builder: &mut Builder, call: &Call, terms: [&Term; 2], is_greatest: bool) -> Result<Shape> {
    let [first, second] = terms;
    if terms.iter().all(|term| term.kind() == Some(&Kind::Int)) {
        terms.iter().try_for_each(|term| builder.as_number(term).map(drop))?;
        let pick = move |first: i64, second: i64| Some(if is_greatest { first.max(second) } else { first.min(second) });
        return Ok(of_two_ints(builder, call, terms, pick)?.into());
    }
    if terms.into_iter().all(is_plain_float) {
        let slots = [builder.as_float(first)?, builder.as_float(second)?];
        let leaf = builder.result(Kind::Float, terms, &slots, move |frame| {
            let pick = |(&first, &second): (&f64, &f64)| {
                if second.is_nan() || (if is_greatest { second > first } else { second < first }) {
                    second
                } else {
                    first
                }
            };
            Ok(frame
                .get(slots[0])
                .floats()
                .iter()
                .zip(frame.get(slots[1]).floats().iter())
                .map(pick)
                .collect::<Vec<f64>>())
        });
        return Ok(leaf.into());
    }
    // Anything else is picked as it is spelled. Neither test holds where a value is missing.
    let [lower, higher] = if is_greatest { [second, first] } else { [first, second] };
    let keeps_first = builder.compare(Test::AT_MOST, lower, higher)?;
    let takes_second = builder.compare(Test::LESS, higher, lower)?;
    let missing = builder.constant(None, Kind::Unknown).into();
    builder.choose(&[keeps_first, takes_second], &[first.shape.clone(), second.shape.clone(), missing])
}
