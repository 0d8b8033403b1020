//! A moment at which the database was read, and which transactions of the log that saw.

use serde::{Deserialize, Serialize};
use tailrace_core::Result;
use tokio_postgres::Client;
use tokio_postgres::types::PgLsn;

use super::session::broken;
use crate::fault::Explain;

/// The place is taken after the snapshot, so all that the snapshot sees was committed before it.
const NOW: &str = "select txid_current_snapshot()::text, \
    case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_insert_lsn() end";
/// The server sends only what it has flushed, which a commit makes it do. `pgoutput` passes over the message.
const MARK: &str = "select case when pg_is_in_recovery() then pg_last_wal_replay_lsn() \
    else pg_logical_emit_message(true, 'tailrace', ''::text) end";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Moment {
    /// It saw no transaction that was committed at or after this place.
    pub lsn: u64,
    /// The first transaction that had not begun, and those that were running. With none, it saw all before `lsn`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    snapshot: Option<(u32, Vec<u32>)>,
}

impl Moment {
    /// That of the transaction that `client` is in.
    pub async fn now(client: &Client) -> Result<Self> {
        let row = client.query_one(NOW, &[]).await.trying("take a snapshot")?;
        Self::parse(row.get(0), row.get::<_, PgLsn>(1).into())
    }

    /// Reads `XMIN:XMAX:RUNNING,…`. The log has only the low 32 bits of an id.
    pub fn parse(snapshot: &str, lsn: u64) -> Result<Self> {
        let ids = snapshot
            .split([':', ','])
            .skip(1)
            .filter(|id| !id.is_empty())
            .map(|id| Some(id.parse::<u64>().ok()? as u32));
        let ids = ids.collect::<Option<Vec<_>>>().unwrap_or_default();
        let (next, running) = ids.split_first().ok_or_else(|| broken("a snapshot"))?;
        Ok(Self { lsn, snapshot: Some((*next, running.to_vec())) })
    }

    /// Whether a transaction that has committed had done so by then.
    pub fn sees(&self, xid: u32) -> bool {
        self.snapshot
            .as_ref()
            .is_none_or(|(next, running)| xid.wrapping_sub(*next).cast_signed() < 0 && !running.contains(&xid))
    }

    /// Whether it saw the transaction that was committed at `lsn`.
    pub fn has(&self, lsn: u64, xid: u32) -> bool {
        lsn < self.lsn && self.sees(xid)
    }
}

/// A place after all that has been committed, which the log is sure to reach without any further write.
pub(super) async fn mark(client: &Client) -> Result<u64> {
    Ok(client.query_one(MARK, &[]).await.trying("find the end of its log")?.get::<_, PgLsn>(0).into())
}
