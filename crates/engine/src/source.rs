//! The task that drives a source: it reads into the intake, and tells the source what became of its messages.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::SchemaRef;
use tailrace_core::host::{ChunkData, Opaque};
use tailrace_core::{Context, Error, ErrorKind, Read, Result, Source, evolution};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::failures::Failures;
use crate::intake::Intake;
use crate::notice::Notice;
use crate::pace::Pace;
use crate::pending::Pending;
use crate::retry::{Backoff, LONGEST_WAIT, retry};
use crate::supervisor::{Supervisor, answer};
use crate::{Ending, Gauges, Graph, SourceNode};

/// The coordinator's end of a source.
pub struct SourceHandle {
    pub node: usize,
    /// `None` if the source does not ask to hear of commits.
    pub notices: Option<mpsc::UnboundedSender<Notice>>,
    done: oneshot::Receiver<()>,
}

pub struct SourceTask {
    node: usize,
    source: Box<dyn Source>,
    cx: Context,
    pace: Pace,
    intake: Arc<Intake>,
    failures: Arc<Failures>,
    gauges: Arc<Gauges>,
    hears_commits: bool,
    /// How many fields of metadata the source has, with those that its format gives.
    all_metadata: usize,
    /// Whether it is so far ahead in event time that it is not read.
    pub is_paused: Option<watch::Receiver<bool>>,
    /// `None` if the source does not ask for acks.
    pending: Option<Pending>,
    notices: mpsc::UnboundedReceiver<Notice>,
    sender: Option<mpsc::UnboundedSender<Notice>>,
}

impl SourceHandle {
    /// Waits until the source has heard of every commit.
    pub async fn finish(self) {
        drop(self.notices);
        answer(self.done).await;
    }
}

impl SourceTask {
    pub fn new(
        graph: &Graph,
        node: usize,
        planned: &SourceNode,
        cx: Context,
        intake: Arc<Intake>,
        failures: Arc<Failures>,
        pace: Pace,
    ) -> Self {
        let (plan, (sender, notices)) = (&planned.plan, mpsc::unbounded_channel());
        let can_be_told = planned.can_be_told();
        if can_be_told {
            failures.tell(node, Some(sender.downgrade()));
        }
        let timeout = (can_be_told && graph.nacks(node)).then_some(graph.message_timeout);
        let pending = plan.max_pending.map(|limit| Pending::new(limit, timeout));
        let sender = (plan.commits || pending.is_some()).then_some(sender);
        let source = (plan.make)();
        let (gauges, hears_commits, is_paused) = (graph.nodes[node].gauges.clone(), plan.commits, None);
        let all_metadata = planned.metadata.len();
        Self {
            node,
            source,
            cx,
            pace,
            intake,
            failures,
            gauges,
            hears_commits,
            all_metadata,
            is_paused,
            pending,
            notices,
            sender,
        }
    }

    /// Starts it. The receiver hears when its last chunk has entered.
    pub fn start(mut self, supervisor: &Supervisor) -> (SourceHandle, oneshot::Receiver<Ending>) {
        let ((ended, ending), (finished, done)) = (oneshot::channel(), oneshot::channel());
        let (handle, guard) = (SourceHandle { node: self.node, notices: self.sender.take(), done }, supervisor.clone());
        supervisor.spawn(&Handle::current(), async move {
            let name = self.cx.operator.clone();
            if guard.guard(async { self.run(ended).await.map_err(|error| error.context(name)) }).await.is_some() {
                let _ = finished.send(());
            }
            self.source.close().await;
        });
        (handle, ending)
    }

    async fn run(&mut self, ended: oneshot::Sender<Ending>) -> Result<()> {
        let Self { source, cx, .. } = self;
        let opened = cx.stop.run_until_cancelled(async { retry!(&cx.operator, source.open(cx).await) }).await;
        if opened.transpose()?.is_none() {
            let _ = ended.send(Ending::Stopped);
            return Ok(());
        }
        self.gauges.has_opened.store(true, Relaxed);
        self.intake.set_outage(self.node, None);
        let mut ending = self.read_all().await?;
        if ending == Ending::InputEnded && self.cx.follows_columns {
            // Its input has not ended if a decoder leaves a chunk to the next plan.
            drop(self.intake.drain().await?);
            if !self.intake.outgrown.is_read(self.node, u64::MAX) {
                ending = Ending::Stopped;
            }
        }
        self.intake.set_waiting(self.node, false);
        if ending == Ending::InputEnded {
            self.gauges.has_ended.store(true, Relaxed);
            // It can send nothing again, so what fails from now on is kept.
            self.failures.tell(self.node, None);
            self.pending.as_mut().map(Pending::stop_timing);
            self.intake.end(self.node).await?;
        }
        let _ = ended.send(ending);
        while let Some(notice) = next(&mut self.notices, &self.pending).await {
            self.hear(notice).await?;
        }
        Ok(())
    }

    async fn read_all(&mut self) -> Result<Ending> {
        // It outlasts a read that a notice interrupts, so that an outage is not announced anew at each commit.
        let mut backoff = Backoff::of_reads(self.cx.message_timeout);
        loop {
            let Self { node, source, cx, pace, intake, failures, notices, pending, is_paused, .. } = self;
            let room = pending.as_ref().map_or(usize::MAX, Pending::room);
            // A broker may hold its backlog until it has the acks of what it sent.
            let owes_acks = pending.as_ref().is_some_and(|pending| !pending.is_empty());
            let read = async {
                if let Some(is_paused) = is_paused {
                    drop(is_paused.wait_for(|is_paused| !is_paused).await);
                }
                pace.ready().await;
                let limit = pace.limit().min(room).min(failures.waiting.chunk_limit());
                intake.set_waiting(*node, !owes_acks);
                retry!(&mut backoff, &cx.operator, {
                    let read = source.read(limit).await;
                    // A service that is back may give no sign of it, other than that the next read does not fail.
                    let is_away = read.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable);
                    intake.set_outage(*node, is_away.then(|| cx.message_timeout.saturating_add(LONGEST_WAIT)));
                    read
                })
            };
            tokio::select! {
                biased;
                () = cx.stop.cancelled() => return Ok(Ending::Stopped),
                Some(notice) = next(notices, pending) => self.hear(notice).await?,
                read = read, if room > 0 => match read? {
                    Read::Chunk(chunk) => self.admit(vec![chunk.into_inner()]).await?,
                    Read::Chunks(chunks) => self.admit(chunks.into_iter().map(Opaque::into_inner).collect()).await?,
                    Read::Columns(columns) => return self.need(columns),
                    _ => return Ok(Ending::InputEnded),
                },
            }
        }
    }

    fn need(&self, columns: SchemaRef) -> Result<Ending> {
        if !self.intake.outgrown.can_plan_again {
            return Err(Error::fatal(format_args!(
                "its columns have changed ({}), and a run follows that only from its state: give the pipeline a `state`",
                evolution::differences(&self.cx.schema, &columns).join(", ")
            )));
        }
        self.intake.outgrown.need(self.node, columns, u64::MAX);
        Ok(Ending::Stopped)
    }

    /// What was read enters even when the run is stopping: some sources cannot give it again.
    async fn admit(&mut self, chunks: Vec<ChunkData>) -> Result<()> {
        self.intake.set_waiting(self.node, false);
        let mut messages = Vec::new();
        for chunk in &chunks {
            let fits = [self.cx.metadata.len(), self.all_metadata].contains(&chunk.metadata.len())
                && chunk.metadata.iter().all(|field| field.len() == chunk.len());
            if !fits && !chunk.is_empty() {
                return Err(Error::fatal("the source did not give each record the metadata that it was asked for"));
            }
            messages
                .extend(self.pending.as_mut().map(|pending| pending.identify(chunk)).transpose()?.unwrap_or_default());
        }
        let (given, records) = (Instant::now(), chunks.iter().map(|chunk| chunk.len() + chunk.rejected.len()).sum());
        let (delay, timing) = (self.pace.delay(records), self.pace.timing(records));
        let (node, stop, intake, gauges) = (self.node, self.cx.stop.clone(), self.intake.clone(), self.gauges.clone());
        let mut entering = pin!(async move {
            if let Some(delay) = delay {
                stop.run_until_cancelled(tokio::time::sleep(delay)).await;
            }
            let _held_back = gauges.held_back.start();
            intake.admit(node, chunks, timing).await
        });
        let epoch = loop {
            tokio::select! {
                biased;
                epoch = &mut entering => break epoch?,
                Some(notice) = next(&mut self.notices, &self.pending) => self.hear(notice).await?,
            }
        };
        if let Some(pending) = self.pending.as_mut().filter(|_| !messages.is_empty()) {
            pending.add(messages, epoch, given);
            self.cx.request_cut();
        }
        Ok(())
    }

    async fn hear(&mut self, notice: Notice) -> Result<()> {
        self.intake.set_waiting(self.node, false);
        let Self { source, cx, pending, .. } = self;
        match notice {
            Notice::Committed(commit) => {
                let messages = pending.as_mut().map(|pending| pending.committed(commit.epoch)).unwrap_or_default();
                if !messages.is_empty() {
                    retry!(&cx.operator, source.ack(&messages).await)?;
                }
                if self.hears_commits {
                    retry!(&cx.operator, source.commit(&commit).await)?;
                }
            }
            Notice::Failed(message, error) => {
                if pending.as_mut().is_some_and(|pending| pending.failed(message)) {
                    retry!(&cx.operator, source.fail(message, &error).await)?;
                }
            }
        }
        Ok(())
    }
}

/// The next notice, of which a message's timeout is one.
async fn next(notices: &mut mpsc::UnboundedReceiver<Notice>, pending: &Option<Pending>) -> Option<Notice> {
    let Some(pending) = pending else { return notices.recv().await };
    tokio::select! {
        biased;
        notice = notices.recv() => notice,
        (message, error) = pending.overdue() => Some(Notice::Failed(message, error)),
    }
}
