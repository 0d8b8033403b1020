//! CSV: RFC 4180, and what people and spreadsheets make of it.
//!
//! The scanner settles the delimiter and the header once for each stream, and from then on only finds row ends. The
//! workers split rows into cells.

mod cells;
mod decoder;
mod encoder;
mod finder;
mod head;
mod infer;
mod layout;
mod row_end;
mod scanner;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::format::{Decoder, Encoder, Format};
use tailrace_core::framing::{Charset, Scanner, Scanning};
use tailrace_core::options::List;
use tailrace_core::schema::INFERRED;
use tailrace_core::{Frames, Operator, PlanError, Planning, Result};

use crate::charset::{EncodingOption, TextEncoding};
use crate::values::{Spelling, TimeOptions};
use cells::Cell;

/// Rows of delimited cells, under a header.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Csv {
    /// What separates cells: one character, or `tab`. By default `,`, `;`, tab or `|` is detected in each file that
    /// is read, and `,` is written.
    delimiter: Option<String>,
    /// Whether a file or stream has a header. Without one, cells are in the order of the columns.
    #[serde(default = "yes")]
    header: bool,
    /// What stands for null besides an empty cell, such as `NA`: a word, or a list of them. The first is written.
    #[serde(default)]
    null: List<String>,
    /// What stands before a number's fraction.
    #[serde(default)]
    decimal: DecimalMark,
    /// Whether spaces around a text cell without quotes are dropped.
    #[serde(default = "yes")]
    trim: bool,
    #[serde(flatten)]
    encoding: EncodingOption,
    #[serde(flatten)]
    times: TimeOptions,
}

fn yes() -> bool {
    true
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
enum DecimalMark {
    /// `1.5`
    #[default]
    #[serde(rename = ".")]
    Point,
    /// `1,5`
    #[serde(rename = ",")]
    Comma,
}

impl Operator for Csv {
    const TYPE: &'static str = "csv";
    type Plan = Arc<dyn Format>;

    fn plan(self, _: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        let mut spelling = self.times.plan()?;
        spelling.decimal_comma = self.decimal == DecimalMark::Comma;
        Ok(Arc::new(CsvFormat(Arc::new(Dialect {
            delimiter: self.delimiter.as_deref().map(parse_delimiter).transpose()?,
            header: self.header,
            nulls: self.null.0,
            trim: self.trim,
            encoding: self.encoding.plan()?,
            spelling,
            warnings: Mutex::default(),
        }))))
    }
}

fn parse_delimiter(option: &str) -> Result<u8, PlanError> {
    match option.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if is_delimiter(byte) => Ok(byte),
        _ => Err(PlanError::new(format_args!("`{}` cannot be a delimiter", option.escape_debug()))
            .hint("write `tab`, or one ASCII character that is not a letter, digit, quote or line end")
            .at("delimiter")),
    }
}

fn is_delimiter(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(&byte)
}

/// The options, settled.
struct Dialect {
    delimiter: Option<u8>,
    header: bool,
    nulls: Vec<String>,
    trim: bool,
    encoding: TextEncoding,
    spelling: Spelling,
    warnings: Mutex<HashSet<String>>,
}

impl Dialect {
    /// A cell's text, unless it is null. Quotes make text of what would be null, but only in a column that
    /// `holds_text`: some programs quote every cell.
    #[inline]
    fn value<'a>(&self, cell: &Cell, row: &'a str, holds_text: bool) -> Option<Cow<'a, str>> {
        let text = cell.text(row, self.trim || !holds_text);
        let looks_null = text.is_empty() || self.nulls.iter().any(|null| *null == text);
        (!looks_null || (holds_text && cell.is_quoted())).then_some(text)
    }

    /// Warns of something in the first stream that has it, rather than in each of a thousand files.
    fn warn_once(&self, split: &str, warning: String) {
        if self.warnings.lock().is_ok_and(|mut given| given.insert(warning.clone())) {
            tracing::warn!("{split}: {warning}");
        }
    }
}

fn column_names(schema: &SchemaRef) -> Vec<&str> {
    schema.fields().iter().map(|field| field.name().as_str()).collect()
}

struct CsvFormat(Arc<Dialect>);

impl Format for CsvFormat {
    fn extension(&self) -> &str {
        "csv"
    }

    fn infer(&self, samples: &[Frames]) -> Result<SchemaRef> {
        infer::infer(&self.0, samples)
    }

    fn charset(&self) -> Charset<'_> {
        self.0.encoding.charset()
    }

    fn scanner(&self, scanning: &Scanning<'_>) -> Result<Option<Box<dyn Scanner>>> {
        Ok(Some(Box::new(scanner::CsvScanner::new(self.0.clone(), scanning)?)))
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        Ok(Box::new(decoder::CsvDecoder::new(self.0.clone(), schema)?))
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        Ok(Box::new(encoder::CsvEncoder::new(self.0.clone(), schema)?))
    }
}
