//! The copy for an append-only log goes on in a later snapshot if it was cut off.
//!
//! That snapshot already has the earlier changes to the rows beyond the key at which it took over. Leaving those out
//! gives each row as it was at one moment, and then every change to it.

use mysql_async::Conn;
use serde::{Deserialize, Serialize};
use tailrace_core::Result;

use crate::binlog::Position;
use crate::cell::Cell;
use crate::fault::Explain;
use crate::name::list;
use crate::server::texts;
use crate::shape::Shape;
use crate::source::output::Op;
use crate::source::pages::key_constants;

/// The rows beyond the key `after` were read as they were at this position, or later.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SnapshotBoundary {
    pub after: Vec<String>,
    pub at: Position,
}

impl SnapshotBoundary {
    /// Leaves out the changes to rows beyond it. Only the server knows the order of keys, so it is asked.
    pub async fn sift(&self, connection: &mut Conn, shape: &Shape, changes: &mut Vec<(Op, &[Cell<'_>])>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let question =
            |row: &[Cell<'_>]| format!("row(({}) > ({}))", list(key_constants(shape, row)), list(&self.after));
        let query = format!("values {}", list(changes.iter().map(|(_, row)| question(row))));
        let mut answers = texts(connection, &query).await.trying("compare keys")?.into_iter();
        changes.retain(|_| answers.next().is_none_or(|answer| answer[0] != "1"));
        Ok(())
    }
}
