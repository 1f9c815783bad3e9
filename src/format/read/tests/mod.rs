//! Tests through the dataset's own interface, with rows shown as JSON in which every value is its spelling.

mod json;
mod scans;
mod tables;

use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::{Binding, Dataset, ScanRequest};
use crate::data::{Frame, Shape, SlotSet, Slots};
use crate::error::{Error, Notes, Result};
use crate::format::ReadOptions;
use crate::io::Location;
use crate::resources::{MIB, Resources};

fn file(name: &str, content: impl AsRef<[u8]>) -> Location {
    Location::Memory { name: name.to_owned(), bytes: content.as_ref().into() }
}

/// A pipe that a thread fills. It can be opened while the reader that comes with it lives.
fn pipe(content: impl Into<Vec<u8>>) -> (Location, std::io::PipeReader) {
    let ((reader, mut writer), content) = (std::io::pipe().unwrap(), content.into());
    std::thread::spawn(move || writer.write_all(&content).ok());
    (Location::Path(format!("/dev/fd/{}", reader.as_raw_fd()).into()), reader)
}

fn options(change: impl FnOnce(&mut ReadOptions)) -> ReadOptions {
    let mut options = ReadOptions::default();
    change(&mut options);
    options
}

fn types(declared: &str) -> ReadOptions {
    options(|options| options.types = Some(declared.to_owned()))
}

struct Opened {
    dataset: Dataset,
    resources: Arc<Resources>,
    notes: Arc<Mutex<Vec<String>>>,
}

/// The rows of the tasks before the first that failed, each with its place.
#[derive(Default)]
struct Scanned {
    rows: Vec<String>,
    places: Vec<String>,
    error: Option<Error>,
}

#[derive(Clone, Copy, Default)]
struct Asked<'a> {
    checked: &'a [usize],
    keep: bool,
    resume: bool,
}

fn open(locations: Vec<Location>, options: &ReadOptions) -> Result<Opened> {
    open_on(3, locations, options)
}

fn open_on(threads: usize, locations: Vec<Location>, options: &ReadOptions) -> Result<Opened> {
    let resources = Arc::new(Resources::new(64 * MIB, threads, std::env::temp_dir(), 0, 0));
    let notes = Arc::new(Mutex::new(Vec::new()));
    let said = Arc::clone(&notes);
    let listener = Notes::new(Arc::new(move |note: &str| said.lock().push(note.to_owned())));
    Ok(Opened { dataset: Dataset::open(locations, options, &resources, &listener)?, resources, notes })
}

fn open_file(name: &str, content: impl AsRef<[u8]>) -> Opened {
    open(vec![file(name, content)], &ReadOptions::default()).unwrap()
}

/// The rows, on one line.
fn read_with(name: &str, content: impl AsRef<[u8]>, options: &ReadOptions) -> String {
    open(vec![file(name, content)], options).unwrap().rows().join(" ")
}

fn read(name: &str, content: impl AsRef<[u8]>) -> String {
    read_with(name, content, &ReadOptions::default())
}

fn failure_with(name: &str, content: impl AsRef<[u8]>, options: &ReadOptions) -> String {
    let error =
        open(vec![file(name, content)], options).map_or_else(Some, |opened| opened.scan(Asked::default()).error);
    error.expect("an error").to_string()
}

fn failure(name: &str, content: impl AsRef<[u8]>) -> String {
    failure_with(name, content, &ReadOptions::default())
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in {text:?}"));
}

impl Opened {
    fn bind(&self) -> Binding {
        self.dataset.bind(0, &mut Slots::default())
    }

    fn schema(&self) -> String {
        self.bind().shape.to_type().to_string()
    }

    fn notes(&self) -> String {
        self.notes.lock().join("\n")
    }

    fn scan(&self, Asked { checked, keep, resume }: Asked) -> Scanned {
        let binding = self.bind();
        let live: SlotSet = binding.shape.all_slots().into_iter().collect();
        let request = ScanRequest { portion: None, binding: &binding, live: &live, checked, keep, resume };
        let (scan, tasks) = (self.dataset.scan(request, &self.resources).unwrap(), Mutex::new(Vec::new()));
        self.resources.on_every_worker(|| std::iter::from_fn(|| scan.next()).for_each(|task| tasks.lock().push(task)));
        let (mut tasks, mut scanned) = (tasks.into_inner(), Scanned::default());
        tasks.sort_by_key(|(task, _)| *task);
        assert!(tasks.iter().map(|(task, _)| *task).eq(0..tasks.len() as u64));
        for (task, frame) in tasks {
            let Ok(frame) = frame else { return Scanned { error: frame.err(), ..scanned } };
            let rows = values(&binding.shape, &frame).into_iter().map(|row| row.unwrap_or(Map::new().into()));
            scanned.rows.extend(rows.map(|row| rendered(&row)));
            scanned.places.extend((0..frame.len()).map(|row| scan.place(task, frame.origin(row))));
        }
        scanned
    }

    fn rows(&self) -> Vec<String> {
        let Scanned { rows, error, .. } = self.scan(Asked::default());
        assert!(error.is_none(), "{error:?}");
        rows
    }
}

/// Without JSON's own quotes, and with `'` for a quote in a value.
fn rendered(row: &Value) -> String {
    row.to_string().replace("\\\"", "'").replace('"', "")
}

fn values(shape: &Shape, frame: &Frame) -> Vec<Option<Value>> {
    match shape {
        Shape::Leaf(leaf) => {
            let texts = frame.get(leaf.slot).texts();
            texts.iter().map(|text| Some(String::from_utf8_lossy(text?).into())).collect()
        }
        Shape::Entity(fields) => {
            let mut rows = vec![Map::new(); frame.len()];
            for (name, field) in fields {
                let present = rows.iter_mut().zip(values(field, frame)).filter_map(|(row, value)| Some((row, value?)));
                present.for_each(|(row, value)| drop(row.insert(name.clone(), value)));
            }
            rows.into_iter().map(|row| (!row.is_empty()).then(|| row.into())).collect()
        }
        Shape::List(slot, item) => {
            let list = frame.get(*slot).list();
            let items = values(item, &list.items);
            let of_row = |row| items[list.range(row)].iter().map(|item| item.clone().unwrap_or_default()).collect();
            (0..frame.len()).map(|row| (!list.range(row).is_empty()).then(|| of_row(row))).collect()
        }
        Shape::Union(members) => members.iter().fold(vec![None; frame.len()], |rows, member| {
            let either = |(known, new): (Option<Value>, Option<Value>)| {
                assert!(known.is_none() || new.is_none());
                known.or(new)
            };
            rows.into_iter().zip(values(member, frame)).map(either).collect()
        }),
    }
}
