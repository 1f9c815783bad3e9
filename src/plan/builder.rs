//! The state of the meta phase, and the blocks of operations that it writes.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::op::{Compute, Op, Start, Store, Stream};
use super::script::Definitions;
use super::{Host, Reliance, Reliances, Settings, Tally};
use crate::data::{Column, Frame, Leaf, Repr, Shape, Slot, Slots};
use crate::error::{Result, Span};
use crate::expr::Faults;

/// A shape whose slots are in the frame of the block at `depth`.
#[derive(Clone)]
pub(super) struct Value {
    pub shape: Rc<Shape>,
    pub depth: usize,
}

/// The operations on one frame: a stream's rows, or the items of the lists in the block before.
#[derive(Clone, Default)]
pub(super) struct Block {
    pub ops: Vec<Op>,
    /// The list whose items these are. `None` in a later block means that it will follow the block before it, on the
    /// same level, as what is computed from aggregates follows what they are computed from.
    pub list: Option<Slot>,
    /// The leaves by which `assert sorted` has checked the rows to be in the usual order.
    pub sorted: Vec<Leaf>,
    /// Conversions already made since the rows last changed.
    converted: HashMap<(Slot, &'static str), Slot>,
}

pub(super) struct Builder<'a> {
    pub settings: &'a Settings,
    pub host: &'a dyn Host,
    pub definitions: Definitions,
    pub slots: Slots,
    pub start: Start,
    /// Never empty. Operations go to the last.
    pub blocks: Vec<Block>,
    pub stores: Vec<Store>,
    /// Streams that end in a write.
    pub outputs: Vec<Stream>,
    pub reliances: Reliances,
    pub tallies: Vec<Tally>,
    /// The `_id`s that `label` has made.
    pub numbered: Vec<Slot>,
    /// What is being checked. Operations take it as their place.
    pub span: Span,
    /// The outermost step that is being checked, for `--explain`.
    pub step: Span,
    /// What a kernel made now does with a value that it cannot take.
    pub faults: Faults,
    /// How many expressions have been checked, and how deep the present one is. Functions can multiply both.
    pub terms: usize,
    pub term_depth: usize,
    /// A step's result for the rows read so far would change if a JSON input had another key.
    pub needs_all_keys: bool,
    /// The plan will not run. It is made to see whether keys that the inputs have not shown yet would be read.
    pub has_unseen_keys: bool,
}

impl<'a> Builder<'a> {
    pub fn new(settings: &'a Settings, host: &'a dyn Host) -> Self {
        Builder {
            settings,
            host,
            definitions: Definitions::default(),
            slots: Slots::default(),
            start: Start::Unit,
            blocks: vec![Block::default()],
            stores: Vec::new(),
            outputs: Vec::new(),
            reliances: Reliances::default(),
            tallies: Vec::new(),
            numbered: Vec::new(),
            span: Span::default(),
            step: Span::default(),
            faults: Faults::Stop,
            terms: 0,
            term_depth: 0,
            needs_all_keys: false,
            has_unseen_keys: false,
        }
    }

    pub fn depth(&self) -> usize {
        self.blocks.len() - 1
    }

    pub fn block(&mut self) -> &mut Block {
        let depth = self.depth();
        &mut self.blocks[depth]
    }

    pub fn emit(&mut self, op: Op) {
        let block = self.block();
        if op.is_wide() {
            block.converted.clear();
        }
        if !op.keeps_order() {
            block.sorted.clear();
        }
        block.ops.push(op);
    }

    /// Columns computed from `inputs`, which must name every slot that `kernel` reads, those in lists too.
    /// No value may depend on its row's place in the batch, since a pass can end between two kernels.
    pub fn compute_many(
        &mut self,
        inputs: &[Slot],
        outputs: &[Slot],
        kernel: impl Fn(&Frame) -> Result<Vec<Column>> + Send + Sync + 'static,
    ) {
        let (inputs, outputs, kernel) = (inputs.to_vec(), outputs.to_vec(), Arc::new(kernel));
        self.emit(Op::Compute(Compute { inputs, outputs, kernel, is_check: false, span: self.span, step: self.step }));
    }

    /// One column in a new slot; see [`Builder::compute_many`].
    pub fn compute<C: Into<Column>>(
        &mut self,
        inputs: &[Slot],
        repr: Repr,
        kernel: impl Fn(&Frame) -> Result<C> + Send + Sync + 'static,
    ) -> Slot {
        let output = self.slots.add(repr);
        self.compute_many(inputs, &[output], move |frame| Ok(vec![kernel(frame)?.into()]));
        output
    }

    /// Runs `kernel` for its errors, whatever later steps keep.
    pub fn check(&mut self, inputs: &[Slot], kernel: impl Fn(&Frame) -> Result<()> + Send + Sync + 'static) {
        let kernel = Arc::new(move |frame: &Frame| kernel(frame).map(|()| Vec::new()));
        let compute = Compute {
            inputs: inputs.to_vec(),
            outputs: Vec::new(),
            kernel,
            is_check: true,
            span: self.span,
            step: self.step,
        };
        self.emit(Op::Compute(compute));
    }

    /// Has `shape` computed, and its errors found, even if no later step reads it.
    pub fn insist_on(&mut self, shape: &Shape) {
        self.check(&shape.all_slots(), |_| Ok(()));
    }

    /// Puts the column of `from` in `to` as well.
    pub fn alias(&mut self, from: Slot, to: Slot) {
        self.compute_many(&[from], &[to], move |frame| Ok(vec![frame.get(from).clone()]));
    }

    /// The conversion of `slot` called `name`, made by `make` unless this block has it already.
    pub fn converted(&mut self, slot: Slot, name: &'static str, make: impl FnOnce(&mut Self) -> Slot) -> Slot {
        if self.faults != Faults::Stop {
            return make(self);
        }
        if let Some(&known) = self.block().converted.get(&(slot, name)) {
            return known;
        }
        let made = make(self);
        self.block().converted.insert((slot, name), made);
        made
    }

    /// A shape of the current block, for use here or in a block inside it.
    pub fn value(&self, shape: Shape) -> Value {
        Value { shape: Rc::new(shape), depth: self.depth() }
    }

    /// `shape`, whose slots are in the block at `depth`, brought into the current block.
    pub fn bring_in(&mut self, shape: &Shape, depth: usize) -> Shape {
        debug_assert!(depth <= self.depth());
        let mut shape = shape.clone();
        for level in depth + 1..self.blocks.len() {
            let is_replaced = self.blocks.get(level + 1).is_some_and(|next| next.list.is_none());
            if is_replaced {
                continue;
            }
            shape = shape.map_slots(&mut |from| {
                let to = self.slots.add_like(from);
                self.blocks[level].ops.push(Op::Capture { from, to });
                to
            });
        }
        shape
    }

    pub fn local(&mut self, value: &Value) -> Shape {
        self.bring_in(&value.shape, value.depth)
    }

    /// Runs `build` in a new block, and gives its operations instead of emitting them.
    pub fn in_block<T>(
        &mut self,
        list: Option<Slot>,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Vec<Op>, T)> {
        self.blocks.push(Block { list, ..Block::default() });
        let built = build(self);
        let block = self.blocks.pop().unwrap_or_default();
        Ok((block.ops, built?))
    }

    /// Runs `build` on the enclosing block at `depth`.
    pub fn at_depth<T>(&mut self, depth: usize, build: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.blocks.split_off(depth + 1);
        let built = build(self);
        self.blocks.extend(inner);
        built
    }

    /// Runs `build` on a stream of its own.
    pub fn in_stream<T>(&mut self, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Stream, T)> {
        let mut stream = Stream::default();
        self.on_stream(&mut stream, build).map(|built| (stream, built))
    }

    /// Runs `build` at the end of `stream`.
    pub fn on_stream<T>(&mut self, stream: &mut Stream, build: impl FnOnce(&mut Self) -> T) -> T {
        let block = Block { ops: std::mem::take(&mut stream.ops), ..Block::default() };
        let blocks = std::mem::replace(&mut self.blocks, vec![block]);
        std::mem::swap(&mut self.start, &mut stream.start);
        let built = build(self);
        std::mem::swap(&mut self.start, &mut stream.start);
        stream.ops = std::mem::replace(&mut self.blocks, blocks).swap_remove(0).ops;
        built
    }

    /// Ends the current stream in a store, and goes on from a reading of it. Gives another such reading.
    pub fn fork(&mut self) -> Stream {
        let stream = Stream { start: std::mem::take(&mut self.start), ops: std::mem::take(&mut self.blocks[0]).ops };
        self.start = Start::Stored(self.stores.len());
        self.stores.push(Store { stream, ..Store::default() });
        Stream { start: self.start.clone(), ops: Vec::new() }
    }

    /// Runs `build` with `span` as the place of its operations and its errors.
    pub fn at<T>(&mut self, span: Span, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.span, span);
        let built = build(self).map_err(|error| error.at(span));
        self.span = outer;
        built
    }

    /// Records that the plan would be another if `leaf`'s inferred type were.
    pub fn rely_on(&mut self, leaf: &Leaf, reliance: Reliance) {
        if let Some(style) = leaf.style().filter(|_| !leaf.kind.is_text()) {
            style.inferred_from.iter().for_each(|&origin| self.reliances.add(origin, reliance));
        }
    }

    /// A counter for kernels. When the run ends, `note` is given the count and may say something about it.
    pub fn tally(&mut self, note: impl Fn(u64) -> Option<String> + Send + Sync + 'static) -> Arc<AtomicU64> {
        let count = Arc::<AtomicU64>::default();
        self.tallies.push(Tally { count: Arc::clone(&count), note: Arc::new(note) });
        count
    }
}
