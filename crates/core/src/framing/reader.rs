//! How a source's bytes become records: its format, framing and size limit.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Framer, Mark};
use crate::format::{Format, FormatOption};
use crate::options::Size;
use crate::{PlanError, Planning, Result};

/// What separates records in a byte stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Framing {
    /// A line end.
    #[default]
    Lines,
    /// Each record follows its length: 4 bytes, big-endian.
    LengthPrefixed,
}

/// The options of every source that reads a byte stream, to be flattened into its own.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// A format's name, or a map of its `type` and options.
    pub format: Option<FormatOption>,
    /// What separates records.
    pub framing: Framing,
    /// A longer record is a dead letter, of which the first 64 KiB are kept. At most 1 GiB.
    pub max_record_size: Size,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { format: None, framing: Framing::Lines, max_record_size: Size::mebibytes(16) }
    }
}

impl ReadOptions {
    /// Plans them. `default_format` is the format to take when they name none.
    pub fn plan(&self, cx: &mut Planning<'_>, default_format: Option<&str>) -> Result<Reader, PlanError> {
        if !(1..=1 << 30).contains(&self.max_record_size.0) {
            let error = PlanError::new(format_args!("`{}` is out of range", self.max_record_size));
            return Err(error.hint("it must be from 1 byte to 1GiB").at("max_record_size"));
        }
        let format = cx.format(self.format.as_ref(), default_format)?;
        Ok(Reader { format, framing: self.framing, max_record_bytes: self.max_record_size.0 as usize })
    }
}

/// A source's planned [`ReadOptions`].
#[derive(Clone)]
pub struct Reader {
    pub(super) format: Arc<dyn Format>,
    pub(super) framing: Framing,
    pub(super) max_record_bytes: usize,
}

impl Reader {
    /// Lines of `format`, with the default size limit.
    pub fn new(format: Arc<dyn Format>) -> Self {
        let options = ReadOptions::default();
        Self { format, framing: options.framing, max_record_bytes: options.max_record_size.0 as usize }
    }

    /// The format.
    pub fn format(&self) -> &Arc<dyn Format> {
        &self.format
    }

    /// A framer for the stream called `split`, from its beginning or from a mark. `schema` is the source's, or `None`
    /// while that is being inferred.
    pub fn framer(&self, split: &str, schema: Option<&SchemaRef>, from: Option<&Mark>) -> Result<Framer> {
        Framer::new(self, split, schema, from)
    }
}
