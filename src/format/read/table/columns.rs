//! A table's columns: their names, and their declared or inferred types.

use std::collections::HashMap;
use std::sync::Arc;

use super::super::Settings;
use super::evidence::Evidence;
use crate::data::{Kind, Range, Table, Type, quoted_name};
use crate::error::{Error, Result};

#[derive(Clone)]
pub(super) struct Column {
    pub name: Arc<str>,
    pub declared: Option<Arc<Declaration>>,
    /// It does not decide a declared type.
    pub evidence: Evidence,
    /// The first cell that was no number.
    pub non_number: Option<Arc<[u8]>>,
}

pub(super) struct Declaration {
    pub kind: Kind,
    pub optional: bool,
    pub tag: Option<Arc<str>>,
    pub is_list: bool,
}

impl Column {
    pub fn kind(&self) -> Kind {
        self.declared.as_ref().map_or_else(|| self.evidence.kind(), |declared| declared.kind.clone())
    }

    pub fn is_list(&self) -> bool {
        self.declared.as_ref().map_or(self.evidence.is_list(), |declared| declared.is_list)
    }

    pub fn to_type(&self) -> Type {
        if self.is_list() { Type::List(Box::new(self.kind().into())) } else { self.kind().into() }
    }
}

/// The cells at one place in each row. An empty one is an empty range.
#[inline]
pub(in crate::format::read) fn cells(table: &Table, place: usize) -> impl Iterator<Item = Range> + Clone {
    let starts = table.starts.get(place..).unwrap_or_default();
    starts.array_windows().step_by(table.width).map(|&[start, next]| Range { start, end: next - 1 })
}

/// The columns of a table whose header has `written` names, or that is empty and has no header at all.
pub(super) fn columns(written: Option<&[String]>, is_all_text: bool, settings: &Settings) -> Result<Vec<Column>> {
    let options = &settings.options;
    let mut schema = Vec::new();
    settings.schema.iter().for_each(|fields| flatten("", fields, &mut schema));
    let (given, source): (Vec<&String>, _) = if !options.names.is_empty() {
        (options.names.iter().collect(), "--names")
    } else if settings.schema.is_some() && (options.no_header || written.is_none()) {
        (schema.iter().map(|(name, _)| name).collect(), "the schema")
    } else {
        (written.unwrap_or_default().iter().collect(), "")
    };
    if let Some(written) = written.filter(|written| written.len() != given.len()) {
        let (name, columns, names) = (&settings.name, written.len(), given.len());
        return Err(Error::meta(format!("{name} has {columns} columns, and {source} names {names}")));
    }
    let column = |name: &&String| Column {
        name: name.as_str().into(),
        declared: None,
        evidence: if is_all_text || is_chromosome(name) { Evidence::TEXT } else { Evidence::default() },
        non_number: None,
    };
    let mut columns: Vec<Column> = given.iter().map(column).collect();
    // `#chr` answers to `chr`, unless another column is called that.
    let unhashed = given.first().and_then(|name| name.strip_prefix('#')).map(|name| (name, 0));
    let places: HashMap<&str, usize> =
        unhashed.into_iter().chain(given.iter().map(|name| name.as_str()).zip(0..)).collect();
    for (name, of) in &schema {
        let Some(&place) = places.get(name.as_str()) else {
            let message = format!("the schema has the field {}, which {} lacks", quoted_name(name), settings.name);
            return Err(Error::meta(message).suggesting(name, places.keys().copied()));
        };
        columns[place].declared = Some(declaration(name, of)?);
    }
    for declared in &settings.declared {
        let name = declared.path.join(".");
        match places.get(name.as_str()) {
            Some(&place) => columns[place].declared = Some(declaration(&name, &declared.of)?),
            None if written.is_none() => {}
            None => return Err(settings.undeclarable(&name, given.iter().map(|name| name.as_str()))),
        }
    }
    if let Some(column) = columns.iter().find(|column| settings.schema.is_some() && column.declared.is_none()) {
        let message = format!("{} has the field {}, which the schema lacks", settings.name, quoted_name(&column.name));
        return Err(Error::meta(message).hint("add it to the schema, or declare it with --types"));
    }
    Ok(columns)
}

/// Entities are written to a table as `a.b` columns.
fn flatten<'a>(prefix: &str, fields: &'a [(String, Type)], flat: &mut Vec<(String, &'a Type)>) {
    for (name, of) in fields {
        match of {
            Type::Entity(inner) => flatten(&format!("{prefix}{name}."), inner, flat),
            _ => flat.push((format!("{prefix}{name}"), of)),
        }
    }
}

fn declaration(name: &str, of: &Type) -> Result<Arc<Declaration>> {
    let (plain, is_list) = if let Type::List(item) = of { (&**item, true) } else { (of, false) };
    let Type::Plain { kind, optional, tag } = plain.clone() else {
        return Err(Error::meta(format!("the table column {} cannot be declared {of}", quoted_name(name)))
            .hint("a cell holds a plain value or a list of them; read JSON in a cell with `parse_json`"));
    };
    Ok(Arc::new(Declaration { kind, optional, tag, is_list }))
}

/// Such a column is text even where it holds only numbers, so that the files of all chromosomes agree.
pub(in crate::format::read) fn is_chromosome(name: &str) -> bool {
    let name = name.trim_start_matches(['#', ' ']).to_ascii_lowercase();
    matches!(name.as_str(), "chr" | "chrom" | "chromosome" | "contig") || name.ends_with("_chr")
}
