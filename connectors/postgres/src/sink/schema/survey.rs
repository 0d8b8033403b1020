//! The columns of all of the sink's tables, in one query.

use tailrace_core::{Error, Result};
use tokio_postgres::Client;

use crate::catalog;
use crate::fault::Explain;
use crate::sink::plan::{Plan, TablePlan};

const COLUMNS: &str = "select place, class.oid, format('%s.%I', relnamespace::regnamespace, relname), attname::text, \
    format_type(atttypid, atttypmod), attnotnull, attgenerated <> '', attidentity <> '' \
        or exists (select from pg_index where indrelid = attrelid and indisprimary and attnum = any(indkey)), \
    'd' in (own.typtype, item.typtype), case when item.typtype = 'e' then item.oid::regtype::text end, atthasdef \
    from unnest($1::text[]) with ordinality as given (name, place) \
    join pg_class class on class.oid = to_regclass(name) \
    left join pg_attribute on attrelid = class.oid and attnum > 0 and not attisdropped \
    left join pg_type own on own.oid = atttypid \
    left join pg_type item on item.oid = coalesce(nullif(own.typelem, 0), own.oid) order by place, attnum";

pub(in crate::sink) struct FoundTable {
    pub oid: u32,
    /// Its name with its schema, for a statement.
    pub sql: String,
    pub columns: Vec<FoundColumn>,
}

#[derive(Clone)]
pub(in crate::sink) struct FoundColumn {
    pub name: String,
    /// As `create table` takes it.
    pub kind: String,
    pub is_not_null: bool,
    pub is_generated: bool,
    pub has_default: bool,
    /// It is an identity or a part of the primary key, so it cannot allow nulls.
    pub identifies: bool,
    pub is_domain: bool,
    /// Its type or that of its items, if that is an enum.
    pub enum_type: Option<String>,
}

/// Each of the sink's tables, if it is there.
pub(in crate::sink) async fn tables(client: &Client, plan: &Plan) -> Result<Vec<Option<FoundTable>>> {
    let names = Vec::from_iter(plan.tables.iter().map(|table| table.name.sql()));
    let mut found = Vec::from_iter(names.iter().map(|_| None));
    for row in client.query(COLUMNS, &[&names]).await.trying("look at its tables")? {
        let table = &mut found[row.get::<_, i64>(0) as usize - 1];
        let table = table.get_or_insert_with(|| FoundTable { oid: row.get(1), sql: row.get(2), columns: Vec::new() });
        table.columns.extend(row.get::<_, Option<String>>(3).map(|name| FoundColumn {
            name,
            kind: row.get(4),
            is_not_null: row.get(5),
            is_generated: row.get(6),
            identifies: row.get(7),
            is_domain: row.get(8),
            enum_type: row.get(9),
            has_default: row.get(10),
        }));
    }
    Ok(found)
}

/// The same, and an error if one is missing.
pub(in crate::sink) async fn require(client: &Client, plan: &Plan) -> Result<Vec<FoundTable>> {
    let found = tables(client, plan).await?.into_iter().zip(&plan.tables);
    found.map(|(found, table)| found.ok_or_else(|| missing(table))).collect()
}

pub(in crate::sink) fn missing(table: &TablePlan) -> Error {
    Error::fatal(format_args!("{}: create it, or set `create: true`", catalog::missing(&table.name)))
}
