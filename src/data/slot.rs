//! Slots: the numbers by which a plan knows its columns. Each is filled in one place and never changed.

use std::collections::HashMap;

use arrow_schema::DataType;

use super::types::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Slot(u32);

/// How a slot's column is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Repr {
    Text,
    /// Text that is never empty, from a table with this separator.
    Cell(u8),
    Int,
    Float,
    Bool,
    /// A list whose items have these slots.
    List(Vec<Slot>),
}

impl Repr {
    /// How computed values of `kind` are stored.
    pub fn native(kind: &Kind) -> Repr {
        match kind {
            Kind::Int => Repr::Int,
            Kind::Float => Repr::Float,
            Kind::Bool => Repr::Bool,
            _ => Repr::Text,
        }
    }
}

/// Every slot of one plan.
#[derive(Debug, Clone, Default)]
pub(crate) struct Slots {
    reprs: Vec<Repr>,
    /// For the values of a typed source, their kind and the type that they had there, to be written with it again.
    stored_types: HashMap<Slot, (Kind, DataType)>,
}

impl Slots {
    pub fn add(&mut self, repr: Repr) -> Slot {
        self.reprs.push(repr);
        Slot(self.reprs.len() as u32 - 1)
    }

    pub fn set_stored_type(&mut self, slot: Slot, kind: Kind, of: DataType) {
        self.stored_types.insert(slot, (kind, of));
    }

    /// `None` if the values are taken as another kind by now.
    pub fn stored_type(&self, slot: Slot, kind: &Kind) -> Option<&DataType> {
        self.stored_types.get(&slot).filter(|(known, _)| known == kind).map(|(_, of)| of)
    }

    /// A new slot for values that are taken from `slot`.
    pub fn add_like(&mut self, slot: Slot) -> Slot {
        let added = self.add(self.repr(slot).clone());
        self.stored_types.extend(self.stored_types.get(&slot).cloned().map(|stored| (added, stored)));
        added
    }

    pub fn repr(&self, slot: Slot) -> &Repr {
        &self.reprs[slot.0 as usize]
    }

    /// The slots of a list's items; none for any other slot.
    pub fn items(&self, slot: Slot) -> &[Slot] {
        if let Repr::List(items) = self.repr(slot) { items } else { &[] }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SlotSet(Vec<u64>);

impl SlotSet {
    pub fn contains(&self, slot: Slot) -> bool {
        self.0.get(slot.0 as usize / 64).is_some_and(|word| word >> (slot.0 % 64) & 1 == 1)
    }

    pub fn insert(&mut self, slot: Slot) {
        let word = slot.0 as usize / 64;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (slot.0 % 64);
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        (0..self.0.len() as u32 * 64).map(Slot).filter(|&slot| self.contains(slot))
    }
}

impl Extend<Slot> for SlotSet {
    fn extend<I: IntoIterator<Item = Slot>>(&mut self, slots: I) {
        slots.into_iter().for_each(|slot| self.insert(slot));
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut set = SlotSet::default();
        set.extend(slots);
        set
    }
}
