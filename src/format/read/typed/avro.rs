//! Avro's container files. Blocks are cut out here, so that workers decode them side by side and a cut file is noticed.

use std::io::{BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_avro::compression::CompressionCodec;
use arrow_avro::reader::{ReaderBuilder, read_header_info};
use arrow_schema::SchemaRef;

use super::{BATCH_SIZE, Fault, Piece, Pieces, Request, Summary, sliced};
use crate::data::bytes::put_varint;
use crate::error::Error;
use crate::io::SharedFile;
use crate::resources::size_text;

const MARKER_SIZE: usize = 16;
const DAMAGED: &str = "a block is damaged";
const TRUNCATED: &str = "the file is truncated";

pub(super) fn summarise(file: &SharedFile) -> Result<Summary, Fault> {
    let schema = ReaderBuilder::new().build(BufReader::new(file.clone()))?.schema();
    let memory_by_field = vec![16 * BATCH_SIZE / schema.fields().len().max(1); schema.fields().len()];
    Ok(Summary { schema, extents: Default::default(), memory_once: 0, memory_by_field })
}

struct Block {
    rows: usize,
    bytes: Vec<u8>,
}

fn read_varint(input: &mut impl Read) -> Result<usize, Fault> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let mut byte = [0];
        input.read_exact(&mut byte).map_err(|_| TRUNCATED)?;
        value |= usize::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(value);
        }
    }
    Err(DAMAGED.into())
}

/// The lowest bit is the sign.
fn read_count(input: &mut impl Read) -> Result<usize, Fault> {
    let zigzag = read_varint(input)?;
    if zigzag.is_multiple_of(2) { Ok(zigzag / 2) } else { Err(DAMAGED.into()) }
}

fn too_large(rows: usize, room: usize) -> Fault {
    let error =
        Error::data(format!("a block of {rows} rows takes more than the {} that there is room for", size_text(room)));
    error.hint("raise --memory, or lower --threads").into()
}

fn read_block(input: &mut BufReader<SharedFile>, decoder: &Decoder) -> Result<Block, Fault> {
    let (rows, size) = (read_count(input)?, read_count(input)?);
    if size as u64 > input.get_ref().size {
        return Err(TRUNCATED.into());
    }
    // Each row takes some memory, however well it is compressed.
    if size.max(rows) > decoder.room {
        return Err(too_large(rows, decoder.room));
    }
    let (mut bytes, mut marker) = (vec![0; size], [0; MARKER_SIZE]);
    input.read_exact(&mut bytes).and_then(|()| input.read_exact(&mut marker)).map_err(|_| TRUNCATED)?;
    if marker == decoder.marker {
        Ok(Block { rows, bytes })
    } else {
        Err("a block does not end in the file's marker".into())
    }
}

fn put_count(count: usize, out: &mut Vec<u8>) {
    put_varint(out, 2 * count as u64);
}

/// The library would unpack a block of any size, so it is given plain ones, under a header that says so.
struct Decoder {
    schema: SchemaRef,
    codec: Option<CompressionCodec>,
    header: Vec<u8>,
    marker: [u8; MARKER_SIZE],
    room: usize,
}

impl Decoder {
    fn new(input: &mut BufReader<SharedFile>, room: usize) -> Result<Decoder, Fault> {
        let found = read_header_info(&mut *input)?;
        let (codec, marker, written) = (found.compression()?, found.sync(), found.writer_schema()?.json_string);
        // Snappy states its size, and is left to the library.
        let name = if codec == Some(CompressionCodec::Snappy) { "snappy" } else { "null" };
        let mut header = b"Obj\x01".to_vec();
        put_count(2, &mut header);
        for text in ["avro.schema", &written, "avro.codec", name] {
            put_count(text.len(), &mut header);
            header.extend_from_slice(text.as_bytes());
        }
        put_count(0, &mut header);
        header.extend_from_slice(&marker);
        Ok(Decoder { schema: ReaderBuilder::new().build(&header[..])?.schema(), codec, header, marker, room })
    }

    fn unpack(&self, Block { rows, bytes }: Block) -> Result<Block, Fault> {
        let unpacker: Box<dyn Read> = match self.codec {
            None => return Ok(Block { rows, bytes }),
            Some(CompressionCodec::Snappy) => {
                let size = read_varint(&mut &bytes[..])?;
                return if size > self.room { Err(too_large(rows, self.room)) } else { Ok(Block { rows, bytes }) };
            }
            Some(CompressionCodec::Deflate) => Box::new(flate2::bufread::DeflateDecoder::new(&bytes[..])),
            Some(CompressionCodec::ZStandard) => Box::new(zstd::Decoder::with_buffer(&bytes[..])?),
            Some(CompressionCodec::Bzip2) => Box::new(bzip2::bufread::BzDecoder::new(&bytes[..])),
            Some(CompressionCodec::Xz) => Box::new(liblzma::bufread::XzDecoder::new(&bytes[..])),
        };
        let mut plain = Vec::new();
        let size = unpacker.take(self.room as u64 + 1).read_to_end(&mut plain)?;
        if size > self.room { Err(too_large(rows, self.room)) } else { Ok(Block { rows, bytes: plain }) }
    }

    fn decode(&self, block: Block) -> Result<RecordBatch, Fault> {
        let Block { rows, bytes } = self.unpack(block)?;
        // The library would loop on bytes left over after the last row. Told of one more row, it shows that there are some.
        let mut counts = Vec::new();
        [rows + 1, bytes.len()].into_iter().for_each(|count| put_count(count, &mut counts));
        let file = (&self.header[..]).chain(&counts[..]).chain(&bytes[..]).chain(&self.marker[..]);
        let mut reader = ReaderBuilder::new().with_batch_size(rows).build(file)?;
        let batch = reader.next().transpose()?.filter(|batch| batch.num_rows() == rows);
        batch.filter(|_| reader.next().is_none()).ok_or_else(|| "a block does not hold as many rows as it says".into())
    }

    /// As many of `blocks` as fill a batch.
    fn decode_some(&self, blocks: impl Iterator<Item = Block>) -> Result<RecordBatch, Fault> {
        let (mut batches, mut size) = (Vec::new(), 0);
        for block in blocks {
            let batch = self.decode(block)?;
            size += batch.get_array_memory_size();
            batches.push(batch);
            if size >= 4 * BATCH_SIZE {
                break;
            }
        }
        Ok(arrow_select::concat::concat_batches(&self.schema, &batches)?)
    }
}

pub(super) fn read(file: SharedFile, request: &Request) -> Result<Pieces, Fault> {
    let mut input = BufReader::new(file);
    let decoder = Arc::new(Decoder::new(&mut input, request.room / 4)?);
    let mut next = move || {
        let (mut blocks, mut size) = (Vec::new(), 0);
        while size < BATCH_SIZE / 2 && !input.fill_buf()?.is_empty() {
            let block = read_block(&mut input, &decoder)?;
            size += (block.bytes.len() + MARKER_SIZE).max(block.rows * 16);
            match block.rows {
                // Even nothing takes a few bytes once it is compressed.
                0 if block.bytes.len() > 32 => return Err("a block says that it is empty, but is not".into()),
                0 => {}
                _ => blocks.push(block),
            }
        }
        let (rows, decoder) = (blocks.iter().map(|block| block.rows as u64).sum(), Arc::clone(&decoder));
        let mut blocks = blocks.into_iter();
        let decoded = std::iter::from_fn(move || (blocks.len() > 0).then(|| decoder.decode_some(&mut blocks)));
        let batches = Box::new(
            decoded.flat_map(|batch| batch.map_or_else(|fault| Box::new(std::iter::once(Err(fault))) as _, sliced)),
        );
        Ok((size > 0).then_some(Piece { batches, rows, end: input.stream_position()? }))
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}
