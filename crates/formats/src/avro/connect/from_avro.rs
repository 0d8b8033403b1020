//! An Avro schema as a Connect schema.

use arrow::datatypes::TimeUnit;
use serde_json::{Value, json};
use tailrace_core::{Error, Result};

use super::{DECIMAL, PRECISION};
use crate::avro::schema::{Id, Kind, Logical, Schema, Type};

/// A few types that name each other twice spell out more than memory holds.
const MAX_TYPES: usize = 50_000;
/// A record may hold itself. What lies deeper has no type, and is read as its JSON.
const MAX_LEVELS: usize = 16;

pub(super) fn schema(schema: &Schema) -> Result<Value> {
    translate(schema, schema.root, 0, &mut 0)
}

fn translate(schema: &Schema, id: Id, level: usize, count: &mut usize) -> Result<Value> {
    *count += 1;
    if *count > MAX_TYPES {
        return Err(Error::invalid(format_args!("its schema has over {MAX_TYPES} fields")));
    }
    let own = match schema.alternatives(id)[..] {
        [only] if level <= MAX_LEVELS => &schema[only],
        _ => return Ok(json!({})),
    };
    let mut inner = |id| translate(schema, id, level + 1, count);
    let mut connect = match &own.kind {
        Kind::Record(members) => {
            let mut fields = Vec::new();
            for member in members {
                let mut field = inner(member.id)?;
                field["field"] = member.name.as_str().into();
                fields.push(field);
            }
            json!({"type": "struct", "fields": fields})
        }
        Kind::Array(item) => json!({"type": "array", "items": inner(*item)?}),
        Kind::Map(value) => json!({"type": "map", "keys": {"type": "string"}, "values": inner(*value)?}),
        Kind::Int => json!({"type": "int32"}),
        Kind::Long => json!({"type": "int64"}),
        Kind::Fixed(_) => json!({"type": "bytes"}),
        Kind::Enum { .. } => json!({"type": "string"}),
        kind => json!({"type": kind.word()}),
    };
    if let Some((name, parameters)) = meaning(own) {
        (connect["name"], connect["parameters"]) = (name.into(), parameters);
    }
    Ok(connect)
}

/// The name and the parameters of its Connect type. Writers other than Connect have only Avro's logical types.
fn meaning(own: &Type) -> Option<(&str, Value)> {
    if let Some((name, parameters)) = own.connect.as_deref() {
        return Some((name, parameters.clone()));
    }
    let name = match own.logical? {
        Logical::Decimal { precision, scale } => {
            return Some((DECIMAL, json!({"scale": scale.to_string(), PRECISION: precision.to_string()})));
        }
        Logical::Date => "io.debezium.time.Date",
        Logical::Time(TimeUnit::Millisecond) => "io.debezium.time.Time",
        Logical::Time(_) => "io.debezium.time.MicroTime",
        Logical::Timestamp(TimeUnit::Millisecond) => "io.debezium.time.Timestamp",
        Logical::Timestamp(TimeUnit::Nanosecond) => "io.debezium.time.NanoTimestamp",
        Logical::Timestamp(_) => "io.debezium.time.MicroTimestamp",
        Logical::Uuid if own.kind == Kind::String => "io.debezium.data.Uuid",
        Logical::Uuid | Logical::BigDecimal | Logical::Duration => return None,
    };
    Some((name, Value::Null))
}
