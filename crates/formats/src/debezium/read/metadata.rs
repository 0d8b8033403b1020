//! What is known of a change besides its row. The words are those of the `postgres` source.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, LargeStringArray, ListBuilder, StringArray, StringBuilder, TimestampMicrosecondArray,
};
use arrow::datatypes::Field;
use serde_json::Value;
use tailrace_core::{SourcePlan, schema};

use super::events::Op;
use crate::debezium::OP;

/// The fields that come from an event's `source`.
pub(super) const OF_SOURCE: [&str; 4] = ["lsn", "committed_at", "table", "source"];

/// What one row does.
pub(super) struct Change {
    pub frame: u32,
    pub op: Op,
    /// The columns that are null only because the event does not have their values.
    pub unchanged: Vec<String>,
    /// The event's `source`, if the pipeline asks for any of it.
    pub source: Value,
}

fn offered() -> impl Iterator<Item = &'static str> {
    [OP, SourcePlan::UNCHANGED].into_iter().chain(OF_SOURCE)
}

pub(in crate::debezium) fn fields() -> Vec<Field> {
    offered().map(|name| Field::new(name, array(name, &[]).data_type().clone(), true)).collect()
}

/// The fields that a decoder gives when the pipeline has `asked` for these.
pub(super) fn given(asked: &[&str], is_updating: bool) -> Vec<&'static str> {
    let is_given = |name: &&str| asked.contains(name) || is_updating && *name == SourcePlan::UNCHANGED;
    offered().filter(is_given).chain(is_updating.then_some(SourcePlan::WEIGHT)).collect()
}

pub(super) fn array(name: &str, changes: &[Change]) -> ArrayRef {
    let changes = changes.iter();
    match name {
        OP => Arc::new(StringArray::from_iter_values(changes.map(Change::word))),
        SourcePlan::UNCHANGED => {
            let mut lists = ListBuilder::new(StringBuilder::new());
            changes.for_each(|change| lists.append_value(change.unchanged.iter().map(Some)));
            Arc::new(lists.finish())
        }
        SourcePlan::WEIGHT => Arc::new(Int64Array::from_iter_values(changes.map(Change::weight))),
        "lsn" => Arc::new(Int64Array::from_iter(changes.map(|change| change.logged()?["lsn"].as_i64()))),
        "committed_at" => {
            let times = TimestampMicrosecondArray::from_iter(changes.map(Change::committed_us));
            Arc::new(times.with_data_type(schema::timestamp()))
        }
        "table" => Arc::new(StringArray::from_iter(changes.map(|change| change.source["table"].as_str()))),
        _ => {
            let text = |change: &Change| (!change.source.is_null()).then(|| change.source.to_string());
            Arc::new(LargeStringArray::from_iter(changes.map(text)))
        }
    }
}

impl Change {
    fn word(&self) -> &'static str {
        match self.op {
            Op::Read => "read",
            Op::Insert => "insert",
            Op::Update => "update",
            Op::Delete | Op::Tombstone => "delete",
            Op::Truncate => "truncate",
        }
    }

    fn weight(&self) -> i64 {
        match self.op {
            Op::Read | Op::Insert | Op::Update => 1,
            Op::Delete | Op::Tombstone => -1,
            Op::Truncate => 0,
        }
    }

    /// Its `source`, unless that tells only when a snapshot was taken.
    fn logged(&self) -> Option<&Value> {
        (self.op != Op::Read).then_some(&self.source)
    }

    fn committed_us(&self) -> Option<i64> {
        let source = self.logged()?;
        source["ts_us"].as_i64().or_else(|| source["ts_ms"].as_i64()?.checked_mul(1000))
    }
}
