//! The narrow steps that reshape and change fields, through the binary.
//!
//! Data is written with `'` for `"`, and a space between JSON rows. A table has `|` for a tab and `/` for a line end.

mod common;

fn expanded(data: &str) -> String {
    let lines = match data.starts_with('{') {
        true => data.replace("} {", "}\n{").replace('\'', "\""),
        false => data.replace('|', "\t").replace('/', "\n"),
    };
    lines + "\n"
}

fn run(input: &str, pipeline: &str, to: &str) -> common::Outcome {
    let from = if input.starts_with('{') { "jsonl" } else { "tsv" };
    common::gaul(&["--from", from, "--to", to, &pipeline.replace('\'', "\"")], expanded(input))
}

/// Each case is a pipeline and what it makes of `input`.
#[track_caller]
fn gives(input: &str, cases: &[(&str, &str)]) {
    for (pipeline, expected) in cases {
        let outcome = run(input, pipeline, if expected.starts_with('{') { "jsonl" } else { "tsv" });
        assert_eq!(outcome.text(), expanded(expected), "{pipeline}");
    }
}

const DATA: i32 = 1;
const META: i32 = 2;

/// Each case is a pipeline, its exit status and a part of its message.
#[track_caller]
fn says(input: &str, cases: &[(&str, i32, &str)]) {
    for (pipeline, status, message) in cases {
        let outcome = run(input, pipeline, "jsonl");
        let is_said = outcome.stderr.contains(&message.replace('\'', "\""));
        assert!(
            outcome.status == Some(*status) && is_said,
            "{pipeline}\nexit {:?}: {}",
            outcome.status,
            outcome.stderr
        );
    }
}

const NESTED: &str = "{'k':1,'p':{'a':'x','n':2},'g':[{'s':'u','n':3},{'s':'v'}]} {'k':2}";

#[test]
fn reorder_and_rename() {
    gives(
        NESTED,
        &[
            ("reorder g.n, p.n, p", "{'p':{'n':2,'a':'x'},'k':1,'g':[{'n':3,'s':'u'},{'s':'v'}]} {'k':2}"),
            ("remove g | reorder k, p.a to end", "{'p':{'n':2,'a':'x'},'k':1} {'k':2}"),
            ("rename ** using upper(_)", "{'K':1,'p':{'A':'x','N':2},'g':[{'S':'u','N':3},{'S':'v'}]} {'K':2}"),
        ],
    );
    says(
        NESTED,
        &[
            ("rename p.* using 'z'", META, "two fields called `z`"),
            ("rename k using missing", META, "no name for `k`"),
            ("rename k using k", META, "no field `k`"),
        ],
    );
}

#[test]
fn transform() {
    gives(
        NESTED,
        &[
            (
                "transform p.n -> m, g.n using _ + k",
                "{'k':1,'p':{'a':'x','m':3},'g':[{'s':'u','n':4},{'s':'v'}]} {'k':2}",
            ),
            ("retain k, g | transform g.* using g.s", "{'k':1,'g':[{'s':'u','n':'u'},{'s':'v'}]} {'k':2}"),
            ("retain k, g | transform g using _.s", "{'k':1,'g':['u','v']} {'k':2}"),
            ("retain k, p | transform p using 0", "{'k':1,'p':0} {'k':2}"),
        ],
    );
    gives(
        "{'a':1,'b':2,'xs':[1,null,3]}",
        &[
            ("transform a, b using a + b", "{'a':3,'b':3,'xs':[1,null,3]}"),
            ("transform xs using _ / sum(_)", "{'a':1,'b':2,'xs':[0.25,null,0.75]}"),
        ],
    );
    gives(
        "{'f':'a'} {'f':3} {'f':['b']}",
        &[
            ("transform f using upper(_)", "{'f':'A'} {'f':3} {'f':['B']}"),
            ("transform f using _ + 1", "{'f':'a'} {'f':4} {'f':['b']}"),
        ],
    );
    gives(
        "k|x/a|1/a|NA/b|5/a|3/b|",
        &[
            ("transform x using _ * 2", "k|x/a|2/a|NA/b|10/a|6/b|"),
            ("transform x using _ * 2 | default x = 0", "k|x/a|2/a|0/b|10/a|6/b|0"),
            ("transform x using upper(_)", "k|x/a|1/a|/b|5/a|3/b|"),
            ("fn centred(v) = v - mean(v); transform x using centred(_) by k", "k|x/a|-1/a|NA/b|0/a|1/b|"),
        ],
    );
    says(NESTED, &[("transform g.s using _ * 2", META, "`g.s` is text")]);
    says("{'f':'a'} {'f':3}", &[("transform f using not _", META, "true or false")]);
}

#[test]
fn fuse_and_fission() {
    gives(
        NESTED,
        &[
            ("remove p | fuse g.* -> t using f'{g.s}{g.n ?? k}'", "{'k':1,'g':[{'t':'u3'},{'t':'v1'}]} {'k':2}"),
            ("remove g | fuse p.a, p.n -> a using 7", "{'k':1,'p':{'a':7}} {'k':2}"),
            ("remove g | fuse k, p.n -> total using sum(_)", "{'p':{'a':'x'},'total':3} {'total':2}"),
            (
                "remove p | fission g.n -> m, t using [_ + 1, 'c']",
                "{'k':1,'g':[{'s':'u','m':4,'t':'c'},{'s':'v'}]} {'k':2}",
            ),
            ("set s = g.s | retain s, k | fission s -> x, y, z using _", "{'k':1,'x':'u','y':'v'} {'k':2}"),
        ],
    );
    says(
        NESTED,
        &[
            ("fuse k -> p using 1", META, "two fields called `p`"),
            ("fuse k -> c using kk", META, "no field `kk`"),
            ("fission k -> x, y using [1]", META, "has 1 for 2"),
            ("fission k -> x, y using k", META, "a list"),
            ("fission g -> x using g.s | retain k", DATA, "has 2 items ('u', 'v')"),
        ],
    );
}

#[test]
fn convert_to_types() {
    gives(
        NESTED,
        &[
            ("retain g | convert g.n -> t to text | head 1", "{'g':[{'s':'u','t':'3'},{'s':'v'}]}"),
            ("remove g | convert p to {n: [text], a: enum('x'), z: int?}", "{'k':1,'p':{'n':['2'],'a':'x'}} {'k':2}"),
            ("retain k, g | convert g to [{s: text, n: text}]", "{'k':1,'g':[{'s':'u','n':'3'},{'s':'v'}]} {'k':2}"),
        ],
    );
    gives("{'f':'12'} {'f':'true'} {'f':'x'}", &[("convert f to (text|int|bool)", "{'f':12} {'f':true} {'f':'x'}")]);
    gives(
        "{'f':'1'} {'f':2} {'f':['3']}",
        &[
            ("convert f to int", "{'f':1} {'f':2} {'f':[3]}"),
            ("convert f to [int]", "{'f':[1]} {'f':[2]} {'f':[3]}"),
            ("convert f to (int|text)", "{'f':'1'} {'f':2} {'f':[3]}"),
        ],
    );
    gives("k|x/a|08/b|NA", &[("convert x to int", "k|x/a|8/b|NA"), ("convert x to int", "{'k':'a','x':8} {'k':'b'}")]);
    says(
        NESTED,
        &[
            ("convert g.s to int | retain k", DATA, "`g.s` is 'u'"),
            ("convert p.a to enum('y') | count", DATA, "`p.a` is 'x'"),
            ("convert p.a to (int|bool) | retain k", DATA, "`p.a` is 'x'"),
            ("convert p to int", META, "cannot be converted to int"),
            ("convert p to {a: text}", META, "field n that the type lacks"),
            ("convert p to {a: text, m: int}", META, "no field `p.m`"),
            ("convert k to int@Gene | tag p.n as Protein | filter k == p.n", META, "tagged Gene"),
        ],
    );
}

#[test]
fn convert_between_one_and_many() {
    gives(
        "{'k':1,'f':{'a':1}} {'k':2,'f':[{'b':2}]} {'k':3}",
        &[
            (
                "convert f to list | set n = len(f.a)",
                "{'k':1,'f':[{'a':1}],'n':1} {'k':2,'f':[{'b':2}],'n':1} {'k':3,'n':0}",
            ),
            ("convert f to single | unnest f", "{'k':1,'a':1} {'k':2,'b':2} {'k':3}"),
        ],
    );
    gives(
        NESTED,
        &[(
            "remove p | convert g.n to list | convert g.s to required",
            "{'k':1,'g':[{'s':'u','n':[3]},{'s':'v'}]} {'k':2}",
        )],
    );
    says(
        NESTED,
        &[
            ("convert g.n to required | retain k", DATA, "`g.n` is missing"),
            ("convert p.a to required", DATA, "`p.a` is missing"),
            ("convert g to single | retain k", DATA, "`g` has 2 items"),
        ],
    );
    says("k|x/a|1/b|NA", &[("convert x to required", DATA, "line 3")]);
}

#[test]
fn translate() {
    gives(
        NESTED,
        &[
            ("remove p | translate g.s using {'u': 1}", "{'k':1,'g':[{'s':1,'n':3},{'s':'v'}]} {'k':2}"),
            ("remove g | translate p.a, k using {'x': missing, '2': 20}", "{'k':1,'p':{'n':2}} {'k':20}"),
            ("retain k | translate k using {'1': [1, 2], '2': [3]} strict", "{'k':[1,2]} {'k':[3]}"),
        ],
    );
    gives(
        "k|x/a|1.0/b|1/c|NA",
        &[
            ("translate x using {'1': 9}", "k|x/a|1.0/b|9/c|NA"),
            ("translate x using {'NA': 0}", "k|x/a|1.0/b|1/c|0"),
            ("translate x using {'1': true, '1.0': false} strict", "k|x/a|false/b|true/c|NA"),
        ],
    );
    says(
        NESTED,
        &[
            ("translate g.s using {'u': 1} strict | retain k", DATA, "`g.s` is 'v'"),
            ("translate p using {'u': 1}", META, "a plain value"),
            ("translate k using {'1': male}", META, "in quotes"),
        ],
    );
}

#[test]
fn default() {
    gives(
        NESTED,
        &[
            ("default p.n, g.n = k", "{'k':1,'p':{'a':'x','n':2},'g':[{'s':'u','n':3},{'s':'v','n':1}]} {'k':2}"),
            ("retain p | default p = {n: 0}", "{'p':{'a':'x','n':2}} {'p':{'n':0}}"),
        ],
    );
    gives(
        "{'k':1,'xs':[1,null]} {'k':2}",
        &[
            ("default xs = 0", "{'k':1,'xs':[1,0]} {'k':2}"),
            ("default xs = [0]", "{'k':1,'xs':[1,null]} {'k':2,'xs':[0]}"),
        ],
    );
    gives(
        "t|x|d/a|1.50|2020-01-01/|NA|/c|2.5|",
        &[
            ("default * = 0", "t|x|d/a|1.50|2020-01-01/0|0|0/c|2.5|0"),
            ("retain x | default x = mean(_)", "x/1.50/2/2.5"),
            ("default d = '1999-01-01' | retain d | transform d using year(_)", "d/2020/1999/1999"),
        ],
    );
    says(NESTED, &[("default p.n = 'none'", META, "its default, 'none', is text")]);
}

#[test]
fn clear() {
    gives(
        NESTED,
        &[
            ("clear ** if _ > 1", "{'k':1,'p':{'a':'x'},'g':[{'s':'u'},{'s':'v'}]} {}"),
            ("remove p | clear g if _.s == 'u'", "{'k':1,'g':[null,{'s':'v'}]} {'k':2}"),
            ("retain k | clear * if _ == 'x'", "{'k':1} {'k':2}"),
        ],
    );
    gives("t|x/.|1/a|./b|NA", &[("clear * if _ == '.'", "t|x/|1/a|/b|NA")]);
    says(
        NESTED,
        &[
            ("clear k if _ == 'x'", META, "cannot be compared"),
            ("clear * if _ == kk", META, "no field `kk`"),
            ("retain k | clear * if _ == 'x' and uper(_) == 'X'", META, "no function `uper`"),
        ],
    );
}

#[test]
fn nest_and_unnest() {
    gives(
        NESTED,
        &[
            ("remove p | nest g.n -> m under q", "{'k':1,'g':[{'s':'u','q':{'m':3}},{'s':'v'}]} {'k':2}"),
            ("remove p | nest g.* under g.q | unnest g.q", "{'k':1,'g':[{'s':'u','n':3},{'s':'v'}]} {'k':2}"),
            ("nest k, p.a, g.s under q | remove g", "{'p':{'n':2},'q':{'k':1,'a':'x','s':['u','v']}} {'q':{'k':2}}"),
            ("remove g | nest * under p", "{'p':{'a':'x','n':2,'k':1}} {'p':{'k':2}}"),
            ("retain k | nest k under k", "{'k':{'k':1}} {'k':{'k':2}}"),
            ("remove p | unnest g.s", "{'k':1,'g':[{'n':3},null],'s':['u','v']} {'k':2}"),
        ],
    );
    gives("{'p':{'p':1},'z':0} {'z':1}", &[("unnest p", "{'p':1,'z':0} {'z':1}")]);
    gives("{'p':{'a':1}} {'p':'t'}", &[("unnest p", "{'a':1} {'p':'t'}"), ("flatten by '_'", "{'p_a':1} {'p':'t'}")]);
    says(
        NESTED,
        &[
            ("nest k -> a under p", META, "two fields called `a`"),
            ("nest p under k", META, "two fields called `k`"),
            ("nest k under g", META, "cannot move into `g`"),
            ("nest p under p.q", META, "cannot move into itself"),
            ("unnest g", META, "`explode` it first"),
            ("rename k -> n | unnest p", META, "two fields called `n`"),
        ],
    );
}

#[test]
fn renest_and_flatten() {
    gives(
        "{'a_b':1,'_c_d':2,'a':{'x':3},'e_':4,'g':[{'h_i':5,'h':6}]}",
        &[
            ("renest by '_'", "{'a':{'b':1,'x':3},'_c':{'d':2},'e_':4,'g':[{'h_i':5,'h':6}]}"),
            ("retain g | renest g.* by '_'", "{'g':[{'h':{'i':5,'value':6}}]}"),
            ("retain a, g | renest ** by '_' | flatten by '::'", "{'a::x':3,'g':[{'h::i':5,'h::value':6}]}"),
        ],
    );
    says(
        "{'a':1,'a_value':2,'p':{'q':1},'p_q':2}",
        &[
            ("renest by '_'", META, "two fields called `a.value`"),
            ("renest by ''", META, "not empty"),
            ("flatten by '_'", META, "two fields called `p_q`"),
        ],
    );
}

#[test]
fn split() {
    gives(
        "{'k':1,'g':[{'s':'a:1,,b'},null]} {'k':2}",
        &[
            ("split g.s -> t by ','", "{'k':1,'g':[{'t':['a:1',null,'b']},null]} {'k':2}"),
            ("split g.s by /[,:]*/ into x, y", "{'k':1,'g':[{'s':{'x':'a','y':'1,,b'}},null]} {'k':2}"),
            ("split g.s by ',,' then ':'", "{'k':1,'g':[{'s':[['a','1'],['b']]},null]} {'k':2}"),
            ("split g.s by ',' pairs ':'", "{'k':1,'g':[{'s':{'a':'1','b':true}},null]} {'k':2}"),
        ],
    );
    gives("{'s':'aé'}", &[("split s by ''", "{'s':['a','é']}")]);
    gives("k|x/a|1/b|NA", &[("split x by ','", "{'k':'a','x':['1']} {'k':'b'}")]);
    says(
        NESTED,
        &[("split k by ','", META, "`k` is int"), ("split p.a by ',' into x, x", META, "two fields called `x`")],
    );
}

#[test]
fn split_pairs() {
    let info = "k|i/a|N=2;F;T=x=y/b|N=4;N=4;T=/c|";
    gives(
        info,
        &[
            ("split i by ';' pairs '=' into T, F", "{'k':'a','i':{'T':'x=y','F':true}} {'k':'b'} {'k':'c'}"),
            ("split i by ';' pairs '=' into N, F | filter i.F | set k = i.N * 2 | retain k", "k/4"),
            ("split i by ';' pairs '=' into N | convert i.N to int | aggregate n = sum(i.N)", "n/6"),
            ("split i by ';' pairs '=' into N | aggregate n = mean(i.N), top = max(i.N)", "n|top/3|4"),
            ("split i by ';' pairs '=' | unnest i", "k|N|F|T/a|2|true|x=y/b|4||/c|||"),
        ],
    );
    says(info, &[("split i by ';' pairs '=' into N, DP", 0, "`i` never has the key 'DP'")]);
    assert_eq!(run(info, "split i by ';' pairs '=' into N | retain k", "tsv").stderr, "");
    says("k|i/a|N=1;N=2", &[("split i by ';' pairs '=' into N", DATA, "the key 'N' two values")]);
}

#[test]
fn zip() {
    gives(
        "{'k':1,'g':[{'a':'1;2','b':'x;'},{'b':'y'}]} {'k':2}",
        &[("zip g.* by ';' under z", "{'k':1,'g':[{'z':[{'a':'1','b':'x'},{'a':'2'}]},{'z':[{'b':'y'}]}]} {'k':2}")],
    );
    gives(
        "{'a':[[1],[2,3]],'p':{'b':'x,y'}} {'p':{'b':'z'}}",
        &[("zip a, p.b by ',' under p", "{'p':[{'a':[1],'b':'x'},{'a':[2,3],'b':'y'}]} {'p':[{'b':'z'}]}")],
    );
    gives("a|b/x;y|./z|1", &[("zip a, b by ';' under p", "{'p':[{'a':'x'},{'a':'y'}]} {'p':[{'a':'z','b':'1'}]}")]);
    says(
        "k|a|b/1|x|y/2|x;y|z",
        &[
            ("zip a, b by ';' under p | retain k", DATA, "`a` has 2 items ('x', 'y') and `b` has 1 item ('z')"),
            ("zip a, b under p", META, "after `by`"),
            ("zip a, b by ';' under k", META, "two fields called `k`"),
        ],
    );
}

#[test]
fn explode_and_unpivot() {
    gives(
        "{'p':{'xs':[1,null]},'g':[{'ys':[1,2]},{'z':0}]}",
        &[
            ("remove g | explode p.xs", "{'p':{'xs':1}} {}"),
            ("remove p | explode g.ys", "{'g':[{'ys':1},{'ys':2},{'z':0}]}"),
        ],
    );
    gives("{'f':1} {'f':[2,3]}", &[("explode f", "{'f':1} {'f':2} {'f':3}")]);
    gives(
        NESTED,
        &[
            (
                "remove g | unpivot p.* into c, v",
                "{'k':1,'c':'a','v':'x'} {'k':1,'c':'n','v':2} {'k':2,'c':'a'} {'k':2,'c':'n'}",
            ),
            ("remove p | unpivot g.n into c, v", "{'k':1,'g':[{'s':'u','c':'n','v':3},{'s':'v','c':'n'}]} {'k':2}"),
            ("first | unpivot k, p.n into k, v | retain k, v", "{'k':'k','v':1} {'k':'p.n','v':2}"),
        ],
    );
    gives("k|a|b/x|1|2.50/y|NA|3", &[("unpivot a, b into c, v", "k|c|v/x|a|1/x|b|2.50/y|a|NA/y|b|3")]);
    says(NESTED, &[("explode g.s", META, "the list is `g`"), ("unpivot p into k, v", META, "two fields called `k`")]);
    for step in ["explode g", "unpivot k into c, v"] {
        assert!(run(NESTED, &format!("first | {step}"), "json").text().starts_with('['), "{step} gives a stream");
    }
}

#[test]
fn tag() {
    gives(NESTED, &[("tag k as A | tag p.n as B | tag p.n as A | filter k < p.n | retain k", "{'k':1}")]);
    says(
        NESTED,
        &[
            ("tag k as A | tag g.n as B | filter any(g, item => item.n == k)", META, "tagged"),
            ("tag p as A", META, "a plain value"),
        ],
    );
}

#[test]
fn thousands_of_columns() {
    let line = |cell: fn(usize) -> String| (0..5000).map(cell).collect::<Vec<_>>().join("|");
    let header = line(|column| format!("t{}_m{}", column / 2, column % 2));
    let table = format!("{header}/{}", line(|column| if column % 2 == 0 { "1" } else { "." }.to_owned()));
    let pipeline =
        "clear * if _ == '.' | renest by '_' | transform ** using _ * 2 | unpivot ** into c, v | aggregate v = sum(v)";
    gives(&table, &[(pipeline, "v/5000")]);
}

#[test]
fn a_join_without_matches_names_its_condition() {
    let note = "on the left k is 'a', and on the right k is 'a'; a match must also pass `where`";
    says("k|x/a|1", &[("join [{k: 'a', v: 2}] on k where v < x", 0, note)]);
}
