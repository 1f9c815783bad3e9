//! Types, schemas and batches of rows.
//!
//! A batch ([`Frame`]) is a flat set of columns, each known by a [`Slot`]. A [`Shape`] arranges slots into entities,
//! lists and unions. Entities and unions exist in the shape alone, so renaming and nesting touch no row.

pub(crate) mod blocks;
pub(crate) mod bytes;
mod column;
mod frame;
pub(crate) mod joining;
mod key_table;
mod marks;
pub(crate) mod native;
pub(crate) mod number;
pub(crate) mod numerals;
mod packing;
mod shape;
pub(crate) mod short;
pub(crate) mod simd;
mod slot;
mod table;
mod texts;
pub(crate) mod time;
mod types;

pub(crate) use column::{Column, List, MISSING_BOOL, MISSING_INT, NO_ROW, STORED_NAN, is_stored_nan, owners};
pub(crate) use frame::Frame;
pub(crate) use key_table::KeyTable;
pub(crate) use packing::{CellPacker, Layout, Packer};
pub(crate) use shape::{CellStyle, Form, Leaf, Origin, Shape};
pub(crate) use slot::{Repr, Slot, SlotSet, Slots};
pub(crate) use table::{Cells, Piece, Table, pieces};
pub(crate) use texts::{Bytes, Range, Texts, TextsBuilder};
pub(crate) use types::{Kind, Type, quoted_name};
