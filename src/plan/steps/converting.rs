//! `convert`: to a type, or between one value, a list, an optional value and a required one.

use std::collections::{HashMap, HashSet};

use super::editing::attempt;
use crate::data::{Kind, Leaf, Shape, Type, quoted_name};
use crate::error::{Error, Result};
use crate::expr::Faults;
use crate::expr::lengths::NamedList;
use crate::format::resolve_type;
use crate::lang::ast::{self, Conversion, Selection};
use crate::plan::Reliance;
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::scope::Rows;

fn plain_kind(of: &Type) -> Option<&Kind> {
    if let Type::Plain { kind, .. } = of { Some(kind) } else { None }
}

fn refusal(term: &Term, to: &Type) -> Error {
    let error = Error::meta(format!("{} is {}, which cannot be converted to {to}", term.label, term.shape.to_type()));
    error.at(term.span).hint(match term.shape {
        Shape::Entity(_) => "select its fields with `.*`, or make it a text with `to_json(…)`",
        _ => "`split … into` and `parse_json(…)` make an entity of a text",
    })
}

fn make_optional(shape: &mut Shape) {
    match shape {
        Shape::List(_, item) => make_optional(item),
        shape => shape.set_optional(true),
    }
}

impl Builder<'_> {
    /// `--types` for an input that has types of its own.
    pub(in crate::plan) fn convert_to_declared(&mut self, rows: &mut Rows, types: &str) -> Result<()> {
        let about =
            |error: Error| error.hints().iter().fold(Error::meta(format!("--types: {}", error.message())), Error::hint);
        let span = self.span;
        for (mut path, of) in crate::lang::parse_declared_types(types).map_err(about)? {
            path.names.iter_mut().for_each(|name| name.span = span);
            let selector = ast::Selector::Field(ast::FieldRef::Path(ast::Path { span, ..path }));
            let fields = Selection {
                items: vec![ast::SelectionItem { selector, rename: None, span }],
                of: None,
                except: None,
                span,
            };
            self.convert(rows, &fields, &Conversion::Type(ast::TypeExpr { span, ..of })).map_err(about)?;
        }
        Ok(())
    }

    pub(super) fn convert(&mut self, rows: &mut Rows, fields: &Selection, to: &Conversion) -> Result<()> {
        let scope = self.scope(rows);
        let fields = self.select(fields, &scope)?;
        self.needs_all_keys |= matches!(to, Conversion::Required) && fields.iter().any(|field| field.is_matched);
        let of = if let Conversion::Type(of) = to { Some(resolve_type(of)?) } else { None };
        self.edit_fields(&mut rows.shape, &fields, &scope, &mut |builder, _, term, _| match (to, &of) {
            (_, Some(of)) => builder.of_type(term, of),
            (Conversion::Required, _) => builder.required(term),
            (Conversion::List, _) => builder.listed(&term.shape),
            (Conversion::Single, _) => builder.single(term),
            _ => {
                let mut shape = term.shape.clone();
                make_optional(&mut shape);
                Ok(shape)
            }
        })
    }

    /// One value of what `change` makes of each member of a union.
    fn merged(
        &mut self,
        members: &[Shape],
        mut change: impl FnMut(&mut Self, &Shape) -> Result<Shape>,
    ) -> Result<Shape> {
        let changed = members.iter().map(|member| change(self, member)).collect::<Result<Vec<_>>>()?;
        self.first_present(&changed)
    }

    /// A list must have items, and none of them may be missing.
    fn required(&mut self, term: &Term) -> Result<Shape> {
        let is_missing = self.absence(&term.shape);
        self.refuse_rows(is_missing, Vec::new(), &format!("{} is missing, but it is required", term.label));
        match &term.shape {
            Shape::Leaf(leaf) => Ok(Leaf { optional: false, ..leaf.clone() }.into()),
            Shape::List(list, item) => {
                let item = Term::new(Shape::clone(item), format!("an item of {}", term.label), term.span);
                self.each(*list, |builder| builder.required(&item))
            }
            shape => Ok(shape.clone()),
        }
    }

    /// A list as it is, and any other value as a list of one.
    pub(super) fn listed(&mut self, shape: &Shape) -> Result<Shape> {
        match shape {
            Shape::List(..) => Ok(shape.clone()),
            Shape::Union(members) if members.iter().any(|member| member.item().is_some()) => {
                self.merged(members, Self::listed)
            }
            _ => {
                let (is_present, depth) = (self.presence(shape), self.depth());
                let rows = self.rows_where(is_present);
                self.each(rows, |builder| Ok(builder.bring_in(shape, depth)))
            }
        }
    }

    fn single(&mut self, term: &Term) -> Result<Shape> {
        match &term.shape {
            Shape::List(list, item) => {
                let named = NamedList::new(&term.label, *list, item);
                self.check(&named.slots().collect::<Vec<_>>(), move |frame| {
                    named.check_at_most(frame, 1, "`to single` takes only one")
                });
                Ok(self.item(&term.shape, None))
            }
            Shape::Union(members) => {
                self.merged(members, |builder, member| builder.single(&term.with_shape(member.clone())))
            }
            shape => Ok(shape.clone()),
        }
    }

    fn of_type(&mut self, term: &Term, to: &Type) -> Result<Shape> {
        match (&term.shape, to) {
            (Shape::Union(_), _) if term.keyed_part().is_some() => {
                let term = self.spelled_key(term)?;
                self.of_type(&term, to)
            }
            (Shape::List(list, item), _) => {
                let mut members = if let Type::Union(members) = to { members } else { std::slice::from_ref(to) }.iter();
                let to =
                    members.find_map(|of| if let Type::List(item) = of { Some(&**item) } else { None }).unwrap_or(to);
                self.each(*list, |builder| builder.of_type(&term.with_shape(Shape::clone(item)), to))
            }
            (_, Type::List(_)) => {
                let list = self.listed(&term.shape)?;
                self.of_type(&term.with_shape(list), to)
            }
            (Shape::Union(members), _) => self.merged(members, |builder, member| {
                // What has one of the wanted types already stays what it is.
                let kind = member.leaf().map(|leaf| &leaf.kind);
                let wanted = if let Type::Union(wanted) = to { wanted.as_slice() } else { &[] };
                let same = wanted.iter().find(|of| kind.is_some() && plain_kind(of) == kind);
                builder.of_type(&term.with_shape(member.clone()), same.unwrap_or(to))
            }),
            (_, Type::Union(members)) => self.of_union(term, members, to),
            (Shape::Leaf(_), Type::Plain { kind, optional, tag }) => self.of_kind(term, kind).map(|mut shape| {
                if let (Shape::Leaf(leaf), Shape::Leaf(before)) = (&mut shape, &term.shape) {
                    (leaf.optional, leaf.tag) = (leaf.optional || *optional, tag.clone().or(before.tag.clone()));
                }
                shape
            }),
            (Shape::Entity(fields), Type::Entity(wanted)) => self.of_entity(term, fields, wanted),
            (Shape::Leaf(leaf), _) if leaf.kind == Kind::Unknown => {
                self.rely_on(leaf, Reliance::Kind);
                Ok(self.always_missing(to))
            }
            _ => Err(refusal(term, to)),
        }
    }

    fn of_kind(&mut self, term: &Term, kind: &Kind) -> Result<Shape> {
        let converted = self.converted_to(term, kind)?.into();
        if self.faults == Faults::Stop && !matches!(kind, Kind::Text) {
            self.insist_on(&converted);
        }
        Ok(self.with_markers(converted, &term.shape))
    }

    fn always_missing(&mut self, of: &Type) -> Shape {
        let mut shape =
            Shape::spelled(of, &mut self.slots).map_slots(&mut |slot| self.missing(self.slots.repr(slot).clone()));
        shape.set_optional(true);
        shape
    }

    /// The type must name every field, since dropping one would lose it unasked. It may add optional ones.
    fn of_entity(&mut self, term: &Term, fields: &[(String, Shape)], wanted: &[(String, Type)]) -> Result<Shape> {
        let known: HashMap<&str, &Shape> = fields.iter().map(|(name, field)| (name.as_str(), field)).collect();
        let mut converted = Vec::new();
        for (name, of) in wanted {
            let label = format!("`{}.{}`", term.label.trim_matches('`'), name.escape_debug());
            converted.push((
                name.clone(),
                match known.get(name.as_str()) {
                    Some(&field) => self.of_type(&Term::new(field.clone(), label, term.span), of)?,
                    None if matches!(of, Type::Plain { optional: true, .. }) => self.always_missing(of),
                    None => {
                        let error = Error::meta(format!("there is no field {label}")).at(term.span).unknown_field();
                        return Err(error.suggesting(name, fields.iter().map(|(name, _)| name.as_str())));
                    }
                },
            ));
        }
        let named: HashSet<&String> = wanted.iter().map(|(name, _)| name).collect();
        match fields.iter().find(|(name, _)| !named.contains(name)) {
            Some((name, _)) => {
                let error =
                    Error::meta(format!("{} has a field {} that the type lacks", term.label, quoted_name(name)));
                Err(error
                    .at(term.span)
                    .hint("add it to the type, `remove` it first, or convert single fields by their paths"))
            }
            None => Ok(Shape::Entity(converted)),
        }
    }

    /// Each value becomes the first of `members` that it converts to exactly. Text takes anything, so it comes last.
    fn of_union(&mut self, term: &Term, members: &[Type], union: &Type) -> Result<Shape> {
        let mut members: Vec<&Type> = members.iter().collect();
        members.sort_by_key(|of| (matches!(of, Type::List(_)), plain_kind(of) == Some(&Kind::Text)));
        let (mut rest, mut results, mut last) = (term.clone(), Vec::new(), None);
        for of in members {
            let faults = std::mem::replace(&mut self.faults, Faults::BecomeMissing);
            let converted = self.of_type(&rest, of);
            self.faults = faults;
            let Ok(converted) = attempt(converted)? else {
                results.push(self.always_missing(of));
                continue;
            };
            let is_converted = self.presence(&converted);
            let others = rest.with_shape(self.clear_where(&rest.shape, is_converted));
            last = Some((results.len(), std::mem::replace(&mut rest, others), of));
            results.push(converted);
            if term.shape.leaf().is_none() {
                break;
            }
        }
        // The last chance is taken again, this time stopping at what does not convert.
        let (position, rest, of) = last.ok_or_else(|| refusal(term, union))?;
        results[position] = self.of_type(&rest, of)?;
        self.first_present(&results)
    }
}
