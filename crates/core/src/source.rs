//! Where records come from.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;

use crate::database::Held;
use crate::framing::Reader;
use crate::opaque::opaque;
use crate::{BoxFuture, Chunk, Context, Delivery, Error, Guarantee, Mode, PlanError, Positions, Result, Sharing};

/// What one [`Source::read`] gave.
#[derive(Debug)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "nearly every value is a chunk")]
pub enum Read {
    /// Records, or only news of a position.
    Chunk(Chunk),
    /// Chunks that must be in one epoch, such as those of several tables that share a position in a log. The last one
    /// says what the source is [in the middle of](Chunk::ends_inside).
    Chunks(Vec<Chunk>),
    /// What follows needs these columns, which [`evolve`](crate::evolution::evolve) or
    /// [`grow`](crate::evolution::grow) made of [`Context::schema`]. `read` is not called again. The run commits, is
    /// planned anew, and opens a new instance at the last position.
    Columns(SchemaRef),
    /// The input has ended, and `read` is not called again.
    End,
}

impl Read {
    /// Its chunks, unless the input has ended or needs other columns.
    pub fn into_chunks(self) -> Option<Vec<Chunk>> {
        match self {
            Self::Chunk(chunk) => Some(vec![chunk]),
            Self::Chunks(chunks) => Some(chunks),
            Self::Columns(_) | Self::End => None,
        }
    }
}

/// An epoch is durable in every sink, so the source may delete what it gave in it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Commit {
    /// The epoch's number.
    pub epoch: u64,
    /// The source's positions as of that epoch.
    pub positions: Positions,
}

/// A source's one instance. It only finds records; all workers share the decoding.
#[async_trait]
pub trait Source: Send {
    /// Connects, and finds its place from [`Context::positions`].
    async fn open(&mut self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// For `tailrace check`: fails if `open` would refuse its input or its [positions](Context::positions). It is called
    /// in place of `open`, perhaps beside a running pipeline, so it must change nothing and use nothing up.
    async fn check(&mut self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Waits until there are records, and gives those at hand: at most `limit`, and about a megabyte.
    ///
    /// The future is dropped when the run stops. For a source that asks to hear of [commits](SourcePlan::commits) or
    /// [acks](SourcePlan::acknowledged) it is also dropped before each of those calls, so there it must lose nothing
    /// when dropped, as in `tokio::select!`.
    async fn read(&mut self, limit: usize) -> Result<Read>;

    /// Hears of a commit, if the plan [asks for that](SourcePlan::commits). It may come after [`Read::End`].
    async fn commit(&mut self, _commit: &Commit) -> Result<()> {
        Ok(())
    }

    /// Hears that all that was made from these messages is committed, if the plan [asks](SourcePlan::acknowledged).
    /// They come in the order in which they were given. It may come after [`Read::End`].
    async fn ack(&mut self, _messages: &[u64]) -> Result<()> {
        Ok(())
    }

    /// Hears that a message failed or timed out, if the plan says that it [resends](SourcePlan::resends). That message
    /// gets no ack, and may be given again under a new place. It may come after [`Read::End`].
    async fn fail(&mut self, _message: u64, _error: &Error) -> Result<()> {
        Ok(())
    }

    /// Releases its connections and files. It is always called, also after a failed `open`.
    async fn close(&mut self) {}
}

/// See [`SourcePlan::discover`].
pub type Discover = Arc<dyn Fn() -> BoxFuture<Result<SchemaRef>> + Send + Sync>;

/// See [`SourcePlan::probe`].
pub type Probe = Arc<dyn Fn() -> BoxFuture<Result<()>> + Send + Sync>;

/// See [`SourcePlan::changes`].
pub type FindMode = Arc<dyn Fn(&Schema, &[&str]) -> Result<Mode, PlanError> + Send + Sync>;

/// See [`SourcePlan::retires`].
pub type Retire = Arc<dyn Fn(Held) -> BoxFuture<Result<()>> + Send + Sync>;

/// Whether a source would read a file at this absolute path.
pub type ReadsFile = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

/// A planned source: what it gives, what it promises, and how to make it.
#[derive(Clone)]
pub struct SourcePlan(PlannedSource);

/// What a [`SourcePlan`] says.
#[derive(Clone)]
pub struct PlannedSource {
    /// Makes an instance.
    pub make: Arc<dyn Fn() -> Box<dyn Source> + Send + Sync>,
    /// What decodes its frames.
    pub reader: Option<Reader>,
    /// Its columns, if it gives rows.
    pub schema: Option<SchemaRef>,
    /// Finds its columns from its input.
    pub discover: Option<Discover>,
    /// Whether `check` may run `discover`.
    pub discovery_reads_files: bool,
    /// The fields that the `metadata` option can ask for.
    pub metadata: Vec<Field>,
    /// What it promises.
    pub guarantee: Guarantee,
    /// What its rows mean. The planner sets it by `find_mode`.
    pub mode: Mode,
    /// Tells what its rows mean, once its columns are known.
    pub find_mode: Option<FindMode>,
    /// Whether a run with no position starts inside a snapshot.
    pub begins_with_snapshot: bool,
    /// Whether its chunks may clear a table.
    pub clears: bool,
    /// Whether it copies a table again when it is asked to.
    pub copies_again: bool,
    /// Whether it gives several tables.
    pub has_tables: bool,
    /// Releases what it holds in its service.
    pub retire: Option<Retire>,
    /// Whether its input ends by itself.
    pub ends: bool,
    /// Whether it is to hear of commits.
    pub commits: bool,
    /// How many messages may await their ack, if it asks for acks.
    pub max_pending: Option<usize>,
    /// Whether it can be told that a message failed.
    pub resends: bool,
    /// What no other operator of the pipeline may use.
    pub claim: Option<String>,
    /// How `check --connect` tries its service.
    pub probe: Option<Probe>,
    /// Tells which files it would read.
    pub reads_file: Option<ReadsFile>,
    /// How a cluster shares it, or why it cannot.
    pub sharing: Result<Sharing, &'static str>,
}

opaque!(SourcePlan, PlannedSource);

impl SourcePlan {
    /// The last field of [`Context::metadata`] in a source of an [updating stream](Self::changes). Its `Int64` values
    /// are the records' [weights](crate::changes).
    pub const WEIGHT: &str = "weight";

    /// The field of metadata that lists the columns whose values a change leaves as they were, and does not have.
    pub const UNCHANGED: &str = "unchanged";

    /// A live source that cannot be read again, until the methods below say otherwise.
    pub fn new<S: Source + 'static>(make: impl Fn() -> S + Send + Sync + 'static) -> Self {
        Self(PlannedSource {
            make: Arc::new(move || Box::new(make())),
            reader: None,
            schema: None,
            discover: None,
            discovery_reads_files: false,
            metadata: Vec::new(),
            guarantee: Guarantee::new(Delivery::AtMostOnce, "it cannot be read again"),
            mode: Mode::Append,
            find_mode: None,
            begins_with_snapshot: false,
            clears: false,
            copies_again: false,
            has_tables: false,
            retire: None,
            ends: false,
            commits: false,
            max_pending: None,
            resends: false,
            claim: None,
            probe: None,
            reads_file: None,
            sharing: Err("every instance would read all of it"),
        })
    }

    /// It gives [frames](Chunk::frames), which `reader`'s format decodes.
    pub fn frames(mut self, reader: Reader) -> Self {
        self.0.reader = Some(reader);
        self
    }

    /// It gives [rows](Chunk::rows) of these columns, and takes no `schema` option.
    pub fn rows(mut self, schema: SchemaRef) -> Self {
        self.0.schema = Some(schema);
        self
    }

    /// Finds the columns by looking at the input, when neither the pipeline nor its state has them.
    pub fn discover<F>(mut self, discover: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<SchemaRef>> + Send + 'static,
    {
        self.0.discover = Some(Arc::new(move || Box::pin(discover())));
        self
    }

    /// Promises that [`discover`](Self::discover) only reads local files and uses nothing up, so `check` may run it.
    pub fn discovery_reads_files(mut self) -> Self {
        self.0.discovery_reads_files = true;
        self
    }

    /// Offers a field that the `metadata` option can turn into a column.
    pub fn metadata(mut self, name: &str, kind: DataType) -> Self {
        self.0.metadata.push(Field::new(name, kind, true));
        self
    }

    /// Its records may change rows. `mode` says what they mean, given its columns and the fields of metadata that the
    /// pipeline asks for. If that mode is updating, the source is also asked for the field [`WEIGHT`](Self::WEIGHT).
    ///
    /// A key that only [discovery](Self::discover) finds belongs in the metadata of the schema, which state keeps.
    pub fn changes(
        mut self,
        mode: impl Fn(&Schema, &[&str]) -> Result<Mode, PlanError> + Send + Sync + 'static,
    ) -> Self {
        self.0.find_mode = Some(Arc::new(mode));
        self
    }

    /// With no position it [is inside a snapshot](Chunk::ends_inside) even before its first chunk, so that no result
    /// takes its table for an empty one.
    pub fn begins_with_snapshot(mut self, begins: bool) -> Self {
        self.0.begins_with_snapshot = begins;
        self
    }

    /// Where it is [updating](Self::changes), its chunks may [clear](Chunk::clears) a table. The engine then keeps the
    /// keys of its rows. With `copies_again`, it also copies each table of [`Context::copy_again`] before it goes on, so
    /// a result can be rebuilt.
    pub fn clears(mut self, copies_again: bool) -> Self {
        (self.0.clears, self.0.copies_again) = (true, copies_again);
        self
    }

    /// It [discovers](Self::discover) the columns [of several tables](crate::database::of_tables), and takes no `schema`.
    /// What [`changes`](Self::changes) is given is called for each table.
    pub fn has_tables(mut self, has_tables: bool) -> Self {
        self.0.has_tables = has_tables;
        self
    }

    /// How `tailrace retire` releases what its chunks said that it [holds](Chunk::holds). That may be gone already.
    pub fn retires<F>(mut self, retire: impl Fn(Held) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.0.retire = Some(Arc::new(move |held| Box::pin(retire(held))));
        self
    }

    /// What it promises.
    pub fn guarantee(mut self, delivery: Delivery, cause: impl Into<String>) -> Self {
        self.0.guarantee = Guarantee::new(delivery, cause);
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

    /// Names something that no other operator of the pipeline may use, such as "standard input".
    pub fn claims(mut self, what: impl Into<String>) -> Self {
        self.0.claim = Some(what.into());
        self
    }

    /// Says which files of this machine it would read, so that a sink which writes one of them is refused.
    pub fn reads_files(mut self, reads: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        self.0.reads_file = Some(Arc::new(reads));
        self
    }

    /// Says how the processes of a cluster share it, or why they cannot.
    pub fn sharing(mut self, sharing: Result<Sharing, &'static str>) -> Self {
        self.0.sharing = sharing;
        self
    }

    /// Whether its input ends by itself.
    pub fn ends(mut self, ends: bool) -> Self {
        self.0.ends = ends;
        self
    }

    /// Asks for [`Source::commit`] to be called.
    pub fn commits(mut self) -> Self {
        self.0.commits = true;
        self
    }

    /// Asks for one [`Source::ack`] of each message, whose id is its [place](crate::Places). Places must rise through
    /// the run, across all splits. At most `max_pending` messages await an answer, and each gets its commit promptly,
    /// whatever the checkpoint interval.
    pub fn acknowledged(mut self, max_pending: usize) -> Self {
        self.0.max_pending = Some(max_pending.max(1));
        self
    }

    /// An [acknowledged](Self::acknowledged) source can be [told of a failure](Source::fail), which allows
    /// `then: nack`.
    pub fn resends(mut self) -> Self {
        self.0.resends = true;
        self
    }
}
