//! The options of a source that reads bytes.

use std::sync::Arc;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kind::Framing;
use super::multiline::{Multiline, MultilineOptions};
use super::reader::{MAX_RECORD_SIZE, Reader};
use super::scanner::Scanning;
use crate::format::{Format, FormatOption};
use crate::options::Size;
use crate::{PlanError, Planning, Result};

/// The options of every source that reads a byte stream, to be flattened into its own.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// A format's name, or a map of its `type` and options.
    pub format: Option<FormatOption>,
    /// What separates records.
    pub framing: Framing,
    /// Joins lines into records, such as a log message and its stack trace.
    pub multiline: Option<MultilineOptions>,
    /// A longer record is a dead letter, of which the first 64 KiB are kept. At most 1 GiB.
    pub max_record_size: Size,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { format: None, framing: Framing::Lines, multiline: None, max_record_size: MAX_RECORD_SIZE }
    }
}

impl ReadOptions {
    /// Plans them. `default_format` is the format to take when they name none.
    pub fn plan(&self, cx: &mut Planning<'_>, default_format: Option<&str>) -> Result<Reader, PlanError> {
        if !(1..=1 << 30).contains(&self.max_record_size.0) {
            let error = PlanError::new(format_args!("`{}` is out of range", self.max_record_size));
            return Err(error.hint("it must be from 1 byte to 1GiB").at("max_record_size"));
        }
        let mut format = cx.format(self.format.as_ref(), default_format)?;
        let multiline = self.multiline.as_ref().map(MultilineOptions::plan).transpose();
        let multiline = multiline.map_err(|error| error.at("multiline"))?;
        if let Some(multiline) = &multiline {
            format = self.joining(format, multiline).map_err(|error| error.at_key("multiline"))?;
        }
        Ok(Reader { format, framing: self.framing, multiline, max_record_bytes: self.max_record_size.0 as usize })
    }

    /// The format that reads joined lines.
    fn joining(&self, format: Arc<dyn Format>, multiline: &Multiline) -> Result<Arc<dyn Format>, PlanError> {
        if self.framing != Framing::Lines {
            let error = PlanError::new("`multiline` joins lines, and these records have a length prefix");
            return Err(error.hint("remove `multiline` or `framing`"));
        }
        if let Some(format) = format.for_multiline(multiline) {
            return Ok(format);
        }
        let scanning = Scanning { schema: None, split: "", layout: &Bytes::new(), state: &Value::Null };
        if format.file_reading().is_some() || !matches!(format.scanner(&scanning), Ok(None)) {
            let error = PlanError::new("`multiline` joins lines, and this format finds the ends of its records itself");
            return Err(error.hint("remove it, or set a `format` of lines, such as `text`, `regex` or `container`"));
        }
        Ok(format)
    }
}
