//! Keeps a whole table current: on a timer, and when a join finds no row for a key.
//!
//! Joins wait for an answer on their workers' threads, and the work is done here, on the run's.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use arrow::array::RecordBatch;
use tailrace_core::{Error, ErrorKind, Lookup, Recheck, Result, Source};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::time::{Instant, timeout};

use super::Loader;
use crate::status::{Raised, Severity};

/// How often a table is read when its version tells nothing, or when that version could not be read.
const BLIND_INTERVAL: Duration = Duration::from_secs(60);
/// By default the timer pauses this many times as long as its last work took.
const REST: u32 = 20;
/// The longest that a join waits. It then goes on with the rows that it has.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const QUEUED_REQUESTS: usize = 1024;

type Reply = SyncSender<RecordBatch>;

/// The joins' end of the requests.
struct Requests {
    reloads: Sender<Reply>,
    keys: Sender<(RecordBatch, Reply)>,
}

impl Recheck for Requests {
    fn recheck(&self, keys: Option<RecordBatch>) -> Option<RecordBatch> {
        let (reply, answer) = sync_channel(1);
        match keys {
            Some(keys) => self.keys.try_send((keys, reply)).ok()?,
            None => self.reloads.try_send(reply).ok()?,
        }
        answer.recv_timeout(LONGEST_WAIT).ok()
    }
}

pub(super) struct Follower<'a> {
    loader: &'a Loader,
    /// The version that was read last, when, and what came of that.
    version: Option<String>,
    read_at: Instant,
    outcome: Result<()>,
    /// How long the last read took, or the last look that found no change.
    cost: Duration,
    _requests: Arc<dyn Recheck>,
    reloads: Receiver<Reply>,
    keys: Option<Receiver<(RecordBatch, Reply)>>,
}

impl<'a> Follower<'a> {
    /// For a table whose rows of this `version` have just been read.
    pub fn new(loader: &'a Loader, version: Option<String>) -> Self {
        let ((ask_reload, reloads), (ask_keys, keys)) = (channel(QUEUED_REQUESTS), channel(QUEUED_REQUESTS));
        let requests: Arc<dyn Recheck> = Arc::new(Requests { reloads: ask_reload, keys: ask_keys });
        if loader.table.refresh.is_none() {
            loader.views.iter().for_each(|view| view.follow(Arc::downgrade(&requests)));
        }
        let (read_at, outcome, cost, keys) = (Instant::now(), Ok(()), Duration::ZERO, Some(keys));
        Self { loader, version, read_at, outcome, cost, _requests: requests, reloads, keys }
    }

    /// It never ends. The instances are left with the caller, which closes them.
    pub async fn run(mut self, source: &mut Option<Box<dyn Source>>, lookup: &mut Option<Box<dyn Lookup>>) {
        let Some(keys) = self.keys.take() else { return };
        let loader = self.loader;
        tokio::join!(self.reload(source), answer_keys(loader, keys, lookup));
    }

    async fn reload(&mut self, source: &mut Option<Box<dyn Source>>) {
        let loader = self.loader;
        let (table, mut stale) =
            (&loader.table, Warning::about("the table keeps the rows that it had, as it cannot be refreshed"));
        let interval = table.plan.version.as_ref().map_or(BLIND_INTERVAL, |(_, interval)| *interval);
        let mut has_failed = false;
        loop {
            let (usual, mut waiting) = (interval.max(self.cost * REST), Vec::new());
            let pause = table.refresh.map_or(usual, |refresh| if has_failed { refresh.min(usual) } else { refresh });
            let _ = timeout(pause, self.reloads.recv_many(&mut waiting, QUEUED_REQUESTS)).await;
            let is_due = table.refresh.is_some_and(|refresh| self.read_at.elapsed() >= refresh);
            // The version of a table that can be asked by key may lag behind its rows.
            let is_wanted = !waiting.is_empty() && table.plan.miss_lookup.is_some();
            let outcome = self.read_if_changed(source, is_due || is_wanted).await;
            has_failed = outcome.is_err();
            if let Err(error) = outcome {
                stale.raise(&table.name, &format!("keeps the rows that it had, as it cannot be refreshed: {error}"));
                continue;
            }
            stale.clear();
            let done = RecordBatch::new_empty(table.schema.clone());
            waiting.into_iter().for_each(|reply| drop(reply.send(done.clone())));
        }
    }

    async fn read_if_changed(&mut self, source: &mut Option<Box<dyn Source>>, is_forced: bool) -> Result<()> {
        let asked_at = Instant::now();
        let version = self.loader.version().await?;
        let is_blind = version.is_none() || self.outcome.is_err();
        if !is_forced && version == self.version && !(is_blind && self.read_at.elapsed() >= BLIND_INTERVAL) {
            self.cost = asked_at.elapsed();
            return self.outcome.clone();
        }
        let started = Instant::now();
        self.outcome = self.loader.load(source).await;
        (self.read_at, self.cost) = (Instant::now(), started.elapsed());
        let may_pass = self.outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable);
        self.version = version.filter(|_| !may_pass);
        self.outcome.clone()
    }
}

async fn answer_keys(
    loader: &Loader,
    mut requests: Receiver<(RecordBatch, Reply)>,
    lookup: &mut Option<Box<dyn Lookup>>,
) {
    let mut failing = Warning::about("the table cannot be asked for new keys");
    while let Some((keys, reply)) = requests.recv().await {
        let rows = match ask(loader, &keys, lookup).await {
            // The connection may have been lost while it was idle.
            Err(error) if error.kind() == ErrorKind::Unavailable => ask(loader, &keys, lookup).await,
            rows => rows,
        };
        match rows {
            Ok(rows) => {
                failing.clear();
                let _ = reply.send(rows);
            }
            Err(error) => failing.raise(&loader.table.name, &format!("cannot be asked for new keys: {error}")),
        }
    }
}

async fn ask(loader: &Loader, keys: &RecordBatch, lookup: &mut Option<Box<dyn Lookup>>) -> Result<RecordBatch> {
    let make = loader.table.plan.miss_lookup.as_ref().ok_or_else(|| Error::fatal("it is only read whole"))?;
    let is_new = lookup.is_none();
    let instance = lookup.get_or_insert_with(|| make());
    let opened = if is_new { instance.open(&loader.cx).await } else { Ok(()) };
    let rows = match opened {
        Ok(()) => instance.rows(keys).await,
        Err(error) => Err(error),
    };
    if let Some(mut failed) = lookup.take_if(|_| rows.is_err()) {
        failed.close().await;
    }
    rows
}

/// A warning that health shows while it lasts, and that the log has once.
struct Warning {
    raised: Raised,
    logged: Option<String>,
}

impl Warning {
    fn about(summary: &'static str) -> Self {
        Self { raised: Raised::about(summary), logged: None }
    }

    fn raise(&mut self, table: &str, what: &str) {
        let message = format!("the table `{table}` {what}");
        if self.logged.as_ref() != Some(&message) {
            tracing::warn!("{message}");
        }
        self.raised.raise(table, Severity::Warning, &message, None);
        self.logged = Some(message);
    }

    fn clear(&mut self) {
        self.raised.clear();
        self.logged = None;
    }
}
