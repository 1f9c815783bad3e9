//! Whether rows fit a format, and which field goes in which column.

use super::super::cells::is_plain;
use crate::data::{Shape, quoted_name};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::format::genomic::{SAMPLE_NAME, SAMPLES, Verbatim, column_names};

/// A column's name, and its field if the rows have one.
pub(super) type Placed<'a> = (&'a str, Option<&'a Shape>);

/// Whether rows that were read in this format are still best written in it: they have its fields, in its order.
pub(crate) fn still_fits(format: Format, shape: &Shape, verbatim: Option<&Verbatim>) -> bool {
    let names: Vec<&str> = shape.fields().iter().map(|(name, _)| name.as_str()).collect();
    let least = match format {
        Format::Bed => 3,
        Format::Vcf => 8,
        _ => 9,
    };
    let is_standard = names.len() >= least && column_names(format).starts_with(&names);
    let is_as_read = verbatim.is_some_and(|verbatim| verbatim.names == names);
    (is_standard || is_as_read) && place(format, shape, verbatim).is_ok()
}

pub(super) fn place<'a>(format: Format, shape: &'a Shape, verbatim: Option<&Verbatim>) -> Result<Vec<Placed<'a>>> {
    let fields = shape.fields().iter().map(|(name, shape)| (name.strip_prefix('#').unwrap_or(name), shape));
    let mut rest: Vec<(&str, &Shape)> = fields.collect();
    let (names, needed): (&[&str], &[&str]) = match format {
        // A header may call the first three columns anything.
        Format::Bed
            if verbatim.is_some_and(|read| rest.iter().map(|field| field.0).take(3).eq(read.names.iter().take(3))) =>
        {
            (&[], &[])
        }
        Format::Bed => (&column_names(format)[..3], &column_names(format)[..3]),
        Format::Vcf => (column_names(format), &["CHROM", "POS", "REF", "ALT"]),
        _ => (column_names(format), &["chrom", "type", "start", "end"]),
    };
    let mut take = |wanted: &str| {
        let exact = rest.iter().position(|(name, _)| *name == wanted);
        let at = exact.or_else(|| rest.iter().position(|(name, _)| name.eq_ignore_ascii_case(wanted)))?;
        Some(rest.remove(at).1)
    };
    let mut placed: Vec<Placed> = names.iter().map(|&name| (name, take(name))).collect();
    placed.retain(|&(name, field)| name != SAMPLES || field.is_some());
    let lacking = placed.iter().filter(|(name, field)| field.is_none() && needed.contains(name));
    let lacking: Vec<&str> = lacking.map(|&(name, _)| name).collect();
    if !lacking.is_empty() {
        return Err(Error::meta(format!("the result lacks {}, which {format} needs", lacking.join(", ")))
            .hint("`rename` or `set` the fields, or write `--to tsv` or `--to jsonl`"));
    }
    if format == Format::Bed {
        placed.extend(rest.into_iter().map(|(name, shape)| (name, Some(shape))));
    } else if let Some((extra, _)) = rest.first() {
        let (extra, keys) = (quoted_name(extra), if format == Format::Vcf { "INFO" } else { "attributes" });
        return Err(Error::meta(format!("{format} has no column for {extra}"))
            .hint(format!("`nest {extra} under {keys}` or `remove` it, or write `--to tsv` or `--to jsonl`")));
    }
    placed.iter().try_for_each(|&(name, field)| field.map_or(Ok(()), |field| check(format, name, field)))?;
    Ok(placed)
}

fn holds_pairs(format: Format, name: &str) -> bool {
    matches!((format, name), (Format::Vcf, "INFO") | (Format::Gff | Format::Gtf, "attributes"))
}

fn check(format: Format, name: &str, field: &Shape) -> Result<()> {
    let misfit = |path: &str, shape: &Shape, wanted: &str| {
        let found = match shape {
            Shape::Entity(_) => "an entity".to_owned(),
            Shape::List(_, item) if matches!(**item, Shape::Entity(_)) => "a list of entities".to_owned(),
            _ => shape.to_type().to_string(),
        };
        Err(Error::meta(format!("{path} is {found}, but {format} needs {wanted} there"))
            .hint("reshape it, or write `--to jsonl`"))
    };
    let is_values = |shape: &Shape| is_plain(shape.item().unwrap_or(shape));
    let keys = match field {
        Shape::List(_, sample)
            if (format, name) == (Format::Vcf, SAMPLES) && sample.field(SAMPLE_NAME).is_some_and(is_plain) =>
        {
            sample.fields()
        }
        _ if (format, name) == (Format::Vcf, SAMPLES) => {
            return misfit(name, field, "a list of entities that have a `name`");
        }
        Shape::Entity(keys) if holds_pairs(format, name) => keys,
        _ if is_values(field) => &[],
        _ => return misfit(&quoted_name(name), field, "a plain value or a list of them"),
    };
    for (key, shape) in keys {
        let path = format!("{name}.{}", quoted_name(key));
        if !is_values(shape) {
            return misfit(&path, shape, "a plain value or a list of them");
        }
    }
    Ok(())
}
