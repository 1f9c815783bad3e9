//! One shape for values that come from several places: the arms of an `if`, a list's items, the sides of a union.

use std::collections::HashMap;
use std::sync::Arc;

use super::Reliance;
use super::builder::Builder;
use crate::data::{CellStyle, Column, Form, Frame, Kind, Leaf, List, NO_ROW, Repr, Shape, Slot};
use crate::error::Result;

/// A slot of a common shape, and the column that each of the shapes has for it.
type Aligned = (Slot, Vec<Slot>);

/// What can share one member of a union.
#[derive(PartialEq, Clone, Copy)]
enum Family {
    Number,
    Text,
    Moment,
    Other(std::mem::Discriminant<Kind>),
    Entity,
    List,
}

fn family(shape: &Shape) -> Family {
    match shape {
        Shape::Leaf(leaf) if leaf.kind.is_number() => Family::Number,
        Shape::Leaf(leaf) if leaf.kind.is_text() => Family::Text,
        Shape::Leaf(Leaf { kind: Kind::Date | Kind::Datetime, .. }) => Family::Moment,
        Shape::Leaf(leaf) => Family::Other(std::mem::discriminant(&leaf.kind)),
        Shape::List(..) => Family::List,
        Shape::Entity(_) | Shape::Union(_) => Family::Entity,
    }
}

fn members(shape: &Shape) -> &[Shape] {
    if let Shape::Union(members) = shape { members } else { std::slice::from_ref(shape) }
}

fn is_unknown(shape: &Shape) -> bool {
    shape.leaf().is_some_and(|leaf| leaf.kind == Kind::Unknown)
}

/// Whether a member of this shape belongs in the member `target` of a common shape that has no other for it.
fn fits(shape: &Shape, target: &Shape) -> bool {
    family(shape) == family(target)
        || matches!((shape, target), (Shape::Leaf(leaf), Shape::Leaf(to)) if leaf.is_inferred() && to.kind.is_text())
}

fn common_kind(leaves: &[&Leaf]) -> Kind {
    let kinds = leaves.iter().map(|leaf| &leaf.kind).filter(|&kind| *kind != Kind::Unknown);
    kinds.fold(Kind::Unknown, |common, kind| match (&common, kind) {
        _ if common == Kind::Unknown || common == *kind => kind.clone(),
        (Kind::Int | Kind::Float, Kind::Int | Kind::Float) => Kind::Float,
        (Kind::Date | Kind::Datetime, Kind::Date | Kind::Datetime) => Kind::Datetime,
        _ => Kind::Text,
    })
}

/// Cells stay cells, markers and all, if whatever joins them reads the same way.
fn common_style(leaves: &[&Leaf], kind: &Kind) -> Option<CellStyle> {
    let styles: Vec<&Arc<CellStyle>> = leaves.iter().filter_map(|leaf| leaf.style()).collect();
    let bare = |style: &CellStyle| CellStyle {
        inferred_from: Vec::new(),
        is_stated: false,
        non_number: None,
        ..style.clone()
    };
    let first = bare(styles.first()?);
    let reads_alike = |leaf: &&Leaf| match leaf.style() {
        Some(style) => bare(style) == first,
        None => leaf.kind == Kind::Unknown || first == CellStyle::default(),
    };
    // Among texts that are no cells, the markers of a number column would turn into values.
    let keeps_markers = styles.len() == leaves.len() || leaves.iter().all(|leaf| leaf.kind.is_text() == kind.is_text());
    (keeps_markers && leaves.iter().all(reads_alike)).then(|| CellStyle {
        inferred_from: styles.iter().flat_map(|style| style.inferred_from.iter().copied()).collect(),
        is_stated: styles.iter().all(|style| style.is_stated),
        non_number: styles.iter().find_map(|style| style.non_number.clone()),
        ..first
    })
}

impl Builder<'_> {
    /// A shape, in new slots that nothing fills yet, that can hold any of `shapes`.
    pub fn common_shape(&mut self, shapes: &[&Shape]) -> Shape {
        let all: Vec<&Shape> = shapes.iter().flat_map(|shape| members(shape)).collect();
        let inferred_families =
            all.iter().filter(|shape| shape.leaf().is_some_and(Leaf::is_inferred) && !is_unknown(shape));
        let mut inferred_families = inferred_families.map(|shape| family(shape));
        let first_family = inferred_families.next();
        // Any table cell is also text, so cells of unlike kinds need no union.
        let cells_are_text = all.iter().any(|shape| family(shape) == Family::Text)
            || inferred_families.any(|family| Some(family) != first_family);
        let mut families: Vec<(Family, Vec<&Shape>)> = Vec::new();
        for shape in all.iter().filter(|shape| !is_unknown(shape)) {
            let is_text = cells_are_text && shape.leaf().is_some_and(Leaf::is_inferred);
            let family = if is_text { Family::Text } else { family(shape) };
            match families.iter_mut().find(|(known, _)| *known == family) {
                Some((_, shapes)) => shapes.push(shape),
                None => families.push((family, vec![shape])),
            }
        }
        let unknown = all.iter().copied().filter(|shape| is_unknown(shape));
        match &families[..] {
            [] => self.common_member(&unknown.collect::<Vec<_>>()),
            [(Family::Entity | Family::List, shapes)] => self.common_member(shapes),
            [(_, shapes)] => self.common_member(&shapes.iter().copied().chain(unknown).collect::<Vec<_>>()),
            _ => Shape::Union(families.iter().map(|(_, shapes)| self.common_member(shapes)).collect()),
        }
    }

    fn common_member(&mut self, shapes: &[&Shape]) -> Shape {
        match shapes.first() {
            Some(Shape::Entity(_)) => {
                let (mut fields, mut places) = (Vec::<(&String, Vec<&Shape>)>::new(), HashMap::new());
                for (name, field) in shapes.iter().flat_map(|shape| shape.fields()) {
                    let place = *places.entry(name).or_insert(fields.len());
                    fields.extend((place == fields.len()).then(|| (name, Vec::new())));
                    fields[place].1.push(field);
                }
                let field = |(name, fields): (&String, Vec<&Shape>)| {
                    let mut common = self.common_shape(&fields);
                    if fields.len() < shapes.len() {
                        common.set_optional(true);
                    }
                    (name.clone(), common)
                };
                Shape::Entity(fields.into_iter().map(field).collect())
            }
            Some(Shape::List(..)) => {
                let item = self.common_shape(&shapes.iter().filter_map(|shape| shape.item()).collect::<Vec<_>>());
                Shape::list(item, &mut self.slots)
            }
            _ => self.common_leaf(&shapes.iter().filter_map(|shape| shape.leaf()).collect::<Vec<_>>()).into(),
        }
    }

    fn common_leaf(&mut self, leaves: &[&Leaf]) -> Leaf {
        let kind = common_kind(leaves);
        let valued = || leaves.iter().filter(|leaf| leaf.kind != Kind::Unknown || leaf.style().is_some());
        let all_are = |form: Form| valued().next().is_some() && valued().all(|leaf| leaf.form == form);
        let (form, repr) = match common_style(leaves, &kind) {
            Some(style) => {
                let repr = self.slots.repr(leaves[0].slot);
                let is_shared = leaves.iter().all(|leaf| self.slots.repr(leaf.slot) == repr);
                (Form::Cell(Arc::new(style)), if is_shared { repr.clone() } else { Repr::Text })
            }
            None if all_are(Form::Native) => (Form::Native, Repr::native(&kind)),
            None if valued().any(|leaf| leaf.form == Form::Part) => (Form::Part, Repr::Text),
            None => (Form::Spelled, Repr::Text),
        };
        let tags = || leaves.iter().filter_map(|leaf| leaf.tag.as_ref());
        let tag = tags().find(|tag| tags().all(|other| self.definitions.tag_is(other, tag))).cloned();
        Leaf { slot: self.slots.add(repr), kind, form, optional: leaves.iter().any(|leaf| leaf.optional), tag }
    }

    /// The columns of `shape` as `target`, which [`Builder::common_shape`] made, holds them: one for each of its slots.
    fn conform(&mut self, shape: Option<&Shape>, target: &Shape) -> Result<Vec<Slot>> {
        let mut slots = Vec::new();
        match (shape, target) {
            (Some(shape), Shape::Union(targets)) => {
                for target in targets {
                    let is_taken = |member: &Shape| targets.iter().any(|other| family(other) == family(member));
                    let member = members(shape)
                        .iter()
                        .find(|member| family(member) == family(target) || (!is_taken(member) && fits(member, target)));
                    slots.extend(self.conform(member, target)?);
                }
            }
            (Some(Shape::Entity(fields)), Shape::Entity(targets)) => {
                let fields: HashMap<&String, &Shape> = fields.iter().map(|(name, field)| (name, field)).collect();
                for (name, target) in targets {
                    slots.extend(self.conform(fields.get(name).copied(), target)?);
                }
            }
            (Some(Shape::List(list, item)), Shape::List(_, target)) => {
                slots.extend(
                    self.each(*list, |builder| builder.fill(item, target).map(|()| Shape::clone(target)))?.slots(),
                );
            }
            (Some(Shape::Leaf(leaf)), Shape::Leaf(target)) => slots.push(self.conform_leaf(leaf, target)),
            (Some(union @ Shape::Union(_)), Shape::Leaf(_)) => {
                let term = super::coerce::Term::new(union.clone(), "the value", self.span);
                slots.push(self.as_spelling(&term)?);
            }
            _ => {
                shape.and_then(Shape::leaf).inspect(|unknown| self.rely_on(unknown, Reliance::Kind));
                slots.extend(target.slots().into_iter().map(|slot| self.missing(self.slots.repr(slot).clone())));
            }
        }
        Ok(slots)
    }

    /// The values of `shape` in the form that `target` gives them.
    pub fn conformed(&mut self, shape: &Shape, target: &Shape) -> Result<Shape> {
        let mut columns = self.conform(Some(shape), target)?.into_iter();
        Ok(target.map_slots(&mut |slot| columns.next().unwrap_or(slot)))
    }

    fn conform_leaf(&mut self, leaf: &Leaf, target: &Leaf) -> Slot {
        let slot = leaf.slot;
        match (&leaf.form, &target.form) {
            (Form::Cell(_), Form::Cell(_)) => slot,
            (Form::Native, Form::Native) if leaf.kind != target.kind => {
                self.compute(&[slot], Repr::Float, move |frame| {
                    Ok(crate::expr::convert::ints_to_floats(&frame.get(slot).ints()))
                })
            }
            (Form::Native, Form::Native) => slot,
            (_, Form::Native) => self.missing(self.slots.repr(target.slot).clone()),
            _ => {
                self.rely_on(leaf, Reliance::Kind);
                self.spelled(leaf).slot
            }
        }
    }

    /// Fills the slots of `target`, which [`Builder::common_shape`] made, from `shape`.
    pub fn fill(&mut self, shape: &Shape, target: &Shape) -> Result<()> {
        let columns = self.conform(Some(shape), target)?;
        columns.into_iter().zip(target.slots()).for_each(|(from, to)| self.alias(from, to));
        Ok(())
    }

    /// The common shape of `shapes`, and for each of its slots the columns that they have for it.
    fn aligned(&mut self, shapes: &[Shape]) -> Result<(Shape, Vec<Aligned>)> {
        let target = self.common_shape(&shapes.iter().collect::<Vec<_>>());
        let mut aligned: Vec<Aligned> = target.slots().into_iter().map(|slot| (slot, Vec::new())).collect();
        for shape in shapes {
            let columns = self.conform(Some(shape), &target)?;
            aligned.iter_mut().zip(columns).for_each(|((_, sources), column)| sources.push(column));
        }
        Ok((target, aligned))
    }

    /// In each row, the first of `shapes` whose flag is true, or the last, which needs no flag.
    pub fn choose(&mut self, flags: &[Slot], shapes: &[Shape]) -> Result<Shape> {
        let (target, aligned) = self.aligned(shapes)?;
        let (flags, last) = (flags.to_vec(), shapes.len() - 1);
        let choices = self.compute(&flags.clone(), Repr::Int, move |frame| {
            let mut choices = vec![last as i64; frame.len()];
            for (choice, &flag) in flags.iter().enumerate().rev() {
                for (chosen, &flag) in choices.iter_mut().zip(frame.get(flag).bools().iter()) {
                    *chosen = if flag == 1 { choice as i64 } else { *chosen };
                }
            }
            Ok(choices)
        });
        for (output, sources) in aligned {
            self.compute_many(&[&sources[..], &[choices]].concat(), &[output], move |frame| {
                let choices = frame.get(choices).ints();
                let picks = choices.iter().enumerate().map(|(row, &choice)| choice as usize * frame.len() + row);
                Ok(vec![pick_from(frame, &sources, picks)])
            });
        }
        Ok(target)
    }

    /// In each row, the first of `shapes` that is not missing.
    pub fn first_present(&mut self, shapes: &[Shape]) -> Result<Shape> {
        let flags: Vec<Slot> = shapes[..shapes.len() - 1].iter().map(|shape| self.presence(shape)).collect();
        self.choose(&flags, shapes)
    }

    /// In each row, the list of that row's `shapes`, missing ones included.
    pub fn list_of(&mut self, shapes: &[Shape]) -> Result<Shape> {
        let ((item, aligned), width) = (self.aligned(shapes)?, shapes.len());
        let inputs: Vec<Slot> = aligned.iter().flat_map(|(_, sources)| sources.iter().copied()).collect();
        let list = self.compute(&inputs, Repr::List(item.slots()), move |frame| {
            let rows = frame.len();
            let picks = (0..rows).flat_map(|row| (0..width).map(move |choice| choice * rows + row));
            let mut items = Frame::new(rows * width);
            aligned.iter().for_each(|(slot, sources)| items.set(*slot, pick_from(frame, sources, picks.clone())));
            Ok(List::new((0..=rows).map(|row| (row * width) as u32).collect(), items))
        });
        Ok(Shape::List(list, Box::new(item)))
    }
}

/// The values at `picks` of the columns `sources` laid end to end.
fn pick_from(frame: &Frame, sources: &[Slot], picks: impl Iterator<Item = usize>) -> Column {
    let all = Column::concat(&sources.iter().map(|&slot| frame.get(slot)).collect::<Vec<_>>());
    all.gather(&picks.map(|pick| u32::try_from(pick).unwrap_or(NO_ROW)).collect::<Vec<_>>())
}
