//! The JSON Schema of a sink's columns.

use arrow::array::new_empty_array;
use arrow::datatypes::{DataType, Field, Fields};
use serde_json::{Map, Value, json};
use tailrace_core::PlanError;
use tailrace_core::convert::{item_of, pair_of};

use crate::registry::{Language, Reference};
use crate::values::{Shape, Spelling, TextWriter};

pub(super) const TITLE: &str = "Row";

pub(super) struct Schema {
    json: Value,
    text: String,
}

impl Schema {
    pub fn derive(columns: &Fields, spelling: &Spelling) -> Result<Self, PlanError> {
        let mut json = json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": TITLE});
        for (keyword, value) in object(columns, spelling)?.as_object().into_iter().flatten() {
            json[keyword] = value.clone();
        }
        Ok(Self { text: json.to_string(), json })
    }
}

/// A registry takes a new property for a compatible change only if the object allowed no others before.
fn object(columns: &Fields, spelling: &Spelling) -> Result<Value, PlanError> {
    let properties = columns.iter().map(|column| Ok((column.name().clone(), of_field(column, spelling)?)));
    let properties = properties.collect::<Result<Map<_, _>, PlanError>>()?;
    let mut json = json!({"type": "object", "properties": properties, "additionalProperties": false});
    let required = Vec::from_iter(columns.iter().filter(|column| !column.is_nullable()).map(|column| column.name()));
    if !required.is_empty() {
        json["required"] = json!(required);
    }
    Ok(json)
}

fn of_field(column: &Field, spelling: &Spelling) -> Result<Value, PlanError> {
    let json = match column.data_type() {
        DataType::LargeUtf8 | DataType::Null => return Ok(json!({})),
        DataType::Struct(fields) => object(fields, spelling)?,
        kind if let Some((_, value)) = pair_of(kind) => {
            json!({"type": "object", "additionalProperties": of_field(value, spelling)?})
        }
        kind if let Some(item) = item_of(kind) => json!({"type": "array", "items": of_field(item, spelling)?}),
        DataType::Boolean => json!({"type": "boolean"}),
        kind if kind.is_integer() => json!({"type": "integer"}),
        // The format's options may have a time written as a number.
        kind => match TextWriter::new(&new_empty_array(kind), spelling).map_err(PlanError::new)?.shape() {
            Shape::Bare | Shape::Float => json!({"type": "number"}),
            Shape::Plain | Shape::Text => json!({"type": "string"}),
        },
    };
    Ok(if column.is_nullable() { json!({"oneOf": [{"type": "null"}, json]}) } else { json })
}

fn properties(schema: &Value) -> Option<Fields> {
    Some(schema["properties"].as_object()?.iter().map(|(name, schema)| property(name, schema)).collect())
}

/// The column of a property that is spelled as [`of_field`] spells it. Any other is `json`.
fn property(name: &str, schema: &Value) -> Field {
    let value = schema["oneOf"].get(1).unwrap_or(schema);
    let kind = match value["type"].as_str() {
        Some("boolean") => DataType::Boolean,
        Some("integer") => DataType::Int64,
        Some("number") => DataType::Float64,
        Some("string") => DataType::Utf8,
        Some("array") => DataType::List(property("item", &value["items"]).into()),
        _ => properties(value).map_or(DataType::LargeUtf8, DataType::Struct),
    };
    Field::new(name, kind, schema.get("type").is_none())
}

impl Language for Schema {
    const TYPE: &'static str = "JSON";
    const NAME: &'static str = "JSON Schema";

    fn from_registry(text: &str, _imports: Vec<(Reference, String)>) -> Result<Self, String> {
        Ok(Self { json: serde_json::from_str(text).map_err(|error| error.to_string())?, text: text.to_owned() })
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn fields(&self) -> Option<Fields> {
        properties(&self.json)
    }
}
