"""Time the race's sort and chain jobs on one Spark cluster, with gaul and with DataFrames. Both include Spark's start."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jobs import JOBS


def with_dataframes(name: str, output: str) -> None:
    """Cells are read as text, which spares Spark a pass to infer types, and the result stays in parts."""
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql import functions as f

    session = SparkSession.builder.getOrCreate()

    def read(name: str) -> DataFrame:
        return session.read.csv(str(Path(name).resolve()), sep="\t", header=True, quote="")

    rows = read("variants.tsv")
    if name == "sort":
        # One number as the key lets Spark use its radix sort.
        rank = f.when(f.col("chrom") < "A", f.col("chrom").cast("long")).otherwise(f.ascii("chrom"))
        rows = rows.withColumn("locus", rank * 10**10 + f.col("pos").cast("long")).orderBy("locus").drop("locus")
    else:
        rows = rows.filter(f.col("pval").try_cast("double") < 0.5).join(read("scores.tsv"), "rsid")
        rows = rows.groupBy("transcript", "cohort").agg(f.count("*").alias("rows"), f.max(f.col("cadd").try_cast("double")).alias("worst"))
        rows = rows.orderBy(f.desc("worst"), "transcript", "cohort")
    rows.write.csv(output, sep="\t")


def seconds(command: list[str], folder: Path) -> float:
    began = time.monotonic()
    subprocess.run(command, cwd=folder, check=True)
    return time.monotonic() - began


def count_lines(files: list[Path]) -> int:
    return int(subprocess.run(["wc", "-l", *files], check=True, capture_output=True).stdout.split()[-2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gaul", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True, help="a folder in which race.py has made its files")
    parser.add_argument("--master", default="spark://127.0.0.1:27077")
    parser.add_argument("jobs", nargs="*", default=["sort", "chain"])
    args = parser.parse_args()
    print("| job | gaul on Spark | DataFrames | lead |\n| --- | --- | --- | --- |")
    for job in (job for job in JOBS if job.name in args.jobs):
        with tempfile.TemporaryDirectory(dir=args.data) as scratch:
            ours, theirs = Path(scratch, "out.tsv").resolve(), Path(scratch, "parts").resolve()
            gaul = [str(args.gaul.resolve()), "--spark", args.master, "--memory", "1G", "--stats", job.gaul, job.source, "-o", str(ours)]
            conf = ["--executor-memory", "4g", "--conf", "spark.log.level=ERROR", "--conf", "spark.sql.shuffle.partitions=16"]
            frames = ["spark-submit", "--master", args.master, *conf, str(Path(__file__).resolve()), "--dataframes", job.name, str(theirs)]
            own, peer = seconds(gaul, args.data), seconds(frames, args.data)
            if count_lines([ours]) - 1 != count_lines(list(theirs.glob("*.csv"))):
                sys.exit(f"{job.name}: the numbers of rows differ")
            print(f"| {job.name} | {own:.1f} s | {peer:.1f} s | {peer / own:.1f}x |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--dataframes"]:
        with_dataframes(*sys.argv[2:])
    else:
        main()
