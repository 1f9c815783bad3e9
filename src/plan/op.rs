//! The checked plan: streams of operations on slots.
//!
//! The same operations run on a stream of batches and, under [`Op::Each`], on the items of a batch's lists. There each
//! item's origin is its row, and a wide operation takes that as its leading key.

use std::path::PathBuf;
use std::sync::Arc;

use crate::data::{Column, Frame, Layout, Slot, SlotSet};
use crate::error::{Result, Span};
use crate::expr::aggregate::Function;
use crate::expr::running::Running;
use crate::format::{Binding, Encoder, Format, Loading};
use crate::io::Compression;
use crate::lang::ast::JoinKind;

/// Pairs of the slot that a column is in and the slot that it goes to.
pub(crate) type Moves = Vec<(Slot, Slot)>;

#[derive(Clone, Default)]
pub(crate) struct Stream {
    pub start: Start,
    pub ops: Vec<Op>,
}

#[derive(Clone, Default)]
pub(crate) enum Start {
    /// One row with no columns.
    #[default]
    Unit,
    Scan {
        input: usize,
        binding: Box<Binding>,
        live: SlotSet,
    },
    /// The rows of one of the plan's stores.
    Stored(usize),
}

/// A stream that is run once and read several times.
#[derive(Clone, Default)]
pub(crate) struct Store {
    pub stream: Stream,
    pub layout: Layout,
}

/// Every `keep` and `Layout` is filled in by the optimiser.
#[derive(Clone)]
pub(crate) enum Op {
    Compute(Compute),
    /// Gives each item the value that its row has in the enclosing frame.
    Capture {
        from: Slot,
        to: Slot,
    },
    /// Runs `body` on the items of `list`, and makes the list `output` of what comes out.
    Each {
        list: Slot,
        body: Vec<Op>,
        output: Slot,
        keep: SlotSet,
    },
    /// Keeps the rows whose flag is true. If `is_final`, no row passes after one has failed, so reading can stop.
    Filter {
        flag: Slot,
        is_final: bool,
        keep: SlotSet,
    },
    /// One row for each item of `list`, and one for an empty list if `keeps_empty`.
    Explode {
        list: Slot,
        moves: Moves,
        keeps_empty: bool,
        keep: SlotSet,
    },
    /// Ints that rise with the row's position, with gaps.
    RowId(Slot),
    Scan(Scan),
    Thin(Thin),
    Sort(Sort),
    Group(Group),
    Aggregate(Aggregate),
    /// Gives each row the aggregates of the rows with its key.
    Window(Aggregate),
    /// Makes one row of every `width`. Each of `cells` says from which of them, and from which slot, a slot is filled.
    /// The columns in `keep` come from the first.
    Spread {
        width: usize,
        cells: Vec<(usize, Slot, Slot)>,
        keep: SlotSet,
    },
    Join(Box<Join>),
    /// Appends another stream, which has its columns in the same `slots`.
    Union {
        other: Stream,
        slots: Vec<Slot>,
        keep: SlotSet,
    },
    Write(Write),
    /// Counts, for the report, the rows that the assertion at `span` sees, and those of them whose flag is true.
    Count {
        span: Span,
        fails: Option<Slot>,
    },
}

pub(crate) type Kernel = dyn Fn(&Frame) -> Result<Vec<Column>> + Send + Sync;

/// Columns made from other columns of the same rows.
#[derive(Clone)]
pub(crate) struct Compute {
    /// Every slot that the kernel reads, at any depth.
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    pub kernel: Arc<Kernel>,
    /// Run for the errors that it finds, even if nothing reads its outputs.
    pub is_check: bool,
    /// The places of the expression and of its step.
    pub span: Span,
    pub step: Span,
}

/// A column whose values depend on the rows before, so batches take turns. It starts afresh when `key` changes.
#[derive(Clone)]
pub(crate) struct Scan {
    pub key: Option<Slot>,
    pub inputs: Vec<Slot>,
    pub output: Slot,
    pub kernel: Running,
    pub span: Span,
}

/// May drop a row that has `count` rows of its key ahead of it, by the key `order` or else as they come.
#[derive(Clone)]
pub(crate) struct Thin {
    pub key: Slot,
    pub order: Option<Slot>,
    /// At least 1.
    pub count: usize,
    pub keep: SlotSet,
}

/// What the wide operations have in common.
#[derive(Clone)]
pub(crate) struct Keyed {
    /// The step's name and its place, for messages and `--explain`.
    pub step: &'static str,
    pub span: Span,
    /// Binary keys; see [`crate::sort::key`].
    pub key: Slot,
    /// Named slots of the result by which a message can point at one of its rows.
    pub shown: Vec<(String, Slot)>,
    /// Row ids that give the input's order, where the rows do not arrive in it.
    pub position: Option<Slot>,
    /// What travels through the sorter beside the key.
    pub keep: SlotSet,
    pub layout: Layout,
}

#[derive(Clone)]
pub(crate) struct Sort {
    pub keyed: Keyed,
    /// The key is made of these row ids, and only puts the rows back in their order.
    pub restores: Option<Slot>,
    /// No more rows than this are wanted.
    pub limit: Option<u64>,
}

/// What the operations that give one row for each key, in key order, have in common.
#[derive(Clone)]
pub(crate) struct Grouping {
    pub keyed: Keyed,
    /// The columns that are taken from each group's first row, and stay in their slots. `None` is all of them.
    pub firsts: Option<Vec<Slot>>,
    /// Those of them that are read later.
    pub passed: SlotSet,
    /// Named key columns of which one group must not have two spellings.
    pub spellings: Vec<(String, Slot)>,
    /// Without keys there is one group, even of no rows.
    pub has_keys: bool,
    /// The rows come in key order.
    pub is_adjacent: bool,
}

/// Where every row of a group spells the keys alike, so that any may come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SpelledAlike {
    Nowhere,
    /// JSON has no missing markers and no leading zeros.
    InJson,
    Everywhere,
}

#[derive(Clone)]
pub(crate) struct Group {
    pub grouping: Grouping,
    /// A further key that orders each group's members.
    pub order: Option<Slot>,
    /// The list of each group's rows, which stay in the slots `members`. Of those, `items` are read later.
    pub output: Slot,
    pub members: Vec<Slot>,
    pub items: SlotSet,
    pub spelled_alike: SpelledAlike,
    /// If a group may go downstream a piece at a time, the list that it is by the time it is written.
    pub streamed: Option<Slot>,
}

#[derive(Clone)]
pub(crate) struct Aggregate {
    pub grouping: Grouping,
    pub calls: Vec<(Function, Slot)>,
    /// For a pivot, the ints that say which cell of its key a row falls in, and how many cells there are.
    /// The result then has a row for each cell.
    pub cells: Option<(Slot, usize)>,
}

#[derive(Clone)]
pub(crate) struct Join {
    pub kind: JoinKind,
    /// The left side's. A missing key matches nothing.
    pub keyed: Keyed,
    pub right: Stream,
    pub right_key: Slot,
    /// The right side's columns that may be read from here on.
    pub right_slots: Vec<Slot>,
    pub right_layout: Layout,
    /// Operations on candidate pairs, and the flag that says which of them match.
    pub condition: Option<(Vec<Op>, Slot)>,
    pub overlap: Option<Overlap>,
    /// A second match is an error.
    pub is_lookup: bool,
    /// The left comes in the order of its binary keys.
    pub is_zipped: bool,
    /// The right's unmatched rows are to be counted.
    pub is_counted: bool,
    /// The right's keys, for messages.
    pub right_shown: Vec<(String, Slot)>,
    /// The left's row ids, which give the result's order, and the right's, which order the unmatched rows after them.
    pub row_id: Slot,
    pub right_id: Option<Slot>,
    /// What the result carries while it is sorted back in order. `None` if what follows goes by `row_id` instead.
    pub restored: Option<Layout>,
    pub keep: SlotSet,
}

impl Join {
    pub fn gives_right(&self) -> bool {
        !matches!(self.kind, JoinKind::Semi | JoinKind::Anti)
    }

    /// Whether it only asks which keys the right side has.
    pub fn tests_keys(&self) -> bool {
        !self.gives_right() && self.condition.is_none()
    }

    /// Whether a left row that matches nothing is in the result.
    pub fn keeps_left(&self) -> bool {
        matches!(self.kind, JoinKind::Left | JoinKind::Full | JoinKind::Anti)
    }

    pub fn keeps_right(&self) -> bool {
        matches!(self.kind, JoinKind::Right | JoinKind::Full)
    }

    /// Whether each right row has a flag that says if it has been matched.
    pub fn flags_right(&self) -> bool {
        self.is_counted || self.keeps_right()
    }
}

/// Float bounds on each side. Only rows whose closed intervals overlap can meet the join's condition.
#[derive(Clone, Copy)]
pub(crate) struct Overlap {
    pub left: [Slot; 2],
    pub right: [Slot; 2],
}

/// Writes the rows and passes them on.
#[derive(Clone)]
pub(crate) struct Write {
    pub target: Target,
    pub compression: Compression,
    /// `None` for a database.
    pub format: Option<Format>,
    pub writer: Writer,
    /// Only the rows whose flag is true.
    pub only: Option<Slot>,
    /// For rows that one process makes and another writes.
    pub layout: Layout,
    pub span: Span,
}

#[derive(Clone)]
pub(crate) enum Writer {
    Bytes(Arc<dyn Encoder>),
    Rows(Arc<dyn Loading>),
}

impl Write {
    /// Of all rows, uncompressed, as the result.
    pub fn plain(format: Format, encoder: Arc<dyn Encoder>, span: Span) -> Write {
        let (target, writer, layout) = (Target::Result, Writer::Bytes(encoder), Layout::default());
        Write { target, compression: Compression::None, format: Some(format), writer, only: None, layout, span }
    }

    pub fn encoder(&self) -> Option<&Arc<dyn Encoder>> {
        if let Writer::Bytes(encoder) = &self.writer { Some(encoder) } else { None }
    }

    /// Every slot, at any depth, that is written.
    pub fn slots(&self) -> Vec<Slot> {
        match &self.writer {
            Writer::Bytes(encoder) => encoder.slots(),
            Writer::Rows(loading) => loading.slots(),
        }
    }
}

#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Target {
    /// Where the caller asked the result to go.
    Result,
    File(PathBuf),
    /// Each row's path is in this slot, and the rows of one path are together.
    Files(Slot),
}

impl Stream {
    /// Visits its start and its operations, and those of every stream that it joins or appends, but enters no store.
    pub fn visit<'a>(&'a self, start: &mut dyn FnMut(&'a Start), op: &mut dyn FnMut(&'a Op)) {
        start(&self.start);
        visit_ops(&self.ops, start, op);
    }
}

pub(crate) fn visit_ops<'a>(ops: &'a [Op], start: &mut dyn FnMut(&'a Start), visit: &mut dyn FnMut(&'a Op)) {
    for op in ops {
        match op {
            Op::Each { body, .. } => visit_ops(body, start, visit),
            Op::Join(join) => join.right.visit(start, visit),
            Op::Union { other, .. } => other.visit(start, visit),
            _ => {}
        }
        visit(op);
    }
}

impl Op {
    /// What the wide operations that go through the sorter have in common.
    pub fn keyed(&self) -> Option<&Keyed> {
        match self {
            Op::Sort(Sort { keyed, .. })
            | Op::Group(Group { grouping: Grouping { keyed, .. }, .. })
            | Op::Aggregate(Aggregate { grouping: Grouping { keyed, .. }, .. })
            | Op::Window(Aggregate { grouping: Grouping { keyed, .. }, .. }) => Some(keyed),
            Op::Join(join) => Some(&join.keyed),
            _ => None,
        }
    }

    /// Whether it only adds columns, each row's from that row alone.
    pub fn is_rowwise(&self) -> bool {
        matches!(self, Op::Compute(_) | Op::Capture { .. } | Op::Each { .. } | Op::Count { .. })
    }

    /// Whether a pass ends here.
    pub fn is_wide(&self) -> bool {
        matches!(self, Op::Sort(_) | Op::Group(_) | Op::Aggregate(_) | Op::Window(_) | Op::Join(_) | Op::Union { .. })
    }

    /// Whether rows that were in some order before it still are.
    pub fn keeps_order(&self) -> bool {
        match self {
            Op::Join(join) => !join.keeps_right(),
            op => !op.is_wide() || matches!(op, Op::Window(_)),
        }
    }

    /// The slots that it fills.
    pub fn outputs(&self) -> Vec<Slot> {
        match self {
            Op::Compute(compute) => compute.outputs.clone(),
            Op::Capture { to: output, .. }
            | Op::Each { output, .. }
            | Op::RowId(output)
            | Op::Scan(Scan { output, .. }) => vec![*output],
            Op::Explode { moves, .. } => moves.iter().map(|&(_, to)| to).collect(),
            Op::Group(group) => vec![group.output],
            Op::Aggregate(aggregate) | Op::Window(aggregate) => aggregate.calls.iter().map(|&(_, to)| to).collect(),
            Op::Spread { cells, .. } => cells.iter().map(|&(_, _, to)| to).collect(),
            Op::Join(join) => join.right_slots.clone(),
            Op::Filter { .. } | Op::Thin(_) | Op::Sort(_) | Op::Union { .. } | Op::Write(_) | Op::Count { .. } => {
                Vec::new()
            }
        }
    }
}
