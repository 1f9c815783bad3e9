//! MongoDB. Rows are collected in a collection of their own, which is renamed or merged once the run has succeeded.

use std::path::Path;
use std::time::Duration;

use jiter::{Jiter, Peek};
use mongodb::bson::raw::CString;
use mongodb::bson::{Bson, Document, RawArrayBuf, RawBson, RawBsonRef, RawDocument, RawDocumentBuf, doc};
use mongodb::options::ClientOptions;
use mongodb::sync::{Client, Collection, Database};

use super::reading::{Selection, Value};
use super::writing::{Mode, Table, Writing, staging_name};
use super::{Driver, failure};
use crate::data::Frame;
use crate::error::{Error, Fault, Result, shown};
use crate::format::{RowSource, Zones, exact, write_json_values};
use crate::io::{Location, check_password, decoded};
use crate::resources::MIB;

pub(super) struct Mongo {
    name: String,
    /// Without the collection.
    url: String,
    database: String,
    collection: Option<String>,
}

impl Mongo {
    /// It may list several hosts, which a general parser of URLs refuses.
    pub fn at(url: &str) -> Result<Mongo> {
        check_password(url)?;
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let (scheme, rest) = address.split_once("://").unwrap_or_default();
        let (user, rest) =
            rest.rsplit_once('@').map_or((String::new(), rest), |(user, rest)| (format!("{user}@"), rest));
        let (hosts, path) = rest.split_once('/').filter(|(_, path)| !path.is_empty()).ok_or_else(|| {
            Error::meta("a MongoDB URL names no database").hint("write mongodb://host/database.collection")
        })?;
        let (database, collection) =
            path.split_once('.').map_or((path, None), |(database, name)| (database, Some(decoded(name))));
        let (name, url) =
            (format!("{scheme}://{hosts}/{path}"), format!("{scheme}://{user}{hosts}/{database}?{query}"));
        Ok(Mongo { name, url: url.trim_end_matches('?').to_owned(), database: decoded(database), collection })
    }

    fn connect(&self) -> Result<(Client, Database)> {
        let connect = || -> mongodb::error::Result<_> {
            let mut options = ClientOptions::parse(&self.url).run()?;
            if let Some(credential) = options.credential.as_mut().filter(|credential| credential.password.is_none()) {
                credential.password = std::env::var("MONGODB_PASSWORD").ok();
            }
            options.server_selection_timeout.get_or_insert(Duration::from_secs(10));
            let client = Client::with_options(options)?;
            let database = client.database(&self.database);
            database.run_command(doc! {"ping": 1}).run().map(|_| (client, database))
        };
        connect().map_err(|cause| failure("connect to", &self.name, &*cause.kind))
    }
}

fn exists(database: &Database, name: &str) -> mongodb::error::Result<bool> {
    Ok(!database.list_collection_names().filter(doc! {"name": name}).run()?.is_empty())
}

fn write_document(document: &RawDocument, out: &mut Vec<u8>) -> Result<(), Fault> {
    out.push(b'{');
    for (index, field) in document.iter().enumerate() {
        let (key, value) = field?;
        out.extend((index > 0).then_some(b','));
        Value::Text(key.as_str().as_bytes()).write(out)?;
        out.push(b':');
        write_value(value, out)?;
    }
    out.push(b'}');
    Ok(())
}

fn write_value(value: RawBsonRef, out: &mut Vec<u8>) -> Result<(), Fault> {
    let text;
    let plain = match value {
        RawBsonRef::Document(document) => return write_document(document, out),
        RawBsonRef::Array(items) => {
            out.push(b'[');
            for (index, item) in items.into_iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                write_value(item?, out)?;
            }
            out.push(b']');
            return Ok(());
        }
        RawBsonRef::Null | RawBsonRef::Undefined => Value::Null,
        RawBsonRef::Boolean(flag) => Value::Bool(flag),
        RawBsonRef::Int32(value) => Value::Int(value.into()),
        RawBsonRef::Int64(value) => Value::Int(value.into()),
        RawBsonRef::Double(value) => Value::Float(value),
        RawBsonRef::String(text) | RawBsonRef::Symbol(text) => Value::Text(text.as_bytes()),
        RawBsonRef::Binary(binary) => Value::Bytes(binary.bytes),
        RawBsonRef::Decimal128(value) => {
            text = value.to_string();
            let is_finite = text.ends_with(|last: char| last.is_ascii_digit());
            if is_finite { Value::Json(text.as_bytes()) } else { Value::Float(text.parse().unwrap_or(f64::NAN)) }
        }
        RawBsonRef::ObjectId(id) => {
            text = id.to_hex();
            Value::Text(text.as_bytes())
        }
        RawBsonRef::DateTime(moment) => {
            text = moment.try_to_rfc3339_string()?;
            Value::Text(text.as_bytes())
        }
        other => {
            text = Bson::try_from(other)?.into_relaxed_extjson().to_string();
            Value::Json(text.as_bytes())
        }
    };
    Ok(plain.write(out)?)
}

/// A query is a filter, or a list of an aggregation's stages, in extended JSON.
fn stages(query: &str) -> Result<Vec<Document>, Fault> {
    let stages = match Bson::try_from(serde_json::from_str::<serde_json::Value>(query)?)? {
        Bson::Array(stages) => stages,
        filter => vec![doc! {"$match": filter}.into()],
    };
    let reads = |stage: &Document| !stage.contains_key("$out") && !stage.contains_key("$merge");
    let stage = |stage: &Bson| {
        stage
            .as_document()
            .filter(|stage| reads(stage))
            .cloned()
            .ok_or("a stage is an object, and writes nothing".into())
    };
    stages.iter().map(stage).collect()
}

impl Driver for Mongo {
    fn name(&self) -> &str {
        &self.name
    }

    fn table(&self) -> Option<String> {
        self.collection.clone()
    }

    fn read(&self, Selection { table, query }: Selection) -> Result<RowSource> {
        let table = table.ok_or_else(|| Error::meta(format!("{} names no collection", self.name)))?;
        let stages = query
            .as_deref()
            .map(stages)
            .transpose()
            .map_err(|cause| Error::meta(format!("the query is not usable: {cause}")))?;
        let (database, name) = (self.connect()?.1, self.name.clone());
        // The server would give no rows, and no error.
        if !exists(&database, &table).map_err(|cause| failure("read", &name, &*cause.kind))? {
            return Err(Error::data(format!("cannot read {name}: there is no collection {table:?}")));
        }
        // A batch of up to 16 MB is held while the next comes in.
        let location = Location::produced(name.clone(), 36 * MIB, move |supply| {
            let unreadable = |cause: mongodb::error::Error| failure("read", &name, &*cause.kind);
            let collection = database.collection::<Document>(&table);
            let mut cursor = match stages {
                Some(stages) => collection.aggregate(stages).allow_disk_use(true).batch_size(5000).run(),
                None => collection.find(doc! {}).batch_size(5000).run(),
            }
            .map_err(unreadable)?;
            while cursor.advance().map_err(unreadable)? {
                write_document(cursor.current(), &mut supply.bytes).map_err(|cause| failure("read", &name, &*cause))?;
                supply.bytes.push(b'\n');
                supply.pass_on()?;
            }
            Ok(())
        });
        Ok(RowSource { location, columns: Vec::new() })
    }

    fn write(&self, table: &Table, _: &Path, _: Zones) -> Result<Box<dyn Writing>> {
        let (client, database) = self.connect()?;
        let load = Load { name: self.name.clone(), client, staging: database.collection(&staging_name()), database };
        load.is_appended(table)?;
        load.database.create_collection(load.staging.name()).run().map_err(|cause| load.unwritable(cause))?;
        Ok(Box::new(load))
    }
}

struct Load {
    name: String,
    client: Client,
    database: Database,
    staging: Collection<RawDocumentBuf>,
}

impl Load {
    fn unwritable(&self, cause: mongodb::error::Error) -> Error {
        failure("write", &self.name, &*cause.kind)
    }

    fn is_appended(&self, table: &Table) -> Result<bool> {
        table.is_appended(exists(&self.database, &table.name).map_err(|cause| self.unwritable(cause))?, &self.name)
    }
}

fn read_document(json: &mut Jiter) -> Result<RawDocumentBuf, Fault> {
    let (mut document, mut key) = (RawDocumentBuf::new(), json.next_object()?.map(CString::try_from));
    while let Some(name) = key.transpose()? {
        let peek = json.peek()?;
        document.append(name, read_value(json, peek)?);
        key = json.next_key()?.map(CString::try_from);
    }
    Ok(document)
}

fn read_value(json: &mut Jiter, peek: Peek) -> Result<RawBson, Fault> {
    Ok(match peek {
        Peek::Object => read_document(json)?.into(),
        Peek::Array => {
            let (mut items, mut next) = (RawArrayBuf::new(), json.known_array()?);
            while let Some(peek) = next {
                items.push(read_value(json, peek)?);
                next = json.array_step()?;
            }
            items.into()
        }
        Peek::Null => json.known_null().map(|()| RawBson::Null)?,
        Peek::True | Peek::False => json.known_bool(peek)?.into(),
        Peek::String => json.known_str()?.into(),
        _ => {
            let text = std::str::from_utf8(json.known_number_bytes(peek)?)?;
            let int = text.parse().ok().map(|value: i64| i32::try_from(value).map_or(value.into(), RawBson::from));
            let infinite = matches!(text, "1e999" | "-1e999").then(|| text.parse().ok()).flatten();
            let float = || infinite.or_else(|| exact::float(text.as_bytes())).map(RawBson::Double);
            let held = int.or_else(float).or_else(|| text.parse().ok().map(RawBson::Decimal128));
            held.ok_or_else(|| format!("no type holds {} exactly", shown(text.as_bytes())))?
        }
    })
}

impl Writing for Load {
    fn insert(&mut self, table: &Table, frame: &Frame) -> Result<()> {
        let rows = write_json_values(&table.shape, frame)?;
        let document = |(row, json): (usize, Option<&[u8]>)| {
            read_document(&mut Jiter::new(json.unwrap_or(b"{}")))
                .map_err(|cause| failure("write", &self.name, &*cause).in_row(row))
        };
        let documents = rows.iter().enumerate().map(document).collect::<Result<Vec<_>>>()?;
        self.staging.insert_many(documents).run().map(drop).map_err(|cause| self.unwritable(cause))
    }

    fn commit(self: Box<Self>, table: &Table) -> Result<()> {
        let unwritable = |cause| self.unwritable(cause);
        if !self.is_appended(table)? {
            let (from, to) = (self.staging.namespace().to_string(), format!("{}.{}", self.database.name(), table.name));
            let rename = doc! {"renameCollection": from, "to": to, "dropTarget": table.mode == Mode::Replace};
            return self.client.database("admin").run_command(rename).run().map(drop).map_err(unwritable);
        }
        // A merge is not undone when it fails, so the likely cause is looked for first.
        let lookup = doc! {"from": &table.name, "localField": "_id", "foreignField": "_id", "as": "known"};
        let clashes = [
            doc! {"$lookup": lookup},
            doc! {"$match": {"known": {"$ne": []}}},
            doc! {"$limit": 1},
            doc! {"$project": {"_id": 1}},
        ];
        if let Some(clash) = self.staging.aggregate(clashes).run().map_err(unwritable)?.next() {
            let clash = shown(clash.map_err(unwritable)?.to_string().as_bytes());
            return Err(Error::data(format!("cannot write {}: it has a document with {clash} already", self.name)));
        }
        self.staging
            .aggregate([doc! {"$merge": {"into": &table.name, "whenMatched": "fail"}}])
            .run()
            .map(drop)
            .map_err(unwritable)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        _ = self.staging.drop().run();
    }
}
