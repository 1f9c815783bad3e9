//! The `##INFO` and `##FORMAT` lines of a VCF header.

use crate::data::Kind;

pub(in crate::format) struct Definition<'a> {
    /// `INFO` or `FORMAT`.
    pub section: &'static str,
    pub id: &'a [u8],
    pub kind: Kind,
    /// Numbers whose Number is not 1.
    pub is_list: bool,
}

impl<'a> Definition<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Definition<'a>> {
        let (section, mut rest) = ["INFO", "FORMAT"].into_iter().find_map(|section| {
            Some((section, line.strip_prefix(b"##")?.strip_prefix(section.as_bytes())?.strip_prefix(b"=<")?))
        })?;
        rest = rest.trim_ascii_end();
        rest = rest.strip_suffix(b">").unwrap_or(rest);
        let field = |name: &[u8]| {
            let (mut is_quoted, mut is_escaped) = (false, false);
            let mut fields = rest.split(|&byte| {
                is_quoted ^= byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
                byte == b',' && !is_quoted
            });
            fields.find_map(|field| field.trim_ascii().strip_prefix(name))
        };
        let kind = match field(b"Type=")? {
            b"Integer" => Kind::Int,
            b"Float" => Kind::Float,
            b"Flag" => Kind::Bool,
            _ => Kind::Text,
        };
        let is_list = kind.is_number() && field(b"Number=") != Some(b"1");
        Some(Definition { section, id: field(b"ID=")?, kind, is_list })
    }

    /// Whether this definition is true of the values that `other` describes.
    pub fn covers(&self, other: &Definition) -> bool {
        let holds_kind = match (&self.kind, &other.kind) {
            (_, Kind::Unknown) | (Kind::Float, Kind::Int) => true,
            (Kind::Text, other) => *other != Kind::Bool,
            (own, other) => own == other,
        };
        holds_kind && (self.is_list || !other.is_list || !self.kind.is_number())
    }

    /// It keeps the description of the line that it replaces.
    pub fn write(&self, replaced: &[u8], out: &mut Vec<u8>) {
        let number = if self.is_list { "." } else { "1" };
        let (number, of) = match self.kind {
            Kind::Int => (number, "Integer"),
            Kind::Float => (number, "Float"),
            Kind::Bool => ("0", "Flag"),
            _ => (number, "String"),
        };
        let (section, id) = (self.section, String::from_utf8_lossy(self.id));
        out.extend(format!("##{section}=<ID={id},Number={number},Type={of}").bytes());
        match memchr::memmem::find(replaced, b",Description=") {
            Some(at) => out.extend_from_slice(&replaced[at..]),
            None => out.extend(format!(",Description=\"{id}\">\n").bytes()),
        }
    }
}
