//! A sheet of an Excel workbook as CSV. Memory: the workbook's distinct texts.

use std::io::{BufReader, Write};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use crate::data::number::write_float;
use crate::error::{Error, Result};
use crate::format::read::Settings;
use crate::format::read::source::window_limit;
use crate::io::{Location, SharedFile, Supply};
use crate::resources::{Resources, size_text};

type Workbook = Xlsx<BufReader<SharedFile>>;

fn unreadable(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::data(format!("cannot read {name} as xlsx: {}", cause.to_string().escape_debug()))
}

pub(in crate::format::read) fn as_csv(
    location: Location,
    settings: &Settings,
    resources: &Resources,
) -> Result<Location> {
    let location = location.into_file(resources, window_limit(resources.memory))?;
    let (file, name) = (SharedFile::open(&location)?, location.name());
    let mut archive = zip::ZipArchive::new(BufReader::new(file.clone())).map_err(|cause| unreadable(&name, cause))?;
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
    while let Some(cell) = cells.next_cell()? {
        let ((row, column), value) = (cell.get_position(), cell.get_value());
        let is_empty = matches!(value, DataRef::Empty | DataRef::SharedString(""))
            || matches!(value, DataRef::String(text) if text.is_empty());
        if !is_empty && let Err(error) = visit(row, column, value) {
            return Ok(Err(error));
        }
    }
    Ok(Ok(()))
}

/// The size that a sheet states includes cells that only have a style, so a first reading finds the real one.
fn write_sheet(workbook: &mut Workbook, sheet: &str, supply: &mut Supply) -> Result<Result<()>, XlsxError> {
    const MOST_COLUMNS: u32 = 1 << 14;
    const MOST_ROWS: u32 = 1 << 20;
    let (mut first, mut last, mut before, mut has_wide_row) = (u32::MAX, 0, None, false);
    let checked = each_cell(workbook, sheet, |row, column, _| {
        (first, last) = (first.min(column), last.max(column));
        has_wide_row |= before.is_some_and(|(known, _)| known == row);
        let is_in_place =
            before.replace((row, column)) < Some((row, column)) && column < MOST_COLUMNS && row < MOST_ROWS;
        if is_in_place {
            Ok(())
        } else {
            Err(Error::data(format!("the cells of the sheet {sheet:?} are out of order")))
        }
    })?;
    let Some((last_row, _)) = before.filter(|_| checked.is_ok()) else { return Ok(checked) };
    // Lines are the sheet's rows. A lone cell above the table stays a short line, so that it is taken for a title.
    let (mut line, mut place, mut cells, mut has_begun) = (0, first, 0, !has_wide_row);
    let mut end_line = |out: &mut Vec<u8>, place: u32, cells: usize| {
        has_begun |= cells > 1;
        out.extend(std::iter::repeat_n(b',', if has_begun && cells > 0 { (last - place) as usize } else { 0 }));
        out.push(b'\n');
    };
    let written = each_cell(workbook, sheet, |row, column, value| {
        while line < row {
            end_line(&mut supply.bytes, place, cells);
            (line, place, cells) = (line + 1, first, 0);
            supply.pass_on()?;
        }
        supply.bytes.extend(std::iter::repeat_n(b',', column.saturating_sub(place) as usize));
        write_cell(value, &mut supply.bytes);
        (place, cells) = (column, cells + 1);
        Ok(())
    })?;
    debug_assert!(written.is_err() || line == last_row);
    end_line(&mut supply.bytes, place, cells);
    Ok(written)
}

fn write_cell(value: &DataRef, out: &mut Vec<u8>) {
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
                () if days < 0.0 => return write_float(days, out),
                () if moment.is_duration() || days < 1.0 => {
                    write!(out, "{:02}:{minute:02}:{second:02}{fraction}", (days * 24.0 + 1e-7) as u64)
                }
                () if days.fract() == 0.0 => write!(out, "{date}"),
                () => write!(out, "{date}T{hour:02}:{minute:02}:{second:02}{fraction}"),
            }
        }
    };
}
