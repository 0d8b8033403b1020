//! The options of `csv`, and the checks that settle them.

use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::format::Format;
use tailrace_core::options::List;
use tailrace_core::{Operator, PlanError, Planning};

use super::CsvFormat;
use super::dialect::Dialect;
use super::syntax::{DELIMITERS, is_delimiter};
use crate::charset::EncodingOption;
use crate::values::{NumberOptions, TimeOptions};

/// Rows of delimited cells, under a header.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Csv {
    /// What separates cells: one character, or `tab`. By default `,`, `;`, tab or `|` is detected in each file that
    /// is read, and `,` is written.
    delimiter: Option<String>,
    /// What encloses a cell: one character, or `none` to turn quoting off. By default `"`.
    quote: Option<String>,
    /// The character, such as `\`, that makes plain text of a quote, a delimiter or a line end after it. By default
    /// there is none, and a quote within quotes is written twice.
    escape: Option<String>,
    /// Whether a file or stream has a header. Without one, cells are in the order of the columns.
    #[serde(default = "yes")]
    header: bool,
    /// What stands for null besides an empty cell, such as `NA`: a word, or a list of them. The first is written.
    #[serde(default)]
    null: List<String>,
    #[serde(flatten)]
    numbers: NumberOptions,
    /// Whether spaces around a text cell without quotes are dropped. By default they are if the header has them too.
    trim: Option<bool>,
    /// Whether a row may lack its last cells, which are then null, or have further empty ones.
    #[serde(default)]
    allow_ragged_rows: bool,
    /// Whether a column that the header lacks is null even if the header has other names, one of which may be meant.
    #[serde(default)]
    allow_missing_columns: bool,
    /// What is written for text that a spreadsheet would evaluate, such as `=1+1`.
    #[serde(default)]
    formulas: Formulas,
    #[serde(flatten)]
    encoding: EncodingOption,
    #[serde(flatten)]
    times: TimeOptions,
}

fn yes() -> bool {
    true
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Formulas {
    /// The text after a `'`, so that a spreadsheet does not evaluate it.
    #[default]
    Escape,
    /// The text as it is.
    Keep,
}

impl Operator for Csv {
    const TYPE: &'static str = "csv";
    type Plan = Arc<dyn Format>;

    fn plan(self, _: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        let mut spelling = self.times.plan()?;
        spelling.notation = self.numbers.plan()?;
        let delimiter = self.delimiter.as_deref().map(parse_delimiter).transpose()?;
        let quote = match self.quote.as_deref() {
            None => Some(b'"'),
            Some(option) if option.eq_ignore_ascii_case("none") => None,
            Some(option) => Some(parse_mark(option, delimiter).map_err(|error| error.at("quote"))?),
        };
        let escape = self.escape.as_deref().map(|option| parse_mark(option, delimiter).map_err(|e| e.at("escape")));
        Ok(Arc::new(CsvFormat(Arc::new(Dialect {
            delimiter,
            quote,
            // A quote that escapes itself is a doubled one.
            escape: escape.transpose()?.filter(|escape| Some(*escape) != quote),
            assumes_quoting: self.quote.is_none() && self.escape.is_none(),
            header: self.header,
            nulls: self.null.0,
            trim: self.trim,
            allows_ragged_rows: self.allow_ragged_rows,
            allows_missing_columns: self.allow_missing_columns,
            escapes_formulas: self.formulas == Formulas::Escape,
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

/// A quote or an escape. It is no character that a number, a time or base64 is written with, so those need no check.
fn parse_mark(option: &str, delimiter: Option<u8>) -> Result<u8, PlanError> {
    let is_free = |byte: u8| !DELIMITERS.contains(&byte) && !b"+-.:/=".contains(&byte) && Some(byte) != delimiter;
    match option.as_bytes() {
        &[byte] if byte.is_ascii_punctuation() && is_free(byte) => Ok(byte),
        _ => Err(PlanError::new(format_args!("`{}` cannot quote or escape a cell", option.escape_debug()))
            .hint("write one character that is no delimiter and no part of a number, such as `'` or `\\`")),
    }
}
