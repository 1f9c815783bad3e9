//! What a Rust program adds to a script: closures that it calls, rows that it reads, and a receiver for its result.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::builder::Builder;
use super::coerce::{Term, is_textual};
use super::functions::Call;
use super::op::{Op, Write};
use super::paths;
use super::scope::Rows;
use crate::data::{Column, Frame, Kind, Leaf, Repr, Shape, Slots};
use crate::error::{Error, Result};
use crate::format::{Encoder, Format};
use crate::io::Location;
use crate::lang::ast::{ExprKind, Name};

#[derive(Clone, Default)]
pub(crate) struct Embedded {
    pub closures: HashMap<String, Arc<Closure>>,
    /// What `read` finds under these paths.
    pub inputs: HashMap<PathBuf, Arc<Location>>,
    pub receiver: Option<Arc<Receiver>>,
}

/// A Rust type, as serde describes it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum RustType {
    Bool,
    Int,
    Float,
    /// A string, or an enum whose variants hold nothing.
    Text,
    Option(Box<RustType>),
    List(Box<RustType>),
    Tuple(Vec<RustType>),
    /// Each field has its own name first, and then its aliases.
    Struct(Vec<(Vec<&'static str>, RustType)>),
    /// From text keys to these values.
    Map(Box<RustType>),
    /// Only a value tells what it holds.
    Any,
}

/// Is given a batch, the shape of its arguments and the shape of the results, and gives the results' columns.
type BatchCall = dyn Fn(&Frame, &Shape, &Shape) -> Result<Vec<Column>> + Send + Sync;

pub(crate) struct Closure {
    pub input: RustType,
    pub output: RustType,
    pub call: Box<BatchCall>,
}

/// Takes the result's rows in place of a file.
pub(crate) struct Receiver {
    pub row: RustType,
    pub encoder: Box<dyn Fn(Shape) -> Arc<dyn Encoder> + Send + Sync>,
}

impl RustType {
    fn required(&self) -> &RustType {
        if let RustType::Option(inner) = self { inner.required() } else { self }
    }

    /// The one type of a tuple's members.
    fn common(members: &[RustType]) -> Option<&RustType> {
        members.first().filter(|first| members.iter().all(|member| member == *first))
    }

    /// New slots for computed values of this type.
    fn shape(&self, slots: &mut Slots) -> Shape {
        let kind = match self {
            RustType::Bool => Kind::Bool,
            RustType::Int => Kind::Int,
            RustType::Float => Kind::Float,
            RustType::Text => Kind::Text,
            RustType::Map(_) | RustType::Any => Kind::Json,
            RustType::Option(inner) => {
                let mut shape = inner.shape(slots);
                shape.set_optional(true);
                return shape;
            }
            RustType::List(item) => return Shape::list(item.shape(slots), slots),
            RustType::Tuple(members) => match RustType::common(members) {
                Some(item) => return Shape::list(item.shape(slots), slots),
                None => Kind::Json,
            },
            RustType::Struct(fields) => {
                return Shape::Entity(
                    fields.iter().map(|(names, of)| (names[0].to_owned(), of.shape(slots))).collect(),
                );
            }
        };
        Leaf::computed(slots.add(Repr::native(&kind)), kind).into()
    }
}

impl Builder<'_> {
    pub(super) fn call_closure(&mut self, closure: Arc<Closure>, call: &Call) -> Result<Shape> {
        let argument = self.closure_argument(&closure.input, call)?;
        let (input, output) = (self.fit(&argument, &closure.input)?, closure.output.shape(&mut self.slots));
        let shape = output.clone();
        self.compute_many(&input.all_slots(), &output.slots(), move |frame| (closure.call)(frame, &input, &output));
        Ok(shape)
    }

    /// One value, or the fields in `[SEL]` as an entity. A field that is named alone may stand for itself.
    fn closure_argument(&mut self, of: &RustType, call: &Call) -> Result<Term> {
        let [argument] = call.args else { return Err(Error::meta("a closure takes one argument")) };
        let mut fields = Vec::new();
        match &argument.kind {
            ExprKind::Selected(selection) => {
                self.needs_all_keys |= !matches!(of.required(), RustType::Struct(_));
                for field in self.select(selection, call.scope)? {
                    let (shape, depth) = call.scope.at(&field.location);
                    fields.push((field.name().to_owned(), self.bring_in(&shape, depth)));
                }
            }
            ExprKind::List(items) => {
                for (item, position) in items.iter().zip(1..) {
                    let term = self.term(item, call.scope)?;
                    let last = if let ExprKind::Path { path, .. } = &item.kind { path.names.last() } else { None };
                    let name = last.map_or(position.to_string(), |name| name.text.clone());
                    let is_wrapped = match of.required() {
                        RustType::Struct(known) => {
                            term.shape.fields().is_empty() || known.iter().any(|(names, _)| names.contains(&&*name))
                        }
                        RustType::Tuple(members) => members.len() == 1,
                        _ => false,
                    };
                    if items.len() == 1 && !is_wrapped {
                        return Ok(term);
                    }
                    fields.push((name, term.shape));
                }
            }
            _ => return call.term(self, 0),
        }
        Ok(Term::new(Shape::Entity(fields), "", argument.span))
    }

    pub(super) fn hand_over(&mut self, rows: &Rows, receiver: &Receiver) -> Result<()> {
        let encoder = (receiver.encoder)(self.fit(&Term::new(rows.shape.clone(), "", self.span), &receiver.row)?);
        self.emit(Op::Write(Write::plain(Format::Jsonl, encoder, self.span)));
        Ok(())
    }

    /// The part of `term` that a value of type `of` is made from, with no marker left in it. A term without a label
    /// is a row.
    fn fit(&mut self, term: &Term, of: &RustType) -> Result<Shape> {
        let leaf = |slot, kind| Ok(Leaf::computed(slot, kind).into());
        let mismatch = |wanted| match term.label.is_empty() {
            true => Term { label: "the row".to_owned(), ..term.clone() }.mismatch(wanted),
            false => term.mismatch(wanted),
        };
        match (of, &term.shape) {
            (RustType::Option(inner), _) => self.fit(term, inner),
            (RustType::Any, _) | (_, Shape::Leaf(Leaf { kind: Kind::Json, .. })) => {
                self.needs_all_keys |= term.shape.leaf().is_none();
                self.cleaned_shape(&term.shape)
            }
            (RustType::Bool, Shape::Leaf(_)) => leaf(self.as_bool(term)?, Kind::Bool),
            (RustType::Int, Shape::Leaf(Leaf { kind: Kind::Float, .. })) => {
                Err(mismatch("a whole number").hint("take it as an `f64`, or `convert` it to int"))
            }
            (RustType::Int, Shape::Leaf(_)) => leaf(self.as_int(term)?, Kind::Int),
            (RustType::Float, Shape::Leaf(_)) => leaf(self.as_float(term)?, Kind::Float),
            (RustType::Text, Shape::Leaf(plain)) if is_textual(plain) => leaf(self.as_text(term)?, Kind::Text),
            (RustType::Text, Shape::Leaf(plain)) if !plain.kind.is_number() && plain.kind != Kind::Bool => {
                leaf(self.spelled(plain).slot, Kind::Text)
            }
            (_, Shape::Leaf(plain @ Leaf { kind: Kind::Unknown, .. })) => {
                self.rely_on(plain, super::Reliance::Kind);
                let nothing = Box::new(Shape::Entity(Vec::new()));
                Ok(match of {
                    RustType::List(_) => Shape::List(self.missing(Repr::List(Vec::new())), nothing),
                    _ => *nothing,
                })
            }
            (RustType::List(of), Shape::List(list, item)) => {
                self.each(*list, |builder| builder.fit(&term.with_shape(Shape::clone(item)), of))
            }
            (RustType::Tuple(members), Shape::List(..)) => {
                let item = RustType::common(members).cloned().unwrap_or(RustType::Any);
                self.fit(term, &RustType::List(Box::new(item)))
            }
            (RustType::Tuple(members), Shape::Entity(fields)) if members.len() == fields.len() => {
                self.fit_fields(term, fields.iter().cloned().zip(members))
            }
            (RustType::Map(of), Shape::Entity(fields)) => {
                self.needs_all_keys = true;
                self.fit_fields(term, fields.iter().map(|field| (field.clone(), &**of)))
            }
            (RustType::Struct(wanted), Shape::Entity(_)) => {
                let fields = wanted.iter().map(|(names, of)| Ok(((names[0].to_owned(), field(term, names)?), of)));
                self.fit_fields(term, fields.collect::<Result<Vec<_>>>()?)
            }
            (RustType::Bool, _) => Err(mismatch("true or false")),
            (RustType::Int | RustType::Float, _) => Err(mismatch("a number")),
            (RustType::Text, _) => Err(mismatch("text")),
            (RustType::List(_), _) => Err(mismatch("a list")),
            (RustType::Tuple(members), _) => Err(mismatch(&format!("a tuple of {}", members.len()))),
            (RustType::Struct(_) | RustType::Map(_), _) => Err(mismatch("an entity")),
        }
    }

    fn fit_fields<'t>(
        &mut self,
        entity: &Term,
        fields: impl IntoIterator<Item = ((String, Shape), &'t RustType)>,
    ) -> Result<Shape> {
        let fitted = fields.into_iter().map(|((name, shape), of)| {
            let label = match entity.label.strip_suffix('`') {
                Some(path) => format!("{path}.{}`", name.escape_debug()),
                None => format!("`{}`", name.escape_debug()),
            };
            Ok((name, self.fit(&Term::new(shape, label, entity.span), of)?))
        });
        fitted.collect::<Result<_>>().map(Shape::Entity)
    }
}

/// The field of `entity` that has the first of `names` that any has.
fn field(entity: &Term, names: &[&str]) -> Result<Shape> {
    let locate = |name: &str| {
        paths::locate_names(&entity.shape, &[Name { text: name.to_owned(), span: entity.span }], &entity.label)
    };
    let location =
        names[1..].iter().fold(locate(names[0]), |found, alias| found.or_else(|error| locate(alias).or(Err(error))));
    let location = location.map_err(|error| error.hint(format!("the Rust struct has a field `{}`", names[0])))?;
    Ok(paths::project(&entity.shape, &location))
}
