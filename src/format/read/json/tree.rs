//! The types of JSON values as a tree that grows, with fields in the order of their first appearance.

use std::sync::Arc;

use super::super::Change;
use crate::data::{Kind, Type};

pub(super) const INT: u8 = 1;
/// Never set without `INT`.
pub(super) const FLOAT: u8 = 2;
pub(super) const BOOL: u8 = 4;
pub(super) const TEXT: u8 = 8;

/// All that has been seen at one path.
#[derive(Clone, Default)]
pub(super) struct Node {
    pub scalars: u8,
    pub is_optional: bool,
    /// Neither is set by an empty value, which is a missing one.
    pub object: Option<Box<Object>>,
    pub item: Option<Box<Node>>,
    /// Once set, values no longer matter.
    pub fixed: Option<Fixed>,
    /// The fields below it, at every depth.
    pub weight: usize,
    /// The number of the last object that had this field.
    pub last_object: u64,
}

#[derive(Clone)]
pub(super) enum Fixed {
    /// Its keys are data, so it is kept as text.
    Raw,
    Declared(Arc<Type>),
}

#[derive(Clone, Default)]
pub(super) struct Object {
    pub fields: Vec<(Arc<str>, Node)>,
    pub keys: Keys,
    /// At least as many as the fields that are not optional.
    pub required: usize,
    pub has_been_seen: bool,
}

/// Finds a field's number from its key.
#[derive(Clone, Default)]
pub(super) struct Keys {
    names: Vec<Box<[u8]>>,
    numbers: foldhash::HashMap<Box<[u8]>, usize>,
}

impl Keys {
    pub fn push(&mut self, name: &str) {
        self.numbers.insert(name.as_bytes().into(), self.names.len());
        self.names.push(name.as_bytes().into());
    }

    /// Keys mostly come in one order, so the `expected` one is tried before any hashing.
    #[inline(always)]
    pub fn find(&self, key: &[u8], expected: usize) -> Option<usize> {
        if self.names.get(expected).is_some_and(|name| is_same(name, key)) {
            return Some(expected);
        }
        self.numbers.get(key).copied()
    }
}

/// Keys are short, and a call to compare them takes longer than a look at both ends.
#[inline(always)]
fn is_same(left: &[u8], right: &[u8]) -> bool {
    fn ends<const N: usize>(key: &[u8]) -> [Option<&[u8; N]>; 2] {
        [key.first_chunk(), key.last_chunk()]
    }
    match left.len() {
        length if length != right.len() => false,
        2..4 => ends::<2>(left) == ends(right),
        4..8 => ends::<4>(left) == ends(right),
        8..=16 => ends::<8>(left) == ends(right),
        _ => left == right,
    }
}

impl Object {
    pub fn add(&mut self, name: &str) -> usize {
        self.keys.push(name);
        self.required += usize::from(!self.has_been_seen);
        self.fields.push((name.into(), Node { is_optional: self.has_been_seen, ..Node::default() }));
        self.fields.len() - 1
    }

    pub fn field(&self, name: &str) -> Option<&Node> {
        self.keys.find(name.as_bytes(), 0).map(|number| &self.fields[number].1)
    }

    /// The last node along `path`, and how many names lead to it. The tree ends where a type is fixed.
    pub fn follow(&self, path: &[&str]) -> Option<(usize, &Node)> {
        let (name, rest) = path.split_first()?;
        let node = self.field(name)?;
        let deeper = node.inner().and_then(|inner| inner.follow(rest));
        Some(deeper.map_or((1, node), |(length, last)| (length + 1, last)))
    }

    fn types(&self, optional: bool) -> Vec<(String, Type)> {
        self.fields.iter().map(|(name, node)| (name.to_string(), node.to_type(optional))).collect()
    }

    pub fn to_types(&self) -> Vec<(String, Type)> {
        self.types(false)
    }

    /// Adds how `self` differs from `older`, which it grew from.
    pub fn changes_from(&self, older: &Object, changes: &mut Vec<Change>) {
        note(changes, Change::JsonKey, self.fields.len() > older.fields.len());
        self.fields.iter().zip(&older.fields).for_each(|((_, new), (_, old))| new.changes_from(old, changes));
    }
}

fn note(changes: &mut Vec<Change>, change: Change, has_happened: bool) {
    if has_happened && !changes.contains(&change) {
        changes.push(change);
    }
}

impl Node {
    pub fn declared(of: &Type) -> Node {
        Node { fixed: Some(Fixed::Declared(Arc::new(of.clone()))), ..Node::default() }
    }

    /// `in_optional` is whether an entity around it may be missing.
    pub fn to_type(&self, in_optional: bool) -> Type {
        let optional = self.is_optional || in_optional;
        let kinds = [
            (INT | FLOAT, INT, Kind::Int),
            (FLOAT, FLOAT, Kind::Float),
            (BOOL, BOOL, Kind::Bool),
            (TEXT, TEXT, Kind::Text),
        ];
        let kinds: Vec<Kind> = match &self.fixed {
            Some(Fixed::Declared(of)) => return Type::clone(of),
            Some(Fixed::Raw) => vec![Kind::Json],
            None => kinds
                .into_iter()
                .filter(|(mask, bits, _)| self.scalars & mask == *bits)
                .map(|(.., kind)| kind)
                .collect(),
        };
        let is_union = kinds.len() + usize::from(self.object.is_some()) + usize::from(self.item.is_some()) > 1;
        let plain = kinds.into_iter().map(|kind| Type::Plain { kind, optional: optional && !is_union, tag: None });
        let entity = self.object.iter().map(|object| Type::Entity(object.types(optional || is_union)));
        let list = self.item.iter().map(|item| Type::List(Box::new(item.to_type(false))));
        let mut members: Vec<Type> = plain.chain(entity).chain(list).collect();
        if is_union {
            return Type::Union(members);
        }
        members.pop().unwrap_or(Type::Plain { kind: Kind::Unknown, optional: true, tag: None })
    }

    fn changes_from(&self, older: &Node, changes: &mut Vec<Change>) {
        if self.fixed.is_some() {
            return note(changes, Change::Structure, older.fixed.is_none());
        }
        let kinds = |node: &Node| (node.scalars, node.object.is_some(), node.item.is_some());
        note(changes, Change::JsonKind, kinds(self) != kinds(older));
        match (&self.object, &older.object) {
            (Some(new), Some(old)) => new.changes_from(old, changes),
            (new, _) => note(changes, Change::JsonKey, new.is_some()),
        }
        if let (Some(new), Some(old)) = (&self.item, &older.item) {
            new.changes_from(old, changes);
        }
    }

    /// Makes raw the deepest node that has more than half of this one's fields, and gives their number.
    pub fn collapse(&mut self) -> usize {
        let half = self.weight / 2;
        let fields = self.object.iter_mut().flat_map(|object| &mut object.fields).map(|(_, node)| node);
        let freed = match fields.chain(self.item.as_deref_mut()).find(|child| child.weight > half) {
            Some(child) => child.collapse(),
            None => {
                (self.object, self.item, self.fixed) = (None, None, Some(Fixed::Raw));
                self.weight
            }
        };
        self.weight -= freed;
        freed
    }

    /// Calls `visit` with the path of each raw node.
    pub fn for_each_raw<'a>(&'a self, path: &mut Vec<&'a str>, visit: &mut impl FnMut(&[&str])) {
        if matches!(self.fixed, Some(Fixed::Raw)) {
            visit(path);
        }
        self.item.iter().for_each(|item| item.for_each_raw(path, visit));
        for (name, node) in self.object.iter().flat_map(|object| &object.fields) {
            path.push(name);
            node.for_each_raw(path, visit);
            path.pop();
        }
    }

    /// The fields that a path goes on through, inside any lists.
    fn inner(&self) -> Option<&Object> {
        self.object.as_deref().or_else(|| self.item.as_ref()?.inner())
    }

    pub fn inner_mut(&mut self) -> &mut Object {
        match (&mut self.object, &mut self.item) {
            (None, Some(item)) => item.inner_mut(),
            (object, _) => object.get_or_insert_default(),
        }
    }
}
