//! Batches to bytes: tables, JSON, plain lines and the genomic formats.

mod aligned;
mod cells;
mod delimited;
pub(crate) mod exact;
mod genomic;
mod indented;
mod json;
mod loader;
mod profile;
mod quoting;
#[cfg(test)]
mod tests;
mod typed;
mod zones;

use std::sync::Arc;

pub(crate) use genomic::{changed_samples, genomic_encoder, still_fits};
pub(crate) use indented::indented_json;
pub(crate) use json::write_json_values;
pub(crate) use loader::{InTurn, Loader, Loading};
pub(crate) use profile::profiler;
pub(crate) use typed::typed_loading;
pub(crate) use zones::{LateZones, Zones};

use super::options::Format;
use crate::data::{Frame, Shape, Slot};
use crate::error::{Error, Result};

/// The settled options of one output. JSON ignores all but the format.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Encoding {
    pub format: Format,
    /// A tab brings TSV's quoting, and any other separator RFC 4180's.
    pub separator: u8,
    pub has_header: bool,
    /// Written for missing values, and in place of the markers that are missing.
    pub missing: Option<String>,
    pub has_decimal_comma: bool,
}

/// Says that a frame's one row holds only some items, at least one, of a list that is reached through entities.
/// Fields ahead of the list are written from the first piece, and those after it from the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ListPiece {
    pub list: Slot,
    pub is_first: bool,
    pub is_last: bool,
}

/// An output is the header, then the encoded batches less the first row's joint, then the footer.
pub(crate) trait Encoder: Send + Sync {
    fn header(&self) -> Vec<u8>;

    /// What `encode` puts before every row.
    fn joint(&self) -> &'static [u8] {
        b""
    }

    /// Appends the rows of `frame`. A `piece` may be given only if the encoder can stream lists.
    fn encode(&self, frame: &Frame, piece: Option<ListPiece>, out: &mut Vec<u8>) -> Result<()>;

    fn footer(&self, _has_rows: bool) -> Vec<u8> {
        Vec::new()
    }

    /// Fails as a closed pipe does, if it is known without writing that no more rows are wanted.
    fn check_wanted(&self) -> Result<()> {
        Ok(())
    }

    fn can_stream_lists(&self) -> bool {
        false
    }

    /// Whether it takes batches in order.
    fn needs_order(&self) -> bool {
        false
    }

    /// Whether it serves one output, and may hold rows back until a later batch or the footer.
    fn has_state(&self) -> bool {
        false
    }

    /// Every slot, at any depth, that `encode` reads.
    fn slots(&self) -> Vec<Slot>;
}

/// The encoder for rows of `shape`, which is an entity.
pub(crate) fn encoder(encoding: &Encoding, shape: &Shape, is_single: bool) -> Result<Arc<dyn Encoder>> {
    Ok(match encoding.format {
        Format::Tsv | Format::Csv => Arc::new(delimited::Delimited::table(encoding, shape)?),
        Format::Lines => Arc::new(delimited::Delimited::lines(encoding, shape)?),
        Format::Vcf | Format::Bed | Format::Gff | Format::Gtf => genomic_encoder(encoding, shape, None, &[])?,
        Format::Table => Arc::new(aligned::Aligned::new(encoding, shape)?),
        Format::Json | Format::Jsonl => Arc::new(json::Json::new(encoding.format, shape, is_single)),
        other => return Err(Error::meta(format!("gaul does not write {other}")).hint("name another format with --to")),
    })
}
