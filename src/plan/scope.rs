//! What the names in a step and its expressions mean.

use std::collections::HashMap;
use std::rc::Rc;

use super::aggregates::Reduction;
use super::builder::{Builder, Value};
use super::coerce::Term;
use super::paths::{self, Location};
use super::windows::Partition;
use crate::data::{Shape, Slot};
use crate::error::{Error, Result};
use crate::format::{InputStyle, Verbatim};
use crate::lang::ast::Path;

/// What is known about the rows between two steps.
#[derive(Clone)]
pub(super) struct Rows {
    /// An entity, in the current block.
    pub shape: Shape,
    pub is_single: bool,
    /// Under `within`, the entities that `^` reaches, outermost first.
    pub enclosing: Vec<Value>,
    /// The source that the rows began as, and then those that were joined.
    pub sources: Vec<Joined>,
    /// How the first input was written, and its fields' names.
    pub input: Option<(InputStyle, Rc<[String]>)>,
    /// The first input's header and text, if its format can be written back from them.
    pub verbatim: Option<Verbatim>,
}

#[derive(Clone)]
pub(super) struct Joined {
    pub alias: Option<String>,
    /// Each field's name in the source, and its name after the join.
    pub fields: Vec<(String, String)>,
    /// The same for its keys, which the left's stand for.
    pub keys: Vec<(String, String)>,
}

impl Joined {
    /// A source that has all the fields of `row`.
    pub fn whole(alias: Option<&str>, row: &Shape) -> Joined {
        let fields = row.fields().iter().map(|(name, _)| (name.clone(), name.clone())).collect();
        Joined { alias: alias.map(str::to_owned), fields, keys: Vec::new() }
    }
}

impl Rows {
    pub fn new(shape: Shape) -> Rows {
        Rows { shape, is_single: false, enclosing: Vec::new(), sources: Vec::new(), input: None, verbatim: None }
    }

    /// Lets the sources find their fields again, which were those of `before` and may have other names now.
    pub fn follow_names(&mut self, before: &Shape) {
        let by_slot = |row: &Shape| -> HashMap<Slot, String> {
            row.fields().iter().filter_map(|(name, field)| Some((*field.slots().first()?, name.clone()))).collect()
        };
        let names = by_slot(&self.shape);
        let renamed: HashMap<String, &String> =
            by_slot(before).into_iter().filter_map(|(slot, old)| Some((old, names.get(&slot)?))).collect();
        for names in self.sources.iter_mut().flat_map(|source| [&mut source.fields, &mut source.keys]) {
            names.retain_mut(|(_, name)| renamed.get(name).map(|new| name.clone_from(new)).is_some());
        }
    }
}

/// What an aggregate of a plain value means here.
#[derive(Clone)]
pub(super) enum Aggregation {
    Refused,
    /// Every row gets that of its partition, as in `set`.
    Window(Rc<Partition>),
    /// The expression is over groups, as in `aggregate`.
    Reduce(Rc<Reduction>),
}

/// `_`, or the parameter of a lambda or a function.
#[derive(Clone)]
pub(super) struct Variable {
    pub name: String,
    pub term: Rc<Term>,
    pub depth: usize,
}

#[derive(Clone)]
pub(super) struct Scope {
    pub row: Value,
    pub enclosing: Vec<Value>,
    pub sources: Rc<[Joined]>,
    pub variables: Vec<Variable>,
    /// Lists of the row that stand for their current item, as `p` does in `set p.b = …`.
    pub elements: Vec<(Location, Value)>,
    pub aggregation: Aggregation,
}

impl Scope {
    /// With `name` standing for `term`, which is in the current block.
    pub fn with_variable(&self, builder: &Builder, name: &str, term: Term) -> Scope {
        let mut scope = self.clone();
        scope.variables.push(Variable { name: name.to_owned(), term: Rc::new(term), depth: builder.depth() });
        scope
    }

    pub fn with_aggregation(&self, aggregation: Aggregation) -> Scope {
        Scope { aggregation, ..self.clone() }
    }

    /// What `path` names, and the depth of the block that has it.
    pub fn resolve(&self, up: usize, path: &Path) -> Result<(Term, usize)> {
        let first = path.names.first().map(|name| name.text.as_str());
        let variable = self.variables.iter().rfind(|variable| up == 0 && Some(variable.name.as_str()) == first);
        let label = format!("`{}`", paths::dotted(&path.names).escape_debug());
        if let Some(Variable { term, depth, .. }) = variable {
            if path.names.len() == 1 {
                return Ok((Term { span: path.span, ..Term::clone(term) }, *depth));
            }
            let location = paths::locate_names(&term.shape, &path.names[1..], &term.label)?;
            return Ok((Term::new(paths::project(&term.shape, &location), label, path.span), *depth));
        }
        if up > 0 {
            let outer = self.enclosing.len().checked_sub(up).map(|level| &self.enclosing[level]);
            let outer = outer
                .ok_or_else(|| Error::meta("`^` reads the enclosing entity, but there is none here").at(path.span))?;
            let location = paths::locate_names(&outer.shape, &path.names, "the enclosing entity")?;
            return Ok((Term::new(paths::project(&outer.shape, &location), label, path.span), outer.depth));
        }
        let location = paths::locate(&self.row.shape, path).map_err(|error| match &self.aggregation {
            Aggregation::Reduce(reduction) if reduction.rows.resolve(0, path).is_ok() => {
                let error = Error::meta(format!("{label} has many values in each group")).at(path.span);
                error.hint("put it in an aggregate such as `first(…)`, `mean(…)` or `list(…)`, or add it after `by`")
            }
            _ => self.with_better_hint(error, path),
        })?;
        let (shape, depth) = self.at(&location);
        Ok((Term::new(shape, label, path.span), depth))
    }

    /// Says how to reach a `path` that the row lacks, if it is a misspelt variable or is seen from outside `within`.
    fn with_better_hint(&self, error: Error, path: &Path) -> Error {
        let [first, rest @ ..] = &path.names[..] else { return error };
        let is_in = |row: &Value, names| paths::locate_names(&row.shape, names, "").is_ok();
        let bare = error.clone().without_hints();
        if self.enclosing.last().is_some_and(|outer| is_in(outer, &path.names)) {
            return bare.hint(if !rest.is_empty() && is_in(&self.row, rest) {
                format!("paths start from the field after `within`, so write `{}`", paths::dotted(rest).escape_debug())
            } else {
                format!("a field of the enclosing entity is written `^.{}`", paths::dotted(&path.names).escape_debug())
            });
        }
        let variables = self.variables.iter().map(|variable| variable.name.as_str()).filter(|&name| name != "_");
        let near = bare.suggesting(&first.text, variables);
        if near.hints().is_empty() || is_in(&self.row, &path.names[..1]) { error } else { near }
    }

    /// The value of the row's field at `location`, and the depth of the block that has it.
    pub fn at(&self, location: &[usize]) -> (Shape, usize) {
        match self.elements.iter().rfind(|(list, _)| location.starts_with(list)) {
            Some((list, item)) => (paths::project(&item.shape, &location[list.len()..]), item.depth),
            None => (paths::project(&self.row.shape, location), self.row.depth),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Field,
    Entity,
}

/// What [`Builder::update`] calls with the shape to change.
pub(super) type Change<'a, 'b> = &'a mut dyn FnMut(&mut Builder<'b>, &mut Shape, &Scope) -> Result<()>;

impl<'b> Builder<'b> {
    /// The scope of a step on `rows`, in which aggregates of plain values are refused.
    pub fn scope(&self, rows: &Rows) -> Scope {
        Scope {
            row: self.value(rows.shape.clone()),
            enclosing: rows.enclosing.clone(),
            sources: rows.sources.as_slice().into(),
            variables: Vec::new(),
            elements: Vec::new(),
            aggregation: Aggregation::Refused,
        }
    }

    /// A scope with no fields.
    pub fn empty_scope(&self) -> Scope {
        self.scope(&Rows::new(Shape::Entity(Vec::new())))
    }

    /// Lets `change` edit the field of `row` at `location`. Lists on the way are entered, so that `change` runs on
    /// their items, with a scope in which paths through them mean the current item.
    pub fn update(&mut self, row: &mut Shape, location: &[usize], scope: &Scope, change: Change<'_, 'b>) -> Result<()> {
        self.descend(row, location, 0, Goal::Field, scope, change)
    }

    /// Like [`Builder::update`], for the entity that the field is or holds. An empty `location` is the row.
    pub fn update_entity(
        &mut self,
        row: &mut Shape,
        location: &[usize],
        scope: &Scope,
        change: Change<'_, 'b>,
    ) -> Result<()> {
        self.descend(row, location, 0, Goal::Entity, scope, change)
    }

    /// [`Builder::each`] for the row's list at `location`, with a scope in which paths through it mean the current item.
    pub fn enter(
        &mut self,
        list: Slot,
        item: &Shape,
        location: &[usize],
        scope: &Scope,
        build: impl FnOnce(&mut Self, &Scope) -> Result<Shape>,
    ) -> Result<Shape> {
        self.each(list, |builder| {
            let mut scope = scope.clone();
            scope.elements.push((location.to_vec(), builder.value(item.clone())));
            if let Aggregation::Window(outer) = &scope.aggregation {
                scope.aggregation = builder.list_partition(outer);
            }
            build(builder, &scope)
        })
    }

    fn descend(
        &mut self,
        shape: &mut Shape,
        location: &[usize],
        done: usize,
        goal: Goal,
        scope: &Scope,
        change: Change<'_, 'b>,
    ) -> Result<()> {
        match (&mut *shape, location.get(done)) {
            (Shape::List(list, item), next) if next.is_some() || goal != Goal::Field => {
                *shape = self.enter(*list, item, &location[..done], scope, |builder, scope| {
                    let mut item = Shape::clone(item);
                    builder.descend(&mut item, location, done, goal, scope, change).map(|()| item)
                })?;
                Ok(())
            }
            (Shape::Entity(fields), Some(&next)) => {
                self.descend(&mut fields[next].1, location, done + 1, goal, scope, change)
            }
            (Shape::Union(members), next) if next.is_some() || goal == Goal::Entity => {
                match members.iter_mut().find(|member| paths::entity(member).is_some()) {
                    Some(member) => self.descend(member, location, done, goal, scope, change),
                    None => Ok(()),
                }
            }
            _ => change(self, shape, scope),
        }
    }
}
