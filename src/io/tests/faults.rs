//! Makes each read and write of a run fail in turn. `system` asks here before every one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;

use crate::{Options, Script};

/// How many of a script's calls are tried, beyond the first and last few.
const SAMPLE: usize = 24;
const ENDS: usize = 6;

/// Keyed by a run's folder, since tests run side by side.
static PLANS: Mutex<BTreeMap<PathBuf, Plan>> = Mutex::new(BTreeMap::new());

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::io) enum Fault {
    Read,
    Write,
    /// A spill file gives back other bytes than it took.
    Damage,
}

struct Plan {
    fault: Fault,
    failing_call: usize,
    calls: usize,
}

fn strikes(file: &File, fault: Fault) -> bool {
    let Ok(path) = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())) else { return false };
    let mut plans = PLANS.lock();
    let plan = plans.iter_mut().find(|(folder, plan)| path.starts_with(folder) && plan.fault == fault);
    plan.is_some_and(|(_, plan)| {
        plan.calls += 1;
        plan.calls == plan.failing_call
    })
}

pub(in crate::io) fn before(fault: Fault, file: &File) -> Result<(), Errno> {
    if strikes(file, fault) { Err(if fault == Fault::Read { Errno::IO } else { Errno::NOSPC }) } else { Ok(()) }
}

pub(in crate::io) fn damage(file: &File, bytes: &mut [u8]) {
    if !bytes.is_empty() && strikes(file, Fault::Damage) {
        let mut random = fastrand::Rng::with_seed(bytes.len() as u64);
        bytes[random.usize(..bytes.len())] ^= 1 << random.u8(..8);
    }
}

/// Every folder and file below `folder`, with the files' bytes.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(contents(&path));
        }
        found.insert(path.clone(), fs::read(path).ok());
    }
    found
}

/// In `script`, `~` is a folder with `in.tsv` in each compression, `keys.tsv` and an older `out/old.tsv`.
fn survives(script: &str, compress_spill: bool, faults: &[Fault]) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().canonicalize().unwrap();
    let options = Options {
        tmp: vec![folder.clone()],
        threads: Some(3),
        memory: Some(256 << 20),
        force_spill: Some(8 << 10),
        compress_spill,
        on_note: Some(Arc::new(|_| {})),
        ..Options::default()
    };
    let run = |script: &str| Script::parse(&script.replace('~', folder.to_str().unwrap())).unwrap().run(&options);
    let mut random = fastrand::Rng::with_seed(1);
    let rows = (0..2500).map(|id| format!("{id}\t{}\t{}\tintron\n", random.u8(..12).saturating_sub(8), random.u32(..)));
    fs::write(folder.join("in.tsv"), format!("id\tkey\tvalue\tkind\n{}", rows.collect::<String>())).unwrap();
    fs::write(folder.join("keys.tsv"), "key\tname\n0\thot\n2\tcold\n0\tagain\n").unwrap();
    for extension in ["gz", "bz2", "zst", "xz"].into_iter().filter(|extension| script.contains(extension)) {
        run(&format!(r#"read "~/in.tsv" | write "~/in.tsv.{extension}""#)).unwrap();
    }
    let attempt = |fault, failing_call| {
        let _ = fs::remove_dir_all(folder.join("out"));
        fs::create_dir(folder.join("out")).unwrap();
        fs::write(folder.join("out/old.tsv"), "older\n").unwrap();
        let before = contents(&folder);
        PLANS.lock().insert(folder.clone(), Plan { fault, failing_call, calls: 0 });
        let outcome = run(script);
        (outcome, PLANS.lock().remove(&folder).unwrap().calls, before, contents(&folder))
    };

    for &fault in faults {
        let (outcome, calls, _, right) = attempt(fault, 0);
        outcome.unwrap();
        let mut chosen = random.choose_multiple(1..=calls, SAMPLE);
        chosen.extend((1..=calls).filter(|call| *call <= ENDS || call + ENDS > calls));
        chosen.sort_unstable();
        chosen.dedup();
        let mut failures = 0;
        for call in chosen {
            let (outcome, _, before, after) = attempt(fault, call);
            let Err(error) = outcome else {
                assert!(after == right, "{fault:?} {call} gave a wrong result");
                continue;
            };
            let message = error.to_string();
            let cause = match fault {
                Fault::Read => "Input/output error",
                Fault::Write => "No space left",
                Fault::Damage => "was damaged",
            };
            assert!(
                message.contains(cause) && message.contains(folder.to_str().unwrap()),
                "{fault:?} {call}: {message}"
            );
            assert!(after == before, "{fault:?} {call} left {:?}", after.keys());
            failures += 1;
        }
        assert!(failures > 0, "{fault:?} never struck in {calls} calls");
    }
}

const ALL: &[Fault] = &[Fault::Read, Fault::Write, Fault::Damage];

#[test]
fn a_sort_with_merge_levels() {
    survives(r#"read "~/in.tsv" | sort value | write "~/out/old.tsv""#, false, ALL);
}

#[test]
fn a_sort_with_compressed_runs() {
    survives(r#"read "~/in.tsv" | sort kind, value | write "~/out/old.tsv""#, true, ALL);
}

#[test]
fn a_sorted_join_with_a_hot_key() {
    survives(r#"read "~/keys.tsv" | join full "~/in.tsv" on key | write "~/out/old.tsv""#, false, ALL);
}

#[test]
fn a_median() {
    survives(r#"read "~/in.tsv" | aggregate median(value) by key | write "~/out/old.tsv""#, false, ALL);
}

#[test]
fn a_tee_and_a_file_for_each_value() {
    survives(r#"read "~/in.tsv" | tee "~/out/old.tsv" | write f"~/out/by/{key}/rows.tsv.gz""#, false, ALL);
}

#[test]
fn compressed_inputs_and_outputs() {
    for extension in ["gz", "bz2", "zst", "xz"] {
        let script =
            format!(r#"read "~/in.tsv.{extension}" | tee "~/out/new.tsv.{extension}" | write "~/out/old.tsv""#);
        survives(&script, false, &[Fault::Read, Fault::Write]);
    }
}

#[test]
fn a_damaged_stretch_is_noticed() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().canonicalize().unwrap();
    let file = crate::io::SpillFile::create(&crate::resources::Resources::new(0, 1, folder.clone(), 0, 0)).unwrap();
    let stretch = file.append(b"some rows").unwrap();
    PLANS.lock().insert(folder, Plan { fault: Fault::Damage, failing_call: 1, calls: 0 });
    assert!(file.read(stretch).unwrap_err().to_string().contains("was damaged"));
    assert_eq!(file.read(stretch).unwrap(), b"some rows");
}
