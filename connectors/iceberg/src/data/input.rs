//! The bytes of a Parquet file, fetched as its decoder comes to them.
//!
//! A row group may take hundreds of megabytes, so each column chunk has only a window of its bytes in memory. Small
//! chunks that lie side by side share one request.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use tailrace_core::{Error, Result};
use tokio::runtime::Handle;

use crate::storage::Storage;

/// A file up to this size is fetched whole.
const SMALL_FILE_BYTES: u64 = 1 << 20;
/// The end of a larger file, which holds most footers.
const TAIL_BYTES: u64 = 128 << 10;
const ALL_WINDOWS_BYTES: u64 = 16 << 20;
const LEAST_WINDOW_BYTES: u64 = 128 << 10;
const MOST_WINDOW_BYTES: u64 = 4 << 20;
/// So many unwanted bytes cost less than another request.
const GAP_BYTES: u64 = 64 << 10;

/// Its reads block, so they belong on a [blocking](super::blocking) thread.
#[derive(Clone)]
pub struct Input {
    file: Arc<File>,
    /// In the order of the file.
    regions: Arc<[Region]>,
}

struct File {
    storage: Storage,
    url: String,
    size_bytes: u64,
    tail: Window,
    runtime: Handle,
    /// The decoder turns an error into text, which would lose whether it may be retried.
    failure: Mutex<Option<Error>>,
}

struct Region {
    range: Range<u64>,
    window_bytes: u64,
    window: Mutex<Window>,
}

#[derive(Default)]
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    /// Its bytes from the start of `range` on, if it has all of `range`.
    fn from(&self, range: &Range<u64>) -> Option<Bytes> {
        let has_all = self.start <= range.start && range.end <= self.start + self.bytes.len() as u64;
        has_all.then(|| self.bytes.slice((range.start - self.start) as usize..))
    }
}

/// Exactly these bytes of a file.
pub async fn fetch(storage: &Storage, url: &str, range: Range<u64>) -> Result<Bytes> {
    let bytes = storage.get_range(url, range.clone()).await?;
    if bytes.len() as u64 != range.end - range.start {
        return Err(Error::fatal(format_args!("`{url}` is damaged: it is shorter than its manifest says")));
    }
    Ok(bytes)
}

impl Input {
    pub async fn open(storage: &Storage, url: &str, size_bytes: u64) -> Result<Self> {
        let start = if size_bytes <= SMALL_FILE_BYTES { 0 } else { size_bytes - TAIL_BYTES };
        let tail = Window { start, bytes: fetch(storage, url, start..size_bytes).await? };
        let (storage, url, runtime) = (storage.clone(), url.to_owned(), Handle::current());
        let file = File { storage, url, size_bytes, tail, runtime, failure: Mutex::default() };
        Ok(Self { file: Arc::new(file), regions: Arc::default() })
    }

    /// The same file, for a decoder that reads each of these column chunks from its start to its end.
    pub fn of_chunks(&self, mut chunks: Vec<Range<u64>>) -> Self {
        let share = (ALL_WINDOWS_BYTES / chunks.len().max(1) as u64).clamp(LEAST_WINDOW_BYTES, MOST_WINDOW_BYTES);
        chunks.sort_by_key(|chunk| chunk.start);
        let mut regions = Vec::<Region>::new();
        for range in chunks {
            let size = range.end - range.start;
            match regions.last_mut() {
                Some(last)
                    if size <= share
                        && last.is_fetched_whole()
                        && (last.range.end..last.range.end.saturating_add(GAP_BYTES)).contains(&range.start)
                        && range.end - last.range.start <= MOST_WINDOW_BYTES =>
                {
                    (last.range.end, last.window_bytes) = (range.end, range.end - last.range.start);
                }
                _ => regions.push(Region { range, window_bytes: size.min(share), window: Mutex::default() }),
            }
        }
        Self { file: self.file.clone(), regions: regions.into() }
    }

    /// The error to give when the decoder has failed with `why`.
    pub fn blame(&self, why: impl std::fmt::Display) -> Error {
        let failure = self.file.failure.lock().clone();
        failure.unwrap_or_else(|| Error::fatal(format_args!("`{}` is damaged: {why}", self.file.url)))
    }

    /// At least `length` bytes from `start` on.
    fn at_least(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let end = start.checked_add(length).filter(|end| *end <= self.file.size_bytes);
        let wanted = start..end.ok_or_else(|| io::Error::other("a part of it lies beyond its end"))?;
        if let Some(bytes) = self.file.tail.from(&wanted) {
            return Ok(bytes);
        }
        let before = &self.regions[..self.regions.partition_point(|region| region.range.start <= start)];
        let Some(region) = before.last().filter(|region| region.range.contains(&start)) else {
            return self.file.fetch(wanted);
        };
        let mut window = region.window.lock();
        if let Some(bytes) = window.from(&wanted) {
            return Ok(bytes);
        }
        let first = if region.is_fetched_whole() { region.range.start } else { start };
        let end = first.saturating_add(region.window_bytes).min(region.range.end).min(self.file.size_bytes);
        *window = Window { start: first, bytes: self.file.fetch(first..end.max(wanted.end))? };
        Ok(window.bytes.slice((start - first) as usize..))
    }
}

impl Region {
    fn is_fetched_whole(&self) -> bool {
        self.range.end - self.range.start <= self.window_bytes
    }
}

impl File {
    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        let (storage, url) = (self.storage.clone(), self.url.clone());
        // A task ends with its runtime, so this thread never keeps a stopping process waiting.
        let task = self.runtime.spawn(async move { fetch(&storage, &url, range).await });
        futures::executor::block_on(task)?.map_err(|error| {
            *self.failure.lock() = Some(error.clone());
            io::Error::other(error)
        })
    }
}

impl Length for Input {
    fn len(&self) -> u64 {
        self.file.size_bytes
    }
}

impl ChunkReader for Input {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(Cursor { input: self.clone(), offset: start, rest: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.at_least(start, length as u64)?.slice(..length))
    }
}

pub struct Cursor {
    input: Input,
    offset: u64,
    rest: Bytes,
}

impl io::Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.rest.is_empty() && self.offset < self.input.len() {
            self.rest = self.input.at_least(self.offset, 1)?;
        }
        let length = buffer.len().min(self.rest.len());
        self.rest.copy_to_slice(&mut buffer[..length]);
        self.offset += length as u64;
        Ok(length)
    }
}
