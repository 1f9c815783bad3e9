//! Parquet: each worker takes a row group, and reads only the columns that are used.

use std::cmp::Ordering;
use std::io::BufReader;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{PageType, Type};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;

use super::shapes::{Extents, decoded, item};
use super::{BATCH_SIZE, Batches, Fault, Piece, Pieces, Request, Summary, columns, is_read};
use crate::data::number::parse_float;
use crate::data::{Shape, Slot, SlotSet};
use crate::io::SharedFile;

/// A test that a row must pass to be of any use: how the value in a top-level slot may compare with a constant.
#[derive(Clone)]
pub(crate) struct Bound {
    pub slot: Slot,
    pub may_be: Vec<Ordering>,
    /// A number if the slot holds numbers, and else it compares by its bytes.
    pub constant: String,
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<SharedFile>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(1024, self.starting_at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<bytes::Bytes> {
        Ok(self.bytes_at(start, length)?.into())
    }
}

fn load(file: &SharedFile) -> Result<ArrowReaderMetadata, Fault> {
    let options = ArrowReaderOptions::new().with_encoding_stats_as_mask(false);
    let loaded = ArrowReaderMetadata::load(file, options.clone())?;
    let about = loaded.metadata().file_metadata();
    let columns = about.schema_descr().columns();
    let is_spark =
        about.key_value_metadata().into_iter().flatten().any(|pair| pair.key.starts_with("org.apache.spark"));
    let is_old = |field: &Field| {
        columns
            .iter()
            .any(|column| column.physical_type() == Type::INT96 && column.path().parts() == [field.name().clone()])
    };
    if !is_spark || columns.iter().all(|column| column.physical_type() != Type::INT96) {
        return Ok(loaded);
    }
    // Spark's old timestamps have microseconds, and years that a count of nanoseconds would wrap around.
    let widened = |field: &Arc<Field>| match is_old(field) {
        true => Field::clone(field).with_data_type(DataType::Timestamp(TimeUnit::Microsecond, None)),
        false => Field::clone(field),
    };
    let schema = Schema::new(loaded.schema().fields().iter().map(widened).collect::<Fields>());
    Ok(ArrowReaderMetadata::try_new(Arc::clone(loaded.metadata()), options.with_schema(Arc::new(schema)))?)
}

/// A page as stored and as decoded, and the dictionary. Where a file does not count its pages, a chunk may be one.
fn memory(chunk: &ColumnChunkMetaData) -> usize {
    let counts =
        chunk.page_encoding_stats().into_iter().flatten().filter(|stats| stats.page_type != PageType::DICTIONARY_PAGE);
    let pages = counts.map(|stats| i64::from(stats.count)).sum::<i64>().max(1);
    let whole = chunk.uncompressed_size().saturating_add(chunk.compressed_size()).max(0);
    (whole.min((whole / pages).saturating_mul(2).saturating_add(2 << 20)) as usize).saturating_add(16 << 10)
}

fn has_distant_date(chunk: &ColumnChunkMetaData, of: &DataType) -> bool {
    /// From 1970, the days of the years 0 to 9999.
    const DAYS: std::ops::Range<i64> = -719_528..2_932_897;
    let (ends, per_day) = match (chunk.statistics(), of) {
        (Some(Statistics::Int32(stats)), DataType::Date32) => {
            ([stats.min_opt(), stats.max_opt()].map(|end| end.copied().map(i64::from)), 1)
        }
        (
            Some(Statistics::Int64(stats)),
            DataType::Timestamp(unit @ (TimeUnit::Millisecond | TimeUnit::Microsecond), _),
        ) => {
            let per_day = if *unit == TimeUnit::Millisecond { 86_400_000 } else { 86_400_000_000 };
            ([stats.min_opt().copied(), stats.max_opt().copied()], per_day)
        }
        _ => return false,
    };
    ends.into_iter().flatten().any(|end| !DAYS.contains(&end.div_euclid(per_day)))
}

pub(super) fn summarise(file: &SharedFile) -> Result<Summary, Fault> {
    let loaded = load(file)?;
    let (groups, fields) = (loaded.metadata().row_groups(), loaded.schema().fields());
    let (mut memory_by_field, mut extents) = (vec![0usize; fields.len()], Extents::default());
    let mut leaf_types = Vec::new();
    fields.filter_leaves(|_, leaf| {
        leaf_types.push(decoded(leaf.data_type()).clone());
        false
    });
    for leaf in 0..loaded.parquet_schema().num_columns() {
        let root = loaded.parquet_schema().get_column_root_idx(leaf);
        let chunks = || groups.iter().map(|group| group.column(leaf));
        memory_by_field[root] = memory_by_field[root].saturating_add(chunks().map(memory).max().unwrap_or(0));
        let is_narrow = |chunk: &ColumnChunkMetaData| match (chunk.statistics(), fields[root].data_type()) {
            (Some(stats), _) if stats.null_count_opt() == Some(chunk.num_values() as u64) => true,
            (Some(Statistics::Int64(stats)), DataType::Int64) => stats.min_opt().is_some_and(|&least| least > i64::MIN),
            (Some(Statistics::Int64(stats)), DataType::UInt64) => {
                [stats.min_opt(), stats.max_opt()].iter().all(|end| end.is_some_and(|&end| end >= 0))
            }
            _ => false,
        };
        let is_distant = leaf_types.get(leaf).is_some_and(|of| chunks().any(|chunk| has_distant_date(chunk, of)));
        extents.distant.extend(is_distant.then(|| fields[root].name().clone()));
        extents.narrow.extend(chunks().all(is_narrow).then(|| fields[root].name().clone()));
    }
    Ok(Summary {
        schema: Arc::clone(loaded.schema()),
        extents,
        memory_once: 2 * loaded.metadata().memory_size(),
        memory_by_field,
    })
}

/// Adds whether each leaf of `of` is wanted. With no `shape`, none is.
fn choose_leaves(of: &DataType, shape: Option<&Shape>, live: &SlotSet, wanted: &mut Vec<bool>) {
    let (of, shape, start) = (decoded(of), shape.filter(|shape| is_read(shape, live)), wanted.len());
    match (of, item(of)) {
        (DataType::Struct(fields), _) => {
            let mut shapes = shape.map_or(&[][..], Shape::fields).iter().peekable();
            for field in fields {
                let next = shapes.next_if(|(name, _)| name == field.name()).map(|(_, shape)| shape);
                choose_leaves(field.data_type(), next.or_else(|| shape?.field(field.name())), live, wanted);
            }
        }
        (_, Some(item)) => {
            choose_leaves(item.data_type(), shape.and_then(Shape::item), live, wanted);
            // A map is read whole, and a list's length needs one of its leaves.
            let count = if matches!(of, DataType::Map(..)) {
                usize::MAX
            } else {
                usize::from(!wanted[start..].contains(&true))
            };
            wanted[start..].iter_mut().take(count).for_each(|is_wanted| *is_wanted = shape.is_some());
        }
        _ => wanted.push(shape.is_some()),
    }
}

/// For each row group, whether its statistics show that no row passes. `None` if they cannot be used.
fn excluded(loaded: &ArrowReaderMetadata, request: &Request, bound: &Bound) -> Option<Vec<bool>> {
    let (name, leaf) = request
        .shape
        .fields()
        .iter()
        .find_map(|(name, field)| Some((name, field.leaf().filter(|leaf| leaf.slot == bound.slot)?)))?;
    let converter = StatisticsConverter::try_new(name, loaded.schema(), loaded.parquet_schema()).ok()?;
    // Distant dates and UUIDs are text, in another order than the file's.
    if leaf.kind.is_text() && !decoded(converter.arrow_field().data_type()).is_string() {
        return None;
    }
    let (groups, index) = (loaded.metadata().row_groups(), converter.parquet_column_index()?);
    let [least, greatest] = [converter.row_group_mins(groups), converter.row_group_maxes(groups)].map(|ends| {
        let ends = ends.ok().and_then(|ends| columns::cast(&ends, decoded(ends.data_type())).ok())?;
        let column = columns::column(&ends, ends.logical_nulls().as_ref(), leaf).ok()?;
        Some(crate::data::native::spelled(&column, crate::data::number::write_float))
    });
    let (least, greatest) = (least?, greatest?);
    // Rounding keeps the order of numbers, but may make two of them equal, so only a strict order is sure.
    let compare = |end: &[u8]| match leaf.kind.is_number() {
        true => parse_float(end)?.partial_cmp(&parse_float(bound.constant.as_bytes())?),
        false => Some(end.cmp(bound.constant.as_bytes())),
    };
    let is_excluded = |(number, group): (usize, &RowGroupMetaData)| {
        // The first writers ordered text and unsigned numbers as if they had signs.
        let is_signed = matches!(loaded.schema().field_with_name(name).map(Field::data_type), Ok(of) if of.is_signed_integer() || of.is_floating());
        let is_sound =
            group.column(index).statistics().is_some_and(|stats| is_signed || !stats.is_min_max_deprecated());
        let all_are = |end: &crate::data::Texts, side| {
            end.get(number).and_then(compare) == Some(side) && !bound.may_be.contains(&side)
        };
        is_sound && (all_are(&least, Ordering::Greater) || all_are(&greatest, Ordering::Less))
    };
    Some(groups.iter().enumerate().map(is_excluded).collect())
}

pub(super) fn read(file: SharedFile, request: &Request) -> Result<Pieces, Fault> {
    let (loaded, mut wanted) = (load(&file)?, Vec::new());
    choose_leaves(
        &DataType::Struct(loaded.schema().fields().clone()),
        Some(&request.shape),
        &request.live,
        &mut wanted,
    );
    let leaves: Vec<usize> = (0..wanted.len()).filter(|&leaf| wanted[leaf]).collect();
    let mask = ProjectionMask::leaves(loaded.parquet_schema(), leaves.iter().copied());
    let exclusions: Vec<Vec<bool>> =
        request.bounds.iter().filter_map(|bound| excluded(&loaded, request, bound)).collect();
    let count = loaded.metadata().num_row_groups();
    Ok(Box::new((0..count).map(move |number| {
        let group = loaded.metadata().row_group(number);
        let (rows, end) = (u64::try_from(group.num_rows())?, file.size / count as u64 * (number as u64 + 1));
        if rows == 0 || exclusions.iter().any(|excluded| excluded[number]) {
            return Ok(Piece { batches: Box::new(std::iter::empty()), rows, end });
        }
        leaves
            .iter()
            .try_for_each(|&leaf| super::intervals::refuse_months(&file, group.column(leaf), rows as usize))?;
        let decoded_size = |chunk: &ColumnChunkMetaData| {
            let size = chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0));
            (size as u64).saturating_add((chunk.num_values() as u64).saturating_mul(8))
        };
        let row_size: u64 = leaves.iter().map(|&leaf| decoded_size(group.column(leaf)) / rows).sum();
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), loaded.clone());
        let builder = builder.with_row_groups(vec![number]).with_projection(mask.clone());
        let mut reader = builder
            .with_batch_size(
                (BATCH_SIZE / (row_size as usize + 1)).clamp(1 + 31 * usize::from(leaves.len() > 500), 4096),
            )
            .build()?;
        let mut left = rows;
        let batches: Batches = Box::new(std::iter::from_fn(move || match reader.next() {
            None if left > 0 => Some(Err("a row group has fewer rows than it says".into())),
            batch => {
                Some(batch?.inspect(|batch| left = left.saturating_sub(batch.num_rows() as u64)).map_err(Fault::from))
            }
        }));
        Ok(Piece { batches, rows, end })
    })))
}
