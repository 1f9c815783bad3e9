//! Cases of one line each: a text beside its tree, beside a plainer spelling, or beside its error.

use std::fmt::Debug;
use std::sync::LazyLock;

use regex::Regex;

use super::ast::ExprKind;
use super::definitions::{Definition, STEPS};
use super::*;

/// The tree's debug form without spans, wrappers, and parts that are left at their default.
fn outline(tree: impl Debug) -> String {
    static REWRITES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        [
            (r", span: Span \{[^}]*\}", ""),
            (r#"Name \{ text: "((?:[^"\\]|\\.)*)" \}"#, "$1"),
            (r"Path \{ names: \[([^\]]*)\] \}", "<$1>"),
            (r"Path \{ up: 0, path: (<[^>]*>) \}|Field\(Path\((<[^>]*>)\)\)", "$1$2"),
            (r", \w+: (None|false|Standard)|\w+: (None|false), ", ""),
            (r"\b(Expr|Step|TypeExpr|SelectionItem|Selection|SortKey) \{ \w+: ", "{ "),
            (r"\{ (<[^>]*>|\w+) \}", "$1"),
            (r"\{ (\w+\([^()]*\)) \}", "$1"),
        ]
        .map(|(pattern, replacement)| (Regex::new(pattern).unwrap(), replacement))
        .into()
    });
    REWRITES.iter().fold(format!("{tree:?}"), |text, (pattern, to)| pattern.replace_all(&text, *to).into_owned())
}

fn script(text: &str) -> String {
    outline(parse_script(text).unwrap_or_else(|error| panic!("{text}: {error}")))
}

const TREES: &[(&str, &str)] = &[
    ("", "[Run { pipeline: Pipeline { steps: [] } }]"),
    ("edges", "source: Some(Named(edges))"),
    ("tag Graph is Box", "Tag { tag: Graph, parent: Box }"),
    ("tag is as Box", "Tag { fields: { [<is>] }, tag: Box }"),
    ("fn twice(a, b) = a", "Function { name: twice, parameters: [a, b], body: <a> }"),
    ("let a = [{k: 1}] | first", "Let { name: a, pipeline: Pipeline { source: Some(Literal("),
    ("filter [1e-400, -2.50, .5]", r#"[Number("1e-400"), Number("-2.50"), Number("0.5")]"#),
    ("filter [1000Gp3_AF, 3_prime, 1e, größe, _]", "[<1000Gp3_AF>, <3_prime>, <1e>, <größe>, <_>]"),
    ("filter [p.1.2, p.1e5, p.if, `a.b`.`c``d`]", "[<p, 1, 2>, <p, 1e5>, <p, if>, <a.b, c`d>]"),
    ("filter ^.^.a.b", "Path { up: 2, path: <a, b> }"),
    ("filter [@3, @-1, $n, true, missing]", "[Position(3), Position(-1), Parameter(n), Bool(true), Missing]"),
    (r#"filter ["\u00e9\ud83d\ude00\t\"", r"\d"]"#, r#"[Text("é😀\t\""), Text("\\d")]"#),
    (r#"filter f"{{{a}}}\n{"x"}""#, r#"Format([Text("{"), <a>, Text("}\n"), Text("x")])"#),
    ("filter f(x).key[-1]", "Index { list: { Field { entity: { Call { name: f, args: [<x>] } }, name: key } }"),
    ("filter any(xs, x => x)", "Lambda { parameter: x, body: <x> }"),
    ("filter a not in b", "Binary { operator: NotIn, left: <a>, right: <b> }"),
    ("filter a is present", "Unary { operator: IsPresent, operand: <a> }"),
    ("filter [a / b / c]", "List([{ Binary { operator: Divide"),
    ("filter [a, /b/]", "Selected({ [<a>, { Pattern"),
    ("filter [a of int]", "Selected({ [<a>], of: Some(Int) })"),
    ("retain a..3_prime, @2..@-1", "[{ Range(Path(<a>), Path(<3_prime>)) }, { Range(Position(2), Position(-1)) }]"),
    ("retain p.q.**./x/", r#"Pattern { under: Some(<p, q>), deep: true, regex: Some(Regex { text: "x" }) }"#),
    ("retain p.*, a -> b", "[{ Pattern { under: Some(<p>) } }, { <a>, rename: Some(b) }]"),
    ("retain a, b of text? except c, d", "of: Some(Optional(Text)), except: Some({ [<c>, <d>] })"),
    (r##"split a by /[/|]\/"# \d/"##, r##"Regex { text: "[/|]/\"# \\d" }"##),
    (r#"split a by "," then ";" pairs "=" into x, 1"#, r#"pairs: Some(Text(Text("="))), into: [x, 1]"#),
    ("convert a to {b: [int|text@Gene]}", "Entity([(b, { List({ Union([Int, Tagged(Text, Gene)]) }) })])"),
    (r#"convert a to enum("x", "y")"#, r#"Enum(["x", "y"])"#),
    ("fuse a, b -> c using a", "Fuse { fields: { [<a>, <b>] }, into: c, using: <a> }"),
    (r#"translate a using {"m": 1, -9: b,} strict"#, r#"mapping: [(m, Number("1")), (-9, <b>)], strict: true"#),
    ("count by a, n = b", "[Selected(<a>), Computed { name: n, value: <b> }]"),
    ("head $n by k", "Head { count: Parameter(n), by: Some("),
    ("skip while while", "SkipWhile(<while>)"),
    ("assert unique a", "AssertUnique({ [Selected(<a>)] })"),
    ("assert unique /a/", "AssertUnique({ [Selected({ Pattern"),
    ("assert sorted * desc", "AssertSorted([{ Fields("),
    ("assert sorted n = a natural", "AssertSorted([{ Value(<a>), collation: Natural }])"),
    (r#"assert a else write "b""#, r#"Assert { condition: <a>, divert: Some(Endpoint { path: Text("b")"#),
    (r#"sort a in "f" desc missing first"#, r#"descending: true, collation: File(Text("f")), missing_first: true"#),
    ("sort a in [1]", "Value({ Binary { operator: In"),
    ("aggregate a, b using _", "AggregateUsing { fields: { [<a>, <b>] }, using: <_> }"),
    ("aggregate a, n = b", "Aggregate { outputs: [(None, <a>), (Some(n), <b>)] }"),
    (
        r#"pivot a column b keys x, "y z", 0.5, true"#,
        "Pivot { value: <a>, column: <b>, keys: Some([x, y z, 0.5, true])",
    ),
    ("join anti (a | first) as b", "kind: Anti, source: Nested"),
    (
        "join x on a, p.b = c where d prefix",
        "[Shared(<a>), Pair { left: <p, b>, right: <c> }] }), condition: Some(<d>)",
    ),
    ("join x on a..c prefix", "[Shared({ Range(Path(<a>), Path(<c>)) })] }), prefix: true"),
    (r#"read "a" header=false skip=2"#, r#"options: [(header, Bool(false)), (skip, Number("2"))]"#),
];

#[test]
fn texts_give_their_trees() {
    let wrong = TREES.iter().map(|(text, tree)| (script(text), tree)).filter(|(found, tree)| !found.contains(*tree));
    assert_eq!(wrong.collect::<Vec<_>>(), []);
}

const SPELLINGS: &[(&str, &str)] = &[
    ("filter -2 ** 2 ** -x", "filter -(2 ** (2 ** (-x)))"),
    ("filter -a * b + c // d - e % 2", "filter (((-a) * b) + (c // d)) - (e % 2)"),
    ("filter a ?? b + 1 < c ?? d", "filter (a ?? (b + 1)) < (c ?? d)"),
    ("filter not a > 5 and b or c and d", "filter ((not (a > 5)) and b) or (c and d)"),
    ("filter not a + 1 is missing", "filter not ((a + 1) is missing)"),
    ("filter if a then b else if c then d else e or f", "filter if a then b else (if c then d else (e or f))"),
    ("filter a<-1 and b-1>2*.5", "filter a < -1 and (b - 1) > 2 * 0.5"),
    ("#!gaul\n  #note\nfirst # | count\r| stream;; #", "first | stream"),
    ("filter count > 1 and in in in or and", "filter `count` > 1 and `in` in `in` or `and`"),
    ("filter if then then else else is", "filter if `then` then `else` else `is`"),
    ("set by = by by by", "set `by` = `by` by `by`"),
    ("group by by k", "group `by` by k"),
    ("group by by", "group by `by`"),
    ("group as as as", "group `as` as `as`"),
    ("group by, as by as as as", "group `by`, `as` by `as` as `as`"),
    (r#"renest by by "_""#, r#"renest `by` by "_""#),
    ("reorder end, to to end", "reorder `end`, `to` to end"),
    ("retain of, except except of", "retain `of`, `except` except `of`"),
    ("sort desc desc, by, in", "sort `desc` desc, `by`, `in`"),
    ("assert unique", "assert `unique`"),
    ("assert unique * 2 > 1 and sorted", "assert `unique` * 2 > 1 and `sorted`"),
    ("assert sorted is present", "assert `sorted` is present"),
    ("assert unique unique", "assert unique `unique`"),
    ("aggregate using using using by by", "aggregate `using` using `using` by `by`"),
    ("pivot rows rows rows column column keys keys", "pivot `rows` rows `rows` column `column` keys `keys`"),
    ("join left on on left, prefix prefix", "join left `on` on `left`, `prefix` prefix"),
    (r#"join "a" from=csv on k = j"#, r#"join inner read "a" from="csv" on k = j"#),
    (r#"tee "a" out-missing=N/A to=tsv.gz"#, r#"tee "a" out_missing="N/A" to="tsv.gz""#),
    (r#"read "a" missing=[., NA] true=T encoding=utf-8"#, r#"read "a" missing=[".", "NA"] true="T" encoding="utf-8""#),
];

#[test]
fn texts_mean_what_their_plainer_spellings_do() {
    for (text, plainer) in SPELLINGS {
        assert_eq!(script(text), script(plainer), "{text}");
    }
}

/// A script, the part that its error points at, and a part of the message or the hints.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("filter a = 1", "=", "expected an operator or `|`, found `=`; to compare, write `==`"),
    ("filter a && b", "&&", "`and`"),
    ("filter a || b", "||", "`or`"),
    ("filter a > 1 | b > 1", "b", "`or`"),
    ("filter !a", "!", "`not`"),
    ("filter a %in% b", "%in%", "a in ["),
    ("filter a == 'x'", "'", "double quotes"),
    ("filter a == “x”", "“", "curly"),
    ("filter 1 < a <= 3", "<=", "a < b and b < c"),
    ("filter a == \"x", "\"", "never closed"),
    ("filter `a", "`", "never closed"),
    ("filter (a | first", "(", "never closed"),
    ("filter [a, ", "[", "never closed"),
    ("remove /a", "/", "never closed"),
    (r#"filter f"{a""#, "{", "never closed"),
    (r#"filter f"a}""#, "}", "`}}`"),
    (r#"filter f"é{a:.2f}""#, ":", "`round`"),
    (r#"filter "\d""#, r"\d", "raw text"),
    (r#"filter "\ud83d""#, r"\u", "hex digits"),
    ("filter {a: 1, `a`: 2}", "`a`", "twice"),
    ("filter a sort b", "sort", "put `|` before"),
    ("let a = input\nlet b = a", "let", "`;`"),
    ("sort by a", "a", "takes no `by`"),
    ("sort a dsc", "dsc", "did you mean `desc`?"),
    ("select a", "select", "retain"),
    ("first | limit 5", "limit", "head"),
    ("first | fliter", "fliter", "did you mean `filter`?"),
    ("first |", "", "expected a step, found the end"),
    ("head", "", "for example: head 10"),
    ("retain p-value, a", "-", "`p-value`"),
    ("retain #chr", "#", "backticks"),
    ("retain 2020", "2020", "backticks"),
    ("set missing = 1", "missing", "reserved"),
    ("retain @0", "0", "`@1` is the first"),
    ("retain * -> a", "*", "one new name"),
    ("remove a -> b", "->", "`rename`"),
    ("rename a -> b, c", "c", "no new name"),
    ("convert a to string", "string", "`text`"),
    ("convert a to int|text", "text", "parentheses"),
    ("join genes.tsv on a", "genes", "in quotes"),
    ("join x on a == b", "a == b", "single `=`"),
    (r#"read "a" skip=1 skip=2"#, "skip", "twice"),
    ("let sort = input", "sort", "a step"),
    ("let anti = input", "anti", "a kind of join"),
    ("let input = a", "input", "command line"),
    ("first \u{1b}", "\u{1b}", r"`\u{1b}`"),
];

#[test]
fn mistakes_are_placed_and_explained() {
    for (text, place, explanation) in MISTAKES {
        let error = parse_script(text).expect_err(text);
        assert_eq!(error.span().map(|span| &text[span.start..span.end]), Some(*place), "{text}: {error}");
        assert!(error.to_string().contains(explanation), "{text}: {error}");
    }
}

#[test]
fn each_steps_example_is_that_step() {
    for Definition { name, example, .. } in STEPS {
        assert!(example.starts_with(name));
        assert_eq!(parse_pipeline(example).unwrap().steps[0].span.end, example.len());
    }
}

#[test]
fn spans_inside_an_f_string_are_places_in_the_script() {
    let text = r#"f"é\n{ (a) + 1 }{{{f"{b}"}""#;
    let ExprKind::Format(parts) = parse_expr(text).unwrap().kind else { panic!("not an f-string") };
    let places: Vec<&str> = parts.iter().map(|part| &text[part.span.start..part.span.end]).collect();
    assert_eq!(places, [r"é\n", "(a) + 1", "{{", r#"f"{b}""#]);
}

#[test]
fn parts_parse_on_their_own() {
    assert_eq!(outline(parse_path("a.`b c`").unwrap()), "<a, b c>");
    assert_eq!(outline(parse_type("int|text?").unwrap()), "{ Union([Int, Optional(Text)]) }");
    assert_eq!(outline(parse_selection("a -> b").unwrap()), "{ [{ <a>, rename: Some(b) }] }");
    assert_eq!(outline(parse_keys("n = a").unwrap()), "{ [Computed { name: n, value: <a> }] }");
    assert!(parse_pipeline(" ").unwrap().steps.is_empty());
    assert!(parse_path("a b").is_err());
}

#[test]
fn declared_types_take_names_as_headers_spell_them() {
    let declared = parse_declared_types("#chr:text, pos(1-based):int,a.b : [int],X..n.:bool,p.`c:d`:date,").unwrap();
    let expected = "[(<#chr>, Text), (<pos(1-based)>, Int), (<a, b>, List(Int)), (<X..n.>, Bool), (<p, c:d>, Date)]";
    assert_eq!(outline(declared), expected);
    for text in ["", "a", "a,b:int", ":int", "a:", "a:integer", "a:int b:int"] {
        assert!(parse_declared_types(text).is_err(), "{text}");
    }
}

#[test]
fn the_deepest_scripts_fit_a_small_stack_and_deeper_ones_are_refused() {
    let shapes = [
        ("filter ", "a or b and c == d + f * g(x => ", "1", ")", MOST_NESTING),
        ("filter ", "a or b and c == d ?? e + f * {k: ", "1", "}", MOST_NESTING),
        ("filter ", "[", "1", "]", MOST_NESTING),
        ("filter ", "f\"{", "1", "}\"", MOST_NESTING),
        ("filter ", "not ", "a", "", MOST_NESTING),
        ("filter ", "2 ** ", "2", "", MOST_NESTING),
        ("filter ", "if ", "a", " then 1 else 2", MOST_NESTING),
        ("filter ", "a.", "a", "", MOST_NESTING),
        ("remove ", "a except ", "a", "", MOST_NESTING),
        ("convert a to ", "{a: ", "int", "}", MOST_NESTING),
        ("", "within a (", "first", ")", MOST_NESTING),
        ("", "join (", "a", ")", MOST_NESTING),
        ("filter ", "a + ", "a", "", MOST_EXPR_HEIGHT),
        ("filter ", "", "a", "[0]", MOST_EXPR_HEIGHT),
        ("filter ", "if a then 1 else ", "2", "", MOST_EXPR_HEIGHT),
    ];
    let check = move || {
        for (start, open, middle, close, limit) in shapes {
            let parse = |depth| parse_script(&[start, &open.repeat(depth), middle, &close.repeat(depth)].concat());
            assert!(parse(limit - 1).is_ok(), "{open}{close}");
            for depth in [limit + 1, 20_000] {
                assert!(parse(depth).unwrap_err().message().contains(&format!("limit of {limit}")), "{open}{close}");
            }
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn height_adds_up_through_brackets_but_not_across_siblings() {
    let chain = " + a".repeat(MOST_EXPR_HEIGHT - 10);
    assert!(parse_expr(&format!("(a{chain}){chain}")).is_err());
    assert!(parse_expr(&format!("[a{chain}, a{chain}]")).is_ok());
    assert!(parse_script(&" ".repeat(MOST_SCRIPT_BYTES + 1)).unwrap_err().message().contains("16 MiB"));
}

#[test]
fn mutated_scripts_never_panic_and_errors_point_into_them() {
    let seeds: Vec<Vec<char>> = (TREES.iter().chain(SPELLINGS).map(|case| case.0))
        .chain(MISTAKES.iter().map(|case| case.0))
        .chain(STEPS.iter().map(|step| step.example))
        .chain(["#chr:text,`a b`:[int]?"])
        .map(|text| text.chars().collect())
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut text = random.choice(&seeds).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            let donor = random.choice(&seeds).unwrap();
            let graft = donor.iter().copied().skip(random.usize(..=donor.len())).take(random.usize(..6));
            let start = random.usize(..=text.len());
            text.splice(start..text.len().min(start + random.usize(..4)), graft);
        }
        let text: String = text.into_iter().collect();
        for error in [parse_script(&text).err(), parse_declared_types(&text).err()] {
            let span = error.and_then(|error| error.span()).unwrap_or_default();
            assert!(text.get(span.start..span.end).is_some(), "{text}");
        }
    }
}
