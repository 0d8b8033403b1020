//! Copies tables, several at once, each in a transaction of its own.
//!
//! The log is read from before those transactions, so it has whatever they did not see. A copy gives way to any session
//! that waits for its table's lock, such as a migration, behind which the application's queries would queue.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tailrace_core::{Chunk, Context, Error, Result, TablePhase};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::followed::Followed;
use super::moment::Moment;
use super::plan::Cdc;
use super::progress::{Boundary, Progress};
use crate::catalog::FAMILY;
use crate::fault::Explain;
use crate::server::Connection;
use crate::source::scan::{Bookmark, Query, Scan};
use crate::source::stragglers::Stragglers;

const COPYING: &str = "copy its tables";
/// Ends those of the sessions `$1` for whose locks another waits.
const GIVE_WAY: &str = "select pg_terminate_backend(own) from (select distinct unnest(pg_blocking_pids(pid)) as own \
    from pg_locks where not granted and locktype = 'relation') as blocking where own = any ($1)";
const WATCH: Duration = Duration::from_millis(100);
/// A snapshot keeps the server from vacuuming, so a copy that can go on in another does so after this long.
const LONGEST_SNAPSHOT: Duration = Duration::from_secs(60);
/// The copies read so far ahead, so that the server goes on while the pipeline is held up by a barrier. Each chunk
/// counts as at least one.
const AHEAD_MEBIBYTES: usize = 32;

pub(super) struct Copier {
    copied: mpsc::UnboundedReceiver<Result<(Copied, OwnedSemaphorePermit)>>,
    shared: Arc<Shared>,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

/// Some rows of a table.
pub(super) struct Copied {
    pub followed: Arc<Followed>,
    pub chunk: Chunk,
    /// Set in the first chunk of a transaction that the log must know of.
    pub boundary: Option<Boundary>,
    pub bookmark: Bookmark,
    pub has_ended: bool,
}

struct Shared {
    cdc: Arc<Cdc>,
    cx: Context,
    /// A transaction that wrote to a table before it was published is not in the log, and may still be open.
    waits_for_writers: bool,
    waiting: Mutex<VecDeque<(Arc<Followed>, Bookmark)>>,
    processes: Mutex<Vec<i32>>,
    limit: AtomicUsize,
    room: Arc<Semaphore>,
    copied: mpsc::UnboundedSender<Result<(Copied, OwnedSemaphorePermit)>>,
}

impl Copier {
    /// Starts on each table whose position has a copy. It `waits_for_writers` unless the slot has only just been made.
    pub fn start(
        cdc: &Arc<Cdc>,
        cx: &Context,
        tables: &[Arc<Followed>],
        progress: &Progress,
        waits_for_writers: bool,
    ) -> Self {
        let waiting =
            tables.iter().filter_map(|table| Some((table.clone(), progress.table(&table.key)?.copy.clone()?)));
        let (waiting, (sender, copied)) = (VecDeque::from_iter(waiting), mpsc::unbounded_channel());
        let count = waiting.len().min(cdc.parallel_copies);
        let shared = Arc::new(Shared {
            cdc: cdc.clone(),
            cx: cx.clone(),
            waits_for_writers,
            waiting: Mutex::new(waiting),
            processes: Mutex::default(),
            limit: 1.into(),
            room: Semaphore::new(AHEAD_MEBIBYTES).into(),
            copied: sender,
        });
        let tasks = (0..=count).map(|number| {
            let shared = shared.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                let outcome = if number < count { shared.copy_all().await } else { shared.watch().await.map(drop) };
                if let Err(error) = outcome {
                    drop(shared.copied.send(Err(error)));
                }
            }))
        });
        Self { copied, _tasks: tasks.collect(), shared }
    }

    pub async fn next(&mut self, limit: usize) -> Result<Copied> {
        self.shared.limit.store(limit, Relaxed);
        let (copied, _room) = self.copied.recv().await.ok_or_else(|| Error::fatal("its copies have ended"))??;
        Ok(copied)
    }
}

impl Shared {
    async fn watch(&self) -> Result<Infallible> {
        // Most copies are over before anything could have waited for long.
        sleep(WATCH).await;
        let connection = self.cdc.server.connect().await?;
        loop {
            let processes = self.processes.lock().unwrap_or_else(PoisonError::into_inner).clone();
            if !connection.query(GIVE_WAY, &[&processes]).await.trying(COPYING)?.is_empty() {
                return Err(Error::unavailable("a copy gave way to a session that waited for its table"));
            }
            sleep(WATCH).await;
        }
    }

    async fn connect(&self) -> Result<Connection> {
        let connection = self.cdc.server.connect().await?;
        // With row security off, a policy that would hide rows is an error.
        let query = "select pg_backend_pid(), set_config('row_security', 'off', false)";
        let process = connection.query_one(query, &[]).await.trying(COPYING)?.get(0);
        self.processes.lock().unwrap_or_else(PoisonError::into_inner).push(process);
        Ok(connection)
    }

    async fn copy_all(&self) -> Result<()> {
        let mut connection = self.connect().await?;
        loop {
            let next = self.waiting.lock().unwrap_or_else(PoisonError::into_inner).pop_front();
            let Some((followed, mut from)) = next else { return Ok(()) };
            if self.waits_for_writers {
                Stragglers::new(Duration::ZERO).wait(&connection, followed.table(), &self.cx.operator).await?;
            }
            if followed.mode.is_updating() && !followed.converges() {
                from = Bookmark::default();
            }
            while let Some(bookmark) = self.copy(&connection, &followed, &from).await? {
                (connection, from) = (self.connect().await?, bookmark);
            }
        }
    }

    /// Reads in one transaction. It gives a bookmark if it leaves the rest to another, and the session is then of no use.
    async fn copy(
        &self,
        connection: &Connection,
        followed: &Arc<Followed>,
        from: &Bookmark,
    ) -> Result<Option<Bookmark>> {
        let (table, cx, started) = (followed.table(), &self.cx, Instant::now());
        let moment = self.begin(connection, followed).await?;
        let order = if followed.mode.is_updating() && !followed.converges() { &[] } else { &table.key[..] };
        let query = Query { selection: &followed.selection, order, through: None };
        let mut scan = Scan::start(connection, query, from, cx).await?;
        let is_needed = from.after.is_empty() || !followed.converges();
        let mut boundary = is_needed.then(|| Boundary { after: from.after.clone(), moment });
        let mut clears = from.rows == 0;
        loop {
            let mut chunk = scan.read(&self.cdc.gatherer, &followed.selection, cx, self.limit.load(Relaxed)).await?;
            if std::mem::take(&mut clears) {
                chunk = chunk.clears();
            }
            let (followed, bookmark, has_ended) = (followed.clone(), scan.bookmark.clone(), scan.has_ended);
            let pauses = followed.converges() && started.elapsed() > LONGEST_SNAPSHOT;
            if has_ended {
                connection.batch_execute("commit").await.trying(COPYING)?;
            }
            let copied =
                Copied { chunk: chunk.table(followed.index), followed, boundary: boundary.take(), bookmark, has_ended };
            let mebibytes = (scan.read_bytes >> 20).clamp(1, AHEAD_MEBIBYTES) as u32;
            let room = self.room.clone().acquire_many_owned(mebibytes).await.map_err(Error::fatal)?;
            if self.copied.send(Ok((copied, room))).is_err() || has_ended {
                return Ok(None);
            } else if pauses {
                return Ok(Some(scan.bookmark));
            }
        }
    }

    /// The lock comes before the snapshot, to which a table that is rewritten meanwhile would look empty.
    async fn begin(&self, connection: &Connection, followed: &Followed) -> Result<Moment> {
        let table = followed.table();
        let lock = if followed.family.is_readable {
            format!("lock table {} in access share mode", table.sql)
        } else {
            String::new()
        };
        connection
            .batch_execute(&format!("begin isolation level repeatable read read only; {lock}"))
            .await
            .trying(COPYING)?;
        let query = format!(
            "select array(select xmin::text::bigint from pg_attribute where attrelid = to_regclass($2) and attrelid = $1 \
                 and attnum > 0 and not attisdropped order by attnum), \
             (select sum(reltuples)::bigint from pg_class where oid in ({FAMILY}) and relkind = 'r' and reltuples >= 0)"
        );
        let (moment, found) = futures::join!(Moment::now(connection), async {
            connection.query_one(&query, &[&table.oid, &table.sql]).await
        });
        let found = found.trying(COPYING)?;
        if !found.get::<_, Vec<i64>>(0).into_iter().eq(table.columns.iter().map(|column| column.altered_in)) {
            return Err(Error::unavailable(format_args!("the table `{}` was altered before its copy", table.name)));
        }
        let estimate = found.get::<_, Option<i64>>(1).map(i64::cast_unsigned);
        followed.report(&self.cx, |table| (table.phase, table.estimated_rows) = (TablePhase::Copying, estimate));
        if followed.is_looked_up {
            let key = followed.selection.names(&table.key);
            let query = format!("select from {} group by {key} having count(*) > 1 limit 1", table.sql);
            if !connection.query(&query, &[]).await.trying(COPYING)?.is_empty() {
                return Err(Error::fatal(format_args!(
                    "rows of `{0}` and of the tables that inherit from it share a key. Give them all `replica identity \
                     full` and run with `--reset {1}`, to follow `{0}` as a table with no key",
                    table.name, self.cx.operator
                )));
            }
        }
        moment
    }
}
