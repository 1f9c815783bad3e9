//! Steps that order, name, tag and nest fields. They change the shape alone, and touch no row.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::fields::apply_renames;
use super::placing::{self, shared_length};
use crate::data::{Kind, Leaf, Repr, Shape, Texts};
use crate::error::{Error, Result};
use crate::lang::ast::{Expr, Name, Path, Selection};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::paths::{self, Fields};
use crate::plan::scope::Rows;
use crate::plan::select::Selected;

/// Calls `change` with each entity that holds some of `fields`, and their positions in it in the order written.
/// Inner entities come first, so `change` may move fields about.
pub(super) fn for_each_holder(
    row: &mut Shape,
    fields: &[Selected],
    mut change: impl FnMut(&mut Fields, &[usize]) -> Result<()>,
) -> Result<()> {
    let mut holders = BTreeMap::<&[usize], Vec<usize>>::new();
    fields.iter().map(Selected::place).for_each(|(holder, index)| holders.entry(holder).or_default().push(index));
    holders.iter().rev().try_for_each(|(holder, indexes)| {
        paths::fields_at(row, holder).map_or(Ok(()), |fields| change(fields, indexes))
    })
}

/// The field at `location`, as the entity that its first `depth` positions lead to sees it.
fn seen_from(row: &Shape, location: &[usize], depth: usize) -> Shape {
    paths::project(&paths::field_entity(row, &location[..depth])[location[depth]].1, &location[depth + 1..])
}

/// Whether `shape` is an entity, in some rows at least, and never a list of them.
fn is_entity(shape: &Shape) -> bool {
    match shape {
        Shape::Union(members) => {
            let mut holders = members.iter().filter(|member| paths::entity(member).is_some());
            holders.next().is_some_and(is_entity) && holders.next().is_none()
        }
        shape => matches!(shape, Shape::Entity(_)),
    }
}

/// Tags the plain values of `shape`, and says whether it has any.
fn set_tag(shape: &mut Shape, tag: &Arc<str>) -> bool {
    match shape {
        Shape::Leaf(leaf) => {
            leaf.tag = Some(Arc::clone(tag));
            true
        }
        Shape::List(_, item) => set_tag(item, tag),
        Shape::Union(members) => members.iter_mut().fold(false, |has_any, member| set_tag(member, tag) | has_any),
        Shape::Entity(_) => false,
    }
}

impl Builder<'_> {
    pub(super) fn reorder(&mut self, rows: &mut Rows, fields: &Selection, to_end: bool) -> Result<()> {
        let fields = self.select(fields, &self.scope(rows))?;
        for_each_holder(&mut rows.shape, &fields, |fields, indexes| {
            let mut others: Vec<_> = fields.drain(..).map(Some).collect();
            let moved: Fields = indexes.iter().filter_map(|&index| others[index].take()).collect();
            fields.extend(others.into_iter().flatten());
            let at = if to_end { fields.len() } else { 0 };
            fields.splice(at..at, moved);
            Ok(())
        })
    }

    pub(super) fn rename_using(&mut self, rows: &mut Rows, fields: &Selection, using: &Expr) -> Result<()> {
        let mut fields = self.select(fields, &self.scope(rows))?;
        let keys: Texts = fields.iter().map(|field| Some(field.name().as_bytes())).collect();
        let names = self.evaluate(using, fields.len(), |builder, scope| {
            let slot = builder.compute(&[], Repr::Text, move |_| Ok(keys.clone()));
            scope.with_variable(
                builder,
                "_",
                Term::new(Leaf::computed(slot, Kind::Text), "the field's name", using.span),
            )
        })?;
        for (field, name) in fields.iter_mut().zip(names.iter()) {
            let name = name.ok_or_else(|| {
                let error = Error::meta(format!("this gives no name for {}", field.label())).at(using.span);
                error.hint("end it in `?? _` to keep the name")
            })?;
            field.rename = Some(Name { text: String::from_utf8_lossy(name).into_owned(), span: using.span });
        }
        apply_renames(&mut rows.shape, &fields)
    }

    pub(super) fn tag(&mut self, rows: &mut Rows, fields: &Selection, tag: &Name) -> Result<()> {
        let tag = Arc::from(tag.text.as_str());
        for field in self.select(fields, &self.scope(rows))? {
            let (holder, index) = field.place();
            let Some((_, shape)) = paths::fields_at(&mut rows.shape, holder).map(|fields| &mut fields[index]) else {
                continue;
            };
            if !set_tag(shape, &tag) {
                let entity = Shape::Entity(paths::field_entity(shape, &[]).to_vec());
                return Err(Term::new(entity, field.label(), field.span).mismatch("a plain value"));
            }
        }
        Ok(())
    }

    pub(super) fn nest(&mut self, rows: &mut Rows, fields: &Selection, under: &Path) -> Result<()> {
        let mut fields = self.select(fields, &self.scope(rows))?;
        let row = &mut rows.shape;
        let home = placing::home(row, &fields, under).to_vec();
        let existing = paths::locate(paths::field(row, &home), under).ok().map(|location| [home, location].concat());
        let existing = existing.filter(|location| paths::entity(paths::field(row, location)).is_some());
        // A pattern does not mean the entity itself, but naming it wraps it in a new one.
        fields.retain(|field| !field.is_matched || Some(&field.location) != existing.as_ref());
        let existing = existing.filter(|location| fields.iter().all(|field| field.location != *location));
        let holder = match &existing {
            Some(entity) => placing::check_reachable(row, &fields, entity).map(|()| entity.clone())?,
            None => self.holder_under(row, &fields, under)?,
        };
        let value = |field: &Selected| seen_from(row, &field.location, shared_length(field.place().0, &holder));
        let mut moved: Fields = fields.iter().map(|field| (field.name().to_owned(), value(field))).collect();
        if existing.is_none() {
            moved = vec![(under.names[under.names.len() - 1].text.clone(), Shape::Entity(moved))];
        }
        paths::fields_at(row, &holder).into_iter().for_each(|fields| fields.append(&mut moved));
        placing::remove_moved(row, &fields, under.span)
    }

    /// A path that names an entity lifts its fields, at any depth. Any other lifts the one field out of its entity.
    pub(super) fn unnest(&mut self, rows: &mut Rows, path: &Path) -> Result<()> {
        let row = &mut rows.shape;
        let field = placing::named_field(row, path)?;
        let shape = paths::field(row, &field.location);
        let (entity, indexes) = match field.place() {
            _ if is_entity(shape) => (field.location.as_slice(), 0..paths::field_entity(shape, &[]).len()),
            ([], _) => {
                let error =
                    Error::meta(format!("{} is {}, but `unnest` needs an entity", field.label(), shape.to_type()));
                let error = if paths::entity(shape).is_some() {
                    error.hint("`explode` it first")
                } else {
                    error.unknown_field()
                };
                return Err(error.at(path.span));
            }
            (entity, index) => (entity, index..index + 1),
        };
        let depth = entity.len() - 1;
        let mut locations: Vec<Vec<usize>> = indexes.clone().map(|index| [entity, &[index]].concat()).collect();
        let names = paths::field_entity(row, entity)[indexes].iter().map(|(name, _)| name.clone());
        let mut lifted: Fields = names.zip(locations.iter().map(|location| seen_from(row, location, depth))).collect();
        if locations.is_empty() {
            locations.push(entity.to_vec());
        }
        if let Some(fields) = paths::fields_at(row, &entity[..depth]) {
            lifted.extend(fields.drain(entity[depth] + 1..));
            fields.append(&mut lifted);
        }
        paths::remove(row, &locations.iter().map(Vec::as_slice).collect::<Vec<_>>());
        placing::check_names(row, path.span)
    }
}
