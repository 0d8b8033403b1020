//! A source that gives several tables of a database, and what a database knows of a column.
//!
//! Such a source's columns are still one schema, with a field of nested columns for each table. So they are discovered,
//! stored and [evolved](crate::evolution) like any others.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Mode, PlanError, schema};

/// Keys in the metadata of a whole database's schema, of a table's field, of a table's schema and of a column.
const DATABASE: &str = "tailrace.database";
const NAME: &str = "tailrace.table";
const KEY: &str = "tailrace.key";
const COLUMN: &str = "tailrace.column";

/// The [named number](crate::Metrics::named) of the bytes of log that a server keeps for a source.
pub const RETAINED_LOG_BYTES: &str = "retained_log_bytes";

/// A table's name, as its database spells it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    /// Its schema, which in MySQL is its database.
    pub schema: String,
    /// Its name in that.
    pub table: String,
}

impl TableName {
    /// Whether an option holds `{table}` or `{schema}`.
    pub fn is_template(option: &str) -> bool {
        option.contains("{table}") || option.contains("{schema}")
    }

    /// `template` with `{table}` and `{schema}` replaced. The caller must quote the result.
    pub fn fill(&self, template: &str) -> String {
        Vec::from_iter(template.split("{table}").map(|part| part.replace("{schema}", &self.schema))).join(&self.table)
    }

    /// The same, with `_` for each character that may mean something in a path, a topic or an index.
    pub fn fill_plain(&self, template: &str) -> String {
        let plain = |name: &str| name.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "_");
        Self { schema: plain(&self.schema), table: plain(&self.table) }.fill(template)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.table)
    }
}

/// The columns of a source that gives these tables. A [chunk](crate::Chunk::table) names its table by its index here.
pub fn of_tables(tables: impl IntoIterator<Item = (TableName, SchemaRef)>) -> SchemaRef {
    let fields = tables.into_iter().map(|(name, columns)| {
        let mut metadata = columns.metadata().clone();
        metadata.insert(NAME.to_owned(), serde_json::json!(name).to_string());
        Field::new(name.to_string(), DataType::Struct(columns.fields().clone()), true).with_metadata(metadata)
    });
    Arc::new(Schema::new(Vec::from_iter(fields)).with_metadata([(DATABASE, ""), (schema::INFERRED, "")]))
}

/// The tables that [`of_tables`] was given, or `None` for any other columns.
pub fn tables(columns: &Schema) -> Option<Vec<(TableName, SchemaRef)>> {
    columns.metadata().get(DATABASE)?;
    let tables = columns.fields().iter().map(|field| {
        let (DataType::Struct(fields), mut metadata) = (field.data_type(), field.metadata().clone()) else {
            return None;
        };
        let name = serde_json::from_str(&metadata.remove(NAME)?).ok()?;
        Some((name, Arc::new(Schema::new_with_metadata(fields.clone(), metadata))))
    });
    tables.collect()
}

/// A table's columns, with the names of those that are its key. None says that it has no key.
pub fn with_key<'a>(mut columns: Schema, key: impl IntoIterator<Item = &'a str>) -> Schema {
    columns.metadata.insert(KEY.to_owned(), Value::from_iter(key).to_string());
    columns
}

/// The names that [`with_key`] was given.
pub fn key(columns: &Schema) -> Option<Vec<String>> {
    serde_json::from_str(columns.metadata().get(KEY)?).ok()
}

/// What the changes of a table with this key mean. With no key, a delete takes away one equal row.
pub fn mode(columns: &Schema, key: &[String]) -> Result<Mode, PlanError> {
    Ok(if key.is_empty() { Mode::Retract { key: None } } else { Mode::Upsert { key: schema::columns(columns, key)? } })
}

/// What a source knows of a column besides its type. It is stored, in the metadata of the column's field.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnInfo {
    /// A number that stays when the column is renamed, if the database has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<i64>,
    /// The type of the source that `declared` is for, such as `postgres`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub system: String,
    /// Its type in that system, as `create table` takes it, with a domain resolved. A sink of the same system uses it
    /// unless `meaning` is an enum. It comes from a server, so check it before putting it in a statement.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub declared: String,
    /// What its values, or its items, stand for in any system.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meaning: Option<Meaning>,
    /// It is `not null` in the database. Its field is nullable even so, since a delete holds only its key.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_required: bool,
    /// The names that it had before, the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_names: Vec<String>,
    /// The source no longer has it, so it is null.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_dropped: bool,
    /// Something that reads it cannot follow a wider type, so a value that needs one is a dead letter.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_fixed: bool,
}

/// What a column of text or of timestamps stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    /// A UUID with its hyphens.
    Uuid,
    /// One JSON value.
    Json,
    /// An exact number that `decimal` may not hold.
    Numeric,
    /// A time of day, as `HH:MM:SS` with any fraction.
    Time,
    /// A length of time, as its system writes it.
    Interval,
    /// A timestamp with no zone, which is carried as if it were in UTC.
    LocalTimestamp,
    /// One of some words.
    Enum {
        /// The name of its type without a schema, or nothing if it has none.
        name: String,
        /// The words, in their order.
        labels: Vec<String>,
    },
}

impl ColumnInfo {
    /// What is known of a column, which may be nothing.
    pub fn of(field: &Field) -> Self {
        field.metadata().get(COLUMN).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// `field`, of which this is known.
    pub fn on(&self, mut field: Field) -> Field {
        match *self == Self::default() {
            true => field.metadata_mut().remove(COLUMN),
            false => field.metadata_mut().insert(COLUMN.to_owned(), serde_json::json!(self).to_string()),
        };
        field
    }
}

/// What a source keeps in its service until the pipeline is [retired](crate::SourcePlan::retires). It is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    /// In words, such as "the replication slot `orders` at db:5432/shop".
    pub what: String,
    /// How a user releases it by hand, such as "run `select …`".
    pub by_hand: String,
    /// What the source needs to release it.
    pub details: Value,
}
