//! Read options, checked and made ready for use.

use encoding_rs::Encoding;

use super::schema::{self, Declared};
use crate::data::{Kind, Type, quoted_name};
use crate::error::{Error, Notes, Result};
use crate::format::{Format, ReadOptions};
use crate::resources::size_text;

pub(super) struct Settings {
    /// The input as a whole, for messages.
    pub name: String,
    pub options: ReadOptions,
    pub separator: Option<u8>,
    pub decimal_mark: Option<u8>,
    pub encoding: Option<&'static Encoding>,
    pub missing: Vec<Vec<u8>>,
    /// From `--types`, which overrides the schema.
    pub declared: Vec<Declared>,
    pub schema: Option<Vec<(String, Type)>>,
    /// The whole budget, which bounds the number of fields and a decompressor's window.
    pub memory: usize,
    pub notes: Notes,
}

impl Settings {
    pub fn new(name: String, options: &ReadOptions, memory: usize, notes: &Notes) -> Result<Settings> {
        check_spellings(options)?;
        let mut schema = options.schema.as_deref().map(schema::read_file).transpose()?;
        if let Some(fields) = &mut schema {
            // A schema that was printed with `--filename` lists that field, which no file holds.
            fields.retain(|(name, _)| Some(name) != options.filename.as_ref());
        }
        Ok(Settings {
            name,
            options: options.clone(),
            separator: options.sep.as_deref().map(crate::format::separator_byte).transpose()?,
            decimal_mark: options.decimal.as_deref().map(decimal_mark).transpose()?,
            encoding: options.encoding.as_deref().map(encoding).transpose()?,
            missing: options.missing.iter().map(|marker| marker.clone().into_bytes()).collect(),
            declared: options.types.as_deref().map(schema::declared_types).transpose()?.unwrap_or_default(),
            schema,
            memory,
            notes: notes.clone(),
        })
    }

    /// One of the given options that only a table has use for.
    pub fn table_option(&self) -> Option<&'static str> {
        let options = &self.options;
        let given = [
            (options.sep.is_some(), "--sep"),
            (options.no_header, "--no-header"),
            (!options.names.is_empty(), "--names"),
            (options.lists.is_some(), "--lists"),
            (options.true_text.is_some(), "--true"),
            (options.false_text.is_some(), "--false"),
            (options.decimal.is_some(), "--decimal"),
            (options.ragged, "--ragged"),
        ];
        given.into_iter().find(|(is_given, _)| *is_given).map(|(_, name)| name)
    }

    /// Refuses an option that is for another kind of input, and so would have no effect.
    pub fn refuse_foreign_options(&self, format: Option<Format>) -> Result<()> {
        let options = &self.options;
        let given = [
            (options.sheet.is_some() && format != Some(Format::Xlsx), "sheet= is for workbooks"),
            (options.record.is_some() && format != Some(Format::Xml), "record= is for XML"),
            (
                options.table.is_some() || options.query.is_some(),
                "table= and query= are for databases such as sqlite:FILE",
            ),
        ];
        let foreign = given.into_iter().find(|(is_foreign, _)| *is_foreign);
        foreign.map_or(Ok(()), |(_, purpose)| Err(Error::meta(format!("{purpose}, and {} is none", self.name))))
    }

    pub fn refuse_text_options(&self, format: Format) -> Result<()> {
        let options = &self.options;
        let given = [
            (options.schema.is_some(), "--schema"),
            (options.skip > 0, "--skip"),
            (!options.missing.is_empty(), "--missing"),
            (options.encoding.is_some(), "--encoding"),
        ];
        let option = self.table_option().or(given.into_iter().find(|(is_given, _)| *is_given).map(|(_, name)| name));
        option.map_or(Ok(()), |option| {
            Err(Error::meta(format!("{option} is for reading text, and {} is {format}", self.name)))
        })
    }

    /// Gives a source's columns their kinds, which `--types` overrides. If all have one, nothing is left to infer.
    pub fn declare<'a>(&mut self, columns: impl ExactSizeIterator<Item = (&'a String, Option<Kind>)>) {
        let count = columns.len();
        let typed = |(name, kind): (&String, Option<Kind>)| {
            Some((name.clone(), Type::Plain { kind: kind?, optional: true, tag: None }))
        };
        let known: Vec<(String, Type)> = columns.filter_map(typed).collect();
        if known.len() == count {
            self.schema = Some(known);
        } else {
            self.declared.splice(..0, known.into_iter().map(|(name, of)| Declared { path: vec![name], of }));
        }
    }

    /// Whether the options are such that no genomic format can be meant.
    pub fn describes_table(&self) -> bool {
        self.table_option().is_some() || self.schema.is_some()
    }

    /// The error for a name in `--types` that is not among `names`.
    pub fn undeclarable<'a>(&self, name: &str, names: impl IntoIterator<Item = &'a str>) -> Error {
        Error::meta(format!("--types names {}, which {} does not have", quoted_name(name), self.name))
            .suggesting(name, names)
    }

    /// The hint for something that a larger budget would allow.
    pub fn more_memory(&self) -> String {
        format!("raise --memory, which is {}", size_text(self.memory))
    }
}

fn check_spellings(options: &ReadOptions) -> Result<()> {
    let texts = [
        ("--lists", &options.lists),
        ("--true", &options.true_text),
        ("--false", &options.false_text),
        ("--filename", &options.filename),
    ];
    if let Some((name, _)) = texts.iter().find(|(_, text)| text.as_deref() == Some("")) {
        return Err(Error::meta(format!("{name} cannot be empty")));
    }
    if options.true_text.is_some() && options.true_text == options.false_text {
        return Err(Error::meta("--true and --false must differ"));
    }
    if options.lists.as_deref() == Some(",") && options.decimal.as_deref() == Some(",") {
        return Err(Error::meta("a comma cannot be both the separator of --lists and the mark of --decimal"));
    }
    let mut seen = std::collections::HashSet::new();
    match options.names.iter().find(|name| name.is_empty() || !seen.insert(*name)) {
        Some(name) if name.is_empty() => Err(Error::meta("--names has an empty name")),
        Some(name) => Err(Error::meta(format!("--names has {} twice", quoted_name(name)))),
        None => Ok(()),
    }
}

fn decimal_mark(text: &str) -> Result<u8> {
    match text.as_bytes() {
        &[mark @ (b'.' | b',')] => Ok(mark),
        _ => Err(Error::meta(format!("--decimal must be \".\" or \",\", not {text:?}"))),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    // Python's and R's users also write `latin-1` and `utf_8`.
    let spellings = [label.to_owned(), label.replace('_', "-"), label.replace(['-', '_'], "")];
    spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes())).ok_or_else(|| {
        Error::meta(format!("there is no encoding {label:?}"))
            .hint("the usual ones are ISO-8859-1, windows-1252, macintosh, UTF-16LE, Shift_JIS and GBK")
    })
}
