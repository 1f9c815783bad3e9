//! Steps that compute new values for selected fields.

use std::collections::HashMap;

use super::editing::{BareKeys, attempt};
use super::placing::{self, shared_entity};
use crate::data::time::{Moment, parse_date, parse_time};
use crate::data::{Form, Kind, Leaf, Repr, Shape, Slot};
use crate::error::{Error, Result, Signal};
use crate::expr::lengths::NamedList;
use crate::lang::ast::{Expr, ExprKind, Keys, Name, Path, Selection};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::paths;
use crate::plan::scope::{Rows, Scope};
use crate::plan::select::Selected;

fn is_optional(shape: &Shape) -> bool {
    shape.leaf().is_none_or(|leaf| leaf.optional)
}

fn list_depth(shape: &Shape) -> usize {
    std::iter::successors(shape.item(), |item| item.item()).count()
}

fn member_count(shape: &Shape) -> usize {
    if let Shape::Union(members) = shape { members.len() } else { 1 }
}

/// Whether a text in the script spells a value of a kind that has no literals of its own.
fn spells(text: &str, kind: &Kind) -> bool {
    match kind {
        Kind::Date => parse_date(text.as_bytes()).is_some(),
        Kind::Time => parse_time(text.as_bytes()).is_some(),
        Kind::Datetime => Moment::parse(text.as_bytes()).is_some(),
        Kind::Enum(values) => values.iter().any(|value| value == text),
        _ => false,
    }
}

impl Builder<'_> {
    pub(super) fn transform(
        &mut self,
        rows: &mut Rows,
        fields: &Selection,
        using: &Expr,
        by: Option<&Keys>,
    ) -> Result<()> {
        let scope = self.window_scope("transform", rows, by)?;
        let fields = self.select(fields, &scope)?;
        self.edit_values(&mut rows.shape, &fields, &scope, BareKeys::Spelled, &mut |builder, _, term, scope| {
            let result = builder.where_present(term, scope, |builder, scope| Ok(builder.term(using, scope)?.shape))?;
            Ok(builder.with_markers(result, &term.shape))
        })
    }

    /// What `build` makes with `_` standing for `term`, and missing where that is. It runs on every row, since under
    /// [`Builder::when`] a function could not take an aggregate of its argument.
    fn where_present(
        &mut self,
        term: &Term,
        scope: &Scope,
        build: impl FnOnce(&mut Self, &Scope) -> Result<Shape>,
    ) -> Result<Shape> {
        let is_missing = self.absence(&term.shape);
        let value = match &term.shape {
            // As text, a marker would be a value.
            Shape::Leaf(leaf) if leaf.style().is_some() => {
                Leaf { slot: self.clear_where(&term.shape, is_missing).slots()[0], ..leaf.clone() }.into()
            }
            shape => shape.clone(),
        };
        let result = build(self, &scope.with_variable(self, "_", term.with_shape(value)))?;
        let mut cleared = self.clear_where(&result, is_missing);
        if let Shape::Leaf(leaf) = &mut cleared {
            leaf.optional = is_optional(&result) || is_optional(&term.shape);
        }
        Ok(cleared)
    }

    /// Bools that say where `shape` has no value.
    pub(super) fn absence(&mut self, shape: &Shape) -> Slot {
        let is_present = self.presence(shape);
        self.unless(is_present)
    }

    pub(super) fn fuse(&mut self, rows: &mut Rows, fields: &Selection, into: &Name, using: &Expr) -> Result<()> {
        let scope = self.window_scope("fuse", rows, None)?;
        let fields = self.select(fields, &scope)?;
        let holder = shared_entity(&fields);
        self.update_entity(&mut rows.shape, holder, &scope, &mut |builder, entity, scope| {
            let mut value = builder.fused(&fields, using, scope)?;
            if !holder.is_empty() {
                let is_missing = builder.absence(entity);
                value = builder.clear_where(&value, is_missing);
            }
            paths::fields_mut(entity).push((into.text.clone(), value));
            Ok(())
        })?;
        placing::remove_moved(&mut rows.shape, &fields, into.span)
    }

    /// Here `_` is the list of the selected values. Only an expression that needs it ties their types together.
    fn fused(&mut self, fields: &[Selected], using: &Expr, scope: &Scope) -> Result<Shape> {
        match self.term(using, scope) {
            Err(error) if error.signal() == Some(Signal::UnknownField) => {}
            term => return Ok(term?.shape),
        }
        self.needs_all_keys |= fields.iter().any(|field| field.is_matched);
        let values: Vec<Shape> = fields.iter().map(|field| self.selected_term(field, scope).shape).collect();
        let values = Term::new(self.list_of(&values)?, "`_`", using.span);
        Ok(self.term(using, &scope.with_variable(self, "_", values))?.shape)
    }

    pub(super) fn fission(&mut self, rows: &mut Rows, path: &Path, into: &[Name], using: &Expr) -> Result<()> {
        let scope = self.window_scope("fission", rows, None)?;
        let field = placing::named_field(&rows.shape, path)?;
        self.update_entity(&mut rows.shape, field.place().0, &scope, &mut |builder, entity, scope| {
            let term = builder.selected_term(&field, scope);
            let parts = builder.where_present(&term, scope, |builder, scope| {
                let parts = builder.list_items(using, into.len(), scope)?;
                Ok(Shape::Entity(into.iter().map(|name| name.text.clone()).zip(parts).collect()))
            })?;
            paths::fields_mut(entity).extend_from_slice(parts.fields());
            Ok(())
        })?;
        placing::remove_moved(&mut rows.shape, &[field], self.span)
    }

    /// The `count` items of a list, which must have no more. Those of a list that is written out keep their own types.
    fn list_items(&mut self, list: &Expr, count: usize, scope: &Scope) -> Result<Vec<Shape>> {
        if let ExprKind::List(items) = &list.kind {
            if items.len() != count {
                let message = format!("`fission` needs one item for each name, but has {} for {count}", items.len());
                return Err(Error::meta(message).at(list.span));
            }
            return items.iter().map(|item| Ok(self.term(item, scope)?.shape)).collect();
        }
        let term = self.term(list, scope)?;
        let (slot, item) = self.as_list(&term)?;
        let (named, reason) =
            (NamedList::new(&term.label, slot, &item.shape), format!("`fission` has names for only {count}"));
        self.check(&named.slots().collect::<Vec<_>>(), move |frame| named.check_at_most(frame, count, &reason));
        let list = Shape::List(slot, Box::new(item.shape));
        let item = |index| {
            let index = self.compute(&[], Repr::Int, move |frame| Ok(vec![index; frame.len()]));
            self.item(&list, Some(index))
        };
        Ok((0..count as i64).map(item).collect())
    }

    pub(super) fn default(&mut self, rows: &mut Rows, fields: &Selection, value: &Expr) -> Result<()> {
        let scope = self.window_scope("default", rows, None)?;
        let fields = self.select(fields, &scope)?;
        self.needs_all_keys |= fields.iter().any(|field| field.is_matched);
        let mut absences = HashMap::new();
        self.edit_fields(&mut rows.shape, &fields, &scope, &mut |builder, field, term, scope| {
            let (filled, holder) = (builder.filled(field, term, value, scope)?, field.place().0);
            if holder.is_empty() {
                return Ok(filled);
            }
            // Filling a field of a missing entity would bring the entity into being.
            let is_missing = *absences.entry(holder.to_vec()).or_insert_with(|| {
                builder.absence(&Shape::Entity(paths::field_entity(&scope.at(holder).0, &[]).to_vec()))
            });
            Ok(builder.clear_where(&filled, is_missing))
        })
    }

    /// A list is filled as a whole by a list, and item by item by anything else.
    fn filled(&mut self, field: &Selected, term: &Term, value: &Expr, scope: &Scope) -> Result<Shape> {
        let is_missing = self.absence(&term.shape);
        let filler = attempt(self.term_when(is_missing, value, &scope.with_variable(self, "_", term.clone())))?;
        if let Shape::List(list, item) = &term.shape
            && !filler.as_ref().is_ok_and(|filler| list_depth(&filler.shape) >= list_depth(&term.shape))
        {
            return self.enter(*list, item, &field.location, scope, |builder, scope| {
                builder.filled(field, &term.with_shape(Shape::clone(item)), value, scope)
            });
        }
        let filler = self.filler_for(term, filler?)?;
        let optional = is_optional(&filler);
        let is_present = self.unless(is_missing);
        let mut filled = self.choose(&[is_present], &[term.shape.clone(), filler])?;
        if let (Shape::Leaf(filled), Shape::Leaf(before)) = (&mut filled, &term.shape) {
            (filled.optional, filled.tag) = (optional && before.optional, before.tag.clone());
        }
        Ok(filled)
    }

    /// `filler` in a type that does not make a union of `term`.
    fn filler_for(&mut self, term: &Term, filler: Term) -> Result<Shape> {
        self.check_tags(term, &filler)?;
        if let (Some(text), Some(leaf)) = (&filler.constant, term.shape.leaf())
            && spells(text, &leaf.kind)
        {
            return Ok(self.constant(Some(text), leaf.kind.clone()).into());
        }
        let common = self.common_shape(&[&term.shape, &filler.shape]);
        let innermost =
            |shape| std::iter::successors(Some(shape), |shape: &&Shape| shape.item()).last().map_or(1, member_count);
        if innermost(&common) <= innermost(&term.shape).max(innermost(&filler.shape)) {
            return Ok(filler.shape);
        }
        let is_loose =
            term.keyed_part().or(term.shape.leaf()).is_some_and(|leaf| leaf.is_inferred() || leaf.form == Form::Part);
        if is_loose && filler.shape.leaf().is_some() {
            return Ok(Leaf::computed(self.as_spelling(&filler)?, Kind::Text).into());
        }
        let (wanted, found) = (term.shape.to_type(), filler.shape.to_type());
        let error = Error::meta(format!("{} is {wanted}, but its default, {}, is {found}", term.label, filler.label));
        Err(error.at(filler.span).hint("`convert` the field first, or select fields by their type, as in `* of int`"))
    }

    pub(super) fn clear(&mut self, rows: &mut Rows, fields: &Selection, condition: &Expr) -> Result<()> {
        let scope = self.window_scope("clear", rows, None)?;
        let fields = self.select(fields, &scope)?;
        // What is wrong with the condition whatever `_` is. A missing value passes for any type.
        let mut mistake: Option<Option<Error>> = None;
        let mut has_applied = false;
        self.edit_fields(&mut rows.shape, &fields, &scope, &mut |builder, field, term, scope| {
            let cleared = builder.map_values(field, term, scope, BareKeys::Kept, &mut |builder, _, term, scope| {
                let flag = builder.condition(condition, &scope.with_variable(builder, "_", term.clone()))?;
                Ok(builder.clear_where(&term.shape, flag))
            });
            let refusal = match attempt(cleared)? {
                Err(refusal) if field.is_matched => refusal,
                cleared => return cleared.inspect(|_| has_applied = true),
            };
            let mistake = mistake.get_or_insert_with(|| {
                let anything = Term::new(builder.constant(None, Kind::Unknown), "`_`", field.span);
                builder.condition(condition, &scope.with_variable(builder, "_", anything)).err()
            });
            match mistake.as_ref().is_some_and(|mistake| mistake.message() == refusal.message()) {
                true => Err(refusal),
                false => Ok(term.shape.clone()),
            }
        })?;
        mistake.flatten().filter(|_| !has_applied).map_or(Ok(()), Err)
    }
}
