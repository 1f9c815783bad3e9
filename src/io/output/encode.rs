//! Compresses fixed-size pieces, each on its own, so that workers share the job and the bytes never vary.

use std::cell::RefCell;
use std::io::{self, Write};

use libdeflater::{CompressionLvl, Compressor};
use liblzma::stream::{Check, Filters, LzmaOptions, Stream};

use crate::io::compression::BGZF_END;
use crate::io::{CodecMemory, Compression};
use crate::resources::{KIB, MIB};

/// On a sorted table of variants, level 2 gives 1.03 times the size of `gzip -6`, and level 1 gives 1.09.
const DEFLATE_LEVEL: i32 = 2;
/// Blocks of 500,000 bytes, which take 4.4 MB to sort.
const BZIP2_LEVEL: u32 = 5;
const ZSTD_LEVEL: i32 = 3;
const XZ_PRESET: u32 = 4;
/// The encoder takes twelve times this.
const XZ_DICTIONARY: u32 = 256 << 10;

thread_local! {
    static DEFLATER: RefCell<Compressor> =
        RefCell::new(Compressor::new(CompressionLvl::new(DEFLATE_LEVEL).unwrap_or_default()));
}

impl Compression {
    /// The content of each piece but the last.
    pub(in crate::io) fn piece_size(self) -> usize {
        match self {
            Compression::None => 1,
            // Leaves room in a 64K block for content that does not shrink.
            Compression::Gzip => 0xff00,
            Compression::Bzip2 => 480 * KIB,
            Compression::Zstd | Compression::Xz => MIB,
        }
    }

    /// What an `Output` takes. A `Job` also holds the compressed form of its bytes.
    pub fn encoder_memory(self) -> CodecMemory {
        let encoder = match self {
            Compression::None => return CodecMemory { per_worker: 0, once: 0 },
            Compression::Gzip => 768 * KIB,
            Compression::Zstd => 1536 * KIB,
            Compression::Bzip2 | Compression::Xz => 4608 * KIB,
        };
        CodecMemory { per_worker: encoder + 2 * self.piece_size(), once: self.piece_size() }
    }

    /// Appends `piece` to `out` as a whole member, stream or frame.
    pub(super) fn encode(self, piece: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Compression::None => out.write_all(piece),
            Compression::Gzip => DEFLATER.with_borrow_mut(|deflater| bgzf_block(deflater, piece, out)),
            Compression::Bzip2 => {
                let mut encoder = bzip2::write::BzEncoder::new(out, bzip2::Compression::new(BZIP2_LEVEL));
                encoder.write_all(piece)?;
                encoder.finish().map(drop)
            }
            Compression::Zstd => {
                let mut encoder = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
                encoder.include_checksum(true)?;
                out.reserve(zstd::compress_bound(piece.len()));
                let end = out.len() as u64;
                let mut cursor = io::Cursor::new(out);
                cursor.set_position(end);
                encoder.compress_to_buffer(piece, &mut cursor).map(drop)
            }
            Compression::Xz => {
                let mut options = LzmaOptions::new_preset(XZ_PRESET)?;
                let stream =
                    Stream::new_stream_encoder(Filters::new().lzma2(options.dict_size(XZ_DICTIONARY)), Check::Crc64)?;
                let mut encoder = liblzma::write::XzEncoder::new_stream(out, stream);
                encoder.write_all(piece)?;
                encoder.finish().map(drop)
            }
        }
    }

    /// Appends the last, short piece and whatever else makes a valid file. `is_only` says that no piece came before.
    pub(super) fn encode_last(self, piece: &[u8], is_only: bool, out: &mut Vec<u8>) -> io::Result<()> {
        if !piece.is_empty() || (is_only && self != Compression::Gzip) {
            self.encode(piece, out)?;
        }
        if self == Compression::Gzip {
            out.extend_from_slice(BGZF_END);
        }
        Ok(())
    }
}

fn bgzf_block(deflater: &mut Compressor, piece: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let start = out.len();
    out.extend_from_slice(&BGZF_END[..16]);
    let (length_field, data) = (out.len(), out.len() + 2);
    out.resize(data + deflater.deflate_compress_bound(piece.len()), 0);
    let deflated = deflater.deflate_compress(piece, &mut out[data..]).map_err(io::Error::other)?;
    out.truncate(data + deflated);
    out.extend_from_slice(&libdeflater::crc32(piece).to_le_bytes());
    out.extend_from_slice(&(piece.len() as u32).to_le_bytes());
    let length = u16::try_from(out.len() - start - 1).map_err(io::Error::other)?;
    out[length_field..data].copy_from_slice(&length.to_le_bytes());
    Ok(())
}
