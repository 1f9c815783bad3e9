//! Expressions, by precedence climbing.

use super::MOST_EXPR_HEIGHT;
use super::ast::{BinaryOperator, Expr, ExprKind, UnaryOperator};
use super::lexer::Kind;
use super::mistakes::{AN_EXPRESSION, AN_OPERATOR};
use super::parser::{BRACKETS, PARENTHESES, Parser};
use crate::error::{Error, Result, Span};

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Any,
    Or,
    And,
    Comparison,
    Coalesce,
    Sum,
    Product,
    Power,
}

#[derive(Clone, Copy)]
enum Infix {
    Binary(BinaryOperator),
    /// `is missing` or `is present`
    Is,
}

impl Parser<'_> {
    pub fn expr(&mut self) -> Result<Expr> {
        self.tighter_than(Level::Any)
    }

    /// An expression that stops before any comparison, and so before `in`.
    pub fn arithmetic(&mut self) -> Result<Expr> {
        self.tighter_than(Level::Comparison)
    }

    /// A text, a list or an entity, with no operator after it.
    pub fn literal(&mut self) -> Result<Expr> {
        self.subtree(Self::primary)
    }

    /// Measures `part` from a height of 0, and leaves the greater of its height and that of its earlier siblings.
    fn subtree(&mut self, part: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let siblings = std::mem::take(&mut self.height);
        let expr = part(self);
        self.height = self.height.max(siblings);
        expr
    }

    /// A node above all that the current subtree holds so far.
    fn node(&mut self, kind: ExprKind, start: Span) -> Result<Expr> {
        self.height += 1;
        let span = self.since(start);
        if self.height > MOST_EXPR_HEIGHT { Err(too_tall(span)) } else { Ok(Expr { kind, span }) }
    }

    fn tighter_than(&mut self, floor: Level) -> Result<Expr> {
        self.subtree(|parser| {
            let start = parser.token.span;
            let mut left = parser.operand()?;
            let mut has_compared = false;
            while let Some((infix, level)) = parser.infix().filter(|&(_, level)| level > floor) {
                if level == Level::Comparison && std::mem::replace(&mut has_compared, true) {
                    return Err(chained_comparison(parser.token.span));
                }
                let kind = parser.apply(Box::new(left), infix, level)?;
                left = parser.node(kind, start)?;
            }
            parser.wanted.add(AN_OPERATOR);
            Ok(left)
        })
    }

    fn infix(&self) -> Option<(Infix, Level)> {
        use BinaryOperator::*;
        let (operator, level) = match self.token.text {
            "**" => (Power, Level::Power),
            "*" => (Multiply, Level::Product),
            "/" => (Divide, Level::Product),
            "//" => (FloorDivide, Level::Product),
            "%" => (Remainder, Level::Product),
            "+" => (Add, Level::Sum),
            "-" => (Subtract, Level::Sum),
            "??" => (Coalesce, Level::Coalesce),
            "==" => (Equal, Level::Comparison),
            "!=" => (NotEqual, Level::Comparison),
            "<" => (Less, Level::Comparison),
            "<=" => (LessOrEqual, Level::Comparison),
            ">" => (Greater, Level::Comparison),
            ">=" => (GreaterOrEqual, Level::Comparison),
            "in" => (In, Level::Comparison),
            "not" => (NotIn, Level::Comparison),
            "is" => return Some((Infix::Is, Level::Comparison)),
            "and" => (And, Level::And),
            "or" => (Or, Level::Or),
            _ => return None,
        };
        Some((Infix::Binary(operator), level))
    }

    /// Reads the operator and whatever stands to its right.
    fn apply(&mut self, left: Box<Expr>, infix: Infix, level: Level) -> Result<ExprKind> {
        self.advance();
        let Infix::Binary(operator) = infix else {
            return Ok(ExprKind::Unary { operator: self.presence()?, operand: left });
        };
        if operator == BinaryOperator::NotIn {
            self.expect("in")?;
        }
        let right = if level == Level::Power { self.nested(Self::power) } else { self.tighter_than(level) };
        Ok(ExprKind::Binary { operator, left, right: Box::new(right?) })
    }

    fn power(&mut self) -> Result<Expr> {
        self.tighter_than(Level::Product)
    }

    fn presence(&mut self) -> Result<UnaryOperator> {
        if self.eat("missing") {
            Ok(UnaryOperator::IsMissing)
        } else if self.eat("present") {
            Ok(UnaryOperator::IsPresent)
        } else {
            Err(self.expected("present").hint("write `a is missing` or `a is present`; to compare values, write `==`"))
        }
    }

    fn operand(&mut self) -> Result<Expr> {
        match self.token.text {
            "if" => self.nested(Self::conditional),
            "not" | "-" => self.nested(Self::prefixed),
            _ => self.postfixed(),
        }
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let prefix = self.advance();
        let (operator, operand) = match prefix.text {
            "not" => (UnaryOperator::Not, self.tighter_than(Level::And)?),
            _ => (UnaryOperator::Negate, self.power()?),
        };
        let kind = match &operand.kind {
            ExprKind::Number(digits) if operator == UnaryOperator::Negate && !digits.starts_with('-') => {
                ExprKind::Number(format!("-{digits}"))
            }
            _ => ExprKind::Unary { operator, operand: Box::new(operand) },
        };
        self.node(kind, prefix.span)
    }

    /// A chain of `else if` is read in a loop, so it does not count as nesting.
    fn conditional(&mut self) -> Result<Expr> {
        let mut branches = Vec::new();
        while self.at("if") {
            let start = self.advance().span;
            branches.push((start, Box::new(self.expr()?), Box::new(self.clause("then", Self::expr)?)));
            self.expect("else")?;
        }
        let last = self.expr()?;
        branches.into_iter().rev().try_fold(last, |otherwise, (start, condition, then)| {
            self.node(ExprKind::If { condition, then, otherwise: Box::new(otherwise) }, start)
        })
    }

    fn postfixed(&mut self) -> Result<Expr> {
        let start = self.token.span;
        let mut value = self.primary()?;
        loop {
            let kind = if self.at("[") {
                ExprKind::Index { list: Box::new(value), index: Box::new(self.enclosed(BRACKETS, Self::expr)?) }
            } else if let Some(name) = self.segment() {
                ExprKind::Field { entity: Box::new(value), name }
            } else {
                return Ok(value);
            };
            value = self.node(kind, start)?;
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let token = self.token;
        let kind = match token.text {
            "(" => return self.enclosed(PARENTHESES, Self::expr),
            "[" => self.list(),
            "{" => self.entries(Self::expr).map(ExprKind::Entity),
            _ if token.is_textual() => self.textual(),
            _ if token.kind == Kind::Word && token.is_name() && self.peek().text == "(" => self.call(),
            _ => self.leaf(),
        };
        self.node(kind?, token.span)
    }

    fn leaf(&mut self) -> Result<ExprKind> {
        let kind = match self.token.text {
            "@" => return self.position().map(ExprKind::Position),
            "^" => return self.enclosing_path(),
            _ if self.token.is_name() => return Ok(ExprKind::Path { up: 0, path: self.path()? }),
            "true" => ExprKind::Bool(true),
            "false" => ExprKind::Bool(false),
            "missing" => ExprKind::Missing,
            digits if self.token.kind == Kind::Number => {
                ExprKind::Number(if digits.starts_with('.') { format!("0{digits}") } else { digits.to_owned() })
            }
            _ => return Err(self.expected(AN_EXPRESSION)),
        };
        self.advance();
        Ok(kind)
    }

    /// `^.a`, `^.^.a`
    fn enclosing_path(&mut self) -> Result<ExprKind> {
        let mut up = 0;
        while self.eat("^") {
            up += 1;
            if let Some(first) = self.segment() {
                return Ok(ExprKind::Path { up, path: self.path_from(first)? });
            }
            self.expect(".")?;
        }
        Err(self.expected("a field right after the dot"))
    }

    fn call(&mut self) -> Result<ExprKind> {
        Ok(ExprKind::Call { name: self.name()?, args: self.bracketed(PARENTHESES, Self::argument)? })
    }

    fn argument(&mut self) -> Result<Expr> {
        if !self.token.is_name() || self.peek().text != "=>" {
            return self.expr();
        }
        self.subtree(|parser| {
            let parameter = parser.name()?;
            let start = parameter.span;
            let body = Box::new(parser.clause("=>", Self::expr)?);
            parser.node(ExprKind::Lambda { parameter, body }, start)
        })
    }

    fn list(&mut self) -> Result<ExprKind> {
        self.either(Self::selected, |parser| parser.bracketed(BRACKETS, Self::expr).map(ExprKind::List))
    }

    /// `[SEL]`. Plain paths are left to the list literal, where they may also be `_` or a lambda's parameter.
    fn selected(&mut self) -> Result<ExprKind> {
        let selection = self.enclosed(BRACKETS, Self::selection)?;
        if selection.is_plain() {
            return Err(self.expected("a pattern"));
        }
        Ok(ExprKind::Selected(Box::new(selection)))
    }
}

fn too_tall(span: Span) -> Error {
    Error::meta(format!("this expression chains more operations than the limit of {MOST_EXPR_HEIGHT}"))
        .at(span)
        .hint("for many fields use `sum([a..z])`, and for many values `a in [1, 2]`, `translate` or `join`")
}

fn chained_comparison(span: Span) -> Error {
    Error::meta("comparisons cannot be chained").at(span).hint("in place of `a < b < c`, write `a < b and b < c`")
}
