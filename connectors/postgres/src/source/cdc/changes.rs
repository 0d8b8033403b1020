//! From the log's messages to the changes of each table.

use std::collections::{BTreeMap, HashMap};

use tailrace_core::{Mode, Result};
use tokio_postgres::types::Kind;

use super::followed::Followed;
use super::log::{Message, Transaction};
use super::progress::Progress;
use super::session::broken;
use super::shape::Gap;
use super::tables::Tables;
use super::tuple::{Cell, Rows};
use crate::catalog::{Column, Form};

pub(super) const DELETE: &str = "delete";
pub(super) const TRUNCATE: &str = "truncate";

pub(super) struct Change<'a> {
    pub transaction: Transaction,
    /// Its number in that, from 1.
    pub sequence: u64,
    pub op: &'static str,
    /// For each of today's columns of the table. A generated one that the log lacks is `Unchanged`.
    pub row: Vec<Cell<'a>>,
    /// Why it cannot be given.
    pub failure: Option<String>,
}

/// The changes of some messages, by output.
pub(super) type Changes<'a> = BTreeMap<usize, Vec<Change<'a>>>;

/// Whether a change has a label that its enum lacks, by the catalog as it was surveyed.
pub(super) fn has_unknown_label(changes: &[Change<'_>], followed: &Followed) -> bool {
    followed.table().columns.iter().enumerate().any(|(index, column)| match column.item.kind() {
        Kind::Enum(labels) if !column.is_array && followed.mode.is_updating() => {
            let mut values = changes.iter().filter_map(|change| change.row.get(index)?.text());
            values.any(|value| labels.iter().all(|label| label.as_bytes() != value))
        }
        _ => false,
    })
}

/// Follows the log's transactions and relations from one batch of messages to the next.
#[derive(Default)]
pub(super) struct Reader {
    pub transaction: Transaction,
    /// How many messages and changes of that have come.
    messages: u64,
    sequence: u64,
    /// The relation whose columns came just before this message, if it is not followed. The log names a partition so
    /// before its first change.
    partition: Option<u32>,
    /// The names of each relation's columns.
    columns: HashMap<u32, Vec<String>>,
    /// By relation and output, where each column of the table is in a row. It is emptied when the catalog has changed.
    pub places: BTreeMap<(u32, usize), Vec<Option<usize>>>,
}

impl Reader {
    /// Takes the messages that `progress` has not passed, and moves it past them.
    pub fn read<'a>(
        &mut self,
        messages: &'a [Message],
        tables: &mut Tables,
        progress: &mut Progress,
    ) -> Result<Changes<'a>> {
        let (mut changes, mut rows) = (Changes::new(), Rows::default());
        for message in messages {
            match *message {
                Message::Begin(transaction) => (self.transaction, self.messages, self.sequence) = (transaction, 0, 0),
                Message::Reached(lsn) => progress.log.lsn = progress.log.lsn.max(lsn),
                Message::Columns(relation, ref names) => {
                    self.partition = Some(relation).filter(|relation| !tables.by_relation.contains_key(relation));
                    self.columns.insert(relation, names.clone());
                    tables
                        .by_relation
                        .get(&relation)
                        .into_iter()
                        .flatten()
                        .for_each(|at| drop(self.places.remove(&(relation, *at))));
                }
                Message::Row(tag, relation, ref body) => {
                    let (is_new, sequence) = (self.pass(progress), self.sequence);
                    rows.read(body).ok_or_else(|| broken("a row of its log"))?;
                    let (mut gaps, partition) = (Vec::new(), self.partition.take());
                    for &index in tables.by_relation.get(&relation).into_iter().flatten() {
                        let (followed, changes) = (&tables.followed[index], changes.entry(index).or_default());
                        let (before, is_given) = (changes.len(), is_new && self.is_given(followed, progress));
                        self.sequence = sequence;
                        let gap = self.row(tag, relation, &rows, followed, progress, changes);
                        let is_left = |oid: &u32| followed.family.members.iter().all(|member| member.oid != *oid);
                        let left = partition.filter(|oid| followed.table().form == Form::Partitioned && is_left(oid));
                        let gap = left.map(|_| Gap::Rows("a partition has come and gone".to_owned())).or(gap);
                        if gap.is_some() && !is_given {
                            self.places.remove(&(relation, index));
                        }
                        gaps.extend(gap.filter(|_| is_given).map(|gap| (followed.clone(), gap)));
                        let released = progress.log.last_change.filter(|(lsn, _)| *lsn == self.transaction.lsn);
                        changes
                            .extract_if(before.., |change| {
                                !is_given || released.is_some_and(|(_, last)| change.sequence <= last)
                            })
                            .for_each(drop);
                    }
                    gaps.iter().try_for_each(|(followed, gap)| tables.make_up_for(followed, gap, progress))?;
                }
                Message::Truncate(ref relations) => {
                    let is_new = self.pass(progress);
                    self.sequence += 1;
                    let outputs = relations.iter().filter_map(|relation| tables.by_relation.get(relation)).flatten();
                    let outputs = BTreeMap::from_iter(outputs.map(|index| (*index, tables.followed[*index].clone())));
                    for (index, followed) in outputs.into_iter().filter(|_| is_new) {
                        let is_whole = followed.relations.iter().all(|relation| relations.contains(relation));
                        match self.is_given(&followed, progress) {
                            false => {}
                            true if is_whole || !followed.mode.is_updating() => {
                                changes.entry(index).or_default().push(self.change(TRUNCATE, Vec::new()));
                            }
                            true => tables.make_up_for(
                                &followed,
                                &Gap::Rows("a part of it was truncated".to_owned()),
                                progress,
                            )?,
                        }
                    }
                }
            }
        }
        // A copy that is yet to be read has all of them.
        changes.retain(|index, own| {
            !own.is_empty() && progress.table(&tables.followed[*index].key).is_none_or(|it| it.copy.is_none())
        });
        Ok(changes)
    }

    /// Counts a message, and says whether it comes for the first time.
    fn pass(&mut self, progress: &mut Progress) -> bool {
        self.messages += 1;
        let id = (self.transaction.lsn, self.messages);
        let is_new = id > progress.log.last;
        progress.log.last = id.max(progress.log.last);
        is_new
    }

    /// Whether the table's copy lacks the transaction in hand, in some of its rows at least.
    fn is_given(&self, followed: &Followed, progress: &Progress) -> bool {
        if progress.log.copied_until.is_none() {
            return true;
        }
        let first = progress.table(&followed.key).and_then(|position| position.boundaries.first());
        !first
            .is_some_and(|first| first.after.is_empty() && first.moment.has(self.transaction.lsn, self.transaction.xid))
    }

    fn change<'a>(&self, op: &'static str, row: Vec<Cell<'a>>) -> Change<'a> {
        Change { transaction: self.transaction, sequence: self.sequence, op, row, failure: None }
    }

    /// Adds the changes of one message, and says what the log lacks of it.
    fn row<'a>(
        &mut self,
        tag: u8,
        relation: u32,
        rows: &Rows<'a>,
        followed: &Followed,
        progress: &Progress,
        changes: &mut Vec<Change<'a>>,
    ) -> Option<Gap> {
        let (table, mut gap) = (followed.table(), None);
        let places = self.places.entry((relation, followed.index)).or_insert_with(|| {
            let (names, shape) =
                (self.columns.get(&relation).map_or(&[][..], Vec::as_slice), progress.table(&followed.key));
            let number = |name: &String| shape?.shape.numbers.get(name).copied();
            // A table that inherits may have further columns of its own.
            if let Some(name) = names.iter().find(|name| relation == table.oid && number(name).is_none()) {
                gap =
                    Some(Gap::NewValues(format!("the log has a column `{name}`, which was renamed or dropped since")));
            } else if relation == table.oid && !names.iter().map(number).is_sorted() {
                gap = Some(Gap::Rows("its columns have swapped their names".to_owned()));
            }
            table
                .columns
                .iter()
                .map(|column| names.iter().position(|name| number(name) == Some(column.number)))
                .collect()
        });
        let own = |row: &[Cell<'a>]| {
            let cell = |(place, column): (&Option<usize>, &Column)| match place.and_then(|place| row.get(place)) {
                Some(cell) => cell.clone(),
                None if column.is_generated => Cell::Unchanged,
                None => Cell::Null,
            };
            Vec::from_iter(places.iter().zip(&table.columns).map(cell))
        };
        let (old, new) = (rows.old().map(own), rows.current().map(own));
        let is_keyless = matches!(followed.mode, Mode::Retract { .. });
        // A partition gives its rows by its own replica identity, which the message does not tell.
        if is_keyless && tag != b'I' && !(old.is_some() && (rows.is_full || table.form == Form::Partitioned)) {
            return Some(Gap::Rows("a row changed while the table had no `replica identity full`".to_owned()));
        }
        let given = match (old, new) {
            // To whoever keeps rows by their key, one is gone and another has come.
            (Some(old), Some(new)) if is_keyless || table.key.iter().any(|column| old[*column] != new[*column]) => {
                [Some((DELETE, old)), Some(("insert", new))]
            }
            (_, Some(new)) => [Some((if tag == b'I' { "insert" } else { "update" }, new)), None],
            (old, None) => [old.map(|old| (DELETE, old)), None],
        };
        for (op, row) in given.into_iter().flatten() {
            self.sequence += 1;
            changes.push(self.change(op, row));
        }
        gap
    }
}
