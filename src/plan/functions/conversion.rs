//! Conversions between plain kinds. A value that does not convert exactly is a fault.

use std::collections::HashSet;

use super::{Call, Function, time};
use crate::data::number::{self, Decimal, is_marker};
use crate::data::{Form, Kind, Leaf, MISSING_BOOL, MISSING_INT, Repr, Shape, Slot, Texts};
use crate::error::{Result, shown};
use crate::expr::rows::written;
use crate::expr::{Faults, try_each};
use crate::plan::Reliance;
use crate::plan::builder::Builder;
use crate::plan::coerce::{Term, is_textual};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "int(x)",
        gives: "an int, from any spelling of a whole number. True is 1 and false is 0",
        example: [r#"int("08")"#, "8"],
        compile: |builder, call| convert(builder, call, &Kind::Int),
    },
    Function {
        usage: "float(x)",
        gives: "a float, spelled as it was, less a `+` and leading zeros",
        example: [r#"float("1.50")"#, "1.50"],
        compile: |builder, call| convert(builder, call, &Kind::Float),
    },
    Function {
        usage: "text(x)",
        gives: "the text that would be written for `x`",
        example: ["text(1 / 4)", r#""0.25""#],
        compile: |builder, call| convert(builder, call, &Kind::Text),
    },
    Function {
        usage: "bool(x)",
        gives: "a bool, from `true` or `false` in any case, 1 or 0",
        example: [r#"bool("TRUE")"#, "true"],
        compile: |builder, call| convert(builder, call, &Kind::Bool),
    },
    Function {
        usage: "try(x)",
        gives: "`x`, or missing where computing it would stop the run",
        example: [r#"try(int("2.5")) ?? -1"#, "-1"],
        compile: tried,
    },
];

pub(super) fn convert(builder: &mut Builder, call: &Call, kind: &Kind) -> Result<Shape> {
    let term = call.term(builder, 0)?;
    Ok(builder.converted_to(&term, kind)?.into())
}

fn tried(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let outer = std::mem::replace(&mut builder.faults, Faults::BecomeMissing);
    let term = call.term(builder, 0);
    builder.faults = outer;
    let mut shape = term?.shape;
    shape.set_optional(true);
    Ok(shape)
}

/// Texts in which a marker is missing, and `rewrite` has spelled anew each value that is not to be kept as it is.
pub(super) fn respelled(
    texts: Texts,
    is_kept: impl Fn(&[u8]) -> bool,
    rewrite: impl Fn(usize, &[u8], &mut Vec<u8>) -> Result<bool>,
) -> Result<Texts> {
    let texts = texts.without(&crate::data::number::MARKERS);
    if texts.iter().flatten().all(&is_kept) {
        return Ok(texts);
    }
    written(&[texts], |row, [text], out| {
        if !is_kept(text) {
            return rewrite(row, text, out);
        }
        out.extend_from_slice(text);
        Ok(true)
    })
}

/// Whether some values of `from` convert to `to`.
fn converts(from: &Leaf, to: &Kind) -> bool {
    is_textual(from)
        || from.kind == *to
        || match to {
            Kind::Int | Kind::Float | Kind::Bool => {
                matches!(from.kind, Kind::Int | Kind::Float | Kind::Bool | Kind::Json)
            }
            Kind::Date | Kind::Datetime => matches!(from.kind, Kind::Date | Kind::Datetime | Kind::Int),
            Kind::Time => from.kind == Kind::Datetime,
            _ => to.is_text(),
        }
}

/// A number less its plus sign and its leading zeros, which would make it a code: whether it is negative, and the rest.
fn plain_number(text: &[u8]) -> (bool, &[u8]) {
    let mut digits = if let [b'+' | b'-', rest @ ..] = text { rest } else { text };
    while let [b'0', b'0'..=b'9', ..] = digits {
        digits = &digits[1..];
    }
    (text.starts_with(b"-"), digits)
}

fn is_base64(text: &[u8]) -> bool {
    let digits = text.strip_suffix(b"==").or(text.strip_suffix(b"=")).unwrap_or(text);
    text.len().is_multiple_of(4) && digits.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte))
}

impl Builder<'_> {
    /// A plain value, or a union of such, as a value of `kind`. It keeps its tag.
    pub(in crate::plan) fn converted_to(&mut self, term: &Term, kind: &Kind) -> Result<Leaf> {
        let source = match &term.shape {
            Shape::Leaf(leaf) if leaf.kind == *kind && leaf.style().is_none() && leaf.form != Form::Part => {
                return Ok(leaf.clone());
            }
            Shape::Leaf(leaf) if converts(leaf, kind) => leaf.clone(),
            Shape::Union(_) => Leaf { optional: true, ..Leaf::computed(self.as_spelling(term)?, Kind::Text) },
            Shape::Leaf(_) => return Err(term.mismatch(&format!("a value that converts to {kind}"))),
            _ => return Err(term.mismatch("a plain value")),
        };
        let term = &Term { shape: source.clone().into(), ..term.clone() };
        let converted = match kind {
            Kind::Int => Leaf::computed(self.converted_to_ints(&source, term), Kind::Int),
            Kind::Float => self.converted_to_float(&source, term),
            Kind::Bool => self.converted_to_bool(term)?,
            Kind::Date | Kind::Datetime => time::to_moment(self, term, kind)?,
            Kind::Time => time::to_time(self, term)?,
            Kind::Bytes => self.checked_text(term, kind, "not base64".to_owned(), is_base64)?,
            Kind::Enum(values) => {
                let values: HashSet<Vec<u8>, foldhash::fast::RandomState> =
                    values.iter().map(|value| value.clone().into()).collect();
                self.checked_text(term, kind, format!("not in {kind}"), move |text| values.contains(text))?
            }
            Kind::Text | Kind::Json | Kind::Unknown => Leaf::computed(self.as_spelling(term)?, Kind::Text),
        };
        Ok(Leaf { optional: source.optional, tag: source.tag, ..converted })
    }

    /// The spellings of any plain value, with a table cell read as a column of `kind` would be, whatever was inferred.
    pub(super) fn spellings_for(&mut self, term: &Term, kind: &Kind) -> Result<Slot> {
        match term.shape.leaf().filter(|leaf| leaf.style().is_some()) {
            Some(cell) => Ok(self.cleaned_as(cell, kind.clone()).slot),
            None => self.as_spelling(term),
        }
    }

    fn converted_to_ints(&mut self, source: &Leaf, term: &Term) -> Slot {
        if source.kind != Kind::Bool {
            return self.ints_of(source, term);
        }
        self.rely_on(source, Reliance::Kind);
        let bools = self.bools_of(source, term);
        self.compute(&[bools], Repr::Int, move |frame| {
            let value = |&flag: &u8| if flag == MISSING_BOOL { MISSING_INT } else { flag.into() };
            Ok(frame.get(bools).bools().iter().map(value).collect::<Vec<i64>>())
        })
    }

    /// The result is spelled, so that neither `1e-400` nor an int of 19 digits is rounded before arithmetic needs it.
    fn converted_to_float(&mut self, source: &Leaf, term: &Term) -> Leaf {
        let slot = if source.form == Form::Native || source.kind == Kind::Bool {
            let ints = Leaf::computed(self.converted_to_ints(source, term), Kind::Int);
            self.spelled(&ints).slot
        } else {
            let (slot, label, faults) = (self.number_spellings(source), term.label.clone(), self.faults);
            self.compute(&[slot], Repr::Text, move |frame| {
                let is_kept = |text: &[u8]| {
                    let (is_negative, digits) = plain_number(text);
                    usize::from(is_negative) + digits.len() == text.len() && Decimal::parse(text).is_some()
                };
                respelled(frame.get(slot).texts(), is_kept, |row, text, out| {
                    if Decimal::parse(text).is_none() {
                        return faults.raise(row, false, || format!("{label} is {}, which is no number", shown(text)));
                    }
                    let (is_negative, digits) = plain_number(text);
                    out.extend(is_negative.then_some(b'-').iter().chain(digits));
                    Ok(true)
                })
            })
        };
        Leaf { form: Form::Spelled, ..Leaf::computed(slot, Kind::Float) }
    }

    fn converted_to_bool(&mut self, term: &Term) -> Result<Leaf> {
        let (slot, label, faults) = (self.spellings_for(term, &Kind::Bool)?, term.label.clone(), self.faults);
        Ok(self.result(Kind::Bool, [term], &[slot], move |frame| {
            let texts = frame.get(slot).texts();
            try_each(texts.len(), |row| {
                let Some(text) = texts.get(row).filter(|text| !is_marker(text)) else { return Ok(MISSING_BOOL) };
                match number::parse_bool(text).map(i64::from).or_else(|| Decimal::parse(text)?.to_int()) {
                    Some(flag @ (0 | 1)) => Ok(flag as u8),
                    _ => faults.raise(row, MISSING_BOOL, || {
                        format!(
                            "{label} is {}, which is not true, false, 1 or 0; --true and --false name other spellings",
                            shown(text)
                        )
                    }),
                }
            })
        }))
    }

    /// The term's text as a `kind` that holds only some texts. A message says that any other is `refused`.
    fn checked_text(
        &mut self,
        term: &Term,
        kind: &Kind,
        refused: String,
        is_valid: impl Fn(&[u8]) -> bool + Send + Sync + 'static,
    ) -> Result<Leaf> {
        let (slot, label, faults) = (self.as_spelling(term)?, term.label.clone(), self.faults);
        Ok(self.result(kind.clone(), [term], &[slot], move |frame| {
            let texts = frame.get(slot).texts();
            let ranges = try_each(texts.len(), |row| match texts.get(row) {
                Some(text) if !is_valid(text) => faults.raise(row, crate::data::Range::MISSING, || {
                    format!("{label} is {}, which is {refused}", shown(text))
                }),
                _ => Ok(texts.ranges[row]),
            })?;
            Ok(texts.with_ranges(ranges))
        }))
    }
}
