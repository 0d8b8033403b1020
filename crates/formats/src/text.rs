//! Each record as it is, in one column of text.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::{Decoded, Decoder, Encoder, Encoding, Format};
use tailrace_core::framing::{Charset, Multiline};
use tailrace_core::{Frames, Operator, PlanError, Planning, Result, async_trait};

use crate::charset::{EncodingOption, TextEncoding};
use crate::flat_rows::{FlatRows, Wanted};
use crate::rewritten::with_plain_line_ends;
use crate::values::{Spelling, TextWriter, TimeOptions};
use crate::whole_record::{check_framable, null_record, only_column};

/// Each record as text, in the column `line`. It writes its input's single column.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Text {
    #[serde(flatten)]
    encoding: EncodingOption,
    #[serde(flatten)]
    times: TimeOptions,
}

impl Operator for Text {
    const TYPE: &'static str = "text";
    type Plan = Arc<dyn Format>;

    fn plan(self, _: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        Ok(Arc::new(TextFormat { encoding: self.encoding.plan()?, spelling: self.times.plan()?, joins_lines: false }))
    }
}

#[derive(Clone)]
struct TextFormat {
    encoding: TextEncoding,
    spelling: Spelling,
    /// Whether its source has `multiline`.
    joins_lines: bool,
}

impl Format for TextFormat {
    fn extension(&self) -> &str {
        "txt"
    }

    fn schema(&self) -> Option<SchemaRef> {
        Some(Arc::new(Schema::new(vec![Field::new("line", DataType::Utf8, false)])))
    }

    fn charset(&self) -> Charset<'_> {
        self.encoding.charset()
    }

    fn keeps_blank_lines(&self) -> bool {
        true
    }

    fn for_multiline(&self, _multiline: &Multiline) -> Option<Arc<dyn Format>> {
        Some(Arc::new(Self { joins_lines: true, ..self.clone() }))
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        only_column(schema, Text::TYPE)?;
        Ok(Box::new(TextDecoder { rows: FlatRows::new(schema, &self.spelling)?, joins_lines: self.joins_lines }))
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        self.encoding.check_writable()?;
        let column = only_column(schema, Text::TYPE)?.name().clone();
        self.spelling.check_columns(schema, false)?;
        Ok(Box::new(TextEncoder { spelling: self.spelling.of_column(&column).clone(), column }))
    }
}

struct TextDecoder {
    rows: FlatRows,
    joins_lines: bool,
}

#[async_trait]
impl Decoder for TextDecoder {
    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let frames = if self.joins_lines { with_plain_line_ends(frames) } else { Cow::Borrowed(frames) };
        self.rows.decode(&frames, |_, line, columns| {
            for Wanted { column, holds_empty, .. } in columns {
                if line.is_empty() && !*holds_empty { column.push_null() } else { column.push_str(line) }?;
            }
            Ok(true)
        })
    }
}

struct TextEncoder {
    column: String,
    spelling: Spelling,
}

#[async_trait]
impl Encoder for TextEncoder {
    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let (writer, framing) = (TextWriter::new(rows.column(0), &self.spelling)?, out.framing());
        for row in 0..rows.num_rows() {
            out.record(|out| {
                if writer.is_null(row) {
                    return Err(null_record(&self.column));
                }
                let start = out.len();
                writer.write(row, out).map_err(|error| error.context(format_args!("the column `{}`", self.column)))?;
                check_framable(&out[start..], framing, &self.column)
            });
        }
        Ok(())
    }
}
