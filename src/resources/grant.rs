//! The threads, memory and temporary folder that a run takes when it is told none: the job's, not the node's.

mod cgroup;
mod scheduler;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, getrlimit};

use super::{MIB, size_text};
use crate::error::{Error, Result, shown};

/// The smallest budget that the engine can keep to.
const LEAST_MEMORY: u64 = 64 * MIB as u64;
/// Taken as the machine's memory where there is no /proc.
const ASSUMED_MEMORY: u64 = 4 << 30;

/// The defaults for `--threads`, `--memory` and `--tmp`.
#[derive(Debug, Clone)]
pub struct Grant {
    /// The workers to run.
    pub threads: Chosen<usize>,
    /// The budget in bytes.
    pub memory: Chosen<usize>,
    /// The folder to spill to.
    pub tmp: Chosen<PathBuf>,
}

/// A value and what settled it.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Chosen<T> {
    /// The value.
    pub value: T,
    /// A few words, such as "75% of 8192M, SLURM_MEM_PER_NODE".
    pub reason: String,
}

/// All that the defaults depend on.
struct Surroundings {
    variables: HashMap<OsString, OsString>,
    /// Where /proc and /sys are.
    root: PathBuf,
    /// The CPUs that this process may run on.
    affinity: usize,
    node_cpus: usize,
    /// `ulimit -v`, `-d` and `-m`, in bytes.
    address_space: Option<u64>,
    data_segment: Option<u64>,
    resident_size: Option<u64>,
    /// Why a folder is no place to spill, if it is not.
    objection: fn(&Path) -> Option<&'static str>,
}

/// A number of CPUs or bytes, and its source.
type Limit = (u64, &'static str);

impl Grant {
    /// Takes the tightest of the limits that the system and the scheduler have set for this process.
    pub fn detect() -> Grant {
        // SAFETY: `sysconf` takes any name, and touches none of our memory.
        let node_cpus = usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).unwrap_or(1);
        Grant::from(&Surroundings {
            variables: std::env::vars_os().collect(),
            root: PathBuf::from("/"),
            affinity: rustix::thread::sched_getaffinity(None).map_or(node_cpus, |set| set.count() as usize),
            node_cpus,
            address_space: getrlimit(Resource::As).current,
            data_segment: getrlimit(Resource::Data).current,
            resident_size: getrlimit(Resource::Rss).current,
            objection,
        })
    }

    fn from(around: &Surroundings) -> Grant {
        let (cgroup, job) = (cgroup::limits(&around.root), scheduler::limits(around));
        let cpus = [job.cpus, cgroup.cpus].into_iter().flatten().filter(|&(cpus, _)| cpus <= around.affinity as u64);
        let (threads, source) = tightest(cpus).unwrap_or((around.affinity as u64, "CPU affinity"));
        Grant {
            threads: Chosen { value: threads.max(1) as usize, reason: source.to_owned() },
            memory: choose_memory(around, [job.memory, cgroup.memory], job.cpus),
            tmp: choose_tmp(around),
        }
    }
}

#[derive(Default)]
struct Limits {
    cpus: Option<Limit>,
    memory: Option<Limit>,
}

/// 0 stands for no limit wherever it is allowed.
fn tightest(limits: impl IntoIterator<Item = Limit>) -> Option<Limit> {
    limits.into_iter().filter(|&(amount, _)| amount > 0).min_by_key(|&(amount, _)| amount)
}

fn choose_memory(around: &Surroundings, grants: [Option<Limit>; 2], job_cpus: Option<Limit>) -> Chosen<usize> {
    let physical = physical_memory(&around.root).unwrap_or(ASSUMED_MEMORY);
    let named = |limit: Option<u64>, source| limit.map(|bytes| (bytes, source));
    // The rest is for the other commands in the pipe.
    let resident = grants.into_iter().chain([named(around.resident_size, "ulimit -m")]).flatten().map(|it| (75, it));
    // Stacks, libraries and the allocator's reserves take address space without being resident.
    let mapped = [named(around.address_space, "ulimit -v"), named(around.data_segment, "ulimit -d")];
    let mut shares: Vec<(u64, Limit)> = resident.chain(mapped.into_iter().flatten().map(|it| (50, it))).collect();
    shares.retain(|&(_, (bytes, _))| (1..=physical).contains(&bytes));

    let ungranted = (25, (physical, "the machine's memory"));
    if let (true, Some((cpus, _))) = (shares.is_empty(), job_cpus) {
        let part = (physical / around.node_cpus.max(1) as u64).saturating_mul(cpus);
        shares = vec![ungranted, (75, (part, "the share of the machine's memory that goes with the job's CPUs"))];
    }
    let amount = |&(percent, (bytes, _)): &(u64, Limit)| bytes.saturating_mul(percent) / 100;
    let share @ (percent, (bytes, source)) = shares.into_iter().min_by_key(amount).unwrap_or(ungranted);
    let reason = format!("{percent}% of {}, {source}", size_text(bytes as usize));
    match amount(&share) {
        ..LEAST_MEMORY => Chosen { value: LEAST_MEMORY as usize, reason: format!("the least; more than {reason}") },
        value => Chosen { value: value as usize, reason },
    }
}

fn physical_memory(root: &Path) -> Option<u64> {
    let text = std::fs::read_to_string(root.join("proc/meminfo")).ok()?;
    let total = text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    bytes_in(total).filter(|&bytes| bytes > 0)
}

fn choose_tmp(around: &Surroundings) -> Chosen<PathBuf> {
    let given = around.variables.get(&OsString::from("TMPDIR")).filter(|folder| !folder.is_empty());
    let candidates = given.map(|folder| (Path::new(folder), "TMPDIR")).into_iter();
    let mut objections = Vec::new();
    let (folder, name) = candidates
        .chain(["/tmp", "/var/tmp"].map(|folder| (Path::new(folder), folder)))
        .find(|(folder, name)| (around.objection)(folder).map(|why| objections.push(format!("{name} {why}"))).is_none())
        .unwrap_or((Path::new("."), "."));
    let reason = match name {
        "TMPDIR" => name.to_owned(),
        _ if objections.is_empty() => "TMPDIR is not set".to_owned(),
        _ => objections.join(", "),
    };
    Chosen { value: folder.to_owned(), reason }
}

fn objection(folder: &Path) -> Option<&'static str> {
    use rustix::fs::Access;
    /// The magic numbers of tmpfs and ramfs.
    const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];
    if !folder.is_dir() || rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK).is_err() {
        return Some("is not a writable folder");
    }
    rustix::fs::statfs(folder).is_ok_and(|system| IN_MEMORY.contains(&(system.f_type as u32))).then_some("is in memory")
}

/// Reads a size such as `512M`, `1.5g`, `4GB` or `4GiB`. K, M, G and T are powers of 1024, and a bare number is bytes.
pub fn parse_size(text: &str) -> Result<usize> {
    bytes_in(text).and_then(|bytes| usize::try_from(bytes).ok()).ok_or_else(|| {
        Error::meta(format!("expected a size, found {}", shown(text.as_bytes())))
            .hint("write a number and K, M, G or T, as in 512M or 1.5G")
    })
}

fn bytes_in(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let unit = text.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let number: f64 = text[..text.len() - unit.len()].parse().ok()?;
    let power = match unit.trim_start().as_bytes() {
        [] | [b'b'] => 0,
        [prefix] | [prefix, b'b' | b'i'] | [prefix, b'i', b'b'] => 1 + b"kmgt".iter().position(|it| it == prefix)?,
        _ => return None,
    };
    let bytes = number * (1u64 << (10 * power)) as f64;
    (bytes < u64::MAX as f64 && (power > 0 || number.fract() == 0.0)).then_some(bytes as u64)
}
