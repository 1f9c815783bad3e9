//! What Slurm, Grid Engine, PBS and LSF tell a job in its environment.
//!
//! Where they say nothing of memory, they enforce it through a cgroup or a `ulimit`, or not at all.

use std::ffi::OsStr;

use super::{Limits, Surroundings, bytes_in, tightest};
use crate::resources::MIB;

pub(super) fn limits(around: &Surroundings) -> Limits {
    let text = |name: &str| around.variables.get(OsStr::new(name))?.to_str();
    let read = |name: &'static str, parse: fn(&str) -> Option<u64>| Some((parse(text(name)?.trim())?, name));
    let count = |name| read(name, |text| text.parse().ok());

    let slurm_cpus = tightest([count("SLURM_CPUS_PER_TASK"), count("SLURM_CPUS_ON_NODE")].into_iter().flatten());
    let cpus = [
        slurm_cpus,
        count("NSLOTS"),
        // PBS Professional's name is one that any script might use.
        count("NCPUS").filter(|_| text("PBS_JOBID").is_some()),
        // Torque
        count("PBS_NUM_PPN"),
        count("LSB_DJOB_NUMPROC"),
    ];

    let times = |(amount, name): (u64, &'static str), factor: u64| (amount.saturating_mul(factor), name);
    let memory = [
        count("SLURM_MEM_PER_NODE").map(|limit| times(limit, MIB as u64)),
        count("SLURM_MEM_PER_CPU").map(|limit| times(times(limit, MIB as u64), slurm_cpus.map_or(1, |(cpus, _)| cpus))),
        // Univa and Altair Grid Engine, as in `64.000G`
        read("SGE_HGR_m_mem_free", bytes_in),
        // Some PBS sites, in bytes
        read("PBS_RESC_MEM", bytes_in),
        read("LSB_CG_MEMLIMIT", |text| match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        }),
    ];
    Limits { cpus: tightest(cpus.into_iter().flatten()), memory: tightest(memory.into_iter().flatten()) }
}
