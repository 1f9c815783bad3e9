//! The places in a row where labelled entities stand, and kernels that number those entities in reading order.

use std::sync::Arc;

use crate::data::{Column, Frame, Kind, Leaf, List, MISSING_INT, Repr, Shape, Slot, Slots};
use crate::error::Result;
use crate::expr::compare::Test;
use crate::plan::builder::Builder;
use crate::plan::paths::Fields;

pub(super) const TYPE: &str = "_type";
pub(super) const ID: &str = "_id";

/// The entities of one type, or with `None` all that have any.
pub(super) type Wanted<'a> = Option<&'a str>;

/// The `_type` of an entity that may be a wanted one.
pub(super) fn type_of<'a>(fields: &'a [(String, Shape)], wanted: Wanted) -> Option<&'a Leaf> {
    let leaf = |name| fields.iter().find(|(known, _)| known == name).and_then(|(_, field)| field.leaf());
    leaf(ID).and(leaf(TYPE)).filter(|leaf| match (&leaf.kind, wanted) {
        (Kind::Enum(types), Some(wanted)) => types.iter().any(|known| known == wanted),
        (kind, _) => kind.is_text(),
    })
}

pub(super) fn id_mut(fields: &mut Fields) -> Option<&mut Shape> {
    fields.iter_mut().find(|(name, _)| name == ID).map(|(_, id)| id)
}

/// Calls `visit` with each entity of `shape`, at any depth, parents first.
pub(super) fn for_each_entity<'a>(shape: &'a Shape, visit: &mut impl FnMut(&'a [(String, Shape)])) {
    match shape {
        Shape::Leaf(_) => {}
        Shape::List(_, item) => for_each_entity(item, visit),
        Shape::Union(members) => members.iter().for_each(|member| for_each_entity(member, visit)),
        Shape::Entity(fields) => {
            visit(fields);
            fields.iter().for_each(|(_, field)| for_each_entity(field, visit));
        }
    }
}

/// The `_type` and the `_id` of each site.
pub(super) fn labels_and_ids(shape: &Shape) -> Vec<(&Leaf, &Leaf)> {
    let mut found = Vec::new();
    for_each_entity(shape, &mut |fields| {
        let id = fields.iter().find(|(name, _)| name == ID).and_then(|(_, id)| id.leaf());
        found.extend(type_of(fields, None).zip(id));
    });
    found
}

pub(super) fn has_site(shape: &Shape, wanted: Wanted) -> bool {
    let mut found = false;
    for_each_entity(shape, &mut |fields| found |= type_of(fields, wanted).is_some());
    found
}

/// The sites of one frame, in reading order.
#[derive(Clone, Default)]
pub(super) struct Sites {
    nodes: Vec<Node>,
}

#[derive(Clone)]
enum Node {
    /// `columns` are what a kernel reads there, and `output` is what it fills.
    Site {
        label: Slot,
        wanted: Option<Arc<str>>,
        columns: Vec<Slot>,
        output: Option<Slot>,
    },
    List {
        list: Slot,
        inner: Sites,
        output: Option<Slot>,
    },
}

/// What a kernel does at a site: from its frame, its columns, and each row's number, which is missing where the row
/// has no wanted entity.
pub(super) type Visit<'a> = &'a mut dyn FnMut(&Frame, &[Slot], Vec<i64>) -> Option<Column>;

impl Sites {
    /// For a kernel that gives each wanted entity a new `_id`, and reads the old. `shape` gets the kernel's outputs.
    pub fn of_ids(shape: &mut Shape, wanted: Wanted, slots: &mut Slots) -> Sites {
        let mut sites = Sites::default();
        sites.add_ids(shape, wanted, slots);
        sites
    }

    fn add_ids(&mut self, shape: &mut Shape, wanted: Wanted, slots: &mut Slots) {
        match shape {
            Shape::Leaf(_) => {}
            Shape::Union(members) => members.iter_mut().for_each(|member| self.add_ids(member, wanted, slots)),
            Shape::List(list, item) => {
                let inner = Sites::of_ids(item, wanted, slots);
                if !inner.nodes.is_empty() {
                    let output = slots.add(Repr::List(item.slots()));
                    self.nodes.push(Node::List { list: std::mem::replace(list, output), inner, output: Some(output) });
                }
            }
            Shape::Entity(fields) => {
                if let (Some(label), Some(Shape::Leaf(id))) =
                    (type_of(fields, wanted).map(|leaf| leaf.slot), id_mut(fields))
                {
                    let (columns, output) = (vec![id.slot], slots.add(Repr::Text));
                    *id = Leaf { optional: id.optional, ..Leaf::computed(output, Kind::Text) };
                    self.nodes.push(Node::Site { label, wanted: wanted.map(Arc::from), columns, output: Some(output) });
                }
                fields.iter_mut().for_each(|(_, field)| self.add_ids(field, wanted, slots));
            }
        }
    }

    /// The slots that a kernel reads, at any depth, with those of each site's columns that `is_used` picks by place.
    pub fn inputs(&self, is_used: &dyn Fn(usize) -> bool) -> Vec<Slot> {
        let of_node = |node: &Node| match node {
            Node::Site { label, columns, .. } => {
                let used = columns.iter().enumerate().filter(|(place, _)| is_used(*place));
                used.map(|(_, slot)| *slot).chain([*label]).collect()
            }
            Node::List { list, inner, .. } => [inner.inputs(is_used), vec![*list]].concat(),
        };
        self.nodes.iter().flat_map(of_node).collect()
    }

    pub fn outputs(&self) -> Vec<Slot> {
        self.nodes.iter().filter_map(|(Node::Site { output, .. } | Node::List { output, .. })| *output).collect()
    }

    /// How many wanted entities each row has.
    pub fn counts(&self, frame: &Frame) -> Vec<i64> {
        let mut counts = vec![0; frame.len()];
        for node in &self.nodes {
            match node {
                Node::Site { label, wanted, .. } => {
                    let flags = flags(frame.get(*label), wanted.as_deref());
                    counts.iter_mut().zip(flags).for_each(|(count, flag)| *count += i64::from(flag));
                }
                Node::List { list, inner, .. } => {
                    let list = frame.get(*list).list();
                    let of_items = inner.counts(&list.items);
                    list.owners().into_iter().zip(of_items).for_each(|(row, count)| counts[row as usize] += count);
                }
            }
        }
        counts
    }

    /// Numbers each row's entities from its `next`, and gives the columns for [`Sites::outputs`].
    pub fn number(&self, frame: &Frame, next: &mut [i64], visit: Visit) -> Vec<Column> {
        let mut outputs = Vec::new();
        for node in &self.nodes {
            match node {
                Node::Site { label, wanted, columns, .. } => {
                    let mut numbers = vec![0; frame.len()];
                    for ((number, next), flag) in
                        numbers.iter_mut().zip(&mut *next).zip(flags(frame.get(*label), wanted.as_deref()))
                    {
                        *number = if flag == 1 { *next } else { MISSING_INT };
                        *next += i64::from(flag);
                    }
                    outputs.extend(visit(frame, columns, numbers));
                }
                Node::List { list, inner, output } => {
                    let list = frame.get(*list).list();
                    let mut firsts = inner.counts(&list.items);
                    for (first, row) in firsts.iter_mut().zip(list.owners()) {
                        next[row as usize] += std::mem::replace(first, next[row as usize]);
                    }
                    let columns = inner.outputs().into_iter().zip(inner.number(&list.items, &mut firsts, visit));
                    let items =
                        columns.fold(Frame::clone(&list.items), |items, (slot, column)| items.with(slot, column));
                    outputs.extend(output.map(|_| List { offsets: list.offsets, items: Arc::new(items) }.into()));
                }
            }
        }
        outputs
    }
}

pub(super) fn flags(types: &Column, wanted: Wanted) -> Vec<u8> {
    wanted.map_or_else(|| types.presence(), |name| Test::EQUAL.equal_to(&types.texts(), name.as_bytes()))
}

/// What [`Builder::sites`] calls with an entity, in the block that has it.
type Prepare<'a, 'b> = &'a mut dyn FnMut(&mut Builder<'b>, &Shape) -> Result<Vec<Slot>>;

impl<'b> Builder<'b> {
    /// For a kernel that reads the columns which `prepare` makes of each wanted entity, and fills nothing.
    pub(super) fn sites(&mut self, shape: &Shape, wanted: Wanted, prepare: Prepare<'_, 'b>) -> Result<Sites> {
        let mut nodes = Vec::new();
        match shape {
            _ if !has_site(shape, wanted) => {}
            Shape::Leaf(_) => {}
            Shape::Union(members) => {
                members.iter().try_for_each(|member| {
                    self.sites(member, wanted, prepare).map(|sites| nodes.extend(sites.nodes))
                })?;
            }
            Shape::List(list, item) => {
                let mut inner = Sites::default();
                let prepared = self.each(*list, |builder| {
                    inner = builder.sites(item, wanted, prepare)?;
                    let field = |slot| (String::new(), Leaf::computed(slot, Kind::Text).into());
                    Ok(Shape::Entity(inner.nodes.iter().flat_map(Node::slots).map(field).collect()))
                })?;
                nodes.push(Node::List { list: prepared.slots()[0], inner, output: None });
            }
            Shape::Entity(fields) => {
                if let Some(label) = type_of(fields, wanted) {
                    let (columns, wanted) = (prepare(self, shape)?, wanted.map(Arc::from));
                    nodes.push(Node::Site { label: label.slot, wanted, columns, output: None });
                }
                for (_, field) in fields {
                    nodes.extend(self.sites(field, wanted, prepare)?.nodes);
                }
            }
        }
        Ok(Sites { nodes })
    }
}

impl Node {
    /// Those that it reads in its own frame.
    fn slots(&self) -> Vec<Slot> {
        match self {
            Node::Site { label, columns, .. } => [&columns[..], &[*label]].concat(),
            Node::List { list, .. } => vec![*list],
        }
    }
}
