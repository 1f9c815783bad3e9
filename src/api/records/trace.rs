//! Finds a Rust type's structure from its `Deserialize`, without any data.
//!
//! Each probe leads the type to one of its parts, and stops with what that part asks for. So a part that would refuse
//! a made-up value, as a date does, hides nothing that comes after it in a struct.

use std::any::type_name;
use std::fmt::{self, Display};

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use crate::plan::RustType;

/// A type that nests deeper than this holds itself.
const DEEPEST: usize = 32;

pub(in crate::api) fn type_of<T: DeserializeOwned>() -> RustType {
    trace(&|route| T::deserialize(Probe(Some(route))).err().unwrap_or(Asked::Other), &[], &[])
}

fn trace(ask: &dyn Fn(&[Turn]) -> Asked, route: &[Turn], enclosing: &[&str]) -> RustType {
    let further = |turn| [route, &[turn]].concat();
    let part = |index, enclosing: &[&str]| trace(ask, &further(Turn::Into(index)), enclosing);
    match ask(route) {
        _ if route.len() > DEEPEST => RustType::Any,
        Asked::Plain(of) => of,
        Asked::Option => RustType::Option(Box::new(part(0, enclosing))),
        Asked::List => RustType::List(Box::new(part(0, enclosing))),
        Asked::Map if ask(&further(Turn::Key)) == Asked::Plain(RustType::Text) => {
            RustType::Map(Box::new(part(0, enclosing)))
        }
        Asked::Tuple(length, name) if !enclosing.contains(&name) => {
            RustType::Tuple((0..length).map(|index| part(index, &[enclosing, &[name]].concat())).collect())
        }
        Asked::Struct(names, name) if !enclosing.contains(&name) => {
            let mut fields: Vec<(Vec<&str>, RustType)> = Vec::new();
            for (index, &alias) in names.iter().enumerate() {
                // serde lists aliases among the fields, and tells a field's own name when it is given twice.
                let own = if let Asked::Repeated(own) = ask(&further(Turn::Twice(index))) { own } else { alias };
                match fields.iter_mut().find(|(known, _)| known[0] == own) {
                    Some((known, _)) => known.push(alias),
                    None => fields.push((vec![own, alias], part(index, &[enclosing, &[name]].concat()))),
                }
            }
            RustType::Struct(fields)
        }
        Asked::Enum(count) if (0..count).all(|index| ask(&further(Turn::Into(index))) != Asked::Content) => {
            RustType::Text
        }
        _ => RustType::Any,
    }
}

#[derive(Clone, Copy)]
enum Turn {
    /// To the field, member or variant with this number, or to the content of an option, a list or a map.
    Into(usize),
    /// To a map's key.
    Key,
    /// Gives a struct this field twice.
    Twice(usize),
}

/// What a probe has found. It is an error, since that ends the deserialization.
#[derive(Debug, PartialEq)]
enum Asked {
    Plain(RustType),
    Option,
    List,
    Map,
    /// With a name that only this type has.
    Tuple(usize, &'static str),
    Struct(&'static [&'static str], &'static str),
    Enum(usize),
    /// What a variant holds.
    Content,
    Repeated(&'static str),
    Other,
}

impl Display for Asked {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self:?}")
    }
}

impl std::error::Error for Asked {}

impl de::Error for Asked {
    fn custom<T: Display>(_: T) -> Self {
        Asked::Other
    }

    fn duplicate_field(field: &'static str) -> Self {
        Asked::Repeated(field)
    }
}

/// Follows a route. Without one, it makes up a value, to get past the earlier members of a tuple.
#[derive(Clone, Copy)]
struct Probe<'a>(Option<&'a [Turn]>);

const MADE_UP: Probe = Probe(None);

impl<'a> Probe<'a> {
    /// The next turn and the probe after it, or `asked` at the route's end.
    fn turn(self, asked: Asked) -> Result<Option<(Turn, Probe<'a>)>, Asked> {
        let next = |route: &'a [Turn]| route.split_first().map(|(turn, rest)| (*turn, Probe(Some(rest)))).ok_or(asked);
        self.0.map(next).transpose()
    }
}

impl IntoDeserializer<'_, Asked> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! plain {
    ($of:ident, $visit:ident($value:expr): $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
            self.turn(Asked::Plain(RustType::$of))?;
            visitor.$visit($value)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Asked;

    plain!(Bool, visit_bool(false): deserialize_bool);
    plain!(Int, visit_u8(1): deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    plain!(Int, visit_u8(1): deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    plain!(Float, visit_f64(1.0): deserialize_f32 deserialize_f64);
    plain!(Text, visit_str("1"): deserialize_char deserialize_str deserialize_string);
    serde::forward_to_deserialize_any!(bytes byte_buf unit unit_struct identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
        self.turn(Asked::Other)?;
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
        match self.turn(Asked::Option)? {
            Some((_, inner)) => visitor.visit_some(inner),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Asked> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
        visitor.visit_seq(SeqDeserializer::new(self.turn(Asked::List)?.map(|(_, item)| item).into_iter()))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Asked> {
        let turn = self.turn(Asked::Tuple(length, type_name::<V>()))?;
        let member = |index| match turn {
            Some((Turn::Into(wanted), member)) if wanted == index => member,
            _ => MADE_UP,
        };
        visitor.visit_seq(SeqDeserializer::new((0..length).map(member)))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value, Asked> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
        let entry = self.turn(Asked::Map)?.map(|turn| match turn {
            (Turn::Key, key) => (key, MADE_UP),
            (_, value) => (MADE_UP, value),
        });
        visitor.visit_map(MapDeserializer::new(entry.into_iter()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Asked> {
        let entries = match self.turn(Asked::Struct(names, type_name::<V>()))? {
            Some((Turn::Into(index), field)) => vec![(names[index], field)],
            Some((Turn::Twice(index), _)) => vec![(names[index], MADE_UP); 2],
            _ => return MADE_UP.deserialize_tuple(names.len(), visitor),
        };
        visitor.visit_map(MapDeserializer::new(entries.into_iter()))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Asked> {
        let index = if let Some((Turn::Into(index), _)) = self.turn(Asked::Enum(variants.len()))? { index } else { 0 };
        visitor.visit_enum(Variant(variants.get(index).ok_or(Asked::Other)?))
    }
}

/// A variant, by its name, that is given no content.
struct Variant(&'static str);

impl<'de> de::EnumAccess<'de> for Variant {
    type Error = Asked;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Asked> {
        Ok((seed.deserialize(self.0.into_deserializer())?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant {
    type Error = Asked;

    fn unit_variant(self) -> Result<(), Asked> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, _: S) -> Result<S::Value, Asked> {
        Err(Asked::Content)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, Asked> {
        Err(Asked::Content)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], _: V) -> Result<V::Value, Asked> {
        Err(Asked::Content)
    }
}
