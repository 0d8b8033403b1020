//! One run of a pipeline: what it is given, how its parts are started, and how it ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use tailrace_core::host::Opaque;
use tailrace_core::{Context, Error, Result};
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

use crate::coordinator::Coordinator;
use crate::dead_letter::Chooser;
use crate::failures::Failures;
use crate::intake::Intake;
use crate::keyed_state::Budget;
use crate::outgrown::Outgrown;
use crate::pace::Pace;
use crate::queue::Queue;
use crate::replay::{self, Replayer, RequestServer};
use crate::run_options::Share;
use crate::run_options::{Ending, RunError, RunOptions};
use crate::shared::Shared;
use crate::sink::buffer::{Buffer, Buffers};
use crate::sink::{Inlet, KeyStart, SinkHandle, SinkState, SinkTask};
use crate::source::SourceTask;
use crate::state::State;
use crate::supervisor::{Supervisor, answer};
use crate::threads::Threads;
use crate::worker::Worker;
use crate::{Graph, Node, NodeRole, OnError, SinkNode, Then};

/// How long a stopping run has to empty its queues, on top of the longest `commit_timeout`.
const DRAINING: Duration = Duration::from_secs(10);

/// Runs a pipeline from its state until its input ends or it is asked to stop.
pub async fn run(mut graph: Graph, options: RunOptions) -> Result<Ending, RunError> {
    if let Some(copies) = &mut graph.dead_letters {
        // A copy that is rejected cannot be a dead letter itself, and the original is safe.
        copies.on_error = OnError { then: Then::Skip, written: true, ..copies.on_error.clone() };
    }
    if options.replay.is_some() {
        replay::keep_failures(&mut graph);
    }
    if options.store.is_none() {
        graph.nodes.iter_mut().for_each(|node| node.buffer_bytes = None);
    }
    let Some(state) = options.stop.run_until_cancelled(State::recover(&graph, &options)).await.transpose()? else {
        return Ok(Ending::Stopped);
    };
    let threads = Threads::start(&graph, options.workers.max(1), options.threads)?;
    let supervisor = Supervisor::new(&options.stop);
    let launch = Launch::new(Arc::new(graph), &state, &threads, &supervisor, &options);
    let ending = supervisor.guard(launch.run(state)).await;
    let finished = supervisor.finish().await;
    if let Some(requests) = launch.requests.as_ref().filter(|_| finished.is_err()) {
        requests.give_up().await;
    }
    finished?;
    Ok(ending.filter(|ending| *ending == Ending::InputEnded || !options.stop.is_cancelled()).unwrap_or(Ending::Stopped))
}

/// What the parts of a run share.
struct Launch<'a> {
    graph: Arc<Graph>,
    threads: &'a Threads,
    supervisor: &'a Supervisor,
    options: &'a RunOptions,
    failures: Arc<Failures>,
    cut_wanted: Arc<Notify>,
    outgrown: Arc<Outgrown>,
    share: Share,
    requests: Option<Arc<RequestServer>>,
    /// By the name of their sinks.
    buffers: BTreeMap<String, Arc<Buffer>>,
}

impl<'a> Launch<'a> {
    fn new(
        graph: Arc<Graph>,
        state: &State,
        threads: &'a Threads,
        supervisor: &'a Supervisor,
        options: &'a RunOptions,
    ) -> Self {
        let cut_wanted = Arc::<Notify>::default();
        let failures = Arc::new(Failures::new(graph.clone(), state, cut_wanted.clone(), &options.print));
        let outgrown = Arc::new(Outgrown::new(&graph, options, &supervisor.stop));
        let lone = || Share { shard: (0, 1), budget: Budget::new(graph.max_state_bytes) };
        let share = options.share.clone().unwrap_or_else(lone);
        let requests = options.store.clone().zip(options.digest.clone());
        let requests = requests.map(|(store, digest)| RequestServer::new(store, digest, state.decided()).into());
        let buffers = BTreeMap::from_iter(graph.nodes.iter().filter_map(|node| {
            let buffer = Buffer::open(node, node.buffer_bytes?, state.decided(), cut_wanted.clone());
            Some((node.name.clone(), Arc::new(buffer)))
        }));
        Self { graph, threads, supervisor, options, failures, cut_wanted, outgrown, share, requests, buffers }
    }

    async fn run(&self, state: State) -> Result<Ending> {
        if let Some(requests) = self.requests.clone() {
            let (failures, guard) = (self.failures.clone(), self.supervisor.clone());
            self.supervisor.spawn(&Handle::current(), async move { _ = guard.guard(requests.listen(&failures)).await });
        }
        let stop = &self.supervisor.stop;
        let Some(mut coordinator) = stop.run_until_cancelled(self.open(state)).await.transpose()? else {
            return Ok(Ending::Stopped);
        };
        if self.options.share.is_some() && self.options.replay.is_none() {
            tracing::info!("shard {}: reading", coordinator.shared.shard.0);
        }
        let endings = match &self.options.replay {
            Some(choose) => self.start_replay(choose, &coordinator).into_iter().collect(),
            None => self.start_sources(&mut coordinator),
        };
        let grace = DRAINING.saturating_add(self.graph.commit_timeout().unwrap_or_default());
        let overdue = async {
            stop.cancelled().await;
            tokio::time::sleep(grace).await;
        };
        tokio::select! {
            biased;
            ending = coordinator.run(endings) => ending,
            () = overdue => Err(Error::fatal(format_args!(
                "could not commit within {grace:?} of being asked to stop; the next run resumes from the last commit"
            ))),
        }
    }

    /// Each receiver hears when a source's last chunk has entered.
    fn start_sources(&self, coordinator: &mut Coordinator) -> Vec<oneshot::Receiver<Ending>> {
        let (mut endings, shared) = (Vec::new(), coordinator.shared.clone());
        for (index, node, source) in self.graph.sources() {
            let (shard, shards) = shared.shard;
            let mut cx = self.context(node, &source.schema, &coordinator.state, shard, shards);
            (cx.metadata, cx.follows_columns) = (source.asked_metadata(), self.outgrown.follows(index));
            (cx.stop, cx.copy_again) = (self.outgrown.stop.child_token(), coordinator.state.decided().copy_again(node));
            cx.read_columns =
                (0..node.tables.len().max(1)).map(|stream| self.graph.columns_read(index, stream)).collect();
            cx.split_times = shared.generators.get(&index).and_then(|generator| generator.split_times.clone());
            let lead = shared.alignment.lead(index);
            cx.inner_mut().ahead = lead.map(|lead| lead.splits.subscribe());
            let (intake, pace) = (coordinator.intake.clone(), Pace::new(source.max_rate, self.options.probes));
            let mut task = SourceTask::new(&self.graph, index, source, cx, intake, self.failures.clone(), pace);
            task.is_paused = lead.map(|lead| lead.is_paused.subscribe());
            let (handle, ending) = task.start(self.supervisor);
            coordinator.sources.push(handle);
            endings.push(ending);
        }
        endings
    }

    fn start_replay(&self, choose: &Chooser, coordinator: &Coordinator) -> Option<oneshot::Receiver<Ending>> {
        let (store, decided) = (self.options.store.clone()?, coordinator.state.decided().clone());
        let (graph, intake, stop) = (self.graph.clone(), coordinator.intake.clone(), self.supervisor.stop.clone());
        let replayer = Replayer { graph, intake, choose: choose.clone(), forces: self.options.force };
        let ((ended, ending), guard) = (oneshot::channel(), self.supervisor.clone());
        self.supervisor.spawn(&Handle::current(), async move {
            if let Some(ending) = guard.guard(replayer.run(&*store, &decided, &stop)).await {
                let _ = ended.send(ending);
            }
        });
        Some(ending)
    }

    /// Starts everything but the sources, and commits the opening epoch.
    async fn open(&self, state: State) -> Result<Coordinator> {
        crate::function::open(&self.graph, self.threads.workers(), self.supervisor).await?;
        crate::table::load(&self.graph, self.supervisor).await?;
        let (mut sinks, mut inlets) = (Vec::new(), vec![BTreeMap::new(); self.threads.workers()]);
        for (index, node) in self.graph.nodes.iter().enumerate() {
            let Some(planned) = node.sink() else { continue };
            let instances = if planned.plan.single || node.buffer_bytes.is_some() { 1 } else { self.threads.workers() };
            let mut handles = Vec::new();
            for worker in 0..instances {
                handles.push(self.start_sink(node, planned, &state, worker, instances).await);
            }
            for (inlets, handle) in inlets.iter_mut().zip(handles.iter().cycle()) {
                inlets.insert(index, handle.inlet.clone());
            }
            sinks.extend(handles.into_iter().map(|handle| (node.name.clone(), handle)));
        }
        let mut copies = None;
        if let Some((node, planned)) = self.graph.dead_letters.as_ref().and_then(|node| Some((node, node.sink()?))) {
            copies = Some((node.name.clone(), self.start_sink(node, planned, &state, 0, 1).await));
        }

        let (share, tasks) = (self.share.clone(), (self.threads, self.supervisor));
        let shared =
            Arc::new(Shared::start(self.graph.clone(), &state, &self.contexts(&state, 0), share, tasks).await?);
        let queue = self.start_workers(&shared, inlets, &state).await;
        let resumed = shared.resumed.values().map(|progress| progress.now).max().unwrap_or(0);
        let workers = (queue, self.threads.workers());
        let mut intake = Intake::new(
            &self.graph,
            workers,
            self.failures.clone(),
            &state,
            resumed,
            self.options,
            self.outgrown.clone(),
        );
        intake.shows_snapshots = sinks.iter().all(|(_, sink)| sink.takes_partial_snapshots);
        let (all, is_replay) = (self.buffers.values().cloned().collect(), self.options.replay.is_some());
        intake.buffers = Buffers { all, stop: self.supervisor.stop.clone(), is_replay };
        let mut coordinator = Coordinator {
            graph: self.graph.clone(),
            shared,
            intake: Arc::new(intake),
            state,
            failures: self.failures.clone(),
            cut_wanted: self.cut_wanted.clone(),
            sinks,
            copies,
            sources: Vec::new(),
            requests: self.requests.clone().filter(|_| !is_replay),
            warning: (self.options.store.is_some() && !is_replay).then(Default::default),
        };
        coordinator.open().await?;
        Ok(coordinator)
    }

    /// Starts the workers, each with its ends of the sinks, and waits until their processors are open.
    async fn start_workers(
        &self,
        shared: &Arc<Shared>,
        inlets: Vec<BTreeMap<usize, Inlet>>,
        state: &State,
    ) -> Arc<Queue> {
        let (queue, mut opening) = (Arc::<Queue>::default(), Vec::new());
        for (number, sinks) in inlets.into_iter().enumerate() {
            let (graph, shared, failures) = (self.graph.clone(), shared.clone(), self.failures.clone());
            let (contexts, outgrown) = (self.contexts(state, number), self.outgrown.clone());
            let worker = Worker { number, graph, shared, failures, outgrown, contexts, sinks };
            opening.push(answer(worker.start(queue.clone(), self.threads.worker(number), self.supervisor)));
        }
        futures::future::join_all(opening).await;
        queue
    }

    /// One worker's context for each processor, by node.
    fn contexts(&self, state: &State, worker: usize) -> BTreeMap<usize, Context> {
        let contexts = self.graph.nodes.iter().enumerate().filter_map(|(index, node)| match &node.role {
            NodeRole::Processor(plan) => {
                Some((index, self.context(node, &plan.schema, state, worker, self.threads.workers())))
            }
            _ => None,
        });
        contexts.collect()
    }

    async fn start_sink(&self, node: &Node, planned: &SinkNode, state: &State, worker: usize, of: usize) -> SinkHandle {
        let decided = state.decided();
        let saved = || decided.operators.get(&node.name).map(|state| state.saved.clone()).unwrap_or_default();
        let is_fed_by_workers = !node.inputs.is_empty();
        let mut cx = self.context(node, &planned.schema, state, worker, of);
        cx.inner_mut().tables = planned.tables();
        let task = SinkTask {
            node: node.clone(),
            planned: planned.clone(),
            cx,
            failures: self.failures.clone(),
            recovery: (worker == 0).then(|| (decided.committed_epoch(), saved())),
            ordered: (planned.plan.single || node.buffer_bytes.is_some()) && is_fed_by_workers,
            keys: KeyStart {
                stored: decided.operators.get(&node.name).and_then(|state| state.written.clone()),
                letters_until: state.has_letters.then_some(decided.epoch),
            },
        };
        if let Some((buffer, files)) = self.buffers.get(&node.name).zip(state.state_files(&node.name)) {
            return task.start_buffered(buffer.clone(), files, self.supervisor);
        }
        let on = if planned.plan.single { &Handle::current() } else { self.threads.worker(worker) };
        let tables = planned.plan.is_stateful.then(|| {
            let files = state.run_files(&node.name, self.share.budget.clone());
            let stored = decided.operators.get(&node.name).and_then(|state| state.sink_tables.as_ref());
            SinkState::open(files, stored, self.threads.compaction(0).clone(), node.metrics.clone())
        });
        task.start(tables, on, self.supervisor).await
    }

    fn context(&self, node: &Node, schema: &SchemaRef, state: &State, worker: usize, workers: usize) -> Context {
        let mut cx = Context::detached(&node.name);
        cx.pipeline = self.graph.name.as_str().into();
        cx.state_id = state.decided().state_id.as_str().into();
        (cx.worker, cx.workers) = (worker, workers);
        cx.stop = self.supervisor.stop.child_token();
        cx.metrics = node.metrics.clone();
        cx.message_timeout = self.graph.message_timeout;
        (cx.retries, cx.backoff) = (node.on_error.retries, node.on_error.backoff);
        cx.schema = schema.clone();
        cx.inner_mut().state_files = state.state_files(&node.name);
        cx.inner_mut().cut_wanted = self.cut_wanted.clone();
        cx.inner_mut().decides =
            self.graph.deciding_sink().is_some_and(|deciding_sink| deciding_sink.name == node.name);
        if let Some(stored) = state.decided().operators.get(&node.name) {
            (cx.fresh, cx.positions) = (stored.fresh, stored.positions.clone());
            (cx.inner_mut().last_commit, cx.inner_mut().rebuilds) = (stored.last_commit, stored.rebuilds);
            cx.inner_mut().refills = stored.refills;
        }
        cx
    }
}
