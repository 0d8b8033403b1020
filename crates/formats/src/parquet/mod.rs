//! The `parquet` format. Its rows only exist inside a file, so only connectors that deal in files can use it.

mod batches;
mod follow;
mod footer;
mod infer;
mod input;
mod leaves;
mod legacy;
pub(crate) mod options;
mod read;
mod write;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_core::format::{Decoder, Encoder, FileReading, FileWriting, Format};
use tailrace_core::{Operator, PlanError, Planning};

use options::Parquet;

impl Operator for Parquet {
    const TYPE: &'static str = "parquet";
    type Plan = Arc<dyn Format>;

    fn plan(self, _cx: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        Ok(Arc::new(self))
    }
}

impl Format for Parquet {
    fn extension(&self) -> &str {
        "parquet"
    }

    fn decoder(&self, _schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        Err(PlanError::new("Parquet can only be read from files").hint("use the `file` source, or another format"))
    }

    fn encoder(&self, _schema: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        Err(PlanError::new("Parquet can only be written to files").hint("use the `file` sink, or another format"))
    }

    fn file_reading(&self) -> Option<Arc<dyn FileReading>> {
        Some(Arc::new(read::ParquetReading::default()))
    }

    fn file_writing(&self, schema: &SchemaRef) -> Result<Option<Arc<dyn FileWriting>>, PlanError> {
        Ok(Some(Arc::new(legacy::Writing::new(self, schema)?)))
    }
}
