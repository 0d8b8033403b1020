//! A folder of files that appear whole.
//!
//! Each instance has at most one open file in each partition, and that file outlives epochs. It is finished when `roll`
//! says so, and renamed into view by the commit that covers its last row.

use std::cmp::Reverse;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use async_trait::async_trait;
use indexmap::IndexMap;
use serde_json::Value;
use tailrace_core::format::{Encoded, FileWriting};
use tailrace_core::{Batch, Context, Cut, Error, Result, Saved, Sink};
use tokio::time::Instant;

use super::disk::{self, Disk};
use super::open_file::{OpenFile, Staging};
use super::plan::{Folder, FolderPlan};
use super::spill::Segments;
use super::state::{FolderState, OpenState, State};
use super::{Roll, recovery};

/// File handles for the whole sink, well under the usual limit of 1,024 for a process.
const MAX_HANDLES: usize = 128;
/// Unfinished files for one instance. Each is a line of every snapshot.
const MAX_OPEN_FILES: usize = 16 * 1024;

pub(crate) struct FolderSink {
    plan: Arc<FolderPlan>,
    cx: Context,
    disk: Disk,
    staging: Staging,
    /// Random, so that no other instance, run or pipeline makes the same file name.
    token: u64,
    next_id: u64,
    /// By partition folder.
    open: IndexMap<String, OpenFile>,
    /// What the open files hold in memory.
    memory_bytes: usize,
    /// Whole files that are still hidden. The first `prepared` are those that the next commit shows.
    finished: Vec<String>,
    prepared: usize,
    segments: Segments,
}

impl FolderSink {
    pub(crate) fn new(plan: Arc<FolderPlan>) -> Self {
        Self {
            plan,
            cx: Context::detached("file"),
            disk: Disk::new(1),
            staging: Staging::default(),
            token: RandomState::new().hash_one(std::process::id()),
            next_id: 0,
            open: IndexMap::new(),
            memory_bytes: 0,
            finished: Vec::new(),
            prepared: 0,
            segments: Segments::default(),
        }
    }

    /// Has `add` put rows in a partition's file, which is begun and finished as needed.
    fn add(&mut self, folder: &str, add: impl FnOnce(&mut OpenFile, &mut Disk) -> Result<()>) -> Result<()> {
        let index = self.open.get_index_of(folder).unwrap_or_else(|| self.begin(folder));
        let file = &mut self.open[index];
        self.memory_bytes -= file.memory_bytes();
        let added = add(file, &mut self.disk);
        self.memory_bytes += file.memory_bytes();
        added?;
        file.last_row = Instant::now();
        if file.size_bytes() >= self.plan.folder.roll.size.0 { self.finish(index) } else { Ok(()) }
    }

    fn begin(&mut self, folder: &str) -> usize {
        let (Folder { base, root, .. }, extension) = (&self.plan.folder, &self.plan.extension);
        let (token, id) = (self.token, self.next_id);
        self.next_id += 1;
        let time = chrono::Utc::now().format("%Y%m%dT%H%M%S");
        let path = format!("{root}{folder}part-{time}-{token:016x}-{id:06}.{extension}");
        let staged = self.staging.path(&base.join(&path));
        self.open.insert_full(folder.to_owned(), OpenFile::new(id, path, staged)).0
    }

    /// Finishes the open file at `index`, whose place the last one takes.
    fn finish(&mut self, index: usize) -> Result<()> {
        if let Some((_, file)) = self.open.swap_remove_index(index) {
            self.memory_bytes -= file.memory_bytes();
            self.finished.push(file.finish(&mut self.disk, self.plan.writing.as_deref())?);
        }
        Ok(())
    }

    fn finish_where(&mut self, is_due: impl Fn(&OpenFile) -> bool) -> Result<()> {
        (0..self.open.len())
            .rev()
            .try_for_each(|index| if is_due(&self.open[index]) { self.finish(index) } else { Ok(()) })
    }

    fn write_records(&mut self, plan: &FolderPlan, folder: &str, records: &Encoded, mut rows: &[u32]) -> Result<()> {
        while !rows.is_empty() {
            self.add(folder, |file, disk| {
                if file.size_bytes() == 0 {
                    file.push_bytes(disk, &plan.header)?;
                }
                let all = records.bytes();
                if rows.len() == records.iter().len() && file.size_bytes() + all.len() as u64 <= plan.folder.roll.size.0
                {
                    rows = &[];
                    return file.push_bytes(disk, all);
                }
                while let Some(row) = rows.split_off_first() {
                    file.push_bytes(disk, records.get(*row as usize))?;
                    if file.size_bytes() >= plan.folder.roll.size.0 {
                        break;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn write_rows(&mut self, writing: &dyn FileWriting, folder: &str, all: &RecordBatch, rows: Vec<u32>) -> Result<()> {
        let rows =
            if rows.len() == all.num_rows() { all.clone() } else { take_record_batch(all, &UInt32Array::from(rows))? };
        self.add(folder, |file, disk| {
            file.waiting.push(rows)?;
            if file.waiting.rows() >= writing.group_rows() { file.drain(disk, Some(writing)) } else { Ok(()) }
        })
    }

    /// Frees memory where that does the least harm to the size of groups and files. It frees a little more than it
    /// must, so that the sorting is not repeated for every batch.
    fn keep_within_limits(&mut self) -> Result<()> {
        let budget_bytes = self.plan.folder.memory_bytes / self.cx.workers;
        if self.memory_bytes > budget_bytes {
            let target_bytes = budget_bytes / 16 * 15;
            let notes_bytes: usize = self.open.values().map(OpenFile::notes_bytes).sum();
            if notes_bytes > budget_bytes / 2 {
                let mean_bytes = notes_bytes / self.open.len();
                self.finish_where(|file| file.notes_bytes() >= mean_bytes)?;
            }
            // With few files, small batches take little room, and merging them early would only copy rows again.
            if self.open.len() > 256 {
                self.open.values_mut().try_for_each(|file| file.waiting.merge())?;
                self.memory_bytes = self.open.values().map(OpenFile::memory_bytes).sum();
            }
            let mut files: Vec<&mut OpenFile> = self.open.values_mut().collect();
            files.sort_unstable_by_key(|file| Reverse(file.memory_bytes() - file.notes_bytes()));
            for file in files {
                if self.memory_bytes <= target_bytes {
                    break;
                }
                let before = file.memory_bytes();
                file.drain(&mut self.disk, self.plan.writing.as_deref())?;
                self.memory_bytes = self.memory_bytes - before + file.memory_bytes();
            }
            let size_bytes = self.plan.folder.roll.size.0;
            self.finish_where(|file| file.size_bytes() >= size_bytes)?;
        }
        if self.open.len() > MAX_OPEN_FILES {
            let mut times: Vec<Instant> = self.open.values().map(|file| file.last_row).collect();
            let stale = *times.select_nth_unstable(self.open.len() - MAX_OPEN_FILES / 8 * 7).1;
            self.finish_where(|file| file.last_row <= stale)?;
        }
        Ok(())
    }

    /// Writes the rows whose partition folder passes `check`, and gives the others to `reject`.
    pub(crate) fn take(
        &mut self,
        rows: &RecordBatch,
        encoded: &Encoded,
        check: impl Fn(&str) -> Result<()>,
        reject: impl Fn(usize, Error),
    ) -> Result<()> {
        let plan = self.plan.clone();
        let stored = rows.project(&plan.columns)?;
        for part in plan.partitioning.split(rows)? {
            match (part.folder.and_then(|folder| check(&folder).map(|()| folder)), &plan.writing) {
                (Ok(folder), Some(writing)) => self.write_rows(&**writing, &folder, &stored, part.rows)?,
                (Ok(folder), None) => self.write_records(&plan, &folder, encoded, &part.rows)?,
                (Err(error), _) => part.rows.iter().for_each(|row| reject(*row as usize, error.clone())),
            }
        }
        self.keep_within_limits()
    }

    /// Makes the prepared files visible, and returns their paths.
    pub(crate) fn publish(&mut self) -> Result<Vec<String>> {
        for path in &self.finished[..self.prepared] {
            let visible = self.plan.folder.base.join(path);
            // A crash may have come after this rename, so a missing staged file is success.
            if !self.disk.rename(&self.staging.path(&visible), &visible)? && disk::size(&visible)?.is_none() {
                tracing::warn!("{} is gone: it was moved or deleted after it was finished", visible.display());
            }
        }
        Ok(self.finished.drain(..std::mem::take(&mut self.prepared)).collect())
    }
}

#[async_trait]
impl Sink for FolderSink {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.cx = cx.clone();
        self.staging = Staging::new(cx);
        self.disk = Disk::new((MAX_HANDLES / cx.workers).max(2));
        self.disk.make_folder(&self.plan.folder.base.join(&self.plan.folder.root))
    }

    async fn recover(&mut self, _epoch: u64, saved: &[Value]) -> Result<()> {
        self.finished = recovery::recover(&self.plan.folder, &self.cx, &mut self.disk, saved).await?;
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.take(batch.rows(), batch.encoded(), |_| Ok(()), |row, error| batch.reject(row, error))
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        let (plan, now) = (self.plan.clone(), Instant::now());
        let Roll { interval, idle, .. } = plan.folder.roll;
        self.finish_where(|file| cut.last || now - file.first_row >= interval.0 || now - file.last_row >= idle.0)?;
        self.prepared = self.finished.len();

        let mut files: Vec<&mut OpenFile> = self.open.values_mut().collect();
        files.iter_mut().try_for_each(|file| file.write_buffer(&mut self.disk))?;
        let name = format!("rows-{}-{}.arrows", cut.epoch, self.cx.worker);
        let segment = self.segments.spill(name, &plan.stored, &mut files)?;
        self.memory_bytes = files.iter().map(|file| file.memory_bytes()).sum();

        let open = files.iter().map(|file| OpenState {
            id: file.id,
            path: file.path.clone(),
            size_bytes: file.written_bytes,
            groups: plan.writing.is_some().then_some(file.notes.len() as u64),
        });
        let saved = Saved::new(&State::Folder(FolderState {
            root: plan.folder.root.clone(),
            open: open.collect(),
            finished: self.finished.clone(),
            segments: self.segments.names(),
        }))?;
        Ok(self.segments.attach(saved, segment).after(self.disk.sync()))
    }

    async fn commit(&mut self, _epoch: u64) -> Result<()> {
        self.publish().map(drop)
    }

    async fn close(&mut self) {
        self.disk = Disk::new(1);
    }
}
