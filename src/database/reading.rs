//! What the drivers share to give a query's rows as JSONL.

use std::fmt::NumBuffer;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::data::quoted_name;
use crate::error::{Error, Result, shown};
use crate::format::SourceColumn;
use crate::io::Supply;

/// What to read. One of the two at least is there.
pub(super) struct Selection {
    pub table: Option<String>,
    pub query: Option<String>,
}

impl Selection {
    /// `table` spells a table's name.
    pub fn sql(&self, table: impl FnOnce(&str) -> String) -> Result<String> {
        match (&self.table, &self.query) {
            (Some(name), None) => Ok(format!("SELECT * FROM {}", table(name))),
            (None, Some(query)) => {
                Ok(query.trim_end_matches(|last: char| last == ';' || last.is_whitespace()).to_owned())
            }
            _ => Err(Error::meta("give table= or query=, and not both")),
        }
    }

    pub fn name(&self, database: &str) -> String {
        self.table.as_ref().map_or(database.to_owned(), |table| format!("{database} table {table:?}"))
    }
}

/// One value of a row.
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// JSON text, which a server may not have checked.
    Json(&'a [u8]),
}

impl Value<'_> {
    /// Gives what is wrong with the value, and the value.
    pub fn write(&self, out: &mut Vec<u8>) -> Result<(), String> {
        match *self {
            Value::Null => out.extend_from_slice(b"null"),
            Value::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Value::Int(value) => out.extend_from_slice(value.format_into(&mut NumBuffer::new()).as_bytes()),
            Value::Float(value) if value.is_nan() => out.extend_from_slice(b"null"),
            Value::Float(value) if value.is_infinite() => {
                out.extend_from_slice(if value < 0.0 { b"-1e999" } else { b"1e999" })
            }
            Value::Float(value) => out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
            Value::Text(text) => {
                let text = std::str::from_utf8(text).map_err(|_| format!("{}, which is not UTF-8", shown(text)))?;
                _ = serde_json::to_writer(out, text);
            }
            Value::Bytes(bytes) => return Value::Text(BASE64_STANDARD.encode(bytes).as_bytes()).write(out),
            Value::Json(text) => {
                serde_json::from_slice::<serde::de::IgnoredAny>(text)
                    .map_err(|_| format!("{}, which is not JSON", shown(text)))?;
                out.extend(text.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
            }
        }
        Ok(())
    }
}

/// Writes rows with every key, so that the fields are in the columns' order whatever the first row lacks.
pub(super) struct Lines {
    source: String,
    /// Each column's name, and all that stands before its value.
    keys: Vec<(String, Vec<u8>)>,
}

impl Lines {
    pub fn new(source: &str, columns: &[SourceColumn]) -> Result<Lines> {
        let mut seen = std::collections::HashSet::new();
        if let Some(column) = columns.iter().find(|column| !seen.insert(&column.name)) {
            let error = Error::meta(format!("two columns of {source} are called {}", quoted_name(&column.name)));
            return Err(error.hint("give one another name with AS"));
        }
        if columns.is_empty() {
            return Err(Error::meta(format!("the query of {source} gives no columns")));
        }
        let key = |(index, column): (usize, &SourceColumn)| {
            let opening =
                format!("{}{}:", if index == 0 { '{' } else { ',' }, serde_json::Value::from(column.name.as_str()));
            (column.name.clone(), opening.into_bytes())
        };
        Ok(Lines { source: source.to_owned(), keys: columns.iter().enumerate().map(key).collect() })
    }

    /// `write` appends the value of a column.
    pub fn add(
        &self,
        supply: &mut Supply,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<(), String>,
    ) -> Result<()> {
        for (index, (name, opening)) in self.keys.iter().enumerate() {
            supply.bytes.extend_from_slice(opening);
            write(index, &mut supply.bytes)
                .map_err(|what| Error::data(format!("{}: {} holds {what}", self.source, quoted_name(name))))?;
        }
        supply.bytes.extend_from_slice(b"}\n");
        supply.pass_on()
    }
}
