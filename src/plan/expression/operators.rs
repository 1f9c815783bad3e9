//! Arithmetic, logic and membership.

use std::collections::HashSet;

use crate::data::{Frame, Kind, Leaf, MISSING_INT, Repr, Shape, Slot};
use crate::error::{Error, Result, Signal, shown};
use crate::expr::arithmetic;
use crate::expr::compare::Test;
use crate::lang::ast::{BinaryOperator, Expr, ExprKind, UnaryOperator};
use crate::plan::builder::Builder;
use crate::plan::coerce::{Term, is_textual};
use crate::plan::paths;
use crate::plan::scope::Scope;

fn bools(slot: Slot) -> Shape {
    Leaf::computed(slot, Kind::Bool).into()
}

/// Whether a condition is cheap and safe to test in rows where its outcome does not matter.
fn cannot_fail(condition: &Expr) -> bool {
    let is_plain = |expr: &Expr| matches!(expr.kind, ExprKind::Path { .. } | ExprKind::Text(_) | ExprKind::Number(_));
    match &condition.kind {
        ExprKind::Unary { operator: UnaryOperator::IsMissing | UnaryOperator::IsPresent, operand } => is_plain(operand),
        ExprKind::Binary { operator: BinaryOperator::Equal | BinaryOperator::NotEqual, left, right } => {
            is_plain(left) && is_plain(right)
        }
        _ => false,
    }
}

/// An unknown word in `gene == BRCA1` is most often a text that has lost its quotes.
fn with_quotes_hint(error: Error, operator: BinaryOperator, right: &Expr) -> Error {
    let is_equality = Test::of(operator).is_some_and(|test| test.is_equality());
    match &right.kind {
        ExprKind::Path { up: 0, path } if is_equality && error.signal() == Some(Signal::UnknownField) => {
            let text = shown(paths::dotted(&path.names).as_bytes());
            error.hint(format!("if it is a text and not a field, put it in double quotes: {text}"))
        }
        _ => error,
    }
}

impl Builder<'_> {
    pub(super) fn unary(&mut self, operator: UnaryOperator, operand: &Expr, scope: &Scope) -> Result<Shape> {
        let term = self.term(operand, scope)?;
        let flag = match operator {
            UnaryOperator::Negate => return self.negated(&term),
            UnaryOperator::IsPresent => return Ok(bools(self.presence(&term.shape))),
            UnaryOperator::IsMissing => self.presence(&term.shape),
            UnaryOperator::Not => self.as_bool(&term)?,
        };
        Ok(bools(self.unless(flag)))
    }

    fn negated(&mut self, term: &Term) -> Result<Shape> {
        let number = self.as_number(term)?;
        let slot = number.slot;
        let slot = match number.kind {
            // A missing int is its own negative.
            Kind::Int => self.compute(&[slot], Repr::Int, move |frame| {
                const _: () = assert!(MISSING_INT.wrapping_neg() == MISSING_INT);
                Ok(frame.get(slot).ints().iter().map(|value| value.wrapping_neg()).collect::<Vec<_>>())
            }),
            _ => self.compute(&[slot], Repr::Float, move |frame| {
                Ok(frame.get(slot).floats().iter().map(|value| -value).collect::<Vec<_>>())
            }),
        };
        Ok(Leaf { slot, ..number }.into())
    }

    pub(super) fn binary(
        &mut self,
        operator: BinaryOperator,
        left: &Expr,
        right: &Expr,
        scope: &Scope,
    ) -> Result<Shape> {
        let left = self.term(left, scope)?;
        match operator {
            BinaryOperator::And | BinaryOperator::Or => {
                let (first, is_or) = (self.as_bool(&left)?, operator == BinaryOperator::Or);
                let second = if cannot_fail(right) {
                    self.condition(right, scope)?
                } else {
                    let is_open = if is_or { self.unless(first) } else { first };
                    self.when(is_open, |builder| builder.condition(right, scope).map(bools))?.slots()[0]
                };
                Ok(bools(self.compute(&[first, second], Repr::Bool, move |frame| {
                    let (first, second) = (frame.get(first).bools(), frame.get(second).bools());
                    let flag = |(&first, &second): (&u8, &u8)| 1 & if is_or { first | second } else { first & second };
                    Ok(first.iter().zip(second.iter()).map(flag).collect::<Vec<u8>>())
                })))
            }
            BinaryOperator::Coalesce => {
                let is_present = self.presence(&left.shape);
                let is_missing = self.unless(is_present);
                let right = self.term_when(is_missing, right, scope)?;
                self.choose(&[is_present], &[left.shape, right.shape])
            }
            BinaryOperator::In => self.membership(&left, right, scope).map(bools),
            BinaryOperator::NotIn => self.membership(&left, right, scope).map(|flag| bools(self.unless(flag))),
            _ => {
                let right = self.term(right, scope).map_err(|error| with_quotes_hint(error, operator, right))?;
                match Test::of(operator) {
                    Some(test) => self.compare(test, &left, &right).map(bools),
                    None => self.arithmetic(operator, &left, &right),
                }
            }
        }
    }

    pub(in crate::plan) fn arithmetic(&mut self, operator: BinaryOperator, left: &Term, right: &Term) -> Result<Shape> {
        if operator == BinaryOperator::Add
            && let Some(text) = [left, right].into_iter().find(|term| term.is_quoted())
        {
            return Err(text.mismatch("a number").hint("`+` only adds numbers; to join texts, write f\"{a}:{b}\""));
        }
        let is_int = |term: &Term| term.kind() == Some(&Kind::Int);
        let gives_int = match operator {
            BinaryOperator::Divide => false,
            BinaryOperator::Power => right.constant.as_ref().is_some_and(|power| !power.starts_with('-')),
            _ => true,
        };
        let optional = [left, right].iter().any(|term| term.shape.leaf().is_some_and(|leaf| leaf.optional));
        let (slot, kind) = if gives_int && is_int(left) && is_int(right) {
            let (left, right, faults) = (self.as_number(left)?.slot, self.as_number(right)?.slot, self.faults);
            let kernel = move |frame: &Frame| {
                arithmetic::of_ints(operator, &frame.get(left).ints(), &frame.get(right).ints(), faults)
            };
            (self.compute(&[left, right], Repr::Int, kernel), Kind::Int)
        } else {
            let (left, right) = (self.as_float(left)?, self.as_float(right)?);
            let kernel = move |frame: &Frame| {
                Ok(arithmetic::of_floats(operator, &frame.get(left).floats(), &frame.get(right).floats()))
            };
            (self.compute(&[left, right], Repr::Float, kernel), Kind::Float)
        };
        Ok(Leaf { optional, ..Leaf::computed(slot, kind) }.into())
    }

    fn membership(&mut self, wanted: &Term, list: &Expr, scope: &Scope) -> Result<Slot> {
        let ExprKind::List(items) = &list.kind else {
            let list = self.term(list, scope)?;
            return self.list_contains(&list, wanted);
        };
        let text =
            |item: &Expr| if let ExprKind::Text(text) = &item.kind { Some(text.clone().into_bytes()) } else { None };
        let texts: Option<HashSet<Vec<u8>, foldhash::fast::RandomState>> = items.iter().map(text).collect();
        if let Some(texts) = texts.filter(|_| wanted.shape.leaf().is_some_and(is_textual)) {
            let slot = self.as_text(wanted)?;
            return Ok(self.compute(&[slot], Repr::Bool, move |frame| {
                let values = frame.get(slot).texts();
                Ok(values
                    .iter()
                    .map(|value| u8::from(value.is_some_and(|value| texts.contains(value))))
                    .collect::<Vec<u8>>())
            }));
        }
        let mut found = self.missing(Repr::Bool);
        for item in items {
            let item = self.term(item, scope)?;
            let is_equal = self.compare(Test::EQUAL, wanted, &item)?;
            found = self.either(found, is_equal);
        }
        Ok(found)
    }

    /// True where either flag is.
    pub(in crate::plan) fn either(&mut self, first: Slot, second: Slot) -> Slot {
        self.compute(&[first, second], Repr::Bool, move |frame| {
            let (first, second) = (frame.get(first).bools(), frame.get(second).bools());
            Ok(first.iter().zip(second.iter()).map(|(&first, &second)| (first | second) & 1).collect::<Vec<u8>>())
        })
    }

    /// Whether any item of `list` equals `wanted`.
    pub(in crate::plan) fn list_contains(&mut self, list: &Term, wanted: &Term) -> Result<Slot> {
        let (items, item) = self.as_list(list)?;
        let outer = self.value(wanted.shape.clone());
        let matches = self.each(items, |builder| {
            let wanted = Term { shape: builder.local(&outer), ..wanted.clone() };
            builder.compare(Test::EQUAL, &item, &wanted).map(bools)
        })?;
        Ok(self.any_true(&matches))
    }

    /// A list's slot and its item. What is always missing is a list too.
    pub(in crate::plan) fn as_list(&mut self, term: &Term) -> Result<(Slot, Term)> {
        let shape = match &term.shape {
            Shape::Leaf(leaf) if leaf.kind == Kind::Unknown => {
                self.rely_on(leaf, crate::plan::Reliance::Kind);
                let item = Leaf::computed(self.slots.add(Repr::Text), Kind::Unknown);
                &Shape::List(self.missing(Repr::List(vec![item.slot])), Box::new(item.into()))
            }
            shape => shape,
        };
        let Shape::List(list, item) = shape else { return Err(term.mismatch("a list")) };
        Ok((*list, Term::new(Shape::clone(item), format!("an item of {}", term.label), term.span)))
    }

    /// Whether each list of native bools holds a true one.
    pub(in crate::plan) fn any_true(&mut self, flags: &Shape) -> Slot {
        let slots = flags.all_slots();
        self.compute(&slots.clone(), Repr::Bool, move |frame| {
            let list = frame.get(slots[0]).list();
            let flags = list.items.get(slots[1]).bools();
            Ok((0..list.len()).map(|row| u8::from(flags[list.range(row)].contains(&1))).collect::<Vec<u8>>())
        })
    }
}
