//! What VCF, BED, GFF and GTF ask of a plan: rows that keep their text, and a watch on the keys that can matter.

use std::collections::HashMap;
use std::sync::Arc;

use super::builder::Builder;
use super::op::{Start, Stream};
use super::scope::Rows;
use super::{Host, Plan, Reliance, Settings};
use crate::data::{Kind, Leaf, Origin, Shape, SlotSet};
use crate::error::{Notes, Result};
use crate::format::{Encoder, Encoding, Format, SAMPLE_NAME, Verbatim, changed_samples, genomic_encoder, still_fits};
use crate::lang::ast::Script;

impl Plan {
    /// The columns and keys of which a late value could change the result.
    fn doubts(&self, needs_all_keys: bool) -> Vec<Origin> {
        let mut doubts = Vec::new();
        let mut add = |start: &Start| {
            if let Start::Scan { input, binding, live } = start {
                let columns = binding.doubts(live, needs_all_keys).into_iter();
                doubts.extend(columns.map(|column| Origin { input: *input, column }));
            }
        };
        self.visit(&mut add, &mut |_| {});
        doubts
    }

    pub(super) fn with_own_doubts(self) -> Plan {
        let doubts = self.doubts(self.needs_all_keys);
        self.relying_on(doubts)
    }

    /// Finds out whether the plan would read an INFO key, FORMAT key or attribute that no row has shown yet, by making
    /// it again with one more of each. Where it would not, they need not be looked for.
    pub(super) fn with_unseen_keys_doubted(self, script: &Script, settings: &Settings, host: &dyn Host) -> Plan {
        let every_doubt = self.doubts(true);
        if every_doubt.is_empty() {
            return self;
        }
        let quiet = Settings { notes: Notes::unheard(), ..settings.clone() };
        let builder = Builder { has_unseen_keys: true, ..Builder::new(&quiet, host) };
        let probe = super::script::compile_with(script, builder);
        self.relying_on(probe.map_or(every_doubt, |probe| probe.doubts(probe.needs_all_keys)))
    }

    fn relying_on(mut self, doubts: Vec<Origin>) -> Plan {
        doubts.into_iter().for_each(|origin| self.reliances.add(origin, Reliance::Kind));
        self
    }
}

impl Rows {
    /// For rows that are no longer each one of the input's. The header still holds.
    pub fn forget_text(&mut self) {
        self.verbatim.iter_mut().for_each(|verbatim| verbatim.columns.clear());
    }

    /// Whether `location` is INFO or `attributes`, which every row has, though it may hold no key.
    pub fn is_column_of_keys(&self, location: &[usize]) -> bool {
        let (Some(verbatim), &[column]) = (&self.verbatim, location) else { return false };
        matches!(&self.shape.fields()[column], (name, Shape::Entity(_)) if verbatim.names.contains(name))
    }

    fn verbatim_in(&self, format: Format) -> Option<&Verbatim> {
        self.verbatim.as_ref().filter(|verbatim| verbatim.format == format)
    }
}

impl Builder<'_> {
    /// The same rows in new slots.
    pub(super) fn copy_rows(&mut self, mut rows: Rows) -> Rows {
        let mut copies = HashMap::new();
        let mut copy = |from| {
            *copies.entry(from).or_insert_with(|| {
                let to = self.slots.add_like(from);
                self.alias(from, to);
                to
            })
        };
        // Taken in this order, a row's cells stay neighbours.
        for (_, shape, text) in rows.verbatim.iter_mut().flat_map(|verbatim| &mut verbatim.columns) {
            (*shape, *text) = (shape.map_slots(&mut copy), copy(*text));
        }
        Rows { shape: rows.shape.map_slots(&mut copy), ..rows }
    }

    /// Appends `other` and gives the shape of all the rows. A column that is untouched on both sides keeps its text.
    pub(super) fn append_rows(&mut self, rows: &mut Rows, stream: Stream, other: &Rows) -> Result<Shape> {
        let text = |rows: &Rows, name: &str| rows.verbatim.as_ref()?.text_of(name, rows.shape.field(name)?);
        let both = rows.verbatim.as_ref().zip(other.verbatim.as_ref());
        let names = both.filter(|(ours, theirs)| ours.can_head(theirs)).map_or(&[][..], |(ours, _)| &ours.names);
        let kept: Vec<_> =
            names.iter().filter_map(|name| Some((name, [text(rows, name)?, text(other, name)?]))).collect();
        if kept.is_empty() {
            rows.forget_text();
            return self.append(&rows.shape, stream, &other.shape);
        }
        let with_texts = |shape: &Shape, side: usize| {
            let texts =
                kept.iter().map(|(name, slots)| (name.to_string(), Leaf::computed(slots[side], Kind::Text).into()));
            Shape::Entity(vec![("row".to_owned(), shape.clone()), ("texts".to_owned(), Shape::Entity(texts.collect()))])
        };
        let common = self.append(&with_texts(&rows.shape, 0), stream, &with_texts(&other.shape, 1))?;
        let [row, texts] = [0, 1].map(|part| &common.fields()[part].1);
        let column = |(name, text): &(String, Shape)| Some((name.clone(), row.field(name)?.clone(), text.leaf()?.slot));
        rows.verbatim
            .iter_mut()
            .for_each(|verbatim| verbatim.columns = texts.fields().iter().filter_map(column).collect());
        Ok(row.clone())
    }

    /// The `inherited` format, or a plainer one if the rows no longer fit it.
    pub(super) fn fitting_format(&self, rows: &Rows, inherited: Format, holds_entities: bool) -> Format {
        if still_fits(inherited, &rows.shape, rows.verbatim_in(inherited)) {
            return inherited;
        }
        let format = if holds_entities { Format::Jsonl } else { Format::Tsv };
        let note = format!("the result no longer fits {inherited}, so it is written as {format}; --to chooses another");
        self.settings.notes.say(note);
        format
    }

    pub(super) fn genomic_encoder(&mut self, rows: &Rows, encoding: &Encoding) -> Result<Arc<dyn Encoder>> {
        let verbatim = rows.verbatim_in(encoding.format);
        let mut names = Vec::new();
        if let Some(Shape::List(list, sample)) = changed_samples(encoding.format, &rows.shape, verbatim)?
            && let Some(name) = sample.field(SAMPLE_NAME)
        {
            let name = super::coerce::Term::new(name.clone(), "a sample's name", self.span);
            let discover = |builder: &mut Self| builder.as_spelling(&name).and_then(|name| builder.discover(name));
            names = self.in_block(Some(*list), discover)?.1;
        }
        let encoder = genomic_encoder(encoding, &rows.shape, verbatim, &names)?;
        let read: SlotSet = encoder.slots().into_iter().collect();
        let is_copied =
            |name: &str, field: &Shape| verbatim.is_some_and(|verbatim| verbatim.text_of(name, field).is_some());
        if encoding.format != Format::Bed || encoding.missing.is_some() {
            let changed = rows.shape.fields().iter().filter(|(name, field)| !is_copied(name, field));
            changed.for_each(|(_, field)| self.rely_on_spelled(field, &read));
        }
        Ok(encoder)
    }

    /// A value's kind decides which of its spellings are written as missing, and what a VCF header says of it.
    fn rely_on_spelled(&mut self, shape: &Shape, read: &SlotSet) {
        shape.for_each_column(&mut |slot, column| match column {
            Shape::List(_, item) => self.rely_on_spelled(item, read),
            Shape::Leaf(leaf) if read.contains(slot) => self.rely_on(leaf, Reliance::Kind),
            _ => {}
        });
    }
}
