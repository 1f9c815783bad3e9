//! Functions of dates and times, and the conversions to them.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;

use super::arguments::texts_in;
use super::{Call, Function};
use crate::data::number::is_marker;
use crate::data::time::{Moment, parse_date, parse_time};
use crate::data::{Kind, Leaf, MISSING_INT, Shape, Slot};
use crate::error::{Error, Result, shown};
use crate::expr::rows::written;
use crate::expr::{Faults, calendar, try_each};
use crate::plan::Reliance;
use crate::plan::builder::Builder;
use crate::plan::coerce::{Term, is_textual};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "date(x, format?)",
        gives: "a date, less any time of day",
        example: [r#"date("03/02/2021", "%d/%m/%Y")"#, r#""2021-02-03""#],
        compile: |builder, call| read(builder, call, Kind::Date),
    },
    Function {
        usage: "datetime(x, format?)",
        gives: "a date and time; a date alone is its midnight",
        example: [r#"datetime("3 Feb 2021 2:05 PM")"#, r#""2021-02-03T14:05:00""#],
        compile: |builder, call| read(builder, call, Kind::Datetime),
    },
    Function {
        usage: "year(d)",
        gives: "the year, as an int",
        example: [r#"year("2021-02-03")"#, "2021"],
        compile: |builder, call| part(builder, call, |date| date.year().into()),
    },
    Function {
        usage: "month(d)",
        gives: "the month, from 1",
        example: [r#"month("2021-02-03")"#, "2"],
        compile: |builder, call| part(builder, call, |date| date.month().into()),
    },
    Function {
        usage: "day(d)",
        gives: "the day of the month",
        example: [r#"day("2021-02-03")"#, "3"],
        compile: |builder, call| part(builder, call, |date| date.day().into()),
    },
    Function {
        usage: "days_between(from, to)",
        gives: "`to` minus `from` in calendar days, whatever the times of day",
        example: [r#"days_between("2021-02-03", "2021-03-01")"#, "26"],
        compile: days_between,
    },
    Function {
        usage: "add_days(d, days)",
        gives: "a later or an earlier date, at the same time of day",
        example: [r#"add_days("2020-02-27", 3)"#, r#""2020-03-01""#],
        compile: add_days,
    },
    Function {
        usage: "format_time(d, format)",
        gives: "text; `d` may also be a time of day",
        example: [r#"format_time("2021-02-03", "%b %Y")"#, r#""Feb 2021""#],
        compile: format_time,
    },
];

/// A constant format is tried on this. No field needs padding, so what is written reads back in one way.
const EXAMPLE: Moment = Moment { local: DateTime::constant(2021, 11, 23, 22, 15, 16, 0), offset_seconds: Some(0) };
const FORMAT_HINT: &str = "a format is written as for strftime, such as \"%d/%m/%Y %H:%M:%S\"";

/// Reads the values of one argument as dates.
#[derive(Clone)]
struct Reader {
    slot: Slot,
    label: String,
    faults: Faults,
    /// The function that a message suggests.
    function: Kind,
}

impl Reader {
    /// For a date, a datetime or text.
    fn new(builder: &mut Builder, term: &Term) -> Result<Reader> {
        let leaf = term.leaf("a date")?;
        if !matches!(leaf.kind, Kind::Date | Kind::Datetime) && !is_textual(leaf) {
            return Err(term.mismatch("a date").hint("`date(…)` converts it"));
        }
        Reader::converting(builder, term, Kind::Date)
    }

    /// For any value, by its spelling.
    fn converting(builder: &mut Builder, term: &Term, function: Kind) -> Result<Reader> {
        Ok(Reader {
            slot: builder.spellings_for(term, &function)?,
            label: term.label.clone(),
            faults: builder.faults,
            function,
        })
    }

    #[inline]
    fn moment(&self, row: usize, text: Option<&[u8]>) -> Result<Option<Moment>> {
        let Some(text) = text else { return Ok(None) };
        match calendar::read(text) {
            None if !is_marker(text) => self.faults.raise(row, None, || self.refusal(text)),
            moment => Ok(moment),
        }
    }

    fn refusal(&self, text: &[u8]) -> String {
        let Reader { label, function, .. } = self;
        match calendar::likely_format(text) {
            Some(format) => format!(
                "{label} is {}, a kind of date that can be read in several ways; give its format, such as `{function}(…, {format:?})`",
                shown(text)
            ),
            None => format!(
                "{label} is {}, which is no {function}; `{function}(…, \"%d/%m/%Y\")` takes a format, and `try(…)` makes it missing",
                shown(text)
            ),
        }
    }
}

fn write_as(kind: &Kind, moment: Moment, out: &mut Vec<u8>) -> bool {
    if *kind == Kind::Date {
        calendar::write_date(moment.local.date(), out)
    } else {
        calendar::write_moment(moment, out)
    }
}

/// `term` as a date or a datetime. A value that already is one in ISO 8601 keeps its spelling.
pub(super) fn to_moment(builder: &mut Builder, term: &Term, kind: &Kind) -> Result<Leaf> {
    let reader = Reader::converting(builder, term, kind.clone())?;
    Ok(builder.result(kind.clone(), [term], &[reader.slot], move |frame| {
        let kind = &reader.function;
        let is_kept = |text: &[u8]| match kind {
            Kind::Date => parse_date(text).is_some(),
            _ => parse_date(text).is_none() && Moment::parse(text).is_some(),
        };
        super::conversion::respelled(frame.get(reader.slot).texts(), is_kept, |row, text, out| {
            Ok(reader.moment(row, Some(text))?.is_some_and(|moment| write_as(kind, moment, out)))
        })
    }))
}

/// `term` as a time of day, which may be that of a datetime.
pub(super) fn to_time(builder: &mut Builder, term: &Term) -> Result<Leaf> {
    let Reader { slot, label, faults, .. } = Reader::converting(builder, term, Kind::Time)?;
    Ok(builder.result(Kind::Time, [term], &[slot], move |frame| {
        let time_of = |text: &[u8]| match calendar::read_clock(text.trim_ascii()) {
            Some((time, offset)) => offset.is_none().then_some(time),
            None => calendar::read(text).filter(|_| text.contains(&b':')).map(|moment| moment.local.time()),
        };
        super::conversion::respelled(
            frame.get(slot).texts(),
            |text| parse_time(text).is_some(),
            |row, text, out| match time_of(text) {
                Some(time) => Ok(calendar::write_time(time, out)),
                None => faults
                    .raise(row, false, || format!("{label} is {}, which is no time such as 14:05:09", shown(text))),
            },
        )
    }))
}

/// Refuses a constant format that does not pass `test`.
fn check_format(format: &Term, test: impl FnOnce(&str) -> Result<(), jiff::Error>) -> Result<()> {
    let Some(text) = &format.constant else { return Ok(()) };
    let cause = if text.contains('%') {
        test(text).err().map(|cause| cause.to_string())
    } else {
        Some("it has no `%`".to_owned())
    };
    let refusal = |cause| Error::meta(format!("the format {} does not fit here: {cause}", shown(text.as_bytes())));
    cause.map_or(Ok(()), |cause| Err(refusal(cause).at(format.span).hint(FORMAT_HINT)))
}

fn read(builder: &mut Builder, call: &Call, kind: Kind) -> Result<Shape> {
    if call.args.len() == 1 {
        return super::conversion::convert(builder, call, &kind);
    }
    let [term, format] = call.terms(builder)?;
    check_format(&format, |format| {
        calendar::read_with(calendar::fields_of(EXAMPLE).to_string(format)?.as_bytes(), format.as_bytes()).map(drop)
    })?;
    let Reader { slot, label, faults, .. } = Reader::converting(builder, &term, kind.clone())?;
    let slots = [slot, builder.as_text(&format)?];
    let leaf = builder.result(kind.clone(), [&term, &format], &slots, move |frame| {
        written(&texts_in(frame, slots), |row, [text, format], out| match calendar::read_with(text, format) {
            Ok(moment) => Ok(write_as(&kind, moment, out)),
            Err(_) if is_marker(text) => Ok(false),
            Err(cause) => faults.raise(row, false, || {
                let cause = cause.to_string().escape_debug().to_string();
                format!("{label} is {}, which does not fit the format {}: {cause}", shown(text), shown(format))
            }),
        })
    });
    Ok(leaf.into())
}

/// The int that `apply` makes of the dates of the first `N` arguments.
fn of_dates<const N: usize>(
    builder: &mut Builder,
    call: &Call,
    apply: impl Fn([Date; N]) -> i64 + Send + Sync + 'static,
) -> Result<Shape> {
    let terms = call.terms::<N>(builder)?;
    let readers = terms.iter().map(|term| Reader::new(builder, term)).collect::<Result<Vec<_>>>()?;
    let slots: [Slot; N] = std::array::from_fn(|index| readers[index].slot);
    let leaf = builder.result(Kind::Int, &terms, &slots, move |frame| {
        let columns = texts_in(frame, slots);
        try_each(frame.len(), |row| {
            let mut dates = [Date::ZERO; N];
            for ((date, reader), texts) in dates.iter_mut().zip(&readers).zip(&columns) {
                let Some(moment) = reader.moment(row, texts.get(row))? else { return Ok(MISSING_INT) };
                *date = moment.local.date();
            }
            Ok(apply(dates))
        })
    });
    Ok(leaf.into())
}

fn part(builder: &mut Builder, call: &Call, of: fn(Date) -> i64) -> Result<Shape> {
    of_dates(builder, call, move |[date]| of(date))
}

fn days_between(builder: &mut Builder, call: &Call) -> Result<Shape> {
    of_dates(builder, call, |[from, to]| to.duration_since(from).as_hours() / 24)
}

fn add_days(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let [term, days] = call.terms(builder)?;
    let (reader, counts) = (Reader::new(builder, &term)?, builder.as_int(&days)?);
    builder.rely_on(term.leaf("a date")?, Reliance::Kind);
    let is_date = term.kind() == Some(&Kind::Date) || term.constant.as_ref().is_some_and(|text| !text.contains(':'));
    // Text may hold both, and a date is a valid spelling of a datetime.
    let kind = if is_date { Kind::Date } else { Kind::Datetime };
    let leaf = builder.result(kind, [&term, &days], &[reader.slot, counts], move |frame| {
        let counts = frame.get(counts).ints();
        written(&texts_in(frame, [reader.slot]), |row, [text], out| {
            let Some(moment) = reader.moment(row, Some(text))?.filter(|_| counts[row] != MISSING_INT) else {
                return Ok(false);
            };
            let later = jiff::Span::new().try_days(counts[row]).and_then(|days| moment.local.checked_add(days));
            let Some(local) = later.ok().filter(|later| later.year() >= 0) else {
                return reader.faults.raise(row, false, || {
                    format!("{} days from {} is outside the years 0 to 9999", counts[row], shown(text))
                });
            };
            if Moment::parse(text).is_none() {
                let kind = if text.contains(&b':') { Kind::Datetime } else { Kind::Date };
                return Ok(write_as(&kind, Moment { local, ..moment }, out));
            }
            let is_written = calendar::write_date(local.date(), out);
            out.extend_from_slice(&text["2021-02-03".len()..]);
            Ok(is_written)
        })
    });
    Ok(leaf.into())
}

fn format_time(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let [term, format] = call.terms(builder)?;
    let is_clock = term.kind() == Some(&Kind::Time);
    let example = if is_clock { Time::midnight().into() } else { calendar::fields_of(EXAMPLE) };
    check_format(&format, |format| example.to_string(format).map(drop))?;
    let reader = if is_clock { Reader::converting(builder, &term, Kind::Time)? } else { Reader::new(builder, &term)? };
    let slots = [reader.slot, builder.as_text(&format)?];
    let leaf = builder.result(Kind::Text, [&term, &format], &slots, move |frame| {
        written(&texts_in(frame, slots), |row, [text, format], out| {
            let clock = parse_time(text).map(BrokenDownTime::from);
            let fields = if clock.is_some() { clock } else { reader.moment(row, Some(text))?.map(calendar::fields_of) };
            let Some(fields) = fields else { return Ok(false) };
            fields.format(format, out).map(|()| true).or_else(|cause| {
                let (label, cause) = (&reader.label, || cause.to_string().escape_debug().to_string());
                reader.faults.raise(row, false, || {
                    format!("{label} is {}, which cannot be written as {}: {}", shown(text), shown(format), cause())
                })
            })
        })
    });
    Ok(leaf.into())
}
