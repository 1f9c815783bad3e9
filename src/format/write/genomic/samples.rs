//! A VCF's FORMAT and sample columns, from a list of samples that a step has changed.

use hashbrown::HashMap;

use super::super::cells::{Field, Fields};
use super::values::{Place, Values};
use crate::data::{Frame, Shape, Slot, Texts, TextsBuilder};
use crate::error::{Error, Result, shown};
use crate::format::genomic::SAMPLE_NAME;

pub(super) struct Samples {
    list: Slot,
    name: Field,
    /// GT comes first, as the format demands.
    pub keys: Vec<Field>,
    columns: HashMap<Box<[u8]>, usize>,
}

impl Samples {
    pub fn new(list: Slot, sample: &Shape, names: &[String]) -> Result<Samples> {
        let fields = sample.fields().iter().map(|(name, shape)| Field { name: name.clone(), shape: shape.clone() });
        let mut keys: Vec<Field> = fields.collect();
        keys.iter().try_for_each(|key| Place::Sample.check_key(&key.name))?;
        keys.sort_by_key(|key| (key.name != SAMPLE_NAME, key.name != "GT"));
        let columns = names.iter().map(|name| name.as_bytes().into()).zip(0..).collect();
        Ok(Samples { list, name: keys.remove(0), keys, columns })
    }

    pub fn slots(&self) -> Vec<Slot> {
        self.keys.iter().chain([&self.name]).flat_map(|key| key.shape.all_slots()).chain([self.list]).collect()
    }

    pub fn texts(&self, spelling: &Fields, frame: &Frame) -> Result<Texts> {
        let list = frame.get(self.list).list();
        let names = spelling.cells(&self.name, &list.items)?;
        let keys = self.keys.iter().map(|key| Values::new(key, Place::Sample, spelling, &list.items));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let (mut texts, mut present) = (TextsBuilder::default(), Vec::new());
        let mut samples = vec![None; self.columns.len()];
        for row in 0..frame.len() {
            samples.fill(None);
            for sample in list.range(row) {
                let name = names.get(sample);
                let column = name.and_then(|name| self.columns.get(name));
                if column.is_none_or(|&column| samples[column].replace(sample).is_some()) {
                    let name = name.map_or("missing".to_owned(), shown);
                    let message = format!("a sample's name is {name}, but in VCF each needs one of its own");
                    return Err(Error::data(message).in_row(row));
                }
            }
            present.clear();
            present.extend(keys.iter().filter(|key| key.name == "GT" || list.range(row).any(|at| key.is_present(at))));
            let out = &mut texts.bytes;
            write_joined(&present, out, |key, out| {
                out.extend_from_slice(key.name.as_bytes());
                Ok(())
            })?;
            for sample in &samples {
                out.push(b'\t');
                let keys = if sample.is_some() { &present[..] } else { &[] };
                write_joined(keys, out, |key, out| key.write(sample.unwrap_or_default(), out))
                    .map_err(|error| error.in_row(row))?;
            }
            texts.end();
        }
        Ok(texts.finish())
    }
}

fn write_joined(
    keys: &[&Values],
    out: &mut Vec<u8>,
    write: impl Fn(&Values, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    for key in keys {
        write(key, out)?;
        out.push(b':');
    }
    if keys.is_empty() {
        out.push(b'.');
    } else {
        out.pop();
    }
    Ok(())
}
