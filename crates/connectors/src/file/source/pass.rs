//! One run's way through the files. Everything here blocks.

use std::collections::VecDeque;
use std::io;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use serde_json::Value;
use tailrace_core::{Chunk, Context, Result, SplitState};

use super::listing::Listed;
use super::open_file::OpenFile;
use super::position::{Position, VERSION, VERSION_KEY};
use super::recognition::{begins_as, recognise};
use super::stream::Stream;
use super::{Files, Start, unreadable};

/// The split that stands for all files that are not yet opened.
const UNOPENED: &str = "";

pub(super) struct Pass {
    files: Arc<Files>,
    cx: Context,
    waiting: VecDeque<(Listed, Option<Position>)>,
    /// The file being read, and its size as listed.
    current: Option<(OpenFile, u64)>,
    /// Positions to set or forget that no record stands behind. They ride on the next chunk, all in one epoch.
    news: Vec<(String, Option<Value>)>,
    /// Files that were read to their ends since the last chunk.
    finished: Vec<Arc<str>>,
    finished_bytes: u64,
    /// This is a later run, and it has given no record yet.
    nothing_new: bool,
}

impl Pass {
    pub fn begin(files: Arc<Files>, cx: Context) -> Result<Self> {
        let mut pass = Self {
            files,
            nothing_new: cx.positions.contains_key(VERSION_KEY),
            cx,
            waiting: VecDeque::new(),
            current: None,
            news: Vec::new(),
            finished: Vec::new(),
            finished_bytes: 0,
        };
        if let Err(error) = pass.find_work() {
            // A stop cuts the search short, and then none of it may be saved.
            if !pass.cx.stop.is_cancelled() {
                return Err(error);
            }
            (pass.waiting, pass.current, pass.news, pass.nothing_new) = Default::default();
        }
        Ok(pass)
    }

    fn find_work(&mut self) -> Result<()> {
        let positions = std::mem::take(&mut self.cx.positions);
        let mut saved = Position::load(&positions)?;
        let listed = self.files.selection.list()?;
        let found = recognise(&listed, &mut saved, &self.cx.stop)?;

        let is_listed = |name: &str| listed.binary_search_by(|file| (*file.name).cmp(name)).is_ok();
        for name in positions.keys().filter(|name| *name != VERSION_KEY && !is_listed(name)) {
            // A file that `path` or `exclude` leaves out today may be wanted again tomorrow.
            if !(saved.contains_key(name.as_str()) && self.files.selection.exists(name)) {
                self.news.push((name.clone(), None));
            }
        }
        for (file, position) in listed.into_iter().zip(found) {
            if position.as_ref().is_some_and(|position| position.done) {
                continue;
            }
            let was_known = positions.contains_key(&*file.name);
            if was_known && position.is_none() {
                tracing::info!(
                    "`{}` is not the file that was read before, so it is read from its beginning",
                    file.name
                );
            }
            if was_known || position.is_some() {
                self.news.push((file.name.to_string(), position.as_ref().map(Position::to_value).transpose()?));
            }
            self.waiting.push_back((file, position));
        }
        self.cx.metrics.work_total.set(self.waiting.iter().map(|(file, _)| file.size_bytes).sum());

        if !positions.contains_key(VERSION_KEY) {
            self.news.push((VERSION_KEY.to_owned(), Some(VERSION.into())));
            if self.files.start == Start::Latest {
                // Only reading finds a file's header, its line count and the end of its last record.
                while self.next_records(usize::MAX)?.is_some() {
                    if self.cx.stop.is_cancelled() {
                        return Err(io::Error::from(io::ErrorKind::Interrupted).into());
                    }
                }
                tracing::info!("`start: latest` passes over what `{}` holds now", self.files.selection.path());
            }
        }
        Ok(())
    }

    /// The next chunk with its positions, or `None` at the end.
    pub fn next_chunk(&mut self, limit: usize) -> Result<Option<Chunk>> {
        let records = self.next_records(limit)?;
        let chunk = match (records, &mut self.current) {
            (Some(chunk), Some((file, _))) => {
                self.nothing_new = false;
                self.news.push((file.name.to_string(), Some(file.position(false).to_value()?)));
                let metadata = self.cx.metadata.iter().map(|field| metadata(field, &file.name, &chunk)).collect();
                chunk.metadata(metadata).split_is(file.name.clone(), SplitState::Behind)
            }
            _ if !self.news.is_empty() => Chunk::empty(self.files.selection.path()),
            _ => {
                if self.nothing_new {
                    let path = self.files.selection.path();
                    tracing::info!("nothing new in `{path}` since the last run; `--fresh` reads it all again");
                }
                return Ok(None);
            }
        };
        let unopened = if self.waiting.is_empty() { SplitState::Ended } else { SplitState::Behind };
        let chunk = chunk.split_is(UNOPENED, unopened);
        let chunk = self.finished.drain(..).fold(chunk, |chunk, file| chunk.split_is(file, SplitState::Ended));
        Ok(Some(self.news.drain(..).fold(chunk, |chunk, (key, value)| match value {
            Some(value) => chunk.position(key, value),
            None => chunk.forget(key),
        })))
    }

    fn next_records(&mut self, limit: usize) -> Result<Option<Chunk>> {
        loop {
            if let Some((file, size_bytes)) = &mut self.current {
                if let Some(chunk) = file.next_chunk(limit)? {
                    self.cx.metrics.work_done.set(self.finished_bytes + file.bytes_done().min(*size_bytes));
                    return Ok(Some(chunk));
                }
                self.news.push((file.name.to_string(), Some(file.position(true).to_value()?)));
                self.finished.push(file.name.clone());
                self.finished_bytes += *size_bytes;
                self.current = None;
            }
            self.cx.metrics.work_done.set(self.finished_bytes);
            let Some((listed, from)) = self.waiting.pop_front() else { return Ok(None) };
            match self.open(&listed, from)? {
                Some(file) => self.current = Some((file, listed.size_bytes)),
                None => {
                    tracing::warn!("`{}` was moved or replaced during the run, and is left to the next", listed.name);
                    self.finished_bytes += listed.size_bytes;
                }
            }
        }
    }

    /// `None` if the file is no longer the one that was listed. Its position then stays for the next run to place.
    fn open(&self, listed: &Listed, from: Option<Position>) -> Result<Option<OpenFile>> {
        let stream = match Stream::open(&listed.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|error| unreadable(&listed.name, error))?,
        };
        if stream.stamp.file != listed.stamp.file {
            return Ok(None);
        }
        if let Some(from) = from.as_ref().filter(|from| from.stamp != stream.stamp)
            && !begins_as(listed, from, &self.cx.stop)?
        {
            return Ok(None);
        }
        OpenFile::new(listed.name.clone(), stream, from.as_ref(), &self.files.reader, &self.cx).map(Some)
    }
}

fn metadata(field: &str, name: &str, chunk: &Chunk) -> ArrayRef {
    match field {
        "path" => Arc::new(StringArray::from_iter_values(repeat_n(name, chunk.len()))),
        _ => Arc::new(Int64Array::from_iter_values((0..chunk.len()).map(|index| chunk.places().get(index) as i64))),
    }
}
