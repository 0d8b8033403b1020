//! The columns that hold a message's values.

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use tailrace_core::schema::{json, map, timestamp, timestamp_nanos};

use crate::protobuf::known::{DURATION, Known, is_json};

/// A few messages that name each other twice spell out more columns than memory holds.
const MAX_COLUMNS: usize = 10_000;
/// State keeps columns in Arrow's IPC format, which nests only so far. What lies deeper is `json`.
const MAX_LEVELS: usize = 24;

pub(in crate::protobuf) fn columns(message: &MessageDescriptor, keeps_nanoseconds: bool) -> Result<Fields, String> {
    let failed = |why: &str| format!("the message `{}` has {why}", message.full_name());
    match (Unfolding { keeps_nanoseconds, within: Vec::new(), count: 0 }).message(message, 0) {
        Some(fields) if fields.is_empty() => Err(failed("no fields")),
        Some(fields) => Ok(fields),
        None => Err(failed(&format!("over {MAX_COLUMNS} fields, counting those that are nested"))),
    }
}

/// Its methods give `None` past the limit on columns.
struct Unfolding {
    keeps_nanoseconds: bool,
    /// The messages around the current field.
    within: Vec<MessageDescriptor>,
    count: usize,
}

impl Unfolding {
    fn message(&mut self, message: &MessageDescriptor, level: usize) -> Option<Fields> {
        self.within.push(message.clone());
        let fields = message.fields().map(|field| Some(Field::new(field.name(), self.field(&field, level)?, true)));
        let fields = fields.collect();
        self.within.pop();
        fields
    }

    fn field(&mut self, field: &FieldDescriptor, level: usize) -> Option<DataType> {
        self.count = Some(self.count + 1).filter(|count| *count <= MAX_COLUMNS)?;
        Some(match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let (key, value) = (entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind());
                map(self.value(&key, level)?, self.value(&value, level + 2)?)
            }
            kind if field.is_list() => DataType::new_list(self.value(&kind, level + 1)?, true),
            kind => self.value(&kind, level)?,
        })
    }

    fn value(&mut self, kind: &Kind, level: usize) -> Option<DataType> {
        Some(match kind {
            Kind::Bool => DataType::Boolean,
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => DataType::Int32,
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => DataType::Int64,
            Kind::Uint64 | Kind::Fixed64 => DataType::Decimal128(20, 0),
            Kind::Float => DataType::Float32,
            Kind::Double => DataType::Float64,
            Kind::String | Kind::Enum(_) => DataType::Utf8,
            Kind::Bytes => DataType::Binary,
            Kind::Message(message) => match Known::of(message) {
                Some(Known::Timestamp) if self.keeps_nanoseconds => timestamp_nanos(),
                Some(Known::Timestamp) => timestamp(),
                Some(Known::Duration) => DURATION,
                Some(Known::Date) => DataType::Date32,
                Some(Known::TimeOfDay) => DataType::Time64(TimeUnit::Microsecond),
                Some(Known::Decimal) => DataType::Utf8,
                Some(Known::Wrapper(field)) => self.value(&field.kind(), level)?,
                None if is_json(message) || message.fields().len() == 0 => json(),
                None if level >= MAX_LEVELS || self.within.contains(message) => json(),
                None => DataType::Struct(self.message(message, level + 1)?),
            },
        })
    }
}
