//! The inboxes of a keyed stage's instances.

use std::sync::Arc;

use futures::future::join_all;
use tailrace_core::host::{Make, PlannedProcessor};
use tailrace_core::{Context, Result};
use tokio::sync::{mpsc, oneshot};

use super::instance::{Instance, InstanceKind, StatefulInstance};
use super::partition::partition;
use super::request::{JobPart, Reply, Request};
use crate::graph::Node;
use crate::keyed_state::{
    Files, KEY_GROUPS, KeyGroups, MemoryShare, OpenedStage, SavedTables, StoredStage, TimeProgress,
};
use crate::migration::Migrating;
use crate::ordered_lock::OrderedLock;
use crate::row_log;
use crate::supervisor::{Supervisor, answer};
use crate::threads::Threads;

pub struct KeyedStage {
    key_columns: usize,
    inboxes: Vec<mpsc::UnboundedSender<Request>>,
    /// A job holds it to fill the inboxes.
    order: OrderedLock<()>,
}

/// What the instances of a stage are started with.
pub struct StageStart<'a> {
    pub node: &'a Node,
    pub cx: &'a Context,
    pub files: &'a Arc<Files>,
    pub resumed: Option<TimeProgress>,
    pub stored: Option<&'a StoredStage>,
    pub threads: &'a Threads,
    pub supervisor: &'a Supervisor,
}

/// For each instance of a stage, its part of a checkpoint.
pub type SavingStage = Vec<oneshot::Receiver<(SavedTables, TimeProgress)>>;

impl KeyedStage {
    /// Starts the instances and waits until they are open. Gives `None` for a stage of which each worker has its own.
    pub async fn start(plan: &PlannedProcessor, start: StageStart<'_>) -> Option<Self> {
        let StageStart { node, cx, files, resumed, stored, threads, supervisor } = start;
        if !plan.is_keyed() {
            return None;
        }
        let key_columns = plan.keys.values().next().map_or(0, Vec::len);
        let count = match plan.make {
            _ if key_columns == 0 => 1,
            // Each instance costs every job a message, and one that has no core of its own gains nothing for that.
            Make::Stateful(..) => threads.cores().min(KEY_GROUPS),
            // Such an instance may be a child process, or wait for a service.
            _ => threads.workers().min(KEY_GROUPS),
        };
        let stage = OpenedStage::new(files.clone(), plan.combiners.clone(), resumed, stored);
        let (mut inboxes, mut opening) = (Vec::new(), Vec::new());
        for number in 0..count {
            let kind = match &plan.make {
                Make::Plain(make) => InstanceKind::Plain(make()),
                Make::Stateful(make, _) => {
                    let tables =
                        stage.tables(KeyGroups::of_instance(number, count), threads.compaction(number).clone());
                    let (memory, progress) = (MemoryShare::new(files.budget.clone()), resumed.unwrap_or_default());
                    InstanceKind::Stateful(StatefulInstance {
                        processor: make(tables.clone()),
                        tables,
                        memory,
                        progress,
                        disk_bytes: 0,
                    })
                }
                Make::Staged(_) => return None,
            };
            let (mut instance, mut cx) = (Instance { node: node.clone(), plan: plan.clone(), kind }, cx.clone());
            (cx.worker, cx.workers, cx.schema) = (number, count, plan.schema.clone());
            let ((sender, mut inbox), (opened, is_open)) = (mpsc::unbounded_channel(), oneshot::channel());
            let guard = supervisor.clone();
            supervisor.spawn(threads.worker(number), async move {
                let serving = instance.serve(&cx, opened, &mut inbox);
                guard.guard(async { serving.await.map_err(|error| error.context(&cx.operator)) }).await;
                instance.close().await;
            });
            inboxes.push(sender);
            opening.push(answer(is_open));
        }
        join_all(opening).await;
        Some(Self { key_columns, inboxes, order: OrderedLock::new(()) })
    }

    pub fn instances(&self) -> usize {
        self.inboxes.len()
    }

    /// Hands each instance its part of a job, and gives the channels on which those that have one reply. The next job
    /// follows once this one has sent its `last` parts.
    pub async fn send(&self, sequence: u64, parts: Vec<JobPart>, last: bool) -> Vec<mpsc::Receiver<Reply>> {
        let _guard = self.order.enter(sequence, last).await;
        let parts = self.inboxes.iter().zip(parts).filter(|(_, part)| !part.is_empty());
        let sent = parts.map(|(inbox, part)| {
            let (sender, replies) = mpsc::channel(1);
            // An instance is gone only when the run has failed.
            let _ = inbox.send(Request::Job(part, sender));
            replies
        });
        sent.collect()
    }

    /// Shares out the rows that version 1 saved in these state files.
    pub async fn restore(&self, cx: &Context, files: &[String], migration: Option<Migrating<'_>>) -> Result<()> {
        let key = Vec::from_iter(0..self.key_columns);
        for file in files {
            for rows in row_log::decode(&cx.attachment(file).await?)? {
                let rows = migration.map(|migration| migration.convert(&rows, &key, None)).transpose()?.unwrap_or(rows);
                for (inbox, part) in self.inboxes.iter().zip(partition(&rows, &key, self.instances())?) {
                    let (Some(part), (reply, restored)) = (part, oneshot::channel()) else { continue };
                    let _ = inbox.send(Request::Restore(part.rows, reply));
                    answer(restored).await;
                }
            }
        }
        Ok(())
    }

    /// Puts a request to save in each inbox, behind the epoch's jobs and before those of the next.
    pub fn save(&self, is_last: bool) -> SavingStage {
        let requests = self.inboxes.iter().map(|inbox| {
            let (reply, saved) = oneshot::channel();
            let _ = inbox.send(Request::Save { is_last, reply });
            saved
        });
        requests.collect()
    }
}
