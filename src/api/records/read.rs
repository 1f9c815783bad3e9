//! Deserializes the rows of a batch straight from its columns.

use std::sync::Arc;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

use super::Fault;
use crate::data::{Form, Frame, Kind, List, MISSING_BOOL, MISSING_INT, Shape, Texts, number};
use crate::error::{Result, shown};

/// The columns of a shape that holds no marker, looked up once for the batch.
pub(in crate::api) enum Values<'a> {
    Int(Arc<Vec<i64>>),
    Float(Arc<Vec<f64>>),
    Bool(Arc<Vec<u8>>),
    Spelled(Texts, &'a Kind),
    Entity(Vec<(&'a str, Values<'a>)>),
    List(List, Box<Values<'a>>),
    Union(Vec<Values<'a>>),
}

impl<'a> Values<'a> {
    pub fn new(shape: &'a Shape, frame: &Frame) -> Self {
        match shape {
            Shape::Leaf(leaf) => match (&leaf.form, &leaf.kind, frame.get(leaf.slot)) {
                (Form::Native, Kind::Int, column) => Values::Int(column.ints()),
                (Form::Native, Kind::Float, column) => Values::Float(column.floats()),
                (Form::Native, Kind::Bool, column) => Values::Bool(column.bools()),
                (_, kind, column) => Values::Spelled(column.texts(), kind),
            },
            Shape::Entity(fields) => {
                Values::Entity(fields.iter().map(|(name, field)| (name.as_str(), Values::new(field, frame))).collect())
            }
            Shape::List(slot, item) => {
                let list = frame.get(*slot).list();
                let items = Values::new(item, &list.items);
                Values::List(list, Box::new(items))
            }
            Shape::Union(members) => Values::Union(members.iter().map(|member| Values::new(member, frame)).collect()),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, row: usize) -> Result<T> {
        T::deserialize(Value { values: self, row, name: None }).map_err(Fault::into_error)
    }

    pub fn is_missing(&self, row: usize) -> bool {
        match self {
            Values::Int(values) => values[row] == MISSING_INT,
            Values::Float(values) => values[row].is_nan(),
            Values::Bool(values) => values[row] == MISSING_BOOL,
            Values::Spelled(texts, _) => texts.get(row).is_none(),
            Values::Entity(fields) => fields.iter().all(|(_, field)| field.is_missing(row)),
            Values::List(list, _) => list.range(row).is_empty(),
            Values::Union(members) => members.iter().all(|member| member.is_missing(row)),
        }
    }

    /// Whether a missing value still makes a Rust value: an empty `Vec`, or a struct of `None`s.
    pub fn is_container(&self) -> bool {
        matches!(self, Values::Entity(_) | Values::List(..))
    }
}

#[derive(Clone, Copy)]
struct Value<'a> {
    values: &'a Values<'a>,
    row: usize,
    /// The field that it is in, for messages.
    name: Option<&'a str>,
}

impl<'a> Value<'a> {
    /// For a union, the member that is present.
    fn present(self) -> Option<&'a Values<'a>> {
        let members =
            if let Values::Union(members) = self.values { members } else { std::slice::from_ref(self.values) };
        members.iter().find(|member| !member.is_missing(self.row))
    }

    fn field(self, (name, values): &'a (&'a str, Values<'a>)) -> Value<'a> {
        Value { values, row: self.row, name: Some(name) }
    }

    /// Missing fields are left out, so that `#[serde(default)]` fills them.
    fn entries(
        self,
        fields: &'a [(&'a str, Values<'a>)],
        keeps_containers: bool,
    ) -> MapDeserializer<'a, impl Iterator<Item = (&'a str, Value<'a>)>, Fault> {
        let is_kept =
            move |values: &Values| (keeps_containers && values.is_container()) || !values.is_missing(self.row);
        MapDeserializer::new(
            fields.iter().filter(move |(_, values)| is_kept(values)).map(move |field| (field.0, self.field(field))),
        )
    }

    fn named<T>(self, result: Result<T, Fault>) -> Result<T, Fault> {
        result.map_err(|fault| match self.name {
            Some(name) => Fault(format!("`{name}` does not fit its Rust type: {fault}")),
            None => fault,
        })
    }

    fn text(self, texts: &'a Texts) -> Result<&'a str, Fault> {
        let bytes = texts.get(self.row).unwrap_or_default();
        std::str::from_utf8(bytes)
            .map_err(|_| Fault(format!("{} is not UTF-8; name the file's encoding", shown(bytes))))
    }
}

fn visit_spelled<'a, V: Visitor<'a>>(text: &'a str, kind: &Kind, visitor: V) -> Result<V::Value, Fault> {
    let unreadable = || Fault(format!("{} is no {kind}", shown(text.as_bytes())));
    match kind {
        Kind::Int => match number::Decimal::parse(text.as_bytes()).and_then(number::Decimal::to_int) {
            Some(value) => visitor.visit_i64(value),
            None => visitor.visit_i128(text.parse().map_err(|_| unreadable())?),
        },
        Kind::Float => visitor.visit_f64(number::parse_float(text.as_bytes()).ok_or_else(unreadable)?),
        Kind::Bool => visitor.visit_bool(number::parse_bool(text.as_bytes()).ok_or_else(unreadable)?),
        Kind::Json => serde_json::Deserializer::from_str(text).deserialize_any(visitor).map_err(Fault::custom),
        _ => visitor.visit_borrowed_str(text),
    }
}

impl<'a> IntoDeserializer<'a, Fault> for Value<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Value<'a> {
    type Error = Fault;

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq map
        identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        let row = self.row;
        let visited = match if self.values.is_container() { Some(self.values) } else { self.present() } {
            Some(Values::Entity(fields)) => return self.entries(fields, false).deserialize_any(visitor),
            Some(Values::List(list, values)) => {
                let items = list.range(row).map(|row| Value { values, row, ..self });
                return SeqDeserializer::new(items).deserialize_any(visitor);
            }
            Some(Values::Int(values)) => visitor.visit_i64(values[row]),
            Some(Values::Float(values)) => visitor.visit_f64(values[row]),
            Some(Values::Bool(values)) => visitor.visit_bool(values[row] == 1),
            Some(Values::Spelled(texts, kind)) => self.text(texts).and_then(|text| visit_spelled(text, kind, visitor)),
            Some(Values::Union(_)) | None => {
                visitor.visit_unit().map_err(|_: Fault| Fault::custom("a missing value needs an `Option`"))
            }
        };
        self.named(visited)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.values.is_missing(self.row) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Fault> {
        let Values::Entity(fields) = self.values else { return self.deserialize_any(visitor) };
        SeqDeserializer::new(fields.iter().map(|field| self.field(field))).deserialize_any(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        let Values::Entity(fields) = self.values else { return self.deserialize_any(visitor) };
        self.entries(fields, true).deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.present() {
            Some(Values::Entity(fields)) => visitor.visit_enum(MapAccessDeserializer::new(self.entries(fields, false))),
            Some(Values::Spelled(texts, kind)) => self.named(self.text(texts).and_then(|text| {
                match kind {
                    Kind::Json => serde_json::Deserializer::from_str(text)
                        .deserialize_enum(name, variants, visitor)
                        .map_err(Fault::custom),
                    _ => visitor.visit_enum(text.into_deserializer()),
                }
            })),
            _ => self.deserialize_any(visitor),
        }
    }
}
