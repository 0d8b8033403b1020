//! Arithmetic that fails on overflow and on division by zero.

use arrow::array::{Array, ArrayRef, AsArray, Datum};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Float64Type, Int64Type};
use arrow::error::ArrowError;
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::{ColumnarValue, Operator};

use super::Suspects;

type ArrowKernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

/// A scalar becomes an array of one.
pub(super) fn array(value: &ColumnarValue) -> Result<ArrayRef> {
    match value {
        ColumnarValue::Array(array) => Ok(array.clone()),
        ColumnarValue::Scalar(scalar) => scalar.to_array(),
    }
}

struct Operand {
    values: ArrayRef,
    is_scalar: bool,
}

impl Operand {
    fn new(value: &ColumnarValue) -> Result<Self> {
        Ok(Self { values: array(value)?, is_scalar: matches!(value, ColumnarValue::Scalar(_)) })
    }

    /// Where the value for `row` is, unless it is null.
    fn index(&self, row: usize) -> Option<usize> {
        Some(if self.is_scalar { 0 } else { row }).filter(|&index| self.values.is_valid(index))
    }
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        (self.values.as_ref(), self.is_scalar)
    }
}

pub(super) fn apply(op: Operator, left: &ColumnarValue, right: &ColumnarValue) -> Result<ArrayRef> {
    let (left, right) = (Operand::new(left)?, Operand::new(right)?);
    let rows = if left.is_scalar { right.values.len() } else { left.values.len() };
    let (kernel, exact): (ArrowKernel, fn(i64, i64) -> _) = match op {
        Operator::Plus => (numeric::add, i64::checked_add),
        Operator::Minus => (numeric::sub, i64::checked_sub),
        Operator::Multiply => (numeric::mul, i64::checked_mul),
        Operator::Divide => (numeric::div, i64::checked_div),
        _ => (numeric::rem, i64::checked_rem),
    };
    if matches!(op, Operator::Divide | Operator::Modulo) && right.values.data_type().is_floating() {
        check_divisor(&left, &right, rows)?;
    }
    let result = kernel(&left, &right).map_err(|error| {
        match (left.values.as_primitive_opt::<Int64Type>(), right.values.as_primitive_opt::<Int64Type>()) {
            (Some(a), Some(b)) => Suspects::blame(error.into(), rows, |row| {
                left.index(row).zip(right.index(row)).is_some_and(|(i, j)| exact(a.value(i), b.value(j)).is_none())
            }),
            _ => DataFusionError::from(error),
        }
    })?;
    // Below the greatest precision, the result's type has room for any result.
    if let DataType::Decimal128(DECIMAL128_MAX_PRECISION, _) = result.data_type() {
        result.as_primitive::<Decimal128Type>().validate_decimal_precision(DECIMAL128_MAX_PRECISION)?;
    }
    Ok(result)
}

/// Floats would give an infinity or NaN, which most formats cannot hold.
fn check_divisor(left: &Operand, right: &Operand, rows: usize) -> Result<()> {
    let divisors = arrow::compute::cast(&right.values, &DataType::Float64)?;
    let divisors = divisors.as_primitive::<Float64Type>().values();
    let fails = |row| left.index(row).and(right.index(row)).is_some_and(|index| divisors[index] == 0.0);
    match divisors.contains(&0.0) && (0..rows).any(fails) {
        true => Err(Suspects::error("division by zero".to_owned(), rows, fails)),
        false => Ok(()),
    }
}
