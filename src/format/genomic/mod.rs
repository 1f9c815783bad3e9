//! What the readers and the writers of VCF, BED, GFF and GTF share.

mod definition;
mod pairs;

use std::collections::HashSet;
use std::sync::Arc;

pub(super) use definition::Definition;
pub(super) use pairs::{Pair, for_each_pair};

use super::Format;
use crate::data::{Shape, Slot};

const VCF_COLUMNS: [&str; 9] = ["CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", SAMPLES];
const FEATURE_COLUMNS: [&str; 9] =
    ["chrom", "source", "type", "start", "end", "score", "strand", "phase", "attributes"];
const BED_COLUMNS: [&str; 12] = [
    "chrom",
    "start",
    "end",
    "name",
    "score",
    "strand",
    "thickStart",
    "thickEnd",
    "itemRgb",
    "blockCount",
    "blockSizes",
    "blockStarts",
];

/// The field that stands for a VCF's FORMAT column and all after it.
pub(super) const SAMPLES: &str = "samples";
pub(crate) const SAMPLE_NAME: &str = "name";

/// Stands for the keys that no row has shown yet, in a plan that is made only to see whether they would be read.
pub(super) const UNSEEN_KEY: &str = "\t";

/// The fields that a format's columns are read as.
pub(super) fn column_names(format: Format) -> &'static [&'static str] {
    match format {
        Format::Vcf => &VCF_COLUMNS,
        Format::Bed => &BED_COLUMNS,
        _ => &FEATURE_COLUMNS,
    }
}

/// Whether a header has every line of `other` that says how a VCF's keys and samples are read.
pub(super) fn defines_all(header: &[u8], other: &[u8]) -> bool {
    fn lines(header: &[u8]) -> impl Iterator<Item = &[u8]> {
        let is_defining = |line: &&[u8]| line.starts_with(b"#CHROM") || Definition::parse(line).is_some();
        header.split(|&byte| byte == b'\n').filter(is_defining)
    }
    let defined: HashSet<&[u8]> = lines(header).collect();
    lines(other).all(|line| defined.contains(line))
}

/// What lets an input be written back as it was read.
#[derive(Clone)]
pub(crate) struct Verbatim {
    pub format: Format,
    /// The lines above the first row.
    pub header: Arc<[u8]>,
    /// The fields as they were read.
    pub names: Vec<String>,
    /// Each field's name and shape as it was read, and the slot of its column's text. That slot is in no shape, unless
    /// the field is a plain cell. Empty once the rows are no longer the input's own.
    pub columns: Vec<(String, Shape, Slot)>,
}

impl Verbatim {
    /// The slot of the text that a field was read from, if no step has changed the field.
    pub fn text_of(&self, name: &str, shape: &Shape) -> Option<Slot> {
        self.column(name).filter(|&(read, _)| read == shape).map(|(_, text)| text)
    }

    /// Whether the rows of `other` mean the same under this header.
    pub fn can_head(&self, other: &Verbatim) -> bool {
        (self.format, &self.names) == (other.format, &other.names) && defines_all(&self.header, &other.header)
    }

    pub(super) fn column(&self, name: &str) -> Option<(&Shape, Slot)> {
        self.columns.iter().find(|(read, ..)| read == name).map(|(_, shape, text)| (shape, *text))
    }
}
