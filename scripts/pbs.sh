#!/bin/bash
# Runs one pipeline under PBS Professional or OpenPBS, and submits itself again when its time is nearly up.
#   qsub -v SCRIPT=top.gaul,INPUT=gwas.tsv.gz,OUTPUT=top.tsv.gz pbs.sh
# Under Torque, replace the `select` line's request with nodes=1:ppn=8,mem=16gb.
#PBS -N gaul
#PBS -S /bin/bash
#PBS -V
#PBS -j oe
#PBS -l select=1:ncpus=8:mem=16gb
#PBS -l walltime=04:00:00
#PBS -r y
set -euo pipefail

export SCRIPT=${SCRIPT:-pipeline.gaul}
export INPUT=${INPUT:-input.tsv.gz}
export OUTPUT=${OUTPUT:-output.tsv.gz}
export CHECKPOINT=${CHECKPOINT:-$OUTPUT.checkpoint} # every node must see it
export TIME=${TIME:-235m}                           # a little less than the walltime
export MOST_RUNS=${MOST_RUNS:-10}
export GAUL=${GAUL:-gaul}

cd "$PBS_O_WORKDIR"
status=0
timeout "$TIME" "$GAUL" -f "$SCRIPT" "$INPUT" -o "$OUTPUT" --checkpoint "$CHECKPOINT" --progress --stats || status=$?

# 124 means that the time was up. Only an operator may requeue a job, so a new one takes over.
if ((status == 124 && ${GAUL_RUN:-1} < MOST_RUNS)); then
    GAUL_RUN=$((${GAUL_RUN:-1} + 1)) qsub "$0"
elif ((status == 124)); then
    echo "not finished after $MOST_RUNS runs" >&2
fi
exit "$status"
