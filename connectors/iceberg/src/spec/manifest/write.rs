//! Encodes the manifests and manifest lists of format 2.

use apache_avro::types::Value;
use bytes::Bytes;
use serde_json::json;
use tailrace_core::{Error, Result};

use super::avro::{container, optional, record};
use super::{Content, Counts, DataFile, Entry, FieldSummary, Manifest, Status, layout};
use crate::spec::metadata::{Snapshot, TableMetadata};
use crate::spec::partition::PartitionField;
use crate::spec::schema::Type;
use crate::spec::transform::Transform;
use crate::spec::value::{Literal, decimal_bytes};

/// The manifest list of format 2 for `snapshot`.
pub fn encode_list(snapshot: &Snapshot, manifests: &[Manifest]) -> Result<Bytes> {
    let properties = vec![
        ("snapshot-id", snapshot.snapshot_id.to_string()),
        ("parent-snapshot-id", json!(snapshot.parent_snapshot_id).to_string()),
        ("sequence-number", snapshot.sequence_number.to_string()),
        ("format-version", "2".to_owned()),
    ];
    container(&layout::manifest_list(), properties, manifests.iter().map(list_line).collect::<Result<Vec<_>>>()?)
}

fn list_line(manifest: &Manifest) -> Result<Value> {
    let counts = manifest.counts.ok_or_else(|| {
        let path = &manifest.path;
        Error::fatal(format_args!(
            "the manifest `{path}` has no counts of its rows: run `rewrite_manifests` on the table"
        ))
    })?;
    let summary = |summary: &FieldSummary| {
        record([
            ("contains_null", summary.contains_null.into()),
            ("contains_nan", optional(summary.contains_nan)),
            ("lower_bound", optional(summary.lower_bound.clone())),
            ("upper_bound", optional(summary.upper_bound.clone())),
        ])
    };
    let summaries = manifest.partitions.as_ref().map(|summaries| Value::Array(summaries.iter().map(summary).collect()));
    Ok(record([
        ("manifest_path", manifest.path.as_str().into()),
        ("manifest_length", manifest.length_bytes.into()),
        ("partition_spec_id", manifest.spec_id.into()),
        ("content", i32::from(manifest.is_deletes).into()),
        ("sequence_number", manifest.sequence_number.into()),
        ("min_sequence_number", manifest.min_sequence_number.into()),
        ("added_snapshot_id", manifest.added_snapshot_id.into()),
        ("added_files_count", counts.added_files.into()),
        ("existing_files_count", counts.existing_files.into()),
        ("deleted_files_count", counts.deleted_files.into()),
        ("added_rows_count", counts.added_rows.into()),
        ("existing_rows_count", counts.existing_rows.into()),
        ("deleted_rows_count", counts.deleted_rows.into()),
        ("partitions", optional(summaries)),
        ("key_metadata", optional(manifest.key_metadata.clone())),
    ]))
}

/// A manifest of format 2 that `snapshot` adds at `path`, and its line with counts and partition summaries. There is at
/// least one entry, all have one spec, and they are all data files or all delete files.
pub fn encode(path: &str, entries: &[Entry], snapshot: &Snapshot, table: &TableMetadata) -> Result<(Manifest, Bytes)> {
    let first = &entries.first().ok_or_else(|| Error::fatal("a manifest needs a file"))?.file;
    let (spec, is_deletes) = (table.spec_with(first.spec_id)?, first.content != Content::Data);
    let fields = spec.fields.iter().map(|field| Ok((field, partition_type(field, table)?)));
    let fields = fields.collect::<Result<Vec<_>>>()?;
    let fits = |file: &DataFile| {
        (file.spec_id, file.content != Content::Data, file.partition.len()) == (spec.spec_id, is_deletes, fields.len())
    };
    if let Some(Entry { file, .. }) = entries.iter().find(|entry| !fits(&entry.file)) {
        return Err(Error::fatal(format_args!("`{}` cannot be in one manifest with `{}`", file.path, first.path)));
    }
    // Readers bind the spec to this schema, so it must still have the spec's columns.
    let mut schemas = std::iter::once(table.schema()).chain(table.schemas.iter().rev());
    let schema = schemas.find(|schema| spec.fields.iter().all(|field| schema.field(field.source_id).is_some()));
    let schema = schema.unwrap_or(table.schema());
    let properties = vec![
        ("schema", json!(schema).to_string()),
        ("schema-id", schema.schema_id.to_string()),
        ("partition-spec", json!(spec.fields).to_string()),
        ("partition-spec-id", spec.spec_id.to_string()),
        ("format-version", "2".to_owned()),
        ("content", if is_deletes { "deletes" } else { "data" }.to_owned()),
    ];
    let lines = entries.iter().map(|entry| manifest_line(entry, snapshot, &fields));
    let bytes = container(&layout::manifest(&fields), properties, lines)?;
    let live = entries.iter().filter(|entry| entry.status != Status::Deleted);
    let manifest = Manifest {
        path: path.to_owned(),
        length_bytes: bytes.len() as i64,
        spec_id: spec.spec_id,
        is_deletes,
        sequence_number: snapshot.sequence_number,
        min_sequence_number: live.map(|entry| entry.sequence_number).min().unwrap_or(snapshot.sequence_number),
        added_snapshot_id: snapshot.snapshot_id,
        counts: Some(counts(entries)),
        partitions: Some(fields.iter().enumerate().map(|(index, (_, kind))| summary(entries, index, kind)).collect()),
        key_metadata: None,
    };
    Ok((manifest, bytes))
}

fn partition_type(field: &PartitionField, table: &TableMetadata) -> Result<Type> {
    // A void field has only nulls, so any type serves if its column is gone.
    let kind = table.partition_type(field).or((field.transform == Transform::Void).then_some(Type::Int));
    kind.ok_or_else(|| Error::fatal(format_args!("the type of the partition field `{}` is unknown", field.name)))
}

fn counts(entries: &[Entry]) -> Counts {
    let mut counts = Counts::default();
    for entry in entries {
        let (files, rows) = match entry.status {
            Status::Added => (&mut counts.added_files, &mut counts.added_rows),
            Status::Existing => (&mut counts.existing_files, &mut counts.existing_rows),
            Status::Deleted => (&mut counts.deleted_files, &mut counts.deleted_rows),
        };
        (*files, *rows) = (*files + 1, rows.saturating_add(entry.file.record_count));
    }
    counts
}

fn summary(entries: &[Entry], index: usize, kind: &Type) -> FieldSummary {
    let values = || entries.iter().map(|entry| entry.file.partition[index].as_ref());
    let ordered = || values().flatten().filter(|value| !value.is_nan());
    FieldSummary {
        contains_null: values().any(|value| value.is_none()),
        contains_nan: Some(values().flatten().any(Literal::is_nan)),
        lower_bound: ordered().min_by(|one, other| one.compare(other)).map(|value| value.to_bytes(kind)),
        upper_bound: ordered().max_by(|one, other| one.compare(other)).map(|value| value.to_bytes(kind)),
    }
}

fn manifest_line(entry: &Entry, snapshot: &Snapshot, fields: &[(&PartitionField, Type)]) -> Value {
    let (status, is_added) = match entry.status {
        Status::Existing => (0, false),
        Status::Added => (1, true),
        Status::Deleted => (2, false),
    };
    let inherits = is_added && entry.sequence_number == snapshot.sequence_number;
    record([
        ("status", Value::Int(status)),
        ("snapshot_id", optional(Some(entry.snapshot_id))),
        ("sequence_number", optional((!inherits).then_some(entry.sequence_number))),
        ("file_sequence_number", optional(entry.file_sequence_number.filter(|_| !is_added))),
        ("data_file", data_file(&entry.file, fields)),
    ])
}

fn data_file(file: &DataFile, fields: &[(&PartitionField, Type)]) -> Value {
    fn list<T>(items: &[T], item: impl Fn(&T) -> Value) -> Value {
        optional((!items.is_empty()).then(|| Value::Array(items.iter().map(item).collect())))
    }
    fn by_id<T: Clone + Into<Value>>(pairs: &[(i32, T)]) -> Value {
        list(pairs, |(id, value)| record([("key", Value::Int(*id)), ("value", value.clone().into())]))
    }
    let content = match file.content {
        Content::Data => 0,
        Content::PositionDeletes => 1,
        Content::EqualityDeletes => 2,
    };
    let partition = fields.iter().zip(&file.partition).map(|((field, kind), value)| {
        (layout::avro_name(&field.name), optional(value.as_ref().map(|value| primitive(value, kind))))
    });
    record([
        ("content", Value::Int(content)),
        ("file_path", file.path.as_str().into()),
        ("file_format", file.format.as_str().into()),
        ("partition", Value::Record(partition.collect())),
        ("record_count", file.record_count.into()),
        ("file_size_in_bytes", file.size_bytes.into()),
        ("column_sizes", by_id(&file.metrics.column_sizes)),
        ("value_counts", by_id(&file.metrics.value_counts)),
        ("null_value_counts", by_id(&file.metrics.null_value_counts)),
        ("nan_value_counts", by_id(&file.metrics.nan_value_counts)),
        ("lower_bounds", by_id(&file.metrics.lower_bounds)),
        ("upper_bounds", by_id(&file.metrics.upper_bounds)),
        ("key_metadata", optional(file.key_metadata.clone())),
        ("split_offsets", list(&file.split_offsets, |offset| Value::Long(*offset))),
        ("equality_ids", list(&file.equality_ids, |id| Value::Int(*id))),
        ("sort_order_id", optional(file.sort_order_id)),
        ("referenced_data_file", optional(file.referenced_data_file.as_deref())),
    ])
}

fn primitive(value: &Literal, kind: &Type) -> Value {
    match (value, kind) {
        (Literal::Boolean(value), _) => Value::Boolean(*value),
        // An `int` is encoded as a `long` is.
        (Literal::Integer(value), _) => Value::Long(*value),
        (Literal::Float(bits), Type::Float) => Value::Float(f64::from_bits(*bits) as f32),
        (Literal::Float(bits), _) => Value::Double(f64::from_bits(*bits)),
        (Literal::Decimal(value), _) => {
            let size = if let Type::Decimal(precision, _) = kind { decimal_bytes(*precision) } else { 16 };
            Value::Fixed(size, value.to_be_bytes()[16 - size..].to_vec())
        }
        (Literal::Text(text), _) => Value::String(text.clone()),
        (Literal::Bytes(bytes), Type::Binary) => Value::Bytes(bytes.clone()),
        (Literal::Bytes(bytes), _) => Value::Fixed(bytes.len(), bytes.clone()),
    }
}
