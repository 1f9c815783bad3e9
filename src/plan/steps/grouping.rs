//! `group`, `aggregate`, `count` and `pivot`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::fields::retained;
use crate::data::{Kind, Leaf, Repr, Shape, Slot, SlotSet};
use crate::error::{Error, Result, shown};
use crate::expr::aggregate::{Function, Rank};
use crate::expr::try_each;
use crate::lang::ast::{Expr, ExprKind, Keys, Name, Selection};
use crate::plan::aggregates::{Reduction, pick};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::keys::{Key, key_entity};
use crate::plan::op::{Aggregate, Group, Grouping, Op, SpelledAlike};
use crate::plan::paths::{self, Fields};
use crate::plan::scope::{Aggregation, Rows, Scope};
use crate::sort::key::Order;

/// What an unnamed aggregate is called: `mean(age)` is `age_mean`, and `count()` is `_count`.
fn default_name(expr: &Expr) -> Result<String> {
    if let ExprKind::Call { name, args } = &expr.kind {
        match args.first().map(|arg| &arg.kind) {
            None => return Ok(format!("_{}", name.text)),
            Some(ExprKind::Path { path, .. }) => {
                return Ok(format!(
                    "{}_{}",
                    path.names.iter().map(|name| &*name.text).collect::<Vec<_>>().join("_"),
                    name.text
                ));
            }
            Some(_) => {}
        }
    }
    Err(Error::meta("this needs a name").at(expr.span).hint("write it as `name = …`"))
}

impl Builder<'_> {
    /// Makes the rows' shape the keys and then `fields`.
    pub(super) fn keyed_result(&self, rows: &mut Rows, keys: &[Key], fields: Fields) -> Result<()> {
        rows.shape = key_entity(keys)?;
        rows.is_single = keys.is_empty();
        rows.sources.clear();
        rows.forget_text();
        let all = paths::fields_mut(&mut rows.shape);
        all.extend(fields);
        paths::check_unique(all, self.span)
    }

    pub(super) fn group(
        &mut self,
        rows: &mut Rows,
        fields: Option<&Selection>,
        by: Option<&Keys>,
        name: Option<&Name>,
    ) -> Result<()> {
        let scope = self.scope(rows);
        let keys = self.keys(by, &scope)?;
        let item = match fields.map(|fields| Ok((fields, self.select(fields, &scope)?))).transpose()? {
            Some((written, selected)) => match &selected[..] {
                [field] if written.items.len() == 1 && !field.is_matched && field.rename.is_none() => {
                    scope.at(&field.location).0
                }
                _ => retained(&rows.shape, &selected.iter().collect::<Vec<_>>(), 0)?,
            },
            None => {
                let mut others = rows.shape.clone();
                paths::remove(&mut others, &keys.iter().filter_map(|key| key.field.as_deref()).collect::<Vec<_>>());
                others
            }
        };
        let list = self.group_by("group", &keys, item)?;
        self.keyed_result(rows, &keys, vec![(name.map_or("_group", |name| &name.text).to_owned(), list)])
    }

    /// Makes one row for each key, and gives the list of its rows' `item`.
    pub(super) fn group_by(&mut self, step: &'static str, keys: &[Key], item: Shape) -> Result<Shape> {
        let grouping = self.grouping(step, keys, Order::default())?;
        let spelled_alike = keys.iter().map(Key::spelled_alike).fold(SpelledAlike::Everywhere, Ord::min);
        let members = item.slots();
        let list = Shape::list(item, &mut self.slots);
        let (output, items) = (list.slots()[0], SlotSet::default());
        self.emit(Op::Group(Group { grouping, order: None, output, members, items, spelled_alike, streamed: None }));
        Ok(list)
    }

    /// Makes one row for each key, or for each of its `cells`. `build` checks what is computed from the aggregates.
    fn reduce<T>(
        &mut self,
        step: &'static str,
        scope: &Scope,
        keys: &[Key],
        cells: Option<(Slot, usize)>,
        build: impl FnOnce(&mut Self, &Scope, &Reduction) -> Result<T>,
    ) -> Result<T> {
        let grouping = self.grouping(step, keys, Order::default())?;
        let reduction = Rc::new(Reduction { rows: scope.clone(), calls: RefCell::default() });
        let (after, built) = self.in_block(None, |builder| {
            let (row, aggregation) = (builder.value(key_entity(keys)?), Aggregation::Reduce(Rc::clone(&reduction)));
            build(builder, &Scope { row, aggregation, ..scope.clone() }, &reduction)
        })?;
        let mut calls = reduction.calls.take();
        if let ([(function, _)], [], None, 0) = (&mut calls[..], keys, cells, self.depth())
            && let Function::CountDistinct(key) = *function
        {
            // One group is one worker's job, but all can find its distinct values, which are then only counted.
            let is_present = self.presence(&Leaf::computed(key, Kind::Text).into());
            self.filter(is_present);
            let mut values = Grouping {
                has_keys: true,
                is_adjacent: false,
                firsts: Some(vec![grouping.keyed.key]),
                ..grouping.clone()
            };
            values.keyed.key = key;
            self.emit(Op::Aggregate(Aggregate { grouping: values, calls: Vec::new(), cells: None }));
            *function = Function::Count(None);
        }
        self.emit(Op::Aggregate(Aggregate { grouping, calls, cells }));
        after.into_iter().for_each(|op| self.emit(op));
        Ok(built)
    }

    pub(super) fn aggregate_step(
        &mut self,
        rows: &mut Rows,
        outputs: &[(Option<Name>, Expr)],
        by: Option<&Keys>,
    ) -> Result<()> {
        let scope = self.scope(rows);
        let keys = self.keys(by, &scope)?;
        let fields = self.reduce("aggregate", &scope, &keys, None, |builder, scope, _| {
            let field = |(name, expr): &(Option<Name>, Expr)| {
                let shape = builder.term(expr, scope)?.shape;
                Ok((name.as_ref().map_or_else(|| default_name(expr), |name| Ok(name.text.clone()))?, shape))
            };
            outputs.iter().map(field).collect()
        })?;
        self.keyed_result(rows, &keys, fields)
    }

    pub(super) fn aggregate_using(
        &mut self,
        rows: &mut Rows,
        fields: &Selection,
        using: &Expr,
        by: Option<&Keys>,
    ) -> Result<()> {
        let scope = self.scope(rows);
        let keys = self.keys(by, &scope)?;
        let mut selected = self.select(fields, &scope)?;
        selected
            .retain(|field| !field.is_matched || keys.iter().all(|key| key.field.as_ref() != Some(&field.location)));
        let term =
            |field: &crate::plan::select::Selected| Term::new(scope.at(&field.location).0, field.label(), field.span);
        let values: Vec<Scope> = selected.iter().map(|field| scope.with_variable(self, "_", term(field))).collect();
        let fields = self.reduce("aggregate", &scope, &keys, None, |builder, scope, _| {
            let field = |(field, value): (&crate::plan::select::Selected, Scope)| {
                let scope = Scope { variables: value.variables, ..scope.clone() };
                Ok((field.name().to_owned(), builder.term(using, &scope)?.shape))
            };
            selected.iter().zip(values).map(field).collect()
        })?;
        self.keyed_result(rows, &keys, fields)
    }

    pub(super) fn count(&mut self, rows: &mut Rows, by: Option<&Keys>) -> Result<()> {
        let scope = self.scope(rows);
        let (keys, count) = (self.keys(by, &scope)?, self.slots.add(Repr::Int));
        self.reduce("count", &scope, &keys, None, |_, _, reduction| {
            reduction.calls.borrow_mut().push((Function::Count(None), count));
            Ok(())
        })?;
        self.keyed_result(rows, &keys, vec![("_count".to_owned(), Leaf::computed(count, Kind::Int).into())])
    }

    pub(super) fn pivot(
        &mut self,
        rows: &mut Rows,
        value: &Expr,
        by: Option<&Keys>,
        column: &Expr,
        names: Option<&[Name]>,
    ) -> Result<()> {
        let scope = self.scope(rows);
        let (keys, column) = (self.keys(by, &scope)?, self.term(column, &scope)?);
        let spellings = self.as_spelling(&column)?;
        // What can be checked is, before the input is read for its keys.
        let plain = self.term(value, &scope).ok().filter(|_| !is_list_aggregate(value));
        let names = match names {
            Some(names) => names.iter().map(|name| name.text.clone()).collect(),
            None => self.discover(spellings)?,
        };
        let (cell, width) = (self.cell_of(spellings, &names, &column.label), names.len().max(1));
        let only = plain.map(|term| pick(self, &term.shape, Rank::Only(term.label.clone())));
        let value =
            self.reduce("pivot", &scope, &keys, Some((cell, width)), |builder, scope, reduction| match only {
                Some(only) => {
                    reduction.calls.borrow_mut().extend(only.calls);
                    (only.finish)(builder)
                }
                None => Ok(builder.term(value, scope)?.shape),
            })?;
        let mut cells = Vec::new();
        let field = |(index, name): (usize, String)| {
            let mut spread = |from| {
                cells.push((index, from, self.slots.add_like(from)));
                cells[cells.len() - 1].2
            };
            (name, value.map_slots(&mut spread))
        };
        let fields = names.into_iter().enumerate().map(field).collect();
        self.emit(Op::Spread { width, cells, keep: SlotSet::default() });
        self.keyed_result(rows, &keys, fields)
    }

    /// Each row's place among `names`.
    fn cell_of(&mut self, spellings: Slot, names: &[String], label: &str) -> Slot {
        let places: HashMap<Vec<u8>, i64, foldhash::fast::RandomState> =
            names.iter().map(|name| name.clone().into_bytes()).zip(0..).collect();
        let label = label.to_owned();
        self.compute(&[spellings], Repr::Int, move |frame| {
            let values = frame.get(spellings).texts();
            try_each(values.len(), |row| {
                let value = values.get(row).ok_or_else(|| {
                    Error::data(format!("{label} is missing, so the row has no column"))
                        .in_row(row)
                        .hint("`filter` or `default` it first")
                })?;
                places.get(value).copied().ok_or_else(|| {
                    let error =
                        Error::data(format!("{label} is {}, which is not among the pivot's keys", shown(value)))
                            .in_row(row);
                    error.hint("add it to `keys`, or `filter` such rows out first")
                })
            })
        })
    }
}

/// `count(xs)` or `first(xs)` at the top of a pivot is over the cell's rows, even where `xs` is a list.
fn is_list_aggregate(value: &Expr) -> bool {
    matches!(&value.kind, ExprKind::Call { name, .. } if crate::plan::aggregates::FUNCTIONS.iter().any(|function| function.name() == name.text))
}
