//! The ways in which a table's lines fall into cells, a record at a time. This is the general path, and the slow one.

use memchr::{memchr, memchr_iter, memchr2, memmem, memrchr};

use crate::data::Range;
use crate::resources::{KIB, MIB};

/// How far a quote in TSV is followed before it counts as a stray one.
const LONGEST_JOIN: usize = MIB;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// Only a wholly quoted cell is unquoted.
    Tabs,
    /// RFC 4180 with this separator.
    Csv(u8),
    /// The same, but for spaces after each separator, which belong to no cell.
    Padded(u8),
    /// Runs of spaces or tabs.
    Spaces,
    /// Each line is one cell.
    Lines,
}

/// Why there is no record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    /// The quote at this offset is still open at the end of the bytes.
    Unclosed(usize),
    /// The quote at this offset opens a cell that has text after its closing quote.
    Stray(usize),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Cell {
    /// Less any quotes around it.
    pub range: Range,
    pub is_quoted: bool,
}

impl Cell {
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        self.range.of(bytes).unwrap_or_default()
    }

    /// Appends the value, with doubled quotes made single.
    #[inline]
    pub fn append_to(self, bytes: &[u8], out: &mut Vec<u8>) {
        if !self.is_quoted {
            return self.range.append_to(bytes, out);
        }
        let mut rest = self.of(bytes);
        while let Some(quote) = memchr(b'"', rest) {
            out.extend_from_slice(&rest[..=quote]);
            rest = rest.get(quote + 2..).unwrap_or_default();
        }
        out.extend_from_slice(rest);
    }
}

/// The cells of one record. Those past `most` are only counted.
pub(super) struct Record {
    pub cells: Vec<Cell>,
    pub count: usize,
    most: usize,
}

impl Record {
    pub fn new(most: usize) -> Record {
        Record { cells: Vec::new(), count: 0, most }
    }

    fn clear(&mut self) {
        self.cells.clear();
        self.count = 0;
    }

    #[inline]
    fn push(&mut self, start: usize, end: usize, is_quoted: bool) {
        self.count += 1;
        if self.count <= self.most {
            self.cells.push(Cell { range: Range::new(start, end), is_quoted });
        }
    }
}

/// Splits records out of bytes that end with a line feed.
#[derive(Debug, Clone, Copy)]
pub(super) struct Splitter {
    pub dialect: Dialect,
    /// The cells in a record, which decides what a quote in TSV means. 0 while it is not known.
    pub width: usize,
    pub is_ragged: bool,
}

impl Dialect {
    pub fn of(separator: u8) -> Dialect {
        match separator {
            b'\t' => Dialect::Tabs,
            b' ' => Dialect::Spaces,
            _ => Dialect::Csv(separator),
        }
    }

    /// What follows a cell in a decoded table.
    pub fn separator(self) -> u8 {
        match self {
            Dialect::Tabs | Dialect::Spaces => b'\t',
            Dialect::Csv(separator) | Dialect::Padded(separator) => separator,
            Dialect::Lines => b'\n',
        }
    }
}

/// The end of the line's text and the start of the next line.
#[inline]
pub(super) fn line_end(bytes: &[u8], at: usize) -> (usize, usize) {
    let feed = memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |length| at + length);
    (feed - usize::from(feed > at && bytes[feed - 1] == b'\r'), (feed + 1).min(bytes.len()))
}

/// The quote that closes the one at `open`, passing over doubled ones.
fn closing_quote(bytes: &[u8], open: usize) -> Option<usize> {
    let mut at = open + 1;
    loop {
        at += memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// If a cell ends at `at`: where the next one starts, and whether that is on the next line.
fn cell_end(bytes: &[u8], at: usize, separator: u8) -> Option<(usize, bool)> {
    match bytes[at..] {
        [] => Some((at, true)),
        [b'\n', ..] => Some((at + 1, true)),
        [b'\r', b'\n', ..] => Some((at + 2, true)),
        [byte, ..] => (byte == separator).then_some((at + 1, false)),
    }
}

/// Adds the cell at `start` as it stands, and gives what [`cell_end`] does.
fn push_unquoted(bytes: &[u8], start: usize, separator: u8, record: &mut Record) -> (usize, bool) {
    let end = memchr2(separator, b'\n', &bytes[start..]).map_or(bytes.len(), |length| start + length);
    let is_last = bytes.get(end) != Some(&separator);
    record.push(start, end - usize::from(is_last && end > start && bytes[end - 1] == b'\r'), false);
    ((end + 1).min(bytes.len()), is_last)
}

impl Splitter {
    /// Splits the record at `at`, and gives the start of the next. Where `may_grow`, more bytes could follow.
    pub fn split(&self, bytes: &[u8], at: usize, may_grow: bool, record: &mut Record) -> Result<usize, Stop> {
        record.clear();
        match self.dialect {
            Dialect::Csv(separator) => split_csv(bytes, at, separator, false, record),
            Dialect::Padded(separator) => split_csv(bytes, at, separator, true, record),
            Dialect::Tabs => self.split_tabs(bytes, at, may_grow, record),
            Dialect::Spaces => Ok(split_spaces(bytes, at, record)),
            Dialect::Lines => {
                let (end, next) = line_end(bytes, at);
                record.push(at, end, false);
                Ok(next)
            }
        }
    }

    /// A line is taken at its tabs unless that leaves it, or the line after it, with the wrong number of cells.
    fn split_tabs(&self, bytes: &[u8], at: usize, may_grow: bool, record: &mut Record) -> Result<usize, Stop> {
        let (next, has_open_quote) = split_at_tabs(bytes, at, record);
        let is_next_whole = || next < bytes.len() && self.is_whole(&bytes[next..line_end(bytes, next).0]);
        if !has_open_quote || (record.count == self.width && (self.is_ragged || is_next_whole())) {
            return Ok(next);
        }
        let reach = if self.width == 0 { next } else { bytes.len().min(next + LONGEST_JOIN) };
        record.clear();
        let joined = self.split_joining(&bytes[..reach], at, may_grow && reach == bytes.len(), record)?;
        if record.count == self.width || self.width == 0 {
            return Ok(joined);
        }
        record.clear();
        Ok(split_at_tabs(bytes, at, record).0)
    }

    fn is_whole(&self, line: &[u8]) -> bool {
        memchr_iter(b'\t', line).count() + 1 == self.width
    }

    /// Lets a quoted cell hold tabs and line breaks, but never a line that could be a row.
    fn split_joining(&self, bytes: &[u8], mut at: usize, may_grow: bool, record: &mut Record) -> Result<usize, Stop> {
        loop {
            let mut quoted = None;
            if bytes.get(at) == Some(&b'"') {
                let close = closing_quote(bytes, at);
                let lines = bytes[at..close.unwrap_or(bytes.len())].split_inclusive(|&byte| byte == b'\n');
                let holds_row = lines.skip(1).any(|line| line.ends_with(b"\n") && self.is_whole(line));
                if close.is_none() && may_grow && !holds_row {
                    return Err(Stop::Unclosed(at));
                }
                quoted =
                    close.filter(|_| !holds_row).and_then(|close| Some((close, cell_end(bytes, close + 1, b'\t')?)));
            }
            let is_last;
            (at, is_last) = match quoted {
                Some((close, after)) => {
                    record.push(at + 1, close, true);
                    after
                }
                None => push_unquoted(bytes, at, b'\t', record),
            };
            if is_last {
                return Ok(at);
            }
        }
    }

    /// The end of the last whole record.
    pub fn boundary(&self, bytes: &[u8], has_quote: bool) -> Option<usize> {
        let lines = &bytes[..=memrchr(b'\n', bytes)?];
        match self.dialect {
            Dialect::Csv(separator) if has_quote => csv_boundary(lines, separator),
            Dialect::Tabs if has_quote => self.tabs_boundary(lines),
            Dialect::Padded(_) if has_quote => self.boundary_by_splitting(lines),
            _ => Some(lines.len()),
        }
    }

    fn tabs_boundary(&self, lines: &[u8]) -> Option<usize> {
        const LINES_TO_TRY: usize = 16;
        let mut record = Record::new(0);
        // No record goes on past a line that has all its cells and leaves no quote open.
        let starts = memchr_iter(b'\n', &lines[..lines.len() - 1]).rev().map(|feed| feed + 1).chain([0]);
        for start in starts.take(LINES_TO_TRY) {
            record.clear();
            let (next, has_open_quote) = split_at_tabs(lines, start, &mut record);
            if record.count == self.width && !has_open_quote {
                return Some(next);
            }
        }
        self.boundary_by_splitting(lines)
    }

    fn boundary_by_splitting(&self, lines: &[u8]) -> Option<usize> {
        let (mut at, mut record) = (0, Record::new(0));
        while let Some(Ok(next)) = (at < lines.len()).then(|| self.split(lines, at, true, &mut record)) {
            at = next;
        }
        (at > 0).then_some(at)
    }
}

/// Gives the start of the next line, and whether a cell starts with a quote yet is not wholly quoted.
fn split_at_tabs(bytes: &[u8], at: usize, record: &mut Record) -> (usize, bool) {
    let (end, next) = line_end(bytes, at);
    let (mut start, mut has_open_quote) = (at, false);
    for stop in memchr_iter(b'\t', &bytes[at..end]).map(|tab| at + tab).chain([end]) {
        let has_quote = start < stop && bytes[start] == b'"';
        if has_quote && closing_quote(&bytes[..stop], start) == Some(stop - 1) {
            record.push(start + 1, stop - 1, true);
        } else {
            record.push(start, stop, false);
            has_open_quote |= has_quote;
        }
        start = stop + 1;
    }
    (next, has_open_quote)
}

fn split_csv(bytes: &[u8], mut at: usize, separator: u8, is_padded: bool, record: &mut Record) -> Result<usize, Stop> {
    loop {
        if is_padded && record.count > 0 {
            at += bytes[at..].iter().take_while(|&&byte| byte == b' ').count();
        }
        let close = match bytes.get(at) {
            Some(b'"') => Some(closing_quote(bytes, at).ok_or(Stop::Unclosed(at))?),
            _ => None,
        };
        let is_last;
        (at, is_last) = match close.map(|close| (close, cell_end(bytes, close + 1, separator))) {
            Some((close, Some(after))) => {
                record.push(at + 1, close, true);
                after
            }
            // `"Ab" strain` can stand as it is. With a separator or a line inside, any reading could merge cells.
            Some((close, None)) if memchr2(separator, b'\n', &bytes[at..close]).is_some() => {
                return Err(Stop::Stray(at));
            }
            _ => push_unquoted(bytes, at, separator, record),
        };
        if is_last {
            return Ok(at);
        }
    }
}

fn split_spaces(bytes: &[u8], mut at: usize, record: &mut Record) -> usize {
    let (end, next) = line_end(bytes, at);
    let line = &bytes[..end];
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    loop {
        let Some(blanks) = line[at..].iter().position(|byte| !is_blank(byte)) else { return next };
        let start = at + blanks;
        let close = (line[start] == b'"').then(|| closing_quote(line, start)).flatten();
        if let Some(close) = close.filter(|close| line.get(close + 1).is_none_or(is_blank)) {
            record.push(start + 1, close, true);
            at = close + 1;
        } else {
            at = line[start..].iter().position(is_blank).map_or(end, |length| start + length);
            record.push(start, at, false);
        }
    }
}

/// Whether any cell of these lines starts with a quote. Other quotes are ordinary characters.
pub(super) fn has_quoted_cell(lines: &[u8], separator: u8) -> bool {
    lines.starts_with(b"\"") || [separator, b'\n'].iter().any(|&before| memmem::find(lines, &[before, b'"']).is_some())
}

/// An even run of quotes changes nothing. An odd one at the start of a cell opens it, and any other leaves the text
/// after it outside quotes, whatever came before. So the search can start from such a run near the end.
fn csv_boundary(lines: &[u8], separator: u8) -> Option<usize> {
    let could_open = |start: usize| start == 0 || lines[start - 1] == separator || lines[start - 1] == b'\n';
    let outside_before = |mut end: usize| {
        while let Some(last) = memrchr(b'"', &lines[..end]) {
            let start = lines[..last].iter().rposition(|&byte| byte != b'"').map_or(0, |other| other + 1);
            let stop = last + run_of_quotes(&lines[last..]);
            if (stop - start) % 2 == 1 && !could_open(start) {
                return stop;
            }
            end = start;
        }
        0
    };
    let search_from = |mut outside_from: usize| {
        let (mut at, mut is_inside, mut found) = (outside_from, false, None);
        while let Some(start) = memchr(b'"', &lines[at..]).map(|length| at + length) {
            at = start + run_of_quotes(&lines[start..]);
            if (at - start) % 2 == 1 {
                if !is_inside {
                    found = memrchr(b'\n', &lines[outside_from..start]).map(|feed| outside_from + feed + 1).or(found);
                }
                (is_inside, outside_from) = (!is_inside && could_open(start), at);
            }
        }
        if is_inside { found } else { Some(lines.len()) }
    };
    [0, 16 * KIB, lines.len()]
        .into_iter()
        .find_map(|back| search_from(outside_before(lines.len().saturating_sub(back))))
}

fn run_of_quotes(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&&byte| byte == b'"').count()
}
