//! A copy that was cut off goes on at a later moment, which already holds some of the changes in the log.
//!
//! Those are the changes that it saw, to rows beyond the key at which it took over. Leaving them out gives each row as it
//! was at one moment, and then every change to it.

use tailrace_core::Result;

use super::changes::{Change, TRUNCATE};
use super::progress::Boundary;
use super::values::{constant, constants};
use crate::catalog::Table;
use crate::fault::Explain;
use crate::name::list;
use crate::server::Connection;

/// Drops the changes that the copy holds. Only the server knows the order of keys, so it is asked.
pub(super) async fn sift(
    changes: &mut Vec<Change<'_>>,
    boundaries: &[Boundary],
    connection: &Connection,
    table: &Table,
) -> Result<()> {
    let question = |change: &Change<'_>| {
        let has = |boundary: &&Boundary| boundary.moment.has(change.transaction.lsn, change.transaction.xid);
        let after = &boundaries.iter().find(has).filter(|it| !it.after.is_empty() && change.op != TRUNCATE)?.after;
        let after =
            after.iter().zip(&table.key).map(|(value, at)| constant(&table.columns[*at], Some(value.as_bytes())));
        Some(format!("(({}) > ({}))", constants(table, &change.row, &table.key), list(after)))
    };
    let questions = Vec::from_iter(changes.iter().map(question));
    if questions.iter().all(Option::is_none) {
        return Ok(());
    }
    let query = format!("values {}", list(questions.iter().map(|question| question.as_deref().unwrap_or("(false)"))));
    let mut answers = connection.texts(&query).await.trying("compare keys")?.into_iter();
    changes.retain(|_| answers.next().is_none_or(|answer| answer.get(0) != Some("t")));
    Ok(())
}
