//! The rows that foreign keys delete or change, which the binlog lacks before MySQL 9.6.
//!
//! By the time that the log shows a parent's delete, its children are gone from the database. So the source keeps a
//! snapshot open that is a few seconds older than its position, and remembers the [recent](super::recent) changes to
//! each child table. Together the two tell which rows had that parent at that moment.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tailrace_core::Result;
use tailrace_core::database::TableName;

use super::recent::Recent;
use super::state::TableState;
use crate::binlog::{self, Binlog, Change, Position, Window};
use crate::cell::{self, Cell, Row};
use crate::fault::{Explain, is_stale};
use crate::name::list;
use crate::shape::{Action, ForeignKey, Shape};

const SNAPSHOT_AGE: Duration = Duration::from_secs(5);
/// More rows than this are not worked out, and their table is copied again.
const MOST_ROWS: usize = 100_000;
const RECENT_BYTES: usize = 128 << 20;

#[derive(Default)]
pub(super) struct Cascades {
    children: BTreeMap<TableName, BTreeSet<TableName>>,
    /// For each child.
    recent: BTreeMap<TableName, Recent>,
    /// The oldest first. Only the first can be behind the source's position.
    snapshots: VecDeque<Snapshot>,
}

struct Snapshot {
    connection: Conn,
    window: Window,
    /// No parent changed in its window.
    is_quiet: bool,
    begun: Instant,
}

/// The value by which rows refer to a parent, and what it becomes. With `None` they are deleted.
type Move = (Row<'static>, Option<Row<'static>>);

/// The foreign keys of a table that change its rows, with their indexes.
pub(super) fn cascading(shape: &Shape) -> impl Iterator<Item = (usize, &ForeignKey)> {
    shape.foreign_keys.iter().enumerate().filter(|(_, key)| key.on_delete.or(key.on_update).is_some())
}

impl Cascades {
    /// Learns which table's changes reach which.
    pub fn link(&mut self, tables: &BTreeMap<TableName, TableState>, are_logged: bool) {
        let mut before = std::mem::take(&mut self.recent);
        self.children.clear();
        for (name, table) in tables.iter().filter(|_| !are_logged) {
            for (_, key) in cascading(table.newest_shape()) {
                self.children.entry(key.parent.clone()).or_default().insert(name.clone());
                // The snapshots so far are of no use for a table whose changes were not noted.
                let unseen = self.snapshots.back().map(|snapshot| snapshot.window.from);
                self.recent.entry(name.clone()).or_insert_with(|| before.remove(name).unwrap_or(Recent::new(unseen)));
            }
        }
        if self.children.is_empty() {
            self.snapshots.clear();
        }
    }

    pub fn is_child(&self, name: &TableName) -> bool {
        self.recent.contains_key(name)
    }

    pub fn is_linked(&self, name: &TableName) -> bool {
        self.is_child(name) || self.children.contains_key(name)
    }

    pub fn children(&self, name: &TableName) -> BTreeSet<TableName> {
        self.children.get(name).cloned().unwrap_or_default()
    }

    pub fn descendants(&self, name: &TableName) -> BTreeSet<TableName> {
        let (mut found, mut parents) = (BTreeSet::new(), vec![name.clone()]);
        while let Some(parent) = parents.pop() {
            parents.extend(self.children(&parent).into_iter().filter(|child| found.insert(child.clone())));
        }
        found
    }

    /// Sees that a snapshot will be of use as soon as the copies that begin now are followed.
    pub async fn look_from(
        &mut self,
        binlog: &Binlog,
        known_from: Position,
        at: Position,
        operator: &str,
    ) -> Result<()> {
        let will_do = |snapshot: &Snapshot| {
            let from = snapshot.window.from;
            snapshot.is_quiet
                && from > at
                && from >= known_from
                && self.recent.values().all(|it| it.is_whole_from(from))
        };
        if !self.snapshots.back().is_some_and(will_do) {
            let (mut connection, parents) = (binlog.server.connect().await?, self.children.keys().cloned());
            let window = binlog::begin_quiet(binlog, &mut connection, &Vec::from_iter(parents), operator).await?;
            self.snapshots.push_back(Snapshot { connection, window, is_quiet: true, begun: Instant::now() });
        }
        Ok(())
    }

    /// Replaces the snapshot from time to time, so that neither the server nor the source keeps much for it.
    pub async fn advance(&mut self, binlog: &Binlog, at: Position) -> Result<()> {
        while let Some(from) = self.snapshots.get(1).filter(|next| next.window.to <= at).map(|next| next.window.from) {
            self.snapshots.pop_front();
            self.recent.values_mut().for_each(|recent| recent.drop_before(from));
        }
        let is_old = |last: &Snapshot| last.window.to < at && last.begun.elapsed() > SNAPSHOT_AGE;
        if !self.children.is_empty() && self.snapshots.back().is_none_or(is_old) {
            let mut connection = binlog.server.connect().await?;
            let window = binlog::begin(&mut connection).await?;
            self.snapshots.push_back(Snapshot { connection, window, is_quiet: false, begun: Instant::now() });
        }
        Ok(())
    }

    /// What the transaction at this position did to a table is not known.
    pub fn forget(&mut self, name: &TableName, at: Position) {
        self.recent.get_mut(name).into_iter().for_each(|recent| recent.forget(at));
    }

    pub fn note(&mut self, name: &TableName, shape: &Arc<Shape>, changes: &[Change<'_>], at: Position) {
        let is_needed = self.snapshots.front().is_some_and(|first| first.window.from <= at);
        if let Some(recent) = self.recent.get_mut(name).filter(|_| is_needed && !shape.key.is_empty()) {
            changes.iter().for_each(|change| recent.note(shape, change.clone().into_owned(), at));
        }
        if self.recent.values().map(Recent::size_bytes).sum::<usize>() > RECENT_BYTES {
            self.recent.values_mut().max_by_key(|recent| recent.size_bytes()).into_iter().for_each(|it| it.forget(at));
        }
    }

    /// What these changes to a parent do to a child table, or `None` if that cannot be told.
    pub async fn effects(
        &mut self,
        (child, shape): (&TableName, &Arc<Shape>),
        (parent, parent_shape): (&TableName, &Shape),
        changes: &[Change<'static>],
        at: Position,
    ) -> Result<Option<Vec<Change<'static>>>> {
        let mut effects = Vec::new();
        for (index, key) in shape.foreign_keys.iter().enumerate() {
            let Some(moves) = (if key.parent == *parent { moves(key, parent_shape, changes) } else { Some(vec![]) })
            else {
                return Ok(None);
            };
            if moves.is_empty() {
                continue;
            }
            let (Some(snapshot), Some(recent)) = (self.snapshots.front_mut(), self.recent.get_mut(child)) else {
                return Ok(None);
            };
            // A generated column may depend on the one that changes.
            let is_computed = moves[0].1.is_some() && shape.columns.iter().any(|column| column.is_generated());
            let Window { from, to } = snapshot.window;
            let is_behind = to <= at;
            if !is_behind || !recent.is_whole_from(from) || shape.key.is_empty() || is_computed {
                return Ok(None);
            }
            let Some(rows) = referring(&mut snapshot.connection, child, shape, key, &moves).await? else {
                return Ok(None);
            };
            rows.into_iter().for_each(|row| recent.note_unless_changed(shape, row, at));
            for (old, new) in moves {
                let Some(rows) = recent.referring(shape, index, &old).filter(|_| recent.is_whole_from(from)) else {
                    return Ok(None);
                };
                for row in rows {
                    let after = new.as_ref().map(|new| {
                        let mut row = row.clone();
                        key.columns.iter().zip(new).for_each(|(column, value)| row[*column] = value.clone());
                        row
                    });
                    let change = Change { before: Some(row), after };
                    recent.note(shape, change.clone(), at);
                    effects.push(change);
                }
            }
        }
        Ok(Some(effects))
    }
}

/// Gives `None` if the parent has other columns than the key names.
fn moves(key: &ForeignKey, parent: &Shape, changes: &[Change<'static>]) -> Option<Vec<Move>> {
    let columns = key.parent_columns.iter().map(|name| parent.find(name)).collect::<Option<Vec<_>>>()?;
    let value = |row: &Row<'static>| Row::from_iter(columns.iter().map(|column| row[*column].clone()));
    let moves = changes.iter().filter_map(|change| {
        let (old, new) = (value(change.before.as_ref()?), change.after.as_ref().map(value));
        match if new.is_some() { key.on_update? } else { key.on_delete? } {
            _ if old.contains(&Cell::Null) || new.as_ref() == Some(&old) => None,
            Action::Cascade => Some((old, new)),
            Action::SetNull => Some((old, Some(vec![Cell::Null; columns.len()]))),
        }
    });
    Some(moves.collect())
}

/// The rows of the snapshot that refer to one of these parents, unless they are too many or the table has changed.
async fn referring(
    connection: &mut Conn,
    table: &TableName,
    shape: &Shape,
    key: &ForeignKey,
    moves: &[Move],
) -> Result<Option<Vec<Row<'static>>>> {
    let constants = |(old, _): &Move| {
        let cells = old.iter().zip(&key.columns);
        format!("({})", list(cells.map(|(cell, column)| cell.constant(&shape.columns[*column].declared))))
    };
    let (select, names) = (shape.select(table, |_| true), shape.names(&key.columns));
    let query = format!("{select} where ({names}) in ({}) limit {MOST_ROWS}", list(moves.iter().map(constants)));
    let doing = format!("find the rows of `{table}` that a foreign key changes");
    let found = match connection.exec::<mysql_async::Row, _, _>(query, ()).await {
        Err(error) if is_stale(&error) => None,
        found => Some(found.trying(&doing)?).filter(|rows| rows.len() < MOST_ROWS),
    };
    connection.query_drop("rollback to savepoint unlocked").await.trying(&doing)?;
    Ok(found.and_then(|rows| rows.into_iter().map(|row| cell::of_row(row, &shape.columns)).collect()))
}
