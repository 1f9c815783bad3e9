//! Writes pipelines as a script. Each piece of code is parsed alone and then in its step, so none can add a step.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::Pipeline;
use crate::error::{Error, Result, Span};
use crate::io::Location;
use crate::lang;
use crate::plan::{Closure, Embedded};

/// A source or a step. Clones of a pipeline share it, so its address stands for all that leads up to it.
pub(super) type Stage = Arc<[Part]>;

fn address(stage: &Stage) -> usize {
    stage.as_ptr().addr()
}

#[derive(Clone)]
pub(super) enum Part {
    /// Keywords and quoted values.
    Word(String),
    /// The program's own text, and a parser that must take all of it.
    Code(String, fn(&str) -> Result<()>),
    /// A call of a closure with a selection, or else with `_`.
    Call(Arc<Closure>, Option<String>),
    Source(Pipeline),
    /// The steps of `within`.
    Inner(Pipeline),
    /// The source of the steps of `within`.
    Nested,
    /// The source of `from_rows`.
    Rows(Arc<Location>),
    /// A stage of its own, which gives the rows so far a `let` name.
    Name(String),
    Mistake(Error),
}

pub(super) fn word(text: impl Into<String>) -> Part {
    Part::Word(text.into())
}

/// Code that is checked only as part of its step. That step must have no place after it for a source or a `write`.
pub(super) fn code(text: &str) -> Part {
    Part::Code(text.to_owned(), |_| Ok(()))
}

pub(super) fn expr(text: &str) -> Part {
    Part::Code(text.to_owned(), |text| lang::parse_expr(text).map(drop))
}

pub(super) fn selection(text: &str) -> Part {
    Part::Code(text.to_owned(), |text| lang::parse_selection(text).map(drop))
}

pub(super) fn keys(text: &str) -> Part {
    Part::Code(text.to_owned(), |text| lang::parse_keys(text).map(drop))
}

pub(super) fn path(text: &str) -> Part {
    Part::Code(text.to_owned(), |text| lang::parse_path(text).map(drop))
}

pub(super) fn sort_keys(text: &str) -> Part {
    Part::Code(text.to_owned(), |text| lang::parse_sort_keys(text).map(drop))
}

/// A step's name, and the selection after it unless that is empty.
pub(super) fn subject(step: &str, fields: &str) -> Vec<Part> {
    if fields.is_empty() { vec![word(step)] } else { vec![word(step), selection(fields)] }
}

/// `keyword` and its argument, or nothing if that is empty.
pub(super) fn clause(keyword: &str, text: &str, part: fn(&str) -> Part) -> Vec<Part> {
    if text.is_empty() { Vec::new() } else { vec![word(keyword), part(text)] }
}

pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub(super) fn literal(text: &str) -> Part {
    word(quoted(text))
}

pub(super) fn file(path: &Path) -> Part {
    let unfit = || Error::meta(format!("the path {} is not UTF-8", path.display()));
    path.to_str().map_or_else(|| Part::Mistake(unfit()), literal)
}

fn spelled_name(text: &str) -> String {
    let is_plain = lang::parse_path(text).is_ok_and(|path| path.names[0].text == text);
    if is_plain { text.to_owned() } else { format!("`{}`", text.replace('`', "``")) }
}

/// Any text as a new name.
pub(super) fn name(text: &str) -> Part {
    word(spelled_name(text))
}

pub(super) fn names(texts: &[&str]) -> Part {
    word(texts.iter().map(|text| spelled_name(text)).collect::<Vec<_>>().join(", "))
}

/// A script's text, and what goes with it.
#[derive(Clone, Default)]
pub(super) struct Written {
    pub text: String,
    pub embedded: Embedded,
    pub parameters: HashMap<String, String>,
    /// Where each stage is in the text. One that is inside another comes before it.
    pub stages: Vec<Span>,
    /// The first one.
    pub mistake: Option<Error>,
    /// How many stages, sources and statements take each stage's rows.
    pub uses: HashMap<usize, usize>,
    pub lets: HashMap<usize, String>,
}

impl Written {
    pub fn new(pipelines: &[Pipeline]) -> Written {
        let (mut written, mut order) = (Written::default(), Vec::new());
        pipelines.iter().for_each(|pipeline| written.count_uses(pipeline, &mut order));
        for stages in order {
            written.define(stages);
        }
        for (index, pipeline) in pipelines.iter().enumerate() {
            written.text.push_str(if index > 0 { ";\n" } else { "" });
            written.pipeline(&pipeline.stages, "\n  | ");
        }
        written
    }

    /// A Rust program has no script in front of it, so an error in a built one quotes its step.
    pub fn naming_step(&self, error: Error) -> Error {
        let holds = |stage: &&Span| error.span().is_some_and(|at| (stage.start..=stage.end).contains(&at.start));
        match self.stages.iter().find(holds) {
            Some(stage) => error.hint(format!("the step is `{}`", self.text[stage.start..stage.end].trim_end())),
            None => error,
        }
    }

    /// Adds each new stage to `order`, with those before it, after all that it depends on.
    fn count_uses<'a>(&mut self, pipeline: &'a Pipeline, order: &mut Vec<&'a [Stage]>) {
        for definition in &pipeline.definitions {
            if self.uses.insert(address(definition), 1).is_none() {
                self.parts(definition);
                self.text.push_str(";\n");
            }
        }
        for (name, value) in &pipeline.parameters {
            if self.parameters.insert(name.clone(), value.clone()).is_some_and(|other| other != *value) {
                self.refuse(Error::meta(format!("the parameter `${name}` has two values")).hint("rename one of them"));
            }
        }
        let is_known = |stage: &Stage| {
            let uses = self.uses.entry(address(stage)).or_default();
            *uses += 1;
            *uses > 1
        };
        let first_new = pipeline.stages.iter().rposition(is_known).map_or(0, |known| known + 1);
        for (index, stage) in pipeline.stages.iter().enumerate().skip(first_new) {
            for part in stage.iter() {
                match part {
                    Part::Source(source) => self.count_uses(source, order),
                    Part::Inner(inner) => self.count_uses(inner, order),
                    _ => {}
                }
            }
            order.push(&pipeline.stages[..=index]);
        }
    }

    /// Writes a `let` for these stages if they have a name, or are steps that are used twice.
    fn define(&mut self, stages: &[Stage]) {
        let Some((last, before)) = stages.split_last() else { return };
        let is_shared = self.uses[&address(last)] > 1 && !before.is_empty() && !matches!(*stages[0], [Part::Nested]);
        let (name, stages) = match &**last {
            [Part::Name(name)] => (spelled_name(name), before),
            _ if is_shared => (format!("_shared_{}", self.lets.len() + 1), stages),
            _ => return,
        };
        self.text.push_str(&format!("let {name} = "));
        self.pipeline(stages, "\n  | ");
        self.text.push_str(";\n");
        self.lets.insert(address(last), name);
    }

    fn pipeline(&mut self, stages: &[Stage], joint: &str) {
        let defined = stages.iter().rposition(|stage| self.lets.contains_key(&address(stage)));
        match defined {
            Some(index) => self.text.push_str(&self.lets[&address(&stages[index])]),
            None => self.stage(&stages[0], 0),
        }
        for stage in &stages[defined.unwrap_or(0) + 1..] {
            self.text.push_str(joint);
            self.stage(stage, 1);
        }
    }

    /// `steps` is 1 for a step, and 0 for a source.
    fn stage(&mut self, parts: &[Part], steps: usize) {
        let start = self.text.len();
        self.parts(parts);
        self.stages.push(Span { start, end: self.text.len() });
        let checked = lang::parse_pipeline(&self.text[start..]).and_then(|parsed| {
            if parsed.steps.len() == steps && parsed.source.is_none() == (steps == 1) {
                return Ok(());
            }
            let whole = Span { start: 0, end: self.text.len() - start };
            Err(Error::meta("this is not exactly one step").at(whole).hint("call a method for each step"))
        });
        self.check(checked, start);
    }

    fn parts(&mut self, parts: &[Part]) {
        for (index, part) in parts.iter().enumerate() {
            self.text.push_str(if index > 0 { " " } else { "" });
            self.part(part);
        }
    }

    fn part(&mut self, part: &Part) {
        match part {
            Part::Word(text) => self.text.push_str(text),
            Part::Code(text, parse) => {
                // At the start of a text, `#chr` would be a comment.
                self.check(parse(&format!(" {text}")), self.text.len().saturating_sub(1));
                self.text.push_str(text);
                // A comment must not swallow what follows.
                self.text.push_str(if text.contains('#') { "\n" } else { "" });
            }
            Part::Call(closure, fields) => {
                let name = format!("_closure_{}", self.embedded.closures.len() + 1);
                self.text.push_str(&name);
                self.embedded.closures.insert(name, Arc::clone(closure));
                let Some(fields) = fields else { return self.text.push_str("(_)") };
                self.text.push_str("([");
                self.part(&selection(fields));
                self.text.push_str("])");
            }
            Part::Source(source) => {
                // Parentheses hide an alias, which only a file and a named pipeline should have.
                let has_alias = match &source.stages[..] {
                    [only] => !matches!(**only, [Part::Rows(_), ..]),
                    stages => stages.last().is_some_and(|last| matches!(**last, [Part::Name(_)])),
                };
                self.text.push_str(if has_alias { "" } else { "(" });
                self.pipeline(&source.stages, " | ");
                self.text.push_str(if has_alias { "" } else { ")" });
            }
            Part::Inner(inner) => {
                if !matches!(*inner.stages[0], [Part::Nested]) {
                    self.refuse(Error::meta("the closure of `within` must add steps to the pipeline that it is given"));
                }
                self.text.push('(');
                for (index, stage) in inner.stages[1..].iter().enumerate() {
                    self.text.push_str(if index > 0 { " | " } else { "" });
                    self.stage(stage, 1);
                }
                self.text.push(')');
            }
            Part::Rows(location) => {
                let inputs = &mut self.embedded.inputs;
                let known = inputs.iter().find(|(_, known)| Arc::ptr_eq(known, location));
                let path = known.map_or(format!("<rows {}>", inputs.len() + 1).into(), |(path, _)| path.clone());
                self.text.push_str(&format!("read \"{}\"", path.display()));
                inputs.insert(path, location.clone());
            }
            Part::Nested | Part::Name(_) => {
                self.refuse(Error::meta("the pipeline that `within` gives cannot be named, or used as a source"));
            }
            Part::Mistake(error) => self.refuse(error.clone()),
        }
    }

    /// Keeps the error of a parser that was given the text from `start` on.
    fn check(&mut self, parsed: Result<()>, start: usize) {
        parsed.unwrap_or_else(|error| self.refuse(error.shifted(start)));
    }

    fn refuse(&mut self, error: Error) {
        self.mistake.get_or_insert(error);
    }
}
