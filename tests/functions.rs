//! Each function through the real binary, as pairs of an expression and its result in JSON.

mod common;

use common::gaul;

/// One row of JSON. `none` is a missing text, `nil` a missing int and `nothing` a missing list.
const ROW: &str =
    r#"{"n":2,"xs":[3,1,3,2],"words":["pear",null,"fig"],"people":[{"name":"Bo","age":40},{"name":"Al","age":7}]}"#;
const PREPARED: &str = r#"set none = try(text(int("x"))), nil = try(int("x")), nothing = filter(xs, x => x > 9)"#;

/// The value of `expression` as JSON, or `missing`.
fn value(expression: &str) -> String {
    let output = gaul(&["--to", "jsonl", &format!("{PREPARED} | set it = {expression} | retain it")], ROW);
    let output = if output.status == Some(0) { output.text() } else { output.stderr };
    let value = output.trim_end().strip_prefix("{\"it\":").and_then(|rest| rest.strip_suffix('}'));
    value.unwrap_or(if output == "{}\n" { "missing" } else { &output }).to_owned()
}

#[track_caller]
fn give(cases: &[(&str, &str)]) {
    let found = cases.iter().map(|(expression, expected)| (expression, value(expression), expected));
    let wrong: Vec<_> = found.filter(|(_, found, expected)| found != *expected).collect();
    assert!(wrong.is_empty(), "expression, found, expected: {wrong:#?}");
}

/// Each expression ends the run with `status` and a message that holds the text.
#[track_caller]
fn fail(status: i32, cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        println!("{expression}");
        gaul(&["--to", "jsonl", &format!("set it = {expression}")], ROW).fails(status, &[expected]);
    }
}

/// The values of `expression` for the rows of a table, and what was noted.
fn column(table: &str, expression: &str) -> (Vec<String>, String) {
    let pipeline = format!("set it = {expression} | set end = 1 | retain it, end");
    let output = gaul(&["--from", "tsv", "--no-out-header", &pipeline], table);
    (output.text().lines().map(|line| line.replace("\t1", "")).collect(), output.stderr)
}

#[test]
fn text_goes_by_character() {
    give(&[
        (r#"upper("straße é")"#, r#""STRASSE É""#),
        (r#"lower("ÀB ΟΔΟΣ")"#, r#""àb οδος""#),
        (r#"trim("\u00a0\t é x\n")"#, r#""é x""#),
        (r#"trim("  ")"#, r#""""#),
        (r#"len("")"#, "0"),
        (r#"reverse("aé日🧬")"#, r#""🧬日éa""#),
        (r#"substring("aé日bc", 1, 2)"#, r#""é日""#),
        (r#"substring("aé日bc", -3)"#, r#""日bc""#),
        (r#"substring("abc", 1, 99)"#, r#""bc""#),
        (r#"substring("abc", 3, 1)"#, "missing"),
        (r#"substring("abc", -4, 1)"#, "missing"),
        (r#"substring("abc", 0, -1)"#, "missing"),
        (r#"pad_left("é", 4, "→·")"#, r#""→·→é""#),
        (r#"pad_right("ab", n + 1)"#, r#""ab ""#),
        (r#"pad_right("abc", -1)"#, r#""abc""#),
        (r#"pad_left("a", 3, "")"#, r#""a""#),
    ]);
    fail(2, &[("upper(n)", "text(…)"), ("upper(words)", "[text"), (r#"pad_left("a", 10001)"#, "limit of 10000")]);
    fail(1, &[(r#"pad_left("a", n * 10000)"#, "limit of 10000")]);
}

#[test]
fn bytes_that_are_not_utf8_pass_through() {
    let pipeline =
        r#"set u = upper(s), r = reverse(s), n = len(s), p = substring(s, 1, 2), k = snake_case(s) | remove s"#;
    let output = gaul(&["--from", "tsv", "--no-out-header", pipeline], b"s\na\xe9\xc3\xa9b\n");
    assert_eq!(output.stdout, b"A\xe9\xc3\x89B\tb\xc3\xa9\xe9a\t4\t\xe9\xc3\xa9\ta\xe9\xc3\xa9b\n");
}

#[test]
fn pieces_are_found_and_replaced() {
    give(&[
        (
            r#"[starts_with("chr7", "chr"), starts_with("c", "chr"), ends_with("a.gz", ".gz"), ends_with("a", "")]"#,
            "[true,false,true,true]",
        ),
        (r#"[contains("a pear", words[0]), contains("fig", words[0]), contains("", "")]"#, "[true,false,true]"),
        (r#"[strip_prefix("7", "chr"), strip_suffix("a.gz.gz", ".gz")]"#, r#"["7","a.gz"]"#),
        (
            r#"[replace("aaa", "aa", "b"), replace("ab", "", "-"), replace("a fig", words[2], "")]"#,
            r#"["ba","ab","a "]"#,
        ),
        (r#"split("a::b", "::")"#, r#"["a","b"]"#),
        (r#"sum(split("1,NA,2.5", ","))"#, "3.5"),
        (r#"trim(split("1, 2", ",")[1]) + 1"#, "3"),
        (r#"join(words, ", ")"#, r#""pear, , fig""#),
    ]);
    assert_eq!(
        column("s\tby\na,b\t,\nc,d\t,\ne;f\t;\ng\t\n", r#"join(split(s, by), "+")"#).0,
        ["a+b", "c+d", "e+f", ""]
    );
}

#[test]
fn names_split_into_words() {
    let names = "name\nCo-expression\nGenetic Interactions\ncamelCase\nHGNCSymbol\nlog2FoldChange\n__H3K27ac__\nGeneIDs\nÉtéChaud\n";
    let snake = [
        "co_expression",
        "genetic_interactions",
        "camel_case",
        "hgnc_symbol",
        "log2_fold_change",
        "h3k27ac",
        "gene_ids",
        "été_chaud",
    ];
    assert_eq!(column(names, "snake_case(name)").0, snake);
    give(&[(r#"camel_case("HGNC_symbol été")"#, r#""hgncSymbolÉté""#), (r#"snake_case("--")"#, r#""""#)]);
}

#[test]
fn complements_cover_the_iupac_codes() {
    give(&[
        (r#"complement("ACGTURYSWKMBDHVN-acgtn")"#, r#""TGCAAYRSWMKVHDBN-tgcan""#),
        (r#"complement("<DEL>")"#, r#""<DEL>""#),
    ]);
}

#[test]
fn regexes_match_replace_and_extract() {
    give(&[
        (r#"replace_regex("ab ab", "(?<x>a)(b)", r"$2${x}\1$x$$ $ \3")"#, r#""baaa$ $ \\3 baaa$ $ \\3""#),
        (r#"replace_regex("éxb", "x*", "-")"#, r#""-é-b-""#),
        (r#"replace_regex("aaa", "^a", "")"#, r#""aa""#),
        (r#"extract("a12", r"\d+") + 1"#, "13"),
        (r#"extract("a", "(?<x>a)(?<y>b*)(?<z>c)?")"#, r#"{"x":"a"}"#),
        (r#"try(matches("a", f"({n}"))"#, "missing"),
    ]);
    fail(2, &[(r#"matches("a", "(")"#, "not a valid regex"), (r#"replace_regex("a", "a", "$1")"#, "no group")]);
    fail(1, &[(r#"matches("a", f"({n}")"#, "not a valid regex")]);
    let table = "s\tregex\nab\t^a\nab\t^b\nab\t(b)$\n\ta\n";
    assert_eq!(column(table, "matches(s, regex)").0, ["true", "false", "true", ""]);
    let (parts, notes) = column(table, "extract(s, regex)");
    assert_eq!(parts, ["a", "", "b", ""]);
    assert!(notes.contains("no match in 1 value of `s`"), "{notes}");
    assert_eq!(column(table, "try(extract(s, regex))").1, "");
}

#[test]
fn rounding_goes_by_the_written_decimal() {
    give(&[
        ("[round(0.285, 2), round(1.005, 2), round(-2.675, 2), round(0.1 + 0.2, 16)]", "[0.29,1.01,-2.68,0.3]"),
        ("[round(0.5), round(-2.5), round(0.49999999999999994), round(-0.2)]", "[1,-3,0,0]"),
        (
            "[round(1250.0, -2), round(49.9, -2), round(1.5, 400), round(1.5, -400), round(1.25e-30, 31)]",
            "[1300,0,1.5,0,1.3e-30]",
        ),
        ("[round(9007199254740993), floor(9007199254740993), ceil(-7)]", "[9007199254740993,9007199254740993,-7]"),
        (
            "[round(-1250, -2), round(1249, -2), round(5, -30), signif(9007199254740995, 15)]",
            "[-1300,1200,0,9007199254741000]",
        ),
        ("[signif(0.00012345, 4), signif(-99.95, 3), signif(0.0, 3), signif(2 / 3, 2)]", "[0.0001235,-100,0,0.67]"),
        ("[signif(1.2345e-400, 2), signif(-9.99e-400, 2), signif(1.5, 0)]", "[1.2e-400,-1e-399,null]"),
        ("[ceil(1.2), ceil(-1.2), abs(-n)]", "[2,-1,2]"),
    ]);
    fail(1, &[("round(9223372036854775807, -1)", "overflows"), ("round(1.5, 0.5)", "no whole number")]);
}

#[test]
fn logarithms_and_extremes_reach_beyond_a_float() {
    give(&[
        (
            "[sqrt(-1), ln(-1), log10(-1e-400), exp(0), log2(8), log10(1000), log10(1e400)]",
            "[null,null,null,1,3,3,400]",
        ),
        (
            "[round(ln(2e-400), 9), round(log2(1e-400), 9), round(log10(4e-323), 9)]",
            "[-920.340890017,-1328.771237955,-322.397940009]",
        ),
        ("[least(1e-350, 1e-400, 1), greatest(0, 1e-400)]", "[1e-400,1e-400]"),
        (
            "[least(n, 1), greatest(n, 1, 7), least(n / 4, 1), greatest(n / 4, 0.75), greatest(n, 1.5)]",
            "[1,7,0.5,0.75,2]",
        ),
        (r#"[least("b", "a"), text(greatest(date("2021-02-03"), date("2020-12-31")))]"#, r#"["a","2021-02-03"]"#),
        ("[bit_and(12, 10), bit_or(12, 10)]", "[8,14]"),
    ]);
    let table = "p\tq\n1e-400\t0.50\nNA\t1\n0\tNA\n1\t0.10\n";
    assert_eq!(column(table, "-log10(p)"), (["400", "", "Inf", "0"].map(String::from).to_vec(), String::new()));
    assert_eq!(column(table, "least(p, q)").0, ["1e-400", "", "", "0.10"]);
    fail(
        2,
        &[(r#"sqrt("4")"#, "a number"), (r#"least(1, "a")"#, "cannot be compared"), ("least(1)", "least(a, b, …)")],
    );
}

#[test]
fn means_and_spreads_hold_at_the_ends_of_the_floats() {
    let near = |expression: &str, expected: f64| {
        let found = value(expression);
        assert!(found.parse().is_ok_and(|found: f64| (found / expected - 1.0).abs() < 1e-12), "{expression}: {found}");
    };
    for exponent in [-310, -300, -200, -160, -121, -120, -1, 0, 119, 120, 160, 200, 307] {
        let unit: f64 = format!("1e{exponent}").parse().unwrap();
        near(&format!("stdev([1e{exponent}, 3e{exponent}, 5e{exponent}])"), 2.0 * unit);
        near(&format!("pstdev([0.0, -2e{exponent}])"), unit);
    }
    near("mean([1.5e308, 1.7e308])", 1.6e308);
    near("pstdev([1e-200, 2e200])", 1e200);
    near("variance([1e-150, 3e-150, 5e-150])", 4e-300);
    give(&[("stdev([0.0, 0.0])", "0"), ("stdev([1e-200, 1e-200, 1e-200])", "0"), ("stdev([1e300, 1e300])", "0")]);
}

#[test]
fn the_spread_of_large_ints_keeps_their_last_digits() {
    let nanoseconds = "t\n1700000000000000001\n1700000000000000003\nNA\n1700000000000000005\n";
    assert_eq!(column(nanoseconds, "stdev(t)").0, ["2"; 4]);
    assert_eq!(column("t\n1\n3\n0.5\n3.5\n2\n", "variance(t)").0, ["1.625"; 5]);
    give(&[
        ("pstdev([-9223372036854775807, -9223372036854775805])", "1"),
        ("variance([9007199254740993, 9007199254740992])", "0.5"),
        ("[stdev([n]), pstdev([n]), pstdev([nil])]", "[null,0,null]"),
    ]);
}

#[test]
fn a_power_of_ints_fails_only_if_it_overflows() {
    give(&[("[1 ** 5000000000, 0 ** 5000000000, (-1) ** 5000000000, (-1) ** 5000000001]", "[1,0,1,-1]")]);
    fail(1, &[("2 ** 5000000000", "overflows"), ("2 ** 63", "overflows")]);
}

#[test]
fn the_normal_distribution_is_accurate_in_its_tails() {
    // Computed with mpmath at 60 digits.
    let exact = [
        ("pnorm(-37)", "5.7255712225245768e-300"),
        ("pnorm(-20.5)", "1.076467325879096e-93"),
        ("pnorm(-8)", "6.2209605742717841e-16"),
        ("pnorm(0.3)", "0.61791142218895263"),
        ("qnorm(1e-5000)", "-151.70355667985052"),
        ("qnorm(1e-400)", "-42.810227206611341"),
        ("qnorm(1e-300)", "-37.047096299361199"),
        ("qnorm(1e-20)", "-9.2623400897984076"),
        ("qnorm(1e-5)", "-4.2648907939228246"),
        ("qnorm(0.3)", "-0.52440051270804078"),
        ("qnorm(0.975)", "1.9599639845400542"),
    ];
    for (expression, expected) in exact {
        let ratio = value(expression).parse::<f64>().unwrap() / expected.parse::<f64>().unwrap();
        assert!((ratio - 1.0).abs() < 1e-15, "{expression} is off by {:e}", ratio - 1.0);
    }
    assert_eq!(column("p\n0\n1\n0.5\n2\n-1\n1e400\nNA\n", "qnorm(p)").0, ["-Inf", "Inf", "0", "", "", "", ""]);
    assert_eq!(column("z\n-Inf\nInf\n0\n", "pnorm(z)").0, ["0", "1", "0.5"]);
}

#[test]
fn conversions_are_exact_or_fail() {
    give(&[
        (r#"[int("1e3"), int("+7"), int(2.0), int(n / 1), int(n > 1), int("NA")]"#, "[1000,7,2,2,1,null]"),
        (r#"[float("1e-400"), float("-008.50"), float("+1"), float("."), float(false)]"#, "[1e-400,-8.50,1,null,0]"),
        ("float(9007199254740992 + 1)", "9007199254740993"),
        ("[text(1.50), text(n > 1), text(n + 1)]", r#"["1.50","true","3"]"#),
        (r#"[bool("False"), bool(1), bool("0"), bool("NA")]"#, "[false,true,false,null]"),
        (r#"map([1, "2"], x => int(x))"#, "[1,2]"),
        (r#"[try(int(2.5)), try(9223372036854775807 + n), try(float("x") + 1), try(n)]"#, "[null,null,null,2]"),
    ]);
    fail(
        1,
        &[("int(2.5)", "no whole number"), (r#"float("1,5")"#, "no number"), ("bool(2)", "not true, false, 1 or 0")],
    );
    fail(1, &[(r#"try(int("x")) ?? int("y")"#, r#""y""#)]);
    fail(
        2,
        &[("int(xs)", "a plain value"), (r#"int(date("2021-02-03"))"#, "converts to int"), ("try(nowhere)", "nowhere")],
    );
    assert_eq!(column("x\n08\n1.50\nNA\n<0.1\n", "try(float(x))").0, ["8", "1.50", "", ""]);
}

#[test]
fn times_enums_and_bytes_are_checked_when_converted() {
    let convert =
        |cells: &str, to: &str| gaul(&["--from", "tsv", &format!("convert x to {to}")], format!("x\n{cells}\n"));
    assert_eq!(convert("14:05\n2:05 pm\n2021-02-03T09:00:01", "time").text(), "x\n14:05\n14:05:00\n09:00:01\n");
    convert("2021-02-03", "time").fails(1, &["no time"]);
    convert("a\nc", r#"enum("a", "b")"#).fails(1, &["line 3", r#""c", which is not in enum"#]);
    convert("Z2F1bA==\ngaul!", "bytes").fails(1, &["line 3", "not base64"]);
}

#[test]
fn json_is_written_and_read() {
    give(&[
        ("to_json(people[1])", r#""{\"name\":\"Al\",\"age\":7}""#),
        ("parse_json(to_json(people))", r#"[{"name":"Bo","age":40},{"name":"Al","age":7}]"#),
        (r#"parse_json(" 1.50 ") + 1"#, "2.5"),
        (r#"map(["1", "\"a\\n\"", "null", "{", "1 2"], s => try(parse_json(s)))"#, r#"[1,"a\n",null,null,null]"#),
        (r#"if n > 2 then parse_json("{") else 0"#, "0"),
    ]);
    fail(1, &[(r#"parse_json("{\"a\":")"#, "JSON")]);
    let table = "id\tjson\n1\t{\"a\":1}\n2\t\n3\t{\"a\":2.5,\"b\":[true]}\n";
    assert_eq!(column(table, "parse_json(json).a").0, ["1", "", "2.5"]);
    assert_eq!(column("x\n1\nNA\n", "to_json([x, 2])").0, ["[1,2]", "[null,2]"]);
}

#[test]
fn dates_are_read_as_people_write_them() {
    let spellings = "3 Feb 2021|Feb 3, 2021|February 3 2021|03-Feb-2021|03FEB2021|2021/02/03|2021.2.3|20210203| 2021-02-03 |\
                     2021-02-03T23:59:59-08:00|Wednesday, Feb. 3rd, 2021 11:15 pm|2021-Feb-03";
    let (dates, _) = column(&format!("d\n{}\n", spellings.replace('|', "\n")), "date(d)");
    assert_eq!(dates, ["2021-02-03"; 12]);
    give(&[
        ("date(20210203)", r#""2021-02-03""#),
        (r#"date("NA")"#, "missing"),
        (r#"date("3/2/21", "%d/%m/%y")"#, r#""2021-02-03""#),
        (r#"try(date("3/2/2021")) ?? date("3/2/2021", "%m/%d/%Y")"#, r#""2021-03-02""#),
        (r#"datetime("2021-02-03")"#, r#""2021-02-03T00:00:00""#),
        (r#"datetime("2021-02-03 14:05")"#, r#""2021-02-03 14:05""#),
        (r#"datetime("Wed, 3 Feb 2021 12:05:09.5 AM +0100")"#, r#""2021-02-03T00:05:09.5+01:00""#),
        (r#"datetime("2021/02/03 9:05 -05:30")"#, r#""2021-02-03T09:05:00-05:30""#),
        (r#"datetime("2021-02-03 14:05:09 UTC")"#, r#""2021-02-03T14:05:09Z""#),
        (r#"datetime(1612361109, "%s")"#, r#""2021-02-03T14:05:09Z""#),
    ]);
    fail(
        1,
        &[
            (r#"date("02/03/2021")"#, r#"date(…, "%d/%m/%Y")"#),
            (r#"date("25/03/2021")"#, r#""%d/%m/%Y""#),
            (r#"datetime("3.25.21 2:05 PM")"#, r#"datetime(…, "%m.%d.%y %I:%M %p")"#),
            (r#"date("03-Feb-21")"#, r#""%d-%b-%y""#),
            (r#"date("2021-02-30")"#, "no date"),
            (r#"date("")"#, "no date"),
            (r#"date("2021-02-03 25:00")"#, "no date"),
            (r#"date("31/02/2021", "%d/%m/%Y")"#, "does not fit the format"),
            (r#"date("03/02/21", "%d/%m/%Y")"#, "four digits"),
        ],
    );
    fail(
        2,
        &[
            (r#"date("x", "dd/mm/yyyy")"#, "strftime"),
            (r#"date("x", "%d/%m")"#, "year"),
            (r#"date("x", "%F%")"#, "format"),
        ],
    );
}

#[test]
fn dates_are_taken_apart_and_moved() {
    give(&[
        (
            r#"map(["2021-12-31T23:00-05:00", "3 Feb 2020"], d => [year(d), month(d), day(d)])"#,
            "[[2021,12,31],[2020,2,3]]",
        ),
        (r#"days_between("2021-03-01 00:01", "2020-02-28 23:59")"#, "-367"),
        (r#"add_days(datetime("2021-01-01 14:05Z"), -n)"#, r#""2020-12-30 14:05Z""#),
        (r#"add_days("28 Feb 2021", 1)"#, r#""2021-03-01""#),
        (r#"format_time("2021-02-03T14:05:09+01:00", "%a %-d %I%p %z %s")"#, r#""Wed 3 02PM +0100 1612357509""#),
    ]);
    assert_eq!(column("d\tf\n2021-02-03\t%Y\nNA\t%Y\n2021-02-03\t%j\n", "format_time(d, f)").0, ["2021", "", "034"]);
    fail(1, &[(r#"add_days("2021-02-03", 3000000)"#, "outside the years"), (r#"year("soon")"#, "no date")]);
    fail(2, &[("year(n)", "date(…)"), (r#"format_time("2021-02-03", "%J")"#, "strftime")]);
}

#[test]
fn lists_are_mapped_filtered_and_sorted() {
    give(&[
        ("map(xs, x => x * n)", "[6,2,6,4]"),
        ("map(xs, x => len(filter(xs, y => y < x)))", "[2,0,2,1]"),
        ("filter(people, p => p.age > n * 10)", r#"[{"name":"Bo","age":40}]"#),
        (
            r#"[any(words, w => w == "fig"), all(words, w => len(w) > 0), any([false, true]), all([true, true])]"#,
            "[true,false,true,true]",
        ),
        ("[contains(xs, n), contains(xs, 9)]", "[true,false]"),
        ("sort(words)", r#"["fig","pear",null]"#),
        ("sort(people, p => p.age).name", r#"["Al","Bo"]"#),
        ("reverse(people).age", "[7,40]"),
        ("len(words)", "3"),
        ("flatten(map(xs, x => range(1, x)))", "[1,2,1,2,1]"),
        ("flatten(xs)", "[3,1,3,2]"),
        ("range(-1, n)", "[-1,0,1]"),
        ("range(n, 0)", "missing"),
    ]);
    fail(1, &[("range(0, 100000000000)", "--memory")]);
    fail(
        2,
        &[
            ("map(n, x => x)", "a list"),
            ("map(xs, 1)", "lambda"),
            ("filter(xs, x => x)", "true or false"),
            ("len(n)", "text"),
        ],
    );
}

#[test]
fn missing_spreads() {
    let of_text = [
        "upper",
        "lower",
        "trim",
        "len",
        "reverse",
        "snake_case",
        "camel_case",
        "complement",
        "int",
        "float",
        "text",
        "bool",
    ];
    let of_moments = ["date", "datetime", "year", "month", "day", "to_json", "parse_json"];
    let of_numbers = ["abs", "round", "floor", "ceil", "sqrt", "exp", "ln", "log2", "log10", "pnorm", "qnorm"];
    let others = r#"starts_with(none, "a"); ends_with("a", none); contains(none, "a"); replace("a", "a", none); substring("a", nil, 1);
        substring("a", 0, nil); pad_left("a", nil); pad_right(none, 3); strip_prefix("a", none); split(none, ","); split("a", none);
        join(nothing, ","); matches(none, "a"); replace_regex(none, "a", "b"); extract(none, "(?<a>a)"); round(1.5, nil);
        signif(1.5, nil); signif(nil, 1); least(nil, 1); greatest(1.5, nil); least(n / 1, nil / 1); least(nil / 1, 2); bit_and(nil, 1);
        date(none, "%F"); days_between("2021-02-03", none); add_days("2021-02-03", nil); format_time(none, "%Y"); range(nil, 3);
        range(0, nil); map(nothing, x => 1); sort(nothing); reverse(nothing); flatten(missing); upper(missing); round(missing, 1)"#;
    let calls = of_text.iter().chain(&of_moments).map(|name| format!("{name}(none)"));
    let calls: Vec<String> =
        calls.chain(of_numbers.map(|name| format!("{name}(nil)"))).chain(others.split(';').map(String::from)).collect();
    give(&calls.iter().map(|call| (call.as_str(), "missing")).collect::<Vec<_>>());
    give(&[
        ("[len(nothing), len(missing)]", "[0,0]"),
        (
            "[any(nothing, x => true), all(nothing, x => false), contains(nothing, 1), contains(missing, 1)]",
            "[false,true,false,false]",
        ),
    ]);
}
