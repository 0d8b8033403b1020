//! Reads from the table what a change lacks: a large (TOAST) value that an update left alone, or the row that a key has
//! where several tables share their keys.
//!
//! The table is ahead of the log, so a row may have changed again. All look-ups share one snapshot until the log has a
//! transaction which that did not see. When the log has passed all that it did see, the last change of each row has been
//! given with that row's true values. So if any row was newer than its change, all up to there is one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tailrace_core::Result;
use tokio::time::sleep;

use super::changes::{Change, DELETE, TRUNCATE};
use super::followed::Followed;
use super::moment::Moment;
use super::plan::Cdc;
use super::tuple::Cell;
use super::values::{cell, constants, index_of};
use crate::fault::Explain;
use crate::name::list;
use crate::server::Connection;

const LOOKING: &str = "read a value that the log leaves out (with `replica identity full` it has them all)";
/// A batch has so many changes at most that their values take about this much.
const BATCH_BYTES: usize = 4 << 20;
const FIRST_LIMIT: usize = 16;

pub(super) struct Lookups {
    cdc: Arc<Cdc>,
    connection: Option<Connection>,
    /// That of the open transaction.
    pub moment: Option<Moment>,
    /// How many changes of one batch may need a look-up.
    pub limit: usize,
}

impl Lookups {
    pub fn new(cdc: Arc<Cdc>) -> Self {
        Self { cdc, connection: None, moment: None, limit: FIRST_LIMIT }
    }

    pub async fn end_snapshot(&mut self) -> Result<()> {
        match self.connection.as_ref().zip(self.moment.take()) {
            Some((connection, _)) => connection.batch_execute("rollback").await.trying(LOOKING),
            None => Ok(()),
        }
    }

    /// Fills in the changes of one table, and drops those whose rows are gone. Says whether any row was newer.
    pub async fn fill(&mut self, changes: &mut Vec<Change<'_>>, followed: &Followed, xids: &[u32]) -> Result<bool> {
        let table = followed.table();
        if !followed.is_looked_up && !changes.iter().any(|change| change.row.contains(&Cell::Unchanged)) {
            return Ok(false);
        }
        let lacks =
            |change: &Change<'_>, column: &usize| followed.is_read[*column] && change.row[*column] == Cell::Unchanged;
        let mut by_columns = BTreeMap::<_, Vec<_>>::new();
        for (index, change) in changes.iter().enumerate().filter(|(_, change)| change.op != TRUNCATE) {
            let columns = followed.selection.columns.iter().copied();
            let columns =
                Vec::from_iter(columns.filter(|it| followed.is_looked_up || change.op != DELETE && lacks(change, it)));
            if !columns.is_empty() {
                by_columns.entry(columns).or_default().push(index);
            }
        }
        if by_columns.is_empty() {
            return Ok(false);
        }
        let connection = self.begin(xids).await?;
        let (mut found, mut is_newer, mut size_bytes) = (BTreeMap::new(), false, 0);
        for (columns, indexes) in &by_columns {
            let keys = indexes
                .iter()
                .map(|index| format!("({index}, {})", constants(table, &changes[*index].row, &table.key)));
            let names = |columns: &[usize]| list(columns.iter().map(|at| format!("own.{}", table.columns[*at].sql())));
            let asked = list((2..table.key.len() + 2).map(|number| format!("asked.column{number}")));
            // Going back to the savepoint frees the table's lock.
            let query = format!(
                "select asked.column1, own.xmin, {} from (values {}) as asked join {} as own on ({}) = ({asked}); \
                 rollback to unlocked",
                names(columns),
                list(keys),
                table.sql,
                names(&table.key),
            );
            found.extend(indexes.iter().map(|index| (*index, 0)));
            for answer in connection.texts(&query).await.trying(LOOKING)? {
                let (index, count) = (index_of(&answer), found.entry(index_of(&answer)).or_insert(0));
                let change = &mut changes[index];
                *count += 1;
                is_newer |= answer.get(1) != Some(&change.transaction.xid.to_string());
                columns.iter().zip(2..).for_each(|(column, at)| change.row[*column] = cell(&answer, at));
                size_bytes +=
                    columns.iter().filter_map(|column| change.row[*column].text()).map(<[u8]>::len).sum::<usize>();
                change.op = if change.op == DELETE { "update" } else { change.op };
                change.failure =
                    (*count > 1).then(|| "a table that inherits from the table has a row with this key too".to_owned());
            }
        }
        self.limit = (BATCH_BYTES * found.len() / size_bytes.max(1)).clamp(1, self.limit * 2);
        let (mut indexes, is_gone) = (0.., found.values().any(|count| *count == 0));
        changes.retain_mut(|change| match indexes.next().and_then(|index| found.get(&index)) {
            Some(0) if followed.is_looked_up => {
                change.op = DELETE;
                true
            }
            // A later change has deleted it, or has changed its key.
            count => count != Some(&0),
        });
        Ok(is_newer || is_gone)
    }

    /// A session whose snapshot sees these transactions.
    async fn begin(&mut self, xids: &[u32]) -> Result<&Connection> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.cdc.server.connect().await?,
        };
        while !self.moment.as_ref().is_some_and(|moment| xids.iter().all(|xid| moment.sees(*xid))) {
            if self.moment.take().is_some() {
                sleep(Duration::from_millis(1)).await;
                connection.batch_execute("rollback").await.trying(LOOKING)?;
            }
            let begin = "begin isolation level repeatable read read only; set local row_security = off; select; savepoint unlocked";
            connection.batch_execute(begin).await.trying(LOOKING)?;
            self.moment = Some(Moment::now(&connection).await?);
        }
        Ok(self.connection.insert(connection))
    }
}
