//! What a column that is already there can hold. A database would round or respell anything else without a word.

use std::fmt::NumBuffer;

use super::writing::{Cells, Column, Table};
use crate::data::number::{Decimal, parse_float, parse_int};
use crate::data::time::{Moment, parse_time};
use crate::data::{Kind, quoted_name};
use crate::error::{Error, Result, shown};
use crate::format::exact;

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "databases"), expect(dead_code))]
pub(super) enum Capacity {
    Anything,
    /// SQLite's, which keeps a float's digits only if it is given them.
    Text,
    /// With this many places after the point, or else any number of them.
    Decimals(Option<u32>),
    Float32,
    Float64,
    /// SQLite's, which are ints where they can be and floats elsewhere.
    Numbers,
    Days,
    /// With this many places in their seconds.
    Times {
        places: u32,
        has_zone: bool,
    },
}

impl Capacity {
    /// By SQLite's rules for a column's affinity.
    pub fn in_sqlite(declared: &str) -> Capacity {
        let declared = declared.to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        match () {
            () if has(&["INT"]) => Capacity::Numbers,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Capacity::Text,
            () if declared.is_empty() || has(&["BLOB"]) => Capacity::Anything,
            () if has(&["REAL", "FLOA", "DOUB"]) => Capacity::Float64,
            () => Capacity::Numbers,
        }
    }

    /// By a type as PostgreSQL or MySQL shows it. A time that does not say has `usual_places`.
    #[cfg(feature = "databases")]
    pub fn on_server(declared: &str, usual_places: u32) -> Capacity {
        let name = declared.split(['(', ' ']).next().unwrap_or_default();
        let sizes = declared.split(['(', ')']).nth(1).unwrap_or_default();
        let size = |index: usize| sizes.split(',').nth(index)?.parse().ok();
        match name {
            _ if declared.ends_with("[]") => Capacity::Anything,
            "tinyint" | "smallint" | "mediumint" | "int" | "integer" | "bigint" => Capacity::Decimals(Some(0)),
            "numeric" | "decimal" => Capacity::Decimals(size(1)),
            "float" | "double" if size(1).is_some() => Capacity::Decimals(size(1)),
            "real" | "float" => Capacity::Float32,
            "double" => Capacity::Float64,
            "date" => Capacity::Days,
            "time" | "datetime" | "timestamp" => Capacity::Times {
                places: size(0).unwrap_or(usual_places),
                has_zone: declared.contains(" with time zone"),
            },
            _ => Capacity::Anything,
        }
    }

    /// What is no number or no time at all is left to the database, which refuses it or keeps it as text.
    fn holds(self, kind: &Kind, value: &[u8]) -> bool {
        let is_plain_int =
            || parse_int(value).is_some_and(|int| int.format_into(&mut NumBuffer::new()).as_bytes() == value);
        let number = Decimal::parse(value);
        let equals = |spelling: String| {
            number.zip(Decimal::parse(spelling.as_bytes())).is_none_or(|(left, right)| left.compare(&right).is_eq())
        };
        match self {
            Capacity::Anything | Capacity::Text => true,
            Capacity::Days => Moment::parse(value).is_none_or(|moment| {
                moment.local.time() == jiff::civil::Time::midnight() && moment.offset_seconds.unwrap_or(0) == 0
            }),
            Capacity::Times { places, has_zone } => {
                let moment = Moment::parse(value);
                let time = moment.map(|moment| moment.local.time()).or_else(|| parse_time(value));
                time.is_none_or(|time| time.subsec_nanosecond() % 10_i32.pow(9 - places.min(9)) == 0)
                    && (has_zone || moment.and_then(|moment| moment.offset_seconds).unwrap_or(0) == 0)
            }
            // A text's spelling is its value: 007 is not 7.
            _ if !kind.is_number() && !is_plain_int() => {
                let digits: Vec<u8> = value.trim_ascii().iter().copied().filter(|&byte| byte != b'_').collect();
                parse_float(&digits).is_none()
            }
            Capacity::Decimals(places) => number.zip(places).is_none_or(|(number, places)| {
                number.digit_count() as i64 <= number.exponent.saturating_add(places.into()) || number.is_zero()
            }),
            Capacity::Float32 => parse_float(value).is_none_or(|float| {
                (f64::from(float as f32) == float && exact::float(value).is_some())
                    || equals((float as f32).to_string())
            }),
            Capacity::Numbers if is_plain_int() => true,
            Capacity::Numbers | Capacity::Float64 => exact::float(value).is_some(),
        }
    }
}

/// Of the columns of a table that is appended to, by their names. A new table has none, since it is made to fit.
#[derive(Default)]
pub(super) struct Capacities(Vec<(String, Capacity, String)>);

impl Capacities {
    /// `declared` has each column's name and type.
    pub fn new(declared: Vec<(String, String)>, capacity: impl Fn(&str) -> Capacity) -> Capacities {
        Capacities(declared.into_iter().map(|(name, of)| (name, capacity(&of), of)).collect())
    }

    fn find(&self, column: &Column) -> Option<&(String, Capacity, String)> {
        let is_alike = |(name, ..): &&(String, _, _)| name.eq_ignore_ascii_case(&column.name);
        self.0.iter().find(|(name, ..)| *name == column.name).or_else(|| self.0.iter().find(is_alike))
    }

    pub fn is_text(&self, column: &Column) -> bool {
        matches!(self.find(column), Some((_, Capacity::Text, _)))
    }

    pub fn check(&self, table: &Table, cells: &[Cells]) -> Result<()> {
        for (column, cells) in table.columns.iter().zip(cells) {
            let Some((_, capacity, of)) = self.find(column) else { continue };
            let unfit = |row: usize, value: &[u8]| {
                (!capacity.holds(&column.kind, value)).then(|| {
                    let (name, value) = (quoted_name(&column.name), shown(value));
                    Error::data(format!("{name} is {value}, which a column of type {} would change", of.escape_debug()))
                        .in_row(row)
                        .hint("convert or round it in the pipeline, or change the column's type")
                })
            };
            let error = match (cells, capacity) {
                (Cells::Texts(texts), _) => texts.iter().enumerate().find_map(|(row, text)| unfit(row, text?)),
                (Cells::Ints(values), Capacity::Float32 | Capacity::Float64) => (values.iter().enumerate())
                    .find_map(|(row, &value)| unfit(row, value?.format_into(&mut NumBuffer::new()).as_bytes())),
                _ => None,
            };
            error.map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}
