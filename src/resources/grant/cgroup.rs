//! The limits of this process's control groups, v1 or v2, and of all the groups above them.
//!
//! The hierarchies are taken to be at their usual place, since listing a node's mounts can take milliseconds.

use std::fs;
use std::path::Path;

use super::{Limits, tightest};

pub(super) fn limits(root: &Path) -> Limits {
    let (mut cpus, mut memory) = (Vec::new(), Vec::new());
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    for (controllers, group) in memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')) {
        // A container often sees its own group at the top, and nothing at the path that it is told.
        let folders = |hierarchy: &str| {
            let top = root.join("sys/fs/cgroup").join(hierarchy);
            Path::new(group.trim_start_matches('/')).ancestors().map(move |group| top.join(group))
        };
        for controller in controllers.split(',') {
            match controller {
                "" => folders("").for_each(|folder| {
                    memory.extend(["memory.max", "memory.high"].iter().flat_map(|file| numbers(&folder, &[file])));
                    cpus.extend(whole_cpus(&numbers(&folder, &["cpu.max"])));
                }),
                "memory" => memory.extend(folders("memory").flat_map(|it| numbers(&it, &["memory.limit_in_bytes"]))),
                "cpu" => cpus.extend(
                    folders("cpu")
                        .filter_map(|it| whole_cpus(&numbers(&it, &["cpu.cfs_quota_us", "cpu.cfs_period_us"]))),
                ),
                _ => {}
            }
        }
    }
    Limits {
        cpus: tightest(cpus.into_iter().map(|cpus| (cpus, "the cgroup's CPU quota"))),
        memory: tightest(memory.into_iter().map(|bytes| (bytes, "the cgroup's limit"))),
    }
}

/// The numbers in `files`, less `max` and `-1`, which mean no limit.
fn numbers(folder: &Path, files: &[&str]) -> Vec<u64> {
    let texts: Vec<String> = files.iter().filter_map(|file| fs::read_to_string(folder.join(file)).ok()).collect();
    texts.iter().flat_map(|text| text.split_whitespace()).filter_map(|word| word.parse().ok()).collect()
}

fn whole_cpus(quota_and_period: &[u64]) -> Option<u64> {
    match *quota_and_period {
        [quota, period] if period > 0 => Some(quota.div_ceil(period)),
        _ => None,
    }
}
