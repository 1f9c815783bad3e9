//! Building blocks that go into lists and come out of them.

use super::builder::Builder;
use super::op::Op;
use crate::data::{Frame, List, MISSING_INT, NO_ROW, Repr, Shape, Slot, SlotSet};
use crate::error::Result;

impl Builder<'_> {
    /// The list of what `build` makes of the items of `list`. It may also filter, sort or group them.
    pub fn each(&mut self, list: Slot, build: impl FnOnce(&mut Self) -> Result<Shape>) -> Result<Shape> {
        let (body, item) = self.in_block(Some(list), build)?;
        if body.is_empty() {
            return Ok(Shape::List(list, Box::new(item)));
        }
        let output = self.slots.add(Repr::List(item.slots()));
        self.emit(Op::Each { list, body, output, keep: SlotSet::default() });
        Ok(Shape::List(output, Box::new(item)))
    }

    /// A list with one item, of no columns, in each row whose flag is true.
    pub fn rows_where(&mut self, flag: Slot) -> Slot {
        self.compute(&[flag], Repr::List(Vec::new()), move |frame| {
            let flags = frame.get(flag).bools();
            let mut count = 0;
            let ends = flags.iter().map(|&flag| {
                count += u32::from(flag == 1);
                count
            });
            let offsets: Vec<u32> = std::iter::once(0).chain(ends).collect();
            Ok(List::new(offsets, Frame::new(count as usize)))
        })
    }

    /// What `build` makes of the rows whose flag is true, and missing in the others, where it can raise no error.
    pub fn when(&mut self, flag: Slot, build: impl FnOnce(&mut Self) -> Result<Shape>) -> Result<Shape> {
        let rows = self.rows_where(flag);
        let list = self.each(rows, build)?;
        Ok(self.item(&list, None))
    }

    /// Each list's item at `index` (ints; from the end if negative), or its first. Missing if there is none.
    pub fn item(&mut self, list: &Shape, index: Option<Slot>) -> Shape {
        let Shape::List(list, item) = list else { return list.clone() };
        let list = *list;
        let mut picked = item.map_slots(&mut |slot| {
            let inputs: Vec<Slot> = [list, slot].into_iter().chain(index).collect();
            self.compute(&inputs, self.slots.repr(slot).clone(), move |frame| {
                let (lists, indexes) = (frame.get(list).list(), index.map(|index| frame.get(index).ints()));
                let pick = |row| {
                    let (items, index) = (lists.range(row), indexes.as_ref().map_or(0, |indexes| indexes[row]));
                    let at = if index < 0 && index != MISSING_INT { index + items.len() as i64 } else { index };
                    if (0..items.len() as i64).contains(&at) { (items.start as i64 + at) as u32 } else { NO_ROW }
                };
                Ok(lists.items.get(slot).gather(&(0..frame.len()).map(pick).collect::<Vec<_>>()))
            })
        });
        picked.set_optional(true);
        picked
    }

    /// Makes a row of each item of `list`, and gives the item's shape among the row's columns.
    pub fn explode(&mut self, list: Slot, item: &Shape, keeps_empty: bool) -> Shape {
        let mut moves = Vec::new();
        let lifted = item.map_slots(&mut |from| {
            let to = self.slots.add_like(from);
            moves.push((from, to));
            to
        });
        self.emit(Op::Explode { list, moves, keeps_empty, keep: SlotSet::default() });
        lifted
    }

    /// Keeps the rows of the current block whose flag is true.
    pub fn filter(&mut self, flag: Slot) {
        self.emit(Op::Filter { flag, is_final: false, keep: SlotSet::default() });
    }

    /// `shape`, made missing in the rows whose flag is true. The other rows keep their spelling.
    pub fn clear_where(&mut self, shape: &Shape, flag: Slot) -> Shape {
        let mut cleared = shape.map_slots(&mut |slot| {
            self.compute(&[slot, flag], self.slots.repr(slot).clone(), move |frame| {
                Ok(frame.get(slot).cleared(&frame.get(flag).bools()))
            })
        });
        cleared.set_optional(true);
        cleared
    }
}
