//! `translate`: values looked up by their spelling in a table that the meta phase computes.

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::RandomState;

use super::editing::BareKeys;
use crate::data::{Frame, NO_ROW, Repr, Shape, Slot};
use crate::error::{Error, Result, shown};
use crate::lang::ast::{Expr, Name, Selection};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::liveness;
use crate::plan::scope::Rows;

struct Table {
    /// Each spelling's row in `values`.
    rows: HashMap<Vec<u8>, u32, RandomState>,
    values: Arc<Frame>,
    shape: Shape,
}

impl Builder<'_> {
    pub(super) fn translate(
        &mut self,
        rows: &mut Rows,
        fields: &Selection,
        mapping: &[(Name, Expr)],
        is_strict: bool,
    ) -> Result<()> {
        let scope = self.scope(rows);
        let (fields, table) = (self.select(fields, &scope)?, Arc::new(self.table(mapping)?));
        self.edit_values(&mut rows.shape, &fields, &scope, BareKeys::Kept, &mut |builder, _, term, _| {
            builder.translated(term, &table, is_strict)
        })
    }

    fn table(&mut self, mapping: &[(Name, Expr)]) -> Result<Table> {
        let (stream, list) = self.in_stream(|builder| {
            let scope = builder.empty_scope();
            let values =
                mapping.iter().map(|(_, value)| Ok(builder.term(value, &scope)?.shape)).collect::<Result<Vec<_>>>();
            let values =
                values.map_err(|error| error.hint("a translation is a constant, and a text goes in quotes"))?;
            builder.list_of(&values)
        })?;
        let slots = list.all_slots();
        let ops = liveness::for_evaluation(stream.ops, &slots, &self.slots);
        let values = self.host.evaluate(&ops, Frame::new(1)).map_err(Error::into_meta)?.get(slots[0]).list().items;
        let rows = mapping.iter().zip(0..).map(|((key, _), row)| (key.text.clone().into_bytes(), row)).collect();
        Ok(Table { rows, values, shape: list.item().unwrap_or(&list).clone() })
    }

    fn translated(&mut self, term: &Term, table: &Arc<Table>, is_strict: bool) -> Result<Shape> {
        let leaf = term.leaf("a plain value")?;
        // A cell is matched as it was read, so a marker can be translated too.
        let spellings = if leaf.style().is_some() { leaf.slot } else { self.spelled(leaf).slot };
        let lookup = Arc::clone(table);
        let picks = self.compute(&[spellings], Repr::Int, move |frame| {
            let pick =
                |text: Option<&[u8]>| text.and_then(|text| lookup.rows.get(text).copied()).unwrap_or(NO_ROW).into();
            Ok(frame.get(spellings).texts().iter().map(pick).collect::<Vec<i64>>())
        });
        let mut translated = table.shape.map_slots(&mut |slot| {
            let values = Arc::clone(&table.values);
            self.compute(&[picks], self.slots.repr(slot).clone(), move |frame| {
                Ok(values
                    .get(slot)
                    .gather(&frame.get(picks).ints().iter().map(|&pick| pick as u32).collect::<Vec<_>>()))
            })
        });
        if leaf.optional {
            translated.set_optional(true);
        }
        let is_unlisted = self.compute(&[picks], Repr::Bool, move |frame| {
            Ok(frame.get(picks).ints().iter().map(|&pick| u8::from(pick as u32 == NO_ROW)).collect::<Vec<u8>>())
        });
        if !is_strict {
            return self.choose(&[is_unlisted], &[term.shape.clone(), translated]);
        }
        self.refuse_unlisted(term, spellings, is_unlisted);
        let is_listed = self.unless(is_unlisted);
        let passed_over = self.clear_where(&term.shape, is_listed);
        Ok(self.with_markers(translated, &passed_over))
    }

    fn refuse_unlisted(&mut self, term: &Term, spellings: Slot, is_unlisted: Slot) {
        let (is_present, label) = (self.presence(&term.shape), term.label.clone());
        self.check(&[spellings, is_unlisted, is_present], move |frame| {
            let (is_unlisted, is_present) = (frame.get(is_unlisted).bools(), frame.get(is_present).bools());
            let Some(row) = is_unlisted.iter().zip(is_present.iter()).position(|flags| flags == (&1, &1)) else {
                return Ok(());
            };
            let value = shown(frame.get(spellings).texts().get(row).unwrap_or_default());
            let error = Error::data(format!("{label} is {value}, which has no translation"));
            Err(error.hint("add it, or drop `strict` to keep such values as they are").in_row(row))
        });
    }
}
