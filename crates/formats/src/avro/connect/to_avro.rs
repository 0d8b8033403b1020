//! A Connect schema as the Avro schema from which a converter gets it back.

use std::collections::HashSet;

use serde_json::{Value, json};
use tailrace_core::PlanError;

use super::{DECIMAL, PRECISION};
use crate::avro::schema::field_name;

/// Each struct in `connect` has a name, and those of one name are equal.
pub(super) fn schema(connect: &Value) -> Result<Value, PlanError> {
    translate(connect, &mut HashSet::new())
}

fn translate<'a>(connect: &'a Value, defined: &mut HashSet<&'a str>) -> Result<Value, PlanError> {
    let name = connect["name"].as_str().unwrap_or_default();
    let optional = |avro: Value| if connect["optional"] == true { json!(["null", avro]) } else { avro };
    let mut avro = match connect["type"].as_str().unwrap_or_default() {
        "struct" if !defined.insert(name) => return Ok(optional(name.into())),
        "struct" => {
            let mut fields = Vec::new();
            for field in connect["fields"].as_array().into_iter().flatten() {
                let own_name = field_name(field["field"].as_str().unwrap_or_default())?;
                let mut avro = json!({"name": own_name, "type": translate(field, defined)?});
                if field["optional"] == true {
                    avro["default"] = Value::Null;
                }
                fields.push(avro);
            }
            json!({"type": "record", "name": name, "fields": fields})
        }
        "array" => json!({"type": "array", "items": translate(&connect["items"], defined)?}),
        "map" => json!({"type": "map", "values": translate(&connect["values"], defined)?}),
        "int32" => json!({"type": "int"}),
        "int64" => json!({"type": "long"}),
        word => json!({"type": word}),
    };
    for part in ["name", "version", "parameters"].into_iter().filter(|part| !connect[part].is_null()) {
        avro[format!("connect.{part}")] = connect[part].clone();
    }
    if name == DECIMAL {
        let number = |key: &str| json!(connect["parameters"][key].as_str().and_then(|text| text.parse::<u32>().ok()));
        (avro["logicalType"], avro["precision"], avro["scale"]) =
            ("decimal".into(), number(PRECISION), number("scale"));
    }
    Ok(optional(avro))
}
