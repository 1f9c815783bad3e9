//! The lines above the first row, and the formats that a file's first lines give away.

use std::collections::HashSet;
use std::sync::Arc;

use super::super::{Settings, Start};
use crate::data::number::parse_int;
use crate::data::{Texts, quoted_name};
use crate::error::{Error, Result, shown};
use crate::format::Format;
use crate::format::genomic::column_names;

pub(super) const FASTA_MARK: &[u8] = b"##FASTA";

pub(super) struct Header {
    /// A GFF file of version 2 has GTF's attributes, and is read as GTF.
    pub format: Format,
    /// With line feeds for line ends.
    pub text: Arc<[u8]>,
    /// The bytes above the first row.
    pub length: usize,
    pub names: Vec<String>,
    pub samples: Texts,
    /// A BED file with runs of spaces between its cells.
    pub is_spaced: bool,
}

/// The whole lines of `bytes`, each with its line end.
fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"))
}

#[inline]
pub(super) fn without_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

fn cells(line: &[u8]) -> Vec<&[u8]> {
    without_end(line).split(|&byte| byte == b'\t').collect()
}

pub(super) fn words(line: &[u8]) -> Vec<&[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect()
}

/// Whether a line is blank, a comment, or an instruction to a genome browser.
#[inline]
pub(super) fn is_no_row(line: &[u8]) -> bool {
    let is_instruction = |word: &[u8]| match line.strip_prefix(word) {
        Some([b'\t', next, ..]) => !next.is_ascii_digit() && line.contains(&b'='),
        Some([next, ..]) => next.is_ascii_whitespace(),
        _ => false,
    };
    match line.first() {
        Some(b'#') | None => true,
        Some(b't') => is_instruction(b"track"),
        Some(b'b') => is_instruction(b"browser"),
        Some(first) => first.is_ascii_whitespace() && line.trim_ascii().is_empty(),
    }
}

fn is_interval(start: &[u8], end: &[u8]) -> bool {
    parse_int(start).zip(parse_int(end)).is_some_and(|(start, end)| 0 <= start && start <= end)
}

/// GFF or GTF, going by the first attribute of these rows.
fn attribute_format<'a>(rows: impl Iterator<Item = &'a [u8]>) -> Option<Format> {
    rows.take(100).find_map(|row| {
        let attributes = cells(row).get(8)?.trim_ascii();
        let mark = attributes.iter().position(|byte| matches!(byte, b'=' | b' ' | b';'))?;
        match attributes[mark..] {
            [b'=', ..] => Some(Format::Gff),
            [b' ', b'"', ..] => Some(Format::Gtf),
            _ => None,
        }
    })
}

/// The format that the start of a file shows beyond doubt, if it is one of these.
pub(in crate::format::read) fn recognise(start: &[u8]) -> Option<Format> {
    if start.starts_with(b"##fileformat=VCF") {
        return Some(Format::Vcf);
    }
    if start.starts_with(b"##gff-version") {
        return Some(Format::Gff);
    }
    let above: Vec<&[u8]> = lines(start).take_while(|line| is_no_row(line)).collect();
    let rows = || lines(start).filter(|line| !is_no_row(line)).take(20);
    let first = cells(rows().next()?);
    if above.last().is_some_and(|line| line.starts_with(b"#") && cells(line).len() == first.len()) {
        return None;
    }
    let is_feature = |row| matches!(cells(row)[..], [_, _, _, start, end, _, [_], [_], _] if is_interval(start, end));
    if rows().all(is_feature) {
        return attribute_format(rows());
    }
    let is_region = |row| matches!(cells(row)[..], [_, start, end, ..] if is_interval(start, end));
    let has_track = above.iter().any(|line| line.first().is_some_and(u8::is_ascii_alphabetic));
    ((has_track || first[0].starts_with(b"chr")) && rows().all(is_region)).then_some(Format::Bed)
}

impl Header {
    /// `None` if that takes more bytes.
    pub fn read(start: &Start, settings: &Settings) -> Result<Option<Header>> {
        let is_above = |line: &&[u8]| is_no_row(line) && !line.starts_with(FASTA_MARK);
        let mut above: Vec<&[u8]> = lines(start.bytes).take_while(is_above).collect();
        let rest = &start.bytes[above.iter().map(|line| line.len()).sum()..];
        let first_row = lines(rest).next();
        let is_cut_short = !start.is_all || !rest.is_empty();
        if first_row.is_none() && is_cut_short {
            return Ok(None);
        }
        let mut header = Header::bare(start.format, settings);
        match start.format {
            _ if start.bytes.trim_ascii().is_empty() => return Ok(None),
            Format::Vcf => header.read_samples(&above, start.name)?,
            Format::Bed => header.read_bed_names(&mut above, first_row, start.name, settings)?,
            _ => header.format = attribute_format(lines(rest)).unwrap_or(start.format),
        }
        header.length = above.iter().map(|line| line.len()).sum();
        header.text = above.iter().flat_map(|line| [without_end(line), b"\n"]).collect::<Vec<_>>().concat().into();
        Ok(Some(header))
    }

    /// That of a file with no lines.
    pub fn bare(format: Format, settings: &Settings) -> Header {
        let width = match format {
            Format::Bed => 3,
            Format::Vcf => 8,
            _ => 9,
        };
        let mut names = settings.options.names.clone();
        if names.is_empty() {
            names.extend(column_names(format)[..width].iter().map(|&name| name.to_owned()));
        }
        Header { format, text: Arc::default(), length: 0, names, samples: Texts::default(), is_spaced: false }
    }

    pub fn has_samples(&self) -> bool {
        self.format == Format::Vcf && self.names.len() == 9
    }

    fn read_samples(&mut self, above: &[&[u8]], file: &str) -> Result<()> {
        let Some(line) = above.iter().rfind(|line| line.starts_with(b"#CHROM")) else {
            return Err(Error::data(format!("{file} has no #CHROM line above its first row, so it is not VCF"))
                .hint("keep the header when you cut rows out, or read them with --from tsv --no-header"));
        };
        let (written, expected) = (cells(&line[1..]), column_names(Format::Vcf));
        let fixed = expected[..8].iter().chain(&["FORMAT"]).map(|name| name.as_bytes());
        if written.len() < 8 || !written.iter().zip(fixed).all(|(written, name)| *written == name) {
            return Err(Error::data(format!("{file}: the header {} is not VCF's", shown(without_end(line))))
                .hint(format!("it is {}, then FORMAT and the samples, with tabs between", expected[..8].join(" "))));
        }
        self.names = expected.iter().take(written.len()).map(|&name| name.to_owned()).collect();
        self.samples = written.iter().skip(9).map(|&name| Some(name)).collect();
        Ok(())
    }

    fn read_bed_names<'a>(
        &mut self,
        above: &mut Vec<&'a [u8]>,
        first_row: Option<&'a [u8]>,
        file: &str,
        settings: &Settings,
    ) -> Result<()> {
        self.is_spaced = first_row.is_some_and(|row| !row.contains(&b'\t'));
        let split = |line| if self.is_spaced { words(line) } else { cells(line) };
        let width = first_row.map(|row| split(row).len());
        if let Some(row) = first_row.filter(|_| width < Some(3)) {
            let row = shown(without_end(row));
            return Err(Error::data(format!("{file} is not BED: its first row, {row}, has fewer than 3 cells")));
        }
        let is_names = |cells: &Vec<&[u8]>| {
            let is_word = |cell: &&[u8]| cell.first().is_some_and(|first| !first.is_ascii_digit() && *first != b'.');
            cells.len() >= 3 && width.is_none_or(|width| width == cells.len()) && cells[1..3].iter().all(is_word)
        };
        let unmarked = first_row.map(split).filter(is_names);
        above.extend(first_row.filter(|_| unmarked.is_some()));
        let marked = || above.iter().rev().filter_map(|line| line.strip_prefix(b"#")).map(cells).find(is_names);
        let standard = |index: usize| {
            column_names(Format::Bed).get(index).map_or_else(|| format!("c{}", index + 1), |&name| name.to_owned())
        };
        let names: Vec<String> = match unmarked.or_else(marked) {
            Some(names) => names.iter().map(|name| String::from_utf8_lossy(name.trim_ascii()).into_owned()).collect(),
            None => (0..width.unwrap_or(self.names.len())).map(standard).collect(),
        };
        if settings.options.names.is_empty() {
            self.names = names;
        } else if names.len() != self.names.len() {
            let (columns, given) = (names.len(), self.names.len());
            return Err(Error::meta(format!("{file} has {columns} columns, and --names names {given}")));
        }
        let mut seen = HashSet::new();
        match self.names.iter().find(|name| !seen.insert(*name)) {
            Some(name) => Err(Error::data(format!("{file}: the header has {} twice", quoted_name(name)))
                .hint("name the columns with --names")),
            None => Ok(()),
        }
    }
}
