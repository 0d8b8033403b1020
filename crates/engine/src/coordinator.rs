//! Epochs: barrier, cut, prepare, snapshot, decide, commit.
//!
//! Only the cut holds the sources up. The other steps run while the workers are on the next epoch, and one epoch is
//! committed before the next is cut.
//!
//! A sink that applies changes before their commit cannot take them back after a crash, and the next run might never
//! correct them: over its longer epoch they may cancel. So with such a sink a barrier's input is committed first, as
//! the state of the operators that await it, and the next run repeats that barrier before it reads anything. A sink with
//! a buffer needs none of that, since it gets only committed changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use futures::future::{OptionFuture, join_all, try_join_all};
use tailrace_core::host::Opaque;
use tailrace_core::{Commit, Cut, Delivery, Result, SinkTable, Takes};
use tokio::sync::{Notify, oneshot};

use crate::failures::Failures;
use crate::intake::{Drained, Entered, Intake};
use crate::letter_warning::LetterWarning;
use crate::lineage::{Origin, Traced};
use crate::notice::Notice;
use crate::replay::RequestServer;
use crate::shared::Shared;
use crate::sink::writing::Prepared;
use crate::sink::{Packer, Parcel, SinkHandle};
use crate::source::SourceHandle;
use crate::state::{Manifest, Snapshot, State, table_key, warn_of_left};
use crate::status::{self, Checkpoint};
use crate::supervisor::answer;
use crate::ticker::Ticker;
use crate::{DeadLetter, Ending, Graph, Node, NodeRole};

/// A service ends a transaction that stays open for long, so with one, epochs last at most this long.
const LONGEST_TRANSACTION: Duration = Duration::from_secs(10);

/// How long a checkpoint waits for the end of a source's transaction. After that it saves state, and shows no result.
const TRANSACTION_WAIT: Duration = Duration::from_secs(1);

/// Over a backlog, an epoch lasts this many times as long as the last barrier took, up to so many intervals.
const BACKLOG_BARRIERS: u32 = 4;
const BACKLOG_INTERVALS: u32 = 5;

/// Why an epoch ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    /// Before the first row, so that what the sinks start from is durable.
    Opening,
    Checkpoint,
    /// After the last row.
    Last {
        has_input_ended: bool,
    },
    /// After that, while buffers are delivered. Their sinks may reject rows until the last of these.
    Delivering {
        is_last: bool,
    },
    /// After the last commit, so that the state says that nothing is left to finish.
    Closing,
}

pub struct Coordinator {
    pub graph: Arc<Graph>,
    pub shared: Arc<Shared>,
    pub state: State,
    pub intake: Arc<Intake>,
    pub failures: Arc<Failures>,
    pub cut_wanted: Arc<Notify>,
    /// Each instance with its operator's name.
    pub sinks: Vec<(String, SinkHandle)>,
    /// The sink that gets a copy of each dead letter.
    pub copies: Option<(String, SinkHandle)>,
    pub sources: Vec<SourceHandle>,
    /// `None` if the run replays nothing for other processes.
    pub requests: Option<Arc<RequestServer>>,
    /// `None` where dead letters are told in another way: in a replay, and with no state.
    pub warning: Option<LetterWarning>,
}

impl Coordinator {
    pub async fn open(&mut self) -> Result<()> {
        let decided = self.state.decided();
        let has_state = decided.operators.values().flat_map(|state| &state.keyed).any(|keyed| keyed.has_rows());
        // A sink that has a buffer now may have had none in the run that crashed.
        let repeats_barrier = has_state && !decided.closed && self.graph.nodes.iter().any(applies_changes_at_once);
        self.end_epoch(Occasion::Opening).await?;
        if repeats_barrier { self.end_epoch(Occasion::Checkpoint).await } else { Ok(()) }
    }

    fn shows_changes_early(&self) -> bool {
        self.graph.nodes.iter().any(|node| node.buffer_bytes.is_none() && applies_changes_at_once(node))
    }

    /// Commits epochs until every source has given its last chunk, and then closes the state.
    pub async fn run(mut self, endings: Vec<oneshot::Receiver<Ending>>) -> Result<Ending> {
        let ticker = Ticker::new(&self.graph, self.intake.clone());
        let (requests, intake, cut_wanted) = (self.requests.clone(), self.intake.clone(), self.cut_wanted.clone());
        let serving = OptionFuture::from(requests.as_ref().map(|requests| requests.serve(&intake, &cut_wanted)));
        let endings = tokio::select! {
            biased;
            endings = self.checkpoint_until(endings) => endings?,
            Err(error) = ticker.run() => return Err(error),
            Some(Err(error)) = serving => return Err(error),
        };
        let has_input_ended = !endings.contains(&Ending::Stopped);
        let ended = self.sources.iter().zip(endings).filter(|(_, ending)| *ending == Ending::InputEnded);
        self.intake.end_all(&Vec::from_iter(ended.map(|(source, _)| source.node))).await?;
        self.end_epoch(Occasion::Last { has_input_ended }).await?;
        join_all(self.sources.drain(..).map(SourceHandle::finish)).await;
        let has_finished = self.deliver_buffers(has_input_ended).await?;
        self.end_epoch(Occasion::Closing).await?;
        Ok(match self.intake.outgrown.columns(&self.graph) {
            _ if has_finished => Ending::InputEnded,
            needed if needed.is_empty() => Ending::Stopped,
            needed => Ending::Outgrown(needed),
        })
    }

    async fn checkpoint_until(&mut self, endings: Vec<oneshot::Receiver<Ending>>) -> Result<Vec<Ending>> {
        let mut endings = std::pin::pin!(join_all(endings.into_iter().map(answer)));
        let limit = if self.graph.deciding_sink().is_some() { LONGEST_TRANSACTION } else { Duration::MAX };
        let interval = self.graph.checkpoint_interval.min(limit);
        loop {
            let longest = self.intake.last_barrier().saturating_mul(BACKLOG_BARRIERS);
            let longest = longest.min(interval.saturating_mul(BACKLOG_INTERVALS)).min(limit);
            tokio::select! {
                biased;
                endings = &mut endings => return Ok(endings),
                () = self.cut_wanted.notified() => {}
                () = until_due(&self.intake, interval, longest) => {}
            }
            self.end_epoch(Occasion::Checkpoint).await?;
        }
    }

    /// Commits the progress of the buffers until their deliveries have ended. Says whether the run has finished its work.
    async fn deliver_buffers(&mut self, has_input_ended: bool) -> Result<bool> {
        let buffers = self.intake.buffers.clone();
        if buffers.all.is_empty() {
            return Ok(has_input_ended);
        }
        let mut winding_down = std::pin::pin!(buffers.wind_down(has_input_ended));
        loop {
            let has_finished = tokio::select! {
                biased;
                has_finished = &mut winding_down => Some(has_finished),
                () = self.cut_wanted.notified() => None,
                () = tokio::time::sleep(self.graph.checkpoint_interval) => None,
            };
            self.end_epoch(Occasion::Delivering { is_last: has_finished.is_some() }).await?;
            if let Some(has_finished) = has_finished {
                return Ok(has_finished);
            }
        }
    }

    async fn end_epoch(&mut self, occasion: Occasion) -> Result<()> {
        let started = Instant::now();
        let patience = if occasion == Occasion::Checkpoint { TRANSACTION_WAIT } else { Duration::ZERO };
        let drained = Arc::new(self.intake.drain_between_transactions(patience).await?);
        if occasion == Occasion::Checkpoint && self.failures.fail_fast.lock().has_only_failures() {
            self.failures.waiting.reopen();
            return Ok(());
        }
        if let Occasion::Checkpoint | Occasion::Last { .. } = occasion {
            if self.state.is_kept() && self.shows_changes_early() {
                self.commit(drained.clone(), occasion, false, started).await?;
            }
            self.intake.barrier(&drained, occasion != Occasion::Checkpoint).await?;
        }
        self.commit(drained, occasion, !matches!(occasion, Occasion::Opening | Occasion::Checkpoint), started).await
    }

    /// Cuts an epoch and commits it. The sources go on after the cut, unless the caller keeps `drained` too.
    async fn commit(
        &mut self,
        drained: Arc<Drained>,
        occasion: Occasion,
        is_last: bool,
        started: Instant,
    ) -> Result<()> {
        let mut entered = self.intake.cut(&drained);
        let cut = Cut::new(entered.epoch, is_last);
        let preparing: Vec<_> = self.sinks.iter().map(|(_, sink)| sink.prepare(cut)).collect();
        let saving = self.shared.save(cut.last, self.state.is_kept()).await;
        self.graph.functions().iter().for_each(|named| named.function.between_commits());
        drop(drained);
        let cut_took = started.elapsed();

        let mut saved = join_all(preparing).await;
        let proven =
            self.failures.fail_fast.lock().judge(entered.end, occasion == Occasion::Last { has_input_ended: true })?;
        // Dead letters go last, since the other sinks can reject rows until they are prepared.
        let (letters, causes) = self.failures.waiting.take(cut.epoch);
        let new = || letters.iter().zip(&causes).filter(|(_, cause)| cause.is_new()).map(|(letter, _)| letter);
        if let Some((_, copies)) = &self.copies {
            self.copy(&Vec::from_iter(new().cloned()), copies, cut.epoch).await?;
            let has_last_letters = self.intake.buffers.all.is_empty()
                || matches!(occasion, Occasion::Delivering { is_last: true } | Occasion::Closing);
            saved.push(copies.prepare(Cut::new(cut.epoch, is_last && has_last_letters)).await);
        }

        let reread = entered.reread.drain(..).map(|(_, number)| number).collect();
        let requests = std::mem::take(&mut entered.requests);
        let mut manifest = self.manifest(entered, proven, occasion)?;
        requests.apply(&mut manifest.requests, &causes);
        self.state.rereads.remove(reread, &letters, &causes, &mut manifest);
        if let Some(warning) = &mut self.warning {
            new().for_each(|letter| warning.count(letter));
        }
        let mut snapshot = self.snapshot(manifest, saved, letters).await?;
        let run_bytes = saving.add_to(&mut snapshot.manifest).await? as usize;
        let deciding_sink = snapshot.manifest.deciding_sink.clone().map(|deciding_sink| deciding_sink.sink);
        let size_bytes = snapshot.attached.iter().map(|(.., bytes)| bytes.len()).sum::<usize>() + run_bytes;
        let excerpts = status::excerpts(&snapshot.letters, &causes);
        self.state.decide(snapshot).await?;
        if let Some((_, sink)) = self.sinks.iter().find(|(name, _)| Some(name) == deciding_sink.as_ref()) {
            sink.commit(cut.epoch).await;
            self.state.collect_garbage().await?;
        }

        let others = self.instances().filter(|(name, _)| Some(name) != deciding_sink.as_ref());
        join_all(others.map(|(_, sink)| sink.commit(cut.epoch))).await;
        self.acknowledge();
        self.requests.iter().for_each(|requests| _ = requests.committed.send_replace(cut.epoch));
        // The end of a run has its own summary.
        self.warning.iter_mut().filter(|_| occasion == Occasion::Checkpoint).for_each(LetterWarning::log);
        let (time, duration) = (Utc::now(), started.elapsed());
        status::committed(Checkpoint { epoch: cut.epoch, time, duration, cut: cut_took, size_bytes }, excerpts);
        self.state.collect_garbage().await
    }

    fn instances(&self) -> impl Iterator<Item = &(String, SinkHandle)> {
        self.sinks.iter().chain(&self.copies)
    }

    async fn copy(&self, letters: &[DeadLetter], to: &SinkHandle, epoch: u64) -> Result<()> {
        let Some(node) = self.graph.dead_letters.as_ref().filter(|_| !letters.is_empty()) else { return Ok(()) };
        let NodeRole::Sink(planned) = &node.role else { return Ok(()) };
        node.metrics.records_in.add(letters.len());
        let origin = Origin::made_by(0, u64::MAX, epoch);
        let rows = Traced::new(DeadLetter::batch(letters)?, Arc::new(origin), None);
        let packed = Packer::new(node, planned, &self.failures).pack(node.name.as_str().into(), 0, rows, 1).await?;
        to.inlet.send(Parcel { sequence: 0, packed, more_to_come: None, _ticket: None, _chunk: None });
        Ok(())
    }

    /// The last manifest, brought up to the end of an epoch but for what the sinks saved.
    fn manifest(&self, entered: Entered, proven: bool, occasion: Occasion) -> Result<Manifest> {
        let closed = occasion == Occasion::Closing;
        let mut manifest = Manifest { epoch: entered.epoch, closed, proven, ..self.state.decided().clone() };
        manifest.front = entered.front.unwrap_or(manifest.front);
        for ((source, _), key, value) in entered.positions {
            manifest.operator(&self.graph.nodes[source].name).move_position(key, value);
        }
        for (index, node, source) in self.graph.sources() {
            let state = manifest.operator(&node.name);
            state.unfinished = entered.unfinished.get(&index).copied();
            let uncopied = entered.uncopied.range((index, 0)..(index + 1, 0));
            state.copy_again = uncopied.map(|(_, stream)| table_key(node, *stream)).collect();
            if let Some(held) = entered.held.get(&index) {
                let left = state.held.replace(held.clone()).filter(|earlier| earlier.what != held.what);
                left.iter().for_each(|left| warn_of_left(&node.name, left));
            }
            // Columns that no record has fitted yet are inferred anew, perhaps with better options.
            let are_proven =
                node.metrics.records_out.get() > 0 && proven || source.plan.clears && state.has_positions();
            if source.inferred && are_proven && !state.has_inferred() {
                state.keep_inferred(&source.schema)?;
            }
        }
        // A source is opened only after the run's first commit, so it stays fresh until it has a position.
        let is_source = |name: &str| self.graph.sources().any(|(_, node, _)| node.name == name);
        for (name, state) in &mut manifest.operators {
            state.fresh = state.fresh && is_source(name) && !state.has_positions();
        }
        Ok(manifest)
    }

    /// Adds what each instance saved, and waits until all of that is durable.
    async fn snapshot(
        &self,
        mut manifest: Manifest,
        saved: Vec<Prepared>,
        letters: Vec<DeadLetter>,
    ) -> Result<Snapshot> {
        for (name, _) in self.instances() {
            let state = manifest.operator(name);
            (state.saved, state.state_files) = Default::default();
        }
        let (mut attached, mut pending) = (Vec::new(), Vec::new());
        for ((name, _), Prepared { saved, written, tables, buffer }) in self.instances().zip(saved) {
            let state = manifest.operator(name);
            let saved = saved.into_inner();
            (state.written, state.sink_tables, state.buffer) = (written, tables, buffer);
            state.saved.push(saved.value);
            state.last_commit = saved.last_commit;
            state.state_files.extend(saved.kept);
            state.state_files.extend(saved.attached.iter().map(|(state_file, _)| state_file.clone()));
            attached.extend(saved.attached.into_iter().map(|(state_file, bytes)| (name.clone(), state_file, bytes)));
            for work in saved.pending {
                pending.push(async move { work.await.map_err(|error| error.context(name)) });
            }
        }
        let deciding_sink = self.graph.deciding_sink().map(|node| node.name.clone());
        manifest.deciding_sink =
            deciding_sink.filter(|name| manifest.operator(name).has_saved()).map(|name| self.state.deciding_sink(name));
        try_join_all(pending).await?;
        Ok(Snapshot { manifest, attached, letters })
    }

    fn acknowledge(&self) {
        let decided = self.state.decided();
        for source in &self.sources {
            if let (Some(notices), Some(state)) =
                (&source.notices, decided.operators.get(&self.graph.nodes[source.node].name))
            {
                let mut commit = Commit::default();
                (commit.epoch, commit.positions) = (decided.epoch, state.positions.clone());
                let _ = notices.send(Notice::Committed(commit));
            }
        }
    }
}

/// Whether a node is a sink that applies changes with no transaction.
fn applies_changes_at_once(node: &Node) -> bool {
    let applies = |table: &SinkTable| matches!(table.takes, Takes::ChangesByKey | Takes::ChangesByRow);
    node.sink().is_some_and(|it| it.plan.guarantee.delivery != Delivery::ExactlyOnce && it.tables().iter().any(applies))
}

/// Waits for `interval`, and then, up to `longest` in all, while the sources have more than the pipeline can take.
///
/// A barrier reads and writes each changed key once, however often it changed. So a pipeline that is behind catches up
/// sooner with longer epochs, and its results are old anyway.
async fn until_due(intake: &Intake, interval: Duration, longest: Duration) {
    let started = tokio::time::Instant::now();
    intake.was_full();
    tokio::time::sleep(interval).await;
    while started.elapsed() < longest && intake.was_full() {
        tokio::time::sleep(interval / 4).await;
    }
}
