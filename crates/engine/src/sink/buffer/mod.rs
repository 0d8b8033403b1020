//! A sink's `buffer`: its rows wait in state, so that an outage of its service holds up no other sink.
//!
//! ```text
//! workers ──▶ spool ──▶ segment, segment, segment ──▶ delivery ──▶ sink
//! ```
//!
//! The spool takes the sink's place in the epoch protocol, and appends the rows to segments, which are state files. The
//! delivery gives the sink only committed rows, in order and at the sink's own pace. Each manifest records how far the
//! delivery has come, together with the dead letters that it has made up to there. After a crash it goes on from that
//! point, so a row may be written again, but its dead letter is made once.
//!
//! The spool never waits for room, since an epoch that cannot end would free none. A full buffer holds up the sources.

mod block;
mod columns;
mod delivery;
mod queue;
mod spool;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tailrace_core::host::StateFiles;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{SinkHandle, SinkTask};
use crate::supervisor::Supervisor;
pub use block::StoredLineage;
use delivery::Delivery;
pub use queue::{Buffer, StoredBuffer};
use spool::Spool;

/// A stopping run goes on delivering for this long, and then has this long to finish the batch that it has begun.
const LAST_BATCHES: Duration = Duration::from_secs(2);
const LAST_ANSWER: Duration = Duration::from_secs(4);

impl SinkTask {
    /// Starts the spool and the delivery. The run does not wait for the sink to open.
    pub fn start_buffered(
        self,
        buffer: Arc<Buffer>,
        files: Arc<dyn StateFiles>,
        supervisor: &Supervisor,
    ) -> SinkHandle {
        let (handle, orders, commits) = SinkHandle::new(true);
        let spool = Spool::new(&self, buffer.clone(), files.clone());
        let (name, guard) = (self.node.name.clone(), supervisor.clone());
        supervisor.spawn(&Handle::current(), async move {
            guard.guard(async { spool.serve(orders, commits).await.map_err(|error| error.context(name)) }).await;
        });
        let guard = supervisor.clone();
        supervisor.spawn(&Handle::current(), async move {
            let mut sink = (self.planned.plan.make)();
            if guard.guard(Delivery::run(&self, &buffer, &*files, &mut *sink)).await.is_some() {
                buffer.ended.cancel();
            }
            sink.close().await;
        });
        handle
    }
}

/// The buffers of a run.
#[derive(Clone, Default)]
pub struct Buffers {
    pub all: Arc<[Arc<Buffer>]>,
    /// Cancelled when the run is asked to stop.
    pub stop: CancellationToken,
    /// The run is a replay, which waits only for the rows that it has fed.
    pub is_replay: bool,
}

impl Buffers {
    /// Waits until none is full.
    pub async fn room(&self) {
        for buffer in self.all.iter() {
            buffer.room().await;
        }
    }

    /// Ends the deliveries after the last row. If the input has ended, that waits for as long as the sinks take, unless
    /// the run is asked to stop. Says whether the run has finished its work.
    pub async fn wind_down(&self, has_input_ended: bool) -> bool {
        let each = || self.all.iter();
        let are_empty = timeout(LAST_BATCHES, join_all(each().map(|buffer| buffer.drained(false)))).await.is_ok();
        let mut has_finished = has_input_ended;
        if has_input_ended && !are_empty {
            for buffer in each().filter(|buffer| buffer.rows() > 0 && !self.is_replay) {
                tracing::info!("{}: the input has ended, and the run goes on until its buffer is empty", buffer.sink);
            }
            let drained = join_all(each().map(|buffer| buffer.drained(self.is_replay)));
            has_finished = self.stop.run_until_cancelled(drained).await.is_some();
        }
        each().for_each(|buffer| buffer.halt.cancel());
        let ended = || join_all(each().map(|buffer| buffer.ended.cancelled()));
        if timeout(LAST_ANSWER, ended()).await.is_err() {
            // A sink that has taken every row is finishing its output, and gets as long as one with no buffer.
            each().filter(|buffer| buffer.rows() > 0).for_each(|buffer| buffer.abandon.cancel());
            ended().await;
        }
        for buffer in each().filter(|buffer| buffer.rows() > 0) {
            tracing::warn!(
                "{}: its buffer still holds {}, which the next run delivers",
                buffer.sink,
                rows(buffer.rows())
            );
        }
        has_finished
    }
}

/// A number of rows, in words.
pub fn rows(count: u64) -> String {
    format!("{count} {}", if count == 1 { "row" } else { "rows" })
}
