//! The type of a result, as the meta phase has found it.

use std::fmt;

use crate::data::{Type, quoted_name};
use crate::format::schema_json;

/// A result's fields and their types. It displays as one field a line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schema {
    pub(super) row: Type,
    pub(super) is_single: bool,
}

impl Schema {
    /// Whether the result is one entity, and not a stream of them.
    pub fn is_single(&self) -> bool {
        self.is_single
    }

    /// Each field's name, and its type as a pipeline would write it.
    pub fn fields(&self) -> Vec<(&str, String)> {
        let Type::Entity(fields) = &self.row else { return Vec::new() };
        fields.iter().map(|(name, of)| (name.as_str(), of.to_string())).collect()
    }

    /// The schema file that [`ReadOptions::schema`](crate::ReadOptions::schema) reads.
    pub fn to_json(&self) -> String {
        schema_json(&self.row)
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fields().into_iter().try_for_each(|(name, of)| writeln!(out, "{}: {of}", quoted_name(name)))
    }
}
