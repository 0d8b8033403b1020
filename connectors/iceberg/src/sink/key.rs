//! What a table's rows are found by, and its bytes in the index.

use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeBinaryArray, RecordBatch, UInt32Array};
use serde::{Deserialize, Serialize};
use tailrace_core::Result;
use tailrace_core::row::{self, EncodedRows};
use xxhash_rust::xxh3::xxh3_128;

use crate::data::project::project;
use crate::spec::arrow::to_arrow;
use crate::spec::schema::{Field, Type};

/// It stays equal when a column is renamed or widened, and so do the bytes of its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    fields: Vec<Field>,
    /// A row replaces any with its key. Otherwise the key is the whole row, and a delete takes away one equal row.
    pub is_unique: bool,
}

impl Key {
    pub fn new(fields: &[Field], is_unique: bool) -> Self {
        let mut fields = Vec::from_iter(fields.iter().map(named_by_id));
        fields.sort_by_key(|field| field.id);
        Self { fields, is_unique }
    }

    pub fn field_ids(&self) -> impl Iterator<Item = i32> {
        self.fields.iter().map(|field| field.id)
    }

    /// Its columns in `rows`, whose fields have ids.
    pub fn columns(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        project(rows, &to_arrow(&self.fields)?)
    }

    /// The bytes of those in the table with this number. A whole row is kept as a hash.
    pub fn encode(&self, table: u32, keys: &RecordBatch) -> Result<EncodedRows> {
        let (count, mut columns) = (keys.num_rows(), keys.columns().to_vec());
        if !self.is_unique {
            let whole = row::encode(&columns, count)?;
            let hashes = whole.iter().map(|row| Some(xxh3_128(row).to_le_bytes()));
            columns = vec![Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(hashes, 16)?)];
        }
        columns.insert(0, Arc::new(UInt32Array::from_value(table, count)) as ArrayRef);
        row::encode(&columns, count)
    }
}

fn named_by_id(field: &Field) -> Field {
    Field { name: field.id.to_string(), required: false, ..widest(field) }
}

fn widest(field: &Field) -> Field {
    let kind = match &field.kind {
        Type::Int => Type::Long,
        Type::Float => Type::Double,
        Type::Decimal(_, scale) => Type::Decimal(38, *scale),
        Type::Struct(fields) => Type::Struct(fields.iter().map(named_by_id).collect()),
        Type::List(element) => Type::List(widest(element).into()),
        Type::Map(pair) => Type::Map(pair.each_ref().map(widest).into()),
        other => other.clone(),
    };
    Field::new(field.id, &field.name, field.required, kind)
}
