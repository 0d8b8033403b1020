//! Tables, in which a query looks up the rows of a stream.

use std::sync::{Arc, Weak};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;

use crate::opaque::{Opaque, opaque};
use crate::source::PlannedSource;
use crate::{BoxFuture, Context, Delivery, Error, Read, Result, Source, SourcePlan};

const CACHE_BYTES: usize = 64 << 20;

/// One worker's instance of a table that is [asked by key](TablePlan::by_key).
#[async_trait]
pub trait Lookup: Send {
    /// Connects. [`Context::schema`] has the table's columns.
    async fn open(&mut self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Gives, in any order and with all of the table's columns, the rows that equal one of `keys`.
    ///
    /// `keys` has some of the table's columns, the same in every call. It holds no null and no repeat, and from 1 to
    /// 1,024 rows. A service that does not answer within [`Context::message_timeout`] is to be called unavailable.
    /// After an error about a record, the keys are asked for in halves, and only the rows of those at fault fail.
    async fn rows(&mut self, keys: &RecordBatch) -> Result<RecordBatch>;

    /// Releases its connections and files. It is always called, also after a failed `open`.
    async fn close(&mut self) {}
}

type MakeLookup = Arc<dyn Fn() -> Box<dyn Lookup> + Send + Sync>;

/// See [`TablePlan::version`].
type FindVersion = Arc<dyn Fn() -> BoxFuture<Result<Option<String>>> + Send + Sync>;

/// A planned table: its columns, and how its rows are had.
#[derive(Clone)]
pub struct TablePlan(PlannedTable);

/// What a [`TablePlan`] says.
#[derive(Clone)]
pub struct PlannedTable {
    /// What tells its columns, and gives its rows unless there is a `lookup`.
    pub source: PlannedSource,
    /// Makes an instance that is asked by key.
    pub lookup: Option<MakeLookup>,
    /// Tells whether a whole table has changed, with how often to ask by default.
    pub version: Option<(FindVersion, Duration)>,
    /// Makes an instance that is asked for the keys that a whole table's rows lack.
    pub miss_lookup: Option<MakeLookup>,
    /// The memory that one join's cached answers may take.
    pub cache_bytes: usize,
    /// The columns that it cannot be asked without.
    pub key: Vec<String>,
}

opaque!(TablePlan, PlannedTable);

impl TablePlan {
    /// A table that is held in memory: all that a source gives from its beginning. The source must
    /// [end](SourcePlan::ends). Each load has a new instance of it, which hears of no commit.
    pub fn whole(source: SourcePlan) -> Self {
        let (lookup, version, miss_lookup, key) = Default::default();
        Self(PlannedTable { source: source.into_inner(), lookup, version, miss_lookup, cache_bytes: CACHE_BYTES, key })
    }

    /// A table that is asked for the keys that the stream brings. Its answers are cached.
    pub fn by_key<L: Lookup + 'static>(make: impl Fn() -> L + Send + Sync + 'static) -> Self {
        let source = SourcePlan::new(|| Unlisted).ends(true).guarantee(Delivery::ExactlyOnce, "it can be asked again");
        Self(PlannedTable { lookup: Some(Arc::new(move || Box::new(make()))), ..Self::whole(source).0 })
    }

    /// Makes a [whole](Self::whole) table follow changes by default. `version` cheaply gives a text that changes whenever
    /// the rows do, or `None` if it cannot tell. It is called before each load, at each `interval`, and when a join
    /// finds no row for a key. After an error the table keeps the rows that it has.
    pub fn version<F>(self, interval: Duration, version: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<String>>> + Send + 'static,
    {
        let version: FindVersion = Arc::new(move || Box::pin(version()));
        Self(PlannedTable { version: Some((version, interval)), ..self.0 })
    }

    /// A table with a [version](Self::version) is asked for the keys that its rows lack, and is not read again for them.
    pub fn misses_by_key<L: Lookup + 'static>(self, make: impl Fn() -> L + Send + Sync + 'static) -> Self {
        let make: MakeLookup = Arc::new(move || Box::new(make()));
        Self(PlannedTable { miss_lookup: Some(make), ..self.0 })
    }

    /// It has these columns, and takes no `schema` option.
    pub fn rows(self, schema: SchemaRef) -> Self {
        self.with_source(|source| source.rows(schema))
    }

    /// Finds the columns by asking the service, when the pipeline does not give them.
    pub fn discover<F>(self, discover: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<SchemaRef>> + Send + 'static,
    {
        self.with_source(|source| source.discover(discover))
    }

    /// How `check --connect` tries its service; see [`SourcePlan::probe`].
    pub fn probe<F>(self, probe: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.with_source(|source| source.probe(probe))
    }

    /// The columns that it cannot be asked without. A join that gives no value for one of them is refused.
    pub fn key(self, key: Vec<String>) -> Self {
        Self(PlannedTable { key, ..self.0 })
    }

    /// The memory that one join's cached answers may take, over all workers. The default is 64 MiB.
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self(PlannedTable { cache_bytes, ..self.0 })
    }

    fn with_source(self, change: impl FnOnce(SourcePlan) -> SourcePlan) -> Self {
        Self(PlannedTable { source: change(self.0.source.into()).into_inner(), ..self.0 })
    }
}

struct Unlisted;

#[async_trait]
impl Source for Unlisted {
    async fn read(&mut self, _limit: usize) -> Result<Read> {
        Err(Error::fatal("this table can only be asked by key"))
    }
}

/// A table of a pipeline.
#[derive(Clone)]
pub struct Table {
    /// Its name in the pipeline.
    pub name: String,
    /// Its `type`.
    pub kind: String,
    /// Its columns.
    pub schema: SchemaRef,
    /// How its rows are had.
    pub plan: PlannedTable,
    /// The `refresh` option, which replaces the default way to follow changes.
    pub refresh: Option<Duration>,
}

/// Puts new rows to use.
pub type Adopt = Box<dyn FnOnce() + Send>;

/// Asks a whole table again, for a join that has found no row for some keys.
pub trait Recheck: Send + Sync {
    /// With `keys`, gives the rows that the table's [`miss_lookup`](PlannedTable::miss_lookup) has for them. With none,
    /// has the table read again if it has changed. It blocks for a few seconds at most, and gives `None` on a failure.
    fn recheck(&self, keys: Option<RecordBatch>) -> Option<RecordBatch>;
}

/// What one join keeps of a whole table, for all workers. It has its first rows before any instance is opened.
pub trait TableView: Send + Sync {
    /// The table's name.
    fn table(&self) -> &str;

    /// The columns that it looks at. The others may come [pruned](crate::schema::pruned).
    fn columns(&self) -> Vec<usize>;

    /// Gets all of the table's rows ready, or says why not, with the row at fault if there is one.
    fn prepare(&self, rows: &RecordBatch) -> Result<Adopt, (Option<usize>, Error)>;

    /// Hears that the table follows changes, for as long as `recheck` lasts.
    fn follow(&self, _recheck: Weak<dyn Recheck>) {}
}
