//! A sheet of an Excel workbook as CSV. Memory: the workbook's distinct texts.

use std::io::{BufReader, Write};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use crate::data::number::write_float;
use crate::error::{Error, Result, relayed};
use crate::format::read::Settings;
use crate::format::read::source::window_limit;
use crate::io::{Location, SharedFile, Supply};
use crate::resources::{Resources, size_text};

type Workbook = Xlsx<BufReader<SharedFile>>;

fn unreadable(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::data(format!("cannot read {name} as xlsx: {}", relayed(cause)))
}

pub(in crate::format::read) fn as_csv(
    location: Location,
    settings: &Settings,
    resources: &Resources,
) -> Result<Location> {
    let location = location.into_file(resources, window_limit(resources.memory))?;
    let (file, name) = (SharedFile::open(&location)?, location.name());
    let mut archive = zip::ZipArchive::new(BufReader::new(file.clone()))
        .map_err(|cause| unreadable(&name, format_args!("it is cut short, or no workbook ({cause})")))?;
    let texts = archive.by_name("xl/sharedStrings.xml").map_or(0, |texts| texts.size() as usize).saturating_mul(3);
    if texts > resources.memory / 2 {
        let error =
            Error::data(format!("the texts of {name} take about {}, and have to fit in memory", size_text(texts)));
        return Err(error.hint(settings.more_memory()));
    }
    let (wanted, notes) = (settings.options.sheet.clone(), settings.notes.clone());
    Ok(Location::produced(name.clone(), texts, move |supply| {
        let mut workbook = Workbook::new(BufReader::new(file)).map_err(|cause| unreadable(&name, cause))?;
        let sheet = choose_sheet(&workbook, &name, wanted.as_deref(), &|note| notes.say(note))?;
        write_sheet(&mut workbook, &sheet, supply).map_err(|cause| unreadable(&name, cause))?
    }))
}

/// By its name, or else by its number from 1.
fn choose_sheet(workbook: &Workbook, file: &str, wanted: Option<&str>, say: &dyn Fn(String)) -> Result<String> {
    let sheets: Vec<_> = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).collect();
    let listed = sheets.iter().map(|sheet| format!("{:?}", sheet.name)).collect::<Vec<_>>().join(", ");
    let Some(wanted) = wanted else {
        let first = sheets.iter().find(|sheet| sheet.visible == SheetVisible::Visible).or(sheets.first());
        let first = first.ok_or_else(|| unreadable(file, "it has no sheet"))?;
        if sheets.len() > 1 {
            say(format!("{file} has the sheets {listed}; {:?} is read, and sheet= names another", first.name));
        }
        return Ok(first.name.clone());
    };
    let numbered = || sheets.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
    sheets.iter().find(|sheet| sheet.name == wanted).or_else(numbered).map(|sheet| sheet.name.clone()).ok_or_else(
        || {
            let error = Error::meta(format!("{file} has no sheet {wanted:?}"));
            error
                .suggesting(wanted, sheets.iter().map(|sheet| sheet.name.as_str()))
                .hint(format!("its sheets are {listed}"))
        },
    )
}

/// Calls `visit` with the row, the column and the value of each cell that has one.
fn each_cell(
    workbook: &mut Workbook,
    sheet: &str,
    mut visit: impl FnMut(u32, u32, &DataRef) -> Result<()>,
) -> Result<Result<()>, XlsxError> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    while let Some(cell) = cells.next_cell_with_formula()? {
        // A workbook that a script has written has formulas without their results.
        let ((row, column), value) = match (cell.value, cell.formula) {
            (DataRef::Empty, Some(formula)) => (cell.pos, &DataRef::String(format!("={formula}"))),
            (value, _) => (cell.pos, &{ value }),
        };
        let is_empty = matches!(value, DataRef::Empty | DataRef::SharedString(""))
            || matches!(value, DataRef::String(text) if text.is_empty());
        if !is_empty && let Err(error) = visit(row, column, value) {
            return Ok(Err(error));
        }
    }
    Ok(Ok(()))
}

/// Where a sheet's cells are. The size that it states includes cells that only have a style.
#[derive(Default)]
struct Extent {
    columns: Option<(u32, u32)>,
    last_cell: Option<(u32, u32)>,
    rows: usize,
    /// The rows with several cells, the first of them, and whether that has a number.
    wide_rows: usize,
    last_wide: Option<u32>,
    first_wide: Option<u32>,
    has_number: bool,
}

impl Extent {
    /// False if the cell is out of place.
    fn add(&mut self, row: u32, column: u32, value: &DataRef) -> bool {
        const MOST_COLUMNS: u32 = 1 << 14;
        const MOST_ROWS: u32 = 1 << 20;
        self.columns =
            Some(self.columns.map_or((column, column), |(first, last)| (first.min(column), last.max(column))));
        if self.last_cell.is_none_or(|(known, _)| known != row) {
            self.rows += 1;
            self.has_number &= self.first_wide.is_some();
        } else if self.last_wide.replace(row) != Some(row) {
            self.wide_rows += 1;
            self.first_wide.get_or_insert(row);
        }
        self.has_number |=
            self.first_wide.is_none_or(|first| first == row) && matches!(value, DataRef::Int(_) | DataRef::Float(_));
        self.last_cell.replace((row, column)) < Some((row, column)) && column < MOST_COLUMNS && row < MOST_ROWS
    }

    /// The row above which lone cells are titles. They are rows of the table if most rows are like them, and the last is
    /// the header if what follows it has numbers.
    fn table_start(&self) -> u32 {
        let first = self.first_wide.filter(|_| 2 * self.wide_rows >= self.rows);
        first.map_or(0, |first| first.saturating_sub(self.has_number.into()))
    }
}

fn write_sheet(workbook: &mut Workbook, sheet: &str, supply: &mut Supply) -> Result<Result<()>, XlsxError> {
    let mut extent = Extent::default();
    let checked = each_cell(workbook, sheet, |row, column, value| {
        let out_of_order = || Error::data(format!("the cells of the sheet {sheet:?} are out of order"));
        extent.add(row, column, value).then_some(()).ok_or_else(out_of_order)
    })?;
    let Some((first, last)) = extent.columns.filter(|_| checked.is_ok()) else { return Ok(checked) };
    // Lines are the sheet's rows. A title stays a short line, by which the reader of tables knows it.
    let (mut line, mut place, mut cells, start) = (0, first, 0, extent.table_start());
    let end_line = |out: &mut Vec<u8>, line: u32, place: u32, cells: usize| {
        out.extend(std::iter::repeat_n(b',', if line >= start && cells > 0 { (last - place) as usize } else { 0 }));
        out.push(b'\n');
    };
    let written = each_cell(workbook, sheet, |row, column, value| {
        while line < row {
            end_line(&mut supply.bytes, line, place, cells);
            (line, place, cells) = (line + 1, first, 0);
            supply.pass_on()?;
        }
        supply.bytes.extend(std::iter::repeat_n(b',', column.saturating_sub(place) as usize));
        write_cell(value, &mut supply.bytes);
        (place, cells) = (column, cells + 1);
        Ok(())
    })?;
    end_line(&mut supply.bytes, line, place, cells);
    Ok(written)
}

fn write_cell(value: &DataRef, out: &mut Vec<u8>) {
    /// The end of the year 9999.
    const LAST_DAY: f64 = 2_958_466.0;
    _ = match value {
        DataRef::Empty => Ok(()),
        DataRef::Int(value) => write!(out, "{value}"),
        DataRef::Float(value) => return write_float(*value, out),
        DataRef::Bool(value) => write!(out, "{value}"),
        DataRef::Error(error) => write!(out, "{error}"),
        DataRef::SharedString(text) => write!(out, "\"{}\"", text.replace('"', "\"\"")),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            write!(out, "\"{}\"", text.replace('"', "\"\""))
        }
        DataRef::DateTime(moment) => {
            let (days, (year, month, day, hour, minute, second, milli)) = (moment.as_f64(), moment.to_ymd_hms_milli());
            let (date, fraction) = (
                format!("{year:04}-{month:02}-{day:02}"),
                if milli > 0 { format!(".{milli:03}") } else { String::new() },
            );
            match () {
                () if !(0.0..LAST_DAY).contains(&days) => return write_float(days, out),
                () if moment.is_duration() || days < 1.0 => {
                    write!(
                        out,
                        "{:02}:{minute:02}:{second:02}{fraction}",
                        (days * 86_400_000.0).round() as u64 / 3_600_000
                    )
                }
                () if days.fract() == 0.0 => write!(out, "{date}"),
                () => write!(out, "{date}T{hour:02}:{minute:02}:{second:02}{fraction}"),
            }
        }
    };
}
