#!/bin/bash
# Starts Spark on the nodes of a Slurm job, and runs one pipeline on it. Spark's `bin` must be on every node's PATH.
#   SCRIPT=top.gaul INPUT=gwas.tsv OUTPUT=top.tsv.gz sbatch slurm-spark.sh
#SBATCH --job-name=gaul-spark
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=04:00:00
set -euo pipefail

SCRIPT=${SCRIPT:-pipeline.gaul}
INPUT=${INPUT:-input.tsv}
OUTPUT=${OUTPUT:-output.tsv.gz}
EXECUTOR_MEMORY=${EXECUTOR_MEMORY:-4g} # Spark only carries the rows; the rest of the node is for gaul's tasks
HOST=${HOST:-$(hostname)}
PORT=${PORT:-$((20000 + SLURM_JOB_ID % 10000))}
GAUL=${GAUL:-gaul}

# Without a secret, anyone who can reach the master could run code as you.
private=$(mktemp -d "$PWD/.spark-XXXXXX")
trap 'kill $(jobs -p) 2> /dev/null || true; wait; rm -rf "$private"' EXIT
cat > "$private/spark-defaults.conf" <<END
spark.authenticate true
spark.authenticate.secret $(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
spark.master.rest.enabled false
spark.ui.enabled false
spark.ui.killEnabled false
spark.executor.memory $EXECUTOR_MEMORY
END
export SPARK_CONF_DIR=$private SPARK_LOCAL_DIRS=${TMPDIR:-/tmp}

spark-class org.apache.spark.deploy.master.Master --host "$HOST" --port "$PORT" --webui-port 0 2> "$private/master.log" &
until (: < "/dev/tcp/$HOST/$PORT") 2> /dev/null; do
    kill -0 $! || { cat "$private/master.log" >&2 && exit 1; }
    sleep 1
done
srun spark-class org.apache.spark.deploy.worker.Worker "spark://$HOST:$PORT" --cores "$SLURM_CPUS_PER_TASK" \
    --memory "$EXECUTOR_MEMORY" --webui-port 0 --work-dir "$private/work" 2> "$private/workers.log" &

"$GAUL" --spark "spark://$HOST:$PORT" -f "$SCRIPT" "$INPUT" -o "$OUTPUT" --progress --stats
