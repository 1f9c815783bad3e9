//! A schema tied to the slots that hold its values.

use std::sync::Arc;

use super::number::{MARKERS, is_marker};
use super::slot::{Repr, Slot, Slots};
use super::texts::Texts;
use super::types::{Kind, Type};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Shape {
    Leaf(Leaf),
    /// Missing where all its fields are.
    Entity(Vec<(String, Shape)>),
    /// The item's slots are in the list column's own frame. Missing where it is empty.
    List(Slot, Box<Shape>),
    /// In each row at most one member is present. No member is a union.
    Union(Vec<Shape>),
}

/// A plain value.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Leaf {
    pub slot: Slot,
    pub kind: Kind,
    pub form: Form,
    pub optional: bool,
    pub tag: Option<Arc<str>>,
}

/// How a leaf's column holds its values.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Form {
    /// A computed int, float or bool, in a column of that kind.
    Native,
    /// A text column in which every value is a valid spelling of the leaf's kind.
    Spelled,
    /// Text cut out of other text. Used as a number, it is read as one.
    Part,
    /// A text column of table cells as they were read, missing markers included.
    Cell(Arc<CellStyle>),
}

/// A column of one of the run's inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub input: usize,
    pub column: usize,
}

impl Origin {
    /// Stands for `--param`, whose value has the freedom of an inferred cell.
    pub const PARAMETER: Origin = Origin { input: usize::MAX, column: 0 };
}

/// How to read the cells of one table column.
#[derive(Debug, Clone, PartialEq, Default)]
pub(crate) struct CellStyle {
    /// The columns that the kind was inferred from; none if it was declared. A kind other than text holds for the
    /// sample only, unless the plan has the reader check these columns.
    pub inferred_from: Vec<Origin>,
    /// A format or a header gave the kind. The data may overrule it, but numbers of this kind are not codes.
    pub is_stated: bool,
    /// Spellings that are missing whatever the kind.
    pub missing: Vec<Vec<u8>>,
    pub has_decimal_comma: bool,
    /// Spellings of true and of false beside the usual ones.
    pub true_text: Option<Vec<u8>>,
    pub false_text: Option<Vec<u8>>,
    /// A cell that is no number, for messages.
    pub non_number: Option<Vec<u8>>,
}

impl CellStyle {
    /// Whether `cell` is missing in a column that is or is not read as text.
    #[inline]
    pub fn is_missing(&self, cell: &[u8], as_text: bool) -> bool {
        (!as_text && is_marker(cell)) || self.missing.iter().any(|marker| marker == cell)
    }

    /// `cells` less those that [`CellStyle::is_missing`] picks.
    pub fn present(&self, cells: &Texts, as_text: bool) -> Texts {
        let usual = MARKERS.into_iter().filter(|_| !as_text);
        cells.without(&usual.chain(self.missing.iter().map(Vec::as_slice)).collect::<Vec<_>>())
    }
}

impl Leaf {
    /// A leaf in the form that a computation gives its kind.
    pub fn computed(slot: Slot, kind: Kind) -> Leaf {
        let form = if matches!(kind, Kind::Int | Kind::Float | Kind::Bool) { Form::Native } else { Form::Spelled };
        Leaf { slot, kind, form, optional: false, tag: None }
    }

    pub fn style(&self) -> Option<&Arc<CellStyle>> {
        if let Form::Cell(style) = &self.form { Some(style) } else { None }
    }

    /// A table cell of inferred type, which may also be used as the text that it is.
    pub fn is_inferred(&self) -> bool {
        self.style().is_some_and(|style| !style.inferred_from.is_empty())
    }

    /// Whether nothing but the cells themselves speaks for the kind.
    pub fn is_guessed(&self) -> bool {
        self.is_inferred() && self.style().is_some_and(|style| !style.is_stated)
    }
}

impl From<Leaf> for Shape {
    fn from(leaf: Leaf) -> Shape {
        Shape::Leaf(leaf)
    }
}

impl Shape {
    /// New slots for values of type `of`, each held as its spelling.
    pub fn spelled(of: &Type, slots: &mut Slots) -> Shape {
        match of {
            Type::Plain { kind, optional, tag } => {
                let (slot, kind, tag) = (slots.add(Repr::Text), kind.clone(), tag.clone());
                Leaf { slot, kind, form: Form::Spelled, optional: *optional, tag }.into()
            }
            Type::Entity(fields) => {
                Shape::Entity(fields.iter().map(|(name, of)| (name.clone(), Shape::spelled(of, slots))).collect())
            }
            Type::List(item) => Shape::list(Shape::spelled(item, slots), slots),
            Type::Union(members) => Shape::Union(members.iter().map(|of| Shape::spelled(of, slots)).collect()),
        }
    }

    /// A list of `item` in a new slot.
    pub fn list(item: Shape, slots: &mut Slots) -> Shape {
        Shape::List(slots.add(Repr::List(item.slots())), Box::new(item))
    }

    pub fn to_type(&self) -> Type {
        match self {
            Shape::Leaf(Leaf { kind, optional, tag, .. }) => {
                Type::Plain { kind: kind.clone(), optional: *optional, tag: tag.clone() }
            }
            Shape::Entity(fields) => {
                Type::Entity(fields.iter().map(|(name, of)| (name.clone(), of.to_type())).collect())
            }
            Shape::List(_, item) => Type::List(Box::new(item.to_type())),
            Shape::Union(members) => Type::Union(members.iter().map(Shape::to_type).collect()),
        }
    }

    pub fn leaf(&self) -> Option<&Leaf> {
        if let Shape::Leaf(leaf) = self { Some(leaf) } else { None }
    }

    /// A list's item.
    pub fn item(&self) -> Option<&Shape> {
        if let Shape::List(_, item) = self { Some(item) } else { None }
    }

    /// An entity's fields; none for any other shape.
    pub fn fields(&self) -> &[(String, Shape)] {
        if let Shape::Entity(fields) = self { fields } else { &[] }
    }

    pub fn field(&self, name: &str) -> Option<&Shape> {
        self.fields().iter().find(|(known, _)| known == name).map(|(_, shape)| shape)
    }

    /// Calls `visit` with each leaf and list of this frame, in order. It does not enter lists.
    pub fn for_each_column<'a>(&'a self, visit: &mut impl FnMut(Slot, &'a Shape)) {
        match self {
            Shape::Leaf(Leaf { slot, .. }) | Shape::List(slot, _) => visit(*slot, self),
            Shape::Entity(fields) => fields.iter().for_each(|(_, field)| field.for_each_column(visit)),
            Shape::Union(members) => members.iter().for_each(|member| member.for_each_column(visit)),
        }
    }

    /// The slots of this frame, in order.
    pub fn slots(&self) -> Vec<Slot> {
        let mut slots = Vec::new();
        self.for_each_column(&mut |slot, _| slots.push(slot));
        slots
    }

    /// The slots at every depth.
    pub fn all_slots(&self) -> Vec<Slot> {
        let mut slots = Vec::new();
        self.for_each_column(&mut |slot, shape| {
            slots.push(slot);
            if let Shape::List(_, item) = shape {
                slots.extend(item.all_slots());
            }
        });
        slots
    }

    /// The same shape over other slots of this frame. Items of lists keep theirs.
    pub fn map_slots(&self, new: &mut impl FnMut(Slot) -> Slot) -> Shape {
        match self {
            Shape::Leaf(leaf) => Leaf { slot: new(leaf.slot), ..leaf.clone() }.into(),
            Shape::List(slot, item) => Shape::List(new(*slot), item.clone()),
            Shape::Entity(fields) => {
                Shape::Entity(fields.iter().map(|(name, field)| (name.clone(), field.map_slots(new))).collect())
            }
            Shape::Union(members) => Shape::Union(members.iter().map(|member| member.map_slots(new)).collect()),
        }
    }

    /// Marks every leaf of this frame as one that may be missing, or as one that may not.
    pub fn set_optional(&mut self, optional: bool) {
        match self {
            Shape::Leaf(leaf) => leaf.optional = optional,
            Shape::Entity(fields) => fields.iter_mut().for_each(|(_, field)| field.set_optional(optional)),
            Shape::List(..) | Shape::Union(_) => {}
        }
    }
}
