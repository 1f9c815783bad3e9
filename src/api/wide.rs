//! The wide steps of a pipeline.

use super::Pipeline;
use super::text::{Part, clause, code, expr, keys, name, names, selection, sort_keys, subject, word};
use crate::lang::ast::JoinKind;

/// How to join. What is empty is left out of the step.
#[derive(Debug, Clone, Copy, Default)]
pub struct Join<'a> {
    /// Which rows the result has.
    pub kind: JoinKind,
    /// The keys: `"chrom, gene = symbol"`, where `gene` is the left's.
    pub on: &'a str,
    /// What a match must also satisfy, as after `where`.
    pub condition: &'a str,
    /// Goes before the name of a right field that the left has too.
    pub alias: &'a str,
    /// Puts the alias before the name of every right field.
    pub prefix: bool,
}

/// # Wide steps
impl Pipeline {
    /// A stable sort: `"chrom natural, score desc"`.
    pub fn sort(self, by: &str) -> Self {
        self.then([word("sort"), sort_keys(by)])
    }

    /// Keeps the first row of each key. Without keys, it keeps the first of equal rows.
    pub fn distinct(self, by: &str) -> Self {
        self.then([vec![word("distinct")], clause("by", by, keys)].concat())
    }

    /// A row for each key, with its members in the list `list`.
    pub fn group(self, by: &str, list: &str) -> Self {
        self.group_fields("", by, list)
    }

    /// [`group`](Self::group) with only `fields` in the list. One field named alone gives a list of its values.
    pub fn group_fields(self, fields: &str, by: &str, list: &str) -> Self {
        self.then([subject("group", fields), clause("by", by, keys), clause("as", list, name)].concat())
    }

    /// A row for each key: `.aggregate("n = count(), worst = max(cadd)", "gene")`. Without keys, a single entity.
    pub fn aggregate(self, outputs: &str, by: &str) -> Self {
        self.then([vec![word("aggregate"), code(outputs)], clause("by", by, keys)].concat())
    }

    /// Aggregates each of `fields`, as `_`, under its own name.
    pub fn aggregate_using(self, fields: &str, using: &str, by: &str) -> Self {
        self.then(
            [vec![word("aggregate"), selection(fields), word("using"), expr(using)], clause("by", by, keys)].concat(),
        )
    }

    /// The number of rows of each key, or of all, in `_count`.
    pub fn count(self, by: &str) -> Self {
        self.then([vec![word("count")], clause("by", by, keys)].concat())
    }

    /// Keeps the first rows of each key.
    pub fn head_by(self, count: u64, by: &str) -> Self {
        self.then([vec![word(format!("head {count}"))], clause("by", by, keys)].concat())
    }

    /// Adds each row's position within its key, from 1.
    pub fn index_by(self, field: &str, by: &str) -> Self {
        self.then([vec![word("index as"), name(field)], clause("by", by, keys)].concat())
    }

    /// [`set`](Self::set), in which an aggregate ranges over the rows with the same key.
    pub fn set_by(self, assignments: &str, by: &str) -> Self {
        self.then([vec![word("set"), code(assignments)], clause("by", by, keys)].concat())
    }

    /// [`transform`](Self::transform), in which an aggregate ranges over the rows with the same key.
    pub fn transform_by(self, fields: &str, using: &str, by: &str) -> Self {
        self.then(
            [vec![word("transform"), selection(fields), word("using"), expr(using)], clause("by", by, keys)].concat(),
        )
    }

    /// A row for each key in `rows`, and a field for each value of `column`. Empty `columns` are found in the data.
    pub fn pivot(self, value: &str, rows: &str, column: &str, columns: &[&str]) -> Self {
        let columns = if columns.is_empty() { Vec::new() } else { vec![word("keys"), names(columns)] };
        let (value, column) = (vec![word("pivot"), expr(value)], vec![word("column"), expr(column)]);
        self.then([value, clause("rows", rows, keys), column, columns].concat())
    }

    /// An inner join: `.join(genes, "chrom, gene = symbol")`. Without keys, they are found by convention.
    pub fn join(self, right: Pipeline, on: &str) -> Self {
        self.join_with(right, Join { on, ..Join::default() })
    }

    /// A join of any kind.
    pub fn join_with(self, right: Pipeline, join: Join) -> Self {
        let kind = format!("join {:?}", join.kind).to_lowercase();
        let parts = [
            vec![word(kind), Part::Source(right)],
            clause("as", join.alias, name),
            clause("on", join.on, code),
            clause("where", join.condition, expr),
            Vec::from_iter(join.prefix.then(|| word("prefix"))),
        ];
        self.then(parts.concat())
    }

    /// Adds `fields` from the row of `from` that matches. More than one match is an error.
    pub fn bring(self, fields: &str, from: Pipeline, on: &str) -> Self {
        self.then([word("bring"), selection(fields), word("from"), Part::Source(from), word("on"), code(on)])
    }

    /// A row for each key of either side, with the lists `_left` and `_right`.
    pub fn cogroup(self, right: Pipeline, on: &str) -> Self {
        self.then([word("cogroup"), Part::Source(right), word("on"), code(on)])
    }

    /// Puts the rows of `right` beside these, row for row.
    pub fn paste(self, right: Pipeline) -> Self {
        self.then([word("paste"), Part::Source(right)])
    }

    /// Stops if two rows have the same key.
    pub fn assert_unique(self, by: &str) -> Self {
        self.then([word("assert unique"), keys(by)])
    }

    /// Stops at a row that is out of the order that [`sort`](Self::sort) would give.
    pub fn assert_sorted(self, by: &str) -> Self {
        self.then([word("assert sorted"), sort_keys(by)])
    }
}
