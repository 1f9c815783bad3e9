//! The keys of wide steps: what they select, and their binary form.

use super::builder::Builder;
use super::coerce::Term;
use super::op::{Grouping, Keyed, Op, Sort, SpelledAlike};
use super::paths::{self, Location};
use super::scope::Scope;
use crate::data::{Form, Kind, Layout, Leaf, Repr, Shape, Slot, SlotSet};
use crate::error::{Error, Result};
use crate::lang::ast::{self, KeyItem};
use crate::sort::key::{self, KeyCell, Order};

/// One of a step's KEYS.
pub(super) struct Key {
    /// Where it goes in the result.
    pub names: Vec<String>,
    pub term: Term,
    /// The field that it is, unless it is computed or reached through a list.
    pub field: Option<Location>,
}

impl Key {
    pub fn spelled_alike(&self) -> SpelledAlike {
        // Two spellings of a guessed value stop the run.
        let Some(leaf) = self.term.shape.leaf().filter(|leaf| leaf.is_guessed() || !has_spellings(leaf)) else {
            return SpelledAlike::Nowhere;
        };
        let has_markers = leaf.style().is_some_and(|style| !leaf.kind.is_text() || !style.missing.is_empty());
        let may_be_padded = leaf.kind == Kind::Int && leaf.form != Form::Native;
        if has_markers || may_be_padded { SpelledAlike::InJson } else { SpelledAlike::Everywhere }
    }
}

/// Whether equal values of this leaf can be spelled differently.
fn has_spellings(leaf: &Leaf) -> bool {
    leaf.form != Form::Native && matches!(leaf.kind, Kind::Float | Kind::Bool | Kind::Datetime | Kind::Time)
}

/// The plain ones among `keys`, by which a message can point at a row.
pub(super) fn shown(keys: &[Key]) -> Vec<(String, Slot)> {
    keys.iter().filter_map(|key| Some((key.names.join("."), key.term.shape.leaf()?.slot))).collect()
}

/// The keys as an entity, in which a nested one keeps its path.
pub(super) fn key_entity(keys: &[Key]) -> Result<Shape> {
    fn insert(fields: &mut paths::Fields, names: &[String], key: &Key) -> Result<()> {
        let [name, rest @ ..] = names else { return Ok(()) };
        if !rest.is_empty() && !fields.iter().any(|(known, _)| known == name) {
            fields.push((name.clone(), Shape::Entity(Vec::new())));
        }
        match fields.iter_mut().find(|(known, _)| known == name) {
            Some((_, Shape::Entity(inner))) if !rest.is_empty() => return insert(inner, rest, key),
            Some(_) => {
                return Err(Error::meta(format!("two keys are called `{}`", name.escape_debug())).at(key.term.span));
            }
            None => fields.push((name.clone(), key.term.shape.clone())),
        }
        Ok(())
    }
    let mut fields = Vec::new();
    keys.iter().try_for_each(|key| insert(&mut fields, &key.names, key))?;
    Ok(Shape::Entity(fields))
}

impl Builder<'_> {
    pub fn keys(&mut self, keys: Option<&ast::Keys>, scope: &Scope) -> Result<Vec<Key>> {
        let Some(keys) = keys else { return Ok(Vec::new()) };
        let mut resolved = Vec::new();
        for items in
            keys.items.chunk_by(|left, right| matches!((left, right), (KeyItem::Selected(_), KeyItem::Selected(_))))
        {
            let mut selected = Vec::new();
            for item in items {
                match item {
                    KeyItem::Selected(item) => selected.extend(self.select_item(item, scope)?),
                    KeyItem::Computed { name, value } => {
                        resolved.push(Key {
                            names: vec![name.text.clone()],
                            term: self.term(value, scope)?,
                            field: None,
                        });
                    }
                }
            }
            for field in self.narrow(selected, keys, scope)? {
                let (shape, _) = scope.at(&field.location);
                let is_direct = shape == *paths::field(&scope.row.shape, &field.location);
                let term = Term::new(shape, field.label(), field.span);
                let names = field.rename.map_or(field.names, |name| vec![name.text]);
                resolved.push(Key { names, term, field: is_direct.then_some(field.location) });
            }
        }
        Ok(resolved)
    }

    /// The binary key of `parts`. If `needs_all`, it is missing where one of them is.
    pub fn key_of(&mut self, parts: &[(Shape, Order)], needs_all: bool) -> Result<Slot> {
        let parts =
            parts.iter().map(|(shape, order)| Ok((self.cleaned_shape(shape)?, *order))).collect::<Result<Vec<_>>>()?;
        let inputs: Vec<Slot> = parts.iter().flat_map(|(shape, _)| shape.all_slots()).collect();
        Ok(self.compute(&inputs, Repr::Text, move |frame| Ok(key::encode(&parts, frame, needs_all))))
    }

    pub fn key_unless_missing(&mut self, shape: &Shape, order: Order) -> Result<Slot> {
        self.key_of(&[(shape.clone(), order)], true)
    }

    pub fn key_of_keys(&mut self, keys: &[Key], order: Order) -> Result<Slot> {
        self.key_of(&keys.iter().map(|key| (key.term.shape.clone(), order)).collect::<Vec<_>>(), false)
    }

    /// A key in no useful order, which is quicker to make and to sort. `None` unless `keys` are table cells that suit it.
    pub fn key_of_cells(&mut self, keys: &[Key]) -> Option<Slot> {
        let separator =
            |leaf: &Leaf| if let Repr::Cell(byte) = self.slots.repr(leaf.slot) { Some(*byte) } else { None };
        let suits = |leaf: &&Leaf| separator(leaf).is_some() && !has_spellings(leaf);
        let mut leaves: Vec<&Leaf> =
            keys.iter().map(|key| key.term.shape.leaf().filter(suits)).collect::<Option<_>>()?;
        // As they lie in the table.
        leaves.sort_by_key(|leaf| leaf.slot);
        let separator = separator(leaves.first()?)?;
        let cell =
            |leaf: &Leaf| KeyCell { read: leaf.slot, cleaned: self.cleaned(leaf).slot, is_int: leaf.kind == Kind::Int };
        let cells: Vec<KeyCell> = leaves.into_iter().map(cell).collect();
        let inputs: Vec<Slot> = cells.iter().flat_map(|cell| [cell.read, cell.cleaned]).collect();
        Some(self.compute(&inputs, Repr::Text, move |frame| Ok(key::encode_cells(&cells, separator, frame))))
    }

    pub fn keyed(&self, step: &'static str, key: Slot, keys: &[Key]) -> Keyed {
        let shown = shown(keys);
        Keyed { step, span: self.span, key, shown, position: None, keep: SlotSet::default(), layout: Layout::default() }
    }

    /// Groups by `keys`, which stay in their slots.
    pub fn grouping(&mut self, step: &'static str, keys: &[Key], order: Order) -> Result<Grouping> {
        let key = self.key_of_keys(keys, order)?;
        let mut spellings = Vec::new();
        for key in keys {
            if let Some(leaf) = key.term.shape.leaf().filter(|leaf| leaf.is_guessed() && has_spellings(leaf)) {
                spellings.push((key.names.join("."), self.cleaned(leaf).slot));
            }
        }
        let firsts = Some(keys.iter().flat_map(|key| key.term.shape.slots()).collect());
        Ok(Grouping {
            keyed: self.keyed(step, key, keys),
            firsts,
            passed: SlotSet::default(),
            spellings,
            has_keys: !keys.is_empty(),
            is_adjacent: self.is_sorted_by(keys.iter()),
        })
    }

    /// Whether the rows are known to be in the order of `keys`, of which there is one at least.
    pub fn is_sorted_by<'k>(&self, mut keys: impl ExactSizeIterator<Item = &'k Key>) -> bool {
        let mut sorted = self.blocks[self.depth()].sorted.iter();
        let is_same =
            |key: &Leaf, known: &Leaf| (key.slot, &key.kind, &key.form) == (known.slot, &known.kind, &known.form);
        keys.len() > 0
            && keys.all(|key| key.term.shape.leaf().zip(sorted.next()).is_some_and(|(key, known)| is_same(key, known)))
    }

    pub fn row_id(&mut self) -> Slot {
        let slot = self.slots.add(Repr::Int);
        self.emit(Op::RowId(slot));
        slot
    }

    /// Sorts the rows of the current block by a binary key.
    pub fn sort_by(&mut self, step: &'static str, key: Slot, shown: &[Key]) {
        self.emit(Op::Sort(Sort { keyed: self.keyed(step, key, shown), restores: None, limit: None }));
    }

    /// Puts the rows back in the order in which they got `row_id`.
    pub fn restore(&mut self, step: &'static str, row_id: Slot, shown: &[Key]) -> Result<()> {
        let key = self.key_of(&[(Leaf::computed(row_id, Kind::Int).into(), Order::default())], false)?;
        self.emit(Op::Sort(Sort { keyed: self.keyed(step, key, shown), restores: Some(row_id), limit: None }));
        Ok(())
    }
}
