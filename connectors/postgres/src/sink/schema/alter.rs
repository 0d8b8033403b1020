//! Makes the tables follow their inputs: renames, adds and widens columns, and lets them be null.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, Field, Fields};
use tailrace_core::database::{ColumnInfo, Meaning};
use tailrace_core::{Error, ErrorKind, Result};
use tokio_postgres::Client;

use super::renames::{self, Rename};
use super::survey::{FoundColumn, FoundTable};
use super::types::{self, Types};
use super::widening::{self, Fit};
use crate::fault::Explain;
use crate::name::quoted;
use crate::sink::plan::{Plan, TablePlan};

/// Alters each table that may be altered. The columns in `nullable` are to allow nulls whatever their source says.
pub(in crate::sink) async fn follow(
    client: &Client,
    plan: &Plan,
    found: &[FoundTable],
    nullable: &BTreeSet<(usize, String)>,
) -> Result<()> {
    let mut types = Types::new(client, plan);
    for (plan, found) in plan.tables.iter().zip(found) {
        if plan.may_alter() {
            Altering { client, plan, found, types: &mut types }.follow(nullable).await?;
        }
    }
    Ok(())
}

/// Whether the input can meet the table only after a run has altered it.
pub(in crate::sink) fn is_due(plan: &TablePlan, found: &FoundTable) -> Result<bool> {
    let mut columns = found.columns.clone();
    let (renames, names) = (renames::rename(plan, &mut columns), names(&columns));
    let mut changes = !renames.is_empty() || !abandoned(plan, &columns)?.is_empty();
    for field in plan.plain() {
        changes |= plan.column_for(field, &names)?.is_none() && !ColumnInfo::of(field).is_dropped;
    }
    Ok(changes && plan.may_alter())
}

/// The columns of a database's copy that need a value, and that the source dropped before the pipeline was reset.
fn abandoned<'a>(plan: &TablePlan, columns: &'a [FoundColumn]) -> Result<Vec<&'a FoundColumn>> {
    if !plan.creates || plan.plain().iter().all(|field| ColumnInfo::of(field).system.is_empty()) {
        return Ok(Vec::new());
    }
    let names = names(columns);
    let written = plan.written.fields().iter().map(|field| plan.column_for(field, &names));
    let written = written.collect::<Result<BTreeSet<_>>>()?;
    let others = columns.iter().enumerate().filter(|(at, _)| !written.contains(&Some(*at))).map(|(_, column)| column);
    Ok(others.filter(|column| column.is_not_null && !column.has_default && !column.identifies).collect())
}

fn names(columns: &[FoundColumn]) -> Fields {
    columns.iter().map(|column| Field::new(&column.name, DataType::Null, true)).collect()
}

struct Altering<'a, 'b> {
    client: &'a Client,
    plan: &'a TablePlan,
    found: &'a FoundTable,
    types: &'a mut Types<'b>,
}

impl Altering<'_, '_> {
    async fn follow(&mut self, nullable: &BTreeSet<(usize, String)>) -> Result<()> {
        let (plan, mut columns) = (self.plan, self.found.columns.clone());
        for Rename { column, from, to, is_replaced } in renames::rename(plan, &mut columns) {
            if is_replaced && columns[column].is_not_null {
                self.allow_nulls(&from).await?;
                columns[column].is_not_null = false;
            }
            let renamed = self.alter(&format!("rename column {} to {}", quoted(&from), quoted(&to))).await;
            self.explain(&to, renamed)?;
        }
        for column in abandoned(plan, &columns)? {
            self.allow_nulls(&column.name).await?;
        }
        let names = names(&columns);
        for (index, field) in plan.plain().iter().enumerate() {
            let info = ColumnInfo::of(field);
            let column = match plan.column_for(field, &names)?.map(|column| &columns[column]) {
                Some(column) if !column.is_generated => column,
                None if !info.is_dropped => {
                    self.add(field).await?;
                    continue;
                }
                _ => continue,
            };
            if column.is_not_null && !column.identifies && !plan.key.contains(&index) {
                if info.is_dropped || nullable.contains(&(plan.index, column.name.clone())) {
                    self.allow_nulls(&column.name).await?;
                } else if !info.system.is_empty() && !info.is_required {
                    self.tolerate(self.allow_nulls(&column.name).await)?;
                }
            }
            if !info.is_dropped && !column.is_domain {
                let widened = self.widen(column, field, &info).await;
                self.tolerate(self.explain(&column.name, widened))?;
            }
        }
        Ok(())
    }

    /// The column allows nulls, since the rows that are there have none for it.
    async fn add(&mut self, field: &Field) -> Result<()> {
        types::check(field).map_err(Error::fatal)?;
        let kind = self.types.of(&self.plan.name, field).await?;
        let added = self.alter(&format!("add column if not exists {} {kind}", quoted(field.name()))).await;
        self.explain(field.name(), added)
    }

    async fn allow_nulls(&self, column: &str) -> Result<()> {
        self.explain(column, self.alter(&format!("alter column {} drop not null", quoted(column))).await)
    }

    async fn widen(&mut self, column: &FoundColumn, field: &Field, info: &ColumnInfo) -> Result<()> {
        let (plan, declared, name) = (self.plan, types::declared(info), quoted(&column.name));
        // In a table that a user made, another kind of type is that user's choice.
        let is_faithful = plan.creates && plan.has_evolved && declared.is_some();
        match (&info.meaning, &column.enum_type) {
            (Some(Meaning::Enum { labels, .. }), Some(kind)) => {
                return self.types.add_labels(kind, labels).await.map(drop);
            }
            (Some(Meaning::Enum { .. }), None) if !is_faithful => return Ok(()),
            _ if declared == Some(&column.kind) || column.kind == "text" || types::check(field).is_err() => {
                return Ok(());
            }
            _ => {}
        }
        let wanted = self.types.of(&plan.name, field).await?;
        match widening::fit(&column.kind, &wanted, declared.is_some()) {
            Fit::Widens(kind) => self.alter(&format!("alter column {name} type {kind} using {name}::{kind}")).await,
            Fit::Differs if is_faithful => {
                // The values that are there may not be of the new type. The source then copies the table again.
                let text = if wanted.ends_with("[]") && column.kind.ends_with("[]") { "text[]" } else { "text" };
                let through_text = |kind: &str| format!("alter column {name} type {kind} using {name}::text::{kind}");
                match self.alter(&through_text(&wanted)).await {
                    Err(error) if error.is_about_a_record() => self.alter(&through_text(text)).await,
                    altered => altered,
                }
            }
            _ => Ok(()),
        }
    }

    async fn alter(&self, action: &str) -> Result<()> {
        let statement = format!("alter table {} {action}", self.found.sql);
        let altered = self.client.batch_execute(&statement).await.of_records();
        altered.map_err(|error| error.context(format_args!("cannot run `{statement}`")))?;
        tracing::info!("ran `{statement}`");
        Ok(())
    }

    /// Names the column that cannot be followed, and the ways on.
    fn explain(&self, column: &str, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| match error.kind() {
            ErrorKind::Unavailable => error,
            _ => Error::fatal(format_args!(
                "`{}` cannot follow its input's column `{column}`: {error}. Make that change by hand, or let the \
                 sink's role own the table, and run again. Or put a query before the sink that leaves the column out \
                 or casts it",
                self.plan.name
            )),
        })
    }

    /// If the input has not changed, the table was made stricter than it on purpose, and refuses what does not fit.
    fn tolerate(&self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Fatal && !self.plan.has_evolved => {
                tracing::warn!("{error}. Until then, a row that does not fit is a dead letter");
                Ok(())
            }
            other => other,
        }
    }
}
