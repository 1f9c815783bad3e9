//! Lists whose lengths must agree with each other, or with a limit.

use std::sync::Arc;

use super::convert::spell;
use crate::data::{Frame, List, NO_ROW, Shape, Slot};
use crate::error::{Error, Result, shown};

/// A list column, with what a message needs to show one of its lists.
pub(crate) struct NamedList {
    label: String,
    list: Slot,
    /// Its items, if they are plain values.
    plain: Option<Slot>,
}

impl NamedList {
    pub fn new(label: &str, list: Slot, item: &Shape) -> NamedList {
        NamedList { label: label.to_owned(), list, plain: item.leaf().map(|leaf| leaf.slot) }
    }

    /// The slots that the functions of this module read.
    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        std::iter::once(self.list).chain(self.plain)
    }

    fn describe(&self, frame: &Frame, row: usize) -> String {
        const MOST_SHOWN: usize = 4;
        let list = frame.get(self.list).list();
        let items = list.range(row);
        let counted = format!("{} has {} item{}", self.label, items.len(), if items.len() == 1 { "" } else { "s" });
        let Some(plain) = self.plain else { return counted };
        let more = if items.len() > MOST_SHOWN { ", …" } else { "" };
        let values =
            spell(&list.items.get(plain).gather(&Vec::from_iter(items.take(MOST_SHOWN).map(|item| item as u32))));
        let values: Vec<String> = values.iter().map(|value| value.map_or("missing".to_owned(), shown)).collect();
        format!("{counted} ({}{more})", values.join(", "))
    }

    /// Refuses a list of more than `most` items. `reason` follows "but".
    pub fn check_at_most(&self, frame: &Frame, most: usize, reason: &str) -> Result<()> {
        let list = frame.get(self.list).list();
        match (0..list.len()).find(|&row| list.range(row).len() > most) {
            Some(row) => Err(Error::data(format!("{}, but {reason}", self.describe(frame, row))).in_row(row)),
            None => Ok(()),
        }
    }
}

/// Lists, with no columns, of the length that those of `named` share in each row. A missing list meets any length.
pub(crate) fn shared_lengths(frame: &Frame, named: &[NamedList]) -> Result<List> {
    let lists: Vec<List> = named.iter().map(|named| frame.get(named.list).list()).collect();
    let mut offsets = vec![0; frame.len() + 1];
    let mut differs = false;
    for list in &lists {
        for ((shared, start), end) in offsets[1..].iter_mut().zip(list.offsets.iter()).zip(&list.offsets[1..]) {
            let length = end - start;
            differs |= (length != 0) & (*shared != 0) & (length != *shared);
            *shared = length.max(*shared);
        }
    }
    if let Some(error) = (0..frame.len()).filter(|_| differs).find_map(|row| unequal(frame, named, &lists, row)) {
        return Err(error);
    }
    (0..frame.len()).for_each(|row| offsets[row + 1] += offsets[row]);
    let items = Frame::new(offsets[frame.len()] as usize);
    Ok(List::new(offsets, items))
}

fn unequal(frame: &Frame, named: &[NamedList], lists: &[List], row: usize) -> Option<Error> {
    let mut lengths =
        named.iter().zip(lists).map(|(named, list)| (named, list.range(row).len())).filter(|&(_, length)| length > 0);
    let (first, length) = lengths.next()?;
    let (other, _) = lengths.find(|&(_, other)| other != length)?;
    let message =
        format!("`zip` needs equal lengths, but {} and {}", first.describe(frame, row), other.describe(frame, row));
    Some(Error::data(message).hint("if a lone marker such as \".\" means missing, `clear` it first").in_row(row))
}

/// The items of several lists side by side. Each comes with the slots that its item columns move from and to.
pub(crate) fn zip(frame: &Frame, shared: &List, lists: &[(Slot, Vec<(Slot, Slot)>)]) -> List {
    let mut items = Frame::new(shared.items.len());
    for (list, moves) in lists {
        let list = frame.get(*list).list();
        if list.items.len() == items.len() {
            moves.iter().for_each(|&(from, to)| items.set(to, list.items.get(from).clone()));
            continue;
        }
        let mut picks = vec![NO_ROW; items.len()];
        for row in 0..list.len() {
            picks[shared.range(row)].iter_mut().zip(list.range(row)).for_each(|(pick, item)| *pick = item as u32);
        }
        moves.iter().for_each(|&(from, to)| items.set(to, list.items.get(from).gather(&picks)));
    }
    List { offsets: Arc::clone(&shared.offsets), items: Arc::new(items) }
}
