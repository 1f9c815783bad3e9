//! The kinds of compression, as names and as leading bytes tell them.

use std::fmt;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Compression {
    #[default]
    None,
    /// Any gzip when read, and BGZF when written.
    Gzip,
    Bzip2,
    Zstd,
    Xz,
}

/// The most memory that a decoder or an encoder takes, beside the buffers that its caller hands it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CodecMemory {
    pub per_worker: usize,
    pub once: usize,
}

const SUFFIXES: [(&str, Compression); 7] = [
    ("gz", Compression::Gzip),
    ("bgz", Compression::Gzip),
    ("bgzf", Compression::Gzip),
    ("bz2", Compression::Bzip2),
    ("zst", Compression::Zstd),
    ("zstd", Compression::Zstd),
    ("xz", Compression::Xz),
];

pub(super) const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// The empty block that ends a BGZF file. Its first 16 bytes start every block that gaul writes.
pub(super) const BGZF_END: &[u8; 28] = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0\x1b\0\x03\0\0\0\0\0\0\0\0\0";

const MAGICS: [(&[u8], Compression); 3] =
    [(GZIP_MAGIC, Compression::Gzip), (b"\x28\xb5\x2f\xfd", Compression::Zstd), (b"\xfd7zXZ\0", Compression::Xz)];

impl Compression {
    /// The bytes that `from_content` needs, if the content has as many.
    pub(super) const MAGIC_SIZE: usize = 8;

    /// Splits a compression suffix off a name: `a.tsv.gz` gives `a.tsv`, and `tsv.gz` gives `tsv`.
    pub fn from_name(name: &str) -> (&str, Compression) {
        let split = name.rsplit_once('.').and_then(|(rest, suffix)| {
            let (_, compression) = SUFFIXES.iter().find(|(known, _)| known.eq_ignore_ascii_case(suffix))?;
            Some((rest, *compression))
        });
        split.unwrap_or((name, Compression::None))
    }

    pub(super) fn from_content(start: &[u8]) -> Compression {
        // A file that is cut inside its magic number must fail, not pass as a line of text.
        let is_text = start.iter().all(u8::is_ascii_graphic);
        match start {
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Compression::Bzip2,
            // A skippable frame, with which pzstd starts.
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
            _ => MAGICS
                .iter()
                .find(|(magic, _)| start.starts_with(magic) || (!is_text && magic.starts_with(start)))
                .map_or(Compression::None, |&(_, compression)| compression),
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Compression::None => "uncompressed",
            Compression::Gzip => "gzip",
            Compression::Bzip2 => "bzip2",
            Compression::Zstd => "zstd",
            Compression::Xz => "xz",
        })
    }
}

/// The parts of a path's last component: `dir/a.b.tsv.gz` is `a.b`, `tsv` and gzip.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileName<'a> {
    pub stem: &'a str,
    /// In the letter case of the name.
    pub extension: Option<&'a str>,
    pub compression: Compression,
}

impl<'a> FileName<'a> {
    pub fn split(path: &'a str) -> Self {
        let (name, compression) = Compression::from_name(path.rsplit_once('/').map_or(path, |(_, name)| name));
        let (stem, extension) = name.rsplit_once('.').map_or((name, None), |(stem, extension)| (stem, Some(extension)));
        FileName { stem, extension, compression }
    }
}
