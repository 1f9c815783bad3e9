//! An INFO or attributes column that a step has changed. The keys that it left alone keep their place and spelling.

use hashbrown::HashMap;

use super::super::cells::{Field, Fields};
use super::values::{Place, Values};
use crate::data::{Frame, Shape, Slot, Texts, TextsBuilder};
use crate::error::Result;
use crate::format::Format;
use crate::format::genomic::{Pair, UNSEEN_KEY, for_each_pair};

pub(super) struct Pairs {
    format: Format,
    /// The column's text as it was read.
    read: Option<Slot>,
    /// The keys that are written from their values.
    pub changed: Vec<Field>,
    /// Keys whose dropping is all that sets this column apart from one that is copied whole.
    unseen: Vec<Slot>,
    /// Every key that is written, with its place among the changed ones.
    places: HashMap<Box<[u8]>, Option<usize>>,
}

impl Pairs {
    pub fn new(format: Format, keys: &[(String, Shape)], read: Option<(&Shape, Slot)>) -> Result<Pairs> {
        let as_read = read.iter().flat_map(|(shape, _)| shape.fields());
        let as_read: HashMap<&String, &Shape> = as_read.map(|(name, shape)| (name, shape)).collect();
        let (mut changed, mut places) = (Vec::new(), HashMap::new());
        for (name, shape) in keys {
            // A key is kept by its name, so one that has not been seen yet has to be noticed.
            let is_kept = as_read.get(name) == Some(&shape) && name != UNSEEN_KEY;
            places.insert(name.as_bytes().into(), (!is_kept).then_some(changed.len()));
            if !is_kept {
                if name != UNSEEN_KEY && !as_read.contains_key(name) {
                    Place::of_pairs(format).check_key(name)?;
                }
                changed.push(Field { name: name.clone(), shape: shape.clone() });
            }
        }
        let unseen = match read.and_then(|(shape, _)| shape.fields().split_last()) {
            Some(((name, unseen), seen)) if name == UNSEEN_KEY && seen == keys => unseen.slots(),
            _ => Vec::new(),
        };
        Ok(Pairs { format, read: read.map(|(_, slot)| slot), changed, unseen, places })
    }

    pub fn slots(&self) -> Vec<Slot> {
        self.changed.iter().flat_map(|key| key.shape.all_slots()).chain(self.read).chain(self.unseen.clone()).collect()
    }

    pub fn texts(&self, spelling: &Fields, frame: &Frame) -> Result<Texts> {
        let place = Place::of_pairs(self.format);
        let changed = self.changed.iter().map(|key| Values::new(key, place, spelling, frame));
        let changed = changed.collect::<Result<Vec<_>>>()?;
        let read = self.read.map_or_else(|| Texts::repeated(None, frame.len()), |slot| frame.get(slot).texts());
        let mut texts = TextsBuilder::with_capacity(frame.len(), read.size());
        let (mut pairs, mut is_written) = (Vec::<Pair>::new(), vec![false; changed.len()]);
        for row in 0..frame.len() {
            let (start, out) = (texts.bytes.len(), &mut texts.bytes);
            pairs.clear();
            is_written.fill(false);
            for_each_pair(self.format, &read.bytes, read.ranges[row], |pair| pairs.push(pair));
            let in_place = pairs.iter().filter_map(|pair| Some((*self.places.get(pair.key)?, pair.whole)));
            for (key, whole) in in_place.chain((0..changed.len()).map(|key| (Some(key), &[][..]))) {
                match key {
                    None => self.write_pair(&[whole], out),
                    Some(key) if std::mem::replace(&mut is_written[key], true) => {}
                    Some(key) => self.write_key(&changed[key], row, out)?,
                }
            }
            if out.len() == start {
                texts.end_missing();
            } else {
                // GTF keeps its last semicolon, and loses the space after it.
                out.pop();
                texts.end();
            }
        }
        Ok(texts.finish())
    }

    fn write_pair(&self, parts: &[&[u8]], out: &mut Vec<u8>) {
        parts.iter().for_each(|part| out.extend_from_slice(part));
        out.extend_from_slice(if self.format == Format::Gtf { b"; " } else { b";" });
    }

    fn write_key(&self, values: &Values, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let name = values.name.as_bytes();
        match (self.format, values.flag(row)) {
            (Format::Vcf, Some(true)) => self.write_pair(&[name], out),
            (Format::Vcf, Some(false)) => {}
            (Format::Gtf, _) => {
                for item in values.items(row).flatten() {
                    out.extend(name.iter().chain(b" \""));
                    values.write_item(item, out).map_err(|error| error.in_row(row))?;
                    self.write_pair(&[b"\""], out);
                }
            }
            _ if values.is_present(row) => {
                out.extend(name.iter().chain(b"="));
                values.write(row, out)?;
                self.write_pair(&[], out);
            }
            _ => {}
        }
        Ok(())
    }
}
