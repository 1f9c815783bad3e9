//! What the binary says about a mistake. Each snapshot holds the commands of one test, each with its message.
//!
//! After changing a message, run `INSTA_UPDATE=always cargo test --all-features --test messages` and read the difference.

mod common;

use common::Scratch;

const VARIANTS: &str = "\
chrom\tpos\tgene\tpval\tp-value\tSample ID\tseen\tinfo	pos(1-based)
1\t100\tBRCA1\t0.01\t0.2\ts1\t2021-02-03\tDP=3;AF=0.5\t101
X\t200\tTP53\t0.5\t0.3\ts2\t2021-03-04\tDP=4\t201
";

const GENES: &str = "symbol\tchrom\tstart\tend\tbiotype\nBRCA1\t1\t50\t150\tcoding\n";

const PATIENTS: &str = r#"{"name": "Ada", "age": 36, "address": {"city": "Oslo", "zip": 150}, "tags": ["a"], "visits": [{"site": "A", "weight": 61.5, "labs": [{"test": "LDL", "value": 3}]}]}
{"name": "Bo", "age": 41, "address": {"city": "Rome", "zip": 118}, "tags": ["b"], "visits": [{"site": "B", "weight": 80.5, "labs": [{"test": "HDL", "value": 1}]}]}
"#;

/// Runs each command, which must end with `status` and write nothing, and gives the commands with what they said.
fn transcript(status: i32, commands: impl Iterator<Item = String>) -> String {
    let scratch = Scratch::new();
    scratch.file("variants.tsv", VARIANTS).file("genes.tsv", GENES).file("patients.jsonl", PATIENTS);
    scratch.file("typo.gaul", "# The best hits.\nfilter pval < 0.05\n  | sort pvalue\n  | head 10\n");
    let said = commands.map(|command| {
        let outcome = scratch.shell(&command);
        let is_refused = outcome.status == Some(status) && outcome.stdout.is_empty();
        assert!(is_refused && !outcome.stderr.contains("internal error"), "{command}\n{}", outcome.stderr);
        format!("$ {command}\n{}", outcome.stderr)
    });
    said.collect::<Vec<_>>().join("\n")
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

/// The messages of `pipelines`, one a line, which must all fail in the meta phase.
fn meta_errors(file: &str, pipelines: &str) -> String {
    transcript(2, lines(pipelines).map(|pipeline| format!("gaul '{pipeline}' {file}")))
}

#[test]
fn typos_in_narrow_steps() {
    let pipelines = r#"
        retain chrom, gen
        retain chrom..pvl
        retain /^q/
        retain @12
        remove Gene
        remove * except chrm
        reorder pvl to end
        rename gen -> symbol
        rename gene -> pos
        rename * using lowr(_)
        set score = -log10(pvl)
        set stats.score = 1
        transform gen using lower(_)
        fuse chrom, position -> locus using f"{chrom}:{pos}"
        fuse chrom, pos -> locus using f"{chrom}:{poss}"
        fission inf -> depth, frequency using split(_, ";")
        convert poss to float
        convert pos to flaot
        translate gen using {"TP53": "p53"}
        default pvl = 1
        clear pvl if _ > 1
        nest chrom, poss under locus
        unnest locus
        renest inf by "_"
        flatten by dot
        split inf by ";"
        zip gene -> symbol, inf -> detail by ";" under genes
        explode genes
        unpivot pval, pvl into test, p
        within locus (head 1)
        filter gene == BRCA1
        filter gene = "BRCA1"
        filter p-value < 1
        filter Sample ID == "s1"
        filter SampleID == "s1"
        retain gene, p-value
        filter pos(1-based) > 1
        frist
        straem
        fitler pval < 1
        head while pvl < 1
        skip while pvl < 1
        index as pos
        sample 0.1 sed 7
        assert pvl < 1
        tag gen as Gene
        union gens
        write f"out/{chrm}.tsv"
        tee "copy.tsv" heder=false
        remove pval | filter pval < 1
        rename gene -> symbol | sort gene
    "#;
    insta::assert_snapshot!(meta_errors("variants.tsv", pipelines));
}

#[test]
fn mismatches_in_narrow_steps() {
    let pipelines = r#"
        retain * of bool
        rename * using len(_)
        set next = gene + 1
        set locus = chrom + ":" + pos
        set gene.id = 1
        set score = round(pval, "two")
        set score = log10(pval, 2)
        transform gene using _ * 2
        fuse gene, pos -> total using gene + pos
        fission info -> depth, frequency using len(_)
        translate gene using ["p53"]
        clear pval if _ + 1
        nest pos under gene
        unnest gene
        renest by 1
        split info by 1
        explode gene
        within gene (head 1)
        filter pval
        filter seen > 2020
        filter gene in "BRCA1"
        filter gene == "BRCA1" or "TP53"
        head "ten"
        skip -1
        tail 1.5
        sample 10
        head while pos
        skip while gene
        assert gene
        tag gene as Gene | tag chrom as Chromosome | filter gene == chrom
        convert pos to {start: int}
        union 1
        write 1
    "#;
    insta::assert_snapshot!(meta_errors("variants.tsv", pipelines));
}

#[test]
fn typos_in_wide_steps() {
    let pipelines = r#"
        sort pvl
        sort pval dsc
        sort p-value
        distinct by gen
        group by gen as hits
        group poss by gene
        group by gene as gene
        aggregate best = min(pvl) by gene
        aggregate typical = meen(pval) by gene
        aggregate pvl using mean(_) by gene
        count by gen
        count by gene | sort count desc
        aggregate best = min(pval) by gene | sort pos
        head 1 by gen
        index as n by gen
        set share = pval / sum(pval) by gen
        transform pval using _ / sum(_) by gen
        pivot min(pval) rows gen column chrom
        pivot min(pval) rows gene column chrm
        join "genes.tsv" on gene
        join "genes.tsv" on gene = symbl
        join "genes.tsv" on symbol = gene
        join genes.tsv on gene = symbol
        join lefft "genes.tsv" on gene = symbol
        join "genes.tsv" on chrom where pos >= genes_strat
        join (read "genes.tsv" | remove chrom)
        bring biotyp from "genes.tsv" on gene = symbol
        cogroup "genes.tsv" on gen = symbol
        paste gens
        assert unique gen
        assert sorted poss
    "#;
    insta::assert_snapshot!(meta_errors("variants.tsv", pipelines));
}

#[test]
fn mismatches_in_wide_steps() {
    let pipelines = r#"
        sort gene * 2
        distinct by initial = gene / 2
        group by bin = gene // 1000
        aggregate mean(gene)
        aggregate best = pval by gene
        aggregate best = max(min(pval))
        aggregate quantile(pval, 95)
        aggregate * using sum(_)
        count by bin = floor(gene)
        head "one" by gene
        index as n by bin = gene % 2
        set total = running_sum(gene) by chrom
        pivot sum(gene) rows pos column chrom
        join "genes.tsv" on chrom where start
        bring age from "patients.jsonl" on gene = address
        cogroup "patients.jsonl" on gene = age
        assert unique bin = gene + 1
        assert sorted bin = -gene
    "#;
    insta::assert_snapshot!(meta_errors("variants.tsv", pipelines));
}

#[test]
fn typos_in_nested_data() {
    let pipelines = r#"
        retain adress.city
        retain address.cty
        retain city
        retain value
        remove visits.labs.valeu
        rename visits.sight -> place
        rename address.city -> zip
        set visits.kilos = visits.wieght
        set visits.kilos = weight
        transform visits.labs.tset using lower(_)
        convert visits.labs.vlue to float
        unnest address.cty
        explode visits.lab
        filter any(visits, visit => visit.wieght > 70)
        filter any(visits, visit => vist.weight > 70)
        filter visits[0].sight == "A"
        sort address.cty
        count by address.cty
        within visit (head 1)
        within visits (sort wieght)
        within visits (sort visits.weight)
        within visits (set who = name)
        within visits (set who = ^.nme)
        within visits (within labs (aggregate mean(valeu) by test))
        within address (remove cty)
        set who = ^.name
    "#;
    insta::assert_snapshot!(meta_errors("patients.jsonl", pipelines));
}

#[test]
fn mismatches_in_nested_data() {
    let pipelines = r#"
        retain address.city.name
        set next = address.city + 1
        set label = upper(address.zip)
        set label = upper(address)
        set visits.double = visits.site * 2
        transform visits.labs.test using _ * 2
        transform tags using _ + 1
        convert address to int
        translate address using {"Oslo": "OSL"}
        default address.zip = "none"
        default visits.labs.value = "none"
        clear visits.site if _ > 1
        nest age under visits
        unnest visits
        split visits.weight by "."
        zip name, age by ";" under pairs
        zip name, tags under pairs
        explode address
        filter address.zip == "150"
        filter visits.weight > 70
        filter tags == "a"
        filter any(visits, visit => visit.site > 1)
        filter any(address, part => part == "Oslo")
        aggregate mean(address)
        aggregate sum(visits.site)
        pivot age rows name column address
        count by year = year(address.zip)
        join "genes.tsv" on visits.site = symbol
        write f"{visits.site}.tsv"
        within tags (head 1)
        within visits (filter site > 1)
        within visits (set ratio = weight / ^.name)
        within visits (within labs (aggregate mean(test)))
    "#;
    insta::assert_snapshot!(meta_errors("patients.jsonl", pipelines));
}

#[test]
fn mistakes_on_the_command_line() {
    let commands = r#"
        gaul 'head 1' variants.tsv --memroy 4G
        gaul 'head 1' variants.tsv --memory 4
        gaul 'head 1' variants.tsv --to jsnol
        gaul 'head 1' variants.tsv --types pos:integr
        gaul 'head 1' variants.tsv --types poss:int
        gaul 'read "variants.tsv" seperator=","'
        gaul 'read "variants.tsv" header=7'
        gaul 'filter pval < $cutoff' variants.tsv
        gaul 'filter pval < $cutoff' variants.tsv --param cutof=0.05
        gaul 'filter pval < $cutoff' variants.tsv --param cutoff
        gaul variants.tsv 'head 1'
        gaul typo.gaul variants.tsv
        gaul -f typo.gaul variants.tsv
        gaul -f hits.gaul variants.tsv
    "#;
    insta::assert_snapshot!(transcript(2, lines(commands).map(String::from)));
}

#[test]
fn missing_files() {
    let commands = r#"
        gaul 'head 1' varaints.tsv
        gaul 'head 1' '*.csv'
        gaul 'join "gene.tsv" on gene = symbol' variants.tsv
        gaul 'sort chrom in "genome.fa.fai"' variants.tsv
    "#;
    insta::assert_snapshot!(transcript(1, lines(commands).map(String::from)));
}
