//! Selections, and the lists of keys that are built on them.

use super::ast::{
    BinaryOperator, Expr, ExprKind, FieldRef, JoinKey, JoinKeys, KeyItem, Keys, Path, Selection, SelectionItem,
    Selector,
};
use super::lexer::Kind;
use super::parser::Parser;
use crate::error::{Error, Result};

impl Selection {
    /// Whether it only lists single fields.
    pub(super) fn is_plain(&self) -> bool {
        self.of.is_none() && self.except.is_none() && self.items.iter().all(SelectionItem::is_field)
    }
}

impl SelectionItem {
    fn is_field(&self) -> bool {
        matches!(self.selector, Selector::Field(_))
    }
}

impl Parser<'_> {
    pub fn selection(&mut self) -> Result<Selection> {
        self.narrowed(|parser| parser.commas(Self::item))
    }

    /// A selection whose items may have `-> name`.
    pub fn renaming_selection(&mut self) -> Result<Selection> {
        self.narrowed(|parser| parser.commas(Self::renaming_item))
    }

    pub fn keys(&mut self) -> Result<Keys> {
        self.narrowed(|parser| parser.commas(Self::key))
    }

    /// `[by KEYS]`
    pub fn by_keys(&mut self) -> Result<Option<Keys>> {
        self.optional("by", Self::keys)
    }

    pub fn join_keys(&mut self) -> Result<JoinKeys> {
        self.narrowed(|parser| parser.commas(Self::join_key))
    }

    /// One pattern or range as a selection of its own, if one is next.
    pub fn lone_pattern(&mut self) -> Result<Option<Selection>> {
        self.at_pattern()?.then(|| self.narrowed(|parser| Ok(vec![parser.item()?]))).transpose()
    }

    /// `ITEMS [of TYPE] [except SEL]`
    fn narrowed<Item>(&mut self, items: impl FnOnce(&mut Self) -> Result<Vec<Item>>) -> Result<Selection<Item>> {
        let start = self.token.span;
        let items = items(self)?;
        let of = self.optional("of", Self::type_expr)?;
        let except = self.optional("except", |parser| parser.nested(Self::selection))?.map(Box::new);
        Ok(Selection { items, of, except, span: self.since(start) })
    }

    /// Whether `name =` is next.
    pub fn at_binding(&self) -> bool {
        matches!(self.token.kind, Kind::Word | Kind::Quoted) && self.peek().text == "="
    }

    fn key(&mut self) -> Result<KeyItem> {
        if self.at_binding() {
            return Ok(KeyItem::Computed { name: self.name()?, value: self.clause("=", Self::expr)? });
        }
        self.renaming_item().map(KeyItem::Selected)
    }

    fn join_key(&mut self) -> Result<JoinKey> {
        if self.at_pattern()? {
            return self.item().map(JoinKey::Shared);
        }
        let left = self.expr()?;
        if self.eat("=") {
            return Ok(JoinKey::Pair { left, right: self.join_side()? });
        }
        let field = match left.kind {
            ExprKind::Path { up: 0, path } => FieldRef::Path(path),
            ExprKind::Position(position) => FieldRef::Position(position),
            _ => return Err(not_a_join_key(&left)),
        };
        Ok(JoinKey::Shared(SelectionItem { selector: Selector::Field(field), rename: None, span: left.span }))
    }

    /// `on a = b and c` would otherwise match `a` with a condition.
    fn join_side(&mut self) -> Result<Expr> {
        let side = self.expr()?;
        match side.kind {
            ExprKind::Binary { operator: BinaryOperator::And, .. } => Err(not_a_join_key(&side)),
            _ => Ok(side),
        }
    }

    /// Whether a pattern or a range is next, and not an expression.
    fn at_pattern(&self) -> Result<bool> {
        let mut ahead = *self;
        let may_be_item =
            self.token.is_name() || self.token.opens_regex() || ["*", "**", "@"].contains(&self.token.text);
        Ok(may_be_item && !ahead.item()?.is_field())
    }

    fn renaming_item(&mut self) -> Result<SelectionItem> {
        let item = self.item()?;
        if item.is_field() {
            return Ok(SelectionItem { rename: self.optional("->", Self::name)?, ..item });
        }
        if self.at("->") {
            return Err(Error::meta("a pattern or a range cannot take one new name")
                .at(item.span)
                .hint("compute each name from the old one: `rename /^x_/ using strip_prefix(_, \"x_\")`"));
        }
        Ok(item)
    }

    fn item(&mut self) -> Result<SelectionItem> {
        let start = self.token.span;
        Ok(SelectionItem { selector: self.selector()?, rename: None, span: self.since(start) })
    }

    fn selector(&mut self) -> Result<Selector> {
        if self.at("*") || self.at("**") || self.token.opens_regex() {
            return self.pattern(None);
        }
        Ok(match self.field()? {
            first if self.at("..") => Selector::Range(first, self.clause("..", Self::field)?),
            FieldRef::Path(path) if self.at(".") && self.script[self.token.span.end..].starts_with(['*', '/']) => {
                self.advance();
                self.pattern(Some(path))?
            }
            field => Selector::Field(field),
        })
    }

    /// `*`, `**`, `/regex/` or `**./regex/`
    fn pattern(&mut self, under: Option<Path>) -> Result<Selector> {
        let deep = self.at("**");
        let has_regex = self.token.opens_regex() || self.advance().text == "**" && self.at(".") && self.eat(".");
        if has_regex && !self.token.opens_regex() {
            return Err(self.expected("a /regex/").hint("a field at any depth is selected by `**./^name$/`"));
        }
        let regex = has_regex.then(|| self.regex()).transpose()?;
        Ok(Selector::Pattern { under, deep, regex })
    }

    fn field(&mut self) -> Result<FieldRef> {
        if self.at("@") { self.position().map(FieldRef::Position) } else { self.path().map(FieldRef::Path) }
    }

    /// `@3`, `@-1`
    pub fn position(&mut self) -> Result<i64> {
        self.expect("@")?;
        let sign = if self.at("-") && self.eat("-") { -1 } else { 1 };
        match self.token.text.parse::<i64>() {
            Ok(position @ 1..) => {
                self.advance();
                Ok(sign * position)
            }
            _ => Err(self.expected("a field's position").hint("`@1` is the first field and `@-1` the last")),
        }
    }
}

fn not_a_join_key(found: &Expr) -> Error {
    Error::meta("expected a field that both sides have, or `left_field = right_field`")
        .at(found.span)
        .hint("keys take a single `=` and commas between them, as in `on chrom, pos = start`")
        .hint("any other condition follows `where`")
}
