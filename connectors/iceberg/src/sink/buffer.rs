//! The changes that wait in memory to be written to files.
//!
//! A checkpoint logs those that are new, each as a byte that says whether it deletes and then an Arrow stream.

use arrow::array::{Array, RecordBatch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use tailrace_core::{KeyedState, Result, StateEntries};

use super::record::{LogReader, damaged};

/// About what a flush takes for each row that has a key, to sort it and to look it up.
const KEY_BYTES: usize = 128;
/// The same for a row with no key, to find its partition.
const ROW_BYTES: usize = 16;

pub struct Change {
    /// With the table's types and field ids. Deletes have only their keys.
    pub rows: RecordBatch,
    pub deletes: bool,
}

#[derive(Default)]
pub struct Buffer {
    pub changes: Vec<Change>,
    pub size_bytes: usize,
    logged: usize,
    pub unlogged_bytes: usize,
}

impl Buffer {
    pub fn push(&mut self, change: Change, has_key: bool) {
        let values_bytes: usize = change.rows.columns().iter().map(|column| column.get_array_memory_size()).sum();
        self.size_bytes += values_bytes + change.rows.num_rows() * if has_key { KEY_BYTES } else { ROW_BYTES };
        self.unlogged_bytes += values_bytes;
        self.changes.push(change);
    }

    pub fn has_unlogged(&self) -> bool {
        self.logged < self.changes.len()
    }

    pub fn log(&mut self, time: i64, entries: &mut StateEntries) -> Result<()> {
        for (index, Change { rows, deletes }) in self.changes.iter().enumerate().skip(self.logged) {
            let mut writer = StreamWriter::try_new(vec![u8::from(*deletes)], rows.schema_ref())?;
            writer.write(rows)?;
            entries.put(&[], time, index as u64, &writer.into_inner()?);
        }
        (self.logged, self.unlogged_bytes) = (self.changes.len(), 0);
        Ok(())
    }

    pub async fn restore(state: &dyn KeyedState, time: Option<i64>, has_key: bool) -> Result<Self> {
        let (mut buffer, mut log) = (Self::default(), LogReader::new(time));
        while let Some(entries) = log.next(state).await? {
            for entry in entries.iter() {
                let (deletes, stream) = entry.bytes().split_first().ok_or_else(|| damaged("a change is empty"))?;
                for rows in StreamReader::try_new(stream, None).map_err(damaged)? {
                    buffer.push(Change { rows: rows.map_err(damaged)?, deletes: *deletes != 0 }, has_key);
                }
            }
        }
        Ok(Self { logged: buffer.changes.len(), unlogged_bytes: 0, ..buffer })
    }
}
