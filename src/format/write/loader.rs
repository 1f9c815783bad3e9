//! Outputs that take rows and not bytes: files with a layout of their own, and databases.

use std::path::{Path, PathBuf};

use super::Zones;
use crate::data::{Frame, Slot};
use crate::error::Result;
use crate::io::{CodecMemory, Compression, Destination, Finished};

/// How a plan writes such an output.
pub(crate) trait Loading: Send + Sync {
    fn open(
        &self,
        destination: Destination,
        compression: Compression,
        tmp: &Path,
        zones: Zones,
    ) -> Result<Box<dyn Loader>>;

    /// For a database: its file or URL, and the table, each in one spelling.
    fn table(&self) -> Option<(PathBuf, String)> {
        None
    }

    /// Every slot, at any depth, that its loader reads.
    fn slots(&self) -> Vec<Slot>;

    fn memory(&self) -> CodecMemory;
}

/// Runs the part of a batch's work that has to be done in the order of the rows.
pub(crate) type InTurn<'a> = &'a mut dyn FnMut(&mut dyn FnMut() -> Result<()>) -> Result<()>;

/// An open output. Dropping it takes back all that it has been given, if it is retractable.
pub(crate) trait Loader: Send + Sync {
    /// Workers call this side by side. It calls `in_turn` once.
    fn load(&self, frame: &Frame, in_turn: InTurn) -> Result<()>;

    fn is_retractable(&self) -> bool;

    fn finish(self: Box<Self>) -> Result<Finished>;
}
