//! A format, planned for the input of one sink.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;

use super::Format;
use super::encoder::{Encoded, Encoder, Encoding};
use crate::framing::Framing;
use crate::{Error, PlanError, Result};

/// The parts of a format that has [records for changes](Format::for_changes).
#[derive(Clone)]
pub struct ChangeFormats {
    /// For rows that are added, or that replace their key's row.
    pub rows: Arc<dyn Format>,
    /// For deletes, given every column with null outside the key.
    pub deletes: Arc<dyn Format>,
    /// For a message's key, given the key's columns.
    pub keys: Arc<dyn Format>,
}

/// How a sink's rows become bytes: a format, the columns that go into a record, and the framing.
#[derive(Clone)]
pub struct Writer {
    pub(crate) format: Arc<dyn Format>,
    pub(crate) schema: SchemaRef,
    pub(crate) columns: Vec<usize>,
    pub(crate) framing: Option<Framing>,
    pub(crate) header: Bytes,
}

impl Writer {
    /// Writes every column of `input`. `framing` is `None` where each record travels as a message of its own.
    pub fn new(format: Arc<dyn Format>, input: &SchemaRef, framing: Option<Framing>) -> Result<Self, PlanError> {
        Self::of_columns(format, input, (0..input.fields().len()).collect(), framing)
    }

    /// Writes only these columns of `input`.
    pub fn of_columns(
        format: Arc<dyn Format>,
        input: &SchemaRef,
        columns: Vec<usize>,
        framing: Option<Framing>,
    ) -> Result<Self, PlanError> {
        let schema = Arc::new(input.project(&columns).map_err(PlanError::new)?);
        let encoder = format.encoder(&schema).map_err(|error| error.at("format"))?;
        if framing == Some(Framing::Lines) && encoder.is_binary() {
            let error = PlanError::new(format_args!("{} records cannot be written as lines", format.extension()));
            return Err(error.hint("set `framing: length_prefixed`, or write a folder of files").at("format"));
        }
        // A record that is a message, or follows its length, stands alone.
        let header = if framing == Some(Framing::Lines) { encoder.header().into() } else { Bytes::new() };
        Ok(Self { format, schema, columns, framing, header })
    }

    /// The format.
    pub fn format(&self) -> &Arc<dyn Format> {
        &self.format
    }

    /// See [`Encoder::header`]. It is empty unless records are lines.
    pub fn header(&self) -> &Bytes {
        &self.header
    }

    /// A new encoder for the sink's input.
    pub fn encoder(&self) -> Result<Box<dyn Encoder>> {
        self.format.encoder(&self.schema).map_err(Error::fatal)
    }

    /// Encodes rows of the sink's input with one of this writer's encoders.
    pub async fn encode(
        &self,
        encoder: &mut dyn Encoder,
        rows: &RecordBatch,
        capacity_bytes: usize,
    ) -> Result<(Encoded, Vec<(usize, Error)>)> {
        let mut out = Encoding::new(self.framing, capacity_bytes);
        encoder.encode(&rows.project(&self.columns)?, &mut out).await?;
        match out.ends.len() + out.failed.len() {
            count if count == rows.num_rows() => Ok(out.finish()),
            count => Err(Error::fatal(format_args!("the encoder made {count} records of {} rows", rows.num_rows()))),
        }
    }
}
