//! JSON: one object a record.

mod cursor;
mod decoder;
mod document;
mod encoder;
mod extent;
mod infer;
mod keys;
mod new_fields;
mod node;
mod object;
mod scanner;
pub(crate) mod string;
mod warnings;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::{Decoder, Encoder, Format};
use tailrace_core::framing::{Scanner, Scanning};
use tailrace_core::{Frames, Operator, PlanError, Planning, Result};

use crate::json_schema::JsonRegistryOptions;
use crate::values::{Spelling, TimeOptions};
use decoder::JsonDecoder;
use encoder::JsonEncoder;
use scanner::JsonScanner;
use warnings::Warnings;

/// One JSON object a record. A file may hold one a line, one array of them, or indented objects.
#[derive(Clone, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Json {
    #[serde(flatten)]
    times: TimeOptions,
    #[serde(flatten)]
    registry: JsonRegistryOptions,
}

impl Operator for Json {
    const TYPE: &'static str = "json";
    type Plan = Arc<dyn Format>;

    fn plan(self, cx: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        let json = JsonFormat { spelling: self.times.plan()?, warnings: Warnings::default() };
        let spelling = json.spelling.clone();
        self.registry.wrap(Arc::new(json), spelling, cx)
    }
}

/// JSON with this spelling, for a format that rewrites its records as JSON.
pub(crate) fn with_spelling(spelling: Spelling) -> impl Format {
    JsonFormat { spelling, warnings: Warnings::default() }
}

struct JsonFormat {
    spelling: Spelling,
    warnings: Warnings,
}

impl Format for JsonFormat {
    fn extension(&self) -> &str {
        "jsonl"
    }

    fn infer(&self, samples: &[Frames]) -> Result<SchemaRef> {
        infer::schema(samples, &self.spelling)
    }

    fn scanner(&self, scanning: &Scanning<'_>) -> Result<Option<Box<dyn Scanner>>> {
        Ok(Some(Box::new(JsonScanner::resume(scanning.state)?)))
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        Ok(Box::new(JsonDecoder::new(schema, &self.spelling, &self.warnings)?))
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        self.spelling.check_columns(schema, false)?;
        Ok(Box::new(JsonEncoder { spelling: self.spelling.clone() }))
    }
}
