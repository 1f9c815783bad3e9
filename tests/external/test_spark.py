"""Each run on Spark is compared with a local one. Starting Spark takes seconds, so one script tests many steps."""

import filecmp
import gzip
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import GAUL, HOME, ROOT, finish, gaul, servers, start

PATH = f"{HOME}-tools-python/bin:{os.environ['PATH']}"
ENVIRONMENT = {"PATH": PATH, "SPARK_LOCAL_IP": "127.0.0.1"}
SPARK = ["--spark", "spark://127.0.0.1:27077", "--spark-conf", "spark.ui.enabled=false"]
# Tasks of half a megabyte, and no broadcast joins.
SMALL_TASKS = ["--force-spill", "32K"]
CHAIN = """filter pval < 0.5 | join "scores.tsv" on rsid
    | aggregate rows = count(), worst = max(cadd) by transcript, cohort | sort worst desc, transcript, cohort"""

WIDE = {
    "sort.tsv.gz": "sort cohort, pval desc",
    "top.json": "sort pval | head 7",
    "distinct.tsv": "distinct by transcript",
    "group.jsonl": "group by cohort | within _group (sort pos)",
    "aggregate.tsv": "aggregate n = count(), m = median(pval), s = sum(pval), f = first(rsid), d = count_distinct(rsid) by transcript",
    "keyless.tsv": "aggregate n = count(), l = last(rsid)",
    "nothing.tsv": "filter pos < 0 | count",
    "pivot.tsv": "pivot mean(pval) rows transcript column cohort",
    "window.tsv": "set share = pos / sum(pos), before = previous(pos) by cohort",
    "head_by.tsv": "head 2 by transcript | index as n",
    "inner.parquet": 'join "scores.tsv" on rsid',
    "full.tsv": 'join full "scores.tsv" on rsid',
    "anti.tsv": 'join anti "scores.tsv" on rsid',
    "range.tsv": 'join "regions.csv" on cohort where start <= pos and pos < end',
    "cogroup.jsonl": 'cogroup "scores.tsv" on rsid',
    "paste.tsv": "retain rsid | paste (input | sort pos | retain pos)",
    "union.tsv": 'retain rsid | union ("scores.tsv" | sort cadd) | index as n | distinct by rsid',
    "chain.tsv": CHAIN,
    "by/{cohort}.csv": 'assert pval < 0.9 else write "rejected.tsv"',
}


def write_inputs(rows):
    numbers = random.Random(1)
    with open("variants.tsv", "w") as out:
        out.write("pos\trsid\ttranscript\tcohort\tpval\n")
        for _ in range(rows):
            cohort = numbers.choice(["uk", "uk", "uk", "fi", "jp", "ee"])
            out.write(f"{numbers.randrange(10**6)}\trs{numbers.randrange(rows)}\tENST{numbers.randrange(rows // 9):011}\t{cohort}\t{numbers.random():.3e}\n")
    scores = (f"rs{numbers.randrange(rows + 999)}\t{numbers.randrange(400) / 10}\n" for _ in range(rows // 2))
    Path("scores.tsv").write_text("rsid\tcadd\n" + "".join(scores))
    Path("regions.csv").write_text("cohort,start,end\n" + "".join(f"uk,{n * 9000},{n * 9000 + 500}\n" for n in range(99)))


def assert_same_files(script, *arguments, options=SMALL_TASKS):
    """Runs the script in two folders, and gives what the run on Spark has said."""
    inputs, said = list(Path.cwd().iterdir()), ""
    for folder, more in [("local", []), ("spark", [*SPARK, *options])]:
        Path(folder).mkdir()
        for path in inputs:
            Path(folder, path.name).symlink_to(path)
        done = subprocess.run([GAUL, script, *arguments, *more], cwd=folder, env=ENVIRONMENT, capture_output=True, check=False, timeout=900)
        assert done.returncode == 0, done.stderr.decode()
        Path(folder, "stdout").write_bytes(done.stdout)
        said = done.stderr.decode()
    names = [sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if not path.is_dir()) for folder in ["local", "spark"]]
    assert names[0] == names[1]
    assert filecmp.cmpfiles("local", "spark", names[0], shallow=False)[1:] == ([], [])
    return said


def test_every_wide_step_gives_the_same_bytes():
    write_inputs(25_000)
    assert_same_files(";".join(f'input | {steps} | write f"{name}"' for name, steps in WIDE.items()), "variants.tsv")


def test_small_sides_are_broadcast():
    write_inputs(5000)
    script = f"""input | group pos, rsid by cohort as rows | within rows (join "scores.tsv" on rsid | union ("regions.csv" | head 1))
        | write "within.jsonl"; input | join "scores.tsv" on pos = cadd where cadd < 0 | write "none.tsv"; input | {CHAIN}"""
    assert "nothing matched" in assert_same_files(script, "variants.tsv", options=[])


def test_late_types_and_records_of_several_lines_are_the_same_in_every_task():
    quoted = "".join(f'{n},"one\ntwo, {n}\n""three""",{n if n != 59_000 else "high"}\n' for n in range(60_000))
    Path("quoted.csv").write_text("id,note,score\n" + quoted)
    rows = [{"n": n, "text": json.dumps({f"k{n // 9000}": n}), **({"late": [n]} if n > 25_000 else {})} for n in range(30_000)]
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("array.json").write_text(json.dumps(rows, indent=1))
    Path("packed.jsonl.gz").write_bytes(gzip.compress(Path("rows.jsonl").read_bytes()))
    gaul("", "rows.jsonl", "-o", "rows.parquet")
    script = """read "quoted.csv" | write "quoted.jsonl"; read "rows.jsonl" | set text = parse_json(text) | write "rows.tsv";
        read "array.json" | union "packed.jsonl.gz" | union "rows.parquet" | write "all.csv" """
    assert_same_files(script)


def test_genemania_gives_the_same_bytes_and_counts():
    subprocess.run([sys.executable, ROOT / "examples/genemania/generate.py", "weights", "--megabytes", "60"], check=True)
    script = (ROOT / "examples/genemania/genemania.gaul").read_text()
    arguments = [script, "--param", "dir=weights", "--memory", "256M", "--threads", "2", "--stats=json"]
    local = start(*arguments, "-o", "local.jsonl.gz").communicate()[1].decode()
    said = start(*arguments, "-o", "spark.jsonl.gz", *SPARK, **ENVIRONMENT).communicate()[1].decode()
    assert filecmp.cmp("local.jsonl.gz", "spark.jsonl.gz", shallow=False), said
    for key in ["inputs", "assertions"]:
        assert json.loads(said.splitlines()[-1])[key] == json.loads(local.splitlines()[-1])[key]
    peak, unit = said.split("the largest task took ")[1].split()[:2]
    assert unit == "MiB" and float(peak) <= 128


@pytest.mark.parametrize("passes", [4, 6])
def test_a_worker_that_is_killed_loses_and_doubles_nothing(passes):
    write_inputs(100_000)
    steps = f'tee "copy.tsv" | {CHAIN}'
    gaul(steps, "variants.tsv", "-o", "local.tsv")
    process = start(steps, "variants.tsv", "-o", "spark.tsv", "--progress", *SPARK, *SMALL_TASKS, **ENVIRONMENT)
    try:
        assert any(f"pass {passes} ".encode() in line for line in process.stderr)
        time.sleep(0.3)
        servers("kill", "worker1")
        assert process.poll() is None
        finish(process)
    finally:
        servers("start", "worker1")
    assert filecmp.cmp("local.tsv", "spark.tsv", shallow=False)
    assert filecmp.cmp("variants.tsv", "copy.tsv", shallow=False)


@pytest.mark.parametrize("steps, fault", [("set n = int(note) | sort n", "1\tmany\n"), ("", "1\n")])
def test_a_data_error_is_the_local_one_and_leaves_nothing(steps, fault):
    Path("in.tsv").write_text("id\tnote\n" + "123456\t7\n" * 150_000 + fault + "123456\t7\n" * 70_000 + fault)
    said = gaul(steps, "in.tsv", "-o", "out.tsv", *SPARK, *SMALL_TASKS, status=1, **ENVIRONMENT)
    assert "line 150002" in said
    assert said == gaul(steps, "in.tsv", "-o", "out.tsv", status=1)
    assert os.listdir() == ["in.tsv"]


def test_a_signal_leaves_nothing():
    write_inputs(50_000)
    process = start("sort pval", "variants.tsv", "-o", "out.tsv", "--progress", *SPARK, *SMALL_TASKS, **ENVIRONMENT)
    assert any(b"pass 2 " in line for line in process.stderr)
    process.terminate()
    finish(process, -signal.SIGTERM)
    assert sorted(os.listdir()) == ["regions.csv", "scores.tsv", "variants.tsv"]


def test_a_master_that_spark_refuses_is_one_line():
    Path("in.tsv").write_text("a\n1\n")
    said = gaul("", "in.tsv", "--spark", "nonsense", status=1, **ENVIRONMENT)
    assert "Master must" in said and len(said.splitlines()) == 1


def test_the_slurm_script_starts_a_cluster_of_its_own():
    write_inputs(1000)
    Path("pipeline.gaul").write_text(CHAIN)
    Path("bin").mkdir()
    Path("bin/srun").write_text('#!/bin/sh\nexec "$@"\n')
    Path("bin/srun").chmod(0o755)
    job = {"SLURM_JOB_ID": "7177", "SLURM_CPUS_PER_TASK": "1", "HOST": "127.0.0.1", "EXECUTOR_MEMORY": "1g"}
    files = {"GAUL": GAUL, "INPUT": "variants.tsv", "OUTPUT": "out.tsv", "PATH": f"{Path.cwd()}/bin:{PATH}"}
    subprocess.run(["bash", ROOT / "scripts/slurm-spark.sh"], env={**ENVIRONMENT, **job, **files}, check=True, timeout=300)
    assert Path("out.tsv").read_text() == gaul(CHAIN, "variants.tsv")
