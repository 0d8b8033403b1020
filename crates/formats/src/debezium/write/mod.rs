//! Rows to events. The columns become Connect's values a batch at a time, and the JSON or Avro encoder writes them.

mod columns;
mod envelope;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde_json::json;
use tailrace_core::database::TableName;
use tailrace_core::format::{Encoder, Encoding};
use tailrace_core::{Error, PlanError, Result, async_trait};

use super::OP;
use super::options::{Decimals, Settings};
use crate::registry::Versions;
use crate::values::excerpt;
use columns::Style;

/// What a format's encoders write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// The rows of an append-only input, which is a log of changes if it has the column `op`.
    Appended,
    /// Rows that replace their key's row, if there is one.
    Upserts,
    Deletes,
    Keys,
}

/// What the events are said to come from.
#[derive(Clone, Default)]
pub(super) struct Origin {
    pub topic: Option<String>,
    pub table: Option<TableName>,
}

impl Origin {
    fn name(&self) -> &str {
        self.topic.as_deref().unwrap_or("tailrace")
    }

    /// The name of one of its schemas. Avro takes it too.
    fn schema_name(&self, last: &str) -> String {
        let word = |word: &str| {
            let lead = if word.starts_with(|c: char| !c.is_ascii_digit()) { "" } else { "_" };
            format!("{lead}{}.", word.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
        };
        String::from_iter(self.name().split('.').map(word)) + last
    }
}

pub(super) struct EventEncoder {
    origin: Origin,
    part: Part,
    style: Style,
    /// The column `op` of a log.
    op: Option<usize>,
    /// The row's columns, each with its index in the input.
    columns: Vec<(usize, Field)>,
    inner: Box<dyn Encoder>,
    /// What comes before each payload, if that is in a wrapper with its schema.
    head: Option<String>,
}

impl EventEncoder {
    pub fn new(settings: &Settings, origin: &Origin, part: Part, input: &SchemaRef) -> Result<Self, PlanError> {
        if !settings.key.is_empty() {
            let error = PlanError::new("the format's `key` is for a source");
            return Err(error.hint("a sink has a `key` of its own").at_key("key"));
        }
        let has_schema = settings.includes_schema || settings.avro.is_some();
        let decimals = settings.decimals.unwrap_or(if has_schema { Decimals::Precise } else { Decimals::String });
        let style = Style { decimals, has_schema, is_key: part == Part::Keys };
        let op = input.fields().find(OP).filter(|(_, op)| part == Part::Appended && *op.data_type() == DataType::Utf8);
        let op = op.map(|(index, _)| index);
        let columns = input.fields().iter().map(|field| Field::clone(field)).enumerate();
        let columns = Vec::from_iter(columns.filter(|(index, _)| Some(*index) != op));

        let name = origin.schema_name(if part == Part::Keys { "Key" } else { "Value" });
        let row = style.row_schema(columns.iter().map(|(_, column)| column), &name)?;
        let connect = if part == Part::Keys { row } else { envelope::schema(origin, &row) };
        let head =
            (has_schema && settings.avro.is_none()).then(|| format!("{{\"schema\":{},\"payload\":", json!(connect)));
        let inner = settings.json.encoder(input)?;
        let mut encoder = Self { origin: origin.clone(), part, style, op, columns, inner, head };
        let (payloads, _) = encoder.payloads(&RecordBatch::new_empty(input.clone())).map_err(PlanError::new)?;
        encoder.inner = match &settings.avro {
            None => settings.json.encoder(payloads.schema_ref())?,
            Some(avro) => {
                let (suffix, versions) = match part {
                    Part::Keys => ("key", Versions::OnlyFirst.if_evolved(input)),
                    _ => ("value", Versions::Any),
                };
                avro.encoder(&connect, payloads.schema_ref(), format!("{}-{suffix}", origin.name()), versions)?
            }
        };
        Ok(encoder)
    }

    /// A payload for each row, and the `op` of each.
    fn payloads(&self, rows: &RecordBatch) -> Result<(RecordBatch, Vec<Result<&'static str>>)> {
        let count = rows.num_rows();
        let column = |(index, field): &(usize, Field)| {
            Ok((field.name().clone(), self.style.values(field, rows.column(*index))?))
        };
        let row = batch(self.columns.iter().map(column).collect::<Result<_>>()?, count)?;
        let ops = match (self.op, self.part) {
            (Some(op), _) => rows.column(op).as_string::<i32>().iter().map(letter).collect(),
            (None, Part::Upserts) => vec![Ok("u"); count],
            (None, Part::Deletes) => vec![Ok("d"); count],
            (None, _) => vec![Ok("c"); count],
        };
        Ok((if self.part == Part::Keys { row } else { envelope::payloads(&self.origin, row, &ops)? }, ops))
    }
}

/// Debezium's letter for a word in a log's column `op`.
fn letter(word: Option<&str>) -> Result<&'static str> {
    Ok(match &*word.unwrap_or("upsert").to_ascii_lowercase() {
        "read" | "r" => "r",
        "insert" | "c" | "i" => "c",
        "update" | "upsert" | "u" => "u",
        "delete" | "d" => "d",
        "truncate" | "t" => "t",
        other => {
            return Err(Error::invalid(format_args!(
                "its `op` is `{}`, and none of `read`, `insert`, `update`, `upsert`, `delete` and `truncate`. If the \
                 column does not tell a change, rename it in a query",
                excerpt(other.as_bytes())
            )));
        }
    })
}

fn batch(columns: Vec<(String, ArrayRef)>, count: usize) -> Result<RecordBatch> {
    let field = |(name, array): &(String, ArrayRef)| Field::new(name, array.data_type().clone(), true);
    let schema = Arc::new(Schema::new(Vec::from_iter(columns.iter().map(field))));
    let arrays = columns.into_iter().map(|(_, array)| array).collect();
    Ok(RecordBatch::try_new_with_options(schema, arrays, &RecordBatchOptions::new().with_row_count(Some(count)))?)
}

#[async_trait]
impl Encoder for EventEncoder {
    fn is_binary(&self) -> bool {
        self.inner.is_binary()
    }

    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let ((payloads, ops), mut bare) = (self.payloads(rows)?, Encoding::new(None, 0));
        self.inner.encode(&payloads, &mut bare).await?;
        let (records, failed) = bare.finish();
        let (mut records, mut failed) = (records.iter(), failed.into_iter().peekable());
        for (row, op) in ops.into_iter().enumerate() {
            let record = match failed.next_if(|(failed, _)| *failed == row) {
                Some((_, error)) => Err(error),
                None => Ok(records.next().unwrap_or_default()),
            };
            out.record(|out| {
                let payload = op.and(record)?;
                out.extend_from_slice(self.head.as_deref().unwrap_or_default().as_bytes());
                out.extend_from_slice(payload);
                out.extend(self.head.as_ref().map(|_| b'}'));
                Ok(())
            });
        }
        Ok(())
    }
}
