//! The schema of a sink that is given none.

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use serde_json::{Value, json};
use tailrace_core::PlanError;
use tailrace_core::convert::{canonical_type, item_of};
use tailrace_core::database::ColumnInfo;
use tailrace_core::schema::type_name;

use super::Schema;

const ROW: &str = "Row";

impl Schema {
    /// A record of these columns. A nested record is named for its path, so its name stays when columns are added.
    pub fn derive(columns: &Fields) -> Result<Self, PlanError> {
        Self::of_json(record(columns, ROW)?, &mut |_| Ok(None)).map_err(PlanError::new)
    }
}

/// The name of a column's field.
pub(in crate::avro) fn field_name(column: &str) -> Result<String, PlanError> {
    let field = column.replace(char::is_whitespace, "_");
    if field.starts_with(|c: char| !c.is_ascii_digit()) && field.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Ok(field);
    }
    let error = PlanError::new(format_args!("`{column}` cannot be the name of an Avro field"));
    Err(error.hint("rename it with `as` in a query: a letter or `_`, and then also digits"))
}

fn record(columns: &Fields, name: &str) -> Result<Value, PlanError> {
    let fields = columns.iter().map(|column| {
        let field = field_name(column.name())?;
        let mut json = json!({"name": field, "type": of_field(column, &format!("{name}.{field}_record"))?});
        if column.is_nullable() {
            json["default"] = Value::Null;
        }
        // With these, a reader of this version finds the column in earlier records.
        let former = ColumnInfo::of(column).former_names.into_iter().filter(|name| columns.find(name).is_none());
        let aliases = Vec::from_iter(former.filter_map(|name| field_name(&name).ok()));
        if !aliases.is_empty() {
            json["aliases"] = aliases.into();
        }
        Ok(json)
    });
    Ok(json!({"type": "record", "name": name, "fields": fields.collect::<Result<Value, _>>()?}))
}

/// `name` is for the record in it, if there is one.
fn of_field(column: &Field, name: &str) -> Result<Value, PlanError> {
    let logical = |kind: &str, logical: &str| json!({"type": kind, "logicalType": logical});
    let json = match column.data_type() {
        DataType::Struct(fields) => record(fields, name)?,
        DataType::Map(entries, _)
            if let DataType::Struct(pair) = entries.data_type()
                && pair[0].data_type().is_string() =>
        {
            json!({"type": "map", "values": of_field(&pair[1], name)?})
        }
        kind if let Some(item) = item_of(kind) => json!({"type": "array", "items": of_field(item, name)?}),
        DataType::Time32(_) | DataType::Time64(_) => logical("long", "time-micros"),
        kind => match canonical_type(kind) {
            DataType::Boolean => "boolean".into(),
            DataType::Int32 => "int".into(),
            DataType::Int64 => "long".into(),
            DataType::Float32 => "float".into(),
            DataType::Float64 => "double".into(),
            DataType::Binary => "bytes".into(),
            DataType::Date32 => logical("int", "date"),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => logical("long", "timestamp-nanos"),
            DataType::Timestamp(..) => logical("long", "timestamp-micros"),
            DataType::Decimal128(precision, scale) => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            _ if kind.is_string() || matches!(kind, DataType::Null | DataType::Dictionary(..)) => "string".into(),
            _ => {
                let message = format!("Avro has no type for `{}`, which is {}", column.name(), type_name(kind));
                return Err(PlanError::new(message).hint("cast it to a number or to text"));
            }
        },
    };
    Ok(if column.is_nullable() { json!(["null", json]) } else { json })
}
