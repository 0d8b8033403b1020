//! A look at a stretch of the binlog, ahead of where its rows are being read.

use std::collections::BTreeSet;

use tailrace_core::Result;
use tailrace_core::database::TableName;

use super::{Binlog, Effects, Item, Log, Position};

#[derive(Default)]
pub(crate) struct Scanned {
    pub statements: Vec<(Position, Effects)>,
    written: BTreeSet<TableName>,
    /// The rows of an XA transaction come before its commit.
    has_xa_commit: bool,
}

impl Scanned {
    pub fn may_have_changed(&self, table: &TableName) -> bool {
        let is_named = self.statements.iter().any(|(_, effects)| effects.on(table).next().is_some());
        self.has_xa_commit || self.written.contains(table) || is_named
    }
}

/// What happened from one position up to another that the log has reached.
pub(crate) async fn scan(binlog: &Binlog, from: Position, to: Position, operator: &str) -> Result<Scanned> {
    let mut scanned = Scanned::default();
    if from >= to {
        return Ok(scanned);
    }
    let mut log = Log::open(binlog, from, None, operator).await?;
    while log.at < to {
        match log.next().await? {
            Item::Table(_, name, _) => drop(scanned.written.insert(name)),
            Item::Statement(effects) => scanned.statements.push((log.at, effects)),
            Item::XaEnded { is_committed: true, .. } => scanned.has_xa_commit = true,
            _ => {}
        }
    }
    Ok(scanned)
}
