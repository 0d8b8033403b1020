//! Where a run's bytes are. The state holds them as objects of 16 MiB, named `keyed/OPERATOR/RUN.PART`.
//!
//! If the state is a folder of this machine, a run is written straight to those files, and a checkpoint only syncs
//! them. Otherwise it is written to a temporary file, which a checkpoint uploads. After a start, the parts of such a
//! run are downloaded when they are first read. A small run also stays in memory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use tailrace_core::host::{StateFiles, write_back};
use tailrace_core::{Error, Result};
use tokio::sync::OnceCell;

use super::budget::Budget;
use crate::retry::retry;
use crate::store::{self, Store};

pub const FOLDER: &str = "keyed";
const PART_BYTES: u64 = 16 << 20;
/// Beyond this many, a part is opened for each read. A process may often have only 1,024 open files.
const MOST_OPEN_PARTS: usize = 400;

static OPEN_PARTS: AtomicUsize = AtomicUsize::new(0);
static FILES: AtomicU64 = AtomicU64::new(0);

/// Objects that were uploaded and are no longer needed, though no manifest has listed them.
pub type Garbage = Arc<Mutex<Vec<String>>>;

/// Where one operator keeps its runs.
pub struct Files {
    pub operator: String,
    /// The state, and a way to ask whether this run still owns it. `None` for a pipeline that keeps no state.
    pub store: Option<(Arc<dyn Store>, Arc<dyn StateFiles>)>,
    pub garbage: Garbage,
    pub budget: Arc<Budget>,
}

/// The objects that hold a run.
pub fn part_names(operator: &str, run: &str, size_bytes: u64) -> impl Iterator<Item = String> {
    (0..size_bytes.div_ceil(PART_BYTES)).map(move |part| part_name(operator, run, part))
}

fn part_name(operator: &str, run: &str, part: u64) -> String {
    format!("{FOLDER}/{operator}/{run}.{part}")
}

pub struct RunFile {
    pub(super) name: String,
    pub(super) size_bytes: u64,
    /// No other file of the process has it.
    pub(super) number: u64,
    pub(super) files: Arc<Files>,
    content: Content,
    durable: OnceCell<()>,
    has_uploads: AtomicBool,
    /// Whether a checkpoint has listed it. The manifests then decide when it is deleted.
    is_listed: AtomicBool,
}

enum Content {
    Memory(Vec<u8>),
    /// Each part, once it has been read.
    Folder(Vec<OnceLock<File>>),
    /// A file with no name, and which of its parts it has.
    Temporary(OnceCell<File>, Vec<OnceCell<()>>),
}

impl RunFile {
    /// An empty file, to [`append`](Self::append) to.
    pub(super) fn create(files: Arc<Files>) -> Self {
        let (name, number) = (format!("{:016x}", fastrand::u64(..)), FILES.fetch_add(1, Relaxed));
        let (content, (durable, has_uploads, is_listed)) = (Content::Memory(Vec::new()), Default::default());
        Self { name, size_bytes: 0, number, files, content, durable, has_uploads, is_listed }
    }

    /// A file that a manifest lists. Nothing is read yet.
    pub(super) fn open(files: Arc<Files>, name: String, size_bytes: u64) -> Self {
        let (mut file, parts) = (Self::create(files), 0..size_bytes.div_ceil(PART_BYTES));
        (file.name, file.size_bytes, file.durable, file.is_listed) = (name, size_bytes, ().into(), true.into());
        file.content = match file.path(0) {
            Some(_) => Content::Folder(parts.map(|_| OnceLock::new()).collect()),
            None => Content::Temporary(OnceCell::new(), parts.map(|_| OnceCell::new()).collect()),
        };
        file
    }

    pub(super) fn memory_bytes(&self) -> usize {
        if let Content::Memory(bytes) = &self.content { bytes.capacity() } else { 0 }
    }

    pub(super) fn disk_bytes(&self) -> u64 {
        let is_only_in_memory = matches!(self.content, Content::Memory(_)) && !self.durable.initialized();
        if is_only_in_memory { 0 } else { self.size_bytes }
    }

    pub(super) fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        if let Content::Memory(own) = &mut self.content {
            if own.len() + bytes.len() <= self.files.budget.small_run_bytes() {
                own.extend_from_slice(bytes);
                self.size_bytes = own.len() as u64;
                return Ok(());
            }
            let earlier = std::mem::take(own);
            self.size_bytes = 0;
            self.content = match self.path(0) {
                Some(_) => Content::Folder(Vec::new()),
                None => Content::Temporary(self.temporary()?.into(), Vec::new()),
            };
            self.append(&earlier)?;
        }
        while !bytes.is_empty() {
            let (offset, room) = (self.size_bytes, PART_BYTES - self.size_bytes % PART_BYTES);
            let (piece, rest) = bytes.split_at(bytes.len().min(room as usize));
            (bytes, self.size_bytes) = (rest, offset + piece.len() as u64);
            self.write_piece(offset, piece).map_err(|error| self.failed("write", offset / PART_BYTES, &error))?;
        }
        Ok(())
    }

    fn write_piece(&mut self, offset: u64, piece: &[u8]) -> io::Result<()> {
        let (path, parts) = (self.path(offset / PART_BYTES), (offset / PART_BYTES + 1) as usize);
        match (&mut self.content, path) {
            (Content::Folder(open), Some(path)) => {
                open.resize_with(parts, OnceLock::new);
                if offset == 0 {
                    store::make_folder(path.parent().unwrap_or(&path))?;
                }
                let (mut file, start) = (File::options().create(true).append(true).open(path)?, offset % PART_BYTES);
                file.write_all(piece)?;
                write_back(&file, start..start + piece.len() as u64);
                Ok(())
            }
            (Content::Temporary(file, present), _) => {
                present.resize_with(parts, || ().into());
                file.get().map_or(Ok(()), |file| file.write_all_at(piece, offset))
            }
            _ => Ok(()),
        }
    }

    /// Replaces the content of `buffer` with these bytes of the file.
    pub(super) async fn read(&self, bytes: Range<u64>, buffer: &mut Vec<u8>) -> Result<()> {
        if bytes.start > bytes.end || bytes.end > self.size_bytes {
            return Err(self.damaged(0, "has an index that points outside it"));
        }
        buffer.resize((bytes.end - bytes.start) as usize, 0);
        let (mut offset, mut rest) = (bytes.start, &mut buffer[..]);
        while !rest.is_empty() {
            let (part, within) = (offset / PART_BYTES, offset % PART_BYTES);
            let piece;
            (piece, rest) = rest.split_at_mut(rest.len().min((PART_BYTES - within) as usize));
            let read = match &self.content {
                Content::Memory(own) => {
                    piece.copy_from_slice(&own[offset as usize..][..piece.len()]);
                    Ok(())
                }
                Content::Folder(open) => self.read_part(&open[part as usize], part, within, piece),
                Content::Temporary(file, present) => {
                    let file = file.get_or_try_init(async || self.temporary()).await?;
                    present[part as usize].get_or_try_init(|| Box::pin(self.download(part, file))).await?;
                    file.read_exact_at(piece, offset)
                }
            };
            read.map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => self.damaged(offset, "is missing"),
                io::ErrorKind::UnexpectedEof => self.damaged(offset, "is cut short"),
                _ => self.failed("read", part, &error),
            })?;
            offset += piece.len() as u64;
        }
        Ok(())
    }

    fn read_part(&self, open: &OnceLock<File>, part: u64, offset: u64, piece: &mut [u8]) -> io::Result<()> {
        if let Some(file) = open.get() {
            return file.read_exact_at(piece, offset);
        }
        let file = File::open(self.path(part).unwrap_or_default())?;
        file.read_exact_at(piece, offset)?;
        if OPEN_PARTS.load(Relaxed) < MOST_OPEN_PARTS && open.set(file).is_ok() {
            OPEN_PARTS.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    async fn download(&self, part: u64, file: &File) -> Result<()> {
        let Some((store, owner)) = &self.files.store else { return Ok(()) };
        let (name, Range { start, end }) = (self.part_name(part), self.part_bytes(part));
        match retry!("state", store.get(&name).await)? {
            Some(bytes) if bytes.len() as u64 == end - start => {
                file.write_all_at(&bytes, start).map_err(|error| self.failed("write", part, &error))
            }
            Some(_) => Err(self.damaged(start, "has the wrong length")),
            // A run that has taken the state over deletes the files that it has compacted.
            None => owner.check_owner().await.and(Err(self.damaged(start, "is missing"))),
        }
    }

    /// Makes the file outlast a crash, if the pipeline keeps state. Only the first call has anything to do.
    pub async fn persist(&self) -> Result<()> {
        let Some((store, _)) = &self.files.store else { return Ok(()) };
        let parts = 0..self.size_bytes.div_ceil(PART_BYTES);
        let persist = async || {
            if let Content::Folder(_) = self.content {
                let mut paths = Vec::from_iter(parts.filter_map(|part| self.path(part)));
                paths.extend(paths[0].parent().map(PathBuf::from));
                let sync = move || paths.iter().try_for_each(|path| File::open(path)?.sync_all());
                let synced = tokio::task::spawn_blocking(sync).await.map_err(Error::fatal)?;
                return synced.map_err(|error| self.failed("write", 0, &error));
            }
            self.has_uploads.store(true, Relaxed);
            for part in parts {
                let mut bytes = Vec::new();
                self.read(self.part_bytes(part), &mut bytes).await?;
                let (name, bytes) = (self.part_name(part), Bytes::from(bytes));
                retry!("state", store.put(&name, vec![bytes.clone()]).await)?;
            }
            Ok(())
        };
        self.durable.get_or_try_init(persist).await.copied()
    }

    /// Notes that a checkpoint lists it. Gives its size if no earlier one did, and otherwise 0.
    pub fn list(&self) -> u64 {
        if self.is_listed.swap(true, Relaxed) { 0 } else { self.size_bytes }
    }

    /// The error for a fault in the bytes at `offset`.
    pub(super) fn damaged(&self, offset: u64, how: &str) -> Error {
        match &self.files.store {
            Some((store, _)) => store::damaged(&**store, &self.part_name(offset / PART_BYTES), how),
            None => Error::fatal(format_args!("a file of state in {} {how}", std::env::temp_dir().display())),
        }
    }

    fn failed(&self, verb: &str, part: u64, error: &io::Error) -> Error {
        let path = self.path(part).unwrap_or_else(std::env::temp_dir);
        let advice = match (error.kind(), self.path(part)) {
            (io::ErrorKind::StorageFull, Some(_)) => ". Free some space",
            (io::ErrorKind::StorageFull, None) => ". Free some space, or set `TMPDIR` to a larger disk",
            _ => "",
        };
        Error::fatal(format_args!(
            "cannot {verb} state in {}: {error}{advice}. The next run resumes from the last commit",
            path.display()
        ))
    }

    fn temporary(&self) -> Result<File> {
        tempfile::tempfile().map_err(|error| self.failed("write", 0, &error))
    }

    fn part_bytes(&self, part: u64) -> Range<u64> {
        part * PART_BYTES..self.size_bytes.min((part + 1) * PART_BYTES)
    }

    fn part_name(&self, part: u64) -> String {
        part_name(&self.files.operator, &self.name, part)
    }

    fn path(&self, part: u64) -> Option<PathBuf> {
        self.files.store.as_ref()?.0.local_path(&self.part_name(part))
    }
}

impl Drop for RunFile {
    fn drop(&mut self) {
        let is_needless = !*self.is_listed.get_mut();
        if let Content::Folder(open) = &self.content {
            OPEN_PARTS.fetch_sub(open.iter().filter_map(OnceLock::get).count(), Relaxed);
            // What cannot be deleted now is deleted by the next run.
            let paths = (0..open.len() as u64).filter(|_| is_needless).filter_map(|part| self.path(part));
            paths.for_each(|path| drop(fs::remove_file(path)));
        } else if is_needless && *self.has_uploads.get_mut() {
            self.files.garbage.lock().extend(part_names(&self.files.operator, &self.name, self.size_bytes));
        }
    }
}
