//! A file's column statistics, by which readers skip it, from the footer that was written for it.

use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;

use crate::spec::manifest::Metrics;
use crate::spec::schema::{Field, Type};
use crate::spec::value::Literal;

/// Statistics take most of a manifest, so only so many columns get them. Iceberg's own writers do the same.
const MOST_COLUMNS: usize = 100;

pub fn metrics(fields: &[Field], footer: &ParquetMetaData) -> Metrics {
    let (mut metrics, mut leaves) = (Metrics::default(), Vec::new());
    collect_leaves(fields, false, &mut leaves);
    let plain = leaves.into_iter().enumerate().filter_map(|(index, leaf)| Some((index, leaf?)));
    for (index, Field { id, kind, .. }) in plain.take(MOST_COLUMNS) {
        let chunks = || footer.row_groups().iter().map(|group| group.column(index));
        let total = |count: fn(&Statistics) -> Option<u64>| {
            let total: Option<u64> = chunks().map(|chunk| count(chunk.statistics()?)).sum();
            total.map(|total| (*id, total as i64))
        };
        metrics.column_sizes.push((*id, chunks().map(ColumnChunkMetaData::compressed_size).sum()));
        metrics.value_counts.push((*id, chunks().map(ColumnChunkMetaData::num_values).sum()));
        metrics.null_value_counts.extend(total(Statistics::null_count_opt));
        if matches!(kind, Type::Float | Type::Double) {
            metrics.nan_value_counts.extend(total(Statistics::nan_count_opt));
        }
        let with_values = chunks().filter(|chunk| !is_all_null(chunk));
        let ranges: Option<Vec<_>> = with_values.map(|chunk| range(chunk.statistics()?, kind)).collect();
        let (lows, highs): (Vec<_>, Vec<_>) = ranges.into_iter().flatten().unzip();
        metrics.lower_bounds.extend(lows.into_iter().min_by(Literal::compare).map(|low| (*id, low.to_bytes(kind))));
        metrics.upper_bounds.extend(highs.into_iter().max_by(Literal::compare).map(|high| (*id, high.to_bytes(kind))));
    }
    metrics
}

/// Each Parquet column's field, or `None` for one in a list or a map.
fn collect_leaves<'a>(fields: &'a [Field], is_repeated: bool, leaves: &mut Vec<Option<&'a Field>>) {
    for field in fields {
        match &field.kind {
            Type::Struct(fields) => collect_leaves(fields, is_repeated, leaves),
            kind if kind.is_nested() => collect_leaves(kind.children(), true, leaves),
            _ => leaves.push((!is_repeated).then_some(field)),
        }
    }
}

fn is_all_null(chunk: &ColumnChunkMetaData) -> bool {
    chunk.statistics().and_then(Statistics::null_count_opt) == Some(chunk.num_values() as u64)
}

/// Long text and bytes are cut short, in a way that leaves them bounds.
fn range(statistics: &Statistics, kind: &Type) -> Option<(Literal, Literal)> {
    let integer = |value: i64| match kind {
        Type::Decimal(..) => Literal::Decimal(value.into()),
        _ => Literal::Integer(value),
    };
    let bytes = |bytes: &[u8]| match kind {
        Type::Decimal(..) => {
            let sign = if bytes.first()?.cast_signed() < 0 { -1 } else { 0 };
            Some(Literal::Decimal(bytes.iter().fold(sign, |value, byte| value << 8 | i128::from(*byte))))
        }
        Type::Fixed(length) if bytes.len() != *length as usize => None,
        _ => Some(Literal::Bytes(bytes.to_vec())),
    };
    let (low, high) = match statistics {
        Statistics::Boolean(it) => (Literal::Boolean(*it.min_opt()?), Literal::Boolean(*it.max_opt()?)),
        Statistics::Int32(it) => (integer((*it.min_opt()?).into()), integer((*it.max_opt()?).into())),
        Statistics::Int64(it) => (integer(*it.min_opt()?), integer(*it.max_opt()?)),
        Statistics::Float(it) => (Literal::float((*it.min_opt()?).into()), Literal::float((*it.max_opt()?).into())),
        Statistics::Double(it) => (Literal::float(*it.min_opt()?), Literal::float(*it.max_opt()?)),
        other => (bytes(other.min_bytes_opt()?)?, bytes(other.max_bytes_opt()?)?),
    };
    (!low.is_nan() && !high.is_nan()).then_some((low, high))
}
