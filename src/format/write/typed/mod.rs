//! Parquet, Avro and Arrow files.
//!
//! Rows are cut into groups by their own sizes, so that the bytes do not depend on the batches that they came in.
//! Whichever worker completes a group encodes it, and the groups are then appended in order.

mod arrays;
mod codecs;

use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use parking_lot::Mutex;

use self::arrays::Columns;
use self::codecs::{Avro, Codec, Ipc, Parquet};
use super::Zones;
use super::loader::{InTurn, Loader, Loading};
use crate::data::{Frame, Shape, Slot, Slots};
use crate::error::{Error, Fault, Result};
use crate::format::Format;
use crate::io::{CodecMemory, Compression, Destination, Finished, Output};
use crate::resources::{KIB, MIB, Turns};

struct Typed {
    format: Format,
    columns: Arc<Columns>,
    slots: Vec<Slot>,
    /// A group ends with the row that takes it to this many bytes.
    group_size: usize,
}

/// `shape` holds no table cells that need cleaning.
pub(crate) fn typed_loading(format: Format, shape: &Shape, slots: &Slots) -> Result<Arc<dyn Loading>> {
    let (columns, all) = (Arc::new(Columns::new(format, shape, slots)?), shape.all_slots());
    // Each column of each group is listed in a Parquet file's footer, which has to stay small beside the data.
    let group_size = match format {
        Format::Parquet => (all.len() * 16 * KIB).clamp(6 * MIB, 48 * MIB),
        Format::Arrow => (all.len() * 2 * KIB).max(MIB),
        _ => 256 * KIB,
    };
    Ok(Arc::new(Typed { format, columns, slots: all, group_size }))
}

impl Loading for Typed {
    fn open(
        &self,
        destination: Destination,
        compression: Compression,
        _: &std::path::Path,
        zones: Zones,
    ) -> Result<Box<dyn Loader>> {
        let (name, output) = (destination.name(), Output::create(destination, compression)?);
        Ok(match self.format {
            Format::Parquet => Box::new(Writer::<Parquet>::new(self, name, output, zones)),
            Format::Avro => Box::new(Writer::<Avro>::new(self, name, output, zones)),
            _ => Box::new(Writer::<Ipc>::new(self, name, output, zones)),
        })
    }

    fn slots(&self) -> Vec<Slot> {
        self.slots.clone()
    }

    fn memory(&self) -> CodecMemory {
        let encoders = if self.format == Format::Parquet { self.slots.len() * 32 * KIB } else { 0 };
        CodecMemory { once: self.group_size + MIB, per_worker: 2 * self.group_size + encoders }
    }
}

struct Writer<C> {
    name: String,
    output: Output,
    columns: Arc<Columns>,
    group_size: usize,
    open: Mutex<OpenGroup>,
    /// Made with the first group, which shows whether its datetimes have zones.
    codec: OnceLock<(SchemaRef, C)>,
    appends: Turns<()>,
}

#[derive(Default)]
struct OpenGroup {
    number: u64,
    parts: Vec<RecordBatch>,
    size: usize,
    zones: Zones,
}

/// A group that later ones wait for.
struct Due<'a> {
    number: u64,
    parts: Vec<RecordBatch>,
    appends: Option<&'a Turns<()>>,
}

impl Drop for Due<'_> {
    fn drop(&mut self) {
        self.appends.inspect(|appends| appends.cancel_from(self.number));
    }
}

impl<C: Codec> Writer<C> {
    fn new(typed: &Typed, name: String, output: Output, zones: Zones) -> Self {
        let (columns, group_size) = (Arc::clone(&typed.columns), typed.group_size);
        Writer {
            name,
            output,
            columns,
            group_size,
            open: Mutex::new(OpenGroup { zones, ..OpenGroup::default() }),
            codec: OnceLock::new(),
            appends: Turns::new(()),
        }
    }

    fn failure(&self, fault: Fault) -> Error {
        Error::data(format!("cannot write {}: {fault}", self.name))
    }

    fn close_group(&self, open: &mut OpenGroup) -> Result<Due<'_>> {
        if self.codec.get().is_none() {
            let schema = self.columns.schema(open.zones.settle());
            let codec = C::new(&schema, &open.parts).map_err(|fault| self.failure(fault))?;
            _ = self.codec.set((schema, codec));
        }
        (open.number, open.size) = (open.number + 1, 0);
        Ok(Due { number: open.number - 1, parts: std::mem::take(&mut open.parts), appends: Some(&self.appends) })
    }

    fn write(&self, mut due: Due) -> Result<()> {
        let (schema, codec) = self.codec.get().ok_or_else(Error::cancelled)?;
        let mut parts: Vec<_> = due.parts.drain(..).map(|part| part.into_parts().1.into_iter()).collect();
        // One column at a time is put together, and its parts are let go.
        let mut columns = schema.fields().iter().map(|field| -> Result<ArrayRef, Fault> {
            let arrays: Vec<ArrayRef> = parts.iter_mut().filter_map(Iterator::next).collect();
            let whole = arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
            Ok(arrays::with_zones(whole, field.data_type())?)
        });
        let encoded = codec.encode(due.number as usize, &mut columns).map_err(|fault| self.failure(fault))?;
        let turn = self.appends.wait(due.number)?;
        let job = self.output.append(codec.append(encoded).map_err(|fault| self.failure(fault))?);
        due.appends = None;
        self.appends.pass(turn);
        job.complete().map(drop)
    }
}

impl<C: Codec> Loader for Writer<C> {
    fn load(&self, frame: &Frame, in_turn: InTurn) -> Result<()> {
        let (batch, zones) = self.columns.batch(frame)?;
        let (sizes, mut due) = (arrays::row_sizes(&batch), Vec::new());
        in_turn(&mut || {
            let (open, mut start) = (&mut *self.open.lock(), 0);
            open.zones.include(&zones)?;
            for (row, size) in sizes.iter().enumerate() {
                open.size += size;
                if open.size >= self.group_size {
                    open.parts.push(batch.slice(start, row + 1 - start));
                    due.push(self.close_group(open)?);
                    start = row + 1;
                }
            }
            open.parts.extend((start < sizes.len()).then(|| batch.slice(start, sizes.len() - start)));
            Ok(())
        })?;
        drop(batch);
        due.into_iter().try_for_each(|due| self.write(due))
    }

    fn is_retractable(&self) -> bool {
        self.output.is_retractable()
    }

    fn finish(self: Box<Self>) -> Result<Finished> {
        let end = || {
            let last = self.close_group(&mut self.open.lock())?;
            if !last.parts.is_empty() {
                self.write(last)?;
            }
            let (_, codec) = self.codec.get().ok_or_else(Error::cancelled)?;
            self.output.append(codec.end().map_err(|fault| self.failure(fault))?).complete()
        };
        let ended = end();
        // Where an earlier write has failed, that is the error to report.
        match self.output.failure() {
            Some(failure) => Err(failure.clone()),
            None => ended.and_then(|_| self.output.finish()),
        }
    }
}
