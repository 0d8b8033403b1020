//! Where rows end up.
//!
//! A sink's life is `open`, on the first instance `recover`, then for each epoch any number of `write`, `flush`,
//! `prepare` and `commit`, and at last `close`. A run's first epoch is empty, so what `prepare` saves is durable
//! before the first row comes. A run that ends well closes with an empty epoch too.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::batch::Batch;
use crate::format::Writer;
use crate::opaque::opaque;
use crate::source::Probe;
use crate::{Context, Delivery, Guarantee, Result, Saved, SinkTable, TransactionalSink};

/// The end of an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cut {
    /// The epoch's number. Numbers rise, with gaps, and none is used by two runs.
    pub epoch: u64,
    /// No row follows in this run, so whatever is open should be finished.
    pub last: bool,
}

impl Cut {
    /// See the fields.
    pub fn new(epoch: u64, last: bool) -> Self {
        Self { epoch, last }
    }
}

/// What a sink does with an updating input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Takes {
    /// It only appends, so such an input is refused.
    #[default]
    Appends,
    /// See [`SinkPlan::applies_changes`].
    ChangesByKey,
    /// See [`SinkTable::applies_rows`].
    ChangesByRow,
    /// See [`SinkPlan::holds_result`].
    EachResult,
    /// As `EachResult`, but it gets only the result at the end of the run.
    LastResult,
}

/// An instance of a sink. Each worker has one, on its own thread, unless the plan says [`single`](SinkPlan::single).
///
/// A call that fails as [unavailable](Error::unavailable) is repeated as it was.
#[async_trait]
pub trait Sink: Send {
    /// Connects. Further instances are opened only when the first has recovered.
    async fn open(&mut self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Finishes the last committed epoch and discards whatever came after it. It is called on the first instance
    /// only, with what every instance saved for that epoch: there may have been more or fewer of them, and on a new
    /// start there is nothing. A crash may repeat it.
    async fn recover(&mut self, _epoch: u64, _saved: &[Value]) -> Result<()> {
        Ok(())
    }

    /// For `tailrace check`: fails if `open` or `recover` would refuse. It is called in place of both, perhaps beside a
    /// running pipeline, so it must change nothing. `epoch` is `None` if later epochs may have been committed since.
    async fn check(&mut self, _cx: &Context, _epoch: Option<u64>, _saved: &[Value]) -> Result<()> {
        Ok(())
    }

    /// The [key](SinkPlan::key) of a single sink that learns it from its service. It is asked once, after `open`.
    fn key(&self) -> Option<Vec<usize>> {
        None
    }

    /// Whether it can be given the rows of a first snapshot before that is whole. A table with a foreign key cannot. It
    /// is asked once, after `open`.
    fn takes_partial_snapshots(&self) -> bool {
        true
    }

    /// Takes rows. An `Err` that is about a record fails all of them; [`Batch::reject`] fails one.
    async fn write(&mut self, batch: &Batch) -> Result<()>;

    /// Begins a new result, in a sink that [holds one](SinkPlan::holds_result). The rows that follow in this epoch, of
    /// which there may be none, take the place of all earlier ones when it commits.
    async fn clear(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits until every row written so far is accepted or rejected. Rows that are tried again may follow.
    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes the epoch durable but not yet visible, and saves what `recover` would need to finish it.
    async fn prepare(&mut self, _cut: Cut) -> Result<Saved> {
        Ok(Saved::default())
    }

    /// Makes the prepared epoch visible. It is repeated if it outlasts `commit_timeout`.
    async fn commit(&mut self, _epoch: u64) -> Result<()> {
        Ok(())
    }

    /// Releases its connections and files. It is always called, also after a failed `open`. It must not undo a prepared
    /// epoch, which may have been decided.
    async fn close(&mut self) {}
}

/// A planned sink: what it takes, what it promises, and how to make an instance.
#[derive(Clone)]
pub struct SinkPlan(PlannedSink);

/// What a [`SinkPlan`] says.
#[derive(Clone)]
pub struct PlannedSink {
    /// Makes an instance.
    pub make: Arc<dyn Fn() -> Box<dyn Sink> + Send + Sync>,
    /// Makes the sink within that instance, if it is transactional.
    pub transactional: Option<Arc<dyn Fn() -> Box<dyn TransactionalSink> + Send + Sync>>,
    /// What encodes its rows.
    pub writer: Option<Writer>,
    /// What it promises.
    pub guarantee: Guarantee,
    /// Whether one instance takes all rows, in order.
    pub single: bool,
    /// The columns by which a row replaces another.
    pub key: Option<Vec<usize>>,
    /// What it does with an updating input.
    pub takes: Takes,
    /// The tables of a database that it writes. Each has its own `writer`, `key` and `takes`.
    pub tables: Arc<[SinkTable]>,
    /// The copy that it applies changes to.
    pub target: Option<String>,
    /// Whether it takes rows between `prepare` and `commit`.
    pub overlaps: bool,
    /// Whether it uses the state store.
    pub is_stateful: bool,
    /// Whether nothing that it writes outlasts the run.
    pub ephemeral: bool,
    /// What no other operator of the pipeline may use.
    pub claims: Vec<String>,
    /// How `check --connect` tries its service.
    pub probe: Option<Probe>,
    /// The absolute path of a file that it writes, or of one like those.
    pub written_file: Option<PathBuf>,
}

opaque!(SinkPlan, PlannedSink);

impl SinkPlan {
    /// A sink with an instance on each worker that gives at least once, until the methods below say otherwise.
    pub fn new<S: Sink + 'static>(make: impl Fn() -> S + Send + Sync + 'static) -> Self {
        Self(PlannedSink {
            make: Arc::new(move || Box::new(make())),
            transactional: None,
            writer: None,
            guarantee: Guarantee::new(Delivery::AtLeastOnce, "it writes rows before their epoch is committed"),
            single: false,
            key: None,
            takes: Takes::Appends,
            tables: Arc::default(),
            target: None,
            overlaps: false,
            is_stateful: false,
            ephemeral: false,
            claims: Vec::new(),
            probe: None,
            written_file: None,
        })
    }

    /// Has the workers encode each batch for it; see [`Batch::encoded`].
    pub fn encoded(mut self, writer: Writer) -> Self {
        self.0.writer = Some(writer);
        self
    }

    /// What it promises.
    pub fn guarantee(mut self, delivery: Delivery, cause: impl Into<String>) -> Self {
        self.0.guarantee = Guarantee::new(delivery, cause);
        self
    }

    /// One instance takes all rows, in the order in which the sources gave them.
    pub fn single(mut self) -> Self {
        self.0.single = true;
        self
    }

    /// A row replaces the earlier row that is equal in these columns of the input. The engine then keeps a retry or a
    /// replay from overwriting a newer row, and the sink is [single](Self::single). With no columns, each row replaces
    /// the one before it.
    pub fn key(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        self.0.key = Some(columns.into_iter().collect());
        self.single()
    }

    /// It keeps a copy of an [updating input](crate::Planning::changes), by this [key](Self::key). It gets each key at
    /// most once an epoch: as its new row, or in a batch of [deletes](Batch::deletes). With no columns, the copy has at
    /// most one row.
    ///
    /// `target` names the copy, such as its table. Another one would lack the rows so far, so a run refuses that edit.
    pub fn applies_changes(mut self, target: impl Into<String>, key: impl IntoIterator<Item = usize>) -> Self {
        (self.0.takes, self.0.target) = (Takes::ChangesByKey, Some(target.into()));
        self.key(key)
    }

    /// It holds all the current rows of an [updating input](crate::Planning::changes). In each epoch that changes them,
    /// it is [cleared](Sink::clear) and then given them all, in their order if they have one. The sink is
    /// [single](Self::single).
    pub fn holds_result(mut self) -> Self {
        self.0.takes = Takes::EachResult;
        self.single()
    }

    /// It has tables in the state store, which it gets from [`Context::keyed_state`]. An epoch's snapshot holds all that
    /// it has written there when `prepare` returns. The sink is [single](Self::single).
    pub fn stateful(mut self) -> Self {
        self.0.is_stateful = true;
        self.single()
    }

    /// It can take the next epoch's rows between `prepare` and `commit`, so it need not wait for the snapshot.
    pub fn overlaps(mut self) -> Self {
        self.0.overlaps = true;
        self
    }

    /// How `check --connect` tries its service: once, with the credentials, changing nothing and using nothing up.
    pub fn probe<F>(mut self, probe: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.0.probe = Some(Arc::new(move || Box::pin(probe())));
        self
    }

    /// Names something that no other operator of the pipeline may use, such as "the file /data/out.csv". It may
    /// claim several things.
    pub fn claims(mut self, what: impl Into<String>) -> Self {
        self.0.claims.push(what.into());
        self
    }

    /// Gives the absolute path of a file that it writes, or of one like those, so that a source which would read it is
    /// refused.
    pub fn writes_file(mut self, path: PathBuf) -> Self {
        self.0.written_file = Some(path);
        self
    }

    /// Nothing that it writes outlasts the run. A pipeline with only such sinks keeps no state unless it names one.
    pub fn ephemeral(mut self) -> Self {
        self.0.ephemeral = true;
        self
    }
}
