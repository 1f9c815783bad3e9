//! A summary of each field, made in one pass and written in place of the rows.
//!
//! Workers add their batches a field at a time, in any order. Memory: `COUNTERS` bytes, and a histogram for each field.

mod sketches;

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, Engine};
use indicatif::HumanCount;
use parking_lot::Mutex;

use super::aligned::Layout;
use super::{Encoder, ListPiece};
use crate::data::number::{compare_spelled, parse_float, write_float};
use crate::data::time::{Moment, parse_date};
use crate::data::{Frame, Kind, Leaf, Shape, Slot, Texts, native, quoted_name};
use crate::error::Result;
use crate::resources::MIB;
use sketches::{Commonest, Histogram};

/// For the commonest values of all fields together.
const COUNTERS: usize = 8 * MIB;
/// The letters of a text that are shown.
const SHOWN: usize = 16;

struct Profile {
    fields: Vec<Field>,
    slots: Vec<Slot>,
    rows: AtomicU64,
}

struct Field {
    path: String,
    /// The lists that hold it, from the outermost.
    lists: Vec<Slot>,
    leaf: Leaf,
    summary: Mutex<Summary>,
}

#[derive(Default)]
struct Summary {
    cells: u64,
    present: u64,
    /// The least and the greatest value, each with its place in the histogram.
    ends: Option<[(f64, Vec<u8>); 2]>,
    histogram: Histogram,
    commonest: Commonest,
}

/// `shape` holds no table cells that need cleaning.
pub(crate) fn profiler(shape: Shape) -> Arc<dyn Encoder> {
    let mut fields = Vec::new();
    add_fields(&shape, "", &[], &mut fields);
    Arc::new(Profile { fields, slots: shape.all_slots(), rows: AtomicU64::new(0) })
}

fn add_fields(shape: &Shape, path: &str, lists: &[Slot], fields: &mut Vec<Field>) {
    match shape {
        Shape::Leaf(leaf) => fields.push(Field {
            path: path.to_owned(),
            lists: lists.to_vec(),
            leaf: leaf.clone(),
            summary: Mutex::default(),
        }),
        Shape::List(list, item) => add_fields(item, &format!("{path}[]"), &[lists, &[*list]].concat(), fields),
        Shape::Union(members) => members.iter().for_each(|member| add_fields(member, path, lists, fields)),
        Shape::Entity(members) => {
            let dot = if path.is_empty() { "" } else { "." };
            members
                .iter()
                .for_each(|(name, of)| add_fields(of, &format!("{path}{dot}{}", quoted_name(name)), lists, fields))
        }
    }
}

impl Summary {
    fn add(&mut self, kind: &Kind, values: &Texts, counters: usize) {
        // What the histogram is of.
        let measure = |value: &[u8]| match kind {
            Kind::Int | Kind::Float => parse_float(value).unwrap_or(f64::NAN),
            Kind::Date | Kind::Datetime => value
                .get(..10)
                .and_then(parse_date)
                .map_or(f64::NAN, |date| f64::from(date.year()) + f64::from(date.day_of_year()) / 366.0),
            _ => value.len() as f64,
        };
        let order = |left: (f64, &[u8]), right: (f64, &[u8])| match kind {
            Kind::Int | Kind::Float if left.0 != right.0 => left.0.total_cmp(&right.0),
            _ if left.1 == right.1 => Ordering::Equal,
            Kind::Int | Kind::Float => {
                compare_spelled(left.1, right.1).unwrap_or(Ordering::Equal).then(left.1.cmp(right.1))
            }
            // A zone moves a moment by less than two days.
            Kind::Datetime if (left.0 - right.0).abs() < 4.0 / 366.0 => {
                let [left, right] = [left.1, right.1].map(|text| (Moment::parse(text).map(Moment::instant), text));
                left.cmp(&right)
            }
            Kind::Bytes => BASE64_STANDARD.decode(left.1).ok().cmp(&BASE64_STANDARD.decode(right.1).ok()),
            _ => left.1.cmp(right.1),
        };
        let mut measures = Vec::with_capacity(values.len());
        for value in values.iter().flatten() {
            let measure = measure(value);
            measures.push(measure);
            // A long text is shown by its start.
            let value = &value[..value.len().min(8 * SHOWN)];
            let [least, greatest] = self.ends.get_or_insert_with(|| [(); 2].map(|()| (measure, value.to_vec())));
            if order((measure, value), (least.0, &least.1)).is_lt() {
                *least = (measure, value.to_vec());
            } else if order((measure, value), (greatest.0, &greatest.1)).is_gt() {
                *greatest = (measure, value.to_vec());
            }
        }
        (self.cells, self.present) = (self.cells + values.len() as u64, self.present + measures.len() as u64);
        self.histogram.add(&measures);
        self.commonest.add(values, counters);
    }
}

/// Neither none nor all is shown unless it is so.
fn share(part: u64, whole: u64) -> String {
    match (100.0 * part as f64 / whole.max(1) as f64).round() {
        0.0 if part > 0 => "<1%".to_owned(),
        100.0 if part < whole => ">99%".to_owned(),
        percent => format!("{percent}%"),
    }
}

fn shortened(value: &[u8], most: usize) -> String {
    let text = String::from_utf8_lossy(value);
    if text.chars().nth(most).is_none() {
        text.into_owned()
    } else {
        text.chars().take(most - 1).chain(['…']).collect()
    }
}

impl Field {
    fn line(&self) -> [String; 8] {
        let Summary { cells, present, ends, histogram, commonest } = &*self.summary.lock();
        let most = if self.leaf.kind.is_number() || self.leaf.kind == Kind::Datetime { 2 * SHOWN } else { SHOWN };
        let shortened = |value: &[u8]| shortened(value, most);
        let [least, greatest] =
            ends.as_ref().map_or_else(Default::default, |ends| ends.each_ref().map(|(_, end)| shortened(end)));
        let is_common = |&(_, count): &(&[u8], u64)| count > 1 && 100 * count >= *present;
        let common = commonest.ranked().into_iter().take(3).filter(is_common);
        let common: Vec<_> =
            common.map(|(value, count)| format!("{} ({})", shortened(value), share(count, *present))).collect();
        let kind = if matches!(self.leaf.kind, Kind::Enum(_)) { "enum".to_owned() } else { self.leaf.kind.to_string() };
        let distinct = commonest.distinct().map_or("many".to_owned(), |count| HumanCount(count as u64).to_string());
        [
            self.path.clone(),
            kind,
            share(cells - present, *cells),
            distinct,
            least,
            greatest,
            histogram.bars(),
            common.join(", "),
        ]
    }
}

impl Encoder for Profile {
    fn header(&self) -> Vec<u8> {
        Vec::new()
    }

    fn encode(&self, frame: &Frame, _: Option<ListPiece>, _: &mut Vec<u8>) -> Result<()> {
        self.rows.fetch_add(frame.len() as u64, Relaxed);
        let counters = (COUNTERS / 256 / self.fields.len().max(1)).clamp(2, 1000);
        for Field { lists, leaf, summary, .. } in &self.fields {
            let items = lists.iter().fold(frame.clone(), |frame, &list| Frame::clone(&frame.get(list).list().items));
            let values = native::spelled(items.get(leaf.slot), write_float);
            summary.lock().add(&leaf.kind, &values, counters);
        }
        Ok(())
    }

    fn footer(&self, _: bool) -> Vec<u8> {
        let mut layout = Layout::new((0..8).map(|column| matches!(column, 2 | 3)));
        let names = ["field", "type", "missing", "distinct", "least", "greatest", "histogram", "commonest"];
        for line in std::iter::once(names.map(str::to_owned)).chain(self.fields.iter().map(Field::line)) {
            layout.hold(line.iter().map(String::as_bytes));
        }
        let mut out = format!("rows: {}\n", HumanCount(self.rows.load(Relaxed))).into_bytes();
        layout.write_held(&mut out);
        out
    }

    fn has_state(&self) -> bool {
        true
    }

    fn slots(&self) -> Vec<Slot> {
        self.slots.clone()
    }
}
