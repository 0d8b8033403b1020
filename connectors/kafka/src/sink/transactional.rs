//! The sink of `delivery: exactly_once`: each epoch is a transaction, and rolling back is making a new producer.
//!
//! The new one has the same transactional id, so the broker ends what the old one left open and refuses it from then on.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rdkafka::producer::Producer as _;
use tailrace_core::{Batch, Context, Error, ErrorKind, Result, Sink, TransactionalSink};

use super::epochs::Epochs;
use super::plan::Plan;
use super::producer::Producer;
use super::publisher::Publisher;
use crate::aside::{Aside, aside};
use crate::topics;

/// The engine's `commit_timeout` is usually the first to run out.
const COMMITTING: Duration = Duration::from_secs(60);
const ABORTING: Duration = Duration::from_secs(2);

pub(super) struct Transactional {
    publisher: Publisher,
    epochs: Epochs,
    /// It outlives a `roll_back` that is dropped. A second one beside it could be fenced by it.
    connecting: Option<Aside<(Producer, Option<u64>)>>,
    is_open: bool,
    /// What the last commit can have stored, once that is known: one epoch, and a second if its commit was cut short.
    expected: Vec<Option<u64>>,
}

impl Transactional {
    pub fn new(plan: Arc<Plan>, epoch_topic: &str) -> Self {
        let epochs = Epochs::new(epoch_topic, &Context::detached(""));
        Self { publisher: Publisher::new(plan), epochs, connecting: None, is_open: false, expected: Vec::new() }
    }

    fn begin(&mut self) -> Result<Arc<Producer>> {
        let producer = self.publisher.producer.clone().ok_or_else(|| Error::unavailable("its transaction was lost"))?;
        if !self.is_open {
            producer.begin_transaction().map_err(|error| producer.context().explain("begin a transaction", error))?;
            self.is_open = true;
        }
        Ok(producer)
    }
}

#[async_trait]
impl TransactionalSink for Transactional {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.epochs = Epochs::new(self.epochs.topic(), cx);
        self.publisher.open(cx).await
    }

    async fn roll_back(&mut self) -> Result<Option<u64>> {
        self.publisher.disconnect();
        self.is_open = false;
        let connecting = self.connecting.get_or_insert_with(|| {
            let (plan, epochs) = (self.publisher.plan.clone(), self.epochs.clone());
            let connect = self.publisher.connector(Some(&epochs.owner));
            aside(move || {
                let producer = connect()?;
                producer.context().ask("start its transactions", |timeout| producer.init_transactions(timeout))?;
                Ok((producer, epochs.last(&plan.cluster)?))
            })
        });
        let connected = connecting.await;
        self.connecting = None;
        let (producer, found) = connected?;
        // A lower epoch means lost commits, which the engine reports.
        if self.expected.first().is_some_and(|last| found > *last) && !self.expected.contains(&found) {
            return Err(Error::fatal(format_args!(
                "its record in `{}` is not the one that it left: another run has a copy of this pipeline's state",
                self.epochs.topic()
            )));
        }
        (self.publisher.producer, self.expected) = (Some(producer.into()), vec![found]);
        Ok(found)
    }

    async fn stored_epoch(&mut self, cx: &Context) -> Option<Result<Option<u64>>> {
        let (plan, epochs) = (self.publisher.plan.clone(), Epochs::new(self.epochs.topic(), cx));
        let stored = aside(move || {
            let mut config = plan.cluster.config(&[]);
            let probe = plan.cluster.client(config.remove("transactional.id").remove("message.max.bytes"))?;
            if topics::partitions(&probe, epochs.topic())?.is_some() { epochs.last(&plan.cluster) } else { Ok(None) }
        });
        // The record may be behind a transaction that a killed run has left open.
        Some(stored.await).filter(|stored| !matches!(stored, Err(error) if error.kind() == ErrorKind::Unavailable))
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.begin()?;
        self.publisher.write(batch).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.publisher.flush().await
    }

    async fn commit(&mut self, epoch: u64) -> Result<()> {
        let (producer, value, epochs) = (self.begin()?, Epochs::value(epoch)?, &self.epochs);
        self.publisher.send(&producer, || Ok(epochs.record(&value))).await?;
        self.publisher.flush().await?;
        self.expected.push(Some(epoch));
        self.is_open = false;
        let commit = move || {
            let outcome = producer.commit_transaction(COMMITTING);
            outcome.map_err(|error| producer.context().explain("commit its transaction", error))
        };
        aside(commit).await?;
        self.expected = vec![Some(epoch)];
        Ok(())
    }

    fn how_to_store(&self, epoch: u64) -> Option<String> {
        self.epochs.how_to_store(epoch)
    }

    async fn close(&mut self) {
        // Readers of committed data would wait at an open transaction until it timed out.
        if let Some(producer) = self.publisher.producer.take_if(|_| self.is_open) {
            aside(move || producer.abort_transaction(ABORTING).map_err(Error::fatal)).linger().await;
        }
        self.publisher.close().await;
    }
}
