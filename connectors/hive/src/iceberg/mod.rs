//! A metastore as a catalog of Iceberg tables, in the way of Iceberg's own `HiveCatalog`.
//!
//! A table's parameter `metadata_location` names its current metadata file. Other engines guard its change either with
//! the metastore's lock, or by having the metastore compare the old value. A swap here does both.

mod entry;
mod lock;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tailrace_core::{Error, ErrorKind, PlanError, Result};
use tokio::sync::Semaphore;

use crate::catalog::{NO_STATISTICS, TableName};
use crate::metastore::{self, ANSWERING, Metastore, Thrown, named};
use crate::thrift::{Struct, Value};
pub use entry::Entry;
use entry::METADATA_LOCATION;
use lock::{Lock, Locks};

const MAX_CONNECTIONS: usize = 8;

// The fields of a database.
const NAME: i16 = 1;
const LOCATION: i16 = 3;
const PARAMETERS: i16 = 4;

/// Checks a table's name, and gives it as `database.name`.
pub fn table_name(text: &str) -> Result<String, PlanError> {
    TableName::parse(text).map(|name| format!("{}.{}", name.database, name.table))
}

/// The Iceberg tables of one metastore. They share a few connections.
pub struct IcebergTables {
    addresses: Vec<String>,
    idle: Mutex<Vec<Metastore>>,
    connections: Semaphore,
    locks: Locks,
    /// By the name of a table or a database.
    queues: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl IcebergTables {
    /// `uris` is written as `hive.metastore.uris` is. Nothing is tried yet.
    pub fn new(uris: &str) -> Result<Self, PlanError> {
        let (addresses, connections) = (metastore::addresses(uris)?, Semaphore::new(MAX_CONNECTIONS));
        Ok(Self { addresses, idle: Mutex::default(), connections, locks: Locks::default(), queues: Mutex::default() })
    }

    /// The table's current metadata file, or `None` if there is no such table.
    pub async fn metadata_location(&self, name: &str) -> Result<Option<String>> {
        let (name, mut lease) = (parse(name)?, self.lease().await?);
        let table = lease.metastore.table(&name).await;
        let table = lease.end(table)?;
        table.map(|table| entry::metadata_location(&name, &table).map(str::to_owned)).transpose()
    }

    /// The folder for a new table: in `warehouse`, or else in its database's. It creates a missing database.
    pub async fn folder(&self, name: &str, warehouse: Option<&str>) -> Result<String> {
        let name = parse(name)?;
        // Of two calls that create one database at once, the loser deletes its folder with all that is in it by then.
        let _alone = self.queue_for(&name.database).await;
        let mut lease = self.lease().await?;
        let wanted = warehouse.map(|warehouse| format!("{warehouse}/{}.db", name.database));
        let own = database_folder(&mut lease.metastore, &name, wanted.as_deref()).await;
        let own = lease.end(own)?;
        Ok(format!("{}/{}", wanted.unwrap_or(own).trim_end_matches('/'), name.table))
    }

    /// Gives `false` if the name is taken.
    pub async fn create(&self, name: &str, folder: &str, entry: &Entry) -> Result<bool> {
        let (name, mut lease) = (parse(name)?, self.lease().await?);
        let is_created = lease.metastore.create(&name, entry.new_table(&name, folder)).await;
        lease.end(is_created)
    }

    /// Replaces the table's entry if its metadata file is still `expected`, and otherwise gives `false`. After an error,
    /// it may have been replaced.
    pub async fn swap(&self, name: &str, expected: &str, entry: &Entry, is_locking: bool) -> Result<bool> {
        let _alone = self.queue_for(name).await;
        let (name, mut lease) = (parse(name)?, self.lease().await?);
        let metastore = &mut lease.metastore;
        let swapped = async {
            if !is_locking || !self.locks.work(metastore, &name).await? {
                return alter(metastore, &name, expected, entry, None).await;
            }
            let lock = self.locks.acquire(metastore, &name).await?;
            let altered = lock.keep(&self.addresses, alter(metastore, &name, expected, entry, Some(&lock))).await;
            // A call that got no answer may still take effect. The lock guards it, until it counts as abandoned.
            if !altered.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable) {
                lock.release(metastore).await?;
            }
            altered
        };
        let swapped = swapped.await;
        lease.end(swapped)
    }

    /// Waits for this process's other calls about `name`, which is quicker than to poll the metastore's lock.
    async fn queue_for(&self, name: &str) -> tokio::sync::OwnedMutexGuard<()> {
        let queue = self.queues.lock().unwrap_or_else(PoisonError::into_inner).entry(name.into()).or_default().clone();
        queue.lock_owned().await
    }

    async fn lease(&self) -> Result<Lease<'_>> {
        let _permit = self.connections.acquire().await.map_err(Error::fatal)?;
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let metastore = match idle {
            Some(metastore) => metastore,
            None => Metastore::connect(&self.addresses).await?,
        };
        Ok(Lease { idle: &self.idle, metastore, _permit })
    }
}

/// A connection that one task is using.
struct Lease<'a> {
    idle: &'a Mutex<Vec<Metastore>>,
    metastore: Metastore,
    _permit: tokio::sync::SemaphorePermit<'a>,
}

impl Lease<'_> {
    /// Whatever broke one connection has probably broken the idle ones too.
    fn end<T>(self, outcome: Result<T>) -> Result<T> {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if outcome.is_ok() {
            idle.push(self.metastore)
        } else {
            idle.clear()
        }
        outcome
    }
}

fn parse(name: &str) -> Result<TableName> {
    TableName::parse(name).map_err(Error::fatal)
}

async fn database_folder(metastore: &mut Metastore, name: &TableName, wanted: Option<&str>) -> Result<String> {
    if let Some(database) = metastore.database(name).await? {
        return Ok(database.text(LOCATION).to_owned());
    }
    let mut database = Struct::new().with(NAME, &*name.database).with(PARAMETERS, Value::properties(&[]));
    if let Some(folder) = wanted {
        database = database.with(LOCATION, folder);
    }
    let created = metastore.call("create_database", Struct::new().with(1, database), ANSWERING).await?;
    // Another client may have just created it, which the metastore tells in more than one way.
    match (metastore.database(name).await?, created) {
        (Some(database), _) => Ok(database.text(LOCATION).to_owned()),
        (None, Err(thrown)) => Err(thrown.into_error("create the database of", name)),
        (None, Ok(_)) => Err(Error::unavailable(format_args!("the new database of {name} has been dropped"))),
    }
}

async fn alter(
    metastore: &mut Metastore,
    name: &TableName,
    expected: &str,
    entry: &Entry,
    lock: Option<&Lock<'_>>,
) -> Result<bool> {
    let Some(table) = metastore.table(name).await? else { return Ok(false) };
    if entry::metadata_location(name, &table)? != expected {
        return Ok(false);
    }
    let condition =
        [NO_STATISTICS, ("expected_parameter_key", METADATA_LOCATION), ("expected_parameter_value", expected)];
    let mut has_columns = true;
    let outcome = loop {
        if let Some(lock) = lock
            && !lock.is_held(metastore).await?
        {
            return Ok(false);
        }
        let context = Struct::new().with(1, Value::properties(&condition));
        let arguments = named(name).with(3, entry.altered(&table, has_columns).0).with(4, context);
        match metastore.call("alter_table_with_environment_context", arguments, ANSWERING).await? {
            // Hive's own rules forbid changes that Iceberg allows, such as a new field in a struct.
            Err(thrown) if has_columns && thrown.message.contains("types incompatible") => has_columns = false,
            outcome => break outcome,
        }
    };
    match (outcome, lock) {
        (Err(Thrown { message, .. }), _) if message.contains("The table has been modified") => {
            // The metastore repeats a call after a failure of its database, and may then have met its own first try.
            let now = metastore.table(name).await?;
            match now.and_then(|now| entry::successor(&now, expected).map(|next| next == entry.metadata_location)) {
                Some(is_ours) => Ok(is_ours),
                None => Err(Error::unavailable(format_args!("other writers overtook a commit to {name}"))),
            }
        }
        (Err(thrown), _) => Err(thrown.into_error("commit to", name)),
        (Ok(_), Some(lock)) if !lock.is_held(metastore).await? => {
            Err(Error::unavailable(format_args!("the metastore's lock of {name} was lost during a commit")))
        }
        (Ok(_), _) => Ok(true),
    }
}
