//! Recognises containers that gaul does not open, which would otherwise be read as garbled text.

use crate::error::{Error, Result};
use crate::io::Compression;

/// The offset of a magic number, its bytes, what it marks, and the command that gives the content.
const CONTAINERS: [(usize, &[u8], &str, &str); 11] = [
    (0, b"PK\x03\x04", "a zip archive (or a workbook, which --from xlsx reads)", "unzip -p"),
    (0, b"PK\x05\x06", "an empty zip archive", "unzip -p"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", "7z x -so"),
    (0, b"Rar!\x1a\x07", "a RAR archive", "unrar p -inul"),
    (0, b"\x04\x22\x4d\x18", "compressed with LZ4", "lz4 -dc"),
    (0, b"\x1f\x9d", "compressed with compress", "gzip -dc"),
    (0, b"LZIP\x01", "compressed with lzip", "lzip -dc"),
    (0, b"BAM\x01", "a BAM file", "samtools view"),
    (0, b"BCF\x02", "a BCF file", "bcftools view"),
    (257, b"ustar\x0000", "a tar archive", "tar -xOf"),
    (257, b"ustar  \0", "a tar archive", "tar -xOf"),
];

/// Fails if `start`, the first bytes after any decompression, belongs to such a container.
pub(super) fn refuse(name: &str, start: &[u8]) -> Result<()> {
    for (offset, magic, what, command) in CONTAINERS {
        if start.get(offset..).is_some_and(|bytes| bytes.starts_with(magic)) {
            return Err(Error::data(format!("cannot read {name}: it is {what}"))
                .hint(format!("pipe its content in, as with `{command} FILE | gaul …`")));
        }
    }
    match Compression::from_content(start) {
        inner if inner != Compression::None && start.len() >= Compression::MAGIC_SIZE => {
            Err(Error::data(format!("cannot read {name}: it is compressed twice, with {inner} inside"))
                .hint("decompress it once and pipe the result in"))
        }
        _ => Ok(()),
    }
}
