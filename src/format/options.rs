//! The formats by name, and the options of reading and writing.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::error::{Error, Result};

/// A file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// Tab-separated values.
    Tsv,
    /// Comma-separated values, or any other separator with RFC 4180's quoting.
    Csv,
    /// One JSON document: an array for a stream, an object for a single entity.
    Json,
    /// One JSON value on each line.
    Jsonl,
    /// Plain text, with each line in the field `line`.
    Lines,
    /// Variants, in the Variant Call Format.
    Vcf,
    /// Regions, in the Browser Extensible Data format.
    Bed,
    /// Features, in the General Feature Format, version 3.
    Gff,
    /// Features, in the Gene Transfer Format.
    Gtf,
    /// Apache Parquet.
    Parquet,
    /// Apache Avro's container files.
    Avro,
    /// Apache Arrow's IPC files, and on input its streams too.
    Arrow,
    /// An Excel workbook. Input only.
    Xlsx,
    /// XML, of which some elements are the rows. Input only.
    Xml,
    /// Aligned columns for people to read. Output only.
    Table,
}

/// Each format's name, then the other file extensions that mean it.
const NAMES: &[(Format, &str, &[&str])] = &[
    (Format::Tsv, "tsv", &["tab"]),
    (Format::Csv, "csv", &[]),
    (Format::Json, "json", &[]),
    (Format::Jsonl, "jsonl", &["ndjson"]),
    (Format::Lines, "lines", &[]),
    (Format::Vcf, "vcf", &["gvcf"]),
    (Format::Bed, "bed", &[]),
    (Format::Gff, "gff", &["gff3"]),
    (Format::Gtf, "gtf", &[]),
    (Format::Parquet, "parquet", &["pq"]),
    (Format::Avro, "avro", &[]),
    (Format::Arrow, "arrow", &["feather", "ipc"]),
    (Format::Xlsx, "xlsx", &["xlsm"]),
    (Format::Xml, "xml", &[]),
    (Format::Table, "table", &[]),
];

impl Format {
    pub(crate) fn from_extension(extension: &str) -> Option<Format> {
        let extension = extension.to_ascii_lowercase();
        let known = NAMES.iter().find(|(_, name, others)| *name == extension || others.contains(&extension.as_str()));
        known.map(|(format, ..)| *format).filter(|format| !matches!(format, Format::Lines | Format::Table))
    }

    /// Refuses a file name that promises a format which gaul does not write, so that none holds another than it says.
    pub(crate) fn refuse_unsupported(extension: &str) -> Result<()> {
        let hint = match extension.to_ascii_lowercase().as_str() {
            "xls" | "bam" | "bcf" | "zip" | "arrows" => "name another format with --to",
            "db" | "sqlite" | "sqlite3" => "a table of SQLite is written with -o sqlite:FILE --out-table NAME",
            _ => return Ok(()),
        };
        Err(Error::meta(format!("gaul does not write .{extension} files")).hint(hint))
    }

    pub(crate) fn is_genomic(self) -> bool {
        matches!(self, Format::Vcf | Format::Bed | Format::Gff | Format::Gtf)
    }

    /// Whether its files state their own types.
    pub(crate) fn is_typed(self) -> bool {
        matches!(self, Format::Parquet | Format::Avro | Format::Arrow)
    }

    pub(crate) fn is_json(self) -> bool {
        matches!(self, Format::Json | Format::Jsonl)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(wanted: &str) -> Result<Format> {
        let names = || NAMES.iter().map(|(_, name, _)| *name);
        let known = NAMES.iter().find(|(_, name, _)| name.eq_ignore_ascii_case(wanted));
        known.map(|(format, ..)| *format).ok_or_else(|| {
            let error = Error::meta(format!("there is no format {wanted:?}")).suggesting(wanted, names());
            error.hint(format!("the formats are {}", names().collect::<Vec<_>>().join(", ")))
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(NAMES.iter().find(|(format, ..)| format == self).map_or("", |(_, name, _)| name))
    }
}

/// How to read an input. What is left unset is recognised from the file.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ReadOptions {
    /// The format.
    pub from: Option<Format>,
    /// Declared types, such as `chrom:text,pos:int`.
    pub types: Option<String>,
    /// A schema file that declares every field.
    pub schema: Option<PathBuf>,
    /// The separator of a table's cells.
    pub sep: Option<String>,
    /// The table has no header, and its fields are `c1`, `c2`…
    pub no_header: bool,
    /// Names for the table's fields.
    pub names: Vec<String>,
    /// Lines to skip at the top of each file.
    pub skip: usize,
    /// Spellings that are missing in every column.
    pub missing: Vec<String>,
    /// The separator that makes a cell a list.
    pub lists: Option<String>,
    /// A spelling of true.
    pub true_text: Option<String>,
    /// A spelling of false.
    pub false_text: Option<String>,
    /// The decimal mark, `.` or `,`.
    pub decimal: Option<String>,
    /// The character encoding, such as `ISO-8859-1`.
    pub encoding: Option<String>,
    /// Pad short rows.
    pub ragged: bool,
    /// Add a field of this name that holds the file's base name.
    pub filename: Option<String>,
    /// A workbook's sheet, by its name or its number from 1.
    pub sheet: Option<String>,
    /// The XML element that is a row.
    pub record: Option<String>,
    /// A database's table.
    pub table: Option<String>,
    /// A database's query: SQL, or for MongoDB a filter or a list of stages in JSON.
    pub query: Option<String>,
}

/// How to write an output.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct WriteOptions {
    /// The format, perhaps with a compression: `tsv`, `jsonl.gz`. Unset, it follows the extension, else the input.
    pub to: Option<String>,
    /// Whether a table gets a header. Unset, it gets one unless the input had none and its fields are unchanged.
    pub header: Option<bool>,
    /// The separator of a table's cells.
    pub sep: Option<String>,
    /// What a table shows for a missing value.
    pub missing: Option<String>,
    /// A database's table.
    pub table: Option<String>,
    /// What becomes of a table that is there: `create` fails, and is the default; else `append` or `replace`.
    pub mode: Option<String>,
}

/// The byte that a separator option names.
pub(crate) fn separator_byte(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !b"\"\r\n\0".contains(&byte) => Ok(byte),
        _ => Err(Error::meta(format!("the separator cannot be {text:?}"))
            .hint("give one ASCII character other than a quote or a line break, or `tab` or `space`")),
    }
}
