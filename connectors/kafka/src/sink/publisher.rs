//! Rows to a producer, and its failures back to their rows. By itself it is the sink of `delivery: at_least_once`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{BaseRecord, Producer as _, PurgeConfig, ThreadedProducer};
use tailrace_core::format::Encoder;
use tailrace_core::{Batch, Context, Error, ErrorKind, Result, Sink};

use super::envelope::Record;
use super::plan::Plan;
use super::target::{self, Limits, Missing};
use crate::aside::{aside, discard};
use crate::watch::{Undelivered, Watch};

pub(super) type Producer = ThreadedProducer<Watch>;

/// A write first waits for what was sent before it, once that takes this much memory.
const SENT_BYTES: usize = 32 << 20;
/// About what librdkafka keeps for each message.
const OVERHEAD_BYTES: usize = 256;
/// More than a batch of one message takes beside the message's key and value.
const FRAMING_BYTES: usize = 100;
/// The brokers count as unavailable when they have taken no message for this long.
const STALL: Duration = Duration::from_secs(10);
/// The number of a message that is no row.
pub(super) const NO_ROW: usize = usize::MAX;

pub(super) struct Publisher {
    pub plan: Arc<Plan>,
    limits: Limits,
    key_encoder: Option<Box<dyn Encoder>>,
    /// It is dropped at any failure to deliver.
    pub producer: Option<Arc<Producer>>,
    /// The batches since the last flush, each with the number of its first message.
    sent: Vec<(usize, Batch)>,
    sent_bytes: usize,
}

impl Publisher {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self { plan, limits: Limits::default(), key_encoder: None, producer: None, sent: Vec::new(), sent_bytes: 0 }
    }

    /// The blocking call that makes a producer.
    pub fn connector(&self, transactional_id: Option<&str>) -> impl FnOnce() -> Result<Producer> + use<> {
        let (plan, cluster) = (self.plan.clone(), &self.plan.cluster);
        // Java's partitioner, and no limit on the queue but the one here.
        let mut defaults = vec![("partitioner", "murmur2_random"), ("queue.buffering.max.messages", "0")];
        defaults.extend(transactional_id.map(|id| ("transactional.id", id)));
        if cluster.property("acks").or(cluster.property("request.required.acks")).is_none() {
            defaults.push(("enable.idempotence", "true"));
        }
        let mut config = cluster.config(&defaults);
        config.set("message.max.bytes", self.limits.message_bytes.to_string());
        config.set("batch.size", self.limits.batch_bytes.to_string()).set("delivery.report.only.error", "true");
        move || {
            let producer: Producer = plan.cluster.client(&config)?;
            for topic in plan.epoch_topic.iter().chain([&plan.topic]) {
                let look_up = |timeout| producer.client().fetch_metadata(Some(topic), timeout);
                let metadata = producer.context().ask(format_args!("look up the topic `{topic}`"), look_up)?;
                let errors = metadata.topics().iter().filter_map(|found| found.error());
                if errors.map(Code::from).any(|code| code == Code::UnknownTopicOrPartition) {
                    return Err(plan.cluster.absences.missing(topic, " any more"));
                }
                plan.cluster.absences.found(topic);
            }
            Ok(producer)
        }
    }

    pub fn disconnect(&mut self) {
        self.producer.take().map(discard);
        (self.sent, self.sent_bytes) = Default::default();
    }

    fn what(&self) -> String {
        format!("write to `{}`", self.plan.topic)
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
            Some(Code::MessageSizeTooLarge) => Err(Error::invalid(format_args!(
                "the message is too large: the limit for `{}` is {} bytes",
                self.plan.topic, self.limits.message_bytes
            ))),
            Some(Code::QueueFull) => Err(Error::invalid("the message is too large for `queue.buffering.max.kbytes`")),
            _ => {
                // An earlier message may be the cause.
                self.flush().await?;
                self.disconnect();
                Err(producer.context().explain(self.what(), error))
            }
        }
    }

    /// Rejects the rows that the broker will never take, and gives why any other was not delivered.
    fn blame(&mut self, watch: &Watch, undelivered: &[Undelivered]) -> Result<Error> {
        // A broker refuses a whole batch for its size or for one timestamp, which says nothing of a message that had
        // company.
        let is_of_batch =
            |code| matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidTimestamp);
        let (alone_bytes, topic) = (self.limits.batch_bytes, &self.plan.topic);
        let batched = undelivered.iter().filter(|one| is_of_batch(one.code) && one.size_bytes < alone_bytes);
        let batched: Vec<_> = batched.map(|one| one.size_bytes + FRAMING_BYTES).collect();
        if batched.len() > 1 {
            self.limits.batch_bytes = (alone_bytes.min(batched.iter().sum()) / 2).max(1);
        }
        let refusal = |one: &Undelivered| match one.code {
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
        for one in undelivered.iter().filter(|one| one.number != NO_ROW) {
            let (first, batch) = &self.sent[self.sent.partition_point(|(first, _)| *first <= one.number) - 1];
            match refusal(one) {
                Some(reason) => batch.reject(one.number - first, Error::invalid(reason)),
                None if self.plan.epoch_topic.is_none() => batch.reject(one.number - first, error.clone()),
                None => {}
            }
        }
        Ok(error)
    }
}

fn untimely(topic: &str) -> String {
    format!("the message's timestamp is outside what `{topic}` allows")
}

/// Waits until every message is delivered or given up on.
async fn drain(producer: &Arc<Producer>, what: String) -> Result<()> {
    let (mut left, mut since) = (producer.in_flight_count(), Instant::now());
    while left > 0 {
        let held = producer.clone();
        aside(move || {
            // A transaction that has failed sends nothing more, yet puts messages back in its queue to try them again.
            if held.context().has_undelivered() {
                held.purge(PurgeConfig::default().queue());
            }
            // SAFETY: the client lives. The Rust `flush` looks only ten times a second, and sits out `linger.ms`.
            unsafe { rdkafka::bindings::rd_kafka_flush(held.client().native_ptr(), 250) };
            Ok(())
        })
        .await?;
        let before = std::mem::replace(&mut left, producer.in_flight_count());
        if left < before {
            since = Instant::now();
        } else if since.elapsed() >= STALL {
            return Err(producer.context().failure(what, Code::RequestTimedOut, "no broker takes the messages"));
        }
    }
    Ok(())
}

#[async_trait]
impl Sink for Publisher {
    async fn open(&mut self, _cx: &Context) -> Result<()> {
        let plan = self.plan.clone();
        self.limits = aside(move || target::inspect(&plan, Missing::Create)).await?;
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        if self.sent_bytes >= SENT_BYTES {
            self.flush().await?;
        }
        let (producer, plan, rows) = (self.connected().await?, self.plan.clone(), batch.rows());
        let (envelopes, needs_key) = (plan.envelope.of(batch, &mut self.key_encoder).await?, self.limits.needs_key);
        let times = self.limits.times();
        let first = self.sent.last().map_or(0, |(first, batch)| first + batch.rows().num_rows());
        self.sent.push((first, batch.clone()));
        self.sent_bytes +=
            rows.get_array_memory_size() + batch.encoded().bytes().len() + rows.num_rows() * OVERHEAD_BYTES;
        let mut values = batch.encoded().iter();
        for row in 0..rows.num_rows() {
            let payload = values.next();
            let bare = || BaseRecord { payload, ..BaseRecord::with_opaque_to(&plan.topic, first + row) };
            let record = || match envelopes.fill(row, bare())? {
                record if needs_key && record.key.is_none() => {
                    let why = format!("the key is null, and `{}` is compacted", plan.topic);
                    Err(Error::invalid(format_args!("{why}. With `key_format: json`, a key can hold a null")))
                }
                record if record.timestamp.is_some_and(|time| !times.contains(&time)) => {
                    Err(Error::invalid(untimely(&plan.topic)))
                }
                // The partitioner would scatter the changes of the null key, which must stay in order.
                record if plan.applies_changes && record.key.is_none() => Ok(record.partition(0)),
                record => Ok(record),
            };
            // A row whose key cannot be written never was, and has its dead letter already.
            if batch.deletes() && record().is_err() {
                continue;
            }
            match self.send(&producer, record).await {
                Err(error) if error.is_about_a_record() => batch.reject(row, error),
                other => other?,
            }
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
