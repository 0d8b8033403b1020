//! A record that failed, kept with its reason.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int32Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailrace_core::{Error, Result, schema};

use crate::order::Order;

/// A multiple of 4, so that base64 stays whole.
const EXCERPT_BYTES: usize = 2048;

/// A record that failed, kept with its reason. Its serde form is what state holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeadLetter {
    /// Unique, and the same in state and in every copy.
    pub id: String,
    /// When it failed for the last time.
    pub time: DateTime<Utc>,
    /// The pipeline's name.
    pub pipeline: String,
    /// Where it failed.
    pub operator: String,
    /// Where it came from.
    pub source: String,
    /// Its split and its place there, such as `orders.csv:17`.
    pub position: String,
    /// Why it failed.
    pub error: String,
    /// How often it was tried.
    pub attempts: u32,
    /// The raw record if it was not decoded, or else the operator's input row as JSON.
    #[serde(flatten)]
    pub payload: Payload,
    /// Whether the payload is only the record's beginning.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    pub(crate) replay: Replay,
}

/// A dead letter's record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Payload {
    /// One that is UTF-8.
    #[serde(rename = "payload")]
    Text(String),
    /// Any other, in base64.
    #[serde(rename = "payload_base64")]
    Base64(String),
}

/// What it takes to feed the payload to its operator again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Replay {
    /// The stream by which it reached the operator, unless that is its source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The table that it is of, if it failed in a source that has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The layout of its frames, if the payload is a raw record that reached the decoder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Payload>,
    /// A raw record's metadata columns, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Payload>,
    /// Where its record stood among all that were read. The first release did not store it.
    #[serde(default)]
    pub order: Order,
    /// The digest of its record as it was read, if the payload is a row that was made from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<u32>,
}

/// Tells a record from another that is later read at the same position. It is stored, so it must never change.
pub(crate) fn digest(record: &[u8]) -> u32 {
    crc32fast::hash(record)
}

impl Payload {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self::Text(text.to_owned()),
            Err(_) => Self::Base64(BASE64_STANDARD.encode(bytes)),
        }
    }

    pub(crate) fn bytes(&self) -> Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.clone().into_bytes()),
            Self::Base64(text) => BASE64_STANDARD.decode(text).map_err(Error::fatal),
        }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        let (Self::Text(text) | Self::Base64(text)) = self;
        text.len()
    }
}

impl DeadLetter {
    /// The columns of the copies that a `dead_letters` sink gets.
    pub fn schema() -> SchemaRef {
        let text = |name| Field::new(name, DataType::Utf8, false);
        Arc::new(Schema::new(vec![
            text("id"),
            Field::new("time", schema::timestamp(), false),
            text("pipeline"),
            text("operator"),
            text("source"),
            text("position"),
            text("error"),
            Field::new("attempts", DataType::Int32, false),
            text("payload").with_nullable(true),
            text("payload_base64").with_nullable(true),
            Field::new("truncated", DataType::Boolean, false),
        ]))
    }

    /// What users see of it.
    pub fn to_json(&self) -> Value {
        let mut json = serde_json::json!(self);
        json.as_object_mut().map(|fields| fields.shift_remove("replay"));
        json
    }

    /// The state's id and the epoch in which it first failed, as its `id` has them.
    pub fn made_in(&self) -> Option<(&str, u64)> {
        let mut parts = self.id.split('-');
        Some((parts.next()?, parts.next()?.parse().ok()?))
    }

    /// The digest of its record as it was read, if that is known.
    pub(crate) fn digest(&self) -> Option<u32> {
        match self.replay.layout {
            Some(_) => Some(digest(&self.payload.bytes().ok()?)),
            None => self.replay.digest,
        }
    }

    /// The same, with only the beginning of a long payload or error, and nothing for a replay.
    pub(crate) fn excerpt(&self) -> Self {
        let clip = |text: &String| text[..text.floor_char_boundary(EXCERPT_BYTES)].to_owned();
        Self {
            id: self.id.clone(),
            pipeline: self.pipeline.clone(),
            operator: self.operator.clone(),
            source: self.source.clone(),
            position: clip(&self.position),
            error: clip(&self.error),
            payload: match &self.payload {
                Payload::Text(text) => Payload::Text(clip(text)),
                Payload::Base64(text) => Payload::Base64(clip(text)),
            },
            truncated: self.truncated || self.payload.size_bytes() > EXCERPT_BYTES,
            replay: Replay::default(),
            ..*self
        }
    }

    /// The same, after further tries in a replay.
    pub(crate) fn failed_again(self, error: String, attempts: u32) -> Self {
        Self { time: Utc::now().trunc_subsecs(6), error, attempts: self.attempts.saturating_add(attempts), ..self }
    }

    pub(crate) fn batch(letters: &[Self]) -> Result<RecordBatch> {
        let text = |field: fn(&Self) -> Option<&String>| -> ArrayRef {
            Arc::new(letters.iter().map(field).collect::<StringArray>())
        };
        let times = letters.iter().map(|letter| letter.time.timestamp_micros());
        let columns = vec![
            text(|letter| Some(&letter.id)),
            Arc::new(TimestampMicrosecondArray::from_iter_values(times).with_data_type(schema::timestamp())),
            text(|letter| Some(&letter.pipeline)),
            text(|letter| Some(&letter.operator)),
            text(|letter| Some(&letter.source)),
            text(|letter| Some(&letter.position)),
            text(|letter| Some(&letter.error)),
            Arc::new(Int32Array::from_iter_values(letters.iter().map(|letter| letter.attempts as i32))),
            text(|letter| if let Payload::Text(text) = &letter.payload { Some(text) } else { None }),
            text(|letter| if let Payload::Base64(text) = &letter.payload { Some(text) } else { None }),
            Arc::new(letters.iter().map(|letter| Some(letter.truncated)).collect::<BooleanArray>()),
        ];
        Ok(RecordBatch::try_new(Self::schema(), columns)?)
    }
}

/// Dead letters, each with its rank in the queue.
pub type Ranked = Vec<(u64, DeadLetter)>;

/// What a replay does with a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It stays as it is.
    Keep,
    /// It is fed to the operator in which it failed.
    Feed,
    /// It is deleted.
    Discard,
}

/// Chooses for each dead letter.
pub type Chooser = Arc<dyn Fn(&DeadLetter) -> Fate + Send + Sync>;
