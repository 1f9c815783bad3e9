//! The key of a join that names none.

use super::join_keys::Side;
use crate::data::{Shape, quoted_name};
use crate::error::{Error, Result};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::keys::Key;
use crate::plan::scope::{Joined, Rows};

/// The place of a field among the left's, and of one among the right's.
type Candidate = [usize; 2];

fn place(row: &Shape, name: &str) -> Option<usize> {
    row.fields().iter().position(|(known, _)| known == name)
}

/// The fields of `row` that `source` calls by one of `names`.
fn places(row: &Shape, source: &Joined, names: &[String]) -> Vec<usize> {
    let named = source.fields.iter().chain(&source.keys).filter(|(own, _)| names.contains(own));
    named.filter_map(|(_, name)| place(row, name)).collect()
}

/// Each pair of an id of one source and a reference to it in the other.
fn references(rows: [&Shape; 2], sources: [&Joined; 2], called: fn(&str) -> &str) -> Vec<Candidate> {
    let mut found = Vec::new();
    for (owner, other) in [(0, 1), (1, 0)] {
        let Some(alias) = sources[owner].alias.as_deref().map(called) else { continue };
        let references = [format!("{alias}_id"), format!("{alias}_fk"), alias.to_owned()];
        for id in places(rows[owner], sources[owner], &["id".to_owned(), format!("{alias}_id")]) {
            let pair = |reference| if owner == 0 { [id, reference] } else { [reference, id] };
            found.extend(places(rows[other], sources[other], &references).into_iter().map(pair));
        }
    }
    found.sort_unstable();
    found.dedup();
    found
}

fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = if names.len() > 10 { ", …" } else { "" };
    format!("{}{more}", names.take(10).collect::<Vec<_>>().join(", "))
}

impl Builder<'_> {
    /// `alias` is the right's.
    pub(super) fn conventional_key(&mut self, left: &Rows, right: &Side, alias: Option<&str>) -> Result<[Key; 2]> {
        let rows = [&left.shape, &right.rows.shape];
        let theirs = Joined::whole(alias, rows[1]);
        let ours = match &left.sources[..] {
            [only] => &[Joined::whole(only.alias.as_deref(), rows[0])],
            sources => sources,
        };
        let shared = || {
            let fields = rows[0].fields().iter().enumerate();
            fields.filter_map(|(index, (name, _))| Some([index, place(rows[1], name)?])).collect()
        };
        let referenced = |called| {
            ours.iter().rev().map(|source| references(rows, [source, &theirs], called)).find(|found| !found.is_empty())
        };
        let candidates = referenced(|alias| alias).unwrap_or_else(|| {
            let mut shared: Vec<Candidate> = shared();
            // Beside `gene_id`, the `id` of `genes` is hardly the other side's `id`.
            if matches!(shared[..], [[left, _]] if rows[0].fields()[left].0 == "id") {
                shared.extend(referenced(|alias| alias.strip_suffix('s').unwrap_or(alias)).unwrap_or_default());
            }
            shared
        });
        // A key that a JSON input has not shown yet could be a better candidate.
        self.needs_all_keys = true;

        let name = |side: usize, index: usize| quoted_name(&rows[side].fields()[index].0);
        let written = |&[left, right]: &Candidate| match (name(0, left), name(1, right)) {
            (left, right) if left == right => format!("`on {left}`"),
            (left, right) => format!("`on {left} = {right}`"),
        };
        let [candidate] = &candidates[..] else {
            let [left, right] =
                [0, 1].map(|side| listed((0..rows[side].fields().len()).map(|index| name(side, index))));
            let error = Error::meta(match candidates.is_empty() {
                true => format!("no key is plain to see: the left has {left}, and the right has {right}"),
                false => {
                    format!("there are several candidates for the key: {}", listed(candidates.iter().map(written)))
                }
            });
            let error = error.hint("say what to match with `on a, b` or `on a = b`");
            return Err(if candidates.is_empty() { error.unknown_field() } else { error });
        };
        let subject = alias.map_or("a join".to_owned(), |alias| format!("the join with {}", quoted_name(alias)));
        self.settings.notes.say(format!("{subject} is {}", written(candidate)));
        Ok([0, 1].map(|side| {
            let (name, shape) = &rows[side].fields()[candidate[side]];
            let term = Term::new(shape.clone(), format!("`{}`", name.escape_debug()), self.span);
            Key { names: vec![name.clone()], term, field: Some(vec![candidate[side]]) }
        }))
    }
}
