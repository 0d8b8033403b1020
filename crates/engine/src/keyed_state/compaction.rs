//! Merges runs, so that a read has few to look at and replaced entries free their space.
//!
//! Runs are merged when the oldest is at most a quarter of them all. An entry is thus rewritten about once each time
//! the table grows fourfold, and a table has about three runs for each such step.

use std::sync::Arc;

use tailrace_core::{Combine, Result, StateEntries, StateEntry, StatePosition, StateTable};

use super::cursor::Cursor;
use super::order::{self, END, KeyGroups};
use super::run::Run;
use super::writer::RunWriter;

const FAN_IN: u64 = 4;
/// Smaller runs count as this size, since they cost a read just as much.
const LEAST_BYTES: u64 = 64 << 10;
/// After so many entries or bytes, other compactions on the thread have their turn.
const STEP_ENTRIES: usize = 8192;
const STEP_BYTES: usize = 4 << 20;

/// Of runs with the oldest first, the first of the newest ones that are worth merging.
pub fn due(runs: &[Run]) -> Option<usize> {
    let (mut total, mut first) = (0, None);
    for (index, run) in runs.iter().enumerate().rev() {
        let size = run.size_bytes().max(LEAST_BYTES);
        total += size;
        if total >= FAN_IN * size && (runs.len() - index) as u64 >= FAN_IN {
            first = Some(index);
        }
    }
    first
}

pub struct Compaction {
    pub table: StateTable,
    pub groups: KeyGroups,
    /// Never empty, and with the oldest first.
    pub runs: Vec<Run>,
    /// Whether the table has no older run, so that deletes have nothing left to hide.
    pub is_oldest: bool,
    pub combine: Option<Arc<dyn Combine>>,
}

impl Compaction {
    pub async fn run(self) -> Result<Option<Run>> {
        let mut writer = RunWriter::new(self.runs[0].content.file.files.clone(), self.table, self.groups);
        let mut cursor = Cursor::open(self.table, self.runs.clone(), StatePosition::default()..=END).await?;
        while cursor.peek().is_some() {
            let (mut entries, mut positions, mut count, mut size_bytes) = (StateEntries::default(), Vec::new(), 0, 0);
            while let Some((position, entry)) = cursor.peek()
                && count < STEP_ENTRIES
                && size_bytes < STEP_BYTES
            {
                (count, size_bytes) = (count + 1, size_bytes + entry.key.len() + entry.bytes().len());
                match &self.combine {
                    _ if entry.value.is_none() && self.is_oldest => {}
                    None => writer.push(position, entry)?,
                    Some(_) => {
                        entries.push(entry);
                        positions.push(position);
                    }
                }
                cursor.advance().await?;
            }
            if let Some(combine) = &self.combine {
                self.write_combined(&**combine, &entries, &positions, &mut writer)?;
            }
            tokio::task::yield_now().await;
        }
        let merged = writer.finish()?;
        // A checkpoint must not wait for a large run to be synced or uploaded.
        if let Some(run) = merged.as_ref().filter(|run| run.content.file.memory_bytes() == 0) {
            run.content.file.persist().await?;
        }
        Ok(merged)
    }

    fn write_combined(
        &self,
        combine: &dyn Combine,
        entries: &StateEntries,
        positions: &[StatePosition],
        writer: &mut RunWriter,
    ) -> Result<()> {
        let is_alike = |one: &usize, other: &usize| {
            let is_at_hash = |index: &usize| order::hash_at(self.table, positions[*index]);
            is_at_hash(one) == is_at_hash(other) && {
                let (one, other) = (entries.get(*one), entries.get(*other));
                (one.time, one.key) == (other.time, other.key)
            }
        };
        let indexes = Vec::from_iter(0..entries.len());
        let (mut values, mut groups, mut count) = (Vec::new(), Vec::new(), 0);
        for alike in indexes.chunk_by(is_alike).filter(|alike| alike.len() > 1) {
            values.extend(alike.iter().map(|index| entries.get(*index).bytes()));
            groups.resize(values.len(), count);
            count += 1;
        }
        let combined = (count > 0).then(|| combine.combine(&values, &groups, count)).transpose()?.unwrap_or_default();
        let mut combined = combined.iter();
        indexes.chunk_by(is_alike).try_for_each(|alike| {
            let (position, last) = (positions[alike[alike.len() - 1]], entries.get(alike[alike.len() - 1]));
            writer.push(position, if alike.len() > 1 { StateEntry { value: combined.next(), ..last } } else { last })
        })
    }
}
