//! The wide steps. Each function reads what follows the step's name.

use super::ast::{Collation, Join, JoinKind, Selection, SortBy, SortKey, StepKind};
use super::narrow::using;
use super::parser::Parser;
use crate::error::{Error, Result};

pub(super) fn sort(parser: &mut Parser) -> Result<StepKind> {
    let starts_with_by = parser.at("by") && !parser.peek().ends_step();
    let sorted = parser.complete(|parser| parser.commas(sort_key).map(StepKind::Sort));
    sorted.map_err(|error| match parser.token.text {
        _ if starts_with_by => error.hint("`sort` takes no `by`: write `sort a, b desc`"),
        "asc" | "ascending" => error.hint("ascending is the default, so leave this word out"),
        _ => error,
    })
}

pub(super) fn sort_key(parser: &mut Parser) -> Result<SortKey> {
    let by = sort_by(parser)?;
    let mut key = SortKey { by, descending: false, collation: Collation::Standard, missing_first: false };
    loop {
        let may_collate = matches!(key.collation, Collation::Standard);
        if !key.descending && parser.eat("desc") {
            key.descending = true;
        } else if may_collate && parser.eat("natural") {
            key.collation = Collation::Natural;
        } else if may_collate && parser.eat("bytes") {
            key.collation = Collation::Bytes;
        } else if may_collate && parser.eat("in") {
            key.collation = Collation::File(parser.text_argument("a path in quotes")?);
        } else if !key.missing_first && parser.eat("missing") {
            parser.expect("first").map_err(|error| error.hint("missing values come last unless asked otherwise"))?;
            key.missing_first = true;
        } else {
            return Ok(key);
        }
    }
}

fn sort_by(parser: &mut Parser) -> Result<SortBy> {
    if let Some(fields) = parser.lone_pattern()? {
        return Ok(SortBy::Fields(fields));
    }
    // In `chrom in "ref.fa.fai"`, `in` is not the operator.
    let mut ahead = *parser;
    ahead.arithmetic()?;
    let has_order_file = ahead.at("in") && ahead.peek().is_textual();
    if has_order_file { parser.arithmetic() } else { parser.expr() }.map(SortBy::Value)
}

pub(super) fn group(parser: &mut Parser) -> Result<StepKind> {
    fn rest(parser: &mut Parser, fields: Option<Selection>) -> Result<StepKind> {
        Ok(StepKind::Group { fields, by: parser.by_keys()?, name: parser.optional("as", Parser::name)? })
    }
    parser.either_form(
        |parser| rest(parser, None),
        |parser| parser.renaming_selection().and_then(|fields| rest(parser, Some(fields))),
    )
}

pub(super) fn aggregate(parser: &mut Parser) -> Result<StepKind> {
    parser.either_form(aggregate_using, aggregate_outputs)
}

fn aggregate_using(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::AggregateUsing { fields: parser.renaming_selection()?, using: using(parser)?, by: parser.by_keys()? })
}

fn aggregate_outputs(parser: &mut Parser) -> Result<StepKind> {
    let outputs = parser.commas(|parser| {
        if parser.at_binding() {
            return Ok((Some(parser.name()?), parser.clause("=", Parser::expr)?));
        }
        Ok((None, parser.expr()?))
    })?;
    if parser.at("as") {
        return Err(parser.expected("by").hint("the name comes first: `aggregate total = sum(a)`"));
    }
    Ok(StepKind::Aggregate { outputs, by: parser.by_keys()? })
}

pub(super) fn pivot(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Pivot {
        value: parser.expr()?,
        rows: parser.optional("rows", Parser::keys)?,
        column: parser.clause("column", Parser::expr)?,
        keys: parser.optional("keys", |parser| parser.commas(Parser::label))?,
    })
}

pub(super) fn join_kind(word: &str) -> Option<JoinKind> {
    Some(match word {
        "inner" => JoinKind::Inner,
        "left" => JoinKind::Left,
        "right" => JoinKind::Right,
        "full" => JoinKind::Full,
        "semi" => JoinKind::Semi,
        "anti" => JoinKind::Anti,
        "cross" => JoinKind::Cross,
        _ => return None,
    })
}

pub(super) fn join(parser: &mut Parser) -> Result<StepKind> {
    let kind = join_kind(parser.token.text).inspect(|_| _ = parser.advance());
    if parser.token.is_name() && !parser.at("read") && parser.peek().is_textual() {
        return Err(Error::meta("this is not a kind of join")
            .at(parser.token.span)
            .hint("write one of inner, left, right, full, semi, anti and cross, or none"));
    }
    Ok(StepKind::Join(Join {
        kind: kind.unwrap_or_default(),
        source: parser.source()?,
        alias: parser.optional("as", Parser::name)?,
        on: parser.optional("on", Parser::join_keys)?,
        condition: parser.optional("where", Parser::expr)?,
        prefix: parser.eat("prefix"),
    }))
}

pub(super) fn bring(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Bring {
        fields: parser.renaming_selection()?,
        source: parser.clause("from", Parser::source)?,
        on: parser.clause("on", Parser::join_keys)?,
    })
}

pub(super) fn cogroup(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Cogroup { source: parser.source()?, on: parser.clause("on", Parser::join_keys)? })
}
