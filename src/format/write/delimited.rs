//! TSV, CSV and `lines`. Untouched neighbouring cells are copied as one span, and an untouched table all at once.

use super::cells::{Fields, is_plain};
use super::quoting::Quoting;
use super::{Encoder, Encoding, ListPiece};
use crate::data::blocks::append_replacing;
use crate::data::number::{write_float, write_int};
use crate::data::{Column, Frame, MISSING_INT, Piece, Range, Shape, Slot, Table, Texts, pieces};
use crate::error::{Error, Result, shown};

pub(super) struct Delimited {
    fields: Fields,
    /// `None` for `lines`.
    quoting: Option<Quoting>,
    has_header: bool,
    /// The cell for a missing value, quoted if need be.
    missing: Vec<u8>,
}

/// Part of each line.
enum Source<'a> {
    /// This many cells that need no quotes, with the output's separator between them.
    Span(Texts, usize),
    /// This many cells with another separator between them.
    ForeignSpan(Texts, usize, u8),
    /// One cell that may need quotes.
    Cell(Texts),
    Int(&'a [i64]),
    Float(&'a [f64]),
}

impl Delimited {
    pub fn table(encoding: &Encoding, shape: &Shape) -> Result<Delimited> {
        let quoting = Quoting { separator: encoding.separator };
        if matches!(quoting.separator, b'"' | b'\n' | b'\r') {
            let error = Error::meta(format!("{} cannot separate cells", shown(&[quoting.separator])));
            return Err(error.hint("choose a separator that is not a quote or a line break"));
        }
        let mut missing = Vec::new();
        quoting.append_whole(encoding.missing.as_deref().unwrap_or_default().as_bytes(), &mut missing);
        let fields = Fields::new(encoding, shape)?;
        Ok(Delimited { fields, quoting: Some(quoting), has_header: encoding.has_header, missing })
    }

    pub fn lines(encoding: &Encoding, shape: &Shape) -> Result<Delimited> {
        let fields = Fields::new(encoding, shape)?;
        let found = match fields.all.as_slice() {
            [field] if field.shape.leaf().is_some() || is_plain(&field.shape) => {
                let missing = encoding.missing.clone().unwrap_or_default().into_bytes();
                return Ok(Delimited { fields, quoting: None, has_header: false, missing });
            }
            [_] => format!("is {}", shape.to_type()),
            all => format!("has {} fields", all.len()),
        };
        let error = Error::meta(format!("`lines` needs exactly one field of plain values, but the result {found}"));
        Err(error.hint(r#"make one, as in `set line = f"{a} {b}" | retain line`, or write `--to tsv`"#))
    }

    fn sources<'a>(&self, frame: &'a Frame, quoting: Quoting) -> Result<Vec<Source<'a>>> {
        let numbers_are_plain = !quoting.separator.is_ascii_alphanumeric() && !b"+-.".contains(&quoting.separator);
        let (mut sources, mut untouched) = (Vec::new(), Vec::new());
        for field in &self.fields.all {
            let source = match self.fields.unchanged_slot(field).map(|slot| frame.get(slot)) {
                Some(column @ Column::Cell(..)) if self.missing.is_empty() => {
                    untouched.push(column);
                    continue;
                }
                Some(Column::Int(values)) if numbers_are_plain => Source::Int(values),
                Some(Column::Float(values)) if numbers_are_plain => Source::Float(values),
                _ => Source::Cell(self.fields.cells(field, frame)?),
            };
            add_spans(&untouched, quoting.separator, &mut sources);
            untouched.clear();
            sources.push(source);
        }
        add_spans(&untouched, quoting.separator, &mut sources);
        Ok(sources)
    }

    /// The table whose lines are exactly what has to be written for `frame`.
    fn whole_table<'a>(&self, frame: &'a Frame, quoting: Quoting) -> Option<&'a Table> {
        let mut columns = self.fields.all.iter().map(|field| Some(frame.get(self.fields.unchanged_slot(field)?)));
        let Column::Cell(cells, 0) = columns.next()?? else { return None };
        let is_next = |(column, index): (Option<&Column>, usize)| matches!(column, Some(Column::Cell(others, at)) if std::sync::Arc::ptr_eq(others, cells) && *at == index);
        let table = &*cells.table;
        let is_whole = cells.rows.is_none() && table.width == self.fields.all.len();
        let is_same_dialect = table.is_plain && table.separator == quoting.separator && self.missing.is_empty();
        (is_whole && is_same_dialect && !self.quotes_blank_lines(quoting) && columns.zip(1..).all(is_next))
            .then_some(table)
    }

    /// Most CSV readers skip a blank line, which in a table of one column is a row.
    fn quotes_blank_lines(&self, quoting: Quoting) -> bool {
        self.fields.all.len() == 1 && !quoting.is_tsv()
    }

    /// Turns the separator after the last cell into the end of the line that began at `start`.
    #[inline(always)]
    fn end_line(&self, quoting: Quoting, start: usize, out: &mut Vec<u8>) {
        out.pop();
        if self.quotes_blank_lines(quoting) && out.len() == start {
            out.extend_from_slice(b"\"\"");
        }
        out.push(b'\n');
    }

    #[inline(always)]
    fn write_source(&self, source: &Source, row: usize, quoting: Quoting, out: &mut Vec<u8>) {
        match source {
            Source::Span(texts, cells) | Source::ForeignSpan(texts, cells, _)
                if *cells > 1 && texts.ranges[row].is_missing() =>
            {
                out.resize(out.len() + cells - 1, quoting.separator);
            }
            Source::Span(texts, _) => texts.ranges[row].append_to(&texts.bytes, out),
            Source::ForeignSpan(texts, _, separator) => {
                append_foreign(&texts.bytes, texts.ranges[row], *separator, quoting, out);
            }
            Source::Cell(texts) if self.missing.is_empty() || !texts.ranges[row].is_missing() => {
                quoting.append(&texts.bytes, texts.ranges[row], out);
            }
            Source::Int(values) if values[row] != MISSING_INT => write_int(values[row], out),
            Source::Float(values) if !values[row].is_nan() => write_float(values[row], out),
            Source::Cell(_) | Source::Int(_) | Source::Float(_) => out.extend_from_slice(&self.missing),
        }
    }

    fn encode_table(&self, frame: &Frame, quoting: Quoting, out: &mut Vec<u8>) -> Result<()> {
        if let Some(Table { bytes, starts, .. }) = self.whole_table(frame, quoting)
            && let [first, .., end] = starts[..]
        {
            out.extend_from_slice(&bytes[first as usize..end as usize]);
            return Ok(());
        }
        let sources = self.sources(frame, quoting)?;
        for row in 0..frame.len() {
            let start = out.len();
            for source in &sources {
                self.write_source(source, row, quoting, out);
                out.push(quoting.separator);
            }
            self.end_line(quoting, start, out);
        }
        Ok(())
    }
}

fn add_spans(columns: &[&Column], separator: u8, sources: &mut Vec<Source>) {
    let own_separator = |column: &Column| if let Column::Cell(cells, _) = column { cells.table.separator } else { 0 };
    for alike in columns.chunk_by(|left, right| own_separator(left) == own_separator(right)) {
        let own = own_separator(alike[0]);
        sources.extend(pieces(alike, own).into_iter().map(|Piece { texts, cells, is_plain }| match cells {
            _ if is_plain && own == separator => Source::Span(texts, cells),
            1 => Source::Cell(texts),
            _ => Source::ForeignSpan(texts, cells, own),
        }));
    }
}

/// Appends cells that have `separator` between them, and none within them.
#[inline(always)]
fn append_foreign(bytes: &[u8], range: Range, separator: u8, quoting: Quoting, out: &mut Vec<u8>) {
    if !quoting.may_need_quotes(bytes, range) {
        return append_replacing(bytes, range, separator, quoting.separator, out);
    }
    let mut start = range.start as usize;
    for offset in memchr::memchr_iter(separator, range.of(bytes).unwrap_or_default()) {
        let end = range.start as usize + offset;
        quoting.append(bytes, Range::new(start, end), out);
        out.push(quoting.separator);
        start = end + 1;
    }
    quoting.append(bytes, Range::new(start, range.end as usize), out);
}

impl Encoder for Delimited {
    fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        if let Some(quoting) = self.quoting.filter(|_| self.has_header && !self.fields.all.is_empty()) {
            for field in &self.fields.all {
                quoting.append_whole(field.name.as_bytes(), &mut out);
                out.push(quoting.separator);
            }
            self.end_line(quoting, 0, &mut out);
        }
        out
    }

    fn encode(&self, frame: &Frame, _: Option<ListPiece>, out: &mut Vec<u8>) -> Result<()> {
        let Some(first) = self.fields.all.first() else { return Ok(()) };
        if let Some(quoting) = self.quoting {
            return self.encode_table(frame, quoting, out);
        }
        let lines = self.fields.cells(first, frame)?;
        for range in lines.ranges.iter() {
            range.append_to(&lines.bytes, out);
            if range.is_missing() {
                out.extend_from_slice(&self.missing);
            }
            out.push(b'\n');
        }
        Ok(())
    }

    fn slots(&self) -> Vec<Slot> {
        self.fields.slots()
    }
}
