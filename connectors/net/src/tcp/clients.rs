//! The source that listens. Each client is a split with a framer of its own, and those that have records take turns.
//!
//! Sockets are read only within `read`, so a slow pipeline slows the clients and nothing queues up on the way.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use arrow::array::StringArray;
use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tailrace_core::framing::{Framer, Reader};
use tailrace_core::{BoxFuture, Chunk, Context, Error, Read, Rejected, Result, Source, SplitState};
use tokio::time::{Instant, timeout_at};

use super::budget::{Budget, Share};
use crate::complaints::Complaints;
use crate::listener::{Client, Endpoint, Listener};
use crate::stream;

const LEAST_ROOM_BYTES: usize = 8 << 10;
const MOST_ROOM_BYTES: usize = 1 << 20;
/// What all connections together may read ahead.
const SHARED_ROOM_BYTES: usize = 32 << 20;

pub(super) struct Clients {
    endpoint: Endpoint,
    reader: Reader,
    ends: bool,
    idle: Option<Duration>,
    opened: Option<(Context, Complaints)>,
    listener: Option<Listener>,
    /// Those whose buffers may hold records.
    ready: VecDeque<Box<Connection>>,
    waiting: FuturesUnordered<BoxFuture<Box<Connection>>>,
    budget: Budget,
}

struct Connection {
    client: Client,
    name: Arc<str>,
    framer: Framer,
    share: Share,
    last_read_bytes: usize,
    has_given: bool,
    /// Whether the last wait has ended its open record of several lines.
    is_quiet: bool,
    ending: Option<io::Result<()>>,
}

impl Connection {
    /// The buffer follows the client's pace, so that thousands of quiet ones cost little.
    async fn fill(mut self: Box<Self>, most_bytes: usize, idle: Option<Duration>) -> Box<Self> {
        let quiet_at = self.framer.timeout().map(|timeout| Instant::now() + timeout);
        let (room, buffer) = ((4 * self.last_read_bytes).clamp(LEAST_ROOM_BYTES, most_bytes), self.framer.buffer());
        if buffer.capacity() - buffer.len() < room / 2 {
            buffer.reserve(room);
        }
        let before = buffer.len();
        let receiving = stream::receive(&mut self.client.stream, buffer, idle);
        let received = match self.share.due().into_iter().chain(quiet_at).min() {
            Some(due) => timeout_at(due, receiving).await.unwrap_or(Ok(true)),
            None => receiving.await,
        };
        self.last_read_bytes = buffer.len() - before;
        self.is_quiet = self.last_read_bytes == 0 && quiet_at.is_some_and(|at| at <= Instant::now());
        if self.is_quiet || received.is_err() {
            self.framer.flush();
        }
        match received {
            Ok(true) => {}
            Ok(false) => {
                self.framer.end();
                self.ending = Some(Ok(()));
            }
            Err(error) => self.ending = Some(Err(error)),
        }
        self
    }

    /// Its next records. If it has none, its unfinished record is held within the budget.
    fn next_chunk(&mut self, budget: &mut Budget, limit: usize) -> Result<Option<Chunk>> {
        if self.share.is_parked() {
            return Ok(None);
        }
        let chunk = self.framer.next_chunk(limit)?;
        if chunk.is_none() && self.ending.is_none() {
            budget.hold(&mut self.share, &mut self.framer).map_err(|error| {
                let why = format!("there is no room for its unfinished record in memory or in `TMPDIR`: {error}");
                Error::fatal(why).context(&self.name)
            })?;
        }
        Ok(chunk)
    }

    /// Its last chunk, unless it leaves no trace. `unreadable` is why it was given up.
    fn finish(mut self, budget: &mut Budget, unreadable: Option<Error>) -> Option<Chunk> {
        budget.release(&mut self.share);
        let rest = match (self.framer.abandon(), unreadable) {
            (rest, None) => rest,
            (None, Some(error)) => Some(Rejected::new(1, Vec::new(), Error::invalid(error))),
            (Some(mut rest), Some(error)) => {
                rest.error = Error::invalid(error);
                Some(rest)
            }
        };
        let chunk = Chunk::empty(self.name.clone()).split_is(self.name, SplitState::Ended);
        match rest {
            Some(rest) => Some(chunk.reject(rest)),
            None => self.has_given.then_some(chunk),
        }
    }
}

impl Clients {
    pub fn new(endpoint: Endpoint, reader: Reader, ends: bool, idle: Option<Duration>) -> Self {
        let (ready, waiting, budget) = Default::default();
        Self { endpoint, reader, ends, idle, opened: None, listener: None, ready, waiting, budget }
    }

    /// The connection whose turn it is, or `None` if there will never be another.
    fn poll_turn(&mut self, task: &mut task::Context<'_>) -> Poll<Result<Option<Box<Connection>>>> {
        while let (Some(listener), Some((cx, _))) = (&mut self.listener, &self.opened) {
            let Poll::Ready(client) = listener.clients.poll_recv(task) else { break };
            let client = client.ok_or_else(|| Error::fatal("it has stopped accepting clients"))?;
            let name: Arc<str> = client.address.to_string().into();
            let framer = self.reader.framer(&name, Some(&cx.schema), None)?;
            let (share, last_read_bytes, has_given, is_quiet, ending) = Default::default();
            let connection = Connection { client, name, framer, share, last_read_bytes, has_given, is_quiet, ending };
            self.ready.push_back(Box::new(connection));
            if self.ends {
                self.listener = None;
            }
        }
        while let Poll::Ready(Some(connection)) = self.waiting.poll_next_unpin(task) {
            self.ready.push_back(connection);
        }
        match self.ready.pop_front() {
            None if self.listener.is_some() || !self.waiting.is_empty() => Poll::Pending,
            turn => Poll::Ready(Ok(turn)),
        }
    }
}

#[async_trait]
impl Source for Clients {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.listener = Some(self.endpoint.listen(cx).await?);
        self.opened = Some((cx.clone(), Complaints::new(cx)));
        Ok(())
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        loop {
            let turn = poll_fn(|task| self.poll_turn(task)).await?;
            let (Some(mut connection), Some((cx, log))) = (turn, &mut self.opened) else { return Ok(Read::End) };
            let Connection { framer, share, is_quiet, ending, .. } = &mut *connection;
            let unspooled = self.budget.resume(share, framer, *is_quiet || ending.is_some());
            unspooled.map_err(|error| Error::fatal(format_args!("cannot read its temporary file: {error}")))?;
            let last = match (connection.next_chunk(&mut self.budget, limit), &connection.ending) {
                (Ok(Some(chunk)), _) => {
                    let peers = |_| Arc::new(StringArray::new_repeated(&*connection.name, chunk.len())) as _;
                    let metadata = cx.metadata.iter().map(peers).collect();
                    connection.has_given = true;
                    // Its buffer is emptied before another record comes back from disk.
                    match self.budget.is_exceeded() {
                        true => self.ready.push_front(connection),
                        false => self.ready.push_back(connection),
                    }
                    return Ok(Read::Chunk(chunk.metadata(metadata)));
                }
                (Ok(None), None) => {
                    let share = SHARED_ROOM_BYTES / (self.ready.len() + self.waiting.len() + 1);
                    let filling = connection.fill(share.clamp(LEAST_ROOM_BYTES, MOST_ROOM_BYTES), self.idle);
                    self.waiting.push(Box::pin(filling));
                    None
                }
                (Ok(None), Some(ending)) => {
                    // Many TLS clients leave without saying so, and a health check resets its connection.
                    if let Err(error) = ending
                        && connection.has_given
                        && error.kind() != io::ErrorKind::UnexpectedEof
                    {
                        log.warn(format_args!("lost the client {}: {error}", connection.name));
                    }
                    connection.finish(&mut self.budget, None)
                }
                (Err(error), _) if self.ends => return Err(error),
                (Err(error), _) => {
                    log.warn(format_args!("disconnected a client whose stream is unreadable: {error}"));
                    connection.finish(&mut self.budget, Some(error))
                }
            };
            if let Some(last) = last {
                return Ok(Read::Chunk(last));
            }
        }
    }

    async fn close(&mut self) {
        (self.listener, self.ready, self.waiting, self.budget) = Default::default();
    }
}
