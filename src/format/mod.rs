//! File formats: bytes to batches and back, and the inference of types.

mod options;

pub use options::{Format, ReadOptions, WriteOptions};
