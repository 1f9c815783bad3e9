//! Types, and the list of them that `--types` takes.

use super::ast::{Name, Path, TypeExpr, TypeKind};
use super::mistakes::cited;
use super::parser::{BRACKETS, PARENTHESES, Parser, path_of};
use crate::error::{Error, Result, Span};

const PLAIN_TYPES: [(&str, TypeKind); 8] = [
    ("text", TypeKind::Text),
    ("int", TypeKind::Int),
    ("float", TypeKind::Float),
    ("bool", TypeKind::Bool),
    ("date", TypeKind::Date),
    ("time", TypeKind::Time),
    ("datetime", TypeKind::Datetime),
    ("bytes", TypeKind::Bytes),
];

impl Parser<'_> {
    /// A type among steps, where a bare `|` would start the next one.
    pub fn type_expr(&mut self) -> Result<TypeExpr> {
        let start = self.token.span;
        let mut inner = self.unmarked_type()?;
        let (mut is_optional, mut is_tagged) = (false, false);
        loop {
            let kind = if self.at("?") && !is_optional {
                is_optional = true;
                self.advance();
                TypeKind::Optional(Box::new(inner))
            } else if self.at("@") && !is_tagged {
                is_tagged = true;
                TypeKind::Tagged(Box::new(inner), self.clause("@", Self::name)?)
            } else {
                return Ok(inner);
            };
            inner = TypeExpr { kind, span: self.since(start) };
        }
    }

    /// A type where `|` can only mean a union.
    pub fn union_type(&mut self) -> Result<TypeExpr> {
        let start = self.token.span;
        let first = self.type_expr()?;
        if !self.at("|") {
            return Ok(first);
        }
        let mut members = vec![first];
        while self.eat("|") {
            members.push(self.type_expr()?);
        }
        Ok(TypeExpr { kind: TypeKind::Union(members), span: self.since(start) })
    }

    fn unmarked_type(&mut self) -> Result<TypeExpr> {
        let start = self.token.span;
        let kind = match self.token.text {
            "(" => return self.enclosed(PARENTHESES, Self::union_type),
            "[" => TypeKind::List(Box::new(self.enclosed(BRACKETS, Self::union_type)?)),
            "{" => TypeKind::Entity(self.entries(Self::union_type)?),
            "enum" => {
                self.advance();
                TypeKind::Enum(self.enclosed(PARENTHESES, |parser| parser.commas(Self::plain_text))?)
            }
            word => {
                let plain = PLAIN_TYPES.into_iter().find(|(name, _)| *name == word);
                let (_, kind) = plain.ok_or_else(|| self.expected("a type").hint(type_hint(word)))?;
                self.advance();
                kind
            }
        };
        Ok(TypeExpr { kind, span: self.since(start) })
    }

    /// `name:TYPE,name:TYPE`
    pub fn declared_types(&mut self) -> Result<Vec<(Path, TypeExpr)>> {
        let mut declared = Vec::new();
        // Names are cut from the text itself, since the lexer would take `#chr` for a comment.
        let mut position = 0;
        while !self.script[position..].trim_start().is_empty() {
            declared.push((self.declared_name(position)?, self.clause(":", Self::union_type)?));
            if !self.at(",") {
                self.wanted.add(",");
                break;
            }
            position = self.advance().span.end;
        }
        if declared.is_empty() {
            return Err(self.expected("a name and its type, as in `pos:int`"));
        }
        Ok(declared)
    }

    /// A name as a header spells it, up to its `:`. One that holds `:` or `,` needs backticks.
    fn declared_name(&mut self, position: usize) -> Result<Path> {
        let rest = self.script[position..].trim_start();
        let start = self.script.len() - rest.len();
        let (name, after) = rest.split_at(rest.find([':', ',', '`']).unwrap_or(rest.len()));
        if after.starts_with('`') {
            self.resume_at(start);
            return self.path();
        }
        let name = name.trim_end();
        let span = Span { start, end: start + name.len() };
        if name.is_empty() || !after.starts_with(':') {
            return Err(Error::meta(format!("expected a name and its type, found {}", cited(rest)))
                .at(span)
                .hint("write `chrom:text,pos:int`; a name with `:` or `,` in it goes in backticks"));
        }
        self.resume_at(span.end);
        // In `X..reads.`, as R writes names, the dots lead nowhere.
        let parts = if name.split('.').any(str::is_empty) { 1 } else { usize::MAX };
        path_of(name.splitn(parts, '.').map(|text| Name { text: text.to_owned(), span }).collect(), span)
    }
}

fn type_hint(found: &str) -> String {
    let meant = match found.to_lowercase().as_str() {
        "string" | "str" | "character" | "char" | "varchar" | "factor" => "text",
        "integer" | "long" | "bigint" | "int32" | "int64" => "int",
        "double" | "numeric" | "number" | "real" | "float64" => "float",
        "boolean" | "logical" => "bool",
        "timestamp" => "datetime",
        _ => {
            let names = PLAIN_TYPES.map(|(name, _)| name).join(", ");
            return format!("the types are {names}, and forms such as `int?`, `[text]` and `{{a: int}}`");
        }
    };
    format!("that type is called `{meant}`")
}
