//! A tuple is a record without its names. Values pass as they are written, so only the `json` format interprets them.

use std::fmt;

use arrow::datatypes::Schema;
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;
use tailrace_core::{Error, Result};

use super::Inlet;

/// A record of one input. It displays as the `stream` and the `tuple` of a message.
pub struct Tuple<'a>(IndexMap<String, &'a RawValue>, &'a Inlet);

impl<'a> Tuple<'a> {
    pub fn of(record: &'a [u8], input: &'a Inlet) -> Result<Self> {
        let tuple = Self(serde_json::from_slice(record).map_err(Error::invalid)?, input);
        match tuple.own_stream().filter(|stream| stream.starts_with("\"__")) {
            Some(stream) => {
                Err(Error::invalid(format_args!("the stream {stream} begins with `__`, as only Storm's own may")))
            }
            None => Ok(tuple),
        }
    }

    /// A column's value as JSON. A tuple that was stored before the column was added has none.
    fn value(&self, column: &str) -> &str {
        self.0.get(column).map_or("null", |value| value.get())
    }

    fn own_stream(&self) -> Option<&str> {
        Some(self.value(self.1.schema.field(self.1.stream_column?).name())).filter(|stream| *stream != "null")
    }
}

impl fmt::Display for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.own_stream() {
            Some(stream) => write!(f, r#""stream":{stream},"tuple":["#)?,
            None => write!(f, r#""stream":{},"tuple":["#, Value::from(self.1.origin().1))?,
        }
        for (index, field) in self.1.fields().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, self.value(field.name()))?;
        }
        f.write_str("]")
    }
}

/// The record of `schema` whose values are `tuple`.
pub fn record(tuple: &RawValue, schema: &Schema) -> Result<Vec<u8>> {
    let values: Vec<&RawValue> =
        serde_json::from_str(tuple.get()).map_err(|_| Error::invalid("the tuple is not an array"))?;
    if values.len() != schema.fields().len() {
        let (count, columns) = (values.len(), tailrace_core::schema::describe(schema.fields()));
        return Err(Error::invalid(format_args!("the tuple needs a value for each of ({columns}), and has {count}")));
    }
    let members: IndexMap<_, _> = schema.fields().iter().map(|field| field.name()).zip(values).collect();
    serde_json::to_vec(&members).map_err(Error::invalid)
}

pub const DEFAULT_STREAM: &str = "default";
