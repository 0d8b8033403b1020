//! The fields of a message, beside its value, as columns.

use std::str::from_utf8;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryBuilder, Int32Array, Int64Builder, MapBuilder, StringArray, StringBuilder,
    TimestampMicrosecondBuilder,
};
use arrow::datatypes::DataType;
use tailrace_core::{Error, Result, SourcePlan, schema};

use crate::fetcher::Message;

pub(super) const OP: &str = "op";
const NAMES: [&str; 9] =
    ["topic", "partition", "offset", "timestamp", "key", "key_bytes", "headers", "header_bytes", OP];

/// Each field's name and type.
pub(super) fn fields() -> Vec<(&'static str, DataType)> {
    let empty = Metadata::new(&NAMES).finish("", 0);
    NAMES.into_iter().zip(empty.iter().map(|column| column.data_type().clone())).collect()
}

/// The columns of one chunk.
pub(super) struct Metadata {
    columns: Vec<Column>,
    rows: usize,
    /// Roughly what the keys and headers take.
    pub size_bytes: usize,
}

enum Column {
    Topic,
    Partition,
    Offset(Int64Builder),
    Timestamp(TimestampMicrosecondBuilder),
    Key(StringBuilder),
    KeyBytes(BinaryBuilder),
    Headers(MapBuilder<StringBuilder, StringBuilder>),
    HeaderBytes(MapBuilder<StringBuilder, BinaryBuilder>),
    Op(StringBuilder),
    Weight(Int64Builder),
}

/// Where a name is repeated the last header counts, as with Java's `lastHeader`.
fn distinct_headers(message: &Message) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    message.headers().collect::<indexmap::IndexMap<_, _>>().into_iter()
}

/// Bytes that [`Metadata::check`] has seen to be text.
fn text(bytes: &[u8]) -> &str {
    from_utf8(bytes).unwrap_or_default()
}

impl Metadata {
    pub fn new(names: &[impl AsRef<str>]) -> Self {
        let column = |name: &str| match name {
            "topic" => Column::Topic,
            "partition" => Column::Partition,
            "offset" => Column::Offset(Int64Builder::new()),
            "timestamp" => Column::Timestamp(TimestampMicrosecondBuilder::new().with_data_type(schema::timestamp())),
            "key" => Column::Key(StringBuilder::new()),
            "key_bytes" => Column::KeyBytes(BinaryBuilder::new()),
            "headers" => Column::Headers(MapBuilder::new(None, StringBuilder::new(), StringBuilder::new())),
            "header_bytes" => Column::HeaderBytes(MapBuilder::new(None, StringBuilder::new(), BinaryBuilder::new())),
            OP => Column::Op(StringBuilder::new()),
            SourcePlan::WEIGHT => Column::Weight(Int64Builder::new()),
            _ => unreachable!("the planner asks only for fields that are offered"),
        };
        Self { columns: names.iter().map(|name| column(name.as_ref())).collect(), rows: 0, size_bytes: 0 }
    }

    /// Whether a column tells a tombstone from other messages. If none does, tombstones are skipped.
    pub fn marks_tombstones(&self) -> bool {
        self.columns.iter().any(|column| matches!(column, Column::Op(_) | Column::Weight(_)))
    }

    /// Fails a message that has a field which does not fit its column.
    #[inline]
    pub fn check(&self, message: &Message) -> Result<()> {
        let is_binary = |bytes: Option<&[u8]>| bytes.is_some_and(|bytes| from_utf8(bytes).is_err());
        for column in &self.columns {
            let flaw = match column {
                Column::Key(_) if is_binary(message.key()) => "its key is not UTF-8: read the metadata `key_bytes`",
                Column::Headers(_) | Column::HeaderBytes(_)
                    if message.headers().any(|(name, _)| is_binary(Some(name))) =>
                {
                    "the name of one of its headers is not UTF-8"
                }
                Column::Headers(_) if message.headers().any(|(_, value)| is_binary(value)) => {
                    "one of its headers is not UTF-8: read the metadata `header_bytes`"
                }
                Column::Timestamp(_) if message.timestamp_ms().is_some_and(|ms| ms.checked_mul(1000).is_none()) => {
                    "its timestamp is out of range"
                }
                _ => continue,
            };
            return Err(Error::invalid(flaw));
        }
        Ok(())
    }

    /// Adds a message that has passed [`check`](Self::check).
    #[inline]
    pub fn push(&mut self, message: &Message) -> Result<()> {
        self.rows += 1;
        for column in &mut self.columns {
            match column {
                Column::Topic | Column::Partition => {}
                Column::Op(ops) => ops.append_value(if message.value().is_some() { "upsert" } else { "delete" }),
                Column::Weight(weights) => weights.append_value(if message.value().is_some() { 1 } else { -1 }),
                Column::Offset(offsets) => offsets.append_value(message.offset()),
                Column::Timestamp(times) => times.append_option(message.timestamp_ms().map(|ms| ms * 1000)),
                Column::Key(keys) => keys.append_option(message.key().map(text)),
                Column::KeyBytes(keys) => keys.append_option(message.key()),
                Column::Headers(maps) => {
                    for (name, value) in distinct_headers(message) {
                        maps.keys().append_value(text(name));
                        maps.values().append_option(value.map(text));
                    }
                    maps.append(true)?;
                }
                Column::HeaderBytes(maps) => {
                    for (name, value) in distinct_headers(message) {
                        maps.keys().append_value(text(name));
                        maps.values().append_option(value);
                    }
                    maps.append(true)?;
                }
            }
            self.size_bytes += match column {
                Column::Key(_) | Column::KeyBytes(_) => message.key().map_or(0, <[u8]>::len),
                Column::Headers(_) | Column::HeaderBytes(_) => {
                    message.headers().map(|(name, value)| name.len() + value.map_or(0, <[u8]>::len)).sum()
                }
                _ => 0,
            };
        }
        Ok(())
    }

    pub fn finish(self, topic: &str, partition: i32) -> Vec<ArrayRef> {
        let array = |column| -> ArrayRef {
            match column {
                Column::Topic => Arc::new(StringArray::new_repeated(topic, self.rows)),
                Column::Partition => Arc::new(Int32Array::from_value(partition, self.rows)),
                Column::Offset(mut numbers) | Column::Weight(mut numbers) => Arc::new(numbers.finish()),
                Column::Timestamp(mut times) => Arc::new(times.finish()),
                Column::Key(mut texts) | Column::Op(mut texts) => Arc::new(texts.finish()),
                Column::KeyBytes(mut keys) => Arc::new(keys.finish()),
                Column::Headers(mut maps) => Arc::new(maps.finish()),
                Column::HeaderBytes(mut maps) => Arc::new(maps.finish()),
            }
        };
        self.columns.into_iter().map(array).collect()
    }
}
