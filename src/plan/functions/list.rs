//! Functions of lists, and those that take a list or a text.

use super::arguments::texts_in;
use super::{Call, Function, text};
use crate::data::{Column, Form, Frame, Kind, Leaf, List, MISSING_INT, Repr, Shape};
use crate::error::Result;
use crate::expr::growth;
use crate::expr::rows::written;
use crate::expr::split::{self, Separator};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::sort::key::Order;

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "len(x)",
        gives: "the characters of a text, or the items of a list, missing ones included; 0 of a missing list",
        example: [r#"len("Zoë")"#, "3"],
        compile: len,
    },
    Function {
        usage: "reverse(x)",
        gives: "a text or a list backwards",
        example: ["reverse([1, 2])", "[2,1]"],
        compile: reverse,
    },
    Function {
        usage: "contains(x, wanted)",
        gives: "whether a text has this piece, or a list this item; false of a missing list",
        example: [r#"contains("chr7_alt", "_")"#, "true"],
        compile: contains,
    },
    Function {
        usage: "map(list, lambda)",
        gives: "the lambda's value for each item",
        example: ["map([1, 2], x => x * 10)", "[10,20]"],
        compile: |builder, call| over_items(builder, call, |_, _, value| Ok(value.shape)),
    },
    Function {
        usage: "filter(list, lambda)",
        gives: "the items for which the lambda is true",
        example: ["filter([1, 2, 3], x => x > 1)", "[2,3]"],
        compile: filter,
    },
    Function {
        usage: "any(list, lambda?)",
        gives: "whether the lambda is true for an item; false of a missing list",
        example: ["any([1, 2], x => x > 1)", "true"],
        compile: |builder, call| quantified(builder, call, false),
    },
    Function {
        usage: "all(list, lambda?)",
        gives: "whether the lambda is true for every item; true of a missing list",
        example: ["all([1, 2], x => x > 1)", "false"],
        compile: |builder, call| quantified(builder, call, true),
    },
    Function {
        usage: "sort(list, lambda?)",
        gives: "the items in order, or in that of the lambda's values. Ties keep their order, and missing comes last",
        example: ["sort([1, 3, 2], x => -x)", "[3,2,1]"],
        compile: sort,
    },
    Function {
        usage: "flatten(list)",
        gives: "a list of lists as one list",
        example: ["flatten([[1, 2], [3]])", "[1,2,3]"],
        compile: flatten,
    },
    Function {
        usage: "range(from, before)",
        gives: "ints. One row's must fit in a worker's share of `--memory`",
        example: ["range(1, 4)", "[1,2,3]"],
        compile: range,
    },
    Function {
        usage: "split(s, separator)",
        gives: r#"a list of parts; an empty part is missing, and `""` separates characters"#,
        example: [r#"split("a,,b", ",")"#, r#"["a",null,"b"]"#],
        compile: split,
    },
    Function {
        usage: "join(list, separator)",
        gives: "one text; a missing item is empty",
        example: [r#"join([1, 2], "-")"#, r#""1-2""#],
        compile: join,
    },
];

/// Whether a function of a list or a text has a list. What is always missing counts as one, unless it is a table cell.
fn is_list(term: &Term) -> bool {
    term.shape.item().is_some()
        || term.shape.leaf().is_some_and(|leaf| leaf.kind == Kind::Unknown && leaf.style().is_none())
}

fn len(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let term = call.term(builder, 0)?;
    if !is_list(&term) {
        return text::len(builder, &term);
    }
    let (list, _) = builder.as_list(&term)?;
    let leaf = builder.result(Kind::Int, [], &[list], move |frame| {
        Ok(frame
            .get(list)
            .list()
            .offsets
            .array_windows()
            .map(|[start, end]| i64::from(end - start))
            .collect::<Vec<i64>>())
    });
    Ok(leaf.into())
}

fn reverse(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let term = call.term(builder, 0)?;
    let Shape::List(list, item) = term.shape else { return text::reverse(builder, &term) };
    let reversed = builder.compute(&[list], builder.slots.repr(list).clone(), move |frame| {
        let lists = frame.get(list).list();
        let backwards: Vec<u32> = lists.offsets.array_windows().flat_map(|&[start, end]| (start..end).rev()).collect();
        Ok(List { items: lists.items.gather(&backwards).into(), ..lists })
    });
    Ok(Shape::List(reversed, item))
}

fn contains(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let terms = call.terms(builder)?;
    if !is_list(&terms[0]) {
        return text::contains(builder, &terms);
    }
    Ok(Leaf::computed(builder.list_contains(&terms[0], &terms[1])?, Kind::Bool).into())
}

/// The list of what `build` makes of each item and of the lambda's value for it, which without a lambda is the item.
fn over_items(
    builder: &mut Builder,
    call: &Call,
    build: impl FnOnce(&mut Builder, Shape, Term) -> Result<Shape>,
) -> Result<Shape> {
    let term = call.term(builder, 0)?;
    let (list, item) = builder.as_list(&term)?;
    builder.each(list, |builder| {
        let value = if call.args.len() > 1 { call.lambda(builder, 1, &item)? } else { item.clone() };
        build(builder, item.shape, value)
    })
}

fn filter(builder: &mut Builder, call: &Call) -> Result<Shape> {
    over_items(builder, call, |builder, item, condition| {
        let flag = builder.as_bool(&condition)?;
        builder.filter(flag);
        Ok(item)
    })
}

/// All items meet a condition if there is not any that fails it.
fn quantified(builder: &mut Builder, call: &Call, is_all: bool) -> Result<Shape> {
    let negated = |builder: &mut Builder, flag| {
        Leaf::computed(if is_all { builder.unless(flag) } else { flag }, Kind::Bool).into()
    };
    let flags = over_items(builder, call, |builder, _, condition| {
        builder.as_bool(&condition).map(|flag| negated(builder, flag))
    })?;
    let found = builder.any_true(&flags);
    Ok(negated(builder, found))
}

fn sort(builder: &mut Builder, call: &Call) -> Result<Shape> {
    over_items(builder, call, |builder, item, key| {
        let key = builder.key_of(&[(key.shape, Order::default())], false)?;
        builder.sort_by("sort", key, &[]);
        Ok(item)
    })
}

fn flatten(builder: &mut Builder, call: &Call) -> Result<Shape> {
    over_items(builder, call, |builder, item, term| match item {
        Shape::List(list, inner) => Ok(builder.explode(list, &inner, false)),
        Shape::Union(members) if members.iter().any(|member| member.item().is_some()) => Err(term.mismatch("a list")),
        plain => Ok(plain),
    })
}

fn range(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let [from, before] = call.terms(builder)?;
    let (starts, ends) = (builder.as_int(&from)?, builder.as_int(&before)?);
    let item = builder.slots.add(Repr::Int);
    let list = builder.compute(&[starts, ends], Repr::List(vec![item]), move |frame| {
        let (starts, ends) = (frame.get(starts).ints(), frame.get(ends).ints());
        let ranges =
            starts.iter().zip(ends.iter()).map(|(&start, &end)| if start == MISSING_INT { 0..0 } else { start..end });
        let count = ranges.clone().fold(0usize, |count, range| count.saturating_add(range.size_hint().0));
        // Each number also has its owner, and its place in whatever is made of it.
        growth::claim(count.saturating_mul(24), "the range")?;
        let (mut offsets, mut numbers) = (vec![0], Vec::with_capacity(count));
        for range in ranges {
            numbers.extend(range);
            offsets.push(numbers.len() as u32);
        }
        Ok(List::new(offsets, Frame::new(numbers.len()).with(item, numbers)))
    });
    Ok(Shape::List(list, Box::new(Leaf::computed(item, Kind::Int).into())))
}

fn split(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let terms = call.terms::<2>(builder)?;
    let (slots, item) = (builder.as_texts(terms.each_ref())?, builder.slots.add(Repr::Text));
    let list = builder.compute(&slots, Repr::List(vec![item]), move |frame| {
        let [texts, separators] = texts_in(frame, slots);
        let (bytes, mut done) = (&separators.bytes, 0);
        // Neighbouring rows with one separator are split together, so with a constant that is all of them.
        let runs = separators.ranges.chunk_by(|left, right| left == right || left.of(bytes) == right.of(bytes));
        let lists = runs.map(|run| {
            done += run.len();
            let texts = texts.with_ranges(texts.ranges[done - run.len()..done].to_vec());
            let split = |separator: &[u8]| split::split(&texts, &Separator::Text(separator.to_vec()), item).into();
            run[0].of(bytes).map_or(Column::Missing(run.len()), split)
        });
        Ok(Column::concat(&lists.collect::<Vec<_>>().iter().collect::<Vec<_>>()))
    });
    let part = Leaf { slot: item, kind: Kind::Text, form: Form::Part, optional: true, tag: None };
    Ok(Shape::List(list, Box::new(part.into())))
}

/// A missing item keeps its place as an empty text, so that `join` undoes `split`.
fn join(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let [term, separator] = call.terms(builder)?;
    let ((list, item), separators) = (builder.as_list(&term)?, builder.as_text(&separator)?);
    let slots =
        builder.each(list, |builder| Ok(Leaf::computed(builder.as_spelling(&item)?, Kind::Text).into()))?.all_slots();
    let (list, item) = (slots[0], slots[1]);
    let leaf = builder.result(Kind::Text, [&term], &[list, item, separators], move |frame| {
        let lists = frame.get(list).list();
        let items = lists.items.get(item).texts();
        written(&texts_in(frame, [separators]), |row, [separator], out| {
            for (position, range) in items.ranges[lists.range(row)].iter().enumerate() {
                out.extend_from_slice(if position > 0 { separator } else { &[] });
                range.append_to(&items.bytes, out);
            }
            Ok(!lists.range(row).is_empty())
        })
    });
    Ok(leaf.into())
}
