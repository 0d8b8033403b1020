//! Gives rows the columns of another schema.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray, UInt32Array,
    make_array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef, TimeUnit};
use tailrace_core::convert::item_of;
use tailrace_core::schema::type_name;
use tailrace_core::{Error, Result};

use crate::spec::arrow::id_of;

/// By field id, one value that every row has where a file lacks the field.
pub type Constants = HashMap<i32, ArrayRef>;

/// `rows` with exactly the columns of `to`, which is an [Arrow form](crate::spec::arrow). At any depth, a field of
/// `rows` that has an id is matched by it, and any other by its exact name. A missing field is null, and a narrower
/// type is widened. It copies no values whose type is already right.
pub fn project(rows: &RecordBatch, to: &SchemaRef) -> Result<RecordBatch> {
    project_columns(rows.schema_ref().fields(), rows.columns(), rows.num_rows(), to, &Constants::default())
}

/// The same for `columns` of `count` rows. `from` describes them, and may have ids that their own types lack.
pub fn project_columns(
    from: &Fields,
    columns: &[ArrayRef],
    count: usize,
    to: &SchemaRef,
    constants: &Constants,
) -> Result<RecordBatch> {
    let columns = children(from, columns, count, to.fields(), constants)?;
    Ok(RecordBatch::try_new_with_options(to.clone(), columns, &RecordBatchOptions::new().with_row_count(Some(count)))?)
}

fn children(
    from: &Fields,
    columns: &[ArrayRef],
    count: usize,
    to: &Fields,
    constants: &Constants,
) -> Result<Vec<ArrayRef>> {
    let (mut by_id, mut by_name) = (HashMap::new(), HashMap::new());
    for (field, column) in from.iter().zip(columns) {
        match id_of(field) {
            Some(id) => by_id.insert(id, (field, column)),
            None => by_name.insert(field.name(), (field, column)),
        };
    }
    let child = |field: &FieldRef| {
        let id = id_of(field);
        match id.and_then(|id| by_id.get(&id)).or_else(|| by_name.get(field.name())) {
            Some((own, values)) => column(own, values, field, constants),
            None => match id.and_then(|id| constants.get(&id)) {
                Some(value) => Ok(take(value, &UInt32Array::from_value(0, count), None)?),
                None => Ok(new_null_array(field.data_type(), count)),
            },
        }
    };
    to.iter().map(|field| child(field).map_err(|error| error.context(format_args!("`{}`", field.name())))).collect()
}

fn column(from: &Field, values: &ArrayRef, to: &Field, constants: &Constants) -> Result<ArrayRef> {
    Ok(match (from.data_type(), to.data_type()) {
        (own, wanted) if own == wanted && values.data_type() == wanted => values.clone(),
        (DataType::Null, wanted) | (_, wanted @ DataType::Null) => new_null_array(wanted, values.len()),
        (DataType::Struct(own), DataType::Struct(wanted)) if let Some(values) = values.as_struct_opt() => {
            let columns = children(own, values.columns(), values.len(), wanted, constants)?;
            Arc::new(StructArray::try_new_with_length(wanted.clone(), columns, values.nulls().cloned(), values.len())?)
        }
        (DataType::List(own), DataType::List(wanted)) if let Some(lists) = values.as_list_opt::<i32>() => {
            let items = column(own, lists.values(), wanted, constants)?;
            Arc::new(ListArray::try_new(wanted.clone(), lists.offsets().clone(), items, lists.nulls().cloned())?)
        }
        (DataType::Map(own, _), DataType::Map(wanted, _))
            if let (Some(maps), DataType::Struct(own), DataType::Struct(pair)) =
                (values.as_map_opt(), own.data_type(), wanted.data_type()) =>
        {
            // A key and a value meet by position, since every program has its own names for them.
            let parts = own.iter().zip(maps.entries().columns()).zip(pair);
            let columns = parts.map(|((own, values), wanted)| column(own, values, wanted, constants));
            let entries = StructArray::try_new(pair.clone(), columns.collect::<Result<_>>()?, None)?;
            Arc::new(MapArray::try_new(wanted.clone(), maps.offsets().clone(), entries, maps.nulls().cloned(), false)?)
        }
        (own, DataType::List(wanted)) if item_of(own).is_some() && item_of(values.data_type()).is_some() => {
            let plain = |kind| DataType::List(item_of(kind).unwrap_or(wanted).clone());
            let lists = exactly(values, &plain(values.data_type()))?;
            column(&from.clone().with_data_type(plain(own)), &lists, to, constants)?
        }
        (_, wanted) => primitive(values, wanted)?,
    })
}

/// Besides Iceberg's own promotions, it takes the types that files from elsewhere have for the same values.
fn primitive(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let is_bytes = |kind: &DataType| kind.is_string() || kind.is_binary() || matches!(kind, FixedSizeBinary(_));
    let is_promotion = match (values.data_type(), to) {
        (Dictionary(_, kind), _) => return primitive(&exactly(values, kind)?, to),
        // The numbers are the same in any zone.
        (Timestamp(unit, own), Timestamp(_, zone)) if own != zone => {
            let data = values.to_data().into_builder().data_type(Timestamp(*unit, zone.clone())).build()?;
            return primitive(&make_array(data), to);
        }
        (Date32, Timestamp(unit, None)) => return days_as(values, *unit),
        (Timestamp(..), Timestamp(..)) | (Time32(_) | Time64(_), Time64(_)) => true,
        (Float16 | Float32, Float32 | Float64) | (Int32, Float64) => true,
        (Decimal32(_, own) | Decimal64(_, own) | Decimal128(_, own) | Decimal256(_, own), Decimal128(_, scale)) => {
            own <= scale
        }
        (own, Int32 | Int64 | Decimal128(..)) => own.is_integer(),
        (own, _) => own == to || is_bytes(own) && is_bytes(to),
    };
    if !is_promotion {
        let (own, wanted) = (type_name(values.data_type()), type_name(to));
        return Err(Error::fatal(format_args!("its values are {own}, and the table has {wanted}")));
    }
    exactly(values, to)
}

/// Arrow's own cast would wrap around for a date that is out of the timestamp's range.
fn days_as(days: &ArrayRef, unit: TimeUnit) -> Result<ArrayRef> {
    let seconds = exactly(days, &DataType::Timestamp(TimeUnit::Second, None))?;
    exactly(&seconds, &DataType::Timestamp(unit, None))
}

/// A value that does not fit is an error, and not null.
pub fn exactly(values: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}
