//! Opens a destination in the way that suits what is there.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::staged::{Staged, folder_of};
use crate::io::remote::Upload;
use crate::io::system;

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

#[derive(Debug, Clone)]
pub(crate) enum Destination {
    Stdout,
    Path(PathBuf),
    /// An object in S3, whose parts wait in the folder `tmp`.
    Object {
        url: String,
        tmp: PathBuf,
    },
    /// The output is appended on commit.
    Memory(Arc<Mutex<Vec<u8>>>),
    /// The encoder hands the rows on itself, so its bytes are dropped and nothing can be taken back.
    Iterator,
}

impl Destination {
    /// The name that messages use.
    pub fn name(&self) -> String {
        match self {
            Destination::Stdout => "standard output".to_owned(),
            Destination::Path(path) => crate::secrets::without_passwords(&path.to_string_lossy()).into_owned(),
            Destination::Object { url, .. } => url.clone(),
            Destination::Memory(_) => "the output buffer".to_owned(),
            Destination::Iterator => "the iterator".to_owned(),
        }
    }
}

pub(super) enum Target {
    Stdout(File),
    /// A device, a FIFO or an inherited descriptor.
    Direct(File),
    Staged(Staged, File),
    Object(Box<parking_lot::Mutex<Upload>>),
    Memory(Arc<Mutex<Vec<u8>>>),
}

impl Target {
    pub fn open(destination: Destination) -> io::Result<Target> {
        let target = match destination {
            Destination::Stdout => Target::Stdout(system::duplicate(io::stdout())?),
            Destination::Path(path) => Target::at(path)?,
            Destination::Object { url, tmp } => {
                Target::Object(Box::new(Upload::begin(&url, &tmp).map_err(io::Error::other)?.into()))
            }
            Destination::Memory(shared) => Target::Memory(shared),
            Destination::Iterator => Target::Direct(File::options().write(true).open("/dev/null")?),
        };
        if let Target::Stdout(file) | Target::Direct(file) = &target {
            system::widen_pipe(file);
        }
        Ok(target)
    }

    /// Follows links one at a time, since the last may dangle, or may be a descriptor under /proc.
    fn at(mut path: PathBuf) -> io::Result<Target> {
        for _ in 0..MOST_LINKS {
            let existing = match fs::symlink_metadata(&path) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.as_os_str().is_empty() => None,
                existing => Some(existing?),
            };
            match &existing {
                _ if path.as_os_str().as_bytes().ends_with(b"/") || existing.as_ref().is_some_and(|it| it.is_dir()) => {
                    return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a folder"));
                }
                Some(link) if link.is_symlink() && is_own_descriptor(&path) => {
                    if path.ends_with("1") {
                        return Ok(Target::Stdout(system::duplicate(io::stdout())?));
                    }
                    // The shell has already emptied the file, unless it was told to append.
                    return Ok(Target::Direct(File::options().append(true).open(path)?));
                }
                Some(link) if link.is_symlink() => path = folder_of(&path).join(fs::read_link(&path)?),
                Some(special) if !special.is_file() => {
                    return Ok(Target::Direct(File::options().write(true).open(path)?));
                }
                _ => return Staged::create(path, existing.as_ref()).map(|(staged, file)| Target::Staged(staged, file)),
            }
        }
        Err(rustix::io::Errno::LOOP.into())
    }

    pub fn file(&self) -> Option<&File> {
        match self {
            Target::Stdout(file) | Target::Direct(file) | Target::Staged(_, file) => Some(file),
            Target::Memory(_) | Target::Object(_) => None,
        }
    }
}

fn is_own_descriptor(path: &Path) -> bool {
    matches!((folder_of(path).canonicalize(), fs::canonicalize("/proc/self/fd")), (Ok(folder), Ok(own)) if folder == own)
}
