//! Where a source stands: one position for the log, and one for each table.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tailrace_core::{Chunk, Context, Error, Positions, Result, Unfinished};

use super::moment::Moment;
use super::shape::Shape;
use crate::source::position::{self, start_anew};
use crate::source::scan::Bookmark;

const LOG: &str = "log";
/// A table's position is under this and its name, which is empty for the one table of `table`.
const TABLE: &str = "table ";
const VERSION: u32 = 2;

#[derive(Clone, Default)]
pub(super) struct Progress {
    pub log: LogPosition,
    tables: BTreeMap<String, TablePosition>,
    /// The tables whose positions the next chunk is to carry.
    changed: BTreeSet<String>,
    /// The source has the one position of version 1, which the next chunk drops.
    is_migrated: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LogPosition {
    version: u32,
    pub slot: String,
    pub publication: String,
    /// All that was committed before this place has been given. It is 0 until the slot is made.
    pub lsn: u64,
    /// Where the transaction of the last change committed, and the number of its message in that.
    pub last: (u64, u64),
    /// The same, from version 1, which counted changes and not messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_change: Option<(u64, u64)>,
    pub records: u64,
    /// No result has been whole yet.
    pub is_first_copy: bool,
    /// Copies were read after the place that the log has reached, and before this one.
    pub copied_until: Option<u64>,
    /// The same, of values that were looked up.
    pub looked_up_until: Option<u64>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TablePosition {
    /// Version 1 knew only the table's id.
    pub shape: Shape,
    /// Until its copy is read.
    pub copy: Option<Bookmark>,
    pub boundaries: Vec<Boundary>,
    /// The table is gone, and its last change is before this place.
    pub gone_at: Option<u64>,
}

/// The rows beyond the key `after` were read at this moment, or later.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Boundary {
    pub after: Vec<String>,
    #[serde(flatten)]
    pub moment: Moment,
}

/// The position of version 1.
#[derive(Deserialize)]
struct Released {
    slot: String,
    publication: String,
    oid: u32,
    snapshot: Option<Bookmark>,
    seams: Vec<Boundary>,
    lsn: u64,
    last: (u64, u64),
    records: u64,
}

impl LogPosition {
    /// The place that a commit with these positions has reached.
    pub fn committed(positions: &Positions) -> Option<u64> {
        positions.parse::<Self>(LOG)?.ok().map(|position| position.lsn)
    }

    pub fn is_mid_transaction(&self) -> bool {
        self.lsn > 0 && self.last.0.max(self.last_change.unwrap_or_default().0) >= self.lsn
    }
}

impl Progress {
    pub fn new(slot: String, publication: String, takes_snapshot: bool) -> Self {
        let log = LogPosition {
            version: VERSION,
            slot,
            publication,
            is_first_copy: takes_snapshot,
            ..LogPosition::default()
        };
        Self { log, ..Self::default() }
    }

    pub fn stored(cx: &Context) -> Result<Option<Self>> {
        let newer = || start_anew(cx, "its position was stored by a newer release, or in another `mode`");
        if let Some(stored) = cx.positions.get(position::KEY) {
            return Ok(Some(Released::deserialize(&stored["at"]).map_err(|_| newer())?.into()));
        }
        let Some(log) = cx.positions.parse::<LogPosition>(LOG) else { return Ok(None) };
        let log = log.ok().filter(|log| log.version == VERSION).ok_or_else(newer)?;
        let tables = cx.positions.keys().filter_map(|key| {
            let (name, position) = (key.strip_prefix(TABLE)?, cx.positions.parse(key)?);
            Some(position.map(|position| (name.to_owned(), position)).map_err(|_| newer()))
        });
        Ok(Some(Self { log, tables: tables.collect::<Result<_>>()?, ..Self::default() }))
    }

    pub fn table(&self, name: &str) -> Option<&TablePosition> {
        self.tables.get(name)
    }

    pub fn table_mut(&mut self, name: &str) -> &mut TablePosition {
        self.changed.insert(name.to_owned());
        self.tables.entry(name.to_owned()).or_default()
    }

    /// Drops the position of each table but these.
    pub fn keep_tables(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.changed.extend(self.tables.extract_if(.., |name, _| !is_kept(name)).map(|(name, _)| name));
    }

    /// Whether a table's position has changed since the last chunk.
    pub fn has_news(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn is_copying(&self) -> bool {
        self.tables.values().any(|table| table.copy.is_some())
    }

    /// Forgets what the log has passed.
    pub fn tidy(&mut self) {
        let lsn = self.log.lsn;
        self.log.looked_up_until.take_if(|until| *until <= lsn);
        self.log.last_change.take_if(|(commit, _)| *commit < lsn);
        if lsn > 0 && self.log.copied_until.is_none_or(|until| until <= lsn) && !self.is_copying() {
            (self.log.copied_until, self.log.is_first_copy) = (None, false);
            for (name, table) in self.tables.iter_mut().filter(|(_, table)| !table.boundaries.is_empty()) {
                table.boundaries.clear();
                self.changed.insert(name.clone());
            }
        }
    }

    /// What a chunk that ends here is in the middle of.
    pub fn unfinished(&self) -> Option<Unfinished> {
        let log = &self.log;
        match log.copied_until.is_some() || self.is_copying() {
            _ if log.is_mid_transaction() || log.looked_up_until.is_some() => Some(Unfinished::Transaction),
            _ if log.is_first_copy => Some(Unfinished::Snapshot),
            is_copying => is_copying.then_some(Unfinished::Transaction),
        }
    }

    /// `chunk`, after which a run would go on from here. `given` is brought up to that.
    pub fn save(&mut self, mut chunk: Chunk, given: &mut Self) -> Result<Chunk> {
        for name in std::mem::take(&mut self.changed) {
            let key = format!("{TABLE}{name}");
            chunk = match self.tables.get(&name) {
                Some(table) => {
                    given.tables.insert(name, table.clone());
                    chunk.position(key, serde_json::to_value(table).map_err(Error::fatal)?)
                }
                None => {
                    given.tables.remove(&name);
                    chunk.forget(key)
                }
            };
        }
        if std::mem::take(&mut self.is_migrated) {
            chunk = chunk.forget(position::KEY);
        }
        (given.log, given.is_migrated, given.changed) = (self.log.clone(), false, BTreeSet::new());
        Ok(chunk.position(LOG, serde_json::to_value(&self.log).map_err(Error::fatal)?))
    }
}

impl From<Released> for Progress {
    fn from(Released { slot, publication, oid, snapshot, seams, lsn, last, records }: Released) -> Self {
        let mut progress = Self::new(slot, publication, snapshot.is_some() || !seams.is_empty());
        let log = &mut progress.log;
        (log.lsn, log.last_change, log.records) = (lsn, Some(last), records);
        (log.copied_until, progress.is_migrated) = (seams.last().map(|seam| seam.moment.lsn), true);
        let table = progress.table_mut("");
        (table.shape.oid, table.copy, table.boundaries) = (oid, snapshot, seams);
        progress
    }
}
