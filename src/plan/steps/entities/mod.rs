//! Typed entities. Any entity with a `_type` and an `_id` is one, whether `label` or the input gave them.

mod labelling;
mod occurrences;
mod sites;

use self::sites::{ID, TYPE, for_each_entity, has_site, type_of};
use super::join::{Joining, Naming};
use crate::data::{Kind, Leaf, Repr, Shape, Slot, quoted_name};
use crate::error::{Error, Result};
use crate::expr::running;
use crate::lang::ast::{Expr, JoinKeys, JoinKind, Keys, Name, Source};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::keys::{Key, key_entity};
use crate::plan::scope::Rows;
use crate::sort::key::Order;

/// The flags of the rows in which an entity has the type that is pulled, and the depth of their block.
type Pulled = (Slot, usize);

impl Builder<'_> {
    fn refuse_nested(&self, step: &str) -> Result<()> {
        let error =
            || Error::meta(format!("`{step}` cannot stand inside `within`")).hint("it reaches every depth by itself");
        if self.depth() > 0 { Err(error()) } else { Ok(()) }
    }

    fn check_type(&self, step: &str, rows: &Rows, name: &Name) -> Result<()> {
        self.refuse_nested(step)?;
        if has_site(&rows.shape, Some(&name.text)) {
            return Ok(());
        }
        let mut types = Vec::new();
        for_each_entity(&rows.shape, &mut |fields| {
            if let Some(Leaf { kind: Kind::Enum(names), .. }) = type_of(fields, None) {
                types.extend(names.iter().map(String::as_str));
            }
        });
        let error = Error::meta(format!("no entity is labelled {}", quoted_name(&name.text))).at(name.span);
        Err(error.suggesting(&name.text, types).hint("`label` gives entities their types").unknown_field())
    }

    /// `_type` or `_id` of an entity that has both, as text.
    fn label_key(&mut self, entity: &Shape, name: &str) -> Result<(Slot, Key)> {
        let term = Term::new(entity.field(name).unwrap_or(entity).clone(), format!("`{name}`"), self.span);
        let slot = self.as_spelling(&term)?;
        Ok((slot, Key { names: vec![name.to_owned()], term: term.with_shape(text(slot)), field: None }))
    }

    pub(super) fn deduplicate(&mut self, rows: &mut Rows, name: &Name, by: &Keys) -> Result<()> {
        self.check_type("deduplicate", rows, name)?;
        self.renumber(rows, Some(&name.text), |builder, entities| {
            let (keys, (own, _)) =
                (builder.keys(Some(by), &builder.scope(&entities))?, builder.label_key(&entities.shape, ID)?);
            let values = key_entity(&keys)?;
            builder.in_partition_order(&builder.partition("deduplicate", keys), None, |builder, key| {
                let first = builder.scan(key, &[own], Repr::Text, running::first(own));
                // Entities of which nothing is known are not known to be the same.
                let has_key = builder.presence(&values);
                Ok(builder.choose(&[has_key], &[text(first), text(own)])?.slots()[0])
            })?
        })
    }

    pub(super) fn identify(
        &mut self,
        rows: &mut Rows,
        name: &Name,
        source: &Source,
        on: &JoinKeys,
        using: &Expr,
    ) -> Result<()> {
        self.check_type("identify", rows, name)?;
        // The others come along, since a new id must not be one of theirs.
        self.renumber(rows, None, |builder, mut entities| {
            let ((label, _), (own, _)) =
                (builder.label_key(&entities.shape, TYPE)?, builder.label_key(&entities.shape, ID)?);
            let mut right = builder.side(source)?;
            let mut pairs = builder.key_pairs(on, &entities, &mut right)?;
            let is_wanted = builder.has_label(label, &name.text);
            let is_other = builder.unless(is_wanted);
            pairs.iter_mut().for_each(|[left, _]| left.term.shape = builder.clear_where(&left.term.shape, is_other));
            let found = builder.on_stream(&mut right.stream, |builder| {
                let term = builder.term(using, &builder.scope(&right.rows));
                builder.as_spelling(&term.map_err(|error| error.within("on the right side"))?)
            })?;
            let keys: Vec<_> = pairs.iter().map(|[left, _]| (left.term.shape.clone(), Order::ANY)).collect();
            let brought = Shape::Entity(vec![(ID.to_owned(), text(found))]);
            (right.rows.shape, entities.shape) = (brought.clone(), Shape::Entity(Vec::new()));
            let naming = Naming { alias: None, prefixes_all: false };
            let joining =
                Joining { step: "identify", kind: JoinKind::Left, right, pairs, brought, naming, condition: None };
            builder.emit_join(&mut entities, joining)?;

            let (keys, is_found) = (builder.key_of(&keys, false)?, builder.presence(&text(found)));
            let is_unmatched = builder.unless(is_found);
            let matched_keys = builder.clear_where(&text(keys), is_unmatched).slots()[0];
            let id = builder.choose(&[is_found], &[text(found), text(own)])?;
            builder.refuse_shared_ids(&id, label, own, matched_keys)?;
            Ok(id.slots()[0])
        })
    }

    /// Two occurrences are of one entity if they had the same id before, or were matched by the same keys.
    fn refuse_shared_ids(&mut self, id: &Shape, label: Slot, old: Slot, matched_keys: Slot) -> Result<()> {
        let key = Key { names: vec![ID.to_owned()], term: Term::new(id.clone(), "`_id`", self.span), field: None };
        let id = id.slots()[0];
        self.in_partition_order(&self.partition("identify", vec![key]), None, |builder, key| {
            let own = [label, old, matched_keys];
            let before = own.map(|slot| builder.scan(key, &[slot], Repr::Text, running::previous(slot)));
            builder.check(&[&own[..], &before, &[id]].concat(), move |frame| {
                let [[labels, olds, keys], [labels_before, olds_before, keys_before]] =
                    [own, before].map(|slots| slots.map(|slot| frame.get(slot).texts()));
                let is_another = |&row: &usize| {
                    olds_before.get(row).is_some_and(|before| Some(before) != olds.get(row))
                        && (keys.get(row).is_none() || keys.get(row) != keys_before.get(row))
                };
                let Some(row) = (0..frame.len()).find(is_another) else { return Ok(()) };
                let shown = |texts: &crate::data::Texts| crate::error::shown(texts.get(row).unwrap_or_default());
                let error = Error::data(format!(
                    "the `_id` {} would stand for two entities: the {} that was {}, and the {} that was {}",
                    shown(&frame.get(id).texts()),
                    shown(&labels_before),
                    shown(&olds_before),
                    shown(&labels),
                    shown(&olds)
                ));
                Err(error.hint("ids that are numbers can be kept apart from those of `label` with `using f\"p{id}\"`"))
            });
        })
    }

    pub(super) fn pull(&mut self, rows: &mut Rows, name: &Name) -> Result<()> {
        self.check_type("pull", rows, name)?;
        let problem = format!("a {} has no `_id`", quoted_name(&name.text));
        self.refuse_type_without_id(&rows.shape, &name.text, &problem)?;
        let view = |builder: &mut Self, entity: &Shape| {
            let (label, _) = builder.label_key(entity, TYPE)?;
            let pulled = (builder.has_label(label, &name.text), builder.depth());
            builder.with_references(entity, pulled)
        };
        rows.shape = self.with_occurrences(&rows.shape, Some(&name.text), view, |builder, entity| {
            let (id, key) = builder.label_key(&entity, ID)?;
            let has_id = builder.presence(&text(id));
            let lacks_id = builder.unless(has_id);
            builder.refuse_rows(lacks_id, Vec::new(), &problem);
            builder.distinct_by("pull", vec![key], false).map(|()| entity)
        })?;
        rows.is_single = false;
        rows.sources.clear();
        rows.forget_text();
        Ok(())
    }

    /// A place that never has an `_id` is no site, so an entity of the type would be passed over there.
    fn refuse_type_without_id(&mut self, shape: &Shape, name: &str, problem: &str) -> Result<()> {
        match shape {
            Shape::Leaf(_) => Ok(()),
            Shape::List(list, item) => self
                .each(*list, |builder| builder.refuse_type_without_id(item, name, problem).map(|()| Shape::clone(item)))
                .map(drop),
            Shape::Union(members) => {
                members.iter().try_for_each(|member| self.refuse_type_without_id(member, name, problem))
            }
            Shape::Entity(fields) => {
                let label = shape.field(TYPE).and_then(Shape::leaf).filter(|label| label.kind.is_text());
                if let (Some(label), None) = (label, type_of(fields, None)) {
                    let is_wanted = self.has_label(label.slot, name);
                    self.refuse_rows(is_wanted, Vec::new(), problem);
                }
                fields.iter().try_for_each(|(_, field)| self.refuse_type_without_id(field, name, problem))
            }
        }
    }

    /// An entity with each labelled one below it replaced by its `_id`.
    fn with_references(&mut self, entity: &Shape, pulled: Pulled) -> Result<Shape> {
        let field = |(name, field): &(String, Shape)| Ok((name.clone(), self.as_reference(field, pulled)?));
        entity.fields().iter().map(field).collect::<Result<_>>().map(Shape::Entity)
    }

    fn as_reference(&mut self, shape: &Shape, pulled: Pulled) -> Result<Shape> {
        match shape {
            _ if !has_site(shape, None) => Ok(shape.clone()),
            Shape::List(list, item) => self.each(*list, |builder| builder.as_reference(item, pulled)),
            Shape::Union(members) => {
                let members =
                    members.iter().map(|member| self.as_reference(member, pulled)).collect::<Result<Vec<_>>>()?;
                self.first_present(&members)
            }
            _ => {
                let Some(label) = type_of(shape.fields(), None) else { return self.with_references(shape, pulled) };
                let id = Leaf { optional: true, ..Leaf::computed(self.label_key(shape, ID)?.0, Kind::Text) }.into();
                if !label.optional {
                    return self.only_reference(shape, id, pulled);
                }
                let whole = self.with_references(shape, pulled)?;
                self.first_present(&[id, whole])
            }
        }
    }

    /// Where each entity should have a label, a reference is plain text. One that has none must not just vanish.
    fn only_reference(&mut self, entity: &Shape, id: Shape, (flag, depth): Pulled) -> Result<Shape> {
        let is_pulled = self.bring_in(&Leaf::computed(flag, Kind::Bool).into(), depth).slots()[0];
        let (id, is_present) = (id.slots()[0], self.presence(entity));
        let slot = self.compute(&[id, is_present, is_pulled], Repr::Text, move |frame| {
            let (ids, [present, pulled]) = (frame.get(id), [is_present, is_pulled].map(|flag| frame.get(flag).bools()));
            let is_lost = |(row, has_id): (usize, &u8)| *has_id < present[row] && pulled[row] == 1;
            match ids.presence().iter().enumerate().position(is_lost) {
                Some(row) => Err(Error::data("an entity has no `_id`, but stands where others are replaced by theirs")
                    .in_row(row)
                    .hint("add a rule to `label` that covers it")),
                None => Ok(ids.clone()),
            }
        });
        Ok(Leaf { optional: true, ..Leaf::computed(slot, Kind::Text) }.into())
    }
}

fn text(slot: Slot) -> Shape {
    Leaf::computed(slot, Kind::Text).into()
}
