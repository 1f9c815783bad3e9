//! The narrow steps of a pipeline.

use std::path::Path;

use super::Pipeline;
use super::text::{Part, clause, code, expr, file, literal, name, names, path, quoted, selection, subject, word};

fn mapping(pairs: &[(&str, &str)]) -> Part {
    let pairs: Vec<String> = pairs.iter().map(|(from, to)| format!("{}: {}", quoted(from), quoted(to))).collect();
    word(format!("{{{}}}", pairs.join(", ")))
}

/// # Narrow steps
impl Pipeline {
    /// Keeps these fields, in the order written: `"a, b -> c"`.
    pub fn retain(self, fields: &str) -> Self {
        self.then([word("retain"), selection(fields)])
    }

    /// Drops these fields.
    pub fn remove(self, fields: &str) -> Self {
        self.then([word("remove"), selection(fields)])
    }

    /// Moves these fields to the front.
    pub fn reorder(self, fields: &str) -> Self {
        self.then([word("reorder"), selection(fields)])
    }

    /// Moves these fields to the end.
    pub fn reorder_to_end(self, fields: &str) -> Self {
        self.then([word("reorder"), selection(fields), word("to end")])
    }

    /// Renames fields, all at once: `"a -> b, p.f -> g"`.
    pub fn rename(self, renames: &str) -> Self {
        self.then([word("rename"), selection(renames)])
    }

    /// Renames each field to what `using` makes of its name, `_`.
    pub fn rename_using(self, fields: &str, using: &str) -> Self {
        self.then([word("rename"), selection(fields), word("using"), expr(using)])
    }

    /// Replaces or adds fields, from left to right: `"c = a + b, d = upper(e)"`.
    pub fn set(self, assignments: &str) -> Self {
        self.then([word("set"), code(assignments)])
    }

    /// Replaces each field by what `using` makes of its value, `_`.
    pub fn transform(self, fields: &str, using: &str) -> Self {
        self.transform_by(fields, using, "")
    }

    /// Replaces `fields` by one new field at the end.
    pub fn fuse(self, fields: &str, into: &str, using: &str) -> Self {
        self.then([word("fuse"), selection(fields), word("->"), name(into), word("using"), expr(using)])
    }

    /// Replaces `field` by new fields at the end, one for each item of the list that `using` gives.
    pub fn fission(self, field: &str, into: &[&str], using: &str) -> Self {
        self.then([word("fission"), path(field), word("->"), names(into), word("using"), expr(using)])
    }

    /// Converts fields to a type, or to `required`, `optional`, `list` or `single`.
    pub fn convert(self, fields: &str, to: &str) -> Self {
        self.then([word("convert"), selection(fields), word("to"), code(to)])
    }

    /// Replaces the values that are spelled as the first of a pair by its second. Other values stay.
    pub fn translate(self, fields: &str, pairs: &[(&str, &str)]) -> Self {
        self.then([word("translate"), selection(fields), word("using"), mapping(pairs)])
    }

    /// Like [`translate`](Self::translate), but any other value is an error.
    pub fn translate_strict(self, fields: &str, pairs: &[(&str, &str)]) -> Self {
        self.then([word("translate"), selection(fields), word("using"), mapping(pairs), word("strict")])
    }

    /// Fills missing values with an expression.
    pub fn default(self, fields: &str, value: &str) -> Self {
        self.then([word("default"), selection(fields), word("="), expr(value)])
    }

    /// Makes the values missing for which `condition`, with the value as `_`, is true.
    pub fn clear(self, fields: &str, condition: &str) -> Self {
        self.then([word("clear"), selection(fields), word("if"), expr(condition)])
    }

    /// Moves fields into the entity `under`.
    pub fn nest(self, fields: &str, under: &str) -> Self {
        self.then([word("nest"), selection(fields), word("under"), path(under)])
    }

    /// Lifts an entity's fields into its place, or one field out of its entity.
    pub fn unnest(self, field: &str) -> Self {
        self.then([word("unnest"), path(field)])
    }

    /// Nests fields by their names, so that `a_b` becomes `a.b`. Empty `fields` are all of them.
    pub fn renest(self, fields: &str, separator: &str) -> Self {
        self.then([subject("renest", fields), vec![word("by"), literal(separator)]].concat())
    }

    /// The reverse of [`renest`](Self::renest).
    pub fn flatten(self, separator: &str) -> Self {
        self.then([word("flatten by"), literal(separator)])
    }

    /// Cuts texts into lists.
    pub fn split(self, fields: &str, separator: &str) -> Self {
        self.then([word("split"), selection(fields), word("by"), literal(separator)])
    }

    /// Cuts texts into entities. The last key takes the remainder.
    pub fn split_into(self, fields: &str, separator: &str, into: &[&str]) -> Self {
        self.then([word("split"), selection(fields), word("by"), literal(separator), word("into"), names(into)])
    }

    /// Any other form of `split`. `how` is all that follows `by`: `r#"";" pairs "=" into AF, DP"#`, or `r"/\s+/"`.
    pub fn split_by(self, fields: &str, how: &str) -> Self {
        self.then([word("split"), selection(fields), word("by"), code(how)])
    }

    /// Makes parallel texts into a list of entities. With an empty `separator`, the fields are parallel lists.
    pub fn zip(self, fields: &str, separator: &str, under: &str) -> Self {
        self.then(
            [vec![word("zip"), selection(fields)], clause("by", separator, literal), vec![word("under"), path(under)]]
                .concat(),
        )
    }

    /// Gives each item of a list a row.
    pub fn explode(self, field: &str) -> Self {
        self.then([word("explode"), path(field)])
    }

    /// Gives each of `fields` a row, with its name in `key` and its value in `value`.
    pub fn unpivot(self, fields: &str, key: &str, value: &str) -> Self {
        self.then([word("unpivot"), selection(fields), word("into"), names(&[key, value])])
    }

    /// Runs steps on a nested entity or list of entities: `.within("links", |links| links.sort("weight").head(3))`.
    pub fn within(self, field: &str, steps: impl FnOnce(Pipeline) -> Pipeline) -> Self {
        self.then([word("within"), path(field), Part::Inner(steps(Pipeline::starting([Part::Nested])))])
    }

    /// Keeps the rows for which `condition` is true.
    pub fn filter(self, condition: &str) -> Self {
        self.then([word("filter"), expr(condition)])
    }

    /// Keeps the first rows.
    pub fn head(self, count: u64) -> Self {
        self.head_by(count, "")
    }

    /// Keeps the rows before the first for which `condition` is not true.
    pub fn head_while(self, condition: &str) -> Self {
        self.then([word("head while"), expr(condition)])
    }

    /// Drops the first rows.
    pub fn skip(self, count: u64) -> Self {
        self.then([word(format!("skip {count}"))])
    }

    /// Drops the rows before the first for which `condition` is not true.
    pub fn skip_while(self, condition: &str) -> Self {
        self.then([word("skip while"), expr(condition)])
    }

    /// Keeps the last rows.
    pub fn tail(self, count: u64) -> Self {
        self.then([word(format!("tail {count}"))])
    }

    /// The first row, as a single entity.
    pub fn first(self) -> Self {
        self.then([word("first")])
    }

    /// A single entity, as a stream of one.
    pub fn stream(self) -> Self {
        self.then([word("stream")])
    }

    /// Adds each row's position, from 1.
    pub fn index(self, field: &str) -> Self {
        self.index_by(field, "")
    }

    /// Keeps about this fraction of the rows, the same ones for the same seed.
    pub fn sample(self, fraction: f64, seed: u64) -> Self {
        self.then([word(format!("sample {fraction} seed {seed}"))])
    }

    /// Stops at a row for which `condition` is not true.
    pub fn assert(self, condition: &str) -> Self {
        self.then([word("assert"), expr(condition)])
    }

    /// Diverts the rows for which `condition` is not true to a file.
    pub fn assert_else_write(self, condition: &str, path: impl AsRef<Path>) -> Self {
        self.then([word("assert"), expr(condition), word("else write"), file(path.as_ref())])
    }

    /// Tags values, so that joining or comparing them with those of another tag is a meta error.
    pub fn tag(self, fields: &str, tag: &str) -> Self {
        self.then([word("tag"), selection(fields), word("as"), name(tag)])
    }

    /// Appends the rows of `other`, matching fields by name.
    pub fn union(self, other: Pipeline) -> Self {
        self.then([word("union"), Part::Source(other)])
    }
}
