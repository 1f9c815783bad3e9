//! Holds every wide step to a naive model: in memory and with forced spills, at several thread counts, by file and pipe.

mod chains;
#[path = "../common/mod.rs"]
mod common;
mod table;

use common::Scratch;
use serde_json::{Value, json};
use table::{Row, compare, csv, groups, numbers, retained, same, sorted, table, values, with};

const COLUMNS: &[&str] = &["id", "k", "n", "x", "c", "t"];
const SETTINGS: [&[&str]; 4] = [
    &["--threads", "1", "left.csv"],
    &["--threads", "3", "--force-spill", "2K", "left.csv"],
    &["--threads", "1", "--force-spill", "8K", "--compress-spill", "--tmp", ".", "--tmp", "..", "left.csv"],
    &["--threads", "7", "--force-spill", "32K"],
];

/// `model` is given the input and the rows of `right.csv`, whose columns are `k`, `rid`, `m` and `y`.
fn holds(pipeline: &str, model: impl Fn(&[Row], &[Row]) -> Vec<Row>) {
    let mut random = fastrand::Rng::with_seed(
        pipeline.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(31) + u64::from(byte)) % 9973,
    );
    let has_right = pipeline.contains("right.csv");
    for sizes in
        if has_right { [(1, 1), (30, 500), (500, 40), (150, 150)] } else { [(1, 1), (60, 1), (700, 1), (2500, 1)] }
    {
        let (left, right) = (table(&mut random, sizes.0), table(&mut random, sizes.1));
        let rename =
            |row: &Row| with(&retained(row, &["k"]), json!({"rid": row["id"], "m": row.get("n"), "y": row.get("t")}));
        let right: Vec<Row> = right.iter().map(rename).collect();
        let (scratch, text) = (Scratch::new(), csv(&left, COLUMNS));
        scratch.file("left.csv", &text).file("right.csv", csv(&right, &["k", "rid", "m", "y"]));
        let outputs =
            SETTINGS.map(|settings| scratch.gaul(&[&[pipeline, "--to", "jsonl"], settings].concat(), &text).text());
        let (found, wanted): (Vec<&str>, _) = (outputs[0].lines().collect(), model(&left, &right));
        for (line, row) in found.iter().zip(&wanted) {
            let row = Value::Object(row.clone());
            assert!(
                same(&serde_json::from_str(line).unwrap(), &row),
                "{pipeline} on {sizes:?} rows\nfound  {line}\nwanted {row}"
            );
        }
        assert_eq!(found.len(), wanted.len(), "{pipeline} on {sizes:?} rows");
        for (output, settings) in outputs.iter().zip(SETTINGS) {
            let difference = output.lines().zip(&found).find(|(line, first)| line != *first);
            assert!(*output == outputs[0], "{pipeline} on {sizes:?} rows differs with {settings:?}: {difference:?}");
        }
    }
}

fn each_group(rows: &[Row], keys: &[&str], fields: impl Fn(&[Row]) -> Value) -> Vec<Row> {
    groups(rows, keys).iter().map(|group| with(&retained(&group[0], keys), fields(group))).collect()
}

/// Gives each row the fields that `fields` makes of its group and its place there.
fn window(rows: &[Row], keys: &[&str], fields: impl Fn(&[Row], usize) -> Value) -> Vec<Row> {
    let rows = groups(rows, keys)
        .into_iter()
        .flat_map(|group| (0..group.len()).map(|at| with(&group[at], fields(&group, at))).collect::<Vec<_>>());
    sorted(&rows.collect::<Vec<_>>(), &["id"])
}

fn sum(values: &[f64]) -> Option<f64> {
    values.iter().copied().reduce(|sum, value| sum + value)
}

fn unique(values: Vec<Value>) -> Vec<Value> {
    let mut seen = std::collections::HashSet::new();
    values.into_iter().filter(|value| seen.insert(value.to_string())).collect()
}

#[test]
fn sort() {
    holds("sort k", |rows, _| sorted(rows, &["k"]));
    holds("sort c, x desc, n", |rows, _| sorted(rows, &["c", "-x", "n"]));
    holds("sort k desc | sort n desc | head 25", |rows, _| sorted(rows, &["-n", "-k"]).into_iter().take(25).collect());
    holds("skip 3 | tail 40", |rows, _| rows.iter().skip(3).rev().take(40).rev().cloned().collect());
}

#[test]
fn distinct() {
    let firsts = |rows: &[Row], keys: &[&str]| {
        sorted(&groups(rows, keys).iter().map(|group| group[0].clone()).collect::<Vec<_>>(), &["id"])
    };
    holds("distinct by k, c", |rows, _| firsts(rows, &["k", "c"]));
    holds("retain c, x | distinct", |rows, _| {
        firsts(rows, &["c", "x"]).iter().map(|row| retained(row, &["c", "x"])).collect()
    });
    for (pipeline, columns) in
        [("retain k, n, c | distinct", ["k", "n", "c"]), ("retain t, c, k | distinct", ["t", "c", "k"])]
    {
        holds(pipeline, |rows, _| firsts(rows, &columns).iter().map(|row| retained(row, &columns)).collect());
    }
    holds("distinct by n | sort c", |rows, _| sorted(&firsts(rows, &["n"]), &["c"]));
}

#[test]
fn group() {
    let members = |rows: &[Row]| rows.iter().map(|row| retained(row, &["id", "n", "x", "c", "t"])).collect::<Vec<_>>();
    holds("group by k as g", |rows, _| each_group(rows, &["k"], |group| json!({"g": members(group)})));
    holds("group by k as g | within g (sort x desc)", |rows, _| {
        each_group(rows, &["k"], |group| json!({"g": members(&sorted(group, &["-x"]))}))
    });
    holds("group id by c, n", |rows, _| each_group(rows, &["c", "n"], |group| json!({"_group": values(group, "id")})));
    holds("group by c as g | within g (sort n | head 9 | aggregate ids = list(id) by k | tail 2)", |rows, _| {
        each_group(rows, &["c"], |group| {
            let inner = each_group(
                &sorted(group, &["n"])[..group.len().min(9)],
                &["k"],
                |group| json!({"ids": values(group, "id")}),
            );
            json!({"g": inner[inner.len().saturating_sub(2)..]})
        })
    });
}

#[test]
fn a_key_is_spelled_by_its_first_row_though_the_members_are_sorted() {
    let pipeline = "group by a as g | within g (sort b desc)";
    let keys = |rows: &str, options: &[&str]| {
        let found = common::gaul(&[&[pipeline, "--to", "tsv"], options].concat(), format!("a\tb\n{rows}")).text();
        found.lines().skip(1).map(|line| line.split('\t').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(keys("NA\tx\n\ty\n1\tz\n", &[]), ["1", "NA"]);
    assert_eq!(keys("08\tx\n8\ty\n", &["--types", "a:int"]), ["08"]);
    assert_eq!(keys("-\tx\n\ty\nk\tz\n", &["--missing", "-"]), ["k", "-"]);
}

/// With no spills each worker combines many tasks, which small tables do not have.
#[test]
fn unique_values_keep_their_order_across_workers() {
    let (mut random, mut text, mut seen) = (fastrand::Rng::with_seed(2), "k,v,t\n".to_owned(), vec![Vec::new(); 2000]);
    for _ in 0..100_000 {
        let (key, value) = (random.usize(..seen.len()), random.u8(..30));
        text += &format!("{key},{value},{}\n", "t".repeat(80));
        if !seen[key].contains(&value) {
            seen[key].push(value);
        }
    }
    let scratch = Scratch::new();
    scratch.file("in.csv", text);
    for threads in ["2", "5"] {
        let found =
            scratch.gaul(&["aggregate v = unique(v) by k", "in.csv", "--to", "jsonl", "--threads", threads], "").text();
        assert_eq!(found.lines().count(), seen.len());
        for (line, (key, values)) in found.lines().zip(seen.iter().enumerate()) {
            assert_eq!(line, json!({"k": key, "v": values}).to_string());
        }
    }
}

#[test]
fn aggregate() {
    const CALLS: &str = "aggregate rows = count(), sum(n), mean(x), min(k), max(x), first(t), last(n), count_distinct(n), median(x), \
                         variance(x), unique(c), list(n), max(k)";
    let fields = |group: &[Row]| {
        let (mut xs, ns) = (numbers(group, "x"), values(group, "n"));
        xs.sort_by(f64::total_cmp);
        let (count, mean) = (xs.len() as f64, sum(&xs).map(|sum| sum / xs.len() as f64));
        let variance = mean.map(|mean| xs.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (count - 1.0));
        json!({
            "rows": group.len(), "n_sum": sum(&numbers(group, "n")), "x_mean": mean, "k_min": values(&sorted(group, &["k"]), "k").first(),
            "x_max": xs.last(), "t_first": values(group, "t").first(), "n_last": ns.last(), "n_count_distinct": unique(ns.clone()).len(),
            "x_median": mean.map(|_| xs[(xs.len() - 1) / 2].midpoint(xs[xs.len() / 2])), "x_variance": variance,
            "c_unique": unique(values(group, "c")), "n_list": ns, "k_max": values(&sorted(group, &["k"]), "k").last(),
        })
    };
    holds(CALLS, |rows, _| each_group(rows, &[], fields));
    holds(&format!("{CALLS} by k"), |rows, _| each_group(rows, &["k"], fields));
    holds(&format!("{CALLS} by c"), |rows, _| each_group(rows, &["c"], fields));
    holds("aggregate count_distinct(k)", |rows, _| {
        vec![with(&Row::new(), json!({"k_count_distinct": unique(values(rows, "k")).len()}))]
    });
    holds("count by x, c", |rows, _| each_group(rows, &["x", "c"], |group| json!({"_count": group.len()})));
}

#[test]
fn pivot() {
    let cells = |group: &[Row], names: &[Value], cell: &dyn Fn(&[Row]) -> Value| {
        let of = |name: &Value| cell(&group.iter().filter(|row| row["c"] == *name).cloned().collect::<Vec<_>>());
        Value::Object(names.iter().map(|name| (name.as_str().unwrap().to_owned(), of(name))).collect())
    };
    holds("pivot max(x) rows k column c keys sas, afr, eas, nfe, none", |rows, _| {
        let names = ["sas", "afr", "eas", "nfe"].map(Value::from);
        each_group(rows, &["k"], |group| {
            cells(group, &names, &|cell| json!(numbers(cell, "x").into_iter().reduce(f64::max)))
        })
    });
    holds("pivot count() rows n column c", |rows, _| {
        each_group(rows, &["n"], |group| cells(group, &unique(values(rows, "c")), &|cell| json!(cell.len())))
    });
}

#[test]
fn quantiles_and_distinct_counts_of_large_groups() {
    let quantile = |rows: &[Row], name: &str, share: f64| {
        let mut values = numbers(rows, name);
        values.sort_by(f64::total_cmp);
        let place = values.len().checked_sub(1)? as f64 * share;
        let [lower, upper] = [place.floor(), place.ceil()].map(|place| values[place as usize]);
        Some(lower + (upper - lower) * place.fract())
    };
    // `half` has two values, so most candidates tie.
    let calls = "set half = id % 2 | aggregate a = quantile(x, 0), b = quantile(n, 0.3), d = count_distinct(k), \
                 e = quantile(id, 1), f = median(half), g = count_distinct(t)";
    holds(calls, |rows, _| {
        let rows: Vec<Row> =
            rows.iter().map(|row| with(row, json!({"half": row["id"].as_i64().unwrap() % 2}))).collect();
        each_group(&rows, &[], |all| {
            json!({
                "a": quantile(all, "x", 0.0), "b": quantile(all, "n", 0.3), "d": unique(values(all, "k")).len(),
                "e": quantile(all, "id", 1.0), "f": quantile(all, "half", 0.5), "g": unique(values(all, "t")).len(),
            })
        })
    });
    holds("pivot median(x) + count_distinct(n) column c keys sas, none, afr, eas, nfe", |rows, _| {
        let cell = |name: &str| {
            let rows: Vec<Row> = rows.iter().filter(|row| row["c"] == name).cloned().collect();
            quantile(&rows, "x", 0.5).map(|median| median + unique(values(&rows, "n")).len() as f64)
        };
        vec![with(&Row::new(), json!({"sas": cell("sas"), "afr": cell("afr"), "eas": cell("eas"), "nfe": cell("nfe")}))]
    });
}

#[test]
fn distinct_sees_through_spellings_in_any_batch() {
    // Only some batches have a quoted cell, a marker or an odd int.
    let plain: String = (1..3000).map(|n| format!("c\t{}\t4\" gel\n", n % 1500)).collect();
    let odd = "c\t-0\t4\" gel\nc\tNA\tx\nc\t\tx\nc\t.\tx\nc\t1\t\"a\tb\"\nc\t7\t4\" gel\n";
    let scratch = Scratch::new();
    scratch.file("a.tsv", format!("c\tn\tt\n{plain}{odd}{plain}{odd}"));
    scratch.file("b.tsv", format!("c\tn\tt\n{plain}{odd}c\t+7\t4\" gel\nc\t007\t4\" gel\n{plain}"));
    let firsts: String = plain.lines().take(1500).map(|line| format!("{line}\n")).collect();
    for input in [&["a.tsv"][..], &["b.tsv", "--types", "n:int"]] {
        for settings in [&[][..], &["--force-spill", "2K"], &["--force-spill", "32K", "--threads", "3"]] {
            let found = scratch.gaul(&[&["distinct"], input, settings].concat(), "").text();
            assert!(found == format!("c\tn\tt\n{firsts}c\tNA\tx\nc\t1\t\"a\tb\"\n"), "{input:?} with {settings:?}");
        }
    }
}

#[test]
fn windows() {
    holds("set total = sum(n), rows = count() by k", |rows, _| {
        window(rows, &["k"], |group, _| json!({"total": sum(&numbers(group, "n")), "rows": group.len()}))
    });
    holds("set filled = n ?? sum(n), rows = if n is missing then 0 else count() by k", |rows, _| {
        window(rows, &["k"], |group, at| match group[at].get("n") {
            Some(n) => json!({"filled": n, "rows": group.len()}),
            None => json!({"filled": sum(&numbers(group, "n")), "rows": 0}),
        })
    });
    holds("index as i by k", |rows, _| window(rows, &["k"], |_, at| json!({"i": at + 1})));
    holds("set p = previous(x), q = next(t), s = running_sum(n), r = rank(x) by c", |rows, _| {
        window(rows, &["c"], |group, at| {
            let (before, after) =
                (at.checked_sub(1).and_then(|at| group[at].get("x")), group.get(at + 1).and_then(|row| row.get("t")));
            let rank = group[at]
                .get("x")
                .map(|x| 1 + group.iter().filter(|row| compare(row.get("x"), Some(x), false).is_lt()).count());
            json!({"p": before, "q": after, "s": sum(&numbers(&group[..=at], "n")), "r": rank})
        })
    });
    holds("sort n desc, x | head 3 by k", |rows, _| {
        let ranked: Vec<Row> =
            sorted(rows, &["-n", "x"]).iter().zip(0..).map(|(row, at)| with(row, json!({"at": at}))).collect();
        let kept: Vec<Row> = groups(&ranked, &["k"]).into_iter().flat_map(|group| group.into_iter().take(3)).collect();
        sorted(&kept, &["at"]).iter().map(|row| retained(row, COLUMNS)).collect()
    });
    holds("head 2 by k", |rows, _| {
        sorted(
            &groups(rows, &["k"]).into_iter().flat_map(|group| group.into_iter().take(2)).collect::<Vec<_>>(),
            &["id"],
        )
    });
}

fn joined(kind: &str, left: &[Row], right: &[Row], also: impl Fn(&Row, &Row) -> bool) -> Vec<Row> {
    let matches =
        |left: &Row, right: &Row| left.get("k").is_some() && left.get("k") == right.get("k") && also(left, right);
    let brought = |row: &Row| Value::Object(retained(row, &["rid", "m", "y"]));
    let mut rows = Vec::new();
    for row in left {
        let found: Vec<&Row> = right.iter().filter(|other| matches(row, other)).collect();
        if !matches!(kind, "semi" | "anti") {
            rows.extend(found.iter().map(|other| with(row, brought(other))));
        }
        let is_alone = if found.is_empty() { matches!(kind, "left" | "full" | "anti") } else { kind == "semi" };
        rows.extend(is_alone.then(|| row.clone()));
    }
    rows.extend(
        right
            .iter()
            .filter(|other| matches!(kind, "right" | "full") && !left.iter().any(|row| matches(row, other)))
            .cloned(),
    );
    rows
}

const KINDS: [&str; 6] = ["inner", "left", "right", "full", "semi", "anti"];

#[test]
fn join() {
    for kind in KINDS {
        holds(&format!("join {kind} \"right.csv\" on k"), |left, right| joined(kind, left, right, |_, _| true));
    }
}

#[test]
fn join_where() {
    let pair =
        |left: &Row, right: &Row| left.get("n").and_then(Value::as_i64).zip(right.get("m").and_then(Value::as_i64));
    for kind in KINDS {
        holds(&format!("join {kind} \"right.csv\" on k where (n + m) % 7 == 0"), |left, right| {
            joined(kind, left, right, |left, right| pair(left, right).is_some_and(|(n, m)| (n + m) % 7 == 0))
        });
        holds(&format!("join {kind} \"right.csv\" on k where n < m + rid * rid and m <= n + 5"), |left, right| {
            joined(kind, left, right, |left, right| {
                pair(left, right).is_some_and(|(n, m)| n < m + right["rid"].as_i64().unwrap().pow(2) && m <= n + 5)
            })
        });
    }
}

#[test]
fn steps_after_a_join_see_its_order() {
    let full = |left: &[Row], right: &[Row]| joined("full", left, right, |_, _| true);
    // An unmatched right row has no left columns, which must not hide those that later steps make.
    holds("join full \"right.csv\" on k | set z = [1] | explode z | join cross [{w: 2}]", |left, right| {
        full(left, right).iter().map(|row| with(row, json!({"z": 1, "w": 2}))).collect()
    });
    holds("join full \"right.csv\" on k | sort c", |left, right| sorted(&full(left, right), &["c"]));
    holds("join full \"right.csv\" on k | aggregate first(rid), last(rid), list(m) by c", |left, right| {
        each_group(
            &full(left, right),
            &["c"],
            |group| json!({"rid_first": values(group, "rid").first(), "rid_last": values(group, "rid").last(), "m_list": values(group, "m")}),
        )
    });
}

#[test]
fn sources_side_by_side() {
    holds("retain id, k | union (read \"right.csv\" | retain k, rid) | sort k", |left, right| {
        let rows = left
            .iter()
            .map(|row| retained(row, &["id", "k"]))
            .chain(right.iter().map(|row| retained(row, &["k", "rid"])));
        sorted(&rows.collect::<Vec<_>>(), &["k"])
    });
    holds("retain id, k | cogroup (read \"right.csv\" | retain k, rid) on k", |left, right| {
        let side = |group: &[Row], name: &str| {
            group.iter().map(|row| retained(row, &[name])).filter(|row| !row.is_empty()).collect::<Vec<_>>()
        };
        each_group(
            &[left, right].concat(),
            &["k"],
            |group| json!({"_left": side(group, "id"), "_right": side(group, "rid")}),
        )
    });
    holds("let s = input | sort x; s | paste (s | index as i | retain i)", |rows, _| {
        sorted(rows, &["x"]).iter().zip(1..).map(|(row, place)| with(row, json!({"i": place}))).collect()
    });
}
