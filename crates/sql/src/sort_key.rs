//! Rows as bytes that sort as SQL does. State stores them, so the encoding never changes.
//!
//! A value is a byte that places nulls, and then its own bytes, which are inverted for a descending order. No key begins
//! with another.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Float64Type, IntervalMonthDayNanoType};
use arrow::error::ArrowError;
use datafusion_expr::{Expr, SortExpr};

use crate::function::Call;
use crate::types::Typed;
use crate::value::Interval;

pub(crate) const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: false };

pub(crate) fn options(by: &SortExpr) -> SortOptions {
    SortOptions { descending: !by.asc, nulls_first: by.nulls_first }
}

/// An expression that gives the sort key for this order.
pub(crate) fn call(order: &[SortExpr]) -> Expr {
    let options = Vec::from_iter(order.iter().map(options));
    let args = order.iter().map(|by| Typed::new(by.expr.clone(), DataType::Null)).collect();
    let name = format!("order {}", Vec::from_iter(options.iter().map(ToString::to_string)).join(", ").to_lowercase());
    let keys = Call::new("order", args, DataType::Binary).named_batches(name, move |batch| {
        let columns = batch.args.iter().map(|arg| arg.for_each_of(batch.rows)).collect::<Result<Vec<_>, _>>()?;
        Ok(Arc::new(encode(&columns, &options, batch.rows)?))
    });
    keys.expr
}

/// The key of each of so many rows.
pub(crate) fn encode(columns: &[ArrayRef], order: &[SortOptions], rows: usize) -> Result<BinaryArray, ArrowError> {
    let columns = columns.iter().map(Column::new).collect::<Result<Vec<_>, _>>()?;
    let (mut keys, mut key) = (BinaryBuilder::with_capacity(rows, 9 * rows * columns.len()), Vec::new());
    for row in 0..rows {
        key.clear();
        columns.iter().zip(order).for_each(|(column, options)| column.write(row, *options, &mut key));
        keys.append_value(&key);
    }
    Ok(keys.finish())
}

struct Column {
    values: Values,
    nulls: Option<NullBuffer>,
}

enum Values {
    Boolean(BooleanBuffer),
    /// With the width of each.
    Signed(Buffer, usize),
    Bytes(Buffer, Vec<usize>),
    List(Box<Column>, Vec<usize>),
    Struct(Vec<Column>),
}

impl Column {
    fn new(array: &ArrayRef) -> Result<Self, ArrowError> {
        let data = array.to_data();
        let offsets = || Vec::from_iter(data.buffer::<i32>(0).iter().take(array.len() + 1).map(|at| *at as usize));
        let values = match (array.data_type(), array.data_type().primitive_width()) {
            (DataType::Null, _) => Values::Struct(Vec::new()),
            (DataType::Boolean, _) => Values::Boolean(array.as_boolean().values().clone()),
            (DataType::Float32 | DataType::Float64, _) => {
                let doubles = arrow::compute::cast(array, &DataType::Float64)?;
                Values::Signed(doubles.as_primitive::<Float64Type>().values().iter().map(|it| ranked(*it)).collect(), 8)
            }
            (DataType::Interval(_), _) => {
                let intervals = array.as_primitive::<IntervalMonthDayNanoType>().values().iter();
                let lengths = intervals.map(|it| Interval { months: it.months, days: it.days, nanos: it.nanoseconds });
                Values::Signed(lengths.map(|it| it.total_nanos()).collect(), 16)
            }
            (_, Some(width)) => Values::Signed(data.buffers()[0].slice(data.offset() * width), width),
            (DataType::Utf8 | DataType::Binary, _) => Values::Bytes(data.buffers()[1].clone(), offsets()),
            (DataType::LargeUtf8, _) => return Self::new(&arrow::compute::cast(array, &DataType::Utf8)?),
            (DataType::List(_) | DataType::Map(..), _) => {
                Values::List(Self::new(&make_array(data.child_data()[0].clone()))?.into(), offsets())
            }
            (DataType::Struct(_), _) => {
                Values::Struct(array.as_struct().columns().iter().map(Self::new).collect::<Result<_, _>>()?)
            }
            (other, _) => return Err(ArrowError::InvalidArgumentError(format!("values of {other} have no order"))),
        };
        Ok(Self { values, nulls: array.logical_nulls() })
    }

    #[inline]
    fn write(&self, row: usize, options: SortOptions, out: &mut Vec<u8>) {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return out.push(if options.nulls_first { 0 } else { 2 });
        }
        out.push(1);
        let start = out.len();
        match &self.values {
            Values::Boolean(values) => out.push(values.value(row).into()),
            Values::Signed(values, width) => {
                out.extend(values[row * width..][..*width].iter().rev());
                out[start] ^= 0x80;
            }
            Values::Bytes(values, at) => {
                for part in values[at[row]..at[row + 1]].split_inclusive(|byte| *byte == 0) {
                    out.extend_from_slice(part);
                    out.extend(part.ends_with(&[0]).then_some(u8::MAX));
                }
                out.extend([0, 0]);
            }
            Values::List(items, at) => {
                (at[row]..at[row + 1]).for_each(|item| items.write(item, ASCENDING, out));
                out.push(0);
            }
            Values::Struct(fields) => fields.iter().for_each(|field| field.write(row, ASCENDING, out)),
        }
        if options.descending {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

/// An integer that sorts as the number does. Zero has one sign, and NaN is above all others.
fn ranked(number: f64) -> i64 {
    let bits = (number + 0.0).to_bits().cast_signed();
    if number.is_nan() { i64::MAX } else { bits ^ ((bits >> 63) & i64::MAX) }
}
