//! What the drivers share to load rows into a table.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use arrow_schema::DataType;
use parking_lot::Mutex;

use super::Driver;
use crate::data::{Frame, Kind, Shape, Slot, Slots, Texts, native, number};
use crate::error::{Error, Result};
use crate::format::{InTurn, Loader, Loading, Zones, exact, write_json_values};
use crate::io::{CodecMemory, Compression, Destination, Finished};
use crate::resources::MIB;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Create,
    Append,
    Replace,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Mode> {
        let modes = [("create", Mode::Create), ("append", Mode::Append), ("replace", Mode::Replace)];
        let found = modes.into_iter().find(|(name, _)| *name == text).map(|(_, mode)| mode);
        found.ok_or_else(|| {
            Error::meta(format!("there is no mode {text:?}")).hint("the modes are create, append and replace")
        })
    }
}

#[derive(Clone)]
pub(super) struct Table {
    pub name: String,
    pub mode: Mode,
    /// An entity.
    pub shape: Shape,
    pub columns: Vec<Column>,
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    /// JSON for whatever is nested.
    pub kind: Kind,
    /// The precision and the scale of a float that was read as a decimal, and so is written as one.
    pub decimal: Option<(u8, i8)>,
}

impl Table {
    pub fn new(name: String, mode: Mode, shape: &Shape, slots: &Slots) -> Result<Table> {
        let column = |(name, field): &(String, Shape)| Column {
            name: name.clone(),
            kind: field.leaf().map_or(Kind::Json, |leaf| leaf.kind.clone()),
            decimal: field.leaf().and_then(|leaf| match slots.stored_type(leaf.slot, &leaf.kind)? {
                DataType::Decimal32(digits, scale)
                | DataType::Decimal64(digits, scale)
                | DataType::Decimal128(digits, scale)
                | DataType::Decimal256(digits, scale) => Some((*digits, *scale)),
                DataType::UInt64 if leaf.kind == Kind::Float => Some((20, 0)),
                _ => None,
            }),
        };
        match shape.fields().iter().find(|(name, _)| name.contains('\0')) {
            Some((name, _)) => Err(Error::meta(format!("a column cannot be called {name:?}"))),
            None if shape.fields().is_empty() => Err(Error::meta("the rows have no fields, and a table needs one")),
            None => {
                Ok(Table { name, mode, shape: shape.clone(), columns: shape.fields().iter().map(column).collect() })
            }
        }
    }

    /// Whether the rows go into a table that is there, given whether one is.
    pub fn is_appended(&self, exists: bool, database: &str) -> Result<bool> {
        if exists && self.mode == Mode::Create {
            return Err(Error::data(format!("{database} has a table {:?} already", self.name))
                .hint("mode=append adds to it, and mode=replace puts the rows in its place"));
        }
        Ok(exists && self.mode == Mode::Append)
    }

    /// The columns' names and, from `describe`, whatever follows each.
    pub fn listed(&self, quote: char, describe: impl Fn(&Column) -> String) -> String {
        let column = |column: &Column| format!("{} {}", super::quoted(&column.name, quote), describe(column));
        self.columns.iter().map(column).collect::<Vec<_>>().join(", ")
    }

    /// `is_exact` says of a column whether its floats go as their digits, and so need not fit in 64 bits.
    pub fn cells(&self, frame: &Frame, is_exact: impl Fn(&Column) -> bool) -> Result<Vec<Cells>> {
        let cells = |(column, (_, field)): (&Column, &(String, Shape))| {
            let Some(leaf) = field.leaf().filter(|leaf| leaf.kind != Kind::Json) else {
                return write_json_values(field, frame).map(Cells::Texts);
            };
            let (values, name) = (frame.get(leaf.slot), column.name.as_str());
            let texts = || native::spelled(values, number::write_float);
            Ok(match leaf.kind {
                Kind::Int => {
                    let (values, present) = exact::ints(name, values)?;
                    Cells::Ints(
                        values
                            .into_iter()
                            .zip(present)
                            .map(|(value, present)| (present == 1).then_some(value))
                            .collect(),
                    )
                }
                Kind::Bool => Cells::Ints(
                    exact::bools(name, values)?.into_iter().map(|value| (value < 2).then_some(value.into())).collect(),
                ),
                Kind::Float if !is_exact(column) => Cells::Floats(exact::floats(name, values)?),
                Kind::Bytes => Cells::Bytes(exact::bytes(name, &texts())?),
                _ => {
                    let texts = texts();
                    exact::check_utf8(name, &texts)?;
                    Cells::Texts(texts)
                }
            })
        };
        self.columns.iter().zip(self.shape.fields()).map(cells).collect()
    }

    /// Refuses times that a server would round. The first batch settles the zones, since the table is made for it.
    #[cfg(feature = "databases")]
    pub fn check_times(&self, cells: &[Cells], zones: &mut Zones) -> Result<()> {
        for (Column { name, kind, .. }, cells) in self.columns.iter().zip(cells) {
            let has_zone = match (kind, cells) {
                (Kind::Datetime, Cells::Texts(texts)) => exact::moments(name, texts)?.1,
                (Kind::Time, Cells::Texts(texts)) => exact::times(name, texts).map(|_| None)?,
                _ => None,
            };
            has_zone.map_or(Ok(()), |has_zone| zones.see(name, has_zone))?;
        }
        zones.settle();
        Ok(())
    }
}

/// For the table that takes the rows until the run has succeeded.
#[cfg(feature = "databases")]
pub(super) fn staging_name() -> String {
    let time = std::time::SystemTime::now().duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    format!("gaul_staging_{}_{:x}", std::process::id(), time.as_nanos())
}

/// One column of a batch. Bools are 0 and 1, and a missing float is NaN.
pub(super) enum Cells {
    Ints(Vec<Option<i64>>),
    Floats(Vec<f64>),
    Texts(Texts),
    Bytes(Vec<Option<Vec<u8>>>),
}

/// A load that has begun. Dropping it leaves the database as it was.
pub(super) trait Writing: Send {
    fn insert(&mut self, table: &Table, frame: &Frame) -> Result<()>;

    fn commit(self: Box<Self>, table: &Table) -> Result<()>;
}

pub(super) struct Plan {
    pub driver: Arc<dyn Driver>,
    pub table: Table,
}

impl Loading for Plan {
    fn open(&self, _: Destination, _: Compression, tmp: &Path, zones: Zones) -> Result<Box<dyn Loader>> {
        Ok(Box::new(Load {
            table: self.table.clone(),
            writing: Mutex::new(self.driver.write(&self.table, tmp, zones)?),
        }))
    }

    fn table(&self) -> Option<(PathBuf, String)> {
        Some(self.driver.identity(&self.table.name))
    }

    fn slots(&self) -> Vec<Slot> {
        self.table.shape.all_slots()
    }

    fn memory(&self) -> CodecMemory {
        CodecMemory { once: 16 * MIB, per_worker: 0 }
    }
}

struct Load {
    table: Table,
    writing: Mutex<Box<dyn Writing>>,
}

impl Loader for Load {
    fn load(&self, frame: &Frame, in_turn: InTurn) -> Result<()> {
        // A merge's batch may be many megabytes, of which a driver would make several copies.
        let most = (MIB / 2 * frame.len() / frame.size().max(1)).max(1);
        in_turn(&mut || {
            (0..frame.len()).step_by(most).try_for_each(|start| {
                let part = frame.slice(start..frame.len().min(start + most));
                self.writing.lock().insert(&self.table, &part).map_err(|error| error.map_row(|row| start + row))
            })
        })
    }

    fn is_retractable(&self) -> bool {
        true
    }

    fn finish(self: Box<Self>) -> Result<Finished> {
        Ok(Finished::elsewhere(move || self.writing.into_inner().commit(&self.table)))
    }
}
