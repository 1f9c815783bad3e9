#!/bin/bash
# Runs one pipeline under Slurm, and requeues itself when its time is nearly up.
#   SCRIPT=top.gaul INPUT=gwas.tsv.gz OUTPUT=top.tsv.gz sbatch slurm.sh
#SBATCH --job-name=gaul
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

SCRIPT=${SCRIPT:-pipeline.gaul}
INPUT=${INPUT:-input.tsv.gz}
OUTPUT=${OUTPUT:-output.tsv.gz}
CHECKPOINT=${CHECKPOINT:-$OUTPUT.checkpoint} # every node must see it
MOST_RUNS=${MOST_RUNS:-10}
GAUL=${GAUL:-gaul}

requeue() {
    kill "$!" && wait "$!" || true
    if ((${SLURM_RESTART_COUNT:-0} + 1 < MOST_RUNS)); then
        scontrol requeue "$SLURM_JOB_ID"
    else
        echo "not finished after $MOST_RUNS runs" >&2
    fi
    exit 1
}
trap requeue USR1

# Bash runs no trap while it waits for a command in the foreground.
"$GAUL" -f "$SCRIPT" "$INPUT" -o "$OUTPUT" --checkpoint "$CHECKPOINT" --progress --stats &
wait "$!"
