//! `label`: gives entities a `_type` by rules, and an `_id` by their place in the input.

use std::sync::Arc;

use super::sites::{ID, Sites, TYPE, flags, labels_and_ids};
use crate::data::{Column, Kind, Leaf, Range, Repr, Shape, Slot, Texts, quoted_name};
use crate::error::{Error, Result};
use crate::expr::{convert, running};
use crate::lang::ast::{LabelPlace, LabelRule, Name};
use crate::plan::builder::Builder;
use crate::plan::paths::{self, Fields};
use crate::plan::scope::Rows;

/// An `at` rule on its way down to its entity.
#[derive(Clone)]
struct Pending<'a> {
    rule: usize,
    /// What is left of the path.
    names: &'a [Name],
    /// The flags of the rows in which the path began at an entity of the right type, and the depth of their block.
    parent: Option<(Slot, usize)>,
    /// That entity has no other type.
    is_certain: bool,
}

struct Labelling<'a> {
    rules: &'a [LabelRule],
    has_applied: Vec<bool>,
    /// The names of all fields, for suggestions.
    seen: Vec<String>,
}

impl<'a> Labelling<'a> {
    /// The `at` rules whose paths start from an entity of this type, or with `None` from the row.
    fn starting_at(&self, name: Option<&str>) -> impl Iterator<Item = (usize, &'a [Name])> {
        let rules = self.rules;
        rules.iter().enumerate().filter_map(move |(index, rule)| {
            let LabelPlace::At(path) = &rule.place else { return None };
            let (first, rest) = path.names.split_first()?;
            let is_typed = !rest.is_empty() && rules.iter().any(|rule| rule.name.text == first.text);
            let (start, names) = if is_typed { (Some(first.text.as_str()), rest) } else { (None, &path.names[..]) };
            (start == name).then_some((index, names))
        })
    }
}

impl Builder<'_> {
    pub(in crate::plan::steps) fn label(&mut self, rows: &mut Rows, rules: &[LabelRule]) -> Result<()> {
        self.refuse_nested("label")?;
        // An entity that a JSON input has not shown yet would take a number.
        self.needs_all_keys = true;
        let ids: Vec<Slot> = labels_and_ids(&rows.shape).iter().map(|(_, id)| id.slot).collect();
        let mut labelling = Labelling { rules, has_applied: vec![false; rules.len()], seen: Vec::new() };
        let from_row = labelling.starting_at(None);
        let pending: Vec<_> =
            from_row.map(|(rule, names)| Pending { rule, names, parent: None, is_certain: true }).collect();
        rows.shape = self.labelled(&rows.shape, &pending, &mut labelling)?;
        if let Some(unused) = labelling.has_applied.iter().position(|has_applied| !has_applied) {
            return Err(never_applies(&rules[unused], &labelling));
        }

        // All are numbered again, which loses nothing only while each number stands for one occurrence.
        if ids.iter().any(|id| rows.sources.len() > 1 || !self.numbered.contains(id)) {
            return Err(Error::meta("`label` would replace the `_id`s that some entities have already")
                .hint("put all rules in the first `label`, or `rename` the `_id` and `_type` that are there"));
        }

        let sites = Sites::of_ids(&mut rows.shape, None, &mut self.slots);
        self.numbered.extend(labels_and_ids(&rows.shape).iter().map(|(_, id)| id.slot));
        let (inputs, counted) = (sites.inputs(&|_| false), sites.clone());
        let counts = self.compute(&inputs, Repr::Int, move |frame| Ok(counted.counts(frame)));
        let ends = self.scan(None, &[counts], Repr::Int, running::sum_of_ints(counts));
        self.compute_many(&[inputs, vec![counts, ends]].concat(), &sites.outputs(), move |frame| {
            let (counts, ends) = (frame.get(counts).ints(), frame.get(ends).ints());
            let mut next: Vec<i64> = ends.iter().zip(counts.iter()).map(|(end, count)| end - count + 1).collect();
            Ok(sites.number(frame, &mut next, &mut |_, _, numbers| Some(convert::spell(&numbers.into()).into())))
        });
        Ok(())
    }

    /// Two `label`s give the same numbers, so that `pull` would take two entities of a union for one.
    pub(in crate::plan) fn refuse_clashing_labels(&self, sides: [&Shape; 2]) -> Result<()> {
        let [ours, theirs] = sides.map(|side| {
            let types = labels_and_ids(side).into_iter().filter_map(|(label, _)| match &label.kind {
                Kind::Enum(types) => Some(types),
                _ => None,
            });
            types.collect::<Vec<_>>()
        });
        let is_one_step = ours.iter().any(|ours| theirs.iter().any(|theirs| Arc::ptr_eq(ours, theirs)));
        let mut names = ours.iter().flat_map(|types| types.iter());
        match names.find(|name| theirs.iter().any(|types| types.contains(name))).filter(|_| !is_one_step) {
            Some(name) => Err(Error::meta(format!("each side has numbered its {} from 1", quoted_name(name)))
                .hint("`label` after the `union`, or `remove` the `_type` of one side")),
            None => Ok(()),
        }
    }

    /// `shape` with a `_type`, and an `_id` that is still to be filled, in each entity that a rule may apply to.
    fn labelled<'a>(&mut self, shape: &Shape, pending: &[Pending<'a>], labelling: &mut Labelling<'a>) -> Result<Shape> {
        let fields = match shape {
            Shape::List(list, item) if paths::entity(item).is_some() => {
                return self.each(*list, |builder| builder.labelled(item, pending, labelling));
            }
            Shape::Union(members) => {
                let members = members.iter().map(|member| self.labelled(member, pending, labelling));
                return members.collect::<Result<_>>().map(Shape::Union);
            }
            Shape::Entity(fields) => fields,
            Shape::Leaf(_) | Shape::List(..) => return Ok(shape.clone()),
        };
        let (label, mut pending) = (self.type_by_rules(shape, pending, labelling), pending.to_vec());
        let mut labelled = Fields::new();
        if let Some(label @ Leaf { kind: Kind::Enum(types), slot, .. }) = &label {
            if let Some((name, _)) = fields.iter().find(|(name, _)| name == TYPE || name == ID) {
                let error = Error::meta(format!("an entity that would be labelled {} has `{name}` already", types[0]));
                return Err(error.hint("`rename` that field first; all rules go in one `label`, with commas between"));
            }
            for name in types.iter() {
                let parent = Some((self.has_label(*slot, name), self.depth()));
                let starting = labelling.starting_at(Some(name));
                pending.extend(starting.map(|(rule, names)| Pending {
                    rule,
                    names,
                    parent,
                    is_certain: types.len() == 1,
                }));
            }
            labelled.extend([TYPE, ID].map(|name| (name.to_owned(), label.clone().into())));
        }
        for (name, field) in fields {
            let going_on = |pending: &Pending<'a>| {
                let (_, names) = pending.names.split_first().filter(|(first, _)| first.text == *name)?;
                Some(Pending { names, ..pending.clone() })
            };
            labelling.seen.push(name.clone());
            let pending: Vec<Pending> = pending.iter().filter_map(going_on).collect();
            labelled.push((name.clone(), self.labelled(field, &pending, labelling)?));
        }
        Ok(Shape::Entity(labelled))
    }

    /// The type that the first rule to hold gives. It is optional unless each entity that `pull` meets here has one.
    fn type_by_rules(&mut self, entity: &Shape, pending: &[Pending], labelling: &mut Labelling) -> Option<Leaf> {
        let (mut choices, mut is_certain) = (Vec::new(), false);
        for (index, rule) in labelling.rules.iter().enumerate() {
            let before = choices.len();
            if let LabelPlace::Having(paths) = &rule.place
                && let Ok(locations) = paths.iter().map(|path| paths::locate(entity, path)).collect::<Result<Vec<_>>>()
            {
                let flags = locations.iter().map(|location| self.presence(&paths::project(entity, location)));
                choices.push((rule.name.text.as_str(), flags.collect()));
            }
            for arrived in pending.iter().filter(|pending| pending.rule == index && pending.names.is_empty()) {
                let mut flags = vec![self.presence(entity)];
                if let Some((flag, depth)) = arrived.parent {
                    flags.extend(self.bring_in(&Leaf::computed(flag, Kind::Bool).into(), depth).slots());
                }
                choices.push((rule.name.text.as_str(), flags));
                is_certain |= arrived.is_certain;
            }
            labelling.has_applied[index] |= choices.len() > before;
        }
        let mut types: Vec<String> = Vec::new();
        for (name, _) in &choices {
            types.extend((!types.iter().any(|known| known == name)).then(|| (*name).to_owned()));
        }
        let names: Texts = choices.iter().map(|(name, _)| Some(name.as_bytes())).chain([Some(&[0; 32][..])]).collect();
        let conditions: Vec<Vec<Slot>> = choices.into_iter().map(|(_, flags)| flags).collect();
        let slot = (!conditions.is_empty()).then(|| {
            self.compute(&conditions.concat(), Repr::Text, move |frame| {
                let mut ranges = vec![Range::MISSING; frame.len()];
                for (flags, &name) in conditions.iter().zip(names.ranges.iter()).rev() {
                    let flags: Vec<_> = flags.iter().map(|&flag| frame.get(flag).bools()).collect();
                    for (row, range) in ranges.iter_mut().enumerate() {
                        *range = if flags.iter().all(|flags| flags[row] == 1) { name } else { *range };
                    }
                }
                Ok(Column::from(names.with_ranges(ranges)))
            })
        })?;
        Some(Leaf { optional: !is_certain, ..Leaf::computed(slot, Kind::Enum(types.into())) })
    }

    pub(super) fn has_label(&mut self, label: Slot, name: &str) -> Slot {
        let name = name.to_owned();
        self.compute(&[label], Repr::Bool, move |frame| Ok(flags(frame.get(label), Some(&name))))
    }
}

fn never_applies(rule: &LabelRule, labelling: &Labelling) -> Error {
    let (problem, paths) = match &rule.place {
        LabelPlace::Having(paths) => ("no entity has", &paths[..]),
        LabelPlace::At(path) => ("there is no entity at", std::slice::from_ref(path)),
    };
    let written: Vec<String> =
        paths.iter().map(|path| format!("`{}`", paths::dotted(&path.names).escape_debug())).collect();
    let error =
        Error::meta(format!("{problem} {}, so nothing is a {}", written.join(" and "), quoted_name(&rule.name.text)));
    let known = || labelling.seen.iter().chain(labelling.rules.iter().map(|rule| &rule.name.text)).map(String::as_str);
    match paths.iter().flat_map(|path| &path.names).find(|name| !known().any(|known| known == name.text)) {
        Some(unknown) => error.suggesting(&unknown.text, known()).at(unknown.span),
        None => error.at(rule.name.span),
    }
    .unknown_field()
}
