//! The fields of a message, beside its payload, as columns.

use std::str::from_utf8;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, Int32Array, MapBuilder, StringArray, StringBuilder, TimestampMicrosecondArray,
};
use arrow::datatypes::DataType;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use indexmap::IndexMap;
use tailrace_core::{Error, Result, schema};

use super::entry::Message;
use super::position::EntryId;

const NAMES: [&str; 8] =
    ["topic", "partition", "message_id", "key", "key_bytes", "properties", "publish_time", "event_time"];

/// A message whose payload is in a chunk.
pub(super) struct Row {
    pub entry: EntryId,
    pub publish_ms: u64,
    pub message: Message,
}

/// Each field's name and type.
pub(super) fn fields() -> Vec<(&'static str, DataType)> {
    NAMES.into_iter().map(|name| (name, column(name, "", None, &[]).data_type().clone())).collect()
}

impl Row {
    /// Fails if one of these fields does not fit its column.
    pub fn check(&self, names: &[String]) -> Result<()> {
        let (metadata, is_binary) = (&self.message.metadata, |bytes: &Bytes| from_utf8(bytes).is_err());
        for name in names {
            let flaw = match &**name {
                "key" if self.key().as_ref().is_some_and(is_binary) => {
                    "its key is not UTF-8: read the metadata `key_bytes`"
                }
                "properties" if metadata.properties.iter().any(|it| is_binary(&it.name) || is_binary(&it.value)) => {
                    "one of its properties is not UTF-8"
                }
                "publish_time" if micros(self.publish_ms).is_none() => "its publish time is out of range",
                "event_time" if micros(metadata.event_ms()).is_none() => "its event time is out of range",
                _ => continue,
            };
            return Err(Error::invalid(flaw));
        }
        Ok(())
    }

    /// Roughly what its key and properties take.
    pub fn size_bytes(&self) -> usize {
        let metadata = &self.message.metadata;
        metadata.key().len() + metadata.properties.iter().map(|it| it.name.len() + it.value.len()).sum::<usize>()
    }

    fn key(&self) -> Option<Bytes> {
        let (metadata, key) = (&self.message.metadata, self.message.metadata.key.as_ref()?);
        let decoded = metadata.is_key_base64().then(|| BASE64_STANDARD.decode(key).ok()).flatten();
        Some(decoded.map_or_else(|| key.clone(), Bytes::from))
    }
}

fn micros(milliseconds: u64) -> Option<i64> {
    i64::try_from(milliseconds).ok()?.checked_mul(1000)
}

/// Bytes that [`Row::check`] has seen to be text.
fn text(bytes: &[u8]) -> &str {
    from_utf8(bytes).unwrap_or_default()
}

/// The field of this name, of rows that have passed [`Row::check`].
pub(super) fn column(name: &str, topic: &str, partition: Option<u32>, rows: &[Row]) -> ArrayRef {
    let partition = partition.map(u32::cast_signed);
    let times = |time_ms: fn(&Row) -> u64| -> ArrayRef {
        let times = rows.iter().map(|row| micros(time_ms(row)).filter(|time| *time > 0));
        Arc::new(TimestampMicrosecondArray::from_iter(times).with_data_type(schema::timestamp()))
    };
    match name {
        "topic" => Arc::new(StringArray::new_repeated(topic, rows.len())),
        "partition" => Arc::new(Int32Array::from(vec![partition; rows.len()])),
        "message_id" => Arc::new(StringArray::from_iter_values(rows.iter().map(|row| {
            let index = row.message.index.map_or(String::new(), |index| format!(":{index}"));
            format!("{}:{}{index}", row.entry, partition.unwrap_or(-1))
        }))),
        "key" => Arc::new(StringArray::from_iter(rows.iter().map(|row| Some(text(&row.key()?).to_owned())))),
        "key_bytes" => Arc::new(BinaryArray::from_iter(rows.iter().map(Row::key))),
        "properties" => {
            let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
            for row in rows {
                let properties = row.message.metadata.properties.iter();
                for (name, value) in properties.map(|it| (text(&it.name), text(&it.value))).collect::<IndexMap<_, _>>()
                {
                    maps.keys().append_value(name);
                    maps.values().append_value(value);
                }
                maps.append(true).expect("each key has a value");
            }
            Arc::new(maps.finish())
        }
        "publish_time" => times(|row| row.publish_ms),
        "event_time" => times(|row| row.message.metadata.event_ms()),
        _ => unreachable!("the planner asks only for fields that are offered"),
    }
}
