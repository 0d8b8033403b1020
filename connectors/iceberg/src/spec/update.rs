//! The changes that one commit makes to a table's metadata, and what they need to be still true.
//!
//! A REST catalog is sent both. Any other catalog applies the changes here, and swaps the whole metadata.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::metadata::{MAIN, Properties, Reference, Snapshot, SnapshotLogEntry, TableMetadata, now_ms};
use super::partition::PartitionSpec;
use super::schema::Schema;

/// In place of an id, it means the schema or the spec that the same commit adds.
pub const LAST_ADDED: i32 = -1;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Update {
    AddSchema {
        schema: Schema,
        last_column_id: i32,
    },
    SetCurrentSchema {
        schema_id: i32,
    },
    AddSpec {
        spec: PartitionSpec,
    },
    SetDefaultSpec {
        spec_id: i32,
    },
    AddSnapshot {
        snapshot: Arc<Snapshot>,
    },
    SetSnapshotRef {
        ref_name: String,
        #[serde(flatten)]
        reference: Reference,
    },
    RemoveSnapshots {
        snapshot_ids: Vec<i64>,
    },
    SetProperties {
        updates: Properties,
    },
}

impl TableMetadata {
    /// The metadata after these updates, but for its `metadata_log`.
    pub fn apply(&self, updates: &[Update]) -> Self {
        let mut table = Self { last_updated_ms: now_ms().max(self.last_updated_ms), ..self.clone() };
        for update in updates.iter().cloned() {
            match update {
                Update::AddSchema { schema, last_column_id } => {
                    table.last_column_id = last_column_id;
                    table.schemas.push(schema);
                }
                Update::SetCurrentSchema { schema_id } => {
                    let last = table.schemas.last().filter(|_| schema_id == LAST_ADDED);
                    table.current_schema_id = last.map_or(schema_id, |schema| schema.schema_id);
                }
                Update::AddSpec { spec } => {
                    let ids = spec.fields.iter().map(|field| field.field_id);
                    table.last_partition_id = ids.fold(table.last_partition_id, i32::max);
                    table.partition_specs.push(spec);
                }
                Update::SetDefaultSpec { spec_id } => {
                    let last = table.partition_specs.last().filter(|_| spec_id == LAST_ADDED);
                    table.default_spec_id = last.map_or(spec_id, |spec| spec.spec_id);
                }
                Update::AddSnapshot { snapshot } => {
                    table.last_sequence_number = snapshot.sequence_number;
                    table.last_updated_ms = table.last_updated_ms.max(snapshot.timestamp_ms);
                    table.snapshots.push(snapshot);
                }
                Update::SetSnapshotRef { ref_name, reference } => {
                    if ref_name == MAIN {
                        let (snapshot_id, updated_ms) = (reference.snapshot_id, table.last_updated_ms);
                        let timestamp_ms = table.snapshot(snapshot_id).map_or(updated_ms, |it| it.timestamp_ms);
                        table.snapshot_log.push(SnapshotLogEntry { snapshot_id, timestamp_ms });
                        table.current_snapshot_id = Some(snapshot_id);
                    }
                    table.refs.insert(ref_name, reference);
                }
                Update::RemoveSnapshots { snapshot_ids } => table.remove_snapshots(&snapshot_ids.into_iter().collect()),
                Update::SetProperties { updates } => table.properties.extend(updates),
            }
        }
        table
    }

    fn remove_snapshots(&mut self, ids: &HashSet<i64>) {
        self.snapshots.retain(|snapshot| !ids.contains(&snapshot.snapshot_id));
        // A log with a gap would give the wrong snapshot for a time in that gap.
        let last = self.snapshot_log.iter().rposition(|entry| ids.contains(&entry.snapshot_id));
        self.snapshot_log.drain(..last.map_or(0, |last| last + 1));
        for list in ["statistics", "partition-statistics"] {
            if let Some(Value::Array(files)) = self.other.get_mut(list) {
                files.retain(|file| !file["snapshot-id"].as_i64().is_some_and(|id| ids.contains(&id)));
            }
        }
    }

    /// What a REST catalog must find unchanged, if it is to apply updates that were made for this metadata.
    pub fn requirements(&self, updates: &[Update]) -> Vec<Value> {
        let is_at =
            |name: &str, id: Option<i64>| json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id});
        let mut required = vec![
            json!({"type": "assert-table-uuid", "uuid": self.table_uuid}),
            json!({"type": "assert-current-schema-id", "current-schema-id": self.current_schema_id}),
            is_at(MAIN, self.current_snapshot_id),
        ];
        for update in updates {
            match update {
                Update::AddSchema { .. } => required
                    .push(json!({"type": "assert-last-assigned-field-id", "last-assigned-field-id": self.last_column_id})),
                Update::SetDefaultSpec { .. } => required.extend([
                    json!({"type": "assert-default-spec-id", "default-spec-id": self.default_spec_id}),
                    json!({"type": "assert-last-assigned-partition-id", "last-assigned-partition-id": self.last_partition_id}),
                ]),
                Update::RemoveSnapshots { .. } => {
                    let others = self.refs.iter().filter(|(name, _)| *name != MAIN);
                    required.extend(others.map(|(name, reference)| is_at(name, Some(reference.snapshot_id))));
                }
                _ => {}
            }
        }
        required
    }
}
