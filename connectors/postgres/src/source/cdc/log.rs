//! The stream of a slot, as the messages of `pgoutput`. Transactions come whole and in the order of their commits.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use tailrace_core::{Error, Result};
use tokio_postgres::types::PgLsn;
use tokio_util::task::AbortOnDropHandle;

use super::feedback::Feedback;
use super::moment::Moment;
use super::progress::LogPosition;
use super::session::{Inbox, Session, broken};
use super::tuple;
use crate::fault::failed_to;
use crate::name::quoted;
use crate::time::EPOCH_MICROS;

const FOLLOWING: &str = "follow the log";
const MOST_AHEAD_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Default)]
pub(super) struct Transaction {
    /// Where it committed, and when.
    pub lsn: u64,
    pub committed_at: i64,
    pub xid: u32,
}

pub(super) enum Message {
    Begin(Transaction),
    /// All that was committed before this place has been given.
    Reached(u64),
    /// The changes of this relation that follow have these columns.
    Columns(u32, Vec<String>),
    /// An insert, an update or a delete, by its tag, with its relation and its rows.
    Row(u8, u32, Bytes),
    Truncate(Vec<u32>),
}

pub(super) struct Log {
    inbox: Inbox,
    feedback: Feedback,
    _feeding_back: AbortOnDropHandle<Option<()>>,
    is_in_transaction: bool,
    /// Messages that were received and not yet taken.
    ahead: VecDeque<Message>,
}

impl Log {
    pub async fn start(mut session: Session, from: &LogPosition, feedback: &Feedback) -> Result<Self> {
        let (slot, lsn, publication) =
            (&from.slot, PgLsn::from(from.lsn), quoted(&from.publication).replace('\'', "''"));
        let command = format!(
            "START_REPLICATION SLOT \"{slot}\" LOGICAL {lsn} (proto_version '1', publication_names '{publication}')"
        );
        session.run(&command).await.map_err(|error| failed_to(FOLLOWING, error))?;
        let (inbox, _feeding_back) = (session.inbox, feedback.send_to(session.outbox));
        Ok(Self { inbox, feedback: feedback.clone(), _feeding_back, is_in_transaction: false, ahead: VecDeque::new() })
    }

    /// Whether [`next`](Self::next) would not wait for the server, as far as is known.
    pub fn is_ready(&self) -> bool {
        !self.ahead.is_empty() || self.inbox.has_message()
    }

    /// The next message, unless that is one to pass over. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<Message>> {
        match self.ahead.pop_front() {
            Some(message) => Ok(Some(message)),
            None => self.receive().await,
        }
    }

    pub fn put_back(&mut self, message: Message) {
        self.ahead.push_front(message);
    }

    /// Whether a moment may have seen a transaction that is yet to come. The log must be sure to reach its place.
    pub async fn has_more_of(&mut self, moment: &Moment) -> Result<bool> {
        let (mut index, mut size_bytes) = (0, 0);
        while size_bytes < MOST_AHEAD_BYTES {
            match self.ahead.get(index) {
                Some(Message::Begin(Transaction { lsn, .. }) | Message::Reached(lsn)) if *lsn >= moment.lsn => {
                    return Ok(false);
                }
                Some(Message::Begin(transaction)) if moment.sees(transaction.xid) => break,
                Some(Message::Row(.., rows)) => size_bytes += rows.len(),
                Some(_) => {}
                None => {
                    let message = self.receive().await?;
                    self.ahead.extend(message);
                    continue;
                }
            }
            index += 1;
        }
        Ok(true)
    }

    async fn receive(&mut self) -> Result<Option<Message>> {
        match self.inbox.receive().await.map_err(|error| failed_to(FOLLOWING, error))? {
            (b'd', message) => self.parse(message).ok_or_else(|| broken("a part of its log")),
            _ => Err(Error::unavailable(format_args!("cannot {FOLLOWING}: the server has ended it"))),
        }
    }

    fn parse(&mut self, mut body: Bytes) -> Option<Option<Message>> {
        let (kind, lsn, _) = (body.try_get_u8().ok()?, body.try_get_u64().ok()?, body.try_get_u64().ok()?);
        if kind == b'k' {
            // This is how the position moves on while only other tables are written to.
            self.feedback.received(lsn);
            return Some((!self.is_in_transaction).then_some(Message::Reached(lsn)));
        }
        let (_sent_at, tag) = (body.try_get_u64().ok()?, body.try_get_u8().ok()?);
        Some(Some(match tag {
            b'B' => {
                let (lsn, time, xid) = (body.try_get_u64().ok()?, body.try_get_i64().ok()?, body.try_get_u32().ok()?);
                self.is_in_transaction = true;
                Message::Begin(Transaction { lsn, committed_at: time.checked_add(EPOCH_MICROS)?, xid })
            }
            b'C' => {
                self.is_in_transaction = false;
                Message::Reached(body.get(9..)?.try_get_u64().ok()?)
            }
            b'T' => {
                Message::Truncate(body.get(5..)?.as_chunks().0.iter().map(|oid| u32::from_be_bytes(*oid)).collect())
            }
            b'R' => Message::Columns(body.try_get_u32().ok()?, tuple::columns(body)?),
            b'I' | b'U' | b'D' => Message::Row(tag, body.try_get_u32().ok()?, body),
            _ => return Some(None),
        }))
    }
}
