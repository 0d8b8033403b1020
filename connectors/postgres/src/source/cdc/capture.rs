//! Makes the slot, copies the tables that need it, and follows the log. After any error it connects anew, and goes on
//! from the last chunk that it gave.

use std::collections::BTreeSet;
use std::sync::Arc;

use tailrace_core::{Chunk, Context, Error, ErrorKind, Read, Result, TablePhase, Unfinished};
use tokio::sync::watch;
use tokio::time::Instant;

use super::copier::{Copied, Copier};
use super::feedback::Feedback;
use super::follower::Follower;
use super::log::Log;
use super::plan::Cdc;
use super::progress::Progress;
use super::session::Session;
use super::slot::{self, Slot};
use super::tables::{Tables, copy_again};
use super::{chunks, held, moment};
use crate::fault::failed_to;
use crate::source::position::start_anew;

pub(super) struct Capture {
    cdc: Arc<Cdc>,
    cx: Context,
    feedback: Feedback,
    /// Whether a commit has the slot's name, so that the slot cannot be left behind unnoticed.
    is_announced: watch::Receiver<bool>,
    /// As of the last chunk, and what that was in the middle of. There is none before the run's first.
    given: Progress,
    last: Option<Option<Unfinished>>,
    /// The outputs that the engine wants copied again, until they are.
    requested: BTreeSet<usize>,
    /// With `until: end`, where the log ended when the run began.
    end: Option<u64>,
    open: Option<Open>,
}

struct Open {
    tables: Tables,
    progress: Progress,
    /// Until the log is started.
    session: Option<Session>,
    follower: Option<Follower>,
    copier: Option<Copier>,
    /// The slot was made in this session, after every open transaction had ended.
    is_new_slot: bool,
    measured: Option<Instant>,
}

impl Capture {
    pub fn new(cdc: Arc<Cdc>, cx: &Context, feedback: Feedback, is_announced: watch::Receiver<bool>) -> Result<Self> {
        let slot = cdc.slot.clone().unwrap_or_else(|| slot::default_name(cx));
        let new = || Progress::new(slot.clone(), cdc.publication.clone().unwrap_or(slot), cdc.takes_snapshot);
        let given = Progress::stored(cx)?.filter(|stored| stored.log.lsn > 0).unwrap_or_else(new);
        for (option, was) in [(&cdc.slot, &given.log.slot), (&cdc.publication, &given.log.publication)] {
            if let Some(name) = option.as_ref().filter(|name| *name != was) {
                return Err(start_anew(cx, &format!("its position is one in `{was}`, not in `{name}`")));
            }
        }
        feedback.committed(given.log.lsn);
        let (cx, requested) = (cx.clone(), cx.copy_again.clone());
        Ok(Self { cdc, cx, feedback, is_announced, given, last: None, requested, end: None, open: None })
    }

    pub fn publication(&self) -> &str {
        &self.given.log.publication
    }

    pub async fn open(&mut self) -> Result<()> {
        self.open = Some(self.connect().await?);
        Ok(())
    }

    /// Fails if the slot can no longer give the changes after the stored position.
    pub async fn check(&mut self) -> Result<()> {
        if self.given.log.lsn == 0 {
            return Ok(());
        }
        let connection = self.cdc.server.connect().await?;
        slot::check_unopened(&connection, &self.given.log, &self.cx).await
    }

    async fn connect(&mut self) -> Result<Open> {
        let (mut tables, mut progress) = (Tables::connect(&self.cdc, &self.cx).await?, self.given.clone());
        let mut session = Session::open(&self.cdc.server, &tables.connection).await?;
        if !self.cx.keeps_state() {
            // Its slot would end with the connection, however briefly the pipeline was held up.
            session.run("set wal_sender_timeout = 0").await.map_err(|error| failed_to("set up its session", error))?;
        }
        let has_slot = progress.log.lsn > 0;
        if has_slot {
            let name = &progress.log.slot;
            Slot { name, client: &tables.connection, session: &mut session, cx: &self.cx }
                .check(progress.log.lsn)
                .await?;
        }
        tables.survey(&mut progress, has_slot).await?;
        for followed in self.requested.iter().filter_map(|index| tables.followed.get(*index)) {
            copy_again(followed, &mut progress);
        }
        let (session, (follower, copier, measured)) = (Some(session), Default::default());
        Ok(Open { tables, progress, session, follower, copier, is_new_slot: false, measured })
    }

    pub async fn read(&mut self, limit: usize) -> Result<Read> {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => self.connect().await?,
        };
        match self.step(&mut open, limit).await {
            Ok(read) => {
                self.open = Some(open);
                Ok(read)
            }
            // A statement may name a column or a table that has just been altered.
            Err(error) if error.kind() == ErrorKind::Fatal && self.cx.keeps_state() && open.has_changed().await => {
                Err(Error::unavailable(format_args!("its tables were altered meanwhile ({error})")))
            }
            Err(error) => Err(error),
        }
    }

    async fn step(&mut self, open: &mut Open, limit: usize) -> Result<Read> {
        loop {
            if let Some(columns) = open.tables.outgrown.take() {
                return Ok(Read::Columns(columns));
            }
            open.measure(&self.cx).await?;
            let lsn = self.given.log.lsn;
            if self.end.is_some_and(|end| lsn >= end) && self.last == Some(None) {
                return Ok(Read::End);
            }
            let (mut chunks, is_first) = (Vec::new(), self.last.is_none());
            if is_first {
                self.cx.request_cut();
            } else if open.progress.log.lsn == 0 {
                self.make_slot(open).await?;
            } else if open.progress.is_copying() {
                chunks = self.copy(open, limit).await?;
            } else {
                chunks = self.follow(open, limit).await?;
            }
            if open.tables.outgrown.is_some() {
                continue;
            }
            let Open { tables, progress, follower, .. } = open;
            for (index, why) in std::mem::take(&mut tables.gaps) {
                chunks.push(chunks::of_gap(&tables.followed[index], &why, &mut progress.log.records));
            }
            progress.tidy();
            let is_unchecked = follower.as_ref().is_some_and(|follower| !follower.unchecked.is_empty());
            let unfinished = progress.unfinished().max(is_unchecked.then_some(Unfinished::Transaction));
            if chunks.is_empty() && self.last == Some(unfinished) && progress.log.lsn == lsn && !progress.has_news() {
                continue;
            }
            let mut last = chunks.pop().unwrap_or_else(|| Chunk::empty(tables.followed[0].table().name.to_string()));
            if is_first && self.cx.keeps_state() {
                last = last.holds(held::of(&self.cdc, &progress.log));
            }
            chunks.push(progress.save(unfinished.into_iter().fold(last, Chunk::ends_inside), &mut self.given)?);
            self.feedback.received(progress.log.lsn);
            self.last = Some(unfinished);
            self.requested.clear();
            return Ok(Read::Chunks(chunks));
        }
    }

    async fn make_slot(&mut self, open: &mut Open) -> Result<()> {
        if self.cx.keeps_state() {
            self.cx.request_cut();
            self.is_announced.wait_for(|is_announced| *is_announced).await.map_err(Error::fatal)?;
        }
        let Open { tables, progress, session, .. } = open;
        tables.survey(progress, true).await?;
        if let Some(session) = session.as_mut().filter(|_| tables.outgrown.is_none()) {
            progress.log.lsn =
                Slot { name: &progress.log.slot, client: &tables.connection, session, cx: &self.cx }.begin().await?;
            open.is_new_slot = true;
        }
        Ok(())
    }

    async fn copy(&mut self, open: &mut Open, limit: usize) -> Result<Vec<Chunk>> {
        let Open { tables, progress, follower, copier, is_new_slot, .. } = open;
        if let Some(follower) = follower.as_mut().filter(|_| copier.is_none()) {
            follower.check(tables, progress, false).await?;
            if tables.outgrown.is_some() {
                return Ok(Vec::new());
            }
        }
        let start = || Copier::start(&self.cdc, &self.cx, &tables.followed, progress, !std::mem::take(is_new_slot));
        let Copied { followed, chunk, boundary, bookmark, has_ended } =
            copier.get_or_insert_with(start).next(limit).await?;
        followed.report(&self.cx, |table| {
            table.copied_rows = bookmark.rows;
            table.phase = if has_ended { TablePhase::Following } else { TablePhase::Copying };
        });
        progress.log.records = progress.log.records.max(bookmark.rows);
        let position = progress.table_mut(&followed.key);
        position.boundaries.retain(|_| boundary.as_ref().is_none_or(|boundary| !boundary.after.is_empty()));
        position.boundaries.extend(boundary);
        position.copy = (!has_ended).then_some(bookmark);
        if !progress.is_copying() {
            (*copier, progress.log.copied_until) = (None, Some(moment::mark(&tables.connection).await?));
            // What was altered during the copy must be known before its rows count as whole.
            tables.version.due = Instant::now();
        }
        Ok(vec![chunk])
    }

    async fn follow(&mut self, open: &mut Open, limit: usize) -> Result<Vec<Chunk>> {
        let Open { tables, progress, session, follower, .. } = open;
        if self.cdc.ends && self.end.is_none() {
            self.end = Some(moment::mark(&tables.connection).await?);
        }
        if let Some(session) = session.take() {
            let log = Log::start(&self.cdc, &self.cx, session, &progress.log, &self.feedback).await?;
            *follower = Some(Follower::new(&self.cdc, &self.cx, log));
        }
        let follower = follower.as_mut().ok_or_else(|| Error::fatal("it is not open"))?;
        follower.read(tables, progress, limit, self.end).await
    }
}

impl Open {
    async fn has_changed(&mut self) -> bool {
        self.tables.version.is_current(&self.tables.connection, &[]).await.is_ok_and(|is_current| !is_current)
    }

    /// Now and then, notes how much log the slot holds.
    async fn measure(&mut self, cx: &Context) -> Result<()> {
        if self.measured.is_none_or(|measured| measured.elapsed() >= slot::MEASURING) {
            self.measured = Some(Instant::now());
            slot::measure(&self.tables.connection, &self.progress.log, cx).await?;
        }
        Ok(())
    }
}
