//! Makes the sink's tables ready: it creates those that are missing, and alters those whose input has changed.
//!
//! Either ends a transaction in MySQL, so all of it is done before the first row is written.

use std::collections::BTreeSet;
use std::sync::Arc;

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tailrace_core::database::TableName;
use tailrace_core::{Error, Result};

use super::alter::alter;
use super::definitions;
use super::layout::TargetLayout;
use super::plan::{Plan, TablePlan};
use crate::catalog::{self, Case};
use crate::fault::Explain;
use crate::name::{constant, quoted};
use crate::server::text;
use crate::shape::Shape;

pub(super) async fn set_up(connection: &mut Conn, plan: &Plan) -> Result<Vec<Arc<TargetLayout>>> {
    let (shapes, mut has_changed) = (shapes(connection, plan).await?, false);
    for (table, shape) in plan.tables.iter().zip(&shapes) {
        let name = &table.name;
        has_changed |= match shape {
            None if plan.create => create(connection, name, &definitions::create_table(table)?).await.map(|()| true)?,
            Some(shape) if table.follows_columns => alter(connection, table, shape).await?,
            _ => false,
        };
    }
    let shapes = if has_changed { self::shapes(connection, plan).await? } else { shapes };
    plan.tables.iter().zip(shapes).map(|(table, shape)| layout(table, shape).map(Arc::new)).collect()
}

/// Meets the input with the tables that would be left as they are.
pub(super) async fn probe(plan: Arc<Plan>) -> Result<()> {
    let shapes = shapes(&mut plan.server.connect().await?, &plan).await?;
    let mut fixed = plan.tables.iter().zip(shapes).filter(|(table, _)| !table.follows_columns);
    fixed.try_for_each(|(table, shape)| layout(table, shape).map(drop))
}

async fn shapes(connection: &mut Conn, plan: &Plan) -> Result<Vec<Option<Shape>>> {
    let case = Case::of(connection).await?;
    let names = Vec::from_iter(plan.tables.iter().map(|table| case.table(&table.name.schema, &table.name.table)));
    let distinct = BTreeSet::from_iter(names.clone());
    if distinct.len() < names.len() {
        return Err(Error::fatal("two of its tables differ only in their case, which this server ignores"));
    }
    let mut shapes = catalog::shapes(connection, case, &distinct).await?;
    Ok(names.iter().map(|name| shapes.remove(name)).collect())
}

fn layout(table: &TablePlan, shape: Option<Shape>) -> Result<TargetLayout> {
    let missing = || Error::fatal(format_args!("{}: create it, or set `create: true`", catalog::missing(&table.name)));
    TargetLayout::new(table, shape.ok_or_else(missing)?)
}

/// Runs `statement`, after creating the table's database if that is missing.
pub(super) async fn create(connection: &mut Conn, name: &TableName, statement: &str) -> Result<()> {
    let doing = format!("create the table `{name}`");
    let query = format!("select 1 from information_schema.schemata where schema_name = {}", constant(&name.schema));
    if text(connection, &query).await.trying(&doing)?.is_empty() {
        connection
            .query_drop(format!("create database if not exists {}", quoted(&name.schema)))
            .await
            .trying(&doing)?;
    }
    connection.query_drop(statement).await.trying(&doing)
}
