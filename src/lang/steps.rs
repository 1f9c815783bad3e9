//! The table of steps. A step is one function and one line here.

use super::ast::{Step, StepKind};
use super::lexer::Kind;
use super::parser::Parser;
use super::{entities, narrow, wide};
use crate::error::Result;

/// Reads what follows a step's name.
type Reader = fn(&mut Parser) -> Result<StepKind>;

/// Each step's name, its reader, and the example that a syntax error in it shows.
pub(super) const STEPS: &[(&str, Reader, &str)] = &[
    ("retain", |parser| parser.renaming_selection().map(StepKind::Retain), "retain a, b -> c, /^x_/"),
    ("remove", |parser| parser.selection().map(StepKind::Remove), "remove a, b"),
    ("reorder", narrow::reorder, "reorder a, b to end"),
    ("rename", narrow::rename, "rename old -> new, a -> b"),
    ("set", narrow::set, "set c = a + b, d = upper(e)"),
    ("transform", narrow::transform, "transform a, b using upper(_)"),
    ("fuse", narrow::fuse, "fuse a, b -> c using a + b"),
    ("fission", narrow::fission, "fission a -> x, y using split(a, \":\")"),
    ("convert", narrow::convert, "convert a, b to int"),
    ("translate", narrow::translate, "translate sex using {\"1\": \"male\", \"2\": \"female\"}"),
    ("default", narrow::default, "default a, b = 0"),
    ("clear", narrow::clear, "clear a, b if _ < 0"),
    ("nest", narrow::nest, "nest a, b under p"),
    ("unnest", |parser| parser.path().map(StepKind::Unnest), "unnest p"),
    ("renest", narrow::renest, "renest by \"_\""),
    ("flatten", narrow::flatten, "flatten by \"_\""),
    ("split", narrow::split, "split a by \":\" into x, y"),
    ("zip", narrow::zip, "zip a, b by \";\" under p"),
    ("explode", |parser| parser.path().map(StepKind::Explode), "explode p"),
    ("unpivot", narrow::unpivot, "unpivot a..d into key, value"),
    ("within", narrow::within, "within p (sort a | head 1)"),
    ("filter", |parser| parser.expr().map(StepKind::Filter), "filter p < 0.05 and gene == \"TP53\""),
    ("head", narrow::head, "head 10"),
    ("skip", narrow::skip, "skip 10"),
    ("tail", |parser| parser.expr().map(StepKind::Tail), "tail 10"),
    ("first", |_| Ok(StepKind::First), "first"),
    ("stream", |_| Ok(StepKind::Stream), "stream"),
    ("index", narrow::index, "index as n"),
    ("sample", narrow::sample, "sample 0.01 seed 7"),
    ("assert", narrow::assert, "assert a > 0 else write \"rejected.tsv\""),
    ("tag", narrow::tag, "tag a, b as Gene"),
    ("union", |parser| parser.source().map(StepKind::Union), "union \"more.tsv\""),
    ("write", |parser| parser.endpoint().map(StepKind::Write), "write \"out.tsv\" header=false"),
    ("tee", |parser| parser.endpoint().map(StepKind::Tee), "tee \"copy.tsv\""),
    ("sort", wide::sort, "sort chrom natural, score desc"),
    ("distinct", |parser| Ok(StepKind::Distinct { by: parser.by_keys()? }), "distinct by a, b"),
    ("group", wide::group, "group by a, b as members"),
    ("aggregate", wide::aggregate, "aggregate n = count(), m = mean(a) by b"),
    ("count", |parser| Ok(StepKind::Count { by: parser.by_keys()? }), "count by a, b"),
    ("pivot", wide::pivot, "pivot mean(age) rows city column gender"),
    ("join", wide::join, "join left \"genes.tsv\" on chrom, gene = symbol"),
    ("bring", wide::bring, "bring a, b from \"genes.tsv\" on gene"),
    ("cogroup", wide::cogroup, "cogroup \"genes.tsv\" on gene"),
    ("paste", |parser| parser.source().map(StepKind::Paste), "paste \"more.tsv\""),
    ("label", entities::label, "label Movie if has director, Person at Movie.director"),
    ("deduplicate", entities::deduplicate, "deduplicate Person by first_name, last_name"),
    ("identify", entities::identify, "identify Person in \"people.tsv\" on name using id"),
    ("pull", |parser| parser.name().map(StepKind::Pull), "pull Person"),
];

pub(crate) const STEP_NAMES: [&str; STEPS.len()] = {
    let mut names = [""; STEPS.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = STEPS[index].0;
        index += 1;
    }
    names
};

impl Parser<'_> {
    pub fn step(&mut self) -> Result<Step> {
        let Some((_, read, example)) = STEPS.iter().find(|(name, ..)| self.at(name)) else {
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
