//! Statements and pipelines.

use super::STEP_NAMES;
use super::ast::{Name, Pipeline, Script, Statement, Step};
use super::lexer::Kind;
use super::parser::{PARENTHESES, Parser, refuse_repeats};
use super::wide::join_kind;
use crate::error::{Error, Result, Span};

impl Parser<'_> {
    pub fn script(&mut self) -> Result<Script> {
        let mut statements = Vec::new();
        loop {
            if !self.at(";") && self.token.kind != Kind::End {
                statements.push(self.statement()?);
            }
            if !self.eat(";") {
                break;
            }
        }
        if statements.is_empty() {
            statements.push(Statement::Run { pipeline: Pipeline::default(), span: Span::default() });
        }
        Ok(Script { statements })
    }

    fn statement(&mut self) -> Result<Statement> {
        let start = self.token.span;
        Ok(match self.token.text {
            "let" => Statement::Let {
                name: self.clause("let", Self::let_name)?,
                pipeline: self.clause("=", Self::pipeline)?,
            },
            "fn" => {
                let name = self.clause("fn", Self::name)?;
                let parameters = self.bracketed(PARENTHESES, Self::name)?;
                refuse_repeats(&parameters)?;
                Statement::Function { name, parameters, body: self.clause("=", Self::expr)? }
            }
            "tag" if self.after(self.peek()).text == "is" => {
                Statement::Tag { tag: self.clause("tag", Self::name)?, parent: self.clause("is", Self::name)? }
            }
            _ => Statement::Run { pipeline: self.pipeline()?, span: self.since(start) },
        })
    }

    fn let_name(&mut self) -> Result<Name> {
        let name = self.name()?;
        let taken_by = match name.text.as_str() {
            word if STEP_NAMES.contains(&word) => "a step",
            word if join_kind(word).is_some() => "a kind of join",
            "input" => "the name of the command line's files",
            "read" | "let" | "fn" => "a word that starts a statement",
            _ => return Ok(name),
        };
        Err(Error::meta(format!("`{}` is {taken_by}, so `let` cannot use that name", name.text))
            .at(name.span)
            .hint(format!("choose another, such as `{}_rows`", name.text)))
    }

    pub fn pipeline(&mut self) -> Result<Pipeline> {
        let token = self.token;
        let is_source = match token.kind {
            _ if ["read", "input"].contains(&token.text) => true,
            // A name with more after it was meant as a step, and is best reported as an unknown one.
            Kind::Word => {
                let next = self.peek();
                !STEP_NAMES.contains(&token.text) && (next.ends_step() || ["let", "fn"].contains(&next.text))
            }
            _ => token.is_name() || token.is_textual() || ["{", "[", "("].contains(&token.text),
        };
        if !is_source {
            return Ok(Pipeline { source: None, steps: self.steps()? });
        }
        Ok(Pipeline { source: Some(self.source()?), steps: self.optional("|", Self::steps)?.unwrap_or_default() })
    }

    /// One or more, with `|` between them.
    pub fn steps(&mut self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        loop {
            steps.push(self.step()?);
            if !self.eat("|") {
                return Ok(steps);
            }
        }
    }
}
