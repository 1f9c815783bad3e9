//! SQLite. Rows are loaded into a temporary database and copied at the end, so a run can read the file that it writes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::capacity::{Capacities, Capacity};
use super::reading::{Lines, Selection, Value};
use super::writing::{Cells, Column, Mode, Table, Writing};
use super::{Driver, failure, quoted};
use crate::data::{Frame, Kind};
use crate::error::{Error, Result};
use crate::format::{RowSource, SourceColumn, Zones};
use crate::io::Location;
use crate::resources::MIB;

/// How long another program may keep the file locked.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Sqlite {
    name: String,
    path: PathBuf,
}

impl Sqlite {
    /// `sqlite:a.db` and `sqlite://a.db` are relative, and `sqlite:/a.db` and `sqlite:///a.db` absolute.
    pub fn at(url: &str) -> Result<Sqlite> {
        let path = url.trim_start_matches("sqlite:");
        // An absolute path is never taken for `:memory:` or for a URI.
        let path = std::path::absolute(path.strip_prefix("//").unwrap_or(path));
        Ok(Sqlite {
            name: url.to_owned(),
            path: path.map_err(|_| Error::meta("`sqlite:` needs a file's name after it"))?,
        })
    }

    fn open(&self, flags: OpenFlags) -> rusqlite::Result<Connection> {
        let connection = Connection::open_with_flags(&self.path, flags)?;
        connection.busy_timeout(PATIENCE).map(|()| connection)
    }

    /// Fails if the rows have a column that the table lacks.
    fn capacities(&self, connection: &Connection, table: &Table) -> rusqlite::Result<Capacities> {
        connection.prepare(&insertion(table))?;
        let mut columns = connection.prepare("SELECT name, type FROM pragma_table_info(?1)")?;
        let declared = columns.query_map([&table.name], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(Capacities::new(declared.collect::<Result<_, _>>()?, Capacity::in_sqlite))
    }

    fn is_appended(&self, connection: &Connection, table: &Table) -> Result<bool> {
        let query =
            "SELECT count(*) FROM main.sqlite_schema WHERE name = ?1 COLLATE NOCASE AND type IN ('table', 'view')";
        let count: i64 =
            connection.query_row(query, [&table.name], |row| row.get(0)).map_err(|cause| self.unwritable(cause))?;
        table.is_appended(count > 0, &self.name)
    }

    fn unwritable(&self, cause: rusqlite::Error) -> Error {
        failure("write", &self.name, &cause)
    }
}

impl Driver for Sqlite {
    fn name(&self) -> &str {
        &self.name
    }

    fn identity(&self, table: &str) -> (PathBuf, String) {
        (self.path.clone(), table.to_ascii_lowercase())
    }

    fn read(&self, selection: Selection) -> Result<RowSource> {
        let (sql, name) = (selection.sql(|table| quoted(table, '"'))?, selection.name(&self.name));
        let unreadable = {
            let name = name.clone();
            move |cause: rusqlite::Error| failure("read", &name, &cause)
        };
        let connection = self.open(OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(&unreadable)?;
        // Otherwise a misspelt name in double quotes is taken for a text.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false).map_err(&unreadable)?;
        let declared: Vec<(String, String)> = (connection.prepare(&sql).map_err(&unreadable)?.columns())
            .map(|column| (column.name().to_owned(), column.decl_type().unwrap_or_default().to_ascii_uppercase()))
            .collect();
        // A column can hold any value whatever its type, so only those that JSON cannot tell are declared.
        let column = |(name, of): &(String, String)| SourceColumn {
            name: name.clone(),
            kind: (of == "BLOB").then_some(Kind::Bytes),
            stored: None,
        };
        let columns: Vec<SourceColumn> = declared.iter().map(column).collect();
        let lines = Lines::new(&name, &columns)?;
        let location = Location::produced(name, 4 * MIB, move |supply| {
            let mut statement = connection.prepare(&sql).map_err(&unreadable)?;
            let mut rows = statement.query([]).map_err(&unreadable)?;
            // For each column, whether its strings have been blobs.
            let mut are_blobs = vec![None; declared.len()];
            while let Some(row) = rows.next().map_err(&unreadable)? {
                lines.add(supply, |index, out| {
                    let (value, of) =
                        (row.get_ref(index).map_err(|cause| cause.to_string())?, declared[index].1.as_str());
                    let is_blob = matches!(value, ValueRef::Blob(_));
                    let is_mixed = match value {
                        ValueRef::Integer(_) | ValueRef::Real(_) => of == "BLOB",
                        ValueRef::Null => false,
                        _ => of != "BLOB" && *are_blobs[index].get_or_insert(is_blob) != is_blob,
                    };
                    match (value, of) {
                        _ if is_mixed => {
                            return Err("both blobs and other values; CAST it to one type in query=".to_owned());
                        }
                        (ValueRef::Null, _) => Value::Null,
                        (ValueRef::Blob(bytes), _) | (ValueRef::Text(bytes), "BLOB") => Value::Bytes(bytes),
                        (ValueRef::Integer(flag @ (0 | 1)), "BOOLEAN" | "BOOL") => Value::Bool(flag == 1),
                        (ValueRef::Integer(value), _) => Value::Int(value.into()),
                        (ValueRef::Real(value), _) => Value::Float(value),
                        (ValueRef::Text(text), of) if of.starts_with("JSON") || of == "DECIMAL TEXT" => {
                            Value::Json(text)
                        }
                        (ValueRef::Text(text), _) => Value::Text(text),
                    }
                    .write(out)
                })?;
            }
            Ok(())
        });
        Ok(RowSource { location, columns })
    }

    fn write(&self, table: &Table, tmp: &Path, _: Zones) -> Result<Box<dyn Writing>> {
        let unwritable = |cause| self.unwritable(cause);
        let mut capacities = Capacities::default();
        if self.path.exists() {
            let connection = self.open(OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(unwritable)?;
            if self.is_appended(&connection, table)? {
                capacities = self.capacities(&connection, table).map_err(unwritable)?;
            }
        } else if let Some(Err(cause)) = self.path.parent().map(tempfile::tempfile_in) {
            return Err(Error::io(format_args!("cannot write {}", self.name), &cause));
        }
        let file = tempfile::NamedTempFile::new_in(tmp)
            .map_err(|cause| Error::io(format_args!("cannot write in {}", tmp.display()), &cause))?;
        let connection = Connection::open(file.path()).map_err(unwritable)?;
        // Columns without types keep each value as it is given.
        let setup = format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; CREATE TABLE staged ({}); BEGIN",
            table.listed('"', |_| String::new())
        );
        connection.execute_batch(&setup).map_err(unwritable)?;
        // The connection keeps it open, and no way of ending the process leaves it behind.
        drop(file);
        Ok(Box::new(Load { target: self.clone(), connection, capacities }))
    }
}

/// Any type with TEXT in its name keeps text as it is. In others, `1.50` would become a float.
fn definition(column: &Column) -> String {
    match column.kind {
        Kind::Float if column.decimal.is_some() => "DECIMAL TEXT",
        Kind::Int => "INTEGER",
        Kind::Float => "REAL",
        Kind::Bool => "BOOLEAN",
        Kind::Bytes => "BLOB",
        Kind::Json => "JSON TEXT",
        _ => "TEXT",
    }
    .to_owned()
}

/// A table's own rule for conflicts could drop rows in silence.
fn insertion(table: &Table) -> String {
    let (names, marks) = (table.listed('"', |_| String::new()), vec!["?"; table.columns.len()].join(","));
    format!("INSERT OR ABORT INTO {} ({names}) VALUES ({marks})", quoted(&table.name, '"'))
}

struct Load {
    target: Sqlite,
    connection: Connection,
    capacities: Capacities,
}

impl Writing for Load {
    fn insert(&mut self, table: &Table, frame: &Frame) -> Result<()> {
        let cells = table.cells(frame, |column| column.decimal.is_some() || self.capacities.is_text(column))?;
        self.capacities.check(table, &cells)?;
        let insert = || {
            let mut statement = self
                .connection
                .prepare(&format!("INSERT INTO staged VALUES ({})", vec!["?"; cells.len()].join(",")))?;
            (0..frame.len()).try_for_each(|row| {
                let values = cells.iter().map(|cells| match cells {
                    Cells::Ints(values) => values[row].map(ValueRef::Integer),
                    Cells::Floats(values) => Some(values[row]).filter(|value| !value.is_nan()).map(ValueRef::Real),
                    Cells::Texts(texts) => texts.get(row).map(ValueRef::Text),
                    Cells::Bytes(values) => values[row].as_deref().map(ValueRef::Blob),
                });
                let values = values.map(|value| value.unwrap_or(ValueRef::Null));
                statement.execute(rusqlite::params_from_iter(values)).map(drop)
            })
        };
        insert().map_err(|cause| self.target.unwritable(cause))
    }

    fn commit(self: Box<Self>, table: &Table) -> Result<()> {
        let (target, unwritable) = (&self.target, |cause| self.target.unwritable(cause));
        let mut connection =
            target.open(OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE).map_err(unwritable)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(unwritable)?;
        let (name, is_appended) = (quoted(&table.name, '"'), target.is_appended(&transaction, table)?);
        let copy = || {
            if table.mode == Mode::Replace {
                transaction.execute(&format!("DROP TABLE IF EXISTS {name}"), [])?;
            }
            if !is_appended {
                transaction.execute(&format!("CREATE TABLE {name} ({})", table.listed('"', definition)), [])?;
            }
            let mut insert = transaction.prepare(&insertion(table))?;
            let mut staged = self.connection.prepare("SELECT * FROM staged")?;
            let mut rows = staged.query([])?;
            while let Some(row) = rows.next()? {
                (0..table.columns.len())
                    .try_for_each(|index| insert.raw_bind_parameter(index + 1, row.get_ref(index)?))?;
                insert.raw_execute()?;
            }
            Ok(())
        };
        copy().and_then(|()| transaction.commit()).map_err(unwritable)
    }
}
