//! Finds or creates a table at the start of a run, and alters it to take the input.

use std::sync::Arc;

use tailrace_core::database::ColumnInfo;
use tailrace_core::{Error, PlanError, Result, Takes};

use super::conversion::Conversion;
use super::key::Key;
use super::plan::{Plan, TablePlan};
use super::publish::Marker;
use super::record::Record;
use super::table_writer::TableWriter;
use super::{columns, partitioning};
use crate::commit::current::check_format;
use crate::commit::{Committer, names};
use crate::spec::metadata::{NewTable, Properties, TableMetadata};
use crate::spec::partition::NO_PARTITION_ID;
use crate::spec::schema::{Field, Schema};
use crate::spec::update::{LAST_ADDED, Update};

/// Each commit writes a metadata file, and without these they would all stay.
const NEW_PROPERTIES: [(&str, &str); 3] = [
    ("write.metadata.delete-after-commit.enabled", "true"),
    ("write.metadata.previous-versions-max", "50"),
    ("write.parquet.compression-codec", "zstd"),
];

/// How the input's rows go into a table.
pub struct Fit {
    pub rows: Conversion,
    pub deletes: Conversion,
    pub key: Option<Key>,
}

/// The record of a table that the state does not know. The table is created if it is missing.
pub async fn adopt(committer: &Committer, plan: &Plan, planned: &TablePlan, number: u32) -> Result<Record> {
    let table = match committer.catalog.load(&planned.address).await? {
        Some(table) => table,
        None => committer.catalog.create(&planned.address, new_table(plan, planned)?).await?,
    };
    let rows = table.metadata.current_snapshot().map(|snapshot| snapshot.summary.get("total-data-files"));
    if planned.takes == Takes::ChangesByRow && rows.is_some_and(|count| count.is_none_or(|count| count != "0")) {
        return Err(Error::fatal(
            "the table has rows already, and its input has no key to replace them by. Empty it, or write to another",
        ));
    }
    Ok(Record {
        address: planned.address.clone(),
        number,
        uuid: table.metadata.table_uuid.clone(),
        epoch: Marker::of(committer, &table.metadata)?.map(|marker| marker.epoch),
        source_ids: Default::default(),
        last_snapshot: None,
        key: None,
        indexed: Default::default(),
        pending: Default::default(),
        buffer: None,
        deletes: None,
        sealed: None,
    })
}

fn new_table(plan: &Plan, planned: &TablePlan) -> Result<NewTable> {
    let (schema, terms) = (planned.new_schema.clone(), planned.partition_by.as_deref().unwrap_or_default());
    let ids = Vec::from_iter(schema.fields.iter().map(|field| field.id));
    let spec = partitioning::spec(terms, (&schema, &ids), &[], NO_PARTITION_ID)?;
    let defaults = NEW_PROPERTIES.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
    Ok(NewTable { schema, spec, properties: defaults.chain(plan.properties.clone()).collect() })
}

/// Commits what the table needs to take the input: its columns first, and then its partitions and properties.
pub async fn alter(committer: &Committer, writer: &mut TableWriter, plan: &Plan, planned: &TablePlan) -> Result<Fit> {
    let kept = writer.kept.clone();
    let (mut current, mut conflicts) = (kept.current.lock().await, 0);
    let mut is_schema_committed = false;
    loop {
        let table = writer.refresh(&mut current).await?;
        let (metadata, mut last_column_id) = (&table.metadata, table.metadata.last_column_id);
        let schema = columns::follow(metadata.schema(), &planned.input, &writer.record.source_ids, &mut last_column_id);
        let schema = schema.map_err(Error::fatal)?;
        let (fit, ids) = fit(&schema, planned).map_err(Error::fatal)?;
        let is_schema = schema != *metadata.schema() && !is_schema_committed;
        let updates = match is_schema {
            true => schema_updates(metadata, schema, last_column_id),
            false => other_updates(metadata, &ids, plan, planned)?,
        };
        if !updates.is_empty() {
            let Some(table) = committer.catalog.commit(&table, &updates).await? else {
                committer.yield_to_others(conflicts).await?;
                conflicts += 1;
                continue;
            };
            current.remember(committer, &table);
            is_schema_committed |= is_schema;
            if is_schema {
                continue;
            }
        }
        let (folder, prefix) = (names::data_folder(metadata), committer.names.prefix(metadata));
        table.storage.abort_uploads(&folder, &prefix).await?;
        let sources = planned.input.fields().iter().map(|column| ColumnInfo::of(column).id);
        let source_ids = sources.zip(ids).filter_map(|(source, id)| Some((source?, id))).collect();
        writer.is_changed |= writer.record.source_ids != source_ids;
        writer.record.source_ids = source_ids;
        return Ok(fit);
    }
}

/// It also gives the id of the field for each column of the input.
fn fit(schema: &Schema, planned: &TablePlan) -> Result<(Fit, Vec<i32>), PlanError> {
    let (input, all) = (&planned.input, Vec::from_iter(0..planned.input.fields().len()));
    let rows = Conversion::new(input, all.clone(), &schema.fields)?;
    let fields = input.fields().iter().map(|column| columns::position(&schema.fields, input.fields(), column.name()));
    let fields =
        Vec::from_iter(fields.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().map(|at| &schema.fields[at]));
    // The table keeps the values of a dropped column, and a delete no longer has them.
    let live = || all.into_iter().filter(|column| !ColumnInfo::of(input.field(*column)).is_dropped).collect();
    let key = planned.key.clone().or_else(|| (planned.takes == Takes::ChangesByRow).then(live));
    let key_fields = Vec::<Field>::from_iter(key.iter().flatten().map(|column| fields[*column].clone()));
    let deletes = Conversion::new(input, key.clone().unwrap_or_default(), &key_fields)?;
    let key = key.map(|_| Key::new(&key_fields, planned.key.is_some()));
    Ok((Fit { rows, deletes, key }, fields.iter().map(|field| field.id).collect()))
}

fn schema_updates(table: &TableMetadata, schema: Schema, last_column_id: i32) -> Vec<Update> {
    let schema_id = table.schemas.iter().map(|schema| schema.schema_id + 1).max().unwrap_or(0);
    let schema = Schema { schema_id, ..schema };
    vec![Update::AddSchema { schema, last_column_id }, Update::SetCurrentSchema { schema_id: LAST_ADDED }]
}

fn other_updates(table: &TableMetadata, ids: &[i32], plan: &Plan, planned: &TablePlan) -> Result<Vec<Update>> {
    let mut updates = Vec::new();
    if let Some(terms) = &planned.partition_by {
        let spec = partitioning::spec(terms, (table.schema(), ids), &table.partition_specs, table.last_partition_id)?;
        if table.spec_with(spec.spec_id).is_err() {
            updates.extend([Update::AddSpec { spec }, Update::SetDefaultSpec { spec_id: LAST_ADDED }]);
        } else if spec.spec_id != table.default_spec_id {
            updates.push(Update::SetDefaultSpec { spec_id: spec.spec_id });
        }
    }
    let changed = plan.properties.clone().into_iter().filter(|(name, value)| table.property(name) != Some(value));
    let changed = Properties::from_iter(changed);
    updates.extend((!changed.is_empty()).then_some(Update::SetProperties { updates: changed }));
    Ok(updates)
}

/// For `check --connect`: whether each table that exists could take its input.
pub async fn probe(plan: Arc<Plan>) -> Result<()> {
    for planned in &plan.tables {
        let Some(table) = plan.catalog.inspect(&planned.address).await? else { continue };
        let (metadata, mut last_column_id) = (&table.metadata, table.metadata.last_column_id);
        let schema = columns::follow(metadata.schema(), &planned.input, &Default::default(), &mut last_column_id);
        let fits = schema.and_then(|schema| fit(&schema, planned)).map_err(Error::fatal);
        check_format(metadata).and(fits).map_err(|error| error.context(&planned.address))?;
    }
    Ok(())
}
