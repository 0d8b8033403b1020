//! The wider type that a table's column needs for its input, among those in which Hive still reads the older files.

use arrow::datatypes::{DataType, Field};
use tailrace_core::PlanError;
use tailrace_core::convert::{canonical_type, find, pair_of, wider};
use tailrace_core::evolution::widens;

use super::catalog::Column;
use super::types::{arrow_type, hive_type, nested_field};

/// `column` as `input` needs it, unless it stays as it is. A `bigint` becomes a `double` only if `may_round`.
pub(super) fn widened(column: &Column, input: &Field, may_round: bool) -> Result<Option<Column>, PlanError> {
    let Some(own) = arrow_type(&column.kind) else { return Ok(None) };
    let kind = spelled(&own, &canonical_type(input.data_type()), may_round)?;
    Ok(arrow_type(&kind).filter(|wider| *wider != own).map(|_| Column { name: column.name.clone(), kind }))
}

fn spelled(own: &DataType, input: &DataType, may_round: bool) -> Result<String, PlanError> {
    use DataType::{Decimal128, Float64, Int8, Int16, Int32, Int64, List, Null, Struct};
    let inner = |own: &Field, input: &DataType| spelled(own.data_type(), input, may_round);
    Ok(match (own, input) {
        (Struct(own), _) => {
            let inputs = if let Struct(inputs) = input { inputs.clone() } else { Default::default() };
            let mut fields = Vec::new();
            for field in own {
                let found = find(&inputs, field.name()).map_err(PlanError::new)?;
                let kind = inner(field, found.map_or(&Null, |index| inputs[index].data_type()))?;
                fields.push(format!("{}:{kind}", field.name()));
            }
            for field in inputs.iter().filter(|field| matches!(find(own, field.name()), Ok(None))) {
                fields.push(nested_field(field)?);
            }
            format!("struct<{}>", fields.join(","))
        }
        (List(own), List(input)) => format!("array<{}>", inner(own, input.data_type())?),
        (List(own), _) => format!("array<{}>", inner(own, &Null)?),
        _ if let Some((key, value)) = pair_of(own) => {
            let input = pair_of(input).map_or(&Null, |(_, value)| value.data_type());
            format!("map<{},{}>", inner(key, &Null)?, inner(value, input)?)
        }
        (Int8 | Int16, _) if *input == Int32 || widens(&Int32, input) => hive_type(input)?,
        (Int8, _) => "tinyint".to_owned(),
        (Int16, _) => "smallint".to_owned(),
        (Int64, Float64) if may_round => hive_type(input)?,
        (Decimal128(..), Decimal128(..)) => hive_type(&wider(own, input))?,
        _ => hive_type(if widens(own, input) { input } else { own })?,
    })
}
