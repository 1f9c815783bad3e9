//! What a value may be used as, and the conversions that get it there.

use super::Reliance;
use super::builder::Builder;
use crate::data::{Column, Form, Kind, Leaf, MISSING_INT, Repr, Shape, Slot, Texts, number};
use crate::error::{Error, Result, Span, shown};
use crate::expr::{Faults, convert};

/// A checked expression, with its slots in the current block.
#[derive(Clone)]
pub(super) struct Term {
    pub shape: Shape,
    /// What a message calls it: a path in backticks, or a few words.
    pub label: String,
    pub span: Span,
    /// The spelling of a plain literal or a parameter.
    pub constant: Option<String>,
}

impl Term {
    pub fn new(shape: impl Into<Shape>, label: impl Into<String>, span: Span) -> Term {
        Term { shape: shape.into(), label: label.into(), span, constant: None }
    }

    /// The same place and label for another shape, such as an item of this list.
    pub fn with_shape(&self, shape: impl Into<Shape>) -> Term {
        Term::new(shape, &self.label, self.span)
    }

    pub fn kind(&self) -> Option<&Kind> {
        self.shape.leaf().map(|leaf| &leaf.kind)
    }

    /// Whether this is a text written out in the script.
    pub fn is_quoted(&self) -> bool {
        self.constant.is_some() && self.shape.leaf().is_some_and(|leaf| leaf.kind.is_text() && !leaf.is_inferred())
    }

    /// The meta error for a term that is not the `wanted` that its place needs.
    pub fn mismatch(&self, wanted: &str) -> Error {
        let mut of = self.shape.to_type().to_string();
        if let Some((cut, _)) = of.char_indices().nth(100) {
            of.replace_range(cut.., "…");
        }
        let error = Error::meta(format!("{} is {of}, but {wanted} is needed here", self.label)).at(self.span);
        match &self.shape {
            Shape::List(..) if matches!(wanted, "a number" | "text") => {
                error.hint("work on its items with `map(list, x => …)`, or give each a row with `explode`")
            }
            Shape::List(..) => error.hint("test its items with `any(list, x => …)`, or give each a row with `explode`"),
            Shape::Union(_) => error.hint("`convert` it to one type first"),
            Shape::Entity(_) => error.hint("name one of its fields"),
            Shape::Leaf(_) if wanted == "a list" && self.is_quoted() => {
                error.hint(format!("a list goes in square brackets: [{}]", self.label))
            }
            Shape::Leaf(_) => error,
        }
    }

    pub fn leaf(&self, wanted: &str) -> Result<&Leaf> {
        self.shape.leaf().ok_or_else(|| self.mismatch(wanted))
    }

    /// The part of a key of `split … pairs`, whose other member is the `true` of a key that stood alone. Few keys are
    /// written both ways, so this union may stand for a text, a number or a condition.
    pub fn keyed_part(&self) -> Option<&Leaf> {
        let Shape::Union(members) = &self.shape else { return None };
        let [Shape::Leaf(part), Shape::Leaf(flag)] = &members[..] else { return None };
        (part.form == Form::Part && flag.kind == Kind::Bool).then_some(part)
    }
}

/// Whether a leaf may stand where text is needed.
pub(super) fn is_textual(leaf: &Leaf) -> bool {
    leaf.kind.is_text() || leaf.kind == Kind::Unknown || leaf.is_inferred()
}

/// Whether a leaf may stand where a number is needed.
pub(super) fn is_numeric(leaf: &Leaf) -> bool {
    leaf.kind.is_number() || leaf.kind == Kind::Unknown || leaf.form == Form::Part
}

impl Builder<'_> {
    /// The same text in every row. `None` is missing.
    pub fn constant(&mut self, spelling: Option<&str>, kind: Kind) -> Leaf {
        let one = Texts::repeated(spelling.map(str::as_bytes), 1);
        let slot = self.compute(&[], Repr::Text, move |frame| Ok(one.with_ranges(vec![one.ranges[0]; frame.len()])));
        Leaf { slot, kind, form: Form::Spelled, optional: spelling.is_none(), tag: None }
    }

    /// A column of missing values that is stored as `repr`.
    pub fn missing(&mut self, repr: Repr) -> Slot {
        self.compute(&[], repr, |frame| Ok(Column::Missing(frame.len())))
    }

    /// A table cell as a plain spelling of its kind: markers are missing, and decimal commas are points.
    pub fn cleaned(&mut self, leaf: &Leaf) -> Leaf {
        self.rely_on(leaf, Reliance::Kind);
        self.cleaned_as(leaf, leaf.kind.clone())
    }

    /// [`Builder::cleaned`] for a use that sees only the text and whether it is missing.
    fn unmarked(&mut self, leaf: &Leaf) -> Leaf {
        self.rely_on(leaf, Reliance::Markers);
        self.cleaned_as(leaf, leaf.kind.clone())
    }

    /// [`Builder::cleaned`] for a use that would be the same whatever the column turns out to be.
    pub fn cleaned_as(&mut self, leaf: &Leaf, kind: Kind) -> Leaf {
        let (slot, Some(style)) = (leaf.slot, leaf.style().cloned()) else { return leaf.clone() };
        let as_kind = kind.clone();
        let slot = if kind.is_text() && style.missing.is_empty() {
            slot
        } else {
            self.compute(&[slot], self.slots.repr(slot).clone(), move |frame| {
                Ok(convert::cleaned(&frame.get(slot).texts(), &style, &as_kind))
            })
        };
        Leaf { slot, kind, form: Form::Spelled, ..leaf.clone() }
    }

    /// [`Builder::cleaned`] at every depth.
    pub fn cleaned_shape(&mut self, shape: &Shape) -> Result<Shape> {
        self.map_leaves(shape, &mut |builder, leaf| Ok(builder.cleaned(leaf).into()))
    }

    /// `shape` with each leaf, at any depth, replaced by what `change` makes of it.
    pub fn map_leaves(
        &mut self,
        shape: &Shape,
        change: &mut dyn FnMut(&mut Self, &Leaf) -> Result<Shape>,
    ) -> Result<Shape> {
        Ok(match shape {
            Shape::Leaf(leaf) => change(self, leaf)?,
            Shape::List(list, item) => self.each(*list, |builder| builder.map_leaves(item, change))?,
            Shape::Entity(fields) => {
                let fields = fields.iter().map(|(name, field)| Ok((name.clone(), self.map_leaves(field, change)?)));
                Shape::Entity(fields.collect::<Result<_>>()?)
            }
            Shape::Union(members) => {
                Shape::Union(members.iter().map(|member| self.map_leaves(member, change)).collect::<Result<_>>()?)
            }
        })
    }

    /// Any plain value as the text that would be written for it.
    pub fn spelled(&mut self, leaf: &Leaf) -> Leaf {
        let slot = leaf.slot;
        match leaf.form {
            Form::Native => {
                let slot = self.compute(&[slot], Repr::Text, move |frame| Ok(convert::spell(frame.get(slot))));
                Leaf { slot, form: Form::Spelled, ..leaf.clone() }
            }
            _ => self.unmarked(leaf),
        }
    }

    /// Texts that spell a plain value of any kind, or of a union of such, as an f-string does.
    pub fn as_spelling(&mut self, term: &Term) -> Result<Slot> {
        let Shape::Union(members) = &term.shape else { return Ok(self.spelled(term.leaf("a plain value")?).slot) };
        let mut spellings = Vec::new();
        for member in members {
            let leaf = member.leaf().ok_or_else(|| term.mismatch("a plain value"))?;
            spellings.push(Leaf::computed(self.spelled(leaf).slot, Kind::Text).into());
        }
        Ok(self.first_present(&spellings)?.slots()[0])
    }

    /// The texts of a text, or of a table cell of any inferred kind.
    pub fn as_text(&mut self, term: &Term) -> Result<Slot> {
        if term.keyed_part().is_some() {
            return self.as_spelling(term);
        }
        let leaf = term.leaf("text")?;
        if !is_textual(leaf) {
            return Err(term.mismatch("text").hint("`text(…)` converts it"));
        }
        Ok(self.cleaned_as(leaf, Kind::Text).slot)
    }

    /// The leaf of a term that may stand where a number is needed.
    pub fn number_leaf<'t>(&self, term: &'t Term) -> Result<&'t Leaf> {
        let leaf = term.keyed_part().map_or_else(|| term.leaf("a number"), Ok)?;
        if is_numeric(leaf) {
            return Ok(leaf);
        }
        let error = term.mismatch("a number");
        Err(match leaf.style().and_then(|style| style.non_number.as_deref()) {
            Some(cell) => error.hint(format!("it holds {}, which is no number; {}", shown(cell), number_remedy(cell))),
            None if leaf.kind.is_text() => error.hint("`int(…)` and `float(…)` convert text, and f\"{a}{b}\" joins it"),
            None => error,
        })
    }

    /// The spellings of a number that is not native. Cells and parts may still hold markers, or other text.
    pub fn number_spellings(&mut self, leaf: &Leaf) -> Slot {
        let is_special = leaf.style().is_some_and(|style| style.has_decimal_comma || !style.missing.is_empty());
        if is_special { self.cleaned_as(leaf, Kind::Float).slot } else { leaf.slot }
    }

    /// The nearest floats to any leaf's numbers. A marker is missing, and other text is a fault.
    pub fn floats_of(&mut self, leaf: &Leaf, term: &Term, faults: Faults, is_arithmetic: bool) -> Slot {
        let slot = leaf.slot;
        if leaf.form == Form::Native && leaf.kind == Kind::Float {
            return slot;
        }
        if leaf.form == Form::Native {
            return self
                .compute(&[slot], Repr::Float, move |frame| Ok(convert::ints_to_floats(&frame.get(slot).ints())));
        }
        let constant = term.constant.as_ref().and_then(|spelling| number::parse_float(spelling.as_bytes()));
        if let Some(value) = constant.filter(|value| value.is_normal()) {
            return self.compute(&[], Repr::Float, move |frame| Ok(vec![value; frame.len()]));
        }
        let name = [["compared", "float"], ["tested", "tried"]][usize::from(faults != Faults::Stop)]
            [usize::from(is_arithmetic)];
        self.converted(slot, name, |builder| {
            let (slot, label) = (builder.number_spellings(leaf), term.label.clone());
            let notes = is_arithmetic.then(|| builder.settings.notes.clone());
            builder.compute(&[slot], Repr::Float, move |frame| {
                convert::read_floats(&frame.get(slot).texts(), &label, faults, notes.as_ref())
            })
        })
    }

    /// The floats of a number, for arithmetic.
    pub fn as_float(&mut self, term: &Term) -> Result<Slot> {
        let leaf = self.number_leaf(term)?;
        Ok(self.floats_of(leaf, term, self.faults, true))
    }

    /// The ints of a number. One that is not whole is a data error.
    pub fn as_int(&mut self, term: &Term) -> Result<Slot> {
        let leaf = self.number_leaf(term)?;
        Ok(self.ints_of(leaf, term))
    }

    /// The ints of any leaf but a bool. A marker is missing, and what is no whole number is a fault.
    pub fn ints_of(&mut self, leaf: &Leaf, term: &Term) -> Slot {
        if leaf.form == Form::Native && leaf.kind == Kind::Int {
            return leaf.slot;
        }
        let constant = term.constant.as_ref().and_then(|spelling| number::parse_int(spelling.as_bytes()));
        if let Some(value) = constant.filter(|&value| value != MISSING_INT) {
            return self.compute(&[], Repr::Int, move |frame| Ok(vec![value; frame.len()]));
        }
        self.converted(leaf.slot, "int", |builder| {
            let slot =
                if leaf.form == Form::Native { builder.spelled(leaf).slot } else { builder.number_spellings(leaf) };
            let (label, faults) = (term.label.clone(), builder.faults);
            builder
                .compute(&[slot], Repr::Int, move |frame| convert::read_ints(&frame.get(slot).texts(), &label, faults))
        })
    }

    /// A native int if the term is one, and else a native float.
    pub fn as_number(&mut self, term: &Term) -> Result<Leaf> {
        let leaf = self.number_leaf(term)?;
        let (slot, kind) = if leaf.kind == Kind::Int {
            self.rely_on(leaf, Reliance::Value);
            (self.ints_of(leaf, term), Kind::Int)
        } else {
            (self.as_float(term)?, Kind::Float)
        };
        Ok(Leaf { optional: leaf.optional, ..Leaf::computed(slot, kind) })
    }

    /// The bools of a condition. Whatever reads them takes a missing one as false.
    pub fn as_bool(&mut self, term: &Term) -> Result<Slot> {
        if term.keyed_part().is_some() {
            let spelled = self.spelled_key(term)?;
            return self.as_bool(&spelled);
        }
        let leaf = term.leaf("true or false")?;
        if !matches!(leaf.kind, Kind::Bool | Kind::Unknown) && leaf.form != Form::Part {
            return Err(term.mismatch("true or false").hint(if term.is_quoted() {
                "to test a field for any of several values, write `field in [\"a\", \"b\"]`"
            } else {
                "compare it with something, or ask whether it `is present`"
            }));
        }
        Ok(self.bools_of(leaf, term))
    }

    /// The bools of a bool, or of text that spells them. Other text is a fault.
    pub fn bools_of(&mut self, leaf: &Leaf, term: &Term) -> Slot {
        if leaf.form == Form::Native {
            return leaf.slot;
        }
        let (slot, label, faults) = (self.cleaned_as(leaf, Kind::Bool).slot, term.label.clone(), self.faults);
        self.compute(&[slot], Repr::Bool, move |frame| convert::read_bools(&frame.get(slot).texts(), &label, faults))
    }

    /// Bools that say where `shape` has a value.
    pub fn presence(&mut self, shape: &Shape) -> Slot {
        let mut slots = Vec::new();
        shape.for_each_column(&mut |slot, column| {
            slots.push(column.leaf().map_or(slot, |leaf| self.unmarked(leaf).slot))
        });
        self.compute(&slots.clone(), Repr::Bool, move |frame| {
            let mut any = vec![0; frame.len()];
            for &slot in &slots {
                any.iter_mut().zip(frame.get(slot).presence()).for_each(|(any, is_present)| *any |= is_present);
            }
            Ok(any)
        })
    }

    /// True where `flag` is false or missing.
    pub fn unless(&mut self, flag: Slot) -> Slot {
        self.compute(&[flag], Repr::Bool, move |frame| {
            Ok(frame.get(flag).bools().iter().map(|&flag| u8::from(flag != 1)).collect::<Vec<u8>>())
        })
    }
}

/// What would make a number of `cell`, going by how people write numbers.
fn number_remedy(cell: &[u8]) -> &'static str {
    let is_number = |bytes: &[u8]| crate::data::number::parse_float(bytes).is_some();
    let ungrouped = String::from_utf8_lossy(cell).replace([',', '.', '\'', ' ', '\u{a0}', '\u{202f}'], "");
    let has_one_mark = cell.iter().filter(|byte| b",.".contains(byte)).count() == 1;
    if cell.trim_ascii() != cell && is_number(cell.trim_ascii()) {
        "`float(trim(…))` drops the spaces around it"
    } else if is_number(cell) {
        "a leading zero or `+` marks a code, unless --types declares a number"
    } else if !is_number(ungrouped.as_bytes()) {
        "if that means missing, name it with --missing, or use `try(float(…))`"
    } else if has_one_mark && cell.contains(&b',') {
        "give --decimal ',' for a decimal comma, or use `float(replace(…, \",\", \"\"))` if it groups thousands"
    } else {
        "if its digits are grouped, `replace` the marks between the groups and convert it with `float`"
    }
}
