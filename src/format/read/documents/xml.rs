//! The records of XML files as JSONL.
//!
//! One record does not show whether an element repeats or always holds a number, so a first reading finds that out.

use std::io::Read;
use std::sync::Arc;

use indexmap::IndexMap;
use quick_xml::encoding::DecodingReader;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::data::Range;
use crate::data::blocks::glance;
use crate::error::{Error, Fault, Result, relayed};
use crate::format::read::Settings;
use crate::format::read::source::window_limit;
use crate::format::read::table::is_chromosome;
use crate::io::{Input, Location};
use crate::resources::{Resources, size_text};

/// The field for the text of an element that also has attributes or children.
const TEXT: &str = "value";
const MOST_DEPTH: usize = 45;
/// What an element takes beside its text, and so what each counts for against the limit of a record.
const ELEMENT_SIZE: usize = 128;

#[derive(Default)]
struct Element {
    name: String,
    attributes: Vec<(String, String)>,
    children: Vec<Element>,
    /// Where its text lies in that of the whole record, which has its children's too.
    text: std::ops::Range<usize>,
    has_own_text: bool,
}

/// What the values at one path have in common.
#[derive(Default, Clone, Copy)]
struct Values {
    has_any: bool,
    has_non_number: bool,
    has_non_bool: bool,
}

impl Values {
    fn add(&mut self, name: &str, text: &str) {
        let seen = glance(text.as_bytes(), Range::new(0, text.len()));
        self.has_any |= !text.is_empty();
        let is_number = seen.is_number && (!seen.is_whole || text.len() <= 18) && !is_chromosome(name);
        self.has_non_number |= !text.is_empty() && !is_number;
        self.has_non_bool |= !matches!(text, "" | "true" | "false");
    }

    fn write(self, text: &str, out: &mut Vec<u8>) {
        match text {
            // An element that is always empty says something by being there.
            _ if !self.has_any || (self.has_non_number && self.has_non_bool) => write_string(text, out),
            "" => out.extend_from_slice(b"null"),
            _ => out.extend_from_slice(text.as_bytes()),
        }
    }
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    _ = serde_json::to_writer(out, text);
}

/// What the elements at one path have in common.
#[derive(Default)]
struct Outline {
    attributes: IndexMap<String, Values>,
    children: IndexMap<String, Outline>,
    text: Values,
    repeats: bool,
    /// The number of the last parent that had one.
    last_parent: u64,
}

impl Element {
    /// With the text of its children if it has any of its own, as a sentence with a word in italics has.
    fn text<'a>(&self, all: &'a str) -> &'a str {
        if self.has_own_text { all[self.text.clone()].trim_ascii() } else { "" }
    }
}

fn entry<'a, T: Default>(map: &'a mut IndexMap<String, T>, name: &str, paths: &mut usize) -> &'a mut T {
    let index = map.get_index_of(name).unwrap_or_else(|| {
        *paths += 1;
        map.insert_full(name.to_owned(), T::default()).0
    });
    &mut map[index]
}

impl Outline {
    fn add(&mut self, element: &Element, text: &str, elements: &mut u64, paths: &mut usize) {
        *elements += 1;
        let number = *elements;
        self.text.add(&element.name, element.text(text));
        element.attributes.iter().for_each(|(name, value)| entry(&mut self.attributes, name, paths).add(name, value));
        for child in &element.children {
            let outline = entry(&mut self.children, &child.name, paths);
            outline.repeats |= std::mem::replace(&mut outline.last_parent, number) == number;
            outline.add(child, text, elements, paths);
        }
    }

    fn write(&self, element: &Element, text: &str, is_record: bool, out: &mut Vec<u8>) -> Option<()> {
        if self.attributes.is_empty() && self.children.is_empty() && !is_record {
            self.text.write(element.text(text), out);
            return Some(());
        }
        out.push(b'{');
        let key = |name: &str, out: &mut Vec<u8>| {
            out.extend((out.last() != Some(&b'{')).then_some(b','));
            write_string(name, out);
            out.push(b':');
        };
        // No name in XML starts with `@` or `#`, so these cannot clash.
        let text_key =
            if self.children.contains_key(TEXT) || self.attributes.contains_key(TEXT) { "#text" } else { TEXT };
        for (name, value) in &element.attributes {
            key(&if self.children.contains_key(name) { format!("@{name}") } else { name.clone() }, out);
            self.attributes.get(name)?.write(value, out);
        }
        if self.text.has_any {
            key(text_key, out);
            self.text.write(element.text(text), out);
        }
        let numbered = element.children.iter().map(|child| Some((self.children.get_index_of(&child.name)?, child)));
        let mut children: Vec<(usize, &Element)> = numbered.collect::<Option<_>>()?;
        children.sort_by_key(|(index, _)| *index);
        for alike in children.chunk_by(|left, right| left.0 == right.0) {
            let (name, outline) =
                self.children.get_index(alike[0].0).filter(|(_, outline)| outline.repeats || alike.len() == 1)?;
            key(name, out);
            out.extend(outline.repeats.then_some(b'['));
            for (index, (_, child)) in alike.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                outline.write(child, text, false, out)?;
            }
            out.extend(outline.repeats.then_some(b']'));
        }
        out.push(b'}');
        Some(())
    }
}

#[derive(Clone)]
struct Records {
    /// Without one, every child of the root is a record.
    wanted: Option<String>,
    window_limit: usize,
    record_limit: usize,
}

fn begun(start: &BytesStart, text: &str) -> Result<Element, Fault> {
    let mut attributes = Vec::new();
    for attribute in start.attributes() {
        let attribute = attribute?;
        if attribute.key.as_namespace_binding().is_none() {
            attributes
                .push((attribute.key.0.to_owned(), attribute.normalized_value(XmlVersion::Implicit1_0)?.into_owned()));
        }
    }
    Ok(Element { name: start.name().0.to_owned(), attributes, text: text.len()..0, ..Element::default() })
}

impl Records {
    fn too_large(&self, location: &Location) -> Fault {
        let error =
            Error::data(format!("a record of {} is larger than {}", location.name(), size_text(self.record_limit)));
        error.hint("name a smaller element with record=, or raise --memory").into()
    }

    /// Calls `visit` with each record and its text, and `pass` with the name of each element outside the records.
    fn read(
        &self,
        location: &Location,
        visit: &mut dyn FnMut(&Element, &str) -> Result<()>,
        pass: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let mut reader =
            Reader::from_reader(DecodingReader::new(Input::open(location, self.window_limit)?.into_reader().take(0)));
        reader.config_mut().expand_empty_elements = true;
        let (mut buffer, mut open, mut text) = (Vec::new(), Vec::<Element>::new(), String::new());
        let (mut depth, mut size, mut has_root) = (0usize, 0, false);
        let mut step = || -> Result<bool, Fault> {
            buffer.clear();
            let mut add_text = |more: &str, open: &mut Vec<Element>| {
                if let Some(element) = open.last_mut() {
                    element.has_own_text |= !more.trim_ascii().is_empty();
                    text.push_str(more);
                }
            };
            // An event is held whole, so the input ends for one that is too large.
            reader.get_mut().get_mut().set_limit(self.record_limit as u64);
            let event = reader.read_event_into(&mut buffer);
            if reader.get_ref().get_ref().limit() == 0 {
                return Err(self.too_large(location));
            }
            match event? {
                Event::Decl(declaration) if declaration.encoding().is_some() => {
                    reader.get_mut().set_encoding(declaration.encoder().ok_or("its encoding is unknown")?);
                }
                Event::Text(more) => add_text(&more.xml10_content(), &mut open),
                Event::CData(more) => add_text(&more.xml10_content(), &mut open),
                Event::GeneralRef(name) => {
                    let unknown = || format!("the entity &{}; is not one of XML's own", &*name);
                    let letter = name.resolve_char_ref()?.map(String::from);
                    add_text(
                        letter
                            .as_deref()
                            .or(quick_xml::escape::resolve_predefined_entity(&name))
                            .ok_or_else(unknown)?,
                        &mut open,
                    );
                }
                Event::Start(start) => {
                    let is_named = |wanted: &str| start.name().0 == wanted || start.local_name().into_inner() == wanted;
                    if !open.is_empty() || self.wanted.as_deref().map_or(depth == 1, is_named) {
                        open.push(begun(&start, &text)?);
                        size += start.len() + ELEMENT_SIZE;
                    } else {
                        pass(start.name().0);
                    }
                    (depth, has_root) = (depth + 1, true);
                }
                Event::End(_) => {
                    depth = depth.saturating_sub(1);
                    let ended = open.pop().map(|element| Element { text: element.text.start..text.len(), ..element });
                    match (ended, open.last_mut()) {
                        (Some(element), Some(parent)) => parent.children.push(element),
                        (Some(record), None) => {
                            visit(&record, &text)?;
                            text.clear();
                            size = 0;
                        }
                        (None, _) => {}
                    }
                }
                Event::Eof if depth > 0 => return Err("the file is truncated".into()),
                Event::Eof if !has_root => return Err("it has no element".into()),
                Event::Eof => return Ok(false),
                _ => {}
            }
            if open.len() > MOST_DEPTH {
                return Err(format!("a record is nested more than {MOST_DEPTH} deep").into());
            }
            if size + text.len() > self.record_limit {
                return Err(self.too_large(location));
            }
            Ok(true)
        };
        let fault =
            std::iter::repeat_with(&mut step).find(|stepped| !matches!(stepped, Ok(true))).and_then(Result::err);
        fault.map_or(Ok(()), |fault| {
            Err(fault.downcast::<Error>().map_or_else(
                |fault| {
                    let cause = relayed(fault);
                    Error::data(format!(
                        "cannot read {} as XML, near byte {}: {cause}",
                        location.name(),
                        reader.buffer_position()
                    ))
                },
                |error| *error,
            ))
        })
    }
}

pub(in crate::format::read) fn as_jsonl(
    locations: &[Location],
    settings: &Settings,
    resources: &Resources,
) -> Result<Vec<Location>> {
    let window_limit = window_limit(resources.memory);
    let records =
        Records { wanted: settings.options.record.clone(), window_limit, record_limit: resources.record_limit };
    let replayable = |location: &Location| {
        if location.is_replayable() {
            Ok(location.clone())
        } else {
            location.clone().into_file(resources, window_limit)
        }
    };
    let locations = locations.iter().map(replayable).collect::<Result<Vec<_>>>()?;

    let (mut outline, mut elements, mut paths) = (Outline::default(), 0, 0);
    let (mut names, mut others) = (IndexMap::<String, ()>::new(), IndexMap::<String, ()>::new());
    for location in &locations {
        let mut visit = |record: &Element, text: &str| {
            outline.add(record, text, &mut elements, &mut paths);
            entry(&mut names, &record.name, &mut paths);
            let too_many = || {
                Error::data(format!("{} has too many different elements", settings.name)).hint(settings.more_memory())
            };
            if paths > crate::resources::most_columns(resources.memory) { Err(too_many()) } else { Ok(()) }
        };
        records.read(location, &mut visit, &mut |name| {
            _ = (others.len() < 200).then(|| entry(&mut others, name, &mut 0))
        })?;
    }
    let listed = |names: &IndexMap<String, ()>| {
        names.keys().take(10).map(|name| format!("<{}>", name.escape_debug())).collect::<Vec<_>>().join(", ")
    };
    match &records.wanted {
        None if names.len() > 1 => {
            return Err(Error::meta(format!("the root of {} holds {}", settings.name, listed(&names)))
                .hint("say which is a row with record="));
        }
        None => names.keys().for_each(|name| {
            settings.notes.say(format!(
                "{}: each <{}> is a row; record= names another",
                settings.name,
                name.escape_debug()
            ))
        }),
        Some(wanted) if names.is_empty() && others.len() > 1 => {
            let error = Error::meta(format!("{} has no <{}>", settings.name, wanted.escape_debug()));
            return Err(error
                .suggesting(wanted, others.keys().map(String::as_str))
                .hint(format!("it has {}", listed(&others))));
        }
        Some(_) => {}
    }

    let outline = Arc::new(outline);
    let converted = |location: Location| {
        let (records, outline) = (records.clone(), Arc::clone(&outline));
        let memory = crate::io::Compression::from_name(&location.name()).1.decoder_memory(0, window_limit);
        Location::produced(location.name(), memory.once + memory.per_worker, move |supply| {
            let mut write = |record: &Element, text: &str| {
                let changed = || Error::data(format!("{} has changed since the run began", location.name()));
                outline.write(record, text, true, &mut supply.bytes).ok_or_else(changed)?;
                supply.bytes.push(b'\n');
                supply.pass_on()
            };
            records.read(&location, &mut write, &mut |_| {})
        })
    };
    Ok(locations.into_iter().map(converted).collect())
}
