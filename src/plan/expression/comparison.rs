//! Which values can be compared, and as what.

use crate::data::{Form, Kind, Leaf, Repr, Shape, Slot};
use crate::error::{Error, Result, Signal};
use crate::expr::Faults;
use crate::expr::compare::Test;
use crate::plan::Reliance;
use crate::plan::builder::Builder;
use crate::plan::coerce::{Term, is_textual};
use crate::sort::key::Order;

/// Text that may be read as a number: a table cell or a part, but not JSON's or declared text.
fn is_loose_text(leaf: &Leaf) -> bool {
    leaf.kind.is_text() && (leaf.is_inferred() || leaf.form == Form::Part)
}

fn is_moment(leaf: &Leaf) -> bool {
    matches!(leaf.kind, Kind::Date | Kind::Datetime)
}

impl Builder<'_> {
    pub(in crate::plan) fn compare(&mut self, test: Test, left: &Term, right: &Term) -> Result<Slot> {
        self.check_tags(left, right)?;
        let refusal = || {
            let (list, other) = if left.shape.item().is_some() { (left, right) } else { (right, left) };
            if list.shape.item().is_some() && other.shape.item().is_none() {
                return list.mismatch("a plain value");
            }
            let (left_type, right_type) = (left.shape.to_type(), right.shape.to_type());
            let message =
                format!("{} is {left_type} and {} is {right_type}, which cannot be compared", left.label, right.label);
            let has_date = [left, right].iter().any(|term| term.shape.leaf().is_some_and(is_moment));
            Error::meta(message).with_signal(Signal::Incomparable).hint(if has_date {
                "write a date in quotes, as \"2021-02-03\", or take its `year(…)`"
            } else {
                "convert one of them, as with `text(…)`, `int(…)` or `float(…)`"
            })
        };
        match (&left.shape, &right.shape) {
            (Shape::Leaf(left_leaf), Shape::Leaf(right_leaf)) => {
                self.compare_leaves(test, [left, right], [left_leaf, right_leaf])?.ok_or_else(refusal)
            }
            (Shape::Union(_), Shape::Leaf(_) | Shape::Union(_)) | (Shape::Leaf(_), Shape::Union(_)) => {
                self.compare_members(test, left, right).ok_or_else(refusal)
            }
            (Shape::List(..), Shape::List(..)) | (Shape::Entity(_), Shape::Entity(_)) => {
                let common = self.common_shape(&[&left.shape, &right.shape]);
                let mut keys = Vec::new();
                for term in [left, right] {
                    let shape = self.conformed(&term.shape, &common)?;
                    keys.push(self.key_unless_missing(&shape, Order::default())?);
                }
                Ok(self.compare_bytes(test, keys[0], keys[1]))
            }
            _ => Err(refusal()),
        }
    }

    /// A union is compared by whichever of its members can be. In other rows it counts as missing.
    fn compare_members(&mut self, test: Test, left: &Term, right: &Term) -> Option<Slot> {
        let members = |term: &Term| match &term.shape {
            Shape::Union(members) => members.iter().map(|member| term.with_shape(member.clone())).collect(),
            _ => vec![term.clone()],
        };
        let (positive, mut found) = (if test.is_equality() { Test::EQUAL } else { test }, None);
        for left in members(left) {
            for right in members(right) {
                if let Ok(flag) = self.compare(positive, &left, &right) {
                    found = Some(found.map_or(flag, |found| self.either(found, flag)));
                }
            }
        }
        found.map(|found| if positive == test { found } else { self.unless(found) })
    }

    fn compare_leaves(&mut self, test: Test, terms: [&Term; 2], leaves: [&Leaf; 2]) -> Result<Option<Slot>> {
        let either = |is: &dyn Fn(&Leaf) -> bool| leaves.into_iter().any(is);
        let both = |is: &dyn Fn(&Leaf) -> bool| leaves.into_iter().all(is);
        let is_unknown = |leaf: &Leaf| leaf.kind == Kind::Unknown;
        let is_bound_text = |leaf: &Leaf| leaf.kind.is_text() && !is_loose_text(leaf);
        // Two cells are compared as what they are, and one cell as what the other side is.
        if both(&Leaf::is_inferred) && terms.iter().all(|term| term.constant.is_none()) {
            leaves.iter().for_each(|leaf| self.rely_on(leaf, Reliance::Kind));
        }
        let kind = if either(&is_moment) && both(&|leaf| is_moment(leaf) || is_textual(leaf) && !leaf.kind.is_number())
        {
            Kind::Datetime
        } else if either(&is_bound_text) {
            Kind::Text
        } else if either(&|leaf| leaf.kind.is_number()) {
            Kind::Float
        } else if both(&|leaf| leaf.kind == leaves[0].kind || leaf.kind == leaves[1].kind && either(&is_unknown)) {
            leaves.iter().map(|leaf| leaf.kind.clone()).find(|kind| *kind != Kind::Unknown).unwrap_or(Kind::Float)
        } else if either(&|leaf| leaf.kind == Kind::Bool && !leaf.is_inferred()) {
            Kind::Bool
        } else {
            Kind::Text
        };
        let fits = |leaf: &Leaf| match kind {
            Kind::Datetime => true,
            Kind::Float => leaf.kind.is_number() || is_unknown(leaf) || is_loose_text(leaf),
            Kind::Bool => leaf.kind == Kind::Bool || is_unknown(leaf) || is_loose_text(leaf),
            _ => {
                is_textual(leaf)
                    || leaf.kind == kind
                    || (leaf.kind == Kind::Time && terms.iter().any(|term| term.constant.is_some()))
            }
        };
        if !both(&fits) {
            return Ok(None);
        }
        // A cell that is no number is simply not equal to one.
        let faults = if test.is_equality() { Faults::BecomeMissing } else { self.faults };
        Ok(Some(match kind {
            Kind::Float => self.compare_numbers(test, terms, leaves, faults),
            Kind::Text | Kind::Enum(_) if test.is_equality() => self.compare_texts(test, terms, leaves)?,
            _ => {
                let mut keys = Vec::new();
                for (term, leaf) in terms.into_iter().zip(leaves) {
                    let leaf = self.read_as(term, leaf, &kind, faults)?;
                    keys.push(self.key_unless_missing(&leaf.into(), Order::default())?);
                }
                self.compare_bytes(test, keys[0], keys[1])
            }
        }))
    }

    /// A leaf of `kind` that is no table cell.
    fn read_as(&mut self, term: &Term, leaf: &Leaf, kind: &Kind, faults: Faults) -> Result<Leaf> {
        let outer = std::mem::replace(&mut self.faults, faults);
        let read = match kind {
            Kind::Bool => Ok(Leaf::computed(self.bools_of(leaf, term), Kind::Bool)),
            Kind::Datetime => self.moments_of(leaf, term),
            _ => Ok(self.cleaned_as(leaf, kind.clone())),
        };
        self.faults = outer;
        read
    }

    /// Dates and datetimes, and text that spells them as ISO 8601 does.
    fn moments_of(&mut self, leaf: &Leaf, term: &Term) -> Result<Leaf> {
        use crate::data::time::Moment;
        if term.constant.as_ref().is_some_and(|text| Moment::parse(text.as_bytes()).is_none())
            && self.faults == Faults::Stop
        {
            return Err(term.mismatch("a date such as \"2021-02-03\""));
        }
        let (slot, label, faults) = (self.cleaned_as(leaf, Kind::Datetime).slot, term.label.clone(), self.faults);
        let slot = self.compute(&[slot], Repr::Text, move |frame| {
            let texts = frame.get(slot).texts();
            let ranges = crate::expr::try_each(texts.len(), |row| match texts.get(row) {
                Some(text) if Moment::parse(text).is_none() => faults.raise(row, crate::data::Range::MISSING, || {
                    format!(
                        "{label} is {}, which is no ISO 8601 date; `date(…)` reads others",
                        crate::error::shown(text)
                    )
                }),
                _ => Ok(texts.ranges[row]),
            })?;
            Ok(texts.with_ranges(ranges))
        });
        Ok(Leaf::computed(slot, Kind::Datetime))
    }

    fn compare_numbers(&mut self, test: Test, terms: [&Term; 2], leaves: [&Leaf; 2], faults: Faults) -> Slot {
        if leaves.iter().all(|leaf| leaf.kind == Kind::Int && !leaf.is_inferred()) {
            let [left, right] = [0, 1].map(|side| self.ints_of(leaves[side], terms[side]));
            return self.compute(&[left, right], Repr::Bool, move |frame| {
                Ok(test.ints(&frame.get(left).ints(), &frame.get(right).ints()))
            });
        }
        let floats = [0, 1].map(|side| self.floats_of(leaves[side], terms[side], faults, false));
        let exact = leaves.map(|leaf| self.number_spellings(leaf));
        self.compute(&[floats, exact].concat(), Repr::Bool, move |frame| {
            let [left, right] = floats.map(|slot| frame.get(slot).floats());
            Ok(test.numbers([&left, &right], exact.map(|slot| frame.get(slot))))
        })
    }

    fn compare_texts(&mut self, test: Test, terms: [&Term; 2], leaves: [&Leaf; 2]) -> Result<Slot> {
        let slots = leaves.map(|leaf| self.cleaned_as(leaf, Kind::Text).slot);
        for (constant, other) in [(0, 1), (1, 0)] {
            let Some(wanted) = terms[constant].constant.clone() else { continue };
            if let Kind::Enum(values) = &leaves[other].kind
                && !values.contains(&wanted)
            {
                let error =
                    Error::meta(format!("{} is {}, so it is never {wanted:?}", terms[other].label, leaves[other].kind));
                return Err(error.suggesting(&wanted, values.iter().map(String::as_str)).at(terms[constant].span));
            }
            let slot = slots[other];
            return Ok(self.compute(&[slot], Repr::Bool, move |frame| {
                Ok(test.equal_to(&frame.get(slot).texts(), wanted.as_bytes()))
            }));
        }
        Ok(self.compare_bytes(test, slots[0], slots[1]))
    }

    fn compare_bytes(&mut self, test: Test, left: Slot, right: Slot) -> Slot {
        self.compute(&[left, right], Repr::Bool, move |frame| {
            Ok(test.bytes(&frame.get(left).texts(), &frame.get(right).texts()))
        })
    }

    /// Refuses to let values with unrelated tags meet.
    pub(in crate::plan) fn check_tags(&self, left: &Term, right: &Term) -> Result<()> {
        let Some([first, second]) = self.unrelated_tags(&left.shape, &right.shape) else { return Ok(()) };
        let error = Error::meta(format!("{} is tagged {first} but {} is tagged {second}", left.label, right.label));
        Err(error
            .at(left.span)
            .hint(format!("if they are the same kind of identifier, say `tag {first} is {second};` first")))
    }

    fn unrelated_tags<'s>(&self, left: &'s Shape, right: &'s Shape) -> Option<[&'s str; 2]> {
        match (left, right) {
            (Shape::Leaf(left), Shape::Leaf(right)) => Some([left.tag.as_deref()?, right.tag.as_deref()?])
                .filter(|[left, right]| !self.definitions.tag_is(left, right) && !self.definitions.tag_is(right, left)),
            (Shape::List(_, item), _) => self.unrelated_tags(item, right),
            (_, Shape::List(_, item)) => self.unrelated_tags(left, item),
            (Shape::Union(members), _) => members.iter().find_map(|member| self.unrelated_tags(member, right)),
            (_, Shape::Union(members)) => members.iter().find_map(|member| self.unrelated_tags(left, member)),
            _ => left.fields().iter().find_map(|(name, field)| self.unrelated_tags(field, right.field(name)?)),
        }
    }
}
