//! Arrow's file and stream formats. A record batch is read whole, and its slices are handed out.

use std::io::BufReader;

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::{FileReader, StreamReader, read_footer_length};

use super::{Fault, Piece, Pieces, Request, Summary, is_read, sliced};
use crate::io::SharedFile;

const FILE_MAGIC: &[u8] = b"ARROW1";

fn is_file(file: &SharedFile) -> bool {
    file.bytes_at(0, FILE_MAGIC.len()).is_ok_and(|magic| magic == FILE_MAGIC)
}

fn open(file: SharedFile, columns: Option<Vec<usize>>) -> Result<Box<dyn RecordBatchReader + Send>, Fault> {
    Ok(match is_file(&file) {
        true => Box::new(FileReader::try_new(BufReader::new(file), columns)?),
        false => Box::new(StreamReader::try_new(BufReader::new(file), columns)?),
    })
}

fn number_at<const N: usize>(file: &SharedFile, at: u64) -> Result<[u8; N], Fault> {
    Ok(file.bytes_at(at, N)?.as_slice().try_into()?)
}

/// A message's place in the file and in memory.
struct Extent {
    end: u64,
    memory: u64,
    is_dictionary: bool,
}

/// `None` at the end of a stream.
fn extent(file: &SharedFile, mut at: u64) -> Result<Option<Extent>, Fault> {
    at += if number_at(file, at)? == [0xff; 4] { 4 } else { 0 };
    let length = u32::from_le_bytes(number_at(file, at)?);
    if length == 0 {
        return Ok(None);
    }
    let (bytes, body) = (file.bytes_at(at + 4, length as usize)?, at + 4 + u64::from(length));
    let message = arrow_ipc::root_as_message(&bytes).map_err(|_| "a message is damaged")?;
    let dictionary = message.header_as_dictionary_batch().and_then(|dictionary| dictionary.data());
    let mut memory = u64::try_from(message.bodyLength())?;
    let end = body.checked_add(memory).filter(|&end| end <= file.size).ok_or("the file is truncated")?;
    let compressed = message.header_as_record_batch().or(dictionary).filter(|batch| batch.compression().is_some());
    for buffer in
        compressed.and_then(|batch| batch.buffers()).into_iter().flatten().filter(|buffer| buffer.length() >= 8)
    {
        let size = i64::from_le_bytes(number_at(file, body.saturating_add_signed(buffer.offset()))?);
        memory = memory.saturating_add_signed(size.max(0));
    }
    Ok(Some(Extent { end, memory, is_dictionary: dictionary.is_some() }))
}

/// Every message. A stream must have its end marker, or it could have been cut between two.
fn extents(file: &SharedFile) -> Result<Vec<Extent>, Fault> {
    let mut extents = Vec::<Extent>::new();
    if !is_file(file) {
        while let Some(next) = extent(file, extents.last().map_or(0, |last| last.end))? {
            extents.push(next);
        }
        let is_all = extents.last().is_some_and(|last| last.end + 8 >= file.size);
        return if is_all { Ok(extents) } else { Err("something follows the end of its stream".into()) };
    }
    let end = file.size.saturating_sub(10);
    let length = read_footer_length(number_at(file, end)?).map_err(|_| "the file is truncated")?;
    let bytes = file.bytes_at(end.saturating_sub(length as u64), length)?;
    let footer = arrow_ipc::root_as_footer(&bytes).map_err(|_| "its footer is damaged")?;
    for block in [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten() {
        extents.extend(extent(file, u64::try_from(block.offset())?)?);
    }
    Ok(extents)
}

pub(super) fn summarise(file: &SharedFile) -> Result<Summary, Fault> {
    let (dictionaries, batches): (Vec<_>, Vec<_>) = extents(file)?.into_iter().partition(|extent| extent.is_dictionary);
    // The last slice of one batch may still be in use when the next is read.
    let largest = batches.iter().map(|batch| batch.memory).max().unwrap_or(0).saturating_mul(2);
    let memory_once =
        dictionaries.iter().fold(largest, |total, dictionary| total.saturating_add(dictionary.memory)) as usize;
    let schema = open(file.clone(), None)?.schema();
    Ok(Summary { memory_by_field: vec![0; schema.fields().len()], schema, extents: Default::default(), memory_once })
}

pub(super) fn read(file: SharedFile, request: &Request) -> Result<Pieces, Fault> {
    let (schema, size) = (open(file.clone(), None)?.schema(), file.size);
    let wanted = request.shape.fields().iter().filter(|(_, field)| is_read(field, &request.live));
    let columns = wanted.map(|(name, _)| schema.index_of(name)).collect::<Result<_, _>>()?;
    let mut end = 0;
    let batches = open(file, Some(columns))?
        .flat_map(|batch| batch.map_or_else(|fault| Box::new(std::iter::once(Err(fault.into()))) as _, sliced));
    Ok(Box::new(batches.map(move |batch| {
        let batch = batch?;
        end = size.min(end + super::BATCH_SIZE as u64);
        Ok(Piece { rows: batch.num_rows() as u64, end, batches: Box::new(std::iter::once(Ok(batch))) })
    })))
}
