//! The table of steps, from which the parser, the help and the reference are all made.

use super::ast::StepKind;
use super::parser::Parser;
use super::{entities, narrow, wide};
use crate::error::Result;

/// Reads what follows a step's name.
type Reader = fn(&mut Parser) -> Result<StepKind>;

pub(crate) struct Definition {
    pub name: &'static str,
    pub(super) read: Reader,
    /// A syntax error in the step shows it too.
    pub example: &'static str,
    /// Each with its heading in the reference, its spelling and its effect.
    pub forms: &'static [(&'static str, &'static str, &'static str)],
}

const NARROW: &str = "Narrow steps";
const WIDE: &str = "Wide steps";
const ENTITIES: &str = "Typed entities";

pub(crate) const STEPS: &[Definition] = &[
    Definition {
        name: "retain",
        read: |parser| parser.renaming_selection().map(StepKind::Retain),
        example: "retain a, b -> c, /^x_/",
        forms: &[(NARROW, "retain a, b -> c", "keeps these, in this order")],
    },
    Definition {
        name: "remove",
        read: |parser| parser.selection().map(StepKind::Remove),
        example: "remove a, b",
        forms: &[(NARROW, "remove SEL", "drops these")],
    },
    Definition {
        name: "reorder",
        read: narrow::reorder,
        example: "reorder a, b to end",
        forms: &[
            (NARROW, "reorder SEL", "moves these to the front"),
            (NARROW, "reorder SEL to end", "moves these to the end"),
        ],
    },
    Definition {
        name: "rename",
        read: narrow::rename,
        example: "rename old -> new, a -> b",
        forms: &[
            (NARROW, "rename a -> b, p.f -> g", "renames all at once"),
            (NARROW, "rename SEL using upper(_)", "`_` is the name"),
        ],
    },
    Definition {
        name: "set",
        read: narrow::set,
        example: "set c = a + b, d = upper(e)",
        forms: &[
            (
                NARROW,
                "set a = EXPR, p.b = EXPR",
                "replaces or adds, left to right. Paths under `p` mean its current item",
            ),
            (
                WIDE,
                "set f = n / sum(n) by KEYS",
                "an aggregate of a plain value ranges over the rows with that key, or over all. Also in `transform`",
            ),
        ],
    },
    Definition {
        name: "transform",
        read: narrow::transform,
        example: "transform a, b using upper(_)",
        forms: &[(
            NARROW,
            "transform a -> b using EXPR",
            "changes each value; of a union, the members that EXPR takes",
        )],
    },
    Definition {
        name: "fuse",
        read: narrow::fuse,
        example: "fuse a, b -> c using a + b",
        forms: &[(NARROW, "fuse a, b -> c using EXPR", "adds `c` and drops the others")],
    },
    Definition {
        name: "fission",
        read: narrow::fission,
        example: "fission a -> x, y using split(a, \":\")",
        forms: &[(NARROW, "fission a -> x, y using EXPR", "adds the items of a list and drops `a`")],
    },
    Definition {
        name: "convert",
        read: narrow::convert,
        example: "convert a, b to int",
        forms: &[(
            NARROW,
            "convert SEL to TYPE",
            "also `to required`, `to optional`, `to list` and `to single`. A value that does not convert is an error",
        )],
    },
    Definition {
        name: "translate",
        read: narrow::translate,
        example: "translate sex using {\"1\": \"male\", \"2\": \"female\"}",
        forms: &[(
            NARROW,
            r#"translate SEL using {"1": "male"}"#,
            "replaces by spelling. With `strict` after it, any other value is an error",
        )],
    },
    Definition {
        name: "default",
        read: narrow::default,
        example: "default a, b = 0",
        forms: &[(NARROW, "default SEL = EXPR", "fills missing values")],
    },
    Definition {
        name: "clear",
        read: narrow::clear,
        example: "clear a, b if _ < 0",
        forms: &[(
            NARROW,
            "clear SEL if EXPR",
            "makes values missing. Under a pattern, fields that EXPR cannot take are left alone",
        )],
    },
    Definition {
        name: "nest",
        read: narrow::nest,
        example: "nest a, b under p",
        forms: &[(NARROW, "nest a -> x under p", "moves fields into an entity, new or not")],
    },
    Definition {
        name: "unnest",
        read: |parser| parser.path().map(StepKind::Unnest),
        example: "unnest p",
        forms: &[(NARROW, "unnest p", "lifts an entity's fields; `unnest p.a` lifts one")],
    },
    Definition {
        name: "renest",
        read: narrow::renest,
        example: "renest by \"_\"",
        forms: &[(
            NARROW,
            r#"renest by "_""#,
            "`a_b` to `a.b`. `renest SEL by` takes some fields. A plain `a` beside `a_b` becomes `a.value`",
        )],
    },
    Definition {
        name: "flatten",
        read: narrow::flatten,
        example: "flatten by \"_\"",
        forms: &[(NARROW, r#"flatten by "_""#, "`a.b` to `a_b`")],
    },
    Definition {
        name: "split",
        read: narrow::split,
        example: "split a by \":\" into x, y",
        forms: &[
            (NARROW, r#"split SEL by ",""#, "text to a list. A separator may be a `/regex/`"),
            (NARROW, r#"split a by ":" into x, y"#, "text to an entity. The last key takes the rest"),
            (NARROW, r#"split a by "|" then ":" into x, y"#, "text to a list of entities"),
            (
                NARROW,
                r#"split a by ";" pairs "=" into X, Y"#,
                "`X=1;Y` to an entity, a bare key being `true`. Without `into`, the keys are discovered",
            ),
        ],
    },
    Definition {
        name: "zip",
        read: narrow::zip,
        example: "zip a, b by \";\" under p",
        forms: &[(
            NARROW,
            r#"zip a -> x, b -> y by ";" under p"#,
            "parallel texts, or without `by` lists, to a list of entities. Unequal lengths are an error",
        )],
    },
    Definition {
        name: "explode",
        read: |parser| parser.path().map(StepKind::Explode),
        example: "explode p",
        forms: &[(NARROW, "explode p", "a row for each item. A row with none is kept once")],
    },
    Definition {
        name: "unpivot",
        read: narrow::unpivot,
        example: "unpivot a..d into key, value",
        forms: &[(NARROW, "unpivot SEL into key, value", "a row for each field")],
    },
    Definition {
        name: "within",
        read: narrow::within,
        example: "within p (sort a | head 1)",
        forms: &[(
            NARROW,
            "within p (PIPELINE)",
            "any steps but `write` on an entity or a list of them. `^.a` is a field of the entity that holds `p`",
        )],
    },
    Definition {
        name: "filter",
        read: |parser| parser.expr().map(StepKind::Filter),
        example: "filter p < 0.05 and gene == \"TP53\"",
        forms: &[(NARROW, "filter EXPR", "keeps the rows where it is true")],
    },
    Definition {
        name: "head",
        read: narrow::head,
        example: "head 10",
        forms: &[
            (NARROW, "head N", "the first rows. It stops the reading, unless a `tee` needs it"),
            (NARROW, "head while EXPR", "the rows before the first where it is not true"),
            (WIDE, "head N by KEYS", "the first rows of each key"),
        ],
    },
    Definition {
        name: "skip",
        read: narrow::skip,
        example: "skip 10",
        forms: &[
            (NARROW, "skip N", "all but the first rows"),
            (NARROW, "skip while EXPR", "the rows from the first where it is not true"),
        ],
    },
    Definition {
        name: "tail",
        read: |parser| parser.expr().map(StepKind::Tail),
        example: "tail 10",
        forms: &[(NARROW, "tail N", "the last rows")],
    },
    Definition {
        name: "first",
        read: |_| Ok(StepKind::First),
        example: "first",
        forms: &[(NARROW, "first", "the first row, as a single entity")],
    },
    Definition {
        name: "stream",
        read: |_| Ok(StepKind::Stream),
        example: "stream",
        forms: &[(NARROW, "stream", "a single entity as a stream")],
    },
    Definition {
        name: "index",
        read: narrow::index,
        example: "index as n",
        forms: &[
            (NARROW, "index as n", "adds the position from 1"),
            (WIDE, "index as n by KEYS", "adds the position within each key"),
        ],
    },
    Definition {
        name: "sample",
        read: narrow::sample,
        example: "sample 0.01 seed 7",
        forms: &[(NARROW, "sample 0.01 seed 7", "keeps the same rows in every run")],
    },
    Definition {
        name: "assert",
        read: narrow::assert,
        example: "assert a > 0 else write \"rejected.tsv\"",
        forms: &[
            (NARROW, "assert EXPR", "stops at a row where it is not true"),
            (NARROW, "assert EXPR else write PATH", "diverts the rows where it is not true"),
            (WIDE, "assert unique KEYS", "stops at a second row with the same keys"),
            (WIDE, "assert sorted KEYS", "stops at a row that is out of order. It takes the keys of `sort`"),
        ],
    },
    Definition {
        name: "tag",
        read: narrow::tag,
        example: "tag a, b as Gene",
        forms: &[(
            NARROW,
            "tag SEL as Gene",
            "makes it a meta error to join or compare these with values of another tag",
        )],
    },
    Definition {
        name: "union",
        read: |parser| parser.source().map(StepKind::Union),
        example: "union \"more.tsv\"",
        forms: &[(NARROW, "union SOURCE", "appends its rows, matching fields by name")],
    },
    Definition {
        name: "write",
        read: |parser| parser.endpoint().map(StepKind::Write),
        example: "write \"out.tsv\" header=false",
        forms: &[(
            NARROW,
            "write PATH",
            r#"writes the rows. `write f"out/{chrom}.tsv.gz"` makes a file for each value"#,
        )],
    },
    Definition {
        name: "tee",
        read: |parser| parser.endpoint().map(StepKind::Tee),
        example: "tee \"copy.tsv\"",
        forms: &[(NARROW, "tee PATH", "writes the rows and passes them on")],
    },
    Definition {
        name: "sort",
        read: wide::sort,
        example: "sort chrom natural, score desc",
        forms: &[(
            WIDE,
            "sort a, b desc, len(c)",
            r#"after a key: `desc`, `natural` (chr2 before chr10), `bytes`, `in "ref.fa.fai"` (the order of its first column), `missing first`"#,
        )],
    },
    Definition {
        name: "distinct",
        read: |parser| Ok(StepKind::Distinct { by: parser.by_keys()? }),
        example: "distinct by a, b",
        forms: &[(WIDE, "distinct by KEYS", "the first row of each key; without `by`, of each distinct row")],
    },
    Definition {
        name: "group",
        read: wide::group,
        example: "group by a, b as members",
        forms: &[(
            WIDE,
            "group by KEYS as name",
            "the keys, and a list (`_group`) of the other fields. `group SEL by` chooses them, and one field alone gives a list of its values",
        )],
    },
    Definition {
        name: "aggregate",
        read: wide::aggregate,
        example: "aggregate n = count(), m = mean(a) by b",
        forms: &[
            (WIDE, "aggregate n = count(), mean(age) by KEYS", "unnamed, these are `_count` and `age_mean`"),
            (WIDE, "aggregate SEL using sum(_) by KEYS", "one aggregate of each field, under its own name"),
        ],
    },
    Definition {
        name: "count",
        read: |parser| Ok(StepKind::Count { by: parser.by_keys()? }),
        example: "count by a, b",
        forms: &[(WIDE, "count by KEYS", "the rows of each key as `_count`; without `by`, all rows")],
    },
    Definition {
        name: "pivot",
        read: wide::pivot,
        example: "pivot mean(age) rows city column gender",
        forms: &[(
            WIDE,
            "pivot mean(age) rows city column sex keys male, female",
            "a field for each key. Without `keys` they are discovered. A plain value in place of the aggregate must be the only one in its cell",
        )],
    },
    Definition {
        name: "join",
        read: wide::join,
        example: "join left \"genes.tsv\" on chrom, gene = symbol",
        forms: &[(
            WIDE,
            "join KIND SOURCE as alias on a, b = c where EXPR",
            "pairs each row with its matches. KIND is `inner` (the default), `left`, `right`, `full`, `semi`, `anti` or `cross`. Without `on` or `where`, the key is found by its name",
        )],
    },
    Definition {
        name: "bring",
        read: wide::bring,
        example: "bring a, b from \"genes.tsv\" on gene",
        forms: &[(
            WIDE,
            "bring SEL from SOURCE on KEYS",
            "a left join of these fields, in which a second match is an error",
        )],
    },
    Definition {
        name: "cogroup",
        read: wide::cogroup,
        example: "cogroup \"genes.tsv\" on gene",
        forms: &[(WIDE, "cogroup SOURCE on KEYS", "the keys, and the lists `_left` and `_right`")],
    },
    Definition {
        name: "paste",
        read: |parser| parser.source().map(StepKind::Paste),
        example: "paste \"more.tsv\"",
        forms: &[(WIDE, "paste SOURCE", "side by side. Unequal lengths are an error")],
    },
    Definition {
        name: "label",
        read: entities::label,
        example: "label Movie if has director, Person at Movie.director",
        forms: &[(
            ENTITIES,
            "label Movie if has director, Person at Movie.director",
            "puts `_type` and `_id` first in each entity that a rule fits. The first rule to fit wins",
        )],
    },
    Definition {
        name: "deduplicate",
        read: entities::deduplicate,
        example: "deduplicate Person by first_name, last_name",
        forms: &[(
            ENTITIES,
            "deduplicate Person by KEYS",
            "gives the Persons with equal keys the `_id` of the first. One that has none of the keys stays apart",
        )],
    },
    Definition {
        name: "identify",
        read: entities::identify,
        example: "identify Person in \"people.tsv\" on name using id",
        forms: &[(
            ENTITIES,
            "identify Person in SOURCE on KEYS using EXPR",
            "gives a Person that matches one row the `_id` that EXPR makes of that row. With no match it keeps its own",
        )],
    },
    Definition {
        name: "pull",
        read: |parser| parser.name().map(StepKind::Pull),
        example: "pull Person",
        forms: &[(
            ENTITIES,
            "pull Person",
            "one row for each `_id`, from its first occurrence, with each labelled child replaced by its `_id`. An entity with no `_id` is an error",
        )],
    },
];

pub(crate) const STEP_NAMES: [&str; STEPS.len()] = {
    let mut names = [""; STEPS.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = STEPS[index].name;
        index += 1;
    }
    names
};
