//! Tokens, one at a time from any position.
//!
//! There is no token list, because only the parser knows whether `/` opens a regex and where an f-string goes on.
//! Lexing never fails: a bad character is a token that nothing expects.

use crate::error::Span;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// A name in backticks.
    Quoted,
    Number,
    Text,
    RawText,
    /// The `f"` of an f-string.
    FormatStart,
    Parameter,
    /// An operator, punctuation or any other character.
    Symbol,
    /// A quote or a backtick that has no partner.
    Unclosed,
    End,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// As written. Quotes are included, so no text or quoted name equals a keyword.
    pub text: &'a str,
    pub span: Span,
}

const RESERVED: [&str; 5] = ["true", "false", "missing", "not", "if"];

/// Those from `&&` on belong to other languages, and are lexed whole to be answered with a hint.
const LONG_SYMBOLS: [&str; 16] =
    ["**", "//", "??", "==", "!=", "<=", ">=", "->", "=>", "..", "&&", "||", "<>", "|>", "%>%", "%in%"];

impl Token<'_> {
    pub fn is_reserved(&self) -> bool {
        RESERVED.contains(&self.text)
    }

    pub fn is_name(&self) -> bool {
        self.kind == Kind::Quoted || self.kind == Kind::Word && !self.is_reserved()
    }

    /// Whether this may be a path or a separator: a text of any kind, or a parameter.
    pub fn is_textual(&self) -> bool {
        matches!(self.kind, Kind::Text | Kind::RawText | Kind::FormatStart | Kind::Parameter)
    }

    pub fn opens_regex(&self) -> bool {
        matches!(self.text, "/" | "//")
    }

    pub fn ends_pipeline(&self) -> bool {
        self.kind == Kind::End || matches!(self.text, ";" | ")")
    }

    pub fn ends_step(&self) -> bool {
        self.text == "|" || self.ends_pipeline()
    }
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The first token at or after the byte `from`.
pub(super) fn token_at(script: &str, from: usize) -> Token<'_> {
    let start = skip_blanks(script, from);
    let (before, rest) = script.split_at(start);
    let (kind, length) = measure(before, rest);
    Token { kind, text: &rest[..length], span: Span { start, end: start + length } }
}

/// Passes over white space and comments.
fn skip_blanks(script: &str, from: usize) -> usize {
    const LINE_BREAKS: [char; 2] = ['\n', '\r'];
    let mut rest = &script[from..];
    let mut starts_line = from == 0;
    loop {
        let blank = length_while(rest, |character| character.is_whitespace() || character == '\u{feff}');
        starts_line |= rest[..blank].contains(LINE_BREAKS);
        rest = &rest[blank..];
        match rest.strip_prefix('#') {
            Some(comment) if starts_line || comment.chars().next().is_none_or(char::is_whitespace) => {
                rest = comment.trim_start_matches(|character| !LINE_BREAKS.contains(&character));
            }
            _ => return script.len() - rest.len(),
        }
    }
}

fn measure(before: &str, rest: &str) -> (Kind, usize) {
    let Some(first) = rest.chars().next() else { return (Kind::End, 0) };
    let closed = |kind, length: Option<usize>, opener| length.map_or((Kind::Unclosed, opener), |length| (kind, length));
    match rest.as_bytes() {
        [b'"', ..] => closed(Kind::Text, text_length(rest), 1),
        [b'`', ..] => closed(Kind::Quoted, quoted_length(rest), 1),
        [b'r', b'"', ..] => closed(Kind::RawText, rest[2..].find('"').map(|inside| inside + 3), 2),
        [b'f', b'"', ..] => (Kind::FormatStart, 2),
        [b'$', ..] if rest[1..].starts_with(is_name_character) => {
            (Kind::Parameter, 1 + length_while(&rest[1..], is_name_character))
        }
        [b'.', b'0'..=b'9', ..] if !before.ends_with(|last| is_name_character(last) || "`)]}^".contains(last)) => {
            (Kind::Number, number_length(rest))
        }
        _ if is_name_character(first) => {
            let name = length_while(rest, is_name_character);
            // The digits in `p.1.2` are names.
            let is_segment = before.ends_with('.') && !before.ends_with("..");
            match number_length(rest) {
                number if number >= name && !is_segment => (Kind::Number, number),
                _ => (Kind::Word, name),
            }
        }
        _ => {
            let long = LONG_SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
            (Kind::Symbol, long.map_or(first.len_utf8(), |symbol| symbol.len()))
        }
    }
}

pub(super) fn length_while(text: &str, wanted: impl Fn(char) -> bool) -> usize {
    text.len() - text.trim_start_matches(wanted).len()
}

/// The length of the unsigned number that starts `text`, or 0.
pub(super) fn number_length(text: &str) -> usize {
    let digits_from = |start: usize| start + length_while(&text[start..], |character| character.is_ascii_digit());
    let mut end = digits_from(0);
    if let [b'.', b'0'..=b'9', ..] = text.as_bytes()[end..] {
        end = digits_from(end + 1);
    }
    match text.as_bytes()[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] if end > 0 => digits_from(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] if end > 0 => digits_from(end + 2),
        _ => end,
    }
}

fn text_length(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    loop {
        match bytes.next()? {
            (index, b'"') => return Some(index + 1),
            (_, b'\\') => _ = bytes.next(),
            _ => {}
        }
    }
}

/// Inside backticks, two in a row stand for one.
fn quoted_length(text: &str) -> Option<usize> {
    let mut end = 0;
    while text[end..].starts_with('`') {
        end += text[end + 1..].find('`')? + 2;
    }
    Some(end)
}
