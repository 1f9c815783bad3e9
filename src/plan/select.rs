//! Selections: which fields a step is about.

use std::collections::HashSet;

use regex::bytes::Regex;

use super::Reliance;
use super::builder::Builder;
use super::paths::{self, Location};
use super::scope::Scope;
use crate::data::{Shape, Type};
use crate::error::{Error, Result, Span};
use crate::format::resolve_type;
use crate::lang::ast::{self, FieldRef, Selection, SelectionItem, Selector};

/// One selected field.
#[derive(Clone)]
pub(super) struct Selected {
    pub location: Location,
    /// The keys on the way to it. There is at least one.
    pub names: Vec<String>,
    pub rename: Option<ast::Name>,
    /// It was found by a pattern or a range, not named.
    pub is_matched: bool,
    pub span: Span,
}

impl Selected {
    /// Its key, after any `->`.
    pub fn name(&self) -> &str {
        self.rename.as_ref().map_or(&self.names[self.names.len() - 1], |name| &name.text)
    }

    pub fn label(&self) -> String {
        format!("`{}`", self.names.join(".").escape_debug())
    }

    /// The location of its entity, and its position there.
    pub fn place(&self) -> (&[usize], usize) {
        (&self.location[..self.location.len() - 1], self.location[self.location.len() - 1])
    }
}

pub(super) fn compile_regex(text: &str, span: Span) -> Result<Regex> {
    Regex::new(text).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::meta(format!("this is not a valid regex: {cause}")).at(span)
    })
}

impl Builder<'_> {
    /// The fields of the scope's row, in the order written. A pattern passes over those already selected.
    pub fn select(&mut self, selection: &Selection, scope: &Scope) -> Result<Vec<Selected>> {
        let mut selected = Vec::new();
        for item in &selection.items {
            selected.extend(self.select_item(item, scope)?);
        }
        self.narrow(selected, selection, scope)
    }

    /// Applies a selection's `of` and `except`.
    pub fn narrow<T>(
        &mut self,
        mut selected: Vec<Selected>,
        selection: &Selection<T>,
        scope: &Scope,
    ) -> Result<Vec<Selected>> {
        let had_any = !selected.is_empty();
        let mut seen = HashSet::new();
        selected.retain(|field| seen.insert(field.location.clone()) || field.rename.is_some());
        if let Some(of) = &selection.of {
            let of = resolve_type(of)?;
            self.needs_all_keys = true;
            selected.retain(|field| self.is_of_type(paths::field(&scope.row.shape, &field.location), &of));
        }
        if let Some(except) = &selection.except {
            let excepted: HashSet<Location> =
                self.select(except, scope)?.into_iter().map(|field| field.location).collect();
            let holders: HashSet<&[usize]> =
                excepted.iter().flat_map(|at| (1..at.len()).map(|length| &at[..length])).collect();
            let mut pending: Vec<Selected> = selected.drain(..).rev().collect();
            while let Some(field) = pending.pop() {
                if (1..=field.location.len()).any(|length| excepted.contains(&field.location[..length])) {
                    continue;
                }
                if !holders.contains(field.location.as_slice()) {
                    selected.push(field);
                    continue;
                }
                // `* except p.a` is everything else, the rest of `p` included.
                let inner = children(&scope.row.shape, &field.location, false, None).into_iter().rev();
                pending.extend(inner.map(|location| matched(scope, location, field.span)));
            }
        }
        if had_any && selected.is_empty() {
            return Err(Error::meta("this selection leaves no field").at(selection.span).unknown_field());
        }
        Ok(selected)
    }

    fn is_of_type(&mut self, shape: &Shape, of: &Type) -> bool {
        match (shape, of) {
            (_, Type::Union(members)) => members.iter().any(|member| self.is_of_type(shape, member)),
            (Shape::Union(members), _) => members.iter().any(|member| self.is_of_type(member, of)),
            (Shape::Leaf(leaf), Type::Plain { kind, tag, .. }) => {
                self.rely_on(leaf, Reliance::Kind);
                leaf.kind == *kind && (tag.is_none() || leaf.tag == *tag)
            }
            (Shape::List(_, item), Type::List(of)) => self.is_of_type(item, of),
            (Shape::List(_, item), Type::Plain { .. }) => self.is_of_type(item, of),
            (Shape::Entity(_), Type::Entity(fields)) => {
                fields.iter().all(|(name, of)| shape.field(name).is_some_and(|field| self.is_of_type(field, of)))
            }
            _ => false,
        }
    }

    /// The location of the field that a path or a position names.
    pub fn locate(&mut self, field: &FieldRef, scope: &Scope, span: Span) -> Result<Location> {
        let position = match field {
            FieldRef::Path(path) => return paths::locate(&scope.row.shape, path),
            FieldRef::Position(position) => *position,
        };
        self.needs_all_keys |= position < 0;
        let count = scope.row.shape.fields().len() as i64;
        let index = if position < 0 { count + position } else { position - 1 };
        if !(0..count).contains(&index) {
            return Err(Error::meta(format!("there is no field @{position} among {count} fields"))
                .at(span)
                .unknown_field());
        }
        Ok(vec![index as usize])
    }

    pub fn select_item(&mut self, item: &SelectionItem, scope: &Scope) -> Result<Vec<Selected>> {
        let span = item.span;
        let locations = match &item.selector {
            Selector::Field(field) => {
                let field = matched(scope, self.locate(field, scope, span)?, span);
                return Ok(vec![Selected { rename: item.rename.clone(), is_matched: false, ..field }]);
            }
            Selector::Range(first, last) => {
                let (first, last) = (self.locate(first, scope, span)?, self.locate(last, scope, span)?);
                let (entity, depth) = (&first[..first.len() - 1], first.len() - 1);
                if last.len() != first.len() || !last.starts_with(entity) || first[depth] > last[depth] {
                    return Err(Error::meta("a range runs from a field to a later one of the same entity").at(span));
                }
                (first[depth]..=last[depth]).map(|index| [entity, &[index]].concat()).collect()
            }
            Selector::Pattern { under, deep, regex } => pattern(under.as_ref(), *deep, regex.as_ref(), scope, span)?,
        };
        Ok(locations.into_iter().map(|location| matched(scope, location, span)).collect())
    }
}

fn matched(scope: &Scope, location: Location, span: Span) -> Selected {
    Selected { names: paths::names(&scope.row.shape, &location), location, rename: None, is_matched: true, span }
}

fn pattern(
    under: Option<&ast::Path>,
    is_deep: bool,
    regex: Option<&ast::Regex>,
    scope: &Scope,
    span: Span,
) -> Result<Vec<Location>> {
    let row = &*scope.row.shape;
    let compiled = regex.map(|regex| compile_regex(&regex.text, regex.span)).transpose()?;
    let holder = under.map_or(Ok(Vec::new()), |path| paths::locate(row, path));
    let is_entity = holder.as_ref().is_ok_and(|holder| paths::entity(paths::field(row, holder)).is_some());
    let alias = under.filter(|_| !is_entity).map(|path| paths::dotted(&path.names));
    let locations = match scope.sources.iter().rfind(|source| alias.is_some() && source.alias == alias) {
        Some(source) => {
            let names: HashSet<&String> = source.fields.iter().map(|(_, name)| name).collect();
            let mut locations = children(row, &[], is_deep, compiled.as_ref());
            locations.retain(|location| names.contains(&row.fields()[location[0]].0));
            locations
        }
        None => children(row, &holder?, is_deep, compiled.as_ref()),
    };
    // `*` of an empty input is no mistake.
    if locations.is_empty() && (under.is_some() || regex.is_some()) {
        let pattern = regex.map_or("this pattern".to_owned(), |regex| format!("/{}/", regex.text.escape_debug()));
        return Err(Error::meta(format!("no field matches {pattern}")).at(span).unknown_field());
    }
    Ok(locations)
}

/// The keys of the entity at `holder` that match. If deep: without a regex its leaves, with one its keys at any depth.
fn children(row: &Shape, holder: &[usize], is_deep: bool, regex: Option<&Regex>) -> Vec<Location> {
    let mut found = Vec::new();
    for (index, (name, field)) in paths::entity(paths::field(row, holder)).into_iter().flatten().enumerate() {
        let location = [holder, &[index]].concat();
        let goes_on = is_deep && paths::entity(field).is_some();
        if regex.map_or(!goes_on, |regex| regex.is_match(name.as_bytes())) {
            found.push(location);
        } else if goes_on {
            found.extend(children(row, &location, true, regex));
        }
    }
    found
}
