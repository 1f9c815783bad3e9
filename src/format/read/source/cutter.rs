//! The serial step of reading: blocks, which end anywhere, become chunks, which end with a record.
//!
//! It holds one unfinished record, and refuses one that is longer than the limit.

use std::sync::Arc;

use memchr::memchr_iter;

use super::super::chunk::{Chunk, File, Survey, count_lines};
use super::super::portion::{Portion, no_seam};
use super::super::{BLOCK_SIZE, Boundary, FAMILIES, Reader, Settings, Start, family};
use super::{recognise, text};
use crate::error::{Error, Result};
use crate::io::Location;
use crate::resources::{KIB, size_text};

/// The least that a file's format and header are recognised from.
const LEAST_START: usize = 64 * KIB;

/// Bytes of a file, `buffer[start..]`.
#[derive(Default)]
pub(super) struct Loaded {
    pub buffer: Vec<u8>,
    pub start: usize,
    pub survey: Survey,
}

impl Loaded {
    fn new(buffer: Vec<u8>) -> Loaded {
        Loaded { survey: Survey::of(&buffer), buffer, start: 0 }
    }

    fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Copies whichever side is expected to be short.
    fn append(&mut self, mut block: Loaded) {
        self.survey.add(block.survey);
        if let Some(start) = block.start.checked_sub(self.bytes().len()) {
            block.buffer[start..block.start].copy_from_slice(self.bytes());
            (self.buffer, self.start) = (block.buffer, start);
        } else {
            self.buffer.extend_from_slice(block.bytes());
        }
    }

    /// Drops the first bytes, and gives the number of lines in them.
    fn advance(&mut self, length: usize) -> u64 {
        let lines = count_lines(&self.bytes()[..length]);
        self.start += length;
        self.survey.line_feeds -= lines;
        lines.into()
    }
}

pub(super) struct Cutter {
    locations: Arc<[Location]>,
    settings: Arc<Settings>,
    pub reader: Option<(usize, Arc<dyn Reader>)>,
    index: usize,
    current: Current,
    /// The last block is not the end of its file.
    stops_short: bool,
}

/// The file that is being cut.
#[derive(Default)]
struct Current {
    held: Loaded,
    /// The lines before `held`.
    lines: u64,
    /// A search that fails is repeated only when `held` has doubled, which keeps a long record's cost linear.
    next_search: usize,
    is_encoding_known: bool,
    decoder: Option<encoding_rs::Decoder>,
    has_bare_returns: Option<bool>,
    /// Set once the preamble has been read.
    file: Option<Arc<File>>,
    is_in_array: bool,
    /// Blank lines just before `held`, which are rows only if something follows them.
    blank_rows: u64,
}

impl Cutter {
    pub fn new(locations: Arc<[Location]>, settings: Arc<Settings>, reader: Option<(usize, Arc<dyn Reader>)>) -> Self {
        Cutter { locations, settings, reader, index: 0, current: Current::default(), stops_short: false }
    }

    pub fn keep_to(&mut self, portion: &Portion, top: Option<Arc<File>>) {
        (self.index, self.stops_short) = (portion.files.start, portion.end.is_some());
        if top.is_some() {
            let (lines, has_bare_returns) = (portion.lines_before, Some(false));
            self.current =
                Current { file: top, lines, is_encoding_known: true, has_bare_returns, ..Current::default() };
        }
    }

    /// Fails unless the next portion can start as [`Cutter::keep_to`] has it.
    fn stop_short(&mut self, chunks: &mut Vec<Chunk>) -> Result<()> {
        let current = &mut self.current;
        let mut before = usize::MAX;
        while (1..before).contains(&current.held.bytes().len()) {
            before = current.held.bytes().len();
            current.cut(false, chunks);
        }
        let is_plain = current.file.is_some() && current.decoder.is_none() && current.has_bare_returns != Some(true);
        let is_between_records = current.held.bytes().is_empty() && !current.is_in_array && current.blank_rows == 0;
        if is_plain && is_between_records { Ok(()) } else { Err(no_seam()) }
    }

    /// The bytes that wait for the next block.
    pub fn held(&self) -> usize {
        self.current.held.bytes().len()
    }

    fn name(&self) -> String {
        self.locations[self.index].name()
    }

    /// Takes the next block, or else the end of a file.
    pub fn take(&mut self, block: Option<Loaded>, record_limit: usize, chunks: &mut Vec<Chunk>) -> Result<()> {
        let is_end = block.is_none();
        if is_end && self.stops_short {
            return self.stop_short(chunks);
        }
        self.receive(block.unwrap_or_default(), is_end)?;
        let is_full = self.held() > record_limit;
        if !is_end && !is_full && self.held() < self.current.next_search {
            return Ok(());
        }
        if self.current.file.is_none() {
            self.begin(is_end, is_full)?;
        }
        self.current.cut(is_end, chunks);
        self.current.next_search = 2 * self.held();
        if is_end {
            if self.current.file.is_none() && self.locations.len() > 1 {
                self.settings.notes.say(format!("{} is empty, and was skipped", self.name()));
            }
            (self.current, self.index) = (Current::default(), self.index + 1);
        } else if self.held() > record_limit {
            return Err(self.too_long(record_limit));
        }
        Ok(())
    }

    /// Adds a block to what is held, as UTF-8 with line feeds.
    fn receive(&mut self, mut block: Loaded, is_end: bool) -> Result<()> {
        let current = &mut self.current;
        if !current.is_encoding_known {
            current.held.append(block);
            if current.held.bytes().len() < text::MARK_SIZE && !is_end {
                return Ok(());
            }
            block = std::mem::take(&mut current.held);
            let (mark, decoder) = text::decoder(block.bytes(), self.settings.encoding);
            block.advance(mark);
            (current.decoder, current.is_encoding_known) = (decoder, true);
        }
        if let Some(decoder) = &mut current.decoder {
            let mut decoded = Vec::new();
            if !text::transcode(decoder, block.bytes(), is_end, &mut decoded) {
                let line = current.lines + u64::from(current.held.survey.line_feeds + count_lines(&decoded)) + 1;
                let encoding = decoder.encoding().name();
                return Err(Error::data(format!("{} line {line}: the text is not valid {encoding}", self.name()))
                    .hint("name the file's encoding with --encoding"));
            }
            block = Loaded::new(decoded);
        }
        if current.has_bare_returns == Some(true) {
            block = with_line_feeds(block);
        }
        current.held.append(block);
        Ok(())
    }

    /// Reads the top of the file, if enough of it is held.
    fn begin(&mut self, is_end: bool, is_full: bool) -> Result<()> {
        let (name, settings, current) = (self.name(), &self.settings, &mut self.current);
        let is_enough = |held: &Loaded| is_end || is_full || held.bytes().len() >= LEAST_START;
        if !current.is_encoding_known || !is_enough(&current.held) {
            return Ok(());
        }
        if current.has_bare_returns.is_none() {
            current.has_bare_returns = text::has_bare_returns(current.held.bytes(), is_end);
            if current.has_bare_returns == Some(true) {
                current.held = with_line_feeds(std::mem::take(&mut current.held));
            }
        }
        if is_end {
            current.end_last_line();
        }
        let to_skip = (settings.options.skip as u64).saturating_sub(current.lines) as usize;
        let skipped = memchr_iter(b'\n', current.held.bytes()).take(to_skip).last();
        if let Some(last) = skipped {
            current.lines += current.held.advance(last + 1);
            current.held = Loaded::new(current.held.bytes().to_vec());
            return self.begin(is_end, false);
        }
        let bytes = current.held.bytes();
        if to_skip > 0 || bytes.is_empty() {
            return Ok(());
        }
        let (format, is_guessed) = recognise::format(&name, bytes, settings)?;
        let start = Start { name: &name, format, is_guessed, bytes, is_all: is_end || is_full };
        let family = family(format)?;
        let reader = match &self.reader {
            Some((known, reader)) if *known == family => Arc::clone(reader),
            Some(_) if bytes.trim_ascii().is_empty() => return Ok(()),
            Some(_) => {
                return Err(Error::data(format!("{name} is not in the format of the files before it"))
                    .hint("read them separately and combine them with `union`, or give --from"));
            }
            None => FAMILIES[family].1(&start, settings)?.into(),
        };
        if let Some(preamble) = reader.preamble(&start)? {
            current.lines += current.held.advance(preamble.length);
            current.file = Some(Arc::new(File { index: self.index, name, framing: preamble.framing }));
            self.reader = Some((family, reader));
        }
        Ok(())
    }

    fn too_long(&self, limit: usize) -> Error {
        let (name, line, limit) = (self.name(), self.current.lines + 1, size_text(limit));
        let what = if self.current.file.is_some() { "a record" } else { "a record or a header" };
        let error = Error::data(format!("{name} line {line}: {what} is longer than {limit}, the most that fits"))
            .hint(format!("{}, or use fewer --threads", self.settings.more_memory()));
        let Survey { has_quote, line_feeds, .. } = self.current.held.survey;
        if has_quote && line_feeds > 0 { error.hint("a quote or a bracket there may never close") } else { error }
    }
}

fn with_line_feeds(mut block: Loaded) -> Loaded {
    text::returns_to_feeds(&mut block.buffer[block.start..]);
    Loaded { survey: Survey::of(block.bytes()), ..block }
}

impl Current {
    fn end_last_line(&mut self) {
        if self.held.bytes().last().is_some_and(|&last| last != b'\n') {
            self.held.buffer.push(b'\n');
            self.held.survey.line_feeds += 1;
        }
    }

    /// Makes a chunk of the whole records that are held.
    fn cut(&mut self, is_end: bool, chunks: &mut Vec<Chunk>) {
        let Some(file) = self.file.clone() else { return };
        let boundary = if is_end {
            self.end_last_line();
            // An array that is left open is an error for the decoder to find, even in an empty chunk.
            let at = self.held.bytes().len();
            (at > 0 || self.is_in_array).then_some(Boundary { at, is_in_array: false })
        } else {
            file.framing.boundary(self.held.bytes(), self.held.survey.has_quote, self.is_in_array)
        };
        let Some(Boundary { at, is_in_array }) = boundary else { return };
        let rest = Loaded::new(self.held.bytes()[at..].to_vec());
        let Loaded { mut buffer, start, mut survey } = std::mem::replace(&mut self.held, rest);
        buffer.truncate(start + at);
        survey.line_feeds -= self.held.survey.line_feeds;
        let first_line = self.lines + 1;
        self.lines += u64::from(survey.line_feeds);
        let starts_in_array = std::mem::replace(&mut self.is_in_array, is_in_array);
        if file.framing.has_blank_rows() {
            let blank_rows = drop_blank_end(&mut buffer, start);
            survey.line_feeds -= blank_rows;
            if buffer.len() == start {
                self.blank_rows += u64::from(blank_rows);
                return;
            }
            let before = std::mem::replace(&mut self.blank_rows, blank_rows.into());
            chunks.extend(blank_chunks(&file, first_line - before..first_line));
        }
        let (range, buffer) = (start..buffer.len(), Arc::new(buffer));
        chunks.push(Chunk { file, buffer, range, first_line, survey, starts_in_array, ends_file: is_end });
    }
}

/// Removes the blank lines that end `buffer[start..]`, and counts them.
fn drop_blank_end(buffer: &mut Vec<u8>, start: usize) -> u32 {
    let mut count = 0;
    loop {
        let length = match &buffer[start..] {
            [b'\n'] | [.., b'\n', b'\n'] => 1,
            [b'\r', b'\n'] | [.., b'\n', b'\r', b'\n'] => 2,
            _ => return count,
        };
        buffer.truncate(buffer.len() - length);
        count += 1;
    }
}

/// Chunks for blank `lines`, which share one buffer however many they are.
fn blank_chunks(file: &Arc<File>, lines: std::ops::Range<u64>) -> impl Iterator<Item = Chunk> {
    let size = (lines.end - lines.start).min(BLOCK_SIZE as u64 / 4) as usize;
    let buffer = Arc::new(vec![b'\n'; size]);
    lines.clone().step_by(size.max(1)).map(move |first_line| {
        let count = (lines.end - first_line).min(size as u64) as usize;
        Chunk {
            file: Arc::clone(file),
            buffer: Arc::clone(&buffer),
            range: size - count..size,
            first_line,
            survey: Survey { line_feeds: count as u32, ..Survey::default() },
            starts_in_array: false,
            ends_file: false,
        }
    })
}
