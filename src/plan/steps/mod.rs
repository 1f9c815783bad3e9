//! The steps. Each checks itself against the rows' shape, emits its operations, and leaves the next shape.

mod combining;
mod convention;
mod converting;
mod editing;
mod entities;
mod fields;
mod grouping;
mod join;
mod join_keys;
mod placing;
mod renesting;
mod reshaping;
mod rows;
mod sorting;
mod splitting;
mod structure;
mod translating;
mod values;

use super::builder::Builder;
use super::scope::Rows;
use crate::error::Result;
use crate::lang::ast::StepKind;

impl Builder<'_> {
    pub(super) fn step(&mut self, step: &StepKind, rows: &mut Rows) -> Result<()> {
        match step {
            StepKind::Retain(fields) => self.retain(rows, fields),
            StepKind::Remove(fields) => self.remove(rows, fields),
            StepKind::Reorder { fields, to_end } => self.reorder(rows, fields, *to_end),
            StepKind::Rename(fields) => self.rename(rows, fields),
            StepKind::RenameUsing { fields, using } => self.rename_using(rows, fields, using),
            StepKind::Set { assignments, by } => self.set(rows, assignments, by.as_ref()),
            StepKind::Transform { fields, using, by } => self.transform(rows, fields, using, by.as_ref()),
            StepKind::Fuse { fields, into, using } => self.fuse(rows, fields, into, using),
            StepKind::Fission { field, into, using } => self.fission(rows, field, into, using),
            StepKind::Convert { fields, to } => self.convert(rows, fields, to),
            StepKind::Translate { fields, mapping, strict } => self.translate(rows, fields, mapping, *strict),
            StepKind::Default { fields, value } => self.default(rows, fields, value),
            StepKind::Clear { fields, condition } => self.clear(rows, fields, condition),
            StepKind::Nest { fields, under } => self.nest(rows, fields, under),
            StepKind::Unnest(path) => self.unnest(rows, path),
            StepKind::Renest { fields, by } => self.renest(rows, fields.as_ref(), by),
            StepKind::Flatten { by } => self.flatten(rows, by),
            StepKind::Split { fields, by, then, pairs, into } => {
                self.split(rows, fields, &splitting::Split { by, then: then.as_ref(), pairs: pairs.as_ref(), into })
            }
            StepKind::Zip { fields, by, under } => self.zip(rows, fields, by.as_ref(), under),
            StepKind::Explode(path) => self.explode_field(rows, path),
            StepKind::Unpivot { fields, key, value } => self.unpivot(rows, fields, key, value),
            StepKind::Within { field, pipeline } => self.within(rows, field, pipeline),
            StepKind::Filter(condition) => self.filter_rows(rows, condition),
            StepKind::Head { count, by } => self.head(rows, count, by.as_ref()),
            StepKind::HeadWhile(condition) => self.cut_at_failure(rows, condition, true),
            StepKind::Skip(count) => self.skip(count),
            StepKind::SkipWhile(condition) => self.cut_at_failure(rows, condition, false),
            StepKind::Tail(count) => self.tail(count),
            StepKind::First => self.first(rows),
            StepKind::Stream => self.stream(rows),
            StepKind::Index { name, by } => self.index(rows, name, by.as_ref()),
            StepKind::Sample { fraction, seed } => self.sample(fraction, seed.as_ref()),
            StepKind::Assert { condition, divert } => self.assert(rows, condition, divert.as_ref()),
            StepKind::AssertUnique(keys) => self.assert_unique(rows, keys),
            StepKind::AssertSorted(keys) => self.assert_sorted(rows, keys),
            StepKind::Tag { fields, tag } => self.tag(rows, fields, tag),
            StepKind::Union(source) => self.union(rows, source),
            StepKind::Write(endpoint) | StepKind::Tee(endpoint) => self.write(rows, endpoint, None),
            StepKind::Sort(keys) => self.sort(rows, keys),
            StepKind::Distinct { by } => self.distinct(rows, by.as_ref()),
            StepKind::Group { fields, by, name } => self.group(rows, fields.as_ref(), by.as_ref(), name.as_ref()),
            StepKind::Aggregate { outputs, by } => self.aggregate_step(rows, outputs, by.as_ref()),
            StepKind::AggregateUsing { fields, using, by } => self.aggregate_using(rows, fields, using, by.as_ref()),
            StepKind::Count { by } => self.count(rows, by.as_ref()),
            StepKind::Pivot { value, rows: by, column, keys } => {
                self.pivot(rows, value, by.as_ref(), column, keys.as_deref())
            }
            StepKind::Join(join) => self.join(rows, join),
            StepKind::Bring { fields, source, on } => self.bring(rows, fields, source, on),
            StepKind::Cogroup { source, on } => self.cogroup(rows, source, on),
            StepKind::Paste(source) => self.paste(rows, source),
            StepKind::Label(rules) => self.label(rows, rules),
            StepKind::Deduplicate { name, by } => self.deduplicate(rows, name, by),
            StepKind::Identify { name, source, on, using } => self.identify(rows, name, source, on, using),
            StepKind::Pull(name) => self.pull(rows, name),
        }
    }
}
