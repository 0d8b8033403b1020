//! What no typed column can hold, such as a message within itself, as Protobuf's own JSON.

use prost_reflect::{DynamicMessage, FieldDescriptor, MessageDescriptor, SerializeOptions};
use serde_json::Value;

use crate::protobuf::wire::{Field, Flaw};

/// The names, numbers and defaults are those that columns would have.
const OPTIONS: SerializeOptions =
    SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false).skip_default_fields(false);
/// A double holds every integer up to this.
const EXACT: f64 = (1_u64 << 53) as f64;

pub(super) enum Json {
    Message(MessageDescriptor),
    /// A whole list or map.
    Repeated(FieldDescriptor),
}

impl Json {
    pub fn text(&self, parts: &[Field<'_>]) -> Result<String, Flaw> {
        let mut bytes = Vec::new();
        let mut json = match self {
            Self::Message(message) => {
                for part in parts {
                    bytes.extend_from_slice(part.message()?.rest);
                }
                to_json(message, &bytes)?
            }
            Self::Repeated(field) => {
                parts.iter().for_each(|part| part.put(&mut bytes));
                to_json(field.parent_message(), &bytes)?.get_mut(field.name()).map(Value::take).unwrap_or_default()
            }
        };
        normalize(&mut json);
        Ok(json.to_string())
    }
}

fn to_json(message: &MessageDescriptor, bytes: &[u8]) -> Result<Value, Flaw> {
    let message = DynamicMessage::decode(message.clone(), bytes).map_err(Flaw::of_library)?;
    message.serialize_with_options(serde_json::value::Serializer, &OPTIONS).map_err(Flaw::of_library)
}

/// Sorts keys, whose order would otherwise differ from run to run, and writes a whole number with no point.
fn normalize(json: &mut Value) {
    match json {
        Value::Object(members) => {
            members.sort_keys();
            members.values_mut().for_each(normalize);
        }
        Value::Array(items) => items.iter_mut().for_each(normalize),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() <= EXACT) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}
