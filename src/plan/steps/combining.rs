//! `union`, `cogroup` and `paste`, which are built from the other wide operations.

use std::collections::HashSet;

use super::join::{Joining, Naming};
use super::join_keys::Side;
use crate::data::{Kind, Leaf, Repr, Shape, quoted_name};
use crate::error::Result;
use crate::expr::running;
use crate::lang::ast::{JoinKeys, JoinKind, Source};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::keys::Key;
use crate::plan::op::{Op, Stream};
use crate::plan::paths;
use crate::plan::scope::Rows;

impl Builder<'_> {
    /// Appends `other`, whose rows have the shape `theirs`, to the current rows, and gives the shape of them all.
    pub(in crate::plan) fn append(&mut self, ours: &Shape, mut other: Stream, theirs: &Shape) -> Result<Shape> {
        let common = self.common_shape(&[ours, theirs]);
        self.fill(ours, &common)?;
        self.on_stream(&mut other, |builder| builder.fill(theirs, &common))?;
        self.emit(Op::Union { other, slots: common.slots(), keep: Default::default() });
        Ok(common)
    }

    pub(super) fn union(&mut self, rows: &mut Rows, source: &Source) -> Result<()> {
        let Side { stream, rows: other } = self.side(source)?;
        self.refuse_clashing_labels([&rows.shape, &other.shape])?;
        let common = self.append_rows(rows, stream, &other)?;
        let names = |shape: &Shape| shape.fields().iter().map(|(name, _)| name.clone()).collect::<HashSet<_>>();
        let shared = &names(&rows.shape) & &names(&other.shape);
        let lacking = common.fields().iter().filter(|(name, _)| !shared.contains(name));
        let lacking: Vec<String> = lacking.map(|(name, _)| quoted_name(name)).collect();
        if !lacking.is_empty() {
            let more = if lacking.len() > 10 { format!(" and {} more", lacking.len() - 10) } else { String::new() };
            let names = lacking[..lacking.len().min(10)].join(", ");
            self.settings
                .notes
                .say(format!("one side of a union lacks {names}{more}, which will be missing in its rows"));
        }
        (rows.shape, rows.is_single) = (common, false);
        Ok(())
    }

    pub(super) fn cogroup(&mut self, rows: &mut Rows, source: &Source, on: &JoinKeys) -> Result<()> {
        let mut right = self.side(source)?;
        let pairs = self.key_pairs(on, rows, &mut right)?;
        // This refuses keys that could never be equal.
        self.matching_keys(&pairs, crate::sort::key::Order::ANY, &mut right.stream)?;
        let tagged = |builder: &mut Self, row: &Shape, side: usize| {
            let mut others = row.clone();
            paths::remove(
                &mut others,
                &pairs.iter().filter_map(|pair| pair[side].field.as_deref()).collect::<Vec<_>>(),
            );
            let keys = pairs.iter().enumerate().map(|(index, pair)| (index.to_string(), pair[side].term.shape.clone()));
            let member = Shape::Entity(vec![("is_here".to_owned(), builder.mark().into()), ("row".to_owned(), others)]);
            Shape::Entity(keys.chain([(SIDES[side].to_owned(), member)]).collect())
        };
        const SIDES: [&str; 2] = ["_left", "_right"];
        let ours = tagged(self, &rows.shape, 0);
        let theirs = self.on_stream(&mut right.stream, |builder| tagged(builder, &right.rows.shape, 1));
        let both = self.append(&ours, right.stream, &theirs)?;
        let (keys, members) = both.fields().split_at(pairs.len());
        let key = |([left, _], (_, shape)): (&[Key; 2], &(String, Shape))| Key {
            names: left.names.clone(),
            term: left.term.with_shape(shape.clone()),
            field: None,
        };
        let keys: Vec<Key> = pairs.iter().zip(keys).map(key).collect();
        let list = self.group_by("cogroup", &keys, Shape::Entity(members.to_vec()))?.slots()[0];
        let mut fields = Vec::new();
        for (name, member) in members {
            let side = self.each(list, |builder| {
                builder.filter(member.slots()[0]);
                Ok(member.fields()[1].1.clone())
            })?;
            fields.push((name.clone(), side));
        }
        self.keyed_result(rows, &keys, fields)
    }

    pub(super) fn paste(&mut self, rows: &mut Rows, source: &Source) -> Result<()> {
        let mut right = self.side(source)?;
        let position = |builder: &mut Self| {
            let position = Leaf::computed(builder.scan(None, &[], Repr::Int, running::position()), Kind::Int);
            Key {
                names: vec!["row".to_owned()],
                term: Term::new(position, "the row's number", builder.span),
                field: None,
            }
        };
        let pair = [position(self), self.on_stream(&mut right.stream, position)];
        let positions = [0, 1].map(|side| pair[side].term.shape.clone());
        let (brought, naming, is_single) =
            (right.rows.shape.clone(), Naming::of(&right), rows.is_single && right.rows.is_single);
        self.emit_join(
            rows,
            Joining { step: "paste", kind: JoinKind::Full, right, pairs: vec![pair], brought, naming, condition: None },
        )?;
        for (side, other, shorter) in [(0, 1, "left"), (1, 0, "right")] {
            let is_here = self.presence(&positions[side]);
            let has_ended = self.unless(is_here);
            let shown = vec![("row".to_owned(), positions[other].slots()[0])];
            self.refuse_rows(
                has_ended,
                shown,
                &format!("`paste` needs as many rows on each side, but the {shorter} has ended"),
            );
        }
        rows.is_single = is_single;
        Ok(())
    }
}
