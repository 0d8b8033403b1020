//! Takes a table's changes from the log, and keeps checking that the log still has all of them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tailrace_core::{Context, Error, Mode, Result, Unfinished};
use tokio::time::{Instant, timeout_at};

use super::boundaries::{self, SnapshotBoundary};
use super::fitness::Family;
use super::log::{Change, Event, Log};
use super::mode;
use super::publication::Publication;
use crate::selection::Selection;
use crate::server::Connection;
use crate::source::position;
use crate::source::scan::Bookmark;

const CHUNK_BYTES: usize = 1 << 20;
/// How long a change waits for others.
const LINGER: Duration = Duration::from_millis(5);
/// How long news of a position waits for a change.
const QUIET: Duration = Duration::from_secs(1);
/// The log says nothing of a table that is dropped or no longer published, so that is asked this often.
const WATCH: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CdcPosition {
    pub slot: String,
    pub publication: String,
    /// Tells the table from a later one of its name.
    pub oid: u32,
    /// The tables that inherited from it when its snapshot was taken, ascending.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<u32>,
    /// Until the snapshot is read.
    pub snapshot: Option<Bookmark>,
    #[serde(rename = "seams")]
    pub boundaries: Vec<SnapshotBoundary>,
    /// All that was committed before this place in the log has been given.
    pub lsn: u64,
    /// The id of the last change, whose transaction may be unfinished.
    pub last: (u64, u64),
    pub records: u64,
}

impl CdcPosition {
    /// What a chunk that ends here is in the middle of.
    pub fn unfinished(&self) -> Option<Unfinished> {
        // The parts of a snapshot that was cut off are of different moments until the log has reached the last.
        let is_in_snapshot = self.snapshot.is_some() || !self.boundaries.is_empty();
        match self.last.0 >= self.lsn {
            true => Some(Unfinished::Transaction),
            false => is_in_snapshot.then_some(Unfinished::Snapshot),
        }
    }
}

pub(super) struct Follower {
    pub connection: Connection,
    pub mode: Mode,
    pub selection: Selection,
    pub subject: String,
    pub progress: CdcPosition,
    pub watched: Instant,
}

impl Follower {
    /// Fails if changes have been missed. With `may_alter`, it brings its own publication up to date.
    pub async fn check_published(&mut self, cx: &Context, may_alter: bool) -> Result<()> {
        let Self { connection, selection, progress, .. } = &*self;
        let (name, family) = (&progress.publication, Family::find(connection, &selection.table).await?);
        let missed = |why: &str| Err(position::start_anew(cx, why));
        if selection.table.oid != progress.oid || family.is_dropped {
            return missed("the table that it followed was dropped");
        }
        if let Some(new) = family.children().find(|child| !progress.children.contains(&child.oid)) {
            return missed(&format!("`{}` inherits from the table, but its rows and changes were not read", new.name));
        }
        if family.children().count() < progress.children.len() {
            return missed("a table that inherited from the table has left it, and the log does not name its rows");
        }
        mode::check(&self.mode, &cx.schema, &family)?;
        let Some(mut found) = Publication::find(connection, name, &family, &selection.columns).await? else {
            return missed(&format!("the publication `{name}` was dropped"));
        };
        if let Some(gap) = &found.gap {
            return missed(&format!("the publication `{name}` {gap}, so changes may have been missed: alter it first"));
        }
        if may_alter {
            found.include_generated(connection, name, &family).await?;
        }
        // No change is missed while updates fail, and stopping would not cure them.
        let harm = found.check_harmless(name, &family).err().map(|error| error.to_string());
        if let Some(harm) = family.harm().or(harm) {
            tracing::warn!("{}: {harm}", cx.operator);
        }
        self.watched = Instant::now();
        Ok(())
    }

    /// Fails if a column that is read has been dropped or renamed, since it would turn null.
    async fn check_columns(&self, logged: &[String], cx: &Context) -> Result<()> {
        let Selection { table, columns, .. } = &self.selection;
        // Generated columns are in the log only where the server publishes them.
        let known = table.columns.iter().filter(|column| !column.is_generated || logged.contains(&column.name));
        if known.map(|column| &column.name).eq(logged) {
            return Ok(());
        }
        Selection::new(&self.connection, &table.name, &cx.schema).await?.warn_of_new_columns(&cx.operator, &cx.schema);
        for name in columns.iter().map(|column| &table.columns[*column].name).filter(|name| !logged.contains(name)) {
            tracing::warn!("{}: `{name}` is null in changes that are older than it", cx.operator);
        }
        Ok(())
    }

    /// Waits for changes, or for the position to move.
    pub async fn changes(&mut self, log: &mut Log, cx: &Context, limit: usize) -> Result<Vec<Change>> {
        if self.watched.elapsed() >= WATCH {
            self.check_published(cx, false).await?;
        }
        let (mut changes, mut size_bytes, mut deadline) = (Vec::new(), 0, self.watched + WATCH);
        let began_inside = self.progress.unfinished() == Some(Unfinished::Transaction);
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
                    // Results wait for a chunk that ends between transactions, which a full one seldom does.
                    let is_half_full = changes.len() * 2 > limit || size_bytes * 2 > CHUNK_BYTES;
                    let ends_snapshot = self.progress.boundaries.last().is_some_and(|boundary| boundary.lsn <= lsn);
                    if began_inside && self.progress.last.0 < lsn || is_half_full || ends_snapshot {
                        break;
                    }
                }
                Event::Gap(why) => {
                    return Err(Error::fatal(format_args!(
                        "{why}, so results would keep rows that are gone. Empty any table, topic or index that holds \
                         them, and read the table again with `--fresh`"
                    )));
                }
                Event::Columns(logged) => self.check_columns(&logged, cx).await?,
                Event::Change(_) | Event::Reached(_) => {}
            }
        }
        let CdcPosition { boundaries, lsn, .. } = &mut self.progress;
        let changes = boundaries::sift(changes, boundaries, &self.connection, &self.selection.table).await?;
        boundaries.retain(|boundary| boundary.lsn > *lsn);
        Ok(changes)
    }
}
