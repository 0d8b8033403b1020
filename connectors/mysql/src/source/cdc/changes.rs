//! The rows of a transaction in the log, as changes to the source's tables.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use mysql_async::binlog::RowsEventFlags;
use mysql_async::binlog::events::{Event, EventData, RowsEventData};
use tailrace_core::database::TableName;
use tailrace_core::{Error, Result};

use super::follower::Follower;
use crate::binlog::{Change, Decoder, Item, Log, Position};
use crate::rows::{RowLayout, has_unread_label};
use crate::shape::Shape;
use crate::source::output::{Metadata, Op};

const BY_A_FOREIGN_KEY: &str = "a foreign key has changed rows that the binlog does not name";

#[derive(Default)]
pub(super) struct Transaction {
    committed_at: i64,
    /// Those of its tables that the source knows, with their maps, by their ids.
    tables: BTreeMap<u64, Arc<(TableName, Event)>>,
    /// How many events with rows have been read.
    events: u64,
    /// The id of the XA transaction that it prepares.
    pub preparing: Option<String>,
    /// The id of the XA transaction that it ends.
    pub ended_xa: Option<String>,
}

/// What is kept of a table from one event to the next.
#[derive(Default)]
pub(super) struct TableReader {
    decoder: Option<Decoder>,
    layout: Option<(usize, Arc<RowLayout>)>,
    /// The last shape that the log did not match.
    mismatched: Option<Arc<Shape>>,
}

impl Transaction {
    pub fn new(committed_at: i64) -> Self {
        Self { committed_at, ..Self::default() }
    }
}

impl Follower {
    pub async fn take_rows(&mut self, item: Item) -> Result<()> {
        match item {
            Item::Table(id, name, map) if self.tables.contains_key(&name) => {
                self.transaction.tables.insert(id, Arc::new((name, map)));
            }
            Item::Undone => {
                for table in self.transaction.tables.clone().values() {
                    self.lose(
                        &table.0,
                        "a transaction that also wrote to an engine without them was rolled back",
                        true,
                    )?;
                }
            }
            Item::Rows(event) => {
                self.transaction.events += 1;
                let data = event.read_data().map_err(|error| Error::fatal(error).context("cannot read the binlog"))?;
                if let Some(EventData::RowsEvent(rows)) = data
                    && self.transaction.events > self.state.events
                    && let Some(table) = self.transaction.tables.get(&rows.table_id()).cloned()
                {
                    self.take_event(&table.0, &table.1, &rows).await?;
                    self.state.events = self.transaction.events;
                    if self.output.is_full() {
                        self.send().await?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The rows of an XA transaction are logged when it is prepared, so they are read again when it is committed.
    pub async fn take_xa(&mut self, prepared_at: Option<Position>) -> Result<()> {
        let mut lost = Vec::new();
        if let Some(at) = prepared_at {
            let mut log = Log::open(&self.binlog, at, None, self.operator()).await?;
            while log.at <= at {
                match log.next().await? {
                    Item::Statement(effects) => {
                        lost.extend(self.tables.keys().filter(|name| effects.on(name).next().is_some()).cloned());
                    }
                    item => self.take_rows(item).await?,
                }
            }
        } else {
            lost.extend(self.tables.keys().cloned());
        }
        lost.iter().try_for_each(|name| self.lose(name, "the binlog lacks the rows of an XA transaction", true))
    }

    pub fn truncate(&mut self, name: &TableName) -> Result<()> {
        self.cascades.forget(name, self.state.at);
        if self.tables.get(name).is_none_or(|table| self.state.at < table.given_from) {
            return Ok(());
        }
        let (index, _) = self.planned.require(name)?;
        if self.output.is_updating {
            return self.output.clear(index, name);
        }
        self.output.reject(
            index,
            name,
            Error::invalid(format_args!("`{name}` was truncated, and the log names no rows")),
        )
    }

    async fn take_event(&mut self, name: &TableName, map: &Event, rows: &RowsEventData<'_>) -> Result<()> {
        let (at, is_linked) = (self.state.at, self.cascades.is_linked(name));
        let Some(table) = self.tables.get_mut(name).filter(|table| is_linked || table.given_from <= at) else {
            return Ok(());
        };
        let may_cascade =
            rows.columns_before_image().is_some() && !rows.flags().contains(RowsEventFlags::NO_FOREIGN_KEY_CHECKS);
        let Some(shape) = table.shape_at(at) else {
            return self.lose(name, "it was written between two statements that altered it", may_cascade);
        };
        let reader = self.readers.entry(name.clone()).or_default();
        if !reader.decoder.as_ref().is_some_and(|decoder| decoder.is_for(&shape, map)) {
            reader.decoder = Decoder::new(&shape, map);
        }
        let Some(decoder) = &reader.decoder else {
            if reader.mismatched.replace(shape.clone()) == Some(shape) {
                return Err(Error::fatal(format_args!(
                    "the binlog has other columns for `{name}` than the catalog shows: grant `select` on the whole \
                     table, and leave `show_gipk_in_create_table_and_information_schema` on"
                )));
            }
            (table.known_from, self.needs_survey) = (Position::NEVER, true);
            self.changed.insert(name.clone());
            return self.lose(name, "its columns have changed with no statement in the binlog", may_cascade);
        };
        let changes = match decoder.changes(rows) {
            Ok(changes) => changes,
            Err(why) => return self.lose(name, why, may_cascade),
        };
        if changes.iter().filter_map(|change| change.after.as_ref()).any(|row| has_unread_label(&shape, row)) {
            return self.lose(name, "a row has a label that the catalog does not spell", may_cascade);
        }
        self.give(name, &shape, &changes).await?;
        if is_linked {
            self.cascades.note(name, &shape, &changes, at);
            if may_cascade {
                self.cascade(name, shape, changes.into_iter().map(Change::into_owned).collect()).await?;
            }
        }
        Ok(())
    }

    /// Gives what foreign keys do on these changes, and on the changes that come of that.
    async fn cascade(&mut self, name: &TableName, shape: Arc<Shape>, changes: Vec<Change<'static>>) -> Result<()> {
        let (at, mut queue) = (self.state.at, VecDeque::from([(name.clone(), shape, changes)]));
        while let Some((parent, parent_shape, changes)) = queue.pop_front() {
            for child in self.cascades.children(&parent) {
                let Some(shape) = self.tables.get_mut(&child).and_then(|table| table.shape_at(at)) else {
                    self.lose(&child, BY_A_FOREIGN_KEY, true)?;
                    continue;
                };
                match self.cascades.effects((&child, &shape), (&parent, &parent_shape), &changes, at).await? {
                    Some(effects) if effects.is_empty() => {}
                    Some(effects) => {
                        self.give(&child, &shape, &effects).await?;
                        queue.push_back((child, shape, effects));
                    }
                    None => self.lose(&child, BY_A_FOREIGN_KEY, true)?,
                }
            }
        }
        Ok(())
    }

    /// The log does not tell what this transaction did to a table, nor so to those that it `may_cascade` to.
    fn lose(&mut self, name: &TableName, why: &str, may_cascade: bool) -> Result<()> {
        let descendants = self.cascades.descendants(name).into_iter().filter(|_| may_cascade);
        for (name, why) in [(name.clone(), why)].into_iter().chain(descendants.map(|it| (it, BY_A_FOREIGN_KEY))) {
            self.cascades.forget(&name, self.state.at);
            if self.tables.get(&name).is_some_and(|table| table.given_from <= self.state.at) {
                self.copy_again(&name, why)?;
            }
        }
        Ok(())
    }

    async fn give(&mut self, name: &TableName, shape: &Arc<Shape>, changes: &[Change<'_>]) -> Result<()> {
        let at = self.state.at;
        let Some(table) = self.tables.get(name).filter(|table| table.given_from <= at) else { return Ok(()) };
        let mut records = Vec::with_capacity(changes.len());
        for Change { before, after } in changes {
            match (before.as_deref(), after.as_deref()) {
                (Some(old), Some(new)) if !shape.key.is_empty() && shape.key.iter().all(|at| old[*at] == new[*at]) => {
                    records.push((Op::Update, new));
                }
                (old, new) => {
                    records.extend(old.map(|row| (Op::Delete, row)));
                    records.extend(new.map(|row| (Op::Insert, row)));
                }
            }
        }
        if let Some(boundary) = table.boundaries.iter().find(|boundary| at < boundary.at) {
            boundary.sift(&mut self.connection, shape, &mut records).await?;
        }
        let reader = self.readers.entry(name.clone()).or_default();
        let (index, layout) = match reader.layout.take().filter(|(_, layout)| Arc::ptr_eq(&layout.shape, shape)) {
            Some(known) => known,
            None => {
                let ((index, fields), charsets) = (self.planned.require(name)?, &self.cdc.plan.charsets);
                (index, RowLayout::new(&mut self.connection, charsets, (name, shape), &fields).await?)
            }
        };
        for (op, row) in records {
            self.state.changes += 1;
            let commit = Some([at.number(), self.transaction.committed_at, self.state.changes]);
            self.output.push(index, &layout, row, Metadata { op, commit })?;
        }
        reader.layout = Some((index, layout));
        Ok(())
    }
}
