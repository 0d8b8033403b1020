//! Makes the sink's tables ready: it creates those that are missing, and alters those whose input has changed.
//!
//! Either ends a transaction in MySQL, so all of it is done before the first row is written.

use std::collections::BTreeSet;
use std::sync::Arc;

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tailrace_core::database::{ColumnInfo, TableName};
use tailrace_core::schema::loose_name;
use tailrace_core::{Error, Result};

use super::definitions::{self, Definition, ROW_INDEX, nullability};
use super::layout::TargetLayout;
use super::plan::{Plan, TablePlan, Writes};
use crate::catalog::{self, Case};
use crate::fault::Explain;
use crate::name::{constant, list, qualified, quoted, same_column};
use crate::server::{text, texts};
use crate::shape::{Column, Shape};
use crate::sql_type::{Kind, SqlType};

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

/// Renames, adds and widens columns, and lets them be null. It says whether there was anything to do.
async fn alter(connection: &mut Conn, table: &TablePlan, shape: &Shape) -> Result<bool> {
    let (fields, wanted, mut added, mut changed) = (table.columns.fields(), Definition::all(table)?, vec![], vec![]);
    let is_spare = |column: &&Column| !fields.iter().any(|field| same_column(field.name(), &column.name));
    for (field, wanted) in fields.iter().zip(&wanted) {
        let (info, spare) = (ColumnInfo::of(field), shape.columns.iter().filter(is_spare));
        let alike = || spare.clone().find(|column| loose_name(&column.name) == loose_name(field.name()));
        let former = |name: &String| spare.clone().find(|column| same_column(&column.name, name));
        let former = info.former_names.iter().rev().find_map(former);
        let (column, name) = match (shape.find(field.name()).map(|index| &shape.columns[index]), former) {
            (None, Some(column)) => (column, field.name()),
            (own, _) if let Some(column) = own.or_else(alike) => (column, &column.name),
            _ => {
                // The rows that are there have no value for it until they are written again.
                added.extend(
                    (!info.is_dropped).then(|| format!("add {} {} null", quoted(&wanted.name), wanted.declared)),
                );
                continue;
            }
        };
        // A column that is not known to come from a database may be `not null` on purpose.
        let is_in_key = shape.unique.first().is_some_and(|key| key.iter().any(|at| shape.columns[*at] == *column));
        let is_lifted = !column.is_nullable && !wanted.is_required && !info.system.is_empty() && !is_in_key;
        let wider = wider(&column.declared, wanted);
        if !column.is_generated() && (is_lifted || wider.is_some() || *name != column.name) {
            changed.push((column, name, wider.unwrap_or(column.declared.clone()), !column.is_nullable && !is_lifted));
        }
    }
    if added.is_empty() && changed.is_empty() {
        return Ok(false);
    }

    let (name, doing) = (qualified(&table.name), format!("alter the table `{}` for its input's columns", table.name));
    let created = texts(connection, &format!("show create table {name}")).await.trying(&doing)?.concat().concat();
    let mut clauses = Vec::from_iter(changed.into_iter().map(|(column, name, declared, is_required)| {
        let (old, new, rest) = (quoted(&column.name), quoted(name), other_attributes(&created, column));
        format!("change {old} {new} {declared} {} {rest}", nullability(is_required))
    }));
    // An index on the whole of a short text cannot stay when that becomes a long one.
    if table.writes == Writes::WholeRows && !clauses.is_empty() && created.contains(&format!("KEY `{ROW_INDEX}`")) {
        let kept = wanted.into_iter().zip(fields).filter(|(_, field)| !ColumnInfo::of(field).is_dropped);
        clauses.push(format!("drop key {ROW_INDEX}"));
        clauses.extend(definitions::row_index(&Vec::from_iter(kept.map(|(it, _)| it))).map(|it| format!("add {it}")));
    }
    clauses.extend(added);
    connection.query_drop(format!("alter table {name} {}", list(clauses))).await.trying(&doing).map(|()| true)
}

/// The type that a column must become to hold the wanted values too, if it is of their family and too narrow.
fn wider(own: &SqlType, wanted: &Definition) -> Option<SqlType> {
    let mut wider = wanted.declared.clone();
    let is_sized = matches!(own.kind, Kind::Text(_) | Kind::Binary(_) | Kind::DateTime(_) | Kind::Timestamp(_));
    match (own.kind, wider.kind) {
        _ if own.holds(&wider) || is_sized && !wanted.is_declared => return None,
        // Rows keep their labels until they are written again.
        (Kind::Enum, Kind::Enum) | (Kind::Set, Kind::Set) => {
            let is_gone = |label: &&String| !wider.labels.iter().any(|kept| same_column(kept, label));
            wider.labels.extend(Vec::from_iter(own.labels.iter().filter(is_gone).cloned()));
            return Some(wider);
        }
        _ if wider.holds(own) => return Some(wider),
        _ => {}
    }
    // Neither holds the other, as after a change of sign or from labels to text.
    let both = match (own.kind, wider.kind) {
        _ if !wanted.is_declared => return None,
        (Kind::Integer { bytes: ..8, .. }, Kind::Integer { bytes: ..8, .. }) => "bigint",
        (Kind::Integer { .. }, Kind::Integer { .. }) => "decimal(20,0)",
        (Kind::Text(_) | Kind::Enum | Kind::Set | Kind::Json, Kind::Text(_) | Kind::Enum | Kind::Set | Kind::Json) => {
            "longtext collate utf8mb4_0900_bin"
        }
        (Kind::Binary(_), Kind::Binary(_)) => "longblob",
        _ => return None,
    };
    SqlType::parse(both).filter(|both| both != own && (own.kind != both.kind))
}

/// What `show create table` has for a column after its type and its `not null`, such as a default and a comment.
fn other_attributes<'a>(created: &'a str, column: &Column) -> &'a str {
    let start = format!("{} ", quoted(&column.name));
    let line = created.lines().find_map(|line| line.trim_start().strip_prefix(&start)).unwrap_or_default();
    let mut is_quoted = false;
    let first = line.char_indices().find(|(at, letter)| {
        is_quoted ^= *letter == '\'';
        let words = [" DEFAULT ", " ON UPDATE ", " AUTO_INCREMENT", " COMMENT ", " /*!80023 "];
        !is_quoted && words.iter().any(|word| line[*at..].starts_with(word))
    });
    first.map_or("", |(at, _)| line[at..].trim_end_matches(','))
}
