//! The sink's instance. A write returns when the brokers have stored each row, so no connection has to outlast it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use prost::Message;
use tailrace_core::options::Size;
use tailrace_core::{Batch, Context, Error, Result, Sink};
use tokio::time::{Instant, timeout};

use super::Plan;
use super::entries::Messages;
use crate::client::{Client, count_partitions};
use crate::connection::{ANSWER_TIMEOUT, Connection, Event, refusal, silence, unexpected};
use crate::proto::{self, Command, Publish, Receipt, SendError, code};
use crate::{frame, topic};

/// How often it looks for new partitions.
const REFRESH: Duration = Duration::from_secs(60);

pub(super) struct Publisher {
    plan: Arc<Plan>,
    session: Option<Session>,
    /// Rows with no key go to another partition with each write.
    writes: usize,
}

struct Session {
    client: Client,
    /// One for each partition. Its index is its id.
    producers: Vec<Producer>,
    partition_count: u32,
    counted_at: Instant,
}

struct Producer {
    connection: Arc<Connection>,
    name: Bytes,
    next_sequence: u64,
}

impl Publisher {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self { plan, session: None, writes: 0 }
    }

    /// The session that it has, unless a broker has ended that or the topic has grown, or else a new one.
    async fn take_session(&mut self) -> Result<Session> {
        if let Some(mut session) = self.session.take().filter(|session| session.client.events.is_empty()) {
            if session.counted_at.elapsed() < REFRESH {
                return Ok(session);
            }
            session.counted_at = Instant::now();
            if count_partitions(&session.client.first, &self.plan.topic, false).await? == Some(session.partition_count)
            {
                return Ok(session);
            }
        }
        Session::open(&self.plan).await
    }
}

impl Producer {
    async fn open(client: &mut Client, topic: String, producer_id: u64) -> Result<Self> {
        let connection = client.broker_of(&topic).await?;
        // The broker picks a new name, so its deduplication never takes these sequence numbers for an earlier run's.
        let create = |request_id| proto::Producer { topic, producer_id, request_id, is_named_by_user: false };
        match connection.request(|request_id| Command::Producer(create(request_id))).await? {
            Command::ProducerSuccess(success) => Ok(Self { connection, name: success.name.into(), next_sequence: 0 }),
            _ => Err(unexpected()),
        }
    }
}

impl Session {
    async fn open(plan: &Plan) -> Result<Self> {
        let mut client = Client::connect(&plan.service).await?;
        let count = count_partitions(&client.first, &plan.topic, plan.create).await?;
        let (partition_count, mut producers) = (count.ok_or_else(|| plan.missing())?, Vec::new());
        for (_, name) in topic::partitions(&plan.topic, partition_count) {
            let producer = Producer::open(&mut client, name.clone(), producers.len() as u64).await;
            producers.push(producer.map_err(|error| error.context(format_args!("cannot publish to `{name}`")))?);
        }
        Ok(Self { client, producers, partition_count, counted_at: Instant::now() })
    }

    /// Gives the rows that were refused.
    async fn publish(&mut self, messages: &Messages<'_>, writes: usize) -> Result<Vec<(Vec<usize>, Error)>> {
        let (mut unanswered, mut refused, partitions) = (HashMap::new(), Vec::new(), self.producers.len());
        let limit_bytes = self.producers.iter().map(|producer| producer.connection.max_message_bytes).min();
        let limit_bytes = limit_bytes.unwrap_or_default();
        for (partition, rows) in messages.entries(partitions, writes % partitions, limit_bytes) {
            let ((mut metadata, payload), producer) = (messages.pack(&rows)?, &mut self.producers[partition]);
            let (producer_id, sequence_id) = (partition as u64, producer.next_sequence);
            (metadata.producer, metadata.sequence_id) = (producer.name.clone(), sequence_id);
            if metadata.encoded_len() + payload.len() > limit_bytes {
                let limit = Size(limit_bytes as u64);
                refused.push((rows, Error::invalid(format_args!("the message is over the broker's limit of {limit}"))));
                continue;
            }
            let send = Command::Send(Publish { producer_id, sequence_id, count: rows.len() as i32 });
            producer.connection.send(frame::encode_entry(send, &metadata, &payload));
            producer.next_sequence += rows.len() as u64;
            unanswered.insert((producer_id, sequence_id), rows);
        }
        while !unanswered.is_empty() {
            match timeout(ANSWER_TIMEOUT, self.client.events.recv()).await.ok().flatten().ok_or_else(silence)? {
                Event::Command(Command::SendReceipt(Receipt { producer_id, sequence_id })) => {
                    unanswered.remove(&(producer_id, sequence_id));
                }
                // A topic may have a lower limit on the size of an entry than its broker.
                Event::Command(Command::SendError(SendError {
                    code: code::NOT_ALLOWED,
                    producer_id,
                    sequence_id,
                    message,
                })) => {
                    let error = Error::invalid(format_args!("the broker refused the message ({message})"));
                    refused.extend(unanswered.remove(&(producer_id, sequence_id)).map(|rows| (rows, error)));
                }
                Event::Command(Command::SendError(SendError { code, message, .. })) => {
                    return Err(refusal(code, &message));
                }
                Event::Command(Command::CloseProducer(_)) => {
                    return Err(Error::unavailable("its broker has given it up, as before a move to another"));
                }
                Event::Lost(error) => return Err(error),
                _ => {}
            }
        }
        Ok(refused)
    }
}

#[async_trait]
impl Sink for Publisher {
    async fn open(&mut self, _cx: &Context) -> Result<()> {
        self.session = Some(self.take_session().await?);
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let mut session = self.take_session().await?;
        let refused = session.publish(&Messages::new(&self.plan, batch)?, self.writes).await;
        let refused =
            refused.map_err(|error| error.context(format_args!("cannot publish to `{}`", self.plan.topic)))?;
        // Only now, since a write that fails is repeated whole.
        for (rows, error) in refused {
            rows.into_iter().for_each(|row| batch.reject(row, error.clone()));
        }
        (self.session, self.writes) = (Some(session), self.writes + 1);
        Ok(())
    }

    async fn close(&mut self) {
        self.session = None;
    }
}
