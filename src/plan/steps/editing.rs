//! What the steps that change selected values share: reaching each value once, and passing over missing ones.

use std::sync::Arc;

use crate::data::number::{Decimal, parse_bool};
use crate::data::{CellStyle, Form, Kind, Leaf, Repr, Shape, TextsBuilder};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::paths;
use crate::plan::scope::Scope;
use crate::plan::select::Selected;

/// Gives the new shape of a selected field, or of one value in it.
pub(super) type Edit<'a, 'b> = &'a mut dyn FnMut(&mut Builder<'b>, &Selected, &Term, &Scope) -> Result<Shape>;

/// How a step sees a key of `split … pairs`, which is text or, where it stood alone, `true`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BareKeys {
    /// As the union that it is.
    Kept,
    /// As text, so that what the step makes of it has one type.
    Spelled,
}

/// Separates a refusal by the checker, which a step may pass over, from a failure to read the input.
pub(super) fn attempt<T>(result: Result<T>) -> Result<Result<T, Error>> {
    match result {
        Err(error) if error.kind() != ErrorKind::Meta => Err(error),
        result => Ok(result),
    }
}

impl<'b> Builder<'b> {
    /// Replaces each of `fields` by what `edit` makes of it, under its `->` name. Each list on the way is entered
    /// once, so the scope shows every edit the row as it was before the first.
    pub(super) fn edit_fields(
        &mut self,
        row: &mut Shape,
        fields: &[Selected],
        scope: &Scope,
        edit: Edit<'_, 'b>,
    ) -> Result<()> {
        super::fields::apply_renames(row, fields)?;
        let mut fields: Vec<&Selected> = fields.iter().collect();
        fields.sort_by_key(|field| &field.location);
        self.edit_below(row, &fields, 0, scope, edit)
    }

    /// `fields` are sorted, and share their first `depth` positions, which lead to `shape`.
    fn edit_below(
        &mut self,
        shape: &mut Shape,
        fields: &[&Selected],
        depth: usize,
        scope: &Scope,
        edit: Edit<'_, 'b>,
    ) -> Result<()> {
        let Some(first) = fields.first() else { return Ok(()) };
        match shape {
            Shape::List(list, item) => {
                *shape = self.enter(*list, item, &first.location[..depth], scope, |builder, scope| {
                    let mut item = Shape::clone(item);
                    builder.edit_below(&mut item, fields, depth, scope, edit).map(|()| item)
                })?;
            }
            Shape::Union(members) => {
                if let Some(member) = members.iter_mut().find(|member| paths::entity(member).is_some()) {
                    self.edit_below(member, fields, depth, scope, edit)?;
                }
            }
            Shape::Entity(all) => {
                for group in fields.chunk_by(|left, right| left.location[depth] == right.location[depth]) {
                    let shape = &mut all[group[0].location[depth]].1;
                    let (whole, inside) =
                        group.split_at(group.partition_point(|field| field.location.len() == depth + 1));
                    self.edit_below(shape, inside, depth + 1, scope, edit)?;
                    if let Some(field) = whole.first() {
                        *shape = edit(self, field, &Term::new(shape.clone(), field.label(), field.span), scope)?;
                    }
                }
            }
            Shape::Leaf(_) => {}
        }
        Ok(())
    }

    /// Like [`Builder::edit_fields`], for each value in a field; see [`Builder::map_values`].
    pub(super) fn edit_values(
        &mut self,
        row: &mut Shape,
        fields: &[Selected],
        scope: &Scope,
        bare: BareKeys,
        edit: Edit<'_, 'b>,
    ) -> Result<()> {
        self.edit_fields(row, fields, scope, &mut |builder, field, term, scope| {
            builder.map_values(field, term, scope, bare, edit)
        })
    }

    /// What `edit` makes of the items of a list, of the members of a union that it accepts, or of any other value.
    pub(super) fn map_values(
        &mut self,
        field: &Selected,
        term: &Term,
        scope: &Scope,
        bare: BareKeys,
        edit: Edit<'_, 'b>,
    ) -> Result<Shape> {
        match &term.shape {
            Shape::List(list, item) => self.enter(*list, item, &field.location, scope, |builder, scope| {
                builder.map_values(field, &term.with_shape(Shape::clone(item)), scope, bare, edit)
            }),
            Shape::Union(_) if bare == BareKeys::Spelled && term.keyed_part().is_some() => {
                let term = self.spelled_key(term)?;
                edit(self, field, &term, scope)
            }
            Shape::Union(members) => {
                let (mut results, mut refusals) = (Vec::new(), Vec::new());
                for member in members {
                    let result = attempt(self.map_values(field, &term.with_shape(member.clone()), scope, bare, edit))?;
                    results.push(result.map_err(|refusal| refusals.push(refusal)).unwrap_or_else(|()| member.clone()));
                }
                match refusals.len() == members.len() {
                    true => Err(refusals.swap_remove(0)),
                    false => self.first_present(&results),
                }
            }
            _ => edit(self, field, term, scope),
        }
    }

    /// `result`, with the missing markers that the cells of `original` have where it has no value. A text cannot
    /// hold a marker, so it stays as it is.
    pub(super) fn with_markers(&mut self, result: Shape, original: &Shape) -> Shape {
        let (Shape::Leaf(leaf), Some((cells, read))) =
            (&result, original.leaf().and_then(|leaf| Some((leaf.slot, leaf.style()?))))
        else {
            return result;
        };
        if leaf.slot == cells
            || !matches!(leaf.kind, Kind::Int | Kind::Float | Kind::Bool | Kind::Date | Kind::Time | Kind::Datetime)
        {
            return result;
        }
        let style = leaf.style().cloned().unwrap_or_else(|| {
            // With a marker such as -9, a result of -9 would go missing.
            let is_no_value = |marker: &&Vec<u8>| {
                !marker.iter().any(u8::is_ascii_digit)
                    && Decimal::parse(marker).is_none()
                    && parse_bool(marker).is_none()
            };
            Arc::new(CellStyle {
                missing: read.missing.iter().filter(is_no_value).cloned().collect(),
                ..CellStyle::default()
            })
        });
        let (values, form) = (
            if leaf.form == Form::Native { self.spelled(leaf).slot } else { leaf.slot },
            Form::Cell(Arc::clone(&style)),
        );
        let slot = self.compute(&[values, cells], Repr::Text, move |frame| {
            let values = frame.get(values).texts();
            if !values.ranges.iter().any(|range| range.is_missing()) {
                return Ok(values);
            }
            let (cells, mut marked) =
                (frame.get(cells).texts(), TextsBuilder::with_capacity(values.len(), values.size() + 4 * values.len()));
            for (value, cell) in values.iter().zip(cells.iter()) {
                marked.push(value.or_else(|| cell.filter(|cell| style.is_missing(cell, false))));
            }
            Ok(marked.finish())
        });
        Leaf { slot, form, ..leaf.clone() }.into()
    }
}
