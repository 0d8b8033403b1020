//! Each record as it is, in one column of bytes.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, NullArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::{Decoded, Decoder, Encoder, Encoding, Format};
use tailrace_core::framing::Charset;
use tailrace_core::schema::type_name;
use tailrace_core::{Frames, Operator, PlanError, Planning, Result, async_trait};

use crate::whole_record::{check_framable, null_record, only_column};

/// Each record untouched, in the column `value`. It writes its input's single column of bytes or text.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Bytes {}

impl Operator for Bytes {
    const TYPE: &'static str = "bytes";
    type Plan = Arc<dyn Format>;

    fn plan(self, _: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        Ok(Arc::new(self))
    }
}

impl Format for Bytes {
    fn extension(&self) -> &str {
        "bin"
    }

    fn schema(&self) -> Option<SchemaRef> {
        Some(Arc::new(Schema::new(vec![Field::new("value", DataType::Binary, false)])))
    }

    fn charset(&self) -> Charset<'_> {
        Charset::Binary
    }

    fn keeps_blank_lines(&self) -> bool {
        true
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        column_of(schema, [DataType::Binary, DataType::Null])?;
        Ok(Box::new(BytesDecoder(schema.clone())))
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        Ok(Box::new(BytesEncoder { column: column_of(schema, [DataType::Binary, DataType::Utf8])?.name().clone() }))
    }
}

fn column_of(schema: &Schema, types: [DataType; 2]) -> Result<&Field, PlanError> {
    let field = only_column(schema, Bytes::TYPE)?;
    if !types.contains(field.data_type()) {
        let message = format!("the column `{}` is {}, not bytes", field.name(), type_name(field.data_type()));
        return Err(PlanError::new(message).hint("use the `text` format"));
    }
    Ok(field)
}

struct BytesDecoder(SchemaRef);

#[async_trait]
impl Decoder for BytesDecoder {
    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let values: ArrayRef = match self.0.field(0).data_type() {
            DataType::Null => Arc::new(NullArray::new(frames.len())),
            _ => Arc::new(BinaryArray::from_iter_values(frames.iter())),
        };
        let rows = RecordBatch::try_new(self.0.clone(), vec![values])?;
        Ok(Decoded::new(rows, (0..frames.len() as u32).collect(), Vec::new()))
    }
}

struct BytesEncoder {
    column: String,
}

#[async_trait]
impl Encoder for BytesEncoder {
    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let (values, framing) = (arrow::compute::cast(rows.column(0), &DataType::Binary)?, out.framing());
        for value in values.as_binary::<i32>() {
            out.record(|out| {
                let value = value.ok_or_else(|| null_record(&self.column))?;
                check_framable(value, framing, &self.column)?;
                out.extend_from_slice(value);
                Ok(())
            });
        }
        Ok(())
    }
}
