//! The two ways in which a slot gives its log: as a stream, or in pieces by a query.
//!
//! A server that streams makes a system call for each record and another for each change, so a query reads a backlog
//! several times as fast. That query only peeks. It begins where the slot stands, so before each piece the source waits
//! for its commit and moves the slot there.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use postgres_protocol::escape::escape_literal;
use postgres_protocol::message::frontend;
use tailrace_core::{Context, Error, Result};
use tokio::time::{Instant, timeout};
use tokio_postgres::types::PgLsn;
use tokio_util::task::AbortOnDropHandle;

use super::feedback::{self, Feedback};
use super::plan::Cdc;
use super::session::{Inbox, Session};
use crate::name::quoted;

/// A backlog is worth a query from this share of `catch_up_size` on.
const LEAST_SHARE: u64 = 64;
/// A commit that takes longer than this is not waited for, and the log is streamed.
const COMMITTING: Duration = Duration::from_secs(10);
const ASKING: Duration = Duration::from_millis(100);
/// The query holds the slot, and would otherwise run to its end after the pipeline is killed.
const NOTICE_KILLS: &str = "set client_connection_check_interval = 200";

pub(super) enum Feed {
    Stream {
        inbox: Inbox,
        _feeding_back: AbortOnDropHandle<Option<()>>,
    },
    /// The transactions that were committed from one place up to another, as the rows of a binary `copy`.
    Piece {
        session: Session,
        from: u64,
        until: u64,
        /// Its first message, until that is taken.
        first: Option<(u8, Bytes)>,
    },
}

/// All that it takes to read a slot in a new session.
pub(super) struct SlotReader {
    pub cdc: Arc<Cdc>,
    pub cx: Context,
    pub user: String,
    pub slot: String,
    pub publication: String,
}

/// Places in the log.
struct Standing {
    /// The server decodes from here, and gives the transactions from `confirmed` on.
    restart: u64,
    confirmed: u64,
    flushed: u64,
}

impl SlotReader {
    /// The log from `lsn` on. `previous` is where the piece before began. The server decodes that piece again, which
    /// is also quicker in a query.
    pub async fn open(
        self: Arc<Self>,
        session: Option<Session>,
        lsn: u64,
        previous: Option<u64>,
        feedback: Feedback,
    ) -> Result<Feed> {
        let mut session = match session {
            Some(session) => session,
            None => self.connect().await?,
        };
        let piece_bytes = if self.cx.keeps_state() { self.cdc.catch_up_bytes } else { 0 };
        if piece_bytes > 0
            && let Some(Standing { restart, confirmed, flushed }) = self.standing(&mut session).await?
        {
            if confirmed > lsn {
                return Err(Error::unavailable(format_args!("the slot `{}` has moved", self.slot)));
            }
            let is_behind = flushed.saturating_sub(previous.unwrap_or(restart)) > piece_bytes / LEAST_SHARE;
            if is_behind && (confirmed == lsn || self.is_committed(lsn, &feedback).await) {
                if confirmed < lsn {
                    self.confirm(lsn).await?;
                }
                if previous.is_none() && flushed.saturating_sub(lsn) > piece_bytes / LEAST_SHARE {
                    tracing::info!("{}: reads its backlog with queries, and then streams the log", self.cx.operator);
                }
                feedback.defer_to(self.clone());
                match self.peek(session, lsn, flushed.clamp(lsn, lsn.saturating_add(piece_bytes))).await {
                    Ok(piece) => return Ok(piece),
                    Err(error) => tracing::warn!(
                        "{}: streams its backlog, which is slower, since the query for it failed: {error}",
                        self.cx.operator
                    ),
                }
                session = self.connect().await?;
            }
        }
        self.start(&mut session, lsn).await?;
        Ok(Feed::Stream { inbox: session.inbox, _feeding_back: feedback.send_to(session.outbox) })
    }

    /// Moves the slot on to a place that is committed, while nothing streams from it.
    pub async fn confirm(&self, lsn: u64) -> Result<()> {
        let mut session = self.connect().await?;
        // Some servers would move it back, which would hide that another reader has moved it.
        if self.standing(&mut session).await?.is_some_and(|standing| standing.confirmed < lsn) {
            self.start(&mut session, lsn).await?;
            session.send_bytes(&feedback::update(lsn, lsn)).await?;
            session.end_stream().await?;
        }
        session.leave().await;
        Ok(())
    }

    async fn connect(&self) -> Result<Session> {
        Session::open_as(&self.cdc.server, &self.user).await
    }

    /// There is none on a standby, or of a slot that is gone or lost.
    async fn standing(&self, session: &mut Session) -> Result<Option<Standing>> {
        let query = format!(
            "select restart_lsn, confirmed_flush_lsn, pg_current_wal_flush_lsn() from pg_replication_slots \
             where slot_name = {} and not pg_is_in_recovery()",
            escape_literal(&self.slot)
        );
        let places = session.run(&query).await?;
        let places = Vec::from_iter(places.iter().filter_map(|place| place.parse::<PgLsn>().ok()).map(u64::from));
        Ok(<[u64; 3]>::try_from(places).ok().map(|[restart, confirmed, flushed]| Standing {
            restart,
            confirmed,
            flushed,
        }))
    }

    async fn is_committed(&self, lsn: u64, feedback: &Feedback) -> bool {
        let deadline = Instant::now() + COMMITTING;
        while !feedback.has_committed(lsn) && Instant::now() < deadline {
            self.cx.request_cut();
            drop(timeout(ASKING, feedback.until_committed(lsn)).await);
        }
        feedback.has_committed(lsn)
    }

    async fn start(&self, session: &mut Session, lsn: u64) -> Result<()> {
        let (slot, lsn, publication) = (&self.slot, PgLsn::from(lsn), quoted(&self.publication).replace('\'', "''"));
        let command = format!(
            "START_REPLICATION SLOT \"{slot}\" LOGICAL {lsn} (proto_version '1', publication_names '{publication}')"
        );
        session.run(&command).await.map(drop)
    }

    /// The server decodes the whole piece before it sends the first row.
    async fn peek(&self, mut session: Session, from: u64, until: u64) -> Result<Feed> {
        // Old servers lack the setting, and so do those on Windows.
        if session.run(NOTICE_KILLS).await.is_err() {
            session.until_ready().await?;
        }
        let query = format!(
            "copy (select data from pg_logical_slot_peek_binary_changes({}, '{}', null, 'proto_version', '1', \
             'publication_names', {})) to stdout (format binary)",
            escape_literal(&self.slot),
            PgLsn::from(until),
            escape_literal(&quoted(&self.publication))
        );
        session.send(|out| frontend::query(&query, out)).await?;
        let (_copy_begins, first) = (session.inbox.receive().await?, session.inbox.receive().await?);
        Ok(Feed::Piece { session, from, until, first: Some(first) })
    }
}

/// The one value in a row of a binary `copy`. It is empty for the row that ends the copy.
pub(super) fn value_of(mut row: Bytes) -> Option<Bytes> {
    const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
    let rest = row.strip_prefix(HEADER).unwrap_or(&row);
    let length = match rest {
        [0xff, 0xff] => 0,
        [0, 1, a, b, c, d, value @ ..] if u32::from_be_bytes([*a, *b, *c, *d]) as usize == value.len() => value.len(),
        _ => return None,
    };
    row.advance(row.len() - length);
    Some(row)
}
