//! A folder of files whose commit goes on to tell the metastore.
//!
//! It saves nothing of its own. A snapshot names the files that its commit shows, and after a crash the next run's
//! first commit shows them again, which also registers their partitions again.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use serde_json::Value;
use tailrace_core::{Batch, Context, Cut, Error, Result, Saved, Sink};
use tailrace_file::{Folder, FolderSink};
use tokio::sync::{Mutex, OnceCell};

use super::catalog::{Column, Table, TableName};
use super::charset::{self, Charset};
use super::layout::TableLayout;
use super::metastore::Metastore;

/// Few enough for a slow metastore to add within `commit_timeout`, so that each try of a commit gets further.
const PARTITIONS_AT_ONCE: usize = 32;
/// What the metastore's database holds of a partition's name.
const MAX_PARTITION_LENGTH: usize = 767;
/// Another client may undo a change to the table, by writing back what it read before.
const CHANGE_TRIES: usize = 5;

/// What all instances share.
pub(super) struct HivePlan {
    pub addresses: Vec<String>,
    pub name: TableName,
    pub folder: Folder,
    /// The same folder, with files that Hive before 4 can read.
    pub legacy_folder: Folder,
    pub input: SchemaRef,
    pub has_evolved: bool,
    /// The columns of `partition_by`, by index.
    pub keys: Vec<usize>,
    /// The table to create if there is none.
    pub new_table: Table,
    /// Two calls that add the same partition at once would clash in the metastore's database.
    pub registering: Mutex<()>,
    pub is_hive_4: OnceCell<bool>,
    /// It is found when the first partition needs it.
    pub charset: OnceCell<Charset>,
}

impl HivePlan {
    fn meet(&self, table: &Table) -> Result<TableLayout> {
        let name = &self.name;
        if let Some(objection) = table.objection() {
            return Err(Error::fatal(format_args!(
                "{name} {objection}: name an external Parquet table, or one that does not exist yet"
            )));
        }
        if !self.folder.is_at("", table.location()) {
            let (theirs, ours) = (table.location(), self.folder.location());
            return Err(Error::fatal(format_args!("{name} is at {theirs}, but `path` is {ours}: make them the same")));
        }
        TableLayout::new(&self.input, &self.keys, name, table, self.has_evolved).map_err(Error::fatal)
    }

    /// Checks the table, or that it can be created, and changes nothing.
    async fn inspect(&self) -> Result<TableLayout> {
        let mut metastore = Metastore::connect(&self.addresses).await?;
        match metastore.table(&self.name).await? {
            Some(table) => self.meet(&table),
            None if metastore.database(&self.name).await?.is_some() => self.meet(&self.new_table),
            None => Err(Error::fatal(format_args!(
                "the metastore has no database `{}`: create it, or put the table in `default`",
                self.name.database
            ))),
        }
    }

    /// The folder, with the types that the metastore's version of Hive reads.
    async fn readable_folder(&self) -> Result<&Folder> {
        let ask = || async { Metastore::connect(&self.addresses).await?.is_hive_4().await };
        Ok(if *self.is_hive_4.get_or_try_init(ask).await? { &self.folder } else { &self.legacy_folder })
    }

    /// What the partitions of `rows` are held to.
    async fn charset_for(&self, rows: &RecordBatch) -> Result<Charset> {
        if !self.charset.initialized() && !charset::exceeds_latin1(rows, &self.keys)? {
            return Ok(Charset::Unicode);
        }
        let ask = || async {
            let key = self.new_table.keys().swap_remove(0).name;
            Charset::of(&mut Metastore::connect(&self.addresses).await?, &self.name, &key).await
        };
        self.charset.get_or_try_init(ask).await.copied()
    }

    pub(super) async fn probe(self: Arc<Self>) -> Result<()> {
        self.inspect().await?;
        self.folder.clone().probe().await
    }

    /// Creates or alters the table, until it is read back with every column.
    async fn establish(&self) -> Result<TableLayout> {
        let (mut metastore, name) = (Metastore::connect(&self.addresses).await?, &self.name);
        for _ in 0..CHANGE_TRIES {
            let Some(table) = metastore.table(name).await? else {
                metastore.create(name, self.new_table.clone()).await?;
                tracing::info!("created {name} at {}", self.new_table.location());
                continue;
            };
            let layout = self.meet(&table)?;
            if layout.added.is_empty() && layout.widened.is_empty() {
                return Ok(layout);
            }
            metastore.alter(name, table.altered(&layout.widened, &layout.added)).await?;
            for Column { name: column, kind } in &layout.widened {
                tracing::info!("widened the column `{column}` of {name} to {kind}");
            }
            layout.added.iter().for_each(|column| tracing::info!("added the column `{}` to {name}", column.name));
        }
        Err(Error::unavailable(format_args!("another client keeps changing {name}")))
    }

    /// Takes partitions out of `pending` as they are found in the table.
    async fn register(&self, pending: &mut BTreeMap<String, Vec<String>>) -> Result<()> {
        let _turn = self.registering.lock().await;
        let (mut metastore, name) = (Metastore::connect(&self.addresses).await?, &self.name);
        let dropped = || Error::fatal(format_args!("{name} was dropped: the next run creates it again"));
        let table = metastore.table(name).await?.ok_or_else(dropped)?;
        for column in self.meet(&table)?.added {
            tracing::warn!("{name} has lost the column `{}`: the next run adds it again", column.name);
        }
        while !pending.is_empty() {
            let next = || pending.iter().take(PARTITIONS_AT_ONCE);
            metastore.add_partitions(name, next().map(|(at, values)| table.partition(at, values)).collect()).await?;
            let found = metastore.partitions(name, next().map(|(folder, _)| folder.as_str()).collect()).await?;
            for (folder, values) in next() {
                let fault = match found.iter().find(|partition| partition.has_values(values)) {
                    Some(partition) if self.folder.is_at(folder, partition.location()) => match partition.objection() {
                        Some(objection) => format!("{objection}: convert it, or drop it"),
                        None => continue,
                    },
                    Some(partition) => format!("is at {}: move it under `path`, or drop it", partition.location()),
                    None => "is not there after being added: the metastore may take it for another".to_owned(),
                };
                return Err(Error::fatal(format_args!("the partition {folder} of {name} {fault}")));
            }
            for _ in 0..PARTITIONS_AT_ONCE {
                pending.pop_first();
            }
        }
        Ok(())
    }
}

pub(super) struct HiveWriter {
    plan: Arc<HivePlan>,
    cx: Context,
    /// The table decides what the files hold, so these wait for `open`.
    opened: Option<(TableLayout, FolderSink)>,
    /// The values of the partitions that have new files, by folder.
    pending: BTreeMap<String, Vec<String>>,
}

impl HiveWriter {
    pub(super) fn new(plan: Arc<HivePlan>) -> Self {
        Self { plan, cx: Context::detached("hive"), opened: None, pending: BTreeMap::new() }
    }

    async fn open_folder(&mut self, layout: TableLayout) -> Result<()> {
        let (plan, _) = self.plan.readable_folder().await?.plan(layout.schema(), &layout.keys).map_err(Error::fatal)?;
        let mut files = FolderSink::new(plan);
        files.open(&self.cx).await?;
        self.opened = Some((layout, files));
        Ok(())
    }

    fn opened(&mut self) -> Result<&mut (TableLayout, FolderSink)> {
        self.opened.as_mut().ok_or_else(|| Error::fatal("the sink is not open"))
    }
}

#[async_trait]
impl Sink for HiveWriter {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.cx = cx.clone();
        self.open_folder(self.plan.inspect().await?).await
    }

    async fn recover(&mut self, epoch: u64, saved: &[Value]) -> Result<()> {
        let layout = self.plan.establish().await?;
        let (inspected, _) = self.opened()?;
        if (layout.schema(), &layout.keys) == (inspected.schema(), &inspected.keys) {
            *inspected = layout;
        } else {
            self.open_folder(layout).await?;
        }
        self.opened()?.1.recover(epoch, saved).await
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let charset = self.plan.charset_for(batch.rows()).await?;
        let (layout, files) = self.opened()?;
        let (rows, kept) = layout.fit(batch.rows(), |row, error| batch.reject(row, error))?;
        if kept.is_empty() {
            return Ok(());
        }
        let check = move |folder: &str| check_partition(folder, charset);
        files.take(&rows, batch.encoded(), check, |row, error| batch.reject(kept[row], error)).await
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        self.opened()?.1.prepare(cut).await
    }

    async fn commit(&mut self, _epoch: u64) -> Result<()> {
        let (layout, files) = self.opened()?;
        let (keys, paths) = (layout.keys.clone(), files.publish().await?);
        for path in paths {
            match self.plan.folder.partition_of(&path, &keys) {
                Some(_) if keys.is_empty() => {}
                Some((folder, values)) => drop(self.pending.insert(folder, values)),
                None => tracing::warn!(
                    "{path} was begun for another table: run `MSCK REPAIR TABLE` on that one to register its partition"
                ),
            }
        }
        if self.pending.is_empty() { Ok(()) } else { self.plan.register(&mut self.pending).await }
    }

    async fn close(&mut self) {
        self.opened = None;
    }
}

/// Once its files were committed, a partition that the metastore cannot hold would stop every run.
fn check_partition(folder: &str, charset: Charset) -> Result<()> {
    let name = folder.trim_end_matches('/');
    let fault = if name.encode_utf16().count() > MAX_PARTITION_LENGTH {
        format!("it is over {MAX_PARTITION_LENGTH} characters long")
    } else if name.contains("%00") {
        "it has a NUL character".to_owned()
    } else if name.ends_with(' ') {
        "it ends in a space, which the metastore's database may ignore".to_owned()
    } else if let Some(letter) = charset.lacks(name) {
        format!("the character set of the metastore's database has no {letter:?}")
    } else {
        return Ok(());
    };
    let shown: String = name.chars().take(100).collect();
    Err(Error::invalid(format_args!("the partition `{shown}` cannot be registered: {fault}")))
}
