//! Tagged frames of bytes, as they pass through pipes and lie in the shared folder.
//!
//! A frame is a tag and a length, 32 bits each and little-endian, and that many bytes. The tag `END` ends a series, so
//! one that is cut short never looks whole.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sort::Parcel;

const END: u32 = u32::MAX;

pub(super) fn write(out: &mut impl Write, tag: usize, parts: &[&[u8]]) -> io::Result<()> {
    let length = u32::try_from(parts.iter().map(|part| part.len()).sum::<usize>()).map_err(io::Error::other)?;
    out.write_all([tag as u32, length].map(u32::to_le_bytes).as_flattened())?;
    parts.iter().try_for_each(|part| out.write_all(part))
}

pub(super) fn end(out: &mut impl Write) -> io::Result<()> {
    write(out, END as usize, &[]).and_then(|()| out.flush())
}

pub(super) fn read(input: &mut impl Read) -> io::Result<Option<(usize, Vec<u8>)>> {
    let mut header = [[0; 4]; 2];
    input.read_exact(header.as_flattened_mut())?;
    let [tag, length] = header.map(u32::from_le_bytes);
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes)?;
    Ok((tag != END).then_some((tag as usize, bytes)))
}

/// A frame of bytes, and then a line of JSON about them.
pub(super) fn write_labelled(out: &mut impl Write, tag: usize, label: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
    write(out, tag, &[bytes, b"\n", &serde_json::to_vec(label)?])
}

pub(super) fn read_labelled<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<Option<(usize, T, Vec<u8>)>> {
    let Some((tag, mut bytes)) = read(input)? else { return Ok(None) };
    let end = memchr::memrchr(b'\n', &bytes).ok_or(io::ErrorKind::InvalidData)?;
    let label = serde_json::from_slice(&bytes[end..])?;
    bytes.truncate(end);
    Ok(Some((tag, label, bytes)))
}

pub(super) fn write_parcel(out: &mut impl Write, tag: usize, parcel: &Parcel) -> io::Result<()> {
    write_labelled(out, tag, &parcel.label, &parcel.packed)
}
