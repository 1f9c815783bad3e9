//! Sources, and the paths and options of `read`, `write` and `tee`.

use super::ast::{Endpoint, Expr, ExprKind, Name, Source};
use super::lexer::{Kind, is_name_character, length_while, number_length};
use super::parser::{BRACKETS, PARENTHESES, Parser, refuse_repeats};
use crate::error::{Result, Span};

impl Parser<'_> {
    pub fn source(&mut self) -> Result<Source> {
        let token = self.token;
        Ok(match token.text {
            "read" => Source::Read(self.clause("read", Self::endpoint)?),
            _ if token.is_textual() => Source::Read(self.endpoint()?),
            "{" | "[" => Source::Literal(self.literal()?),
            "(" => {
                let pipeline = Box::new(self.enclosed(PARENTHESES, Self::pipeline)?);
                Source::Nested { pipeline, span: self.since(token.span) }
            }
            _ if self.at_source_name() => Source::Named(self.name()?),
            _ => return Err(self.expected("a source").hint("give a file's name in quotes, or a `let` name")),
        })
    }

    /// Whether a name is next that is neither the start of `genes.tsv` nor the `on` of a join with no source.
    fn at_source_name(&self) -> bool {
        let next = self.peek();
        let is_keyword = self.at("on") && next.is_name() && !["as", "on", "where", "prefix"].contains(&next.text);
        self.token.is_name() && !is_keyword && ![".", "/", "-"].contains(&next.text)
    }

    /// `PATH [options]`
    pub fn endpoint(&mut self) -> Result<Endpoint> {
        let path = self.text_argument("a path in quotes")?;
        let mut options = Vec::new();
        while let Some(name) = self.option_name() {
            options.push((name, self.option_value()?));
        }
        refuse_repeats(options.iter().map(|(name, _)| name))?;
        self.wanted.add("an option as name=value");
        Ok(Endpoint { path, options })
    }

    /// Consumes `name=` if that is next. Reserved words are options too, and `out-sep` is spelled as its flag is.
    fn option_name(&mut self) -> Option<Name> {
        let (text, span) = self.bare_word("-");
        let mut ahead = *self;
        ahead.resume_at(span.end);
        (self.token.kind == Kind::Word && ahead.eat("=")).then(|| {
            *self = ahead;
            Name { text: text.replace('-', "_"), span }
        })
    }

    fn option_value(&mut self) -> Result<Expr> {
        let start = self.token.span;
        if self.token.is_textual() {
            return self.literal();
        }
        if self.at("[") {
            let values = self.bracketed(BRACKETS, Self::option_value)?;
            return Ok(Expr { kind: ExprKind::List(values), span: self.since(start) });
        }
        // As in `utf-8`, `tsv.gz`, `N/A` and `pos:int`.
        let (word, span) = self.bare_word("-+./:");
        let digits = word.strip_prefix('-').unwrap_or(&word);
        let is_number =
            digits.starts_with(|first: char| first.is_ascii_digit()) && number_length(digits) == digits.len();
        let kind = match word.as_str() {
            "" => return Err(self.expected("the option's value").hint("punctuation goes in quotes: `sep=\";\"`")),
            "true" | "false" => ExprKind::Bool(word == "true"),
            _ if is_number => ExprKind::Number(word),
            _ => ExprKind::Text(word),
        };
        self.resume_at(span.end);
        Ok(Expr { kind, span })
    }

    /// The run of name characters and `punctuation` that starts at the current token.
    fn bare_word(&self, punctuation: &str) -> (String, Span) {
        let start = self.token.span.start;
        let rest = &self.script[start..];
        let length = length_while(rest, |character| is_name_character(character) || punctuation.contains(character));
        (rest[..length].to_owned(), Span { start, end: start + length })
    }
}
