//! An instance of a processor whose bolt may hold tuples across batches and checkpoints.
//!
//! A checkpoint stores the tuples that the bolt holds, and a later run sends them again. What the bolt has made of a
//! tuple leaves only with that tuple's ack, in the epoch that deletes the tuple from state. So each result is committed
//! once, and a checkpoint never cuts a batch short.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use async_trait::async_trait;
use bytes::Bytes;
use tailrace_core::{
    Context, Error, ErrorKind, Frames, KeyedState, Output, Processor, Result, StateEntries, StatePosition, StateTable,
    Stateful, row,
};

use super::driver::Codecs;
use super::holding::{Held, Holding, Then};
use super::setup::Setup;

/// Each value is [`VERSION`], the name of the tuple's input, a line end, and the row as JSON.
const HELD: StateTable = StateTable::ByTime(0);
const VERSION: u8 = 1;
const PAGE_ENTRIES: usize = 4096;
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

pub(super) struct Holder {
    setup: Arc<Setup>,
    state: Arc<dyn KeyedState>,
    opened: Option<(Holding<Tag>, Codecs)>,
    /// Those of the stored tuples that have been answered since the last checkpoint.
    deletes: StateEntries,
}

struct Tag {
    key: Vec<u8>,
    /// Its id in state, once it is stored.
    id: Option<u64>,
    retries: u32,
}

fn not_open() -> Error {
    Error::fatal("the processor is not open")
}

impl Holder {
    pub fn new(setup: Arc<Setup>, state: Arc<dyn KeyedState>) -> Self {
        Self { setup, state, opened: None, deletes: StateEntries::default() }
    }

    /// The stored tuples, oldest first, each with its port.
    async fn stored(&mut self, cx: &Context) -> Result<Vec<(usize, Bytes, Tag)>> {
        let (mut tuples, mut position, inputs) = (Vec::new(), StatePosition::default(), &self.setup.inputs);
        loop {
            let page = self.state.scan(HELD, &mut position, i64::MAX, PAGE_ENTRIES).await?;
            for entry in page.entries.iter() {
                let text = entry.bytes().strip_prefix(&[VERSION]).and_then(|text| str::from_utf8(text).ok());
                let newer = || Error::fatal("its held tuples were stored by a newer release");
                let (name, line) = text.and_then(|text| text.split_once('\n')).ok_or_else(newer)?;
                let port = inputs.iter().position(|input| input.name == name || inputs.len() == 1).ok_or_else(|| {
                    Error::fatal(format_args!(
                        "it holds tuples from `{name}`, which is no longer its input. Change that back and stop the \
                         pipeline cleanly, or drop them with `--reset {}`",
                        cx.operator
                    ))
                })?;
                let tag = Tag { key: entry.key.to_vec(), id: Some(entry.id), retries: 0 };
                tuples.push((port, Bytes::copy_from_slice(line.as_bytes()), tag));
            }
            if !page.has_more {
                tuples.sort_by_key(|(_, _, tag)| tag.id);
                return Ok(tuples);
            }
        }
    }

    async fn converse(&mut self, then: Then) -> Result<()> {
        let (holding, _) = self.opened.as_mut().ok_or_else(not_open)?;
        holding.converse(then).await?;
        // The engine retries only the rows of the call that it is in.
        let Context { retries, mut backoff, .. } = holding.children.cx;
        let has_a_try = |holding: &Holding<Tag>| {
            let failed = holding.ledger.failures().filter(|(_, error)| error.kind() == ErrorKind::Record);
            let earlier = failed.map(|(row, _)| *row).filter(|row| holding.ledger.is_earlier(*row));
            Vec::from_iter(earlier.filter(|row| holding.tuples[*row as usize].tag.retries < retries))
        };
        while !has_a_try(holding).is_empty() {
            holding.converse(Then::Drain).await?;
            tokio::time::sleep(backoff.min(LONGEST_BACKOFF)).await;
            backoff = backoff.saturating_mul(2);
            let rows = has_a_try(holding);
            rows.iter().for_each(|row| holding.tuples[*row as usize].tag.retries += 1);
            holding.retry(&rows).await?;
        }
        Ok(())
    }

    async fn deliver(&mut self, out: &mut Output) -> Result<()> {
        let (holding, codecs) = self.opened.as_mut().ok_or_else(not_open)?;
        holding.expect_retries(holding.ledger.failures().filter(|(row, _)| !holding.ledger.is_earlier(*row)).count());
        holding.ledger.deliver(&mut codecs.decoders, out).await?;
        for (row, error) in holding.ledger.take_failures() {
            fail(&self.setup, &holding.tuples[row as usize], error, out).await?;
        }
        for Tag { key, id, .. } in holding.carry().into_iter().map(|tuple| tuple.tag) {
            id.into_iter().for_each(|id| self.deletes.delete(&key, 0, id));
        }
        Ok(())
    }

    /// With no input to hold up, a child that cannot be started is left for the next batch to report.
    async fn converse_if_possible(&mut self, then: Then, out: &mut Output) -> Result<()> {
        match self.converse(then).await {
            Err(error) if error.kind() != ErrorKind::Unavailable => Err(error),
            _ => self.deliver(out).await,
        }
    }
}

/// Fails a tuple of an earlier call.
async fn fail(setup: &Setup, Held { port, line, tag, .. }: &Held<Tag>, error: Error, out: &mut Output) -> Result<()> {
    let error = if tag.retries > 0 { error.context(format_args!("after {} tries", tag.retries + 1)) } else { error };
    if let Ok(mut decoder) = setup.json.decoder(&setup.inputs[*port].schema) {
        let decoded = decoder.decode(&Frames::from_iter([line.trim_ascii_end()])).await?;
        if decoded.failed.is_empty() {
            out.fail_held(*port, decoded.rows, error);
            return Ok(());
        }
    }
    // The input's columns have been edited since the tuple was stored.
    let line: ArrayRef = Arc::new(StringArray::from(vec![String::from_utf8_lossy(line.trim_ascii_end()).into_owned()]));
    out.fail_results(RecordBatch::try_from_iter([("line", line)])?, error);
    Ok(())
}

#[async_trait]
impl Processor for Holder {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        let (stored, codecs) = (self.stored(cx).await?, Codecs::new(&self.setup)?);
        let mut holding = Holding::start(&self.setup, cx).await?;
        stored.into_iter().for_each(|(port, line, tag)| _ = holding.push(port, line, tag));
        holding.carry();
        self.opened = Some((holding, codecs));
        Ok(())
    }

    async fn check(&mut self, _cx: &Context) -> Result<()> {
        self.setup.program.check()
    }

    async fn process(&mut self, port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let (holding, codecs) = self.opened.as_mut().ok_or_else(not_open)?;
        // After an error the engine repeats the call.
        if !holding.ledger.has_begun() {
            let key = Vec::from_iter(self.setup.inputs[port].key.iter().map(|column| rows.column(*column).clone()));
            let ((encoded, unfit), keys) = (codecs.encode(port, rows).await?, row::encode(&key, rows.num_rows())?);
            let (mut lines, mut unfit) = (encoded.iter(), unfit.into_iter().peekable());
            for (index, key) in keys.iter().enumerate() {
                let flaw = unfit.next_if(|(row, _)| *row == index);
                let line = if flaw.is_some() { None } else { lines.next().map(Bytes::copy_from_slice) };
                let row = holding.push(port, line.unwrap_or_default(), Tag { key: key.to_vec(), id: None, retries: 0 });
                flaw.into_iter().for_each(|(_, error)| holding.ledger.fail(row, error));
            }
        }
        self.converse(Then::Hold).await?;
        self.deliver(out).await
    }

    async fn tick(&mut self, out: &mut Output) -> Result<()> {
        self.converse_if_possible(Then::Tick, out).await
    }

    async fn finish(&mut self, out: &mut Output) -> Result<()> {
        let (holding, _) = self.opened.as_ref().ok_or_else(not_open)?;
        if holding.tuples.is_empty() || holding.children.cx.stop.is_cancelled() {
            return self.converse_if_possible(Then::Drain, out).await;
        }
        self.converse(Then::Drain).await?;
        self.deliver(out).await
    }

    async fn close(&mut self) {
        if let Some((mut holding, _)) = self.opened.take() {
            holding.children.close().await;
        }
    }
}

#[async_trait]
impl Stateful for Holder {
    async fn advance(&mut self, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        let ((holding, _), mut entries) =
            (self.opened.as_mut().ok_or_else(not_open)?, std::mem::take(&mut self.deletes));
        for Held { port, line, tag, .. } in holding.tuples.iter_mut().filter(|tuple| tuple.tag.id.is_none()) {
            let value = [&[VERSION], self.setup.inputs[*port].name.as_bytes(), b"\n", line].concat();
            entries.put(&tag.key, 0, *tag.id.insert(self.state.new_ids(1)), &value);
        }
        if entries.is_empty() { Ok(()) } else { self.state.write(HELD, &entries) }
    }
}
