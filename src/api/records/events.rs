//! Reduces serde's data model to gaul's: plain values, lists and entities. Enums are laid out as in `serde_json`.

use std::fmt::NumBuffer;

use serde::ser::{self, Serialize, Serializer};

use super::Fault;

#[derive(Debug, Clone, Copy)]
pub(super) enum Event<'a> {
    Missing,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(&'a str),
    OpenList,
    CloseList,
    OpenEntity,
    Key(&'a str),
    CloseEntity,
}

pub(super) type Taken = Result<(), Fault>;

pub(super) trait Listener {
    fn take(&mut self, event: Event) -> Taken;
}

pub(super) fn announce(value: &(impl Serialize + ?Sized), listener: &mut dyn Listener) -> Taken {
    value.serialize(Events(listener))
}

/// Passes a plain value on as a key.
struct AsKey<'a>(&'a mut dyn Listener);

impl Listener for AsKey<'_> {
    fn take(&mut self, event: Event) -> Taken {
        match event {
            Event::Text(key) => self.0.take(Event::Key(key)),
            Event::Int(key) => self.0.take(Event::Key(key.format_into(&mut NumBuffer::new()))),
            _ => Err(Fault("a map's key must be a string or an integer".to_owned())),
        }
    }
}

struct Events<'a>(&'a mut dyn Listener);

/// An open list or entity, and the events that close it.
struct Open<'a>(&'a mut dyn Listener, &'static [Event<'static>]);

impl<'a> Events<'a> {
    fn open(self, opening: &[Event], closing: &'static [Event<'static>]) -> Result<Open<'a>, Fault> {
        opening.iter().try_for_each(|&event| self.0.take(event))?;
        Ok(Open(self.0, closing))
    }
}

impl Open<'_> {
    fn close(self) -> Taken {
        self.1.iter().try_for_each(|&event| self.0.take(event))
    }
}

macro_rules! plain {
    ($event:ident: $($method:ident($of:ty))*) => {$(
        fn $method(self, value: $of) -> Taken {
            self.0.take(Event::$event(value.into()))
        }
    )*};
}

impl<'a> Serializer for Events<'a> {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = Open<'a>;
    type SerializeTuple = Open<'a>;
    type SerializeTupleStruct = Open<'a>;
    type SerializeTupleVariant = Open<'a>;
    type SerializeMap = Open<'a>;
    type SerializeStruct = Open<'a>;
    type SerializeStructVariant = Open<'a>;

    plain!(Bool: serialize_bool(bool));
    plain!(Int: serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128));
    plain!(Int: serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64));
    plain!(Float: serialize_f64(f64));
    plain!(Text: serialize_str(&str));

    fn serialize_u128(self, value: u128) -> Taken {
        self.serialize_i128(value.try_into().map_err(|_| Fault(format!("{value} is too large for an int")))?)
    }

    /// By way of its digits, so that 0.1 does not become 0.10000000149011612.
    fn serialize_f32(self, value: f32) -> Taken {
        self.serialize_f64(zmij::Buffer::new().format(value).parse().unwrap_or(value.into()))
    }

    fn serialize_char(self, value: char) -> Taken {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_bytes(self, value: &[u8]) -> Taken {
        self.collect_seq(value)
    }

    fn serialize_none(self) -> Taken {
        self.0.take(Event::Missing)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Taken {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Taken {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &str) -> Taken {
        self.serialize_none()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Taken {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Taken {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, variant: &str, value: &T) -> Taken {
        self.collect_map([(variant, value)])
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Open<'a>, Fault> {
        self.open(&[Event::OpenList], &[Event::CloseList])
    }

    fn serialize_tuple(self, _: usize) -> Result<Open<'a>, Fault> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Open<'a>, Fault> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Open<'a>, Fault> {
        self.open(&[Event::OpenEntity, Event::Key(variant), Event::OpenList], &[Event::CloseList, Event::CloseEntity])
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Open<'a>, Fault> {
        self.open(&[Event::OpenEntity], &[Event::CloseEntity])
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Open<'a>, Fault> {
        self.serialize_map(None)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Open<'a>, Fault> {
        self.open(&[Event::OpenEntity, Event::Key(variant), Event::OpenEntity], &[Event::CloseEntity; 2])
    }
}

macro_rules! compound {
    ($($name:ident::$method:ident($($key:ident)?),)*) => {$(
        impl ser::$name for Open<'_> {
            type Ok = ();
            type Error = Fault;

            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Taken {
                $(self.0.take(Event::Key($key))?;)?
                announce(value, self.0)
            }

            fn end(self) -> Taken {
                self.close()
            }
        }
    )*};
}

compound! {
    SerializeSeq::serialize_element(),
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(key),
    SerializeStructVariant::serialize_field(key),
}

impl ser::SerializeMap for Open<'_> {
    type Ok = ();
    type Error = Fault;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Taken {
        announce(key, &mut AsKey(self.0))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Taken {
        announce(value, self.0)
    }

    fn end(self) -> Taken {
        self.close()
    }
}
