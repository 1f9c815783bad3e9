//! Frees stretches of spill files on a thread of its own.
//!
//! To free what has reached the disk can take seconds: the file system may write it out first, trim it or ask a server.
//! A worker that waited for that would hold up all those behind it in the order.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock, Weak};

use super::SpillFile;

const MOST_WAITING: usize = 1024;

/// A stretch whose file has been closed in the meantime is passed over.
struct Request {
    file: Weak<SpillFile>,
    offset: u64,
    length: u64,
}

#[derive(Default)]
pub(crate) struct Discarder(OnceLock<SyncSender<Request>>);

impl Discarder {
    /// False if too many stretches are waiting, or if no thread could be started.
    pub fn accepts(&self, file: &Arc<SpillFile>, offset: u64, length: u64) -> bool {
        let start = || {
            let (sender, requests) = sync_channel::<Request>(MOST_WAITING);
            let _ = std::thread::Builder::new().spawn(move || {
                for Request { file, offset, length } in requests {
                    file.upgrade().inspect(|file| file.discard(offset, length));
                }
            });
            sender
        };
        self.0.get_or_init(start).try_send(Request { file: Arc::downgrade(file), offset, length }).is_ok()
    }
}
