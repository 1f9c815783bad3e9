//! A pipeline that is built in Rust: its sources, its outputs, and the ways to run it.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::SpooledData;

use super::records::Json;
use super::text::{Part, Stage, Written, code, expr, file, literal, name, names, quoted, word};
use super::{Options, Report, Rows, Schema, Script};
use crate::error::{Error, Result};
use crate::format::{Format, ReadOptions, WriteOptions};
use crate::io::Location;
use crate::resources::{Grant, MIB};

/// A source and the steps that follow it. Nothing is read until it is checked or run.
///
/// Expressions, selections and keys are written in gaul's language. Paths, separators and new names are plain values,
/// and any other value goes in by [`param`](Self::param). An argument that the step can do without may be empty.
///
/// No method that adds a step fails. A mistake comes back from [`check`](Self::check), [`run`](Self::run) or
/// [`rows`](Self::rows), and its [`span`](Error::span) is a range of the script that the pipeline displays as.
///
/// Where a pipeline and its clones are used several times in one run, the wide steps that they share run once.
#[derive(Clone)]
#[must_use = "a pipeline does nothing until it is run"]
pub struct Pipeline {
    /// The first is the source.
    pub(super) stages: Vec<Stage>,
    pub(super) parameters: BTreeMap<String, String>,
    /// Statements that define tags and functions, in order.
    pub(super) definitions: Vec<Stage>,
}

/// # Sources, values and outputs
impl Pipeline {
    pub(super) fn starting(source: impl Into<Stage>) -> Self {
        Pipeline { stages: vec![source.into()], parameters: BTreeMap::new(), definitions: Vec::new() }
    }

    pub(super) fn then(mut self, step: impl Into<Stage>) -> Self {
        self.stages.push(step.into());
        self
    }

    /// The rows of a file, or of the files that match a glob.
    pub fn read(path: impl AsRef<Path>) -> Self {
        Self::read_with(path, ReadOptions::default())
    }

    /// [`read`](Self::read) with options.
    pub fn read_with(path: impl AsRef<Path>, options: ReadOptions) -> Self {
        Self::starting([vec![word("read"), file(path.as_ref())], read_options(options)].concat())
    }

    /// The rows of [`Options::files`], or of standard input.
    pub fn input() -> Self {
        Self::starting([word("input")])
    }

    /// A row for each struct or map. Their types are found as those of JSONL are.
    ///
    /// This takes all of `rows` now. Beyond a megabyte they go to an unnamed file in the default temporary folder.
    pub fn from_rows<T: Serialize>(rows: impl IntoIterator<Item = T>) -> Self {
        Self::from_rows_typed(rows, "")
    }

    /// [`from_rows`](Self::from_rows) with declared types, such as `"born:date,age:int"`.
    ///
    /// A declared field exists even if no row has it, or there are no rows.
    pub fn from_rows_typed<T: Serialize>(rows: impl IntoIterator<Item = T>, types: &str) -> Self {
        let types = (!types.is_empty()).then(|| types.to_owned());
        let options = ReadOptions { from: Some(Format::Jsonl), types, ..ReadOptions::default() };
        let rows = stored(rows).map(Arc::new).map_or_else(Part::Mistake, Part::Rows);
        Self::starting([vec![rows], read_options(options)].concat())
    }

    /// Gives `$name` a value, which is never taken for code. It types like a table cell.
    ///
    /// It holds for the whole run, in place of any in [`Options::parameters`].
    pub fn param(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.parameters.insert(name.to_owned(), value.to_string());
        self
    }

    /// Lets values tagged `tag` meet those tagged `parent`, in the whole run.
    pub fn tag_is(mut self, tag: &str, parent: &str) -> Self {
        self.definitions.push([word("tag"), name(tag), word("is"), name(parent)].into());
        self
    }

    /// Defines a function for the whole run: `.function("half", &["x"], "x / 2")`.
    pub fn function(mut self, called: &str, parameters: &[&str], body: &str) -> Self {
        self.definitions.push([word("fn"), name(called), word("("), names(parameters), word(") ="), expr(body)].into());
        self
    }

    /// Names the rows so far, as `let` does. The name is their alias in a join.
    pub fn named(self, name: &str) -> Self {
        self.then([Part::Name(name.to_owned())])
    }

    /// Any one step, written in the language.
    pub fn step(self, step: &str) -> Self {
        self.then([code(step)])
    }

    /// Ends the pipeline in a file, whose format and compression follow its name.
    pub fn write(self, path: impl AsRef<Path>) -> Self {
        self.write_with(path, WriteOptions::default())
    }

    /// [`write`](Self::write) with options.
    pub fn write_with(self, path: impl AsRef<Path>, options: WriteOptions) -> Self {
        self.then([vec![word("write"), file(path.as_ref())], write_options(options)].concat())
    }

    /// Ends the pipeline in a file for each value. `template` is the inside of an f-string: `out/{chrom}.tsv.gz`.
    pub fn write_each(self, template: &str, options: WriteOptions) -> Self {
        self.then([vec![word("write"), expr(&format!("f{}", quoted(template)))], write_options(options)].concat())
    }

    /// Writes the rows to a file, and passes them on.
    pub fn tee(self, path: impl AsRef<Path>) -> Self {
        self.tee_with(path, WriteOptions::default())
    }

    /// [`tee`](Self::tee) with options.
    pub fn tee_with(self, path: impl AsRef<Path>, options: WriteOptions) -> Self {
        self.then([vec![word("tee"), file(path.as_ref())], write_options(options)].concat())
    }
}

/// # Running
impl Pipeline {
    fn script(&self) -> Result<Script> {
        Script::from_pipelines([self.clone()])
    }

    /// See [`Script::run`]. Unless the pipeline ends in `write`, it goes to [`Options::output`] or standard output.
    pub fn run(&self, options: &Options) -> Result<Report> {
        self.script()?.run(options)
    }

    /// See [`Script::check`].
    pub fn check(&self, options: &Options) -> Result<Option<Schema>> {
        self.script()?.check(options)
    }

    /// See [`Script::explain`].
    pub fn explain(&self, options: &Options) -> Result<Option<String>> {
        self.script()?.explain(options)
    }

    /// See [`Script::rows`].
    pub fn rows<T: DeserializeOwned + Send + 'static>(&self, options: &Options) -> Result<Rows<T>> {
        self.script()?.rows(options)
    }

    /// See [`Script::collect`].
    pub fn collect<T: DeserializeOwned + Send + 'static>(&self, options: &Options) -> Result<Vec<T>> {
        self.script()?.collect(options)
    }

    /// See [`Script::run_to_bytes`].
    pub fn run_to_bytes(&self, options: &Options) -> Result<Vec<u8>> {
        self.script()?.run_to_bytes(options)
    }

    /// See [`Script::run_to_string`].
    pub fn run_to_string(&self, options: &Options) -> Result<String> {
        self.script()?.run_to_string(options)
    }
}

/// The pipeline as a script. The command line can run it unless it has closures or rows of the program's own.
impl fmt::Display for Pipeline {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&Written::new(std::slice::from_ref(self)).text)
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Pipeline").field(&crate::secrets::without_passwords(&self.to_string())).finish()
    }
}

fn stored<T: Serialize>(rows: impl IntoIterator<Item = T>) -> Result<Location> {
    let (name, folder) = ("the program's rows".to_owned(), Grant::detect().tmp.value);
    let failed = |cause| Error::io(format_args!("cannot write a temporary file in {}", folder.display()), &cause);
    let (mut out, mut json) = (BufWriter::new(tempfile::spooled_tempfile_in(MIB, &folder)), Json::default());
    for (row, number) in rows.into_iter().zip(1u64..) {
        let line = json.line(&row).map_err(|error| error.within(format_args!("{name}, line {number}")))?;
        out.write_all(line).map_err(failed)?;
    }
    out.rewind().map_err(failed)?;
    Ok(match out.into_parts().0.into_inner() {
        SpooledData::InMemory(bytes) => Location::Memory { name, bytes: bytes.into_inner().into() },
        SpooledData::OnDisk(file) => Location::Unnamed { name, file: Arc::new(file) },
    })
}

fn settings<const COUNT: usize>(values: [(&str, Option<Part>); COUNT]) -> Vec<Part> {
    let setting = |(name, value): (&str, Option<Part>)| match value? {
        Part::Word(value) => Some(word(format!("{name}={value}"))),
        mistake => Some(mistake),
    };
    values.into_iter().filter_map(setting).collect()
}

fn text(value: Option<impl ToString>) -> Option<Part> {
    value.map(|value| literal(&value.to_string()))
}

fn read_options(options: ReadOptions) -> Vec<Part> {
    let list = |values: Vec<String>| (!values.is_empty()).then(|| word(serde_json::Value::from(values).to_string()));
    // Every field is named, so that a new one cannot be forgotten here.
    let ReadOptions {
        from,
        types,
        schema,
        sep,
        no_header,
        names,
        skip,
        missing,
        lists,
        true_text,
        false_text,
        decimal,
        encoding,
        ragged,
        filename,
        sheet,
        record,
        table,
        query,
    } = options;
    settings([
        ("from", text(from)),
        ("types", text(types)),
        ("schema", schema.as_deref().map(file)),
        ("sep", text(sep)),
        ("header", no_header.then(|| word("false"))),
        ("names", list(names)),
        ("skip", (skip > 0).then(|| word(skip.to_string()))),
        ("missing", list(missing)),
        ("lists", text(lists)),
        ("true", text(true_text)),
        ("false", text(false_text)),
        ("decimal", text(decimal)),
        ("encoding", text(encoding)),
        ("ragged", ragged.then(|| word("true"))),
        ("filename", text(filename)),
        ("sheet", text(sheet)),
        ("record", text(record)),
        ("table", text(table)),
        ("query", text(query)),
    ])
}

fn write_options(WriteOptions { to, header, sep, missing, table, mode }: WriteOptions) -> Vec<Part> {
    let header = header.map(|header| word(header.to_string()));
    settings([
        ("to", text(to)),
        ("header", header),
        ("sep", text(sep)),
        ("missing", text(missing)),
        ("table", text(table)),
        ("mode", text(mode)),
    ])
}
