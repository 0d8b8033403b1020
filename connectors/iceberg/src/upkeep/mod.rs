//! Keeps tables fast to read and small to store, in a task beside the sink.
//!
//! It commits as another engine would, and keeps no state. So a crash costs it only the job at hand, and the sink mends
//! its index after a rewrite in the same way whoever did it.

mod expiry;
mod garbage;
mod rewrite;
mod selection;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tailrace_core::Result;
use tokio::sync::{Mutex, mpsc};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::commit::Committer;
use crate::commit::current::Current;

/// How long a table is left alone after its upkeep has failed.
const REST: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Policy {
    pub target_file_bytes: u64,
    pub retention: Duration,
}

/// A table that is kept up.
pub struct Kept {
    pub current: Mutex<Current>,
    is_queued: AtomicBool,
    /// Snapshots have expired since the folders were last searched for files that no snapshot has.
    owes_sweep: AtomicBool,
    failed_at: parking_lot::Mutex<Option<Instant>>,
}

/// What is asked for a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    All,
    /// A rewrite can take long, so the end of a run leaves what its last commit makes due to the next run.
    Expiry,
}

#[derive(Clone)]
pub struct Requests(mpsc::UnboundedSender<(Arc<Kept>, Work)>);

pub struct Upkeep {
    requests: Requests,
    task: AbortOnDropHandle<()>,
}

impl Policy {
    /// Snapshots are expired this much later than they may be, so that many go at once.
    pub fn expiry_interval(&self) -> Duration {
        self.retention / 24
    }
}

impl Kept {
    pub fn new(current: Current) -> Arc<Self> {
        let (is_queued, owes_sweep, failed_at) = Default::default();
        Arc::new(Self { current: Mutex::new(current), is_queued, owes_sweep, failed_at })
    }
}

impl Upkeep {
    pub fn start(committer: Arc<Committer>, policy: Policy) -> Self {
        let (queue, mut asked) = mpsc::unbounded_channel::<(Arc<Kept>, Work)>();
        let own_queue = queue.downgrade();
        let task = tokio::spawn(async move {
            while let Some((kept, work)) = asked.recv().await {
                kept.is_queued.store(false, Ordering::Relaxed);
                if kept.failed_at.lock().is_some_and(|at| at.elapsed() < REST) {
                    continue;
                }
                // A table with more to do goes behind the others. After the last request, it is finished at once.
                loop {
                    match (step(&committer, &kept, policy, work).await, own_queue.upgrade()) {
                        (Ok(true), None) => continue,
                        (Ok(true), Some(queue)) => Requests(queue).ask(&kept, work),
                        (Ok(false), _) => {}
                        (Err(error), _) => {
                            let (sink, address) = (&committer.cx.operator, &kept.current.lock().await.address);
                            tracing::warn!("{sink}: the upkeep of {address} failed, and is tried again later: {error}");
                            *kept.failed_at.lock() = Some(Instant::now());
                        }
                    }
                    break;
                }
            }
        });
        Self { requests: Requests(queue), task: AbortOnDropHandle::new(task) }
    }

    pub fn requests(&self) -> Requests {
        self.requests.clone()
    }

    /// Waits for what was asked.
    pub async fn finish(self) {
        drop(self.requests);
        if let Err(error) = self.task.await {
            tracing::warn!("upkeep failed: {error}");
        }
    }
}

impl Requests {
    /// Has upkeep look at a table, and do what is due.
    pub fn ask(&self, kept: &Arc<Kept>, work: Work) {
        if !kept.is_queued.swap(true, Ordering::Relaxed) {
            // Its task ends only when no request can follow.
            let _ = self.0.send((kept.clone(), work));
        }
    }
}

/// Says whether it rewrote files, after which more may be due.
async fn step(committer: &Committer, kept: &Kept, policy: Policy, work: Work) -> Result<bool> {
    let (table, files) = {
        let mut current = kept.current.lock().await;
        let table = current.refresh(committer).await?;
        let files = if work == Work::All { current.files(committer, &table).await? } else { Default::default() };
        (table, files)
    };
    let groups = selection::due(files.tasks(), policy.target_file_bytes);
    let has_rewritten = !groups.is_empty() && rewrite::run(committer, &kept.current, &table, groups).await?;
    let expired = match expiry::due(committer, &table.metadata, policy).is_empty() {
        true => Vec::new(),
        false => expiry::run(committer, &kept.current, policy).await?,
    };
    kept.owes_sweep.fetch_or(!expired.is_empty(), Ordering::Relaxed);
    if kept.owes_sweep.load(Ordering::Relaxed) && garbage::collect(committer, &kept.current, &expired).await? {
        kept.owes_sweep.store(false, Ordering::Relaxed);
    }
    Ok(has_rewritten)
}
