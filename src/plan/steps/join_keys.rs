//! What two sources are matched on: equal keys, and overlapping ranges.

use std::sync::atomic::Ordering::Relaxed;

use crate::data::{Form, Kind, Leaf, Repr, Shape, Slot};
use crate::error::{Error, Result, Signal};
use crate::expr::Faults;
use crate::lang::ast::{BinaryOperator, Expr, ExprKind, JoinKey, JoinKeys, Name, Path};
use crate::plan::Reliance;
use crate::plan::builder::Builder;
use crate::plan::coerce::{Term, is_textual};
use crate::plan::keys::Key;
use crate::plan::op::{Overlap, Stream};
use crate::plan::paths;
use crate::plan::scope::{Rows, Scope};
use crate::sort::key::Order;

/// The source on the right of a join, still open for more operations.
pub(super) struct Side {
    pub stream: Stream,
    pub rows: Rows,
}

fn key_of_expr(builder: &mut Builder, expr: &Expr, scope: &Scope) -> Result<Key> {
    let term = builder.term(expr, scope)?;
    let field =
        if let ExprKind::Path { up: 0, path } = &expr.kind { paths::locate(&scope.row.shape, path).ok() } else { None };
    let names = field.as_ref().map_or(vec!["key".to_owned()], |location| paths::names(&scope.row.shape, location));
    Ok(Key { names, term, field })
}

/// The kind as which two leaves are matched.
fn meeting_kind(leaves: [&Leaf; 2]) -> Option<Kind> {
    let both = |is: &dyn Fn(&Leaf) -> bool| leaves.into_iter().all(|leaf| leaf.kind == Kind::Unknown || is(leaf));
    let is_loose = |leaf: &Leaf| leaf.is_inferred() || leaf.form == Form::Part;
    let either_is_loose = leaves.into_iter().any(is_loose);
    Some(match () {
        _ if both(&|leaf| leaf.kind.is_text()) => Kind::Text,
        _ if both(&|leaf| leaf.kind == Kind::Int) => Kind::Int,
        _ if both(&|leaf| leaf.kind.is_number()) => Kind::Float,
        _ if both(&|leaf| matches!(leaf.kind, Kind::Date | Kind::Datetime)) => Kind::Datetime,
        _ if leaves[0].kind == leaves[1].kind || leaves[1].kind == Kind::Unknown => leaves[0].kind.clone(),
        _ if leaves[0].kind == Kind::Unknown => leaves[1].kind.clone(),
        _ if both(&|leaf| leaf.kind == Kind::Float || (leaf.kind.is_text() && is_loose(leaf))) => Kind::Float,
        _ if both(&is_textual) || (either_is_loose && leaves.into_iter().any(|leaf| leaf.kind.is_text())) => Kind::Text,
        _ => return None,
    })
}

impl Builder<'_> {
    pub(super) fn side(&mut self, source: &crate::lang::ast::Source) -> Result<Side> {
        self.in_stream(|builder| builder.source(source)).map(|(stream, rows)| Side { stream, rows })
    }

    /// The pairs of the left's key and the right's.
    pub(super) fn key_pairs(&mut self, on: &JoinKeys, left: &Rows, right: &mut Side) -> Result<Vec<[Key; 2]>> {
        let (scope, mut pairs) = (self.scope(left), Vec::new());
        let mut on_right = |builder: &mut Self, expr: &Expr| {
            let rows = &right.rows;
            let key = builder.on_stream(&mut right.stream, |builder| key_of_expr(builder, expr, &builder.scope(rows)));
            key.map_err(|error| error.within("on the right side"))
        };
        for item in &on.items {
            let fields = match item {
                JoinKey::Pair { left, right } => {
                    let left = key_of_expr(self, left, &scope).map_err(|error| match on_right(self, left) {
                        Ok(_) => error.hint("the right side has it, and in `on a = b` the left's field comes first"),
                        Err(_) => error,
                    })?;
                    pairs.push([left, on_right(self, right)?]);
                    continue;
                }
                JoinKey::Shared(item) => self.select_item(item, &scope)?,
            };
            for field in self.narrow(fields, on, &scope)? {
                // `#chr` on the left meets `chr` or `#chr` on the right.
                let name =
                    |text: &String| Name { text: text.strip_prefix('#').unwrap_or(text).to_owned(), span: field.span };
                let path = Path { names: field.names.iter().map(name).collect(), span: field.span };
                let expr = Expr { kind: ExprKind::Path { up: 0, path }, span: field.span };
                let term = Term::new(scope.at(&field.location).0, field.label(), field.span);
                let hint =
                    format!("if it has another name there, write `on {} = NAME`", field.label().trim_matches('`'));
                let right = on_right(self, &expr).map_err(|error| error.hint(hint))?;
                pairs.push([Key { names: field.names, term, field: Some(field.location) }, right]);
            }
        }
        Ok(pairs)
    }

    /// The binary keys of the left and of the right, which are missing where a row can match nothing.
    pub(super) fn matching_keys(&mut self, pairs: &[[Key; 2]], order: Order, right: &mut Stream) -> Result<[Slot; 2]> {
        let mut parts = [Vec::new(), Vec::new()];
        for [left_key, right_key] in pairs {
            let terms = [&left_key.term, &right_key.term];
            self.check_tags(terms[0], terms[1])?;
            let kind =
                terms[0].shape.leaf().zip(terms[1].shape.leaf()).map(|(left, right)| meeting_kind([left, right]));
            let common = self.common_shape(&[&terms[0].shape, &terms[1].shape]);
            let is_mixed = |shape: &Shape| matches!(shape, Shape::Union(_));
            if kind == Some(None) || (is_mixed(&common) && !terms.iter().any(|term| is_mixed(&term.shape))) {
                return Err(mismatch(terms));
            }
            let part = |builder: &mut Self, term: &Term| match (&kind, &term.shape) {
                (Some(Some(kind)), Shape::Leaf(leaf)) => Ok(builder.matched_as(leaf, term, kind).into()),
                _ => builder.conformed(&term.shape, &common),
            };
            parts[0].push((part(self, terms[0])?, order));
            parts[1].push((self.on_stream(right, |builder| part(builder, terms[1]))?, order));
        }
        Ok([self.key_of(&parts[0], true)?, self.on_stream(right, |builder| builder.key_of(&parts[1], true))?])
    }

    fn matched_as(&mut self, leaf: &Leaf, term: &Term, kind: &Kind) -> Leaf {
        // An inferred int is spelled plainly, so it would match the same rows as text.
        let is_by_spelling = matches!(kind, Kind::Int | Kind::Text);
        self.rely_on(leaf, if is_by_spelling { Reliance::Markers } else { Reliance::Kind });
        if let Some(style) = leaf.style().filter(|_| *kind == Kind::Text) {
            self.reliances.spelled_keys.extend(&style.inferred_from);
        }
        let spelled = match leaf.form {
            Form::Native if leaf.kind == *kind && *kind != Kind::Float => return leaf.clone(),
            // An int meets the text that spells it plainly, however it was spelled itself.
            Form::Cell(_) if leaf.kind == Kind::Int && !leaf.is_inferred() && *kind == Kind::Text => {
                let ints = Leaf::computed(self.ints_of(leaf, term), Kind::Int);
                self.spelled(&ints)
            }
            _ => self.spelled(leaf),
        };
        let mut slot = spelled.slot;
        if leaf.kind.is_text() {
            let (texts, label) = (slot, term.label.clone());
            let dots = self.tally(move |count| {
                (count > 0).then(|| format!("{label} is \".\" in {count} rows, which match nothing"))
            });
            slot = self.compute(&[texts], Repr::Text, move |frame| {
                let texts = frame.get(texts).texts();
                let count = texts.iter().filter(|text| matches!(text, Some(b"."))).count() as u64;
                if count == 0 {
                    return Ok(texts);
                }
                dots.fetch_add(count, Relaxed);
                Ok(texts.without(&[b"."]))
            });
        }
        Leaf { slot, kind: kind.clone(), form: Form::Spelled, ..spelled }
    }

    /// The intervals that `condition` needs to overlap, if it bounds one side by the other from below and from above.
    pub(super) fn overlap(
        &mut self,
        condition: &Expr,
        left: &Rows,
        right: &mut Stream,
        right_row: &Shape,
    ) -> Option<Overlap> {
        let (mut pending, left_scope) = (vec![condition], self.scope(left));
        // The left's start with the right's end, and the left's end with the right's start.
        let mut bounds = [None, None];
        while let Some(expr) = pending.pop() {
            let ExprKind::Binary { operator, left: first, right: second } = &expr.kind else { continue };
            let (low, high) = match operator {
                BinaryOperator::And => {
                    pending.extend([&**second, &**first]);
                    continue;
                }
                BinaryOperator::Less | BinaryOperator::LessOrEqual => (first, second),
                BinaryOperator::Greater | BinaryOperator::GreaterOrEqual => (second, first),
                _ => continue,
            };
            for (bound, on_left, on_right) in [(0, low, high), (1, high, low)] {
                let left_bound = self.bound(on_left, &left_scope);
                let right_bound = self
                    .on_stream(right, |builder| builder.bound(on_right, &builder.scope(&Rows::new(right_row.clone()))));
                bounds[bound] = bounds[bound].or(left_bound.zip(right_bound));
            }
        }
        let [(left_start, right_end), (left_end, right_start)] = [bounds[0]?, bounds[1]?];
        Some(Overlap { left: [left_start, left_end], right: [right_start, right_end] })
    }

    /// The floats of a number that the scope's row alone decides.
    fn bound(&mut self, expr: &Expr, scope: &Scope) -> Option<Slot> {
        let term = self.term(expr, scope).ok().filter(|term| term.constant.is_none())?;
        let leaf = term.shape.leaf().filter(|leaf| leaf.kind.is_number())?;
        Some(self.floats_of(leaf, &term, Faults::Stop, false))
    }
}

fn mismatch([left, right]: [&Term; 2]) -> Error {
    if let Some(list) = [left, right].into_iter().find(|term| term.shape.item().is_some()) {
        return list.mismatch("a plain value");
    }
    let (left_type, right_type) = (left.shape.to_type(), right.shape.to_type());
    let message =
        format!("{} is {left_type} on the left, but {} is {right_type} on the right", left.label, right.label);
    Error::meta(message)
        .with_signal(Signal::Incomparable)
        .at(left.span)
        .hint("`convert` one of them, or declare its type")
}
