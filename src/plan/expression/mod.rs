//! Checks an expression and emits the operations that compute it.

mod comparison;
mod operators;

use std::sync::Arc;

use super::builder::Builder;
use super::coerce::Term;
use super::paths;
use super::scope::Scope;
use crate::data::joining::concatenate;
use crate::data::number::{self, Numeric};
use crate::data::{CellStyle, Form, Frame, Kind, Leaf, Origin, Range, Repr, Shape, Texts};
use crate::error::{Error, Result};
use crate::lang::ast::{Expr, ExprKind, FieldRef, Name, Selection};

/// With every `fn` written out, a script holds no more expressions than this, and none deeper than that.
const MOST_TERMS: usize = 5_000_000;
const DEEPEST_TERM: usize = 1000;

/// The kind that a table cell with this spelling would have.
fn kind_of(spelling: &str) -> Kind {
    match number::classify_at(spelling.as_bytes(), Range::new(0, spelling.len())) {
        Numeric::Int => Kind::Int,
        Numeric::Float => Kind::Float,
        Numeric::No if number::parse_bool(spelling.as_bytes()).is_some() => Kind::Bool,
        Numeric::No if crate::data::time::parse_date(spelling.as_bytes()).is_some() => Kind::Date,
        Numeric::No if crate::data::time::Moment::parse(spelling.as_bytes()).is_some() => Kind::Datetime,
        Numeric::No => Kind::Text,
    }
}

impl Builder<'_> {
    pub(super) fn term(&mut self, expr: &Expr, scope: &Scope) -> Result<Term> {
        self.terms += 1;
        if self.terms > MOST_TERMS || self.term_depth > DEEPEST_TERM {
            let message =
                format!("the script is past the limit of {MOST_TERMS} expressions, or of {DEEPEST_TERM} deep");
            return Err(Error::meta(message).at(expr.span));
        }
        self.term_depth += 1;
        let term =
            stacker::maybe_grow(256 << 10, 4 << 20, || self.at(expr.span, |builder| builder.any_term(expr, scope)));
        self.term_depth -= 1;
        term
    }

    fn any_term(&mut self, expr: &Expr, scope: &Scope) -> Result<Term> {
        let shape = match &expr.kind {
            ExprKind::Missing => return Ok(Term::new(self.constant(None, Kind::Unknown), "`missing`", expr.span)),
            ExprKind::Bool(value) => {
                let value = *value;
                let slot = self.compute(&[], Repr::Bool, move |frame| Ok(vec![u8::from(value); frame.len()]));
                let term = Term::new(Leaf::computed(slot, Kind::Bool), format!("`{value}`"), expr.span);
                return Ok(Term { constant: Some(value.to_string()), ..term });
            }
            ExprKind::Number(spelling) => {
                let kind = if number::parse_int(spelling.as_bytes()).is_some() { Kind::Int } else { Kind::Float };
                return Ok(self.literal(spelling, kind, format!("`{spelling}`")));
            }
            ExprKind::Text(text) => return Ok(self.literal(text, Kind::Text, crate::error::shown(text.as_bytes()))),
            ExprKind::Parameter(name) => return self.parameter(name),
            ExprKind::Format(parts) => return self.format(parts, scope),
            ExprKind::Path { up, path } => {
                let (term, depth) = scope.resolve(*up, path)?;
                if depth > self.depth() && term.constant.is_none() {
                    let message =
                        format!("{} has its value inside a list or a branch, so it cannot range over rows", term.label);
                    return Err(Error::meta(message).hint("compute the aggregate in a step of its own"));
                }
                if let (Some(spelling), Some(leaf)) =
                    (&term.constant, term.shape.leaf().filter(|_| depth > self.depth()))
                {
                    return Ok(self.literal(spelling, leaf.kind.clone(), term.label.clone()));
                }
                return Ok(Term { shape: self.bring_in(&term.shape, depth), ..term });
            }
            ExprKind::Position(position) => {
                let (shape, depth) = scope.at(&self.locate(&FieldRef::Position(*position), scope, expr.span)?);
                return Ok(Term::new(self.bring_in(&shape, depth), format!("`@{position}`"), expr.span));
            }
            ExprKind::Call { name, args } => return self.call(name, args, scope),
            ExprKind::List(items) => {
                let items = items.iter().map(|item| Ok(self.term(item, scope)?.shape)).collect::<Result<Vec<_>>>()?;
                self.list_of(&items)?
            }
            ExprKind::Entity(fields) => {
                let fields = fields.iter().map(|(name, value)| Ok((name.text.clone(), self.term(value, scope)?.shape)));
                Shape::Entity(fields.collect::<Result<_>>()?)
            }
            ExprKind::Selected(selection) => self.selected_values(selection, scope)?,
            ExprKind::Index { list, index } => {
                let (list, index) = (self.term(list, scope)?, self.term(index, scope)?);
                if list.shape.item().is_none() && list.kind() != Some(&Kind::Unknown) {
                    return Err(list.mismatch("a list"));
                }
                let index = self.as_int(&index)?;
                self.item(&list.shape, Some(index))
            }
            ExprKind::Field { entity, name } => {
                let entity = self.term(entity, scope)?;
                paths::project(
                    &entity.shape,
                    &paths::locate_names(&entity.shape, std::slice::from_ref(name), &entity.label)?,
                )
            }
            ExprKind::Lambda { .. } => {
                return Err(Error::meta(
                    "a lambda can only be the last argument of `map`, `filter`, `any`, `all` or `sort`",
                ));
            }
            ExprKind::Unary { operator, operand } => self.unary(*operator, operand, scope)?,
            ExprKind::Binary { operator, left, right } => self.binary(*operator, left, right, scope)?,
            ExprKind::If { condition, then, otherwise } => {
                let flag = self.condition(condition, scope)?;
                let then = self.term_when(flag, then, scope)?;
                let opposite = self.unless(flag);
                let otherwise = self.term_when(opposite, otherwise, scope)?;
                self.choose(&[flag], &[then.shape, otherwise.shape])?
            }
        };
        Ok(Term::new(shape, "this value", expr.span))
    }

    /// The bools of an expression that must be true or false.
    pub(super) fn condition(&mut self, expr: &Expr, scope: &Scope) -> Result<crate::data::Slot> {
        let term = self.term(expr, scope)?;
        self.as_bool(&term)
    }

    /// A term that holds in the rows whose flag is true, and raises no error in the others.
    pub(super) fn term_when(&mut self, flag: crate::data::Slot, expr: &Expr, scope: &Scope) -> Result<Term> {
        if matches!(expr.kind, ExprKind::Path { .. } | ExprKind::Number(_) | ExprKind::Text(_) | ExprKind::Missing) {
            return self.term(expr, scope);
        }
        let mut label = String::new();
        let shape = self.when(flag, |builder| {
            let term = builder.term(expr, scope)?;
            label = term.label;
            Ok(term.shape)
        })?;
        Ok(Term::new(shape, label, expr.span))
    }

    fn literal(&mut self, spelling: &str, kind: Kind, label: String) -> Term {
        Term { constant: Some(spelling.to_owned()), ..Term::new(self.constant(Some(spelling), kind), label, self.span) }
    }

    fn parameter(&mut self, name: &Name) -> Result<Term> {
        let parameters = &self.settings.parameters;
        let value = parameters.get(&name.text).ok_or_else(|| {
            let error = Error::meta(format!("the parameter `${}` has no value", name.text));
            error
                .suggesting(&name.text, parameters.keys().map(String::as_str))
                .hint(format!("give --param {}=VALUE", name.text))
        })?;
        let mut term = self.literal(value, kind_of(value), format!("`${}`", name.text));
        if let Shape::Leaf(leaf) = &mut term.shape {
            let (inferred_from, non_number) = (vec![Origin::PARAMETER], Some(value.clone().into_bytes()));
            leaf.form = Form::Cell(Arc::new(CellStyle { inferred_from, non_number, ..CellStyle::default() }));
        }
        Ok(term)
    }

    fn format(&mut self, parts: &[Expr], scope: &Scope) -> Result<Term> {
        let terms = parts.iter().map(|part| self.term(part, scope)).collect::<Result<Vec<_>>>()?;
        if let Some(text) = terms.iter().map(|term| term.constant.as_deref()).collect::<Option<String>>() {
            return Ok(self.literal(&text, Kind::Text, crate::error::shown(text.as_bytes())));
        }
        let slots = terms.iter().map(|term| self.as_spelling(term)).collect::<Result<Vec<_>>>()?;
        let slot = self.compute(&slots.clone(), Repr::Text, move |frame| {
            let parts: Vec<Texts> = slots.iter().map(|&slot| frame.get(slot).texts()).collect();
            crate::expr::growth::claim(parts.iter().map(Texts::size).sum(), "the text")?;
            Ok(concatenate(&parts, frame.len()))
        });
        Ok(Term::new(Leaf::computed(slot, Kind::Text), "this f-string", self.span))
    }

    fn selected_values(&mut self, selection: &Selection, scope: &Scope) -> Result<Shape> {
        self.needs_all_keys = true;
        let mut values = Vec::new();
        for field in self.select(selection, scope)? {
            let (shape, depth) = scope.at(&field.location);
            values.push(self.bring_in(&shape, depth));
        }
        self.list_of(&values)
    }

    /// Computes `expr` now, as text, for `rows` rows that have no fields. `bind` may give the scope variables.
    pub(super) fn evaluate(
        &mut self,
        expr: &Expr,
        rows: usize,
        bind: impl FnOnce(&mut Self, Scope) -> Scope,
    ) -> Result<Texts> {
        let (stream, slot) = self.in_stream(|builder| {
            let scope = builder.empty_scope();
            let scope = bind(builder, scope);
            let term = builder.term(expr, &scope)?;
            builder.as_spelling(&term)
        })?;
        let ops = super::liveness::for_evaluation(stream.ops, &[slot], &self.slots);
        let frame = self.host.evaluate(&ops, Frame::new(rows)).map_err(|error| error.into_meta().at(expr.span))?;
        Ok(frame.get(slot).texts())
    }

    /// The spelling of an expression that reads no field, such as a path, a separator or a count.
    pub(super) fn constant_text(&mut self, expr: &Expr) -> Result<String> {
        let texts = self.evaluate(expr, 1, |_, scope| scope)?;
        let text =
            texts.get(0).ok_or_else(|| Error::meta("a value is needed here, but this is missing").at(expr.span))?;
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    /// A constant whole number that is not negative.
    pub(super) fn constant_count(&mut self, expr: &Expr) -> Result<u64> {
        let text = self.constant_text(expr)?;
        let count = number::Decimal::parse(text.as_bytes()).and_then(|count| u64::try_from(count.to_int()?).ok());
        count.ok_or_else(|| Error::meta(format!("a whole number from 0 up is needed here, not {text:?}")).at(expr.span))
    }
}
