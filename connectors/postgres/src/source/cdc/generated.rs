//! The log lacks generated columns, except stored ones from PostgreSQL 18 on. They depend only on their row, so the
//! server can compute them for any change, however old.

use tailrace_core::Result;

use super::changes::{Change, DELETE, TRUNCATE};
use super::followed::Followed;
use super::tuple::Cell;
use super::values::{cell, constants, index_of};
use crate::fault::Explain;
use crate::name::list;
use crate::server::Connection;

/// Fills them in. One that depends on a value which the change lacks stays `Unchanged`, or in a delete is null.
pub(super) async fn fill(changes: &mut [Change<'_>], followed: &Followed, connection: &Connection) -> Result<()> {
    let table = followed.table();
    for (index, column) in table.columns.iter().enumerate() {
        let Some(expression) = column.generated_as.as_ref().filter(|_| followed.is_read[index]) else { continue };
        // An expression has each name that it uses, with any quotes doubled.
        let is_used = |name: &str| expression.contains(&name.replace('"', "\"\""));
        let used =
            (0..table.columns.len()).filter(|at| !table.columns[*at].is_generated && is_used(&table.columns[*at].name));
        let used = Vec::from_iter(used);
        let has_whole_deletes = followed.family.is_full() && !followed.converges();
        let mut rows = Vec::new();
        for (number, change) in changes.iter_mut().enumerate().filter(|(_, change)| change.op != TRUNCATE) {
            match &change.row[index] {
                Cell::Unchanged if change.op == DELETE && !has_whole_deletes => change.row[index] = Cell::Null,
                Cell::Unchanged if used.iter().all(|column| change.row[*column] != Cell::Unchanged) => {
                    let values = [number.to_string(), constants(table, &change.row, &used)];
                    rows.push(format!("({})", list(values.iter().filter(|values| !values.is_empty()))));
                }
                _ => {}
            }
        }
        if rows.is_empty() {
            continue;
        }
        let names =
            ["\"tailrace change\"".to_owned()].into_iter().chain(used.iter().map(|at| table.columns[*at].sql()));
        let query = format!(
            "select \"tailrace change\", ({expression})::{} from (values {}) as changed ({})",
            column.declared,
            list(rows),
            list(names)
        );
        for answer in
            connection.texts(&query).await.trying(&format!("compute the generated column `{}`", column.name))?
        {
            changes[index_of(&answer)].row[index] = cell(&answer, 1);
        }
    }
    Ok(())
}
