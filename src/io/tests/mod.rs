//! Inputs, outputs and spill files, driven as the engine's workers drive them.

pub(super) mod faults;
mod reading;
mod writing;

use std::sync::{Arc, Mutex};

use super::*;
use crate::error::Result;
use crate::resources::MIB;

const CODECS: [Compression; 4] = [Compression::Gzip, Compression::Bzip2, Compression::Zstd, Compression::Xz];
const WINDOW_LIMIT: usize = 16 * MIB;

fn table(size: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(size as u64);
    let mut text = Vec::new();
    while text.len() < size {
        text.extend(format!("chr{}\t{}\tintron_variant\n", random.u8(1..23), random.u32(..)).bytes());
    }
    text.truncate(size);
    text
}

fn in_memory(bytes: &[u8]) -> Location {
    Location::Memory { name: "sample".to_owned(), bytes: bytes.into() }
}

/// Runs `work` on several threads. A true failure comes back ahead of the cancellations that it caused.
fn on_workers(work: impl Fn() -> Result<()> + Sync) -> Result<()> {
    let results = std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(&work)).map(|worker| worker.join().unwrap()));
    results.into_iter().filter_map(Result::err).min_by_key(|error| error.signal().is_some()).map_or(Ok(()), Err)
}

fn read(location: &Location, size: usize) -> Result<Vec<u8>> {
    let input = Mutex::new((Input::open(location, WINDOW_LIMIT)?, 0));
    let blocks = Mutex::new(std::collections::BTreeMap::new());
    on_workers(|| {
        loop {
            let mut out = b"kept".to_vec();
            let mut guard = input.lock().unwrap();
            let Some(block) = guard.0.next(size, &mut out)? else { return Ok(()) };
            let most = if guard.0.compression() == Compression::Gzip { size.max(1 << 16) } else { size };
            guard.1 += 1;
            let number = guard.1;
            drop(guard);
            block.load(&mut out)?;
            let bytes = out.strip_prefix(b"kept").unwrap();
            assert!(bytes.len() <= most);
            blocks.lock().unwrap().insert(number, bytes.to_vec());
        }
    })?;
    let (input, _) = input.into_inner().unwrap();
    assert!(location.stored_size().is_none_or(|size| size == input.consumed()));
    Ok(blocks.into_inner().unwrap().into_values().collect::<Vec<_>>().concat())
}

/// Appends `content` in pieces of up to `most` bytes, with each worker holding two jobs at a time.
fn write(destination: Destination, compression: Compression, content: &[u8], most: usize) -> Result<Finished> {
    let output = Output::create(destination, compression)?;
    let state = Mutex::new((content, fastrand::Rng::with_seed(7)));
    on_workers(|| {
        loop {
            let mut guard = state.lock().unwrap();
            let (rest, random) = &mut *guard;
            if rest.is_empty() {
                return Ok(());
            }
            let mut jobs = [(); 2].map(|()| {
                let count = random.usize(..=most).min(rest.len());
                output.append(rest.split_off(..count).unwrap().to_vec())
            });
            drop(guard);
            jobs[1].compress()?;
            for job in jobs {
                assert!(job.complete()?.is_empty());
            }
        }
    })?;
    output.finish()
}

fn pack(compression: Compression, content: &[u8], most: usize) -> Vec<u8> {
    let shared = Arc::new(Mutex::new(Vec::new()));
    write(Destination::Memory(Arc::clone(&shared)), compression, content, most).unwrap().commit().unwrap();
    std::mem::take(&mut shared.lock().unwrap())
}

fn message<T>(result: Result<T>) -> String {
    result.err().expect("an error").to_string()
}

#[test]
fn names_split_into_stem_format_and_compression() {
    let split = |path| {
        let name = FileName::split(path);
        (name.stem, name.extension, name.compression)
    };
    assert_eq!(split("dir.x/a.b.tsv.gz"), ("a.b", Some("tsv"), Compression::Gzip));
    assert_eq!(split("a.VCF.BGZ"), ("a", Some("VCF"), Compression::Gzip));
    assert_eq!(split("a.zst"), ("a", None, Compression::Zstd));
    assert_eq!(split("dir.x/gz"), ("gz", None, Compression::None));
    assert_eq!(Compression::from_name("tsv.bz2"), ("tsv", Compression::Bzip2));
}

#[test]
fn workers_share_a_spill_file_that_has_no_name() {
    let folder = tempfile::tempdir().unwrap();
    let create = |folder| SpillFile::create(&crate::resources::Resources::new(0, 1, folder, 0, 0));
    let spill = create(folder.path().to_owned()).unwrap();
    on_workers(|| {
        (0..50).map(|count| table(count * 100)).try_for_each(|bytes| {
            assert_eq!(spill.read(spill.append(&bytes)?)?, bytes);
            Ok(())
        })
    })
    .unwrap();
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    assert!(spill.read_into(spill.reserve(0) - 1, 2, &mut Vec::new()).is_err());
    let error = message(create(folder.path().join("absent")));
    assert!(error.contains("absent") && error.contains("--tmp"), "{error}");
}
