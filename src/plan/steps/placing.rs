//! Where the fields go that a step makes out of others.

use crate::data::Shape;
use crate::error::{Error, Result, Span};
use crate::lang::ast::Path;
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::paths::{self, Location};
use crate::plan::scope::Scope;
use crate::plan::select::Selected;

/// The field that `path` names, as a selection of it alone would give it.
pub(super) fn named_field(row: &Shape, path: &Path) -> Result<Selected> {
    let location = paths::locate(row, path)?;
    Ok(Selected { names: paths::names(row, &location), location, rename: None, is_matched: false, span: path.span })
}

pub(super) fn shared_length(left: &[usize], right: &[usize]) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

/// The innermost entity that holds all of `fields`.
pub(super) fn shared_entity(fields: &[Selected]) -> &[usize] {
    let holders = fields.iter().map(|field| field.place().0);
    holders.reduce(|shared, holder| &shared[..shared_length(shared, holder)]).unwrap_or_default()
}

/// The innermost list on the way to the entity at `location`, itself included. The row, if there is none.
pub(super) fn innermost_list<'a>(row: &Shape, location: &'a [usize]) -> &'a [usize] {
    let is_list = |shape: &Shape| match shape {
        Shape::Union(members) => members.iter().any(|member| member.item().and_then(paths::entity).is_some()),
        shape => shape.item().is_some(),
    };
    let length = (1..=location.len()).rfind(|&length| is_list(paths::field(row, &location[..length])));
    &location[..length.unwrap_or(0)]
}

/// Refuses to move `fields` into an entity of which their rows may have none, or many.
pub(super) fn check_reachable(row: &Shape, fields: &[Selected], holder: &[usize]) -> Result<()> {
    for field in fields {
        if holder.starts_with(&field.location) {
            return Err(Error::meta(format!("{} cannot move into itself", field.label())).at(field.span));
        }
        let mut below = (shared_length(&field.location, holder) + 1..=holder.len()).map(|length| &holder[..length]);
        if let Some(barrier) = below.find(|location| !matches!(paths::field(row, location), Shape::Entity(_))) {
            let name = paths::names(row, barrier).join(".");
            let message = format!(
                "{} cannot move into `{}`, which is not one entity in each row",
                field.label(),
                name.escape_debug()
            );
            return Err(Error::meta(message).at(field.span).hint("`set` copies a value into each item of a list"));
        }
    }
    Ok(())
}

/// Takes `fields` out of `row`, once what replaces them is in it. Only now is it known which names clash.
pub(super) fn remove_moved(row: &mut Shape, fields: &[Selected], span: Span) -> Result<()> {
    paths::remove(row, &fields.iter().map(|field| field.location.as_slice()).collect::<Vec<_>>());
    check_names(row, span)
}

/// Refuses an entity, at any depth, in which two fields have one name.
pub(super) fn check_names(shape: &Shape, span: Span) -> Result<()> {
    match shape {
        Shape::Leaf(_) => Ok(()),
        Shape::List(_, item) => check_names(item, span),
        Shape::Union(members) => members.iter().try_for_each(|member| check_names(member, span)),
        Shape::Entity(fields) => {
            paths::check_unique(fields, span)?;
            fields.iter().try_for_each(|(_, field)| check_names(field, span))
        }
    }
}

/// The entity to which a lone name after `under` belongs: the row, or the items of a list that holds all of `fields`.
pub(super) fn home<'a>(row: &Shape, fields: &'a [Selected], under: &Path) -> &'a [usize] {
    if under.names.len() == 1 { innermost_list(row, shared_entity(fields)) } else { &[] }
}

impl Builder<'_> {
    /// The entity that gets the new field `under`, which is made of `fields`.
    pub(super) fn holder_under(&self, row: &Shape, fields: &[Selected], under: &Path) -> Result<Location> {
        let holder = [home(row, fields, under), &self.holder_of_new(row, under)?].concat();
        check_reachable(row, fields, &holder).map(|()| holder)
    }

    /// The value of `field` in the current block.
    pub(super) fn selected_term(&mut self, field: &Selected, scope: &Scope) -> Term {
        let (shape, depth) = scope.at(&field.location);
        Term::new(self.bring_in(&shape, depth), field.label(), field.span)
    }
}
