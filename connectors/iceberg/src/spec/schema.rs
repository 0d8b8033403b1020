//! A table's columns. Each has an id, by which files name it whatever it is called later.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "struct", rename_all = "kebab-case")]
pub struct Schema {
    #[serde(default)]
    pub schema_id: i32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub identifier_field_ids: Vec<i32>,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub required: bool,
    #[serde(rename = "type")]
    pub kind: Type,
    /// Such as `doc` and `initial-default`.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A list's element and a map's key and value are fields of those names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Written", into = "Written")]
pub enum Type {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal(u8, i8),
    Date,
    Time,
    Timestamp,
    Timestamptz,
    TimestampNs,
    TimestamptzNs,
    String,
    Uuid,
    Fixed(i32),
    Binary,
    Struct(Vec<Field>),
    List(Box<Field>),
    Map(Box<[Field; 2]>),
    /// A type that is not read or written, such as `variant`.
    Other(String),
}

const NAMED: [(&str, Type); 14] = [
    ("boolean", Type::Boolean),
    ("int", Type::Int),
    ("long", Type::Long),
    ("float", Type::Float),
    ("double", Type::Double),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::Timestamp),
    ("timestamptz", Type::Timestamptz),
    ("timestamp_ns", Type::TimestampNs),
    ("timestamptz_ns", Type::TimestamptzNs),
    ("string", Type::String),
    ("uuid", Type::Uuid),
    ("binary", Type::Binary),
];

impl Schema {
    /// The field with this id, at any depth.
    pub fn field(&self, id: i32) -> Option<&Field> {
        self.fields.iter().find_map(|field| field.find(id))
    }

    /// The indexes that lead to a field through structs.
    pub fn path(&self, id: i32) -> Option<Vec<usize>> {
        fn within(fields: &[Field], id: i32) -> Option<Vec<usize>> {
            fields.iter().enumerate().find_map(|(index, field)| match &field.kind {
                _ if field.id == id => Some(vec![index]),
                Type::Struct(fields) => Some([vec![index], within(fields, id)?].concat()),
                _ => None,
            })
        }
        within(&self.fields, id)
    }

    pub fn highest_id(&self) -> i32 {
        fn highest(field: &Field) -> i32 {
            field.kind.children().iter().map(highest).fold(field.id, i32::max)
        }
        self.fields.iter().map(highest).max().unwrap_or(0)
    }
}

impl Field {
    pub fn new(id: i32, name: impl Into<String>, required: bool, kind: Type) -> Self {
        Self { id, name: name.into(), required, kind, other: Map::new() }
    }

    fn find(&self, id: i32) -> Option<&Self> {
        if self.id == id { Some(self) } else { self.kind.children().iter().find_map(|field| field.find(id)) }
    }
}

impl Type {
    /// The fields of a struct, a list or a map.
    pub fn children(&self) -> &[Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_ref(element),
            Self::Map(pair) => &pair[..],
            _ => &[],
        }
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Struct(_) | Self::List(_) | Self::Map(_))
    }

    fn parse(name: &str) -> Option<Self> {
        let within = |start, end| name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
        if let Some((precision, scale)) = within("decimal(", ")").and_then(|both| both.split_once(',')) {
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            return ((1..=38).contains(&precision) && (0..=precision as i8).contains(&scale))
                .then_some(Self::Decimal(precision, scale));
        } else if let Some(length) = within("fixed[", "]") {
            return length.trim().parse().ok().filter(|length| *length > 0).map(Self::Fixed);
        }
        NAMED.into_iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, kind)| kind)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(precision, scale) => write!(f, "decimal({precision}, {scale})"),
            Self::Fixed(length) => write!(f, "fixed[{length}]"),
            Self::Struct(_) => f.write_str("struct"),
            Self::List(element) => write!(f, "list<{}>", element.kind),
            Self::Map(pair) => write!(f, "map<{}, {}>", pair[0].kind, pair[1].kind),
            Self::Other(name) => f.write_str(name),
            _ => f.write_str(NAMED.into_iter().find(|(_, kind)| kind == self).map_or("", |(name, _)| name)),
        }
    }
}

/// A type as JSON has it.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Written {
    Primitive(String),
    Nested(Nested),
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
enum Nested {
    Struct { fields: Vec<Field> },
    List { element_id: i32, element: Type, element_required: bool },
    Map { key_id: i32, key: Type, value_id: i32, value: Type, value_required: bool },
}

impl From<Written> for Type {
    fn from(written: Written) -> Self {
        match written {
            Written::Primitive(name) => Self::parse(&name).unwrap_or(Self::Other(name)),
            Written::Nested(Nested::Struct { fields }) => Self::Struct(fields),
            Written::Nested(Nested::List { element_id, element, element_required }) => {
                Self::List(Field::new(element_id, "element", element_required, element).into())
            }
            Written::Nested(Nested::Map { key_id, key, value_id, value, value_required }) => {
                let value = Field::new(value_id, "value", value_required, value);
                Self::Map([Field::new(key_id, "key", true, key), value].into())
            }
        }
    }
}

impl From<Type> for Written {
    fn from(kind: Type) -> Self {
        Self::Nested(match kind {
            Type::Struct(fields) => Nested::Struct { fields },
            Type::List(element) => {
                Nested::List { element_id: element.id, element_required: element.required, element: element.kind }
            }
            Type::Map(pair) => {
                let [key, Field { id, required, kind, .. }] = *pair;
                Nested::Map { key_id: key.id, key: key.kind, value_id: id, value: kind, value_required: required }
            }
            primitive => return Self::Primitive(primitive.to_string()),
        })
    }
}
