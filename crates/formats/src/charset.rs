//! The `encoding` option, and the check that what a decoder is given is UTF-8.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::framing::Charset;
use tailrace_core::{Error, Frames, PlanError, Result};

/// The option of the formats that people save by hand, to be flattened into their own.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct EncodingOption {
    /// The encoding of a file or stream that is read, such as `windows-1252` or `shift_jis`. By default UTF-8. A byte
    /// order mark overrides it.
    encoding: Option<String>,
}

impl EncodingOption {
    pub fn plan(&self) -> Result<TextEncoding, PlanError> {
        let Some(label) = &self.encoding else { return Ok(TextEncoding(UTF_8)) };
        let find = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
        // `latin-1` is the common spelling of the label `latin1`.
        find(label).or_else(|| find(&label.replace('-', ""))).map(TextEncoding).ok_or_else(|| {
            let common = ["utf-8", "utf-16le", "utf-16be", "windows-1252", "latin1", "shift_jis", "gbk"];
            PlanError::new(format_args!("there is no encoding `{label}`")).suggest(label, common).at("encoding")
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct TextEncoding(&'static Encoding);

impl TextEncoding {
    pub fn charset(self) -> Charset<'static> {
        Charset::Labelled(self.0.name())
    }

    pub fn check_writable(self) -> Result<(), PlanError> {
        match self.0 == UTF_8 {
            true => Ok(()),
            false => Err(PlanError::new("only UTF-8 can be written").hint("remove `encoding`").at("encoding")),
        }
    }
}

pub(crate) fn not_utf8(what: &str) -> String {
    format!("{what} is not UTF-8: set the format's `encoding`, such as `windows-1252` or `utf-16le`")
}

/// A chunk's records as text. They are checked all at once, and one by one only if that fails.
pub(crate) struct Texts<'a> {
    bytes: &'a [u8],
    /// All the records and what lies between them, or nothing.
    checked: &'a str,
    checked_from: usize,
}

impl<'a> Texts<'a> {
    pub fn new(frames: &'a Frames) -> Self {
        let (bytes, spans) = (frames.bytes(), frames.spans());
        let all = spans.first().zip(spans.last()).map_or(0..0, |(first, last)| first.start as usize..last.end as usize);
        Self { bytes, checked_from: all.start, checked: simdutf8::basic::from_utf8(&bytes[all]).unwrap_or_default() }
    }

    /// The record at one of the frames' spans.
    #[inline]
    pub fn get(&self, span: &Range<u32>) -> Result<&'a str> {
        let (start, end) = (span.start as usize, span.end as usize);
        match self.checked.get(start - self.checked_from..end - self.checked_from) {
            Some(text) => Ok(text),
            None => str::from_utf8(&self.bytes[start..end]).map_err(|_| Error::invalid(not_utf8("the record"))),
        }
    }
}
