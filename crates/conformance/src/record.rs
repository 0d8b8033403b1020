//! The records that every scenario sends, and the comparison of what arrived with them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use tailrace_core::{Error, Result};

use crate::Fallible;

/// A row of the columns `id: bigint` and `text: text`. Ids count from 0 in each scenario.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Unique within a scenario.
    pub id: i64,
    /// One line, with quotes, a comma and a letter outside ASCII.
    pub text: String,
}

impl Record {
    /// A record as it was read back.
    pub fn new(id: i64, text: impl Into<String>) -> Self {
        Self { id, text: text.into() }
    }

    /// As one JSON object, with no line end.
    pub fn to_json(&self) -> String {
        serde_json::json!({"id": self.id, "text": self.text}).to_string()
    }

    /// Reads one JSON object.
    pub fn from_json(json: &[u8]) -> Fallible<Self> {
        Ok(serde_json::from_slice(json)?)
    }

    /// As JSON, one a line.
    pub fn to_lines(records: &[Self]) -> String {
        records.iter().map(|record| record.to_json() + "\n").collect()
    }

    /// Reads JSON objects, one a line.
    pub fn from_lines(lines: &[u8]) -> Fallible<Vec<Self>> {
        Ok(serde_json::Deserializer::from_slice(lines).into_iter().collect::<Result<_, _>>()?)
    }

    pub(crate) fn numbered(id: i64) -> Self {
        Self::new(id, format!("it's \"café\", no. {id}"))
    }

    pub(crate) fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, true), Field::new("text", DataType::Utf8, true)]))
    }

    pub(crate) fn to_rows(records: &[Self]) -> Result<RecordBatch> {
        let ids = Int64Array::from_iter_values(records.iter().map(|record| record.id));
        let texts = StringArray::from_iter_values(records.iter().map(|record| &record.text));
        Ok(RecordBatch::try_new(Self::schema(), vec![Arc::new(ids) as ArrayRef, Arc::new(texts)])?)
    }

    /// Rows with no `text` column are taken to have the right text.
    pub(crate) fn from_rows(rows: &RecordBatch, id_column: &str) -> Result<Vec<Self>> {
        let missing = || Error::fatal(format_args!("the source has no column `{id_column}`: name one by `id_column`"));
        let ids = cast(rows.column_by_name(id_column).ok_or_else(missing)?, &DataType::Int64)?;
        let texts = rows.column_by_name("text").and_then(|texts| texts.as_string_opt::<i32>());
        let record = |(row, id): (usize, Option<i64>)| {
            let id = id.ok_or_else(|| Error::fatal(format_args!("the source gave a row with no `{id_column}`")))?;
            Ok(texts.map_or_else(|| Self::numbered(id), |texts| Self::new(id, texts.value(row))))
        };
        ids.as_primitive::<Int64Type>().iter().enumerate().map(record).collect()
    }
}

/// How what arrived differs from what was sent, by id.
pub(crate) struct Difference {
    pub lost: Vec<i64>,
    pub repeated: Vec<i64>,
    /// Altered, or never sent.
    pub wrong: Vec<i64>,
}

impl Difference {
    pub fn between(sent: &[Record], arrived: &[Record]) -> Self {
        let mut counts: BTreeMap<_, _> = sent.iter().map(|record| (record.id, (record, 0))).collect();
        let mut wrong = Vec::new();
        for record in arrived {
            match counts.get_mut(&record.id) {
                Some((sent, count)) if *sent == record => *count += 1,
                _ => wrong.push(record.id),
            }
        }
        let ids = |test: fn(usize) -> bool| counts.iter().filter(|(_, at)| test(at.1)).map(|(id, _)| *id).collect();
        Self { lost: ids(|count| count == 0), repeated: ids(|count| count > 1), wrong }
    }

    pub fn judge(&self, may_repeat: bool) -> Fallible {
        let repeated = if may_repeat { &[][..] } else { &self.repeated };
        let faults = [(&self.wrong[..], "altered or made up"), (&self.lost, "lost"), (repeated, "repeated")];
        match faults.into_iter().find(|(ids, _)| !ids.is_empty()) {
            Some((ids, fault)) => {
                Err(format!("{} records were {fault}, the first with id {}", ids.len(), ids[0]).into())
            }
            None => Ok(()),
        }
    }
}
