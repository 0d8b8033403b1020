//! The stream of a slot, as the changes of one table and of those that inherit from it.
//! Transactions come whole and in the order of their commits.

use std::collections::{BTreeMap, VecDeque};

use bytes::{Buf, Bytes};
use tailrace_core::{Error, Mode, Result};
use tokio_postgres::types::PgLsn;
use tokio_util::task::AbortOnDropHandle;

use super::feedback::Feedback;
use super::session::{Inbox, Session, broken};
use super::tuple::{self, Cell, Rows};
use crate::catalog::Form;
use crate::copy_text::{self, Value};
use crate::fault::failed_to;
use crate::name::quoted;
use crate::selection::Selection;
use crate::source::metadata::Metadata;
use crate::time::EPOCH_MICROS;

const FOLLOWING: &str = "follow the log";
pub(super) const TRUNCATE: &str = "truncate";
pub(super) const TRUNCATED: &str = "the table was truncated, and the log does not say of which rows";

pub(super) enum Event {
    Change(Change),
    /// All that was committed before this place has been given.
    Reached(u64),
    /// The changes that follow have these columns.
    Columns(Vec<String>),
    /// Why an updating stream cannot follow a change.
    Gap(&'static str),
}

pub(super) struct Change {
    /// Where its transaction committed, and its number in that. It rises, and is the same at each reading.
    pub id: (u64, u64),
    pub line: Vec<u8>,
    pub key: Vec<Cell>,
    pub metadata: Metadata,
}

pub(super) struct Log {
    inbox: Inbox,
    mode: Mode,
    feedback: Feedback,
    _feeding_back: AbortOnDropHandle<Option<()>>,
    /// For each followed table by its id, where each column is in a change. A child may order its columns differently.
    places: BTreeMap<u32, Vec<Option<usize>>>,
    /// The table of the change in hand.
    relation: u32,
    /// The place and the time of the commit, in the middle of a transaction.
    commit: Option<(u64, i64)>,
    number: u64,
    events: VecDeque<Event>,
}

impl Log {
    pub async fn start(
        mut session: Session,
        slot: &str,
        publication: &str,
        tables: &[u32],
        from: u64,
        mode: Mode,
        feedback: &Feedback,
    ) -> Result<Self> {
        let places = tables.iter().map(|oid| (*oid, Vec::new())).collect();
        let (from, publication) = (PgLsn::from(from), quoted(publication).replace('\'', "''"));
        let command = format!(
            "START_REPLICATION SLOT \"{slot}\" LOGICAL {from} (proto_version '1', publication_names '{publication}')"
        );
        session.run(&command).await.map_err(|error| failed_to(FOLLOWING, error))?;
        let (inbox, _feeding_back) = (session.inbox, feedback.send_to(session.outbox));
        let (relation, commit, number, events) = Default::default();
        Ok(Self { inbox, mode, feedback: feedback.clone(), _feeding_back, places, relation, commit, number, events })
    }

    /// Nothing is lost if the future is dropped.
    pub async fn next(&mut self, selection: &Selection) -> Result<Event> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Ok(event);
            }
            match self.inbox.receive().await.map_err(|error| failed_to(FOLLOWING, error))? {
                (b'd', message) => self.take(message, selection).ok_or_else(|| broken("a part of its log"))?,
                _ => return Err(Error::unavailable(format_args!("cannot {FOLLOWING}: the server has ended it"))),
            }
        }
    }

    fn take(&mut self, mut message: Bytes, selection: &Selection) -> Option<()> {
        let (kind, lsn, _) = (message.try_get_u8().ok()?, message.try_get_u64().ok()?, message.try_get_u64().ok()?);
        if kind == b'k' {
            // This is how the position moves on while only other tables are written to.
            self.events.extend(self.commit.is_none().then_some(Event::Reached(lsn)));
            self.feedback.received(lsn);
            return Some(());
        }
        let (_sent_at, tag) = (message.try_get_u64().ok()?, message.try_get_u8().ok()?);
        if matches!(tag, b'R' | b'I' | b'U' | b'D') {
            self.relation = message.try_get_u32().ok()?;
            if !self.places.contains_key(&self.relation) {
                return Some(());
            }
        }
        let is_followed = |oid: &[u8; 4]| self.places.contains_key(&u32::from_be_bytes(*oid));
        match tag {
            b'B' => {
                let (lsn, time) = (message.try_get_u64().ok()?, message.try_get_i64().ok()?);
                (self.commit, self.number) = (Some((lsn, time.checked_add(EPOCH_MICROS)?)), 0);
            }
            b'C' => {
                self.commit = None;
                self.events.push_back(Event::Reached(message.get(9..)?.try_get_u64().ok()?));
            }
            b'T' if message.get(5..)?.as_chunks::<4>().0.iter().any(is_followed) => match self.mode {
                Mode::Append => self.give(TRUNCATE, &[], selection)?,
                _ => self.events.push_back(Event::Gap(TRUNCATED)),
            },
            b'R' => {
                let names = tuple::columns(message)?;
                let columns = selection.table.columns.iter();
                let places = columns.map(|column| names.iter().position(|name| *name == column.name)).collect();
                self.places.insert(self.relation, places);
                self.events.push_back(Event::Columns(names));
            }
            b'I' => self.give("insert", &tuple::rows(message)?.new?, selection)?,
            b'U' | b'D' if matches!(self.mode, Mode::Retract { .. }) => match tuple::rows(message)? {
                // A partition gives its rows by its own replica identity, which the message does not tell.
                Rows { old: Some(old), new, is_full } if is_full || selection.table.form == Form::Partitioned => {
                    self.give("delete", &old, selection)?;
                    new.iter().try_for_each(|new| self.give("insert", new, selection))?;
                }
                _ => self.events.push_back(Event::Gap("a row changed while the table had no `replica identity full`")),
            },
            b'D' => self.give("delete", &tuple::rows(message)?.old?, selection)?,
            b'U' => match tuple::rows(message)? {
                // To whoever keeps rows by their key, one is gone and another has come.
                Rows { old: Some(old), new: Some(new), .. }
                    if self.key(&old, selection) != self.key(&new, selection) =>
                {
                    self.give("delete", &old, selection)?;
                    self.give("insert", &new, selection)?;
                }
                rows => self.give("update", &rows.new?, selection)?,
            },
            _ => {}
        }
        Some(())
    }

    fn cell<'a>(&self, row: &'a [Cell], column: usize) -> Option<&'a Cell> {
        row.get((*self.places.get(&self.relation)?.get(column)?)?)
    }

    fn key(&self, row: &[Cell], selection: &Selection) -> Vec<Cell> {
        selection.table.key.iter().map(|column| self.cell(row, *column).cloned().unwrap_or(Cell::Null)).collect()
    }

    fn give(&mut self, op: &'static str, row: &[Cell], selection: &Selection) -> Option<()> {
        self.number += 1;
        let unchanged = selection.columns.iter().filter(|column| self.cell(row, **column) == Some(&Cell::Unchanged));
        let unchanged = unchanged.map(|column| selection.table.columns[*column].name.clone()).collect();
        // Another value of a deleted row might fail to decode, and the row would then stay.
        let is_bare = op == "delete" && matches!(self.mode, Mode::Upsert { .. });
        let value = |column: &usize| match self.cell(row, *column) {
            _ if is_bare && !selection.table.key.contains(column) => Value::Null,
            Some(Cell::Text(text)) => Value::Text(text),
            Some(Cell::Unchanged) if self.mode.is_updating() => Value::LeftOut,
            _ => Value::Null,
        };
        let change = Change {
            id: (self.commit?.0, self.number),
            line: copy_text::line(selection.columns.iter().map(value)),
            key: self.key(row, selection),
            metadata: Metadata { op, commit: self.commit, sequence: Some(self.number), unchanged },
        };
        self.events.push_back(Event::Change(change));
        Some(())
    }
}
