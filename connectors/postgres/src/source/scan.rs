//! One query's rows, from a bookmark on.
//!
//! Rows that have a key are read in its order, and the bookmark is the last key. A chunk never ends between two rows
//! with the same key, which tables that inherit from one another can hold, since a resumed scan would skip the second.
//!
//! Rows with no key come as the server has them. Those that were read before are then read again and passed over, and
//! must be the same as they were.

use std::pin::Pin;

use bytes::Bytes;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tailrace_core::framing::Reader;
use tailrace_core::{Chunk, Context, Error, Result, SplitState};
use tokio_postgres::{Client, CopyOutStream};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::metadata::{self, Metadata};
use super::position;
use crate::copy_text;
use crate::fault::Explain;
use crate::name::row;
use crate::selection::Selection;

const READING: &str = "read the table";
/// Either would change the order from one time to the next.
const SAME_ORDER: &str = "set synchronize_seqscans = off; set max_parallel_workers_per_gather = 0";

/// How many rows with one key may follow the end of a full chunk.
const MOST_TIES: usize = 10_000;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Bookmark {
    pub rows: u64,
    /// The key of the last row.
    pub after: Vec<String>,
    /// Of all rows so far, where they have no key.
    digest: u64,
    /// How many columns the digest covers, since a new one may follow them.
    width: Option<usize>,
}

/// Which rows, in what order.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub selection: &'a Selection,
    pub order: &'a [usize],
    /// The last key to read.
    pub through: Option<&'a [String]>,
}

pub(super) struct Scan {
    lines: Pin<Box<CopyOutStream>>,
    /// So many values end each line and are its key.
    key_length: usize,
    /// The first line of the next chunk.
    ahead: Option<Bytes>,
    pub bookmark: Bookmark,
    pub has_ended: bool,
    /// The size of the last chunk.
    pub read_bytes: usize,
}

impl Query<'_> {
    /// Its `from` and `where`.
    pub fn rows_after(&self, after: &[String]) -> String {
        let key = self.selection.names(self.order);
        let after = (!after.is_empty()).then(|| format!(" and ({key}) > {}", row(after)));
        let through = self.through.map(|through| format!(" and ({key}) <= {}", row(through)));
        format!(
            "from {} where true{}{}",
            self.selection.table.sql,
            after.unwrap_or_default(),
            through.unwrap_or_default()
        )
    }
}

impl Scan {
    pub async fn start(client: &Client, query: Query<'_>, from: &Bookmark, cx: &Context) -> Result<Self> {
        let Query { selection, order, .. } = query;
        let mut select = format!(
            "select {} {}",
            selection.names(selection.columns.iter().chain(order)),
            query.rows_after(&from.after)
        );
        if order.is_empty() {
            client.batch_execute(SAME_ORDER).await.trying(READING)?;
        } else {
            select += &format!(" order by {}", selection.names(order));
        }
        let lines = Box::pin(client.copy_out(&format!("copy ({select}) to stdout")).await.trying(READING)?);
        let mut scan = Self {
            lines,
            key_length: order.len(),
            ahead: None,
            bookmark: from.clone(),
            has_ended: false,
            read_bytes: 0,
        };
        if order.is_empty() && !scan.pass_over(selection.columns.len()).await? {
            let why = "the table has no key to go on from, and is no longer as it was when a part of it was read";
            return Err(position::start_anew(cx, why));
        }
        Ok(scan)
    }

    /// Whether the rows are as they were. The bookmark then covers all `width` columns that they have now.
    async fn pass_over(&mut self, width: usize) -> Result<bool> {
        let earlier_width = self.bookmark.width.replace(width).unwrap_or(width);
        let (mut earlier, mut digest, mut cut) = (0, 0, Vec::new());
        for _ in 0..self.bookmark.rows {
            let Some(line) = self.lines.try_next().await.trying(READING)? else { return Ok(false) };
            let end = memchr::memchr2_iter(b'\t', b'\n', &line).take(earlier_width).last().unwrap_or(0);
            cut.clear();
            cut.extend(line[..end].iter().chain(b"\n"));
            earlier = xxh3_64_with_seed(&cut, earlier);
            digest = xxh3_64_with_seed(&line, digest);
        }
        Ok(earlier == std::mem::replace(&mut self.bookmark.digest, digest))
    }

    /// The next rows, with no position. After an error the scan is of no more use.
    pub async fn read(
        &mut self,
        gatherer: &Reader,
        selection: &Selection,
        cx: &Context,
        limit: usize,
    ) -> Result<Chunk> {
        let mut messages = gatherer.messages(limit).layout(selection.layout.clone());
        // The key of the last row, after a tab.
        let (mut last, mut ties) = (Vec::new(), 0);
        self.read_bytes = 0;
        while !self.has_ended {
            let line = match self.ahead.take() {
                Some(line) => Some(line),
                None => self.lines.try_next().await.trying(READING)?,
            };
            let Some(line) = line else {
                self.has_ended = true;
                break;
            };
            let end = line.len().saturating_sub(1);
            let tab = self.key_length.checked_sub(1).and_then(|tabs| memchr::memrchr_iter(b'\t', &line).nth(tabs));
            let key = tab.map(|tab| &line[tab..end]);
            if messages.is_full() {
                if key != Some(&last[..]) {
                    self.ahead = Some(line);
                    break;
                }
                ties += 1;
                if ties > MOST_TIES {
                    return Err(Error::fatal(format_args!(
                        "over {MOST_TIES} rows have the same key: name a unique `key`"
                    )));
                }
            }
            match key {
                Some(key) if key.windows(3).any(|bytes| bytes == b"\t\\N") => return Err(no_key()),
                Some(key) => key.clone_into(&mut last),
                None => self.bookmark.digest = xxh3_64_with_seed(&line, self.bookmark.digest),
            }
            self.bookmark.rows += 1;
            messages.push(self.bookmark.rows, &line[..tab.unwrap_or(end)]);
            self.read_bytes += line.len();
        }
        if !last.is_empty() {
            let key = String::from_utf8_lossy(&last);
            self.bookmark.after = key.split('\t').skip(1).filter_map(copy_text::value).map(String::from).collect();
        }
        let (split, state) =
            (selection.table.name.to_string(), if self.has_ended { SplitState::CaughtUp } else { SplitState::Behind });
        let (chunk, read) = (messages.into_chunk(split.as_str()).split_is(split, state), Metadata::READ);
        let metadata = metadata::arrays(cx, std::iter::repeat_n(&read, chunk.len()));
        Ok(chunk.metadata(metadata))
    }
}

pub(super) fn no_key() -> Error {
    Error::fatal("a row has a null in `key`, so it has no place in the order of reading")
}
