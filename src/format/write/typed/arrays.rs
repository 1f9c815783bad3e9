//! Columns as Arrow arrays. A value that its array cannot hold exactly is an error.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Float64Array, Int64Array, ListArray, NullArray,
    RecordBatch, StringArray, StructArray, Time64MicrosecondArray, TimestampMicrosecondArray, UnionArray,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, Fields, Schema, SchemaRef, TimeUnit, UnionFields, UnionMode};

use crate::data::{Column, Frame, Kind, Leaf, MISSING_BOOL, Shape, Slot, Slots, Texts, is_stored_nan, quoted_name};
use crate::error::{Error, Result};
use crate::format::Zones;
use crate::format::read::{cast, in_seconds, relabelled};
use crate::format::write::exact;
use crate::format::{Format, write_json_values};

/// How one field is written.
struct Node {
    name: String,
    /// As messages show it.
    path: String,
    shape: Shape,
    way: Way,
}

enum Way {
    /// As the type that it was read with, if it is untouched and that is not the usual one for its kind.
    Leaf(Leaf, Option<DataType>),
    /// Parquet has no unions, and no format has JSON of any shape.
    Json,
    Nothing,
    Entity(Vec<Node>),
    List(Slot, Box<Node>),
    Union(Vec<Node>),
}

pub(super) struct Columns(Vec<Node>);

fn is_avro_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Whether a column is best written as the type that it was read with.
fn is_kept(of: &DataType, format: Format) -> bool {
    use DataType::*;
    match of {
        Int32 | Float32 | Decimal128(..) | Decimal256(..) | FixedSizeBinary(_) => true,
        Timestamp(unit, _) => *unit != TimeUnit::Second || format == Format::Arrow,
        Int8 | Int16 | UInt8 | UInt16 | UInt32 | UInt64 | Decimal32(..) | Decimal64(..) | Time64(_) | Duration(_) => {
            format != Format::Avro
        }
        _ => false,
    }
}

impl Node {
    fn new(name: &str, outer: &str, shape: &Shape, format: Format, slots: &Slots) -> Result<Node> {
        let path = if outer.is_empty() { name.to_owned() } else { format!("{outer}.{name}") };
        let part = |name: &str, shape| {
            Node::new(name, "", shape, format, slots).map(|node| Node { path: path.clone(), ..node })
        };
        let way = match shape {
            Shape::Leaf(Leaf { kind: Kind::Json, .. }) => Way::Json,
            Shape::Leaf(Leaf { kind: Kind::Unknown, .. }) => Way::Nothing,
            Shape::Leaf(leaf) => Way::Leaf(
                leaf.clone(),
                slots.stored_type(leaf.slot, &leaf.kind).filter(|of| is_kept(of, format)).cloned(),
            ),
            Shape::Entity(fields) if fields.is_empty() => Way::Nothing,
            Shape::Entity(fields) => Way::Entity(nodes(fields, &path, format, slots)?),
            Shape::List(slot, item) => {
                let item = Node::new("item", &path, item, format, slots)?;
                Way::List(*slot, Box::new(Node { path: path.clone(), ..item }))
            }
            Shape::Union(members) if format == Format::Avro => Way::Union(
                members
                    .iter()
                    .enumerate()
                    .map(|(index, member)| part(&format!("{name}_{index}"), member))
                    .collect::<Result<_>>()?,
            ),
            Shape::Union(_) => Way::Json,
        };
        Ok(Node { name: name.to_owned(), path, shape: shape.clone(), way })
    }

    fn field(&self, zones: &Zones) -> Field {
        let of = match &self.way {
            Way::Leaf(_, Some(stored)) => stored.clone(),
            Way::Leaf(leaf, None) => match leaf.kind {
                Kind::Int => DataType::Int64,
                Kind::Float => DataType::Float64,
                Kind::Bool => DataType::Boolean,
                Kind::Date => DataType::Date32,
                Kind::Time => DataType::Time64(TimeUnit::Microsecond),
                Kind::Datetime => {
                    DataType::Timestamp(TimeUnit::Microsecond, zones.has_zone(&self.path).then(|| "+00:00".into()))
                }
                Kind::Bytes => DataType::Binary,
                _ => DataType::Utf8,
            },
            Way::Json => {
                return Field::new(&self.name, DataType::Utf8, true)
                    .with_metadata([("ARROW:extension:name", "arrow.json"), ("ARROW:extension:metadata", "")]);
            }
            Way::Nothing => DataType::Null,
            Way::Entity(nodes) => DataType::Struct(fields(nodes, zones)),
            Way::List(_, item) => DataType::List(Arc::new(item.field(zones))),
            Way::Union(members) => {
                return Field::new(&self.name, DataType::Union(union_fields(members, zones), UnionMode::Dense), true);
            }
        };
        Field::new(&self.name, of, true)
    }

    /// Datetimes are given no zone here, since the file's schema is not known yet.
    fn array(&self, frame: &Frame, zones: &mut Zones) -> Result<ArrayRef> {
        let bare = &Zones::default();
        let array: Result<ArrayRef, ArrowError> = match &self.way {
            Way::Leaf(leaf, stored) => self.leaf(frame.get(leaf.slot), leaf, stored.as_ref(), zones)?,
            Way::Json => Ok(Arc::new(self.strings(&write_json_values(&self.shape, frame)?)?)),
            Way::Nothing => Ok(Arc::new(NullArray::new(frame.len()))),
            Way::Entity(nodes) => {
                let arrays = nodes.iter().map(|node| node.array(frame, zones)).collect::<Result<Vec<_>>>()?;
                let present =
                    arrays.iter().fold(BooleanBuffer::new_unset(frame.len()), |any, array| &any | &presence(array));
                StructArray::try_new(fields(nodes, bare), arrays, Some(present.into()))
                    .map(|array| Arc::new(array) as _)
            }
            Way::List(slot, item) => {
                let list = frame.get(*slot).list();
                let owner = |item: usize| list.offsets[1..].partition_point(|&end| end as usize <= item);
                let items = item.array(&list.items, zones).map_err(|error| error.map_row(owner))?;
                let offsets = OffsetBuffer::new(list.offsets.iter().map(|&offset| offset as i32).collect());
                let nulls = nulls(list.len(), |row| !list.range(row).is_empty());
                ListArray::try_new(Arc::new(item.field(bare)), offsets, items, nulls).map(|array| Arc::new(array) as _)
            }
            Way::Union(members) => {
                let mut arrays = vec![Arc::new(NullArray::new(frame.len())) as ArrayRef];
                members.iter().try_for_each(|member| member.array(frame, zones).map(|array| arrays.push(array)))?;
                let present: Vec<BooleanBuffer> = arrays.iter().map(presence).collect();
                let ids = (0..frame.len())
                    .map(|row| present.iter().position(|present| present.value(row)).unwrap_or(0) as i8);
                let offsets = Some((0..frame.len() as i32).collect());
                UnionArray::try_new(union_fields(members, bare), ids.collect(), offsets, arrays)
                    .map(|array| Arc::new(array) as _)
            }
        };
        array.map_err(|cause| Error::data(format!("cannot write {}: {cause}", quoted_name(&self.path))))
    }

    fn leaf(
        &self,
        column: &Column,
        leaf: &Leaf,
        stored: Option<&DataType>,
        zones: &mut Zones,
    ) -> Result<Result<ArrayRef, ArrowError>> {
        let path = self.path.as_str();
        let is_spelled = matches!(column, Column::Text(_) | Column::Cell(..));
        let array: ArrayRef = match (&leaf.kind, stored) {
            (Kind::Bytes, _) => Arc::new(exact::bytes(path, &column.texts())?.into_iter().collect::<BinaryArray>()),
            (_, Some(_)) if is_spelled => Arc::new(self.strings(&column.texts())?),
            (Kind::Int, _) => {
                let (values, present) = exact::ints(path, column)?;
                Arc::new(Int64Array::new(values.into(), nulls(present.len(), |row| present[row] == 1)))
            }
            (Kind::Float, _) => {
                let values = exact::floats(path, column)?;
                let nulls = nulls(values.len(), |row| !values[row].is_nan() || is_stored_nan(values[row]));
                Arc::new(Float64Array::new(values.into(), nulls))
            }
            (Kind::Bool, _) => Arc::new(
                exact::bools(path, column)?
                    .iter()
                    .map(|&value| (value != MISSING_BOOL).then_some(value == 1))
                    .collect::<BooleanArray>(),
            ),
            (Kind::Date, _) => {
                let days = |micros: Option<i64>| micros.map(|micros| micros.div_euclid(86_400_000_000) as i32);
                Arc::new(exact::moments(path, &column.texts())?.0.into_iter().map(days).collect::<Date32Array>())
            }
            (Kind::Time, _) => Arc::new(Time64MicrosecondArray::from(exact::times(path, &column.texts())?)),
            (Kind::Datetime, _) => {
                let (micros, has_zone) = exact::moments(path, &column.texts())?;
                has_zone.filter(|_| stored.is_none()).map_or(Ok(()), |has_zone| zones.see(path, has_zone))?;
                Arc::new(TimestampMicrosecondArray::from(micros))
            }
            _ => Arc::new(self.strings(&column.texts())?),
        };
        Ok(match stored {
            Some(of @ DataType::Timestamp(unit, Some(_))) => {
                cast(&array, &DataType::Timestamp(*unit, Some("+00:00".into())))
                    .and_then(|array| relabelled(&array, of.clone()))
            }
            Some(of @ DataType::Duration(unit)) => cast(&array, &in_seconds(*unit))
                .and_then(|seconds| relabelled(&seconds, DataType::Decimal128(38, 0)))
                .and_then(|counts| cast(&cast(&counts, &DataType::Int64)?, of)),
            Some(of) => cast(&array, of),
            None => Ok(array),
        })
    }

    fn strings(&self, texts: &Texts) -> Result<StringArray> {
        let (mut bytes, mut offsets) = (Vec::with_capacity(texts.size() + 128), Vec::with_capacity(texts.len() + 1));
        offsets.push(0);
        for range in texts.ranges.iter() {
            range.append_to(&texts.bytes, &mut bytes);
            offsets.push(bytes.len() as i32);
        }
        i32::try_from(bytes.len()).map_err(|_| Error::data("one batch holds more than 2 GiB of text"))?;
        let nulls = nulls(texts.len(), |row| !texts.ranges[row].is_missing());
        let made = StringArray::try_new(OffsetBuffer::new(offsets.into()), Buffer::from_vec(bytes), nulls);
        made.or_else(|cause| exact::check_utf8(&self.path, texts).and(Err(Error::data(cause.to_string()))))
    }
}

fn nodes(fields: &[(String, Shape)], outer: &str, format: Format, slots: &Slots) -> Result<Vec<Node>> {
    if let Some((name, _)) = fields.iter().find(|(name, _)| format == Format::Avro && !is_avro_name(name)) {
        let remedy = if name.starts_with(|first: char| first.is_ascii_digit()) {
            r#"`rename ** using replace_regex(_, r"^\d", "_$0")` puts `_` in front"#
        } else {
            "`rename ** using snake_case(_)` may do"
        };
        let place = if outer.is_empty() { String::new() } else { format!(" of {}", outer.escape_debug()) };
        return Err(Error::meta(format!("Avro cannot call a field{place} {}", quoted_name(name)))
            .hint(format!("its names are letters, digits and `_`, and start with no digit; {remedy}")));
    }
    fields.iter().map(|(name, field)| Node::new(name, outer, field, format, slots)).collect()
}

fn fields(nodes: &[Node], zones: &Zones) -> Fields {
    nodes.iter().map(|node| node.field(zones)).collect()
}

/// The first member is for a missing value.
fn union_fields(members: &[Node], zones: &Zones) -> UnionFields {
    let members = members.iter().map(|member| member.field(zones).with_nullable(false));
    (0..).zip(std::iter::once(Field::new("null", DataType::Null, true)).chain(members).map(Arc::new)).collect()
}

fn nulls(rows: usize, is_present: impl FnMut(usize) -> bool) -> Option<NullBuffer> {
    Some(NullBuffer::new(BooleanBuffer::collect_bool(rows, is_present))).filter(|nulls| nulls.null_count() > 0)
}

fn presence(array: &ArrayRef) -> BooleanBuffer {
    array.logical_nulls().map_or_else(|| BooleanBuffer::new_set(array.len()), NullBuffer::into_inner)
}

impl Columns {
    pub fn new(format: Format, shape: &Shape, slots: &Slots) -> Result<Columns> {
        if shape.fields().is_empty() {
            return Err(Error::meta(format!("the rows have no fields, and {format} needs one")));
        }
        nodes(shape.fields(), "", format, slots).map(Columns)
    }

    pub fn schema(&self, zones: &Zones) -> SchemaRef {
        Arc::new(Schema::new(fields(&self.0, zones)))
    }

    pub fn batch(&self, frame: &Frame) -> Result<(RecordBatch, Zones)> {
        let mut zones = Zones::default();
        let arrays = self.0.iter().map(|node| node.array(frame, &mut zones)).collect::<Result<_>>()?;
        let batch = RecordBatch::try_new(self.schema(&Zones::default()), arrays)
            .map_err(|cause| Error::data(cause.to_string()))?;
        Ok((batch, zones))
    }
}

/// `array` as the type `of`, which differs from its own only in zones.
pub(super) fn with_zones(array: ArrayRef, of: &DataType) -> Result<ArrayRef, ArrowError> {
    if array.data_type() == of { Ok(array) } else { cast(&array, of) }
}

/// About how many bytes each row takes, whatever batch it is in.
pub(super) fn row_sizes(batch: &RecordBatch) -> Vec<usize> {
    fn add(array: &dyn Array, sizes: &mut [usize]) {
        let offsets = match array.data_type() {
            DataType::Utf8 => array.as_string::<i32>().value_offsets(),
            DataType::Binary => array.as_binary::<i32>().value_offsets(),
            DataType::Struct(_) => return array.as_struct().columns().iter().for_each(|column| add(column, sizes)),
            DataType::Union(members, _) => {
                return members.iter().for_each(|(id, _)| add(array.as_union().child(id), sizes));
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                let mut items = vec![0; list.values().len()];
                add(list.values(), &mut items);
                let bounds = list.value_offsets().windows(2);
                return sizes
                    .iter_mut()
                    .zip(bounds)
                    .for_each(|(size, at)| *size += 4 + items[at[0] as usize..at[1] as usize].iter().sum::<usize>());
            }
            DataType::FixedSizeBinary(width) => return sizes.iter_mut().for_each(|size| *size += *width as usize),
            other => return sizes.iter_mut().for_each(|size| *size += other.primitive_width().unwrap_or(2)),
        };
        sizes.iter_mut().zip(offsets.windows(2)).for_each(|(size, at)| *size += 4 + (at[1] - at[0]) as usize);
    }
    let mut sizes = vec![0; batch.num_rows()];
    batch.columns().iter().for_each(|column| add(column, &mut sizes));
    sizes
}
