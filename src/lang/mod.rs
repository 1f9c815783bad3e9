//! Text to syntax tree, with spans.

pub(crate) mod ast;
