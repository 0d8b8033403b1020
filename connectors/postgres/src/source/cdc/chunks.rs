//! From a table's changes to chunks.

use tailrace_core::{Chunk, Context, Error, Mode, Rejected, SplitState};

use super::changes::{Change, DELETE, TRUNCATE};
use super::followed::Followed;
use super::plan::Cdc;
use super::tuple::Cell;
use crate::copy_text;
use crate::source::metadata::{self, Metadata, UNCHANGED};

/// A truncate of an updating stream begins a new chunk. `records` counts them all, which gives each its place.
pub(super) fn of_changes(
    cdc: &Cdc,
    cx: &Context,
    followed: &Followed,
    changes: &[Change<'_>],
    records: &mut u64,
) -> Vec<Chunk> {
    followed.report(cx, |table| table.changes += changes.len() as u64);
    let parts = changes.chunk_by(|_, next| next.op != TRUNCATE || !followed.mode.is_updating());
    let chunks = parts.map(|part| match part {
        [first, rest @ ..] if first.op == TRUNCATE && followed.mode.is_updating() => {
            chunk(cdc, cx, followed, rest, records).clears()
        }
        _ => chunk(cdc, cx, followed, part, records),
    });
    chunks.collect()
}

/// A dead letter that tells of rows which the log does not have.
pub(super) fn of_gap(followed: &Followed, why: &str, records: &mut u64) -> Chunk {
    *records += 1;
    let chunk = Chunk::empty(followed.table().name.to_string()).table(followed.index);
    chunk.reject(Rejected::new(*records, "", Error::invalid(why)))
}

fn chunk(cdc: &Cdc, cx: &Context, followed: &Followed, changes: &[Change<'_>], records: &mut u64) -> Chunk {
    let (selection, table) = (&followed.selection, followed.table());
    let is_marked = cx.metadata.iter().any(|field| field == UNCHANGED);
    let mut messages = cdc.gatherer.messages(changes.len()).layout(selection.layout.clone());
    let (mut given, mut rejected, mut skipped, mut line) = (Vec::new(), Vec::new(), 0, Vec::new());
    for Change { transaction, sequence, op, row, failure } in changes {
        *records += 1;
        let mut reject =
            |line: &[u8], why: &str| rejected.push(Rejected::new(*records, line.to_vec(), Error::invalid(why)));
        if *op == TRUNCATE {
            reject(TRUNCATE.as_bytes(), "the table was truncated, and the log does not say of which rows");
            continue;
        }
        // Another value of a deleted row might fail to decode, and the row would then stay.
        let is_bare = *op == DELETE && followed.converges();
        let values = selection.columns.iter().map(|at| row[*at].text().filter(|_| !is_bare || table.key.contains(at)));
        copy_text::write_line(&mut line, values);
        let unchanged =
            selection.columns.iter().filter(|at| !is_bare && followed.is_read[**at] && row[**at] == Cell::Unchanged);
        let unchanged = Vec::from_iter(unchanged.map(|column| table.columns[*column].name.clone()));
        match (failure, unchanged.first()) {
            (Some(why), _) => reject(&line, why),
            (_, Some(column)) if !is_marked => {
                let why = format!(
                    "column `{column}`: the log leaves out a large value that an update did not change. Run `alter table \
                     {} replica identity full`, or add `metadata: {{{UNCHANGED}: {UNCHANGED}}}` to the source",
                    table.sql
                );
                reject(&line, &why);
            }
            // The row was too long when it was added, and has its dead letter.
            _ if *op == DELETE
                && matches!(followed.mode, Mode::Retract { .. })
                && line.len() > cdc.max_record_bytes =>
            {
                skipped += 1
            }
            _ => {
                let commit = Some((transaction.lsn, transaction.committed_at));
                let metadata = Metadata { op, commit, sequence: Some(*sequence), unchanged };
                given.extend(messages.push(*records, &line).then_some(metadata));
            }
        }
    }
    let split = table.name.to_string();
    let chunk = messages.into_chunk(split.as_str()).split_is(split, SplitState::CaughtUp).skipped(skipped);
    rejected.into_iter().fold(chunk.table(followed.index).metadata(metadata::arrays(cx, given.iter())), Chunk::reject)
}
