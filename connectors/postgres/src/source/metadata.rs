//! What is known of a record besides its columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListBuilder, StringArray, StringBuilder, TimestampMicrosecondArray};
use arrow::datatypes::DataType;
use tailrace_core::host::Opaque;
use tailrace_core::{Context, SourcePlan, schema};

pub(super) const OP: &str = "op";
pub(super) const UNCHANGED: &str = SourcePlan::UNCHANGED;

#[derive(Clone)]
pub(super) struct Metadata {
    pub op: &'static str,
    /// Where in the log its transaction committed, and when.
    pub commit: Option<(u64, i64)>,
    /// Its number in that transaction, from 1.
    pub sequence: Option<u64>,
    /// The columns that are null only because the log does not have their values.
    pub unchanged: Vec<String>,
}

impl Metadata {
    /// That of a row which a query gave.
    pub const READ: Self = Self { op: "read", commit: None, sequence: None, unchanged: Vec::new() };

    pub fn weight(&self) -> i64 {
        if self.op == "delete" { -1 } else { 1 }
    }
}

pub(super) fn offer(source: SourcePlan, has_changes: bool) -> SourcePlan {
    let source = source.metadata(OP, DataType::Utf8);
    if !has_changes {
        return source;
    }
    let source = source.metadata("lsn", DataType::Int64).metadata("sequence", DataType::Int64);
    let source = source.metadata("committed_at", schema::timestamp());
    let mut source = source.metadata(UNCHANGED, DataType::new_list(DataType::Utf8, true));
    if let Some(field) = source.inner_mut().metadata.last_mut() {
        field.metadata_mut().insert(LISTS_UNCHANGED.to_owned(), String::new());
    }
    source
}

/// The fields that the pipeline asks for.
pub(super) fn arrays<'a>(cx: &Context, records: impl Iterator<Item = &'a Metadata> + Clone) -> Vec<ArrayRef> {
    let commits = || records.clone().map(|record| record.commit);
    let array = |field: &String| -> ArrayRef {
        match field.as_str() {
            SourcePlan::WEIGHT => Arc::new(Int64Array::from_iter_values(records.clone().map(Metadata::weight))),
            OP => Arc::new(StringArray::from_iter(records.clone().map(|record| Some(record.op)))),
            "lsn" => Arc::new(Int64Array::from_iter(commits().map(|commit| Some(commit?.0.cast_signed())))),
            "sequence" => {
                Arc::new(Int64Array::from_iter(records.clone().map(|record| record.sequence.map(u64::cast_signed))))
            }
            "committed_at" => {
                let times = TimestampMicrosecondArray::from_iter(commits().map(|commit| Some(commit?.1)));
                Arc::new(times.with_data_type(schema::timestamp()))
            }
            _ => {
                let mut lists = ListBuilder::new(StringBuilder::new());
                records.clone().for_each(|record| lists.append_value(record.unchanged.iter().map(Some)));
                Arc::new(lists.finish())
            }
        }
    };
    cx.metadata.iter().map(array).collect()
}

/// In a field's metadata, it marks the column that lists a change's unchanged values. A sink so finds it by any name.
pub(crate) const LISTS_UNCHANGED: &str = "tailrace.unchanged";
