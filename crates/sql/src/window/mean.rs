//! The exact mean of integers, decimals and intervals. DataFusion adds them up, and the division is ours, since its own
//! cuts the quotient off after four more places.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::{cast, sum};
use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, UInt64Type, i256};
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::Expr;
use tailrace_core::schema::type_name;

use crate::function::Call;
use crate::types::{self, Typed};
use crate::value::{Builder, Decimal, Interval, Outcome, Rounding, Value};

/// The state of `avg`, as a struct.
pub(super) fn totals(state: Vec<ArrayRef>) -> Result<ArrayRef> {
    let kinds = Vec::from_iter(state.iter().map(|part| part.data_type().clone()));
    let DataType::Struct(fields) = totals_type(&kinds) else { unreachable!("totals are a struct") };
    Ok(Arc::new(StructArray::try_new(fields, state, None)?))
}

pub(super) fn totals_type(state: &[DataType]) -> DataType {
    types::structure(state.iter().enumerate().map(|(part, kind)| (part.to_string(), kind.clone())))
}

/// The mean of such a result: a count and a sum, or with `distinct`, the values.
pub(super) fn of_totals(totals: Typed, kind: &DataType) -> Expr {
    let means = Call::new("mean", vec![totals], kind.clone()).batches(|batch| {
        let (state, mut means) = (batch.args[0].values.as_struct().columns(), Builder::new(batch.result));
        let values = state.get(1).unwrap_or_else(|| state[0].as_list::<i32>().values());
        let (DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale)) = *values.data_type() else {
            unreachable!("an exact mean is of decimals")
        };
        let values = cast(values, &DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale))?;
        let values = values.as_primitive::<Decimal256Type>();
        for row in 0..batch.rows {
            let (count, own) = match state[0].as_list_opt::<i32>() {
                Some(lists) => (
                    lists.value_length(row) as u64,
                    values.slice(lists.value_offsets()[row] as usize, lists.value_length(row) as usize),
                ),
                None => (state[0].as_primitive::<UInt64Type>().value(row), values.slice(row, 1)),
            };
            let mean = sum(&own)
                .filter(|_| count > 0)
                .map_or(Ok(Value::Null), |total| mean(total, scale, count, batch.result));
            mean.and_then(|mean| means.push(&mean)).map_err(DataFusionError::Execution)?;
        }
        Ok(means.finish()?)
    });
    means.expr
}

pub(crate) fn mean(total: i256, scale: i8, count: u64, kind: &DataType) -> Outcome<'static> {
    let quotient = |places| {
        Decimal::quotient(total, scale, Decimal { digits: count.into(), scale: 0 }, places, Rounding::Nearest)
            .ok_or_else(|| format!("overflow: the result does not fit in {}", type_name(kind)))
    };
    match *kind {
        DataType::Decimal128(_, places) => quotient(places).map(Value::from),
        DataType::Duration(_) => Interval::of_nanos(quotient(0)?.digits * 1000).map(Value::from),
        _ => Ok((total.as_i128() as f64 / count as f64).into()),
    }
}
