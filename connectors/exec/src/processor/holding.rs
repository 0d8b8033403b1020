//! A bolt that may hold tuples while it gets more, and gets its ticks on time, as on Storm.
//!
//! It is *drained* when that cannot go on: at the end, when it holds too much or for too long, and after a failure. Its
//! ticks then come early until it has answered every tuple.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tailrace_core::{Context, Result};

use super::bolt::Bolt;
use super::ledger::Ledger;
use super::setup::Setup;
use super::supervisor::{Record, Supervisor};

const MOST_TUPLES: usize = 100_000;
const MOST_BYTES: usize = 64 << 20;

/// Its owner keeps a `T` with each tuple.
pub(crate) struct Holding<T> {
    pub children: Supervisor<Bolt>,
    pub ledger: Ledger,
    /// One for each row of the ledger.
    pub tuples: Vec<Held<T>>,
    /// How many of them the child has been sent.
    sent: usize,
    next_id: u64,
    /// Set from a fault until the tuples that the child had are answered.
    is_recovering: bool,
    /// How many of the next tuples go alone. They are the engine's retries.
    suspects: usize,
}

pub(crate) struct Held<T> {
    pub port: usize,
    pub line: Bytes,
    since: Instant,
    pub tag: T,
}

/// What follows the new tuples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Then {
    Hold,
    Tick,
    Drain,
}

fn open<'a, T>(tuples: &'a [Held<T>], ledger: &Ledger) -> Vec<Record<'a>> {
    let records = tuples.iter().zip(0..).map(|(Held { port, line, .. }, row)| Record { row, port: *port, line });
    records.filter(|record| ledger.is_open(record.row)).collect()
}

impl<T> Holding<T> {
    pub async fn start(setup: &Arc<Setup>, cx: &Context) -> Result<Self> {
        let mut ledger = Ledger::default();
        let children = Supervisor::start(setup, cx, &mut ledger).await?;
        Ok(Self { children, ledger, tuples: Vec::new(), sent: 0, next_id: 0, is_recovering: false, suspects: 0 })
    }

    /// Adds a tuple for the next [`converse`](Self::converse), and gives its row.
    pub fn push(&mut self, port: usize, line: Bytes, tag: T) -> u32 {
        self.ledger.extend(self.next_id, 1);
        self.next_id += 1;
        self.tuples.push(Held { port, line, since: Instant::now(), tag });
        self.tuples.len() as u32 - 1
    }

    fn is_overfull(&self) -> bool {
        self.tuples.len() >= MOST_TUPLES
            || self.tuples.iter().map(|tuple| tuple.line.len()).sum::<usize>() >= MOST_BYTES
            || self.tuples.first().is_some_and(|oldest| oldest.since.elapsed() >= self.children.cx.message_timeout)
    }

    /// Sends the new tuples, and waits until the bolt has read them. After an error, it can be called again.
    pub async fn converse(&mut self, then: Then) -> Result<()> {
        if !self.is_recovering {
            self.offer(then).await?;
        }
        let unsent = self.tuples.len() - self.sent;
        if self.is_recovering || unsent > 0 {
            self.is_recovering = true;
            let records = open(&self.tuples, &self.ledger);
            self.children.ask_all(records, (self.suspects, 1), &mut self.ledger).await?;
        }
        (self.is_recovering, self.sent, self.suspects) =
            (false, self.tuples.len(), self.suspects.saturating_sub(unsent));
        Ok(())
    }

    async fn offer(&mut self, then: Then) -> Result<()> {
        let has_suspects = self.suspects > 0 && self.sent < self.tuples.len();
        let drains = then == Then::Drain || has_suspects || self.is_overfull();
        let (held, ledger) = (open(&self.tuples[..self.sent], &self.ledger), &mut self.ledger);
        if let Some(Err(fault)) = self.children.conversation.as_mut().map(|bolt| bolt.take_answers(&held, ledger)) {
            self.children.dismiss(&fault).await?;
            ledger.void_open_tries();
            self.sent = 0;
        }
        let end = if has_suspects { self.sent } else { self.tuples.len() };
        let (records, bolt) = (open(&self.tuples[..end], ledger), self.children.conversation(ledger).await?);
        let sent = std::mem::replace(&mut self.sent, end);
        bolt.send(&records[records.partition_point(|record| (record.row as usize) < sent)..], ledger);
        if then == Then::Tick {
            bolt.nudge();
        }
        if let Err(fault) = bolt.listen(&records, !drains, ledger).await {
            self.children.charge(&fault, &records, ledger).await?;
            self.is_recovering = true;
        }
        Ok(())
    }

    /// Gives these failed rows another try, in a bolt that is drained.
    pub async fn retry(&mut self, rows: &[u32]) -> Result<()> {
        self.ledger.reopen(rows);
        // If no child can be started, the next `converse` sends them.
        self.is_recovering = true;
        let alone = if self.ledger.is_troubled() { rows.len() } else { 0 };
        self.children.ask_all(open(&self.tuples, &self.ledger), (alone, usize::MAX), &mut self.ledger).await?;
        self.is_recovering = false;
        Ok(())
    }

    /// Notes that the engine is about to retry so many failed tuples.
    pub fn expect_retries(&mut self, count: usize) {
        self.suspects += if self.ledger.is_troubled() { count } else { 0 };
    }

    /// Ends a call: takes out the tuples that are answered, and gives them.
    pub fn carry(&mut self) -> Vec<Held<T>> {
        let (mut rows, ledger) = (0.., &self.ledger);
        self.sent = (0..self.sent as u32).filter(|row| ledger.is_open(*row)).count();
        let answered = self.tuples.extract_if(.., |_| rows.next().is_some_and(|row| !ledger.is_open(row))).collect();
        self.ledger.carry();
        answered
    }
}
