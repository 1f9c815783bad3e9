//! The parser's cursor, and the pieces that every part of the grammar uses: names, paths, lists and brackets.

use std::collections::HashSet;

use super::ast::{Name, Path};
use super::lexer::{Kind, Token, token_at};
use super::mistakes::Wanted;
use super::{MOST_NESTING, MOST_SCRIPT_BYTES};
use crate::error::{Error, Result, Span};

/// A position in the text. A copy is a bookmark to go back to.
#[derive(Clone, Copy)]
pub(super) struct Parser<'a> {
    pub script: &'a str,
    pub token: Token<'a>,
    /// Where the last consumed token ends.
    pub consumed: usize,
    /// What was looked for at this token and not found, for the error message.
    pub wanted: Wanted,
    /// The height of the tallest tree made so far within the current expression.
    pub height: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    /// Reads all of `script` as one `part`.
    pub fn whole<T>(script: &'a str, part: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if script.len() > MOST_SCRIPT_BYTES {
            let message = format!("the script is longer than the limit of {} MiB", MOST_SCRIPT_BYTES >> 20);
            return Err(Error::meta(message).hint("keep data in a file of its own, and `read` or `join` that"));
        }
        let token = token_at(script, 0);
        let mut parser = Parser { script, token, consumed: 0, wanted: Wanted::default(), height: 0, nesting: 0 };
        let parsed = part(&mut parser)?;
        if parser.token.kind == Kind::End { Ok(parsed) } else { Err(parser.expected("the end")) }
    }

    /// Goes on at the byte `position`, after text that was read without tokens.
    pub fn resume_at(&mut self, position: usize) {
        self.token = token_at(self.script, position);
        self.consumed = position;
        self.wanted = Wanted::default();
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.token;
        self.resume_at(token.span.end);
        token
    }

    pub fn after(&self, token: Token) -> Token<'a> {
        token_at(self.script, token.span.end)
    }

    pub fn peek(&self) -> Token<'a> {
        self.after(self.token)
    }

    pub fn at(&self, spelling: &str) -> bool {
        self.token.text == spelling
    }

    /// Whether no space lies between the last token and this one.
    pub fn touches(&self) -> bool {
        self.token.span.start == self.consumed
    }

    /// Consumes a keyword or a symbol if it is next. If not, an error at this token lists it as a choice.
    pub fn eat(&mut self, spelling: &'static str) -> bool {
        let found = self.at(spelling);
        if found {
            self.advance();
        } else {
            self.wanted.add(spelling);
        }
        found
    }

    pub fn expect(&mut self, spelling: &'static str) -> Result<()> {
        if self.eat(spelling) { Ok(()) } else { Err(self.expected(spelling)) }
    }

    /// `keyword PART`
    pub fn clause<T>(&mut self, keyword: &'static str, part: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect(keyword)?;
        part(self)
    }

    /// `[keyword PART]`
    pub fn optional<T>(
        &mut self,
        keyword: &'static str,
        part: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(keyword).then(|| part(self)).transpose()
    }

    /// From `start` to the last consumed token.
    pub fn since(&self, start: Span) -> Span {
        Span { start: start.start, end: self.consumed }
    }

    /// Every recursion of the grammar passes through here.
    pub fn nested<T>(&mut self, part: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MOST_NESTING {
            return Err(too_deep(self.token.span));
        }
        self.nesting += 1;
        let parsed = part(self);
        self.nesting -= 1;
        parsed
    }

    /// Takes the `first` reading if it parses, and else the `second`. If both fail, the one that got further
    /// explains. Time stays linear as long as `first` cannot reach this call again.
    pub fn either<T>(
        &mut self,
        first: impl FnOnce(&mut Self) -> Result<T>,
        second: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let start = *self;
        first(self).or_else(|first_error| {
            let reached = self.token.span.start;
            *self = start;
            second(self).map_err(|error| if reached > self.token.span.start { first_error } else { error })
        })
    }

    /// One or more, with commas between them.
    pub fn commas<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `part` between the brackets `open` and `close`.
    pub fn enclosed<T>(
        &mut self,
        [open, close]: [&'static str; 2],
        part: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let opener = self.token;
        self.expect(open)?;
        let parsed = self.nested(part)?;
        if self.eat(close) { Ok(parsed) } else { Err(self.unclosed(opener, close)) }
    }

    /// Any number of items between brackets, with commas between them and perhaps one after.
    pub fn bracketed<T>(
        &mut self,
        brackets @ [_, close]: [&'static str; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.enclosed(brackets, |parser| {
            let mut items = Vec::new();
            while !parser.at(close) && parser.token.kind != Kind::End {
                items.push(item(parser)?);
                if !parser.eat(",") {
                    break;
                }
            }
            Ok(items)
        })
    }

    /// `{key: VALUE, …}`
    pub fn entries<T>(&mut self, mut value: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<(Name, T)>> {
        let entries = self.bracketed(BRACES, |parser| Ok((parser.label()?, parser.clause(":", &mut value)?)))?;
        refuse_repeats(entries.iter().map(|(key, _)| key))?;
        Ok(entries)
    }

    pub fn name(&mut self) -> Result<Name> {
        if self.token.is_name() { Ok(self.take_name()) } else { Err(self.expected_name("a name")) }
    }

    /// A key that stands for a value in the data, and so may also be a text, a number or a reserved word.
    pub fn label(&mut self) -> Result<Name> {
        let start = self.token.span;
        let text = match self.token.kind {
            Kind::Word | Kind::Quoted | Kind::Number => return Ok(self.take_name()),
            Kind::Text | Kind::RawText => self.plain_text()?,
            _ if self.at("-") && self.peek().kind == Kind::Number => {
                [self.advance().text, self.advance().text].concat()
            }
            _ => return Err(self.expected("a key")),
        };
        Ok(Name { text, span: self.since(start) })
    }

    fn take_name(&mut self) -> Name {
        let Token { kind, text, span } = self.advance();
        let text = if kind == Kind::Quoted { text[1..text.len() - 1].replace("``", "`") } else { text.to_owned() };
        Name { text, span }
    }

    /// `.name`, with no space on either side of the dot.
    pub fn segment(&mut self) -> Option<Name> {
        if !self.at(".") || !self.touches() {
            return None;
        }
        let next = self.peek();
        (matches!(next.kind, Kind::Word | Kind::Quoted) && next.span.start == self.token.span.end).then(|| {
            self.advance();
            self.take_name()
        })
    }

    pub fn path(&mut self) -> Result<Path> {
        if !self.token.is_name() {
            return Err(self.expected_name("a field"));
        }
        let first = self.take_name();
        self.path_from(first)
    }

    pub fn path_from(&mut self, first: Name) -> Result<Path> {
        let start = first.span;
        let mut names = vec![first];
        names.extend(std::iter::from_fn(|| self.segment()).take(MOST_NESTING));
        path_of(names, self.since(start))
    }
}

pub(super) const PARENTHESES: [&str; 2] = ["(", ")"];
pub(super) const BRACKETS: [&str; 2] = ["[", "]"];
const BRACES: [&str; 2] = ["{", "}"];

pub(super) fn path_of(names: Vec<Name>, span: Span) -> Result<Path> {
    if names.len() > MOST_NESTING { Err(too_deep(span)) } else { Ok(Path { names, span }) }
}

fn too_deep(span: Span) -> Error {
    Error::meta(format!("this is nested deeper than the limit of {MOST_NESTING} levels"))
        .at(span)
        .hint("give the inner part a name of its own, with `set` or `let`")
}

pub(super) fn refuse_repeats<'n>(names: impl IntoIterator<Item = &'n Name>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.into_iter().find(|name| !seen.insert(&name.text)) {
        Some(name) => Err(Error::meta(format!("{} is given twice", super::mistakes::cited(&name.text))).at(name.span)),
        None => Ok(()),
    }
}
