//! A source that only fills a buffer, and the [`Source`] that frames what it gives.

use async_trait::async_trait;
use bytes::BytesMut;

use super::{Framer, Mark, Reader};
use crate::{Chunk, Context, Delivery, Error, Read, Result, Source, SourcePlan};

const MARK: &str = "mark";
const BUFFER_BYTES: usize = 1 << 20;
const LEAST_ROOM_BYTES: usize = 64 << 10;

/// What one [`ByteSource::fill`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fill {
    /// The stream goes on.
    More,
    /// The stream is complete, so its last record needs no line end. The next bytes begin another.
    Closed,
    /// The stream was cut off, so an unfinished record is a dead letter. The next bytes begin another.
    Broken,
    /// The input has ended, and `fill` is not called again.
    End,
}

/// A source of one stream of bytes at a time, whose records the plan's [`Reader`] finds. See [`SourcePlan::bytes`].
#[async_trait]
pub trait ByteSource: Send {
    /// Whether it has a single stream that it can open at any offset, which makes it exactly once. Such a stream is
    /// never [closed](Fill::Closed) or [broken](Fill::Broken): after a lost connection, it goes on from the next byte.
    const RESUMES: bool = false;

    /// Connects. If it [resumes](Self::RESUMES), it goes on from `offset`, the end of the last committed record.
    async fn open(&mut self, _cx: &Context, _offset: u64) -> Result<()> {
        Ok(())
    }

    /// Waits for bytes and appends them to `buffer`, which has room for 64 KiB or more. They may end anywhere. The
    /// future is dropped when the run stops. With `multiline` it is also dropped when the input is quiet, so it must
    /// lose nothing when dropped, as in `tokio::select!`.
    async fn fill(&mut self, buffer: &mut BytesMut) -> Result<Fill>;

    /// Releases its connections and files. It is always called, also after a failed `open`.
    async fn close(&mut self) {}
}

impl SourcePlan {
    /// A live source of bytes. `stream` names them in a dead letter's position, before the line number.
    pub fn bytes<S: ByteSource + 'static>(
        stream: impl Into<String>,
        reader: Reader,
        make: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        let (stream, frames) = (stream.into(), reader.clone());
        let plan =
            Self::new(move || Framed { source: make(), stream: stream.clone(), reader: reader.clone(), opened: None });
        match S::RESUMES {
            true => plan.frames(frames).guarantee(Delivery::ExactlyOnce, "it goes on from the last committed record"),
            false => plan.frames(frames),
        }
    }
}

struct Framed<S> {
    source: S,
    stream: String,
    reader: Reader,
    opened: Option<Opened>,
}

struct Opened {
    cx: Context,
    framer: Framer,
    last: Fill,
}

#[async_trait]
impl<S: ByteSource> Source for Framed<S> {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        let unknown = |_| Error::fatal("its saved position is unreadable: start again with `--fresh`");
        let saved = cx.positions.get(MARK).filter(|_| S::RESUMES).cloned();
        let mark: Mark = saved.map(serde_json::from_value).transpose().map_err(unknown)?.unwrap_or_default();
        let framer = self.reader.framer(&self.stream, Some(&cx.schema), Some(&mark))?;
        self.opened = Some(Opened { cx: cx.clone(), framer, last: Fill::More });
        self.source.open(cx, mark.offset()).await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        let Some(Opened { cx, framer, last }) = &mut self.opened else { return Ok(Read::End) };
        loop {
            if let Some(mut chunk) = framer.next_chunk(limit)? {
                if S::RESUMES {
                    chunk = chunk.position(MARK, serde_json::to_value(framer.mark()).map_err(Error::fatal)?);
                }
                return Ok(Read::Chunk(chunk));
            }
            if *last == Fill::End {
                return Ok(Read::End);
            }
            if std::mem::replace(last, Fill::More) != Fill::More {
                let next = self.reader.framer(&self.stream, Some(&cx.schema), None)?;
                if let Some(unfinished) = std::mem::replace(framer, next).abandon() {
                    return Ok(Read::Chunk(Chunk::empty(self.stream.as_str()).reject(unfinished)));
                }
            }
            let (timeout, buffer) = (framer.timeout(), framer.buffer());
            if buffer.capacity() - buffer.len() < LEAST_ROOM_BYTES {
                buffer.reserve(BUFFER_BYTES);
            }
            // A source that has no record and never waits must not keep a stop from being seen.
            tokio::task::coop::consume_budget().await;
            let filling = self.source.fill(buffer);
            let filled = match timeout {
                Some(timeout) => tokio::time::timeout(timeout, filling).await.ok(),
                None => Some(filling.await),
            };
            let Some(filled) = filled else {
                framer.flush();
                continue;
            };
            *last = filled?;
            if S::RESUMES && matches!(last, Fill::Closed | Fill::Broken) {
                return Err(Error::fatal("it resumes by the offset in one stream, but began another"));
            }
            match last {
                Fill::More => {}
                Fill::Closed | Fill::End => framer.end(),
                // The last thing that a program prints before it crashes is often a stack trace.
                Fill::Broken => framer.flush(),
            }
        }
    }

    async fn close(&mut self) {
        self.source.close().await;
    }
}
