use super::*;

const GIB: usize = 1 << 30;

/// The grant on a node with 64 CPUs and 256G.
fn grant_with(variables: &[(&str, &str)], files: &[(&str, &str)], adjust: impl FnOnce(&mut Surroundings)) -> Grant {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in [("proc/meminfo", "MemTotal:       268435456 kB\nMemFree: 1 kB\n")].iter().chain(files) {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let mut around = Surroundings {
        variables: variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        root: root.path().to_owned(),
        affinity: 64,
        node_cpus: 64,
        address_space: None,
        data_segment: None,
        resident_size: None,
        objection: |_| None,
    };
    adjust(&mut around);
    Grant::from(&around)
}

fn amounts(grant: Grant) -> (usize, usize) {
    (grant.threads.value, grant.memory.value)
}

#[test]
fn schedulers_are_read_in_their_own_units() {
    let job = |variables: &[(&str, &str)]| amounts(grant_with(variables, &[], |_| {}));
    assert_eq!(job(&[]), (64, 64 * GIB));
    assert_eq!(job(&[("SLURM_CPUS_PER_TASK", "4"), ("SLURM_MEM_PER_NODE", "8192")]), (4, 6 * GIB));
    assert_eq!(job(&[("SLURM_CPUS_ON_NODE", "8"), ("SLURM_MEM_PER_CPU", "2048")]), (8, 12 * GIB));
    assert_eq!(job(&[("SLURM_CPUS_ON_NODE", "64"), ("SLURM_MEM_PER_NODE", "0")]), (64, 64 * GIB));
    assert_eq!(job(&[("NSLOTS", "2"), ("SGE_HGR_m_mem_free", "16.000G")]), (2, 12 * GIB));
    assert_eq!(job(&[("PBS_JOBID", "1.a"), ("NCPUS", "3"), ("PBS_RESC_MEM", "4294967296")]), (3, 3 * GIB));
    assert_eq!(job(&[("LSB_DJOB_NUMPROC", "5"), ("LSB_CG_MEMLIMIT", "0x100000000")]), (5, 3 * GIB));
    assert_eq!(job(&[("NCPUS", "3"), ("NSLOTS", "many"), ("SLURM_MEM_PER_NODE", "-1")]), (64, 64 * GIB));
}

#[test]
fn a_job_with_cpus_alone_takes_their_share_of_the_memory() {
    assert_eq!(amounts(grant_with(&[("PBS_NUM_PPN", "2")], &[], |_| {})), (2, 6 * GIB));
}

#[test]
fn a_limit_anywhere_above_a_v2_group_holds() {
    let files = [
        ("proc/self/cgroup", "0::/slurm/job_1/step_0\n"),
        ("sys/fs/cgroup/slurm/job_1/step_0/memory.max", "max\n"),
        ("sys/fs/cgroup/slurm/job_1/step_0/cpu.max", "max 100000\n"),
        ("sys/fs/cgroup/slurm/job_1/memory.max", "8589934592\n"),
        ("sys/fs/cgroup/slurm/job_1/memory.high", "4294967296\n"),
        ("sys/fs/cgroup/slurm/cpu.max", "250000 100000\n"),
    ];
    let grant = grant_with(&[("SLURM_MEM_PER_NODE", "65536"), ("SLURM_CPUS_PER_TASK", "16")], &files, |_| {});
    assert_eq!(grant.memory.reason, "75% of 4096M, the cgroup's limit");
    assert_eq!(amounts(grant), (3, 3 * GIB));
}

#[test]
fn v1_groups_are_found_from_inside_a_container() {
    let files = |memory, quota| {
        [
            ("proc/self/cgroup", "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n0::/\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", memory),
            ("sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota),
            ("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"),
        ]
    };
    assert_eq!(amounts(grant_with(&[], &files("4294967296\n", "50000\n"), |_| {})), (1, 3 * GIB));
    assert_eq!(amounts(grant_with(&[], &files("9223372036854771712\n", "-1\n"), |_| {})), (64, 64 * GIB));
}

#[test]
fn ulimits_and_affinity_tighten_a_grant() {
    let job = [("SLURM_CPUS_PER_TASK", "8"), ("SLURM_MEM_PER_NODE", "8192")];
    let tightened = |adjust: fn(&mut Surroundings)| amounts(grant_with(&job, &[], adjust));
    assert_eq!(tightened(|around| around.address_space = Some(8 << 30)), (8, 4 * GIB));
    assert_eq!(tightened(|around| around.data_segment = Some(2 << 30)), (8, GIB));
    assert_eq!(tightened(|around| around.resident_size = Some(4 << 30)), (8, 3 * GIB));
    assert_eq!(tightened(|around| around.address_space = Some(100 << 20)), (8, 64 * MIB));
    assert_eq!(tightened(|around| around.affinity = 2), (2, 6 * GIB));
}

#[test]
fn a_folder_in_memory_is_passed_over() {
    let tmp = |variables: &[(&str, &str)], objection: fn(&Path) -> Option<&'static str>| {
        let chosen = grant_with(variables, &[], |around| around.objection = objection).tmp;
        format!("{} ({})", chosen.value.display(), chosen.reason)
    };
    assert_eq!(tmp(&[("TMPDIR", "/scratch")], |_| None), "/scratch (TMPDIR)");
    assert_eq!(tmp(&[("TMPDIR", "")], |_| None), "/tmp (TMPDIR is not set)");
    assert_eq!(
        tmp(&[("TMPDIR", "/dev/shm")], |folder| (!folder.starts_with("/var")).then_some("is in memory")),
        "/var/tmp (TMPDIR is in memory, /tmp is in memory)"
    );
    assert_eq!(tmp(&[], |_| Some("is in memory")), ". (/tmp is in memory, /var/tmp is in memory)");
    assert_eq!(objection(&tempfile::tempdir().unwrap().path().join("absent")), Some("is not a writable folder"));
}

#[test]
fn the_real_surroundings_give_a_usable_grant() {
    let grant = Grant::detect();
    assert!(grant.threads.value >= 1 && grant.memory.value >= 64 * MIB && grant.tmp.value.is_dir(), "{grant:?}");
}

#[test]
fn sizes_are_binary() {
    for text in ["4G", "4g", "4GB", "4GiB", "4Gi", "4 G", "4096M", "4194304k", "4294967296", "4294967296B"] {
        assert_eq!(parse_size(text).unwrap(), 4 * GIB, "{text}");
    }
    assert_eq!(parse_size("1.5G").unwrap(), 1536 * MIB);
    assert_eq!(parse_size("2T").unwrap(), 2048 * GIB);
    for text in ["", "G", "-1G", "1.5", "1..5G", "4X", "4GG", "1e3", "inf", "4é", "99999999999T"] {
        assert!(parse_size(text).is_err(), "{text}");
    }
}
