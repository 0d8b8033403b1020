//! The logs of containers, as Docker's `json-file` driver and the CRI runtimes of Kubernetes write them.
//!
//! The scanner gathers the lines of each record as they stand in the log, and the decoder joins their texts. So a dead
//! letter holds whole lines, and can be replayed.

mod line;
mod open_records;
mod scanner;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::{Decoded, Decoder, Format};
use tailrace_core::framing::{Multiline, Scanner, Scanning};
use tailrace_core::{Error, Frames, Operator, PlanError, Planning, Result, async_trait, schema};

use crate::flat_rows::{FlatRows, Wanted};
use crate::rewritten::{NO_RECORD, Rewritten};
use crate::values::Spelling;
use scanner::ContainerScanner;

/// In the order in which [`rewrite`] puts them.
const COLUMNS: [&str; 3] = ["time", "stream", "message"];

/// The logs of Docker's `json-file` driver and of Kubernetes, as `time`, `stream` and `message`. It joins partial
/// lines, and cannot be written.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Container {}

impl Operator for Container {
    const TYPE: &'static str = "container";
    type Plan = Arc<dyn Format>;

    fn plan(self, _: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        Ok(Arc::new(ContainerFormat { multiline: None }))
    }
}

struct ContainerFormat {
    multiline: Option<Multiline>,
}

impl Format for ContainerFormat {
    fn extension(&self) -> &str {
        "log"
    }

    fn schema(&self) -> Option<SchemaRef> {
        let kinds = [schema::timestamp_nanos(), DataType::Utf8, DataType::Utf8];
        let fields = COLUMNS.into_iter().zip(kinds).map(|(name, kind)| Field::new(name, kind, false));
        Some(Arc::new(Schema::new(Vec::from_iter(fields))))
    }

    fn scanner(&self, scanning: &Scanning<'_>) -> Result<Option<Box<dyn Scanner>>> {
        Ok(Some(Box::new(ContainerScanner::resume(self.multiline.clone(), scanning.state)?)))
    }

    fn for_multiline(&self, multiline: &Multiline) -> Option<Arc<dyn Format>> {
        Some(Arc::new(Self { multiline: Some(multiline.clone()) }))
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        let part = |name: &str| {
            let error = || PlanError::new(format_args!("a container's log has no `{name}`")).suggest(name, COLUMNS);
            COLUMNS.iter().position(|column| *column == name).ok_or_else(error)
        };
        let parts = schema.fields().iter().map(|field| part(field.name())).collect::<Result<_, _>>()?;
        Ok(Box::new(ContainerDecoder { parts, rows: FlatRows::new(schema, &Spelling::default())? }))
    }
}

/// Appends a record's time, stream and message, with line ends between them.
fn rewrite(record: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    line::join(record, out, |first, out| {
        for part in [first.time, line::STREAMS[first.stream]] {
            out.extend_from_slice(part.as_bytes());
            out.push(b'\n');
        }
    })?;
    // A runtime may cut a line within a character, so only the joined text must be valid.
    simdutf8::basic::from_utf8(&out[start..]).map(drop).map_err(|_| Error::invalid("the message is not UTF-8"))
}

struct ContainerDecoder {
    /// For each column, its index in [`COLUMNS`].
    parts: Vec<usize>,
    rows: FlatRows,
}

#[async_trait]
impl Decoder for ContainerDecoder {
    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let rewritten = Rewritten::of(frames, rewrite);
        let decoded = self.rows.decode(&rewritten.frames, |_, record, columns| {
            if record == NO_RECORD {
                return Ok(false);
            }
            let mut split = record.splitn(COLUMNS.len(), '\n');
            let parts = COLUMNS.map(|_| split.next().unwrap_or_default());
            for Wanted { index, column, holds_empty } in columns {
                let text = parts[self.parts[*index]];
                if text.is_empty() && !*holds_empty { column.push_null() } else { column.push_str(text) }?;
            }
            Ok(true)
        })?;
        Ok(rewritten.complete(decoded))
    }
}
