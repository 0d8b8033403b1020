//! A consumer of each partition, for as long as all of them last.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tailrace_core::{Context, Error, Result};
use tokio_util::task::AbortOnDropHandle;

use super::consumer::Consumer;
use super::partition::{Partition, Progress, Replay};
use super::position::{EntryId, Position};
use super::{Plan, Start, subscription};
use crate::client::{Client, count_partitions};
use crate::connection::{Connection, Event};
use crate::proto::{Command, MessageId};
use crate::topic;

/// Added to a consumer's id for one that only moves the subscription, and whose closing is therefore no news.
const SEEKING_ID: u64 = 1 << 32;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// By partition, what the run's earlier sessions have left.
pub(super) type Known = HashMap<Arc<str>, Progress>;

pub(super) struct Session {
    pub client: Client,
    /// The index of each is its consumer's id.
    pub partitions: Vec<Partition>,
    /// It ends when a topic has more partitions.
    growth: Option<AbortOnDropHandle<()>>,
}

impl Session {
    pub async fn open(plan: &Arc<Plan>, cx: &Context, known: &Known) -> Result<Self> {
        let client = Client::connect(&plan.service).await?;
        let counts = plan.survey(&client).await?;
        let watch =
            (!plan.ends).then(|| tokio::spawn(await_growth(plan.clone(), client.first.clone(), counts.clone())));
        let mut session = Self { client, partitions: Vec::new(), growth: watch.map(AbortOnDropHandle::new) };
        for (topic, count) in plan.topics.iter().zip(counts) {
            let partitions = topic::partitions(topic, count);
            // A partition that is added later is read whole, whatever `start` says.
            let is_known = |name: &str| known.contains_key(name) || cx.positions.contains_key(name);
            let start = if partitions.iter().any(|(_, name)| is_known(name)) { Start::Earliest } else { plan.start };
            for (number, name) in partitions {
                let earlier = known.get(&*name);
                if earlier.is_none() && plan.ends && !known.is_empty() {
                    continue;
                }
                let joined = session.join(plan, cx, &name, start, earlier).await;
                let (consumer, progress) =
                    joined.map_err(|error| error.context(format_args!("cannot read `{name}`")))?;
                let (name, topic) = (name.into(), topic.clone());
                let mut partition =
                    Partition { name, topic, number, progress, consumer, open: None, replay: Replay::NotBegun };
                partition.check_position(cx)?;
                session.partitions.push(partition);
            }
        }
        Ok(session)
    }

    async fn join(
        &mut self,
        plan: &Plan,
        cx: &Context,
        partition: &str,
        start: Start,
        earlier: Option<&Progress>,
    ) -> Result<(Consumer, Progress)> {
        let (broker, id) = (self.client.broker_of(partition).await?, self.partitions.len() as u64);
        let (name, is_durable) = (subscription::name(plan, cx), subscription::is_durable(plan, cx));
        let stored = Position::stored(&cx.positions, partition)?;
        let mut request = subscription::request(&name, partition, id);
        (request.is_durable, request.starts_earliest) = (is_durable, start == Start::Earliest);
        match earlier {
            Some(Progress { position, start, .. }) if !is_durable => {
                let last = position.last.map(|last| MessageId { batch_index: Some(0), ..last.id.into() });
                request.start_after = last.or(Some((*start).into()));
            }
            None if is_durable && cx.fresh && stored.is_none() => {
                let seeker =
                    Consumer::subscribe(broker.clone(), subscription::request(&name, partition, id + SEEKING_ID));
                seeker.await?.seek(if start == Start::Earliest { EntryId::EARLIEST } else { EntryId::LATEST }).await?;
            }
            _ => {}
        }
        let consumer = Consumer::subscribe(broker, request).await?;
        let (position, start, bound) =
            (stored.unwrap_or_default(), consumer.acknowledged, plan.ends.then_some(consumer.end));
        Ok((consumer, earlier.cloned().unwrap_or(Progress { position, start, bound })))
    }

    pub fn has_grown(&self) -> bool {
        self.growth.as_ref().is_some_and(AbortOnDropHandle::is_finished)
    }

    pub fn take(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Entry(received) => {
                if let Some(partition) = self.partitions.get_mut(received.delivery.consumer_id as usize) {
                    partition.consumer.received.push_back(received);
                }
            }
            Event::Command(Command::CloseConsumer(closed)) => {
                if let Some(Partition { name, .. }) = self.partitions.get(closed.id as usize) {
                    let why = format!("the broker of `{name}` has given it up, as before a move to another");
                    return Err(Error::unavailable(why));
                }
            }
            Event::Command(_) => {}
            Event::Lost(error) => return Err(error),
        }
        Ok(())
    }

    pub async fn close(self) {
        drop(self.client);
        let closings = self.partitions.into_iter().map(|partition| partition.consumer.close());
        drop(tokio::time::timeout(CLOSE_TIMEOUT, futures::future::join_all(closings)).await);
    }
}

/// A failed look-up is left to the next, since a lost connection is noticed by itself.
async fn await_growth(plan: Arc<Plan>, connection: Arc<Connection>, counts: Vec<u32>) {
    loop {
        tokio::time::sleep(plan.refresh).await;
        for (topic, known) in plan.topics.iter().zip(&counts) {
            if count_partitions(&connection, topic, false).await.is_ok_and(|count| count > Some(*known)) {
                return;
            }
        }
    }
}
