//! The engine's side of the sink protocol, by hand, with a state that outlives a crash.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;
use tailrace_core::database::ColumnInfo;
use tailrace_core::host::{Opaque, Rejections, StateFiles, Streams};
use tailrace_core::{Batch, Context, Cut, Error, PlanError, Planning, Registry, Result};
use tailrace_core::{Input, Sink, SinkPlan};
use tailrace_servers::s3::Place;

/// Rows of `id` and `part`.
pub fn rows<S: AsRef<str>>(rows: impl IntoIterator<Item = (i64, Option<S>)>) -> RecordBatch {
    let (ids, parts): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let ids: ArrayRef = Arc::new(Int64Array::from(ids));
    let parts: ArrayRef = Arc::new(StringArray::from_iter(parts));
    RecordBatch::try_from_iter_with_nullable([("id", ids, true), ("part", parts, true)]).unwrap()
}

/// These ids, spread over so many partitions.
pub fn numbered(ids: std::ops::Range<i64>, partitions: i64) -> RecordBatch {
    rows(ids.map(|id| (id, Some((id % partitions).to_string()))))
}

#[derive(Clone, Default)]
pub struct Snapshot {
    pub epoch: u64,
    pub values: Vec<Value>,
    pub state_files: HashMap<String, Bytes>,
}

#[async_trait]
impl StateFiles for Snapshot {
    async fn put(&self, name: &str, _bytes: Bytes) -> Result<()> {
        unreachable!("it wrote {name}")
    }

    async fn get(&self, name: &str) -> Result<Bytes> {
        Ok(self.state_files[name].clone())
    }
}

#[derive(Default)]
pub struct Rejected(pub Mutex<Vec<(usize, Error)>>);

impl Rejections for Rejected {
    fn reject(&self, row: usize, error: Error) {
        self.0.lock().push((row, error));
    }
}

/// The one input of the sink.
struct Only(Input);

impl Streams for Only {
    fn input(&mut self) -> Result<Input, PlanError> {
        Ok(self.0.clone())
    }

    fn named(&mut self, _name: &str) -> Result<Input, PlanError> {
        self.input()
    }

    fn names(&self) -> Vec<String> {
        Vec::new()
    }
}

pub struct Rig {
    pub folder: PathBuf,
    /// Where the files are, if not in `folder`.
    pub bucket: Option<Place>,
    pub kind: &'static str,
    pub options: Value,
    pub schema: SchemaRef,
    pub has_evolved: bool,
    pub state_id: &'static str,
    pub fresh: bool,
    /// The last one that was decided.
    pub snapshot: Snapshot,
    pub rejected: Arc<Rejected>,
    pub sinks: Vec<Box<dyn Sink>>,
    plan: Option<SinkPlan>,
    /// The number of the epoch that ends next. A run passes over those that the one before can have reached.
    epoch: u64,
}

impl Rig {
    pub fn new(folder: &Path, options: Value) -> Self {
        let (folder, snapshot, rejected) = (folder.to_owned(), Snapshot::default(), Arc::default());
        let (kind, schema) = ("file", numbered(0..1, 1).schema());
        Self {
            folder,
            bucket: None,
            kind,
            options,
            schema,
            has_evolved: false,
            state_id: "a",
            fresh: false,
            snapshot,
            rejected,
            sinks: Vec::new(),
            plan: None,
            epoch: 0,
        }
    }

    /// Moves `path` to a bucket, if one is given.
    pub fn at(mut self, bucket: Option<&Place>) -> Self {
        if let Some(place) = bucket {
            self.options["path"] = place.url(self.options["path"].as_str().unwrap()).into();
            (self.options["s3"], self.bucket) = (place.options(), Some(place.clone()));
        }
        self
    }

    /// Takes out the instances, as a run that is frozen while another takes over its state.
    pub fn freeze(&mut self) -> Self {
        let (sinks, plan, snapshot) = (std::mem::take(&mut self.sinks), self.plan.clone(), self.snapshot.clone());
        let (state_id, epoch, schema) = (self.state_id, self.epoch, self.schema.clone());
        Self { sinks, plan, snapshot, state_id, epoch, schema, ..Self::new(&self.folder, self.options.clone()) }
    }

    pub fn plan(&self) -> Result<SinkPlan, PlanError> {
        let registry = tailrace_connectors::register(tailrace_formats::register(Registry::default()));
        let mut input = Only(Input::new(0, self.schema.clone()));
        input.0.has_evolved = self.has_evolved;
        registry.plan(self.kind, &self.options, &[], &mut Planning::new(&registry, &self.folder, &mut input))
    }

    /// Drops the instances that there were, as a crash does, and recovers with new ones.
    pub async fn recover(&mut self, workers: usize) -> Result<()> {
        self.sinks.clear();
        self.epoch = self.epoch.max(self.snapshot.epoch) + 100;
        let plan = self.plan().unwrap();
        let workers = if plan.inner().single { 1 } else { workers };
        for worker in 0..workers {
            let mut cx = Context::detached("out.order-items_2");
            (cx.worker, cx.workers, cx.fresh, cx.state_id) = (worker, workers, self.fresh, self.state_id.into());
            cx.inner_mut().state_files = Some(Arc::new(self.snapshot.clone()));
            let mut sink = (plan.inner().make)();
            sink.open(&cx).await?;
            if worker == 0 {
                sink.recover(self.snapshot.epoch, &self.snapshot.values).await?;
            }
            self.sinks.push(sink);
        }
        self.plan = Some(plan);
        Ok(())
    }

    pub async fn start(&mut self, workers: usize) -> Result<()> {
        self.recover(workers).await?;
        self.checkpoint(false).await
    }

    /// Adds a column of `bigint`, as a change of the source does.
    pub fn add_column(&mut self) {
        let name = format!("c{}", self.schema.fields().len());
        let added = ColumnInfo { id: Some(1), ..ColumnInfo::default() }.on(Field::new(name, DataType::Int64, true));
        let fields = Vec::from_iter(self.schema.fields().iter().cloned().chain([added.into()]));
        (self.schema, self.has_evolved) = (Arc::new(Schema::new(fields)), true);
    }

    /// These ids over three partitions, with the id again in each [added](Self::add_column) column.
    pub fn numbered(&self, ids: std::ops::Range<i64>) -> RecordBatch {
        let mut columns = numbered(ids, 3).columns().to_vec();
        columns.resize(self.schema.fields().len(), columns[0].clone());
        RecordBatch::try_new(self.schema.clone(), columns).unwrap()
    }

    pub async fn write(&mut self, worker: usize, rows: RecordBatch) {
        self.try_write(worker, rows).await.unwrap();
    }

    pub async fn try_write(&mut self, worker: usize, rows: RecordBatch) -> Result<()> {
        let encoded = match &self.plan.as_ref().unwrap().inner().writer {
            Some(writer) => writer.encode(&mut *writer.encoder().unwrap(), &rows, 0).await.unwrap().0,
            None => Default::default(),
        };
        self.sinks[worker].write(&Batch::new(rows, encoded, self.rejected.clone())).await
    }

    /// Adds one instance's part to the snapshot that is being made.
    pub async fn prepare(&mut self, worker: usize, last: bool, next: &mut Snapshot) -> Result<()> {
        self.epoch += u64::from(worker == 0);
        next.epoch = self.epoch;
        self.sinks[worker].flush().await?;
        let saved = self.sinks[worker].prepare(Cut::new(next.epoch, last)).await?;
        let saved = saved.into_inner();
        futures::future::try_join_all(saved.pending).await?;
        next.values.push(saved.value);
        next.state_files.extend(saved.attached);
        for name in saved.kept {
            // A frozen run that prepares again keeps parts of a snapshot that was never decided.
            let kept = self.snapshot.state_files.get(&name).ok_or_else(|| Error::fatal(format_args!("no `{name}`")))?;
            next.state_files.insert(name, kept.clone());
        }
        Ok(())
    }

    pub async fn checkpoint(&mut self, last: bool) -> Result<()> {
        let mut next = Snapshot::default();
        for worker in 0..self.sinks.len() {
            self.prepare(worker, last, &mut next).await?;
        }
        self.snapshot = next;
        for sink in &mut self.sinks {
            sink.commit(self.snapshot.epoch).await?;
        }
        Ok(())
    }

    pub async fn end(&mut self) {
        self.checkpoint(true).await.unwrap();
        self.checkpoint(true).await.unwrap();
        for mut sink in self.sinks.drain(..) {
            sink.close().await;
        }
    }

    /// Every file, hidden or not, by its path within the folder.
    pub fn files(&self) -> BTreeMap<String, Bytes> {
        if let Some(place) = &self.bucket {
            let uploads = place.uploads().into_iter().map(|(name, id)| (format!("{name}/.{id}"), Vec::new()));
            return place.objects("").into_iter().chain(uploads).map(|(name, bytes)| (name, bytes.into())).collect();
        }
        let paths = glob::glob(&format!("{}/**/*", self.folder.display())).unwrap().map(Result::unwrap);
        let read = |path: PathBuf| {
            (path.strip_prefix(&self.folder).unwrap().display().to_string(), std::fs::read(&path).unwrap().into())
        };
        paths.filter(|path| path.is_file()).map(read).collect()
    }

    pub fn visible(&self) -> BTreeMap<String, Bytes> {
        self.files().into_iter().filter(|(path, _)| !path.contains("/.")).collect()
    }

    /// The ids in the visible files, sorted.
    pub fn ids(&self) -> Vec<i64> {
        let mut all: Vec<i64> = self.visible().iter().flat_map(|(path, bytes)| ids(path, bytes)).collect();
        all.sort_unstable();
        all
    }
}

/// The ids in a Parquet or CSV file, which must be whole.
pub fn ids(path: &str, bytes: &Bytes) -> Vec<i64> {
    if path.ends_with(".parquet") {
        let batches = ParquetRecordBatchReaderBuilder::try_new(bytes.clone()).unwrap().build().unwrap();
        let ids = batches.map(Result::unwrap).flat_map(|batch| {
            let added = batch.schema_ref().fields().iter().filter(|field| field.name().starts_with('c'));
            added.for_each(|field| assert_eq!(&batch[field.name()], &batch["id"], "{path}"));
            batch["id"].as_primitive::<Int64Type>().values().to_vec()
        });
        return ids.collect();
    }
    let text = std::str::from_utf8(bytes).unwrap();
    assert!(text.starts_with("id") && text.ends_with('\n'), "{path} is not whole");
    text.lines().skip(1).map(|line| line.split(',').next().unwrap().parse().unwrap()).collect()
}
