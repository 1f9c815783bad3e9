//! The parallel external merge sort.
//!
//! Each worker fills an arena with records ([`record`]), orders it ([`order`]) and stores it as a run ([`run`]), in
//! memory while the store has room and else in a spill file. A run keeps the first key of each of its blocks. These
//! keys cut the whole order into windows, each of which any worker can load and order by itself ([`merge`]).

pub(crate) mod abridged;
mod batch;
mod bits;
mod frames;
pub(crate) mod key;
mod merge;
mod order;
mod prefixes;
mod radix;
mod record;
mod records;
mod run;
mod shipping;
mod sorter;
mod stored;
mod values;

pub(crate) use batch::{Batch, Batching};
pub(crate) use merge::{Buffers, Sorted, Task, Window};
pub(crate) use order::order_in_lists;
pub(crate) use record::{put_position, take_position};
pub(crate) use records::Records;
pub(crate) use shipping::{Label, Parcel, Sample, boundaries};
pub(crate) use sorter::{Sorter, Writer};
pub(crate) use stored::StoredRun;
pub(crate) use values::GroupedValues;
