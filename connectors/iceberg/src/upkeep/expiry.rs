//! Takes the sink's old snapshots out of a table's metadata.

use std::collections::HashSet;
use std::sync::Arc;

use tailrace_core::Result;
use tokio::sync::Mutex;

use super::Policy;
use crate::commit::Committer;
use crate::commit::current::Current;
use crate::commit::snapshot::SINK;
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata, now_ms};
use crate::spec::update::Update;

/// The snapshots to expire now.
pub fn due(committer: &Committer, table: &TableMetadata, policy: Policy) -> Vec<Arc<Snapshot>> {
    let (label, now_ms) = (committer.label(), now_ms());
    let is_older =
        |snapshot: &Snapshot, age: std::time::Duration| snapshot.timestamp_ms < now_ms - age.as_millis() as i64;
    if table.property("gc.enabled").is_some_and(|value| value.eq_ignore_ascii_case("false")) {
        return Vec::new();
    }
    let mut held = HashSet::new();
    for (_, reference) in table.refs.iter().filter(|(name, _)| *name != MAIN) {
        let count = if reference.kind == "tag" { 1 } else { usize::MAX };
        held.extend(table.ancestors(Some(reference.snapshot_id)).take(count).map(|snapshot| snapshot.snapshot_id));
    }
    let least = table.property("history.expire.min-snapshots-to-keep").and_then(|count| count.parse().ok());
    let history = table.ancestors(table.current_snapshot_id).take(least.unwrap_or(1).max(1));
    held.extend(history.map(|snapshot| snapshot.snapshot_id));
    // A snapshot's age counts from when the next one took its place, since a query may have begun on it until then.
    let recent = table.snapshots.iter().filter(|snapshot| !is_older(snapshot, policy.retention));
    held.extend(recent.flat_map(|snapshot| [Some(snapshot.snapshot_id), snapshot.parent_snapshot_id]).flatten());

    let own = table.snapshots.iter().filter(|snapshot| snapshot.summary.get(SINK) == Some(&label));
    let expired = Vec::from_iter(own.filter(|snapshot| !held.contains(&snapshot.snapshot_id)).cloned());
    let is_overdue = expired.iter().any(|snapshot| is_older(snapshot, policy.retention + policy.expiry_interval()));
    if is_overdue { expired } else { Vec::new() }
}

/// Gives the snapshots that it expired. After a conflict that is none, and the next look at the table tries again.
pub async fn run(committer: &Committer, current: &Mutex<Current>, policy: Policy) -> Result<Vec<Arc<Snapshot>>> {
    let mut current = current.lock().await;
    let table = current.refresh(committer).await?;
    let expired = due(committer, &table.metadata, policy);
    if expired.is_empty() {
        return Ok(expired);
    }
    tracing::info!("{}: upkeep: expiring {} snapshots of {}", committer.cx.operator, expired.len(), table.address);
    let snapshot_ids = expired.iter().map(|snapshot| snapshot.snapshot_id).collect();
    let Some(table) = committer.catalog.commit(&table, &[Update::RemoveSnapshots { snapshot_ids }]).await? else {
        return Ok(Vec::new());
    };
    current.remember(committer, &table);
    Ok(expired)
}
