//! An epoch's rows in a state file: an Arrow stream for each table, one after the other. Only a stream that has deletes
//! has a column of weights, and only one of a database's tables has that table's name.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{Field, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use crate::{Error, Result, SinkTable, changes};

/// The key of a table's name in the metadata of its stream.
const TABLE: &str = "tailrace.sink_table";

/// Rows of one write to a sink.
pub(super) struct Rows {
    pub table: usize,
    pub rows: RecordBatch,
    pub deletes: bool,
}

/// Stores the rows of each table in their order.
pub(super) fn write(tables: &[SinkTable], writes: Vec<Rows>) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(writes.iter().map(|write| write.rows.get_array_memory_size()).sum());
    let mut by_table = BTreeMap::<_, Vec<_>>::new();
    for write in writes.into_iter().filter(|write| write.rows.num_rows() > 0) {
        by_table.entry(write.table).or_default().push(write);
    }
    for (table, writes) in by_table {
        let (table, has_deletes) = (&tables[table], writes.iter().any(|write| write.deletes));
        let columns = if has_deletes { changes::weighted(&table.columns) } else { table.columns.clone() };
        let mut schema = Schema::clone(&columns);
        if let Some(name) = &table.name {
            schema.metadata.insert(TABLE.to_owned(), serde_json::json!(name).to_string());
        }
        let mut stream = StreamWriter::try_new(&mut bytes, &schema)?;
        for Rows { rows, deletes, .. } in writes {
            if has_deletes {
                let weights: ArrayRef = Arc::new(Int64Array::from_value(if deletes { -1 } else { 1 }, rows.num_rows()));
                stream.write(&RecordBatch::try_new(columns.clone(), [rows.columns(), &[weights]].concat())?)?;
            } else {
                stream.write(&rows)?;
            }
        }
        stream.finish()?;
    }
    Ok(bytes)
}

/// What [`write`] stored.
pub(super) fn read(mut bytes: &[u8], tables: &[SinkTable]) -> Result<Vec<Rows>> {
    let mut writes = Vec::new();
    while !bytes.is_empty() {
        let stream = StreamReader::try_new(&mut bytes, None)?;
        let stored = changes::unweighted(&stream.schema());
        let name = stored.metadata().get(TABLE).and_then(|name| serde_json::from_str(name).ok());
        let table = tables.iter().position(|table| table.name == name && plain(&table.columns) == plain(&stored));
        let table = table.ok_or_else(|| {
            Error::fatal("it has rows of other columns to finish: run the pipeline as it was and stop it cleanly")
        })?;
        let kept = Vec::from_iter(0..stored.fields().len());
        for rows in stream {
            let rows = rows?;
            let deletes = changes::weights(&rows).is_some_and(|weights| weights.first() == Some(&-1));
            writes.push(Rows { table, rows: rows.project(&kept)?, deletes });
        }
    }
    Ok(writes)
}

/// The metadata of a field is no part of the rows.
fn plain(schema: &Schema) -> Vec<Field> {
    schema.fields().iter().map(|field| Field::clone(field).with_metadata(HashMap::<String, String>::new())).collect()
}
