//! The loop of a `cdc` source: it copies the tables that need it, and otherwise reads the log.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use mysql_async::Conn;
use tailrace_core::database::TableName;
use tailrace_core::{Error, Read, Result, TablePhase, Unfinished};
use tokio::time::timeout;

use super::Cdc;
use super::cascades::Cascades;
use super::changes::{TableReader, Transaction};
use super::state::{LOG_KEY, LogState, TABLE_PREFIX, TableState};
use crate::binlog::{Binlog, Effects, Item, Log, Position};
use crate::source::output::{Output, key_of};
use crate::source::plan::Planned;

/// Changes are handed over when the log has been silent for so long, or when the oldest has waited for so long.
const SILENCE: Duration = Duration::from_millis(2);
const LONGEST_WAIT: Duration = Duration::from_millis(50);
/// How often the lag is measured, and the position is stored while only other tables change.
const TICK: Duration = Duration::from_secs(1);

pub(super) struct Follower {
    pub cdc: Cdc,
    pub binlog: Binlog,
    pub connection: Conn,
    pub output: Output,
    pub planned: Planned,
    pub state: LogState,
    pub tables: BTreeMap<TableName, TableState>,
    /// The tables whose states have yet to be stored.
    pub changed: BTreeSet<TableName>,
    pub needs_survey: bool,
    pub readers: BTreeMap<TableName, TableReader>,
    pub transaction: Transaction,
    pub cascades: Cascades,
    /// What the last chunk said, and when.
    sent: (Option<Unfinished>, Position, Instant),
    measured: Instant,
}

impl Follower {
    pub async fn new(cdc: Cdc, output: Output) -> Result<Self> {
        let (server, operator) = (&cdc.plan.server, &output.cx.operator);
        let mut connection = server.connect().await?;
        let binlog = Binlog::check(server, &mut connection).await?;
        let (planned, mut tables) = (Planned::new(&output.cx), BTreeMap::new());
        let state = output.stored(LOG_KEY)?.unwrap_or_else(|| LogState {
            server_uuid: binlog.server_uuid.clone(),
            at: cdc.opened_at,
            is_first_copy: true,
            ..LogState::default()
        });
        if state.server_uuid != binlog.server_uuid {
            return Err(Error::fatal(format_args!(
                "its position is in the binlog of the server {}, and {} is another one ({}): connect to the first, or \
                 run with `--reset {operator}` to copy the tables from this one",
                state.server_uuid,
                server.address(),
                binlog.server_uuid
            )));
        }
        // Reading as far as the file's format tells whether the log is still there.
        let mut log = Log::open(&binlog, state.at, state.file_time, operator).await?;
        log.next().await?;
        let state = LogState { file_time: log.file_time, ..state };

        let mut changed = BTreeSet::new();
        for key in output.cx.positions.keys().filter(|key| key.starts_with(TABLE_PREFIX)) {
            let Some(mut table) = output.stored::<TableState>(key)? else { continue };
            if planned.get(&table.name).is_some_and(|(index, _)| output.cx.copy_again.contains(&index)) {
                table.copy_again();
                changed.insert(table.name.clone());
            } else if table.is_read && table.copy.is_none() {
                output.cx.metrics.table(&table.name.to_string(), |progress| progress.phase = TablePhase::Following);
            }
            tables.insert(table.name.clone(), table);
        }
        let wanted = cdc.plan.choice.names(&mut connection, binlog.case).await?;
        let needs_survey = tables.values().any(TableState::needs_survey)
            || !wanted.iter().eq(tables.values().filter(|table| table.is_read).map(|table| &table.name))
            || state.logs_cascades != binlog.logs_cascades;

        let (readers, transaction, mut cascades): (_, _, Cascades) = Default::default();
        cascades.link(&tables, binlog.logs_cascades);
        let (sent, measured) = ((Some(Unfinished::Transaction), state.at, Instant::now()), Instant::now());
        Ok(Self {
            cdc,
            binlog,
            connection,
            output,
            planned,
            state,
            tables,
            changed,
            needs_survey,
            readers,
            transaction,
            cascades,
            sent,
            measured,
        })
    }

    pub async fn run(mut self) -> Result<Read> {
        // A survey stores the tables' shapes first, and the run may have ended before it was planned with them.
        if !self.needs_survey
            && let Some(columns) = self.new_columns(&self.tables)?
        {
            return Ok(Read::Columns(columns));
        }
        let mut open = None::<Log>;
        loop {
            if open.as_ref().is_none_or(|log| !log.is_inside) {
                if self.needs_survey {
                    // The server would drop a reader that takes nothing for as long as a copy lasts.
                    open = None;
                    if let Some(columns) = self.survey().await? {
                        return Ok(Read::Columns(columns));
                    }
                    self.copy().await?;
                    continue;
                }
                if self.cdc.ends && self.state.at >= self.cdc.opened_at && self.is_whole() {
                    return self.send().await.map(|()| Read::End);
                }
                self.between_transactions().await?;
            }
            let log = match &mut open {
                Some(log) => log,
                None => {
                    let LogState { at, file_time, .. } = self.state;
                    open.insert(Log::open(&self.binlog, at, file_time, &self.output.cx.operator).await?)
                }
            };
            let item = self.next(log).await?;
            if let Some(columns) = self.take(item, log).await? {
                return Ok(Read::Columns(columns));
            }
        }
    }

    async fn next(&mut self, log: &mut Log) -> Result<Item> {
        if self.output.has_records() && !log.is_inside {
            let soon = match log.next().now_or_never() {
                Some(item) => Some(item),
                None => timeout(SILENCE, log.next()).await.ok(),
            };
            match soon {
                Some(item) => return item,
                None => self.send().await?,
            }
        }
        log.next().await
    }

    /// Gives new columns if the pipeline must be planned again first.
    async fn take(&mut self, item: Item, log: &Log) -> Result<Option<SchemaRef>> {
        match item {
            Item::Begin(committed_at) => self.transaction = Transaction::new(committed_at),
            Item::Statement(effects) => return self.take_statement(&effects).await,
            Item::End if log.at > self.state.at => {
                self.transaction.ended_xa.take().and_then(|id| self.state.prepared.remove(&id));
                (self.state.at, self.state.file_time) = (log.at, log.file_time);
                (self.state.events, self.state.changes) = (0, 0);
            }
            Item::End => self.state.file_time = log.file_time,
            Item::XaStart(id) => self.transaction.preparing = Some(id),
            Item::XaPrepared { is_committed } => match self.transaction.preparing.take() {
                Some(_) if is_committed => self.take_xa(Some(self.state.at)).await?,
                id => self.state.prepared.extend(id.map(|id| (id, self.state.at))),
            },
            Item::XaEnded { id, is_committed } => {
                if is_committed {
                    self.take_xa(self.state.prepared.get(&id).copied()).await?;
                }
                self.transaction.ended_xa = Some(id);
            }
            _ if self.transaction.preparing.is_some() => {}
            item => self.take_rows(item).await?,
        }
        Ok(None)
    }

    async fn take_statement(&mut self, effects: &Effects) -> Result<Option<SchemaRef>> {
        if let Some(name) = effects.truncated() {
            self.truncate(name)?;
        } else if self.state.at >= self.state.surveyed_to && (effects.is_grant() || self.is_concerned(effects)) {
            return self.survey().await;
        }
        Ok(None)
    }

    async fn between_transactions(&mut self) -> Result<()> {
        let ((unfinished, at, when), output) = (self.sent, &self.output);
        let longest = if output.has_records() { LONGEST_WAIT } else { TICK };
        let is_due = (output.has_records() || at != self.state.at) && when.elapsed() > longest;
        if is_due || output.is_full() || unfinished.is_some() && self.unfinished().is_none() {
            self.send().await?;
        }
        if self.measured.elapsed() > TICK {
            self.measure_lag().await?;
        }
        self.cascades.advance(&self.binlog, self.state.at).await
    }

    pub async fn measure_lag(&mut self) -> Result<()> {
        self.output.cx.metrics.lag("bytes").set(self.state.at.bytes_behind(&mut self.connection).await?);
        self.measured = Instant::now();
        Ok(())
    }

    /// Whether what has been given is the database as it was at one moment.
    fn is_whole(&self) -> bool {
        !self.needs_survey && self.state.events == 0 && self.state.at >= self.state.copied_until
    }

    fn unfinished(&self) -> Option<Unfinished> {
        let is_first = self.state.is_first_copy && self.state.events == 0;
        (self.output.is_updating && !self.is_whole()).then_some(if is_first {
            Unfinished::Snapshot
        } else {
            Unfinished::Transaction
        })
    }

    pub async fn send(&mut self) -> Result<()> {
        for name in std::mem::take(&mut self.changed) {
            self.output.store(key_of(TABLE_PREFIX, &name), self.tables.get(&name));
        }
        self.output.store(LOG_KEY.to_owned(), Some(&self.state));
        self.sent = (self.unfinished(), self.state.at, Instant::now());
        self.output.send(self.sent.0).await
    }

    pub fn new_columns(&self, tables: &BTreeMap<TableName, TableState>) -> Result<Option<SchemaRef>> {
        let read = tables.iter().filter(|(_, table)| table.is_read);
        self.cdc.plan.new_columns(&self.output.cx, read.map(|(name, table)| (name, &**table.newest_shape())))
    }
}
