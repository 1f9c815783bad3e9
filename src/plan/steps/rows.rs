//! Steps that choose and number rows.

use crate::data::{Column, Frame, Kind, Leaf, Repr, Slot, SlotSet};
use crate::error::{Error, Result};
use crate::expr::running;
use crate::lang::ast::{Endpoint, Expr, Keys, Name};
use crate::plan::builder::Builder;
use crate::plan::op::{Op, Sort, Thin};
use crate::plan::paths;
use crate::plan::scope::Rows;
use crate::sort::key::Order;

/// Beyond this many rows of each key, keeping their scores in order costs more than it saves.
const MOST_THINNED: u64 = 100;

impl Builder<'_> {
    pub(super) fn filter_rows(&mut self, rows: &Rows, condition: &Expr) -> Result<()> {
        let scope = self.window_scope("filter", rows, None)?;
        let flag = self.condition(condition, &scope)?;
        self.bound_reading(condition, &scope);
        self.filter(flag);
        Ok(())
    }

    /// Flags the rows whose position from 1, among those with the same `key`, passes `test`.
    pub(super) fn position_is(
        &mut self,
        key: Option<Slot>,
        test: impl Fn(u64) -> bool + Send + Sync + 'static,
    ) -> Slot {
        let position = self.scan(key, &[], Repr::Int, running::position());
        self.compute(&[position], Repr::Bool, move |frame| {
            Ok(frame.get(position).ints().iter().map(|&position| u8::from(test(position as u64))).collect::<Vec<u8>>())
        })
    }

    fn keep_first(&mut self, count: u64) {
        if let Some(Op::Sort(sort)) = self.block().ops.iter_mut().rfind(|op| !op.is_rowwise()) {
            sort.limit = Some(count.min(sort.limit.unwrap_or(count)));
        }
        let flag = self.position_is(None, move |position| position <= count);
        self.emit(Op::Filter { flag, is_final: true, keep: SlotSet::default() });
    }

    pub(super) fn head(&mut self, rows: &Rows, count: &Expr, by: Option<&Keys>) -> Result<()> {
        let count = self.constant_count(count)?;
        if by.is_none() {
            self.keep_first(count);
            return Ok(());
        }
        if self.depth() == 0 && (1..=MOST_THINNED).contains(&count) {
            self.thin(rows, count as usize, by)?;
        }
        let keys = self.keys(by, &self.scope(rows))?;
        self.in_partition_order(&self.partition("head", keys), None, |builder, key| {
            let flag = builder.position_is(key, move |position| position <= count);
            builder.filter(flag);
        })
    }

    /// Lets fewer rows into the sorts of `head … by`, and into a sort just before it.
    fn thin(&mut self, rows: &Rows, count: usize, by: Option<&Keys>) -> Result<()> {
        let sort = self.block().ops.pop_if(|op| matches!(op, Op::Sort(Sort { restores: None, limit: None, .. })));
        let keys = self.keys(by, &self.scope(rows))?;
        let grouping = self.grouping("head", &keys, Order::ANY)?;
        // A second spelling of a key must reach its check.
        if grouping.spellings.is_empty() {
            let order = sort.as_ref().and_then(Op::keyed).map(|keyed| keyed.key);
            self.emit(Op::Thin(Thin { key: grouping.keyed.key, order, count, keep: SlotSet::default() }));
        }
        sort.into_iter().for_each(|sort| self.emit(sort));
        Ok(())
    }

    pub(super) fn skip(&mut self, count: &Expr) -> Result<()> {
        let count = self.constant_count(count)?;
        let flag = self.position_is(None, move |position| position > count);
        self.filter(flag);
        Ok(())
    }

    /// `head while` if `keeps_head`, else `skip while`.
    pub(super) fn cut_at_failure(&mut self, rows: &Rows, condition: &Expr, keeps_head: bool) -> Result<()> {
        let scope = self.window_scope("while", rows, None)?;
        let holds = self.condition(condition, &scope)?;
        let has_held = self.scan(None, &[holds], Repr::Bool, running::so_far(holds));
        let flag = if keeps_head { has_held } else { self.unless(has_held) };
        self.emit(Op::Filter { flag, is_final: keeps_head, keep: SlotSet::default() });
        Ok(())
    }

    pub(super) fn tail(&mut self, count: &Expr) -> Result<()> {
        let (count, row_id) = (self.constant_count(count)?, self.row_id());
        let backwards = (Leaf::computed(row_id, Kind::Int).into(), Order { is_descending: true, ..Order::default() });
        let key = self.key_of(&[backwards], false)?;
        self.sort_by("tail", key, &[]);
        self.keep_first(count);
        self.restore("tail", row_id, &[])
    }

    pub(super) fn first(&mut self, rows: &mut Rows) -> Result<()> {
        self.keep_first(1);
        rows.is_single = true;
        Ok(())
    }

    pub(super) fn stream(&mut self, rows: &mut Rows) -> Result<()> {
        rows.is_single = false;
        Ok(())
    }

    pub(super) fn index(&mut self, rows: &mut Rows, name: &Name, by: Option<&Keys>) -> Result<()> {
        let keys = self.keys(by, &self.scope(rows))?;
        let position = |builder: &mut Self, key| builder.scan(key, &[], Repr::Int, running::position());
        let slot = self.in_partition_order(&self.partition("index", keys), None, position)?;
        let fields = paths::fields_mut(&mut rows.shape);
        fields.push((name.text.clone(), Leaf::computed(slot, Kind::Int).into()));
        paths::check_unique(fields, name.span)
    }

    pub(super) fn sample(&mut self, fraction: &Expr, seed: Option<&Expr>) -> Result<()> {
        let share = self.constant_text(fraction)?.parse().ok().filter(|share: &f64| (0.0..=1.0).contains(share));
        let share = share.ok_or_else(|| {
            Error::meta("`sample` takes the share of rows to keep, from 0 to 1")
                .at(fraction.span)
                .hint("`head` takes a count")
        })?;
        let seed = scramble(seed.map_or(Ok(0), |seed| self.constant_count(seed))?);
        let flag = self.position_is(None, move |position| {
            (scramble(seed ^ position) >> 11) as f64 / ((1u64 << 53) as f64) < share
        });
        self.filter(flag);
        Ok(())
    }

    pub(super) fn assert(&mut self, rows: &Rows, condition: &Expr, divert: Option<&Endpoint>) -> Result<()> {
        let scope = self.window_scope("assert", rows, None)?;
        let before = self.block().ops.len();
        let holds = self.condition(condition, &scope)?;
        let fails = self.unless(holds);
        self.count_checked(divert.map(|_| fails));
        if let Some(endpoint) = divert {
            self.write(rows, endpoint, Some(fails))?;
            self.filter(holds);
            return Ok(());
        }
        let read: SlotSet = crate::plan::liveness::reads(&self.block().ops[before..]);
        let mut shown = Vec::new();
        paths::for_each_leaf(&rows.shape, "", &mut |name, leaf| shown.push((name, leaf.slot)));
        // The fields that the condition reads come first, and a few others say which row it is.
        shown.sort_by_key(|(_, slot)| !read.contains(*slot));
        shown.truncate(shown.iter().filter(|(_, slot)| read.contains(*slot)).count().min(8) + 3);
        self.refuse_rows(fails, shown, "the assertion fails");
        Ok(())
    }

    pub(super) fn count_checked(&mut self, fails: Option<Slot>) {
        if self.settings.stats && self.depth() == 0 {
            self.emit(Op::Count { span: self.span, fails });
        }
    }

    /// Stops at the first row whose flag is true, and shows it by these named slots.
    pub(in crate::plan) fn refuse_rows(&mut self, flag: Slot, shown: Vec<(String, Slot)>, problem: &str) {
        let inputs: Vec<Slot> = shown.iter().map(|(_, slot)| *slot).chain([flag]).collect();
        let problem = problem.to_owned();
        self.check(&inputs, move |frame: &Frame| {
            match Column::bools(frame.get(flag)).iter().position(|&flag| flag == 1) {
                Some(row) if shown.is_empty() => Err(Error::data(&problem).in_row(row)),
                Some(row) => {
                    Err(Error::data(format!("{problem}: {}", crate::expr::describe(frame, &shown, row))).in_row(row))
                }
                None => Ok(()),
            }
        });
    }
}

/// SplitMix64. A seed picks the same rows in every release, so this must not change.
fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ (value >> 31)
}
