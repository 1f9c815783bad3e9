//! Places in a plan where rows are gathered, read or written.

use crate::plan::op::{Join, Keyed, Start, Store, Write};

#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Step(&'a Keyed),
    Store(&'a Store),
    /// A join's sorter is filled twice, and a second one puts the result back in order.
    Right(&'a Join),
    Left(&'a Join),
    Restored(&'a Join),
    Output(&'a Write),
    Start(&'a Start),
}

impl Place<'_> {
    /// What tells it from the others of its plan, within one process.
    pub fn key(self) -> (usize, u8) {
        fn address<T>(part: &T) -> usize {
            std::ptr::from_ref(part).addr()
        }
        match self {
            Place::Step(keyed) => (address(keyed), 0),
            Place::Store(store) => (address(store), 1),
            Place::Right(join) => (address(join), 2),
            Place::Left(join) => (address(join), 3),
            Place::Restored(join) => (address(join), 4),
            Place::Output(write) => (address(write), 5),
            Place::Start(start) => (address(start), 6),
        }
    }
}
