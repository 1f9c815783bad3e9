//! What cells show about their column's type, and whether a cell fits a declared one.

use std::ops::BitOr;

use memchr::memmem;

use super::super::Settings;
use super::super::schema::spells;
use crate::data::number::{Numeric, classify_at, float_at, int_at, is_marker, parse_bool, parse_float};
use crate::data::numerals::{LANES, Numerals, lanes_outside};
use crate::data::simd::widest;
use crate::data::time::{Moment, parse_date};
use crate::data::{Kind, Range};

/// The kinds that some cell has ruled out, and what else has been seen. More cells only ever add bits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::format::read) struct Evidence(pub u16);

const UNKNOWN: u16 = 1;
const BOOL: u16 = 1 << 1;
const INT: u16 = 1 << 2;
const POINT_FLOAT: u16 = 1 << 3;
const COMMA_FLOAT: u16 = 1 << 4;
const DATE: u16 = 1 << 5;
const DATETIME: u16 = 1 << 6;
const ALL_KINDS: u16 = (1 << 7) - 1;
const MARKER: u16 = 1 << 7;
const EMPTY: u16 = 1 << 8;
const LIST: u16 = 1 << 9;

impl BitOr for Evidence {
    type Output = Evidence;

    fn bitor(self, more: Evidence) -> Evidence {
        Evidence(self.0 | more.0)
    }
}

impl Evidence {
    pub const TEXT: Evidence = Evidence(ALL_KINDS);

    /// The narrowest kind that is left, as its bit.
    pub fn narrowest(self) -> u16 {
        (!self.0 & ALL_KINDS).isolate_lowest_one()
    }

    pub fn kind(self) -> Kind {
        match self.narrowest() {
            UNKNOWN => Kind::Unknown,
            BOOL => Kind::Bool,
            INT => Kind::Int,
            POINT_FLOAT | COMMA_FLOAT => Kind::Float,
            DATE => Kind::Date,
            DATETIME => Kind::Datetime,
            _ => Kind::Text,
        }
    }

    pub fn is_text(self) -> bool {
        self.narrowest() == 0
    }

    pub fn has_decimal_comma(self) -> bool {
        self.narrowest() == COMMA_FLOAT
    }

    pub fn has_marker(self) -> bool {
        self.0 & MARKER != 0
    }

    pub fn without_marker(self) -> Evidence {
        Evidence(self.0 & !MARKER)
    }

    pub fn is_list(self) -> bool {
        self.0 & LIST != 0
    }

    pub fn is_optional(self) -> bool {
        self.0 & EMPTY != 0 || (self.has_marker() && !self.is_text())
    }

    /// Whether each cell could be an int or a float.
    pub fn allows_number(self) -> bool {
        !self.0 & (POINT_FLOAT | COMMA_FLOAT) != 0
    }

    /// Only whether there is a list.
    pub fn of_structure(self) -> Evidence {
        Evidence(self.0 & LIST)
    }
}

/// How an input spells its values.
#[derive(Clone)]
pub(in crate::format::read) struct Spelling {
    /// The float bits that the decimal marks in use allow.
    floats: u16,
    missing: Vec<Vec<u8>>,
    bools: Vec<Vec<u8>>,
    /// For declared lists, and for inferred ones if `infers_lists`.
    list_separator: memmem::Finder<'static>,
    pub infers_lists: bool,
}

impl Spelling {
    pub fn new(settings: &Settings, separator: u8) -> Spelling {
        let options = &settings.options;
        let floats = match settings.decimal_mark {
            Some(b',') => COMMA_FLOAT,
            None if separator == b';' && options.lists.as_deref() != Some(",") => POINT_FLOAT | COMMA_FLOAT,
            _ => POINT_FLOAT,
        };
        Spelling {
            floats,
            missing: settings.missing.clone(),
            bools: options.true_text.iter().chain(&options.false_text).map(|text| text.clone().into_bytes()).collect(),
            list_separator: memmem::Finder::new(options.lists.as_deref().unwrap_or(",")).into_owned(),
            infers_lists: options.lists.is_some(),
        }
    }

    pub fn allows_decimal_comma(&self) -> bool {
        self.floats & COMMA_FLOAT != 0
    }

    /// The cell, unless it is missing whatever the kind.
    #[inline(always)]
    pub fn value<'a>(&self, bytes: &'a [u8], range: Range) -> Option<&'a [u8]> {
        range.of(bytes).filter(|cell| !cell.is_empty() && !self.missing.iter().any(|marker| marker == cell))
    }

    /// The parts of a cell that is not missing.
    pub fn items<'a>(&'a self, bytes: &'a [u8], range: Range) -> impl Iterator<Item = Range> + 'a {
        let separator = self.list_separator.needle().len();
        let (mut next, end) = (Some(range.start as usize), range.end as usize);
        std::iter::from_fn(move || {
            let start = next?;
            let found = self.list_separator.find(&bytes[start..end]).map(|length| start + length);
            next = found.map(|found| found + separator);
            Some(Range::new(start, found.unwrap_or(end)))
        })
    }

    /// Adds `cells` to what is `known`.
    #[inline]
    pub fn observe(&self, known: Evidence, bytes: &[u8], cells: impl Iterator<Item = Range>) -> Evidence {
        let is_usual = self.floats == POINT_FLOAT && self.missing.is_empty() && self.bools.is_empty();
        // A few cells would cost as much as a full set of lanes.
        if is_usual && !self.infers_lists && known.allows_number() && cells.size_hint().0 >= LANES {
            return Evidence(widest(
                #[inline(always)]
                || self.observe_numbers(known.0, bytes, cells),
            ));
        }
        if !self.infers_lists {
            return Evidence(cells.fold(known.0, |known, range| known | self.judge(known, bytes, range)));
        }
        Evidence(cells.fold(known.0, |known, range| {
            if self.value(bytes, range).is_none() {
                return known | EMPTY;
            }
            let list = |item: Range| if item == range { 0 } else { LIST };
            self.items(bytes, range).fold(known, |known, item| known | list(item) | self.judge(known, bytes, item))
        }))
    }

    /// [`Spelling::judge`] of each cell, with no branch for the numbers, dots and empty cells that mix at random.
    #[inline(always)]
    fn observe_numbers(&self, mut known: u16, bytes: &[u8], mut cells: impl Iterator<Item = Range>) -> u16 {
        let mut ranges = [Range::MISSING; LANES];
        loop {
            let mut count = 0;
            for (range, cell) in ranges.iter_mut().zip(&mut cells) {
                (*range, count) = (cell, count + 1);
            }
            if count == 0 {
                return known;
            }
            let seen = Numerals::read(bytes, &ranges[..count]);
            let numbers = seen.numbers & !(seen.wholes & seen.longer_than(18));
            let empties = !seen.longer_than(0) & ((1 << count) - 1);
            let shown = [
                (numbers, ALL_KINDS & !POINT_FLOAT & !INT),
                (numbers & !seen.wholes, INT),
                (seen.dots, MARKER),
                (empties, EMPTY),
            ];
            for (mask, bits) in shown {
                known |= u16::from(mask != 0) * bits;
            }
            for lane in lanes_outside(numbers | seen.dots | empties, count) {
                known |= self.judge(known, bytes, ranges[lane]);
            }
        }
    }

    #[inline(always)]
    fn judge(&self, known: u16, bytes: &[u8], range: Range) -> u16 {
        let Some(cell) = self.value(bytes, range) else { return EMPTY };
        if known & ALL_KINDS == ALL_KINDS {
            return 0;
        }
        let fits = match classify_at(bytes, range) {
            Numeric::Int => INT | self.floats,
            Numeric::Float if self.floats == POINT_FLOAT || cell.contains(&b'.') => self.floats & POINT_FLOAT,
            Numeric::Float => self.floats,
            Numeric::No if is_marker(cell) => return MARKER,
            Numeric::No => self.other_kinds(cell),
        };
        let is_bool = self.bools.iter().any(|spelling| spelling == cell);
        ALL_KINDS & !(fits | if is_bool { BOOL } else { 0 })
    }

    fn other_kinds(&self, cell: &[u8]) -> u16 {
        let is_float = |pointed: &[u8]| classify_at(pointed, Range::new(0, pointed.len())) == Numeric::Float;
        if parse_bool(cell).is_some() {
            BOOL
        } else if parse_date(cell).is_some() {
            DATE | DATETIME
        } else if self.with_point(cell, is_float) {
            COMMA_FLOAT
        } else if Moment::parse(cell).is_some() {
            DATETIME
        } else {
            0
        }
    }

    /// Whether `cell` has a decimal comma, and passes `test` with a point in its place.
    fn with_point(&self, cell: &[u8], test: impl Fn(&[u8]) -> bool) -> bool {
        let mut buffer = [0; 64];
        let Some(pointed) = buffer.get_mut(..cell.len()).filter(|_| self.allows_decimal_comma()) else { return false };
        let Some(comma) = cell.iter().position(|&byte| byte == b',') else { return false };
        pointed.copy_from_slice(cell);
        pointed[comma] = b'.';
        test(pointed)
    }

    /// Whether a cell, or an item of one, is missing or a value of the declared `kind`.
    #[inline]
    pub fn fits(&self, kind: &Kind, bytes: &[u8], range: Range) -> bool {
        let Some(cell) = self.value(bytes, range) else { return true };
        let is_value = match kind {
            Kind::Int => int_at(bytes, range).is_some(),
            Kind::Float if float_at(bytes, range).is_some() => self.floats != COMMA_FLOAT || !cell.contains(&b'.'),
            Kind::Float => self.with_point(cell, |pointed| parse_float(pointed).is_some()),
            Kind::Bool => parse_bool(cell).is_some() || self.bools.iter().any(|spelling| spelling == cell),
            Kind::Json => serde_json::from_slice::<serde::de::IgnoredAny>(cell).is_ok(),
            _ => spells(kind, cell),
        };
        is_value || (!kind.is_text() && is_marker(cell))
    }
}
