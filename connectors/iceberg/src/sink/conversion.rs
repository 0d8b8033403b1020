//! Gives the input's rows a table's types, and rejects those that do not fit.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field as Column, Fields, Schema, SchemaRef};
use tailrace_core::convert::{Failures, passed};
use tailrace_core::{Batch, Error, PlanError, Result, Target};

use crate::data::project::project;
use crate::spec::arrow::to_arrow;
use crate::spec::schema::{Field, Type};

pub struct Conversion {
    /// Those of the input that it reads.
    columns: Vec<usize>,
    target: Target,
    /// The columns of the target whose types no input has, each with that type.
    parsed: Vec<(usize, Type)>,
    output: SchemaRef,
}

impl Conversion {
    /// From these columns of `input` to `fields`.
    pub fn new(input: &Schema, columns: Vec<usize>, fields: &[Field]) -> Result<Self, PlanError> {
        let output = to_arrow(fields).map_err(PlanError::new)?;
        let spelled = fields.iter().zip(output.fields()).map(|(field, column)| match field.kind {
            Type::Uuid | Type::Time => Column::clone(column).with_data_type(DataType::Utf8),
            Type::Fixed(_) => Column::clone(column).with_data_type(DataType::Binary),
            _ => Column::clone(column),
        });
        let input = input.project(&columns).map_err(PlanError::new)?;
        let target = Target::new(&input, &Fields::from_iter(spelled), "the table")?;
        let parsed = fields.iter().filter(|field| matches!(field.kind, Type::Uuid | Type::Time | Type::Fixed(_)));
        let parsed = parsed.filter_map(|field| Some((target.schema().index_of(&field.name).ok()?, field.kind.clone())));
        Ok(Self { columns, parsed: parsed.collect(), target, output })
    }

    pub fn apply(&self, batch: &Batch) -> Result<RecordBatch> {
        let fitted = self.target.fit(&batch.rows().project(&self.columns)?)?;
        fitted.failed.into_iter().for_each(|(row, error)| batch.reject(row, error));
        if self.parsed.is_empty() {
            return project(&fitted.rows, &self.output);
        }
        let (schema, mut arrays, count) = fitted.rows.into_parts();
        let (mut fields, mut failures) = (schema.fields().to_vec(), Failures::new());
        for (column, kind) in &self.parsed {
            let (name, values) = (schema.field(*column).name(), parse(&arrays[*column], kind)?);
            for row in (0..count).filter(|row| values.is_null(*row) && arrays[*column].is_valid(*row)) {
                failures.entry(row).or_insert_with(|| format!("column `{name}`: its value is no {kind}"));
            }
            (fields[*column], arrays[*column]) = (Column::new(name, values.data_type().clone(), true).into(), values);
        }
        let rows = passed(&Arc::new(Schema::new(fields)), arrays, count, &failures)?;
        failures.into_iter().for_each(|(row, why)| batch.reject(fitted.kept[row], Error::invalid(why)));
        project(&rows, &self.output)
    }
}

/// A value that does not fit is null.
fn parse(values: &ArrayRef, kind: &Type) -> Result<ArrayRef> {
    Ok(match kind {
        Type::Uuid => {
            let uuids = values.as_string::<i32>().iter().map(|text| uuid::Uuid::try_parse(text?).ok());
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16)?)
        }
        Type::Fixed(length) => cast(values, &DataType::FixedSizeBinary(*length))?,
        _ => cast(values, &DataType::Time64(arrow::datatypes::TimeUnit::Microsecond))?,
    })
}
