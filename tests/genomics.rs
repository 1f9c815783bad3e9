//! VCF, BED, GFF and GTF, through the real binary.

mod common;

use common::{Scratch, gaul};

const DEFINITIONS: &str = r#"##fileformat=VCFv4.3
##INFO=<ID=DP,Number=1,Type=Integer,Description="Depth, Type=Flag">
##INFO=<ID=AF,Number=A,Type=Float,Description="Frequency">
##INFO=<ID=MAX_AF,Number=1,Type=Float,Description="Highest">
##INFO=<ID=DB,Number=0,Type=Flag,Description="Known">
##INFO=<ID=CSQ,Number=.,Type=String,Description="Effects">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Depths">
"#;
const COLUMNS: &str = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO";
const VARIANTS: [&str; 3] = [
    "2\t30\trs1\tA\tC,T\t1e+01\tPASS\tMAX_AF=0.50;AF=0.50,.;DP=07;DB\tGT:AD\t0|1:3,4,0\t1/2\n",
    "1\t20\t.\tG\t.\t.\t.\t.\tAD:GT\t.:./.\t.\n",
    "1\t10\t.\tT\tTA\t5\tq10\tCSQ=a|b%3D,c|d;DP=.;MAX_AF=0.5\tGT\t1\t0\n",
];
const FEATURES: [&str; 2] = [
    "1\thavana\texon\t11\t20\t.\t+\t.\tgene_id \"g;1\"; level 2; tag \"basic\"; tag \"CCDS\";\n",
    "1\thavana\tCDS\t5\t9\t0.5\t-\t0\tgene_id \"g2\";  tag \"basic\"\n",
];

fn header() -> String {
    format!("{DEFINITIONS}{COLUMNS}\tFORMAT\tann\tbob\n")
}

fn vcf(rows: &[usize]) -> String {
    rows.iter().fold(header(), |text, &row| text + VARIANTS[row])
}

/// More rows than the sample that types are inferred from, and then one with this INFO.
fn long_vcf(last_info: &str) -> String {
    let row = |position: usize, info: &str| format!("1\t{position}\t.\tA\tC\t.\t.\t{info}\n");
    let early = format!("DP=1;own=2;CSQ={}", "x".repeat(200));
    let rows: String = (1..8000).map(|position| row(position, &early)).collect();
    format!("{DEFINITIONS}{COLUMNS}\n{rows}{}", row(8000, last_info))
}

fn jsonl(pipeline: &str, input: impl AsRef<[u8]>) -> String {
    gaul(&["--to", "jsonl", pipeline], input).text()
}

fn rows_of(text: &str) -> Vec<&str> {
    text.lines().filter(|line| !line.starts_with('#')).collect()
}

fn last_line(text: &str) -> &str {
    text.lines().last().unwrap()
}

#[test]
fn a_vcf_is_typed_by_its_header() {
    let expected = r#"{"CHROM":"2","POS":30,"ID":"rs1","REF":"A","ALT":["C","T"],"QUAL":1e+01,"FILTER":"PASS","INFO":{"DP":7,"AF":[0.50,null],"MAX_AF":0.50,"DB":true},"samples":[{"name":"ann","GT":"0|1","AD":[3,4,0]},{"name":"bob","GT":"1/2"}]}
{"CHROM":"1","POS":20,"REF":"G","samples":[{"name":"ann","GT":"./."},{"name":"bob"}]}
{"CHROM":"1","POS":10,"REF":"T","ALT":["TA"],"QUAL":5,"FILTER":"q10","INFO":{"MAX_AF":0.5,"CSQ":"a|b%3D,c|d"},"samples":[{"name":"ann","GT":"1"},{"name":"bob","GT":"0"}]}
"#;
    assert_eq!(jsonl("", vcf(&[0, 1, 2])), expected);
}

#[test]
fn one_key_is_found_among_names_that_hold_it() {
    let found = gaul(&["--to", "tsv", "filter CHROM == 2 and INFO.DB | retain POS, INFO.AF"], vcf(&[0, 1, 2])).text();
    assert_eq!(found, "POS\tINFO.AF\n30\t0.50,.\n");
}

#[test]
fn a_number_that_a_header_declares_is_not_a_code() {
    let counts = jsonl("filter INFO.MAX_AF > 0 | count by af = INFO.MAX_AF", vcf(&[0, 2]));
    assert_eq!(counts, "{\"af\":0.50,\"_count\":2}\n");
}

#[test]
fn untouched_variants_keep_their_bytes() {
    let cases: [(&str, &[usize]); 9] = [
        ("", &[0, 1, 2]),
        ("filter INFO.DP > 5", &[0]),
        ("filter false", &[]),
        ("sort CHROM, POS", &[2, 1, 0]),
        ("distinct by CHROM", &[0, 1]),
        ("head 1 by CHROM | tail 1", &[1]),
        ("let all = input | sort POS; all | join semi (all | filter POS > 10) on POS", &[1, 0]),
        ("union input | distinct", &[0, 1, 2]),
        ("filter POS == 20 | union (input | filter POS != 20)", &[1, 0, 2]),
    ];
    let scratch = Scratch::new();
    scratch.file("in.vcf", vcf(&[0, 1, 2]));
    for (pipeline, rows) in cases {
        assert_eq!(scratch.gaul(&[pipeline, "in.vcf"], "").text(), vcf(rows), "{pipeline}");
        assert_eq!(gaul(&["--force-spill", "4096", pipeline], vcf(&[0, 1, 2])).text(), vcf(rows), "{pipeline}");
    }
}

#[test]
fn a_changed_info_keeps_its_other_keys_and_defines_the_new() {
    let pipeline = r#"set INFO.DP = 1.5, INFO.note = "a;b", INFO.far = POS > 25 | remove INFO.DB"#;
    let written = gaul(&[pipeline], vcf(&[0, 1])).text();
    let info: Vec<_> = rows_of(&written).iter().map(|row| row.split('\t').nth(7).unwrap()).collect();
    assert_eq!(info, ["MAX_AF=0.50;AF=0.50,.;DP=1.5;note=a%3Bb;far", "DP=1.5;note=a%3Bb"]);
    assert!(written.contains("##INFO=<ID=DP,Number=1,Type=Float,Description=\"Depth, Type=Flag\">\n"));
    assert!(written.contains("##INFO=<ID=far,Number=0,Type=Flag,Description=\"far\">\n#CHROM"));
}

#[test]
fn changed_samples_get_their_own_columns() {
    let pipeline = r#"within samples (filter name == "ann") | set samples.FT = "a:b""#;
    let written = gaul(&[pipeline], vcf(&[0])).text();
    assert!(written.contains("##FORMAT=<ID=FT,Number=1,Type=String,") && written.contains("\tFORMAT\tann\n"));
    assert!(written.ends_with("\tGT:AD:FT\t0|1:3,4,0:a%3Ab\n"), "{written}");
    let sites = gaul(&["remove samples"], vcf(&[1])).text();
    assert_eq!(sites, format!("{DEFINITIONS}{COLUMNS}\n1\t20\t.\tG\t.\t.\t.\t.\n"));
}

#[test]
fn a_vcf_comes_back_from_json() {
    let json = jsonl("retain POS, CHROM, REF, ALT, samples", vcf(&[0, 1, 2]));
    let written = gaul(&["--to", "vcf", ""], &json).text();
    assert_eq!(jsonl("retain POS, CHROM, REF, ALT, samples", written), json);
}

#[test]
fn a_late_key_is_kept_wherever_it_would_show() {
    let (scratch, input) = (Scratch::new(), long_vcf("DP=3;late=7"));
    scratch.file("in.vcf", &input);
    for (pipeline, to, expected) in [
        ("retain INFO", "jsonl", r#"{"INFO":{"DP":3,"late":7}}"#),
        ("retain INFO | remove INFO.DP", "jsonl", r#"{"INFO":{"late":7}}"#),
        ("retain INFO | remove INFO.DP", "tsv", "\t\t\t\t\t7"),
        ("remove INFO.DP", "vcf", "1\t8000\t.\tA\tC\t.\t.\tlate=7"),
        ("filter INFO.late == 7 | retain POS", "tsv", "8000"),
    ] {
        assert_eq!(last_line(&scratch.gaul(&["--to", to, pipeline, "in.vcf"], "").text()), expected, "{pipeline}");
        scratch.gaul(&["--to", to, pipeline, "in.vcf", "-o", "out"], "").text();
        assert_eq!(last_line(&scratch.read("out")), expected, "{pipeline}");
    }
    assert_eq!(last_line(&jsonl("retain INFO", &input)), r#"{"INFO":{"DP":3,"late":7}}"#);
    assert_eq!(last_line(&gaul(&["remove INFO.DP"], &input).text()), "1\t8000\t.\tA\tC\t.\t.\tlate=7");
}

#[test]
fn a_pipe_goes_on_past_what_the_plan_cannot_see() {
    let input = long_vcf("DP=deep;late=7");
    assert!(gaul(&["filter POS > 0"], &input).text() == input);
    assert_eq!(last_line(&gaul(&["--to", "tsv", "retain POS, INFO.DP"], &input).text()), "8000\tdeep");
    gaul(&["--to", "tsv", "retain INFO"], &input).fails(1, &["line 8009", "\"late\"", "--types"]);
    let declared = gaul(&["--to", "tsv", "--types", "INFO.late:int", "retain INFO"], &input).text();
    assert_eq!(last_line(&declared), "deep\t\t\t\t\t7\t");
}

#[test]
fn a_type_that_the_data_contradicts_widens() {
    let scratch = Scratch::new();
    let run = |info, pipeline| scratch.file("in.vcf", long_vcf(info)).gaul(&["--to", "jsonl", pipeline, "in.vcf"], "");
    let widened = run("DP=2.5", "aggregate total = sum(INFO.DP)");
    assert_eq!(widened.text(), "{\"total\":8001.5}\n");
    assert!(widened.stderr.contains("the header makes INFO.DP int, but its values make it float"));
    assert!(run("DP=deep", "retain INFO.DP").text().starts_with("{\"INFO\":{\"DP\":\"1\"}}\n"));
    assert!(run("own=3,4", "retain INFO.own").text().starts_with("{\"INFO\":{\"own\":[2]}}\n"));
    let declared = gaul(&["--types", "INFO.DP:int", "filter INFO.DP > 0"], long_vcf("DP=2.5"));
    declared.fails(1, &["line 8009", "INFO.DP", "2.5", "declared int"]);
}

#[test]
fn a_line_of_100_000_samples_is_read() {
    let names: String = (0..100_000).map(|sample| format!("\ts{sample}")).collect();
    let calls: String = (0..100_000).map(|sample| if sample % 10 == 0 { "\t1/1" } else { "\t0/0" }).collect();
    let input =
        format!("{DEFINITIONS}{COLUMNS}\tFORMAT{names}\n{}", format!("1\t5\t.\tA\tC\t.\t.\t.\tGT{calls}\n").repeat(4));
    assert!(gaul(&["sort POS"], &input).text() == input);
    assert_eq!(jsonl(r#"explode samples | filter samples.GT == "1/1" | count"#, &input), "{\"_count\":40000}\n");
}

#[test]
fn a_malformed_vcf_is_refused() {
    gaul(&["retain POS"], vcf(&[0]) + "1\t5\t.\tA\tC\t.\t.\t.\tGT\t0\n")
        .fails(1, &["line 11", "expected 11 cells, found 10"]);
    gaul(&["--to", "jsonl", ""], header() + "1\t5\t.\tA\tC\t.\t.\t.\tGT\t0\t0:1\n")
        .fails(1, &["sample 2", "more values"]);
    gaul(&["--from", "vcf", ""], VARIANTS[0]).fails(1, &["no #CHROM line"]);
    let (scratch, swapped) = (Scratch::new(), vcf(&[1]).replace("ann\tbob", "bob\tann"));
    scratch.file("a.vcf", vcf(&[0])).file("b.vcf", &swapped).file("c.vcf", vcf(&[2]));
    scratch.gaul(&["", "a.vcf", "b.vcf"], "").fails(1, &["b.vcf", "samples"]);
    gaul(&[""], vcf(&[0]) + &swapped).fails(1, &["other samples"]);
    assert_eq!(scratch.gaul(&["", "a.vcf", "c.vcf"], "").text(), vcf(&[0, 2]));
    assert!(scratch.gaul(&["union \"b.vcf\"", "a.vcf"], "").text().ends_with("\tGT\t.\t./.\n"));
}

#[test]
fn only_an_inherited_format_falls_back() {
    let table = gaul(&["retain CHROM, POS, ALT"], vcf(&[0]));
    assert_eq!(table.text(), "CHROM\tPOS\tALT\n2\t30\tC,T\n");
    assert!(table.stderr.contains("no longer fits vcf"));
    assert_eq!(gaul(&["retain INFO.DB"], vcf(&[0])).text(), "{\"INFO\":{\"DB\":true}}\n");
    gaul(&["--to", "vcf", "retain CHROM, POS"], vcf(&[0])).fails(2, &["lacks REF, ALT"]);
    gaul(&["--to", "vcf", "set far = POS > 1"], vcf(&[0])).fails(2, &["no column for far", "nest far under INFO"]);
    gaul(&["-o", "out.bed", ""], vcf(&[0])).fails(2, &["lacks start, end"]);
}

#[test]
fn a_table_is_written_in_any_of_the_formats() {
    let table = "start,chrom,end,type\n5,X,9,\n";
    assert_eq!(gaul(&["--to", "bed", ""], table).text(), "#chrom\tstart\tend\ttype\nX\t5\t9\t.\n");
    assert_eq!(gaul(&["--to", "bed", "rename type -> name"], table).text(), "X\t5\t9\t.\n");
    let feature = r#"set type = "gene", attributes = {ID: "a=b;", on: ["x,y", "z"]}"#;
    let row = "X\t.\tgene\t5\t9\t.\t.\t.\t";
    assert_eq!(
        gaul(&["--to", "gff", feature], table).text(),
        format!("##gff-version 3\n{row}ID=a%3Db%3B;on=x%2Cy,z\n")
    );
    assert_eq!(gaul(&["--to", "gtf", feature], table).text(), format!("{row}ID \"a=b;\"; on \"x,y\"; on \"z\";\n"));
    let variant = gaul(&["--to", "vcf", ""], "chrom,pos,ref,alt\n1,5,A,T\n").text();
    assert_eq!(variant, format!("##fileformat=VCFv4.3\n{COLUMNS}\n1\t5\t.\tA\tT\t.\t.\t.\n"));
    gaul(&["--to", "bed", r#"set type = "a\tb""#], table).fails(1, &["line 2", "`type`", "no way to write"]);
    gaul(&["--to", "gtf", r#"set attributes = {a: "\""}"#], table).fails(1, &["`a`", "no way to write"]);
}

#[test]
fn bed_keeps_its_header_and_skips_comments() {
    let (header, rows) = ("browser hide all\ntrack name=\"a b\"\n", ["7\t10\t20\t.\t1.50\n", "7\t0\t5\tb\t.\n"]);
    let input = format!("{header}{}# later\n\ntrack name=second\n{}", rows[0], rows[1]);
    assert_eq!(gaul(&["sort start"], &input).text(), format!("{header}{}{}", rows[1], rows[0]));
    let expected = r#"{"chrom":"7","start":10,"end":20,"score":1.50}
{"chrom":"7","start":0,"end":5,"name":"b"}
"#;
    assert_eq!(jsonl("", &input), expected);
    assert_eq!(jsonl("", input.replace('\n', "\r\n")), expected);
    assert_eq!(
        gaul(&["head 1 | set end = end + 1 | retain chrom..end"], &input).text(),
        format!("{header}7\t10\t21\n")
    );
    gaul(&[""], input + "7\t1\t2\n").fails(1, &["line 8", "expected 5 cells, found 3"]);
}

#[test]
fn bed_takes_its_names_from_a_header() {
    let (scratch, input) = (Scratch::new(), "#chr\tfrom\tto\tdepth\n1\t0\t5\t3\n");
    scratch.file("in.bed", input).file("spaced.bed", "1  0 5\n").file("empty.bed", "");
    assert_eq!(scratch.gaul(&["filter depth > 2", "in.bed"], "").text(), input);
    assert_eq!(scratch.gaul(&["--to", "csv", "", "in.bed"], "").text(), "chr,from,to,depth\n1,0,5,3\n");
    assert_eq!(scratch.gaul(&["", "spaced.bed"], "").text(), "1\t0\t5\n");
    assert_eq!(scratch.gaul(&["filter end > start", "empty.bed"], "").text(), "");
    // With no extension and no track line, a header makes it a plain table.
    assert_eq!(jsonl("retain @1", "#chrom\tstart\tend\nchr1\t0\t5\n"), "{\"#chrom\":\"chr1\"}\n");
    assert_eq!(jsonl("retain end", "chr1\t0\t5\n"), "{\"end\":5}\n");
}

#[test]
fn gtf_attributes_are_an_entity() {
    let input = FEATURES.concat();
    let expected = r#"{"attributes":{"gene_id":"g;1","level":2,"tag":["basic","CCDS"]}}
{"phase":0,"attributes":{"gene_id":"g2","tag":["basic"]}}
"#;
    assert_eq!(jsonl("retain phase, attributes", &input), expected);
    assert_eq!(gaul(&["sort start"], &input).text(), [FEATURES[1], FEATURES[0]].concat());
    let changed = gaul(&["head 1 | remove attributes.tag | set attributes.n = 1"], &input).text();
    assert!(changed.ends_with("\tgene_id \"g;1\"; level 2; n \"1\";\n"), "{changed}");
    assert_eq!(jsonl("count", format!("##gff-version 2\n{input}")), "{\"_count\":2}\n");
}

#[test]
fn an_attribute_that_repeats_late_is_a_list_from_the_start() {
    let scratch = Scratch::new();
    scratch.file("in.gtf", FEATURES[1].repeat(30_000) + FEATURES[0]);
    let tags = scratch.gaul(&["retain attributes.tag", "in.gtf"], "").text();
    assert!(tags.starts_with(r#"{"attributes":{"tag":["basic"]}}"#));
    assert_eq!(last_line(&tags), r#"{"attributes":{"tag":["basic","CCDS"]}}"#);
}

#[test]
fn gff_decodes_escapes_and_ends_at_its_sequences() {
    let rows = "##gff-version 3\n1\t.\tgene\t1\t9\t.\t+\t.\tID=a%3Db;Note=50% of it;Parent=x,y;\n";
    let input = format!("{rows}###\n##FASTA\n>1\n{}", "ACGTACGTAC\n".repeat(60_000));
    let expected = "{\"attributes\":{\"ID\":\"a=b\",\"Note\":\"50% of it\",\"Parent\":\"x,y\"}}\n";
    assert_eq!(jsonl("retain attributes", &input), expected);
    let copied = gaul(&[""], &input);
    assert_eq!(copied.text(), rows);
    assert!(copied.stderr.contains("##FASTA"));
    gaul(&[""], format!("{rows}ACGT\n")).fails(1, &["line 3", "expected 9 cells"]);
}
