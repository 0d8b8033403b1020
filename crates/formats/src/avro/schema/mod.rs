//! An Avro schema: a list of types that name each other by index, since a record may hold itself.

mod canonical;
mod columns;
mod defaults;
mod derive;
mod extent;
mod library;
mod parse;

use std::ops::Index;

use arrow::datatypes::TimeUnit;
use serde_json::Value;

pub(super) use columns::{DURATION_PARTS, READER, VALUE};
pub(super) use derive::field_name;
pub(super) use library::Library;

/// The index of a type in its schema.
pub(super) type Id = usize;

#[derive(Debug)]
pub(super) struct Schema {
    types: Vec<Type>,
    /// One for each type.
    extents: Vec<Extent>,
    pub root: Id,
    /// As it was written, with the types of other files put in where it names them.
    pub text: String,
}

#[derive(Debug)]
pub(super) struct Type {
    pub kind: Kind,
    /// With its namespace. It is empty unless this is a record, an enum or a fixed.
    pub name: String,
    pub aliases: Vec<String>,
    pub logical: Option<Logical>,
    /// The name and the parameters of the Kafka Connect type that a converter made it of.
    pub connect: Option<Box<(String, Value)>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum { symbols: Vec<String>, default: Option<String> },
    Array(Id),
    Map(Id),
    Union(Vec<Id>),
    Record(Vec<Member>),
}

/// A record's field.
#[derive(Debug, PartialEq)]
pub(super) struct Member {
    pub name: String,
    pub aliases: Vec<String>,
    pub id: Id,
    pub default: Option<Value>,
}

/// A local timestamp is a timestamp, since a time with no zone is UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Logical {
    Decimal { precision: u32, scale: u32 },
    BigDecimal,
    Uuid,
    Date,
    Time(TimeUnit),
    Timestamp(TimeUnit),
    Duration,
}

impl Index<Id> for Schema {
    type Output = Type;

    fn index(&self, id: Id) -> &Type {
        &self.types[id]
    }
}

impl Schema {
    /// The branches of a union that are not `null`, or else the type itself.
    pub fn alternatives(&self, id: Id) -> Vec<Id> {
        let all = if let Kind::Union(branches) = &self[id].kind { branches.as_slice() } else { &[id] };
        all.iter().copied().filter(|id| self[*id].kind != Kind::Null).collect()
    }

    /// Whether the whole schema is `bytes`. After a registry's id, Confluent's clients put such a value with no length.
    pub fn is_bytes(&self) -> bool {
        self[self.root].kind == Kind::Bytes
    }

    /// How it spells null, if it has one.
    pub fn null(&self, id: Id) -> Option<Vec<u8>> {
        self.encode_default(id, &Value::Null)
    }

    /// The name of the nested column that holds one of a union's `branches`.
    pub fn branch_name(&self, branches: &[Id], branch: Id) -> &str {
        let name = self[branch].short_name();
        let is_shared = branches.iter().any(|other| *other != branch && self[*other].short_name() == name);
        if is_shared && !self[branch].name.is_empty() { &self[branch].name } else { name }
    }
}

impl Type {
    /// Its name with no namespace, or with no name, its kind.
    pub fn short_name(&self) -> &str {
        if self.name.is_empty() { self.kind.word() } else { unqualified(&self.name) }
    }

    /// As a message shows it.
    pub fn describe(&self) -> String {
        match (&self.kind, self.logical) {
            (kind, Some(logical)) => format!("{} ({})", kind.word(), logical.word()),
            (Kind::Fixed(size), _) => format!("fixed `{}` of {size} bytes", self.name),
            (kind, _) if self.name.is_empty() => kind.word().to_owned(),
            (kind, _) => format!("{} `{}`", kind.word(), self.name),
        }
    }

    /// Whether, as a reader's type, it goes by the name of `written`.
    pub fn answers_to(&self, written: &Type) -> bool {
        [&self.name].into_iter().chain(&self.aliases).any(|name| unqualified(name) == unqualified(&written.name))
    }
}

impl Kind {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
            Self::Fixed(_) => "fixed",
            Self::Enum { .. } => "enum",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
            Self::Record(_) => "record",
        }
    }

    /// The length of a `fixed`.
    pub fn size(&self) -> Option<usize> {
        if let Self::Fixed(size) = self { Some(*size) } else { None }
    }
}

impl Logical {
    fn word(self) -> &'static str {
        match self {
            Self::Decimal { .. } => "decimal",
            Self::BigDecimal => "big-decimal",
            Self::Uuid => "uuid",
            Self::Date => "date",
            Self::Time(TimeUnit::Millisecond) => "time-millis",
            Self::Time(_) => "time-micros",
            Self::Timestamp(TimeUnit::Millisecond) => "timestamp-millis",
            Self::Timestamp(TimeUnit::Nanosecond) => "timestamp-nanos",
            Self::Timestamp(_) => "timestamp-micros",
            Self::Duration => "duration",
        }
    }
}

fn unqualified(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, name)| name)
}

/// `name` as it is meant within `namespace`.
fn qualified(name: &str, namespace: &str) -> String {
    match name.contains('.') || namespace.is_empty() {
        true => name.trim_start_matches('.').to_owned(),
        false => format!("{namespace}.{name}"),
    }
}

fn namespace_of(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(namespace, _)| namespace)
}

/// The full name of the type that `definition` defines within `namespace`, if it defines one.
fn defined_name(definition: &Value, namespace: &str) -> Option<String> {
    let is_named = matches!(definition["type"].as_str()?, "record" | "error" | "enum" | "fixed");
    let name = definition["name"].as_str().filter(|name| is_named && !name.is_empty())?;
    Some(qualified(name, definition["namespace"].as_str().unwrap_or(namespace)))
}

#[derive(Clone, Debug)]
pub(in crate::avro) enum Extent {
    Fixed(usize),
    Number,
    Sized,
    Sequence(Vec<Extent>),
    Blocks(Box<Extent>),
    Union(Vec<Extent>),
    /// That of a record, which is not copied: it may hold itself, or be named a great many times.
    Record(Id),
}

impl Extent {
    /// One after another. Neighbours of fixed length become one, so every part of a sequence takes some bytes.
    pub fn sequence(parts: impl Iterator<Item = Self>) -> Self {
        let mut joined = Vec::new();
        for part in parts {
            match (joined.last_mut(), part) {
                (_, Self::Fixed(0)) => {}
                (Some(Self::Fixed(sum)), Self::Fixed(more)) => *sum = sum.saturating_add(more),
                (_, part) => joined.push(part),
            }
        }
        match joined[..] {
            [] => Self::Fixed(0),
            [Self::Fixed(size)] => Self::Fixed(size),
            _ => Self::Sequence(joined),
        }
    }
}
