//! `join` and `bring`.

use std::collections::HashSet;

use super::fields::retained;
use super::join_keys::Side;
use crate::data::{Kind, Layout, Leaf, Repr, Shape, Slot, SlotSet, quoted_name};
use crate::error::{Error, Result};
use crate::lang::ast::{self, Expr, JoinKeys, JoinKind, Selection, Source};
use crate::plan::builder::Builder;
use crate::plan::keys::Key;
use crate::plan::liveness::reads;
use crate::plan::op::{Join, Op};
use crate::plan::paths::{self, Fields};
use crate::plan::scope::{Joined, Rows};
use crate::sort::key::Order;

/// How the right's fields are named in the result.
pub(super) struct Naming {
    pub alias: Option<String>,
    pub prefixes_all: bool,
}

impl Naming {
    pub fn of(right: &Side) -> Naming {
        Naming { alias: right.rows.sources.first().and_then(|source| source.alias.clone()), prefixes_all: false }
    }

    /// `right`'s fields under the names that they get beside `left`'s.
    pub fn apply(&self, left: &Shape, right: &Shape) -> Result<Fields> {
        let taken: HashSet<&String> = left.fields().iter().map(|(name, _)| name).collect();
        let field = |(name, shape): &(String, Shape)| match &self.alias {
            _ if !self.prefixes_all && !taken.contains(name) => Ok((name.clone(), shape.clone())),
            Some(alias) => Ok((format!("{alias}_{name}"), shape.clone())),
            None => {
                let error = Error::meta(format!(
                    "`{}` is on both sides, and the right has no name to put before it",
                    name.escape_debug()
                ));
                Err(error.hint("name the source with `as NAME` or with `let`, or rename the field"))
            }
        };
        right.fields().iter().map(field).collect()
    }
}

/// A join whose sides are checked.
pub(super) struct Joining<'a> {
    pub step: &'static str,
    pub kind: JoinKind,
    pub right: Side,
    pub pairs: Vec<[Key; 2]>,
    /// The right's fields that the result gets.
    pub brought: Shape,
    pub naming: Naming,
    pub condition: Option<&'a Expr>,
}

impl Builder<'_> {
    pub(super) fn join(&mut self, rows: &mut Rows, join: &ast::Join) -> Result<()> {
        let mut right = self.side(&join.source)?;
        let alias = join.alias.as_ref().map(|alias| alias.text.clone()).or(Naming::of(&right).alias);
        let pairs = match (&join.on, join.kind) {
            (Some(on), JoinKind::Cross) => return Err(Error::meta("a cross join has no keys").at(on.span)),
            (Some(on), _) => self.key_pairs(on, rows, &mut right)?,
            (None, JoinKind::Cross) => Vec::new(),
            (None, _) if join.condition.is_some() => Vec::new(),
            (None, _) => vec![self.conventional_key(rows, &right, alias.as_deref())?],
        };
        let mut brought = right.rows.shape.clone();
        // Where the left's key is computed, the right's has no other place in the result.
        let dropped = pairs
            .iter()
            .filter(|[left, _]| left.field.is_some() || !matches!(join.kind, JoinKind::Right | JoinKind::Full));
        paths::remove(&mut brought, &dropped.filter_map(|[_, right]| right.field.as_deref()).collect::<Vec<_>>());
        let naming = Naming { alias, prefixes_all: join.prefix };
        self.emit_join(
            rows,
            Joining {
                step: "join",
                kind: join.kind,
                right,
                pairs,
                brought,
                naming,
                condition: join.condition.as_ref(),
            },
        )
    }

    pub(super) fn bring(&mut self, rows: &mut Rows, fields: &Selection, source: &Source, on: &JoinKeys) -> Result<()> {
        let mut right = self.side(source)?;
        let pairs = self.key_pairs(on, rows, &mut right)?;
        let mut fields =
            self.select(fields, &self.scope(&right.rows)).map_err(|error| error.within("on the right side"))?;
        fields.retain(|field| {
            !field.is_matched || pairs.iter().all(|[_, key]| key.field.as_ref() != Some(&field.location))
        });
        let (brought, naming) =
            (retained(&right.rows.shape, &fields.iter().collect::<Vec<_>>(), 0)?, Naming::of(&right));
        self.emit_join(
            rows,
            Joining { step: "bring", kind: JoinKind::Left, right, pairs, brought, naming, condition: None },
        )
    }

    pub(super) fn emit_join(&mut self, rows: &mut Rows, joining: Joining) -> Result<()> {
        let Joining { step, kind, mut right, pairs, brought, naming, condition } = joining;
        let keeps_right = matches!(kind, JoinKind::Right | JoinKind::Full);
        let is_zipped = !keeps_right && condition.is_none() && self.is_sorted_by(pairs.iter().map(|[left, _]| left));
        let order = if is_zipped { Order::default() } else { Order::ANY };
        let [key, right_key] = self.matching_keys(&pairs, order, &mut right.stream)?;
        let seen_right = Shape::Entity(seen_by_condition(&rows.shape, &right.rows.shape, &naming));
        let overlap = condition.and_then(|condition| self.overlap(condition, rows, &mut right.stream, &seen_right));
        let condition = condition.map(|condition| {
            self.in_block(None, |builder| {
                let both = Shape::Entity([rows.shape.fields(), seen_right.fields()].concat());
                builder.condition(condition, &builder.scope(&Rows { shape: both, ..rows.clone() }))
            })
        });
        let condition = condition.transpose()?;
        if let Some((ops, flag)) = &condition {
            let mut used = reads(ops);
            used.extend([*flag]);
            refuse_hidden_field(&rows.shape, &right.rows.shape, &naming, &pairs, &used)?;
        }
        let has_left = self.mark().slot;
        let row_id = self.row_id();
        let right_id = (keeps_right || overlap.is_some()).then(|| self.on_stream(&mut right.stream, Self::row_id));
        let (left_keys, right_keys): (Vec<Key>, Vec<Key>) =
            pairs.into_iter().map(|[left, right]| (left, right)).unzip();
        let mut right_slots = right.rows.shape.slots();
        right_slots.extend(right_keys.iter().flat_map(|key| key.term.shape.slots()));
        right_slots.extend(overlap.iter().flat_map(|overlap| overlap.right).chain(right_id));
        let join = Join {
            kind,
            keyed: self.keyed(step, key, &left_keys),
            right: right.stream,
            right_key,
            right_slots,
            right_shown: crate::plan::keys::shown(&right_keys),
            right_layout: Layout::default(),
            condition,
            overlap,
            is_lookup: matches!(step, "bring" | "identify"),
            is_zipped,
            is_counted: self.settings.stats,
            row_id,
            right_id,
            restored: Some(Layout::default()),
            keep: SlotSet::default(),
        };
        self.emit(Op::Join(Box::new(join)));
        if matches!(kind, JoinKind::Semi | JoinKind::Anti) {
            return Ok(());
        }
        if keeps_right {
            rows.shape.set_optional(true);
            rows.forget_text();
            self.fill_left_keys(rows, has_left, &left_keys, &right_keys)?;
        }
        let mut brought = brought;
        if matches!(kind, JoinKind::Left | JoinKind::Full) {
            brought.set_optional(true);
        }
        rows.is_single &= step == "bring";
        let top_level = |key: &Key| key.field.as_ref().filter(|field| field.len() == 1).map(|_| key.names[0].clone());
        let keys = right_keys.iter().zip(&left_keys).filter_map(|(right, left)| top_level(right).zip(top_level(left)));
        self.add_right(rows, &brought, naming, keys.collect())
    }

    /// An unmatched right row has its keys in the left's key fields.
    fn fill_left_keys(&mut self, rows: &mut Rows, has_left: Slot, left_keys: &[Key], right_keys: &[Key]) -> Result<()> {
        let scope = self.scope(rows);
        for (left, right) in left_keys.iter().zip(right_keys) {
            let Some(location) = &left.field else { continue };
            let key = self.choose(&[has_left], &[left.term.shape.clone(), right.term.shape.clone()])?;
            self.update(&mut rows.shape, location, &scope, &mut |_, shape, _| {
                shape.clone_from(&key);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn add_right(
        &mut self,
        rows: &mut Rows,
        brought: &Shape,
        naming: Naming,
        keys: Vec<(String, String)>,
    ) -> Result<()> {
        let fields = naming.apply(&rows.shape, brought)?;
        let names =
            brought.fields().iter().zip(&fields).map(|((own, _), (name, _))| (own.clone(), name.clone())).collect();
        if rows.sources.len() < 2 {
            let alias = rows.sources.pop().and_then(|first| first.alias);
            rows.sources.push(Joined::whole(alias.as_deref(), &rows.shape));
        }
        rows.sources.push(Joined { alias: naming.alias, fields: names, keys });
        let all = paths::fields_mut(&mut rows.shape);
        all.extend(fields);
        paths::check_unique(all, self.span)
    }

    /// A bool that is true in every row, and so is missing where an outer join finds none.
    pub(super) fn mark(&mut self) -> Leaf {
        Leaf::computed(self.compute(&[], Repr::Bool, |frame| Ok(vec![1u8; frame.len()])), Kind::Bool)
    }
}

/// The right's fields as `where` names them: each as `alias_name`, and by its own name if the left has no such field.
fn seen_by_condition(left: &Shape, right: &Shape, naming: &Naming) -> Fields {
    let prefixed = naming
        .alias
        .iter()
        .flat_map(|alias| right.fields().iter().map(move |(name, shape)| (format!("{alias}_{name}"), shape.clone())));
    let mut taken: HashSet<String> = left.fields().iter().map(|(name, _)| name.clone()).collect();
    right.fields().iter().cloned().chain(prefixed).filter(|(name, _)| taken.insert(name.clone())).collect()
}

/// Refuses a `where` that uses a left field whose name is also the only one that a right field could go by.
fn refuse_hidden_field(left: &Shape, right: &Shape, naming: &Naming, pairs: &[[Key; 2]], used: &SlotSet) -> Result<()> {
    let Some(alias) = &naming.alias else { return Ok(()) };
    let is_used = |(_, field): &&(String, Shape)| field.slots().into_iter().any(|slot| used.contains(slot));
    for (name, _) in left.fields().iter().filter(is_used) {
        let Some(own) = name.strip_prefix(alias.as_str()).and_then(|rest| rest.strip_prefix('_')) else { continue };
        let is_equal = pairs.iter().any(|[left, right]| left.names == [name.as_str()] && right.names == [own]);
        if right.field(own).is_some() && left.field(own).is_some() && !is_equal {
            let (name, own) = (quoted_name(name), quoted_name(own));
            return Err(Error::meta(format!("{name} could be the left's field, or the right's {own}"))
                .hint("give the right side another name with `as`"));
        }
    }
    Ok(())
}
