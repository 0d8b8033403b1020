//! The `arrow` format: Arrow's IPC stream, which is a schema and then batches. Only connectors that deal in files can use
//! it.

mod read;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::{Decoder, Encoder, FileGroup, FileReading, FileSoFar, FileWriting, Format};
use tailrace_core::{Operator, PlanError, Planning, Result};

const GROUP_ROWS: usize = 64 << 10;
const END_OF_STREAM: &[u8] = &[0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

/// Apache Arrow's IPC streaming format, uncompressed, in files that end in `.arrows`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ArrowStream {}

impl Operator for ArrowStream {
    const TYPE: &'static str = "arrow";
    type Plan = Arc<dyn Format>;

    fn plan(self, _cx: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        Ok(Arc::new(self))
    }
}

impl Format for ArrowStream {
    fn extension(&self) -> &str {
        "arrows"
    }

    fn decoder(&self, _schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        Err(PlanError::new("Arrow can only be read from files").hint("use the `file` source, or another format"))
    }

    fn encoder(&self, _schema: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        Err(PlanError::new("Arrow can only be written to files").hint("use the `file` sink, or another format"))
    }

    fn file_reading(&self) -> Option<Arc<dyn FileReading>> {
        Some(Arc::new(Self {}))
    }

    fn file_writing(&self, _schema: &SchemaRef) -> Result<Option<Arc<dyn FileWriting>>, PlanError> {
        Ok(Some(Arc::new(Self {})))
    }
}

impl FileWriting for ArrowStream {
    fn group_rows(&self) -> usize {
        GROUP_ROWS
    }

    fn group(&self, file: FileSoFar<'_>, rows: &[RecordBatch]) -> Result<FileGroup> {
        // What tailrace notes in a schema's metadata means nothing to another program.
        let mut writer = StreamWriter::try_new(Vec::new(), &Schema::new(rows[0].schema_ref().fields().clone()))?;
        if !file.notes.is_empty() {
            writer.get_mut().clear();
        }
        rows.iter().filter(|batch| batch.num_rows() > 0).try_for_each(|batch| writer.write(batch))?;
        Ok(FileGroup::new(std::mem::take(writer.get_mut()), Bytes::new()))
    }

    fn ending(&self, _file: FileSoFar<'_>) -> Result<Bytes> {
        Ok(Bytes::from_static(END_OF_STREAM))
    }
}
