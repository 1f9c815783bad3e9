//! The job scripts under plain bash, with stand-ins for the schedulers' commands.

mod common;

use common::{Outcome, Scratch};

/// Logs its arguments, and runs gaul without the checkpoint.
const LOGGED: &str = r#"echo "$*" >> log
exec gaul "$@""#;
/// Gives the script the scheduler's warning, and does not end by itself.
const WARNED: &str = "sleep 0.1; kill -USR1 $PPID; exec sleep 60";

fn job(script: &str, variables: &str, gaul: &str) -> (Scratch, Outcome) {
    let scratch = Scratch::new();
    scratch.file("job-gaul", format!("#!/bin/bash\n{gaul}\n")).file("pipeline.gaul", "sort n");
    scratch.file("in.tsv", "chrom\tn\n2\t5\nX\t1\n1\t9\n1\t3\n").file("part.gaul", "filter chrom == $chrom | sort n");
    scratch
        .file("scontrol", "#!/bin/bash\necho scontrol \"$*\"\n")
        .file("qsub", "#!/bin/bash\necho qsub \"$GAUL_RUN\"\n");
    let sbatch = r#"#!/bin/bash
        if [[ $2 != --array=1-* ]]; then echo "$1"; exec bash "${@: -2}"; fi
        for task in $(seq "${2#*=1-}"); do SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=$task bash "${@: -2}" >&2 || exit; done
        echo '7;cluster'"#;
    let outcome = scratch.file("sbatch", sbatch).shell(&format!(
        "chmod +x job-gaul scontrol qsub sbatch; PATH=$PWD:$PATH GAUL=job-gaul INPUT=in.tsv OUTPUT=out.tsv {variables} \
         bash '{}/scripts/{script}'",
        env!("CARGO_MANIFEST_DIR")
    ));
    (scratch, outcome)
}

const SLURM: &str = "SLURM_JOB_ID=7 SLURM_CPUS_PER_TASK=1";
const SGE: &str = "JOB_ID=7 NSLOTS=1";
const PBS: &str = "PBS_JOBID=7.server PBS_O_WORKDIR=$PWD NCPUS=1";

#[test]
fn each_script_runs_its_pipeline_on_the_grant_and_passes_a_failure_on() {
    for (script, variables, source) in
        [("slurm.sh", SLURM, "SLURM_CPUS_PER_TASK"), ("sge.sh", SGE, "NSLOTS"), ("pbs.sh", PBS, "NCPUS")]
    {
        let (scratch, outcome) = job(script, variables, LOGGED);
        assert_eq!(outcome.text(), "");
        assert_eq!(scratch.read("out.tsv"), "chrom\tn\nX\t1\n1\t3\n2\t5\n1\t9\n");
        assert!(scratch.read("log").contains("--checkpoint out.tsv.checkpoint"));
        assert!(outcome.stderr.contains(&format!("threads: 1 ({source})")), "{}", outcome.stderr);

        let (_, outcome) = job(script, &format!("{variables} INPUT=absent.tsv"), LOGGED);
        assert!(matches!(outcome.status, Some(1 | 2)) && outcome.stdout.is_empty(), "{}", outcome.stderr);
    }
}

#[test]
fn a_job_that_runs_out_of_time_is_requeued_but_not_for_ever() {
    for (script, variables, gaul, status, asked) in [
        ("slurm.sh", SLURM, WARNED, 1, "scontrol requeue 7\n"),
        ("sge.sh", SGE, WARNED, 99, ""),
        ("pbs.sh", PBS, "exec sleep 60", 124, "qsub 2\n"),
    ] {
        let (_, outcome) = job(script, &format!("{variables} TIME=0.1"), gaul);
        assert_eq!((outcome.status, &outcome.stdout[..]), (Some(status), asked.as_bytes()), "{}", outcome.stderr);

        let (_, outcome) = job(script, &format!("{variables} TIME=0.1 MOST_RUNS=1"), gaul);
        assert!(outcome.stdout.is_empty() && outcome.stderr.contains("not finished"), "{}", outcome.stderr);
        assert!(matches!(outcome.status, Some(1 | 124)));
    }
}

#[test]
fn the_array_scatters_by_chromosome_and_gathers_in_order() {
    let (scratch, outcome) = job("slurm-by-chromosome.sh", "SCRIPT=part.gaul CHROMOSOMES='1 2 3 X'", LOGGED);
    assert_eq!(outcome.text(), "--dependency=afterok:7\n");
    assert_eq!(scratch.read("out.tsv"), "chrom\tn\n1\t3\n1\t9\n2\t5\nX\t1\n");

    let (_, outcome) = job("slurm-by-chromosome.sh", "SLURM_JOB_ID=8", WARNED);
    outcome.fails(1, &["scontrol requeue 7_1"]);
}
