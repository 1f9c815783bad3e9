//! What differs between Parquet, Avro and Arrow files.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_avro::compression::CompressionCodec;
use arrow_avro::writer::format::AvroOcfFormat;
use arrow_avro::writer::{AvroWriter, WriterBuilder};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{DataType, SchemaRef};
use parking_lot::Mutex;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use crate::data::KeyTable;
use crate::error::Fault;

type Columns<'a> = &'a mut dyn Iterator<Item = Result<ArrayRef, Fault>>;

pub(super) trait Codec: Send + Sync + Sized {
    type Encoded;

    fn new(schema: &SchemaRef, first_group: &[RecordBatch]) -> Result<Self, Fault>;

    /// Any number of groups at once.
    fn encode(&self, number: usize, columns: Columns) -> Result<Self::Encoded, Fault>;

    /// In order. Gives the next bytes of the file.
    fn append(&self, group: Self::Encoded) -> Result<Vec<u8>, Fault>;

    fn end(&self) -> Result<Vec<u8>, Fault>;
}

pub(super) struct Parquet {
    schema: SchemaRef,
    encoders: ArrowRowGroupWriterFactory,
    file: Mutex<SerializedFileWriter<Vec<u8>>>,
}

/// A dictionary of such a column costs time and saves no room.
fn is_mostly_distinct(parts: &[RecordBatch], column: usize) -> bool {
    let (mut seen, mut count) = (KeyTable::default(), 0);
    for part in parts.iter().map(|part| part.column(column)).filter(|part| !part.data_type().is_nested()) {
        let Ok(texts) = arrow_cast::cast(part, &DataType::Utf8) else { return false };
        for text in texts.as_string::<i32>().iter().flatten() {
            seen.insert(text.as_bytes());
            count += 1;
        }
    }
    2 * seen.len() > count
}

impl Codec for Parquet {
    type Encoded = Vec<ArrowColumnChunk>;

    fn new(schema: &SchemaRef, first_group: &[RecordBatch]) -> Result<Self, Fault> {
        // Indexes of pages would stay in memory until the end, and a group has only a page or two of each column.
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_data_page_row_count_limit(usize::MAX)
            .set_dictionary_page_size_limit(1 << 20);
        for (column, field) in schema.fields().iter().enumerate() {
            if is_mostly_distinct(first_group, column) {
                properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
            }
        }
        let writer = ArrowWriter::try_new(Vec::new(), Arc::clone(schema), Some(properties.build()))?;
        let (file, encoders) = writer.into_serialized_writer()?;
        Ok(Parquet { schema: Arc::clone(schema), encoders, file: Mutex::new(file) })
    }

    fn encode(&self, number: usize, columns: Columns) -> Result<Self::Encoded, Fault> {
        let (mut encoders, mut chunks) = (self.encoders.create_column_writers(number)?.into_iter(), Vec::new());
        for (field, column) in self.schema.fields().iter().zip(columns) {
            for (leaf, mut encoder) in compute_leaves(field, &column?)?.into_iter().zip(&mut encoders) {
                encoder.write(&leaf)?;
                chunks.push(encoder.close()?);
            }
        }
        Ok(chunks)
    }

    fn append(&self, chunks: Self::Encoded) -> Result<Vec<u8>, Fault> {
        let file = &mut *self.file.lock();
        let mut group = file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
        file.flush()?;
        Ok(std::mem::take(file.inner_mut()))
    }

    fn end(&self) -> Result<Vec<u8>, Fault> {
        let file = &mut *self.file.lock();
        file.finish()?;
        Ok(std::mem::take(file.inner_mut()))
    }
}

fn batch(schema: &SchemaRef, columns: Columns) -> Result<RecordBatch, Fault> {
    Ok(RecordBatch::try_new(Arc::clone(schema), columns.collect::<Result<_, _>>()?)?)
}

pub(super) struct Avro {
    schema: SchemaRef,
    /// Until it has been written.
    header: Mutex<Vec<u8>>,
    header_size: usize,
}

impl Avro {
    /// It stands after the header and each block. The library draws one at random, and no two runs would be the same.
    const MARKER: [u8; 16] = *b"\x9c\x1e\xd4\x5b\x07\xf2\x63\xa8\x3d\xb1\x76\xe9\x40\x8f\xc5\x2a";

    fn writer(schema: &SchemaRef) -> Result<AvroWriter<Vec<u8>>, Fault> {
        let builder =
            WriterBuilder::new(arrow_schema::Schema::clone(schema)).with_compression(Some(CompressionCodec::Snappy));
        Ok(builder.build::<_, AvroOcfFormat>(Vec::new())?)
    }

    fn with_marker(mut bytes: Vec<u8>) -> Vec<u8> {
        bytes.last_chunk_mut().into_iter().for_each(|marker| *marker = Self::MARKER);
        bytes
    }
}

impl Codec for Avro {
    type Encoded = Vec<u8>;

    fn new(schema: &SchemaRef, _: &[RecordBatch]) -> Result<Self, Fault> {
        let header = Self::with_marker(Self::writer(schema)?.into_inner());
        Ok(Avro { schema: Arc::clone(schema), header_size: header.len(), header: Mutex::new(header) })
    }

    fn encode(&self, _: usize, columns: Columns) -> Result<Vec<u8>, Fault> {
        let mut writer = Self::writer(&self.schema)?;
        writer.write(&batch(&self.schema, columns)?)?;
        Ok(Self::with_marker(writer.into_inner().split_off(self.header_size)))
    }

    fn append(&self, mut block: Vec<u8>) -> Result<Vec<u8>, Fault> {
        block.splice(..0, self.end()?);
        Ok(block)
    }

    fn end(&self) -> Result<Vec<u8>, Fault> {
        Ok(std::mem::take(&mut self.header.lock()))
    }
}

pub(super) struct Ipc {
    schema: SchemaRef,
    file: Mutex<FileWriter<Vec<u8>>>,
}

impl Codec for Ipc {
    type Encoded = RecordBatch;

    fn new(schema: &SchemaRef, _: &[RecordBatch]) -> Result<Self, Fault> {
        Ok(Ipc { schema: Arc::clone(schema), file: Mutex::new(FileWriter::try_new(Vec::new(), schema)?) })
    }

    fn encode(&self, _: usize, columns: Columns) -> Result<RecordBatch, Fault> {
        batch(&self.schema, columns)
    }

    fn append(&self, batch: RecordBatch) -> Result<Vec<u8>, Fault> {
        let file = &mut *self.file.lock();
        file.write(&batch)?;
        Ok(std::mem::take(file.get_mut()))
    }

    fn end(&self) -> Result<Vec<u8>, Fault> {
        let file = &mut *self.file.lock();
        file.finish()?;
        Ok(std::mem::take(file.get_mut()))
    }
}
