#!/bin/bash
# Runs a pipeline for each chromosome as a Slurm job array, and then gathers the parts in order. Start it with bash:
#   SCRIPT=top.gaul INPUT='gwas.chr%.tsv.gz' OUTPUT=top.tsv.gz bash slurm-by-chromosome.sh
# A % in INPUT stands for the chromosome. If one file holds them all, start the pipeline with `filter chrom == $chrom`.
#SBATCH --job-name=gaul
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

SCRIPT=${SCRIPT:-pipeline.gaul}
INPUT=${INPUT:-input.chr%.tsv.gz}
OUTPUT=${OUTPUT:-output.tsv.gz}
CHROMOSOMES=${CHROMOSOMES:-$(echo {1..22} X Y)}
PARTS=${PARTS:-$OUTPUT.parts}       # every node must see it
PART_FORMAT=${PART_FORMAT:-tsv.zst} # jsonl.zst for nested results
MOST_RUNS=${MOST_RUNS:-10}
GAUL=${GAUL:-gaul}

read -ra chromosomes <<< "$CHROMOSOMES"
job=${SLURM_JOB_ID:-}
requeue() {
    kill "$!" && wait "$!" || true
    if ((${SLURM_RESTART_COUNT:-0} + 1 < MOST_RUNS)); then
        scontrol requeue "$job"
    else
        echo "not finished after $MOST_RUNS runs" >&2
    fi
    exit 1
}
trap requeue USR1

case ${1:-submit} in
submit)
    mkdir -p "$PARTS"
    array=$(sbatch --parsable --array="1-${#chromosomes[@]}" "$0" scatter)
    sbatch --dependency="afterok:${array%%;*}" --kill-on-invalid-dep=yes "$0" gather
    exit
    ;;
scatter)
    job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
    name=${chromosomes[SLURM_ARRAY_TASK_ID - 1]}
    arguments=(-f "$SCRIPT" --param "chrom=$name" "${INPUT//\%/$name}" -o "$PARTS/$name.$PART_FORMAT")
    ;;
gather)
    name=gather
    parts=("${chromosomes[@]/#/$PARTS/}")
    arguments=('' "${parts[@]/%/.$PART_FORMAT}" -o "$OUTPUT")
    ;;
*)
    echo "start this script with no argument" >&2
    exit 2
    ;;
esac

# Bash runs no trap while it waits for a command in the foreground.
"$GAUL" "${arguments[@]}" --checkpoint "$PARTS/$name.checkpoint" --progress --stats &
wait "$!"
