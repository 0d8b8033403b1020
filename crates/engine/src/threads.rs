//! The threads of a run. Each has a runtime of its own, so a task stays on the thread that it is started on.

use tailrace_core::{Error, Result};
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::graph::Graph;

/// Decoders and expressions recurse as deep as their limits allow.
const STACK_BYTES: usize = 16 << 20;
const WORKERS_PER_COMPACTION_THREAD: usize = 4;

/// A thread that runs what is spawned on its handle, until this is dropped.
pub struct Thread {
    pub handle: Handle,
    _alive: Option<DropGuard>,
}

pub struct Threads {
    workers: Vec<Thread>,
    /// How many of the workers can run at once.
    cores: usize,
    compaction: Vec<Thread>,
}

impl Thread {
    /// Without `is_real`, it stands for the caller's runtime.
    pub fn start(name: String, is_real: bool) -> Result<Self> {
        if !is_real {
            return Ok(Self { handle: Handle::current(), _alive: None });
        }
        let failed = |error| Error::fatal(format_args!("cannot start the thread {name}: {error}"));
        let runtime = Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let (handle, alive) = (runtime.handle().clone(), CancellationToken::new());
        let guard = alive.clone().drop_guard();
        let thread = std::thread::Builder::new().name(name.clone()).stack_size(STACK_BYTES);
        thread.spawn(move || runtime.block_on(alive.cancelled())).map_err(failed)?;
        Ok(Self { handle, _alive: Some(guard) })
    }
}

impl Threads {
    pub fn start(graph: &Graph, workers: usize, are_real: bool) -> Result<Self> {
        let start = |role: &str, count: usize| {
            (0..count).map(|number| Thread::start(format!("{role}-{number}"), are_real)).collect::<Result<Vec<_>>>()
        };
        let cores =
            std::thread::available_parallelism().ok().filter(|_| are_real).map_or(workers, usize::from).min(workers);
        let has_state = graph
            .operators()
            .any(|node| !node.fingerprints().is_empty() || node.sink().is_some_and(|sink| sink.plan.is_stateful));
        let compaction = if has_state { cores.div_ceil(WORKERS_PER_COMPACTION_THREAD) } else { 0 };
        Ok(Self { workers: start("worker", workers)?, cores, compaction: start("compaction", compaction)? })
    }

    pub fn cores(&self) -> usize {
        self.cores
    }

    pub fn workers(&self) -> usize {
        self.workers.len()
    }

    pub fn worker(&self, number: usize) -> &Handle {
        &self.workers[number].handle
    }

    /// The thread that compacts the state of the keyed instances with this number.
    pub fn compaction(&self, number: usize) -> &Handle {
        &self.compaction[number / WORKERS_PER_COMPACTION_THREAD].handle
    }
}
