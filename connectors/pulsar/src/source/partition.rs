//! One partition on one connection: it passes over what was read before, and makes chunks of the rest.

use std::cmp::Ordering;
use std::sync::Arc;

use tailrace_core::{Chunk, Context, Error, Rejected, Result, SplitState};

use super::Plan;
use super::consumer::Consumer;
use super::entry::Entry;
use super::metadata::{self, Row};
use super::position::{EntryId, LastEntry, Position};

const METADATA_BYTES: usize = 1 << 20;

/// What is known of a partition in a run, over one connection after another.
#[derive(Clone)]
pub(super) struct Progress {
    pub position: Position,
    /// How far the subscription had acknowledged at the start of the run.
    pub start: EntryId,
    /// With `until: end`, the last entry that the run reads.
    pub bound: Option<EntryId>,
}

pub(super) struct Partition {
    /// Its name as a split and as a position.
    pub name: Arc<str>,
    pub topic: String,
    pub number: Option<u32>,
    pub progress: Progress,
    pub consumer: Consumer,
    /// The entry whose messages are being read.
    pub open: Option<Entry>,
    pub replay: Replay,
}

/// How far a new consumer has come through the entries that were read before it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replay {
    NotBegun,
    Passing,
    /// The position has proved to be of this partition, so it may be acknowledged.
    Done,
}

impl Partition {
    pub fn state(&self) -> SplitState {
        let Progress { position, bound, .. } = &self.progress;
        let end = bound.unwrap_or(self.consumer.end);
        let reached = position.finished().unwrap_or(EntryId::EARLIEST).max(self.consumer.acknowledged);
        match bound {
            _ if end.is_an_entry() && reached < end => SplitState::Behind,
            Some(_) => SplitState::Ended,
            None if self.has_messages() => SplitState::Behind,
            None => SplitState::CaughtUp,
        }
    }

    pub fn has_messages(&self) -> bool {
        self.open.is_some() || !self.consumer.received.is_empty()
    }

    /// Holds the position against what the broker says of the partition and the subscription.
    pub fn check_position(&mut self, cx: &Context) -> Result<()> {
        let (Some(last), Consumer { end, acknowledged, .. }) = (self.progress.position.last, &self.consumer) else {
            self.replay = Replay::Done;
            return Ok(());
        };
        if end.is_an_entry() && last.id > *end.max(acknowledged) {
            return Err(self.foreign_position(cx));
        }
        if acknowledged.is_an_entry() && last.id < *end.min(acknowledged) {
            tracing::warn!(
                "{}: `{}` was read up to {}, but the subscription has moved on to {acknowledged}. The messages between are \
                 lost to it, as happens through a TTL, a backlog quota or another consumer",
                cx.operator,
                self.name,
                last.id
            );
        }
        Ok(())
    }

    fn foreign_position(&self, cx: &Context) -> Error {
        Error::fatal(format_args!(
            "`{}` lacks the message that was read last, so it is not the topic that the state is of. To read it from its \
             start, run once with `--reset {}`",
            self.name, cx.operator
        ))
    }

    /// The next entry, less the messages that were read before.
    fn next_entry(&mut self, plan: &Plan, cx: &Context) -> Result<Option<Entry>> {
        while let Some(received) = self.consumer.received.pop_front() {
            let mut entry = Entry::unpack(received, plan.max_record_bytes);
            self.consumer.count_used(entry.permits);
            if let Some(last) = self.progress.position.last {
                match (entry.id.cmp(&last.id), self.replay) {
                    (Ordering::Greater, Replay::NotBegun | Replay::Done) => self.replay = Replay::Done,
                    (_, Replay::Done) => continue,
                    (Ordering::Less, _) if last.id <= self.consumer.end => {
                        self.replay = Replay::Passing;
                        continue;
                    }
                    (Ordering::Equal, _) if entry.publish_ms == last.publish_ms => {
                        self.replay = Replay::Done;
                        let Some(unread) = last.unread else { continue };
                        entry.messages.retain(|message| message.index >= Some(unread));
                    }
                    _ => return Err(self.foreign_position(cx)),
                }
            }
            if self.progress.bound.is_none_or(|bound| entry.id <= bound) {
                return Ok(Some(entry));
            }
            // The entry at the bound never came, as when it has expired.
            self.progress.bound = Some(EntryId::EARLIEST);
        }
        Ok(None)
    }

    /// The messages that are at hand.
    pub fn gather(&mut self, plan: &Plan, cx: &Context, limit: usize) -> Result<Chunk> {
        let (mut payloads, mut rows) = (plan.reader.messages(limit), Vec::new());
        let (mut rejected, mut skipped, mut metadata_bytes) = (None, 0, 0);
        while !payloads.is_full() && rejected.is_none() && metadata_bytes < METADATA_BYTES {
            if self.open.is_none() {
                self.open = self.next_entry(plan, cx)?;
            }
            let Some(Entry { id, publish_ms, messages, .. }) = &mut self.open else { break };
            let (id, publish_ms, message) = (*id, *publish_ms, messages.pop_front());
            let (position, unread) = (&mut self.progress.position, messages.front().and_then(|next| next.index));
            position.last = Some(LastEntry { id, publish_ms, unread });
            self.open.take_if(|_| unread.is_none());
            let Some(message) = message else { continue };
            position.count += 1;
            let row = Row { entry: id, publish_ms, message };
            if row.message.metadata.is_null() {
                skipped += 1;
            } else if let Some(flaw) = row.message.flaw.clone().or_else(|| row.check(&cx.metadata).err()) {
                rejected = Some(Rejected::new(position.count, row.message.payload, flaw));
            } else if payloads.push(position.count, &row.message.payload) && !cx.metadata.is_empty() {
                metadata_bytes += row.size_bytes();
                rows.push(row);
            }
        }
        let fields = cx.metadata.iter().map(|name| metadata::column(name, &self.topic, self.number, &rows));
        let chunk = payloads.into_chunk(self.name.clone()).skipped(skipped).metadata(fields.collect());
        Ok(self.tell(rejected.into_iter().fold(chunk, Chunk::reject)))
    }

    /// Adds its position and its state to a chunk.
    pub fn tell(&self, chunk: Chunk) -> Chunk {
        chunk.position(&*self.name, serde_json::json!(self.progress.position)).split_is(self.name.clone(), self.state())
    }

    pub fn acknowledge(&mut self, committed: &Position) {
        if let Some(finished) = committed.finished().filter(|_| self.replay == Replay::Done) {
            self.consumer.acknowledge(finished);
        }
    }
}
