//! Syntax errors: what was expected, what was found, and what someone used to R, SQL or awk may have meant.

use super::STEP_NAMES;
use super::lexer::{Kind, Token, is_name_character};
use super::parser::Parser;
use crate::error::{Error, Span};

/// How much of the script a message quotes, in characters.
const MOST_CITED: usize = 40;

pub(super) const AN_OPERATOR: &str = "an operator";
pub(super) const AN_EXPRESSION: &str = "an expression";

/// Keywords, symbols, and descriptions (which hold a space) of what could have stood at a token.
#[derive(Clone, Copy, Default)]
pub(super) struct Wanted([&'static str; 10]);

impl Wanted {
    pub fn add(&mut self, choice: &'static str) {
        if let Some(slot) = self.0.iter_mut().find(|slot| slot.is_empty() || **slot == choice) {
            *slot = choice;
        }
    }

    fn has(&self, choice: &str) -> bool {
        self.0.contains(&choice)
    }

    fn choices(&self) -> impl Iterator<Item = &'static str> {
        self.0.into_iter().filter(|choice| !choice.is_empty())
    }

    fn keywords(&self) -> impl Iterator<Item = &'static str> {
        self.choices().filter(|choice| choice.chars().all(is_name_character))
    }

    fn listed(&self) -> String {
        let mut choices: Vec<String> =
            self.choices().map(|choice| if choice.contains(' ') { choice.to_owned() } else { cited(choice) }).collect();
        let last = choices.pop().unwrap_or_default();
        if choices.is_empty() { last } else { format!("{} or {last}", choices.join(", ")) }
    }
}

/// A piece of the script as a message shows it: in backticks, cut short, and with no control character left live.
pub(super) fn cited(text: &str) -> String {
    let mut shown = String::from("`");
    for (index, character) in text.trim_matches('`').chars().enumerate() {
        match character {
            _ if index == MOST_CITED => return shown + "…`",
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown + "`"
}

pub(super) fn never_closed(opener: &str, span: Span, close: &str) -> Error {
    Error::meta(format!("this {opener} is never closed")).at(span).hint(format!("add the closing {close}"))
}

impl Parser<'_> {
    /// The error for a token that is neither `what` nor anything else that was looked for here.
    pub fn expected(&self, what: &'static str) -> Error {
        let Token { kind, text, span } = self.token;
        let mut wanted = self.wanted;
        wanted.add(what);
        let error = |found: &str| Error::meta(format!("expected {}, found {found}", wanted.listed()));
        match kind {
            Kind::Unclosed if text == "`" => never_closed("backtick", span, "backtick"),
            Kind::Unclosed => never_closed("quote", span, "`\"`"),
            Kind::End => error("the end").at(Span { start: self.consumed, end: self.consumed }),
            _ => {
                let error = error(&cited(text)).at(span).suggesting(near_enough(self.token), wanted.keywords());
                match self.likely_mistake(&wanted) {
                    Some(hint) if error.hints().is_empty() => error.hint(hint),
                    _ => error,
                }
            }
        }
    }

    /// As `expected`, where `what` is a field or a new name.
    pub fn expected_name(&self, what: &'static str) -> Error {
        let Token { kind, text, .. } = self.token;
        let error = self.expected(what);
        match kind {
            Kind::Word => error.hint(format!("this word is reserved, so as a name it goes in backticks: `{text}`")),
            Kind::Number => error.hint(format!(
                "a name that is a number goes in backticks: {}; the first field is also `@1`",
                cited(text)
            )),
            Kind::Text => {
                error.hint(format!("a name goes in backticks, not quotes: {}", cited(text.trim_matches('"'))))
            }
            _ => error,
        }
    }

    pub fn unclosed(&self, opener: Token, close: &'static str) -> Error {
        if !self.token.ends_step() {
            return self.expected(close);
        }
        let error = never_closed(&cited(opener.text), opener.span, &cited(close));
        let is_or = self.at("|") && self.wanted.has(AN_OPERATOR) && !STEP_NAMES.contains(&self.peek().text);
        if is_or { error.hint(EITHER_CONDITION) } else { error }
    }

    /// The error for a word that stands where a step should.
    pub fn unknown_step(&self) -> Error {
        let (word, next) = (self.token, self.peek());
        let error = Error::meta(format!("there is no step called {}", cited(word.text))).at(word.span);
        if let Some(hint) = instead_of_step(&word.text.to_lowercase()) {
            return error.hint(hint);
        }
        match next.text {
            "==" | "!=" | "<" | "<=" | ">" | ">=" => {
                error.hint(format!("a condition follows `filter`, and {EITHER_CONDITION}"))
            }
            "=" => error.hint("`set a = …` makes a field, and `let a = …` names a source"),
            "." | "/" if self.script.ends_with(".gaul") => error.hint("a script in a file is run with `-f FILE`"),
            "." | "/" => error.hint("a file's name follows the pipeline, or goes in quotes: `read \"a.tsv\"`"),
            _ => match error.suggesting(near_enough(word), STEP_NAMES) {
                error if error.hints().is_empty() && STEP_NAMES.contains(&next.text) => error.hint(missing_pipe(next)),
                error => error,
            },
        }
    }

    fn likely_mistake(&self, wanted: &Wanted) -> Option<String> {
        let Token { kind, text, span } = self.token;
        let (before, gap) = (&self.script[..self.consumed], &self.script[self.consumed..span.start]);
        let (after_value, before_value) = (wanted.has(AN_OPERATOR), wanted.has(AN_EXPRESSION));
        let after_field = wanted.has("except");
        let hint = match text {
            "'" | "‘" | "’" => "text goes in double quotes: \"text\"",
            "“" | "”" | "„" => "this is a word processor's curly quote; type a straight one: \"",
            "−" | "–" | "—" => "this is a word processor's dash; type a plain one: -",
            "|>" | "%>%" => "steps are separated by `|`",
            "&&" | "&" | "AND" if after_value => "write `and`",
            "||" | "OR" if after_value => "write `or`",
            "!" if before_value => "write `not`",
            "%in%" => "write `a in [1, 2]`",
            "<>" => "write `!=`",
            "=" if after_value => "to compare, write `==`",
            "==" if wanted.has("=") => "a single `=` gives a name its value",
            "=>" if after_value => "`>=` is \"at least\"; `x => …` stands only among a function's arguments",
            "^" if after_value => "a power is written `**`",
            "~" if after_value => "to match a regex, write `matches(field, r\"regex\")`",
            ":" if after_value && wanted.has("}") => "to shape a number, use `round`, `signif` or `pad_left`",
            "?" if after_value => "write `if condition then a else b`",
            "*" | "**" | ".." if before_value || after_value => {
                "`[*]` or `[a..d]` is a list of those fields' values, and `count()` counts rows"
            }
            "*" if after_field && gap.is_empty() => "names that start alike are selected by a regex: `/^chr/`",
            "/" if before_value => "a regex in an expression is a text: r\"regex\"",
            "," if after_value && wanted.has(")") => "a list goes in square brackets: `[1, 2]`",
            "as" | "=" if wanted.has("->") => "to rename a field, write `old -> new`",
            "->" if after_field => "no field can be renamed here; use `rename` as a step of its own",
            "-" | "!" if wanted.has("a field") => "to leave fields out, use `remove a` or `* except a`",
            "-" if self.script[span.end..].starts_with('-') => "in a pipeline an option is written `name=value`",
            "#" => "a comment needs a space after `#`, and a name with `#` in it goes in backticks: `#chr`",
            "i" if gap.is_empty() && before.ends_with('/') => "to ignore letter case, write `/(?i)regex/`",
            "let" | "fn" if wanted.has("|") => "end the statement before this one with `;`",
            _ if wanted.has("|") && STEP_NAMES.contains(&text) => return Some(missing_pipe(self.token)),
            _ if gap.is_empty() && before.ends_with('"') && kind != Kind::Symbol => {
                "a quote before this one may have been left open; a quote inside a text is written \\\""
            }
            _ if kind == Kind::Word && (wanted.has(";") || wanted.has("|") && gap.contains('\n')) => {
                "put `|` between steps and `;` between statements; a line break is only white space"
            }
            _ if kind == Kind::Word && after_field => {
                "put `,` between fields; a name with a space in it goes in backticks: `Gene name`"
            }
            _ if kind == Kind::Word && after_value && gap == " " && before.ends_with(char::is_alphabetic) => {
                "a name with a space in it goes in backticks: `Gene name`"
            }
            "(" if after_field && !wanted.has("using") => {
                "a name with brackets in it goes in backticks, and a computed key needs a name: `by size = len(a)`"
            }
            _ if kind == Kind::Symbol && gap.is_empty() && before.ends_with(is_name_character) => {
                return self.odd_name();
            }
            _ => return None,
        };
        Some(hint.to_owned())
    }

    /// The hint for a name such as `p-value`, which the current token cuts in two.
    fn odd_name(&self) -> Option<String> {
        let is_inside = |character: &char| !character.is_whitespace() && !",|;\"".contains(*character);
        let (before, rest) = self.script.split_at(self.consumed);
        let head: Vec<char> = before.chars().rev().take(MOST_CITED).take_while(is_inside).collect();
        let tail: String = rest.chars().take(MOST_CITED).take_while(is_inside).collect();
        let name: String = head.into_iter().rev().chain(tail.chars()).collect();
        (!tail.is_empty() && !tail.starts_with([')', ']', '}']))
            .then(|| format!("if this is one name, write it in backticks: {}", cited(&name)))
    }
}

const EITHER_CONDITION: &str = "`|` only separates steps: for either of two conditions, write `or`";

fn missing_pipe(step: Token) -> String {
    format!("put `|` before the step `{}`", step.text)
}

/// The token, if it could be a misspelt keyword. A short word is near to too many.
fn near_enough(token: Token<'_>) -> &str {
    if token.kind == Kind::Word && (2..MOST_CITED).contains(&token.text.len()) { token.text } else { "" }
}

/// What other tools' verbs are called here.
fn instead_of_step(word: &str) -> Option<&'static str> {
    Some(match word {
        "select" | "keep" | "cut" => "to keep fields, write `retain a, b`",
        "drop" | "delete" => "to drop fields, write `remove a, b`",
        "where" | "grep" | "subset" => "to keep rows, write `filter a > 1`",
        "mutate" | "derive" | "put" | "add" => "to compute a field, write `set c = a + b`",
        "limit" | "take" | "top" | "slice" => "to keep the first rows, write `head 10`",
        "arrange" | "order" | "order_by" | "orderby" | "sort_by" => "write `sort a, b desc`",
        "summarise" | "summarize" | "agg" | "group_by" | "groupby" => "write `aggregate m = mean(a) by b`",
        "uniq" | "unique" | "dedup" => "write `distinct` or `distinct by a`",
        "melt" | "gather" | "pivot_longer" => "write `unpivot a..d into key, value`",
        "spread" | "pivot_wider" => "write `pivot value rows a column b`",
        "merge" | "left_join" | "inner_join" | "inner" | "left" | "right" | "full" | "semi" | "anti" | "cross" => {
            "write `join \"other.tsv\" on key`, with any kind after the word: `join left \"other.tsv\" on key`"
        }
        "read" | "input" => "a source starts a pipeline; bring in another with `join` or `union`",
        "text" | "int" | "float" | "bool" => "a union type goes in parentheses: `(int|text)`",
        "let" | "fn" => "this starts a statement, so it follows `;` and not `|`",
        _ => return None,
    })
}
