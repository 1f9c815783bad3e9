//! Bytes in and out: sources, sinks, compression, atomic files and spill files.
//!
//! Only a [`Stream`] and a [`Discarder`] have a thread of their own. Each other operation is split into a short ordered
//! part and a long part that the engine's workers run side by side.

mod compression;
mod discarder;
mod input;
mod output;
mod remote;
mod spill;
mod system;
#[cfg(test)]
mod tests;

pub(crate) use compression::{CodecMemory, Compression, FileName};
pub(crate) use discarder::Discarder;
pub(crate) use input::{Block, Input, Location, SharedFile, Stream, Supply};
pub(crate) use output::{Destination, Finished, Folders, Job, Output, ScratchFolder, Written, uninterrupted};
pub use output::{ExitingAllocator, clean_up_on_signals};
#[cfg(feature = "databases")]
pub(crate) use remote::{CONNECT_TIME, check_password, decoded, parse_url, url_name};
pub(crate) use remote::{download, local_path, scheme};
pub(crate) use spill::{SpillFile, Stretch};
pub(crate) use system::standard_output;
