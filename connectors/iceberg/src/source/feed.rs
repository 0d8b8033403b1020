//! The task that reads the table ahead of the engine.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, stream};
use tailrace_core::schema::INFERRED;
use tailrace_core::{Chunk, Context, Error, ErrorKind, Result, SplitState};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::history::{self, Expired, Step};
use super::parts::{Part, Planner};
use super::position::{FilePosition, Position, Reading};
use super::selection::{Converted, Selection};
use super::{Settings, Start, columns};
use crate::catalog::Table;
use crate::data::blocking::blocking;
use crate::data::deletes::Deletes;
use crate::data::read::Reader;
use crate::spec::metadata::TableMetadata;

/// So many files are opened ahead, since each takes a few requests.
const FILES_AT_ONCE: usize = 4;

pub enum Item {
    /// Rows of the file that the position names.
    Rows(Converted, Position),
    /// A chunk with no rows, and the position after it if that is another.
    News(Box<Chunk>, Option<Position>),
    Columns(SchemaRef),
    End,
}

pub(super) struct Feed {
    pub settings: Arc<Settings>,
    pub cx: Context,
    /// That after the last item.
    pub position: Position,
    /// Whether the source has never had a position.
    pub is_new: bool,
    pub items: mpsc::Sender<Result<Item>>,
}

impl Feed {
    pub async fn run(mut self, table: Option<Table>) {
        let last = self.follow(table).await;
        drop(self.items.send(last).await);
    }

    async fn follow(&mut self, table: Option<Table>) -> Result<Item> {
        let (settings, mut planner) = (self.settings.clone(), Planner::default());
        let mut table = if let Some(table) = table { table } else { settings.load().await? };
        let mut read = None;
        loop {
            if read.as_ref().is_none_or(|read| !Arc::ptr_eq(read, &table.metadata)) {
                // An append-only source that cannot go on must say so before any sink gets other columns.
                let misfit = self.position.misfit(&table.metadata, settings.is_cdc);
                if (misfit.is_none() || settings.is_cdc)
                    && let Some(columns) = self.needed_columns(&table.metadata)?
                {
                    return Ok(Item::Columns(columns));
                }
                misfit.map(|why| self.start_over(why)).transpose()?;
                self.position.adopt(&table.metadata);
                if std::mem::take(&mut self.is_new) && settings.start == Start::Latest {
                    self.finish(table.metadata.current_snapshot_id).await?;
                    self.cx.request_cut();
                }
                if let Err(error) = self.catch_up(&table, &mut planner).await {
                    table = self.outrun(&table, &error).await.ok_or(error)?;
                    continue;
                }
                read = Some(table.metadata.clone());
            }
            let Some(interval) = settings.poll_interval else { return Ok(Item::End) };
            tokio::time::sleep(interval).await;
            table = settings.catalog.reload(&table).await?;
        }
    }

    /// The table as it is now, if `error` may be from the expiry of a snapshot while it was read.
    async fn outrun(&self, table: &Table, error: &Error) -> Option<Table> {
        let steps = history::steps(&table.metadata, &self.position).ok()?;
        let to = steps.first()?.to().map(|to| to.snapshot_id);
        let now = self.settings.catalog.reload(table).await.ok().filter(|_| error.kind() == ErrorKind::Fatal)?;
        let has_expired = |id: &i64| table.metadata.snapshot(*id).is_some() && now.metadata.snapshot(*id).is_none();
        [self.position.snapshot, to].iter().flatten().any(has_expired).then_some(now)
    }

    /// An updating stream can be given all rows again, since the engine deletes those that do not come.
    fn start_over(&mut self, why: &str) -> Result<()> {
        let name = &self.cx.operator;
        if !self.settings.is_cdc {
            return Err(Error::fatal(format_args!(
                "{why}, so the source cannot tell which rows of `{}` are new. Run with `--reset {name}`, which reads \
                 all rows again, or with `start: latest` only those that come later",
                self.settings.address
            )));
        }
        tracing::warn!("{name}: {why}, so all rows of `{}` are read again", self.settings.address);
        self.position.start_over();
        Ok(())
    }

    fn needed_columns(&self, table: &TableMetadata) -> Result<Option<SchemaRef>> {
        let Self { settings, cx, .. } = self;
        if !(cx.follows_columns || settings.is_cdc && cx.schema.metadata().contains_key(INFERRED)) {
            return Ok(None);
        }
        columns::evolved(&cx.schema, table, settings.is_cdc && settings.key.is_none()).map_err(|error| {
            Error::fatal(format_args!(
                "{error}, which cannot be followed. Undo the change; or name the columns to read in `schema`; or read \
                 all rows again with `--reset {}`",
                cx.operator
            ))
        })
    }

    async fn catch_up(&mut self, table: &Table, planner: &mut Planner) -> Result<()> {
        let steps = loop {
            match history::steps(&table.metadata, &self.position) {
                Ok(steps) => break steps,
                Err(Expired(id)) => {
                    self.start_over(&format!("the snapshot {id}, which it had reached, has expired"))?
                }
            }
        };
        let mode = self.settings.mode(&self.cx.schema).map_err(Error::fatal)?;
        let (key, read) = (mode.key(), self.cx.read_columns.first().and_then(Option::as_ref));
        let is_key = |column: usize| key.is_some_and(|key| key.contains(&column));
        let is_read = |column: usize| is_key(column) || read.is_none_or(|read| read.contains(&column));
        let added = Arc::new(Selection::new(&self.cx.schema, &table.metadata, is_read)?);
        // The deletion of a key needs no other column.
        let deleted = key.map(|_| Selection::new(&self.cx.schema, &table.metadata, is_key)).transpose()?;
        let deleted = deleted.map_or_else(|| added.clone(), Arc::new);

        let is_empty = table.metadata.current_snapshot_id.is_none() && self.position.snapshot.is_none();
        let steps = if steps.is_empty() && is_empty { vec![Step::Copy(None)] } else { steps };
        let (lag, deletes) = (self.cx.metrics.lag("snapshots"), Arc::new(Deletes::new()));
        for (index, step) in steps.iter().enumerate() {
            lag.set((steps.len() - index) as u64);
            if let Some(snapshot) = step.deletion().filter(|_| self.settings.skips_deletes) {
                tracing::info!("{}: the snapshot {snapshot} deletes rows, and is skipped", self.cx.operator);
                self.finish(Some(snapshot)).await?;
                continue;
            }
            let parts = planner.parts(table, step).await?;
            self.read(table, step, parts, [&added, &deleted], &deletes).await?;
        }
        lag.set(0);
        Ok(())
    }

    async fn read(
        &mut self,
        table: &Table,
        step: &Step,
        mut parts: Vec<Part>,
        [added, deleted]: [&Arc<Selection>; 2],
        deletes: &Arc<Deletes>,
    ) -> Result<()> {
        let (to, is_cdc) = (step.to().map(|to| to.snapshot_id), self.settings.is_cdc);
        let mut first_row = 0;
        if let Some(file) = self.position.reading.as_ref().and_then(|reading| reading.file.as_ref()) {
            let index = parts.iter().position(|it| it.file().path == file.path && it.is_deletion == file.is_deletion);
            let missing =
                || Error::fatal(format_args!("`{}`, which it was reading, is not in its snapshot", file.path));
            parts.drain(..index.ok_or_else(missing)?);
            first_row = file.row;
        }
        self.begin(step, &parts).await?;
        let opening = parts.into_iter().map(|part| {
            let (table, deletes, first_row) = (table.clone(), deletes.clone(), std::mem::take(&mut first_row));
            let selection = if part.is_deletion { deleted } else { added }.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                let rows = part.rows(&table, &deletes, first_row).await?;
                let reader = match rows.is_empty() {
                    true => None,
                    false => Some(Reader::of_rows(&table, part.file(), &selection.fields, rows).await?),
                };
                Ok::<_, Error>((part, selection, reader))
            }))
        });
        let mut opened = stream::iter(opening).buffered(FILES_AT_ONCE).boxed();
        while let Some(next) = opened.next().await {
            let (part, selection, reader) = next.map_err(Error::fatal)??;
            match reader {
                Some(_) if part.is_deletion && !is_cdc => return Err(step.refusal(&table.address, &self.cx.operator)),
                Some(reader) => self.read_file(to, &part, selection, reader).await?,
                None => self.cx.metrics.work_done.add(part.file().record_count as usize),
            }
            if !is_cdc && !part.is_deletion {
                self.send(Item::News(self.news().split_is(&*part.file().path, SplitState::Ended).into(), None)).await?;
            }
        }
        self.finish(to).await
    }

    async fn begin(&mut self, step: &Step, parts: &[Part]) -> Result<()> {
        parts.iter().for_each(|part| self.cx.metrics.work_total.add(part.file().record_count.max(0) as usize));
        if !self.settings.is_cdc && !parts.is_empty() {
            // Each file has its own order in time, so all of them hold the watermark back.
            let files = parts.iter().filter(|part| !part.is_deletion).map(|part| &*part.file().path);
            let chunk = files.fold(self.news(), |chunk, path| chunk.split_is(path, SplitState::Behind));
            self.send(Item::News(chunk.into(), None)).await?;
        } else if self.settings.is_cdc && matches!(step, Step::Copy(_)) && self.position.reading.is_none() {
            self.position.reading = Some(Reading { to: step.to().map(|to| to.snapshot_id), file: None });
            self.send(Item::News(self.news().clears().into(), Some(self.position.clone()))).await?;
        }
        Ok(())
    }

    async fn read_file(
        &mut self,
        to: Option<i64>,
        part: &Part,
        selection: Arc<Selection>,
        mut reader: Reader,
    ) -> Result<()> {
        let mut row = 0;
        while let Some(rows) = reader.next().await? {
            let selection = selection.clone();
            let rows = blocking(move || selection.convert(rows)).await?;
            let before = std::mem::replace(&mut row, rows.last_place().unwrap_or_default());
            self.cx.metrics.work_done.add((row - before) as usize);
            let file = FilePosition { path: part.file().path.clone(), is_deletion: part.is_deletion, row };
            self.position.reading = Some(Reading { to, file: Some(file) });
            self.send(Item::Rows(rows, self.position.clone())).await?;
        }
        self.cx.metrics.work_done.add((part.file().record_count as u64 - row) as usize);
        Ok(())
    }

    async fn finish(&mut self, snapshot: Option<i64>) -> Result<()> {
        (self.position.snapshot, self.position.reading, self.position.has_copied) = (snapshot, None, true);
        self.send(Item::News(self.news().into(), Some(self.position.clone()))).await
    }

    fn news(&self) -> Chunk {
        Chunk::empty(self.settings.address.to_string())
    }

    async fn send(&self, item: Item) -> Result<()> {
        self.items.send(Ok(item)).await.map_err(|_| Error::fatal("the source was closed"))
    }
}
