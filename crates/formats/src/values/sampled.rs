//! What inference learns about a column besides its type.
//!
//! It is kept in the schema's metadata, so that every worker and every later run reads the column in the same way.

use std::collections::BTreeMap;

use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};
use tailrace_core::schema::INFERRED;

use super::calendar::DateOrder;

/// The key of a JSON map from each column's path to its [`Sampled`]. It is stored in state, so it ends in a version.
pub(super) const SAMPLED: &str = "tailrace.sampled.1";

/// How the sample spelled one column's values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sampled {
    /// The only order in which its year-last dates could all be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
    /// `true` if a `.` could only be a decimal point, and `false` if other columns suggest that it groups thousands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal_point: Option<bool>,
    /// The fewest digits in a fraction, if the values could all be version numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortest_fraction: Option<usize>,
    /// Whether it has held an integer that a double may round, in the sample or since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_long_integers: bool,
}

/// What was learned about each column, or `None` if the schema was declared.
pub(super) fn of_schema(schema: &Schema) -> Option<BTreeMap<String, Sampled>> {
    let stored = || serde_json::from_str(schema.metadata().get(SAMPLED)?).ok();
    schema.metadata().contains_key(INFERRED).then(|| stored().unwrap_or_default())
}

/// Changes what an inferred `schema` says of its columns.
pub(super) fn amend(schema: &mut Schema, change: impl FnOnce(&mut BTreeMap<String, Sampled>)) {
    let mut columns = of_schema(schema).unwrap_or_default();
    change(&mut columns);
    columns.retain(|_, sampled| *sampled != Sampled::default());
    if !columns.is_empty() {
        schema.metadata.insert(SAMPLED.to_owned(), serde_json::json!(columns).to_string());
    }
}
