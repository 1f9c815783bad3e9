//! Functions that take a regex.

use std::cell::{RefCell, RefMut};
use std::ops::Range;
use std::sync::atomic::Ordering;

use regex::bytes::{CaptureLocations, Regex};
use thread_local::ThreadLocal;

use super::arguments::texts_in;
use super::{Call, Function};
use crate::data::{self, Form, Kind, Leaf, MISSING_BOOL, Repr, Shape};
use crate::error::{Error, Result, Span, shown};
use crate::expr::rows::{piece_of, written, zipped};
use crate::expr::{Faults, text};
use crate::plan::builder::Builder;
use crate::plan::coerce::Term;
use crate::plan::select::compile_regex;

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "matches(s, regex)",
        gives: "true or false",
        example: [r#"matches("rs12", r"^rs\d+$")"#, "true"],
        compile: matches,
    },
    Function {
        usage: "replace_regex(s, regex, with)",
        gives: r#"`s` with every match replaced. In `with`, `$1`, `\1`, `$name` and `${name}` are groups, and `$$` is `$`"#,
        example: [r#"replace_regex("7:140", r"(\d+):", "chr$1_")"#, r#""chr7_140""#],
        compile: replace_regex,
    },
    Function {
        usage: "extract(s, regex)",
        gives: "the first group of the first match, or without groups the whole match. A constant regex with named groups gives an entity",
        example: [r#"extract("7:140", r"(?<chrom>\w+):(?<pos>\d+)")"#, r#"{"chrom":"7","pos":"140"}"#],
        compile: extract,
    },
];

/// How many of the regexes that come from the rows each thread keeps compiled.
const MOST_KEPT: usize = 32;

/// A regex, and where its groups last matched.
struct Matcher {
    regex: Regex,
    groups: CaptureLocations,
}

impl Matcher {
    fn new(regex: Regex) -> Matcher {
        Matcher { groups: regex.capture_locations(), regex }
    }

    fn group(&self, index: usize) -> Option<Range<usize>> {
        self.groups.get(index).map(|(start, end)| start..end)
    }

    /// The group that `template` starts by naming, if it does, and the length of that reference.
    fn reference(&self, template: &[u8]) -> Result<Option<(usize, usize)>, String> {
        let run = |is_wanted: fn(&u8) -> bool| {
            &template[1..][..template[1..].iter().take_while(|byte| is_wanted(byte)).count()]
        };
        let (name, marks) = match template {
            // A backslash is an ordinary character unless it is before the number of a group.
            [b'\\', digit @ b'1'..=b'9', ..] if usize::from(digit - b'0') < self.groups.len() => (&template[1..2], 1),
            [b'$', b'0'..=b'9', ..] => (run(u8::is_ascii_digit), 1),
            [b'$', b'{', rest @ ..] if rest.contains(&b'}') => {
                (rest.split(|&byte| byte == b'}').next().unwrap_or(rest), 3)
            }
            [b'$', b'a'..=b'z' | b'A'..=b'Z', ..] => (run(|&byte| byte.is_ascii_alphanumeric() || byte == b'_'), 1),
            _ => return Ok(None),
        };
        let numbered =
            data::number::parse_int(name).map(|index| index as usize).filter(|&index| index < self.groups.len());
        let named = || self.regex.capture_names().position(|known| known.map(str::as_bytes) == Some(name));
        let unknown = || format!("the regex has no group {}; a dollar sign is written `$$`", shown(name));
        Ok(Some((numbered.or_else(named).ok_or_else(unknown)?, name.len() + marks)))
    }

    /// Appends `template`, with what the groups matched in `whole` in place of the references to them.
    fn expand(&self, mut template: &[u8], whole: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        while let Some(&first) = template.first() {
            if let Some((group, length)) = self.reference(template)? {
                out.extend_from_slice(&whole[self.group(group).unwrap_or_default()]);
                template = &template[length..];
            } else {
                out.push(first);
                template = template.strip_prefix(b"$$").unwrap_or(&template[1..]);
            }
        }
        Ok(())
    }

    fn replace_all(&mut self, whole: &[u8], template: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        // Finding a match costs much less than finding its groups.
        let is_literal = !template.iter().any(|byte| b"$\\".contains(byte));
        let (mut from, mut last_end) = (0, None);
        while from <= whole.len() {
            let found = match is_literal {
                true => self.regex.find_at(whole, from),
                false => self.regex.captures_read_at(&mut self.groups, whole, from),
            };
            let Some(found) = found else { break };
            from = found.end() + if found.is_empty() { text::width_at(whole, found.end()) } else { 0 };
            if last_end != Some(found.end()) {
                out.extend_from_slice(&whole[last_end.unwrap_or(0)..found.start()]);
                if is_literal {
                    out.extend_from_slice(template)
                } else {
                    self.expand(template, whole, out)?
                }
                last_end = Some(found.end());
            }
        }
        out.extend_from_slice(&whole[last_end.unwrap_or(0)..]);
        Ok(())
    }
}

/// The regex argument of a call. Each thread has its own copies, since threads that share one take turns at its cache.
struct Pattern {
    constant: Option<Regex>,
    matchers: ThreadLocal<RefCell<Vec<Matcher>>>,
    faults: Faults,
}

impl Pattern {
    fn new(builder: &Builder, term: &Term) -> Result<Pattern> {
        let constant = term.constant.as_ref().map(|text| compile_regex(text, term.span)).transpose()?;
        Ok(Pattern { constant, matchers: ThreadLocal::new(), faults: builder.faults })
    }

    fn for_batch(&self) -> Matchers<'_> {
        let kept = self.matchers.get_or(|| RefCell::new(self.constant.iter().cloned().map(Matcher::new).collect()));
        Matchers { pattern: self, kept: kept.borrow_mut() }
    }
}

struct Matchers<'a> {
    pattern: &'a Pattern,
    kept: RefMut<'a, Vec<Matcher>>,
}

impl Matchers<'_> {
    /// The matcher of the regex `source` in `row`. `None` if that is no regex, and faults become missing.
    #[inline]
    fn get(&mut self, row: usize, source: &[u8]) -> Result<Option<&mut Matcher>> {
        let is_wanted = |kept: &Matcher| self.pattern.constant.is_some() || kept.regex.as_str().as_bytes() == source;
        if let Some(known) = self.kept.iter().position(is_wanted) {
            return Ok(self.kept.get_mut(known));
        }
        match compile_regex(&String::from_utf8_lossy(source), Span::default()) {
            Ok(regex) => {
                self.kept.truncate(MOST_KEPT - 1);
                self.kept.insert(0, Matcher::new(regex));
                Ok(self.kept.first_mut())
            }
            Err(error) => self.pattern.faults.raise(row, None, || format!("{}: {error}", shown(source))),
        }
    }
}

fn matches(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let terms = call.terms::<2>(builder)?;
    let (slots, pattern) = (builder.as_texts(terms.each_ref())?, Pattern::new(builder, &terms[1])?);
    let leaf = builder.result(Kind::Bool, &terms, &slots, move |frame| {
        let (mut matchers, mut flags) = (pattern.for_batch(), vec![MISSING_BOOL; frame.len()]);
        for (row, values) in zipped(&texts_in(frame, slots)).enumerate() {
            let Some([whole, source]) = values else { continue };
            flags[row] =
                matchers.get(row, source)?.map_or(MISSING_BOOL, |matcher| matcher.regex.is_match(whole).into());
        }
        Ok(flags)
    });
    Ok(leaf.into())
}

fn replace_regex(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let terms = call.terms::<3>(builder)?;
    let (slots, pattern) = (builder.as_texts(terms.each_ref())?, Pattern::new(builder, &terms[1])?);
    if let (Some(regex), Some(template)) = (&pattern.constant, &terms[2].constant) {
        let expanded = Matcher::new(regex.clone()).expand(template.as_bytes(), &[], &mut Vec::new());
        expanded.map_err(|message| Error::meta(message).at(terms[2].span))?;
    }
    let leaf = builder.result(Kind::Text, &terms, &slots, move |frame| {
        let mut matchers = pattern.for_batch();
        written(&texts_in(frame, slots), |row, [whole, source, template], out| {
            let Some(matcher) = matchers.get(row, source)? else { return Ok(false) };
            matcher
                .replace_all(whole, template, out)
                .map(|()| true)
                .or_else(|message| pattern.faults.raise(row, false, || message))
        })
    });
    Ok(leaf.into())
}

fn extract(builder: &mut Builder, call: &Call) -> Result<Shape> {
    let terms = call.terms::<2>(builder)?;
    let (slots, pattern) = (builder.as_texts(terms.each_ref())?, Pattern::new(builder, &terms[1])?);
    let names = pattern.constant.iter().flat_map(|regex| regex.capture_names().enumerate());
    let (mut groups, names): (Vec<usize>, Vec<String>) =
        names.filter_map(|(group, name)| Some((group, name?.to_owned()))).unzip();
    if groups.is_empty() {
        groups.push(1);
    }
    let outputs: Vec<_> = groups.iter().map(|_| builder.slots.add(Repr::Text)).collect();
    let (label, is_expected) = (terms[0].label.clone(), pattern.faults == Faults::BecomeMissing);
    let unmatched = builder.tally(move |count| {
        let values = if count == 1 { "1 value".to_owned() } else { format!("{count} values") };
        (count > 0 && !is_expected)
            .then(|| format!("`extract` found no match in {values} of {label}, and gave missing"))
    });
    builder.compute_many(&slots, &outputs, move |frame| {
        let (columns, mut matchers, mut misses) = (texts_in(frame, slots), pattern.for_batch(), 0);
        let mut parts = vec![vec![data::Range::MISSING; frame.len()]; groups.len()];
        for (row, values) in zipped(&columns).enumerate() {
            let Some([whole, source]) = values else { continue };
            let Some(matcher) = matchers.get(row, source)? else { continue };
            if matcher.regex.captures_read(&mut matcher.groups, whole).is_none() {
                misses += 1;
                continue;
            }
            for (ranges, &group) in parts.iter_mut().zip(&groups) {
                // A regex without groups gives its whole match.
                if let Some(part) = matcher.group(group.min(matcher.groups.len() - 1)).filter(|part| !part.is_empty()) {
                    ranges[row] = piece_of(columns[0].ranges[row], part);
                }
            }
        }
        unmatched.fetch_add(misses, Ordering::Relaxed);
        Ok(parts.into_iter().map(|ranges| columns[0].with_ranges(ranges).into()).collect())
    });
    let part = |slot| Shape::from(Leaf { slot, kind: Kind::Text, form: Form::Part, optional: true, tag: None });
    Ok(if names.is_empty() {
        part(outputs[0])
    } else {
        Shape::Entity(names.into_iter().zip(outputs.into_iter().map(part)).collect())
    })
}
