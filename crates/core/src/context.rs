//! What the engine tells an instance when it opens it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::opaque::Opaque;
use crate::{Batch, Error, KeyedState, Metrics, Positions, Result, SinkTable, SplitTimes};

/// An operator's state files.
#[async_trait]
pub trait StateFiles: Send + Sync {
    /// The content of one that the last snapshot has.
    async fn get(&self, name: &str) -> Result<Bytes>;

    /// Writes one ahead of the snapshot. A later run deletes it unless a snapshot has [kept](crate::Saved::keep) it.
    async fn put(&self, name: &str, bytes: Bytes) -> Result<()>;

    /// Fails if another run has taken the state.
    async fn check_owner(&self) -> Result<()> {
        Ok(())
    }
}

/// Fails the one row of a batch that a sink has read back from its state.
pub type RejectRow = Arc<dyn Fn(Batch, Error) + Send + Sync>;

/// An instance's view of the run. Clone it to keep it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Context {
    /// The pipeline's name.
    pub pipeline: Arc<str>,
    /// The operator's name.
    pub operator: Arc<str>,
    /// A random id that lasts as long as the pipeline's state. It tells this pipeline's files, transactions and
    /// sessions from those of another with the same name.
    pub state_id: Arc<str>,
    /// Which instance of the operator this is, from 0.
    pub worker: usize,
    /// How many instances the operator has in this run.
    pub workers: usize,
    /// For a processor with state, which of a cluster's shares of the keys it has. Rows with no key go to the share 0,
    /// which is the only one outside a cluster.
    pub shard: usize,
    /// The user dropped this operator's state for this run, by `--fresh` or `--reset`.
    pub fresh: bool,
    /// Cancelled when the run is asked to stop or has failed.
    pub stop: CancellationToken,
    /// The operator's numbers.
    pub metrics: Arc<Metrics>,
    /// How long the operator may hold a record unanswered.
    pub message_timeout: Duration,
    /// The `retries` of its `on_error`, for a processor that [holds rows](crate::Output::fail_held) and retries them itself.
    pub retries: u32,
    /// The wait before the first of those retries. It doubles with each.
    pub backoff: Duration,
    /// For a source, its columns less those from metadata. For a sink, its input's. For a processor, its output's.
    pub schema: SchemaRef,
    /// For a source, the metadata fields that the pipeline asks for.
    pub metadata: Vec<String>,
    /// For a source, its positions as of the last commit.
    pub positions: Positions,
    /// Set for a source that may read its splits in any order, because no result depends on it.
    pub split_times: Option<SplitTimes>,
    /// Whether a source of files or messages is to [tell](crate::Read::Columns) of columns that `schema` lacks.
    pub follows_columns: bool,
    /// For a source, by table, the columns that some step reads, unless it may read all.
    pub read_columns: Vec<Option<Vec<usize>>>,
    /// The tables that a source is to [copy again](crate::SourcePlan::clears), by their indexes. One with a single
    /// table has the index 0. A table is asked for in each run, until a chunk that clears it is committed.
    pub copy_again: BTreeSet<usize>,
    links: RunLinks,
}

/// How a [`Context`] reaches the run.
#[derive(Clone, Default)]
pub struct RunLinks {
    /// `None` if the run keeps no state.
    pub state_files: Option<Arc<dyn StateFiles>>,
    /// Set for a stateful sink.
    pub keyed_state: Option<Arc<dyn KeyedState>>,
    /// Ends the epoch.
    pub cut_wanted: Arc<Notify>,
    /// Whether this sink's transaction decides each epoch.
    pub decides: bool,
    /// The last epoch that this transactional sink committed, if the state knows of one.
    pub last_commit: Option<u64>,
    /// The tables that a sink writes, or the one that stands for its input.
    pub tables: Arc<[SinkTable]>,
    /// Set for a sink.
    pub reject_row: Option<RejectRow>,
    /// How often the results before this operator were rebuilt.
    pub rebuilds: u64,
    /// How often the stages after its mirror have lost their rows, and need them again.
    pub refills: u64,
    /// See [`Context::splits_ahead`].
    pub ahead: Option<watch::Receiver<BTreeSet<Arc<str>>>>,
}

impl Opaque for Context {
    type Inner = RunLinks;

    fn inner(&self) -> &RunLinks {
        &self.links
    }

    fn inner_mut(&mut self) -> &mut RunLinks {
        &mut self.links
    }

    fn into_inner(self) -> RunLinks {
        self.links
    }
}

impl Context {
    /// The context of a lone instance on a new start, for driving an operator by hand.
    pub fn detached(operator: &str) -> Self {
        Self {
            pipeline: "detached".into(),
            operator: operator.into(),
            state_id: "0".repeat(12).into(),
            worker: 0,
            workers: 1,
            shard: 0,
            fresh: false,
            stop: CancellationToken::new(),
            metrics: Arc::default(),
            message_timeout: Duration::from_secs(30),
            retries: 0,
            backoff: Duration::ZERO,
            schema: Arc::new(Schema::empty()),
            metadata: Vec::new(),
            positions: Positions::new(),
            split_times: None,
            follows_columns: false,
            read_columns: Vec::new(),
            copy_again: BTreeSet::new(),
            links: RunLinks::default(),
        }
    }

    /// Whether the run has a state, from which a later run can go on.
    pub fn keeps_state(&self) -> bool {
        self.links.state_files.is_some()
    }

    /// Reads what the last committed snapshot [attached](crate::Saved::attach) or kept under `name`.
    pub async fn attachment(&self, name: &str) -> Result<Bytes> {
        match &self.links.state_files {
            Some(files) => files.get(name).await,
            None => Err(Error::fatal(format_args!("the state has no file `{name}`"))),
        }
    }

    /// The tables of a [stateful](crate::SinkPlan::stateful) sink.
    pub fn keyed_state(&self) -> Result<Arc<dyn KeyedState>> {
        self.links.keyed_state.clone().ok_or_else(|| Error::fatal("its plan does not say that it is stateful"))
    }

    /// Fails if another process has taken the state over. An operator asks when it meets what that one may have done,
    /// such as a file of its own that is gone.
    pub async fn check_owner(&self) -> Result<()> {
        match &self.links.state_files {
            Some(files) => files.check_owner().await,
            None => Ok(()),
        }
    }

    /// A source's splits that are far ahead, in event time, of one that is [behind](crate::SplitState::Behind). It
    /// should read its others meanwhile, if it can choose.
    pub fn splits_ahead(&self) -> BTreeSet<Arc<str>> {
        self.links.ahead.as_ref().map(|ahead| ahead.borrow().clone()).unwrap_or_default()
    }

    /// Asks for the epoch to end now rather than at the checkpoint interval.
    pub fn request_cut(&self) {
        self.links.cut_wanted.notify_one();
    }
}
