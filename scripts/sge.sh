#!/bin/bash
# Runs one pipeline under Grid Engine, and requeues itself when its time is nearly up.
#   qsub -v SCRIPT=top.gaul,INPUT=gwas.tsv.gz,OUTPUT=top.tsv.gz sge.sh
# `qconf -spl` lists your site's names for `smp`. At most sites h_vmem is for each slot.
#$ -N gaul
#$ -S /bin/bash
#$ -cwd
#$ -V
#$ -j y
#$ -pe smp 8
#$ -l h_vmem=2G
#$ -l s_rt=03:58:00,h_rt=04:00:00
#$ -r y
set -euo pipefail

SCRIPT=${SCRIPT:-pipeline.gaul}
INPUT=${INPUT:-input.tsv.gz}
OUTPUT=${OUTPUT:-output.tsv.gz}
CHECKPOINT=${CHECKPOINT:-$OUTPUT.checkpoint} # every node must see it
MOST_RUNS=${MOST_RUNS:-10}
GAUL=${GAUL:-gaul}

# Grid Engine sends USR1 at s_rt, and requeues a job that exits with 99. It keeps no count of the runs.
requeue() {
    kill "$!" 2> /dev/null && wait "$!" || true
    date >> "$OUTPUT.$JOB_ID.runs"
    (($(wc -l < "$OUTPUT.$JOB_ID.runs") < MOST_RUNS)) && exit 99
    echo "not finished after $MOST_RUNS runs" >&2
    exit 1
}
trap requeue USR1

# Bash runs no trap while it waits for a command in the foreground.
"$GAUL" -f "$SCRIPT" "$INPUT" -o "$OUTPUT" --checkpoint "$CHECKPOINT" --progress --stats &
wait "$!"
rm -f "$OUTPUT.$JOB_ID.runs"
