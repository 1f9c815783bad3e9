//! Databases as sources and destinations.
//!
//! A source's rows become JSONL with the columns' types declared, so JSON in a column is inferred as any other is. A
//! destination's rows go into a transaction or a table beside the real one, which changes only once the run has succeeded.

mod capacity;
#[cfg(feature = "databases")]
mod mongodb;
#[cfg(feature = "databases")]
mod mysql;
#[cfg(feature = "databases")]
mod postgres;
mod reading;
#[cfg(feature = "databases")]
mod server;
mod sqlite;
mod writing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::reading::Selection;
use self::writing::{Mode, Table, Writing};
use crate::data::{Shape, Slots};
use crate::error::{Error, Result};
use crate::format::{Loading, ReadOptions, RowSource, WriteOptions, Zones};
use crate::io::scheme;

/// One kind of database.
trait Driver: Send + Sync {
    /// Without its password.
    fn name(&self) -> &str;

    /// The table that the URL itself names.
    fn table(&self) -> Option<String> {
        None
    }

    /// The database and a table of it, such that two names of one table give the same.
    fn identity(&self, table: &str) -> (PathBuf, String) {
        (self.name().into(), table.to_owned())
    }

    fn read(&self, selection: Selection) -> Result<RowSource>;

    /// Fails now if the table is not as its mode needs it.
    fn write(&self, table: &Table, tmp: &Path, zones: Zones) -> Result<Box<dyn Writing>>;
}

pub(crate) struct Database(Arc<dyn Driver>);

impl Database {
    /// `None` if the path is not a database's URL.
    pub fn at(path: &Path) -> Result<Option<Database>> {
        let text = path.to_string_lossy();
        let driver: Arc<dyn Driver> = match scheme(path).as_deref() {
            _ if text.starts_with("sqlite:") => Arc::new(sqlite::Sqlite::at(&text)?),
            #[cfg(feature = "databases")]
            Some("postgres" | "postgresql") => Arc::new(postgres::Postgres::at(&text)?),
            #[cfg(feature = "databases")]
            Some("mysql" | "mariadb") => Arc::new(mysql::Mysql::at(&text)?),
            #[cfg(feature = "databases")]
            Some("mongodb" | "mongodb+srv") => Arc::new(mongodb::Mongo::at(&text)?),
            #[cfg(not(feature = "databases"))]
            Some(scheme @ ("postgres" | "postgresql" | "mysql" | "mariadb" | "mongodb" | "mongodb+srv")) => {
                return Err(Error::meta(format!("this gaul was built without {scheme}://"))
                    .hint("build it with `cargo install --locked --path . --features databases`"));
            }
            _ => return Ok(None),
        };
        Ok(Some(Database(driver)))
    }

    pub fn read(&self, options: &ReadOptions) -> Result<RowSource> {
        self.0.read(match (self.table(&options.table)?, &options.query) {
            (Some(table), query) => Selection { table: Some(table), query: query.clone() },
            (None, Some(query)) => Selection { table: None, query: Some(query.clone()) },
            (None, None) => return Err(self.needs("table= or query=")),
        })
    }

    /// `shape` holds no table cells that need cleaning.
    pub fn loading(&self, options: &WriteOptions, shape: &Shape, slots: &Slots) -> Result<Arc<dyn Loading>> {
        let WriteOptions { to: None, header: None, sep: None, missing: None, table, mode } = options else {
            return Err(Error::meta(format!(
                "{} is a database, whose only options are table= and mode=",
                self.0.name()
            )));
        };
        let name = self.table(table)?.ok_or_else(|| self.needs("table="))?;
        let table = Table::new(name, mode.as_deref().map_or(Ok(Mode::Create), str::parse)?, shape, slots)?;
        Ok(Arc::new(writing::Plan { driver: Arc::clone(&self.0), table }))
    }

    /// The database and the table that a write with these options goes to.
    pub fn destination_name(&self, options: &WriteOptions) -> String {
        options.table.as_ref().map_or(self.0.name().to_owned(), |table| format!("{} table {table:?}", self.0.name()))
    }

    fn table(&self, option: &Option<String>) -> Result<Option<String>> {
        match (option.clone(), self.0.table()) {
            (Some(_), Some(_)) => Err(Error::meta(format!("{} names a collection, and so does table=", self.0.name()))),
            (Some(name), None) if name.is_empty() || name.contains('\0') => {
                Err(Error::meta(format!("a table cannot be called {name:?}")))
            }
            (option, own) => Ok(option.or(own)),
        }
    }

    fn needs(&self, options: &str) -> Error {
        Error::meta(format!("{} is a database, so it needs {options}", self.0.name()))
            .hint("on the command line these are --table, --query and --out-table")
    }
}

/// A name as SQL has it between `quote`s.
fn quoted(name: &str, quote: char) -> String {
    format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
}

/// A driver's error with its causes. `action` reads like "read".
fn failure(action: &str, name: &str, error: &dyn std::error::Error) -> Error {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = if text.is_empty() { cause } else { format!("{text}: {cause}") };
        }
    }
    Error::remote(format_args!("cannot {action} {name}"), text)
}
