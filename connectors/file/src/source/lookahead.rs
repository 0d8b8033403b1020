//! Finding the columns that a file needs before its rows are given, for a source that follows its columns.
//!
//! Any decoder tells what its chunk needs. But a run begins with chunks of a few records, and a new column's type would
//! then come from a single value, and each new key would cost a plan of its own. So where the chunks are small, the source
//! tries a larger one first.

use arrow::datatypes::SchemaRef;
use futures::executor::block_on;
use tailrace_core::host::{Content, Opaque};
use tailrace_core::{Context, Result, evolution};

use super::ledger::Known;
use super::open_file::OpenFile;
use super::plan::Files;
use super::surveyed::Work;

/// How far it looks, unless a chunk is full before.
pub(super) const RECORDS: usize = 4096;

/// The columns that the records from the `known` position on need, if those are not the source's.
pub(super) fn needed_columns(
    work: &Work,
    known: Option<&Known>,
    files: &Files,
    cx: &Context,
) -> Result<Option<SchemaRef>> {
    // A failure is left to the reading itself, which meets it at its own place.
    let needed = || {
        let chunk = OpenFile::open(work, known, files, cx).ok()??.next_chunk(RECORDS).ok()??;
        let Content::Frames(frames) = &chunk.inner().content else { return None };
        let mut decoder = files.reader.format().decoder(&cx.schema).ok()?;
        decoder.follow_columns();
        block_on(decoder.decode(frames)).ok()?.columns
    };
    needed().map(|needed| evolution::grow(&cx.schema, &needed)).transpose()
}
