//! What ends a record.

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use serde_json::Value;

use super::Scan;
use crate::Result;

/// What a format knows when it makes a [`Scanner`].
#[non_exhaustive]
pub struct Scanning<'a> {
    /// The source's columns, unless they are being inferred.
    pub schema: Option<&'a SchemaRef>,
    /// The stream's name, for the log.
    pub split: &'a str,
    /// The [`Scanner::layout`] to go on from. It is empty at the beginning of a stream.
    pub layout: &'a Bytes,
    /// The [`Scanner::state`] to go on from. It is null at the beginning of a stream.
    pub state: &'a Value,
}

/// Finds the records of one stream. It runs on the source's one thread, so it leaves all that it can to the decoder.
pub trait Scanner: Send {
    /// Takes from the front of [`Scan::rest`] until the scan [is full](Scan::is_full) or more bytes are needed.
    ///
    /// What it leaves comes first in the next call, so it can remember how far into that it has looked. It must find
    /// the same records however the bytes arrive, and leave nothing once the stream [has ended](Scan::has_ended).
    /// `Err` means that the stream as a whole is unreadable.
    fn scan(&mut self, scan: &mut Scan<'_>) -> Result<()>;

    /// The [layout](crate::Frames::layout) of every record of the last scan. To change it, end the scan first.
    fn layout(&self) -> Bytes {
        Bytes::new()
    }

    /// What else it needs to go on from the last byte that it took, in another run. That holds nothing about an
    /// unfinished record, [spilled](Scan::spill) or not: the other run reads such a record from its beginning.
    fn state(&self) -> Value {
        Value::Null
    }

    /// While it holds a record that a [quiet](Scan::is_quiet) input would end: how long the input must be quiet.
    fn timeout(&self) -> Option<Duration> {
        None
    }

    /// How much of what it has left in [`Scan::rest`] is whole lines that it has looked at. A file's checksum covers
    /// them, so its [`state`](Self::state) may refer to them.
    fn held_bytes(&self) -> usize {
        0
    }
}

/// How the bytes of a format's stream stand for characters. A scanner of text always sees UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Charset<'a> {
    /// They do not: the bytes are left as they are.
    Binary,
    /// UTF-8, or UTF-16 after a byte order mark.
    Unicode,
    /// The encoding with this WHATWG label, unless a byte order mark names another.
    Labelled(&'a str),
}
