//! The command line itself, and the memory budget of the whole process.

mod common;

use common::{Scratch, gaul};

const TABLE: &str = "gene\tp\tnote\nb\t0.50\tx\na\t1E-3\ty\n";

#[test]
fn an_empty_pipeline_converts() {
    assert_eq!(gaul(&["", "--to", "csv"], TABLE).text(), "gene,p,note\nb,0.50,x\na,1E-3,y\n");
}

#[test]
fn check_prints_a_schema_that_can_be_read_back() {
    let scratch = Scratch::new();
    assert_eq!(scratch.gaul(&["--check", "retain p, gene"], TABLE).text(), "p: float\ngene: text\n");
    scratch.file("schema.json", scratch.gaul(&["--check", "--to", "json", ""], TABLE).text());
    scratch.gaul(&["--schema", "schema.json", ""], "gene\tp\tnote\nc\thigh\tz\n").fails(1, &["line 2", "high"]);
}

#[test]
fn a_schema_file_of_version_1_is_read() {
    let scratch = Scratch::new();
    scratch
        .file("schema.json", r#"{"version":1,"fields":{"a":"text?","l":["int"],"e":{"u":["one of","int","text"]}}}"#);
    let outcome = scratch.gaul(&["--schema", "schema.json", "--from", "jsonl", "--check", ""], "{}");
    assert_eq!(outcome.text(), "a: text?\nl: [int]\ne: {u: (int|text)}\n");
}

#[test]
fn explain_shows_passes_fused_steps_and_pruned_fields() {
    let plan =
        gaul(&["--explain", "--threads", "1", "filter p < 1 | count by gene | sort _count | head 1"], TABLE).text();
    for line in ["pass 3", "pruned: note", "fused: filter p < 1", "keep the top 1", "threads: 1 (as asked)"] {
        assert!(plan.contains(line), "no {line:?} in {plan}");
    }
}

#[test]
fn a_memory_size_without_a_unit_is_refused() {
    gaul(&["--memory", "512", "count"], TABLE).fails(2, &["512M"]);
}

#[test]
fn rows_that_grow_are_taken_a_few_at_a_time() {
    let table: String = (0..300).map(|row| format!("{row}\n")).collect();
    let outcome = gaul(
        &[
            "--no-header",
            "--memory",
            "64M",
            "set r = range(c1, c1 + 5000) | explode r | aggregate n = count(), s = sum(r - c1)",
        ],
        table,
    );
    assert_eq!(outcome.text(), format!("n\ts\n1500000\t{}\n", 300u64 * 4999 * 5000 / 2));
}

#[test]
fn head_bounds_the_reading_of_a_pipe_whose_types_widen() {
    let rows = "echo n; seq 300000; echo 0.5; yes 1";
    let outcome = Scratch::new().shell(&format!("gaul 'head 300002 | sort n | head 2' < <({rows})"));
    assert_eq!(outcome.text(), "n\n0.5\n1\n");
}

#[test]
fn wide_steps_keep_to_the_budget_on_a_larger_input() {
    let scratch = Scratch::new();
    let row = |id: u32| format!("{id}\t{}\t{}\n", id * 7919 % 5003, "ACGT".repeat(200));
    scratch.file("big.tsv", "id\tkey\tseq\n".to_owned() + &(0..120_000).map(row).collect::<String>());
    scratch.file("small.tsv", "id\tkey\tseq\n".to_owned() + &row(1));
    for pipeline in ["sort key", "group by key", "join input on id", "pivot seq rows id column 1 keys 1"] {
        let [small, big] = ["small.tsv", "big.tsv"].map(|input| {
            let arguments = [pipeline, input, "-o", "/dev/null", "--memory", "64M", "--threads", "7", "--stats=json"];
            let outcome = scratch.gaul(&arguments, "");
            assert_eq!(outcome.text(), "");
            serde_json::from_str::<serde_json::Value>(outcome.stderr.lines().last().unwrap()).unwrap()
        });
        // The budget has 10 MiB for the program itself, which a debug build is far above.
        let peak = |stats: &serde_json::Value| stats["peak_memory_bytes"].as_u64().unwrap();
        assert!(peak(&big) <= peak(&small) + (54 << 20), "{pipeline}: {big}");
        // Sorted runs make way for such a program, as far as they can.
        assert!(pipeline != "sort key" || peak(&big) <= (peak(&small) + (30 << 20)).max(64 << 20), "{big}");
        assert!(big["spilled_bytes"].as_u64().unwrap() > 32 << 20, "{pipeline}: {big}");
    }
}

#[test]
fn what_spark_cannot_run_is_refused_before_it_is_started() {
    let scratch = Scratch::new();
    scratch.file("in.tsv", TABLE);
    let refused =
        |arguments: &[&str], words| scratch.gaul(&[&["--spark", "local"], arguments].concat(), TABLE).fails(2, words);
    refused(&["count"], &["standard input cannot be read on Spark"]);
    refused(&["join \"sqlite:a.db\" table=\"a\" on gene", "in.tsv"], &["sqlite:a.db cannot be read on Spark"]);
    refused(&["sort gen", "in.tsv"], &["did you mean `gene`"]);
    refused(&["count", "in.tsv", "--checkpoint", "kept"], &["--checkpoint"]);
    scratch
        .shell("PATH=$(dirname $(command -v gaul)) gaul --spark local count in.tsv")
        .fails(1, &["spark-submit", "PATH"]);

    let options = gaul::Options { spark: Some(gaul::Spark::new("local", "gaul")), ..Default::default() };
    let pipeline = gaul::Pipeline::read(scratch.path("in.tsv")).transform_with("gene", |gene: String| gene);
    assert!(pipeline.run(&options).unwrap_err().message().contains("closures"));
}
