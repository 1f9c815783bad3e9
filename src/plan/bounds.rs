//! What a filter straight after a read tells the reader, so that it can skip what holds no wanted row.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::builder::Builder;
use super::op::{Op, Start};
use super::scope::Scope;
use crate::data::Kind;
use crate::data::number::parse_float;
use crate::data::time::parse_date;
use crate::format::Bound;
use crate::lang::ast::{BinaryOperator, Expr, ExprKind};

/// Whether it cannot tell that rows are gone.
fn is_blind(op: &Op) -> bool {
    match op {
        Op::Compute(compute) => !compute.is_check,
        Op::Each { body, .. } => body.iter().all(is_blind),
        op => matches!(op, Op::Capture { .. } | Op::Filter { is_final: false, .. }),
    }
}

impl Builder<'_> {
    /// Called when `condition` has been checked, and before its filter is emitted.
    pub fn bound_reading(&mut self, condition: &Expr, scope: &Scope) {
        let is_typed = matches!(&self.start, Start::Scan { binding, .. } if binding.is_typed());
        if !is_typed || self.depth() > 0 || !self.block().ops.iter().all(is_blind) {
            return;
        }
        let mut pending = vec![condition];
        while let Some(expr) = pending.pop() {
            let ExprKind::Binary { operator, left, right } = &expr.kind else { continue };
            let may_be: &[_] = match operator {
                BinaryOperator::And => {
                    pending.extend([&**left, &**right]);
                    continue;
                }
                BinaryOperator::Equal => &[Equal],
                BinaryOperator::Less | BinaryOperator::LessOrEqual => &[Less, Equal],
                BinaryOperator::Greater | BinaryOperator::GreaterOrEqual => &[Greater, Equal],
                _ => continue,
            };
            let reversed = may_be.iter().map(|side| side.reverse()).collect();
            let found = self
                .reading_bound(left, right, may_be.to_vec(), scope)
                .or_else(|| self.reading_bound(right, left, reversed, scope));
            if let Start::Scan { binding, .. } = &mut self.start {
                binding.bounds.extend(found);
            }
        }
    }

    fn reading_bound(
        &mut self,
        field: &Expr,
        other: &Expr,
        may_be: Vec<std::cmp::Ordering>,
        scope: &Scope,
    ) -> Option<Bound> {
        let ExprKind::Path { up: 0, path } = &field.kind else { return None };
        let (term, constant) = (scope.resolve(0, path).ok()?.0, self.constant_text(other).ok()?);
        let leaf = term.shape.leaf()?;
        let is_in_order = match leaf.kind {
            Kind::Int | Kind::Float => parse_float(constant.as_bytes()).is_some(),
            Kind::Date => parse_date(constant.as_bytes()).is_some(),
            // A file orders text by its bytes, and gaul puts numbers first.
            Kind::Text => may_be == [Equal],
            _ => false,
        };
        is_in_order.then_some(Bound { slot: leaf.slot, may_be, constant })
    }
}
