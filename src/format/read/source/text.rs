//! Other encodings and line ends, made into UTF-8 and line feeds. Most files need neither.

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use memchr::{memchr_iter, memchr2};

/// The longest byte order mark.
pub(super) const MARK_SIZE: usize = 3;

/// The length of the byte order mark in `start`, and a decoder unless the rest is to be taken as it is.
pub(super) fn decoder(start: &[u8], given: Option<&'static Encoding>) -> (usize, Option<Decoder>) {
    let (encoding, mark) = Encoding::for_bom(start).unwrap_or((given.unwrap_or(UTF_8), 0));
    (mark, (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling()))
}

/// Appends `bytes` as UTF-8. At a malformed sequence it stops and gives `false`.
pub(super) fn transcode(decoder: &mut Decoder, mut bytes: &[u8], is_end: bool, out: &mut Vec<u8>) -> bool {
    loop {
        let start = out.len();
        out.resize(start + bytes.len() + 16, 0);
        let (result, read, written) = decoder.decode_to_utf8_without_replacement(bytes, &mut out[start..], is_end);
        out.truncate(start + written);
        bytes = &bytes[read..];
        if result != DecoderResult::OutputFull {
            return result == DecoderResult::InputEmpty;
        }
    }
}

/// Whether lines end in a carriage return alone. `None` until a line has ended.
pub(super) fn has_bare_returns(start: &[u8], is_end: bool) -> Option<bool> {
    let first = memchr2(b'\r', b'\n', start).filter(|&first| is_end || first + 1 < start.len())?;
    let is_bare = start[first] == b'\r' && start.get(first + 1) != Some(&b'\n');
    // A stray return in the first line of an ordinary file is outnumbered.
    let bare = || memchr_iter(b'\r', start).filter(|&at| start.get(at + 1) != Some(&b'\n')).count();
    Some(is_bare && bare() > memchr_iter(b'\n', start).count())
}

pub(super) fn returns_to_feeds(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = if *byte == b'\r' { b'\n' } else { *byte });
}
