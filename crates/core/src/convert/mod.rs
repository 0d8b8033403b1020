//! Arrays of one Arrow type as another, exactly or not at all.
//!
//! A conversion gives null for whatever it cannot carry over exactly, so a value that was there before and is null
//! after does not fit, and fails its row.

mod json;
pub(crate) mod types;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray,
    UInt32Array, new_null_array,
};
use arrow::compute::{cast, filter, is_null, nullif, take};
use arrow::datatypes::{DataType, Field, Fields, SchemaRef, TimeUnit};

use crate::schema::{timestamp, type_name};
use crate::{Error, Result};
pub use json::{is_json, to_json};
pub use types::UUID;
pub use types::{canonical, canonical_type, find, item_of, pair_of, unreserved, wider};
use types::{compact, plain_list};
use values::convert_values;

/// For each row that fails, the first reason.
pub type Failures = BTreeMap<usize, String>;

/// `arrays`, which [`convert`] made of `count` rows, less the rows that failed and in exactly the types of `schema`.
pub fn passed(schema: &SchemaRef, mut arrays: Vec<ArrayRef>, count: usize, failures: &Failures) -> Result<RecordBatch> {
    let good = (!failures.is_empty()).then(|| (0..count).map(|row| !failures.contains_key(&row)).collect());
    let good = good.map(|good: Vec<bool>| BooleanArray::from(good));
    for (array, field) in arrays.iter_mut().zip(schema.fields()) {
        if let Some(good) = &good {
            *array = filter(array, good)?;
        }
        // Only now, with the bad rows gone, can what is nested be marked `not null`.
        if array.data_type() != field.data_type() {
            *array = cast(array, field.data_type())?;
        }
    }
    let options = RecordBatchOptions::new().with_row_count(Some(count - failures.len()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
}

/// `array` in the type of `target`, except that all that is nested may be null.
pub fn convert(array: &ArrayRef, target: &Field, path: &str, failures: &mut Failures) -> Result<ArrayRef> {
    let (from, to) = (array.data_type(), target.data_type());
    let converted = match (from, to) {
        _ if from.is_null() || to.is_null() => new_null_array(to, array.len()),
        (DataType::Dictionary(_, values), _) => return convert(&cast(array, values)?, target, path, failures),
        (DataType::Struct(_), DataType::Struct(fields)) => convert_struct(array.as_struct(), fields, path, failures)?,
        (_, DataType::List(item)) if item_of(from).is_some() => convert_list(array, item, path, failures)?,
        (_, DataType::Map(entry, _)) if has_entries(from) => convert_map(array, entry, path, failures)?,
        _ if from == to => array.clone(),
        _ => {
            let converted = convert_values(array, to)?.ok_or_else(|| {
                let (from, to) = (type_name(&canonical_type(from)), type_name(to));
                Error::fatal(format_args!("its column `{path}` is {from}, not {to}: change the source's `schema`"))
            })?;
            if converted.null_count() > array.null_count() {
                let is_cut = matches!(from, DataType::Timestamp(TimeUnit::Nanosecond, _)) && *to == timestamp();
                let kind = type_name(to) + if is_cut { ": `timestamp(9)` keeps nanoseconds" } else { "" };
                for row in (0..array.len()).filter(|row| converted.is_null(*row) && array.is_valid(*row)) {
                    let value: String = to_json(array, row, to).chars().take(100).collect();
                    failures.entry(row).or_insert(format!("column `{path}`: {value} does not fit {kind}"));
                }
            }
            converted
        }
    };
    if !target.is_nullable() && converted.null_count() > 0 {
        for row in (0..converted.len()).filter(|row| converted.is_null(*row)) {
            failures.entry(row).or_insert_with(|| format!("column `{path}` is `not null`, but has no value"));
        }
    }
    Ok(converted)
}

fn convert_struct(array: &StructArray, fields: &Fields, path: &str, failures: &mut Failures) -> Result<ArrayRef> {
    let (mut relaxed, mut children, mut inner) = (Vec::new(), Vec::new(), Failures::new());
    for field in fields {
        let child = match find(array.fields(), field.name())? {
            Some(index) => array.column(index).clone(),
            None => new_null_array(&DataType::Null, array.len()),
        };
        let child = match array.null_count() > 0 && !child.data_type().is_null() {
            true => nullif(&child, &is_null(array)?)?,
            false => child,
        };
        let child = convert(&child, field, &format!("{path}.{}", field.name()), &mut inner)?;
        relaxed.push(Field::clone(field).with_data_type(child.data_type().clone()).with_nullable(true));
        children.push(child);
    }
    for (row, reason) in inner.into_iter().filter(|(row, _)| array.is_valid(*row)) {
        failures.entry(row).or_insert(reason);
    }
    Ok(Arc::new(StructArray::try_new_with_length(relaxed.into(), children, array.nulls().cloned(), array.len())?))
}

fn convert_list(array: &ArrayRef, item: &Field, path: &str, failures: &mut Failures) -> Result<ArrayRef> {
    let (list, mut inner) = (compact(plain_list(array)?)?, Failures::new());
    let values = convert(list.values(), item, &format!("{path}[]"), &mut inner)?;
    for (index, reason) in inner {
        let row = list.offsets().partition_point(|start| *start as usize <= index).checked_sub(1);
        if let Some(row) = row.filter(|row| *row < list.len() && list.is_valid(*row)) {
            failures.entry(row).or_insert(reason);
        }
    }
    let relaxed = item.clone().with_data_type(values.data_type().clone()).with_nullable(true);
    Ok(Arc::new(ListArray::try_new(relaxed.into(), list.offsets().clone(), values, list.nulls().cloned())?))
}

/// Of a map, or of an array of its entries.
fn convert_map(array: &ArrayRef, entry: &Field, path: &str, failures: &mut Failures) -> Result<ArrayRef> {
    let (_, offsets, entries, nulls) = plain_list(array)?.into_parts();
    let (Some(entries), DataType::Struct(pair)) = (entries.as_struct_opt(), entry.data_type()) else {
        return Err(Error::fatal("a map has no entries"));
    };
    // Keys and values meet by position, since every program has its own names for them.
    let renamed = entries.fields().iter().zip(pair).map(|(own, to)| Field::clone(own).with_name(to.name()));
    let entries = StructArray::try_new(renamed.collect(), entries.columns().to_vec(), entries.nulls().cloned())?;
    let item = Field::new(entry.name(), entries.data_type().clone(), true);
    let list: ArrayRef = Arc::new(ListArray::try_new(item.into(), offsets, Arc::new(entries), nulls)?);
    let mut list = convert_list(&list, entry, path, failures)?;
    if !failures.is_empty() {
        // A key that did not fit is null, which no map can hold even for a moment.
        let rows: UInt32Array =
            (0..list.len()).map(|row| (!failures.contains_key(&row)).then_some(row as u32)).collect();
        list = take(&list, &rows, None)?;
    }
    let (_, offsets, entries, nulls) = list.as_list::<i32>().clone().into_parts();
    let (relaxed, children, _) = entries.as_struct().clone().into_parts();
    let fields = vec![Field::clone(&relaxed[0]).with_nullable(false), Field::clone(&relaxed[1])];
    let entries = StructArray::try_new(fields.into(), children, None)?;
    let entry = Field::new(entry.name(), entries.data_type().clone(), false);
    Ok(Arc::new(MapArray::try_new(entry.into(), offsets, entries, nulls, false)?))
}

/// Whether it is a map, or an array of pairs that are called as a map's are.
fn has_entries(kind: &DataType) -> bool {
    match (kind, item_of(kind).map(|item| item.data_type())) {
        (DataType::Map(..), _) => true,
        (_, Some(DataType::Struct(pair))) => matches!(&pair[..], [key, _] if key.name().starts_with("key")),
        _ => false,
    }
}
