//! One run's way through the files. Everything here blocks.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::iter::repeat_n;
use std::sync::Arc;
use std::sync::Weak;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, Int64Array, StringArray};
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use tailrace_core::{Chunk, Context, ErrorKind, Result, SplitState, evolution};

use super::alignment::{self, Alignment, Paused};
use super::backlog::{Backlog, growth};
use super::follow::Follower;
use super::follow::IDLE_REST;
use super::io::blocking;
use super::ledger::{Known, Ledger};
use super::listed::Listed;
use super::lookahead::{CHUNK_RECORDS, Lookahead};
use super::open_file::{OpenFile, Opened};
use super::plan::{Files, Start};
use super::position::Position;
use super::survey::survey;
use super::surveyed::Work;

/// The split that stands for all files that are not yet opened.
const UNOPENED: &str = "";
/// About how long the workers take to decode a few records.
const DECODING: Duration = Duration::from_millis(1);

pub(super) enum Step {
    Chunk(Box<Chunk>),
    /// What comes next needs these columns.
    Columns(SchemaRef),
    /// There is nothing to read for now.
    Wait(Duration),
    End,
}

pub(super) struct Pass {
    files: Arc<Files>,
    cx: Context,
    ledger: Ledger,
    follower: Option<Follower>,
    /// What is left of the last survey's work, each with about how much of it is unread.
    waiting: VecDeque<(Work, u64)>,
    current: Option<(OpenFile, Work)>,
    /// Whether `current` has given only its first few records, to be aligned.
    is_sampled: bool,
    /// Set if the pipeline lets it read several files at once.
    alignment: Option<Alignment>,
    /// What has become of other splits since the last chunk.
    splits: Vec<(Arc<str>, SplitState)>,
    /// The files that have grown while another was read, and when that was last looked at.
    behind: HashSet<Arc<str>>,
    glanced: Instant,
    backlog: Backlog,
    /// When the last survey was made, unless the source has caught up and waits for the next.
    busy_since: Option<Instant>,
    /// This is a later run, and it has given no record yet.
    nothing_new: bool,
    /// Set once the next records are known to need other columns.
    needed: Option<SchemaRef>,
    /// Whether the columns have changed before, and it has yet to look ahead for more changes.
    is_wary: bool,
}

impl Pass {
    pub fn begin(files: Arc<Files>, mut cx: Context) -> Result<Self> {
        let ledger = Ledger::load(&std::mem::take(&mut cx.positions))?;
        let (waiting, current, splits, behind) = Default::default();
        let (follower, backlog) = (files.poll_interval.map(Follower::new), Backlog::new(cx.metrics.clone()));
        let (nothing_new, glanced) = (!ledger.is_first_run, Instant::now());
        let is_wary = evolution::has_evolved(&cx.schema);
        let mut pass = Self {
            files,
            cx,
            ledger,
            follower,
            waiting,
            current,
            is_sampled: false,
            alignment: None,
            splits,
            behind,
            glanced,
            backlog,
            busy_since: None,
            nothing_new,
            needed: None,
            is_wary,
        };
        if let Err(error) = pass.survey().and_then(|()| pass.pass_over()) {
            // A stop cuts the search short, and then none of it may be saved.
            if !pass.cx.stop.is_cancelled() {
                return Err(error);
            }
            (pass.waiting, pass.current, pass.ledger, pass.follower, pass.splits, pass.nothing_new) =
                Default::default();
        }
        if pass.follower.is_none() {
            pass.cx.metrics.work_total.set(pass.backlog.waiting_bytes);
            let is_remote = pass.files.selection.bucket().is_some();
            pass.alignment = pass.cx.split_times.clone().map(|times| Alignment::new(times, is_remote));
        } else if pass.waiting.is_empty() && pass.ledger.files.is_empty() {
            tracing::info!("waiting for a file that matches `{}`", pass.files.selection.path());
        }
        Ok(pass)
    }

    fn survey(&mut self) -> Result<()> {
        let found = survey(&self.files, &mut self.ledger, self.follower.as_mut(), &self.cx.stop)?;
        self.splits.extend(self.behind.drain().map(|name| (name, SplitState::CaughtUp)));
        for name in found.replaced {
            match self.follower {
                // The times in the new content owe nothing to those in the old.
                Some(_) => self.splits.push((name, SplitState::Ended)),
                None => {
                    tracing::info!("`{name}` is not the file that was read before, so it is read from its beginning")
                }
            }
        }
        found.work.into_iter().rev().for_each(|work| self.put_first(work));
        self.glanced = Instant::now();
        (self.busy_since, self.backlog.grown_bytes) = (Some(self.glanced), 0);
        Ok(())
    }

    /// When the last survey was made, if the next is overdue because the pipeline is slow to take what that one found.
    pub fn overdue_since(&self) -> Option<Instant> {
        self.busy_since.filter(|since| self.follower.as_ref().is_some_and(|it| since.elapsed() > it.interval))
    }

    /// Adds what the files have gained by `now` to the backlog, unless there has been a survey after `surveyed`.
    pub fn count_growth(&mut self, now: &[Listed], surveyed: Instant) {
        if self.busy_since == Some(surveyed) {
            let queued = self.waiting.iter().map(|(work, _)| work).chain(self.current.iter().map(|(_, work)| work));
            self.backlog.grown_bytes = growth(now, &self.ledger, queued.map(|work| &work.file));
            self.backlog.report();
        }
    }

    fn put_first(&mut self, work: Work) {
        let from = self.ledger.files.get(&work.key).filter(|_| work.file.packing.is_none());
        let unread_bytes = work.file.size_bytes.saturating_sub(from.map_or(0, |from| from.position.offset()));
        self.backlog.waiting_bytes += unread_bytes;
        self.waiting.push_front((work, unread_bytes));
    }

    /// Carries out `start: latest`.
    fn pass_over(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.ledger.is_first_run) || self.files.start != Start::Latest {
            return Ok(());
        }
        // An object is never appended to, so it need not be read.
        while let Some((work, _)) = self.waiting.pop_front_if(|(work, _)| work.file.is_remote()) {
            let position = Position::passed_over(work.file.stamp);
            self.ledger.set(&work.key, Known::at(position))?;
        }
        self.waiting.iter_mut().for_each(|(work, _)| work.is_quiet = true);
        // Only reading finds a file's header, its line count and the end of its last record.
        let follows_columns = std::mem::take(&mut self.cx.follows_columns);
        while self.next_records(usize::MAX)?.is_some() {
            if self.cx.stop.is_cancelled() {
                return Err(io::Error::from(io::ErrorKind::Interrupted).into());
            }
        }
        (self.backlog.waiting_bytes, self.cx.follows_columns) = (0, follows_columns);
        tracing::info!("`start: latest` passes over what `{}` holds now", self.files.selection.path());
        Ok(())
    }

    /// After an error that is unavailable, the next call goes on from the last chunk.
    pub fn step(&mut self, limit: usize) -> Result<Step> {
        loop {
            // The end of a split must be heard before the records of another that has its name.
            let has_ending =
                self.follower.is_some() && self.splits.iter().any(|(_, state)| *state == SplitState::Ended);
            let records = if has_ending || self.needed.is_some() { None } else { self.next_records(limit)? };
            if records.is_some() || self.ledger.has_news() || !self.splits.is_empty() {
                return Ok(Step::Chunk(Box::new(self.complete(records)?)));
            }
            if let Some(columns) = self.needed.clone() {
                return Ok(Step::Columns(columns));
            }
            match &self.follower {
                Some(follower) if follower.is_due() => self.survey_again()?,
                Some(follower) => {
                    self.busy_since = None;
                    return Ok(Step::Wait(follower.interval));
                }
                None if self.alignment.as_ref().is_some_and(|it| !it.is_empty()) => return Ok(Step::Wait(DECODING)),
                None => {
                    if self.nothing_new {
                        let path = self.files.selection.path();
                        tracing::info!("nothing new in `{path}` since the last run; `--fresh` reads it all again");
                    }
                    return Ok(Step::End);
                }
            }
        }
    }

    fn survey_again(&mut self) -> Result<()> {
        let (started, is_remote) = (Instant::now(), self.files.selection.bucket().is_some());
        match self.survey() {
            // On a disk, this is a rotation that came in between.
            Err(error) if error.kind() == ErrorKind::Unavailable && !is_remote => {}
            surveyed => surveyed?,
        }
        if let Some(follower) = &mut self.follower {
            // The time that a bucket takes to answer is not this machine's.
            follower.has_surveyed(if is_remote { Duration::ZERO } else { started.elapsed() });
        }
        Ok(())
    }

    /// Gives a chunk its metadata, its positions and the news of the splits.
    fn complete(&mut self, records: Option<Chunk>) -> Result<Chunk> {
        let chunk = match (records, &mut self.current) {
            (Some(chunk), Some((file, work))) => {
                self.nothing_new = false;
                self.ledger.set(&work.key, file.known(false))?;
                if let Some(follower) = self.follower.as_ref().filter(|it| self.glanced.elapsed() > it.interval) {
                    // A file that waits for a long one to be read must not be taken for idle.
                    let grown = follower.changed().filter(|name| self.behind.insert(Arc::clone(name)));
                    self.splits.extend(grown.map(|name| (name.clone(), SplitState::Behind)));
                    self.glanced = Instant::now();
                }
                let name = &work.file.name;
                self.splits.retain(|(other, _)| other != name);
                let metadata = self.cx.metadata.iter().map(|field| metadata(field, name, &chunk)).collect();
                chunk.metadata(metadata).split_is(name.clone(), SplitState::Behind)
            }
            _ => Chunk::empty(self.files.selection.path()),
        };
        let unopened = if self.waiting.is_empty() { SplitState::Ended } else { SplitState::Behind };
        let chunk = chunk.split_is(UNOPENED, unopened);
        Ok(self.ledger.tell(self.splits.drain(..).fold(chunk, |chunk, (name, state)| chunk.split_is(name, state))))
    }

    fn next_records(&mut self, limit: usize) -> Result<Option<Chunk>> {
        self.pause();
        loop {
            if let Some((mut file, work)) = self.current.take() {
                let limit = if self.is_sampled { limit.min(alignment::FIRST_RECORDS) } else { limit };
                match self.next_chunk(&mut file, &work, limit) {
                    Ok(_) if self.needed.is_some() => {
                        self.put_first(work);
                        return Ok(None);
                    }
                    Ok(Some(chunk)) => {
                        self.measure(work.file.size_bytes.saturating_sub(file.bytes_done()));
                        self.current = Some((file, work));
                        return Ok(Some(chunk));
                    }
                    Ok(None) => self.finish(file, work)?,
                    Err(error) => {
                        self.put_first(work);
                        return Err(error);
                    }
                }
            }
            self.measure(0);
            if !self.take_next_file()? {
                return Ok(None);
            }
        }
    }

    /// The next chunk of `file`, which is not to be given if it has set `needed`.
    fn next_chunk(&mut self, file: &mut OpenFile, work: &Work, limit: usize) -> Result<Option<Chunk>> {
        let is_first = self.cx.follows_columns && file.is_unread && self.files.reader.format().file_reading().is_none();
        let chunk = file.next_chunk(limit)?;
        if is_first && limit < CHUNK_RECORDS && chunk.as_ref().is_some_and(|chunk| chunk.len() >= limit) {
            self.needed = self.look_ahead(work)?;
        }
        Ok(chunk)
    }

    /// The columns that the file of this `work` and the next ones need.
    fn look_ahead(&mut self, work: &Work) -> Result<Option<SchemaRef>> {
        let lookahead = Lookahead::new(&self.files, &self.ledger, &self.cx, std::mem::take(&mut self.is_wary));
        lookahead.through([work].into_iter().chain(self.waiting.iter().map(|(work, _)| work)))
    }

    /// Hands the current file to the alignment, if there is one and it has room for all that are left.
    fn pause(&mut self) {
        let Some(alignment) = self.alignment.as_mut().filter(|_| self.waiting.len() < alignment::MAX_FILES) else {
            return;
        };
        if let Some((file, work)) = self.current.take() {
            let unread_bytes = std::mem::take(&mut self.backlog.current_bytes);
            self.backlog.waiting_bytes += unread_bytes;
            alignment.pause(Paused { work, file: Some(file), unread_bytes }, self.is_sampled, self.waiting.len());
        }
    }

    /// Makes another file the current one, unless that file has gone. Says whether there was one.
    fn take_next_file(&mut self) -> Result<bool> {
        self.is_sampled = self.alignment.is_some() && (1..=alignment::MAX_FILES).contains(&self.waiting.len());
        let unopened = self.waiting.pop_front().map(|(work, unread_bytes)| Paused { work, file: None, unread_bytes });
        let Some(Paused { work, file, unread_bytes }) = unopened.or_else(|| self.alignment.as_mut()?.next()) else {
            return Ok(false);
        };
        self.backlog.waiting_bytes -= unread_bytes;
        let open = || OpenFile::open(&work, self.ledger.files.get(&work.key), &self.files, &self.cx);
        match file.map_or_else(open, |file| Ok(Opened::File(Box::new(file)))) {
            Ok(Opened::File(file)) => self.current = Some((*file, work)),
            Ok(Opened::Needs(columns)) => {
                self.needed = Some(self.look_ahead(&work)?.unwrap_or(columns));
                self.put_first(work);
                return Ok(false);
            }
            Ok(Opened::Replaced) if self.follower.is_some() => {}
            Ok(Opened::Replaced) => {
                tracing::warn!("`{}` was moved or replaced during the run, and is left to the next", work.file.name);
                self.splits.push((work.file.name, SplitState::Ended));
            }
            Err(error) => {
                self.put_first(work);
                return Err(error);
            }
        }
        Ok(true)
    }

    fn finish(&mut self, mut file: OpenFile, work: Work) -> Result<()> {
        self.ledger.set(&work.key, file.known(true))?;
        match (file.handle(), &mut self.follower) {
            (Some(handle), Some(follower)) => {
                follower.hold(&work.file, handle);
                // A file that was only renamed is no new split.
                if file.is_news() && !self.behind.contains(&work.file.name) {
                    self.splits.push((work.file.name, SplitState::CaughtUp));
                }
            }
            _ => self.splits.push((work.file.name, SplitState::Ended)),
        }
        Ok(())
    }

    fn measure(&mut self, current_bytes: u64) {
        self.backlog.current_bytes = current_bytes;
        self.backlog.report();
    }
}

fn metadata(field: &str, name: &str, chunk: &Chunk) -> ArrayRef {
    match field {
        "path" => Arc::new(StringArray::from_iter_values(repeat_n(name, chunk.len()))),
        _ => Arc::new(Int64Array::from_iter_values((0..chunk.len()).map(|index| chunk.places().get(index) as i64))),
    }
}

/// Keeps a following source's backlog up to date, for as long as its `pass` lasts.
pub(super) async fn track(pass: Weak<Mutex<Pass>>, files: Arc<Files>, poll_interval: Duration) {
    let mut cost = Duration::ZERO;
    loop {
        tokio::time::sleep(poll_interval.max(SHORTEST_REST).max(cost * IDLE_REST)).await;
        let (Some(pass), files) = (pass.upgrade(), files.clone()) else { return };
        let measure = move || {
            let Some(surveyed) = pass.lock().overdue_since() else { return Ok(Duration::ZERO) };
            let started = Instant::now();
            let (now, cost) = (files.list()?, started.elapsed());
            pass.lock().count_growth(&now, surveyed);
            Ok(cost)
        };
        // The next survey meets the same error, and reports it.
        cost = blocking(measure).await.unwrap_or(cost);
    }
}

pub(super) const SHORTEST_REST: Duration = Duration::from_secs(1);
