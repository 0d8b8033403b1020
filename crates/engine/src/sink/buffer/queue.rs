//! The segments of one buffer, which its spool and its delivery share.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use tailrace_core::Saved;
use tailrace_core::host::Opaque;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::letter_buffer::{FULL_BYTES, Letter, weigh};
use crate::sink::StoredKeys;
use crate::sink::writing::Prepared;
use crate::state::Manifest;
use crate::status::BufferLevel;
use crate::{Gauges, Node};

/// The epoch of a segment whose epoch has not been cut yet.
const UNCUT: u64 = u64::MAX;

/// What a manifest holds of a buffer that is not empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredBuffer {
    segments: Vec<Segment>,
    /// How many blocks of the first segment have been delivered.
    delivered_blocks: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    /// Its state file.
    pub name: String,
    pub size_bytes: u64,
    /// How many of its rows have yet to be delivered.
    pub rows: u64,
    /// Whether some of its rows came from a replay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_replayed: bool,
}

impl StoredBuffer {
    pub fn rows(&self) -> u64 {
        self.segments.iter().map(|segment| segment.rows).sum()
    }

    pub fn has_replayed(&self) -> bool {
        self.segments.iter().any(|segment| segment.has_replayed)
    }
}

/// What the delivery has done with some blocks at the front.
pub struct Delivered {
    pub blocks: usize,
    pub rows: u64,
    pub letters: Vec<Letter>,
    /// The keys that the sink has written, with their new state files.
    pub keys: Option<StoredKeys>,
    pub key_files: Vec<(String, Bytes)>,
}

#[derive(Default)]
struct Queue {
    /// Each with the epoch that must be committed before it is delivered.
    segments: VecDeque<(Segment, u64)>,
    delivered_blocks: usize,
    committed: u64,
    /// The rows that the spool still has in memory.
    open: Segment,
    /// These three are as of `delivered_blocks`, and go into the same manifest.
    letters: Vec<Letter>,
    keys: Option<StoredKeys>,
    key_files: Vec<(String, Bytes)>,
    letter_bytes: usize,
    /// What it has added to its operator's gauge.
    level: BufferLevel,
    /// It has been full, and not half empty since.
    has_warned: bool,
}

pub struct Buffer {
    pub sink: String,
    pub limit_bytes: u64,
    /// The mark of this run, which makes the names of its segments unique.
    pub owner: String,
    /// Has the delivery begin no further batch.
    pub halt: CancellationToken,
    /// Has it give up the batch that it has begun.
    pub abandon: CancellationToken,
    /// Cancelled when the delivery has ended.
    pub ended: CancellationToken,
    queue: watch::Sender<Queue>,
    gauges: Arc<Gauges>,
    cut_wanted: Arc<Notify>,
}

impl Buffer {
    pub fn open(node: &Node, limit_bytes: u64, decided: &Manifest, cut_wanted: Arc<Notify>) -> Self {
        let stored = decided.operators.get(&node.name);
        let keys = stored.and_then(|stored| stored.written.clone());
        let mut queue = Queue { committed: decided.epoch, keys, ..Queue::default() };
        if let Some(StoredBuffer { segments, delivered_blocks }) = stored.and_then(|stored| stored.buffer.clone()) {
            // They wait for the run's opening epoch, which must be empty of dead letters as well as of rows.
            queue.segments = segments.into_iter().map(|segment| (segment, decided.epoch + 1)).collect();
            queue.delivered_blocks = delivered_blocks;
        }
        let (sink, owner, gauges) = (node.name.clone(), decided.owner.clone(), node.gauges.clone());
        let ((halt, abandon, ended), queue) = (Default::default(), watch::Sender::new(queue));
        let buffer = Self { sink, limit_bytes, owner, halt, abandon, ended, queue, gauges, cut_wanted };
        buffer.change(|_| ());
        buffer
    }

    fn change<T: Default>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut changed = T::default();
        self.queue.send_modify(|queue| {
            changed = change(queue);
            let all = || queue.segments.iter().map(|(segment, _)| segment).chain([&queue.open]);
            let (rows, size_bytes) = (all().map(|it| it.rows).sum(), all().map(|it| it.size_bytes).sum());
            let is_full = size_bytes >= self.limit_bytes;
            let level = BufferLevel { rows, size_bytes, limit_bytes: self.limit_bytes, full: is_full.into() };
            // Only a commit lets the newest rows be delivered, and only a commit deletes those that have been.
            if level.full != queue.level.full || queue.letter_bytes > FULL_BYTES {
                self.cut_wanted.notify_one();
            }
            if is_full && !queue.has_warned {
                let (sink, limit) = (&self.sink, ByteSize(self.limit_bytes));
                tracing::warn!("{sink}: its buffer of {limit} is full, so the sources wait for this sink");
            }
            queue.has_warned = is_full || queue.has_warned && size_bytes > self.limit_bytes / 2;
            self.gauges.buffer.lock().replace(std::mem::replace(&mut queue.level, level), level);
        });
        changed
    }

    async fn until(&self, holds: impl FnMut(&Queue) -> bool) {
        // The sender is in `self`, so the wait cannot fail.
        drop(self.queue.subscribe().wait_for(holds).await);
    }

    pub fn rows(&self) -> u64 {
        self.queue.borrow().level.rows
    }

    /// The last epoch that was committed.
    pub fn committed(&self) -> u64 {
        self.queue.borrow().committed
    }

    pub async fn room(&self) {
        self.until(|queue| queue.level.full == 0).await;
    }

    /// Waits until all rows are delivered, or all those that came from a replay.
    pub async fn drained(&self, only_replayed: bool) {
        self.until(|queue| queue.segments.iter().all(|(segment, _)| only_replayed && !segment.has_replayed)).await;
    }

    /// Counts the rows that the spool has in memory.
    pub fn set_open(&self, open: Segment) {
        self.change(|queue| queue.open = open);
    }

    /// Keeps the last segment from the delivery so that it can be extended, unless it is the first too.
    pub fn reopen_last(&self) -> Option<Segment> {
        self.change(|queue| {
            let (last, epoch) = queue.segments.iter_mut().skip(1).next_back()?;
            *epoch = UNCUT;
            Some(last.clone())
        })
    }

    /// Adds the segment that holds the open rows, in place of the last one if that was [reopened](Self::reopen_last).
    pub fn push(&self, segment: Segment, replaces_last: bool) {
        self.change(|queue| {
            queue.segments.truncate(queue.segments.len() - usize::from(replaces_last));
            queue.segments.push_back((segment, UNCUT));
            queue.open = Segment::default();
        });
    }

    /// Its part of an epoch's snapshot, and the dead letters that belong to that epoch.
    pub fn cut(&self, epoch: u64) -> (Prepared, Vec<Letter>) {
        let (segments, delivered_blocks, letters, written, mut key_files) = self.change(|queue| {
            queue.segments.iter_mut().for_each(|(_, own)| *own = epoch.min(*own));
            queue.letter_bytes = 0;
            let segments = Vec::from_iter(queue.segments.iter().map(|(segment, _)| segment.clone()));
            let (letters, key_files) = (std::mem::take(&mut queue.letters), std::mem::take(&mut queue.key_files));
            (segments, queue.delivered_blocks, letters, queue.keys.clone(), key_files)
        });
        let mut saved = Saved::default();
        saved.inner_mut().kept.extend(segments.iter().map(|segment| segment.name.clone()));
        saved.inner_mut().kept.extend(written.iter().flat_map(|keys| keys.parts().to_vec()));
        saved.inner_mut().attached.append(&mut key_files);
        let buffer = (!segments.is_empty()).then_some(StoredBuffer { segments, delivered_blocks });
        (Prepared { saved, written, tables: None, buffer }, letters)
    }

    pub fn commit(&self, epoch: u64) {
        self.change(|queue| queue.committed = epoch);
    }

    /// Waits until the first segment may be delivered. Gives its name, and how many of its blocks have been.
    pub async fn first(&self) -> Option<(String, usize)> {
        self.until(|queue| queue.segments.front().is_some_and(|(_, epoch)| *epoch <= queue.committed)).await;
        let queue = self.queue.borrow();
        queue.segments.front().map(|(first, _)| (first.name.clone(), queue.delivered_blocks))
    }

    /// Moves the front, and waits until there is room for more dead letters. Says whether the first segment has ended.
    pub async fn advance(&self, Delivered { blocks, rows, letters, keys, key_files }: Delivered) -> bool {
        let has_ended = self.change(|queue| {
            queue.letter_bytes += letters.iter().map(|it| weigh(&it.letter)).sum::<usize>();
            queue.letters.extend(letters);
            queue.key_files.extend(key_files);
            queue.key_files.retain(|(name, _)| keys.as_ref().is_some_and(|keys| keys.parts().contains(name)));
            queue.keys = keys;
            queue.segments.iter_mut().take(1).for_each(|(first, _)| first.rows = first.rows.saturating_sub(rows));
            let has_ended = queue.segments.front().is_some_and(|(first, _)| first.rows == 0);
            queue.segments.drain(..usize::from(has_ended));
            queue.delivered_blocks = if has_ended { 0 } else { queue.delivered_blocks + blocks };
            has_ended
        });
        self.until(|queue| queue.letter_bytes <= FULL_BYTES).await;
        has_ended
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.gauges.buffer.lock().replace(self.queue.borrow().level, BufferLevel::default());
    }
}
