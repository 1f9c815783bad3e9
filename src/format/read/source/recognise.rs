//! A file's format, from the options, its name or its first bytes.

use super::super::{Settings, genomic, json};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::io::FileName;

/// The leading bytes of binary formats that may hold much text.
const BINARY_FORMATS: [(&[u8], &str); 4] = [
    (b"SQLite format 3\0", "an SQLite database, which `read \"sqlite:FILE\" table=NAME` reads"),
    (b"\x89HDF", "an HDF5 file"),
    (b"\xd0\xcf\x11\xe0", "an old Excel workbook"),
    (b"%PDF-", "a PDF document"),
];

/// The leading bytes of the formats that are not read as lines of text.
const MAGIC_NUMBERS: [(&[u8], Format); 7] = [
    (b"PAR1\x15", Format::Parquet),
    (b"PAR1\x00", Format::Parquet),
    (b"ARROW1\0", Format::Arrow),
    (b"\xff\xff\xff\xff", Format::Arrow),
    (b"Obj\x01", Format::Avro),
    (b"<?xml", Format::Xml),
    (b"\xef\xbb\xbf<?xml", Format::Xml),
];

pub(in crate::format::read) const MAGIC_SIZE: usize = 8;

pub(in crate::format::read) fn format_by_magic(start: &[u8]) -> Option<Format> {
    MAGIC_NUMBERS.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, format)| *format)
}

/// The format that `--from` or the extension gives.
pub(in crate::format::read) fn named_format(name: &str, settings: &Settings) -> Option<Format> {
    settings.options.from.or_else(|| Format::from_extension(FileName::split(name).extension?))
}

/// The format, and whether it is a guess.
pub(super) fn format(name: &str, start: &[u8], settings: &Settings) -> Result<(Format, bool)> {
    if settings.options.from.is_none() {
        refuse_binary(name, start)?;
    }
    let is_json = || settings.table_option().is_none() && json::is_likely(start);
    let other = || genomic::recognise(start).filter(|_| !settings.describes_table()).unwrap_or(Format::Csv);
    let guess = || (if is_json() { Format::Json } else { other() }, true);
    Ok(named_format(name, settings).map_or_else(guess, |format| (format, false)))
}

fn refuse_binary(name: &str, start: &[u8]) -> Result<()> {
    if let Some((_, what)) = BINARY_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(Error::data(format!("cannot read {name} as text: it is {what}")));
    }
    if let Some(format) = format_by_magic(start) {
        return Err(
            Error::data(format!("cannot read {name} as text: it is {format}")).hint(format!("say --from {format}"))
        );
    }
    // Random bytes are a tenth controls, and text with a stray zero or an odd separator has few.
    let start = &start[..start.len().min(4096)];
    let controls = start.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
    if start.contains(&0) && controls >= (start.len() / 32).max(4) {
        return Err(Error::data(format!("cannot read {name}: it holds binary data, not a table or JSON"))
            .hint("if it is UTF-16 without a byte order mark, give --encoding UTF-16LE; --from reads it as it is"));
    }
    Ok(())
}
