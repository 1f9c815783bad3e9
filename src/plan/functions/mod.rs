//! The functions of expressions. Each is one entry in its family's table.

mod arguments;
mod conversion;
mod json;
mod list;
mod number;
mod regex;
mod text;
mod time;

use std::ops::RangeInclusive;

use super::aggregates;
use super::builder::Builder;
use super::coerce::Term;
use super::scope::Scope;
use crate::data::Shape;
use crate::error::{Error, Result, Span};
use crate::lang::ast::{Expr, ExprKind, Name};

/// The help and the reference are made from these entries.
pub(crate) struct Function {
    /// A call as the manual writes it. It begins with the name, and a `?` marks an argument that may be left out:
    /// `round(x, digits?)`. A last argument `…` allows any number more.
    pub usage: &'static str,
    pub gives: &'static str,
    /// An expression and its value as JSON. That of a window function is over rows in which `x` is 3, 1 and 2.
    pub example: [&'static str; 2],
    pub(in crate::plan) compile: fn(&mut Builder, &Call) -> Result<Shape>,
}

/// Each with its heading in the reference.
pub(crate) const FAMILIES: &[(&str, &[Function])] = &[
    ("Text", text::FUNCTIONS),
    ("Regex", regex::FUNCTIONS),
    ("Numbers", number::FUNCTIONS),
    ("Conversion", conversion::FUNCTIONS),
    ("Conversion", json::FUNCTIONS),
    ("Dates and times", time::FUNCTIONS),
    ("Lists", list::FUNCTIONS),
    ("Aggregates", aggregates::FUNCTIONS),
    ("Window functions", super::windows::FUNCTIONS),
];

impl Function {
    pub fn name(&self) -> &'static str {
        self.usage.split('(').next().unwrap_or_default()
    }

    fn arity(&self) -> RangeInclusive<usize> {
        let arguments =
            self.usage[self.name().len()..].trim_matches(['(', ')']).split(", ").filter(|name| !name.is_empty());
        let least = arguments.clone().filter(|name| !name.ends_with(['?', '…'])).count();
        least..=if self.usage.contains('…') { usize::MAX } else { arguments.count() }
    }
}

/// A call with the right number of arguments, none of which has been checked yet.
pub(super) struct Call<'a> {
    pub name: &'a str,
    pub args: &'a [Expr],
    pub scope: &'a Scope,
    pub span: Span,
}

impl Call<'_> {
    pub fn term(&self, builder: &mut Builder, index: usize) -> Result<Term> {
        builder.term(&self.args[index], self.scope)
    }

    /// The body of the lambda at `index`, with its parameter standing for `item`. Call it inside [`Builder::each`].
    pub fn lambda(&self, builder: &mut Builder, index: usize, item: &Term) -> Result<Term> {
        let ExprKind::Lambda { parameter, body } = &self.args[index].kind else {
            return Err(Error::meta(format!("`{}` needs a lambda here, such as `x => x > 1`", self.name))
                .at(self.args[index].span));
        };
        let scope = self.scope.with_variable(builder, &parameter.text, item.clone());
        builder.term(body, &scope)
    }
}

fn functions() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().flat_map(|(_, family)| *family)
}

impl Builder<'_> {
    pub(super) fn call(&mut self, name: &Name, args: &[Expr], scope: &Scope) -> Result<Term> {
        let call = Call { name: &name.text, args, scope, span: self.span };
        let miscounted = |usage: &str| {
            Error::meta(format!("`{}` is called as `{usage}`, but has {} arguments here", name.text, args.len()))
        };
        let shape = if let Some(defined) = self.definitions.function(&name.text) {
            let names: Vec<&str> = defined.parameters.iter().map(|parameter| parameter.text.as_str()).collect();
            if names.len() != args.len() {
                return Err(miscounted(&format!("{}({})", name.text, names.join(", "))));
            }
            // The body sees its parameters and the row, but not the caller's variables or later functions.
            let mut inner = Scope { variables: Vec::new(), ..scope.clone() };
            for (index, parameter) in names.into_iter().enumerate() {
                let argument = call.term(self, index)?;
                inner = inner.with_variable(self, parameter, argument);
            }
            let outer = std::mem::replace(&mut self.definitions.visible_functions, defined.earlier);
            let body = self.term(&defined.body, &inner);
            self.definitions.visible_functions = outer;
            body?.shape
        } else if let Some(closure) = self.settings.embedded.closures.get(&name.text) {
            self.call_closure(closure.clone(), &call)?
        } else {
            let function = functions().find(|function| function.name() == name.text).ok_or_else(|| {
                let names =
                    functions().map(|function| -> &str { function.name() }).chain(self.definitions.function_names());
                let error = Error::meta(format!("there is no function `{}`", name.text)).at(name.span);
                let error = error.suggesting(&name.text, names);
                // A column such as `pos(1-based)` reads as a call.
                let fields = super::paths::entity(&scope.row.shape);
                let hint = fields.and_then(|fields| super::paths::backticks_hint(fields, &name.text));
                hint.into_iter().fold(error, Error::hint)
            })?;
            if !function.arity().contains(&args.len()) {
                return Err(miscounted(function.usage));
            }
            (function.compile)(self, &call)?
        };
        Ok(Term::new(shape, format!("the result of `{}`", name.text), call.span))
    }
}
