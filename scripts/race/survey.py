"""Time shapes of job that the race has not, beside DuckDB at the same memory and threads, and compare the row counts.

gaul also runs each from a pipe to a pipe, and on a tenth of the input to show how its time grows.
"""

import argparse
import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

import datasets
import duckdb

V = "read_csv('variants.tsv', delim='\t', quote='', all_varchar=true)"
TABS = "(delimiter '\t', header, quote '')"


def table(path: str) -> str:
    return f"read_csv('{path}', delim='\t', quote='', all_varchar=true)"


EXTRAS = {
    "narrow.tsv": f"copy (select chrom, pos, beta from {V}, range(4)) to 'narrow.tsv' {TABS}",
    "broad.tsv": "copy (select i as id, "
    + ", ".join(f"hash(i, {n}) % 1000 as s{n}" for n in range(3000))
    + f" from range(getvariable('rows') // 250) t(i)) to 'broad.tsv' {TABS}",
    "sorted.tsv": f"copy (from {V} order by pos::int) to 'sorted.tsv' {TABS}",
    "quoted.csv": f"copy (select *, effect || ', \"' || gene || '\"' as note from {V}) to 'quoted.csv' (force_quote *)",
    "deep.jsonl": f"""copy (select rsid, {{'a': {{'b': {{'c': {{'gene': gene, 'p': pval::double}}}}}}}} as deep,
                      [{{'k': cohort, 'v': beta::double}}, {{'k': ref, 'v': pos::double}}] as calls from {V} limit 40%)
                      to 'deep.jsonl' (format json)""",
    "parts": f"copy (select *, pos::int % 500 as part from {V} limit 20%) to 'parts' (format csv, partition_by part)",
    "variants.tsv.zst": f"copy (from {V}) to 'variants.tsv.zst' {TABS}",
}

# Name, input, output format, gaul's pipeline, DuckDB's query.
SHAPES = [
    ("3 columns: sort", "narrow.tsv", "tsv", "sort pos", f"from {table('narrow.tsv')} order by pos::int"),
    ("3,000 columns: sort", "broad.tsv", "tsv", "sort s7", f"from {table('broad.tsv')} order by s7::int"),
    ("3,000 columns: sums", "broad.tsv", "tsv", "aggregate /^s/ using sum(_)",
     f"select sum(columns('^s')::int) from {table('broad.tsv')}"),
    ("float key, descending", "variants.tsv", "tsv", "sort pval desc", f"from {V} order by pval::double desc"),
    ("long key", "variants.tsv", "tsv", "sort effect, gene, cohort, rsid", f"from {V} order by effect, gene, cohort, rsid"),
    ("sorted input", "sorted.tsv", "tsv", "sort pos", f"from {table('sorted.tsv')} order by pos::int"),
    ("reversed input", "sorted.tsv", "tsv", "sort pos desc", f"from {table('sorted.tsv')} order by pos::int desc"),
    ("skewed key", "variants.tsv", "tsv", "sort effect", f"from {V} order by effect"),
    ("top 10", "variants.tsv", "tsv", "sort pval | head 10", f"from {V} order by pval::double limit 10"),
    ("top 3 per key", "variants.tsv", "tsv", "sort pval | head 3 by gene",
     f"from {V} qualify row_number() over (partition by gene order by pval::double) <= 3"),
    ("median", "variants.tsv", "tsv", "aggregate median(beta)", f"select median(beta::double) from {V}"),
    ("median per key", "variants.tsv", "tsv", "aggregate median(beta) by gene",
     f"select gene, median(beta::double) from {V} group by gene"),
    ("distinct count", "variants.tsv", "tsv", "aggregate count_distinct(rsid)", f"select count(distinct rsid) from {V}"),
    ("distinct count per key", "variants.tsv", "tsv", "aggregate count_distinct(rsid) by gene",
     f"select gene, count(distinct rsid) from {V} group by gene"),
    ("first, last and text extremes", "variants.tsv", "tsv", "aggregate first(rsid), last(rsid), min(effect), max(rsid) by gene",
     f"select gene, first(rsid), last(rsid), min(effect), max(rsid) from {V} group by gene"),
    ("spread per key", "variants.tsv", "tsv", "aggregate stdev(beta), variance(af) by gene",
     f"select gene, stddev(beta::double), variance(af::double) from {V} group by gene"),
    ("stats per key", "variants.tsv", "tsv", "aggregate stats(beta) by gene",
     f"""select gene, count(b), count(distinct b), min(b), max(b), avg(b), stddev(b), median(b)
         from (select gene, beta::double as b from {V}) group by gene"""),
    ("list per key", "variants.tsv", "tsv", "aggregate list(rsid) by gene",
     f"select gene, string_agg(rsid, ',') from {V} group by gene"),
    ("unique values per key", "variants.tsv", "tsv", "aggregate unique(cohort) by gene",
     f"select gene, string_agg(distinct cohort, ',') from {V} group by gene"),
    ("distinct counts of all columns", "variants.tsv", "tsv", "aggregate * using count_distinct(_)",
     f"select count(distinct columns(*)) from {V}"),
    ("distinct, with no repeats", "variants.tsv", "tsv", "distinct", f"select distinct * from {V}"),
    ("window: share", "variants.tsv", "tsv", "set f = beta / sum(beta) by gene",
     f"select *, beta::double / sum(beta::double) over (partition by gene) from {V}"),
    ("window: rank", "variants.tsv", "tsv", "set r = rank(pval) by gene",
     f"select *, rank() over (partition by gene order by pval::double) from {V}"),
    ("arithmetic", "variants.tsv", "tsv", "set z = round(beta / sqrt(af), 3), lp = -log10(pval)",
     f"select *, round(beta::double / sqrt(af::double), 3), -log10(pval::double) from {V}"),
    ("text functions", "variants.tsv", "tsv", 'set e = upper(replace(effect, "_", " ")), g = substring(gene, 4)',
     f"select *, upper(replace(effect, '_', ' ')), substring(gene, 5) from {V}"),
    ("regex", "variants.tsv", "tsv", r'filter matches(effect, "^(mis|syn).*t$") | set n = extract(gene, r"0+(\d+)")',
     rf"select *, regexp_extract(gene, '0+(\d+)', 1) from {V} where regexp_matches(effect, '^(mis|syn).*t$')"),
    ("split and count", "variants.tsv", "tsv", 'split effect by "_" | explode effect | count by effect',
     f"select word, count(*) from (select unnest(string_split(effect, '_')) as word from {V}) group by word"),
    ("unpivot", "variants.tsv", "tsv", "retain rsid, beta, pval | unpivot beta, pval into k, v",
     f"unpivot (select rsid, beta, pval from {V}) on beta, pval"),
    ("anti join", "variants.tsv", "tsv", 'join anti "scores.tsv" on rsid',
     f"select * from {V} v anti join {table('scores.tsv')} s using (rsid)"),
    ("TSV to CSV", "variants.tsv", "csv", "", f"from {V}"),
    ("TSV to JSONL", "variants.tsv", "jsonl", "", "from read_csv('variants.tsv', types={'chrom': 'varchar'})"),
    ("quoted CSV: sort", "quoted.csv", "csv", "sort pos", "from read_csv('quoted.csv', all_varchar=true) order by pos::int"),
    ("deep JSON", "deep.jsonl", "tsv", "explode calls | aggregate s = sum(calls.v) by g = deep.a.b.c.gene",
     "select g, sum(c.v) from (select deep.a.b.c.gene as g, unnest(calls) as c from 'deep.jsonl') group by g"),
    ("500 small files", "parts/*/*.csv", "tsv", "count by gene",
     "select gene, count(*) from read_csv('parts/*/*.csv', all_varchar=true, hive_partitioning=false) group by gene"),
    ("gzip in", "part.tsv.gz", "tsv", "count by gene", f"select gene, count(*) from {table('part.tsv.gz')} group by gene"),
    ("zstd in and out", "variants.tsv.zst", "tsv.zst", "filter pval < 0.5",
     f"from {table('variants.tsv.zst')} where pval::double < 0.5"),
]


def lines(path: Path) -> int:
    reader = "zstd -dc" if path.suffix == ".zst" else "cat"
    return int(subprocess.run(f"{reader} {path.name} | wc -l", shell=True, check=True, capture_output=True).stdout)


def prepare(scale: float, args: argparse.Namespace) -> Path:
    folder: Path = args.folder.resolve() / f"scale{scale:g}-seed3"
    datasets.make(folder, scale, 3)
    os.chdir(folder)
    with duckdb.connect() as db:
        db.execute(f"set enable_progress_bar = false; set variable rows = {lines(Path('variants.tsv'))}")
        for name, statement in EXTRAS.items():
            if not Path(name).exists():
                db.execute(statement)
    return folder


def best_time(command: str, folder: Path, output: Path) -> float:
    def once() -> float:
        (folder / output).unlink(missing_ok=True)
        began = time.perf_counter()
        subprocess.run(["bash", "-o", "pipefail", "-c", command], cwd=folder, check=True)
        return time.perf_counter() - began

    return min(once() for _ in range(3))


def run_duckdb(query: str, output: Path, args: argparse.Namespace) -> float | None:
    """Without the time that Python and the library take to start. None if it runs out of memory."""
    options = {".jsonl": "(format json)", ".csv": "(header)"}.get(output.suffix, TABS)
    settings = {"memory_limit": f"{args.memory}MiB", "threads": args.threads, "preserve_insertion_order": False}
    with duckdb.connect(config=settings) as db:
        db.execute("set enable_progress_bar = false")
        began = time.perf_counter()
        try:
            db.execute(f"copy ({query}) to '{output}' {options}")
        except duckdb.OutOfMemoryException:
            return None
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the shapes whose names hold one of these")
    parser.add_argument("--gaul", type=os.path.abspath, required=True)
    parser.add_argument("--scale", type=float, default=0.4, help="about this many GB in the main input")
    parser.add_argument("--memory", type=int, default=512, help="budget in MiB")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "gaul-race"))
    args = parser.parse_args()
    tenth, folder = prepare(args.scale / 10, args), prepare(args.scale, args)

    print("| shape | gaul | by pipe | DuckDB | lead | growth |\n| --- | --- | --- | --- | --- | --- |")
    for name, source, form, pipeline, query in SHAPES:
        if args.words and not any(word in name for word in args.words):
            continue
        output = Path(f"out.{form}")
        gaul = shlex.join([args.gaul, "--memory", f"{args.memory}M", "--threads", str(args.threads), pipeline])
        by_file, by_pipe = f"{gaul} '{source}' -o {output}", f"cat {source} | {gaul} --to {form} | cat > {output}"
        piped = "" if "*" in source else f"{best_time(by_pipe, folder, output):.2f} s"
        small, ours = best_time(by_file, tenth, output), best_time(by_file, folder, output)
        rows, theirs = lines(output), run_duckdb(query, output, args)
        peer = "out of memory |"
        if theirs is not None:
            peer = f"{theirs:.2f} s | " + (f"{theirs / ours:.1f}x" if rows == lines(output) else "row counts differ")
        print(f"| {name} | {ours:.2f} s | {piped} | {peer} | {ours / small:.1f}x |", flush=True)
        for place in (tenth, folder):
            (place / output).unlink(missing_ok=True)


if __name__ == "__main__":
    main()
