//! Reads the snapshot and then the log. After any error it connects anew, and goes on from the last chunk that it gave.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tailrace_core::{Chunk, Context, Error, Rejected, Result, SplitState};
use tokio::time::{Instant, timeout_at};

use super::feedback::Feedback;
use super::log::{Change, Event, Log, TRUNCATE};
use super::seams::{self, Seam};
use super::session::Session;
use super::slot::{self, Slot};
use super::{Cdc, publication};
use crate::postgres::catalog::Form;
use crate::postgres::fault::{Explain, failed_to};
use crate::postgres::selection::Selection;
use crate::postgres::server::Connection;
use crate::postgres::source::metadata::{self, UNCHANGED};
use crate::postgres::source::position::{self, Position};
use crate::postgres::source::scan::{Bookmark, Query, Scan};
use crate::postgres::source::subject;

const CHUNK_BYTES: usize = 1 << 20;
/// How long a change waits for others.
const LINGER: Duration = Duration::from_millis(5);
/// How long news of a position waits for a change.
const QUIET: Duration = Duration::from_secs(1);
/// The log says nothing of a table that is dropped or no longer published, so that is asked this often.
const WATCH: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Progress {
    slot: String,
    publication: String,
    /// Tells the table from a later one of its name.
    oid: u32,
    /// Until the snapshot is read.
    snapshot: Option<Bookmark>,
    seams: Vec<Seam>,
    /// All that was committed before this place in the log has been given.
    pub lsn: u64,
    /// The id of the last change, whose transaction may be unfinished.
    last: (u64, u64),
    records: u64,
}

pub(super) struct Capture {
    cdc: Arc<Cdc>,
    cx: Context,
    feedback: Feedback,
    position: Option<Position<Progress>>,
    open: Option<(Open, Phase)>,
}

struct Open {
    connection: Connection,
    selection: Selection,
    subject: String,
    progress: Progress,
    watched: Instant,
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

    async fn connect(&mut self) -> Result<(Open, Phase)> {
        if let Some(open) = self.open.take() {
            return Ok(open);
        }
        let (cdc, cx) = (&self.cdc, &self.cx);
        let (connection, selection) = cdc.plan.connect(cx).await?;
        let table = &selection.table;
        if let Some(column) = selection.columns.iter().map(|at| &table.columns[*at]).find(|at| at.is_generated) {
            return Err(Error::fatal(format_args!("the log does not have `{}`, since it is generated", column.name)));
        }
        publication::check_table(&connection, table).await?;
        let mut session = Session::open(&cdc.plan.server, &connection).await?;
        if !cx.keeps_state() {
            // Its slot would end with the connection, however briefly the pipeline was held up.
            session.run("set wal_sender_timeout = 0").await.map_err(|error| failed_to("set up its session", error))?;
        }
        let subject = format!("the changes of {}", subject(table, &table.key));
        let Some(progress) = position::resume(cx, self.position.as_ref(), &subject)? else {
            let (slot, publication) = self.first_names();
            publication::ensure(&connection, &publication, cdc.publication.is_none(), table).await?;
            let lsn = Slot { name: &slot, client: &connection, session: &mut session, cx }.begin().await?;
            let (oid, snapshot) = (table.oid, cdc.takes_snapshot.then(Bookmark::default));
            let progress =
                Progress { slot, publication, oid, snapshot, seams: Vec::new(), lsn, last: (0, 0), records: 0 };
            return Ok((
                Open { connection, selection, subject, progress, watched: Instant::now() },
                Phase::New(session),
            ));
        };
        let mut open = Open { connection, selection, subject, progress, watched: Instant::now() };
        self.resume(&mut open, &mut session).await?;
        let phase = self.begin(&open, session).await?;
        Ok((open, phase))
    }

    async fn resume(&self, open: &mut Open, session: &mut Session) -> Result<()> {
        let Progress { slot, publication, .. } = &open.progress;
        for (option, was) in [(&self.cdc.slot, slot), (&self.cdc.publication, publication)] {
            if let Some(name) = option.as_ref().filter(|name| *name != was) {
                return Err(position::start_anew(
                    &self.cx,
                    &format!("its position is one in `{was}`, not in `{name}`"),
                ));
            }
        }
        open.check_published(&self.cx).await?;
        let Open { connection, progress, .. } = open;
        let mut slot = Slot { name: &progress.slot, client: connection, session, cx: &self.cx };
        slot.check(progress.lsn).await?;
        match progress.snapshot.as_ref().map(|bookmark| bookmark.after.clone()) {
            // No row was given, or the scan will see that those which were are the same in the new snapshot.
            Some(after) if after.is_empty() => progress.lsn = slot.snapshot().await?,
            Some(after) => progress.seams.push(Seam { after, lsn: slot.snapshot().await? }),
            None => {}
        }
        Ok(())
    }

    /// Starts on whatever is to be read next.
    async fn begin(&self, open: &Open, session: Session) -> Result<Phase> {
        let Open { connection, selection, progress, .. } = open;
        if let Some(bookmark) = &progress.snapshot {
            let only = selection.table.form == Form::Plain;
            let query = Query { selection, order: &selection.table.key, through: None, only };
            return Ok(Phase::Snapshot(session, Scan::start(connection, query, bookmark, &self.cx).await?));
        }
        connection.batch_execute("rollback").await.trying("end its snapshot")?;
        Log::start(session, &progress.slot, &progress.publication, progress.lsn, &self.feedback).await.map(Phase::Log)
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
        let chunk = position::save(chunk, &open.subject, &open.progress)?;
        self.position = Some(Position { subject: open.subject.clone(), at: open.progress.clone() });
        self.open = Some((open, phase));
        Ok(chunk)
    }

    fn chunk(&self, open: &mut Open, changes: Vec<Change>) -> Chunk {
        let (plan, is_marked) = (&self.cdc.plan, self.cx.metadata.iter().any(|field| field == UNCHANGED));
        let (mut messages, mut given, mut rejected) =
            (plan.messages(&open.selection, changes.len()), Vec::new(), Vec::new());
        for Change { line, metadata, .. } in changes {
            open.progress.records += 1;
            let mut reject = |line, why| rejected.push(Rejected::new(open.progress.records, line, Error::invalid(why)));
            match metadata.unchanged.first() {
                _ if metadata.op == TRUNCATE => {
                    reject(
                        TRUNCATE.into(),
                        "the table was truncated, and the log does not say of which rows".to_owned(),
                    );
                }
                Some(column) if !is_marked => reject(
                    line,
                    format!(
                        "column `{column}`: the log leaves out a large value that an update did not change. Run `alter \
                     table {} replica identity full`, or ask for the metadata `{UNCHANGED}`",
                        open.selection.table.sql
                    ),
                ),
                _ => given.extend(messages.push(open.progress.records, line).then_some(metadata)),
            }
        }
        let split = plan.table.to_string();
        let chunk = messages.into_chunk(split.as_str()).split_is(split, SplitState::CaughtUp);
        rejected.into_iter().fold(chunk.metadata(metadata::arrays(&self.cx, given.iter())), Chunk::reject)
    }
}

impl Open {
    async fn check_published(&mut self, cx: &Context) -> Result<()> {
        let (table, name) = (&self.selection.table, &self.progress.publication);
        if table.oid != self.progress.oid || publication::has(&self.connection, name, table).await? != Some(true) {
            let why = format!("the table that it followed was dropped, or is no longer in the publication `{name}`");
            return Err(position::start_anew(cx, &why));
        }
        self.watched = Instant::now();
        Ok(())
    }

    /// Fails if a column that is read has been dropped or renamed, since it would turn null.
    async fn check_columns(&self, logged: &[String], cx: &Context) -> Result<()> {
        let Selection { table, columns, .. } = &self.selection;
        if table.columns.iter().filter(|column| !column.is_generated).map(|column| &column.name).eq(logged) {
            return Ok(());
        }
        Selection::new(&self.connection, &table.name, &cx.schema).await?.warn_of_new_columns(&cx.operator, &cx.schema);
        for name in columns.iter().map(|column| &table.columns[*column].name).filter(|name| !logged.contains(name)) {
            tracing::warn!("{}: `{name}` is null in changes that are older than it or do not publish it", cx.operator);
        }
        Ok(())
    }

    /// Waits for changes, or for the position to move.
    async fn changes(&mut self, log: &mut Log, cx: &Context, limit: usize) -> Result<Vec<Change>> {
        if self.watched.elapsed() >= WATCH {
            self.check_published(cx).await?;
        }
        let (mut changes, mut size_bytes, mut deadline) = (Vec::new(), 0, self.watched + WATCH);
        while changes.len() < limit && size_bytes < CHUNK_BYTES {
            let Ok(event) = timeout_at(deadline, log.next(&self.selection)).await else { break };
            match event? {
                Event::Change(change) if change.id > self.progress.last => {
                    if changes.is_empty() {
                        deadline = Instant::now() + LINGER;
                    }
                    (self.progress.last, size_bytes) = (change.id, size_bytes + change.line.len());
                    changes.push(change);
                }
                Event::Reached(lsn) if lsn > self.progress.lsn => {
                    (self.progress.lsn, deadline) = (lsn, deadline.min(Instant::now() + QUIET));
                }
                Event::Columns(logged) => self.check_columns(&logged, cx).await?,
                Event::Change(_) | Event::Reached(_) => {}
            }
        }
        let Progress { seams, lsn, .. } = &mut self.progress;
        let changes = seams::sift(changes, seams, &self.connection, &self.selection.table).await?;
        seams.retain(|seam| seam.lsn > *lsn);
        Ok(changes)
    }
}
