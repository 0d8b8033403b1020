//! One worker's instance of a processor whose child answers all of a batch before it gets the next.

use std::mem::take;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use tailrace_core::format::{Decoder, Encoded, Encoder, Encoding};
use tailrace_core::framing::Framing;
use tailrace_core::{Context, Error, Output, Processor, Result};

use super::ledger::Ledger;
use super::setup::Setup;
use super::supervisor::{Conversation, Record, Supervisor};
use crate::fault::Fault;

pub(super) struct Driver<C> {
    setup: Arc<Setup>,
    opened: Option<Opened<C>>,
}

struct Opened<C> {
    children: Supervisor<C>,
    codecs: Codecs,
    /// Holds what a child emitted before its first batch, or a batch that waits for a child to start.
    ledger: Ledger,
    rows_seen: u64,
    /// How many records of the next batch go alone. The engine's retry is that batch.
    suspects: usize,
}

/// An encoder for each input, and a decoder for each output.
pub(super) struct Codecs {
    encoders: Vec<Box<dyn Encoder>>,
    pub decoders: Vec<Box<dyn Decoder>>,
    last_batch_bytes: usize,
}

impl Codecs {
    pub fn new(Setup { json, inputs, outputs, .. }: &Setup) -> Result<Self> {
        let encoders = inputs.iter().map(|input| json.encoder(&input.schema).map_err(Error::fatal));
        let decoders = outputs.iter().map(|(_, columns)| json.decoder(columns).map_err(Error::fatal));
        let (encoders, decoders) = (encoders.collect::<Result<_>>()?, decoders.collect::<Result<_>>()?);
        Ok(Self { encoders, decoders, last_batch_bytes: 0 })
    }

    /// The rows as lines, and those that have none.
    pub async fn encode(&mut self, port: usize, rows: &RecordBatch) -> Result<(Encoded, Vec<(usize, Error)>)> {
        let mut encoding = Encoding::new(Some(Framing::Lines), self.last_batch_bytes);
        self.encoders[port].encode(rows, &mut encoding).await?;
        let (lines, unfit) = encoding.finish();
        self.last_batch_bytes = lines.bytes().len();
        Ok((lines, unfit))
    }
}

impl<C> Driver<C> {
    pub fn new(setup: Arc<Setup>) -> Self {
        Self { setup, opened: None }
    }

    fn opened(&mut self) -> Result<&mut Opened<C>> {
        self.opened.as_mut().ok_or_else(|| Error::fatal("the processor is not open"))
    }
}

#[async_trait]
impl<C: Conversation> Processor for Driver<C> {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        let (codecs, mut ledger) = (Codecs::new(&self.setup)?, Ledger::default());
        let children = Supervisor::start(&self.setup, cx, &mut ledger).await?;
        self.opened = Some(Opened { children, codecs, ledger, rows_seen: 0, suspects: 0 });
        Ok(())
    }

    async fn check(&mut self, _cx: &Context) -> Result<()> {
        self.setup.program.check()
    }

    async fn process(&mut self, port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let opened = self.opened()?;
        // After an error the engine repeats the call, and the ledger is kept for that. Starting over would meet the
        // record that killed the child, for ever.
        opened.process(port, rows).await?;
        opened.deliver(out).await
    }

    async fn tick(&mut self, out: &mut Output) -> Result<()> {
        let opened = self.opened()?;
        // A child that is gone is replaced here too, so that ticks go on with no input. Failing that is left for the
        // next batch to report, since the run may be ending.
        if let Ok(conversation) = opened.children.conversation(&mut opened.ledger).await
            && let Err(fault) = conversation.tick(&mut opened.ledger).await
        {
            opened.children.dismiss(&fault).await?;
        }
        opened.deliver(out).await
    }

    async fn finish(&mut self, out: &mut Output) -> Result<()> {
        let opened = self.opened()?;
        let Supervisor { cx, conversation: Some(conversation), .. } = &mut opened.children else { return Ok(()) };
        let is_used_up = match conversation.finish(cx, &mut opened.ledger).await {
            Ok(is_used_up) => is_used_up,
            Err(fault @ Fault::OutOfStep) => return Err(Error::fatal(fault)),
            Err(fault) => {
                tracing::warn!("{}: at the end of its input, {fault}", cx.operator);
                true
            }
        };
        if is_used_up {
            opened.children.close().await;
        }
        opened.deliver(out).await
    }

    async fn close(&mut self) {
        if let Some(mut opened) = self.opened.take() {
            opened.children.close().await;
        }
    }
}

impl<C: Conversation> Opened<C> {
    async fn process(&mut self, port: usize, rows: &RecordBatch) -> Result<()> {
        let ((lines, unfit), ledger) = (self.codecs.encode(port, rows).await?, &mut self.ledger);
        if !ledger.has_begun() {
            ledger.extend(self.rows_seen, rows.num_rows());
            self.rows_seen += rows.num_rows() as u64;
            unfit.iter().for_each(|(row, error)| ledger.fail(*row as u32, error.clone()));
        }
        let encoded = (0..rows.num_rows()).filter(|row| unfit.binary_search_by_key(row, |at| at.0).is_err());
        let records = encoded.zip(lines.iter()).map(|(row, line)| Record { row: row as u32, port, line });
        let records = Vec::from_iter(records.filter(|record| ledger.is_open(record.row)));

        if let Some(Err(fault)) = self.children.conversation.as_mut().map(|conversation| conversation.catch_up(ledger))
        {
            self.children.dismiss(&fault).await?;
        }
        self.children.ask_all(records, (self.suspects, usize::MAX), ledger).await?;
        self.suspects = ledger.suspects();
        Ok(())
    }

    async fn deliver(&mut self, out: &mut Output) -> Result<()> {
        take(&mut self.ledger).deliver(&mut self.codecs.decoders, out).await
    }
}
