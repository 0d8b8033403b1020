//! The further and the wider columns that a file needs, of a source whose columns are inferred.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type, Int64Type, Schema, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;
use tailrace_core::convert::{find, wider};
use tailrace_core::evolution::widens;
use tailrace_core::format::RowsWanted;
use tailrace_core::schema::loose_name;

use super::infer;
use super::input::Input;
use crate::values::{
    has_long_integers, is_fixed, is_long, marking_former_integers, takes_new_columns, with_long_integers,
};

pub(super) fn needed_columns(
    input: &Input,
    footer: &ArrowReaderMetadata,
    wanted: &RowsWanted,
) -> Result<Option<SchemaRef>, ParquetError> {
    let known = &wanted.schema;
    // A column of the type null has no value yet, to tell its type.
    let with_values = |fields: &Fields| {
        let fields = fields.iter().zip(footer.schema().fields()).filter(|(_, stored)| !stored.data_type().is_null());
        Fields::from_iter(fields.map(|(field, _)| field.clone()))
    };
    let mut fields = merged(known.fields(), &with_values(&infer::typed(footer, &HashSet::new())));
    if fields[..] != known.fields()[..] {
        // Only now is it worth reading rows, to find the times that need nanoseconds.
        fields = merged(known.fields(), &with_values(infer::schema(input, footer).fields()));
    }
    for (key, _) in wanted.constants.iter().filter(|_| takes_new_columns(known.fields())) {
        if fields.iter().all(|field| loose_name(field.name()) != loose_name(key)) {
            fields.push(Field::new(key, DataType::Utf8, true).into());
        }
    }

    let mut long = Vec::new();
    for field in fields.iter_mut().filter(|field| *field.data_type() == DataType::Int64 && !is_fixed(field)) {
        let Ok(Some(index)) = find(footer.schema().fields(), field.name()) else { continue };
        let column = StoredColumn { input, footer, index };
        match footer.schema().field(index).data_type() {
            _ if has_long_integers(known, field.name()) => {}
            DataType::Int64 if column.has_long_integers()? => long.push(field.name().clone()),
            // pandas writes integers as doubles once one is missing, so the type alone is no reason to widen.
            kind if kind.is_floating() && column.has_fractions()? => {
                *field = Arc::new(Field::clone(field).with_data_type(DataType::Float64));
            }
            _ => {}
        }
    }
    let fields = marking_former_integers(known.fields(), &fields);
    let needed = with_long_integers(Schema::new_with_metadata(fields, known.metadata().clone()), long);
    Ok((needed != **known).then(|| Arc::new(needed)))
}

/// The `known` fields, each as wide as the file's, and then those that only the `file` has.
fn merged(known: &Fields, file: &Fields) -> Vec<FieldRef> {
    let widened = |field: &FieldRef| match find(file, field.name()) {
        Ok(Some(index)) => widened(field, file[index].data_type()),
        _ => field.clone(),
    };
    let names: HashSet<_> = known.iter().map(|field| loose_name(field.name())).collect();
    let takes_new_columns = takes_new_columns(known);
    let new = file.iter().filter(|field| takes_new_columns && !names.contains(&loose_name(field.name())));
    known.iter().map(widened).chain(new.cloned()).collect()
}

/// `field` in a type that holds its own values and those of `found`, if there is one.
fn widened(field: &FieldRef, found: &DataType) -> FieldRef {
    use DataType::{Decimal128, Float32, Float64, Int32, Int64, List, Struct};
    let kind = match (field.data_type(), found) {
        (known, _) if known == found || is_fixed(field) => return field.clone(),
        (Struct(known), Struct(found)) => Struct(merged(known, found).into()),
        (List(item), List(found)) => List(widened(item, found.data_type())),
        (known, _) if widens(known, found) => found.clone(),
        (Int32, Float32) => Float64,
        (Int32, Decimal128(_, 1..)) => wider(&Decimal128(10, 0), found),
        (Int64, Decimal128(_, 1..)) => wider(&Decimal128(19, 0), found),
        (known @ Decimal128(..), Decimal128(..)) => wider(known, found),
        _ => return field.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(kind))
}

/// A column of plain numbers, by its index among the file's.
struct StoredColumn<'a> {
    input: &'a Input,
    footer: &'a ArrowReaderMetadata,
    index: usize,
}

impl StoredColumn<'_> {
    /// Whether it has an integer that a double may round. The statistics mostly tell, so that nothing is read.
    fn has_long_integers(&self) -> Result<bool, ParquetError> {
        let stored = self.footer.parquet_schema();
        let leaf = (0..stored.num_columns()).find(|leaf| stored.get_column_root_idx(*leaf) == self.index);
        let by_statistics = |group: &RowGroupMetaData| match group.columns().get(leaf?)?.statistics()? {
            Statistics::Int64(bounds) => Some(is_long(*bounds.min_opt()?) || is_long(*bounds.max_opt()?)),
            _ => None,
        };
        match self.footer.metadata().row_groups().iter().map(by_statistics).collect::<Option<Vec<_>>>() {
            Some(groups) => Ok(groups.contains(&true)),
            None => self.search(|values| Ok(values.as_primitive::<Int64Type>().iter().flatten().any(is_long))),
        }
    }

    fn has_fractions(&self) -> Result<bool, ParquetError> {
        let is_fraction = |number: f64| number.is_finite() && number.fract() != 0.0;
        self.search(|values| {
            Ok(cast(values, &DataType::Float64)?.as_primitive::<Float64Type>().iter().flatten().any(is_fraction))
        })
    }

    /// Whether `is_found` in some batch.
    fn search(&self, is_found: impl Fn(&ArrayRef) -> Result<bool, ParquetError>) -> Result<bool, ParquetError> {
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(self.input.clone(), self.footer.clone())
            .with_projection(ProjectionMask::roots(self.footer.parquet_schema(), [self.index]))
            .build()?;
        for batch in batches {
            if is_found(batch?.column(0))? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
