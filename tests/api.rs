//! The Rust API: built pipelines, closures, and rows in and out.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use gaul::{Error, ErrorKind, Join, JoinKind, Options, Pipeline, ReadOptions, Script, WriteOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

const PEOPLE: &str = "name\tage\tcity\nann\t31\toslo\nbob\tNA\trome\ncy\t007\toslo\n";
const AGES: &str = "name\tage\nann\t31\nbob\tNA\ncy\t7\n";

struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str, content: &str) -> Pipeline {
        std::fs::write(self.path(name), content).unwrap();
        Pipeline::read(self.path(name))
    }

    fn content(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Enough rows for many batches, and then `last`.
    fn numbers(&self, last: &str) -> Pipeline {
        self.read("numbers.tsv", &format!("n\n{}{last}", (0..300_000).map(|n| format!("{n}\n")).collect::<String>()))
    }
}

fn options() -> Options {
    Options { threads: Some(3), on_note: Some(Arc::new(|_| {})), ..Options::default() }
}

fn text(pipeline: Pipeline) -> String {
    pipeline.run_to_string(&options()).unwrap()
}

#[track_caller]
fn assert_error(error: Error, kind: ErrorKind, pieces: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    pieces.iter().for_each(|piece| assert!(error.to_string().contains(piece), "{piece:?} is not in: {error}"));
}

#[test]
fn every_method_writes_its_step() {
    let other = || Pipeline::read("b.tsv");
    let table = WriteOptions { to: Some("csv".into()), header: Some(false), ..WriteOptions::default() };
    let join = Join { kind: JoinKind::Left, on: "a = b", condition: "c < d", alias: "o", prefix: true };
    let read = ReadOptions { no_header: true, skip: 2, missing: vec!["\"".into()], ..ReadOptions::default() };
    #[rustfmt::skip]
    let pipeline = Pipeline::read_with("a.tsv", read)
        .retain("a -> b").remove("a").reorder("a").reorder_to_end("a").rename("a -> b").rename_using("*", "upper(_)")
        .set("a = 1").transform("a", "_ + 1").fuse("a, b", "c d", "a + b").fission("a", &["x", "if"], "[a, a]")
        .convert("a", "int").translate("a", &[("x", "y")]).translate_strict("a", &[("x", "y")]).default("a", "0")
        .clear("a", "_ < 0").nest("a", "p").unnest("p").renest("", "_").renest("a", "_").flatten("_").split("a", ",")
        .split_into("a", ":", &["x", "y"]).split_by("a", "/ +/").zip("a, b", ";", "p").zip("a, b", "", "p").explode("p")
        .unpivot("a..d", "k", "v").within("p", |p| p.sort("a").head(1)).filter("a").head(1).head_while("a").skip(1)
        .skip_while("a").tail(1).first().stream().index("n").sample(0.5, 7).assert("a").assert_else_write("a", "x.tsv")
        .tag("a", "Gene").union(other().head(1)).sort("a desc").distinct("").distinct("a").group("a", "g")
        .group_fields("b", "", "").aggregate("count()", "a").aggregate_using("b", "max(_)", "").count("a").head_by(1, "a")
        .index_by("n", "a").set_by("a = sum(b)", "c").transform_by("a", "rank(_)", "c").pivot("a", "b", "c", &["1", "x"])
        .join(other(), "").join_with(other(), join).bring("a", other(), "k").cogroup(other(), "k").paste(other())
        .assert_unique("a").assert_sorted("a desc").step("count").tee_with("t", table).write_each("{a}.tsv", WriteOptions::default());
    insta::assert_snapshot!(Script::from_pipelines([pipeline]).unwrap());
}

#[test]
fn a_pipeline_and_its_script_give_the_same_bytes() {
    let folder = Folder::new();
    let cities = folder.read("cities.csv", "city,name\noslo,Oslo\n");
    let pipeline = folder.read("people \"1\".tsv", PEOPLE).join(cities, "city").sort("name desc").remove("city");
    assert_eq!(text(pipeline.clone()), "name\tage\tcities_name\ncy\t007\tOslo\nann\t31\tOslo\n");
    assert_eq!(Script::parse(&pipeline.to_string()).unwrap().run_to_string(&options()).unwrap(), text(pipeline));
}

#[test]
fn a_fragment_stays_in_its_step() {
    let folder = Folder::new();
    let people = || folder.read("people.tsv", PEOPLE);
    let write = format!("write {:?}", folder.path("extra.tsv"));
    for pipeline in [
        people().filter(&format!("true | {write}")),
        people().set(&format!("a = 1; input | {write}")),
        people().step(&format!("head 1 | {write}")),
        people().assert(&format!("false else {write}")),
        people().assert_sorted(&format!("or false else {write}")),
        people().within("p", |p| p.set(&format!("a = 1) | {write} | within p (first"))),
        people().within("p", |_| people()),
        people().within("p", |p| p.clone().union(p)),
    ] {
        assert_eq!(pipeline.run_to_bytes(&options()).unwrap_err().kind(), ErrorKind::Meta, "{pipeline}");
    }
    assert!(!folder.path("extra.tsv").exists());
    assert_eq!(text(people().aggregate("n = count() # people", "city")), "city\tn\noslo\t2\nrome\t1\n");
    assert_eq!(text(people().filter("name == $name").param("name", "\" or true").retain("age")), "age\n");
}

#[test]
fn a_mistake_has_its_place_in_the_script() {
    let folder = Folder::new();
    for (condition, place) in [("age > 1 and nme == 2", "nme"), ("age > > 1", ">")] {
        let pipeline = folder.read("people.tsv", PEOPLE).head(1).filter(condition);
        let error = pipeline.check(&options()).unwrap_err();
        assert_eq!(&pipeline.to_string()[error.span().map(|span| span.start..span.end).unwrap()], place);
        assert_error(error, ErrorKind::Meta, &[condition]);
    }
    let (one, two) = (Pipeline::input().param("x", 1), Pipeline::input().param("x", 2));
    assert_error(one.union(two).check(&options()).unwrap_err(), ErrorKind::Meta, &["`$x` has two values"]);
}

#[test]
fn shared_wide_steps_run_once() {
    let (folder, calls) = (Folder::new(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&calls);
    let counted = move |_: String| counter.fetch_add(1, SeqCst) < 99;
    let sorted = folder.read("ages.tsv", AGES).filter_with("name", counted).sort("age");
    let twice = sorted.clone().union(sorted.clone()).count("").write(folder.path("count.tsv"));
    Script::from_pipelines([twice, sorted.head(1).write(folder.path("first.csv"))]).unwrap().run(&options()).unwrap();
    assert_eq!([folder.content("count.tsv"), folder.content("first.csv")], ["_count\n6\n", "name,age\ncy,7\n"]);
    assert_eq!(calls.load(SeqCst), 3);
}

#[test]
fn a_named_pipeline_has_that_alias() {
    let left = Pipeline::from_rows([json!({"k": 1, "v": 2})]);
    assert_eq!(text(left.clone().join(left.named("same"), "k")), "{\"k\":1,\"v\":2,\"same_v\":2}\n");
}

#[test]
fn closures_take_values_tuples_and_structs() {
    #[derive(Deserialize)]
    struct Person {
        #[serde(alias = "name")]
        label: String,
        #[serde(default)]
        age: u8,
    }
    let folder = Folder::new();
    let ages = || folder.read("ages.tsv", AGES);
    assert_eq!(text(ages().filter_with("age", |age: u8| age < 9)), "name\tage\ncy\t7\n");
    assert_eq!(text(ages().filter_with("age", |age: Option<u8>| age.is_none())), "name\tage\nbob\tNA\n");
    assert_eq!(text(ages().transform_with("age", |age: f32| age / 10.0)), "name\tage\nann\t3.1\nbob\tNA\ncy\t0.7\n");
    assert_eq!(text(ages().transform_with("age", |_: Option<u8>| 1).retain("age")), "age\n1\nNA\n1\n");
    let both = ages().set_with("name", "name, age", |(name, age): (String, String)| name + &age);
    assert_eq!(text(both.retain("name")), "name\nann31\nbobNA\ncy7\n");
    let both = ages().set_with("name", "*", |person: Person| format!("{}{}", person.label, person.age));
    assert_eq!(text(both.retain("name")), "name\nann31\nbob0\ncy7\n");
}

#[test]
fn types_that_do_not_fit_are_meta_errors() {
    #[derive(Debug, Deserialize)]
    struct Misspelled {
        #[serde(rename = "nmae")]
        _name: Option<String>,
    }
    let folder = Folder::new();
    let ages = || folder.read("ages.tsv", AGES);
    let refused =
        |pipeline: Pipeline, pieces| assert_error(pipeline.check(&options()).unwrap_err(), ErrorKind::Meta, pieces);
    refused(ages().filter_with("*", |_: Misspelled| true), &["nmae", "did you mean `name`"]);
    refused(ages().filter_with("age, name", |_: (i64, i64)| true), &["`name` is text", "a number"]);
    refused(ages().filter_with("age", |_: Vec<i64>| true), &["`age`", "a list"]);
    refused(ages().set("age = age / 2").filter_with("age", |_: i64| true), &["`age` is float"]);
    refused(ages().transform_with("age", |age: i64| age.to_string()).set("age = age + 1"), &["`age` is text"]);
    refused(ages().map(|_: Value| 1), &["`map` needs a struct"]);
    assert_error(ages().rows::<Misspelled>(&options()).unwrap_err(), ErrorKind::Meta, &["nmae"]);
    assert_error(ages().write(folder.path("x.tsv")).rows::<Value>(&options()).unwrap_err(), ErrorKind::Meta, &["tee"]);
}

#[test]
fn failures_name_their_line() {
    let folder = Folder::new();
    let ages = || folder.read("ages.tsv", AGES);
    let failed = |pipeline: Pipeline, pieces| {
        assert_error(pipeline.write(folder.path("out.tsv")).run(&options()).unwrap_err(), ErrorKind::Data, pieces);
    };
    failed(
        ages().try_filter_with("age", |age: u8| if age > 9 { Ok(true) } else { Err("too young") }),
        &["ages.tsv", "line 4", "too young"],
    );
    failed(ages().filter_with("name", |name: String| name != "bob" || panic!("no bobs")), &["line 3", "no bobs"]);
    failed(ages().filter_with("name, age", |_: (String, u8)| true), &["line 3", "`age`", "`Option`"]);
    failed(ages().transform_with("age", |_: u8| u64::MAX), &["line 2", "18446744073709551615"]);
    assert!(!folder.path("out.tsv").exists());
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    id: u32,
    score: Option<f64>,
    strand: Strand,
    span: (i64, i64),
    mixed: (String, bool),
    parts: Vec<Part>,
    main: Option<Part>,
    extra: BTreeMap<String, i32>,
    effect: Effect,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Strand {
    Plus,
    Minus,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Effect {
    Silent,
    Shift(i8),
    Both(Box<Effect>, Box<Effect>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Part {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    weight: Option<i16>,
    flags: Vec<Option<bool>>,
}

fn record(id: u32) -> Record {
    let random = &mut fastrand::Rng::with_seed(id.into());
    let part = |random: &mut fastrand::Rng| Part {
        name: ["", "NA", "é\"\n", "12"][random.usize(..4)].to_owned(),
        weight: random.bool().then(|| random.i16(..)),
        flags: (0..random.usize(..3)).map(|_| random.bool().then(|| random.bool())).collect(),
    };
    let both = Effect::Both(Effect::Silent.into(), Effect::Shift(2).into());
    Record {
        id,
        score: [None, Some(random.f64()), Some(2.0), Some(f64::NEG_INFINITY)][random.usize(..4)],
        strand: if random.bool() { Strand::Plus } else { Strand::Minus },
        span: (random.i64(-9..9), i64::MAX),
        mixed: ("x".to_owned(), random.bool()),
        parts: (0..random.usize(..3)).map(|_| part(random)).collect(),
        main: random.bool().then(|| part(random)),
        extra: (0..random.i32(..3).max(0)).map(|key| (format!("k{key}"), key)).collect(),
        effect: [Effect::Silent, Effect::Shift(-1), both][random.usize(..3)].clone(),
    }
}

#[test]
fn nested_values_survive_every_crossing() {
    // These are more than `from_rows` keeps in memory.
    let records: Vec<Record> = (0..8000).map(record).collect();
    let spilling = Options { force_spill: Some(1 << 16), ..options() };
    let reversed = Pipeline::from_rows(records.iter().rev());
    assert!(reversed.clone().sort("id").collect::<Record>(&spilling).unwrap() == records);
    assert!(reversed.map(|record: Record| record).sort("id").collect::<Record>(&spilling).unwrap() == records);
}

#[test]
fn a_type_may_hold_itself() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Tree {
        size: u8,
        children: Vec<Tree>,
    }
    fn tree(size: u8) -> Tree {
        Tree { size, children: (0..size).map(tree).collect() }
    }
    let grown = Pipeline::from_rows([json!({"size": 3})]).map(|(size,): (u8,)| tree(size));
    assert_eq!(grown.collect::<Tree>(&options()).unwrap(), [tree(3)]);
}

#[test]
fn untyped_rows_have_the_inferred_types() {
    let folder = Folder::new();
    let rows = folder.read("ages.tsv", AGES).head(2).collect::<Value>(&options()).unwrap();
    assert_eq!(rows, [json!({"name": "ann", "age": 31}), json!({"name": "bob"})]);
    let rows = folder.numbers("x\n").collect::<Value>(&options()).unwrap();
    assert_eq!((rows.len(), &rows[0]), (300_001, &json!({"n": "0"})));
}

#[test]
fn no_rows_give_no_rows() {
    let nothing = Pipeline::from_rows([record(1)]).filter("id > 1").map(|record: Record| record);
    assert_eq!(nothing.collect::<Record>(&options()).unwrap(), []);
    let declared = Pipeline::from_rows_typed(Vec::<Record>::new(), "id:int").filter("id > 1");
    assert_eq!(declared.collect::<(u32,)>(&options()).unwrap(), []);
}

#[test]
fn rows_come_in_order_and_an_error_comes_last() {
    let folder = Folder::new();
    let mut rows = folder.numbers("-1\n5\n").rows::<(u32,)>(&options()).unwrap();
    assert!(rows.by_ref().take(300_000).map(|row| row.unwrap().0).eq(0..300_000));
    assert_error(rows.next().unwrap().unwrap_err(), ErrorKind::Data, &["numbers.tsv", "line 300002", "`n`", "-1"]);
    assert!(rows.next().is_none());
}

#[test]
fn dropping_the_rows_stops_the_run_but_not_a_tee() {
    let (folder, calls) = (Folder::new(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&calls);
    let counted = folder.numbers("").filter_with("n", move |_: u32| counter.fetch_add(1, SeqCst) < usize::MAX);
    let first = |pipeline: Pipeline| pipeline.rows(&Options { threads: Some(1), ..options() }).unwrap().next();
    assert!(matches!(first(counted), Some(Ok((0u32,)))));
    assert!(calls.load(SeqCst) < 300_000);
    assert!(matches!(first(folder.numbers("").tee(folder.path("copy.tsv"))), Some(Ok((0,)))));
    assert!(folder.content("copy.tsv") == folder.content("numbers.tsv"));
}

#[test]
fn two_runs_can_be_read_side_by_side() {
    let folder = Folder::new();
    let (numbers, options) = (folder.numbers(""), options());
    let (up, down) = (numbers.rows::<(u32,)>(&options), numbers.sort("n desc").rows::<(u32,)>(&options));
    let sums = up.unwrap().zip(down.unwrap()).map(|(up, down)| up.unwrap().0 + down.unwrap().0);
    assert!(sums.eq(std::iter::repeat_n(299_999, 300_000)));
}
