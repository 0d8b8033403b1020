//! How a format's options say that dates, timestamps and numbers are spelled.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::PlanError;
use tailrace_core::schema::{INFERRED, type_name};
use tailrace_core::zone::Zone;

use super::Notation;
use super::sampled::{self, Sampled};
use super::time::TimeFormat;

/// The options of every text format, to be flattened into its own.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct TimeOptions {
    /// How dates are spelled: a strftime pattern such as `%d/%m/%Y`, or `epoch_s`, `epoch_ms`, `epoch_us` or
    /// `epoch_ns`. By default the year comes first.
    pub date_format: Option<String>,
    /// How timestamps are spelled: a strftime pattern such as `%d/%m/%Y %H:%M`, or `epoch_s`, `epoch_ms`, `epoch_us`
    /// or `epoch_ns`. By default RFC 3339.
    pub timestamp_format: Option<String>,
    /// How single date or timestamp columns are spelled, by name, in place of `date_format` and `timestamp_format`.
    pub column_formats: IndexMap<String, String>,
    /// The zone of timestamps that name none, such as `Europe/Berlin`. Timestamps are also written in it. The default
    /// is UTC.
    pub timezone: Option<String>,
}

impl TimeOptions {
    pub(crate) fn plan(&self) -> Result<Spelling, PlanError> {
        let plan = |option: &Option<String>, key| TimeFormat::new(option.as_deref()).map_err(|error| error.at(key));
        let (zone, mut columns) = (Zone::of_option(self.timezone.as_deref())?, BTreeMap::new());
        for (name, format) in &self.column_formats {
            let format = TimeFormat::new(Some(format)).map_err(|error| error.at(name).at("column_formats"))?;
            columns.insert(
                name.clone(),
                Spelling { date: format.clone(), timestamp: format, zone, ..Spelling::default() },
            );
        }
        Ok(Spelling {
            date: plan(&self.date_format, "date_format")?,
            timestamp: plan(&self.timestamp_format, "timestamp_format")?,
            zone,
            columns: Arc::new(columns),
            ..Spelling::default()
        })
    }
}

/// How values are spelled. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    pub(super) date: TimeFormat,
    pub(super) timestamp: TimeFormat,
    pub(super) zone: Option<Zone>,
    /// The spellings of the columns that have their own.
    pub(super) columns: Arc<BTreeMap<String, Spelling>>,
    pub notation: Notation,
    /// Whether a string may be a number or a boolean, because the format has nothing but strings.
    pub has_only_strings: bool,
    /// Whether the text is the input itself, rather than our own spelling of a binary value.
    pub(super) is_text_input: bool,
    /// Set if the types are inferred, so that a value that its type would change must fail.
    inferred: Option<Arc<BTreeMap<String, Sampled>>>,
}

impl Spelling {
    /// The spelling for a text format's decoder of `schema`.
    pub fn reading(&self, schema: &Schema) -> Self {
        Self { is_text_input: true, inferred: sampled::of_schema(schema).map(Arc::new), ..self.clone() }
    }

    /// The spelling of one top-level column.
    pub fn of_column(&self, name: &str) -> &Self {
        self.columns.get(name).unwrap_or(self)
    }

    /// Checks that `column_formats` names only dates and timestamps. An inferred column may appear later.
    pub fn check_columns(&self, schema: &Schema, is_read: bool) -> Result<(), PlanError> {
        for name in self.columns.keys() {
            let error = match schema.fields().find(name).map(|(_, field)| field.data_type()) {
                Some(DataType::Null | DataType::Date32 | DataType::Timestamp(..)) => continue,
                Some(kind) => {
                    PlanError::new(format_args!("`{name}` is a {}, not a date or a timestamp", type_name(kind))).hint(
                        if is_read { "give it such a type in the source's `schema`" } else { "cast it in a query" },
                    )
                }
                None if is_read && schema.metadata().contains_key(INFERRED) => continue,
                None => PlanError::new(format_args!("there is no column `{name}`"))
                    .suggest(name, schema.fields().iter().map(|field| field.name())),
            };
            return Err(error.at_key(name).at("column_formats"));
        }
        Ok(())
    }

    /// What inference learned about a column, unless its type was declared.
    pub(super) fn sampled(&self, column: &str) -> Option<Sampled> {
        self.inferred.as_ref().map(|columns| columns.get(column).copied().unwrap_or_default())
    }
}
