//! The log of a slot, as the messages of `pgoutput`. Transactions come whole and in the order of their commits.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use tailrace_core::{BoxFuture, Context, Error, Result};

use super::feed::{self, Feed, SlotReader};
use super::feedback::Feedback;
use super::moment::Moment;
use super::plan::Cdc;
use super::progress::LogPosition;
use super::session::{Session, broken};
use super::tuple;
use crate::fault::failed_to;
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
    reader: Arc<SlotReader>,
    state: State,
    feedback: Feedback,
    is_in_transaction: bool,
    /// Where the last transaction ended.
    ended: u64,
    /// Messages that were received and not yet taken.
    ahead: VecDeque<Message>,
}

enum State {
    Reading(Feed),
    /// A piece has ended, and what follows may wait for its commit.
    Opening(BoxFuture<Result<Feed>>),
}

impl Log {
    pub async fn start(
        cdc: &Arc<Cdc>,
        cx: &Context,
        session: Session,
        from: &LogPosition,
        feedback: &Feedback,
    ) -> Result<Self> {
        let (user, slot, publication) = (session.user.clone(), from.slot.clone(), from.publication.clone());
        let reader = Arc::new(SlotReader { cdc: cdc.clone(), cx: cx.clone(), user, slot, publication });
        let feed = reader.clone().open(Some(session), from.lsn, None, feedback.clone()).await;
        let (state, feedback) = (State::Reading(feed.map_err(failed)?), feedback.clone());
        Ok(Self { reader, state, feedback, is_in_transaction: false, ended: 0, ahead: VecDeque::new() })
    }

    /// Whether [`next`](Self::next) would not wait for the server, as far as is known.
    pub fn is_ready(&self) -> bool {
        match &self.state {
            _ if !self.ahead.is_empty() => true,
            State::Reading(Feed::Stream { inbox, .. }) => inbox.has_message(),
            State::Reading(Feed::Piece { session, first, .. }) => first.is_some() || session.inbox.has_message(),
            State::Opening(_) => false,
        }
    }

    /// Whether nothing more may come until all that it has given is committed.
    pub fn awaits_commit(&self) -> bool {
        self.ahead.is_empty() && matches!(self.state, State::Opening(_))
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
                None if matches!(self.state, State::Opening(_)) => break,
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
        let message = match &mut self.state {
            State::Opening(opening) => {
                self.state = State::Reading(opening.await.map_err(failed)?);
                return Ok(None);
            }
            State::Reading(Feed::Stream { inbox, .. }) => match inbox.receive().await.map_err(failed)? {
                (b'd', message) => self.parse_streamed(message),
                _ => return Err(Error::unavailable(format_args!("cannot {FOLLOWING}: the server has ended it"))),
            },
            State::Reading(Feed::Piece { session, from, until, first }) => {
                let message = match first.take() {
                    Some(first) => first,
                    None => session.inbox.receive().await.map_err(failed)?,
                };
                match message {
                    (b'd', row) => feed::value_of(row).and_then(|value| self.parse(value)),
                    (b'Z', _) => {
                        let (from, reached) = (*from, self.ended.max(*until));
                        self.open_next(from, reached);
                        Some(Some(Message::Reached(reached)))
                    }
                    _ => Some(None),
                }
            }
        };
        message.ok_or_else(|| broken("a part of its log"))
    }

    fn open_next(&mut self, previous: u64, lsn: u64) {
        let opening = self.reader.clone().open(None, lsn, Some(previous), self.feedback.clone());
        let ended = std::mem::replace(&mut self.state, State::Opening(Box::pin(opening)));
        if let State::Reading(Feed::Piece { session, .. }) = ended {
            tokio::spawn(session.leave());
        }
    }

    fn parse_streamed(&mut self, mut body: Bytes) -> Option<Option<Message>> {
        let (kind, lsn, _) = (body.try_get_u8().ok()?, body.try_get_u64().ok()?, body.try_get_u64().ok()?);
        if kind == b'k' {
            // This is how the position moves on while only other tables are written to.
            self.feedback.received(lsn);
            return Some((!self.is_in_transaction).then_some(Message::Reached(lsn)));
        }
        let _sent_at = body.try_get_u64().ok()?;
        self.parse(body)
    }

    fn parse(&mut self, mut body: Bytes) -> Option<Option<Message>> {
        let Ok(tag) = body.try_get_u8() else { return Some(None) };
        Some(Some(match tag {
            b'B' => {
                let (lsn, time, xid) = (body.try_get_u64().ok()?, body.try_get_i64().ok()?, body.try_get_u32().ok()?);
                self.is_in_transaction = true;
                Message::Begin(Transaction { lsn, committed_at: time.checked_add(EPOCH_MICROS)?, xid })
            }
            b'C' => {
                (self.is_in_transaction, self.ended) = (false, body.get(9..)?.try_get_u64().ok()?);
                Message::Reached(self.ended)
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

fn failed(error: Error) -> Error {
    failed_to(FOLLOWING, error)
}
