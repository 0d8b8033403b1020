//! How a source's bytes become records: its format, framing and size limit.

use std::sync::Arc;

use super::kind::Framing;
use super::multiline::Multiline;
use crate::format::Format;
use crate::options::Size;

/// The default of `max_record_size`.
pub(super) const MAX_RECORD_SIZE: Size = Size::mebibytes(16);

/// A source's planned [`ReadOptions`](super::ReadOptions).
#[derive(Clone)]
pub struct Reader {
    pub(super) format: Arc<dyn Format>,
    pub(super) framing: Framing,
    pub(super) multiline: Option<Multiline>,
    pub(super) max_record_bytes: usize,
}

impl Reader {
    /// Lines of `format`, with the default size limit.
    pub fn new(format: Arc<dyn Format>) -> Self {
        Self { format, framing: Framing::Lines, multiline: None, max_record_bytes: MAX_RECORD_SIZE.0 as usize }
    }

    /// The same reader, of streams that are each [the body of a request](Format::for_bodies).
    pub fn of_bodies(self) -> Self {
        Self { format: self.format.for_bodies().unwrap_or(self.format), ..self }
    }

    /// Whether it has `multiline`.
    pub fn joins_lines(&self) -> bool {
        self.multiline.is_some()
    }

    /// The format.
    pub fn format(&self) -> &Arc<dyn Format> {
        &self.format
    }
}
