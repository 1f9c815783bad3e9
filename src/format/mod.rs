//! File formats: bytes to batches and back, and the inference of types.

mod options;
mod write;

pub use options::{Format, ReadOptions, WriteOptions};
pub(crate) use write::{Encoder, Encoding, ListPiece, encoder, write_json_values};
