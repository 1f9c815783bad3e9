//! Steps that turn fields into the items of a list, and items or fields into rows.

use super::placing::{self, innermost_list, shared_entity};
use crate::data::{Frame, Kind, Leaf, List, Repr, Shape, Texts};
use crate::error::{Error, Result};
use crate::expr::lengths::{self, NamedList};
use crate::expr::split::Separator;
use crate::lang::ast::{self, Name, Path, Selection};
use crate::plan::Reliance;
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::paths;
use crate::plan::scope::{Rows, Scope};
use crate::plan::select::Selected;

impl Builder<'_> {
    pub(super) fn zip(
        &mut self,
        rows: &mut Rows,
        fields: &Selection,
        by: Option<&ast::Separator>,
        under: &Path,
    ) -> Result<()> {
        let scope = self.scope(rows);
        let (fields, by) = (self.select(fields, &scope)?, by.map(|by| self.separator(by)).transpose()?);
        let holder = self.holder_under(&rows.shape, &fields, under)?;
        self.update_entity(&mut rows.shape, &holder, &scope, &mut |builder, entity, scope| {
            let zipped = builder.zipped(&fields, by.as_ref(), scope)?;
            paths::fields_mut(entity).push((under.names[under.names.len() - 1].text.clone(), zipped));
            Ok(())
        })?;
        placing::remove_moved(&mut rows.shape, &fields, under.span)
    }

    fn zipped(&mut self, fields: &[Selected], by: Option<&Separator>, scope: &Scope) -> Result<Shape> {
        let (mut named, mut lists, mut entity) = (Vec::new(), Vec::new(), Vec::new());
        for field in fields {
            let term = self.selected_term(field, scope);
            let list = term.with_shape(self.list_to_zip(&term, by)?);
            let (list, item) =
                self.as_list(&list).map_err(|error| error.hint("to zip texts, name their separator after `by`"))?;
            let mut moves = Vec::new();
            let mut moved = item.shape.map_slots(&mut |from| {
                moves.push((from, self.slots.add_like(from)));
                moves[moves.len() - 1].1
            });
            moved.set_optional(true);
            entity.push((field.name().to_owned(), moved));
            named.push(NamedList::new(&term.label, list, &item.shape));
            lists.push((list, moves));
        }
        let inputs: Vec<_> = named.iter().flat_map(NamedList::slots).collect();
        let shared = self.compute(&inputs, Repr::List(Vec::new()), move |frame| lengths::shared_lengths(frame, &named));
        self.check(&[shared], |_| Ok(()));
        let inputs = lists.iter().flat_map(|(list, moves)| moves.iter().map(|&(from, _)| from).chain([*list]));
        let (inputs, entity) = (inputs.chain([shared]).collect::<Vec<_>>(), Shape::Entity(entity));
        let list = self.compute(&inputs, Repr::List(entity.slots()), move |frame| {
            Ok(lengths::zip(frame, &frame.get(shared).list(), &lists))
        });
        Ok(Shape::List(list, Box::new(entity)))
    }

    /// A field that is a list already is zipped as it is, with or without a separator.
    fn list_to_zip(&mut self, term: &Term, by: Option<&Separator>) -> Result<Shape> {
        let texts = match (&term.shape, by) {
            (Shape::Union(members), _) if members.iter().any(|member| member.item().is_some()) => {
                return self.listed(&term.shape);
            }
            (Shape::List(..), _) | (_, None) => None,
            (Shape::Union(_), Some(by)) => Some((self.as_spelling(term)?, by)),
            (_, Some(by)) => Some((self.texts_to_split(term)?, by)),
        };
        Ok(texts.map_or_else(|| term.shape.clone(), |(texts, by)| self.parts(texts, by)))
    }

    /// A list inside the items of another list multiplies those items, not the rows.
    pub(super) fn explode_field(&mut self, rows: &mut Rows, path: &Path) -> Result<()> {
        let (scope, field) = (self.scope(rows), placing::named_field(&rows.shape, path)?);
        let outer = innermost_list(&rows.shape, field.place().0).len();
        rows.is_single &= outer > 0;
        self.update(&mut rows.shape, &field.location, &scope, &mut |builder, shape, _| {
            if matches!(shape, Shape::Union(members) if members.iter().any(|member| member.item().is_some())) {
                *shape = builder.listed(shape)?;
            }
            match &*shape {
                Shape::List(list, item) => *shape = builder.explode(*list, item, true),
                Shape::Leaf(leaf) if leaf.kind == Kind::Unknown => builder.rely_on(leaf, Reliance::Kind),
                _ => {
                    let error =
                        Error::meta(format!("{} is {}, but `explode` needs a list", field.label(), shape.to_type()));
                    return Err(error.at(path.span).unknown_field().hint(match &field.names[..outer] {
                        [] if matches!(shape, Shape::Entity(_)) => "`unnest` lifts an entity's fields out".to_owned(),
                        [] => "`split` makes a list of a text".to_owned(),
                        list => format!("the list is `{}`", list.join(".").escape_debug()),
                    }));
                }
            }
            shape.set_optional(true);
            Ok(())
        })
    }

    /// The key and the value go to what is multiplied: the row, or the items of the list that holds the fields.
    pub(super) fn unpivot(&mut self, rows: &mut Rows, fields: &Selection, key: &Name, value: &Name) -> Result<()> {
        let scope = self.scope(rows);
        let fields = self.select(fields, &scope)?;
        self.needs_all_keys |= fields.iter().any(|field| field.is_matched);
        let shared = shared_entity(&fields);
        let holder = innermost_list(&rows.shape, shared);
        rows.is_single &= !holder.is_empty();
        let names: Vec<String> = fields.iter().map(|field| field.names[shared.len()..].join(".")).collect();
        self.update_entity(&mut rows.shape, holder, &scope, &mut |builder, entity, scope| {
            let values: Vec<Shape> = fields.iter().map(|field| builder.selected_term(field, scope).shape).collect();
            let values = builder.list_of(&values)?;
            let (slots, keys) = (values.all_slots(), builder.slots.add(Repr::Text));
            let pair = Shape::Entity(vec![
                (key.text.clone(), Leaf::computed(keys, Kind::Text).into()),
                (value.text.clone(), values.item().unwrap_or(&values).clone()),
            ]);
            let (values, names) = (slots[0], names.iter().map(|name| Some(name.as_bytes())).collect::<Texts>());
            let pairs = builder.compute(&slots, Repr::List(pair.slots()), move |frame| {
                let list = frame.get(values).list();
                let items = Frame::clone(&list.items).with(keys, names.with_ranges(names.ranges.repeat(frame.len())));
                Ok(List { items: items.into(), ..list })
            });
            paths::fields_mut(entity).extend_from_slice(builder.explode(pairs, &pair, false).fields());
            Ok(())
        })?;
        placing::remove_moved(&mut rows.shape, &fields, key.span.to(value.span))
    }
}
