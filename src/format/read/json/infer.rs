//! Grows the tree of types by the values of a chunk.

use jiter::Peek;

use super::super::Settings;
use super::tokens::{MOST_DEPTH, Scalar, Tokens};
use super::tree::{BOOL, FLOAT, INT, Node, Object, TEXT};
use crate::data::Range;
use crate::error::{Error, Result};

/// A field with more fields than this below it has keys that are data.
pub(super) const MOST_NESTED_FIELDS: usize = 10_000;
const MOST_FIELDS: usize = 100_000;
/// What a field costs in the reader, the plan and the frames together.
const BYTES_PER_FIELD: usize = 2048;
/// The field that holds a record which is no object.
pub(super) const VALUE: &str = "value";

#[derive(Clone, Default)]
pub(super) struct Counts {
    /// In the whole tree.
    fields: usize,
    objects: u64,
}

pub(super) struct Inference<'a> {
    pub tokens: Tokens<'a>,
    pub counts: &'a mut Counts,
    pub settings: &'a Settings,
    pub has_learned: bool,
}

/// One object that is being read.
struct Visit {
    number: u64,
    expected: usize,
    required_seen: usize,
}

impl Inference<'_> {
    pub fn record(&mut self, root: &mut Object, peek: Peek) -> Result<()> {
        let mut visit = self.visit();
        if peek == Peek::Object {
            let mut key = self.tokens.first_key()?;
            while let Some(found) = key {
                self.keyed(root, found, &mut visit, 1)?;
                key = self.tokens.next_key()?;
            }
        } else {
            let number = root.keys.find(VALUE.as_bytes(), 0).map_or_else(|| self.add(root, VALUE), Ok)?;
            self.field(root, number, peek, &mut visit, 1)?;
        }
        self.leave(root, &visit);
        Ok(())
    }

    fn visit(&mut self) -> Visit {
        self.counts.objects += 1;
        Visit { number: self.counts.objects, expected: 0, required_seen: 0 }
    }

    /// Makes optional the fields that the object lacked.
    fn leave(&mut self, object: &mut Object, visit: &Visit) {
        self.has_learned |= !std::mem::replace(&mut object.has_been_seen, true);
        if visit.required_seen < object.required {
            object.fields.iter_mut().for_each(|(_, node)| node.is_optional |= node.last_object != visit.number);
            object.required = object.fields.iter().filter(|(_, node)| !node.is_optional).count();
            self.has_learned = true;
        }
    }

    fn add(&mut self, object: &mut Object, name: &str) -> Result<usize> {
        let most = MOST_FIELDS.min(self.settings.memory / BYTES_PER_FIELD).max(2 * MOST_NESTED_FIELDS);
        if self.counts.fields >= most {
            let place = self.tokens.chunk.place_of_byte(self.tokens.at());
            let error = Error::data(format!("{place}: there are more than {most} different keys"))
                .hint("keys that are data need turning into values first, as jq's `to_entries` does");
            return Err(if most < MOST_FIELDS {
                error.hint(format!("or {}", self.settings.more_memory()))
            } else {
                error
            });
        }
        self.counts.fields += 1;
        self.has_learned = true;
        Ok(object.add(name))
    }

    #[inline(always)]
    fn keyed(&mut self, object: &mut Object, key: Range, visit: &mut Visit, depth: usize) -> Result<()> {
        let name = self.tokens.text(key);
        let number = match object.keys.find(name, visit.expected) {
            Some(number) => number,
            None => {
                let name = String::from_utf8_lossy(name).into_owned();
                self.add(object, &name)?
            }
        };
        let peek = self.tokens.peek()?;
        self.field(object, number, peek, visit, depth)
    }

    #[inline(always)]
    fn field(&mut self, object: &mut Object, number: usize, peek: Peek, visit: &mut Visit, depth: usize) -> Result<()> {
        let node = &mut object.fields[number].1;
        self.value(node, peek, depth)?;
        let is_first = std::mem::replace(&mut node.last_object, visit.number) != visit.number;
        visit.required_seen += usize::from(is_first && !node.is_optional);
        visit.expected = number + 1;
        Ok(())
    }

    fn value(&mut self, node: &mut Node, peek: Peek, depth: usize) -> Result<()> {
        let is_present = match peek {
            _ if node.fixed.is_some() => self.tokens.skip(peek).map(|_| peek != Peek::Null)?,
            Peek::Object | Peek::Array if depth >= MOST_DEPTH => return Err(self.tokens.too_deep()),
            Peek::Object => self.object(node, depth + 1)?,
            Peek::Array => self.array(node, depth + 1)?,
            _ => {
                let bits = match self.tokens.scalar(peek)? {
                    (Scalar::Null, _) => 0,
                    (Scalar::Number, range) if node.scalars & FLOAT == 0 && self.tokens.is_int(range) => INT,
                    (Scalar::Number, _) => INT | FLOAT,
                    (Scalar::NotANumber, _) => 0,
                    (Scalar::Bool, _) => BOOL,
                    (Scalar::Text, _) => TEXT,
                };
                self.has_learned |= bits & !node.scalars != 0;
                node.scalars |= bits;
                bits != 0
            }
        };
        self.has_learned |= !is_present && !std::mem::replace(&mut node.is_optional, true);
        Ok(())
    }

    /// Gives whether it had any field.
    fn object(&mut self, node: &mut Node, depth: usize) -> Result<bool> {
        let Some(mut key) = self.tokens.first_key()? else { return Ok(false) };
        let mut visit = self.visit();
        loop {
            if node.fixed.is_some() {
                let peek = self.tokens.peek()?;
                self.tokens.skip(peek)?;
            } else {
                let before = self.counts.fields;
                self.keyed(node.object.get_or_insert_default(), key, &mut visit, depth)?;
                self.weigh(node, before);
            }
            let Some(next) = self.tokens.next_key()? else { break };
            key = next;
        }
        if let Some(object) = &mut node.object {
            self.leave(object, &visit);
        }
        Ok(true)
    }

    /// Gives whether it had any item.
    fn array(&mut self, node: &mut Node, depth: usize) -> Result<bool> {
        let mut next = self.tokens.first_item()?;
        let is_present = next.is_some();
        while let Some(peek) = next {
            if node.fixed.is_some() {
                self.tokens.skip(peek)?;
            } else {
                let before = self.counts.fields;
                self.has_learned |= node.item.is_none();
                self.value(node.item.get_or_insert_default(), peek, depth)?;
                self.weigh(node, before);
            }
            next = self.tokens.next_item()?;
        }
        Ok(is_present)
    }

    /// Accounts for the fields that came or went below `node` since the tree had `before` of them.
    #[inline(always)]
    fn weigh(&mut self, node: &mut Node, before: usize) {
        node.weight = node.weight + self.counts.fields - before;
        while node.weight > MOST_NESTED_FIELDS {
            self.counts.fields -= node.collapse();
        }
    }
}
