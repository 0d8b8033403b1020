//! The source that feeds a sink: half of what is left, a checkpoint, and the other half.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::Value;
use tailrace_core::{Chunk, Commit, Context, Places, Positions, Read, Result, Source};

use crate::Record;
use crate::store::TrapStore;

const NEXT: &str = "next";
/// Few, so that every worker gets some.
const CHUNK_RECORDS: usize = 5;

#[derive(Clone)]
pub(super) struct Script {
    records: Vec<Record>,
    ends: bool,
    store: Arc<TrapStore>,
    /// It has given everything, and does not end.
    pub is_idle: Arc<AtomicBool>,
    cx: Context,
    next: usize,
    /// Where it waits for a checkpoint.
    halt: Option<usize>,
}

impl Script {
    pub fn new(records: Vec<Record>, ends: bool, store: Arc<TrapStore>) -> Self {
        Self { records, ends, store, is_idle: Arc::default(), cx: Context::detached("source"), next: 0, halt: None }
    }
}

fn next(positions: &Positions) -> usize {
    positions.get(NEXT).and_then(Value::as_u64).unwrap_or(0) as usize
}

#[async_trait]
impl Source for Script {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        (self.cx, self.next) = (cx.clone(), next(&cx.positions));
        self.halt = Some(self.next.midpoint(self.records.len())).filter(|halt| *halt > self.next);
        self.store.arm();
        Ok(())
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        let (first, end) = (self.next, self.halt.unwrap_or(self.records.len()));
        if first < end {
            self.next = end.min(first + limit.clamp(1, CHUNK_RECORDS));
            let rows = Record::to_rows(&self.records[first..self.next])?;
            return Ok(Read::Chunk(Chunk::rows("script", rows, Places::From(first as u64)).position(NEXT, self.next)));
        }
        match (self.halt, self.ends) {
            (Some(_), _) => self.cx.request_cut(),
            (None, true) => return Ok(Read::End),
            (None, false) => self.is_idle.store(true, Ordering::Relaxed),
        }
        std::future::pending().await
    }

    async fn commit(&mut self, commit: &Commit) -> Result<()> {
        self.halt = self.halt.filter(|halt| next(&commit.positions) < *halt);
        Ok(())
    }
}
