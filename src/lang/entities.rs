//! The steps on typed entities. Each function reads what follows the step's name.

use super::ast::{LabelPlace, LabelRule, StepKind};
use super::parser::Parser;
use crate::error::Result;

pub(super) fn label(parser: &mut Parser) -> Result<StepKind> {
    parser.commas(rule).map(StepKind::Label)
}

fn rule(parser: &mut Parser) -> Result<LabelRule> {
    let name = parser.name()?;
    if parser.eat("at") {
        return Ok(LabelRule { name, place: LabelPlace::At(parser.path()?) });
    }
    parser.expect("if")?;
    let mut paths = vec![parser.clause("has", Parser::path)?];
    while parser.eat("and") {
        paths.push(parser.clause("has", Parser::path)?);
    }
    Ok(LabelRule { name, place: LabelPlace::Having(paths) })
}

pub(super) fn deduplicate(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Deduplicate { name: parser.name()?, by: parser.clause("by", Parser::keys)? })
}

pub(super) fn identify(parser: &mut Parser) -> Result<StepKind> {
    Ok(StepKind::Identify {
        name: parser.name()?,
        source: parser.clause("in", Parser::source)?,
        on: parser.clause("on", Parser::join_keys)?,
        using: parser.clause("using", Parser::expr)?,
    })
}
