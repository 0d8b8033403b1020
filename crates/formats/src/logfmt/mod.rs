//! logfmt: `level=info msg="order paid" ms=12`.
//!
//! A line is rewritten as a JSON object of strings, and decoded as that. So keys meet columns, and new keys become
//! columns, by the very rules of JSON.

mod encoder;
mod pairs;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tailrace_core::format::{Decoded, Decoder, Encoder, Format};
use tailrace_core::framing::Charset;
use tailrace_core::schema::{loose_name, type_name};
use tailrace_core::{Error, Frames, Operator, PlanError, Planning, Result, async_trait};

use crate::charset::{EncodingOption, TextEncoding, not_utf8};
use crate::json::{self, string};
use crate::rewritten::Rewritten;
use crate::values::{NumberOptions, Spelling, TimeOptions};
use encoder::LogfmtEncoder;

/// Lines of `key=value` pairs, as Go's loggers and Heroku write them.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Logfmt {
    #[serde(flatten)]
    encoding: EncodingOption,
    #[serde(flatten)]
    numbers: NumberOptions,
    #[serde(flatten)]
    times: TimeOptions,
}

impl Operator for Logfmt {
    const TYPE: &'static str = "logfmt";
    type Plan = Arc<dyn Format>;

    fn plan(self, _: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        let mut spelling = self.times.plan()?;
        (spelling.notation, spelling.has_only_strings) = (self.numbers.plan()?, true);
        // Programs write these lines, so `1.250` is never a thousand and more.
        spelling.notation.decimal.get_or_insert(b'.');
        let json = Box::new(json::with_spelling(spelling.clone()));
        Ok(Arc::new(LogfmtFormat { json, encoding: self.encoding.plan()?, spelling }))
    }
}

struct LogfmtFormat {
    json: Box<dyn Format>,
    encoding: TextEncoding,
    spelling: Spelling,
}

fn check_flat(schema: &Schema, hint: &str) -> Result<(), PlanError> {
    let Some(field) = schema.fields().iter().find(|field| field.data_type().is_nested()) else { return Ok(()) };
    let (name, kind) = (field.name(), type_name(field.data_type()));
    Err(PlanError::new(format_args!("a logfmt value cannot hold `{name}`, which is {kind}")).hint(hint))
}

impl Format for LogfmtFormat {
    fn extension(&self) -> &str {
        "log"
    }

    fn infer(&self, samples: &[Frames]) -> Result<SchemaRef> {
        let samples = Vec::from_iter(samples.iter().map(|frames| Columns::default().rewrite(frames)));
        let has_record = samples.iter().any(|sample| sample.frames.iter().any(|frame| frame.starts_with(b"{")));
        if let Some((_, error)) = samples.iter().find_map(|sample| sample.failed.first()).filter(|_| !has_record) {
            let why = format!("it begins with no good record ({error}): check `format`, or add a `schema`");
            return Err(Error::fatal(format_args!("cannot infer the columns of the input, since {why}")));
        }
        self.json.infer(&Vec::from_iter(samples.into_iter().map(|sample| sample.frames)))
    }

    fn charset(&self) -> Charset<'_> {
        self.encoding.charset()
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        check_flat(schema, "read it as `text` or `json`")?;
        Ok(Box::new(LogfmtDecoder { columns: Columns::of(schema), json: self.json.decoder(schema)? }))
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        self.encoding.check_writable()?;
        self.spelling.check_columns(schema, false)?;
        check_flat(schema, "select its parts in a `sql` processor, or write `json`")?;
        Ok(Box::new(LogfmtEncoder::new(schema, self.spelling.clone())?))
    }
}

/// The types of the columns, by their loose names, which say what an empty value and a JSON value stand for.
#[derive(Default)]
struct Columns {
    kinds: HashMap<String, DataType>,
    has_json: bool,
}

impl Columns {
    fn of(schema: &Schema) -> Self {
        let kinds = schema.fields().iter().map(|field| (loose_name(field.name()), field.data_type().clone()));
        let kinds = HashMap::<_, _>::from_iter(kinds);
        Self { has_json: kinds.values().any(|kind| *kind == DataType::LargeUtf8), kinds }
    }

    fn rewrite(&self, frames: &Frames) -> Rewritten {
        let kind = |key: &str| self.kinds.get(&loose_name(key));
        let is_json = |key: &str, value: &[u8]| {
            kind(key) == Some(&DataType::LargeUtf8) && serde_json::from_slice::<IgnoredAny>(value).is_ok()
        };
        let mut scratch = Vec::new();
        Rewritten::of(frames, |line, out| {
            let line = simdutf8::basic::from_utf8(line).map_err(|_| Error::invalid(not_utf8("the record")))?;
            let mut mark = b'{';
            pairs::read(line, &mut scratch, |key, value| {
                out.push(std::mem::replace(&mut mark, b','));
                string::write(key.as_bytes(), 0, key.len(), out);
                out.push(b':');
                let is_value =
                    |value: &&[u8]| !value.is_empty() || matches!(kind(key), Some(DataType::Utf8 | DataType::Binary));
                match value.filter(is_value) {
                    Some(value) if self.has_json && is_json(key, value) => out.extend_from_slice(value),
                    Some(value) => string::write(value, 0, value.len(), out),
                    None => out.extend_from_slice(b"null"),
                }
            })?;
            out.push(b'}');
            Ok(())
        })
    }
}

struct LogfmtDecoder {
    columns: Columns,
    json: Box<dyn Decoder>,
}

#[async_trait]
impl Decoder for LogfmtDecoder {
    fn follow_columns(&mut self) {
        self.json.follow_columns();
    }

    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let rewritten = self.columns.rewrite(frames);
        let decoded = self.json.decode(&rewritten.frames).await?;
        Ok(rewritten.complete(decoded))
    }
}
