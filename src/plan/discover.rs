//! Keys that come from the data. The plan so far is run to find them, before anything is written.

use std::sync::Arc;

use parking_lot::Mutex;

use super::builder::Builder;
use super::keys::Key;
use super::op::{Op, Stream};
use super::scope::Rows;
use crate::data::{Kind, Leaf, Repr, Shape, Slot, SlotSet};
use crate::error::{Error, Result};
use crate::expr::running;

/// More keys than this are a column of values taken for one of names.
const MOST_KEYS: usize = 200_000;

impl Builder<'_> {
    /// The distinct texts in `slot` of the current block, at any depth, in order of first appearance.
    pub fn discover(&mut self, slot: Slot) -> Result<Vec<String>> {
        let keys = Arc::new(Mutex::new(Vec::new()));
        self.rehearse(slot, |builder, slot| {
            let term = super::coerce::Term::new(Leaf::computed(slot, Kind::Text), "the key", builder.span);
            builder.distinct_by("distinct", vec![Key { names: vec!["key".to_owned()], term, field: None }], false)?;
            let keys = Arc::clone(&keys);
            let see = move |key: &[u8]| {
                let mut keys = keys.lock();
                if keys.len() == MOST_KEYS {
                    return Err(Error::data(format!("there are more keys than the limit of {MOST_KEYS}")));
                }
                let name = String::from_utf8(key.to_vec());
                keys.push(name.map_err(|_| Error::data("a key is not UTF-8").hint("name the file's --encoding"))?);
                Ok(())
            };
            Ok(builder.scan(None, &[slot], Repr::Bool, running::observe(slot, see)))
        })?;
        Ok(std::mem::take(&mut *keys.lock()))
    }

    /// Runs the plan so far, with a row for each text in `slot` of the current block, at any depth. `observe` is given
    /// the slot that the texts are in by then, and gives a column that is computed for what it sees.
    pub fn rehearse(&mut self, slot: Slot, observe: impl FnOnce(&mut Self, Slot) -> Result<Slot>) -> Result<()> {
        if self.has_unseen_keys {
            return Err(Error::cancelled());
        }
        let mut blocks = self.blocks.clone();
        let mut found: Shape = Leaf::computed(slot, Kind::Text).into();
        // Each open block is closed as if its step ended here.
        while let Some((list, block)) =
            blocks.last().and_then(|block| block.list).and_then(|list| Some((list, blocks.pop()?)))
        {
            found = Shape::list(found, &mut self.slots);
            let each = Op::Each { list, body: block.ops, output: found.slots()[0], keep: SlotSet::default() };
            blocks.last_mut().into_iter().for_each(|outer| outer.ops.push(each.clone()));
        }
        if blocks.len() > 1 {
            return Err(Error::meta("keys cannot be discovered here").hint("do this in a step of its own"));
        }
        let mut stream = Stream { start: self.start.clone(), ops: blocks.swap_remove(0).ops };
        self.on_stream(&mut stream, |builder| {
            while let Shape::List(list, item) = &found {
                found = builder.explode(*list, item, false);
            }
            observe(builder, found.slots()[0]).map(|seen| builder.check(&[seen], |_| Ok(())))
        })?;
        let plan = self.plan(vec![stream], &Rows::new(Shape::Entity(Vec::new())));
        self.host.discover(&plan).map_err(|error| error.at(self.span))?;
        // The real run will count these rows again.
        self.tallies.iter().for_each(|tally| tally.count.store(0, std::sync::atomic::Ordering::Relaxed));
        Ok(())
    }
}
