//! Tables and plain lines: cells stay as they were read, and only their column's type is inferred.

mod columns;
mod decode;
mod dialect;
mod evidence;
mod header;
mod layout;
mod sniff;
mod unquote;

use std::sync::Arc;

use super::chunk::Chunk;
use super::{BLOCK_SIZE, Decoder, InputStyle, Preamble, Reader, Settings, Start, Wanted};
use crate::data::{CellStyle, Form, Kind, Leaf, Origin, Repr, Shape, Slots, Table, quoted_name};
use crate::error::Result;
use crate::format::Format;
use crate::resources::MIB;
use columns::Column;
pub(super) use columns::{cells, is_chromosome};
use dialect::Dialect;
pub(super) use evidence::{Evidence, Spelling};
use header::Header;
use layout::Layout;

#[derive(Clone)]
struct TableReader {
    settings: Arc<Settings>,
    first_file: Arc<str>,
    /// Those of the first file, by which later files are lined up.
    dialect: Dialect,
    written_names: Arc<[String]>,
    spelling: Spelling,
    columns: Vec<Column>,
}

pub(super) fn open(start: &Start, settings: &Arc<Settings>) -> Result<Box<dyn Reader>> {
    let header = read_header(start, None, settings)?;
    let unseen =
        settings.separator.unwrap_or(if start.format == Format::Csv && !start.is_guessed { b',' } else { b'\t' });
    let dialect = header.as_ref().map_or(Dialect::of(unseen), |header| header.layout.splitter.dialect);
    let names = header.map(|header| header.names);
    Ok(Box::new(TableReader {
        settings: Arc::clone(settings),
        first_file: start.name.into(),
        dialect,
        spelling: Spelling::new(settings, dialect.separator()),
        columns: columns::columns(names.as_deref(), dialect == Dialect::Lines, settings)?,
        written_names: names.unwrap_or_default().into(),
    }))
}

/// The header in the given dialect, or else in the one that fits best.
fn read_header(start: &Start, dialect: Option<Dialect>, settings: &Arc<Settings>) -> Result<Option<Header>> {
    if start.format == Format::Lines {
        return Ok(Some(Header::of_lines(settings)));
    }
    let Some(window) = sniff::window(start) else { return Ok(None) };
    let top = match dialect {
        Some(dialect) => sniff::find(window, dialect, settings),
        None => sniff::recognise(window, start, settings),
    };
    top.map(|top| Header::read(window, &top, start, settings)).transpose()
}

impl TableReader {
    /// Adds the cells at `place` to what is known of a column.
    fn observe(&self, column: &mut Column, table: &Table, place: usize) {
        let (spelling, bytes) = (&self.spelling, table.bytes.as_slice());
        column.evidence = spelling.observe(column.evidence, bytes, cells(table, place));
        if column.non_number.is_none() && !column.evidence.allows_number() {
            let is_other =
                |&cell: &_| !spelling.observe(Evidence::default(), bytes, [cell].into_iter()).allows_number();
            // Where each is a number by itself, they differ in their decimal marks.
            let has_comma = |cell: &crate::data::Range| cell.of(bytes).is_some_and(|cell| cell.contains(&b','));
            let cell = cells(table, place).find(is_other).or_else(|| cells(table, place).find(has_comma));
            let cell = cell.and_then(|cell| cell.of(bytes));
            column.non_number = cell.map(|cell| cell[..cell.len().min(100)].into());
        }
    }

    fn has_decimal_comma(&self, column: &Column) -> bool {
        match &column.declared {
            Some(declared) => declared.kind == Kind::Float && self.spelling.allows_decimal_comma(),
            None => column.evidence.has_decimal_comma(),
        }
    }

    fn shape(&self, column: &Column, origin: Origin, slots: &mut Slots) -> Shape {
        let bytes = |text: &Option<String>| text.clone().map(String::into_bytes);
        let style = CellStyle {
            inferred_from: if column.declared.is_some() { Vec::new() } else { vec![origin] },
            is_stated: false,
            missing: self.settings.missing.clone(),
            has_decimal_comma: self.has_decimal_comma(column),
            true_text: bytes(&self.settings.options.true_text),
            false_text: bytes(&self.settings.options.false_text),
            non_number: column.non_number.as_deref().map(<[u8]>::to_vec),
        };
        let is_cell = !column.is_list() && self.dialect != Dialect::Lines;
        let leaf = Leaf {
            slot: slots.add(if is_cell { Repr::Cell(self.dialect.separator()) } else { Repr::Text }),
            kind: column.kind(),
            form: Form::Cell(Arc::new(style)),
            optional: column.declared.as_ref().map_or(column.evidence.is_optional(), |declared| declared.optional),
            tag: column.declared.as_ref().and_then(|declared| declared.tag.clone()),
        };
        if column.is_list() { Shape::list(leaf.into(), slots) } else { leaf.into() }
    }

    fn note_decimal_commas(&self) {
        let first = self.columns.iter().find(|column| column.evidence.has_decimal_comma());
        if let (Some(column), None) = (first, self.settings.decimal_mark) {
            let (name, field) = (&self.settings.name, quoted_name(&column.name));
            self.settings.notes.say(format!("{name}: commas in numbers, as in {field}, are read as decimal marks"));
        }
    }
}

impl Reader for TableReader {
    fn preamble(&self, start: &Start) -> Result<Option<Preamble>> {
        let settings = &self.settings;
        let fitted = |mut header: Header| header.arrange(&self.written_names).then_some(header);
        // A file with few rows may not show its separator, so the first file's is tried first.
        let header = match read_header(start, Some(self.dialect), settings).ok().flatten().and_then(fitted) {
            Some(header) => header,
            None => {
                let Some(mut header) = read_header(start, None, settings)? else { return Ok(None) };
                if !header.arrange(&self.written_names) {
                    return Err(header.mismatch(&self.written_names, start.name));
                }
                header
            }
        };
        // The input's name makes one note of what hundreds of files have in common.
        header.notes.iter().for_each(|note| settings.notes.say(format!("{}: {note}", settings.name)));
        match header.title {
            Some(title) if *self.first_file == *start.name => {
                settings.notes.say(format!("{}: skipped what stands above the header, from {title}", start.name))
            }
            Some(_) => settings.notes.say(format!("{}: skipped titles above later files' headers", settings.name)),
            None => {}
        }
        Ok(Some(Preamble { length: header.length, framing: Box::new(header.layout) }))
    }

    fn infer(&mut self, chunk: &Chunk) -> Result<bool> {
        let layout: &Layout = chunk.framing()?;
        let table = layout.rows(chunk)?.table;
        let (mut columns, mut has_learned) = (std::mem::take(&mut self.columns), false);
        // A declared float is looked at too, for the decimal mark that an output inherits.
        let is_open = |column: &Column| column.declared.is_none() || self.has_decimal_comma(column);
        for (index, column) in columns.iter_mut().enumerate().filter(|(_, column)| is_open(column)) {
            let before = (column.evidence, column.non_number.is_some());
            self.observe(column, &table, layout.place_of(index));
            has_learned |= before != (column.evidence, column.non_number.is_some());
        }
        self.columns = columns;
        Ok(has_learned)
    }

    fn conclude(&mut self, _: bool) -> Result<()> {
        self.note_decimal_commas();
        Ok(())
    }

    fn can_widen(&self) -> bool {
        let may_become_list = |column: &Column| self.spelling.infers_lists && !column.is_list();
        let mut inferred = self.columns.iter().filter(|column| column.declared.is_none());
        inferred.any(|column| !column.evidence.is_text() || may_become_list(column))
    }

    fn style(&self) -> InputStyle {
        let (format, separator) = match self.dialect {
            Dialect::Csv(separator) | Dialect::Padded(separator) => (Format::Csv, separator),
            _ => (Format::Tsv, b'\t'),
        };
        let options = &self.settings.options;
        InputStyle {
            format,
            separator,
            had_header: !options.no_header || !options.names.is_empty(),
            has_decimal_comma: self.settings.decimal_mark == Some(b',')
                || self.columns.iter().any(|column| column.evidence.has_decimal_comma()),
        }
    }

    /// Each chunk costs a little for each column, which a few rows would not repay.
    fn block_size(&self, work: usize) -> usize {
        const BYTES_PER_COLUMN: usize = 512;
        (self.columns.len() * BYTES_PER_COLUMN).min(2 * MIB).min(work / 8).max(BLOCK_SIZE)
    }

    fn bind(&self, input: usize, slots: &mut Slots) -> Vec<(String, Shape)> {
        let field = |(index, column): (usize, &Column)| {
            (column.name.to_string(), self.shape(column, Origin { input, column: index }, slots))
        };
        self.columns.iter().enumerate().map(field).collect()
    }

    fn decoder(self: Arc<Self>, wanted: &Wanted) -> Box<dyn Decoder> {
        Box::new(decode::TableDecoder::new(self, wanted))
    }

    fn duplicate(&self) -> Box<dyn Reader> {
        Box::new(self.clone())
    }
}
