//! Workbooks and XML, which are turned into a table and into JSONL as they are read, and so get the same inference.

pub(super) mod xlsx;
pub(super) mod xml;
