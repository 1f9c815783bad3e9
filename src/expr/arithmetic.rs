//! Arithmetic on native numbers. An undefined result is missing, and an int that overflows is a fault.

use super::{Faults, try_each};
use crate::data::MISSING_INT;
use crate::error::Result;
use crate::lang::ast::BinaryOperator;

/// `operator` is arithmetic, and is not `/`. An exponent is not negative.
pub(crate) fn of_ints(operator: BinaryOperator, left: &[i64], right: &[i64], faults: Faults) -> Result<Vec<i64>> {
    #[inline(always)]
    fn each(
        left: &[i64],
        right: &[i64],
        faults: Faults,
        sign: &str,
        apply: impl Fn(i64, i64) -> Option<i64>,
    ) -> Result<Vec<i64>> {
        let divides = matches!(sign, "//" | "%");
        try_each(left.len(), |row| match (left[row], right[row]) {
            (MISSING_INT, _) | (_, MISSING_INT) => Ok(MISSING_INT),
            (_, 0) if divides => Ok(MISSING_INT),
            (left, right) => match apply(left, right) {
                Some(value) if value != MISSING_INT => Ok(value),
                _ => faults.raise(row, MISSING_INT, || {
                    format!("{left} {sign} {right} overflows an int; `float(…)` on one side gives a rounded result")
                }),
            },
        })
    }
    let rounds_up = |left: i64, right: i64| left % right != 0 && (left < 0) != (right < 0);
    match operator {
        BinaryOperator::Add => each(left, right, faults, "+", i64::checked_add),
        BinaryOperator::Subtract => each(left, right, faults, "-", i64::checked_sub),
        BinaryOperator::Multiply => each(left, right, faults, "*", i64::checked_mul),
        // Past 64 only 0, 1 and -1 do not overflow, and they go by whether the exponent is odd.
        BinaryOperator::Power => {
            each(left, right, faults, "**", |base, power| base.checked_pow(power.min(64 + power % 2) as u32))
        }
        BinaryOperator::FloorDivide => each(left, right, faults, "//", |a, b| Some(a / b - i64::from(rounds_up(a, b)))),
        _ => each(left, right, faults, "%", |a, b| Some(a % b + if rounds_up(a, b) { b } else { 0 })),
    }
}

/// `operator` is arithmetic.
pub(crate) fn of_floats(operator: BinaryOperator, left: &[f64], right: &[f64]) -> Vec<f64> {
    #[inline(always)]
    fn each(left: &[f64], right: &[f64], apply: impl Fn(f64, f64) -> f64) -> Vec<f64> {
        left.iter().zip(right).map(|(&left, &right)| apply(left, right)).collect()
    }
    let quotient = |left: f64, right: f64| if right == 0.0 { f64::NAN } else { left / right };
    match operator {
        BinaryOperator::Add => each(left, right, |left, right| left + right),
        BinaryOperator::Subtract => each(left, right, |left, right| left - right),
        BinaryOperator::Multiply => each(left, right, |left, right| left * right),
        BinaryOperator::Divide => each(left, right, quotient),
        BinaryOperator::FloorDivide => each(left, right, |left, right| quotient(left, right).floor()),
        BinaryOperator::Power => each(left, right, |base, power| {
            let is_undefined = base.is_nan() || power.is_nan() || (base == 0.0 && power < 0.0);
            if is_undefined { f64::NAN } else { base.powf(power) }
        }),
        _ => each(left, right, |left, right| {
            let rest = left % right;
            if rest != 0.0 && (rest < 0.0) != (right < 0.0) { rest + right } else { rest }
        }),
    }
}
