//! An input cut into portions that separate processes read, and what those tell each other about its types.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, File, Survey};
use crate::error::{Error, Result, Signal};
use crate::io::{Location, SharedFile};

/// About how many times its size a compressed or typed file is as text.
const PACKING: u64 = 4;

/// Some whole files, or a stretch of one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Portion {
    pub files: Range<usize>,
    pub start: u64,
    /// `None` is the end of the last file.
    pub end: Option<u64>,
    pub lines_before: u64,
}

/// Where a file can be cut.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Seams {
    Nowhere,
    /// After a line feed, if reading up to there shows that it ends a record.
    Lines,
    /// Its pieces go to the portion in which they end.
    Anywhere,
}

impl Portion {
    pub fn whole(files: Range<usize>) -> Portion {
        Portion { files, start: 0, end: None, lines_before: 0 }
    }

    pub(super) fn has_piece_ending_at(&self, end: u64) -> bool {
        (self.start == 0 || self.start < end) && self.end.is_none_or(|own| end <= own)
    }
}

pub(super) fn no_seam() -> Error {
    Error::signalling(Signal::NoSeam, "a file has changed since it was cut into portions")
}

/// Portions of about `size` bytes of text each.
pub(super) fn cut(files: &[Location], size: u64, seams: impl Fn(&Location) -> Result<Seams>) -> Result<Vec<Portion>> {
    let (mut portions, mut room) = (Vec::<Portion>::new(), 0);
    for (index, location) in files.iter().enumerate() {
        let (stored, seams) = (location.stored_size().unwrap_or(0), seams(location)?);
        let weight = stored * if seams == Seams::Lines { 1 } else { PACKING };
        if let Some(open) = portions.last_mut().filter(|_| weight < room) {
            (open.files.end, room) = (index + 1, room - weight);
            continue;
        }
        let (count, mut rest) = (weight.div_ceil(size), Portion::whole(index..index + 1));
        for near in (1..count).map(|number| stored / count * number).filter(|_| seams != Seams::Nowhere) {
            let seam = if seams == Seams::Lines { line_start(location, near, stored / count)? } else { Some(near) };
            if let Some(seam) = seam.filter(|&seam| rest.start < seam && seam < stored) {
                portions.push(Portion { end: Some(seam), ..rest.clone() });
                rest.start = seam;
            }
        }
        portions.push(rest);
        room = size.saturating_sub(weight);
    }
    Ok(portions)
}

/// The first within `most` bytes of `from`.
fn line_start(location: &Location, from: u64, most: u64) -> Result<Option<u64>> {
    const STEP: u64 = 64 << 10;
    let file = SharedFile::open(location)?;
    for at in (from..file.size.min(from + most)).step_by(STEP as usize) {
        let bytes = file.bytes_at(at, STEP.min(file.size - at) as usize);
        let bytes = bytes.map_err(|cause| Error::io(format_args!("cannot read {}", location.name()), &cause))?;
        if let Some(feed) = memchr::memchr(b'\n', &bytes) {
            return Ok(Some(at + feed as u64 + 1));
        }
    }
    Ok(None)
}

/// A chunk from which a reader has learned something. The sample and its lessons, in order, give an input's types.
#[derive(Serialize, Deserialize)]
pub(crate) struct Lesson {
    pub(super) file: usize,
    pub first_line: u64,
    starts_in_array: bool,
    ends_file: bool,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

pub(super) type Keeper<'a> = &'a mut dyn FnMut(Lesson) -> Result<()>;

impl Lesson {
    pub(super) fn of(chunk: &Chunk) -> Lesson {
        let &Chunk { first_line, starts_in_array, ends_file, .. } = chunk;
        Lesson { file: chunk.file.index, first_line, starts_in_array, ends_file, bytes: chunk.bytes().to_vec() }
    }

    pub(super) fn into_chunk(self, file: Arc<File>) -> Chunk {
        let Lesson { first_line, starts_in_array, ends_file, bytes, .. } = self;
        let (range, survey) = (0..bytes.len(), Survey::of(&bytes));
        Chunk { file, buffer: Arc::new(bytes), range, first_line, survey, starts_in_array, ends_file }
    }
}
