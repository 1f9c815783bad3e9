//! The one error type, and the notes that a run says along the way.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use crate::secrets::without_passwords;

/// A result whose error is gaul's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A byte range of the pipeline's text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Span {
    /// The first byte.
    pub start: usize,
    /// One past the last byte.
    pub end: usize,
}

impl Span {
    /// The span from the start of this one to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }
}

/// What went wrong, in the terms of the exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option or the pipeline is wrong. No output was touched.
    Meta,
    /// The input holds something that the pipeline cannot take.
    Data,
    /// Reading or writing failed.
    Io,
}

/// Why a task stops though nothing is wrong. The engine handles these, and callers never see one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Signal {
    /// An earlier task has ended the pass.
    Cancelled,
    /// The input contradicts the types that the plan was made for. The message says where.
    Contradiction,
    /// Whoever read the output has closed it.
    ClosedPipe,
    /// `--check` has reached a step whose keys come from the data.
    Undiscovered,
    /// A meta error that a JSON key beyond the sample would resolve.
    UnknownField,
    /// A meta error about two types that cannot meet, which a value beyond the sample could widen.
    Incomparable,
    /// A data error that would not be one if the column had been inferred as text.
    NoNumber,
    /// A batch would grow past its share of memory.
    TooLarge,
    /// `head` has all the rows that it wants.
    Enough,
    /// The types of an input or an output have changed, so the plan must be made again.
    Replan,
    /// The plan must first be run without its writes, to learn the types of all that it reads.
    Rehearse,
    /// Stored work cannot be read back, which need not fail the run if it came from a checkpoint.
    Damaged,
    /// A portion of a file does not end with a record.
    NoSeam,
    /// A task on Spark has done its part of the plan.
    Shipped,
}

/// An error with its place in the pipeline, if it has one, and what to try.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    span: Option<Span>,
    hints: Vec<String>,
    /// The row of the current batch, until the pass turns it into a file and a line.
    row: Option<usize>,
    signal: Option<Signal>,
}

impl Error {
    fn new(kind: ErrorKind, message: String) -> Self {
        let message = without_passwords(&message).into_owned();
        Error(Box::new(Details { kind, message, span: None, hints: Vec::new(), row: None, signal: None }))
    }

    /// A fault in an option or in the pipeline.
    pub fn meta(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Meta, message.into())
    }

    /// A fault in the input.
    pub fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message.into())
    }

    /// A failed read or write; `action` reads like "cannot read a.tsv".
    pub fn io(action: impl fmt::Display, cause: &std::io::Error) -> Self {
        let error = Self::new(ErrorKind::Io, format!("{action}: {cause}"));
        match cause.raw_os_error() {
            Some(libc::EFBIG) => error.hint("check `ulimit -f`"),
            Some(libc::EMFILE) => error.hint("raise `ulimit -n`"),
            _ => error,
        }
    }

    /// A failure at a server; `action` reads like "cannot read a.tsv".
    pub(crate) fn remote(action: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, format!("{action}: {}", relayed(cause)))
    }

    pub(crate) fn signalling(signal: Signal, message: impl Into<String>) -> Self {
        Self::data(message).with_signal(signal)
    }

    pub(crate) fn cancelled() -> Self {
        Self::signalling(Signal::Cancelled, "the run was stopped")
    }

    pub(crate) fn unknown_field(self) -> Self {
        self.with_signal(Signal::UnknownField)
    }

    pub(crate) fn with_signal(mut self, signal: Signal) -> Self {
        self.0.signal = Some(signal);
        self
    }

    /// For an error in something that the meta phase has computed.
    pub(crate) fn into_meta(mut self) -> Self {
        self.0.kind = ErrorKind::Meta;
        self
    }

    /// Points at `span`, unless a closer place is already set.
    pub(crate) fn at(mut self, span: Span) -> Self {
        self.0.span = self.0.span.or((span != Span::default()).then_some(span));
        self
    }

    /// For an error in a text that starts at `offset` of the script.
    pub(crate) fn shifted(mut self, offset: usize) -> Self {
        self.0.span = self.0.span.map(|span| Span { start: span.start + offset, end: span.end + offset });
        self
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hints.push(without_passwords(&hint.into()).into_owned());
        self
    }

    pub(crate) fn without_hints(mut self) -> Self {
        self.0.hints.clear();
        self
    }

    /// Adds "did you mean" for those of `names` that are closest to `wanted`, if they are close.
    pub(crate) fn suggesting<'a>(self, wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Self {
        let wanted = wanted.to_lowercase();
        let most = if wanted.is_empty() { 0 } else { (wanted.chars().count() / 3).max(1) };
        let distance = |name: &str| strsim::osa_distance(&wanted, &name.to_lowercase());
        let mut near: Vec<(usize, &str)> =
            names.into_iter().map(|name| (distance(name), name)).filter(|&(distance, _)| distance <= most).collect();
        let least = near.iter().map(|&(distance, _)| distance).min();
        let mut seen = HashSet::new();
        near.retain(|&(distance, name)| Some(distance) == least && seen.insert(name));
        let near: Vec<String> = near.iter().take(3).map(|(_, name)| format!("`{}`", name.escape_debug())).collect();
        if near.is_empty() { self } else { self.hint(format!("did you mean {}?", near.join(" or "))) }
    }

    pub(crate) fn in_row(mut self, row: usize) -> Self {
        self.0.row = Some(row);
        self
    }

    /// Renumbers the row as the error leaves a nested or a filtered batch.
    pub(crate) fn map_row(mut self, outer: impl FnOnce(usize) -> usize) -> Self {
        self.0.row = self.0.row.map(outer);
        self
    }

    pub(crate) fn row(&self) -> Option<usize> {
        self.0.row
    }

    /// Puts `place` ahead of the message, and so settles the row.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{}: {}", without_passwords(&place.to_string()), self.0.message);
        self.0.row = None;
        self
    }

    pub(crate) fn signal(&self) -> Option<Signal> {
        self.0.signal
    }

    /// Which phase or resource failed.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, in one line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The place in the pipeline's text.
    pub fn span(&self) -> Option<Span> {
        self.0.span
    }

    /// What to try.
    pub fn hints(&self) -> &[String] {
        &self.0.hints
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.message)?;
        self.0.hints.iter().try_for_each(|hint| write!(out, "; {hint}"))
    }
}

impl std::error::Error for Error {}

/// A value from the data as a message shows it: quoted, cut short, and with no control character left live.
pub(crate) fn shown(value: &[u8]) -> String {
    const MOST_BYTES: usize = 80;
    let more = if value.len() > MOST_BYTES { "…" } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&value[..value.len().min(MOST_BYTES)]))
}

/// What goes wrong in a library, before it is put in gaul's words.
pub(crate) type Fault = Box<dyn std::error::Error + Send + Sync>;

/// A library's or a server's words, which may quote the data: on one line, cut short, and with no control character.
pub(crate) fn relayed(cause: impl fmt::Display) -> String {
    const MOST_LETTERS: usize = 600;
    let harmless = |letter: char| if letter.is_control() { ' ' } else { letter };
    without_passwords(&cause.to_string()).chars().take(MOST_LETTERS).map(harmless).collect()
}

pub(crate) type Listener = dyn Fn(&str) + Send + Sync;

/// Says each note once, also when a run starts over.
#[derive(Clone)]
pub(crate) struct Notes {
    said: Arc<Mutex<HashSet<String>>>,
    listener: Arc<Listener>,
}

impl Notes {
    pub fn new(listener: Arc<Listener>) -> Self {
        Notes { said: Arc::default(), listener }
    }

    pub fn unheard() -> Self {
        Notes::new(Arc::new(|_| {}))
    }

    pub fn say(&self, note: impl Into<String>) {
        let note = without_passwords(&note.into()).into_owned();
        if self.said.lock().unwrap_or_else(PoisonError::into_inner).insert(note.clone()) {
            (self.listener)(&note);
        }
    }
}
