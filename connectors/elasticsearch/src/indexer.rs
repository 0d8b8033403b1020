//! A batch as bulk requests.
//!
//! Its rows are dealt into lanes by their ids. A lane has one request in flight, so the rows of an id stay in order.
//! What is settled is not sent again when the cluster goes down in mid-batch.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use tailrace_core::format::Encoded;
use tailrace_core::{Batch, Context, Error, ErrorKind, Result, Sink};
use xxhash_rust::xxh3::xxh3_64;

use super::address::{Addresses, Addressing};
use super::answer::Taken;
use super::cluster::{Cluster, Connection, Refusal};

/// The wait after a request of which only some documents were taken. After one with none, the engine's backoff applies.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub documents: usize,
    pub body_bytes: usize,
    pub requests: usize,
}

pub(super) struct Indexer {
    cluster: Arc<Cluster>,
    addressing: Arc<Addressing>,
    limits: Limits,
    connection: Option<Connection>,
    /// A write that failed is repeated, and goes on from here.
    unfinished: Option<(Addresses, Vec<Lane>)>,
}

struct Lane {
    rows: VecDeque<usize>,
    limits: Limits,
    /// How many documents the next request may have. A refusal halves it, and an answer doubles it.
    room: usize,
    failed: Vec<(usize, Error)>,
}

/// The two lines of each row. A delete has no document.
#[derive(Clone, Copy)]
struct Lines<'a> {
    addresses: &'a Encoded,
    documents: Option<&'a Encoded>,
    has_ids: bool,
}

impl Indexer {
    pub fn new(cluster: Arc<Cluster>, addressing: Arc<Addressing>, limits: Limits) -> Self {
        Self { cluster, addressing, limits, connection: None, unfinished: None }
    }

    fn deal(&self, batch: &Batch) -> Result<(Addresses, Vec<Lane>)> {
        let (addresses, rows, limits) = (self.addressing.of(batch)?, batch.rows().num_rows(), self.limits);
        let requests = rows.div_ceil(limits.documents).max(batch.encoded().bytes().len().div_ceil(limits.body_bytes));
        let new_lane = |_| Lane { rows: VecDeque::new(), limits, room: limits.documents, failed: Vec::new() };
        let mut lanes: Vec<_> = (0..requests.min(limits.requests)).map(new_lane).collect();
        let (mut failed, count) = (addresses.failed.iter().peekable(), lanes.len());
        for row in (0..rows).filter(|row| failed.next_if(|(failed, _)| failed == row).is_none()) {
            let key = if self.addressing.has_ids() { xxh3_64(addresses.lines.get(row)) as usize } else { row };
            lanes[key % count].rows.push_back(row);
        }
        Ok((addresses, lanes))
    }
}

impl Lane {
    async fn drain(&mut self, connection: &Connection, lines: Lines<'_>) -> Result<()> {
        while !self.rows.is_empty() {
            let (body, count) = self.next_request(lines);
            match connection.bulk(body, count).await {
                Ok(results) => {
                    self.room = self.limits.documents.min(2 * self.room);
                    let before = self.rows.len();
                    match self.settle(results, lines) {
                        Ok(()) => {}
                        Err(error) if error.kind() == ErrorKind::Fatal || self.rows.len() == before => {
                            return Err(error);
                        }
                        Err(_) => tokio::time::sleep(PAUSE).await,
                    }
                }
                Err(Refusal::Whole(error)) => return Err(error),
                Err(Refusal::Split(error)) => {
                    self.room = count.div_ceil(2);
                    if !error.is_about_a_record() {
                        return Err(error);
                    } else if count == 1 {
                        self.failed.extend(self.rows.pop_front().map(|row| (row, error)));
                    }
                }
            }
        }
        Ok(())
    }

    /// A body of the first rows, and how many those are.
    fn next_request(&self, lines: Lines<'_>) -> (Vec<u8>, usize) {
        let (mut body, mut count) = (Vec::new(), 0);
        for row in self.rows.iter().take(self.room) {
            let (address, document) =
                (lines.addresses.get(*row), lines.documents.map_or(&[][..], |documents| documents.get(*row)));
            if count > 0 && body.len() + address.len() + document.len() > self.limits.body_bytes {
                break;
            }
            body.extend_from_slice(address);
            body.extend_from_slice(document);
            count += 1;
        }
        (body, count)
    }

    /// Takes the first rows out, less those to be sent again. `Err` says why there are such.
    fn settle(&mut self, results: Vec<Result<Taken>>, lines: Lines<'_>) -> Result<()> {
        let (mut again, mut waiting, mut halt) = (Vec::new(), HashSet::new(), None::<Error>);
        // OpenSearch 2.19 shuffles the answers of the documents that an ingest pipeline drops or fails. A failed one
        // could pass for dropped, so such documents are sent again in smaller requests, until each has one kind only.
        let dropped = results.iter().filter(|result| **result == Ok(Taken::Dropped)).count();
        let failed = results.iter().filter(|result| result.is_err()).count();
        let is_in_doubt = dropped > 0 && failed > 0;
        if is_in_doubt {
            self.room = (dropped + failed) / 2;
        }
        for (row, result) in self.rows.drain(..results.len()).zip(results) {
            match result {
                Ok(Taken::Dropped) | Err(_) if is_in_doubt => {
                    again.push(row);
                    waiting.insert(lines.addresses.get(row));
                }
                // An earlier row of its id will replace it, so it must follow that one again.
                Ok(_) if lines.has_ids && waiting.contains(lines.addresses.get(row)) => again.push(row),
                Ok(_) => {}
                Err(error) if error.is_about_a_record() => self.failed.push((row, error)),
                Err(error) => {
                    again.push(row);
                    waiting.insert(lines.addresses.get(row));
                    halt = halt.filter(|halt| halt.kind() == ErrorKind::Fatal).or(Some(error));
                }
            }
        }
        again.into_iter().rev().for_each(|row| self.rows.push_front(row));
        halt.map_or(Ok(()), Err)
    }
}

#[async_trait]
impl Sink for Indexer {
    async fn open(&mut self, _cx: &Context) -> Result<()> {
        self.connection = Some(self.cluster.clone().connect().await?);
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let (addresses, mut lanes) = self.unfinished.take().map_or_else(|| self.deal(batch), Ok)?;
        let connection = self.connection.as_ref().ok_or_else(|| Error::fatal("it is not open"))?;
        let documents = (!batch.deletes()).then(|| batch.encoded());
        let lines = Lines { addresses: &addresses.lines, documents, has_ids: self.addressing.has_ids() };
        let results = join_all(lanes.iter_mut().map(|lane| lane.drain(connection, lines))).await;
        if let Some(error) =
            results.into_iter().filter_map(Result::err).max_by_key(|error| error.kind() == ErrorKind::Fatal)
        {
            self.unfinished = Some((addresses, lanes));
            return Err(error);
        }
        // A row with no address was never written, so there is nothing to delete.
        let unaddressed = addresses.failed.into_iter().filter(|_| !batch.deletes());
        let failed = unaddressed.chain(lanes.into_iter().flat_map(|lane| lane.failed));
        failed.for_each(|(row, error)| batch.reject(row, error));
        Ok(())
    }
}
