//! Texts, f-strings and regexes.

use super::ast::{Expr, ExprKind, Name, Regex};
use super::lexer::Kind;
use super::mistakes::{cited, never_closed};
use super::parser::Parser;
use crate::error::{Error, Result, Span};

impl Parser<'_> {
    /// `"text"` or `r"raw"`
    pub fn plain_text(&mut self) -> Result<String> {
        let token = self.token;
        let mut text = String::new();
        match token.kind {
            Kind::RawText => text.push_str(&token.text[2..token.text.len() - 1]),
            Kind::Text => _ = self.unescape(token.span.start + 1, &['"', '\\'], &mut text)?,
            _ => return Err(self.expected("a text in quotes")),
        }
        self.advance();
        Ok(text)
    }

    /// A text of any kind or a `$param`, outside an expression. `what` describes it to the user.
    pub fn text_argument(&mut self, what: &'static str) -> Result<Expr> {
        if self.token.is_textual() {
            return self.literal();
        }
        Err(self.expected(what))
    }

    /// The current token, which `is_textual`.
    pub fn textual(&mut self) -> Result<ExprKind> {
        Ok(match self.token.kind {
            Kind::FormatStart => ExprKind::Format(self.nested(Self::format_parts)?),
            Kind::Parameter => {
                let token = self.advance();
                ExprKind::Parameter(Name { text: token.text[1..].to_owned(), span: token.span })
            }
            _ => ExprKind::Text(self.plain_text()?),
        })
    }

    fn format_parts(&mut self) -> Result<Vec<Expr>> {
        let opener = self.token.span;
        let (mut parts, mut text) = (Vec::new(), String::new());
        let (mut start, mut position) = (opener.end, opener.end);
        loop {
            position = self.unescape(position, &['"', '\\', '{', '}'], &mut text)?;
            let here = Span { start: position, end: position + 1 };
            let is_last = match self.script.as_bytes()[position..] {
                [brace @ (b'{' | b'}'), next, ..] if next == brace => {
                    text.push(brace.into());
                    position += 2;
                    continue;
                }
                [b'}', ..] => return Err(Error::meta("this `}` closes nothing").at(here).hint(LITERAL_BRACES)),
                [] => return Err(never_closed("quote", opener, "`\"`")),
                [stop, ..] => stop == b'"',
            };
            if !text.is_empty() {
                let span = Span { start, end: position };
                parts.push(Expr { kind: ExprKind::Text(std::mem::take(&mut text)), span });
            }
            self.resume_at(here.end);
            if is_last {
                return Ok(parts);
            }
            parts.push(self.interpolated(here)?);
            (start, position) = (self.token.span.end, self.token.span.end);
        }
    }

    /// The expression after a `{`. Its `}` stays the current token, since what follows that is no token.
    fn interpolated(&mut self, opener: Span) -> Result<Expr> {
        let value = self.expr().map_err(|error| match self.token.text {
            "\\" => error.hint("between `{` and `}`, quotes need no backslash"),
            "}" => error.hint(LITERAL_BRACES),
            _ => error,
        })?;
        match self.token.kind {
            _ if self.at("}") => Ok(value),
            Kind::Text | Kind::Unclosed | Kind::End => Err(never_closed("`{`", opener, "`}`").hint(LITERAL_BRACES)),
            _ => Err(self.expected("}")),
        }
    }

    /// Adds to `text` what stands from `position` to the first of `stops` that is no escape, and gives that place.
    fn unescape(&self, mut position: usize, stops: &[char], text: &mut String) -> Result<usize> {
        loop {
            let rest = &self.script[position..];
            let (plain, rest) = rest.split_at(rest.find(stops).unwrap_or(rest.len()));
            text.push_str(plain);
            position += plain.len();
            if !rest.starts_with('\\') {
                return Ok(position);
            }
            let (character, length) = escape(rest).ok_or_else(|| bad_escape(rest, position))?;
            text.push(character);
            position += length;
        }
    }

    /// The regex that the current token opens. A `/` ends it unless it is escaped or in a class, as in `/[/|]/`.
    pub fn regex(&mut self) -> Result<Regex> {
        let start = self.token.span.start;
        let mut characters = self.script[start + 1..].chars();
        let (mut text, mut in_class) = (String::new(), false);
        loop {
            match characters.next() {
                None | Some('\n') => return Err(never_closed("regex", self.token.span, "`/`")),
                Some('/') if !in_class => break,
                Some('\\') => match characters.next() {
                    Some('/') => text.push('/'),
                    escaped => text.extend(std::iter::once('\\').chain(escaped)),
                },
                Some(character) => {
                    in_class = character == '[' || in_class && character != ']';
                    text.push(character);
                }
            }
        }
        let span = Span { start, end: self.script.len() - characters.as_str().len() };
        if text.is_empty() {
            return Err(Error::meta("this regex is empty").at(span).hint("a comment starts with `# `"));
        }
        self.resume_at(span.end);
        Ok(Regex { text, span })
    }
}

const LITERAL_BRACES: &str = "in an f-string, a brace itself is written `{{` or `}}`";

/// The character that the JSON escape at the start of `text` stands for, and the escape's length.
fn escape(text: &str) -> Option<(char, usize)> {
    let length = match text.as_bytes() {
        [_, b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => r"\ud83d\ude00".len(),
        [_, b'u', ..] => r"\u00e9".len(),
        _ => r"\n".len(),
    };
    Some((serde_json::from_str(&format!("\"{}\"", text.get(..length)?)).ok()?, length))
}

fn bad_escape(text: &str, start: usize) -> Error {
    let escape: String = text.chars().take(2).collect();
    let problem = if escape == r"\u" { "needs the four hex digits of a character" } else { "is not an escape" };
    Error::meta(format!("{} {problem}", cited(&escape)))
        .at(Span { start, end: start + escape.len() })
        .hint(r#"write a backslash as `\\`, or use a raw text, as suits a regex: r"\d+""#)
}
