//! The narrow steps. Each function reads what follows the step's name.

use super::ast::{Conversion, Expr, Pipeline, Selection, Separator, StepKind};
use super::parser::{PARENTHESES, Parser};
use super::wide::sort_key;
use crate::error::{Error, Result};

pub(super) fn reorder(parser: &mut Parser) -> Result<StepKind> {
    let fields = parser.selection()?;
    Ok(StepKind::Reorder { fields, to_end: parser.optional("to", |parser| parser.expect("end"))?.is_some() })
}

pub(super) fn rename(parser: &mut Parser) -> Result<StepKind> {
    let fields = parser.renaming_selection()?;
    if fields.items.iter().all(|item| item.rename.is_none()) {
        return Ok(StepKind::RenameUsing { fields, using: using(parser)? });
    }
    match fields.items.iter().find(|item| item.rename.is_none()) {
        Some(item) => Err(Error::meta("this field is given no new name").at(item.span)),
        None => Ok(StepKind::Rename(fields)),
    }
}

pub(super) fn set(parser: &mut Parser) -> Result<StepKind> {
    let assignments = parser.commas(|parser| Ok((parser.path()?, parser.clause("=", Parser::expr)?)))?;
    Ok(StepKind::Set { assignments, by: parser.by_keys()? })
}

pub(super) fn transform(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Transform { fields: parser.renaming_selection()?, using: using(parser)?, by: parser.by_keys()? })
}

pub(super) fn fuse(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Fuse { fields: parser.selection()?, into: parser.clause("->", Parser::name)?, using: using(parser)? })
}

pub(super) fn fission(parser: &mut Parser) -> Result<StepKind> {
    let field = parser.path()?;
    let into = parser.clause("->", |parser| parser.commas(Parser::name))?;
    Ok(StepKind::Fission { field, into, using: using(parser)? })
}

pub(super) fn convert(parser: &mut Parser) -> Result<StepKind> {
    const SHAPES: [(&str, Conversion); 4] = [
        ("required", Conversion::Required),
        ("optional", Conversion::Optional),
        ("list", Conversion::List),
        ("single", Conversion::Single),
    ];
    let fields = parser.renaming_selection()?;
    parser.expect("to")?;
    let to = match SHAPES.into_iter().find(|(keyword, _)| parser.eat(keyword)) {
        Some((_, shape)) => shape,
        None => Conversion::Type(parser.type_expr()?),
    };
    Ok(StepKind::Convert { fields, to })
}

pub(super) fn translate(parser: &mut Parser) -> Result<StepKind> {
    let fields = parser.renaming_selection()?;
    let mapping = parser.clause("using", |parser| parser.entries(Parser::expr))?;
    Ok(StepKind::Translate { fields, mapping, strict: parser.eat("strict") })
}

pub(super) fn default(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Default { fields: parser.selection()?, value: parser.clause("=", Parser::expr)? })
}

pub(super) fn clear(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Clear { fields: parser.selection()?, condition: parser.clause("if", Parser::expr)? })
}

pub(super) fn nest(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Nest { fields: parser.renaming_selection()?, under: parser.clause("under", Parser::path)? })
}

pub(super) fn renest(parser: &mut Parser) -> Result<StepKind> {
    fn rest(parser: &mut Parser, fields: Option<Selection>) -> Result<StepKind> {
        Ok(StepKind::Renest { fields, by: by_text(parser)? })
    }
    parser.either_form(
        |parser| parser.selection().and_then(|fields| rest(parser, Some(fields))),
        |parser| rest(parser, None),
    )
}

pub(super) fn flatten(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Flatten { by: by_text(parser)? })
}

pub(super) fn split(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Split {
        fields: parser.renaming_selection()?,
        by: parser.clause("by", separator)?,
        then: parser.optional("then", separator)?,
        pairs: parser.optional("pairs", separator)?,
        into: parser.optional("into", |parser| parser.commas(Parser::label))?.unwrap_or_default(),
    })
}

pub(super) fn zip(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Zip {
        fields: parser.renaming_selection()?,
        by: parser.optional("by", separator)?,
        under: parser.clause("under", Parser::path)?,
    })
}

pub(super) fn unpivot(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Unpivot {
        fields: parser.selection()?,
        key: parser.clause("into", Parser::name)?,
        value: parser.clause(",", Parser::name)?,
    })
}

pub(super) fn within(parser: &mut Parser) -> Result<StepKind> {
    let field = parser.path()?;
    let steps = parser.enclosed(PARENTHESES, Parser::steps)?;
    Ok(StepKind::Within { field, pipeline: Pipeline { source: None, steps } })
}

pub(super) fn head(parser: &mut Parser) -> Result<StepKind> {
    if parser.eat("while") {
        return parser.expr().map(StepKind::HeadWhile);
    }
    Ok(StepKind::Head { count: parser.expr()?, by: parser.by_keys()? })
}

pub(super) fn skip(parser: &mut Parser) -> Result<StepKind> {
    let step = if parser.eat("while") { StepKind::SkipWhile } else { StepKind::Skip };
    parser.expr().map(step)
}

pub(super) fn index(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Index { name: parser.clause("as", Parser::name)?, by: parser.by_keys()? })
}

pub(super) fn sample(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Sample { fraction: parser.expr()?, seed: parser.optional("seed", Parser::expr)? })
}

pub(super) fn assert(parser: &mut Parser) -> Result<StepKind> {
    if !parser.at("unique") && !parser.at("sorted") {
        assert_condition(parser)
    } else if parser.peek().opens_regex() {
        assert_keys(parser)
    } else if parser.peek().text == "*" {
        // `sorted * desc` is also a product.
        parser.either_form(assert_keys, assert_condition)
    } else {
        parser.either_form(assert_condition, assert_keys)
    }
}

fn assert_condition(parser: &mut Parser) -> Result<StepKind> {
    let condition = parser.expr()?;
    Ok(StepKind::Assert {
        condition,
        divert: parser.optional("else", |parser| parser.clause("write", Parser::endpoint))?,
    })
}

fn assert_keys(parser: &mut Parser) -> Result<StepKind> {
    let step =
        if parser.advance().text == "unique" { StepKind::AssertUnique(parser.keys()?) } else { assert_sorted(parser)? };
    if parser.at("else") {
        let error = Error::meta("`else write` goes only with a condition").at(parser.advance().span);
        return Err(error.hint("`count by KEY | filter _count > 1` lists the keys that repeat"));
    }
    Ok(step)
}

fn assert_sorted(parser: &mut Parser) -> Result<StepKind> {
    let keys = parser.commas(|parser| {
        // KEYS may be named, though nothing here uses the name.
        if parser.at_binding() {
            parser.name()?;
            parser.advance();
        }
        sort_key(parser)
    });
    keys.map(StepKind::AssertSorted)
}

pub(super) fn tag(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Tag { fields: parser.selection()?, tag: parser.clause("as", Parser::name)? })
}

pub(super) fn using(parser: &mut Parser) -> Result<Expr> {
    parser.clause("using", Parser::expr)
}

fn by_text(parser: &mut Parser) -> Result<Expr> {
    parser.clause("by", |parser| parser.text_argument("a separator in quotes"))
}

fn separator(parser: &mut Parser) -> Result<Separator> {
    if parser.token.opens_regex() {
        return parser.regex().map(Separator::Regex);
    }
    parser.text_argument("a separator in quotes or a /regex/").map(Separator::Text)
}
