//! The lines above the rows: the input's own, changed no more than the rows demand.

use std::collections::HashMap;

use super::super::cells::Field;
use super::fit::Placed;
use crate::data::{Kind, Shape};
use crate::format::Format;
use crate::format::genomic::{Definition, Verbatim, column_names};

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// Columns that are not BED's usual ones are named in a `#` line.
pub(super) fn bed(placed: &[Placed], verbatim: Option<&Verbatim>) -> Vec<u8> {
    let names: Vec<&str> = placed.iter().map(|&(name, _)| name).collect();
    let mut header = Vec::new();
    if let Some(Verbatim { header: read, names: read_names, .. }) = verbatim {
        if *read_names == names {
            return read.to_vec();
        }
        let is_names = |line: &[u8]| line.split(|&byte| byte == b'\t').count() >= 3;
        header.extend(lines(read).filter(|line| !is_names(line)).flatten());
    }
    if !column_names(Format::Bed).starts_with(&names) {
        let names: Vec<String> = names.iter().map(|name| name.replace(['\t', '\n', '\r'], " ")).collect();
        header.extend(format!("#{}\n", names.join("\t")).bytes());
    }
    header
}

pub(super) fn definition<'a>(section: &'static str, key: &'a Field) -> Definition<'a> {
    let is_list = key.shape.item().is_some();
    let kind = match key.shape.item().unwrap_or(&key.shape) {
        Shape::Leaf(leaf) if leaf.kind.is_number() || leaf.kind == Kind::Unknown => leaf.kind.clone(),
        Shape::Leaf(leaf) if leaf.kind == Kind::Bool && !is_list && section == "INFO" => Kind::Bool,
        _ => Kind::Text,
    };
    Definition { section, id: key.name.as_bytes(), kind, is_list }
}

/// A header that defines the `written` keys. `samples` names the sample columns, unless they are the input's own.
pub(super) fn vcf(read: &[u8], written: &[Definition], samples: Option<&[String]>) -> Vec<u8> {
    let fixed = format!("#{}", column_names(Format::Vcf)[..8].join("\t"));
    let bare = format!("##fileformat=VCFv4.3\n{fixed}\n");
    let read = if read.is_empty() { bare.as_bytes() } else { read };
    let mut undefined: HashMap<_, _> = written.iter().map(|key| ((key.section, key.id), key)).collect();
    let mut header = Vec::new();
    for line in lines(read) {
        let defined = Definition::parse(line);
        let key = defined.as_ref().and_then(|defined| undefined.remove(&(defined.section, defined.id)));
        if let Some((_, key)) = defined.zip(key).filter(|(defined, key)| !defined.covers(key)) {
            key.write(line, &mut header);
            continue;
        }
        if line.starts_with(b"#CHROM") {
            let new = written.iter().filter(|key| undefined.remove(&(key.section, key.id)).is_some());
            new.for_each(|key| key.write(b"", &mut header));
            if let Some(samples) = samples {
                let format = if samples.is_empty() { "" } else { "\tFORMAT\t" };
                header.extend(format!("{fixed}{format}{}\n", samples.join("\t")).bytes());
                continue;
            }
        }
        header.extend_from_slice(line);
    }
    header
}
