//! A place in a stream from which another run can go on.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) const VERSION: u32 = 1;

/// The end of a whole record, with all that a [`Framer`](super::Framer) needs to go on from there in another run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub(super) version: u32,
    /// In bytes of the scanner's input.
    pub(super) offset: u64,
    pub(super) place: u64,
    /// Whether the scanner's input is not the stream itself but its UTF-8.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) transcoded: bool,
    #[serde(default, skip_serializing_if = "Bytes::is_empty", with = "text_or_bytes")]
    pub(super) layout: Bytes,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(super) state: Value,
}

/// The beginning of a stream.
impl Default for Mark {
    fn default() -> Self {
        Self { version: VERSION, offset: 0, place: 1, transcoded: false, layout: Bytes::new(), state: Value::Null }
    }
}

impl Mark {
    /// The byte of the stream that a framer made from this mark must be given first. It is always 0 for text that is
    /// not UTF-8: the framer reads that again and passes over what it gave before.
    pub fn offset(&self) -> u64 {
        if self.transcoded { 0 } else { self.offset }
    }
}

/// Most layouts are text, which is shorter in JSON than a list of numbers.
mod text_or_bytes {
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(layout: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(layout) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.collect_seq(layout.iter()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Text(String),
            Bytes(Vec<u8>),
        }
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Text(text) => text.into(),
            Stored::Bytes(bytes) => bytes.into(),
        })
    }
}
