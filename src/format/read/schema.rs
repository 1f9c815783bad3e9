//! Declared types: `--types`, and schema files.
//!
//! A schema file is `{"version": 1, "fields": {…}}`. An entity is an object, a list is an array of its item's type, a
//! union is `["one of", …]`, and a plain type is a string as a pipeline spells it.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::data::time::{Moment, parse_date, parse_time};
use crate::data::{Kind, Type, quoted_name};
use crate::error::{Error, Result, shown};
use crate::lang::ast::{TypeExpr, TypeKind};
use crate::lang::{parse_declared_types, parse_type};

const VERSION: u64 = 1;
const UNION: &str = "one of";

/// One item of `--types`.
pub(super) struct Declared {
    pub path: Vec<String>,
    pub of: Type,
}

pub(crate) fn resolve_type(written: &TypeExpr) -> Result<Type> {
    let kind = match &written.kind {
        TypeKind::Text => Kind::Text,
        TypeKind::Int => Kind::Int,
        TypeKind::Float => Kind::Float,
        TypeKind::Bool => Kind::Bool,
        TypeKind::Date => Kind::Date,
        TypeKind::Time => Kind::Time,
        TypeKind::Datetime => Kind::Datetime,
        TypeKind::Bytes => Kind::Bytes,
        TypeKind::Enum(values) => Kind::Enum(values.as_slice().into()),
        TypeKind::Entity(fields) => {
            let fields = fields.iter().map(|(name, of)| Ok((name.text.clone(), resolve_type(of)?)));
            return fields.collect::<Result<_>>().map(Type::Entity);
        }
        TypeKind::List(item) => return Ok(Type::List(Box::new(resolve_type(item)?))),
        TypeKind::Union(members) => {
            let members = members.iter().map(resolve_type).collect::<Result<_>>()?;
            return union(members).map_err(|error| error.at(written.span));
        }
        TypeKind::Optional(inner) => {
            let mut inner = resolve_type(inner)?;
            make_optional(&mut inner);
            return Ok(inner);
        }
        TypeKind::Tagged(inner, name) => {
            let mut inner = resolve_type(inner)?;
            set_tag(&mut inner, &name.text).map_err(|error| error.at(written.span))?;
            return Ok(inner);
        }
    };
    Ok(kind.into())
}

/// Lists and unions may always be missing, so only plain values carry the mark.
fn make_optional(of: &mut Type) {
    match of {
        Type::Plain { optional, .. } => *optional = true,
        Type::Entity(fields) => fields.iter_mut().for_each(|(_, field)| make_optional(field)),
        Type::List(_) | Type::Union(_) => {}
    }
}

fn set_tag(of: &mut Type, name: &str) -> Result<()> {
    match of {
        Type::Plain { tag, .. } => *tag = Some(name.into()),
        Type::List(item) => set_tag(item, name)?,
        Type::Union(members) => members.iter_mut().try_for_each(|member| set_tag(member, name))?,
        Type::Entity(_) => return Err(Error::meta("an entity cannot be tagged").hint("tag one of its fields")),
    }
    Ok(())
}

fn union(written: Vec<Type>) -> Result<Type> {
    let mut members: Vec<Type> = Vec::new();
    for member in written.into_iter().flat_map(|of| if let Type::Union(inner) = of { inner } else { vec![of] }) {
        let is_rival = |known: &Type| {
            matches!((known, &member), (Type::Entity(_), Type::Entity(_)) | (Type::List(_), Type::List(_)))
        };
        if members.contains(&member) {
            continue;
        }
        if members.iter().any(is_rival) {
            return Err(Error::meta("a union holds at most one entity and one list").hint("merge the two into one"));
        }
        members.push(member);
    }
    Ok(if members.len() == 1 { members.remove(0) } else { Type::Union(members) })
}

/// The same error about text that is not the pipeline, and so without a span.
fn about(subject: &str, error: &Error) -> Error {
    error.hints().iter().fold(Error::meta(format!("{subject}: {}", error.message())), Error::hint)
}

pub(super) fn declared_types(text: &str) -> Result<Vec<Declared>> {
    let resolve = || {
        let mut seen = std::collections::HashSet::new();
        let mut declared = Vec::new();
        for (path, of) in parse_declared_types(text)? {
            let path: Vec<String> = path.names.into_iter().map(|name| name.text).collect();
            if !seen.insert(path.clone()) {
                return Err(Error::meta(format!("{} is declared twice", quoted_name(&path.join(".")))));
            }
            declared.push(Declared { path, of: resolve_type(&of)? });
        }
        Ok(declared)
    };
    resolve().map_err(|error| about("--types", &error))
}

/// The schema file for rows of type `row`, with a last line feed.
pub(crate) fn schema_json(row: &Type) -> String {
    let fields = if matches!(row, Type::Entity(_)) { to_json(row) } else { json!({ "value": to_json(row) }) };
    format!("{:#}\n", json!({ "version": VERSION, "fields": fields }))
}

fn to_json(of: &Type) -> Value {
    match of {
        Type::Plain { .. } => of.to_string().into(),
        Type::Entity(fields) => {
            fields.iter().map(|(name, of)| (name.clone(), to_json(of))).collect::<Map<_, _>>().into()
        }
        Type::List(item) => json!([to_json(item)]),
        Type::Union(members) => std::iter::once(UNION.into()).chain(members.iter().map(to_json)).collect(),
    }
}

pub(super) fn read_file(path: &Path) -> Result<Vec<(String, Type)>> {
    let subject = format!("the schema {}", path.display());
    let file = std::fs::File::open(path).map_err(|cause| Error::io(format!("cannot read {subject}"), &cause))?;
    let unusable = |problem: String| Error::meta(problem).hint("`gaul --check --to json` prints a schema file");
    let parse = || {
        let document: Value = serde_json::from_reader(std::io::BufReader::new(file))
            .map_err(|error| unusable(format!("it is not one JSON document: {error}")))?;
        match (document["version"].as_u64(), &document["fields"]) {
            (Some(VERSION), Value::Object(fields)) => fields_of(fields),
            (Some(version), _) if version > VERSION => {
                Err(Error::meta(format!("it has version {version}, and this gaul reads version {VERSION}"))
                    .hint("use a later gaul, or print the schema again with this one"))
            }
            _ => Err(unusable(format!("expected {{\"version\": {VERSION}, \"fields\": {{…}}}}"))),
        }
    };
    parse().map_err(|error| about(&subject, &error))
}

fn fields_of(fields: &Map<String, Value>) -> Result<Vec<(String, Type)>> {
    let field =
        |(name, of): (&String, _)| Ok((name.clone(), from_json(of).map_err(|error| error.within(quoted_name(name)))?));
    fields.iter().map(field).collect()
}

fn from_json(value: &Value) -> Result<Type> {
    match (value, value.as_array().map(Vec::as_slice)) {
        (Value::Object(fields), _) => fields_of(fields).map(Type::Entity),
        (Value::String(text), _) => {
            // A pipeline cannot spell `missing` or `json`, which only inference gives.
            let (word, marks) = text.split_at(text.find(['@', '?']).unwrap_or(text.len()));
            let Some(named) = Kind::named(word) else { return resolve_type(&parse_type(text)?) };
            let mut of = resolve_type(&parse_type(&format!("text{marks}"))?)?;
            if let Type::Plain { kind, .. } = &mut of {
                *kind = named;
            }
            Ok(of)
        }
        (_, Some([item])) => Ok(Type::List(Box::new(from_json(item)?))),
        (_, Some([first, members @ ..])) if first == UNION => {
            union(members.iter().map(from_json).collect::<Result<_>>()?)
        }
        _ => Err(Error::meta(format!("expected a type, found {}", shown(value.to_string().as_bytes())))),
    }
}

/// The hint that names the `--types` with which the field at `path` would be read as `of` from the start.
pub(super) fn types_hint(path: &[&str], of: &Type) -> String {
    fn spellable(of: &Type) -> Option<Type> {
        Some(match of {
            Type::Plain { kind: Kind::Json, .. } => return None,
            Type::Plain { kind: Kind::Unknown, .. } => Kind::Text.into(),
            Type::Plain { kind, .. } => kind.clone().into(),
            Type::List(item) => Type::List(Box::new(spellable(item)?)),
            Type::Union(members) => Type::Union(members.iter().map(spellable).collect::<Option<_>>()?),
            Type::Entity(fields) => Type::Entity(
                fields.iter().map(|(name, of)| Some((name.clone(), spellable(of)?))).collect::<Option<_>>()?,
            ),
        })
    }
    const LONGEST: usize = 200;
    let path: Vec<String> = path.iter().map(|name| quoted_name(name)).collect();
    let option = spellable(of).map(|of| format!("{}:{of}", path.join(".")).replace('\'', r"'\''"));
    match option.filter(|option| option.len() <= LONGEST) {
        Some(option) => format!("declare it with --types '{option}'"),
        None => "declare the fields with --schema, or read from a file".to_owned(),
    }
}

/// Whether `text` is a value of one of the kinds that JSON writes as strings.
pub(super) fn spells(kind: &Kind, text: &[u8]) -> bool {
    match kind {
        Kind::Text => true,
        Kind::Date => parse_date(text).is_some(),
        Kind::Time => parse_time(text).is_some(),
        Kind::Datetime => Moment::parse(text).is_some(),
        Kind::Enum(values) => values.iter().any(|value| value.as_bytes() == text),
        Kind::Bytes => {
            let digits = text.strip_suffix(b"==").or(text.strip_suffix(b"=")).unwrap_or(text);
            text.len().is_multiple_of(4)
                && digits.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte))
        }
        Kind::Unknown | Kind::Int | Kind::Float | Kind::Bool | Kind::Json => false,
    }
}
