//! Decoders that must see their input in order: plain gzip, zstd and xz.

use std::mem::MaybeUninit;

use liblzma::stream as xz;
use zstd::zstd_safe::{self, DCtx, DParameter, InBuffer, OutBuffer, WriteBuf, zstd_sys::ZSTD_ErrorCode};

use super::reader::{Fault, Reader};
use crate::error::Result;
use crate::io::Compression;

pub(super) struct Step {
    consumed: usize,
    produced: usize,
    /// A member or frame has ended, and its checksum is right.
    has_ended: bool,
}

/// # Safety
/// `step` must initialise the first `Step::produced` bytes of `out`.
pub(super) unsafe trait Decoder: Send {
    fn compression(&self) -> Compression;

    /// `input` is empty only at the end of the source.
    fn step(&mut self, input: &[u8], out: &mut [MaybeUninit<u8>]) -> Result<Step, Fault>;

    /// Decodes until `out` is `full` bytes long, or else to the end of a member or frame, which gives `true`.
    fn fill(&mut self, reader: &mut Reader, out: &mut Vec<u8>, full: usize) -> Result<bool> {
        while out.len() < full {
            let room = full - out.len();
            out.reserve(room);
            let step = self.step(reader.peek(1)?, &mut out.spare_capacity_mut()[..room]);
            let step = step.map_err(|fault| reader.error(self.compression(), fault))?;
            // SAFETY: the trait's contract.
            unsafe { out.set_len(out.len() + step.produced) };
            reader.consume(step.consumed);
            if step.has_ended {
                return Ok(true);
            }
            if step.consumed == 0 && step.produced == 0 {
                return Err(reader.error(self.compression(), Fault::Truncated));
            }
        }
        Ok(false)
    }
}

/// Every frame of a zstd file, or every stream of an xz file.
pub(super) struct Frames {
    decoder: Box<dyn Decoder>,
    is_between_frames: bool,
}

impl Frames {
    pub fn zstd(name: &str, limit: usize) -> Result<Frames> {
        let failure = |fault: Fault| fault.error(name, Compression::Zstd, 0);
        let mut context = DCtx::try_create().ok_or_else(|| failure(Fault::OutOfMemory))?;
        let window_log = limit.max(1).ilog2().clamp(10, 31);
        context.set_parameter(DParameter::WindowLogMax(window_log)).map_err(|_| failure(Fault::Window(limit)))?;
        Ok(Frames { decoder: Box::new(Zstd { context, limit }), is_between_frames: false })
    }

    pub fn xz(name: &str, limit: usize) -> Result<Frames> {
        let stream = xz::Stream::new_stream_decoder(limit as u64, xz::CONCATENATED | xz::TELL_UNSUPPORTED_CHECK)
            .map_err(|_| Fault::OutOfMemory.error(name, Compression::Xz, 0))?;
        Ok(Frames { decoder: Box::new(Xz { stream, limit }), is_between_frames: false })
    }

    /// Appends up to `size` bytes. `false` means that there were none left.
    pub fn next(&mut self, reader: &mut Reader, size: usize, out: &mut Vec<u8>) -> Result<bool> {
        let start = out.len();
        while out.len() < start + size && !(self.is_between_frames && reader.peek(1)?.is_empty()) {
            self.is_between_frames = self.decoder.fill(reader, out, start + size)?;
        }
        Ok(out.len() > start)
    }
}

// SAFETY: `total_out` counts the bytes that were written.
unsafe impl Decoder for flate2::Decompress {
    fn compression(&self) -> Compression {
        Compression::Gzip
    }

    fn step(&mut self, input: &[u8], out: &mut [MaybeUninit<u8>]) -> Result<Step, Fault> {
        let before = (self.total_in(), self.total_out());
        let status = self.decompress_uninit(input, out, flate2::FlushDecompress::None);
        let status = status.map_err(|error| Fault::corrupt(error.message().unwrap_or("invalid data")))?;
        let (consumed, produced) = ((self.total_in() - before.0) as usize, (self.total_out() - before.1) as usize);
        Ok(Step { consumed, produced, has_ended: status == flate2::Status::StreamEnd })
    }
}

struct Xz {
    stream: xz::Stream,
    limit: usize,
}

// SAFETY: `total_out` counts the bytes that were written.
unsafe impl Decoder for Xz {
    fn compression(&self) -> Compression {
        Compression::Xz
    }

    fn step(&mut self, input: &[u8], out: &mut [MaybeUninit<u8>]) -> Result<Step, Fault> {
        let stream = &mut self.stream;
        let before = (stream.total_in(), stream.total_out());
        let action = if input.is_empty() { xz::Action::Finish } else { xz::Action::Run };
        let status = stream.process_uninit(input, out, action).map_err(|error| match error {
            xz::Error::MemLimit => Fault::Window(self.limit),
            xz::Error::Mem => Fault::OutOfMemory,
            _ => Fault::corrupt(error),
        })?;
        let (consumed, produced) = ((stream.total_in() - before.0) as usize, (stream.total_out() - before.1) as usize);
        Ok(Step { consumed, produced, has_ended: status == xz::Status::StreamEnd })
    }
}

struct Zstd {
    context: DCtx<'static>,
    limit: usize,
}

// SAFETY: the position of an `OutBuffer` counts the bytes that were written.
unsafe impl Decoder for Zstd {
    fn compression(&self) -> Compression {
        Compression::Zstd
    }

    fn step(&mut self, input: &[u8], out: &mut [MaybeUninit<u8>]) -> Result<Step, Fault> {
        let mut spare = Spare { bytes: out, filled: 0 };
        let (mut input, mut out) = (InBuffer::around(input), OutBuffer::around(&mut spare));
        let wanted = self.context.decompress_stream(&mut out, &mut input).map_err(|code| {
            let is = |known: ZSTD_ErrorCode| code.wrapping_neg() == known as usize;
            match () {
                () if is(ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge) => Fault::Window(self.limit),
                () if is(ZSTD_ErrorCode::ZSTD_error_memory_allocation) => Fault::OutOfMemory,
                () if is(ZSTD_ErrorCode::ZSTD_error_prefix_unknown) => Fault::Trailing,
                () => Fault::corrupt(zstd_safe::get_error_name(code)),
            }
        })?;
        Ok(Step { consumed: input.pos(), produced: out.pos(), has_ended: wanted == 0 })
    }
}

/// Uninitialised room for zstd, which would fill a `Vec` to its capacity and so past the size of a block.
struct Spare<'a> {
    bytes: &'a mut [MaybeUninit<u8>],
    filled: usize,
}

// SAFETY: the pointer is good for `capacity` bytes, and only those that were filled are shown.
unsafe impl WriteBuf for Spare<'_> {
    fn as_slice(&self) -> &[u8] {
        // SAFETY: the caller of `filled_until` has initialised these bytes.
        unsafe { std::slice::from_raw_parts(self.bytes.as_ptr().cast(), self.filled) }
    }

    fn capacity(&self) -> usize {
        self.bytes.len()
    }

    fn as_mut_ptr(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().cast()
    }

    unsafe fn filled_until(&mut self, count: usize) {
        self.filled = count;
    }
}
