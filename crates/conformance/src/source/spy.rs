//! Stands between the engine and a source, and makes the calls that the engine may make but seldom does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tailrace_core::{Chunk, Commit, Context, Error, Read, Result, Source};

/// Few, so that a source has more at hand than it may give.
const CHUNK_RECORDS: usize = 7;

#[derive(Clone, Copy, Default)]
pub(super) struct Habits {
    /// Nothing is read after the first records.
    pub stalls: bool,
    /// A `read` that waits is dropped and made again.
    pub drops_reads: bool,
    pub commits_twice: bool,
    pub checks_places: bool,
}

#[derive(Default)]
pub(super) struct Seen {
    pub is_open: AtomicBool,
    pub has_stalled: AtomicBool,
}

pub(super) struct Spy {
    source: Box<dyn Source>,
    habits: Habits,
    seen: Arc<Seen>,
    last_place: Option<u64>,
    /// How long the next `read` lasts. It grows, so that one which starts anew each time still gets through.
    wait: Duration,
}

impl Spy {
    pub fn new(source: Box<dyn Source>, habits: Habits, seen: Arc<Seen>) -> Self {
        Self { source, habits, seen, last_place: None, wait: Duration::ZERO }
    }

    async fn read_in_fits(&mut self, limit: usize) -> Result<Read> {
        loop {
            let wait = self.wait;
            tokio::select! {
                biased;
                read = self.source.read(limit) => {
                    self.wait = Duration::ZERO;
                    return read;
                }
                () = async { if !wait.is_zero() { tokio::time::sleep(wait).await } } => {
                    self.wait = wait * 2 + Duration::from_millis(1);
                }
            }
        }
    }

    fn inspect(&mut self, chunk: &Chunk, limit: usize) -> Result<()> {
        if chunk.len() > limit {
            return Err(Error::fatal(format_args!("`read` gave {} records, with a limit of {limit}", chunk.len())));
        }
        for place in (0..chunk.len()).map(|index| chunk.places().get(index)).filter(|_| self.habits.checks_places) {
            if let Some(last) = self.last_place.replace(place).filter(|last| *last >= place) {
                return Err(Error::fatal(format_args!("places must rise, and {place} came after {last}")));
            }
        }
        self.seen.has_stalled.store(self.habits.stalls && !chunk.is_empty(), Ordering::Relaxed);
        Ok(())
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the source's own method")]
#[async_trait]
impl Source for Spy {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.source.open(cx).await?;
        self.seen.is_open.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn check(&mut self, cx: &Context) -> Result<()> {
        self.source.check(cx).await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        if self.seen.has_stalled.load(Ordering::Relaxed) {
            return std::future::pending().await;
        }
        let limit = limit.min(CHUNK_RECORDS);
        let read =
            if self.habits.drops_reads { self.read_in_fits(limit).await } else { self.source.read(limit).await }?;
        match &read {
            Read::Chunk(chunk) => self.inspect(chunk, limit)?,
            Read::Chunks(chunks) => chunks.iter().try_for_each(|chunk| self.inspect(chunk, limit))?,
            _ => {}
        }
        Ok(read)
    }

    async fn commit(&mut self, commit: &Commit) -> Result<()> {
        if self.habits.commits_twice {
            self.source.commit(commit).await?;
        }
        self.source.commit(commit).await
    }

    async fn ack(&mut self, messages: &[u64]) -> Result<()> {
        self.source.ack(messages).await
    }

    async fn fail(&mut self, message: u64, error: &Error) -> Result<()> {
        self.source.fail(message, error).await
    }

    async fn close(&mut self) {
        self.source.close().await;
    }
}
