//! Sorted records as parcels, which travel from the process that sorted them to the one that has their key range.

use serde::{Deserialize, Serialize};

use super::merge::Buffers;
use super::prefixes::are_repetitive;
use super::record::Record;
use super::sorter::Sorter;
use crate::error::{Error, Result};
use crate::resources::MIB;

const PARCEL_SIZE: usize = MIB;
/// Keys are cut to this in labels and samples. No boundary is longer, so they compare with one as they would whole.
const LONGEST_KEY: usize = 256;

/// What can be known of a parcel without unpacking it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Label {
    /// The sender's place among all senders, and the parcel's among its own. Records that tie keep this order.
    pub order: (u64, u64),
    pub records: u64,
    pub size: u64,
    longest: usize,
    checksum: u32,
    ends: [Vec<u8>; 2],
}

/// A key from among `size` bytes of records.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sample {
    key: Vec<u8>,
    size: u64,
}

pub(crate) struct Parcel {
    pub label: Label,
    pub packed: Vec<u8>,
}

fn shortened(key: &[u8]) -> Vec<u8> {
    key[..key.len().min(LONGEST_KEY)].to_vec()
}

fn damaged() -> Error {
    Error::remote("cannot take rows from Spark", "they were damaged on the way".to_owned())
}

impl Parcel {
    /// Of the records at `offsets`, of which there is at least one.
    fn pack(order: (u64, u64), bytes: &[u8], offsets: &[u64], longest: usize) -> Parcel {
        let (record, mut plain) = (|offset: u64| Record::at(bytes, offset as usize), Vec::with_capacity(PARCEL_SIZE));
        offsets.iter().for_each(|&at| crate::data::bytes::append(&mut plain, bytes, at as usize, record(at).end));
        let ends = [0, offsets.len() - 1].map(|index| shortened(record(offsets[index]).sort_key(bytes)));
        let (records, size, checksum) = (offsets.len() as u64, plain.len() as u64, libdeflater::crc32(&plain));
        Parcel {
            label: Label { order, records, size, longest, checksum, ends },
            packed: lz4_flex::block::compress(&plain),
        }
    }

    /// The records, and their offsets.
    fn unpack(&self) -> Result<(Vec<u8>, Vec<u64>)> {
        let size = self.label.size as usize;
        let mut bytes = vec![0; size + 128];
        let filled = lz4_flex::block::decompress_into(&self.packed, &mut bytes[..size]);
        if filled.ok() != Some(size) || libdeflater::crc32(&bytes[..size]) != self.label.checksum {
            return Err(damaged());
        }
        let starts = std::iter::successors(Some(0), |&at| Some(Record::at(&bytes, at).end).filter(|&end| end < size));
        let offsets = starts.map(|at| at as u64).collect();
        Ok((bytes, offsets))
    }

    /// Cuts it at `boundaries`, and gives each piece with the number of its key range.
    pub fn route(self, boundaries: &[Vec<u8>], mut send: impl FnMut(usize, Parcel) -> Result<()>) -> Result<()> {
        let range_of = |key: &[u8]| boundaries.partition_point(|boundary| boundary.as_slice() <= key);
        let [first, last] = self.label.ends.each_ref().map(|key| range_of(key));
        if first == last {
            return send(first, self);
        }
        let (bytes, offsets) = self.unpack()?;
        let (range_at, mut rest) =
            (|&at: &u64| range_of(Record::at(&bytes, at as usize).sort_key(&bytes)), &offsets[..]);
        while let Some(range) = rest.first().map(range_at) {
            let piece;
            (piece, rest) = rest.split_at(rest.partition_point(|at| range_at(at) == range));
            send(range, Parcel::pack(self.label.order, &bytes, piece, self.label.longest))?;
        }
        Ok(())
    }
}

/// Keys that cut the sampled records into ranges of about `size` bytes, none of which is empty.
pub(crate) fn boundaries<'a>(samples: impl Iterator<Item = &'a Sample>, size: u64) -> Vec<Vec<u8>> {
    let mut samples: Vec<&Sample> = samples.collect();
    samples.sort_by_key(|sample| &sample.key);
    let total: u64 = samples.iter().map(|sample| sample.size).sum();
    let (share, mut filled, mut found) = (total.div_ceil(total.div_ceil(size).max(1)), 0, Vec::new());
    for same in samples.chunk_by(|left, right| left.key == right.key) {
        if filled >= share {
            found.push(same[0].key.clone());
            filled = 0;
        }
        filled += same.iter().map(|sample| sample.size).sum::<u64>();
    }
    found
}

impl Sorter {
    /// Empties it into parcels. If `keeps_keys`, no sample would part the records of one key.
    pub fn export(
        &self,
        sender: u64,
        keeps_keys: bool,
        mut send: impl FnMut(Parcel) -> Result<()>,
    ) -> Result<Vec<Sample>> {
        let (sorted, mut samples) = (self.take_sorted(true)?, Vec::new());
        sorted.for_each_window(&mut Buffers::default(), |bytes, offsets| {
            for offsets in offsets.chunks((offsets.len() * PARCEL_SIZE / bytes.len()).max(1)) {
                let parcel = Parcel::pack((sender, samples.len() as u64), bytes, offsets, sorted.longest());
                // Senders with like keys would all start their parcels at the same few.
                let pick = Record::at(bytes, offsets[parcel.label.checksum as usize % offsets.len()] as usize);
                let key = shortened(&bytes[pick.key..if keeps_keys { pick.tail } else { pick.payload }]);
                samples.push(Sample { key, size: parcel.label.size });
                send(parcel)?;
            }
            Ok(())
        })?;
        Ok(samples)
    }

    /// Makes a run of each sender's parcels. `load` gives the bytes that go with a label.
    pub fn import<T>(&self, mut parcels: Vec<(Label, T)>, load: impl Fn(&T) -> Result<Vec<u8>>) -> Result<()> {
        parcels.sort_by_key(|(label, _)| label.order);
        for parcels in parcels.chunk_by(|(left, _), (right, _)| left.order.0 == right.order.0) {
            let unpack = |(label, place): &(Label, T)| Parcel { label: label.clone(), packed: load(place)? }.unpack();
            let (size, (bytes, offsets)) = (parcels.iter().map(|(label, _)| label.size).sum(), unpack(&parcels[0])?);
            let mut run = self.run_writer(size, parcels[0].0.longest, || are_repetitive(&bytes, &offsets))?;
            for records in [Ok((bytes, offsets))].into_iter().chain(parcels[1..].iter().map(unpack)) {
                let (bytes, offsets) = records?;
                run.write(&bytes, &offsets)?;
            }
            self.add(run.finish(&self.resources().spill)?);
        }
        Ok(())
    }
}
