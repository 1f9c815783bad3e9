//! File formats: bytes to batches and back, and the inference of types.

mod genomic;
mod options;
mod read;
mod write;

pub(crate) use genomic::{SAMPLE_NAME, Verbatim};
pub(crate) use options::separator_byte;
pub use options::{Format, ReadOptions, WriteOptions};
pub(crate) use read::{
    Binding, Bound, Change, Dataset, InputStyle, JsonValues, Lesson, Passed, Portion, RowSource, Scan, ScanRequest,
    SourceColumn, locations, resolve_type, schema_json,
};
pub(crate) use write::{
    Encoder, Encoding, InTurn, LateZones, ListPiece, Loader, Loading, Zones, changed_samples, encoder, exact,
    genomic_encoder, indented_json, profiler, still_fits, typed_loading, write_json_values,
};
