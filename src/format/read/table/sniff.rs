//! Finds a table's separator and header among the comments and titles at the top of a file.

use std::collections::BTreeMap;

use super::super::{Settings, Start};
use super::dialect::{Dialect, Record, Splitter, line_end};
use crate::data::number::parse_float;
use crate::format::Format;
use crate::resources::KIB;

/// The lines that are judged, comments aside: this many, or fewer if they are long.
const MOST_LINES: usize = 100;
const LEAST_LINES: usize = 5;
const ENOUGH_BYTES: usize = 32 * KIB;
/// The cells of a line that are looked into.
const CELLS_JUDGED: usize = 1000;

/// The first whole lines of a file, which do not depend on how it was cut into blocks. `None` if more are needed.
pub(super) fn window<'a>(start: &Start<'a>) -> Option<&'a [u8]> {
    let (mut end, mut lines, mut size) = (0, 0, 0);
    for feed in memchr::memchr_iter(b'\n', start.bytes) {
        let line = &start.bytes[end..=feed];
        end = feed + 1;
        // Below a header `#` is data, and there may be no end of it.
        if lines > 0 || !(line.starts_with(b"#") || line.trim_ascii().is_empty()) {
            (lines, size) = (lines + 1, size + line.len());
        }
        if lines == MOST_LINES || (lines >= LEAST_LINES && size >= ENOUGH_BYTES) {
            return Some(&start.bytes[..end]);
        }
    }
    let is_cut_short = end < start.bytes.len() && lines == 0;
    (start.is_all && !is_cut_short).then(|| &start.bytes[..end])
}

/// A line that is not blank, or several that quotes join.
#[derive(Debug, Clone, Copy)]
struct Line<'a> {
    start: usize,
    next: usize,
    text: &'a [u8],
    count: usize,
    /// The cells that are not empty, and those that are numbers.
    filled: usize,
    numbers: usize,
}

impl Line<'_> {
    fn is_comment(&self) -> bool {
        self.text.starts_with(b"#")
    }

    /// `# like this`, which is more likely a remark than `#like_this`.
    fn is_prose(&self) -> bool {
        self.text.starts_with(b"# ") || self.text.starts_with(b"##") || self.text == b"#"
    }

    /// Excel's `sep=;`.
    fn names_separator(&self) -> bool {
        self.start == 0 && matches!(self.text, [b's', b'e', b'p', b'=', _] | [b'"', b's', b'e', b'p', b'=', _, b'"'])
    }

    fn is_names_above(&self, next: Option<&Line>) -> bool {
        self.numbers == 0 && next.is_some_and(|next| next.numbers > 0)
    }
}

/// Where a table starts, if it is in some dialect.
#[derive(Debug, Clone)]
pub(super) struct Top {
    pub dialect: Dialect,
    /// The cells in a row.
    pub width: usize,
    /// Where the header's first name starts.
    pub header: Option<usize>,
    /// Where the rows start.
    pub body: usize,
    /// The header is one name short.
    pub is_short: bool,
    /// The header has numbers, and as many as the first row.
    pub is_like_a_row: bool,
    /// The last cell of every row is empty.
    pub has_empty_end: bool,
    /// Where the first skipped line starts that is no plain comment.
    pub title: Option<usize>,
    /// How many of the lines judged have the table's shape, and how many do not.
    agreeing: usize,
    others: usize,
}

impl Top {
    /// Most lines agree, and no excuse had to be made for the first.
    fn is_evident(&self) -> bool {
        self.agreeing > self.others && self.title.is_none() && !self.is_short
    }
}

/// The table in the dialect that fits best. `None` if there are only comments and blank lines.
pub(super) fn recognise(window: &[u8], start: &Start, settings: &Settings) -> Option<Top> {
    let find = |dialect| find(window, dialect, settings);
    if let Some(separator) = settings.separator {
        return find(Dialect::of(separator));
    }
    let tabs = find(Dialect::Tabs);
    if start.format == Format::Tsv || tabs.as_ref().is_some_and(|top| top.width > 1 && top.is_evident()) {
        return tabs;
    }
    let options = &settings.options;
    let is_in_cells = |top: &Top| {
        let separator = [top.dialect.separator()];
        [&options.lists, &options.decimal].into_iter().flatten().any(|text| text.as_bytes() == separator)
    };
    let is_plausible = |top: &Top| match top.dialect {
        Dialect::Spaces => start.is_guessed && top.agreeing >= 3 * top.others,
        _ => top.is_evident() || !start.is_guessed || !is_in_cells(top),
    };
    // Among equals the last wins. Decimal commas give a semicolon table one more cell by commas than by semicolons.
    let others = [Dialect::Spaces, Dialect::Csv(b'|'), Dialect::Csv(b','), Dialect::Csv(b';')].map(find);
    let rank = |top: &Top| {
        let cells = match top.dialect {
            Dialect::Spaces => 0,
            Dialect::Csv(b';') => top.width + 1,
            Dialect::Tabs => usize::MAX,
            _ => top.width,
        };
        (top.is_evident(), top.agreeing, cells)
    };
    let tables = others.into_iter().chain([tabs.clone()]).flatten().filter(|top| top.width > 1 && is_plausible(top));
    tables.max_by_key(rank).or_else(|| if start.is_guessed { tabs } else { find(Dialect::Csv(b',')) })
}

pub(super) fn find(window: &[u8], dialect: Dialect, settings: &Settings) -> Option<Top> {
    let lines = lines(window, dialect);
    let is_row = |line: &&Line| !line.is_comment() && (settings.options.no_header || !line.names_separator());
    let mut rows: Vec<Line> = lines.iter().filter(is_row).copied().collect();
    let is_ragged = settings.options.ragged;
    if settings.options.no_header {
        return without_header(window, &lines, &rows, dialect, settings);
    }
    let (first, is_short) = first_row(&mut rows, dialect, is_ragged);
    let (titles, rows) = rows.split_at(first);
    let above = rows.first().map_or(window.len(), |row| row.start);
    let mut width = rows.first().map_or_else(|| lines.last().map_or(1, |line| line.count), |row| row.count);
    width += usize::from(is_short);
    let is_header = |line: &&Line| {
        let is_remark =
            line.is_prose() && (width == 1 || rows.first().is_none_or(|row| row.is_names_above(rows.get(1))));
        let is_wider = is_ragged && line.count > width && !line.is_prose();
        let is_padded = line.filled == 1 && width > 2;
        let is_sentence = width == 1 && line.text.contains(&b' ');
        line.start < above
            && line.is_comment()
            && (line.count == width || is_wider)
            && !(is_remark || is_padded || is_sentence)
    };
    let mut commented = lines.iter().rev().filter(is_header).filter(|_| !is_short);
    let mut title = titles.first().map(|line| line.start);
    let (header, body, data) = match commented.next() {
        Some(header) => {
            // Rows between such a header and the first regular one are faulty data, not titles.
            let after = titles.iter().find(|line| line.start > header.start).map_or(above, |line| line.start);
            let body = lines.iter().rfind(|line| line.start < after).map_or(after, |line| line.next);
            title = title.filter(|&start| start < header.start);
            title = title.or(commented.rfind(|line| !line.is_prose()).map(|line| line.start));
            (header, body, rows)
        }
        None => rows.split_first().map(|(header, data)| (header, header.next, data))?,
    };
    width = width.max(header.count);
    let agreeing =
        data.iter().filter(|row| row.count == width || (is_ragged && (2..width).contains(&row.count))).count();
    let has_empty_end = is_short && data.iter().all(|row| row.text.last() == Some(&dialect.separator()));
    Some(Top {
        dialect,
        width,
        header: Some(header.start + lone_hash(header.text, dialect)),
        body,
        is_short,
        is_like_a_row: header.numbers > 0 && data.first().is_some_and(|row| row.numbers == header.numbers),
        has_empty_end,
        title,
        agreeing: agreeing + 1,
        others: data.len() - agreeing,
    })
}

/// Without a header nothing is a title, and a `#` line of the table's shape is a row.
fn without_header(window: &[u8], lines: &[Line], rows: &[Line], dialect: Dialect, settings: &Settings) -> Option<Top> {
    let first = rows.first().or(lines.last().filter(|line| !line.is_prose()))?;
    let widest = rows.iter().map(|row| row.count).chain([first.count, settings.options.names.len()]).max();
    let width = widest.filter(|_| settings.options.ragged).unwrap_or(first.count);
    let skipped = lines.iter().take_while(|line| line.is_comment() && (line.count != width || line.is_prose()));
    let agreeing = rows.iter().filter(|row| row.count == first.count).count();
    Some(Top {
        dialect,
        width,
        header: None,
        body: skipped.last().map_or(0, |line| line.next).min(window.len()),
        is_short: false,
        is_like_a_row: false,
        has_empty_end: false,
        title: None,
        agreeing,
        others: rows.len() - agreeing,
    })
}

/// How many of `rows` are titles, and whether the next is a header one name short.
fn first_row(rows: &mut [Line], dialect: Dialect, is_ragged: bool) -> (usize, bool) {
    // A spreadsheet pads a title with separators.
    let padded = rows.iter().take_while(|row| row.filled <= 1 && row.count > 2).count();
    if rows.get(padded).is_some_and(|row| row.filled == row.count.min(CELLS_JUDGED) && row.numbers == 0) {
        rows[..padded].iter_mut().for_each(|row| row.count = 1);
    }
    let mut votes = BTreeMap::new();
    rows.iter().filter(|row| row.count > 1).for_each(|row| *votes.entry(row.count).or_insert(0) += 1);
    let Some((width, votes)) = votes.into_iter().max_by_key(|&(_, votes)| votes) else { return (0, false) };
    let first = rows.iter().position(|row| row.count == width).unwrap_or(0);
    let (above, table) = rows.split_at(first);
    let Some((last, earlier)) = above.split_last() else { return (0, false) };
    if 4 * votes < 3 * table.len() && !is_ragged {
        return (0, false);
    }
    let are_titles = |titles: &[Line], header: &Line, next: Option<&Line>| {
        titles.iter().all(|title| {
            let is_one_cell = title.count == 1 && title.numbers == 0 && dialect != Dialect::Spaces;
            let is_sentence = dialect == Dialect::Spaces || title.text.windows(2).any(|pair| pair == b", ");
            let is_unlike_a_row = !is_ragged && (title.count < header.count || is_sentence);
            let is_narrow = !is_ragged && 2 * title.count <= header.count && dialect != Dialect::Spaces;
            (is_one_cell && header.numbers < header.count && next.is_some())
                || (is_unlike_a_row && header.is_names_above(next))
                || (is_narrow && header.numbers == 0 && next.is_some())
        })
    };
    // One word above two columns may as well be a title, or the header of one column with separators in it.
    let is_one_name = last.text.starts_with(b"\"") && table[0].text.starts_with(b"\"")
        || (table[0].numbers > 0 && !last.text.contains(&b' ') && dialect != Dialect::Spaces);
    let is_short = last.count + 1 == width
        && votes == table.len()
        && !table[0].is_names_above(table.get(1))
        && (last.count > 1 || is_one_name);
    if is_short && are_titles(earlier, last, table.first()) {
        (first - 1, true)
    } else {
        (if are_titles(above, &table[0], table.get(1)) { first } else { 0 }, false)
    }
}

/// Between spaces, the `#` of `# chrom pos` is no name.
fn lone_hash(text: &[u8], dialect: Dialect) -> usize {
    usize::from(dialect == Dialect::Spaces && text.starts_with(b"# "))
}

fn lines(window: &[u8], dialect: Dialect) -> Vec<Line<'_>> {
    let splitter = Splitter { dialect, width: 0, is_ragged: false };
    let (mut lines, mut record, mut start) = (Vec::new(), Record::new(CELLS_JUDGED), 0);
    while start < window.len() {
        let (end, mut next) = line_end(window, start);
        let text = &window[start..end];
        if text.iter().any(|&byte| byte != b' ') {
            // A quote in a comment joins nothing, and a malformed line counts as far as it could be split.
            let reach = if text.starts_with(b"#") { next } else { window.len() };
            next =
                splitter.split(&window[..reach], start + lone_hash(text, dialect), false, &mut record).unwrap_or(next);
            let cells = || record.cells.iter().map(|cell| cell.of(window));
            let filled = cells().filter(|cell| !cell.is_empty()).count();
            let numbers = cells().filter(|cell| is_number(cell)).count();
            lines.push(Line { start, next, text, count: record.count.max(1), filled, numbers });
        }
        start = next;
    }
    lines
}

/// With either decimal mark.
pub(super) fn is_number(cell: &[u8]) -> bool {
    cell.splitn(2, |&byte| byte == b',').all(|part| parse_float(part).is_some())
}
