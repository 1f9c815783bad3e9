//! Between keys such as `a_b_c` and nested entities. No row is touched.

use std::collections::{HashMap, HashSet};

use super::placing::check_names;
use super::structure::for_each_holder;
use crate::data::Shape;
use crate::error::{Error, Result, shown};
use crate::lang::ast::{Expr, Selection};
use crate::plan::builder::Builder;
use crate::plan::paths::{self, Fields};
use crate::plan::scope::Rows;

/// Whatever walks a shape recurses, so a key cannot nest without limit.
const MOST_LEVELS: usize = 100;

/// A field and the names that lead to it, the outermost last.
type Entry = (Vec<String>, Shape);

/// The names in `key`, the outermost last. A separator at either end, or next to another, does not split.
fn levels(key: &str, separator: &str) -> Result<Vec<String>> {
    let (mut names, mut start) = (Vec::new(), 0);
    for (at, _) in key.match_indices(separator) {
        let (before, after) = (&key[..at], &key[at + separator.len()..]);
        if [before, after].iter().all(|side| !side.is_empty())
            && !before.ends_with(separator)
            && !after.starts_with(separator)
        {
            names.push(key[start..at].to_owned());
            start = at + separator.len();
        }
    }
    names.push(key[start..].to_owned());
    names.reverse();
    if names.len() > MOST_LEVELS {
        return Err(Error::meta(format!(
            "the key {} would nest deeper than the limit of {MOST_LEVELS}",
            shown(key.as_bytes())
        )));
    }
    Ok(names)
}

/// Gathers the entries with one outermost name where the first of them stood. `outer` is the path so far.
fn nested(entries: Vec<Entry>, outer: &str) -> Result<Fields> {
    let (mut groups, mut places) = (Vec::<(String, Vec<Entry>)>::new(), HashMap::new());
    for (mut names, shape) in entries {
        let name = names.pop().unwrap_or_default();
        let place = *places.entry(name.clone()).or_insert(groups.len());
        groups.extend((place == groups.len()).then(|| (name, Vec::new())));
        groups[place].1.push((names, shape));
    }
    let field = |(name, mut group): (String, Vec<Entry>)| {
        match group.iter().filter(|(names, _)| names.is_empty()).count() {
            1 if group.len() == 1 => return Ok((name, group.swap_remove(0).1)),
            0 | 1 => {}
            _ => {
                let error = Error::meta(format!(
                    "there would be two fields called `{}`",
                    format!("{outer}{name}").escape_debug()
                ));
                return Err(error.hint("rename or remove one of them first"));
            }
        }
        let inner = group.into_iter().flat_map(|(names, shape)| match shape {
            _ if !names.is_empty() => vec![(names, shape)],
            Shape::Entity(fields) => fields.into_iter().map(|(name, field)| (vec![name], field)).collect(),
            _ => vec![(vec!["value".to_owned()], shape)],
        });
        let fields = nested(inner.collect(), &format!("{outer}{name}."))?;
        Ok((name, Shape::Entity(fields)))
    };
    groups.into_iter().map(field).collect()
}

fn renest_fields(fields: &mut Fields, is_selected: impl Fn(usize) -> bool, separator: &str) -> Result<()> {
    let entries = fields.drain(..).enumerate().map(|(index, (key, shape))| {
        Ok((if is_selected(index) { levels(&key, separator)? } else { vec![key] }, shape))
    });
    *fields = nested(entries.collect::<Result<_>>()?, "")?;
    Ok(())
}

/// Appends the field `name`, or the fields inside it. A list stays a list, of flat items.
fn flatten_field(name: String, shape: Shape, separator: &str, flat: &mut Fields) {
    match shape {
        Shape::Entity(fields) => {
            fields
                .into_iter()
                .for_each(|(key, field)| flatten_field(format!("{name}{separator}{key}"), field, separator, flat));
        }
        Shape::Union(members) if members.iter().any(|member| matches!(member, Shape::Entity(_))) => {
            let (entities, mut others): (Vec<_>, Vec<_>) =
                members.into_iter().partition(|member| matches!(member, Shape::Entity(_)));
            let others = if others.len() > 1 { Some(Shape::Union(others)) } else { others.pop() };
            others.into_iter().chain(entities).for_each(|shape| flatten_field(name.clone(), shape, separator, flat));
        }
        mut shape => {
            flatten_inside(&mut shape, separator);
            flat.push((name, shape));
        }
    }
}

fn flatten_inside(shape: &mut Shape, separator: &str) {
    match shape {
        Shape::Entity(fields) => {
            std::mem::take(fields).into_iter().for_each(|(name, field)| flatten_field(name, field, separator, fields));
        }
        Shape::List(_, item) => flatten_inside(item, separator),
        Shape::Union(members) => members.iter_mut().for_each(|member| flatten_inside(member, separator)),
        Shape::Leaf(_) => {}
    }
}

impl Builder<'_> {
    pub(super) fn renest(&mut self, rows: &mut Rows, fields: Option<&Selection>, by: &Expr) -> Result<()> {
        let separator = self.constant_text(by)?;
        if separator.is_empty() {
            return Err(Error::meta("`renest` needs a separator that is not empty").at(by.span));
        }
        let fields = fields.map(|fields| self.select(fields, &self.scope(rows))).transpose()?;
        // A late `a_b` would turn an earlier `a` into `a.value`.
        self.needs_all_keys |= fields.as_ref().is_none_or(|fields| fields.iter().any(|field| field.is_matched));
        let Some(fields) = fields else {
            return renest_fields(paths::fields_mut(&mut rows.shape), |_| true, &separator);
        };
        for_each_holder(&mut rows.shape, &fields, |fields, indexes| {
            let indexes: HashSet<&usize> = indexes.iter().collect();
            renest_fields(fields, |index| indexes.contains(&index), &separator)
        })
    }

    pub(super) fn flatten(&mut self, rows: &mut Rows, by: &Expr) -> Result<()> {
        flatten_inside(&mut rows.shape, &self.constant_text(by)?);
        check_names(&rows.shape, self.span)
    }
}
