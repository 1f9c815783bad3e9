//! Tags, joins by convention, assertions and typed entities, through the real binary.

mod common;

use std::collections::HashMap;
use std::fmt::Write;

use common::{Scratch, gaul};
use serde_json::{Value, json};

const WAYS: [&[&str]; 3] =
    [&["--threads", "1"], &["--threads", "3", "--force-spill", "4K"], &["--threads", "2", "--force-spill", "200K"]];

fn example(name: &str) -> String {
    format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn tags_survive_the_steps_between() {
    let scratch = Scratch::new();
    scratch
        .file("a.tsv", "g\tp\tn\nx\ty\t1\n")
        .file("b.tsv", "k\tv\nx\t2\n")
        .file("a.jsonl", r#"{"g":"x","p":"y","n":1}"#);
    for steps in [
        "rename g -> h | filter h == p",
        "nest g under e | filter e.g == p",
        "group by g as rows | within rows (filter p == ^.g)",
        "group p by g as ps | filter g in ps",
        "group p by g as ps | filter contains(ps, g)",
        "group p by g as ps | explode ps | filter g == ps",
        "aggregate m = min(g), f = first(p) | filter m == f",
        "aggregate m = list(g), f = unique(p) | filter m == f",
        r#"join full "b.tsv" on g = k | filter g == p"#,
        r#"union {g: "z", p: "w", n: 2} | filter g == p"#,
        r#"set h = g ?? "none" | filter h != p"#,
        "pivot first(g) rows p column n keys `1` | filter `1` == p",
        "cogroup input on g = p",
        "bring n from input on p = g",
    ] {
        for file in ["a.tsv", "a.jsonl"] {
            scratch.gaul(&["--types", "g:text@Gene,p:text@Protein", steps, file], "").fails(2, &["Gene", "Protein"]);
        }
    }
    let schema = scratch.gaul(&["--check", "--to", "json", "tag g as Gene | tag p as Protein", "a.tsv"], "").text();
    scratch.file("schema.json", schema);
    scratch.gaul(&["--schema", "schema.json", "filter g == p", "a.tsv"], "").fails(2, &["Gene", "Protein"]);
    let refused = ["-f", &example("ontology/refused.gaul"), "--param", &format!("dir={}", example("ontology"))];
    gaul(&refused, "").fails(2, &["Graph", "Concept"]);
}

#[test]
fn conventions_follow_renames_and_refuse_a_choice() {
    let scratch = Scratch::new();
    scratch.file("person.tsv", "id\tname\n1\tA\n2\tB\n").file("topic.tsv", "id\tperson_fk\n7\t2\n");
    scratch.file("badge.tsv", "person\tkind\n2\tgold\n").file("mail.tsv", "person_id\tperson_fk\n1\t2\n");
    let run = |script: &str| scratch.gaul(&["--to", "csv", script], "");
    let renamed =
        run(r#"read "person.tsv" | join "topic.tsv" | rename id -> who | join "badge.tsv" | retain person.*, kind"#);
    assert_eq!(renamed.text(), "who,name,kind\n2,B,gold\n");
    assert!(renamed.stderr.contains("`on who = person`"), "{}", renamed.stderr);
    // The person's `id` is not in the rows, but the key that it was matched with is.
    assert_eq!(
        run(r#"read "topic.tsv" | join "person.tsv" | join "badge.tsv""#).text(),
        "id,person_fk,name,kind\n7,2,B,gold\n"
    );
    run(r#"read "person.tsv" | join "mail.tsv""#).fails(2, &["on id = person_id", "on id = person_fk"]);
    run(r#"read "badge.tsv" | join "topic.tsv""#).fails(2, &["person, kind", "id, person_fk"]);
    scratch.file("persons.tsv", scratch.read("person.tsv"));
    run(r#"read "topic.tsv" | join "persons.tsv""#).fails(2, &["`on id`", "`on person_fk = id`"]);
    run(r#"read "topic.tsv" | assert unique id else write "a.tsv""#).fails(2, &["only with a condition"]);
}

#[test]
fn sorted_rows_stream_to_the_same_result() {
    let mut random = fastrand::Rng::with_seed(1);
    let scratch = Scratch::new();
    for longest in [2, 40, 9000] {
        let (mut left, mut right, mut rows) = ("k\tj\tv\n".to_owned(), "k\tw\n".to_owned(), 0);
        for key in 0.. {
            for row in 0..random.usize(..longest) {
                rows += 1;
                writeln!(left, "{key}\tg{:05}\t{}", row / 3, random.u32(..1000)).unwrap();
            }
            if rows > 12_000 {
                break;
            }
        }
        left.push_str("\tlast\t1\n");
        (0..6000).for_each(|row| writeln!(right, "{}\t{row}", random.usize(..9000)).unwrap());
        scratch.file("left.tsv", left).file("right.tsv", right);
        for steps in [
            "group by k",
            "group v by k, j | transform _group using _ + 1",
            "aggregate count(), sum(v), median(v), first(j), last(v), count_distinct(j) by k",
            "count by k | sort _count desc",
            "distinct by k, j",
            "head 2 by k | index as n by k",
            r#"join "right.tsv" on k"#,
            r#"join left "right.tsv" on k | count by k"#,
            r#"join anti "right.tsv" on k"#,
            r#"join full "right.tsv" on k | count by k"#,
        ] {
            let wanted = scratch.gaul(&[steps, "left.tsv", "--to", "jsonl"], "").text();
            let script = format!("let s = input | assert sorted k, j; s | {steps}");
            for way in WAYS {
                let streamed = scratch.gaul(&[&[&script, "left.tsv", "--to", "jsonl"], way].concat(), "");
                assert!(streamed.text() == wanted, "{steps}, {longest}, {way:?}");
            }
        }
    }
    let stats = |steps: &str| -> Value {
        let arguments = [steps, "left.tsv", "-o", "out.jsonl", "--stats=json", "--force-spill", "64K"];
        serde_json::from_str(scratch.gaul(&arguments, "").stderr.lines().last().unwrap()).unwrap()
    };
    assert_eq!(stats("assert sorted k | group by k")["spilled_bytes"], 0);
    let [merged, sorted] =
        ["assert sorted k", "stream"].map(|step| stats(&format!(r#"{step} | join "right.tsv" on k"#)));
    assert_eq!([&merged["joins"][0]["method"], &sorted["joins"][0]["method"]], ["merge", "sort"]);
    assert_eq!(merged["joins"][0]["unmatched_right"], sorted["joins"][0]["unmatched_right"]);
}

#[test]
fn a_group_is_not_passed_on_unchecked() {
    let rows = format!("k\n1\n{}1\n", "2\n".repeat(400_000));
    gaul(&["assert sorted k | count by k | head 1"], rows).fails(1, &["out of order"]);
}

#[test]
fn stats_count_what_assertions_see() {
    let scratch = Scratch::new();
    let script = r#"assert a > 1 else write "bad.tsv" | assert a < 9 | assert unique a"#;
    let stderr = scratch.gaul(&[script, "--stats"], "a\n1\n2\n3\n").stderr;
    for line in
        ["failed: 1 of 3 rows (`assert a > 1", "failed: 0 of 2 rows (`assert a < 9", "0 of 2 rows (`assert unique"]
    {
        assert!(stderr.contains(line), "{stderr}");
    }
}

/// Labels and deduplicates as the script of the next test does.
#[derive(Default)]
struct Model {
    count: usize,
    ids: HashMap<String, String>,
    tables: HashMap<&'static str, Vec<Value>>,
}

impl Model {
    /// The labelled value, and what stands for it in a pulled row.
    fn visit(&mut self, value: &Value) -> (Value, Value) {
        if let Some(items) = value.as_array() {
            let (whole, pulled): (Vec<_>, Vec<_>) = items.iter().map(|item| self.visit(item)).unzip();
            return (whole.into(), pulled.into());
        }
        let Some(fields) = value.as_object() else { return (value.clone(), value.clone()) };
        let kind = [("title", "Movie"), ("name", "Person")].into_iter().find(|(key, _)| fields.contains_key(*key));
        let (mut whole, mut place) = (json!({}), None);
        if let Some((_, kind)) = kind {
            self.count += 1;
            let own = self.count.to_string();
            let id = fields
                .get("name")
                .map_or(own.clone(), |name| self.ids.entry(name.to_string()).or_insert(own.clone()).clone());
            whole = json!({"_type": kind, "_id": id});
            let table = self.tables.entry(kind).or_default();
            place = (id == own).then_some((kind, table.len()));
            table.extend(place.map(|_| Value::Null));
        }
        let mut pulled = whole.clone();
        for (key, field) in fields {
            (whole[key], pulled[key]) = self.visit(field);
        }
        if let Some((kind, place)) = place {
            self.tables.get_mut(kind).unwrap()[place] = pulled.clone();
        }
        let reference = whole.get("_id").cloned().unwrap_or(pulled);
        (whole, reference)
    }
}

#[test]
fn entities_agree_with_a_naive_model() {
    fn person(random: &mut fastrand::Rng, depth: usize) -> Value {
        let mut made = if random.u8(..9) == 0 {
            json!({"age": 1})
        } else {
            json!({"name": format!("p{}", random.u32(..900)), "age": random.u8(..)})
        };
        if depth < 2 && random.u8(..4) == 0 {
            made["kin"] = (0..random.usize(1..4)).map(|_| person(random, depth + 1)).collect();
        }
        made
    }
    let mut random = fastrand::Rng::with_seed(2);
    let movie = |number| {
        let mut movie = json!({"title": format!("t{number}")});
        if number == 0 || random.bool() {
            movie["director"] = person(&mut random, 0);
        }
        if random.bool() {
            movie["crew"] = json!({"cast": (0..random.usize(1..5)).map(|_| person(&mut random, 0)).collect::<Value>()});
        }
        movie
    };
    let (movies, mut model, scratch): (Vec<Value>, _, _) =
        ((0..1500).map(movie).collect(), Model::default(), Scratch::new());
    scratch.file("in.jsonl", movies.iter().map(|movie| format!("{movie}\n")).collect::<String>());
    let wanted: Vec<Value> = movies.iter().map(|movie| model.visit(movie).0).collect();
    let script = r#"let m = input | label Movie if has title, Person if has name | deduplicate Person by name;
        m | pull Person | write "Person.jsonl"; m | pull Movie | write "Movie.jsonl"; m"#;
    for way in WAYS {
        assert!(
            common::json_rows(&scratch.gaul(&[&[script, "in.jsonl"], way].concat(), "").text()) == wanted,
            "{way:?}"
        );
        for (kind, table) in &model.tables {
            assert!(common::json_rows(&scratch.read(&format!("{kind}.jsonl"))) == *table, "{kind}, {way:?}");
        }
    }
}

#[test]
fn the_movies_example_writes_its_people() {
    let scratch = Scratch::new();
    scratch
        .gaul(&["-f", &example("movies/movies.gaul"), "--param", "people=p.csv", &example("movies/movies.jsonl")], "")
        .text();
    let people =
        "_id,name,born\n2,Charlie Chaplin,1889\n4,Jackie Coogan,1914\n6,Buster Keaton,1895\n8,Marion Mack,1902\n";
    assert_eq!(scratch.read("p.csv"), people);
}

#[test]
fn one_id_never_stands_for_two_entities() {
    let scratch = Scratch::new();
    let rows = r#"{"t":1,"by":[{"n":"a"},{"n":"b"},{"n":"a"}]}"#;
    let run = |people: &str, using: &str| {
        scratch.file("p.csv", format!("id,n\n{people}"));
        let script = format!(r#"label M if has t, P at by | identify P in "p.csv" on n using {using} | pull M"#);
        scratch.gaul(&[&script, "--to", "csv"], rows)
    };
    assert_eq!(run("x,a\n", "id").text(), "_type,_id,t,by\nM,1,1,\"x,3,x\"\n");
    run("x,a\nx,b\n", "id").fails(1, &["\"x\"", "two entities"]);
    run("3,a\n", "id").fails(1, &["\"3\"", "two entities"]);
    run("1,a\n", "id").fails(1, &["\"1\"", "\"M\""]);
    assert!(run("1,a\n", r#"f"p{id}""#).text().contains("p1,3,p1"));
}

#[test]
fn mistakes_in_rules_are_meta_errors() {
    let rows = r#"{"title":"a","director":{"name":"b"}}"#;
    gaul(&["label Movie if has titel"], rows).fails(2, &["titel", "did you mean `title`"]);
    gaul(&["label Movie if has title, Person at Movie.title"], rows).fails(2, &["no entity at `Movie.title`"]);
    gaul(&["label Movie if has title | pull Movei"], rows).fails(2, &["did you mean `Movie`"]);
    gaul(&["label Movie if has title | label Film if has title"], rows).fails(2, &["`_type` already"]);
    gaul(&["within director (label Person if has name)"], rows).fails(2, &["within"]);
}

#[test]
fn labels_can_come_from_the_input() {
    let rows =
        r#"{"_type":"A","_id":7,"k":1} {"_type":"B","_id":8,"k":1} {"_type":"A","_id":9,"k":1} {"_type":"A","_id":10}"#;
    assert_eq!(gaul(&["deduplicate A by k | retain _id", "--to", "csv"], rows).text(), "_id\n7\n8\n7\n10\n");
}

#[test]
fn the_library_has_the_same_steps() {
    use gaul::{Options, Pipeline};
    let people = Pipeline::from_rows([json!({"id": "cc", "name": "Charlie Chaplin"})]).tag("name", "Name");
    let pipeline = Pipeline::read(example("movies/movies.jsonl"))
        .tag("director.name", "Director")
        .tag_is("Director", "Name")
        .function("loud", &["text"], "upper(text)")
        .label("Movie if has title, Person at Movie.director")
        .deduplicate("Person", "name")
        .identify("Person", people, "name", "loud(id)")
        .pull("Person")
        .retain("_id");
    assert_eq!(pipeline.collect::<Value>(&Options::default()).unwrap(), [json!({"_id": "CC"}), json!({"_id": "4"})]);
}

#[test]
fn a_table_file_is_joined_as_a_pipe_is() {
    let (mut random, scratch) = (fastrand::Rng::with_seed(3), Scratch::new());
    let mut key = |hot: u32| {
        if random.u32(..100) < hot {
            "7".to_owned()
        } else {
            [".".to_owned(), random.u32(..4000).to_string()][usize::from(random.u8(..) > 2)].clone()
        }
    };
    let left: String = (0..20_000).map(|row| format!("k{}\t{row}\ta\tb\n", key(20)).replace("k.", ".")).collect();
    let right: String = (0..5000).map(|row| format!("k{}\t{row}\n", key(0))).collect();
    let left = format!("k\tn\ta\tb\n{left}");
    scratch.file("left.tsv", &left).file("right.tsv", format!("k\tw\nk7\t-1\n{right}"));
    for steps in [
        r#"join "right.tsv" on k"#,
        r#"join left "right.tsv" on k"#,
        r#"join anti "right.tsv" on k"#,
        r#"join semi "right.tsv" on k | head 9"#,
    ] {
        let run = |way: &[&str], file: &str| {
            let outcome = scratch.gaul(&[&[steps, file, "--stats=json"], way].concat(), &left);
            let (notes, stats) = outcome.stderr.trim().rsplit_once('\n').unwrap();
            let stats: Value = serde_json::from_str(stats).unwrap();
            let counts =
                ["left_rows", "unmatched_left", "unmatched_right"].map(|count| stats["joins"][0][count].clone());
            (
                outcome.text(),
                (!steps.contains("head")).then(|| (notes.to_owned(), counts)),
                stats["spilled_bytes"].as_u64(),
            )
        };
        for way in &WAYS[1..] {
            let (by_file, by_pipe) = (run(way, "left.tsv"), run(way, "-"));
            assert!(by_file.0 == by_pipe.0, "{steps}, {way:?}");
            assert_eq!(by_file.1, by_pipe.1, "{steps}, {way:?}");
            assert!(by_file.2 <= by_pipe.2, "{steps}, {way:?}");
        }
    }
}

#[test]
fn an_entity_does_not_carry_its_whole_row_through_the_sorts() {
    let people: Vec<String> = (0..2000).map(|n| format!(r#"{{"name":"person {n}"}}"#)).collect();
    let row = format!("{{\"cast\":[{}]}}\n", people.join(","));
    let pipeline = "label Person if has name | deduplicate Person by name | pull Person | count";
    let outcome = common::gaul(&[pipeline, "--force-spill", "1M", "--stats=json", "--to", "tsv"], row.repeat(3));
    assert_eq!(outcome.text(), "_count\n2000\n");
    let stats: serde_json::Value = serde_json::from_str(outcome.stderr.lines().last().unwrap()).unwrap();
    assert!(stats["spilled_bytes"].as_u64().unwrap() < 40 * row.len() as u64, "{stats}");
}

#[test]
fn no_id_is_replaced_or_given_twice() {
    let rows = r#"{"t":"A","c":[{"n":"p"},{"n":"p"}]}"#;
    let at_once = gaul(&["label M if has t, P at c"], rows).text();
    assert_eq!(gaul(&["label P at c | label M if has t"], rows).text(), at_once);
    gaul(&["label P at c | deduplicate P by n | label M if has t"], rows).fails(2, &["would replace"]);
    gaul(&["label P if has n"], r#"{"_type":"M","_id":"tt01","c":{"n":"x"}}"#).fails(2, &["would replace"]);
    gaul(&[r#"label M if has t | union ({t: "B"} | label M if has t)"#], rows).fails(2, &["after the `union`"]);
    let halves = "let all = input | label P at c; all | union all | pull P | count";
    assert_eq!(gaul(&[halves], rows).text(), "{\"_count\":2}\n");
}

#[test]
fn pull_asks_nothing_of_the_entities_that_it_leaves() {
    let rows = "{\"d\":\"x\",\"cast\":[{\"n\":\"p\"}]}\n{\"cast\":[{\"n\":\"q\"}]}\n";
    let pulled = gaul(&["label Movie if has d, Person at Movie.cast | pull Movie | retain cast"], rows);
    assert_eq!(pulled.text(), "{\"cast\":[\"2\"]}\n");
}

#[test]
fn pull_passes_over_no_entity_for_lack_of_an_id() {
    let row = |other: &str| format!(r#"{{"a":{{"_type":"P","_id":"1"}},"b":{other}}}"#);
    for other in [r#"{"_type":"P","n":1}"#, r#"[{"c":{"_type":"P"}}]"#] {
        gaul(&["pull P"], row(other)).fails(1, &["a P has no `_id`"]);
    }
    assert_eq!(gaul(&["pull P | retain _id", "--to", "csv"], row(r#"[{"_type":"Q"}]"#)).text(), "_id\n1\n");
}

#[test]
fn a_name_in_where_means_one_field() {
    let scratch = Scratch::new();
    scratch.file("person.tsv", "id\n1\n");
    let run = |steps: &str| scratch.gaul(&[steps], "id\tperson_id\n7\t1\n8\t2\n");
    run(r#"join semi "person.tsv" where person_id == person_id"#).fails(2, &["the right's id", "`as`"]);
    for steps in [
        r#"join semi "person.tsv" as p where person_id == p_id"#,
        r#"join semi "person.tsv" on person_id = id where person_id > 0"#,
    ] {
        assert_eq!(run(steps).text(), "id\tperson_id\n7\t1\n");
    }
}
