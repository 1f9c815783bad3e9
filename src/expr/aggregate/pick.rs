//! `first`, `last`, `min` and `max`: one of a group's values, kept as it was spelled.

use std::cmp::Ordering;
use std::sync::Arc;

use super::{Accumulator, Place, Rank, Update, look_ahead};
use crate::data::bytes::{append, first_bytes, prefetch, put_varint, take_varint, word};
use crate::data::{Column, MISSING_INT, Range, Slot, Texts, number};
use crate::error::{Error, Result};
use crate::sort::key::float_rank;

/// A group's best so far. Its value and then its key are in the arena.
#[derive(Clone, Copy)]
struct Best {
    value: Range,
    key_length: u32,
    /// How many bytes of the arena are this group's.
    room: u32,
    place: Place,
    has_rival: bool,
}

pub(super) struct Pick {
    value: Slot,
    rank: Rank,
    /// A number for each group's best, where the least wins. Most rows are turned away by this alone.
    scores: Vec<u64>,
    bests: Vec<Best>,
    arena: Vec<u8>,
}

impl Pick {
    pub fn new(value: Slot, rank: Rank) -> Pick {
        Pick { value, rank, scores: Vec::new(), bests: Vec::new(), arena: Vec::new() }
    }

    /// Whether a value beats a best that has the same score.
    fn wins_tie(&self, best: &Best, value: &[u8], key: &[u8], place: Place) -> bool {
        let Some(held) = best.value.of(&self.arena) else { return true };
        let (ordering, is_max) = match self.rank {
            Rank::Last => return place >= best.place,
            Rank::Key { is_max, .. } => {
                (key.cmp(&self.arena[best.value.end as usize..][..best.key_length as usize]), is_max)
            }
            Rank::Float { is_spelled: true, is_max, .. } if value != held => {
                (number::compare_spelled(value, held).unwrap_or(Ordering::Equal), is_max)
            }
            _ => (Ordering::Equal, false),
        };
        (if is_max { ordering.reverse() } else { ordering }).then(place.cmp(&best.place)).is_lt()
    }

    #[inline(always)]
    fn offer(&mut self, group: usize, score: u64, bytes: &[u8], value: Range, key: &[u8], place: Place) {
        let mut best = self.bests[group];
        best.has_rival = !best.value.is_missing();
        if score < self.scores[group] || self.wins_tie(&best, value.of(bytes).unwrap_or_default(), key, place) {
            let (length, mut start) = (value.length() + key.len(), best.value.start as usize);
            if best.value.is_missing() || length > best.room as usize {
                // Room that doubles keeps what ever longer values leave behind within the size of the last.
                (start, best.room) = (self.arena.len(), length.max(2 * best.room as usize) as u32);
                append(&mut self.arena, bytes, value.start as usize, value.end as usize);
                if best.room as usize > value.length() {
                    self.arena.extend_from_slice(key);
                    self.arena.resize(start + best.room as usize, 0);
                }
            } else {
                let (for_value, for_key) = self.arena[start..start + length].split_at_mut(value.length());
                for_value.copy_from_slice(value.of(bytes).unwrap_or_default());
                for_key.copy_from_slice(key);
            }
            (best.value, best.key_length, best.place) =
                (Range::new(start, start + value.length()), key.len() as u32, place);
            self.scores[group] = score;
        }
        self.bests[group] = best;
    }

    /// `rank` gives a row's score and key, or `None` to pass it over. `is_contested` says that scores may turn few away.
    #[inline(always)]
    fn offer_rows<'a>(&mut self, update: Update, is_contested: bool, rank: impl Fn(usize) -> Option<(u64, &'a [u8])>) {
        let values = update.frame.get(self.value).texts();
        for (row, (&group, &value)) in update.groups.iter().zip(values.ranges.iter()).enumerate() {
            look_ahead(&self.scores, update.groups, row);
            if is_contested {
                look_ahead(&self.bests, update.groups, row);
                let near = update.groups.get(row + 8).and_then(|&group| self.bests.get(group as usize));
                near.iter().for_each(|best| prefetch(&self.arena, best.value.end as usize));
            }
            if let Some((score, key)) = rank(row)
                && self.scores.get(group as usize).is_some_and(|&best| score <= best)
                && !value.is_missing()
            {
                self.offer(group as usize, score, &values.bytes, value, key, update.place(row));
            }
        }
    }
}

impl Accumulator for Pick {
    fn resize(&mut self, count: usize) {
        self.scores.resize(count, u64::MAX);
        self.bests
            .resize(count, Best { value: Range::MISSING, key_length: 0, room: 0, place: (0, 0), has_rival: false });
    }

    fn update(&mut self, update: Update) {
        let score = |rank: u64, is_max: bool| if is_max { !rank } else { rank };
        let scored = |rank: u64, is_max: bool| (score(rank, is_max), &[][..]);
        match self.rank {
            Rank::First => self.offer_rows(update, false, |row| Some(scored(update.positions[row], false))),
            Rank::Last | Rank::Only(_) => self.offer_rows(update, true, |_| Some(scored(0, false))),
            Rank::Int { ints, is_max } => {
                let ints = update.frame.get(ints).ints();
                let rank = |row: usize| (ints[row] != MISSING_INT).then(|| scored(ints[row] as u64 ^ 1 << 63, is_max));
                self.offer_rows(update, false, rank);
            }
            Rank::Float { floats, is_max, .. } => {
                let floats = update.frame.get(floats).floats();
                let rank = |row: usize| (!floats[row].is_nan()).then(|| scored(float_rank(floats[row]), is_max));
                self.offer_rows(update, false, rank);
            }
            Rank::Key { keys, is_max } => {
                let keys = update.frame.get(keys).texts();
                self.offer_rows(update, true, |row| {
                    let key = keys.get(row)?;
                    let head = word(&keys.bytes, keys.ranges[row].start as usize) & first_bytes(key.len());
                    Some((score(head.swap_bytes(), is_max), key))
                });
            }
        }
    }

    fn export(&self, group: usize, out: &mut Vec<u8>) {
        let best = &self.bests[group];
        if best.value.is_missing() {
            return out.push(0);
        }
        out.push(1 + u8::from(best.has_rival));
        let numbers =
            [self.scores[group], best.place.0, best.place.1.into(), best.value.length() as u64, best.key_length.into()];
        numbers.into_iter().for_each(|number| put_varint(out, number));
        append(out, &self.arena, best.value.start as usize, (best.value.end + best.key_length) as usize);
    }

    fn merge(&mut self, group: usize, bytes: &[u8], at: &mut usize) {
        let count = take_varint(bytes, at);
        if count == 0 {
            return;
        }
        let [score, position, generation, value_length, key_length] = [(); 5].map(|()| take_varint(bytes, at));
        let value = Range::new(*at, *at + value_length as usize);
        *at += (value_length + key_length) as usize;
        if score <= self.scores[group] {
            self.offer(group, score, bytes, value, &bytes[value.end as usize..*at], (position, generation as u32));
        }
        self.bests[group].has_rival |= count > 1;
    }

    fn finish(self: Box<Self>) -> Result<Column> {
        if let Rank::Only(label) = &self.rank
            && let Some(group) = self.bests.iter().position(|best| best.has_rival)
        {
            let error = Error::data(format!("{label} has several values for one cell of the pivot")).in_row(group);
            return Err(error.hint("say which to take with an aggregate, such as `first(…)`, `mean(…)` or `list(…)`"));
        }
        Ok(Texts::new(Arc::new(self.arena), self.bests.iter().map(|best| best.value).collect()).into())
    }

    fn size(&self) -> usize {
        self.arena.len() + self.bests.len() * (size_of::<Best>() + 8)
    }
}
