//! Values that a row gets from the other rows with its key.

use std::cell::OnceCell;
use std::rc::Rc;

use super::builder::Builder;
use super::functions::{Call, Function as Entry};
use super::keys::Key;
use super::op::{Aggregate, Grouping, Op, Scan};
use super::scope::{Aggregation, Rows, Scope};
use crate::data::{Kind, Leaf, Repr, Shape, Slot};
use crate::error::{Error, Result};
use crate::expr::aggregate::Function;
use crate::expr::running::{self, Running};
use crate::lang::ast;
use crate::sort::key::Order;

pub(super) const FUNCTIONS: &[Entry] = &[
    Entry {
        usage: "previous(x)",
        gives: "`x` of the row before; missing in the first row",
        example: ["previous(x)", "[null,3,1]"],
        compile: |builder, call| neighbour(builder, call, false),
    },
    Entry {
        usage: "next(x)",
        gives: "`x` of the row after; missing in the last row",
        example: ["next(x)", "[1,2,null]"],
        compile: |builder, call| neighbour(builder, call, true),
    },
    Entry {
        usage: "running_sum(x)",
        gives: "the sum of the rows up to this one",
        example: ["running_sum(x)", "[3,4,6]"],
        compile: running_sum,
    },
    Entry {
        usage: "running_min(x)",
        gives: "the least value up to this row",
        example: ["running_min(x)", "[3,1,1]"],
        compile: |builder, call| running_extreme(builder, call, false),
    },
    Entry {
        usage: "running_max(x)",
        gives: "the greatest value up to this row",
        example: ["running_max(x)", "[3,3,3]"],
        compile: |builder, call| running_extreme(builder, call, true),
    },
    Entry {
        usage: "rank(x)",
        gives: "the position of `x` in ascending order, from 1; ties share the lowest",
        example: ["rank(x)", "[3,1,2]"],
        compile: rank,
    },
];

/// The rows of one block, split by keys.
pub(super) struct Partition {
    step: &'static str,
    depth: usize,
    keys: Vec<Key>,
    /// The step has keys, but they are not of this block.
    is_out_of_reach: bool,
    grouping: OnceCell<Grouping>,
    row_id: OnceCell<Slot>,
}

fn neighbour(builder: &mut Builder, call: &Call, is_next: bool) -> Result<Shape> {
    builder.in_window(call, |builder, partition| {
        let shape = call.term(builder, 0)?.shape;
        let value = builder.packed(&shape);
        let backwards = is_next.then(|| {
            let row_id = Leaf::computed(builder.partition_row_id(partition), Kind::Int);
            (row_id.into(), Order { is_descending: true, ..Order::default() })
        });
        let output = builder.scan_partition(partition, backwards, &[value], Repr::Text, running::previous(value))?;
        Ok(builder.unpacked(output, &shape))
    })
}

fn running_sum(builder: &mut Builder, call: &Call) -> Result<Shape> {
    builder.in_window(call, |builder, partition| {
        let term = call.term(builder, 0)?;
        let number = builder.as_number(&term)?;
        let (slot, is_int) = (number.slot, number.kind == Kind::Int);
        let kernel = if is_int { running::sum_of_ints(slot) } else { running::sum_of_floats(slot) };
        let slot = builder.scan_partition(partition, None, &[slot], Repr::native(&number.kind), kernel)?;
        Ok(Leaf { slot, ..number }.into())
    })
}

fn running_extreme(builder: &mut Builder, call: &Call, is_max: bool) -> Result<Shape> {
    builder.in_window(call, |builder, partition| {
        let term = call.term(builder, 0)?;
        let (key, value) = (builder.extreme_key(&term)?, builder.packed(&term.shape));
        let output =
            builder.scan_partition(partition, None, &[key, value], Repr::Text, running::extreme(key, value, is_max))?;
        Ok(builder.unpacked(output, &term.shape))
    })
}

fn rank(builder: &mut Builder, call: &Call) -> Result<Shape> {
    builder.in_window(call, |builder, partition| {
        let shape = call.term(builder, 0)?.shape;
        let key = builder.key_unless_missing(&shape, Order::default())?;
        let slot = builder.scan_partition(
            partition,
            Some((shape, Order::default())),
            &[key],
            Repr::Int,
            running::rank(key),
        )?;
        Ok(Leaf { optional: true, ..Leaf::computed(slot, Kind::Int) }.into())
    })
}

impl Builder<'_> {
    pub fn partition(&self, step: &'static str, keys: Vec<Key>) -> Partition {
        Partition {
            step,
            depth: self.depth(),
            keys,
            is_out_of_reach: false,
            grouping: OnceCell::new(),
            row_id: OnceCell::new(),
        }
    }

    /// The scope of a step in which an aggregate of a plain value ranges over the rows with the same keys.
    pub fn window_scope(&mut self, step: &'static str, rows: &Rows, by: Option<&ast::Keys>) -> Result<Scope> {
        let scope = self.scope(rows);
        let keys = self.keys(by, &scope)?;
        Ok(Scope { aggregation: Aggregation::Window(Rc::new(self.partition(step, keys))), ..scope })
    }

    /// Inside a list, such an aggregate ranges over its items.
    pub fn list_partition(&self, outer: &Partition) -> Aggregation {
        let is_out_of_reach = outer.is_out_of_reach || !outer.keys.is_empty();
        Aggregation::Window(Rc::new(Partition { is_out_of_reach, ..self.partition(outer.step, Vec::new()) }))
    }

    /// Runs `build` in the block of the call's partition, and brings its result back.
    pub fn in_window(
        &mut self,
        call: &Call,
        build: impl FnOnce(&mut Self, &Partition) -> Result<Shape>,
    ) -> Result<Shape> {
        let Aggregation::Window(partition) = &call.scope.aggregation else {
            let error =
                Error::meta(format!("`{}` of a plain value ranges over many rows, which it cannot do here", call.name));
            return Err(error.hint("compute it with `set` or `aggregate` in a step of its own"));
        };
        if partition.is_out_of_reach {
            let error =
                Error::meta(format!("`{}` is inside a list here, but the keys after `by` are outside it", call.name));
            return Err(error.hint("`explode` the list first, or put the step inside `within`"));
        }
        let shape = self.at_depth(partition.depth, |builder| build(builder, partition))?;
        Ok(self.bring_in(&shape, partition.depth))
    }

    fn partition_grouping(&mut self, partition: &Partition) -> Result<Grouping> {
        if let Some(grouping) = partition.grouping.get() {
            return Ok(grouping.clone());
        }
        let grouping = self.grouping(partition.step, &partition.keys, Order::ANY)?;
        Ok(partition.grouping.get_or_init(|| grouping).clone())
    }

    fn partition_row_id(&mut self, partition: &Partition) -> Slot {
        *partition.row_id.get_or_init(|| self.row_id())
    }

    pub fn window(&mut self, partition: &Partition, calls: Vec<(Function, Slot)>) -> Result<()> {
        let mut grouping = self.partition_grouping(partition)?;
        grouping.firsts = Some(vec![grouping.keyed.key]);
        self.emit(Op::Window(Aggregate { grouping, calls, cells: None }));
        Ok(())
    }

    /// Emits a column whose values depend on the rows before with the same `key`.
    pub fn scan(&mut self, key: Option<Slot>, inputs: &[Slot], repr: Repr, kernel: Running) -> Slot {
        let output = self.slots.add(repr);
        self.emit(Op::Scan(Scan { key, inputs: inputs.to_vec(), output, kernel, span: self.span }));
        output
    }

    /// Runs `build` on the rows sorted by the partition's keys and then by `order`, and puts them back after.
    /// It is given the key, if there is one.
    pub fn in_partition_order<T>(
        &mut self,
        partition: &Partition,
        order: Option<(Shape, Order)>,
        build: impl FnOnce(&mut Self, Option<Slot>) -> T,
    ) -> Result<T> {
        if partition.keys.is_empty() && order.is_none() {
            return Ok(build(self, None));
        }
        let is_in_order = order.is_none() && self.is_sorted_by(partition.keys.iter());
        let row_id = (!is_in_order).then(|| self.partition_row_id(partition));
        let grouping = self.partition_grouping(partition)?;
        let keys = partition.keys.iter().map(|key| (key.term.shape.clone(), Order::ANY));
        let sort_key = if order.is_some() {
            self.key_of(&keys.chain(order).collect::<Vec<_>>(), false)?
        } else {
            grouping.keyed.key
        };
        if !is_in_order {
            self.sort_by(partition.step, sort_key, &partition.keys);
        }
        // Making the key again costs less than carrying it through the sort.
        let key = self.key_of_keys(&partition.keys, Order::ANY)?;
        for (name, slot) in grouping.spellings {
            let check = self.scan(Some(key), &[slot], Repr::Bool, running::one_spelling(slot, name));
            self.check(&[check], |_| Ok(()));
        }
        let built = build(self, Some(key));
        row_id.map_or(Ok(()), |row_id| self.restore(partition.step, row_id, &partition.keys))?;
        Ok(built)
    }

    fn scan_partition(
        &mut self,
        partition: &Partition,
        order: Option<(Shape, Order)>,
        inputs: &[Slot],
        repr: Repr,
        kernel: Running,
    ) -> Result<Slot> {
        self.in_partition_order(partition, order, |builder, key| builder.scan(key, inputs, repr, kernel))
    }
}
