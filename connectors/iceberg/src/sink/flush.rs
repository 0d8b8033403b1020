//! Turns a buffer into data files, entries of the index and deletes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use futures::{StreamExt, TryStreamExt, stream};
use tailrace_core::{Error, KeyedState, Result};
use tokio_util::task::AbortOnDropHandle;

use super::buffer::Change;
use super::delete_log::NewDeletes;
use super::highest_key::HighestKey;
use super::index::{self, Found, RowAt};
use super::partitioning::Partitions;
use super::record::Record;
use crate::catalog::Table;
use crate::commit::{CONCURRENCY, Committer};
use crate::data::project::project;
use crate::data::write::FileWriter;
use crate::spec::arrow::to_arrow;
use crate::spec::manifest::DataFile;

const ROWS_AT_ONCE: usize = 32 << 10;

/// The index of a change in the buffer, and that of a row in it.
type Place = (u32, u32);
/// Files, each with its id.
type Written = Vec<(u64, DataFile)>;

/// Data files that are being written in the background. Their rows are kept, to write them again after an outage.
pub struct Writing {
    job: Arc<Job>,
    task: Option<AbortOnDropHandle<Result<Written>>>,
}

struct Job {
    table: Table,
    /// One for each change, with the table's columns. That of deletes is empty.
    batches: Vec<RecordBatch>,
    files: Vec<NewFile>,
}

struct NewFile {
    id: u64,
    file: DataFile,
    rows: Vec<Place>,
}

/// Only the look-ups can fail as unavailable, and nothing has changed by then. The index must be up to date.
pub async fn flush(
    committer: &Committer,
    shared_state: &Arc<dyn KeyedState>,
    record: &mut Record,
    highest: &mut HighestKey,
    table: Table,
    changes: &[Change],
) -> Result<Writing> {
    let state = &**shared_state;
    let each_row = |is_kept| Vec::from_iter(changes.iter().map(|change| vec![is_kept; change.rows.num_rows()]));
    let Some(key) = record.key.clone() else {
        return Ok(Writing::start(Job::new(committer, state, record, table, changes, &each_row(true))?));
    };
    let (mut keys, mut are_new) = (Vec::new(), true);
    for change in changes {
        let columns = key.columns(&change.rows)?;
        are_new &= highest.admit(columns.columns())? && !change.deletes;
        keys.push(key.encode(record.number, &columns)?);
    }
    if are_new {
        let writing = Writing::start(Job::new(committer, state, record, table, changes, &each_row(true))?);
        let rows = writing.job.rows().map(|((change, row), at)| (keys[change as usize].row(row as usize), at));
        index::insert(state, rows)?;
        return Ok(writing);
    }
    let mut is_kept = each_row(false);
    let places = keys
        .iter()
        .zip(0..)
        .flat_map(|(keys, change)| keys.iter().zip(0..).map(move |(key, row)| (key, (change, row))));
    let found = Found::<Place>::look_up(shared_state, Vec::from_iter(places).into_iter()).await?;

    let (mut added, deletes_at) = (Vec::new(), |place: Place| changes[place.0 as usize].deletes);
    found.each(
        |_| false,
        |_, places, _| {
            net(key.is_unique, &mut places.map(|place| (deletes_at(place), place)), &mut added);
            added.iter().for_each(|(change, row)| is_kept[*change as usize][*row as usize] = true);
        },
    );
    let job = Job::new(committer, state, record, table, changes, &is_kept)?;
    let mut written_at = Vec::from_iter(is_kept.iter().map(|rows| vec![RowAt::default(); rows.len()]));
    job.rows().for_each(|((change, row), at)| written_at[change as usize][row as usize] = at);
    let (writing, mut deletes) = (Writing::start(job), NewDeletes::default());
    let (is_unique, mut added) = (key.is_unique, Vec::new());
    let found = found.map(|place| (deletes_at(place), written_at[place.0 as usize][place.1 as usize]));
    found.update(
        state,
        |id| record.has_file(id),
        |key, changes, rows| {
            let staying = rows.len().saturating_sub(net(is_unique, changes, &mut added));
            rows.drain(staying..).for_each(|row| deletes.push(key, row));
            rows.extend(&added);
        },
    )?;
    deletes.log(state, record)?;
    Ok(writing)
}

/// A key's changes, each with whether it deletes, come to the rows that they add, and the number of earlier rows that
/// they take away.
fn net<T>(is_unique: bool, changes: &mut dyn Iterator<Item = (bool, T)>, added: &mut Vec<T>) -> usize {
    added.clear();
    let mut removed = 0;
    for (deletes, row) in changes {
        if is_unique {
            (removed, _) = (usize::MAX, added.pop());
        } else if deletes && added.pop().is_none() {
            removed += 1;
        }
        added.extend((!deletes).then_some(row));
    }
    removed
}

impl Job {
    /// Shares the kept rows out among new files, one for each partition, and notes those as pending.
    fn new(
        committer: &Committer,
        state: &dyn KeyedState,
        record: &mut Record,
        table: Table,
        changes: &[Change],
        is_kept: &[Vec<bool>],
    ) -> Result<Self> {
        let (schema, mut partitions) = (to_arrow(&table.metadata.schema().fields)?, Partitions::default());
        let (mut batches, mut places) = (Vec::new(), Vec::<Vec<Place>>::new());
        for ((change, is_kept), index) in changes.iter().zip(is_kept).zip(0..) {
            let rows =
                if change.deletes { RecordBatch::new_empty(schema.clone()) } else { project(&change.rows, &schema)? };
            for (row, partition) in partitions.assign(&table.metadata, &rows)?.into_iter().enumerate() {
                places.resize_with(places.len().max(partition + 1), Vec::new);
                places[partition].extend(is_kept[row].then_some((index, row as u32)));
            }
            batches.push(rows);
        }
        let files =
            partitions.into_values().zip(places).filter(|(_, rows)| !rows.is_empty()).map(|(partition, rows)| {
                let (path, spec_id) = (committer.names.data_file(&table.metadata), table.metadata.default_spec_id);
                NewFile {
                    id: state.new_ids(1),
                    file: DataFile { path, spec_id, partition, ..DataFile::default() },
                    rows,
                }
            });
        let files = Vec::from_iter(files);
        record.pending.extend(files.iter().map(|new| (new.id, new.file.clone())));
        Ok(Self { table, batches, files })
    }

    /// Where each kept row goes.
    fn rows(&self) -> impl Iterator<Item = (Place, RowAt)> {
        self.files.iter().flat_map(|NewFile { id, rows, .. }| {
            rows.iter().zip(0..).map(|(place, position)| (*place, RowAt { file: *id, position }))
        })
    }

    async fn write(self: Arc<Self>, index: usize) -> Result<(u64, DataFile)> {
        let (NewFile { id, file, rows }, fields) = (&self.files[index], &self.table.metadata.schema().fields);
        let mut writer = FileWriter::new(&self.table, file.clone(), fields, self.batches[0].schema())?;
        // A large batch is written by itself, since its rows then need no copy.
        let is_large = |(change, _): &Place| self.batches[*change as usize].num_rows() >= ROWS_AT_ONCE / 4;
        let runs = Vec::from_iter(rows.chunk_by(|one, next| one.0 == next.0 || self.files.len() > 1 || !is_large(one)));
        for places in Vec::from_iter(runs.into_iter().flat_map(|run| run.chunks(ROWS_AT_ONCE))) {
            writer = writer.write(self.gather(places)?).await?;
        }
        Ok((*id, writer.finish().await?))
    }

    /// `places` are in rising order.
    fn gather(&self, places: &[Place]) -> Result<RecordBatch> {
        let ((first, start), (last, end)) = (places[0], places[places.len() - 1]);
        if first == last && (end - start) as usize + 1 == places.len() {
            return Ok(self.batches[first as usize].slice(start as usize, places.len()));
        }
        let batches = Vec::from_iter(&self.batches[first as usize..=last as usize]);
        let places = Vec::from_iter(places.iter().map(|(change, row)| ((change - first) as usize, *row as usize)));
        Ok(interleave_record_batch(&batches, &places)?)
    }
}

impl Writing {
    fn start(job: Job) -> Self {
        let job = Arc::new(job);
        Self { task: Some(spawn(job.clone())), job }
    }

    /// Waits for the files. After a failure, the next call writes them again.
    pub async fn finish(&mut self) -> Result<Written> {
        self.task.take().unwrap_or_else(|| spawn(self.job.clone())).await.map_err(Error::fatal)?
    }
}

fn spawn(job: Arc<Job>) -> AbortOnDropHandle<Result<Written>> {
    let writes = stream::iter(0..job.files.len()).map(move |index| job.clone().write(index));
    AbortOnDropHandle::new(tokio::spawn(writes.buffer_unordered(CONCURRENCY).try_collect()))
}
