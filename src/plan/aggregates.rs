//! Aggregates. Each is defined once, and serves over groups, over windows and over the items of a list.

use std::cell::RefCell;

use super::Reliance;
use super::builder::Builder;
use super::coerce::Term;
use super::functions::{Call, Function as Entry};
use super::scope::{Aggregation, Scope};
use crate::data::{Column, Form, Frame, Kind, Layout, Leaf, NO_ROW, Repr, Shape, Slot, TextsBuilder};
use crate::error::{Error, Result};
use crate::expr::Faults;
use crate::expr::aggregate::{self, Function, Rank};
use crate::lang::ast::ExprKind;
use crate::sort::key::Order;

pub(super) const FUNCTIONS: &[Entry] = &[
    Entry {
        usage: "count(x?)",
        gives: "the number of rows, or of values",
        example: ["count([1, missing])", "1"],
        compile: |builder, call| builder.aggregate(call, count),
    },
    Entry {
        usage: "count_missing(x)",
        gives: "the number of missing values",
        example: ["count_missing([1, missing])", "1"],
        compile: |builder, call| builder.aggregate(call, count_missing),
    },
    Entry {
        usage: "count_distinct(x)",
        gives: "the number of different values",
        example: ["count_distinct([1, 1, 2])", "2"],
        compile: |builder, call| builder.aggregate(call, count_distinct),
    },
    Entry {
        usage: "sum(x)",
        gives: "the sum, which of ints is an int",
        example: ["sum([1, 2])", "3"],
        compile: |builder, call| builder.aggregate(call, sum),
    },
    Entry {
        usage: "mean(x)",
        gives: "the mean",
        example: ["mean([1, 2])", "1.5"],
        compile: |builder, call| builder.aggregate(call, mean),
    },
    Entry {
        usage: "min(x)",
        gives: "the first in sort order, as it was spelled",
        example: ["min([1e-350, 1e-400])", "1e-400"],
        compile: |builder, call| builder.aggregate(call, min),
    },
    Entry {
        usage: "max(x)",
        gives: "the last in sort order, as it was spelled",
        example: ["max([2, 10])", "10"],
        compile: |builder, call| builder.aggregate(call, max),
    },
    Entry {
        usage: "median(x)",
        gives: "the middle value, or the mean of the two",
        example: ["median([1, 2, 9])", "2"],
        compile: |builder, call| builder.aggregate(call, median),
    },
    Entry {
        usage: "quantile(x, q)",
        gives: "the quantile for a constant `q` from 0 to 1, interpolated as R's type 7",
        example: ["quantile([1, 2, 3], 0.25)", "1.5"],
        compile: |builder, call| builder.aggregate(call, quantile),
    },
    Entry {
        usage: "variance(x)",
        gives: "the sample variance",
        example: ["variance([1, 3])", "2"],
        compile: |builder, call| builder.aggregate(call, variance),
    },
    Entry {
        usage: "stdev(x)",
        gives: "the sample standard deviation",
        example: ["stdev([1, 3, 5])", "2"],
        compile: |builder, call| builder.aggregate(call, stdev),
    },
    Entry {
        usage: "pstdev(x)",
        gives: "the population standard deviation",
        example: ["pstdev([1, 3])", "1"],
        compile: |builder, call| builder.aggregate(call, pstdev),
    },
    Entry {
        usage: "first(x)",
        gives: "the first in input order",
        example: ["first([missing, 2])", "2"],
        compile: |builder, call| builder.aggregate(call, first),
    },
    Entry {
        usage: "last(x)",
        gives: "the last in input order",
        example: ["last([1, 2])", "2"],
        compile: |builder, call| builder.aggregate(call, last),
    },
    Entry {
        usage: "list(x)",
        gives: "the values as a list",
        example: ["list([1, missing, 1])", "[1,1]"],
        compile: |builder, call| builder.aggregate(call, list),
    },
    Entry {
        usage: "unique(x)",
        gives: "the first of each value, as a list",
        example: ["unique([3, 1, 3])", "[3,1]"],
        compile: |builder, call| builder.aggregate(call, unique),
    },
    Entry {
        usage: "stats(x)",
        gives: "`{count, count_missing, count_distinct, min, max, mean, stdev, median}`",
        example: ["stats([1, 3]).median", "2"],
        compile: |builder, call| builder.aggregate(call, stats),
    },
];

/// The aggregates that an `aggregate` or a `pivot` has met so far.
pub(super) struct Reduction {
    /// The scope of their arguments.
    pub rows: Scope,
    pub calls: RefCell<Vec<(Function, Slot)>>,
}

/// What an aggregate accumulates, and how its value is made from the results.
pub(super) struct Prepared {
    pub calls: Vec<(Function, Slot)>,
    pub finish: Box<Finish>,
}

type Finish = dyn FnOnce(&mut Builder) -> Result<Shape>;

/// Emits what is computed from each value. There is no term in `count()`.
type Prepare = fn(&mut Builder, &Call, &Term) -> Result<Prepared>;

fn native(builder: &mut Builder, function: Function, kind: Kind, optional: bool) -> Result<Prepared> {
    let leaf = Leaf { optional, ..Leaf::computed(builder.slots.add(Repr::native(&kind)), kind) };
    Ok(Prepared { calls: vec![(function, leaf.slot)], finish: Box::new(|_| Ok(leaf.into())) })
}

fn count(builder: &mut Builder, call: &Call, term: &Term) -> Result<Prepared> {
    let flag = (!call.args.is_empty()).then(|| builder.presence(&term.shape));
    native(builder, Function::Count(flag), Kind::Int, false)
}

fn count_missing(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    let is_present = builder.presence(&term.shape);
    let is_missing = builder.unless(is_present);
    native(builder, Function::Count(Some(is_missing)), Kind::Int, false)
}

fn count_distinct(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    let key = builder.key_unless_missing(&term.shape, Order::ANY)?;
    native(builder, Function::CountDistinct(key), Kind::Int, false)
}

fn sum(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    let Leaf { slot, kind, .. } = builder.as_number(term)?;
    let function = if kind == Kind::Int { Function::SumInts(slot, term.label.clone()) } else { Function::Sum(slot) };
    native(builder, function, kind, true)
}

fn of_floats(builder: &mut Builder, term: &Term, function: impl FnOnce(Slot) -> Function) -> Result<Prepared> {
    let floats = builder.as_float(term)?;
    native(builder, function(floats), Kind::Float, true)
}

fn mean(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    of_floats(builder, term, Function::Mean)
}

fn median(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    of_floats(builder, term, |floats| Function::Quantile(floats, 0.5))
}

fn quantile(builder: &mut Builder, call: &Call, term: &Term) -> Result<Prepared> {
    let share = builder.constant_text(&call.args[1])?.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    let share = share.ok_or_else(|| Error::meta("a quantile is a number from 0 to 1").at(call.args[1].span))?;
    of_floats(builder, term, |floats| Function::Quantile(floats, share))
}

fn spread(builder: &mut Builder, term: &Term, is_sample: bool, is_root: bool) -> Result<Prepared> {
    let Leaf { slot: numbers, kind, .. } = builder.as_number(term)?;
    native(builder, Function::Spread { numbers, are_ints: kind == Kind::Int, is_sample, is_root }, Kind::Float, true)
}

fn variance(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    spread(builder, term, true, false)
}

fn stdev(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    spread(builder, term, true, true)
}

fn pstdev(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    spread(builder, term, false, true)
}

/// One of the values, as it was spelled.
pub(super) fn pick(builder: &mut Builder, shape: &Shape, rank: Rank) -> Prepared {
    let (value, output, shape) = (builder.packed(shape), builder.slots.add(Repr::Text), shape.clone());
    let finish = Box::new(move |builder: &mut Builder| Ok(builder.unpacked(output, &shape)));
    Prepared { calls: vec![(Function::Pick { value, rank }, output)], finish }
}

fn first(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    let values = builder.without_markers(&term.shape);
    Ok(pick(builder, &values, Rank::First))
}

fn last(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    let values = builder.without_markers(&term.shape);
    Ok(pick(builder, &values, Rank::Last))
}

fn min(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    extreme(builder, term, false)
}

fn max(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    extreme(builder, term, true)
}

fn extreme(builder: &mut Builder, term: &Term, is_max: bool) -> Result<Prepared> {
    let rank = match &term.shape {
        Shape::Leaf(leaf) if leaf.form == Form::Native && leaf.kind == Kind::Int => {
            Rank::Int { ints: leaf.slot, is_max }
        }
        Shape::Leaf(leaf) if leaf.kind.is_number() || leaf.kind == Kind::Unknown => {
            builder.rely_on(leaf, Reliance::Parsed);
            let floats = builder.floats_of(leaf, term, Faults::Stop, false);
            Rank::Float { floats, is_spelled: leaf.form != Form::Native, is_max }
        }
        _ => Rank::Key { keys: builder.extreme_key(term)?, is_max },
    };
    Ok(pick(builder, &term.shape, rank))
}

fn collected(builder: &mut Builder, term: &Term, key: Option<Slot>) -> Result<Prepared> {
    let shape = builder.without_markers(&term.shape);
    let (value, item) = (builder.packed(&shape), builder.slots.add(Repr::Text));
    let output = builder.slots.add(Repr::List(vec![item]));
    let finish =
        Box::new(move |builder: &mut Builder| builder.each(output, |builder| Ok(builder.unpacked(item, &shape))));
    Ok(Prepared { calls: vec![(Function::List { value, key, item }, output)], finish })
}

fn list(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    collected(builder, term, None)
}

fn unique(builder: &mut Builder, _: &Call, term: &Term) -> Result<Prepared> {
    let key = builder.key_unless_missing(&term.shape, Order::ANY)?;
    collected(builder, term, Some(key))
}

fn stats(builder: &mut Builder, call: &Call, term: &Term) -> Result<Prepared> {
    let parts: [(&str, Prepare); 8] = [
        ("count", count),
        ("count_missing", count_missing),
        ("count_distinct", count_distinct),
        ("min", min),
        ("max", max),
        ("mean", mean),
        ("stdev", stdev),
        ("median", median),
    ];
    let (mut calls, mut finishes) = (Vec::new(), Vec::new());
    for (name, prepare) in parts {
        let prepared = prepare(builder, call, term)?;
        calls.extend(prepared.calls);
        finishes.push((name, prepared.finish));
    }
    let finish = move |builder: &mut Builder| {
        let fields = finishes.into_iter().map(|(name, finish)| Ok((name.to_owned(), finish(builder)?)));
        Ok(Shape::Entity(fields.collect::<Result<_>>()?))
    };
    Ok(Prepared { calls, finish: Box::new(finish) })
}

impl Builder<'_> {
    fn aggregate(&mut self, call: &Call, prepare: Prepare) -> Result<Shape> {
        let subject = |builder: &mut Self, scope: &Scope| match call.args.first() {
            Some(expr) => builder.term(expr, scope),
            None => Ok(Term::new(Shape::Entity(Vec::new()), "the rows", call.span)),
        };
        let prepare_in = |builder: &mut Self, scope: &Scope| {
            let term = subject(builder, scope)?;
            prepare(builder, call, &term)
        };
        if let Aggregation::Reduce(reduction) = &call.scope.aggregation {
            let rows = reduction.scope_for(call.scope);
            return match self.at_depth(rows.row.depth, |builder| prepare_in(builder, &rows)) {
                Ok(prepared) => {
                    reduction.calls.borrow_mut().extend(prepared.calls);
                    let depth = rows.row.depth + 1;
                    let shape = self.at_depth(depth, |builder| (prepared.finish)(builder))?;
                    Ok(self.bring_in(&shape, depth))
                }
                // As in `max([sum(a), sum(b)])`, the argument may be a list made from aggregates.
                Err(error) => match subject(self, call.scope) {
                    Ok(list) if list.shape.item().is_some() => self.aggregate_list(&list, call, prepare),
                    _ => Err(error),
                },
            };
        }
        // A list of an enclosing entity is summed once there, and not once for each item here.
        if let Some(ExprKind::Path { up, path }) = call.args.first().map(|expr| &expr.kind)
            && let (list, depth) = call.scope.resolve(*up, path)?
            && list.shape.item().is_some()
        {
            let shape = self.at_depth(depth, |builder| builder.aggregate_list(&list, call, prepare))?;
            return Ok(self.bring_in(&shape, depth));
        }
        let term = subject(self, call.scope)?;
        let is_absent_list =
            term.kind() == Some(&Kind::Unknown) && matches!(call.scope.aggregation, Aggregation::Refused);
        if term.shape.item().is_some() || is_absent_list {
            return self.aggregate_list(&term, call, prepare);
        }
        self.in_window(call, |builder, partition| {
            let prepared = prepare_in(builder, call.scope)?;
            builder.window(partition, prepared.calls)?;
            (prepared.finish)(builder)
        })
    }

    fn aggregate_list(&mut self, list: &Term, call: &Call, prepare: Prepare) -> Result<Shape> {
        let ((list, item), mut prepared) = (self.as_list(list)?, None);
        let inputs = self.each(list, |builder| {
            let calls = &prepared.insert(prepare(builder, call, &item)?).calls;
            let inputs = calls.iter().flat_map(|(function, _)| function.inputs());
            Ok(Shape::Entity(inputs.map(|slot| (String::new(), Leaf::computed(slot, Kind::Text).into())).collect()))
        })?;
        let (Some(Prepared { calls, finish }), list) = (prepared, inputs.slots()[0]) else { return Ok(inputs) };
        for (function, output) in calls {
            self.compute_many(&[function.inputs(), vec![list]].concat(), &[output], move |frame| {
                let list = frame.get(list).list();
                Ok(vec![aggregate::over(&function, &list.items, &list.owners(), list.len())?])
            });
        }
        finish(self)
    }

    /// The key by which `min` and `max` go, missing where the value is. A marker among parts is passed over.
    pub fn extreme_key(&mut self, term: &Term) -> Result<Slot> {
        let Some(leaf) = term.keyed_part().or(term.shape.leaf()).filter(|leaf| leaf.form == Form::Part) else {
            return self.key_unless_missing(&term.shape, Order::default());
        };
        let slot = leaf.slot;
        let slot = self.compute(&[slot], Repr::Text, move |frame| {
            Ok(frame.get(slot).texts().without(&crate::data::number::MARKERS))
        });
        self.key_unless_missing(&Leaf { slot, ..leaf.clone() }.into(), Order::default())
    }

    /// The same values, with a table cell that is a missing marker taken out.
    pub fn without_markers(&mut self, shape: &Shape) -> Shape {
        if shape.leaf().is_some_and(|leaf| leaf.style().is_none()) {
            return shape.clone();
        }
        let is_present = self.presence(shape);
        let is_missing = self.unless(is_present);
        self.clear_where(shape, is_missing)
    }

    fn whole_layout(&self, shape: &Shape) -> Layout {
        Layout::new(&shape.slots(), &shape.all_slots().into_iter().collect(), &self.slots)
    }

    /// Each value as one text, which is missing where all its columns are.
    pub fn packed(&mut self, shape: &Shape) -> Slot {
        if let Some(leaf) = shape.leaf().filter(|leaf| leaf.form != Form::Native) {
            return leaf.slot;
        }
        let (layout, slots) = (self.whole_layout(shape), shape.slots());
        self.compute(&shape.all_slots(), Repr::Text, move |frame| {
            let (packer, mut packed) =
                (layout.packer(frame), TextsBuilder::with_capacity(frame.len(), 16 * frame.len()));
            let presences: Vec<Vec<u8>> = slots.iter().map(|&slot| frame.get(slot).presence()).collect();
            for row in 0..frame.len() {
                packer.pack(row, &mut packed.bytes);
                if presences.iter().any(|presence| presence[row] == 1) { packed.end() } else { packed.end_missing() }
            }
            Ok(packed.finish())
        })
    }

    /// Values of `shape` from the texts that [`Builder::packed`] made.
    pub fn unpacked(&mut self, packed: Slot, shape: &Shape) -> Shape {
        if let Some(leaf) = shape.leaf().filter(|leaf| leaf.form != Form::Native) {
            return Leaf { slot: packed, optional: true, ..leaf.clone() }.into();
        }
        let (layout, slots) = (self.whole_layout(shape), shape.slots());
        let mut unpacked = shape.map_slots(&mut |slot| self.slots.add_like(slot));
        self.compute_many(&[packed], &unpacked.slots(), move |frame| {
            let (texts, mut present) = (frame.get(packed).texts(), Vec::new());
            let row = |range: &crate::data::Range| {
                present.extend((!range.is_missing()).then_some(*range));
                if range.is_missing() { NO_ROW } else { present.len() as u32 - 1 }
            };
            let rows: Vec<u32> = texts.ranges.iter().map(row).collect();
            let values: Frame = layout.unpack(&texts.bytes, present);
            Ok(slots.iter().map(|&slot| values.get(slot).gather(&rows)).collect::<Vec<Column>>())
        });
        unpacked.set_optional(true);
        unpacked
    }
}

impl Reduction {
    /// The rows' scope, with the variables of `outer`.
    fn scope_for(&self, outer: &Scope) -> Scope {
        Scope { variables: outer.variables.clone(), ..self.rows.clone() }
    }
}
