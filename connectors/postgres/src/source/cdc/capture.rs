//! Reads the snapshot and then the log. After any error it connects anew, and goes on from the last chunk that it gave.

use std::sync::Arc;

use tailrace_core::{Chunk, Context, Error, Mode, Rejected, Result, SplitState};
use tokio::time::Instant;

use super::boundaries::SnapshotBoundary;
use super::feedback::Feedback;
use super::fitness::{self, Family};
use super::follower::{CdcPosition, Follower};
use super::log::{Change, Log, TRUNCATE, TRUNCATED};
use super::mode;
use super::plan::Cdc;
use super::publication;
use super::session::Session;
use super::slot::{self, Slot};
use crate::decoder::left_out;
use crate::fault::{Explain, failed_to};
use crate::source::metadata::{self, UNCHANGED};
use crate::source::plan::subject;
use crate::source::position::{self, Position};
use crate::source::scan::{Bookmark, Query, Scan};

pub(super) struct Capture {
    cdc: Arc<Cdc>,
    cx: Context,
    feedback: Feedback,
    position: Option<Position<CdcPosition>>,
    open: Option<(Follower, Phase)>,
}

enum Phase {
    /// So far only this run knows of the slot.
    New(Session),
    Snapshot(Session, Scan),
    Log(Log),
}

impl Capture {
    pub fn new(cdc: Arc<Cdc>, cx: &Context, feedback: Feedback) -> Self {
        Self { cdc, cx: cx.clone(), feedback, position: None, open: None }
    }

    /// The slot and the publication of a source that has no position.
    pub fn first_names(&self) -> (String, String) {
        let slot = self.cdc.slot.clone().unwrap_or_else(|| slot::default_name(&self.cx));
        (slot.clone(), self.cdc.publication.clone().unwrap_or(slot))
    }

    pub async fn open(&mut self) -> Result<()> {
        self.open = Some(self.connect().await?);
        Ok(())
    }

    async fn connect(&mut self) -> Result<(Follower, Phase)> {
        if let Some(open) = self.open.take() {
            return Ok(open);
        }
        let (cdc, cx) = (&self.cdc, &self.cx);
        let (connection, selection) = cdc.plan.connect(cx).await?;
        let table = &selection.table;
        if let Some(column) = selection.columns.iter().map(|at| &table.columns[*at]).find(|at| at.is_generated) {
            return Err(Error::fatal(format_args!("the log does not have `{}`, since it is generated", column.name)));
        }
        let family = Family::find(&connection, table).await?;
        family.check(&connection).await?;
        let mode = cdc.mode(cx)?;
        let mut session = Session::open(&cdc.plan.server, &connection).await?;
        if !cx.keeps_state() {
            // Its slot would end with the connection, however briefly the pipeline was held up.
            session.run("set wal_sender_timeout = 0").await.map_err(|error| failed_to("set up its session", error))?;
        }
        let subject = format!("the changes of {}", subject(table, &table.key));
        let Some(progress) = position::resume(cx, self.position.as_ref(), &subject)? else {
            let (slot, publication) = self.first_names();
            mode::check(&mode, &cx.schema, &family)?;
            if cdc.takes_snapshot {
                fitness::check_sees_all_rows(&connection, table).await?;
            }
            publication::ensure(&connection, &publication, cdc.publication.is_none(), &family, &selection.columns)
                .await?;
            let children = family.children().map(|child| child.oid).collect();
            let lsn = Slot { name: &slot, client: &connection, session: &mut session, cx }.begin().await?;
            let (oid, snapshot) = (table.oid, cdc.takes_snapshot.then(Bookmark::default));
            let progress = CdcPosition {
                slot,
                publication,
                oid,
                children,
                snapshot,
                boundaries: Vec::new(),
                lsn,
                last: (0, 0),
                records: 0,
            };
            return Ok((
                Follower { connection, mode, selection, subject, progress, watched: Instant::now() },
                Phase::New(session),
            ));
        };
        let mut open = Follower { connection, mode, selection, subject, progress, watched: Instant::now() };
        self.resume(&mut open, &mut session).await?;
        let phase = self.begin(&open, session).await?;
        Ok((open, phase))
    }

    async fn resume(&self, open: &mut Follower, session: &mut Session) -> Result<()> {
        let CdcPosition { slot, publication, .. } = &open.progress;
        for (option, was) in [(&self.cdc.slot, slot), (&self.cdc.publication, publication)] {
            if let Some(name) = option.as_ref().filter(|name| *name != was) {
                return Err(position::start_anew(
                    &self.cx,
                    &format!("its position is one in `{was}`, not in `{name}`"),
                ));
            }
        }
        open.check_published(&self.cx, self.cdc.publication.is_none()).await?;
        if open.progress.snapshot.is_some() {
            fitness::check_sees_all_rows(&open.connection, &open.selection.table).await?;
        }
        let Follower { connection, progress, .. } = open;
        let mut slot = Slot { name: &progress.slot, client: connection, session, cx: &self.cx };
        slot.check(progress.lsn).await?;
        match progress.snapshot.as_ref().map(|bookmark| bookmark.after.clone()) {
            // No row was given, or the scan will see that those which were are the same in the new snapshot.
            Some(after) if after.is_empty() => progress.lsn = slot.snapshot().await?,
            Some(after) => progress.boundaries.push(SnapshotBoundary { after, lsn: slot.snapshot().await? }),
            None => {}
        }
        Ok(())
    }

    /// Starts on whatever is to be read next.
    async fn begin(&self, open: &Follower, session: Session) -> Result<Phase> {
        let Follower { connection, selection, progress, .. } = open;
        if let Some(bookmark) = &progress.snapshot {
            let query = Query { selection, order: &selection.table.key, through: None };
            return Ok(Phase::Snapshot(session, Scan::start(connection, query, bookmark, &self.cx).await?));
        }
        connection.batch_execute("rollback").await.trying("end its snapshot")?;
        let CdcPosition { slot, publication, oid, children, lsn, .. } = progress;
        let tables = [&children[..], &[*oid]].concat();
        Log::start(session, slot, publication, &tables, *lsn, open.mode.clone(), &self.feedback).await.map(Phase::Log)
    }

    pub async fn read(&mut self, limit: usize) -> Result<Chunk> {
        let (mut open, phase) = self.connect().await?;
        let (chunk, phase) = match phase {
            Phase::New(session) => (Chunk::empty(self.cdc.plan.table.to_string()), self.begin(&open, session).await?),
            Phase::Snapshot(session, mut scan) => {
                let chunk = scan.read(&self.cdc.plan, &open.selection, &self.cx, limit).await?;
                open.progress.records = scan.bookmark.rows;
                open.progress.snapshot = (!scan.has_ended).then(|| scan.bookmark.clone());
                (chunk, if scan.has_ended { self.begin(&open, session).await? } else { Phase::Snapshot(session, scan) })
            }
            Phase::Log(mut log) => {
                let changes = open.changes(&mut log, &self.cx, limit).await?;
                self.feedback.received(open.progress.lsn);
                (self.chunk(&mut open, changes), Phase::Log(log))
            }
        };
        let chunk = open.progress.unfinished().into_iter().fold(chunk, Chunk::ends_inside);
        let chunk = position::save(chunk, &open.subject, &open.progress)?;
        self.position = Some(Position { subject: open.subject.clone(), at: open.progress.clone() });
        self.open = Some((open, phase));
        Ok(chunk)
    }

    fn chunk(&self, open: &mut Follower, changes: Vec<Change>) -> Chunk {
        let (plan, is_marked) = (&self.cdc.plan, self.cx.metadata.iter().any(|field| field == UNCHANGED));
        let (mut messages, mut given, mut rejected) =
            (plan.messages(&open.selection, changes.len()), Vec::new(), Vec::new());
        let (retracts, mut skipped) = (matches!(open.mode, Mode::Retract { .. }), 0);
        for Change { line, metadata, .. } in changes {
            open.progress.records += 1;
            let mut reject = |line, why| rejected.push(Rejected::new(open.progress.records, line, Error::invalid(why)));
            match metadata.unchanged.first() {
                _ if metadata.op == TRUNCATE => reject(TRUNCATE.into(), TRUNCATED.to_owned()),
                // In an updating stream the decoder fails it, and only if some step reads that column.
                Some(column) if !is_marked && !open.mode.is_updating() => {
                    let why = left_out(column, &open.selection.table.sql);
                    reject(line, format!("{why}, or add `metadata: {{{UNCHANGED}: {UNCHANGED}}}` to the source"));
                }
                // The row was too long when it was added, and has its dead letter.
                _ if retracts && metadata.weight() < 0 && line.len() as u64 > plan.max_record_size.0 => skipped += 1,
                _ => given.extend(messages.push(open.progress.records, line).then_some(metadata)),
            }
        }
        let split = plan.table.to_string();
        let chunk = messages.into_chunk(split.as_str()).split_is(split, SplitState::CaughtUp).skipped(skipped);
        rejected.into_iter().fold(chunk.metadata(metadata::arrays(&self.cx, given.iter())), Chunk::reject)
    }
}
