//! A column's type, as the catalog spells it and as `create table` takes it.

use std::fmt;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use serde::{Deserialize, Serialize};
use tailrace_core::database::Meaning;
use tailrace_core::schema::timestamp;

use crate::name::constant;

/// What decides how a type's values are read and written. A time has the digits of its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer { bytes: u8, is_unsigned: bool },
    Year,
    Bit(u8),
    Float,
    Double,
    Decimal(u8, u8),
    Date,
    DateTime(u8),
    Timestamp(u8),
    Time(u8),
    Text(Length),
    Binary(Length),
    Enum,
    Set,
    Json,
    Geometry,
    Vector(u32),
}

/// How much text or how many bytes a type holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Length {
    /// Padded to so many characters.
    Fixed(u32),
    /// Up to so many characters.
    Varying(u32),
    /// A `text` or `blob` of up to so many bytes.
    Large(u32),
}

/// It is stored as it is displayed, which is safe in a statement, since only known words and numbers are parsed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct SqlType {
    pub kind: Kind,
    /// Of an `enum` or a `set`.
    pub labels: Vec<String>,
    pub collation: Option<String>,
    name: String,
    /// Its numbers in brackets, and the words after them but for the collation.
    details: String,
}

impl SqlType {
    /// Reads a type such as `int unsigned`, `enum('a','b') collate utf8mb4_bin` or `point srid 4326`.
    pub fn parse(text: &str) -> Option<Self> {
        let (name, mut rest) = text.split_at(text.find(['(', ' ']).unwrap_or(text.len()));
        let (mut labels, mut numbers, mut details) = (Vec::new(), Vec::new(), String::new());
        if matches!(name, "enum" | "set") {
            (labels, rest) = parse_labels(rest)?;
        } else if let Some(inside) = rest.strip_prefix('(') {
            let (inside, after) = inside.split_once(')')?;
            numbers = inside.split(',').map(|number| number.parse::<u32>().ok()).collect::<Option<_>>()?;
            (details, rest) = (format!("({inside})"), after);
        }
        let (mut words, mut collation) = (rest.split_whitespace(), None);
        while let Some(word) = words.next() {
            let is_plain = |word: &&str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            match word {
                "unsigned" | "zerofill" => details += &format!(" {word}"),
                "srid" => details += &format!(" srid {}", words.next()?.parse::<u32>().ok()?),
                "collate" => collation = Some(words.next().filter(is_plain)?.to_owned()),
                _ => return None,
            }
        }
        let kind = kind_of(name, &numbers, details.contains("unsigned"))?;
        Some(Self { kind, labels, collation, name: name.to_owned(), details })
    }

    /// The character set of text.
    pub fn charset(&self) -> &str {
        self.collation.as_deref().and_then(|name| name.split('_').next()).unwrap_or("binary")
    }

    pub fn has_date(&self) -> bool {
        matches!(self.kind, Kind::Date | Kind::DateTime(_) | Kind::Timestamp(_))
    }

    /// The type that its values are read as.
    pub fn arrow(&self) -> DataType {
        match self.kind {
            Kind::Bit(1) => DataType::Boolean,
            Kind::Integer { bytes: 8, is_unsigned: true } | Kind::Bit(64) => DataType::Decimal128(20, 0),
            Kind::Integer { bytes: 8, .. } | Kind::Integer { bytes: 4, is_unsigned: true } => DataType::Int64,
            Kind::Bit(_) => DataType::Int64,
            Kind::Integer { .. } | Kind::Year => DataType::Int32,
            Kind::Float => DataType::Float32,
            Kind::Double => DataType::Float64,
            Kind::Decimal(digits @ ..=DECIMAL128_MAX_PRECISION, scale) => DataType::Decimal128(digits, scale as i8),
            Kind::Date => DataType::Date32,
            Kind::DateTime(_) | Kind::Timestamp(_) => timestamp(),
            Kind::Binary(_) | Kind::Geometry => DataType::Binary,
            Kind::Vector(_) => DataType::new_list(DataType::Float32, true),
            Kind::Decimal(..) | Kind::Time(_) | Kind::Text(_) | Kind::Enum | Kind::Set | Kind::Json => DataType::Utf8,
        }
    }

    /// What those values stand for in another system.
    pub fn meaning(&self) -> Option<Meaning> {
        match self.kind {
            Kind::Json => Some(Meaning::Json),
            Kind::Decimal(digits, _) if digits > DECIMAL128_MAX_PRECISION => Some(Meaning::Numeric),
            Kind::DateTime(_) => Some(Meaning::LocalTimestamp),
            // It may be negative, or over a day.
            Kind::Time(_) => Some(Meaning::Interval),
            Kind::Enum => Some(Meaning::Enum { name: String::new(), labels: self.labels.clone() }),
            _ => None,
        }
    }

    /// Whether it is of the same family as `other`, and holds each of its values unchanged.
    pub fn holds(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            (Kind::Integer { bytes, is_unsigned }, Kind::Integer { bytes: narrow, is_unsigned: was_unsigned }) => {
                if is_unsigned == was_unsigned {
                    bytes >= narrow
                } else {
                    was_unsigned && bytes > narrow
                }
            }
            (Kind::Decimal(digits, scale), Kind::Decimal(narrow, fraction)) => {
                scale >= fraction && digits.saturating_sub(scale) >= narrow.saturating_sub(fraction)
            }
            (Kind::Decimal(digits, scale), Kind::Integer { bytes, is_unsigned }) => {
                let bits = 8 * u32::from(bytes) - u32::from(!is_unsigned);
                u32::from(digits.saturating_sub(scale)) > (1u128 << bits).ilog10()
            }
            (Kind::Double, Kind::Float | Kind::Double) | (Kind::Float, Kind::Float) => {
                self.details.is_empty() || self.details == other.details
            }
            (Kind::Bit(wide), Kind::Bit(narrow))
            | (Kind::DateTime(wide), Kind::DateTime(narrow) | Kind::Timestamp(narrow))
            | (Kind::Timestamp(wide), Kind::Timestamp(narrow))
            | (Kind::Time(wide), Kind::Time(narrow)) => wide >= narrow,
            (Kind::Vector(wide), Kind::Vector(narrow)) => wide >= narrow,
            (Kind::Text(wide), Kind::Text(narrow)) => {
                wide.holds(narrow, 4) && (self.charset() == other.charset() || self.charset() == "utf8mb4")
            }
            (Kind::Binary(Length::Fixed(_)), Kind::Binary(_)) => self.kind == other.kind,
            (Kind::Binary(wide), Kind::Binary(narrow)) => wide.holds(narrow, 1),
            (Kind::Enum, Kind::Enum) | (Kind::Set, Kind::Set) => {
                other.labels.iter().all(|label| self.labels.contains(label))
            }
            (Kind::Geometry, Kind::Geometry) => self == other || self.name == "geometry" && self.details.is_empty(),
            (own, other) => own == other,
        }
    }
}

impl Length {
    fn holds(self, other: Self, character_bytes: u32) -> bool {
        match (self, other) {
            (Self::Fixed(wide), Self::Fixed(narrow)) | (Self::Large(wide), Self::Large(narrow)) => wide >= narrow,
            (Self::Varying(wide), Self::Fixed(narrow) | Self::Varying(narrow) | Self::Large(narrow)) => wide >= narrow,
            (Self::Large(wide), Self::Fixed(narrow) | Self::Varying(narrow)) => wide / character_bytes >= narrow,
            (Self::Fixed(_), _) => false,
        }
    }
}

fn kind_of(name: &str, numbers: &[u32], is_unsigned: bool) -> Option<Kind> {
    let small = |at: usize| u8::try_from(numbers.get(at).copied().unwrap_or(0)).ok();
    let (integer, fraction) = (|bytes| Kind::Integer { bytes, is_unsigned }, small(0).filter(|digits| *digits <= 6));
    let large = |size: &str| {
        let bytes = ["tiny", "", "medium", "long"].iter().position(|known| *known == size)?;
        Some(Length::Large(u32::MAX >> (24 - 8 * bytes)))
    };
    Some(match name {
        "tinyint" => integer(1),
        "smallint" => integer(2),
        "mediumint" => integer(3),
        "int" => integer(4),
        "bigint" => integer(8),
        "year" => Kind::Year,
        "bit" => Kind::Bit(small(0)?),
        "float" => Kind::Float,
        "double" => Kind::Double,
        "decimal" => Kind::Decimal(small(0)?, small(1)?),
        "date" => Kind::Date,
        "datetime" => Kind::DateTime(fraction?),
        "timestamp" => Kind::Timestamp(fraction?),
        "time" => Kind::Time(fraction?),
        "char" => Kind::Text(Length::Fixed(*numbers.first()?)),
        "varchar" => Kind::Text(Length::Varying(*numbers.first()?)),
        "binary" => Kind::Binary(Length::Fixed(*numbers.first()?)),
        "varbinary" => Kind::Binary(Length::Varying(*numbers.first()?)),
        "enum" => Kind::Enum,
        "set" => Kind::Set,
        "json" => Kind::Json,
        "vector" => Kind::Vector(*numbers.first()?),
        "geometry" | "point" | "linestring" | "polygon" | "geomcollection" => Kind::Geometry,
        "multipoint" | "multilinestring" | "multipolygon" => Kind::Geometry,
        _ if let Some(size) = name.strip_suffix("text") => Kind::Text(large(size)?),
        _ => Kind::Binary(large(name.strip_suffix("blob")?)?),
    })
}

/// Reads `('a','b')`, and gives what follows too.
fn parse_labels(text: &str) -> Option<(Vec<String>, &str)> {
    let (mut labels, mut letters) = (Vec::new(), text.strip_prefix('(')?.chars());
    loop {
        let mut label = String::new();
        letters.next().filter(|letter| *letter == '\'')?;
        let after = loop {
            match letters.next()? {
                '\'' => match letters.next()? {
                    '\'' => label.push('\''),
                    after => break after,
                },
                '\\' => label.push(match letters.next()? {
                    '0' => '\0',
                    'n' => '\n',
                    'r' => '\r',
                    other => other,
                }),
                other => label.push(other),
            }
        };
        labels.push(label);
        if after != ',' {
            return (after == ')').then_some((labels, letters.as_str()));
        }
    }
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if matches!(self.kind, Kind::Enum | Kind::Set) {
            write!(f, "({})", Vec::from_iter(self.labels.iter().map(|label| constant(label))).join(","))?;
        }
        f.write_str(&self.details)?;
        self.collation.iter().try_for_each(|name| write!(f, " collate {name}"))
    }
}

impl From<SqlType> for String {
    fn from(kind: SqlType) -> Self {
        kind.to_string()
    }
}

impl TryFrom<String> for SqlType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("the type `{text}` is not known"))
    }
}
