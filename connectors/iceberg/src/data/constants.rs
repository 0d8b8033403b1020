//! The values of columns that a file lacks: from its partition, or else from the column's initial default.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray, MapArray, StringArray,
    StructArray, new_empty_array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::concat;
use arrow::datatypes::DataType;
use serde_json::Value;
use tailrace_core::{Error, Result};

use super::footer::Footer;
use super::project::{Constants, exactly};
use crate::spec::arrow::to_field;
use crate::spec::manifest::DataFile;
use crate::spec::metadata::TableMetadata;
use crate::spec::schema::{Field, Type};
use crate::spec::transform::Transform;
use crate::spec::value::Literal;

/// For those of `fields` and of the fields within them that the file lacks, and that have such a value.
pub fn constants(fields: &[Field], file: &DataFile, footer: &Footer, table: &TableMetadata) -> Result<Constants> {
    let partition = table.spec_with(file.spec_id)?.fields.iter().zip(&file.partition);
    let identities = Vec::from_iter(partition.filter(|(field, _)| field.transform == Transform::Identity));
    let (mut constants, mut left) = (Constants::default(), Vec::from_iter(fields));
    while let Some(field) = left.pop() {
        left.extend(field.kind.children());
        let value = match (identities.iter().find(|(own, _)| own.source_id == field.id), default_of(field)) {
            (None, None) => continue,
            _ if footer.has(field.id) => continue,
            (Some((_, value)), _) => of_literal(value.as_ref(), to_field(field)?.data_type()),
            (None, Some(default)) => of_json(default, field),
        };
        let name = &field.name;
        constants.insert(field.id, value.map_err(|why| why.context(format_args!("the value of the column `{name}`")))?);
    }
    Ok(constants)
}

pub fn default_of(field: &Field) -> Option<&Value> {
    field.other.get("initial-default").filter(|default| !default.is_null())
}

fn of_literal(value: Option<&Literal>, kind: &DataType) -> Result<ArrayRef> {
    let plain: ArrayRef = match value {
        None => return Ok(new_null_array(kind, 1)),
        Some(Literal::Boolean(value)) => Arc::new(BooleanArray::from(vec![*value])),
        Some(Literal::Integer(days)) if *kind == DataType::Date32 => {
            exactly(&Int64Array::from(vec![*days]), &DataType::Int32)?
        }
        Some(Literal::Integer(value)) => Arc::new(Int64Array::from(vec![*value])),
        Some(Literal::Float(bits)) => Arc::new(Float64Array::from(vec![f64::from_bits(*bits)])),
        Some(Literal::Decimal(value)) => {
            let scale = if let DataType::Decimal128(_, scale) = kind { *scale } else { 0 };
            Arc::new(Decimal128Array::from(vec![*value]).with_precision_and_scale(38, scale)?)
        }
        Some(Literal::Text(text)) => Arc::new(StringArray::from(vec![text.as_str()])),
        Some(Literal::Bytes(bytes)) => Arc::new(BinaryArray::from_vec(vec![bytes])),
    };
    exactly(&plain, kind)
}

/// An array of one value, from the JSON form that defaults have.
fn of_json(value: &Value, field: &Field) -> Result<ArrayRef> {
    let arrow = to_field(field)?;
    let invalid = || Error::fatal(format_args!("{value} is no {}", field.kind));
    let all = |values: &Value, field: &Field| -> Result<ArrayRef> {
        let values = values.as_array().ok_or_else(invalid)?.iter().map(|value| of_json(value, field));
        let mut values = values.collect::<Result<Vec<_>>>()?;
        values.push(new_empty_array(to_field(field)?.data_type()));
        Ok(concat(&Vec::from_iter(values.iter().map(AsRef::as_ref)))?)
    };
    let spanning = |items: usize| OffsetBuffer::from_lengths([items]);
    match (&field.kind, arrow.data_type(), value) {
        (_, kind, Value::Null) => Ok(new_null_array(kind, 1)),
        (Type::Struct(fields), DataType::Struct(arrow), Value::Object(values)) => {
            let child = |field: &Field| {
                of_json(values.get(&field.id.to_string()).or(default_of(field)).unwrap_or(&Value::Null), field)
            };
            let children = fields.iter().map(child).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new_with_length(arrow.clone(), children, None, 1)?))
        }
        (Type::List(element), DataType::List(item), _) => {
            let items = all(value, element)?;
            Ok(Arc::new(ListArray::try_new(item.clone(), spanning(items.len()), items, None)?))
        }
        (Type::Map(pair), DataType::Map(entry, _), _) if let DataType::Struct(arrow) = entry.data_type() => {
            let columns = vec![all(&value["keys"], &pair[0])?, all(&value["values"], &pair[1])?];
            let (offsets, entries) = (spanning(columns[0].len()), StructArray::try_new(arrow.clone(), columns, None)?);
            Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, None, false)?))
        }
        (Type::Uuid | Type::Fixed(_) | Type::Binary, kind, Value::String(digits)) => {
            let bytes = hex::decode(digits.replace('-', "")).map_err(|_| invalid())?;
            of_literal(Some(&Literal::Bytes(bytes)), kind)
        }
        (_, kind, Value::String(text)) => exactly(&StringArray::from(vec![text.as_str()]), kind),
        (_, kind, Value::Number(_) | Value::Bool(_)) => exactly(&StringArray::from(vec![value.to_string()]), kind),
        _ => Err(invalid()),
    }
}
