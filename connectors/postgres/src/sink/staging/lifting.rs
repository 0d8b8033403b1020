//! Stored rows that are deleted and inserted again, because no order of updates would do.
//!
//! Two rows cannot trade unique values by updates. And where a value that children refer to moves to another row, a
//! cascade would follow the old row. So such rows are saved whole, deleted, and put back with their new values. If that
//! delete would cascade, all rows that refer to them are lifted with them.

use std::collections::{BTreeMap, BTreeSet};

use tailrace_core::Error;
use tokio_postgres::types::Type;

use super::merging::{Merge, Parts, delete_at};
use super::rows::{Keep, StagedRows, compare, quoted_all, typed};
use super::{DONE, PLACE_BITS, STAGE, slot};
use crate::name::{list, quoted};
use crate::sink::constraints::{Action, ForeignKey};
use crate::sink::refusal::{Cause, Refusal};

const LIFTED: &str = "pg_temp.tailrace_lifted";
/// `n` is the number of the staged row that deletes or replaces the stored one.
pub(super) const CREATE: &str = "create temporary table if not exists pg_temp.tailrace_lifted (target int, depth int, \
    relation oid, place tid, content text, n int8, primary key (relation, place), \
    unique (target, depth, relation, place)) on commit delete rows";
const COLUMNS: &str = "select attname::text from pg_attribute \
    where attrelid = $1::regclass and attnum > 0 and not attisdropped and attgenerated = '' order by attnum";
/// A policy may hide rows that a cascade would delete, and a row of a child table would be put back in its parent.
const IS_PINNED: &str = "select row_security_active(oid) or relkind = 'r' and relhassubclass from pg_class \
    where oid = $1::regclass";

pub(super) struct Lifted<'a> {
    merge: &'a Merge<'a>,
    /// The tables that have such rows, with their names.
    tables: BTreeMap<usize, &'a str>,
    /// The rows that refer to them are among them.
    is_closed: bool,
}

impl<'a> Lifted<'a> {
    /// Saves the rows whose referenced values move. With `lifts`, also those whose unique values change.
    pub async fn find(merge: &'a Merge<'a>, lifts: bool) -> Result<Self, Refusal> {
        let mut lifted = Self { merge, tables: BTreeMap::new(), is_closed: false };
        for (key, _, parent) in lifted.inner_keys() {
            if let Some(places) = merge.rows(Some(parent)).and_then(|rows| moving(key, &rows)) {
                lifted.save(parent, &key.parent.sql, &places, 0).await?;
            }
        }
        for rows in if lifts { merge.selection.tables(merge.stage) } else { Vec::new() } {
            let table = rows.layout.plan.index;
            let columns = Vec::from_iter(merge.constraints.unique[table].iter().flat_map(|at| at.columns.clone()));
            if rows.has_upserts && !columns.is_empty() && !rows.layout.key.is_empty() {
                lifted.save(table, &rows.layout.table.sql, &changing(&rows, &columns), 0).await?;
            }
        }
        if lifted.tables.is_empty() {
            return Ok(lifted);
        }
        let has_rows = |table: &usize| lifted.tables.contains_key(table);
        if lifted.inner_keys().iter().any(|(key, _, parent)| has_rows(parent) && key.on_delete != Action::Check) {
            lifted.save_descendants().await?;
        }
        lifted.check_tables().await?;
        lifted.pair_with_staged().await?;
        Ok(lifted)
    }

    /// The foreign keys among the sink's tables, each with its child and its parent.
    fn inner_keys(&self) -> Vec<(&'a ForeignKey, usize, usize)> {
        let keys = self.merge.constraints.foreign_keys.iter();
        keys.filter_map(|key| Some((key, key.child.table?, key.parent.table?))).collect()
    }

    /// Says whether any of the rows at `places` was not yet saved.
    async fn save(&mut self, table: usize, name: &'a str, places: &str, depth: usize) -> Result<bool, Refusal> {
        let statement = format!(
            "insert into {LIFTED} select {table}, {depth}, at.relation, at.place, row(stored.*)::text \
             from {name} as stored join {places} as at on stored.tableoid = at.relation and stored.ctid = at.place \
             on conflict do nothing"
        );
        let has_more = self.merge.client.execute_typed(&statement, &[]).await? > 0;
        self.tables.extend(has_more.then_some((table, name)));
        Ok(has_more)
    }

    async fn save_descendants(&mut self) -> Result<(), Refusal> {
        let (mut parents, mut depth) = (BTreeSet::from_iter(self.tables.keys().copied()), 0);
        while !parents.is_empty() {
            let mut children = BTreeSet::new();
            for (key, child, parent) in self.inner_keys() {
                if parents.contains(&parent) {
                    let places = referring(key, parent, depth);
                    children.extend(self.save(child, &key.child.sql, &places, depth + 1).await?.then_some(child));
                }
            }
            (parents, depth) = (children, depth + 1);
        }
        self.is_closed = true;
        Ok(())
    }

    /// Fails if deleting the rows could lose something that is not saved.
    async fn check_tables(&self) -> Result<(), Refusal> {
        for (table, name) in &self.tables {
            let is_pinned: bool = self.merge.client.query_typed_one(IS_PINNED, &[(name, Type::TEXT)]).await?.get(0);
            if is_pinned || self.merge.constraints.cascading_out.contains(table) {
                let error = Error::invalid(format_args!(
                    "a unique value moves between rows, which takes deleting rows of {name} for a moment. That is not \
                     safe with row security, inheritance, or a cascade to a table that the sink does not write"
                ));
                return Err(Refusal { error, cause: Cause::Conflict });
            }
        }
        Ok(())
    }

    /// Takes the staged rows that delete or replace lifted ones out of the statement's other parts.
    async fn pair_with_staged(&self) -> Result<(), Refusal> {
        let mut statements = format!("analyze {LIFTED} (target, relation, place); ");
        for rows in self.tables.keys().filter_map(|table| self.merge.rows(Some(*table))) {
            statements += &format!(
                "update {LIFTED} as lifted set n = at.n from {} as at \
                 where (lifted.relation, lifted.place) = (at.relation, at.place); ",
                rows.replaced(&[])
            );
        }
        statements += &format!("update {STAGE} set state = {DONE} where n in (select n from {LIFTED})");
        Ok(self.merge.client.batch_execute(&statements).await?)
    }

    /// A cascade runs when its statement ends, so it must end before the rows are back.
    pub async fn take_out(&self, parts: &mut Parts) -> Result<(), Refusal> {
        for (table, name) in &self.tables {
            parts.delete(*table, &delete_at(name, &format!("(select * from {LIFTED} where target = {table})")));
        }
        if self.is_closed { parts.run(self.merge.client).await } else { Ok(()) }
    }

    /// The columns that the sink does not write keep their values.
    pub async fn put_back(&self, parts: &mut Parts) -> Result<(), Refusal> {
        for (table, name) in &self.tables {
            let columns = self.merge.client.query_typed(COLUMNS, &[(name, Type::TEXT)]).await?;
            let columns = Vec::from_iter(columns.iter().map(|row| row.get::<_, String>(0)));
            let layout = self.merge.rows(Some(*table)).map(|rows| rows.layout);
            let values =
                columns.iter().map(|column| match (quoted(column), layout.and_then(|at| at.position(column))) {
                    (name, None) => format!("(lifted.old).{name}"),
                    (name, _) => format!("case when lifted.n is null then (lifted.old).{name} else changed.{name} end"),
                });
            let changed =
                layout.map(|at| format!("left join lateral {} as changed on true", typed(at, "n = lifted.n")));
            parts.write(format!(
                "insert into {name} ({}) overriding system value select {} from (select n, content::{name} as old \
                 from {LIFTED} where target = {table} and (n is null or n >= {}) offset 0) as lifted {} where {}",
                list(quoted_all(&columns)),
                list(values),
                slot(*table, false) << PLACE_BITS,
                changed.unwrap_or_default(),
                parts.after_deletes(*table),
            ));
        }
        Ok(())
    }

    pub async fn forget(&self) -> Result<(), Refusal> {
        if !self.tables.is_empty() {
            self.merge.client.batch_execute(&format!("delete from {LIFTED}")).await?;
        }
        Ok(())
    }
}

/// The stored rows whose value goes to another row, if `key` would act on the children of that value.
fn moving(key: &ForeignKey, rows: &StagedRows<'_>) -> Option<String> {
    let (columns, acts) = (&key.parent.columns, key.on_delete != Action::Check || key.on_update != Action::Check);
    (acts && rows.has_upserts && rows.writes(columns) && !rows.is_key(columns)).then(|| {
        let wanted = rows.wanted(&quoted_all(columns), "true");
        compare(&rows.replaced(columns), &wanted, columns.len(), Keep::MatchedByAnother)
    })
}

/// The stored rows in which an upsert may change one of `columns`.
fn changing(rows: &StagedRows<'_>, columns: &[String]) -> String {
    let row = |alias: &str| list(columns.iter().map(|column| format!("{alias}.{}", quoted(column))));
    let differs = match rows.writes(columns) {
        true => format!(r#"row({})::text collate "C" <> row({})::text"#, row("stored"), row("changed")),
        false => "true".to_owned(),
    };
    format!(
        "(select stored.tableoid as relation, stored.ctid as place from {} as stored join {} as changed on {} \
         where {differs})",
        rows.layout.table.sql,
        rows.upserts(),
        rows.layout.meet(&[])
    )
}

/// The stored rows that refer by `key` to those that were saved at `depth`.
fn referring(key: &ForeignKey, parent: usize, depth: usize) -> String {
    let row =
        |alias: &str, columns: &[String]| list(columns.iter().map(|column| format!("{alias}.{}", quoted(column))));
    format!(
        "(select child.tableoid as relation, child.ctid as place from {LIFTED} as lifted \
         join {} as parent on parent.tableoid = lifted.relation and parent.ctid = lifted.place \
         join {} as child on ({}) = ({}) where lifted.target = {parent} and lifted.depth = {depth})",
        key.parent.sql,
        key.child.sql,
        row("child", &key.child.columns),
        row("parent", &key.parent.columns),
    )
}
