//! Rows that change.
//!
//! A batch of an updating stream has one more column than the stream: its last is each row's *weight*. A positive
//! weight adds the row and a negative one takes it away. A stream in a promised order also has a sort key before the
//! weight. Users see neither column, and an append-only stream has neither.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type, Schema, SchemaRef};

/// The key in a field's metadata that marks it as hidden.
const HIDDEN: &str = "tailrace.hidden";
const WEIGHT: &str = "$weight";
const SORT_KEY: &str = "$order";
const UNCHANGED: &str = "$unchanged";

/// What the rows of a stream mean. A key is the indexes of some columns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Each row is added, and stays.
    #[default]
    Append,
    /// A row with the weight 1 replaces any row with its key. One with the weight -1 deletes the key, and need hold
    /// nothing else.
    Upsert {
        /// The columns that identify a row.
        key: Vec<usize>,
    },
    /// A row is added as often as its weight says. A negative weight takes away copies of an equal row.
    Retract {
        /// Columns in which no two rows are equal at a commit, if any are known. If it is empty, there is at most one
        /// row.
        key: Option<Vec<usize>>,
    },
}

impl Mode {
    /// Whether its batches have weights.
    pub fn is_updating(&self) -> bool {
        *self != Self::Append
    }

    /// The columns that identify a row, if any are known.
    pub fn key(&self) -> Option<&[usize]> {
        match self {
            Self::Append => None,
            Self::Upsert { key } => Some(key),
            Self::Retract { key } => key.as_deref(),
        }
    }

    /// As `check` and `explain` show it, for a stream with these columns.
    pub fn describe(&self, columns: &Schema) -> String {
        match self.key() {
            _ if !self.is_updating() => "append-only".to_owned(),
            None => "updating, with no key".to_owned(),
            Some([]) => "updating, at most one row".to_owned(),
            Some(key) => {
                let names = Vec::from_iter(key.iter().map(|column| columns.field(*column).name().as_str()));
                format!("updating, by ({})", names.join(", "))
            }
        }
    }
}

fn hidden(name: &str, kind: DataType) -> FieldRef {
    Field::new(name, kind, true).with_metadata([(HIDDEN, "")]).into()
}

fn is_hidden(field: &Field, name: &str) -> bool {
    field.name() == name && field.metadata().contains_key(HIDDEN)
}

/// The columns of the batches of an updating stream that has `columns`.
pub fn weighted(columns: &Schema) -> SchemaRef {
    let mut fields = unweighted(columns).fields().to_vec();
    fields.push(hidden(WEIGHT, DataType::Int64));
    Arc::new(Schema::new_with_metadata(fields, columns.metadata().clone()))
}

/// The columns of a batch, less its weights.
pub fn unweighted(schema: &Schema) -> SchemaRef {
    without(schema, &[WEIGHT])
}

/// The columns of a batch that users see.
pub fn columns(schema: &Schema) -> SchemaRef {
    without(schema, &[WEIGHT, SORT_KEY, UNCHANGED])
}

fn without(schema: &Schema, names: &[&str]) -> SchemaRef {
    let kept = schema.fields().iter().filter(|field| !names.iter().any(|name| is_hidden(field, name)));
    Arc::new(Schema::new_with_metadata(Vec::from_iter(kept.cloned()), schema.metadata().clone()))
}

/// The column that follows those of a stream whose rows have an order. Rows sort by its bytes.
pub fn sort_key_field() -> FieldRef {
    hidden(SORT_KEY, DataType::Binary)
}

/// Where the sort key is, if the rows have an order.
pub fn sort_key(schema: &Schema) -> Option<usize> {
    schema.fields().iter().position(|field| is_hidden(field, SORT_KEY))
}

/// The column in which a source lists, for each change, the columns whose values it left as they were and does not have.
/// Only the step that keeps the source's rows sees it.
pub fn unchanged_field() -> FieldRef {
    hidden(UNCHANGED, DataType::new_list(DataType::Utf8, true))
}

/// Where that column is, if the rows have it.
pub fn unchanged(schema: &Schema) -> Option<usize> {
    schema.fields().iter().position(|field| is_hidden(field, UNCHANGED))
}

/// The weight of each row, if the batch is of an updating stream.
pub fn weights(rows: &RecordBatch) -> Option<&[i64]> {
    rows.schema_ref().fields().last().filter(|field| is_hidden(field, WEIGHT))?;
    Some(rows.columns().last()?.as_primitive_opt::<Int64Type>()?.values())
}

/// The columns of a batch, less its weights.
pub fn values(rows: &RecordBatch) -> &[ArrayRef] {
    &rows.columns()[..rows.num_columns() - usize::from(weights(rows).is_some())]
}

/// The weight of an upsert whose column `op` has this word, or why it cannot be applied. The single letters are those
/// of Debezium and of many audit triggers.
#[inline]
pub fn weight_of_op(op: Option<&str>) -> Result<i64, &'static str> {
    let is_in = |words: &[&str]| op.is_some_and(|op| words.iter().any(|word| word.eq_ignore_ascii_case(op)));
    match op.is_none() || is_in(&["update", "insert", "upsert", "read", "c", "i", "u", "r"]) {
        true => Ok(1),
        false if is_in(&["delete", "d"]) => Ok(-1),
        false => Err("its `op` is none of `insert`, `update`, `upsert`, `read` and `delete`"),
    }
}
