//! A shape laid out for decoding: where each kind of value goes at each path.

use super::super::Wanted;
use super::tokens::UsualKey;
use super::tree::{Fixed, Keys, Node, Object};
use crate::data::{Kind, Shape, Slot, SlotSet};

/// Where one kind of value goes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Target {
    /// The type has no such kind.
    #[default]
    None,
    Dead,
    Column(u32),
}

/// One path. Steps and columns are known by their numbers.
#[derive(Default)]
pub(super) struct Step {
    pub int: Target,
    /// Also ints, unless they have their own.
    pub float: Target,
    pub boolean: Target,
    /// For strings of any text, and before that for strings of some other kind.
    pub text: Target,
    pub spelled: Vec<(Kind, Target)>,
    /// For any value, as its JSON text.
    pub raw: Target,
    pub entity: Option<Entity>,
    /// The list's own column, and the step of its items.
    pub list: Option<(Target, usize)>,
    pub is_declared: bool,
    pub parent: usize,
    /// `None` for a list's item.
    pub name: Option<String>,
}

#[derive(Default)]
pub(super) struct Entity {
    pub keys: Keys,
    pub usual_keys: Vec<Option<UsualKey>>,
    pub steps: Vec<usize>,
}

pub(super) struct Output {
    pub slot: Slot,
    /// The columns of a list's items.
    pub items: Option<Vec<usize>>,
}

pub(super) struct Plan {
    /// The first is the record.
    pub steps: Vec<Step>,
    pub columns: Vec<Output>,
    /// The columns of the frame itself.
    pub top: Vec<usize>,
}

impl Plan {
    pub fn new(wanted: &Wanted, root: &Object, has_schema: bool) -> Plan {
        let steps = vec![Step { is_declared: has_schema, ..Step::default() }];
        let (mut plan, mut top) = (Plan { steps, columns: Vec::new(), top: Vec::new() }, Vec::new());
        plan.add_entity(0, wanted.fields, Some(root), wanted.live, &mut top);
        Plan { top, ..plan }
    }

    /// The names that lead to a step.
    pub fn path(&self, step: usize) -> Vec<&str> {
        let steps = std::iter::successors(Some(step), |&step| (step > 0).then(|| self.steps[step].parent));
        let mut names: Vec<&str> = steps.filter_map(|step| self.steps[step].name.as_deref()).collect();
        names.reverse();
        names
    }

    fn add_entity(
        &mut self,
        step: usize,
        fields: &[(String, Shape)],
        object: Option<&Object>,
        live: &SlotSet,
        frame: &mut Vec<usize>,
    ) {
        let mut entity = Entity::default();
        for (name, shape) in fields {
            let node = object.and_then(|object| object.field(name));
            let field = self.add_step(step, Some(name), node);
            self.fill(field, shape, node, live, frame);
            entity.keys.push(name);
            entity.usual_keys.push(UsualKey::new(name));
            entity.steps.push(field);
        }
        self.steps[step].entity = Some(entity);
    }

    fn add_step(&mut self, parent: usize, name: Option<&String>, node: Option<&Node>) -> usize {
        // Below a declared node the tree has no others.
        let is_declared = node.is_none_or(|node| matches!(node.fixed, Some(Fixed::Declared(_))));
        self.steps.push(Step { is_declared, parent, name: name.cloned(), ..Step::default() });
        self.steps.len() - 1
    }

    fn add_column(&mut self, slot: Slot, items: Option<Vec<usize>>, is_live: bool, frame: &mut Vec<usize>) -> Target {
        if !is_live {
            return Target::Dead;
        }
        frame.push(self.columns.len());
        self.columns.push(Output { slot, items });
        Target::Column(self.columns.len() as u32 - 1)
    }

    fn fill(&mut self, step: usize, shape: &Shape, node: Option<&Node>, live: &SlotSet, frame: &mut Vec<usize>) {
        match shape {
            Shape::Entity(fields) => {
                self.add_entity(step, fields, node.and_then(|node| node.object.as_deref()), live, frame);
            }
            Shape::Union(members) => members.iter().for_each(|member| self.fill(step, member, node, live, frame)),
            Shape::List(slot, shape) => {
                let (node, mut items) = (node.and_then(|node| node.item.as_deref()), Vec::new());
                let item = self.add_step(step, None, node);
                self.fill(item, shape, node, live, &mut items);
                let is_live = live.contains(*slot) || !items.is_empty();
                self.steps[step].list = Some((self.add_column(*slot, Some(items), is_live, frame), item));
            }
            Shape::Leaf(leaf) => {
                let target = self.add_column(leaf.slot, None, live.contains(leaf.slot), frame);
                let step = &mut self.steps[step];
                match &leaf.kind {
                    Kind::Unknown => {}
                    Kind::Int => step.int = target,
                    Kind::Float => step.float = target,
                    Kind::Bool => step.boolean = target,
                    Kind::Text => step.text = target,
                    Kind::Json => step.raw = target,
                    kind => step.spelled.push((kind.clone(), target)),
                }
            }
        }
    }
}
