//! Labelled entities taken out of their rows as a stream of their own, and new ids put back in.

use super::sites::{ID, Sites, Wanted, for_each_entity, id_mut, type_of};
use crate::data::{Column, Frame, Kind, Leaf, List, MISSING_INT, NO_ROW, Shape, Slot, SlotSet};
use crate::error::Result;
use crate::lang::ast::JoinKind;
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::keys::Key;
use crate::plan::liveness::reads;
use crate::plan::scope::Rows;
use crate::plan::steps::join::{Joining, Naming};
use crate::plan::steps::join_keys::Side;

impl Builder<'_> {
    /// Makes a row of each wanted entity of `row`, in reading order, and lets `build` go on from there. Only the
    /// columns that `build` reads or gives are taken out. `view` says how an entity is seen.
    pub(super) fn with_occurrences(
        &mut self,
        row: &Shape,
        wanted: Wanted,
        view: impl Fn(&mut Self, &Shape) -> Result<Shape>,
        build: impl FnOnce(&mut Self, Shape) -> Result<Shape>,
    ) -> Result<Shape> {
        // A first round finds the shape that all have in common, and nothing reads what it computes.
        let mut views = Vec::new();
        self.sites(row, wanted, &mut |builder, entity| {
            view(builder, entity).map(|seen| views.push(seen)).map(|()| Vec::new())
        })?;
        let common = self.common_shape(&views.iter().collect::<Vec<_>>());
        let sites = self.sites(row, wanted, &mut |builder, entity| {
            let seen = view(builder, entity)?;
            Ok(builder.conformed(&seen, &common)?.slots())
        })?;
        let list = Shape::list(common.clone(), &mut self.slots).slots()[0];
        let place = self.block().ops.len();
        let entity = self.explode(list, &common, false);
        let built = build(self, entity.clone())?;

        let mut used: SlotSet = reads(&self.block().ops[place + 1..]);
        used.extend(built.slots());
        let (mut targets, mut nested) = (Vec::new(), Vec::new());
        let mut lifted = entity.slots().into_iter();
        common.for_each_column(&mut |slot, column| {
            let is_used = lifted.next().is_some_and(|lifted| used.contains(lifted));
            targets.push(is_used.then_some(slot));
            nested.extend(column.item().filter(|_| is_used).into_iter().flat_map(Shape::all_slots));
        });
        let inputs = [sites.inputs(&|place| targets[place].is_some()), nested].concat();
        self.compute_many(&inputs, &[list], move |frame| Ok(vec![gathered(&sites, &targets, frame).into()]));
        self.block().ops[place..].rotate_right(1);
        Ok(built)
    }

    /// Gives each wanted entity the `_id` that `build` makes for it from the stream of them all, which must keep its
    /// order. The rows are stored meanwhile, and never sorted.
    pub(super) fn renumber(
        &mut self,
        rows: &mut Rows,
        wanted: Wanted,
        build: impl FnOnce(&mut Self, Rows) -> Result<Slot>,
    ) -> Result<()> {
        rows.shape = self.with_text_ids(&rows.shape, wanted)?;
        let row_id = Leaf::computed(self.row_id(), Kind::Int);
        let key = |builder: &Self, leaf: &Leaf| Key {
            names: vec!["row".to_owned()],
            term: Term::new(leaf.clone(), "the row's number", builder.span),
            field: None,
        };
        let (mut stream, sorted) = (self.fork(), std::mem::take(&mut self.block().sorted));
        let own_id = Leaf::computed(self.slots.add_like(row_id.slot), Kind::Int);
        let ids = self.on_stream(&mut stream, |builder| {
            builder.alias(row_id.slot, own_id.slot);
            let whole = |_: &mut Self, entity: &Shape| Ok(entity.clone());
            let id = builder.with_occurrences(&rows.shape, wanted, whole, |builder, entity| {
                Ok(Leaf::computed(build(builder, Rows::new(entity))?, Kind::Text).into())
            })?;
            builder.group_by("number entities", &[key(builder, &own_id)], id)
        })?;
        let brought = Shape::Entity(vec![(ID.to_owned(), ids.clone())]);
        let joining = Joining {
            step: "number entities",
            kind: JoinKind::Left,
            right: Side { stream, rows: Rows::new(brought.clone()) },
            pairs: vec![[key(self, &row_id), key(self, &own_id)]],
            brought,
            naming: Naming { alias: None, prefixes_all: false },
            condition: None,
        };
        self.block().sorted = vec![row_id];
        self.emit_join(&mut Rows::new(Shape::Entity(Vec::new())), joining)?;
        self.block().sorted = sorted;

        let (sites, slots) = (Sites::of_ids(&mut rows.shape, wanted, &mut self.slots), ids.all_slots());
        self.compute_many(&[sites.inputs(&|_| true), slots.clone()].concat(), &sites.outputs(), move |frame| {
            let ids = frame.get(slots[0]).list();
            let mut next: Vec<i64> = ids.offsets.iter().map(|&offset| offset.into()).collect();
            Ok(sites.number(frame, &mut next, &mut |frame, old, numbers| {
                Some(replaced(frame.get(old[0]), ids.items.get(slots[1]), &numbers))
            }))
        });
        Ok(())
    }

    /// Entities that were labelled elsewhere may have ids of any plain type.
    fn with_text_ids(&mut self, shape: &Shape, wanted: Wanted) -> Result<Shape> {
        let mut are_text = true;
        for_each_entity(shape, &mut |fields| {
            let is_text =
                |(name, id): &(String, Shape)| name != ID || id.leaf().is_some_and(|id| id.kind == Kind::Text);
            are_text &= type_of(fields, wanted).is_none() || fields.iter().all(is_text);
        });
        Ok(match shape {
            Shape::List(list, item) if !are_text => self.each(*list, |builder| builder.with_text_ids(item, wanted))?,
            Shape::Union(members) if !are_text => {
                Shape::Union(members.iter().map(|member| self.with_text_ids(member, wanted)).collect::<Result<_>>()?)
            }
            Shape::Entity(fields) if !are_text => {
                let field = |(name, field): &(String, Shape)| Ok((name.clone(), self.with_text_ids(field, wanted)?));
                let mut fields = fields.iter().map(field).collect::<Result<Vec<_>>>()?;
                if let (true, Some(Shape::Leaf(id))) = (type_of(&fields, wanted).is_some(), id_mut(&mut fields)) {
                    *id = Leaf { optional: id.optional, ..Leaf::computed(self.spelled(id).slot, Kind::Text) };
                }
                Shape::Entity(fields)
            }
            _ => shape.clone(),
        })
    }
}

/// Each row's list of its wanted entities. `targets` has a slot for each of a site's columns that is to be taken.
fn gathered(sites: &Sites, targets: &[Option<Slot>], frame: &Frame) -> List {
    let (mut next, mut offsets) = (sites.counts(frame), vec![0]);
    for count in &mut next {
        let start = offsets[offsets.len() - 1];
        offsets.push(start + std::mem::replace(count, start.into()) as u32);
    }
    let (mut picks, mut parts, mut rows) = (vec![NO_ROW; offsets[frame.len()] as usize], Vec::new(), 0);
    sites.number(frame, &mut next, &mut |frame, columns, numbers| {
        for (&number, row) in numbers.iter().zip(rows..).filter(|(number, _)| **number != MISSING_INT) {
            picks[number as usize] = row;
        }
        rows += frame.len() as u32;
        let moves: Vec<(Slot, Slot)> =
            columns.iter().zip(targets).filter_map(|(&from, to)| Some((from, (*to)?))).collect();
        parts.push(frame.moved(&moves));
        None
    });
    List::new(offsets, Frame::concat(&parts.iter().collect::<Vec<_>>()).gather(&picks).without_origins())
}

/// For each number, that one of `new`, or where it is missing the row's own of `old`.
fn replaced(old: &Column, new: &Column, numbers: &[i64]) -> Column {
    let picked = new.gather(&numbers.iter().map(|&number| u32::try_from(number).unwrap_or(NO_ROW)).collect::<Vec<_>>());
    let is_replaced = |(&number, is_present): (&i64, u8)| number != MISSING_INT || is_present == 0;
    if numbers.iter().zip(old.presence()).all(is_replaced) {
        return picked;
    }
    let pick = |(&number, row): (&i64, u32)| if number == MISSING_INT { row } else { old.len() as u32 + row };
    Column::concat(&[old, &picked]).gather(&numbers.iter().zip(0..).map(pick).collect::<Vec<_>>())
}
