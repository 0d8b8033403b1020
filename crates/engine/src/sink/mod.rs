//! The task that drives one instance of a sink through its life.

pub(crate) mod buffer;
mod keys;
mod last_writes;
mod packer;
mod stateful;
pub(crate) mod writing;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use futures::future::OptionFuture;
use serde_json::Value;
use tailrace_core::host::{ChunkData, Opaque};
use tailrace_core::{Context, Cut, Error, Result, Sink};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::failures::Failures;
use crate::job::Ticket;
use crate::retry::retry;
use crate::supervisor::{Supervisor, answer};
use crate::{Node, SinkNode};
pub use keys::KeyStart;
use keys::Keys;
pub use last_writes::StoredKeys;
pub use packer::{Packed, Packer};
pub use stateful::SinkState;
use writing::{Prepared, ReadBack, Writing};

/// So many jobs that gave a sink no rows may be ahead of it. An operator that awaits a barrier can then take in the next
/// epoch while the sink prepares and commits this one.
const JOBS_AHEAD: usize = 32;

/// A job begins its next round when all clones of this have been dropped.
pub type Unwritten = mpsc::Sender<Infallible>;

/// All that one round of a job gave for one sink.
pub struct Parcel {
    pub sequence: u64,
    pub packed: Vec<Packed>,
    /// Set unless it is the job's last.
    pub more_to_come: Option<Unwritten>,
    pub _ticket: Option<Arc<Ticket>>,
    /// Lets a rejected row's dead letter have its record's digest.
    pub _chunk: Option<Arc<ChunkData>>,
}

enum Order {
    /// With its place among the [jobs ahead](JOBS_AHEAD), if it has that in place of its ticket.
    Write(Parcel, Option<OwnedSemaphorePermit>),
    Prepare(Cut, oneshot::Sender<Prepared>),
}

type Orders = mpsc::UnboundedReceiver<Order>;
type Commits = mpsc::UnboundedReceiver<(u64, oneshot::Sender<()>)>;

/// A worker's end of an instance.
#[derive(Clone)]
pub struct Inlet {
    orders: mpsc::UnboundedSender<Order>,
    /// The instance takes every job in order, and so needs a parcel for each.
    ordered: bool,
    ahead: Arc<Semaphore>,
}

/// The coordinator's end of an instance.
pub struct SinkHandle {
    pub inlet: Inlet,
    /// See [`Sink::takes_partial_snapshots`].
    pub takes_partial_snapshots: bool,
    /// Apart from the orders, so that a commit overtakes the next epoch's rows.
    commits: mpsc::UnboundedSender<(u64, oneshot::Sender<()>)>,
}

/// All that an instance is given.
pub struct SinkTask {
    pub node: Node,
    pub planned: SinkNode,
    pub cx: Context,
    pub failures: Arc<Failures>,
    /// For the first instance, the last decided epoch and what was saved for it.
    pub recovery: Option<(u64, Vec<Value>)>,
    /// Whether it takes parcels by their sequence numbers, rather than as they come.
    pub ordered: bool,
    pub keys: KeyStart,
}

impl Inlet {
    pub fn send(&self, mut parcel: Parcel) {
        if self.ordered || !parcel.packed.is_empty() {
            let place = parcel.packed.is_empty().then(|| self.ahead.clone().try_acquire_owned().ok()).flatten();
            if place.is_some() {
                (parcel._ticket, parcel._chunk) = (None, None);
            }
            // An instance is gone only when the run has failed.
            let _ = self.orders.send(Order::Write(parcel, place));
        }
    }
}

impl SinkHandle {
    /// A handle, and the instance's ends of it.
    fn new(ordered: bool) -> (Self, Orders, Commits) {
        let ((orders, order_queue), (commits, commit_queue)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let inlet = Inlet { orders, ordered, ahead: Arc::new(Semaphore::new(JOBS_AHEAD)) };
        (Self { inlet, takes_partial_snapshots: true, commits }, order_queue, commit_queue)
    }

    /// Queues the order at once, behind the epoch's rows.
    pub fn prepare(&self, cut: Cut) -> impl Future<Output = Prepared> + use<> {
        let (reply, saved) = oneshot::channel();
        let _ = self.inlet.orders.send(Order::Prepare(cut, reply));
        answer(saved)
    }

    pub async fn commit(&self, epoch: u64) {
        let (reply, committed) = oneshot::channel();
        let _ = self.commits.send((epoch, reply));
        answer(committed).await;
    }
}

impl SinkTask {
    /// Starts the instance, and waits until it is open and has recovered.
    pub async fn start(mut self, mut state: Option<SinkState>, on: &Handle, supervisor: &Supervisor) -> SinkHandle {
        let (handle, order_queue, commit_queue) = SinkHandle::new(self.ordered);
        let ((opened, ready), guard) = (oneshot::channel(), supervisor.clone());
        let (mut sink, read_back) = ((self.planned.plan.make)(), ReadBack::default());
        let rejected = read_back.clone();
        self.cx.inner_mut().reject_row = Some(Arc::new(move |row, error| rejected.lock().push((row, error))));
        self.cx.inner_mut().keyed_state = state.as_ref().map(SinkState::tables);
        supervisor.spawn(on, async move {
            let compacting = OptionFuture::from(state.as_ref().map(SinkState::keep_compacting));
            let life = async {
                self.open(&mut *sink).await.map_err(|error| error.context(&self.node.name))?;
                let _ = opened.send(sink.takes_partial_snapshots());
                self.serve(&mut *sink, &mut state, read_back, order_queue, commit_queue).await
            };
            let life = async {
                tokio::select! {
                    biased;
                    ended = life => ended,
                    Some(failed) = compacting => failed.map_err(|error| error.context(&self.node.name)),
                }
            };
            guard.guard(life).await;
            sink.close().await;
            if let Some(state) = state {
                state.close().await;
            }
        });
        SinkHandle { takes_partial_snapshots: answer(ready).await, ..handle }
    }

    async fn open(&self, sink: &mut dyn Sink) -> Result<()> {
        retry!(&self.node.name, sink.open(&self.cx).await)?;
        match &self.recovery {
            Some((epoch, saved)) => retry!(&self.node.name, sink.recover(*epoch, saved).await),
            None => Ok(()),
        }
    }

    /// `learned` is the key that the sink has from its service.
    async fn open_keys(&self, learned: Option<Vec<usize>>) -> Result<Option<Keys>> {
        let mut tables = self.planned.tables();
        if let Some(key) = learned.filter(|_| tables[0].key.is_none()) {
            tables = [tables[0].clone().key(key)].into();
        }
        if !self.ordered || tables.iter().all(|table| table.key.is_none()) {
            return Ok(None);
        }
        Keys::open(tables, &self.keys, &self.cx).await.map(Some).map_err(|error| error.context(&self.node.name))
    }

    async fn serve(
        &self,
        sink: &mut dyn Sink,
        state: &mut Option<SinkState>,
        read_back: ReadBack,
        mut orders: Orders,
        mut commits: Commits,
    ) -> Result<()> {
        let (name, keys) = (&self.node.name, self.open_keys(sink.key()).await?);
        let mut writing = Writing::new(&self.node, &self.planned, sink, &self.failures, keys);
        writing.read_back = read_back;
        let (mut early, mut next_sequence) = (BTreeMap::new(), 0);
        let mut is_prepared = false;
        loop {
            if let Some(state) = state {
                state.maintain().await.map_err(|error| error.context(name))?;
            }
            let order = tokio::select! {
                biased;
                Some((epoch, reply)) = commits.recv() => {
                    self.commit(writing.sink, epoch).await.map_err(|error| error.context(name))?;
                    is_prepared = false;
                    let _ = reply.send(());
                    continue;
                }
                Some(order) = orders.recv(), if !is_prepared || self.planned.plan.overlaps => order,
                else => return Ok(()),
            };
            let _writing = self.node.gauges.writing.start();
            match order {
                Order::Write(parcel, place) => {
                    early.insert(if self.ordered { parcel.sequence } else { next_sequence }, (parcel, place));
                    while let Some((mut parcel, _place)) = early.remove(&next_sequence) {
                        next_sequence += u64::from(parcel.more_to_come.is_none());
                        for packed in parcel.packed.drain(..) {
                            writing.write(packed).await?;
                        }
                    }
                }
                Order::Prepare(cut, reply) => {
                    writing.flush().await?;
                    if cut.last {
                        writing.correct_count();
                    }
                    let saved = retry!(name, writing.sink.prepare(cut).await);
                    is_prepared = true;
                    let prepared = saved.and_then(|saved| writing.prepared(cut.epoch, saved));
                    let mut prepared = prepared.map_err(|error| error.context(name))?;
                    state.iter().for_each(|state| state.save(&mut prepared));
                    let _ = reply.send(prepared);
                }
            }
        }
    }

    /// A commit that takes too long has an unknown outcome, which repeating it settles.
    async fn commit(&self, sink: &mut dyn Sink, epoch: u64) -> Result<()> {
        let (limit, _writing) = (self.planned.commit_timeout, self.node.gauges.writing.start());
        let late =
            |_| Err(Error::unavailable(format_args!("the commit took longer than `commit_timeout` ({limit:?})")));
        retry!(&self.node.name, tokio::time::timeout(limit, sink.commit(epoch)).await.unwrap_or_else(late))
    }
}
