//! Functions of text.

use std::ops::Range;

use memchr::memmem::Finder;

use super::arguments::texts_in;
use super::{Call, Function};
use crate::data::{Form, Kind, Leaf, MISSING_BOOL, MISSING_INT, Shape};
use crate::error::{Error, Result};
use crate::expr::rows::{pieces, written, zipped};
use crate::expr::text;
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "upper(s)",
        gives: "`s` in capitals",
        example: [r#"upper("brca1")"#, r#""BRCA1""#],
        compile: |builder, call| rewrite(builder, call, text::write_upper),
    },
    Function {
        usage: "lower(s)",
        gives: "`s` in small letters",
        example: [r#"lower("BRCA1")"#, r#""brca1""#],
        compile: |builder, call| rewrite(builder, call, text::write_lower),
    },
    Function {
        usage: "snake_case(s)",
        gives: "the words in lower case, joined by `_`",
        example: [r#"snake_case("HGNCSymbol (old)")"#, r#""hgnc_symbol_old""#],
        compile: |builder, call| rewrite(builder, call, text::write_snake_case),
    },
    Function {
        usage: "camel_case(s)",
        gives: "the words joined, each but the first with a capital",
        example: [r#"camel_case("Gene name")"#, r#""geneName""#],
        compile: |builder, call| rewrite(builder, call, text::write_camel_case),
    },
    Function {
        usage: "complement(s)",
        gives: "each IUPAC base code's complement, in its case. Other characters and alleles such as `<DEL>` stay",
        example: [r#"reverse(complement("AAcgR"))"#, r#""YcgTT""#],
        compile: |builder, call| rewrite(builder, call, text::write_complement),
    },
    Function {
        usage: "trim(s)",
        gives: "`s` less the white space at its ends",
        example: [r#"trim(" a b ")"#, r#""a b""#],
        compile: |builder, call| cut(builder, call, |[whole]| text::trimmed(whole)),
    },
    Function {
        usage: "strip_prefix(s, prefix)",
        gives: "`s` less that start, if it has it",
        example: [r#"strip_prefix("chr7", "chr")"#, r#""7""#],
        compile: |builder, call| cut(builder, call, after_prefix),
    },
    Function {
        usage: "strip_suffix(s, suffix)",
        gives: "`s` less that end, if it has it",
        example: [r#"strip_suffix("a.bam", ".bam")"#, r#""a""#],
        compile: |builder, call| cut(builder, call, before_suffix),
    },
    Function {
        usage: "starts_with(s, prefix)",
        gives: "whether it does",
        example: [r#"starts_with("chr7", "chr")"#, "true"],
        compile: |builder, call| test(builder, call, <[u8]>::starts_with),
    },
    Function {
        usage: "ends_with(s, suffix)",
        gives: "whether it does",
        example: [r#"ends_with("chr7_alt", "_alt")"#, "true"],
        compile: |builder, call| test(builder, call, <[u8]>::ends_with),
    },
    Function {
        usage: "substring(s, start, length?)",
        gives: "a piece; a negative `start` counts from the end, and one out of range gives missing",
        example: [r#"substring("ENSG0001", 4, 2)"#, r#""00""#],
        compile: substring,
    },
    Function {
        usage: "replace(s, old, new)",
        gives: "`s` with every `old` replaced",
        example: [r#"replace("0/1", "/", "-")"#, r#""0-1""#],
        compile: replace,
    },
    Function {
        usage: "pad_left(s, width, fill?)",
        gives: "`s` filled to `width` on the left, by default with spaces, and never cut",
        example: [r#"pad_left("7", 3, "0")"#, r#""007""#],
        compile: |builder, call| pad(builder, call, true),
    },
    Function {
        usage: "pad_right(s, width, fill?)",
        gives: "`s` filled to `width` on the right, by default with spaces, and never cut",
        example: [r#"pad_right("7", 3)"#, r#""7  ""#],
        compile: |builder, call| pad(builder, call, false),
    },
];

/// A wider padding is a mistyped one.
const WIDEST_PADDING: i64 = 10_000;

/// What a function does with one text, on any thread.
trait Write: Fn(&[u8], &mut Vec<u8>) + Send + Sync + 'static {}
impl<F: Fn(&[u8], &mut Vec<u8>) + Send + Sync + 'static> Write for F {}

fn rewrite(builder: &mut Builder, call: &Call, write: impl Write) -> Result<Shape> {
    let term = call.term(builder, 0)?;
    rewritten(builder, &term, write)
}

fn rewritten(builder: &mut Builder, term: &Term, write: impl Write) -> Result<Shape> {
    let slots = builder.as_texts([term])?;
    let leaf = builder.result(Kind::Text, [term], &slots, move |frame| {
        written(&texts_in(frame, slots), |_, [whole], out| {
            write(whole, out);
            Ok(true)
        })
    });
    Ok(leaf.into())
}

/// A piece of a part is a part, so that `trim` does not keep it from being read as a number.
fn as_piece(piece: Leaf, whole: &Term) -> Shape {
    let is_part = whole.shape.leaf().is_some_and(|whole| whole.form == Form::Part);
    if is_part { Leaf { form: Form::Part, ..piece } } else { piece }.into()
}

fn cut<const N: usize>(
    builder: &mut Builder,
    call: &Call,
    piece: impl Fn([&[u8]; N]) -> Range<usize> + Send + Sync + 'static,
) -> Result<Shape> {
    let terms = call.terms::<N>(builder)?;
    let slots = builder.as_texts(terms.each_ref())?;
    let leaf = builder.result(Kind::Text, &terms, &slots, move |frame| {
        Ok(pieces(&texts_in(frame, slots), |_, values| Some(piece(values))))
    });
    Ok(as_piece(leaf, &terms[0]))
}

fn after_prefix([whole, prefix]: [&[u8]; 2]) -> Range<usize> {
    (if whole.starts_with(prefix) { prefix.len() } else { 0 })..whole.len()
}

fn before_suffix([whole, suffix]: [&[u8]; 2]) -> Range<usize> {
    0..whole.strip_suffix(suffix).unwrap_or(whole).len()
}

fn test(
    builder: &mut Builder,
    call: &Call,
    holds: impl Fn(&[u8], &[u8]) -> bool + Send + Sync + 'static,
) -> Result<Shape> {
    let terms = call.terms(builder)?;
    tested(builder, &terms, holds)
}

fn tested(
    builder: &mut Builder,
    terms: &[Term; 2],
    holds: impl Fn(&[u8], &[u8]) -> bool + Send + Sync + 'static,
) -> Result<Shape> {
    let slots = builder.as_texts(terms.each_ref())?;
    let leaf = builder.result(Kind::Bool, terms, &slots, move |frame| {
        let flag =
            |values: Option<[&[u8]; 2]>| values.map_or(MISSING_BOOL, |[whole, piece]| holds(whole, piece).into());
        Ok(zipped(&texts_in(frame, slots)).map(flag).collect::<Vec<u8>>())
    });
    Ok(leaf.into())
}

/// Finds where a text first holds the value of `wanted`. For a constant, the search is prepared once.
fn searcher(wanted: &Term) -> impl Fn(&[u8], &[u8]) -> Option<usize> + Send + Sync + use<> {
    let finder = wanted.constant.as_ref().map(|wanted| Finder::new(wanted).into_owned());
    move |whole, wanted| {
        finder.as_ref().map_or_else(|| memchr::memmem::find(whole, wanted), |finder| finder.find(whole))
    }
}

pub(super) fn contains(builder: &mut Builder, terms: &[Term; 2]) -> Result<Shape> {
    let find = searcher(&terms[1]);
    tested(builder, terms, move |whole, wanted| find(whole, wanted).is_some())
}

pub(super) fn len(builder: &mut Builder, term: &Term) -> Result<Shape> {
    let slot = builder.as_text(term)?;
    let leaf = builder.result(Kind::Int, [term], &[slot], move |frame| {
        let length = |whole: Option<&[u8]>| whole.map_or(MISSING_INT, |whole| text::length(whole) as i64);
        Ok(frame.get(slot).texts().iter().map(length).collect::<Vec<i64>>())
    });
    Ok(leaf.into())
}

pub(super) fn reverse(builder: &mut Builder, term: &Term) -> Result<Shape> {
    rewritten(builder, term, text::write_reversed)
}

fn substring(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let [whole, start] = call.terms(builder)?;
    let count = call.term_or(builder, 2, &i64::MAX.to_string(), Kind::Int)?;
    let (slot, starts, counts) = (builder.as_text(&whole)?, builder.as_int(&start)?, builder.as_int(&count)?);
    let leaf = builder.result(Kind::Text, [], &[slot, starts, counts], move |frame| {
        // A missing int is so far below zero that it is out of range as a start and as a length.
        let (starts, counts) = (frame.get(starts).ints(), frame.get(counts).ints());
        Ok(pieces(&texts_in(frame, [slot]), |row, [whole]| text::substring(whole, starts[row], counts[row])))
    });
    Ok(as_piece(Leaf { optional: true, ..leaf }, &whole))
}

fn replace(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let terms = call.terms::<3>(builder)?;
    let (slots, find) = (builder.as_texts(terms.each_ref())?, searcher(&terms[1]));
    let leaf = builder.result(Kind::Text, &terms, &slots, move |frame| {
        written(&texts_in(frame, slots), |_, [mut rest, old, new], out| {
            while let Some(at) = find(rest, old).filter(|_| !old.is_empty()) {
                out.extend_from_slice(&rest[..at]);
                out.extend_from_slice(new);
                rest = &rest[at + old.len()..];
            }
            out.extend_from_slice(rest);
            Ok(true)
        })
    });
    Ok(leaf.into())
}

fn pad(builder: &mut Builder, call: &Call, is_left: bool) -> Result<Shape> {
    let ([whole, width], fill) = (call.terms(builder)?, call.term_or(builder, 2, " ", Kind::Text)?);
    let too_wide = |width: i64| format!("a width of {width} is past the limit of {WIDEST_PADDING}");
    if let Some(given) =
        width.constant.as_ref().and_then(|given| given.parse().ok()).filter(|&given| given > WIDEST_PADDING)
    {
        return Err(Error::meta(too_wide(given)).at(width.span));
    }
    let (slots, widths, faults) = (builder.as_texts([&whole, &fill])?, builder.as_int(&width)?, builder.faults);
    let leaf = builder.result(Kind::Text, [&whole, &width, &fill], &[slots[0], slots[1], widths], move |frame| {
        let widths = frame.get(widths).ints();
        crate::expr::growth::claim(
            widths.iter().map(|&width| width.clamp(0, WIDEST_PADDING) as usize).sum(),
            "the padding",
        )?;
        written(&texts_in(frame, slots), |row, [whole, fill], out| match widths[row] {
            MISSING_INT => Ok(false),
            width if width > WIDEST_PADDING => faults.raise(row, false, || too_wide(width)),
            width => {
                let lacking = (width.max(0) as usize).saturating_sub(text::length(whole));
                text::write_padding(fill, if is_left { lacking } else { 0 }, out);
                out.extend_from_slice(whole);
                text::write_padding(fill, if is_left { 0 } else { lacking }, out);
                Ok(true)
            }
        })
    });
    Ok(leaf.into())
}
