//! Reads and writes on descriptors, with interruptions retried and no buffer cleared first.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, IntoRawFd};
use std::os::unix::fs::FileExt;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

#[cfg(test)]
use super::tests::faults::{self, Fault};
use crate::resources::MIB;

/// Repeats `call` until it is neither interrupted nor too early. Another process may have made a shared pipe
/// non-blocking.
fn patiently(file: &File, ready: PollFlags, mut call: impl FnMut() -> Result<usize, Errno>) -> io::Result<usize> {
    loop {
        match call() {
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => drop(rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(file, ready)], None))?),
            result => return Ok(result?),
        }
    }
}

/// Appends up to `most` bytes with one read, at `offset` or else at the file's position. 0 means the end.
pub(super) fn read_some(file: &File, offset: Option<u64>, most: usize, out: &mut Vec<u8>) -> io::Result<usize> {
    #[cfg(test)]
    faults::before(Fault::Read, file)?;
    out.try_reserve(most)?;
    let count = patiently(file, PollFlags::IN, || {
        let spare = &mut out.spare_capacity_mut()[..most];
        let (filled, _) = match offset {
            Some(offset) => rustix::io::pread(file, spare, offset)?,
            None => rustix::io::read(file, spare)?,
        };
        Ok(filled.len())
    })?;
    // SAFETY: the read initialised the first `count` bytes of the spare capacity.
    unsafe { out.set_len(out.len() + count) };
    Ok(count)
}

/// Appends the `length` bytes at `offset`, or fails with `UnexpectedEof`.
pub(super) fn read_exactly(file: &File, offset: u64, length: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let mut done = 0;
    while done < length {
        match read_some(file, Some(offset + done as u64), length - done, out)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

pub(super) fn write_all(file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        #[cfg(test)]
        faults::before(Fault::Write, file)?;
        match patiently(file, PollFlags::OUT, || rustix::io::write(file, bytes))? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => bytes = &bytes[count..],
        }
    }
    Ok(())
}

pub(super) fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    #[cfg(test)]
    faults::before(Fault::Write, file)?;
    file.write_all_at(bytes, offset)
}

/// A descriptor of our own for a standard stream, free of the standard library's buffer and lock.
pub(super) fn duplicate(stream: impl AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// For binary data, which the standard library's own handle would search for line feeds.
pub(crate) fn standard_output() -> io::Result<File> {
    duplicate(io::stdout()).inspect(widen_pipe)
}

/// Lets a pipe hold more than its default 64K, so that its two ends wake each other less often.
pub(super) fn widen_pipe(file: &File) {
    // This fails for what is no pipe, and past the user's allowance. Either way the file still works.
    if rustix::pipe::fcntl_getpipe_size(file).is_ok_and(|size| size < MIB) {
        let _ = rustix::pipe::fcntl_setpipe_size(file, MIB);
    }
}

/// Reports the write errors that NFS holds back until a close. Closing a duplicate is enough to get them.
pub(super) fn check_close(file: &File) -> io::Result<()> {
    #[cfg(test)]
    faults::before(Fault::Write, file)?;
    let descriptor = file.try_clone()?.into_raw_fd();
    // SAFETY: the descriptor is owned here, and is not used again.
    if unsafe { libc::close(descriptor) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
