//! `split`: text to lists and entities of parts.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use foldhash::fast::RandomState;

use super::editing::BareKeys;
use crate::data::{Column, Form, Kind, Leaf, Repr, Shape, Slot};
use crate::error::{Result, shown};
use crate::expr::split::{self, BARE_KEY, Pairs, Separator};
use crate::lang::ast::{self, Name, Selection};
use crate::plan::Reliance;
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::paths;
use crate::plan::scope::Rows;
use crate::plan::select::compile_regex;

/// What follows the selection.
pub(super) struct Split<'a> {
    pub by: &'a ast::Separator,
    pub then: Option<&'a ast::Separator>,
    pub pairs: Option<&'a ast::Separator>,
    pub into: &'a [Name],
}

/// A key of `split … pairs`, and the ways in which it may be written.
struct Key {
    name: String,
    has_value: bool,
    is_bare: bool,
}

/// The bits of a key's tally. One that is never looked for, since nothing reads it, is not worth a note.
const SOUGHT: u64 = 1;
const SEEN: u64 = 2;

fn part(slot: Slot) -> Leaf {
    Leaf { slot, kind: Kind::Text, form: Form::Part, optional: true, tag: None }
}

impl Builder<'_> {
    pub(super) fn split(&mut self, rows: &mut Rows, fields: &Selection, split: &Split) -> Result<()> {
        let scope = self.scope(rows);
        let (fields, by) = (self.select(fields, &scope)?, self.separator(split.by)?);
        let then = split.then.map(|then| self.separator(then)).transpose()?;
        let inside = split.pairs.map(|pairs| self.separator(pairs)).transpose()?;
        let names: Vec<_> = split.into.iter().map(|name| (name.text.clone(), Shape::Entity(Vec::new()))).collect();
        paths::check_unique(&names, self.span)?;
        self.edit_values(&mut rows.shape, &fields, &scope, BareKeys::Spelled, &mut |builder, _, term, _| {
            let innermost = |builder: &mut Self, texts: Slot, separator: &Separator| match &inside {
                Some(inside) => builder.pairs(
                    texts,
                    Pairs { between: separator.clone(), inside: inside.clone() },
                    split.into,
                    &term.label,
                ),
                None if split.into.is_empty() => Ok(builder.parts(texts, separator)),
                None => Ok(builder.named_parts(texts, separator, split.into)),
            };
            let texts = builder.texts_to_split(term)?;
            let Some(then) = &then else { return innermost(builder, texts, &by) };
            let slots = builder.parts(texts, &by).all_slots();
            builder.each(slots[0], |builder| innermost(builder, slots[1], then))
        })
    }

    pub(super) fn separator(&mut self, separator: &ast::Separator) -> Result<Separator> {
        Ok(match separator {
            ast::Separator::Text(text) => Separator::Text(self.constant_text(text)?.into_bytes()),
            ast::Separator::Regex(regex) => Separator::Regex(compile_regex(&regex.text, regex.span)?),
        })
    }

    /// Like [`Builder::as_text`], but a marker that is missing in its column has no parts.
    pub(super) fn texts_to_split(&mut self, term: &Term) -> Result<Slot> {
        match term.shape.leaf().filter(|leaf| leaf.is_inferred() && !leaf.kind.is_text()) {
            Some(leaf) => {
                self.rely_on(leaf, Reliance::Markers);
                // As a float, a decimal comma would become a point.
                Ok(self.cleaned_as(leaf, Kind::Int).slot)
            }
            None => self.as_text(term),
        }
    }

    /// The list of the parts of each of `texts`.
    pub(super) fn parts(&mut self, texts: Slot, separator: &Separator) -> Shape {
        let (item, separator) = (self.slots.add(Repr::Text), separator.clone());
        let list = self.compute(&[texts], Repr::List(vec![item]), move |frame| {
            Ok(split::split(&frame.get(texts).texts(), &separator, item))
        });
        Shape::List(list, Box::new(part(item).into()))
    }

    fn named_parts(&mut self, texts: Slot, separator: &Separator, names: &[Name]) -> Shape {
        let entity = Shape::Entity(
            names.iter().map(|name| (name.text.clone(), part(self.slots.add(Repr::Text)).into())).collect(),
        );
        let (separator, count) = (separator.clone(), names.len());
        self.compute_many(&[texts], &entity.slots(), move |frame| {
            Ok(split::split_into(&frame.get(texts).texts(), &separator, count).into_iter().map(Column::from).collect())
        });
        entity
    }

    fn pairs(&mut self, texts: Slot, pairs: Pairs, names: &[Name], label: &str) -> Result<Shape> {
        let keys = match names {
            [] => self.discover_keys(texts, &pairs)?,
            _ => names.iter().map(|name| Key { name: name.text.clone(), has_value: true, is_bare: true }).collect(),
        };
        let tallies: Vec<_> = (names.iter())
            .map(|name| format!("{label} never has the key {}", shown(name.text.as_bytes())))
            .map(|note| self.tally(move |bits| (bits == SOUGHT).then(|| note.clone())))
            .collect();
        let (mut fields, mut outputs) = (Vec::new(), Vec::new());
        for Key { name, has_value, is_bare } in keys {
            let value = part(self.slots.add(Repr::Text));
            let flag = Leaf { optional: true, ..Leaf::computed(self.slots.add(Repr::Bool), Kind::Bool) };
            outputs.extend([value.slot, flag.slot]);
            fields.push((
                name,
                match (has_value, is_bare) {
                    (true, true) => Shape::Union(vec![value.into(), flag.into()]),
                    (true, false) => value.into(),
                    (false, _) => flag.into(),
                },
            ));
        }
        let wanted: HashMap<_, _, RandomState> =
            fields.iter().map(|(name, _)| name.clone().into_bytes()).zip(0..).collect();
        let label = label.to_owned();
        self.compute_many(&[texts], &outputs, move |frame| {
            let columns = pairs.columns(&frame.get(texts).texts(), &wanted, &label)?;
            for (tally, key) in tallies.iter().zip(&columns) {
                tally.fetch_or(if key.is_seen { SEEN } else { SOUGHT }, Ordering::Relaxed);
            }
            Ok(columns.into_iter().flat_map(|key| [key.values.into(), key.is_bare.into()]).collect())
        });
        Ok(Shape::Entity(fields))
    }

    fn discover_keys(&mut self, texts: Slot, pairs: &Pairs) -> Result<Vec<Key>> {
        let (item, pairs) = (self.slots.add(Repr::Text), pairs.clone());
        let list = self
            .compute(&[texts], Repr::List(vec![item]), move |frame| Ok(pairs.keys(&frame.get(texts).texts(), item)));
        let (_, found) = self.in_block(Some(list), |builder| builder.discover(item))?;
        let (mut keys, mut places) = (Vec::new(), HashMap::new());
        for (mark, name) in found.iter().filter_map(|key| key.split_at_checked(1)) {
            let place = *places.entry(name).or_insert(keys.len());
            keys.extend((place == keys.len()).then(|| Key { name: name.to_owned(), has_value: false, is_bare: false }));
            let key = &mut keys[place];
            *if mark.as_bytes() == [BARE_KEY] { &mut key.is_bare } else { &mut key.has_value } = true;
        }
        Ok(keys)
    }

    /// A key of `split … pairs` as a part, which reads `true` where the key stood alone.
    pub(in crate::plan) fn spelled_key(&mut self, term: &Term) -> Result<Term> {
        let tag = term.keyed_part().and_then(|leaf| leaf.tag.clone());
        Ok(term.with_shape(Leaf { tag, ..part(self.as_spelling(term)?) }))
    }
}
