//! Finding fields by name, through lists and unions.

use std::collections::HashSet;

use crate::data::{Shape, quoted_name};
use crate::error::{Error, Result, Span};
use crate::lang::ast::{Name, Path};

/// A field's position in each entity on the way to it. Lists and unions take no place in it.
pub(super) type Location = Vec<usize>;

pub(super) type Fields = Vec<(String, Shape)>;

pub(super) fn dotted(names: &[Name]) -> String {
    names.iter().map(|name| name.text.as_str()).collect::<Vec<_>>().join(".")
}

/// The fields of the entity that `shape` is, or holds under lists and unions.
pub(super) fn entity(shape: &Shape) -> Option<&Fields> {
    match shape {
        Shape::Entity(fields) => Some(fields),
        Shape::List(_, item) => entity(item),
        Shape::Union(members) => members.iter().find_map(entity),
        Shape::Leaf(_) => None,
    }
}

/// [`entity`], for changes that need no operation, such as renaming or removing a field.
pub(super) fn entity_mut(shape: &mut Shape) -> Option<&mut Fields> {
    match shape {
        Shape::Entity(fields) => Some(fields),
        Shape::List(_, item) => entity_mut(item),
        Shape::Union(members) => members.iter_mut().find_map(entity_mut),
        Shape::Leaf(_) => None,
    }
}

/// The field at `location`, as it stands in its own entity.
pub(super) fn field<'a>(row: &'a Shape, location: &[usize]) -> &'a Shape {
    location.iter().fold(row, |shape, &index| entity(shape).map_or(shape, |fields| &fields[index].1))
}

/// The fields of the entity at `location`, or none if something else is there.
pub(super) fn field_entity<'a>(row: &'a Shape, location: &[usize]) -> &'a [(String, Shape)] {
    entity(field(row, location)).map_or(&[], Vec::as_slice)
}

/// The fields of the entity at `location`; see [`entity_mut`].
pub(super) fn fields_at<'a>(row: &'a mut Shape, location: &[usize]) -> Option<&'a mut Fields> {
    location.iter().try_fold(entity_mut(row)?, |fields, &index| entity_mut(&mut fields[index].1))
}

/// The keys on the way to `location`.
pub(super) fn names(row: &Shape, location: &[usize]) -> Vec<String> {
    let name = |length: usize| entity(field(row, &location[..length])).map(|fields| fields[location[length]].0.clone());
    (0..location.len()).filter_map(name).collect()
}

/// The field at `location` as an expression sees it: a path through a list is a list.
pub(super) fn project(shape: &Shape, location: &[usize]) -> Shape {
    match (shape, location) {
        (Shape::Entity(fields), [index, rest @ ..]) => project(&fields[*index].1, rest),
        (Shape::List(list, item), [_, ..]) => Shape::List(*list, Box::new(project(item, location))),
        (Shape::Union(members), [_, ..]) => {
            project(members.iter().find(|member| entity(member).is_some()).unwrap_or(&members[0]), location)
        }
        _ => shape.clone(),
    }
}

/// Takes the fields at `locations` out of `row`, and with them each entity that is left with none.
pub(super) fn remove(row: &mut Shape, locations: &[&[usize]]) {
    let Some(fields) = entity_mut(row) else { return };
    let mut inside: Vec<Vec<&[usize]>> = vec![Vec::new(); fields.len()];
    locations.iter().filter_map(|location| location.split_first()).for_each(|(&index, rest)| inside[index].push(rest));
    let mut inside = inside.iter();
    fields.retain_mut(|(_, field)| {
        let Some(inside) = inside.next().filter(|inside| !inside.is_empty()) else { return true };
        if inside.iter().any(|rest| rest.is_empty()) {
            return false;
        }
        remove(field, inside);
        let is_empty = |shape: &Shape| entity(shape).is_some_and(Vec::is_empty);
        let Shape::Union(members) = field else { return !is_empty(field) };
        members.retain(|member| !is_empty(member));
        if members.len() == 1 {
            *field = members.remove(0);
        }
        true
    });
}

/// Refuses an entity in which two fields have one name.
pub(super) fn check_unique(fields: &[(String, Shape)], span: Span) -> Result<()> {
    let mut seen = HashSet::with_capacity(fields.len());
    match fields.iter().find(|(name, _)| !seen.insert(name)) {
        Some((name, _)) => {
            let error = Error::meta(format!("there would be two fields called `{}`", name.escape_debug())).at(span);
            Err(error.hint("rename or remove one of them first"))
        }
        None => Ok(()),
    }
}

pub(super) fn locate(row: &Shape, path: &Path) -> Result<Location> {
    locate_names(row, &path.names, "")
}

/// `owner` is what messages call `shape`; it is empty for a row.
pub(super) fn locate_names(mut shape: &Shape, mut names: &[Name], owner: &str) -> Result<Location> {
    let (all, mut location) = (names, Vec::new());
    while let [first, ..] = names {
        let done = &all[..all.len() - names.len()];
        let owner = || if done.is_empty() { owner.to_owned() } else { format!("`{}`", dotted(done).escape_debug()) };
        let Some(fields) = entity(shape) else {
            let message =
                format!("{} is {}, which has no field `{}`", owner(), shape.to_type(), first.text.escape_debug());
            return Err(Error::meta(message).at(first.span).unknown_field());
        };
        if matches!(shape, Shape::Union(members) if members.iter().filter_map(entity).count() > 1) {
            let error =
                Error::meta(format!("{} is an entity in some rows and a list in others", owner())).at(first.span);
            return Err(error.hint("`convert` it `to list` first"));
        }
        // A flat key such as `Sepal.Length` takes several names, `#chr` also answers to `chr`, and `age ` to `age`.
        let position = |key: &str| {
            let exact = fields.iter().position(|(name, _)| name == key);
            let mut padded = (0..fields.len()).filter(|&index| fields[index].0.trim() == key);
            exact.or_else(|| padded.next().filter(|_| padded.next().is_none())).or_else(|| {
                fields.first().and_then(|(name, _)| name.strip_prefix('#')).filter(|&name| name == key).map(|_| 0)
            })
        };
        let found = (1..=names.len()).rev().find_map(|taken| Some((position(&dotted(&names[..taken]))?, taken)));
        let (index, taken) = found.ok_or_else(|| unknown(fields, names, &owner()))?;
        location.push(index);
        (shape, names) = (&fields[index].1, &names[taken..]);
    }
    Ok(location)
}

/// For a name that may be all or a piece of a key such as `p-value`, which without backticks is a subtraction.
pub(super) fn backticks_hint(fields: &Fields, wanted: &str) -> Option<String> {
    let pieces = |key| str::split(key, |letter: char| !letter.is_alphanumeric() && letter != '.' && letter != '_');
    let letters = |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    let odd = || fields.iter().map(|(key, _)| key.as_str()).filter(|key| pieces(key).count() > 1);
    let key = (odd().find(|key| pieces(key).next() == Some(wanted)))
        .or_else(|| odd().find(|key| letters(key) == letters(wanted) || pieces(key).any(|piece| piece == wanted)))?;
    Some(format!("did you mean {}? Such a name needs the backticks around it", quoted_name(key)))
}

/// The path to a key called `wanted`, at any depth.
fn path_to(fields: &Fields, wanted: &str) -> Option<String> {
    if fields.iter().any(|(name, _)| name == wanted) {
        return Some(quoted_name(wanted));
    }
    fields.iter().find_map(|(name, field)| Some(format!("{}.{}", quoted_name(name), path_to(entity(field)?, wanted)?)))
}

fn unknown(fields: &Fields, names: &[Name], owner: &str) -> Error {
    const MOST_LISTED: usize = 20;
    let keys = || fields.iter().map(|(name, _)| name.as_str());
    let is_flat = keys().any(|key| key.contains('.'));
    let names = if is_flat { names } else { &names[..1] };
    let wanted = dotted(names);
    let subject = if owner.is_empty() { "there is".to_owned() } else { format!("{owner} has") };
    let error = Error::meta(format!("{subject} no field `{}`", wanted.escape_debug()));
    let error = error.at(names[0].span.to(names[names.len() - 1].span)).unknown_field();
    if let Some(hint) = backticks_hint(fields, &wanted) {
        return error.hint(hint);
    }
    if let Some(path) = path_to(fields, &wanted) {
        return error.hint(format!("did you mean `{path}`?"));
    }
    let error = error.suggesting(&wanted, keys());
    if !error.hints().is_empty() {
        return error;
    }
    let listed: Vec<String> = keys().take(MOST_LISTED).map(quoted_name).collect();
    match fields.len() {
        0 => error.hint("there are no fields here"),
        1..=MOST_LISTED => error.hint(format!("the fields are {}", listed.join(", "))),
        more => error.hint(format!("the fields are {} and {} more", listed.join(", "), more - MOST_LISTED)),
    }
}

/// The fields of a row, which is always an entity.
pub(super) fn fields_mut(row: &mut Shape) -> &mut Fields {
    match row {
        Shape::Entity(fields) => fields,
        _ => unreachable!("a row is an entity"),
    }
}

/// Visits the leaves that are in no list, each with its dotted name.
pub(super) fn for_each_leaf<'a>(shape: &'a Shape, name: &str, visit: &mut impl FnMut(String, &'a crate::data::Leaf)) {
    match shape {
        Shape::Leaf(leaf) => visit(name.to_owned(), leaf),
        Shape::Entity(fields) => {
            let dot = if name.is_empty() { "" } else { "." };
            fields.iter().for_each(|(key, field)| for_each_leaf(field, &format!("{name}{dot}{key}"), visit));
        }
        Shape::Union(members) => members.iter().for_each(|member| for_each_leaf(member, name, visit)),
        Shape::List(..) => {}
    }
}
