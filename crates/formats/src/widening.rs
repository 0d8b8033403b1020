//! Columns that hold the records of several versions of a schema.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use indexmap::IndexMap;
use tailrace_core::convert::{self, pair_of};
use tailrace_core::database::{ColumnInfo, Meaning};
use tailrace_core::{evolution, schema};

/// Columns that hold all that those of either version do. Any may be null, since a later version may lack it. The type
/// `Null` stands for a field that has had no value yet.
pub(crate) fn merge(one: &Fields, other: &Fields) -> Fields {
    let mut merged = IndexMap::<&str, Field>::new();
    for field in one.iter().chain(other) {
        let known = merged.entry(field.name()).or_insert_with(|| Field::clone(field));
        let kind = wider(known.data_type(), field.data_type());
        let metadata = match &kind {
            _ if known.metadata() == field.metadata() => known.metadata().clone(),
            _ if known.data_type() == field.data_type() => Default::default(),
            kind if kind == known.data_type() => known.metadata().clone(),
            kind if kind == field.data_type() => field.metadata().clone(),
            _ => Default::default(),
        };
        *known = Field::new(field.name(), kind, true).with_metadata(metadata);
    }
    merged.into_values().collect()
}

/// The type that holds both, which at worst is text.
pub(crate) fn wider(one: &DataType, other: &DataType) -> DataType {
    use DataType::*;
    match (one, other) {
        (Struct(one), Struct(other)) => Struct(merge(one, other)),
        (List(one), List(other)) => DataType::new_list(wider(one.data_type(), other.data_type()), true),
        _ if let (Some((key, one)), Some((other_key, other))) = (pair_of(one), pair_of(other)) => {
            let key = if key.data_type() == other_key.data_type() { key.data_type().clone() } else { Utf8 };
            schema::map(key, wider(one.data_type(), other.data_type()))
        }
        _ if one == other => one.clone(),
        (Null, known) | (known, Null) => known.clone(),
        (Int32 | Int64, Int32 | Int64) => Int64,
        (Int32 | Int64 | Float32 | Float64, Int32 | Int64 | Float32 | Float64) => Float64,
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => convert::wider(one, other),
        (Binary | Utf8, Binary | Utf8) => Binary,
        _ => match digits(one).zip(digits(other)).map(|(one, other)| (one.0.max(other.0), one.1.max(other.1))) {
            Some((whole, scale)) if whole + scale <= DECIMAL128_MAX_PRECISION => Decimal128(whole + scale, scale as i8),
            _ => Utf8,
        },
    }
}

/// How many digits an exact number has before its point, and after it.
fn digits(kind: &DataType) -> Option<(u8, u8)> {
    match *kind {
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((19, 0)),
        DataType::Decimal128(precision, scale) => Some((precision.saturating_sub(scale as u8), scale as u8)),
        _ => None,
    }
}

/// `kind`, with text for whatever has had no value.
pub(crate) fn settled(kind: &DataType) -> DataType {
    match kind {
        DataType::Struct(fields) if !fields.is_empty() => DataType::Struct(settled_fields(fields)),
        DataType::List(item) => DataType::new_list(settled(item.data_type()), true),
        DataType::Null | DataType::Struct(_) => DataType::Utf8,
        _ => wider(kind, kind),
    }
}

pub(crate) fn settled_fields(fields: &Fields) -> Fields {
    fields.iter().map(|field| settled_field(field)).collect()
}

fn settled_field(field: &Field) -> Field {
    field.clone().with_data_type(settled(field.data_type())).with_nullable(true)
}

/// What a decoder of `columns` that follows its input needs for records of `found`, if that differs. A change that is
/// no widening leaves its column alone, and fails the records that do not fit.
pub(crate) fn needed(columns: &Schema, found: &Fields) -> Option<SchemaRef> {
    let is_pruned = columns.fields().iter().any(|field| field.data_type().is_null());
    let fields = grown_fields(columns.fields(), found, !is_pruned);
    (fields != *columns.fields()).then(|| Arc::new(Schema::new_with_metadata(fields, columns.metadata().clone())))
}

fn grown_fields(known: &Fields, found: &Fields, takes_new: bool) -> Fields {
    let mut found = IndexMap::<&str, &FieldRef>::from_iter(found.iter().map(|field| (field.name().as_str(), field)));
    let mut fields = Vec::from_iter(known.iter().map(|field| match found.shift_remove(field.name().as_str()) {
        Some(now) => grown(field, now),
        None => Field::clone(field),
    }));
    let new = found.into_values().filter(|field| takes_new && !field.data_type().is_null());
    fields.extend(new.map(|field| settled_field(field)));
    fields.into()
}

fn grown(known: &Field, found: &Field) -> Field {
    use DataType::*;
    let (before, after, info) = (known.data_type(), found.data_type(), ColumnInfo::of(known));
    let kind = match (before, after) {
        _ if info.is_fixed || before.is_null() => before.clone(),
        (Struct(known), Struct(found)) => Struct(grown_fields(known, found, true)),
        (List(known), List(found)) => List(grown(known, found).into()),
        (Map(known, is_sorted), Map(found, _)) => Map(grown(known, found).into(), *is_sorted),
        (_, Utf8) if digits(before).is_some() && ColumnInfo::of(found).meaning == Some(Meaning::Numeric) => {
            return ColumnInfo { meaning: Some(Meaning::Numeric), ..info }.on(known.clone().with_data_type(Utf8));
        }
        _ => match wider(before, after) {
            kind if evolution::widens(before, &kind) || (before, &kind) == (&Int64, &Float64) => kind,
            _ => before.clone(),
        },
    };
    known.clone().with_data_type(kind)
}
