//! The consumer of one partition, on one connection.

use std::collections::VecDeque;
use std::sync::Arc;

use tailrace_core::Result;

use super::position::EntryId;
use crate::connection::{Connection, Received, unexpected};
use crate::frame;
use crate::proto::{Ack, CUMULATIVE, Command, Flow, Handle, Seek, Subscribe};

/// How many messages the broker may send ahead.
const PERMITS: u32 = 20_000;

pub(super) struct Consumer {
    id: u64,
    connection: Arc<Connection>,
    /// The partition's last entry when the consumer began.
    pub end: EntryId,
    /// The subscription has acknowledged all up to this.
    pub acknowledged: EntryId,
    pub received: VecDeque<Received>,
    /// The permits that the broker has used and not been given back.
    used_permits: u32,
}

impl Consumer {
    /// It gets no message until it is [refilled](Self::refill).
    pub async fn subscribe(connection: Arc<Connection>, subscribe: Subscribe) -> Result<Self> {
        let id = subscribe.consumer_id;
        connection.request(|request_id| Command::Subscribe(Subscribe { request_id, ..subscribe })).await?;
        let answer = connection.request(|request_id| Command::LastMessageId(Handle { id, request_id })).await?;
        let Command::LastMessageIdResponse(answer) = answer else { return Err(unexpected()) };
        let (end, acknowledged) = (EntryId::from(&answer.last), answer.acknowledged.as_ref());
        let acknowledged = acknowledged.map_or(EntryId::EARLIEST, EntryId::from);
        Ok(Self { id, connection, end, acknowledged, received: VecDeque::new(), used_permits: PERMITS })
    }

    /// Moves the subscription, upon which the broker closes this consumer.
    pub async fn seek(self, to: EntryId) -> Result<()> {
        let seek = |request_id| Command::Seek(Seek { consumer_id: self.id, request_id, id: to.into() });
        self.connection.request(seek).await.map(drop)
    }

    pub fn count_used(&mut self, permits: u32) {
        self.used_permits = self.used_permits.saturating_add(permits);
    }

    pub fn refill(&mut self) {
        if self.used_permits >= PERMITS / 2 {
            let permits = std::mem::take(&mut self.used_permits);
            self.connection.send(frame::encode(Command::Flow(Flow { consumer_id: self.id, permits })));
        }
    }

    /// Acknowledges this entry and all before it.
    pub fn acknowledge(&mut self, id: EntryId) {
        if id.is_an_entry() && id > self.acknowledged {
            self.acknowledged = id;
            let ack = Ack { consumer_id: self.id, kind: CUMULATIVE, id: id.into() };
            self.connection.send(frame::encode(Command::Ack(ack)));
        }
    }

    /// Returns when the broker has taken its acknowledgements, and would take another consumer.
    pub fn close(self) -> impl Future<Output = Result<Command>> {
        let Self { id, connection, received, .. } = self;
        // These hold the room that the connection needs to read on to the answer.
        drop(received);
        async move { connection.request(|request_id| Command::CloseConsumer(Handle { id, request_id })).await }
    }
}
