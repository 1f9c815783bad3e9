//! A chain of steps gives what the same steps give one at a time, so no rewrite of the plan changes a result.

use super::COLUMNS;
use super::common::{self, Scratch};
use super::table::{csv, same, table};

/// Each keeps the table's columns. `KEYS` is filled in.
const STEPS: &[&str] = &[
    "filter n > 30 or n is missing",
    "default n = max(n)",
    "set n = n ?? max(n) by KEYS",
    "set x = if n > 100 then x else min(x) by KEYS",
    "set t = if count() > 9 then t else first(t) by KEYS",
    "set n = [n, min(n), 7][id % 3] by KEYS",
    "set n = max(n) - min(n), x = x ?? median(n) * 1.5 by KEYS",
    "set n = previous(n) ?? n by KEYS",
    "set n = running_sum(n) % 50 by KEYS",
    "set n = rank(x) by KEYS",
    "sort KEYS",
    "sort x desc | head 300",
    "sort KEYS | assert sorted KEYS",
    "distinct by KEYS, x",
    "head 30 by KEYS",
    "tail 350",
    "index as i by KEYS | set n = i",
    "group by KEYS | within _group (sort x desc | head 20) | explode _group | unnest _group",
    "group by KEYS | within _group (set n = n ?? max(n)) | explode _group | unnest _group",
    "aggregate id = first(id), x = max(x), t = last(t) by k, c, n",
    r#"join anti ("left.csv" | filter id % 7 == 0) on n"#,
    r#"join left ("left.csv" | aggregate m = max(n) by k) on k | set n = n ?? m"#,
    r#"union ("left.csv" | filter n < 0)"#,
    "set pair = [n, id % 3] | explode pair | set n = pair",
    "nest n, x under p | set p.n = p.n ?? max(p.n) by c | unnest p",
    "label Row if has id | deduplicate Row by KEYS | set n = int(_id)",
];

#[test]
fn a_chain_equals_its_steps() {
    let scratch = Scratch::new();
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        scratch.file("left.csv", csv(&table(&mut random, 500), COLUMNS));
        let step = |_| {
            let step = random.choice(STEPS).unwrap().replace("KEYS", random.choice(["k", "c", "k, c"]).unwrap());
            format!("{step} | retain {}", COLUMNS.join(", "))
        };
        let (steps, mut input): (Vec<String>, _) = ((0..3).map(step).collect(), "left.csv".to_owned());
        for (number, step) in steps.iter().enumerate() {
            let output = format!("{number}.arrow");
            scratch.gaul(&[step, &input, "-o", &output], "").text();
            input = output;
        }
        let (chain, wanted) =
            (steps.join(" | "), common::json_rows(&scratch.gaul(&["", &input, "--to", "jsonl"], "").text()));
        for settings in [&["--threads", "1"][..], &["--threads", "3", "--force-spill", "8K"]] {
            let found = common::json_rows(
                &scratch.gaul(&[&[&chain, "left.csv", "--to", "jsonl"], settings].concat(), "").text(),
            );
            let difference = found.iter().zip(&wanted).find(|(found, wanted)| !same(found, wanted));
            assert_eq!((found.len(), difference), (wanted.len(), None), "{chain} with {settings:?}, seed {seed}");
        }
    }
}
