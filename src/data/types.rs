//! Types as users write and read them.

use std::fmt;
use std::sync::Arc;

/// The type of a plain value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Nothing but missing values so far. It takes the type that its use needs.
    Unknown,
    Text,
    Int,
    Float,
    Bool,
    Date,
    Time,
    Datetime,
    /// Held as base64 text.
    Bytes,
    Enum(Arc<[String]>),
    /// A JSON value kept as its text, such as an object whose keys are data.
    Json,
}

impl Kind {
    const NAMED: [(&str, Kind); 10] = [
        ("missing", Kind::Unknown),
        ("text", Kind::Text),
        ("int", Kind::Int),
        ("float", Kind::Float),
        ("bool", Kind::Bool),
        ("date", Kind::Date),
        ("time", Kind::Time),
        ("datetime", Kind::Datetime),
        ("bytes", Kind::Bytes),
        ("json", Kind::Json),
    ];

    pub fn named(name: &str) -> Option<Kind> {
        Kind::NAMED.into_iter().find(|(known, _)| *known == name).map(|(_, kind)| kind)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Kind::Int | Kind::Float)
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Kind::Text | Kind::Enum(_))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Kind::Enum(values) = self {
            let values: Vec<String> = values.iter().map(|value| serde_json::json!(value).to_string()).collect();
            return write!(out, "enum({})", values.join(", "));
        }
        out.write_str(Kind::NAMED.iter().find(|(_, kind)| kind == self).map_or("", |(name, _)| name))
    }
}

/// `optional` only informs: any value may be missing until `convert … to required` has checked it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Type {
    Plain { kind: Kind, optional: bool, tag: Option<Arc<str>> },
    Entity(Vec<(String, Type)>),
    List(Box<Type>),
    Union(Vec<Type>),
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Type {
        Type::Plain { kind, optional: false, tag: None }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Plain { kind, optional, tag } => {
                write!(out, "{kind}")?;
                tag.iter().try_for_each(|tag| write!(out, "@{tag}"))?;
                out.write_str(if *optional && *kind != Kind::Unknown { "?" } else { "" })
            }
            Type::Entity(fields) => {
                let fields: Vec<_> = fields.iter().map(|(name, of)| format!("{}: {of}", quoted_name(name))).collect();
                write!(out, "{{{}}}", fields.join(", "))
            }
            Type::List(item) => write!(out, "[{item}]"),
            Type::Union(members) => {
                write!(out, "({})", members.iter().map(Type::to_string).collect::<Vec<_>>().join("|"))
            }
        }
    }
}

/// A key as a pipeline would spell it, with no control character left live.
pub(crate) fn quoted_name(name: &str) -> String {
    let is_name = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    if is_name && !name.is_empty() && super::number::Decimal::parse(name.as_bytes()).is_none() {
        return name.to_owned();
    }
    let shown = |letter: char| if letter.is_control() { letter.escape_debug().collect() } else { letter.to_string() };
    format!("`{}`", name.chars().map(shown).collect::<String>())
}
