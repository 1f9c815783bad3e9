//! From a call's arguments to a kernel and its result.

use super::Call;
use crate::data::{Column, Frame, Kind, Leaf, Repr, Shape, Slot, Texts};
use crate::error::Result;
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;

impl Call<'_> {
    /// The first `N` arguments.
    pub fn terms<const N: usize>(&self, builder: &mut Builder) -> Result<[Term; N]> {
        let terms = (0..N).map(|index| self.term(builder, index)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| terms[index].clone()))
    }

    /// The argument at `index`, or if it was left out, a constant of `kind`.
    pub fn term_or(&self, builder: &mut Builder, index: usize, default: &str, kind: Kind) -> Result<Term> {
        if index < self.args.len() {
            return self.term(builder, index);
        }
        let term = Term::new(builder.constant(Some(default), kind), default, self.span);
        Ok(Term { constant: Some(default.to_owned()), ..term })
    }
}

/// The text columns in `slots`.
pub(super) fn texts_in<const N: usize>(frame: &Frame, slots: [Slot; N]) -> [Texts; N] {
    slots.map(|slot| frame.get(slot).texts())
}

impl Builder<'_> {
    /// [`Builder::as_text`] of each term.
    pub(super) fn as_texts<const N: usize>(&mut self, terms: [&Term; N]) -> Result<[Slot; N]> {
        let slots = terms.iter().map(|term| self.as_text(term)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| slots[index]))
    }

    /// A function's value of `kind`, which may be missing if one of `terms` may.
    pub(super) fn result<'t, C: Into<Column>>(
        &mut self,
        kind: Kind,
        terms: impl IntoIterator<Item = &'t Term>,
        inputs: &[Slot],
        kernel: impl Fn(&Frame) -> Result<C> + Send + Sync + 'static,
    ) -> Leaf {
        let optional = terms.into_iter().any(|term| !matches!(term.shape, Shape::Leaf(Leaf { optional: false, .. })));
        Leaf { optional, ..Leaf::computed(self.compute(inputs, Repr::native(&kind), kernel), kind) }
    }
}
