//! What a source tells of the database that it follows.

use std::collections::{BTreeMap, HashSet};

use tailrace_core::{TablePhase, TableProgress, database};
use tailrace_engine::Node;

/// The progress of each table, without those that the source had earlier in the run and has no longer.
pub(super) fn tables(node: &Node) -> BTreeMap<String, TableProgress> {
    let planned = HashSet::<String>::from_iter(node.tables.iter().map(|table| table.name.to_string()));
    let mut tables = node.metrics.all_tables();
    tables.retain(|name, it| planned.is_empty() || planned.contains(name) || it.phase == TablePhase::Skipped);
    tables
}

/// The bytes of log that the server keeps for it.
pub(super) fn retained_log_bytes(node: &Node) -> Option<u64> {
    node.source().and_then(|_| node.metrics.all_named().remove(database::RETAINED_LOG_BYTES))
}
