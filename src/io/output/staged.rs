//! A file that gets its name only when it is whole, and folders that stay only if the run succeeds.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags};
use rustix::process::{Resource, getrlimit};

use super::provisional::Provisional;
use crate::error::{Error, Result};

const HIDDEN_PREFIX: &str = ".gaul-";
/// The highest descriptors are left for inputs, spill files and the outputs being written.
const SPARE_DESCRIPTORS: u64 = 256;

/// Dropping this leaves nothing behind.
pub(super) struct Staged {
    /// The final path, past any symbolic links.
    path: PathBuf,
    hold: Hold,
    /// The file that has the bytes instead, and the one that was made for them.
    diverted: Option<(PathBuf, File)>,
}

enum Hold {
    /// The file has no name, so not even SIGKILL can strand it.
    Descriptor(File),
    Hidden(Provisional),
}

/// The folder that holds `path`.
pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Staged {
    /// Also gives the file to write to. `existing` describes the file that it will replace.
    pub fn create(path: PathBuf, existing: Option<&Metadata>) -> io::Result<(Staged, File)> {
        let mode = existing.map_or(0o666, |existing| existing.mode() & 0o777);
        if let Some(existing) = existing {
            // A rename would succeed all the same, and so would override the owner's wish.
            if existing.permissions().readonly() {
                return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the existing file is read-only"));
            }
            rustix::fs::access(&path, Access::WRITE_OK)?;
        }
        let (hold, file) = match create_unnamed(folder_of(&path), mode) {
            Some(file) => (Hold::Descriptor(file.try_clone()?), file),
            None => create_hidden(folder_of(&path), mode)?,
        };
        if let Some(existing) = existing {
            // Only root may give a file away, and some file systems have neither owners nor modes.
            let _ = fchown(&file, Some(existing.uid()), Some(existing.gid()))
                .or_else(|_| fchown(&file, None, Some(existing.gid())));
            let _ = file.set_permissions(Permissions::from_mode(mode));
        }
        Ok((Staged { path, hold, diverted: None }, file))
    }

    /// Trades the descriptor for a hidden name, if it is one of the spare ones.
    pub fn park(&mut self) -> io::Result<()> {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if let Hold::Descriptor(file) = &self.hold
            && file.as_raw_fd() as u64 + SPARE_DESCRIPTORS >= limit
        {
            self.hold = Hold::Hidden(link_hidden(file, folder_of(&self.path))?);
        }
        Ok(())
    }

    /// The bytes will be in the file at `path`, and not in `own`. Dropping this leaves that file.
    pub fn divert(&mut self, path: PathBuf, own: File) {
        self.diverted = Some((path, own));
    }

    pub fn is_diverted(&self) -> bool {
        self.diverted.is_some()
    }

    pub fn commit(self) -> io::Result<()> {
        if let Some((path, mut own)) = self.diverted {
            let (mut whole, wanted) = (File::open(&path)?, own.metadata()?);
            let moved = fchown(&whole, Some(wanted.uid()), Some(wanted.gid()))
                .and_then(|()| whole.set_permissions(wanted.permissions()))
                .and_then(|()| fs::rename(&path, &self.path));
            if moved.is_ok() {
                return Ok(());
            }
            io::copy(&mut whole, &mut own)?;
            crate::io::system::check_close(&own)?;
        }
        let hidden = match self.hold {
            // A link cannot replace a file, as a rename can.
            Hold::Descriptor(file) => match link(&file, &self.path) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                    link_hidden(&file, folder_of(&self.path))?
                }
                result => return result,
            },
            Hold::Hidden(hidden) => hidden,
        };
        hidden.rename(&self.path)
    }
}

/// `None` if the file system has no unnamed files, as NFS has not, or if there is no /proc to link one through.
fn create_unnamed(folder: &Path, mode: u32) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)).ok()?);
    descriptor_path(&file).exists().then_some(file)
}

fn create_hidden(folder: &Path, mode: u32) -> io::Result<(Hold, File)> {
    let create = |path: &Path| {
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        Ok(File::from(rustix::fs::open(path, flags, Mode::from_raw_mode(mode))?))
    };
    let (hidden, file) = with_hidden_name(folder, create)?;
    Ok((Hold::Hidden(hidden), file))
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn link(file: &File, path: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(CWD, descriptor_path(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

fn link_hidden(file: &File, folder: &Path) -> io::Result<Provisional> {
    Ok(with_hidden_name(folder, |path| link(file, path))?.0)
}

fn with_hidden_name<T>(folder: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(Provisional, T)> {
    Provisional::create(|| {
        let (made, path) = tempfile::Builder::new().prefix(HIDDEN_PREFIX).make_in(folder, make)?.keep()?;
        Ok((path, made))
    })
}

/// Folders made for a run's files. Unless kept, they go when this is dropped, which must be after those files are.
#[derive(Default)]
pub(crate) struct Folders {
    created: Vec<Provisional>,
}

impl Folders {
    /// Makes the folders that are missing above `file`.
    pub fn create_for(&mut self, file: &Path) -> Result<()> {
        let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.is_dir();
        let missing: Vec<&Path> = file.ancestors().skip(1).take_while(is_missing).collect();
        for &folder in missing.iter().rev() {
            match Provisional::create(|| fs::create_dir(folder).map(|()| (folder.to_owned(), ()))) {
                Ok((created, ())) => self.created.push(created),
                // Another job of the same array got there first.
                Err(_) if folder.is_dir() => {}
                Err(cause) => {
                    return Err(Error::io(format_args!("cannot make the folder {}", folder.display()), &cause));
                }
            }
        }
        Ok(())
    }

    pub fn keep(mut self) {
        self.created.drain(..).for_each(Provisional::keep);
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        self.created.drain(..).rev().for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_system_without_unnamed_files_gets_the_same_result() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        let stage = || {
            let (hold, mut file) = create_hidden(folder.path(), 0o600).unwrap();
            file.write_all(b"new").unwrap();
            Staged { path: path.clone(), hold, diverted: None }
        };
        drop(stage());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        stage().commit().unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        assert_eq!(fs::read(&path).unwrap(), b"new");
    }
}
