//! The statements that write to a table. Rows come from a query, which is usually over one array for each column.

use super::layout::TargetLayout;
use crate::name::list;

impl TargetLayout {
    pub fn names(&self, columns: &[usize]) -> String {
        list(columns.iter().map(|column| self.columns[*column].0.sql()))
    }

    /// The parameters that are one array for each of these columns.
    pub fn parameters(&self, columns: &[usize]) -> String {
        let wires = (1..).zip(columns.iter().map(|column| &self.columns[*column].1));
        list(wires.map(|(at, wire)| format!("${at}::pg_catalog.{}[]", wire.name())))
    }

    /// A query of the rows that come in those parameters.
    pub fn given(&self, columns: &[usize]) -> String {
        let numbered = || (1..).zip(columns.iter().map(|column| &self.columns[*column].0));
        format!(
            "select {} from unnest({}) as given({})",
            list(numbered().map(|(at, column)| format!("c{at}::{}", column.type_sql()))),
            self.parameters(columns),
            list(numbered().map(|(at, _)| format!("c{at}"))),
        )
    }

    pub fn copy(&self) -> String {
        format!("copy {} ({}) from stdin (format binary)", self.table.sql, self.names(&self.all()))
    }

    /// Inserts the whole rows of `query`, and fails for a key that is there.
    pub fn insert_new(&self, query: &str) -> String {
        format!("insert into {} ({}) overriding system value {query}", self.table.sql, self.names(&self.all()))
    }

    /// Inserts the whole rows of `query`. Where a key is there already, only the columns `replaced` change.
    pub fn upsert(&self, query: &str, replaced: &[usize]) -> String {
        let insert = self.insert_new(query);
        match self.assignments(replaced, "excluded") {
            _ if self.key.is_empty() => insert,
            changes if changes.is_empty() => format!("{insert} on conflict ({}) do nothing", self.names(&self.key)),
            changes => format!("{insert} on conflict ({}) do update set {changes}", self.names(&self.key)),
        }
    }

    /// The same, for rows that come as parameters.
    pub fn insert(&self, replaced: &[usize]) -> String {
        self.upsert(&self.given(&self.all()), replaced)
    }

    /// Sets these columns, which include the key, in the rows that are there, and counts those rows.
    pub fn update(&self, columns: &[usize]) -> String {
        let (table, given) =
            (&self.table.sql, format!("({}) as changed ({})", self.given(columns), self.names(columns)));
        let meet = self.meet(&[]);
        match self.assignments(columns, "changed") {
            changes if changes.is_empty() => format!("select from {table} as stored, {given} where {meet}"),
            changes => format!("update {table} as stored set {changes} from {given} where {meet}"),
        }
    }

    /// The condition that a `stored` row has the key of a `changed` one, in which the columns `nulls` are null. Unlike
    /// `is not distinct from`, it can use an index.
    pub fn meet(&self, nulls: &[usize]) -> String {
        let terms = self.key.iter().map(|column| match (self.columns[*column].0.sql(), nulls.contains(column)) {
            (name, true) => format!(" and stored.{name} is null"),
            (name, false) => format!(" and stored.{name} = changed.{name}"),
        });
        format!("true{}", String::from_iter(terms))
    }

    /// Inserts or replaces rows that `on conflict` cannot find, since their key is empty or has these `nulls`.
    pub fn upsert_by_nulls(&self, nulls: &[usize]) -> String {
        let (table, all, meet) = (&self.table.sql, self.all(), self.meet(nulls));
        let update = match self.assignments(&all, "changed") {
            changes if changes.is_empty() => String::new(),
            changes => format!(", updated as (update {table} as stored set {changes} from changed where {meet})"),
        };
        let new = format!("select * from changed where not exists (select from {table} as stored where {meet})");
        format!("with changed ({}) as ({}){update} {}", self.names(&all), self.given(&all), self.insert_new(&new))
    }

    /// Deletes the keys that `query` gives, in which the columns `nulls` are null. An empty key is that of every row.
    pub fn delete(&self, query: &str, nulls: &[usize]) -> String {
        let (table, key) = (&self.table.sql, &self.key);
        if key.is_empty() {
            return format!("delete from {table}");
        }
        let loose = key.iter().filter(|column| self.is_loose_key(**column) && !nulls.contains(column));
        let spelt = loose.map(|at| format!(" and stored.{0}::text = changed.{0}::text", self.columns[*at].0.sql()));
        let (names, meet) = (self.names(key), self.meet(nulls) + &String::from_iter(spelt));
        format!("delete from {table} as stored using ({query}) as changed ({names}) where {meet}")
    }

    fn assignments(&self, columns: &[usize], from: &str) -> String {
        let others = columns.iter().filter(|column| !self.key.contains(column) || self.is_loose_key(**column));
        list(others.map(|column| format!("{0} = {from}.{0}", self.columns[*column].0.sql())))
    }
}
