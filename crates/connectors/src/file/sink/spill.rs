//! Keeping in the snapshot what an open file has only in memory: its waiting rows, and its groups' notes.
//!
//! Each cut attaches one segment with what is new since the cut before. Rows that have since gone into a group are
//! dead weight in the older segments; when that is most of them, one new segment replaces them all.
//!
//! A segment is two Arrow IPC streams: batches of rows, and then an index of `file`, `group` and `note`. An entry with
//! no note stands for the next batch, which waits for that group of that file.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, UInt64Array};
use arrow::datatypes::{Schema, UInt64Type};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use tailrace_core::{Context, Error, Result, Saved};

use super::open_file::OpenFile;
use super::state::FolderState;

/// Every snapshot names each segment, so a trickle of rows must not pile them up without end.
const MAX_SEGMENTS: usize = 512;

/// How much of one file the segments hold.
#[derive(Default)]
pub(super) struct Spilled {
    rows: usize,
    rows_bytes: usize,
    notes: usize,
    notes_bytes: usize,
}

impl Spilled {
    /// The waiting rows have become a group.
    pub(super) fn forget_rows(&mut self) {
        (self.rows, self.rows_bytes) = (0, 0);
    }
}

/// One instance's segments.
#[derive(Default)]
pub(super) struct Segments {
    names: Vec<String>,
    content_bytes: usize,
}

impl Segments {
    /// Spills what is new in `files`, as the segment `name`, which it returns unless there is nothing.
    pub(super) fn spill(
        &mut self,
        name: String,
        schema: &Schema,
        files: &mut [&mut OpenFile],
    ) -> Result<Option<Bytes>> {
        let live_bytes: usize = files.iter().map(|file| file.spilled.rows_bytes + file.spilled.notes_bytes).sum();
        if live_bytes <= self.content_bytes / 4 || self.names.len() >= MAX_SEGMENTS {
            *self = Self::default();
            files.iter_mut().for_each(|file| file.spilled = Spilled::default());
        }

        let is_new = |file: &OpenFile| file.waiting.rows() > file.spilled.rows || file.notes.len() > file.spilled.notes;
        if !files.iter().any(|file| is_new(file)) {
            return Ok(None);
        }
        let new_bytes = files.iter().map(|file| {
            file.waiting.memory_bytes().saturating_sub(file.spilled.rows_bytes) + file.notes_bytes()
                - file.spilled.notes_bytes
        });
        let mut rows = StreamWriter::try_new(Vec::with_capacity(new_bytes.sum::<usize>() / 8 * 9), schema)?;
        let mut index: Vec<(u64, u64, Option<Bytes>)> = Vec::new();
        for file in files.iter_mut().filter(|file| is_new(file)) {
            let start = rows.get_ref().len();
            file.waiting.merge()?;
            for batch in file.waiting.after(file.spilled.rows) {
                rows.write(&batch)?;
                index.push((file.id, file.notes.len() as u64, None));
            }
            let rows_bytes = rows.get_ref().len() - start;
            let notes = file.notes.iter().enumerate().skip(file.spilled.notes);
            index.extend(notes.map(|(group, note)| (file.id, group as u64, Some(note.clone()))));
            self.content_bytes += rows_bytes + file.notes_bytes() - file.spilled.notes_bytes;
            file.spilled = Spilled {
                rows: file.waiting.rows(),
                rows_bytes: file.spilled.rows_bytes + rows_bytes,
                notes: file.notes.len(),
                notes_bytes: file.notes_bytes(),
            };
        }

        let index = RecordBatch::try_from_iter([
            ("file", Arc::new(UInt64Array::from_iter_values(index.iter().map(|entry| entry.0))) as ArrayRef),
            ("group", Arc::new(UInt64Array::from_iter_values(index.iter().map(|entry| entry.1)))),
            ("note", Arc::new(BinaryArray::from_iter(index.iter().map(|entry| entry.2.as_ref())))),
        ])?;
        let mut segment = StreamWriter::try_new(rows.into_inner()?, index.schema_ref())?;
        segment.write(&index)?;
        self.names.push(name);
        Ok(Some(segment.into_inner()?.into()))
    }

    pub(super) fn names(&self) -> &[String] {
        &self.names
    }

    /// Has `saved` hold every segment. `newest` is what [`spill`](Self::spill) has just returned.
    pub(super) fn attach(&self, saved: Saved, newest: Option<Bytes>) -> Saved {
        match (newest, self.names.split_last()) {
            (Some(bytes), Some((name, older))) => older.iter().fold(saved.attach(name, bytes), Saved::keep),
            _ => self.names.iter().fold(saved, Saved::keep),
        }
    }
}

/// What the segments hold of one open file.
#[derive(Default)]
pub(super) struct Restored {
    pub notes: Vec<Bytes>,
    pub rows: Vec<RecordBatch>,
}

/// Reads one instance's segments back, by the files' ids.
pub(super) async fn restore(cx: &Context, state: &FolderState) -> Result<HashMap<u64, Restored>> {
    let groups: HashMap<u64, u64> = state.open.iter().filter_map(|file| Some((file.id, file.groups?))).collect();
    let mut files: HashMap<u64, Restored> = HashMap::new();
    for name in &state.segments {
        let damaged = || Error::fatal(format_args!("the state's attachment `{name}` is damaged"));
        let segment = cx.attachment(name).await?;
        let mut rest = &segment[..];
        let mut batches = StreamReader::try_new(&mut rest, None)?.collect::<Result<Vec<_>, _>>()?.into_iter();
        let index = StreamReader::try_new(&mut rest, None)?.next().ok_or_else(damaged)??;
        let [ids, entry_groups, notes] = index.columns() else { return Err(damaged()) };
        let ids = ids.as_primitive_opt::<UInt64Type>().ok_or_else(damaged)?.values();
        let entry_groups = entry_groups.as_primitive_opt::<UInt64Type>().ok_or_else(damaged)?.values();
        for ((id, group), note) in ids.iter().zip(entry_groups).zip(notes.as_binary_opt::<i32>().ok_or_else(damaged)?) {
            if let Some(note) = note {
                files.entry(*id).or_default().notes.push(Bytes::copy_from_slice(note));
                continue;
            }
            let batch = batches.next().ok_or_else(damaged)?;
            if groups.get(id) == Some(group) {
                files.entry(*id).or_default().rows.push(batch);
            }
        }
    }
    Ok(files)
}
