//! The steps on typed entities.

use super::Pipeline;
use super::text::{Part, code, expr, keys, name, word};

/// # Typed entities
impl Pipeline {
    /// Gives entities a `_type` and an `_id`: `"Movie if has director, Person at Movie.director"`.
    pub fn label(self, rules: &str) -> Self {
        self.then([word("label"), code(rules)])
    }

    /// Gives the entities of this type that have the same keys the `_id` of the first.
    pub fn deduplicate(self, of_type: &str, by: &str) -> Self {
        self.then([word("deduplicate"), name(of_type), word("by"), keys(by)])
    }

    /// Gives each entity of this type that matches one row of `source` the `_id` that `using` makes of that row.
    pub fn identify(self, of_type: &str, source: Pipeline, on: &str, using: &str) -> Self {
        let subject = [word("identify"), name(of_type), word("in"), Part::Source(source)];
        self.then([subject, [word("on"), code(on), word("using"), expr(using)]].concat())
    }

    /// A row for each distinct entity of this type, with its labelled children replaced by their ids.
    pub fn pull(self, of_type: &str) -> Self {
        self.then([word("pull"), name(of_type)])
    }
}
