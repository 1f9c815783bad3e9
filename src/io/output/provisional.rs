//! The names that a run has put on the disk and may have to take back, and the signals that make it do so.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;
use std::{fs, io, thread};

use parking_lot::{Mutex, RwLock};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::error::{Error, Result};

const SCRATCH_PREFIX: &str = ".gaul-scratch-";

static NAMES: Mutex<Names> = Mutex::new(Names { made: 0, paths: BTreeMap::new() });
static COMMITS: RwLock<()> = RwLock::new(());
static LACKS_WATCHER: AtomicBool = AtomicBool::new(false);
/// Set by the handler itself, so that a commit cannot slip in before the watcher wakes.
static CAUGHT: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

struct Names {
    made: u64,
    /// In the order of their making, so a folder precedes what is in it.
    paths: BTreeMap<u64, PathBuf>,
}

impl Names {
    fn remove_all(&self) {
        self.paths.values().rev().for_each(|path| remove(path));
    }
}

/// A folder in which others have put files stays, unless it is for scratch.
fn remove(path: &Path) {
    if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(SCRATCH_PREFIX.as_bytes())) {
        let _ = fs::remove_dir_all(path);
    }
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
}

/// A file or folder that goes when this is dropped or the process is told to stop, unless it has been settled.
pub(super) struct Provisional(u64);

impl Provisional {
    /// `make` puts a name on the disk, and gives it.
    pub fn create<T>(make: impl FnOnce() -> io::Result<(PathBuf, T)>) -> io::Result<(Provisional, T)> {
        watch_signals();
        let mut names = NAMES.lock();
        let (path, made) = make()?;
        let number = names.made;
        names.made += 1;
        names.paths.insert(number, path);
        Ok((Provisional(number), made))
    }

    pub fn rename(self, to: &Path) -> io::Result<()> {
        let renamed = NAMES.lock().paths.get(&self.0).map_or(Ok(()), |path| fs::rename(path, to));
        renamed.map(|()| self.keep())
    }

    pub fn keep(self) {
        NAMES.lock().paths.remove(&self.0);
    }
}

impl Drop for Provisional {
    fn drop(&mut self) {
        let mut names = NAMES.lock();
        if let Some(path) = names.paths.remove(&self.0) {
            remove(&path);
        }
    }
}

/// A hidden folder that only its owner may enter, and that goes with all that is in it.
pub(crate) struct ScratchFolder(PathBuf, #[expect(dead_code, reason = "it acts when dropped")] Provisional);

impl ScratchFolder {
    pub fn create(parent: &Path) -> Result<ScratchFolder> {
        let make = || {
            let private = fs::Permissions::from_mode(0o700);
            let path = tempfile::Builder::new().prefix(SCRATCH_PREFIX).permissions(private).tempdir_in(parent)?.keep();
            Ok((path.clone(), path))
        };
        let unmade = |cause| Error::io(format_args!("cannot make a folder in {}", parent.display()), &cause);
        Provisional::create(make).map(|(guard, path)| ScratchFolder(path, guard)).map_err(unmade)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

/// Makes SIGINT, SIGTERM and SIGHUP remove unfinished files before they end the process, and raises the soft limit
/// on open files, so that few such files need a name at all. It is for programs with no handlers of their own.
///
/// A signal that is ignored stays so. The handlers and their thread start only once there is something to remove.
pub fn clean_up_on_signals() {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    LACKS_WATCHER.store(true, SeqCst);
}

/// Runs `commit`, which names `count` outputs, wholly before a signal takes effect or not at all.
pub(crate) fn uninterrupted<T>(count: usize, commit: impl FnOnce() -> T) -> T {
    if count > 1 {
        watch_signals();
    }
    let committing = COMMITS.read();
    // The same signal may have ended the writer of a pipe, so that the input only seemed to be complete.
    if let signal @ 1.. = CAUGHT.load(SeqCst) {
        drop(committing);
        die(signal as c_int);
    }
    commit()
}

/// For a process that exits without unwinding, perhaps from within `Provisional::create`.
pub(super) fn remove_provisional() {
    if let Some(names) = NAMES.try_lock_for(Duration::from_secs(1)) {
        names.remove_all();
        // No other thread may make another.
        std::mem::forget(names);
    }
}

/// Where this fails, signals keep their default effect.
fn watch_signals() {
    let _one_at_a_time = NAMES.lock();
    if !LACKS_WATCHER.swap(false, SeqCst) {
        return;
    }
    // The thread comes first, since a handler cannot be taken back.
    let (sender, receiver) = mpsc::channel::<Signals>();
    let watch = move || receiver.recv().ok().and_then(|mut signals| signals.forever().next()).map(die);
    let wanted: Vec<c_int> = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)).collect();
    if let Ok(signals) = thread::Builder::new().spawn(watch).and_then(|_| Signals::new(&wanted)) {
        for signal in wanted {
            let _ = signal_hook::flag::register_usize(signal, Arc::clone(&CAUGHT), signal as usize);
        }
        let _ = sender.send(signals);
    }
}

/// As SIGHUP is under `nohup`.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ends the process by `signal`.
fn die(signal: c_int) {
    let _no_commit = COMMITS.write();
    let names = NAMES.lock();
    names.remove_all();
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal);
}
