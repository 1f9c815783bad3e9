//! Reads one step, by its entry in the table of definitions.

use super::ast::{Step, StepKind};
use super::definitions::{Definition, STEPS};
use super::lexer::Kind;
use super::parser::Parser;
use crate::error::Result;

impl Parser<'_> {
    pub fn step(&mut self) -> Result<Step> {
        let Some(Definition { read, example, .. }) = STEPS.iter().find(|step| self.at(step.name)) else {
            return Err(if self.token.kind == Kind::Word { self.unknown_step() } else { self.expected("a step") });
        };
        let start = self.advance().span;
        match self.complete(read) {
            Ok(kind) => Ok(Step { kind, span: self.since(start) }),
            Err(error) if error.hints().is_empty() => Err(error.hint(format!("for example: {example}"))),
            Err(error) => Err(error),
        }
    }

    /// What `read` gives, if the step ends there.
    pub fn complete(&mut self, read: impl FnOnce(&mut Self) -> Result<StepKind>) -> Result<StepKind> {
        let kind = read(self)?;
        if self.token.ends_step() { Ok(kind) } else { Err(self.expected("|")) }
    }

    /// Chooses between two forms of a step, such as those in which a word is a keyword and a field.
    pub fn either_form(
        &mut self,
        first: impl FnOnce(&mut Self) -> Result<StepKind>,
        second: impl FnOnce(&mut Self) -> Result<StepKind>,
    ) -> Result<StepKind> {
        self.either(|parser| parser.complete(first), |parser| parser.complete(second))
    }
}
