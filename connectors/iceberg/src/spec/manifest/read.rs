//! Decodes the manifests and manifest lists of formats 1 to 3.

use apache_avro::types::Value;
use tailrace_core::Result;

use super::avro::{self, Record, damaged};
use super::{Content, Counts, DataFile, Entry, FieldSummary, Manifest, Metrics, Status};
use crate::spec::metadata::TableMetadata;
use crate::spec::partition::PartitionSpec;
use crate::spec::value::{Literal, Partition};

pub fn decode_list(bytes: &[u8]) -> Result<Vec<Manifest>> {
    avro::open(bytes)?.map(|record| manifest(Record::of(record)?)).collect()
}

fn manifest(mut line: Record) -> Result<Manifest> {
    let summaries = line.optional::<Vec<Record>>("partitions")?;
    Ok(Manifest {
        path: line.required("manifest_path")?,
        length_bytes: line.required("manifest_length")?,
        spec_id: line.required("partition_spec_id")?,
        is_deletes: line.or_default::<i32>("content")? != 0,
        sequence_number: line.or_default("sequence_number")?,
        min_sequence_number: line.or_default("min_sequence_number")?,
        added_snapshot_id: line.or_default("added_snapshot_id")?,
        counts: counts(&mut line)?,
        partitions: summaries.map(|summaries| summaries.into_iter().map(summary).collect()).transpose()?,
        key_metadata: line.optional("key_metadata")?,
    })
}

fn counts(line: &mut Record) -> Result<Option<Counts>> {
    let mut count = |status: &str| -> Result<Option<(i32, i64)>> {
        // Java used the second name until its release 1.5.
        let files = line.optional(&format!("{status}_files_count"))?;
        let files = files.or(line.optional(&format!("{status}_data_files_count"))?);
        Ok(files.zip(line.optional(&format!("{status}_rows_count"))?))
    };
    Ok(match (count("added")?, count("existing")?, count("deleted")?) {
        (
            Some((added_files, added_rows)),
            Some((existing_files, existing_rows)),
            Some((deleted_files, deleted_rows)),
        ) => Some(Counts { added_files, existing_files, deleted_files, added_rows, existing_rows, deleted_rows }),
        _ => None,
    })
}

fn summary(mut summary: Record) -> Result<FieldSummary> {
    Ok(FieldSummary {
        contains_null: summary.required("contains_null")?,
        contains_nan: summary.optional("contains_nan")?,
        lower_bound: summary.optional("lower_bound")?,
        upper_bound: summary.optional("upper_bound")?,
    })
}

/// All entries of a manifest, the deleted ones too.
pub fn decode(bytes: &[u8], manifest: &Manifest, table: &TableMetadata) -> Result<Vec<Entry>> {
    let reader = avro::open(bytes)?;
    // A snapshot of format 1 may name its manifests with no list, and so with no spec.
    let own_spec = reader.user_metadata().get("partition-spec-id").filter(|_| manifest.counts.is_none());
    let own_spec = own_spec.and_then(|text| str::from_utf8(text).ok()?.parse().ok());
    let spec = table.spec_with(own_spec.unwrap_or(manifest.spec_id))?;
    let entries = reader.map(|record| entry(Record::of(record)?, manifest, spec)).collect::<Result<Vec<_>>>()?;
    // An Avro file that is cut off after one of its blocks looks whole.
    let expected = manifest.counts.map_or(0, |counts| i64::from(counts.added_files) + i64::from(counts.existing_files));
    let live = entries.iter().filter(|entry| entry.status != Status::Deleted).count();
    if (live as i64) < expected && (bytes.len() as i64) < manifest.length_bytes {
        return Err(damaged(format_args!("it lists {live} files, and the manifest list says {expected}")));
    }
    Ok(entries)
}

fn entry(mut line: Record, manifest: &Manifest, spec: &PartitionSpec) -> Result<Entry> {
    let status = match line.required::<i32>("status")? {
        0 => Status::Existing,
        1 => Status::Added,
        2 => Status::Deleted,
        other => return Err(damaged(format_args!("an entry has the status {other}"))),
    };
    // Every file of format 1 has the sequence number 0.
    let inherited = (status == Status::Added || manifest.sequence_number == 0).then_some(manifest.sequence_number);
    let sequence_number = match line.optional("sequence_number")?.or(inherited) {
        Some(number) => number,
        None if status == Status::Deleted => manifest.sequence_number,
        None => return Err(damaged("an existing file has no `sequence_number`")),
    };
    let file = file(line.required("data_file")?, spec)?;
    if manifest.is_deletes == (file.content == Content::Data) {
        return Err(damaged("it lists both data files and delete files"));
    }
    Ok(Entry {
        status,
        snapshot_id: line.optional("snapshot_id")?.unwrap_or(manifest.added_snapshot_id),
        sequence_number,
        file_sequence_number: line.optional("file_sequence_number")?.or(inherited),
        file,
    })
}

fn file(mut file: Record, spec: &PartitionSpec) -> Result<DataFile> {
    let content = match file.or_default::<i32>("content")? {
        0 => Content::Data,
        1 => Content::PositionDeletes,
        2 => Content::EqualityDeletes,
        other => return Err(damaged(format_args!("a file has the content {other}"))),
    };
    let metrics = Metrics {
        column_sizes: file.or_default("column_sizes")?,
        value_counts: file.or_default("value_counts")?,
        null_value_counts: file.or_default("null_value_counts")?,
        nan_value_counts: file.or_default("nan_value_counts")?,
        lower_bounds: file.or_default("lower_bounds")?,
        upper_bounds: file.or_default("upper_bounds")?,
    };
    Ok(DataFile {
        content,
        path: file.required("file_path")?,
        format: file.required::<String>("file_format")?.to_uppercase(),
        spec_id: spec.spec_id,
        partition: partition(file.optional("partition")?.unwrap_or(Record(Vec::new())), spec)?,
        record_count: file.required("record_count")?,
        size_bytes: file.required("file_size_in_bytes")?,
        metrics,
        key_metadata: file.optional("key_metadata")?,
        split_offsets: file.or_default("split_offsets")?,
        equality_ids: file.or_default("equality_ids")?,
        sort_order_id: file.optional("sort_order_id")?,
        referenced_data_file: file.optional("referenced_data_file")?,
        content_offset: file.optional("content_offset")?,
        content_size_bytes: file.optional("content_size_in_bytes")?,
    })
}

fn partition(values: Record, spec: &PartitionSpec) -> Result<Partition> {
    if spec.is_unpartitioned() {
        return Ok(vec![None; spec.fields.len()]);
    } else if values.0.len() != spec.fields.len() {
        return Err(damaged(format_args!("a file's partition does not fit the partition spec {}", spec.spec_id)));
    }
    let read = |(name, value): (String, Value)| {
        let invalid = || damaged(format_args!("a value of the partition field `{name}` is not valid"));
        avro::present(value).map(|value| literal(value).ok_or_else(invalid)).transpose()
    };
    values.0.into_iter().map(read).collect()
}

fn literal(value: Value) -> Option<Literal> {
    Some(match value {
        Value::Boolean(value) => Literal::Boolean(value),
        Value::Int(value) | Value::Date(value) => Literal::Integer(value.into()),
        Value::Long(value)
        | Value::TimeMicros(value)
        | Value::TimestampMicros(value)
        | Value::TimestampNanos(value)
        | Value::LocalTimestampMicros(value)
        | Value::LocalTimestampNanos(value) => Literal::Integer(value),
        Value::Float(value) => Literal::float(value.into()),
        Value::Double(value) => Literal::float(value),
        Value::Decimal(value) => {
            let digits = Vec::<u8>::try_from(value).ok()?;
            let mut bytes = [if *digits.first()? < 0x80 { 0 } else { 0xff }; 16];
            bytes[16_usize.checked_sub(digits.len())?..].copy_from_slice(&digits);
            Literal::Decimal(i128::from_be_bytes(bytes))
        }
        Value::String(text) => Literal::Text(text),
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => Literal::Bytes(bytes),
        Value::Uuid(uuid) => Literal::Bytes(uuid.as_bytes().to_vec()),
        _ => return None,
    })
}
