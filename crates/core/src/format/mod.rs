//! Formats: bytes to rows and back.
//!
//! Most formats have records that stand alone. They give a [`Decoder`] and an [`Encoder`], which run on the workers,
//! and work with any connector that carries bytes. A format whose rows only exist inside a file, as Parquet's do,
//! gives a [`FileReading`] and a [`FileWriting`] instead.

mod decoder;
mod encoder;
mod file_reading;
mod file_writing;
mod writer;

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::framing::{Charset, Multiline, Scanner, Scanning};
use crate::{BoxFuture, Error, Frames, Input, Mode, PlanError, Result};
pub use decoder::{Decoded, Decoder};
pub use encoder::{Encoded, Encoder, Encoding};
pub use file_reading::*;
pub use file_writing::*;
pub use writer::{ChangeFormats, Writer};

/// What the frame of a message with no value begins with. The message's key follows.
pub const TOMBSTONE: &[u8] = b"\0tombstone\0";

/// A format's name, or a map of its `type` and options.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum FormatOption {
    /// The format with its defaults.
    Name(String),
    /// The format's `type` and options.
    Options(Map<String, Value>),
}

/// A format with its options settled. Errors from planning have paths within the format's own options.
pub trait Format: Send + Sync {
    /// The extension of its files, with no dot.
    fn extension(&self) -> &str;

    /// The columns that it gives when the source has no `schema`, if they do not depend on the input.
    fn schema(&self) -> Option<SchemaRef> {
        None
    }

    /// Finds columns that hold everything in `samples` without loss.
    fn infer(&self, _samples: &[Frames]) -> Result<SchemaRef> {
        Err(Error::fatal("this format cannot tell its columns from the input: add a `schema` to the source"))
    }

    /// The fields of [metadata](Decoded::metadata) that its decoders give, for a source's `metadata` option. One called
    /// [`UNCHANGED`](crate::SourcePlan::UNCHANGED) is a list of text.
    fn metadata(&self) -> Vec<Field> {
        Vec::new()
    }

    /// What its records mean, given a source's columns and the fields of metadata that the pipeline asks for. If that is
    /// updating, its decoders give the field [`WEIGHT`](crate::SourcePlan::WEIGHT): 1, -1, or 0 for a row of nulls that
    /// [clears](crate::Chunk::clears) the table. The engine then keeps the rows, fills in the values that
    /// [`UNCHANGED`](crate::SourcePlan::UNCHANGED) lists, and passes over a change that changes nothing.
    fn mode(&self, _columns: &Schema, _metadata: &[&str]) -> Result<Mode, PlanError> {
        Ok(Mode::Append)
    }

    /// How the bytes of its streams stand for characters.
    fn charset(&self) -> Charset<'_> {
        Charset::Unicode
    }

    /// Whether an empty line is a record.
    fn keeps_blank_lines(&self) -> bool {
        false
    }

    /// Finds records in a byte stream, if they are not simply its lines.
    fn scanner(&self, _scanning: &Scanning<'_>) -> Result<Option<Box<dyn Scanner>>> {
        Ok(None)
    }

    /// The format for a source with `multiline`, if that makes a difference. A format that has its own
    /// [`scanner`](Self::scanner) takes `multiline` only by giving one whose scanner joins the lines.
    fn for_multiline(&self, _multiline: &Multiline) -> Option<Arc<dyn Format>> {
        None
    }

    /// A decoder into `schema`, whose columns may be [pruned](crate::schema::pruned). The planner makes one to check
    /// the schema, and each worker makes its own.
    fn decoder(&self, _schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        Err(PlanError::new("this format cannot be read from this source"))
    }

    /// An encoder of rows of `schema`. The planner makes one to check the schema, and each worker makes its own.
    fn encoder(&self, _schema: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        Err(PlanError::new("this format cannot be written to this sink"))
    }

    /// The format to write to this topic, if that makes a difference: a schema registry's subject is named after it.
    fn for_topic(&self, _topic: &str) -> Option<Arc<dyn Format>> {
        None
    }

    /// One try at the service that it needs, such as a schema registry, for `check --connect`. Nothing is sent until
    /// the future is awaited.
    fn probe(&self) -> Option<BoxFuture<Result<()>>> {
        None
    }

    /// How its files are read, if not as a stream of records.
    fn file_reading(&self) -> Option<Arc<dyn FileReading>> {
        None
    }

    /// How files of `schema` are written, if not as a header and then records.
    fn file_writing(&self, _schema: &SchemaRef) -> Result<Option<Arc<dyn FileWriting>>, PlanError> {
        Ok(None)
    }

    /// As [`decoder`](Self::decoder), for a source whose pipeline asks for these fields of metadata. The decoder need
    /// give no others, and fails a record that would be wrong without one of them.
    fn source_decoder(&self, schema: &SchemaRef, _metadata: &[&str]) -> Result<Box<dyn Decoder>, PlanError> {
        self.decoder(schema)
    }

    /// Whether its records are changes, each of which says what it does. Its decoders then also take a frame of
    /// [`TOMBSTONE`] and a message's key.
    fn reads_changes(&self) -> bool {
        false
    }

    /// The format to read the bodies of requests, if that makes a difference: a body may be one record with no framing.
    fn for_bodies(&self) -> Option<Arc<dyn Format>> {
        None
    }

    /// The format to write the keys of this topic, if that makes a difference.
    fn for_keys(&self, _topic: &str) -> Option<Arc<dyn Format>> {
        None
    }

    /// How `input` is written to this topic, if the format has records for changes.
    fn for_changes(&self, _topic: &str, _input: &Input) -> Option<ChangeFormats> {
        None
    }
}
