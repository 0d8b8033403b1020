//! A whole table: read before the first record, and again when it has changed.
//!
//! Joins go on with the rows that they have until all of the new ones are ready, so none sees half a table.

mod following;

use std::sync::Arc;

use arrow::array::{NullArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use tailrace_core::format::Decoder;
use tailrace_core::host::{ChunkData, Content, Opaque};
use tailrace_core::{Context, Delivery, Error, Places, Result, Source, Table, TableView, schema};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::retry::retry;
use crate::status;
use crate::supervisor::{Supervisor, answer};
use crate::{Graph, NodeRole, SourceNode};
use following::Follower;

/// A column of text is addressed by 31 bits.
const MAX_BYTES: usize = i32::MAX as usize;
const CHUNK_RECORDS: usize = 64 << 10;

struct Loader {
    table: Table,
    views: Vec<Arc<dyn TableView>>,
    /// The table's columns, less those that no view looks at.
    schema: SchemaRef,
    cx: Context,
    /// Whether it is read again during the run.
    follows: bool,
}

/// The rows read so far, each batch with its split and their places in it.
#[derive(Default)]
struct Loaded {
    batches: Vec<(RecordBatch, Arc<str>, Places)>,
    size_bytes: usize,
}

/// Waits until each whole table that a query reads is loaded, and leaves them following their changes.
pub async fn load(graph: &Graph, supervisor: &Supervisor) -> Result<()> {
    // Over input that ends and can be read again, the result must not depend on when a row is read.
    let is_finite = |source: &SourceNode| source.plan.ends && source.plan.guarantee.delivery == Delivery::ExactlyOnce;
    let (is_live, mut loading) = (!graph.sources().all(|(.., source)| is_finite(source)), Vec::new());
    for mut loader in graph.tables.iter().filter_map(|table| Loader::new(graph, table)) {
        loader.cx.stop = supervisor.stop.child_token();
        loader.follows = loader.table.refresh.is_some() || is_live && loader.table.plan.version.is_some();
        let (loaded, first) = oneshot::channel();
        supervisor.spawn(&Handle::current(), loader.run(loaded, supervisor.clone()));
        loading.push(first);
    }
    for first in loading {
        answer(first).await?;
    }
    Ok(())
}

impl Graph {
    /// What each join keeps of a table.
    pub fn views_of(&self, table: &str) -> Vec<Arc<dyn TableView>> {
        let views = self.nodes.iter().flat_map(|node| match &node.role {
            NodeRole::Processor(plan) => plan.views.clone(),
            _ => Vec::new(),
        });
        views.filter(|view| view.table() == table).collect()
    }

    /// Loads a table once, as a run does before its first record.
    pub async fn check_table(&self, table: &Table) -> Result<()> {
        let Some(loader) = Loader::new(self, table) else { return Ok(()) };
        loader.load(&mut None).await
    }
}

impl Loader {
    /// `None` for a table that is asked by key, or that no query reads.
    fn new(graph: &Graph, table: &Table) -> Option<Self> {
        let views =
            Some(graph.views_of(&table.name)).filter(|views| !views.is_empty() && table.plan.lookup.is_none())?;
        let mut cx = Context::detached(&table.name);
        (cx.pipeline, cx.schema) = (graph.name.as_str().into(), table.schema.clone());
        cx.message_timeout = graph.message_timeout;
        let schema = schema::pruned(&table.schema, &Vec::from_iter(views.iter().flat_map(|view| view.columns())));
        Some(Self { table: table.clone(), views, schema, cx, follows: false })
    }

    async fn run(self, loaded: oneshot::Sender<Result<()>>, supervisor: Supervisor) {
        let (mut source, mut lookup) = (None, None);
        let work = async {
            let name = &self.table.name;
            match retry!(name, self.load_first(&mut source).await) {
                Ok(version) if self.follows => {
                    let follower = Follower::new(&self, version);
                    let _ = loaded.send(Ok(()));
                    follower.run(&mut source, &mut lookup).await;
                }
                first => {
                    let blame = |error: Error| Error::fatal(error).context(format_args!("the table `{name}`"));
                    let _ = loaded.send(first.map(drop).map_err(blame));
                }
            }
        };
        supervisor.guard(async { Ok(self.cx.stop.run_until_cancelled(work).await) }).await;
        if let Some(mut source) = source {
            source.close().await;
        }
        if let Some(mut lookup) = lookup {
            lookup.close().await;
        }
    }

    /// Gives the version from before the load, so that a change during the load is noticed.
    async fn load_first(&self, source: &mut Option<Box<dyn Source>>) -> Result<Option<String>> {
        let version = self.version().await?;
        self.load(source).await.map(|()| version)
    }

    async fn version(&self) -> Result<Option<String>> {
        match self.table.plan.version.as_ref().filter(|_| self.follows) {
            Some((version, _)) => version().await,
            None => Ok(None),
        }
    }

    /// If this is cancelled, the caller closes the instance that is left in `source`.
    async fn load(&self, source: &mut Option<Box<dyn Source>>) -> Result<()> {
        let loaded = self.read(source).await;
        if let Some(mut source) = source.take() {
            source.close().await;
        }
        let (loaded, views, schema) = (loaded?, self.views.clone(), self.schema.clone());
        let rows = loaded.batches.iter().map(|(rows, ..)| rows.num_rows()).sum();
        tokio::task::spawn_blocking(move || loaded.hand_over(&schema, &views)).await.map_err(Error::fatal)??;
        status::loaded(&self.table.name, rows);
        Ok(())
    }

    /// Reads a new instance to its end.
    async fn read(&self, source: &mut Option<Box<dyn Source>>) -> Result<Loaded> {
        let plan = &self.table.plan.source;
        let source = source.insert((plan.make)());
        source.open(&self.cx).await?;
        let decoder = plan.reader.as_ref().map(|reader| reader.format().decoder(&self.schema));
        let (mut decoder, mut loaded) = (decoder.transpose().map_err(Error::fatal)?, Loaded::default());
        while let Some(chunks) = source.read(CHUNK_RECORDS).await?.into_chunks() {
            for chunk in chunks {
                let chunk = chunk.into_inner().resolved()?;
                if let Some((rows, places)) = self.decode(&chunk, &mut decoder).await? {
                    loaded.add(rows, chunk.split, places)?;
                }
            }
        }
        Ok(loaded)
    }

    /// A chunk's rows with their places, if it has any. Its first bad record is an error.
    async fn decode(
        &self,
        chunk: &ChunkData,
        decoder: &mut Option<Box<dyn Decoder>>,
    ) -> Result<Option<(RecordBatch, Places)>> {
        let mut bad: Vec<_> = chunk.rejected.iter().map(|record| (record.place, record.error.clone())).collect();
        let rows = match (&chunk.content, decoder) {
            _ if chunk.is_empty() => None,
            (Content::Rows(rows), _) => Some((self.pruned(rows)?, chunk.places.clone())),
            (Content::Frames(frames), Some(decoder)) => {
                let decoded = decoder.decode(frames).await?;
                bad.extend(decoded.failed.into_iter().map(|(frame, error)| (chunk.places.get(frame), error)));
                let places = decoded.frames.iter().map(|frame| chunk.places.get(*frame as usize));
                Some((decoded.rows, Places::Listed(places.collect())))
            }
            _ => return Err(Error::fatal("it gave frames, but its plan names no format")),
        };
        match bad.into_iter().min_by_key(|(place, _)| *place) {
            Some((place, error)) => Err(bad_record(&chunk.split, place, error)),
            None => Ok(rows),
        }
    }

    fn pruned(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = rows.columns().iter().zip(self.schema.fields()).map(|(column, field)| {
            if field.data_type().is_null() { Arc::new(NullArray::new(column.len())) } else { column.clone() }
        });
        Ok(RecordBatch::try_new(self.schema.clone(), columns.collect())?)
    }
}

impl Loaded {
    fn add(&mut self, rows: RecordBatch, split: Arc<str>, places: Places) -> Result<()> {
        for column in rows.columns() {
            self.size_bytes += column.to_data().get_slice_memory_size()?;
        }
        if self.size_bytes > MAX_BYTES {
            return Err(Error::fatal("the columns that are used take more than 2 GiB, which is a table's limit"));
        }
        self.batches.push((rows, split, places));
        Ok(())
    }

    /// Gives the rows to every view, or to none.
    fn hand_over(self, schema: &SchemaRef, views: &[Arc<dyn TableView>]) -> Result<()> {
        let rows = concat_batches(schema, self.batches.iter().map(|(rows, ..)| rows))?;
        let ready = views.iter().map(|view| view.prepare(&rows)).collect::<Result<Vec<_>, _>>();
        ready.map_err(|(row, error)| self.placed(row, error))?.into_iter().for_each(|adopt| adopt());
        Ok(())
    }

    fn placed(&self, row: Option<usize>, error: Error) -> Error {
        let Some(mut row) = row else { return error };
        for (rows, split, places) in &self.batches {
            match row.checked_sub(rows.num_rows()) {
                Some(later) => row = later,
                None => return bad_record(split, places.get(row), error),
            }
        }
        error
    }
}

fn bad_record(split: &str, place: u64, error: Error) -> Error {
    Error::fatal(format_args!("{split}:{place}: {error}"))
}
