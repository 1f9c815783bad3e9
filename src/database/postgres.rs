//! PostgreSQL, by COPY in both directions. A write is one transaction.

use std::io::Write;
use std::path::Path;

use arrow_schema::DataType;
use postgres::binary_copy::BinaryCopyOutIter;
use postgres::config::SslMode;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::Type;
use postgres::{Client, Config};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::capacity::{Capacities, Capacity};
use super::reading::{Lines, Selection, Value};
use super::server::Server;
use super::writing::{Cells, Column, Mode, Table, Writing, staging_name};
use super::{Driver, failure, quoted};
use crate::data::{Frame, Kind, number};
use crate::error::{Error, Result};
use crate::format::{RowSource, SourceColumn, Zones};
use crate::io::{CONNECT_TIME, Location};
use crate::resources::MIB;

/// The server cuts longer names, and says so only in a notice.
const LONGEST_NAME: usize = 63;

pub(super) struct Postgres(Server);

/// A dot parts a schema from its table.
fn table_name(name: &str) -> String {
    name.splitn(2, '.').map(|part| quoted(part, '"')).collect::<Vec<_>>().join(".")
}

impl Postgres {
    pub fn at(url: &str) -> Result<Postgres> {
        Server::at(url).map(Postgres)
    }

    fn connect(&self) -> Result<Client> {
        let Postgres(server) = self;
        let connect = || -> Result<Client, Box<dyn std::error::Error>> {
            let mut config: Config = server.url.as_str().parse()?;
            let variable = |name| std::env::var(name).ok();
            variable("PGPASSWORD")
                .filter(|_| config.get_password().is_none())
                .map(|password| config.password(password));
            variable("PGUSER").filter(|_| config.get_user().is_none()).map(|user| config.user(&user));
            if config.get_hosts().is_empty() {
                config.host("/var/run/postgresql");
            }
            config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIME));
            config.ssl_mode(if server.has_tls { SslMode::Require } else { SslMode::Disable });

            let mut roots = rustls::RootCertStore::empty();
            roots.add_parsable_certificates(match &server.root {
                _ if !server.has_tls => Vec::new(),
                Some(file) => CertificateDer::pem_file_iter(file)?.collect::<Result<_, _>>()?,
                None => rustls_native_certs::load_native_certs().certs,
            });
            let tls = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
            let tls = tls.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
            let mut client = config.connect(tokio_postgres_rustls::MakeRustlsConnect::new(tls))?;
            client.batch_execute("SET timezone = 'UTC'; SET extra_float_digits = 3; SET intervalstyle = 'iso_8601'")?;
            Ok(client)
        };
        connect().map_err(|cause| server.unreachable(&*cause))
    }
}

fn source_column(column: &postgres::Column) -> SourceColumn {
    let kind = match *column.type_() {
        Type::BOOL => Some(Kind::Bool),
        Type::INT2 | Type::INT4 | Type::INT8 => Some(Kind::Int),
        Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC => Some(Kind::Float),
        Type::DATE => Some(Kind::Date),
        Type::TIME => Some(Kind::Time),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => Some(Kind::Datetime),
        Type::BYTEA => Some(Kind::Bytes),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::UUID => Some(Kind::Text),
        _ => None,
    };
    let (digits, scale) = ((column.type_modifier() - 4) >> 16, (column.type_modifier() - 4) & 0xffff);
    let is_decimal = *column.type_() == Type::NUMERIC && (1..=76).contains(&digits) && scale <= digits;
    let decimal = if digits <= 38 { DataType::Decimal128 } else { DataType::Decimal256 };
    SourceColumn {
        name: column.name().to_owned(),
        kind,
        stored: is_decimal.then(|| decimal(digits as u8, scale as i8)),
    }
}

impl Driver for Postgres {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn read(&self, selection: Selection) -> Result<RowSource> {
        let (sql, name, mut client) = (selection.sql(table_name)?, selection.name(self.name()), self.connect()?);
        let unreadable = {
            let name = name.clone();
            move |cause: postgres::Error| failure("read", &name, &cause)
        };
        client.batch_execute("BEGIN READ ONLY").map_err(&unreadable)?;
        let columns: Vec<SourceColumn> =
            client.prepare(&sql).map_err(&unreadable)?.columns().iter().map(source_column).collect();
        let (lines, kinds) =
            (Lines::new(&name, &columns)?, Vec::from_iter(columns.iter().map(|column| column.kind.clone())));
        // The server spells every type as JSON: arrays and composites too, and numbers with all their digits.
        let spelled = |(index, kind): (usize, &Option<Kind>)| match kind {
            Some(Kind::Bytes | Kind::Text) => {
                format!("c{index}{}", if *kind == Some(Kind::Text) { "::text" } else { "" })
            }
            _ => format!("to_json(c{index})::text"),
        };
        let values = kinds.iter().enumerate().map(spelled).collect::<Vec<_>>().join(", ");
        let aliases = (0..kinds.len()).map(|index| format!("c{index}")).collect::<Vec<_>>().join(", ");
        let copy = format!("COPY (SELECT {values} FROM ({sql}\n) AS q ({aliases})) TO STDOUT (FORMAT binary)");
        let location = Location::produced(name, 4 * MIB, move |supply| {
            let mut rows =
                BinaryCopyOutIter::new(client.copy_out(&copy).map_err(&unreadable)?, &vec![Type::BYTEA; kinds.len()]);
            while let Some(row) = rows.next().map_err(&unreadable)? {
                lines.add(supply, |index, out| {
                    match (row.try_get::<Option<&[u8]>>(index).map_err(|cause| cause.to_string())?, &kinds[index]) {
                        (None, _) | (Some(b"\"NaN\""), Some(Kind::Float)) => Value::Null,
                        (Some(b"\"Infinity\""), Some(Kind::Float)) => Value::Float(f64::INFINITY),
                        (Some(b"\"-Infinity\""), Some(Kind::Float)) => Value::Float(f64::NEG_INFINITY),
                        (Some(bytes), Some(Kind::Bytes)) => Value::Bytes(bytes),
                        (Some(text), Some(Kind::Text)) => Value::Text(text),
                        (Some(json), _) => Value::Json(json),
                    }
                    .write(out)
                })?;
            }
            Ok(())
        });
        Ok(RowSource { location, columns })
    }

    fn write(&self, table: &Table, _: &Path, zones: Zones) -> Result<Box<dyn Writing>> {
        let names = table.name.splitn(2, '.').chain(table.columns.iter().map(|column| column.name.as_str()));
        if let Some(name) = names.into_iter().find(|name| name.len() > LONGEST_NAME) {
            return Err(Error::meta(format!(
                "{name:?} is longer than PostgreSQL's limit of {LONGEST_NAME} bytes for a name"
            )));
        }
        let mut load = Load {
            name: self.0.name.clone(),
            client: self.connect()?,
            into: table_name(&table.name),
            is_appended: false,
            is_ready: false,
            zones,
            capacities: Capacities::default(),
        };
        load.run("BEGIN")?;
        let exists =
            load.client.query_one("SELECT to_regclass($1) IS NOT NULL", &[&load.into]).and_then(|row| row.try_get(0));
        load.is_appended = table.is_appended(exists.map_err(|cause| load.unwritable(&cause))?, self.name())?;
        if load.is_appended {
            const TYPES: &str = "SELECT attname::text, format_type(coalesce(nullif(typbasetype, 0), atttypid), \
                                 greatest(atttypmod, typtypmod)) FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid \
                                 WHERE attrelid = to_regclass($1) AND attnum > 0";
            let declared = (load.client.query(TYPES, &[&load.into]))
                .and_then(|rows| rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect())
                .map_err(|cause| load.unwritable(&cause))?;
            load.capacities = Capacities::new(declared, |of| Capacity::on_server(of, 6));
        } else {
            // The real table stays free to be read, by this run too.
            let schema =
                table.name.split_once('.').map_or(String::new(), |(schema, _)| format!("{}.", quoted(schema, '"')));
            load.into = format!("{schema}{}", staging_name());
        }
        Ok(Box::new(load))
    }
}

struct Load {
    name: String,
    client: Client,
    into: String,
    is_appended: bool,
    is_ready: bool,
    zones: Zones,
    capacities: Capacities,
}

impl Load {
    fn unwritable(&self, cause: &dyn std::error::Error) -> Error {
        failure("write", &self.name, cause)
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).map_err(|cause| self.unwritable(&cause))
    }

    fn prepare(&mut self, table: &Table) -> Result<()> {
        if self.is_appended || std::mem::replace(&mut self.is_ready, true) {
            return Ok(());
        }
        // `json`, unlike `jsonb`, keeps the order of keys and the spelling of numbers.
        let definition = |column: &Column| match (&column.kind, column.decimal) {
            (_, Some((digits, scale))) => format!("numeric({digits}, {scale})"),
            (Kind::Datetime, _) => {
                if self.zones.has_zone(&column.name) { "timestamptz" } else { "timestamp" }.to_owned()
            }
            (Kind::Int, _) => "bigint".to_owned(),
            (Kind::Float, _) => "double precision".to_owned(),
            (Kind::Bytes, _) => "bytea".to_owned(),
            (kind @ (Kind::Bool | Kind::Date | Kind::Time | Kind::Json), _) => kind.to_string(),
            _ => "text".to_owned(),
        };
        self.run(&format!("CREATE TABLE {} ({})", self.into, table.listed('"', definition)))
    }
}

/// A value in COPY's text format.
fn write_cell(cells: &Cells, row: usize, out: &mut Vec<u8>) -> Option<()> {
    match cells {
        Cells::Ints(values) => number::write_int(values[row]?, out),
        Cells::Floats(values) => number::write_float(Some(values[row]).filter(|value| !value.is_nan())?, out),
        Cells::Bytes(values) => {
            let bytes = values[row].as_ref()?;
            out.extend_from_slice(b"\\\\x");
            bytes.iter().for_each(|byte| _ = write!(out, "{byte:02x}"));
        }
        Cells::Texts(texts) => texts.get(row)?.iter().for_each(|&byte| match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            _ => out.push(byte),
        }),
    }
    Some(())
}

impl Writing for Load {
    fn insert(&mut self, table: &Table, frame: &Frame) -> Result<()> {
        let cells = table.cells(frame, |column| column.decimal.is_some() || self.is_appended)?;
        table.check_times(&cells, &mut self.zones)?;
        self.capacities.check(table, &cells)?;
        self.prepare(table)?;
        let mut lines = Vec::new();
        for row in 0..frame.len() {
            for (index, (column, cells)) in table.columns.iter().zip(&cells).enumerate() {
                lines.extend((index > 0).then_some(b'\t'));
                match (&column.kind, cells) {
                    (Kind::Bool, Cells::Ints(flags)) => {
                        flags[row].map(|flag| lines.extend_from_slice(if flag == 1 { b"true" } else { b"false" }))
                    }
                    _ => write_cell(cells, row, &mut lines),
                }
                .unwrap_or_else(|| lines.extend_from_slice(b"\\N"));
            }
            lines.push(b'\n');
        }
        let sql = format!("COPY {} ({}) FROM STDIN", self.into, table.listed('"', |_| String::new()));
        let mut copy = || -> Result<u64, Box<dyn std::error::Error>> {
            let mut writer = self.client.copy_in(&sql)?;
            writer.write_all(&lines)?;
            Ok(writer.finish()?)
        };
        copy().map(drop).map_err(|cause| self.unwritable(&*cause))
    }

    fn commit(mut self: Box<Self>, table: &Table) -> Result<()> {
        self.prepare(table)?;
        if table.mode == Mode::Replace {
            self.run(&format!("DROP TABLE IF EXISTS {}", table_name(&table.name)))?;
        }
        if !self.is_appended {
            let own = table.name.split_once('.').map_or(table.name.as_str(), |(_, own)| own);
            self.run(&format!("ALTER TABLE {} RENAME TO {}", self.into, quoted(own, '"')))?;
        }
        self.run("COMMIT")
    }
}
