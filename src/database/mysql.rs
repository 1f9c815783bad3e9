//! MySQL and MariaDB. An append is one transaction. A new table is filled under another name, since DDL cannot be undone.

use std::path::Path;

use arrow_schema::DataType;
use mysql::consts::{ColumnFlags, ColumnType};
use mysql::prelude::Queryable;
use mysql::{Conn, Opts, OptsBuilder, SslOpts};

use super::capacity::{Capacities, Capacity};
use super::reading::{Lines, Selection, Value};
use super::server::Server;
use super::writing::{Cells, Column, Mode, Table, Writing, staging_name};
use super::{Driver, failure, quoted};
use crate::data::{Frame, Kind};
use crate::error::{Error, Result};
use crate::format::{RowSource, SourceColumn, Zones};
use crate::io::{CONNECT_TIME, Location};
use crate::resources::MIB;

const BINARY_CHARSET: u16 = 63;
const MOST_PARAMETERS: usize = 65_535;

/// Without the strict mode a value that does not fit is cut. A reader that is busy sorting must not be taken for gone.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', net_write_timeout = 86400, wait_timeout = 604800, \
                        sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')";

pub(super) struct Mysql(Server);

impl Mysql {
    pub fn at(url: &str) -> Result<Mysql> {
        let mut server = Server::at(url)?;
        _ = server.url.set_scheme("mysql");
        Ok(Mysql(server))
    }

    fn connect(&self) -> Result<Conn> {
        let Mysql(server) = self;
        let connect = || -> mysql::Result<Conn> {
            let given = Opts::from_url(server.url.as_str())?;
            let password = given.get_pass().map(str::to_owned).or_else(|| std::env::var("MYSQL_PWD").ok());
            let tls = server.has_tls.then(|| SslOpts::default().with_root_cert_path(server.root.clone()));
            let options = OptsBuilder::from_opts(given).pass(password).ssl_opts(tls).prefer_socket(false);
            let mut connection =
                Conn::new(options.tcp_connect_timeout(Some(CONNECT_TIME)).tcp_keepalive_time_ms(Some(60_000)))?;
            connection.query_drop(SETTINGS).map(|()| connection)
        };
        connect().map_err(|cause| server.unreachable(&cause))
    }
}

/// In MariaDB, JSON is text with a check.
fn is_json(connection: &mut Conn, column: &mysql::Column) -> bool {
    let query = "SELECT 1 FROM information_schema.CHECK_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = ? AND TABLE_NAME = ? AND CHECK_CLAUSE = ?";
    let place =
        (column.schema_str(), column.org_table_str(), format!("json_valid({})", quoted(&column.org_name_str(), '`')));
    let is_checked = |connection: &mut Conn| {
        matches!(connection.exec_first::<u8, _, _>(query, (&*place.0, &*place.1, &place.2)), Ok(Some(_)))
    };
    column.column_type() == ColumnType::MYSQL_TYPE_JSON
        || (column.flags().contains(ColumnFlags::BLOB_FLAG) && is_checked(connection))
}

fn source_column(connection: &mut Conn, column: &mysql::Column) -> SourceColumn {
    use ColumnType::*;
    let is_unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let (kind, stored) = match column.column_type() {
        _ if is_json(connection, column) => (Some(Kind::Json), None),
        // TINYINT(1) may hold more than a bool, and BIGINT UNSIGNED more than an int, so their values decide.
        MYSQL_TYPE_TINY if column.column_length() == 1 => (None, None),
        MYSQL_TYPE_LONGLONG if is_unsigned => (None, None),
        MYSQL_TYPE_BIT | MYSQL_TYPE_NULL => (None, None),
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG
        | MYSQL_TYPE_YEAR => (Some(Kind::Int), None),
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => (Some(Kind::Float), None),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            let digits =
                column.column_length().saturating_sub(u32::from(column.decimals() > 0) + u32::from(!is_unsigned));
            let decimal = if digits <= 38 { DataType::Decimal128 } else { DataType::Decimal256 };
            (Some(Kind::Float), Some(decimal(digits.clamp(1, 65) as u8, column.decimals() as i8)))
        }
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => (Some(Kind::Date), None),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => (Some(Kind::Datetime), None),
        // It may be a span of hundreds of hours.
        MYSQL_TYPE_TIME => (Some(Kind::Text), None),
        _ => (Some(if column.character_set() == BINARY_CHARSET { Kind::Bytes } else { Kind::Text }), None),
    };
    SourceColumn { name: column.name_str().into_owned(), kind, stored }
}

fn write_value(
    value: &mysql::Value,
    column: &mysql::Column,
    kind: Option<&Kind>,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    use mysql::Value::*;
    let clock = |hours: u32, minutes: u8, seconds: u8, micros: u32| {
        let fraction =
            if micros > 0 { format!(".{micros:06}").trim_end_matches('0').to_owned() } else { String::new() };
        format!("{hours:02}:{minutes:02}:{seconds:02}{fraction}")
    };
    let text;
    match (value, kind) {
        (NULL | Date(0, 0, 0, ..), _) => Value::Null,
        (&Int(flag @ (0 | 1)), None) if column.column_type() == ColumnType::MYSQL_TYPE_TINY => Value::Bool(flag == 1),
        (&Int(value), _) => Value::Int(value.into()),
        (&UInt(value), _) => Value::Int(value.into()),
        // By its own short spelling, and not by the digits that it would have as a double.
        (Float(value), _) => Value::Float(value.to_string().parse().unwrap_or(f64::NAN)),
        (&Double(value), _) => Value::Float(value),
        (&Date(year, month, day, hour, minute, second, micros), _) => {
            let zone = if column.column_type() == ColumnType::MYSQL_TYPE_TIMESTAMP { "Z" } else { "" };
            let time = if kind == Some(&Kind::Date) {
                String::new()
            } else {
                format!("T{}{zone}", clock(hour.into(), minute, second, micros))
            };
            text = format!("{year:04}-{month:02}-{day:02}{time}");
            Value::Text(text.as_bytes())
        }
        (&Time(is_negative, days, hours, minutes, seconds, micros), _) => {
            text = format!(
                "{}{}",
                if is_negative { "-" } else { "" },
                clock(days * 24 + u32::from(hours), minutes, seconds, micros)
            );
            Value::Text(text.as_bytes())
        }
        (Bytes(bits), None) => Value::Int(bits.iter().take(8).fold(0, |value, &byte| value << 8 | i128::from(byte))),
        (Bytes(digits), Some(Kind::Float)) => {
            let zeros = digits.windows(2).take_while(|pair| matches!(pair, [b'0', b'0'..=b'9'])).count();
            Value::Json(&digits[zeros..])
        }
        (Bytes(json), Some(Kind::Json)) => Value::Json(json),
        (Bytes(bytes), Some(Kind::Bytes)) => Value::Bytes(bytes),
        (Bytes(text), _) => Value::Text(text),
    }
    .write(out)
}

impl Driver for Mysql {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn read(&self, selection: Selection) -> Result<RowSource> {
        let (sql, name, mut connection) =
            (selection.sql(|table| quoted(table, '`'))?, selection.name(self.name()), self.connect()?);
        let unreadable = {
            let name = name.clone();
            move |cause: mysql::Error| failure("read", &name, &cause)
        };
        connection.query_drop("START TRANSACTION READ ONLY").map_err(&unreadable)?;
        let statement = connection.prep(sql).map_err(&unreadable)?;
        let described = statement.columns().to_vec();
        let mut columns: Vec<SourceColumn> =
            described.iter().map(|column| source_column(&mut connection, column)).collect();
        let (lines, kinds) =
            (Lines::new(&name, &columns)?, Vec::from_iter(columns.iter().map(|column| column.kind.clone())));
        columns.iter_mut().for_each(|column| _ = column.kind.take_if(|kind| *kind == Kind::Json));
        let location = Location::produced(name, 8 * MIB, move |supply| {
            for row in connection.exec_iter(&statement, ()).map_err(&unreadable)? {
                let row = row.map_err(&unreadable)?;
                lines.add(supply, |index, out| {
                    write_value(row.as_ref(index).ok_or("no value")?, &described[index], kinds[index].as_ref(), out)
                })?;
            }
            // The driver ends the rows without an error where the connection is lost after them or between two.
            connection.query_drop("COMMIT").map_err(&unreadable)
        });
        Ok(RowSource { location, columns })
    }

    fn write(&self, table: &Table, _: &Path, zones: Zones) -> Result<Box<dyn Writing>> {
        let mut load = Load {
            name: self.0.name.clone(),
            connection: self.connect()?,
            staging: None,
            is_ready: false,
            zones,
            capacities: Capacities::default(),
        };
        let exists = load.exists(table)?;
        load.staging = (!table.is_appended(exists, self.name())?).then(staging_name);
        if load.staging.is_none() {
            let described = |mut row: mysql::Row| row.take_opt(0)?.ok().zip(row.take_opt(1)?.ok());
            let columns =
                load.connection.query_map(format!("SHOW COLUMNS FROM {}", quoted(&table.name, '`')), described);
            let declared = columns.map_err(|cause| load.unwritable(&cause))?.into_iter().flatten().collect();
            load.capacities = Capacities::new(declared, |of| Capacity::on_server(of, 0));
        }
        load.run("SET autocommit = 0")?;
        Ok(Box::new(load))
    }
}

struct Load {
    name: String,
    connection: Conn,
    /// The table that is being filled, unless the rows are appended.
    staging: Option<String>,
    is_ready: bool,
    zones: Zones,
    capacities: Capacities,
}

impl Load {
    fn unwritable(&self, cause: &mysql::Error) -> Error {
        failure("write", &self.name, cause)
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        self.connection.query_drop(sql).map_err(|cause| self.unwritable(&cause))
    }

    fn exists(&mut self, table: &Table) -> Result<bool> {
        const NO_SUCH_TABLE: u16 = 1146;
        match self.connection.query_drop(format!("SELECT 1 FROM {} LIMIT 0", quoted(&table.name, '`'))) {
            Err(mysql::Error::MySqlError(error)) if error.code == NO_SUCH_TABLE => Ok(false),
            outcome => outcome.map(|()| true).map_err(|cause| self.unwritable(&cause)),
        }
    }

    fn prepare(&mut self, table: &Table) -> Result<()> {
        let Some(staging) = self.staging.clone().filter(|_| !std::mem::replace(&mut self.is_ready, true)) else {
            return Ok(());
        };
        let definition = |column: &Column| match (&column.kind, column.decimal) {
            (_, Some((digits, scale))) => format!("DECIMAL({digits}, {scale})"),
            // No type has both a zone and all years.
            (Kind::Datetime, _) if self.zones.has_zone(&column.name) => "VARCHAR(64)".to_owned(),
            (kind @ (Kind::Datetime | Kind::Time), _) => format!("{kind}(6)"),
            (Kind::Int, _) => "BIGINT".to_owned(),
            (Kind::Float, _) => "DOUBLE".to_owned(),
            (Kind::Bytes, _) => "LONGBLOB".to_owned(),
            (kind @ (Kind::Bool | Kind::Date | Kind::Json), _) => kind.to_string(),
            _ => "LONGTEXT".to_owned(),
        };
        self.run(&format!(
            "CREATE TABLE {staging} ({}) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
            table.listed('`', definition)
        ))
    }
}

impl Writing for Load {
    fn insert(&mut self, table: &Table, frame: &Frame) -> Result<()> {
        let cells = table.cells(frame, |column| column.decimal.is_some() || self.staging.is_none())?;
        table.check_times(&cells, &mut self.zones)?;
        self.capacities.check(table, &cells)?;
        self.prepare(table)?;
        let (into, names) =
            (self.staging.clone().unwrap_or_else(|| quoted(&table.name, '`')), table.listed('`', |_| String::new()));
        let (marks, mut start) = (format!("({})", vec!["?"; cells.len()].join(",")), 0);
        while start < frame.len() {
            // Powers of two make few different statements, which stay prepared.
            let count = 1 << (frame.len() - start).min(MOST_PARAMETERS / 8 / cells.len()).max(1).ilog2();
            let value = |row: usize, cells: &Cells| match cells {
                Cells::Ints(values) => values[row].into(),
                Cells::Floats(values) => Some(values[row]).filter(|value| !value.is_nan()).into(),
                Cells::Texts(texts) => texts.get(row).into(),
                Cells::Bytes(values) => values[row].as_deref().into(),
            };
            let values: Vec<mysql::Value> =
                (start..start + count).flat_map(|row| cells.iter().map(move |cells| value(row, cells))).collect();
            let sql = format!("INSERT INTO {into} ({names}) VALUES {}", vec![marks.as_str(); count].join(","));
            self.connection.exec_drop(sql, values).map_err(|cause| self.unwritable(&cause))?;
            start += count;
        }
        Ok(())
    }

    fn commit(mut self: Box<Self>, table: &Table) -> Result<()> {
        self.prepare(table)?;
        self.run("COMMIT")?;
        let (Some(staging), name) = (self.staging.clone(), quoted(&table.name, '`')) else { return Ok(()) };
        if table.mode == Mode::Replace && self.exists(table)? {
            // One statement swaps them, and the old rows then go as a staging table would.
            self.run(&format!("RENAME TABLE {name} TO {staging}_old, {staging} TO {name}, {staging}_old TO {staging}"))
        } else {
            self.run(&format!("RENAME TABLE {staging} TO {name}"))
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        if let Some(staging) = &self.staging {
            _ = self.connection.query_drop(format!("DROP TABLE IF EXISTS {staging}"));
        }
    }
}
