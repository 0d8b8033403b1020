//! Consistent snapshots whose position in the binlog is known.
//!
//! MySQL does not tell a snapshot's position, and the usual way to learn it is to stop all writes. Here the position is
//! read before and after the snapshot begins. For a table that did not change between the two, either is exact.

use std::time::{Duration, Instant};

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tailrace_core::database::TableName;
use tailrace_core::{Error, Result};
use tokio::time::{sleep, timeout};

use super::{Binlog, Position, scan};
use crate::fault::Explain;
use crate::name::{list, qualified};

const BEGINNING: &str = "begin a snapshot";
const TRIES_BEFORE_A_LOCK: usize = 8;
/// The longest that a lock may be asked for, since writers wait behind the request.
const LOCKING: Duration = Duration::from_millis(50);
const PAUSE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(60);

/// A snapshot has every transaction before `from`, and none from `to` on.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub from: Position,
    pub to: Position,
}

/// Begins a snapshot. `rollback to savepoint unlocked` then releases the metadata locks of its queries.
pub(crate) async fn begin(connection: &mut Conn) -> Result<Window> {
    let from = Position::settled(connection).await?;
    begin_after(connection, from).await
}

async fn begin_after(connection: &mut Conn, from: Position) -> Result<Window> {
    connection.query_drop("start transaction with consistent snapshot, read only").await.trying(BEGINNING)?;
    let to = Position::latest(connection).await?;
    connection.query_drop("savepoint unlocked").await.trying(BEGINNING)?;
    Ok(Window { from, to })
}

/// Begins a snapshot in whose window none of `tables` changed. If they never rest, it locks them for a moment.
pub(crate) async fn begin_quiet(
    binlog: &Binlog,
    connection: &mut Conn,
    tables: &[TableName],
    operator: &str,
) -> Result<Window> {
    let started = Instant::now();
    loop {
        for _ in 0..TRIES_BEFORE_A_LOCK {
            let window = begin(connection).await?;
            let scanned = scan(binlog, window.from, window.to, operator).await?;
            if !tables.iter().any(|table| scanned.may_have_changed(table)) {
                return Ok(window);
            }
            connection.query_drop("rollback").await.trying(BEGINNING)?;
        }
        match begin_locked(binlog, connection, tables).await? {
            Ok(window) => return Ok(window),
            Err(why) if started.elapsed() > PATIENCE => {
                let tables = list(tables.iter().map(|table| format!("`{table}`")));
                return Err(Error::unavailable(format_args!(
                    "cannot {BEGINNING} of {tables}: the writes never pause, and `lock tables` fails: {why}"
                )));
            }
            Err(_) => sleep(PAUSE).await,
        }
    }
}

/// The inner error says why there was no lock.
async fn begin_locked(binlog: &Binlog, connection: &mut Conn, tables: &[TableName]) -> Result<Result<Window, Error>> {
    let mut locker = binlog.server.connect().await?;
    let (id, tables) = (locker.id(), list(tables.iter().map(|table| qualified(table) + " read")));
    let locking = async {
        locker.query_drop(format!("lock tables {tables}")).await.map_err(|error| crate::fault::explain(&error))?;
        Position::settled(&mut locker).await
    };
    let window = match timeout(LOCKING, locking).await {
        Ok(Ok(from)) => Ok(begin_after(connection, from).await?),
        Ok(Err(error)) => Err(error),
        Err(_) => Err(Error::unavailable("a transaction that has written is still open")),
    };
    connection.query_drop(format!("kill {id}")).await.trying("release a lock")?;
    Ok(window)
}
