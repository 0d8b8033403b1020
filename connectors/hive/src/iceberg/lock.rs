//! The metastore's exclusive lock of a table.
//!
//! The metastore frees a dead client's lock only after minutes, and only if it runs that housekeeping. So a holder
//! here sends heartbeats often, and whoever waits frees a lock of ours that has had none for a few seconds. Another
//! engine's lock is never freed.

use std::convert::Infallible;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tailrace_core::{Error, Result};
use tokio::time::{Instant, sleep};

use crate::catalog::TableName;
use crate::metastore::{ANSWERING, Metastore, named};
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

pub(super) struct Lock(i64);

impl Lock {
    /// Waits for the lock, and is unavailable if that takes long.
    pub async fn acquire(metastore: &mut Metastore, name: &TableName) -> Result<Self> {
        let table = Struct::new().with(1, EXCLUSIVE).with(2, OF_A_TABLE).with(3, &*name.database).with(4, &*name.table);
        let (user, host) = (std::env::var("USER").unwrap_or_else(|_| AGENT.to_owned()), gethostname::gethostname());
        let request = Struct::new().with(1, Value::structs([table])).with(3, &*user).with(4, &*host.to_string_lossy());
        let reply = metastore.call("lock", Struct::new().with(1, request.with(5, AGENT)), ANSWERING).await?;
        let reply = reply.map_err(|thrown| thrown.into_error("lock", name))?;
        let id = reply.fields(0).long(1).ok_or_else(|| Error::fatal("the metastore gave a lock with no id"))?;
        let (lock, mut is_held) = (Self(id), reply.fields(0).is(2, ACQUIRED));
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

    /// This also counts as a heartbeat.
    pub async fn is_held(&self, metastore: &mut Metastore) -> Result<bool> {
        Ok(metastore.call("check_lock", self.request(), ANSWERING).await?.is_ok_and(|it| it.fields(0).is(2, ACQUIRED)))
    }

    /// Sends heartbeats, on a connection of its own, for as long as it is awaited.
    pub async fn keep(&self, addresses: &[String]) -> Infallible {
        loop {
            sleep(HEARTBEAT).await;
            let Ok(mut metastore) = Metastore::connect(addresses).await else { continue };
            while self.is_held(&mut metastore).await.is_ok() {
                sleep(HEARTBEAT).await;
            }
        }
    }

    /// It is no error if the lock is gone.
    pub async fn release(&self, metastore: &mut Metastore) -> Result<()> {
        metastore.call("unlock", self.request(), ANSWERING).await.map(drop)
    }

    /// Gives who holds the table, in words.
    async fn free_abandoned(&self, metastore: &mut Metastore, name: &TableName) -> Result<String> {
        let reply = show(metastore, name).await?;
        let locks = Vec::from_iter(reply.fields(0).list(1).iter().map(Value::fields));
        // Our own heartbeat tells the time by the metastore's clock.
        let own = locks.iter().find(|lock| lock.long(shown::ID) == Some(self.0));
        let now_ms = own.and_then(|own| own.long(shown::HEARTBEAT_MS));
        for lock in
            locks.iter().filter(|lock| lock.text(shown::AGENT) == AGENT && lock.text(shown::TABLE) == name.table)
        {
            if let (Some(id), Some(last_ms), Some(now_ms)) =
                (lock.long(shown::ID), lock.long(shown::HEARTBEAT_MS), now_ms)
                && now_ms.saturating_sub(last_ms) > ABANDONED_MS
            {
                Self(id).release(metastore).await?;
            }
        }
        Ok(locks.iter().find(|lock| lock.is(shown::STATE, ACQUIRED)).map_or("another client".to_owned(), |lock| {
            let id = lock.long(shown::ID).unwrap_or_default();
            format!("{} on {} (lock {id})", lock.text(shown::USER), lock.text(shown::HOST))
        }))
    }

    fn request(&self) -> Struct {
        Struct::new().with(1, Struct::new().with(1, self.0))
    }
}

/// Whether a metastore can lock at all. One that made its own database has no tables for that.
#[derive(Default)]
pub(super) struct Support {
    has_worked: AtomicBool,
    is_doubted: AtomicBool,
}

impl Support {
    /// The metastore does not say why a call failed. So it counts as having no locks only if they have never worked,
    /// and keep failing while its tables can be read. No other engine can lock then either.
    pub async fn check(&self, metastore: &mut Metastore, name: &TableName) -> Result<bool> {
        for attempt in 0..if self.is_doubted.load(Relaxed) { 1 } else { ATTEMPTS } {
            if attempt > 0 {
                sleep(HEARTBEAT).await;
            }
            if self.has_worked.load(Relaxed) || show(metastore, name).await.is_ok() {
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
}

async fn show(metastore: &mut Metastore, name: &TableName) -> Result<Struct> {
    let reply = metastore.call("show_locks", Struct::new().with(1, named(name)), ANSWERING).await?;
    reply.map_err(|thrown| thrown.into_error("list the locks of", name))
}
