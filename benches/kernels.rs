//! Pipelines in which one kernel does most of the work, on one thread and an input that stays in memory.

use std::fmt::Write;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use gaul::{Options, Pipeline, Script};
use serde::{Deserialize, Serialize};

const ROWS: usize = 200_000;

/// Name, input, output format and pipeline.
const KERNELS: &[(&str, &str, &str, &str)] = &[
    ("find cells", "rows.tsv", "tsv", "count"),
    ("read JSON", "rows.jsonl", "tsv", "count by gene"),
    ("read floats", "rows.tsv", "tsv", "aggregate sum(p)"),
    ("write JSON", "rows.tsv", "jsonl", ""),
    ("write floats", "rows.tsv", "tsv", "set q = p / 3 | retain q"),
    ("write BGZF", "rows.tsv", "tsv.gz", ""),
    ("sort ints", "rows.tsv", "tsv", "sort pos"),
    ("sort floats", "rows.tsv", "tsv", "sort p"),
    ("sort texts", "rows.tsv", "tsv", "sort gene, id"),
    ("combine", "rows.tsv", "tsv", "aggregate count(), min(p) by gene"),
    ("look up", "rows.tsv", "tsv", "join semi (input | head 1000) on gene | count"),
    (
        "sort inside lists",
        "rows.tsv",
        "tsv",
        "group by gene as g | within g (filter pos > 0 | sort p | first) | count by g.id",
    ),
];

fn kernels(criterion: &mut Criterion) {
    gaul::tune_allocator();
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let (mut table, mut json) = ("id\tgene\tpos\tp\n".to_owned(), String::new());
    for _ in 0..ROWS {
        let (id, gene, pos, p) = (random.u32(..), random.u32(..20_000), random.u32(..240_000_000), random.f64());
        writeln!(table, "rs{id}\tENSG{gene:011}\t{pos}\t{p:.3e}").unwrap();
        writeln!(json, r#"{{"id":"rs{id}","gene":"ENSG{gene:011}","at":{{"pos":{pos},"p":{p:.3e}}}}}"#).unwrap();
    }
    std::fs::write(folder.path().join("rows.tsv"), table).unwrap();
    std::fs::write(folder.path().join("rows.jsonl"), json).unwrap();

    let mut group = criterion.benchmark_group("kernels");
    group.throughput(Throughput::Elements(ROWS as u64));
    for &(name, input, format, pipeline) in KERNELS {
        let mut options = Options { files: vec![folder.path().join(input)], threads: Some(1), ..Options::default() };
        options.write.to = Some(format.to_owned());
        let script = Script::parse(pipeline).unwrap();
        group.bench_function(name, |bencher| bencher.iter(|| script.run_to_bytes(&options).unwrap()));
    }
    group.finish();
    library(criterion, &folder.path().join("rows.tsv"));
}

#[derive(Serialize, Deserialize)]
struct Row {
    id: String,
    gene: String,
    pos: u32,
    p: f64,
}

/// What only a Rust program can do, beside the same in the language.
fn library(criterion: &mut Criterion, table: &std::path::Path) {
    let (options, input) = (Options { threads: Some(1), ..Options::default() }, Pipeline::read(table));
    let mut group = criterion.benchmark_group("library");
    group.throughput(Throughput::Elements(ROWS as u64));
    for (name, pipeline) in [
        ("filter", input.clone().filter("p < 0.5")),
        ("filter_with", input.clone().filter_with("p", |p: f64| p < 0.5)),
        ("transform", input.clone().step("transform gene using lower(_)")),
        ("transform_with", input.clone().transform_with("gene", |gene: String| gene.to_lowercase())),
        ("map", input.clone().map(|row: Row| Row { pos: row.pos + 1, ..row })),
    ] {
        group.bench_function(name, |bencher| bencher.iter(|| pipeline.run_to_bytes(&options).unwrap()));
    }
    let rows: Vec<Row> = input.collect(&options).unwrap();
    group.bench_function("collect", |bencher| bencher.iter(|| input.collect::<Row>(&options).unwrap()));
    group.bench_function("from_rows", |bencher| {
        bencher.iter(|| Pipeline::from_rows(&rows).run_to_bytes(&options).unwrap())
    });
    group.finish();
}

criterion_group!(benches, kernels);
criterion_main!(benches);
