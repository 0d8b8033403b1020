//! Records that are put in another form before they are decoded.

use std::borrow::Cow;

use tailrace_core::format::Decoded;
use tailrace_core::{Error, Frames, Result};

/// Stands in for a record that is blank or has failed, so that the others keep their indexes.
pub(crate) const NO_RECORD: &str = " ";

/// Records of several lines with LF for each CRLF within them, so that a log from Windows gives the same values.
pub(crate) fn with_plain_line_ends(frames: &Frames) -> Cow<'_, Frames> {
    if memchr::memchr(b'\r', frames.bytes()).is_none() {
        return Cow::Borrowed(frames);
    }
    let plain = |frame: &[u8]| {
        let is_kept = |at: &usize| !frame[*at..].starts_with(b"\r\n");
        Vec::from_iter((0..frame.len()).filter(is_kept).map(|at| frame[at]))
    };
    Cow::Owned(frames.iter().map(plain).collect())
}

pub(crate) struct Rewritten {
    pub frames: Frames,
    pub failed: Vec<(usize, Error)>,
}

impl Rewritten {
    /// `rewrite` appends the new form of a record that is not blank.
    pub fn of(frames: &Frames, mut rewrite: impl FnMut(&[u8], &mut Vec<u8>) -> Result<()>) -> Self {
        let mut bytes = Vec::with_capacity(frames.iter().map(|frame| frame.len() * 3 / 2).sum());
        let (mut spans, mut failed) = (Vec::with_capacity(frames.len()), Vec::new());
        for (index, frame) in frames.iter().enumerate() {
            let start = bytes.len();
            let mut written = if frame.trim_ascii().is_empty() { Ok(()) } else { rewrite(frame, &mut bytes) };
            // Escapes can make a record several times as long, and spans have 32 bits.
            if bytes.len() + frames.len() > u32::MAX as usize {
                written = Err(Error::invalid("the record is too long to decode"));
            }
            if let Err(error) = written {
                bytes.truncate(start);
                failed.push((index, error));
            }
            if bytes.len() == start {
                bytes.extend_from_slice(NO_RECORD.as_bytes());
            }
            spans.push(start as u32..bytes.len() as u32);
        }
        Self { frames: Frames::new(bytes.into(), spans, frames.layout().clone()), failed }
    }

    /// Adds the records that could not be rewritten to what a decoder made of the others.
    pub fn complete(self, mut decoded: Decoded) -> Decoded {
        decoded.failed.extend(self.failed);
        decoded.failed.sort_by_key(|(index, _)| *index);
        decoded
    }
}
