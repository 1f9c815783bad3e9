//! `sort`, `distinct`, and the assertions about keys.

use std::collections::HashMap;

use crate::data::{Kind, Leaf, MISSING_INT, Range, Repr, Shape, Slot};
use crate::error::Result;
use crate::expr::running;
use crate::format::{Format, ReadOptions};
use crate::lang::ast::{self, Expr, ExprKind, Keys, SortBy, SortKey};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::keys::Key;
use crate::plan::op::{Aggregate, Op};
use crate::plan::paths;
use crate::plan::scope::Rows;
use crate::sort::key::{Collation, Order};

impl Builder<'_> {
    pub(super) fn sort(&mut self, rows: &Rows, keys: &[SortKey]) -> Result<()> {
        let (key, shown) = self.sort_key(rows, keys)?;
        self.sort_by("sort", key, &shown);
        Ok(())
    }

    /// The binary key, and those of the keys that are fields.
    fn sort_key(&mut self, rows: &Rows, keys: &[SortKey]) -> Result<(Slot, Vec<Key>)> {
        let (scope, mut parts, mut shown) = (self.scope(rows), Vec::new(), Vec::new());
        for key in keys {
            let terms = match &key.by {
                SortBy::Value(expr) => {
                    let term = self.term(expr, &scope)?;
                    if let ExprKind::Path { path, .. } = &expr.kind {
                        shown.push(Key { names: vec![paths::dotted(&path.names)], term: term.clone(), field: None });
                    }
                    vec![term]
                }
                SortBy::Fields(selection) => {
                    let fields = self.select(selection, &scope)?;
                    fields
                        .iter()
                        .map(|field| Term::new(scope.at(&field.location).0, field.label(), field.span))
                        .collect()
                }
            };
            let mut order =
                Order { is_descending: key.descending, is_missing_first: key.missing_first, ..Order::default() };
            for term in terms {
                let shape = match &key.collation {
                    ast::Collation::Standard => term.shape,
                    ast::Collation::Natural | ast::Collation::Bytes => {
                        let is_natural = matches!(key.collation, ast::Collation::Natural);
                        order.collation = if is_natural { Collation::Natural } else { Collation::Bytes };
                        // Numbers are in their natural order already.
                        self.map_leaves(&term.shape, &mut |builder, leaf| match is_natural && leaf.kind.is_number() {
                            true => Ok(leaf.clone().into()),
                            false => Ok(Leaf::computed(builder.spelled(leaf).slot, Kind::Text).into()),
                        })?
                    }
                    ast::Collation::File(path) => {
                        parts.push((self.place_in_file(&term, path)?, order));
                        term.shape
                    }
                };
                parts.push((shape, order));
            }
        }
        Ok((self.key_of(&parts, false)?, shown))
    }

    /// Each value's position in the first column of a file. Those that are not there come after all that are.
    fn place_in_file(&mut self, term: &Term, path: &Expr) -> Result<Shape> {
        let path = self.constant_text(path)?;
        let (_, names) = self.in_stream(|builder| {
            let lines =
                builder.read(&[path.into()], &ReadOptions { from: Some(Format::Lines), ..ReadOptions::default() })?;
            let line = lines.shape.slots()[0];
            let name = builder.compute(&[line], Repr::Text, move |frame| {
                let lines = frame.get(line).texts();
                let first_cell = |range: &Range| {
                    let line = range.of(&lines.bytes).unwrap_or_default();
                    let end = memchr::memchr(b'\t', line).or_else(|| memchr::memchr(b',', line));
                    end.map_or(*range, |end| Range { end: range.start + end as u32, ..*range })
                };
                Ok(lines.with_ranges(lines.ranges.iter().map(first_cell).collect()))
            });
            builder.discover(name)
        })?;
        let places: HashMap<Vec<u8>, i64, foldhash::fast::RandomState> =
            names.into_iter().map(String::into_bytes).zip(0..).collect();
        let values = self.as_spelling(term)?;
        let slot = self.compute(&[values], Repr::Int, move |frame| {
            let place = |value: &[u8]| places.get(value).copied().unwrap_or(places.len() as i64);
            Ok(frame.get(values).texts().iter().map(|value| value.map_or(MISSING_INT, place)).collect::<Vec<i64>>())
        });
        Ok(Leaf::computed(slot, Kind::Int).into())
    }

    pub(super) fn distinct(&mut self, rows: &Rows, by: Option<&Keys>) -> Result<()> {
        let mut keys = self.keys(by, &self.scope(rows))?;
        if by.is_none() {
            keys.extend(rows.shape.fields().iter().map(|(name, shape)| Key {
                names: vec![name.clone()],
                term: Term::new(shape.clone(), format!("`{name}`"), self.span),
                field: None,
            }));
        }
        self.distinct_by("distinct", keys, by.is_none())
    }

    pub(in crate::plan) fn distinct_by(
        &mut self,
        step: &'static str,
        keys: Vec<Key>,
        is_whole_row: bool,
    ) -> Result<()> {
        if self.is_sorted_by(keys.iter()) {
            return self.in_partition_order(&self.partition(step, keys), None, |builder, key| {
                let is_first = builder.position_is(key, |position| position == 1);
                builder.filter(is_first);
            });
        }
        let row_id = self.row_id();
        let mut grouping = self.grouping(step, &keys, Order::ANY)?;
        (grouping.firsts, grouping.has_keys) = (None, true);
        // With fewer cells, or beside others that are carried, the usual key is as quick.
        if is_whole_row && keys.len() > 2 {
            grouping.keyed.key = self.key_of_cells(&keys).unwrap_or(grouping.keyed.key);
        }
        self.emit(Op::Aggregate(Aggregate { grouping, calls: Vec::new(), cells: None }));
        self.restore(step, row_id, &keys)
    }

    pub(super) fn assert_unique(&mut self, rows: &Rows, keys: &Keys) -> Result<()> {
        let keys = self.keys(Some(keys), &self.scope(rows))?;
        let shown = crate::plan::keys::shown(&keys);
        self.count_checked(None);
        self.in_partition_order(&self.partition("assert unique", keys), None, |builder, key| {
            let is_repeat = builder.position_is(key, |position| position > 1);
            builder.refuse_rows(is_repeat, shown, "a key is not unique");
        })
    }

    pub(super) fn assert_sorted(&mut self, rows: &Rows, keys: &[SortKey]) -> Result<()> {
        let (key, shown) = self.sort_key(rows, keys)?;
        let previous = self.scan(None, &[key], Repr::Text, running::previous(key));
        let falls = self.compute(&[key, previous], Repr::Bool, move |frame| {
            let (keys, previous) = (frame.get(key).texts(), frame.get(previous).texts());
            Ok(keys.iter().zip(previous.iter()).map(|(key, previous)| u8::from(key < previous)).collect::<Vec<u8>>())
        });
        self.refuse_rows(falls, crate::plan::keys::shown(&shown), "a row is out of order");
        self.count_checked(None);
        let is_usual = |key: &&SortKey| {
            let is_field = matches!(key.by, SortBy::Value(Expr { kind: ExprKind::Path { .. }, .. }));
            is_field && !key.descending && !key.missing_first && matches!(key.collation, ast::Collation::Standard)
        };
        let usual = shown.iter().take(keys.iter().take_while(is_usual).count());
        self.block().sorted = usual.map_while(|key| key.term.shape.leaf().cloned()).collect();
        Ok(())
    }
}
