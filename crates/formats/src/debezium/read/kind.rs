//! What an event's schema says of its values, and the columns that hold them.

use arrow::datatypes::TimeUnit::{self, Microsecond, Millisecond, Nanosecond};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields};
use indexmap::IndexMap;
use serde_json::Value;
use tailrace_core::database::{ColumnInfo, Meaning};
use tailrace_core::schema;

use crate::avro::connect::{DECIMAL, PRECISION};

/// State keeps columns in Arrow's IPC format, which nests only so far. What lies deeper is text.
pub(super) const MAX_LEVELS: usize = 16;

/// The fields of a row, or of a nested one.
pub(super) type Row = IndexMap<String, Kind>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// No schema describes it.
    Unknown,
    /// A value that its JSON spells, and the type of its column.
    Plain(DataType, Option<Meaning>),
    /// Its digits are bytes, in base64.
    Decimal {
        precision: Option<i32>,
        scale: i32,
    },
    /// Days since 1970.
    Date,
    Timestamp(TimeUnit),
    /// A time of day, or a length of time.
    Clock(TimeUnit, Meaning),
    List(Box<Kind>),
    /// Its keys are text.
    Map(Box<Kind>),
    Row(Row),
}

impl Kind {
    /// The row of an event with this Connect schema, or of a key, if the schema lists its fields.
    pub fn row(connect: &Value, is_key: bool) -> Option<Row> {
        let after = || connect["fields"].as_array()?.iter().find(|field| field["field"] == "after");
        match Self::new(if is_key { connect } else { after()? }, 0) {
            Self::Row(row) => Some(row),
            _ => None,
        }
    }

    fn new(connect: &Value, level: usize) -> Self {
        if let Some(kind) = connect["name"].as_str().and_then(|name| Self::named(name, &connect["parameters"])) {
            return kind;
        }
        let (plain, inner) = (|kind| Self::Plain(kind, None), |connect| Self::new(connect, level + 1));
        match (connect["type"].as_str().unwrap_or_default(), connect["fields"].as_array()) {
            ("boolean", _) => plain(DataType::Boolean),
            ("int8" | "int16" | "int32", _) => plain(DataType::Int32),
            ("int64", _) => plain(DataType::Int64),
            ("float" | "float32", _) => plain(DataType::Float32),
            ("double" | "float64", _) => plain(DataType::Float64),
            ("string", _) => plain(DataType::Utf8),
            ("bytes", _) => plain(DataType::Binary),
            _ if level >= MAX_LEVELS => Self::Unknown,
            ("array", _) => Self::List(inner(&connect["items"]).into()),
            ("map", _) if connect["keys"]["type"] == "string" => Self::Map(inner(&connect["values"]).into()),
            ("struct", Some(fields)) if !fields.is_empty() => {
                Self::Row(fields.iter().filter_map(|it| Some((it["field"].as_str()?.to_owned(), inner(it)))).collect())
            }
            _ => Self::Unknown,
        }
    }

    fn named(name: &str, parameters: &Value) -> Option<Self> {
        let number = |key: &str| match &parameters[key] {
            Value::String(text) => text.parse().ok(),
            other => other.as_i64()?.try_into().ok(),
        };
        let text = |meaning| Self::Plain(DataType::Utf8, Some(meaning));
        let prefixes = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
        Some(match prefixes.iter().find_map(|prefix| name.strip_prefix(prefix))? {
            _ if name == DECIMAL => Self::Decimal { precision: number(PRECISION), scale: number("scale")? },
            "VariableScaleDecimal" => text(Meaning::Numeric),
            "Date" | "IsoDate" => Self::Date,
            "Timestamp" => Self::Timestamp(Millisecond),
            "MicroTimestamp" | "IsoTimestamp" => Self::Timestamp(Microsecond),
            "NanoTimestamp" => Self::Timestamp(Nanosecond),
            "ZonedTimestamp" => Self::Plain(schema::timestamp(), None),
            "Time" => Self::Clock(Millisecond, Meaning::Time),
            "MicroTime" | "IsoTime" => Self::Clock(Microsecond, Meaning::Time),
            "NanoTime" => Self::Clock(Nanosecond, Meaning::Time),
            "MicroDuration" => Self::Clock(Microsecond, Meaning::Interval),
            "NanoDuration" => Self::Clock(Nanosecond, Meaning::Interval),
            "Interval" => text(Meaning::Interval),
            "Uuid" => text(Meaning::Uuid),
            "Json" => Self::Plain(schema::json(), None),
            _ => return None,
        })
    }

    fn column(&self) -> (DataType, Option<Meaning>) {
        const MOST_DIGITS: i32 = DECIMAL128_MAX_PRECISION as i32;
        match self {
            Self::Unknown => (DataType::Utf8, None),
            Self::Plain(kind, meaning) => (kind.clone(), meaning.clone()),
            Self::Decimal { precision, scale } => match precision.unwrap_or(MOST_DIGITS) {
                digits @ 1..=MOST_DIGITS if (0..=digits).contains(scale) => {
                    (DataType::Decimal128(digits as u8, *scale as i8), None)
                }
                _ => (DataType::Utf8, Some(Meaning::Numeric)),
            },
            Self::Date => (DataType::Date32, None),
            Self::Timestamp(Nanosecond) => (schema::timestamp_nanos(), Some(Meaning::LocalTimestamp)),
            Self::Timestamp(_) => (schema::timestamp(), Some(Meaning::LocalTimestamp)),
            Self::Clock(_, meaning) => (DataType::Utf8, Some(meaning.clone())),
            Self::List(item) => {
                let (kind, meaning) = item.column();
                (DataType::new_list(kind, true), meaning)
            }
            Self::Map(value) => (schema::map(DataType::Utf8, value.column().0), None),
            Self::Row(row) => (DataType::Struct(columns(row)), None),
        }
    }
}

/// The columns that hold a row. Any may be null, since a delete holds only its key.
pub(super) fn columns(row: &Row) -> Fields {
    let field = |(name, kind): (&String, &Kind)| {
        let (kind, meaning) = kind.column();
        ColumnInfo { meaning, ..ColumnInfo::default() }.on(Field::new(name, kind, true))
    };
    row.iter().map(field).collect()
}
