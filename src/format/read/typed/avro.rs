//! Avro's container files. Blocks are cut out here, so that workers decode them side by side and a cut file is noticed.

use std::io::{BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_avro::reader::ReaderBuilder;

use super::{BATCH_SIZE, Fault, Piece, Pieces, Request, Summary, sliced};
use crate::data::bytes::put_varint;
use crate::error::Error;
use crate::io::SharedFile;
use crate::resources::size_text;

const MARKER_SIZE: usize = 16;
const TRUNCATED: &str = "the file is truncated";

pub(super) fn summarise(file: &SharedFile) -> Result<Summary, Fault> {
    let schema = ReaderBuilder::new().build(BufReader::new(file.clone()))?.schema();
    let memory_by_field = vec![16 * BATCH_SIZE / schema.fields().len().max(1); schema.fields().len()];
    Ok(Summary { schema, extents: Default::default(), memory_once: 0, memory_by_field })
}

struct Block {
    rows: usize,
    /// With the marker after them.
    bytes: Vec<u8>,
}

fn read_count(input: &mut impl Read) -> Result<usize, Fault> {
    let mut zigzag = 0u64;
    for shift in (0..63).step_by(7) {
        let mut byte = [0];
        input.read_exact(&mut byte).map_err(|_| TRUNCATED)?;
        zigzag |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 && zigzag.is_multiple_of(2) {
            return Ok((zigzag / 2) as usize);
        } else if byte[0] < 0x80 {
            break;
        }
    }
    Err("a block is damaged".into())
}

fn read_block(input: &mut BufReader<SharedFile>, header: &[u8], room: usize) -> Result<Block, Fault> {
    let (rows, size) = (read_count(input)?, read_count(input)?);
    if size as u64 > input.get_ref().size {
        return Err(TRUNCATED.into());
    }
    // Each row takes some memory, however well it is compressed.
    if size.max(rows) > room {
        let error = Error::data(format!("a block of {rows} rows in {} is too large to decode", size_text(size)));
        return Err(error.hint("raise --memory, or lower --threads").into());
    }
    let mut bytes = vec![0; size + MARKER_SIZE];
    input.read_exact(&mut bytes).map_err(|_| TRUNCATED)?;
    if header.ends_with(&bytes[size..]) {
        Ok(Block { rows, bytes })
    } else {
        Err("a block does not end in the file's marker".into())
    }
}

fn decode(header: &[u8], block: &Block) -> Result<RecordBatch, Fault> {
    // The library would loop on bytes left over after the last row. Told of one more row, it shows that there are some.
    let mut counts = Vec::new();
    [block.rows + 1, block.bytes.len() - MARKER_SIZE]
        .into_iter()
        .for_each(|count| put_varint(&mut counts, 2 * count as u64));
    let mut reader =
        ReaderBuilder::new().with_batch_size(block.rows).build(header.chain(&counts[..]).chain(&block.bytes[..]))?;
    let batch = reader.next().transpose()?.filter(|batch| batch.num_rows() == block.rows);
    batch.filter(|_| reader.next().is_none()).ok_or_else(|| "a block does not hold as many rows as it says".into())
}

pub(super) fn read(file: SharedFile, request: &Request) -> Result<Pieces, Fault> {
    let mut input = BufReader::new(file.clone());
    let schema = ReaderBuilder::new().build(&mut input)?.schema();
    let (header, room) = (Arc::new(file.bytes_at(0, input.stream_position()? as usize)?), request.room / 4);
    let mut next = move || {
        let (mut blocks, mut size) = (Vec::new(), 0);
        while size < BATCH_SIZE / 2 && !input.fill_buf()?.is_empty() {
            let block = read_block(&mut input, &header, room)?;
            size += block.bytes.len().max(block.rows * 16);
            match block.rows {
                // Even nothing takes a few bytes once it is compressed.
                0 if block.bytes.len() > MARKER_SIZE + 32 => {
                    return Err("a block says that it is empty, but is not".into());
                }
                0 => {}
                _ => blocks.push(block),
            }
        }
        let (rows, header, schema) =
            (blocks.iter().map(|block| block.rows as u64).sum(), Arc::clone(&header), Arc::clone(&schema));
        let whole = std::iter::once_with(move || {
            let batches = blocks.iter().map(|block| decode(&header, block)).collect::<Result<Vec<_>, _>>()?;
            Ok(arrow_select::concat::concat_batches(&schema, &batches)?)
        });
        let batches = Box::new(
            whole.flat_map(|whole| whole.map_or_else(|fault| Box::new(std::iter::once(Err(fault))) as _, sliced)),
        );
        Ok((size > 0).then_some(Piece { batches, rows, end: input.stream_position()? }))
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}
