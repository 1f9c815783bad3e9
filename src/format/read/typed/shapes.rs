//! Arrow's types as shapes.

use std::collections::HashSet;

use arrow_schema::{DataType, Field, Fields, UnionFields};

use crate::data::{Form, Kind, Leaf, Repr, Shape, Slots, quoted_name};
use crate::error::{Error, Result};

/// What a file's statistics say about its top-level fields.
#[derive(Default)]
pub(super) struct Extents {
    /// The 64-bit integers that hold only what a computed int can: not the least value, and none beyond the greatest.
    pub narrow: HashSet<String>,
    /// Those with a date outside the years 0 to 9999. Their dates are read as text.
    pub distant: HashSet<String>,
}

impl Extents {
    pub fn include(&mut self, other: Extents) {
        self.narrow.retain(|name| other.narrow.contains(name));
        self.distant.extend(other.distant);
    }
}

/// The type of the values, whichever way they are encoded.
pub(super) fn decoded(of: &DataType) -> &DataType {
    match of {
        DataType::Dictionary(_, values) => decoded(values),
        DataType::RunEndEncoded(_, values) => decoded(values.data_type()),
        _ => of,
    }
}

/// The item of any kind of list. That of a map is a struct of its key and its value.
pub(super) fn item(of: &DataType) -> Option<&Field> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView, Map};
    match of {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) | Map(item, _) => {
            Some(item)
        }
        _ => None,
    }
}

/// `None` for a nested type.
pub(super) fn kind(of: &DataType) -> Option<Kind> {
    use DataType::*;
    Some(match decoded(of) {
        Null => Kind::Unknown,
        Boolean => Kind::Bool,
        // As in JSON, a whole number that may not fit in an int is a float that keeps its digits.
        UInt64 => Kind::Float,
        of if of.is_integer() => Kind::Int,
        of if of.is_numeric() => Kind::Float,
        // In seconds.
        Duration(_) => Kind::Float,
        Date32 | Date64 => Kind::Date,
        Time32(_) | Time64(_) => Kind::Time,
        Timestamp(..) => Kind::Datetime,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Kind::Bytes,
        of if of.is_nested() => return None,
        _ => Kind::Text,
    })
}

/// Whether two files' columns can be read as one.
pub(super) fn are_alike(left: &DataType, right: &DataType) -> bool {
    match (decoded(left), decoded(right)) {
        (DataType::Struct(left), DataType::Struct(right)) => {
            let has_like = |field: &Field| {
                right.find(field.name()).is_some_and(|(_, other)| are_alike(field.data_type(), other.data_type()))
            };
            left.len() == right.len() && left.iter().all(|field| has_like(field))
        }
        (left @ DataType::Map(..), right @ DataType::Map(..)) => left.equals_datatype(right),
        (left, right) => match (item(left), item(right)) {
            (Some(left), Some(right)) => are_alike(left.data_type(), right.data_type()),
            _ => left == right || kind(left) == kind(right) && matches!(kind(left), Some(Kind::Text | Kind::Bytes)),
        },
    }
}

/// Refuses a name that stands twice, since one of its fields would be lost.
pub(super) fn check(fields: &Fields) -> Result<()> {
    let mut seen = HashSet::new();
    for field in fields {
        if !seen.insert(field.name()) {
            return Err(Error::data(format!("two fields are called {}", quoted_name(field.name()))));
        }
        let innermost = std::iter::successors(Some(&**field), |field| item(decoded(field.data_type()))).last();
        if let Some(DataType::Struct(inner)) = innermost.map(|field| decoded(field.data_type())) {
            check(inner)?;
        }
    }
    Ok(())
}

pub(super) fn fields(fields: &Fields, extents: &Extents, slots: &mut Slots) -> Vec<(String, Shape)> {
    let mut field = |field: &Field| {
        let mut shape = shape(field, extents.narrow.contains(field.name()), slots);
        if extents.distant.contains(field.name()) {
            make_dates_text(&mut shape);
        }
        shape
    };
    fields.iter().map(|each| (each.name().clone(), field(each))).collect()
}

fn make_dates_text(shape: &mut Shape) {
    match shape {
        Shape::Leaf(Leaf { kind: kind @ (Kind::Date | Kind::Datetime), .. }) => *kind = Kind::Text,
        Shape::Entity(fields) => fields.iter_mut().for_each(|(_, field)| make_dates_text(field)),
        Shape::List(_, item) => make_dates_text(item),
        Shape::Leaf(_) | Shape::Union(_) => {}
    }
}

pub(super) fn shape(field: &Field, is_narrow: bool, slots: &mut Slots) -> Shape {
    let of = decoded(field.data_type());
    let mut shape = match (of, item(of)) {
        (DataType::Struct(inner), _) => Shape::Entity(fields(inner, &Extents::default(), slots)),
        (DataType::Map(..), Some(entry)) => {
            let mut entry = shape(entry, false, slots);
            if let Shape::Entity(fields) = &mut entry {
                fields.iter_mut().zip(["key", "value"]).for_each(|((name, _), usual)| usual.clone_into(name));
            }
            Shape::list(entry, slots)
        }
        (_, Some(item)) => Shape::list(shape(item, false, slots), slots),
        (DataType::Union(members, _), _) => union(members, slots),
        _ => leaf(field, of, is_narrow, slots).into(),
    };
    if field.is_nullable() {
        shape.set_optional(true);
    }
    shape
}

fn leaf(field: &Field, of: &DataType, is_narrow: bool, slots: &mut Slots) -> Leaf {
    let is_json = field.extension_type_name() == Some("arrow.json") && of.is_string();
    let is_uuid = field.extension_type_name() == Some("arrow.uuid")
        || field.metadata().get("logicalType").is_some_and(|logical| logical == "uuid");
    let is_uuid = is_uuid && *of == DataType::FixedSizeBinary(16);
    let (kind, is_native) = match (of, kind(of).unwrap_or(Kind::Unknown)) {
        _ if is_json => (Kind::Json, false),
        _ if is_uuid => (Kind::Text, false),
        (DataType::Int64 | DataType::UInt64, kind) => (if is_narrow { Kind::Int } else { kind }, is_narrow),
        (DataType::Float16 | DataType::Float32 | DataType::Float64, kind) | (_, kind @ (Kind::Int | Kind::Bool)) => {
            (kind, true)
        }
        // A decimal keeps its digits.
        (_, kind) => (kind, false),
    };
    let slot = slots.add(if is_native { Repr::native(&kind) } else { Repr::Text });
    slots.set_stored_type(slot, kind.clone(), if is_uuid { DataType::Utf8 } else { of.clone() });
    Leaf {
        slot,
        optional: of.is_floating(),
        kind,
        form: if is_native { Form::Native } else { Form::Spelled },
        tag: None,
    }
}

/// Plain members of one kind, as int and long are, become one. The nested ones follow, in their order.
fn union(members: &UnionFields, slots: &mut Slots) -> Shape {
    let members = || members.iter().map(|(_, member)| member);
    let mut kinds = Vec::new();
    for kind in members().filter_map(|member| kind(member.data_type())).filter(|kind| *kind != Kind::Unknown) {
        kinds.extend((!kinds.contains(&kind)).then_some(kind));
    }
    let mut shapes: Vec<Shape> = kinds.into_iter().map(|kind| Shape::spelled(&kind.into(), slots)).collect();
    shapes.extend(
        members().filter(|member| kind(member.data_type()).is_none()).map(|member| shape(member, false, slots)),
    );
    shapes.iter_mut().for_each(|shape| shape.set_optional(true));
    match shapes.len() {
        0 => Shape::spelled(&Kind::Unknown.into(), slots),
        1 => shapes.remove(0),
        _ => Shape::Union(shapes),
    }
}
