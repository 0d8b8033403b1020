//! One statement that applies staged rows to all of their tables.

use tailrace_core::{Error, Result, Takes};
use tokio_postgres::Client;

use super::Stage;
use super::lifting::Lifted;
use super::rows::{Selection, StagedRows};
use crate::fault::Explain;
use crate::name::list;
use crate::sink::constraints::{Action, Constraints};
use crate::sink::refusal::{self, Cause, Refusal};

pub(super) const DOING: &str = "apply the rows that waited for their constraints";

/// Some staged rows, to be applied all together or not at all.
pub(super) struct Merge<'a> {
    pub client: &'a Client,
    pub stage: &'a Stage,
    pub constraints: &'a Constraints,
    pub selection: &'a Selection,
}

/// The parts of a statement.
#[derive(Default)]
pub(super) struct Parts {
    parts: Vec<String>,
    /// The numbers of those that delete, each with its table.
    deletes: Vec<(usize, usize)>,
}

impl Merge<'_> {
    pub fn rows(&self, table: Option<usize>) -> Option<StagedRows<'_>> {
        self.selection.of(self.stage, table)
    }

    /// With `lifts`, rows whose unique values change are taken out before any is written.
    pub async fn attempt(&self, lifts: bool) -> Result<Option<Refusal>> {
        self.client.batch_execute("savepoint merging").await.trying(DOING)?;
        let refusal = refusal::of_rows(self.apply(lifts).await, DOING)?;
        let end = if refusal.is_some() { "rollback to merging; release merging" } else { "release merging" };
        self.client.batch_execute(end).await.trying(DOING)?;
        Ok(refusal)
    }

    async fn apply(&self, lifts: bool) -> Result<(), Refusal> {
        self.refuse_cascades().await?;
        let (lifted, mut parts) = (Lifted::find(self, lifts).await?, Parts::default());
        lifted.take_out(&mut parts).await?;
        for rows in self.selection.tables(self.stage) {
            let (layout, table) = (rows.layout, rows.layout.plan.index);
            if rows.has_deletes {
                parts.delete(table, &delete(&rows));
            }
            if rows.has_upserts {
                let (all, after) = (layout.all(), parts.after_deletes(table));
                let query = format!("select {} from {} as changed where {after}", layout.names(&all), rows.upserts());
                parts.write(layout.upsert(&query, &all));
            }
        }
        lifted.put_back(&mut parts).await?;
        parts.run(self.client).await?;
        lifted.forget().await
    }

    /// The input says which rows stay, so a cascade must find no row of the sink's tables. It would otherwise delete
    /// the children of a row whose change was refused, or has yet to be applied.
    async fn refuse_cascades(&self) -> Result<(), Refusal> {
        for key in &self.constraints.foreign_keys {
            let Some(parent) = self.rows(key.parent.table).filter(|_| key.child.table.is_some()) else { continue };
            let cascades = parent.has_deletes && key.on_delete == Action::Cascade
                || parent.has_upserts && key.on_update == Action::Cascade;
            if !cascades || !parent.layout.plan.is_updating() {
                continue;
            }
            let (name, child, parent) = (&key.name, &key.child.sql, &key.parent.sql);
            let reason = if self.has_any(self.still_referenced(key)).await? {
                format!(
                    "rows of {child} that the input has not deleted still refer to it, and the foreign key \"{name}\" \
                     would delete or change them"
                )
            } else if self.has_any(self.losing_parent(key)).await? {
                format!("the row of {parent} that it refers to by the foreign key \"{name}\" is gone")
            } else {
                continue;
            };
            return Err(Refusal { error: Error::invalid(reason), cause: Cause::ForeignKey });
        }
        Ok(())
    }

    async fn has_any(&self, query: Option<String>) -> Result<bool, Refusal> {
        let Some(query) = query else { return Ok(false) };
        let query = format!("select count(*) > 0 from {query} as found");
        Ok(self.client.query_typed_one(&query, &[]).await?.get(0))
    }
}

fn delete(rows: &StagedRows<'_>) -> String {
    let layout = rows.layout;
    match layout.plan.takes {
        Takes::ChangesByRow => delete_at(&layout.table.sql, &rows.replaced(&[])),
        _ => layout.delete(&format!("select {} from {} as changed", layout.names(&layout.key), rows.deletes()), &[]),
    }
}

/// Deletes the stored rows of a value list.
pub(super) fn delete_at(table: &str, places: &str) -> String {
    format!(
        "delete from {table} as stored using {places} as at \
         where stored.tableoid = at.relation and stored.ctid = at.place"
    )
}

impl Parts {
    pub fn delete(&mut self, table: usize, statement: &str) {
        self.deletes.push((self.parts.len(), table));
        self.parts.push(format!("{statement} returning 1"));
    }

    pub fn write(&mut self, statement: String) {
        self.parts.push(statement);
    }

    /// A condition that always holds. A part that has it runs after the deletes from `table`, which free unique values.
    pub fn after_deletes(&self, table: usize) -> String {
        let deletes = self.deletes.iter().filter(|(_, from)| *from == table);
        let counts = deletes.map(|(part, _)| format!(r#" and (select count(*) from "${part}") >= 0"#));
        format!("true{}", String::from_iter(counts))
    }

    pub async fn run(&mut self, client: &Client) -> Result<(), Refusal> {
        let parts = std::mem::take(self).parts;
        if !parts.is_empty() {
            let parts = list(parts.iter().enumerate().map(|(at, part)| format!(r#""${at}" as ({part})"#)));
            client.batch_execute(&format!("with {parts} select")).await?;
        }
        Ok(())
    }
}
