//! A table's metadata file: its schemas, its partition specs and its snapshots.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tailrace_core::{Error, Result};

use super::partition::{NO_PARTITION_ID, PartitionField, PartitionSpec};
use super::schema::{Field, Schema, Type};

/// The branch that readers see.
pub const MAIN: &str = "main";

pub type Properties = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct TableMetadata {
    pub format_version: u8,
    pub table_uuid: String,
    pub location: String,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    pub current_schema_id: i32,
    pub schemas: Vec<Schema>,
    pub default_spec_id: i32,
    pub partition_specs: Vec<PartitionSpec>,
    pub last_partition_id: i32,
    pub properties: Properties,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_snapshot_id: Option<i64>,
    pub refs: BTreeMap<String, Reference>,
    pub snapshots: Vec<Arc<Snapshot>>,
    pub snapshot_log: Vec<SnapshotLogEntry>,
    pub metadata_log: Vec<MetadataLogEntry>,
    /// Such as sort orders and statistics, which are kept as they are.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    pub snapshot_id: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    #[serde(default)]
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    /// It is empty where format 1 lists `manifests` in its place.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub manifest_list: String,
    #[serde(default, skip_serializing_if = "Properties::is_empty")]
    pub summary: Properties,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_id: Option<i32>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A branch or a tag.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Reference {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub kind: String,
    /// Its rules of retention.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SnapshotLogEntry {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MetadataLogEntry {
    pub metadata_file: String,
    pub timestamp_ms: i64,
}

/// What a table is created with.
#[derive(Clone, Debug)]
pub struct NewTable {
    pub schema: Schema,
    pub spec: PartitionSpec,
    pub properties: Properties,
}

pub fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

impl Snapshot {
    /// `append`, `replace`, `overwrite` or `delete`. Format 1 may not say.
    pub fn operation(&self) -> &str {
        self.summary.get("operation").map_or("", String::as_str)
    }
}

impl TableMetadata {
    /// An empty table of format 2.
    pub fn new(location: &str, NewTable { schema, spec, properties }: NewTable) -> Self {
        let orders = [("default-sort-order-id", json!(0)), ("sort-orders", json!([{"order-id": 0, "fields": []}]))];
        Self {
            format_version: 2,
            table_uuid: uuid::Uuid::new_v4().to_string(),
            location: location.to_owned(),
            last_updated_ms: now_ms(),
            last_column_id: schema.highest_id(),
            current_schema_id: schema.schema_id,
            schemas: vec![schema],
            default_spec_id: spec.spec_id,
            last_partition_id: spec.fields.iter().map(|field| field.field_id).fold(NO_PARTITION_ID, i32::max),
            partition_specs: vec![spec],
            properties,
            other: orders.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            ..Self::default()
        }
    }

    /// Reads metadata of any format, and checks that it has its current schema, spec and snapshot.
    pub fn parse(json: &[u8]) -> Result<Self> {
        let damaged = |why: &dyn std::fmt::Display| Error::fatal(format_args!("this is no Iceberg metadata: {why}"));
        let mut table: Self = serde_json::from_slice(json).map_err(|error| damaged(&error))?;
        match table.format_version {
            0 => return Err(damaged(&"it has no `format-version`")),
            1 => table.fill_in_format_1().map_err(|error| damaged(&error))?,
            2 | 3 => {}
            newer => {
                return Err(Error::fatal(format_args!(
                    "the table has format version {newer}, and 3 is the newest that can be read"
                )));
            }
        }
        let main = table.refs.get(MAIN).map(|main| main.snapshot_id);
        table.current_snapshot_id = main.or(table.current_snapshot_id).filter(|id| *id != -1);
        if table.schema_with(table.current_schema_id).is_none() {
            return Err(damaged(&"its current schema is missing"));
        } else if table.spec_with(table.default_spec_id).is_err() {
            return Err(damaged(&"its partition spec is missing"));
        } else if table.current_snapshot_id.is_some() && table.current_snapshot().is_none() {
            return Err(damaged(&"its current snapshot is missing"));
        }
        Ok(table)
    }

    /// Format 1 may have one schema and one spec in place of the lists.
    fn fill_in_format_1(&mut self) -> serde_json::Result<()> {
        if let Some(schema) = self.other.get("schema").filter(|_| self.schemas.is_empty()) {
            self.schemas.push(Schema::deserialize(schema)?);
            self.current_schema_id = self.schemas[0].schema_id;
        }
        if let Some(fields) = self.other.get("partition-spec").filter(|_| self.partition_specs.is_empty()) {
            let fields = Vec::<PartitionField>::deserialize(fields)?;
            self.partition_specs.push(PartitionSpec { spec_id: self.default_spec_id, fields });
        }
        for spec in &mut self.partition_specs {
            let fields = spec.fields.iter_mut().zip(NO_PARTITION_ID + 1..);
            fields.filter(|(field, _)| field.field_id == 0).for_each(|(field, id)| field.field_id = id);
        }
        Ok(())
    }

    /// The current schema.
    pub fn schema(&self) -> &Schema {
        self.schema_with(self.current_schema_id).expect("`parse` and `apply` see to it")
    }

    pub fn schema_with(&self, id: i32) -> Option<&Schema> {
        self.schemas.iter().find(|schema| schema.schema_id == id)
    }

    /// A field as the current schema has it, or else as the last one that had it.
    pub fn field(&self, id: i32) -> Option<&Field> {
        self.schema().field(id).or_else(|| self.schemas.iter().rev().find_map(|schema| schema.field(id)))
    }

    /// The spec that new files get.
    pub fn spec(&self) -> &PartitionSpec {
        self.spec_with(self.default_spec_id).expect("`parse` and `apply` see to it")
    }

    pub fn spec_with(&self, id: i32) -> Result<&PartitionSpec> {
        let found = self.partition_specs.iter().find(|spec| spec.spec_id == id);
        found.ok_or_else(|| Error::fatal(format_args!("the table has no partition spec {id}")))
    }

    /// The type of a partition field's values, unless its transform or its column is unknown.
    pub fn partition_type(&self, field: &PartitionField) -> Option<Type> {
        field.transform.result_type(&self.field(field.source_id)?.kind)
    }

    pub fn current_snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.snapshot(self.current_snapshot_id?)
    }

    pub fn snapshot(&self, id: i64) -> Option<&Arc<Snapshot>> {
        self.snapshots.iter().rev().find(|snapshot| snapshot.snapshot_id == id)
    }

    /// A snapshot and those before it, the newest first, as far as they have not expired.
    pub fn ancestors(&self, id: Option<i64>) -> impl Iterator<Item = &Arc<Snapshot>> {
        let by_id = HashMap::<_, _>::from_iter(self.snapshots.iter().map(|snapshot| (snapshot.snapshot_id, snapshot)));
        let first = id.and_then(|id| by_id.get(&id).copied());
        let parent = move |snapshot: &&Arc<Snapshot>| by_id.get(&snapshot.parent_snapshot_id?).copied();
        std::iter::successors(first, parent).take(self.snapshots.len())
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }
}
