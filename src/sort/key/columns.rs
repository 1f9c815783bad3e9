//! A batch's keys, written a column at a time.

use std::hint::select_unpredictable as select;
use std::sync::Arc;

use super::{
    COUNTED, Collation, Encoder, Order, Spelling, TEXT, Values, int_key, may_be_number, needs_escapes, short_key,
};
use crate::data::joining::{Joining, add_lengths, copy};
use crate::data::short::map_shorts;
use crate::data::{Frame, MISSING_INT, Range, Shape, Texts, TextsBuilder, number};

/// The key of each row. The shapes hold no table cells that need cleaning.
/// If `needs_all`, a row's key is missing when any of its parts is.
pub(crate) fn encode(parts: &[(Shape, Order)], frame: &Frame, needs_all: bool) -> Texts {
    let parts: Vec<Part> = parts.iter().map(|(shape, order)| Part::new(shape, *order, frame)).collect();
    let mut lengths = vec![0; frame.len()];
    parts.iter().for_each(|part| part.add_lengths(&mut lengths));
    let mut keys = Joining::new(&lengths);
    parts.iter().for_each(|part| part.write(&mut keys));
    parts.iter().filter(|_| needs_all).for_each(|part| part.clear_missing(&mut keys));
    keys.finish()
}

/// One column of the keys. The usual kinds are written straight into their places.
enum Part {
    Ints(Arc<Vec<i64>>, Order),
    /// Texts under a byte of length.
    Counted(Texts),
    /// Texts that spell no number and need no escapes.
    Plain(Texts),
    /// The keys of any other values, and which values are missing.
    Written(Texts, Vec<bool>),
}

impl Part {
    fn new(shape: &Shape, order: Order, frame: &Frame) -> Part {
        let encoder = Encoder::new(shape, order, frame);
        let is_usual = !order.is_descending && !order.is_missing_first;
        let quick = match &encoder.values {
            Values::Int(values) => Some(Part::Ints(Arc::clone(values), order)),
            Values::Text(texts, Spelling::Int) => plain_ints(texts).map(|values| Part::Ints(Arc::new(values), order)),
            Values::Text(texts, Spelling::Text(Collation::Unordered)) if is_usual => {
                (Range::longest(&texts.ranges) < COUNTED).then(|| Part::Counted(texts.clone()))
            }
            Values::Text(texts, Spelling::Text(collation @ (Collation::Standard | Collation::Bytes))) if is_usual => {
                are_plain(texts, *collation).then(|| Part::Plain(texts.clone()))
            }
            Values::Text(texts, Spelling::Number) => Some(Part::numbers(texts, &encoder)),
            _ => None,
        };
        quick.unwrap_or_else(|| {
            let mut keys = TextsBuilder::with_capacity(frame.len(), frame.len() * 12 + 128);
            let mut are_missing = vec![false; frame.len()];
            for (row, is_missing) in are_missing.iter_mut().enumerate() {
                *is_missing = !encoder.write(row, &mut keys.bytes);
                keys.end();
            }
            Part::Written(keys.finish(), are_missing)
        })
    }

    fn numbers(texts: &Texts, encoder: &Encoder) -> Part {
        let (shorts, flip) = (map_shorts(texts, short_key), if encoder.order.is_descending { u64::MAX } else { 0 });
        // Each short key has a word of its own. The others follow those.
        let mut keys = shorts.iter().map(|key| (key ^ flip).to_le_bytes()).collect::<Vec<_>>().into_flattened();
        let range = |(row, key): (usize, &u64)| Range::new(8 * row, 8 * row + (key >> 56) as usize);
        let mut ranges: Vec<Range> = shorts.iter().enumerate().map(range).collect();
        let mut are_missing = vec![false; texts.len()];
        for row in (0..shorts.len()).filter(|&row| shorts[row] == 0) {
            let start = keys.len();
            are_missing[row] = !encoder.write(row, &mut keys);
            ranges[row] = Range::new(start, keys.len());
        }
        Part::Written(Texts::new(Arc::new(keys), ranges), are_missing)
    }

    fn add_lengths(&self, lengths: &mut [usize]) {
        match self {
            Part::Ints(..) => lengths.iter_mut().for_each(|length| *length += 9),
            Part::Counted(texts) | Part::Plain(texts) => add_lengths(lengths, texts, 2),
            Part::Written(keys, _) => add_lengths(lengths, keys, 0),
        }
    }

    fn write(&self, keys: &mut Joining) {
        match self {
            Part::Ints(values, order) => keys.add(values, |&value, room| {
                let (key, length) = int_key(value);
                let key = if order.is_descending { !key } else { key };
                room[..16].copy_from_slice(&select(value == MISSING_INT, order.missing().into(), key).to_le_bytes());
                select(value == MISSING_INT, 1, length)
            }),
            Part::Counted(texts) => {
                let bytes = texts.bytes.as_slice();
                keys.add(&texts.ranges, |&range, room| {
                    room[0] = select(range.is_missing(), 0xFF, range.length() as u8 + 1);
                    1 + copy(bytes, range, &mut room[1..])
                });
            }
            Part::Plain(texts) => {
                let bytes = texts.bytes.as_slice();
                keys.add(&texts.ranges, |&range, room| {
                    room[0] = select(range.is_missing(), 0xFF, TEXT);
                    let end = 1 + copy(bytes, range, &mut room[1..]);
                    room[end] = 0;
                    end + usize::from(!range.is_missing())
                });
            }
            Part::Written(written, _) => keys.add_texts(written),
        }
    }

    fn clear_missing(&self, keys: &mut Joining) {
        match self {
            Part::Ints(values, _) => keys.clear(values, |&value| value == MISSING_INT),
            Part::Counted(texts) | Part::Plain(texts) => keys.clear(&texts.ranges, |range| range.is_missing()),
            Part::Written(_, are_missing) => keys.clear(are_missing, |&is_missing| is_missing),
        }
    }
}

/// `None` if one of them is the int that stands for a missing one.
fn plain_ints(texts: &Texts) -> Option<Vec<i64>> {
    let (bytes, mut values) = (texts.bytes.as_slice(), vec![MISSING_INT; texts.len()]);
    for (value, &range) in values.iter_mut().zip(texts.ranges.iter()) {
        if let Some(read) = number::int_at(bytes, range) {
            *value = Some(read).filter(|&read| read != MISSING_INT)?;
        }
    }
    Some(values)
}

fn are_plain(texts: &Texts, collation: Collation) -> bool {
    let bytes = texts.bytes.as_slice();
    for &range in texts.ranges.iter() {
        if needs_escapes(bytes, range) || collation == Collation::Standard && range.of(bytes).is_some_and(may_be_number)
        {
            return false;
        }
    }
    true
}
