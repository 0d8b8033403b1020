//! Rows to a producer, and its failures back to their rows. By itself it is the sink of `delivery: at_least_once`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{BaseRecord, Producer as _};
use tailrace_core::format::Encoder;
use tailrace_core::{Batch, Context, Error, ErrorKind, Result, Sink};

use super::deletes;
use super::envelope::Record;
use super::plan::{Plan, Topic};
use super::producer::{self, Producer, drain};
use super::routing::Router;
use super::target::{self, DEFAULT_BYTES, Limits, Missing};
use crate::aside::{aside, discard};
use crate::watch::{Undelivered, Watch};

/// A write first waits for what was sent before it, once that takes this much memory.
const SENT_BYTES: usize = 32 << 20;
/// About what librdkafka keeps for each message.
const OVERHEAD_BYTES: usize = 256;
/// More than a batch of one message takes beside the message's key and value.
const FRAMING_BYTES: usize = 100;
/// The highest `message.max.bytes` that librdkafka takes.
const MOST_BYTES: usize = 1_000_000_000;
/// The number of a message that is no row.
pub(super) const NO_ROW: usize = usize::MAX;

pub(super) struct Publisher {
    pub plan: Arc<Plan>,
    /// One for each topic.
    limits: Vec<Limits>,
    router: Router,
    /// By the table of a batch.
    encoders: HashMap<usize, Encoders>,
    /// A message of this size or more travels alone.
    batch_bytes: usize,
    /// It is dropped at any failure to deliver.
    pub producer: Option<Arc<Producer>>,
    /// The batches since the last flush, each with the number of its first message and its topic.
    sent: Vec<(usize, Batch, Arc<Topic>)>,
    sent_bytes: usize,
}

/// Each is made when it is first needed.
#[derive(Default)]
struct Encoders {
    keys: Option<Box<dyn Encoder>>,
    deletes: Option<Box<dyn Encoder>>,
}

impl Publisher {
    pub fn new(plan: Arc<Plan>) -> Self {
        let (limits, router, encoders, sent) = Default::default();
        Self { plan, limits, router, encoders, batch_bytes: DEFAULT_BYTES, producer: None, sent, sent_bytes: 0 }
    }

    /// The limit of the producer, which is that of the topic that takes most. Topics that rows name are not known yet.
    fn message_bytes(&self) -> usize {
        self.limits.iter().map(|limits| limits.message_bytes).max().unwrap_or(MOST_BYTES)
    }

    /// The blocking call that makes a producer.
    pub fn connector(&self, transactional_id: Option<&str>) -> impl FnOnce() -> Result<Producer> + use<> {
        let mut config = producer::config(&self.plan.cluster, transactional_id);
        config
            .set("message.max.bytes", self.message_bytes().to_string())
            .set("batch.size", self.batch_bytes.to_string());
        let plan = self.plan.clone();
        move || producer::connect(&plan, &config)
    }

    pub fn disconnect(&mut self) {
        self.producer.take().map(discard);
        self.batch_bytes = self.batch_bytes.min(self.router.batch_bytes().unwrap_or(usize::MAX));
        self.router.forget_limits();
        (self.sent, self.sent_bytes) = Default::default();
    }

    fn what(&self) -> String {
        match &self.plan.topics[..] {
            [only] => format!("write to `{}`", only.name),
            _ => "write to its topics".to_owned(),
        }
    }

    async fn connected(&mut self) -> Result<Arc<Producer>> {
        match (&self.producer, &self.plan.epoch_topic) {
            (Some(producer), _) => Ok(producer.clone()),
            (None, Some(_)) => Err(Error::unavailable("its transaction was lost")),
            (None, None) => Ok(self.producer.insert(aside(self.connector(None)).await?.into()).clone()),
        }
    }

    /// Sends a message, or gives the reason why this one cannot be sent.
    pub async fn send<'a>(&mut self, producer: &Arc<Producer>, record: impl Fn() -> Result<Record<'a>>) -> Result<()> {
        let send = || Ok::<_, Error>(producer.send(record()?).err().map(|(error, _)| error));
        let mut failure = send()?;
        if failure.as_ref().is_some_and(|error| error.rdkafka_error_code() == Some(Code::QueueFull)) {
            drain(producer, self.what()).await?;
            failure = send()?;
        }
        let Some(error) = failure else { return Ok(()) };
        match error.rdkafka_error_code() {
            Some(Code::MessageSizeTooLarge) => Err(too_large(record()?.topic, self.message_bytes())),
            Some(Code::QueueFull) => Err(Error::invalid("the message is too large for `queue.buffering.max.kbytes`")),
            _ => {
                // An earlier message may be the cause.
                self.flush().await?;
                self.disconnect();
                Err(producer.context().explain(self.what(), error))
            }
        }
    }

    async fn write_to(&mut self, topic: &Arc<Topic>, limits: Limits, batch: &Batch) -> Result<()> {
        let (producer, rows) = (self.connected().await?, batch.rows());
        let (encoders, times) = (self.encoders.entry(batch.table()).or_default(), limits.times());
        let envelopes = topic.envelope.of(batch, &mut encoders.keys).await?;
        let events = match (&topic.deletes, &topic.envelope.key) {
            (Some(writer), Some(key)) if batch.deletes() => {
                Some(deletes::events(writer, &mut encoders.deletes, rows, &key.columns).await?)
            }
            _ => None,
        };
        let mut values = batch.encoded().iter();
        if values.len() < rows.num_rows() && !batch.deletes() && !topic.envelope.is_addressed {
            return Err(Error::fatal("it was given rows that are not encoded, which would have been tombstones"));
        }
        let first = self.sent.last().map_or(0, |(first, batch, _)| first + batch.rows().num_rows());
        self.sent.push((first, batch.clone(), topic.clone()));
        self.sent_bytes +=
            rows.get_array_memory_size() + batch.encoded().bytes().len() + rows.num_rows() * OVERHEAD_BYTES;
        for row in 0..rows.num_rows() {
            let bare = |payload| BaseRecord { payload, ..BaseRecord::with_opaque_to(&topic.name, first + row) };
            let record = |payload| match envelopes.fill(row, bare(payload))? {
                record if limits.needs_key && record.key.is_none() => {
                    let why = format!("the key is null, and `{}` is compacted", topic.name);
                    Err(Error::invalid(format_args!("{why}. With `key_format: json`, a key can hold a null")))
                }
                record if record.timestamp.is_some_and(|time| !times.contains(&time)) => {
                    Err(Error::invalid(untimely(&topic.name)))
                }
                record if size_bytes(&record) > limits.message_bytes => {
                    Err(too_large(&topic.name, limits.message_bytes))
                }
                // The partitioner would scatter the changes of the null key, which must stay in order.
                record if topic.applies_changes && record.key.is_none() => Ok(record.partition(0)),
                record => Ok(record),
            };
            // A row whose key cannot be written never was, and has its dead letter already.
            if batch.deletes() && record(None).is_err() {
                continue;
            }
            let (payload, mut sent) = (values.next(), Ok(()));
            if let Some(events) = &events {
                sent = self.send(&producer, || record(Some(events.get(row)?))).await;
            }
            if sent.is_ok() {
                sent = self.send(&producer, || record(payload)).await;
            }
            match sent {
                Err(error) if error.is_about_a_record() => batch.reject(row, error),
                other => other?,
            }
        }
        Ok(())
    }

    /// Rejects the rows that the broker will never take, and gives why any other was not delivered.
    fn blame(&mut self, watch: &Watch, undelivered: &[Undelivered]) -> Result<Error> {
        // A broker refuses a whole batch for its size or for one timestamp, which says nothing of a message that had
        // company.
        let is_of_batch =
            |code| matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidTimestamp);
        let alone_bytes = self.batch_bytes;
        let batched = undelivered.iter().filter(|one| is_of_batch(one.code) && one.size_bytes < alone_bytes);
        let batched: Vec<_> = batched.map(|one| one.size_bytes + FRAMING_BYTES).collect();
        if batched.len() > 1 {
            self.batch_bytes = (alone_bytes.min(batched.iter().sum()) / 2).max(1);
        }
        let refusal = |one: &Undelivered, topic: &str| match one.code {
            code if is_of_batch(code) && one.size_bytes < alone_bytes && batched.len() > 1 => None,
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                Some(format!("the message is too large: the broker refused {} bytes for `{topic}`", one.size_bytes))
            }
            Code::InvalidTimestamp => Some(untimely(topic)),
            Code::InvalidRecord => Some(format!("the broker refused the message as invalid for `{topic}`")),
            _ => None,
        };
        // After one failure librdkafka gives up on all that it holds.
        let is_a_cause = |one: &&Undelivered| !matches!(one.code, Code::PurgeQueue | Code::PurgeInflight);
        let cause = undelivered.iter().find(is_a_cause).map_or(Code::PurgeQueue, |one| one.code);
        let error = watch.failure(self.what(), cause, cause);
        if error.kind() == ErrorKind::Fatal {
            return Err(error);
        }
        // A delete's event and its tombstone have one number.
        let mut seen = HashSet::from([NO_ROW]);
        for one in undelivered.iter().filter(|one| seen.insert(one.number)) {
            let (first, batch, topic) = &self.sent[self.sent.partition_point(|(first, ..)| *first <= one.number) - 1];
            match refusal(one, &topic.name) {
                Some(reason) => batch.reject(one.number - first, Error::invalid(reason)),
                None if self.plan.epoch_topic.is_none() => batch.reject(one.number - first, error.clone()),
                None => {}
            }
        }
        Ok(error)
    }
}

fn size_bytes(record: &Record<'_>) -> usize {
    record.key.iter().chain(&record.payload).map(|part| part.len()).sum()
}

fn too_large(topic: &str, limit_bytes: usize) -> Error {
    Error::invalid(format_args!("the message is too large: the limit for `{topic}` is {limit_bytes} bytes"))
}

fn untimely(topic: &str) -> String {
    format!("the message's timestamp is outside what `{topic}` allows")
}

#[async_trait]
impl Sink for Publisher {
    async fn open(&mut self, _cx: &Context) -> Result<()> {
        let plan = self.plan.clone();
        self.limits = aside(move || target::inspect(&plan, Missing::Create)).await?;
        self.batch_bytes = self.limits.iter().map(|limits| limits.batch_bytes).min().unwrap_or_else(|| {
            self.plan.cluster.property("batch.size").and_then(|size| size.parse().ok()).unwrap_or(DEFAULT_BYTES)
        });
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        if self.sent_bytes >= SENT_BYTES {
            self.flush().await?;
        }
        let plan = self.plan.clone();
        let Some(routing) = &plan.routing else {
            return self.write_to(&plan.topics[batch.table()], self.limits[batch.table()], batch).await;
        };
        for (topic, limits, part) in self.router.split(&plan, routing, batch).await? {
            self.write_to(&topic, limits, &part).await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let Some(producer) = self.producer.clone() else { return Ok(()) };
        drain(&producer, self.what()).await?;
        let undelivered = producer.context().take_undelivered();
        if undelivered.is_empty() {
            (self.sent, self.sent_bytes) = Default::default();
            return Ok(());
        }
        let error = self.blame(producer.context(), &undelivered)?;
        drop(producer);
        self.disconnect();
        // Without a transaction, the rows that were rejected as unavailable come again by themselves.
        if self.plan.epoch_topic.is_some() { Err(error) } else { Ok(()) }
    }

    async fn close(&mut self) {
        if let Some(producer) = self.producer.take() {
            discard(producer).linger().await;
        }
    }
}
