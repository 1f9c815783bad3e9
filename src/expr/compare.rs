//! Comparisons of columns. With a missing value each is false, except `!=`.

use std::cmp::Ordering;

use crate::data::bytes::{first_bytes, two_words, word};
use crate::data::{Column, MISSING_INT, Texts, number};
use crate::lang::ast::BinaryOperator;

/// Which outcomes make a comparison true: a bit each for less, equal, greater and missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Test(u8);

impl Test {
    pub const LESS: Test = Test(0b0001);
    pub const EQUAL: Test = Test(0b0010);
    pub const AT_MOST: Test = Test(0b0011);

    pub fn of(operator: BinaryOperator) -> Option<Test> {
        Some(Test(match operator {
            BinaryOperator::Less => 0b0001,
            BinaryOperator::Equal => 0b0010,
            BinaryOperator::Greater => 0b0100,
            BinaryOperator::LessOrEqual => 0b0011,
            BinaryOperator::GreaterOrEqual => 0b0110,
            BinaryOperator::NotEqual => 0b1101,
            _ => return None,
        }))
    }

    /// `==` and `!=`, which need no order.
    pub fn is_equality(self) -> bool {
        matches!(self.0, 0b0010 | 0b1101)
    }

    #[inline(always)]
    fn holds(self, outcome: Option<Ordering>) -> u8 {
        self.0 >> outcome.map_or(3, |ordering| ordering as i8 + 1) & 1
    }

    #[inline(always)]
    fn holds_for_equal(self, is_equal: bool) -> u8 {
        u8::from(is_equal) ^ (self.0 >> 3)
    }

    pub fn ints(self, left: &[i64], right: &[i64]) -> Vec<u8> {
        let outcome = |left: i64, right: i64| (left != MISSING_INT && right != MISSING_INT).then(|| left.cmp(&right));
        left.iter().zip(right).map(|(&left, &right)| self.holds(outcome(left, right))).collect()
    }

    /// Numbers by their nearest floats and, where those are equal, by the values that they came from.
    pub fn numbers(self, floats: [&[f64]; 2], exact: [&Column; 2]) -> Vec<u8> {
        let [less, equal, greater, missing] = [0, 1, 2, 3].map(|bit| self.0 >> bit & 1);
        let pairs = || floats[0].iter().zip(floats[1]);
        let flag = |(left, right): (&f64, &f64)| {
            (u8::from(left < right) & less)
                | (u8::from(left == right) & equal)
                | (u8::from(left > right) & greater)
                | (u8::from(left.is_nan() | right.is_nan()) & missing)
        };
        let mut flags: Vec<u8> = pairs().map(flag).collect();
        if !pairs().fold(false, |has_ties, (left, right)| has_ties | (left == right)) {
            return flags;
        }
        let spelled = exact.map(|column| matches!(column, Column::Text(_) | Column::Cell(..)).then(|| column.texts()));
        let is_computed = exact.iter().any(|column| matches!(column, Column::Float(_)));
        for (row, (&value, _)) in pairs().enumerate().filter(|(_, (left, right))| left == right) {
            let spelling = |side: usize| spelled[side].as_ref().and_then(|texts| texts.get(row));
            let longest = (0..2).map(|side| spelling(side).map_or(0, <[u8]>::len)).max().unwrap_or(0);
            // Floats tell apart any two numbers of up to 15 digits within their range.
            let is_sure = match value.is_normal() {
                true => is_computed || (longest <= 15 && value.abs() < 1e15),
                false => longest <= 4,
            };
            if !is_sure {
                let [left, right] = exact.map(|column| super::convert::spell(&column.gather(&[row as u32])));
                let outcome =
                    left.get(0).zip(right.get(0)).and_then(|(left, right)| number::compare_spelled(left, right));
                flags[row] = self.holds(outcome);
            }
        }
        flags
    }

    /// Texts, or binary keys, by their bytes.
    pub fn bytes(self, left: &Texts, right: &Texts) -> Vec<u8> {
        let pairs = left.iter().zip(right.iter());
        if self.is_equality() {
            return pairs.map(|(left, right)| self.holds_for_equal(left.is_some() && left == right)).collect();
        }
        pairs.map(|(left, right)| self.holds(left.zip(right).map(|(left, right)| left.cmp(right)))).collect()
    }

    /// `==` or `!=` against one text.
    pub fn equal_to(self, texts: &Texts, wanted: &[u8]) -> Vec<u8> {
        let (bytes, length) = (texts.bytes.as_slice(), wanted.len());
        if !(1..=16).contains(&length) {
            return texts.iter().map(|text| self.holds_for_equal(text == Some(wanted))).collect();
        }
        // One or two words decide, with no branch on the data.
        let masks = [first_bytes(length), first_bytes(length.saturating_sub(8))];
        let words = two_words(wanted, 0);
        let mut flags = vec![0; texts.len()];
        for (flag, range) in flags.iter_mut().zip(texts.ranges.iter()) {
            let differ = |index: usize| (word(bytes, range.start as usize + 8 * index) ^ words[index]) & masks[index];
            let differences = differ(0) | if length > 8 { differ(1) } else { 0 };
            let own_length = u64::from(range.end).wrapping_sub(range.start.into());
            *flag = self.holds_for_equal(differences | (own_length ^ length as u64) == 0);
        }
        flags
    }
}
