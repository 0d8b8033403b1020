//! The format's options, as they are written and as they are settled.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::TimeUnit;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::Format;
use tailrace_core::options::List;

use super::read::Placeholder;
use crate::avro::connect::Converter;
use crate::registry::RegistryOptions;
use crate::warned::Warned;

/// Debezium's change events: JSON, with or without its schema, or with a `registry`, Avro.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Debezium {
    /// For a source, the columns that identify a row. With the metadata `op` it takes none, and is a log of changes.
    #[serde(default)]
    pub(super) key: List<String>,
    /// Debezium's `decimal.handling.mode`. A source needs it only for events that have no schema. A sink's default is
    /// `precise` if it writes a schema, and otherwise `string`.
    pub(super) decimals: Option<Decimals>,
    /// For a source whose events have no schema, the unit of each column that is a number and stands for a time.
    #[serde(default)]
    pub(super) time_units: BTreeMap<String, Unit>,
    /// For a source, Debezium's `unavailable.value.placeholder`, which stands for a value that an update left alone.
    #[serde(default = "default_placeholder")]
    pub(super) placeholder: String,
    /// For a sink of JSON, whether each key and value is a `schema` and a `payload`, as it is by default.
    pub(super) include_schema: Option<bool>,
    #[serde(flatten)]
    pub(super) registry: RegistryOptions,
}

fn default_placeholder() -> String {
    "__debezium_unavailable_value".to_owned()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Decimals {
    /// The digits as bytes, in the scale of their column.
    Precise,
    /// Text, such as `"12.50"`.
    String,
    /// A floating-point number.
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unit {
    /// Days since 1970.
    Days,
    /// Milliseconds.
    Ms,
    /// Microseconds.
    Us,
    /// Nanoseconds.
    Ns,
}

impl Unit {
    /// `None` for days.
    pub fn of_clock(self) -> Option<TimeUnit> {
        match self {
            Self::Days => None,
            Self::Ms => Some(TimeUnit::Millisecond),
            Self::Us => Some(TimeUnit::Microsecond),
            Self::Ns => Some(TimeUnit::Nanosecond),
        }
    }
}

/// The options, settled.
pub(super) struct Settings {
    pub key: Vec<String>,
    pub decimals: Option<Decimals>,
    pub time_units: BTreeMap<String, Unit>,
    pub placeholder: Placeholder,
    pub includes_schema: bool,
    pub json: Arc<dyn Format>,
    pub avro: Option<Converter>,
    pub warned: Warned,
}
