//! The metastore's exclusive lock of a table.
//!
//! The metastore frees a dead client's lock only after minutes, and only if it runs that housekeeping. So a holder
//! here sends heartbeats often, and whoever waits frees a lock of ours that has had none for a few seconds. Another
//! engine's lock is never freed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use tailrace_core::{Error, Result};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, timeout};

use crate::catalog::TableName;
use crate::metastore::{ANSWERING, Metastore, Thrown, named};
use crate::thrift::{Struct, Value};

const AGENT: &str = "tailrace";
const HEARTBEAT: Duration = Duration::from_secs(1);
const ABANDONED_MS: i64 = 8000;
const WAITING: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const ATTEMPTS: usize = 3;

const EXCLUSIVE: i32 = 3;
const OF_A_TABLE: i32 = 2;
const ACQUIRED: i32 = 1;

/// The fields of a lock that `show_locks` lists.
mod shown {
    pub const ID: i16 = 1;
    pub const TABLE: i16 = 3;
    pub const STATE: i16 = 5;
    pub const HEARTBEAT_MS: i16 = 8;
    pub const USER: i16 = 10;
    pub const HOST: i16 = 11;
    pub const AGENT: i16 = 13;
}

/// One metastore's locks.
#[derive(Default)]
pub(super) struct Locks {
    /// Hive 4.0 on Derby deadlocks if two calls about locks overlap, and any metastore takes most of them in turns.
    calling: Mutex<()>,
    has_worked: AtomicBool,
    is_doubted: AtomicBool,
}

pub(super) struct Lock<'a> {
    locks: &'a Locks,
    id: i64,
}

impl Locks {
    /// Whether the metastore can lock at all. One that made its own database has no tables for that.
    ///
    /// It does not say why a call failed. So it counts as having no locks only if they have never worked, and keep
    /// failing while its tables can be read. No other engine can lock then either.
    pub async fn work(&self, metastore: &mut Metastore, name: &TableName) -> Result<bool> {
        for attempt in 0..if self.is_doubted.load(Relaxed) { 1 } else { ATTEMPTS } {
            if attempt > 0 {
                sleep(HEARTBEAT).await;
            }
            if self.has_worked.load(Relaxed) || self.show(metastore, name).await.is_ok() {
                self.has_worked.store(true, Relaxed);
                return Ok(true);
            }
            metastore.table(name).await?;
        }
        let fault = "the metastore's locks do not work, as when its database was not set up with Hive's `schematool`";
        if !metastore.is_hive_4().await? {
            return Err(Error::unavailable(format_args!("cannot commit to {name}: {fault}")));
        } else if !self.is_doubted.swap(true, Relaxed) {
            tracing::warn!("{fault}. Commits rely on its comparing `metadata_location` instead");
        }
        Ok(false)
    }

    /// Waits for the table's lock, and is unavailable if that takes long.
    pub async fn acquire(&self, metastore: &mut Metastore, name: &TableName) -> Result<Lock<'_>> {
        let table = Struct::new().with(1, EXCLUSIVE).with(2, OF_A_TABLE).with(3, &*name.database).with(4, &*name.table);
        let (user, host) = (std::env::var("USER").unwrap_or_else(|_| AGENT.to_owned()), gethostname::gethostname());
        let request = Struct::new().with(1, Value::structs([table])).with(3, &*user).with(4, &*host.to_string_lossy());
        let reply = self.call(metastore, "lock", request.with(5, AGENT)).await?;
        let reply = reply.map_err(|thrown| thrown.into_error("lock", name))?;
        let id = reply.fields(0).long(1).ok_or_else(|| Error::fatal("the metastore gave a lock with no id"))?;
        let (lock, mut is_held) = (Lock { locks: self, id }, reply.fields(0).is(2, ACQUIRED));
        let (start, mut pause) = (Instant::now(), Duration::from_millis(10));
        while !is_held {
            let holder = lock.free_abandoned(metastore, name).await?;
            if start.elapsed() > WAITING {
                lock.release(metastore).await?;
                return Err(Error::unavailable(format_args!("in the metastore, {name} is locked by {holder}")));
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            is_held = lock.is_held(metastore).await?;
        }
        Ok(lock)
    }

    async fn show(&self, metastore: &mut Metastore, name: &TableName) -> Result<Struct> {
        let reply = self.call(metastore, "show_locks", named(name)).await?;
        reply.map_err(|thrown| thrown.into_error("list the locks of", name))
    }

    async fn call(&self, metastore: &mut Metastore, method: &str, request: Struct) -> Result<Result<Struct, Thrown>> {
        let _alone = self.calling.lock().await;
        metastore.call(method, Struct::new().with(1, request), ANSWERING).await
    }
}

impl Lock<'_> {
    /// This also counts as a heartbeat.
    pub async fn is_held(&self, metastore: &mut Metastore) -> Result<bool> {
        let reply = self.locks.call(metastore, "check_lock", Struct::new().with(1, self.id)).await?;
        Ok(reply.is_ok_and(|reply| reply.fields(0).is(2, ACQUIRED)))
    }

    /// Sends heartbeats, on a connection of its own, while `work` lasts. None is cut short.
    pub async fn keep<T>(&self, addresses: &[String], work: impl Future<Output = T>) -> T {
        let done = Notify::new();
        let beating = async {
            while timeout(HEARTBEAT, done.notified()).await.is_err() {
                if let Ok(mut metastore) = Metastore::connect(addresses).await {
                    drop(self.is_held(&mut metastore).await);
                }
            }
        };
        tokio::join!(work.inspect(|_| done.notify_one()), beating).0
    }

    /// It is no error if the lock is gone.
    pub async fn release(&self, metastore: &mut Metastore) -> Result<()> {
        self.locks.call(metastore, "unlock", Struct::new().with(1, self.id)).await.map(drop)
    }

    /// Gives who holds the table, in words.
    async fn free_abandoned(&self, metastore: &mut Metastore, name: &TableName) -> Result<String> {
        let reply = self.locks.show(metastore, name).await?;
        let listed = Vec::from_iter(reply.fields(0).list(1).iter().map(Value::fields));
        // Our own heartbeat tells the time by the metastore's clock.
        let own = listed.iter().find(|lock| lock.long(shown::ID) == Some(self.id));
        let now_ms = own.and_then(|own| own.long(shown::HEARTBEAT_MS)).unwrap_or(i64::MIN);
        for lock in &listed {
            let is_ours = lock.text(shown::AGENT) == AGENT && lock.text(shown::TABLE) == name.table;
            let is_silent =
                lock.long(shown::HEARTBEAT_MS).is_some_and(|last| now_ms.saturating_sub(last) > ABANDONED_MS);
            if let Some(id) = lock.long(shown::ID).filter(|_| is_ours && is_silent) {
                Lock { id, ..*self }.release(metastore).await?;
            }
        }
        Ok(listed.iter().find(|lock| lock.is(shown::STATE, ACQUIRED)).map_or("another client".to_owned(), |lock| {
            let id = lock.long(shown::ID).unwrap_or_default();
            format!("{} on {} (lock {id})", lock.text(shown::USER), lock.text(shown::HOST))
        }))
    }
}
