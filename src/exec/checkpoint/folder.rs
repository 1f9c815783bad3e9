//! The checkpoint's folder: its lock, and the names that are gaul's in it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

const LOCK: &str = "gaul-checkpoint.lock";
const MANIFEST: &str = "gaul-checkpoint.manifest";
/// The numbers of a stage and of one of its files follow.
const PART: &str = "gaul-checkpoint.part-";

pub(super) struct Folder {
    path: PathBuf,
    /// The system releases it when the process dies.
    _lock: File,
}

/// Opens or creates one of the folder's files. They hold the user's rows, so nobody else may read them.
pub(super) fn open(path: &Path, truncates: bool) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(truncates);
    options.mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path)
}

impl Folder {
    pub fn lock(path: &Path) -> Result<Folder> {
        let unusable = |cause| failure(path, &cause).into_meta();
        fs::create_dir_all(path).map_err(unusable)?;
        let lock = open(&path.join(LOCK), false).map_err(unusable)?;
        let inode = |metadata: io::Result<fs::Metadata>| metadata.map(|metadata| metadata.ino()).ok();
        match lock.try_lock() {
            // A run that has just succeeded may have removed the file, which then locks nobody out.
            Ok(()) if inode(lock.metadata()) == inode(path.join(LOCK).metadata()) => {
                Ok(Folder { path: path.to_owned(), _lock: lock })
            }
            Err(TryLockError::Error(cause)) => Err(unusable(cause).hint("name a folder whose file system has locks")),
            _ => Err(Error::meta(format!("another run is using the checkpoint in {}", path.display()))
                .hint("give each job a folder of its own")),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn manifest(&self) -> PathBuf {
        self.path.join(MANIFEST)
    }

    pub fn part(&self, stage: usize, number: usize) -> PathBuf {
        self.path.join(format!("{PART}{stage}-{number}"))
    }

    pub fn failure(&self, cause: &io::Error) -> Error {
        failure(&self.path, cause)
    }

    pub fn remove_stages(&self, is_chosen: impl Fn(usize) -> bool) -> Result<()> {
        let stage_of = |name: &str| {
            let (stage, number) = name.strip_prefix(PART)?.split_once('-')?;
            number.parse::<usize>().and(stage.parse::<usize>()).ok()
        };
        for entry in fs::read_dir(&self.path).map_err(|cause| self.failure(&cause))? {
            let entry = entry.map_err(|cause| self.failure(&cause))?;
            if entry.file_name().to_str().and_then(stage_of).is_some_and(&is_chosen) {
                self.remove_file(&entry.path())?;
            }
        }
        Ok(())
    }

    /// The manifest goes first, so that it never names a file that is gone.
    pub fn clear(&self) -> Result<()> {
        self.remove_file(&self.manifest())?;
        self.remove_stages(|_| true)
    }

    pub fn remove(&self) -> Result<()> {
        self.clear()?;
        self.remove_file(&self.path.join(LOCK))
    }

    fn remove_file(&self, path: &Path) -> Result<()> {
        match fs::remove_file(path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(Error::io(format_args!("cannot remove {}", path.display()), &cause))
            }
            _ => Ok(()),
        }
    }
}

fn failure(path: &Path, cause: &io::Error) -> Error {
    Error::io(format_args!("cannot keep a checkpoint in {}", path.display()), cause)
}
