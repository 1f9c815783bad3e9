//! Text to syntax tree, with spans. Time and memory are linear in the text.

pub(crate) mod ast;
mod definitions;
mod entities;
mod expr;
mod lexer;
mod mistakes;
mod narrow;
mod parser;
mod script;
mod selection;
mod source;
mod steps;
#[cfg(test)]
mod tests;
mod text;
mod types;
mod wide;

use crate::error::Result;
use ast::{Expr, Keys, Path, Pipeline, Script, Selection, TypeExpr};
pub(crate) use definitions::{STEP_NAMES, STEPS};
use parser::Parser;

/// The longest text that is parsed.
pub const MOST_SCRIPT_BYTES: usize = 16 << 20;
/// How deep brackets, pipelines, types, prefix operators and paths may nest. This bounds the parser's recursion.
const MOST_NESTING: usize = 64;
/// The height of an expression's tree, which `a + b + …` and `else if` raise without nesting. This bounds the
/// recursion of whatever walks the tree.
const MOST_EXPR_HEIGHT: usize = 500;

pub(crate) fn parse_script(text: &str) -> Result<Script> {
    Parser::whole(text, Parser::script)
}

/// Steps separated by `|`, with or without a source. It may be empty.
pub(crate) fn parse_pipeline(text: &str) -> Result<Pipeline> {
    Parser::whole(text, |parser| if parser.token.ends_pipeline() { Ok(Pipeline::default()) } else { parser.pipeline() })
}

pub(crate) fn parse_expr(text: &str) -> Result<Expr> {
    Parser::whole(text, Parser::expr)
}

/// A selection whose items may have `-> name`.
pub(crate) fn parse_selection(text: &str) -> Result<Selection> {
    Parser::whole(text, Parser::renaming_selection)
}

pub(crate) fn parse_keys(text: &str) -> Result<Keys> {
    Parser::whole(text, Parser::keys)
}

pub(crate) fn parse_sort_keys(text: &str) -> Result<Vec<ast::SortKey>> {
    Parser::whole(text, |parser| parser.commas(wide::sort_key))
}

pub(crate) fn parse_path(text: &str) -> Result<Path> {
    Parser::whole(text, Parser::path)
}

/// A type on its own, where a union needs no parentheses.
pub(crate) fn parse_type(text: &str) -> Result<TypeExpr> {
    Parser::whole(text, Parser::union_type)
}

/// The value of `--types`, such as `#chr:text,pos(1-based):int`.
pub(crate) fn parse_declared_types(text: &str) -> Result<Vec<(Path, TypeExpr)>> {
    Parser::whole(text, Parser::declared_types)
}
