//! Casts that never cut a fraction off, wrap, or make a null or an infinity in silence.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::kernels::cmp;
use arrow::compute::{CastOptions, can_cast_types, cast, nullif};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::util::display::array_value_to_string;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_common::{DFSchema, Result, plan_err};
use datafusion_expr::{Cast, ColumnarValue, Expr, ExprSchemable, TryCast};
use tailrace_core::schema::type_name;

use super::Suspects;

const MAX_SHOWN_CHARS: usize = 80;

/// Refuses a cast that no row could pass, or whose meaning would be a guess.
pub(crate) fn check_cast(expr: &Expr, schema: &DFSchema) -> Result<TreeNodeRecursion> {
    if let Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) = expr {
        let (from, to) = (&expr.get_type(schema)?, field.data_type());
        let problem = || format!("cannot cast {} to {}", type_name(from), type_name(to));
        if from.is_numeric() && matches!(to, DataType::Timestamp(..)) {
            return plan_err!("{}: name the unit with `to_timestamp_seconds`, `_millis` or `_micros`", problem());
        }
        if !can_cast_types(from, to) && !to.is_nested() {
            return plan_err!("{}", problem());
        }
    }
    Ok(TreeNodeRecursion::Continue)
}

pub(super) fn or_fail(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type() == to {
        return Ok(values.clone());
    }
    if to.is_nested() {
        return nested(values, to, false);
    }
    let result = or_null(values, to)?;
    if result.logical_null_count() == values.logical_null_count() {
        return Ok(result);
    }
    let present = values.logical_nulls();
    let fails = |row| result.is_null(row) && present.as_ref().is_none_or(|present| present.is_valid(row));
    let first = (0..values.len()).find(|&row| fails(row)).unwrap_or_default();
    let shown: String = array_value_to_string(values, first)?.chars().take(MAX_SHOWN_CHARS).collect();
    let advice =
        if drops_fraction(values.data_type(), to) { " exactly; `round` or `trunc` drops a fraction" } else { "" };
    Err(Suspects::error(format!("cannot cast `{shown}` to {}{advice}", type_name(to)), values.len(), fails))
}

pub(super) fn or_null(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if to.is_nested() {
        return nested(values, to, true);
    }
    let (from, result) = (values.data_type(), cast(values, to)?);
    let changed = if from.is_floating() && to.is_integer() {
        let wide = cast(values, &DataType::Float64)?;
        BooleanArray::from_unary(wide.as_primitive::<Float64Type>(), |value| value.fract() != 0.0)
    } else if drops_fraction(from, to) {
        cmp::neq(values, &cast(&result, from)?)?
    } else if (from, to) == (&DataType::Float64, &DataType::Float32) {
        let (wide, narrow) = (values.as_primitive::<Float64Type>(), result.as_primitive::<Float32Type>());
        BooleanArray::from_binary(wide, narrow, |wide, narrow| wide.is_finite() && narrow.is_infinite())
    } else {
        return Ok(result);
    };
    Ok(if changed.has_true() { nullif(&result, &changed)? } else { result })
}

fn drops_fraction(from: &DataType, to: &DataType) -> bool {
    from.is_numeric() && !from.is_integer() && to.is_integer()
}

fn nested(values: &ArrayRef, to: &DataType, safe: bool) -> Result<ArrayRef> {
    if !safe {
        check_parts(values, to)?;
    }
    // DataFusion's cast matches a struct's fields by name, where Arrow's may go by position.
    let options = CastOptions { safe, ..CastOptions::default() };
    ColumnarValue::Array(values.clone()).cast_to(to, Some(&options))?.into_array(values.len())
}

/// Holds the items of an array and the fields of a struct to the rules for single values.
fn check_parts(values: &ArrayRef, to: &DataType) -> Result<()> {
    match (values.data_type(), to) {
        (DataType::List(_), DataType::List(item)) => {
            values.as_list::<i32>().iter().flatten().try_for_each(|items| check_parts(&items, item.data_type()))
        }
        (DataType::Struct(_), DataType::Struct(fields)) => fields.iter().try_for_each(|field| {
            values.as_struct().column_by_name(field.name()).map_or(Ok(()), |part| check_parts(part, field.data_type()))
        }),
        (from, to) if from.is_numeric() && to.is_numeric() => or_fail(values, to).map(drop),
        _ => Ok(()),
    }
}
