//! File formats: bytes to batches and back, and the inference of types.

mod genomic;
mod options;
mod read;
mod write;

pub(crate) use genomic::{SAMPLE_NAME, Verbatim};
pub(crate) use options::separator_byte;
pub use options::{Format, ReadOptions, WriteOptions};
pub(crate) use read::{
    Binding, Change, Dataset, InputStyle, JsonValues, Passed, Scan, ScanRequest, locations, resolve_type, schema_json,
};
pub(crate) use write::{
    Encoder, Encoding, ListPiece, changed_samples, encoder, genomic_encoder, still_fits, write_json_values,
};
