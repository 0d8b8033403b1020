//! Option values with a spelling of their own: lengths of time, sizes, and lists that may be a single item.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};

use crate::PlanError;

/// A length of time, written `100ms`, `5s`, `1m` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period(pub Duration);

impl Period {
    pub(super) const FORMAT: &str = "period";
    /// Long enough for any purpose, and short enough to add to any clock.
    const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

    /// So many seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// So many milliseconds.
    pub const fn milliseconds(milliseconds: u64) -> Self {
        Self(Duration::from_millis(milliseconds))
    }
}

impl FromStr for Period {
    type Err = PlanError;

    fn from_str(text: &str) -> Result<Self, PlanError> {
        match humantime::parse_duration(text.trim()) {
            Ok(length) if length <= Self::LONGEST => Ok(Self(length)),
            Ok(_) => Err(PlanError::new(format_args!("`{text}` is out of range")).hint("it must be at most 100 years")),
            Err(_) => Err(PlanError::new(format_args!("`{text}` is not a length of time"))
                .hint("write a number and a unit, such as `100ms`, `5s`, `1m` or `2h`")),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A number of bytes, written `4096`, `64KiB`, `128MiB` or `1GB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Size(pub u64);

impl Size {
    pub(super) const FORMAT: &str = "size";

    /// So many mebibytes.
    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }
}

impl FromStr for Size {
    type Err = PlanError;

    fn from_str(text: &str) -> Result<Self, PlanError> {
        text.trim().parse::<bytesize::ByteSize>().map(|size| Self(size.0)).map_err(|_| {
            PlanError::new(format_args!("`{text}` is not a size")).hint("write one such as `64KiB`, `128MiB` or `1GB`")
        })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut units = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter();
        let (shift, unit) =
            units.find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift).unwrap_or((0, "B"));
        write!(f, "{}{unit}", self.0 >> shift)
    }
}

macro_rules! spelled_as_text {
    ($unit:ident, $types:tt) => {
        impl TryFrom<String> for $unit {
            type Error = PlanError;

            fn try_from(text: String) -> Result<Self, PlanError> {
                text.parse()
            }
        }

        impl From<$unit> for String {
            fn from(value: $unit) -> Self {
                value.to_string()
            }
        }

        impl JsonSchema for $unit {
            fn schema_name() -> Cow<'static, str> {
                stringify!($unit).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": $types, "format": Self::FORMAT})
            }
        }
    };
}

spelled_as_text!(Period, "string");
spelled_as_text!(Size, ["string", "integer"]);

/// A list, which may be written without brackets when it has one item.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct List<T>(pub Vec<T>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match OneOrMany::deserialize(deserializer)? {
            OneOrMany::Many(items) => items,
            OneOrMany::One(item) => vec![item],
        }))
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("List_of_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        OneOrMany::<T>::json_schema(generator)
    }
}
