//! Steps that keep, drop, name and set fields.

use std::collections::{HashMap, HashSet};

use crate::data::Shape;
use crate::error::{Error, Result};
use crate::lang::ast::{Expr, Keys, Path, Pipeline, Selection};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::paths::{self, Location};
use crate::plan::scope::{Rows, Scope};
use crate::plan::select::Selected;

/// The part of `shape` that `fields` select, in their order. They agree in their first `depth` positions.
pub(in crate::plan) fn retained(shape: &Shape, fields: &[&Selected], depth: usize) -> Result<Shape> {
    let all = match shape {
        Shape::Entity(all) => all,
        Shape::List(list, item) => return Ok(Shape::List(*list, Box::new(retained(item, fields, depth)?))),
        Shape::Union(members) => {
            return retained(
                members.iter().find(|member| paths::entity(member).is_some()).unwrap_or(&members[0]),
                fields,
                depth,
            );
        }
        Shape::Leaf(_) => return Ok(shape.clone()),
    };
    // A field that is selected whole stands for itself. Those inside one field share its first place.
    let (mut entries, mut holders) = (Vec::<Vec<&Selected>>::new(), HashMap::new());
    let whole: HashSet<usize> =
        fields.iter().filter(|field| field.location.len() == depth + 1).map(|field| field.location[depth]).collect();
    for &field in fields {
        if field.location.len() == depth + 1 {
            entries.push(vec![field]);
        } else if !whole.contains(&field.location[depth]) {
            let entry = *holders.entry(field.location[depth]).or_insert(entries.len());
            entries.resize(entries.len().max(entry + 1), Vec::new());
            entries[entry].push(field);
        }
    }
    let mut kept = Vec::new();
    for entry in entries {
        let (name, inner) = &all[entry[0].location[depth]];
        kept.push(match entry[0].location.len() == depth + 1 {
            true => (entry[0].name().to_owned(), inner.clone()),
            false => (name.clone(), retained(inner, &entry, depth + 1)?),
        });
    }
    paths::check_unique(&kept, fields.last().map(|field| field.span).unwrap_or_default())?;
    Ok(Shape::Entity(kept))
}

/// Gives each of `fields` its `->` name, all at once.
pub(in crate::plan) fn apply_renames(row: &mut Shape, fields: &[Selected]) -> Result<()> {
    let renamed = || fields.iter().filter_map(|field| Some((field, field.rename.as_ref()?)));
    let (mut seen, mut entities) = (HashSet::new(), HashMap::new());
    for (field, name) in renamed() {
        if !seen.insert(&field.location) {
            return Err(Error::meta(format!("{} is renamed twice", field.label())).at(field.span));
        }
        let (entity, index) = field.place();
        paths::fields_at(row, entity).into_iter().for_each(|fields| fields[index].0 = name.text.clone());
        entities.insert(entity, name.span);
    }
    let mut entities: Vec<_> = entities.into_iter().collect();
    entities.sort_by_key(|(entity, _)| *entity);
    entities.into_iter().try_for_each(|(entity, span)| paths::check_unique(paths::field_entity(row, entity), span))
}

impl Builder<'_> {
    pub(super) fn retain(&mut self, rows: &mut Rows, fields: &Selection) -> Result<()> {
        let fields = self.select(fields, &self.scope(rows))?;
        rows.shape = retained(&rows.shape, &fields.iter().collect::<Vec<_>>(), 0)?;
        Ok(())
    }

    pub(super) fn remove(&mut self, rows: &mut Rows, fields: &Selection) -> Result<()> {
        let fields = self.select(fields, &self.scope(rows))?;
        paths::remove(&mut rows.shape, &fields.iter().map(|field| field.location.as_slice()).collect::<Vec<_>>());
        Ok(())
    }

    pub(super) fn rename(&mut self, rows: &mut Rows, fields: &Selection) -> Result<()> {
        let fields = self.select(fields, &self.scope(rows))?;
        apply_renames(&mut rows.shape, &fields)
    }

    pub(super) fn set(&mut self, rows: &mut Rows, assignments: &[(Path, Expr)], by: Option<&Keys>) -> Result<()> {
        let aggregation = self.window_scope("set", rows, by)?.aggregation;
        for (path, value) in assignments {
            let scope = self.scope(rows).with_aggregation(aggregation.clone());
            let (index, entity) = match paths::locate(&rows.shape, path) {
                Ok(mut location) => (location.pop(), location),
                Err(_) => (None, self.holder_of_new(&rows.shape, path)?),
            };
            let name = &path.names[path.names.len() - 1].text;
            let is_in_every_row = entity.is_empty() || rows.is_column_of_keys(&entity);
            self.update_entity(&mut rows.shape, &entity, &scope, &mut |builder, shape, scope| {
                let value = if is_in_every_row {
                    builder.term(value, scope)?.shape
                } else {
                    // Setting a field of a missing entity would bring the entity into being.
                    let is_present = builder.presence(shape);
                    builder.when(is_present, |builder| Ok(builder.term(value, scope)?.shape))?
                };
                if let Shape::Entity(fields) = shape {
                    match index {
                        Some(index) => fields[index].1 = value,
                        None => fields.push((name.clone(), value)),
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The entity in which `path` would be a new field.
    pub(in crate::plan) fn holder_of_new(&self, row: &Shape, path: &Path) -> Result<Location> {
        let holder = &path.names[..path.names.len() - 1];
        let location = paths::locate_names(row, holder, "").map_err(|error| {
            error.hint("`nest … under` makes a new entity, and backticks make one key with a dot in it")
        })?;
        match paths::field(row, &location) {
            shape if paths::entity(shape).is_some() => Ok(location),
            shape => {
                Err(Term::new(shape.clone(), format!("`{}`", paths::dotted(holder)), path.span).mismatch("an entity"))
            }
        }
    }

    pub(super) fn within(&mut self, rows: &mut Rows, path: &Path, pipeline: &Pipeline) -> Result<()> {
        let (scope, location) = (self.scope(rows), paths::locate(&rows.shape, path)?);
        let input = rows.input.clone();
        self.update(&mut rows.shape, &location, &scope, &mut |builder, shape, scope| {
            let rows =
                Rows { enclosing: enclosing(scope, &location), input: input.clone(), ..Rows::new(shape.clone()) };
            *shape = builder.nested_pipeline(rows, pipeline, path)?;
            Ok(())
        })
    }

    fn nested_pipeline(&mut self, mut rows: Rows, pipeline: &Pipeline, path: &Path) -> Result<Shape> {
        let (outer, depth) = (rows.shape.clone(), self.depth());
        let list = match &outer {
            Shape::List(list, item) if matches!(**item, Shape::Entity(_)) => *list,
            Shape::Entity(_) => {
                let is_present = self.presence(&outer);
                self.rows_where(is_present)
            }
            _ => {
                let term = Term::new(outer, format!("`{}`", paths::dotted(&path.names)), path.span);
                let message = format!(
                    "{} is {}, but `within` needs an entity or a list of entities",
                    term.label,
                    term.shape.to_type()
                );
                return Err(Error::meta(message).at(path.span).unknown_field());
            }
        };
        let result = self.each(list, |builder| {
            rows.is_single = outer.item().is_none();
            rows.shape = outer.item().cloned().unwrap_or_else(|| builder.bring_in(&outer, depth));
            builder.steps(pipeline, &mut rows)?;
            Ok(rows.shape.clone())
        })?;
        Ok(if rows.is_single { self.item(&result, None) } else { result })
    }
}

/// The entities around the field at `location`, outermost first.
fn enclosing(scope: &Scope, location: &[usize]) -> Vec<crate::plan::builder::Value> {
    let holders = (0..location.len()).map(|length| {
        let (shape, depth) = scope.at(&location[..length]);
        crate::plan::builder::Value { shape: shape.into(), depth }
    });
    scope.enclosing.iter().cloned().chain(holders).collect()
}
