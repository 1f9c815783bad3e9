//! The top of a table file, made into field names and a layout.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::super::{Settings, Start};
use super::dialect::{Dialect, Record, Splitter, line_end};
use super::layout::{Layout, decoded_line};
use super::sniff::{self, Top};
use crate::data::quoted_name;
use crate::error::{Error, Result, shown};
use crate::resources::most_columns;

const MOST_COLUMNS: usize = 1_000_000;

pub(super) struct Header {
    /// As the file has them, but each unique. Without a header, `c1`, `c2`…
    pub names: Vec<String>,
    pub layout: Layout,
    /// The bytes above the first row.
    pub length: usize,
    /// The guesses made, to be said if this header is used.
    pub notes: Vec<String>,
    /// The first line that was skipped though it is no plain comment, as a message shows it.
    pub title: Option<String>,
}

impl Header {
    pub fn of_lines(settings: &Arc<Settings>) -> Header {
        let splitter = Splitter { dialect: Dialect::Lines, width: 1, is_ragged: false };
        let settings = Arc::clone(settings);
        let layout = Layout { splitter, has_empty_end: false, header: Vec::new(), order: None, settings };
        Header { names: vec!["line".to_owned()], layout, length: 0, notes: Vec::new(), title: None }
    }

    pub fn read(window: &[u8], top: &Top, start: &Start, settings: &Arc<Settings>) -> Result<Header> {
        let Top { mut dialect, width, has_empty_end, .. } = *top;
        let most = MOST_COLUMNS.min(most_columns(settings.memory));
        if width > most {
            let error = Error::data(format!("{} has {width} columns, and the most that fit are {most}", start.name));
            return Err(error.hint(if width > MOST_COLUMNS {
                "check --sep".to_owned()
            } else {
                settings.more_memory()
            }));
        }
        let mut notes = Vec::new();
        let separator = match dialect {
            Dialect::Csv(b',') | Dialect::Tabs | Dialect::Lines => None,
            Dialect::Csv(separator) | Dialect::Padded(separator) => Some(shown(&[separator])),
            Dialect::Spaces => Some("runs of spaces".to_owned()),
        };
        if let (Some(separator), None) = (separator, settings.separator) {
            notes.push(format!("cells are separated by {separator} (--sep says otherwise)"));
        }
        let title = top.title.map(|title| shown(&window[title..line_end(window, title).0]));
        let (mut names, mut header) = (vec![String::new(); width], Vec::new());
        if let Some(at) = top.header {
            let mut record = Record::new(width);
            let split = |dialect, record: &mut Record| {
                Splitter { dialect, width: 0, is_ragged: false }.split(window, at, false, record)
            };
            let is_padded = |cell: &super::dialect::Cell| !cell.is_quoted && cell.of(window).starts_with(b" ");
            if let (Dialect::Csv(separator), None, Ok(_)) = (dialect, settings.separator, split(dialect, &mut record))
                && record.cells.len() > 1
                && record.cells[1..].iter().all(is_padded)
            {
                dialect = Dialect::Padded(separator);
                notes.push(
                    "the spaces after the separators are dropped, as the header has them too (--sep keeps them)"
                        .to_owned(),
                );
            }
            if split(dialect, &mut record).is_err() {
                let text = shown(&window[at..line_end(window, at).0]);
                return Err(Error::data(format!("{}: the header {text} has an unmatched quote", start.name)));
            }
            header = decoded_line(&record, window, dialect);
            names = written_names(&record, window, top, &mut notes);
        }
        if settings.separator.is_none() {
            notes.extend(doubt_about_separator(&names, dialect));
        }
        let (names, renamings) = unique(names, top.header.is_some());
        if top.header.is_some() && settings.options.names.is_empty() {
            notes.extend(renamings);
        }
        let splitter = Splitter { dialect, width, is_ragged: settings.options.ragged };
        let layout = Layout { splitter, has_empty_end, header, order: None, settings: Arc::clone(settings) };
        Ok(Header { names, layout, length: top.body, notes, title })
    }

    /// Lines this file's columns up with `names`, if it has just those.
    pub fn arrange(&mut self, names: &[String]) -> bool {
        if self.names == names {
            return true;
        }
        let places: HashMap<&String, usize> = self.names.iter().zip(0..).collect();
        self.layout.order = names.iter().map(|name| places.get(name).copied()).collect();
        self.layout.order.is_some() && self.names.len() == names.len()
    }

    /// The error for a file that does not have just `names`.
    pub fn mismatch(&self, names: &[String], file: &str) -> Error {
        let only_in = |these: &[String], those: &[String]| {
            let those: HashSet<&String> = those.iter().collect();
            let extra = these.iter().filter(|name| !those.contains(name));
            let mut listed: Vec<String> = extra.take(6).map(|name| quoted_name(name)).collect();
            listed.iter_mut().skip(5).for_each(|name| *name = "…".to_owned());
            (!listed.is_empty()).then(|| listed.join(", "))
        };
        let lacks = only_in(names, &self.names).map(|names| format!("lacks {names}"));
        let adds = only_in(&self.names, names).map(|names| format!("adds {names}"));
        let difference = lacks.into_iter().chain(adds).collect::<Vec<_>>().join(" and ");
        Error::data(format!("{file} does not have the fields of the files before it: it {difference}"))
            .hint("read them separately and combine them with `union`")
    }
}

/// The note for a header that suggests another separator than the one in use.
fn doubt_about_separator(names: &[String], dialect: Dialect) -> Option<String> {
    let ([only], Dialect::Tabs) = (names, dialect) else { return None };
    let other = only.chars().find(|letter| [',', ';', '|'].contains(letter))?;
    Some(format!("the header has no tab, so there is one column; --sep '{other}' splits it"))
}

fn written_names(record: &Record, window: &[u8], top: &Top, notes: &mut Vec<String>) -> Vec<String> {
    let mut names = Vec::with_capacity(top.width);
    if top.is_short && !top.has_empty_end {
        names.push(String::new());
    }
    let mut is_all_utf8 = true;
    for cell in &record.cells {
        let mut name = Vec::new();
        cell.append_to(window, &mut name);
        names.push(String::from_utf8(name).unwrap_or_else(|error| {
            is_all_utf8 = false;
            encoding_rs::mem::decode_latin1(error.as_bytes()).into_owned()
        }));
    }
    if !is_all_utf8 {
        notes.push("the header is not UTF-8, and its names are read as ISO-8859-1 (see --encoding)".to_owned());
    }
    if record.cells.iter().all(|cell| sniff::is_number(cell.of(window))) {
        notes.push("the header is all numbers; if it is a row of data, give --no-header".to_owned());
    } else if top.is_like_a_row {
        notes.push("the header has numbers as the rows do; if it is a row of data, give --no-header".to_owned());
    }
    names
}

/// Makes up a name for each column that has none, or has an earlier column's, and gives the notes that say so.
fn unique(mut names: Vec<String>, has_header: bool) -> (Vec<String>, Vec<String>) {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut last_suffix: HashMap<String, usize> = HashMap::new();
    let (mut unnamed, mut repeated) = (Vec::new(), Vec::new());
    for (index, name) in names.iter_mut().enumerate() {
        let is_unnamed = name.is_empty();
        if is_unnamed {
            *name = if index == 0 && has_header { "row".to_owned() } else { format!("c{}", index + 1) };
            unnamed.push(index);
        }
        let is_free = if is_unnamed { taken.insert(name.clone()) } else { !last_suffix.contains_key(name) };
        if is_free {
            last_suffix.insert(name.clone(), 1);
            continue;
        }
        let mut suffix = last_suffix.get(name).map_or(2, |last| last + 1);
        while !taken.insert(format!("{name}_{suffix}")) {
            suffix += 1;
        }
        if !is_unnamed {
            last_suffix.insert(name.clone(), suffix);
            repeated.push(index);
        }
        *name = format!("{name}_{suffix}");
    }
    let mut notes = Vec::new();
    for (indexes, reason) in [(unnamed, "has no name for it"), (repeated, "repeats its name")] {
        let Some(&first) = indexes.first() else { continue };
        let more = if indexes.len() > 1 { format!(", and {} more likewise", indexes.len() - 1) } else { String::new() };
        notes.push(format!(
            "named column {} `{}`, since the header {reason}{more}",
            first + 1,
            names[first].escape_debug()
        ));
    }
    (names, notes)
}
