//! Queries over the staged rows of one table, and over the stored rows that they replace.
//!
//! A *value list* is a query with the columns `n`, a staged row's number; `relation` and `place`, where a stored row
//! is; and `v0`, `v1` and so on.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use tailrace_core::Takes;
use tokio_postgres::types::Type;

use super::{OWN_COLUMNS, PENDING, PLACE_BITS, STAGE, Stage, StagedTable, slot};
use crate::name::{list, quoted};
use crate::sink::layout::TargetLayout;

/// The types whose equality is cheap, and holds wherever two values have the same text.
const PLAIN_TYPES: [Type; 9] = [
    Type::INT2,
    Type::INT4,
    Type::INT8,
    Type::TEXT,
    Type::VARCHAR,
    Type::UUID,
    Type::DATE,
    Type::TIMESTAMP,
    Type::TIMESTAMPTZ,
];

/// The pending rows that have some numbers.
pub(super) struct Selection {
    pub numbers: RangeInclusive<i64>,
    /// No other slot has one of them.
    pub slots: BTreeSet<i64>,
}

/// Those of them that are for one table.
pub(super) struct StagedRows<'a> {
    pub layout: &'a TargetLayout,
    nulls: &'a BTreeSet<usize>,
    numbers: &'a RangeInclusive<i64>,
    pub has_deletes: bool,
    pub has_upserts: bool,
}

impl Selection {
    pub fn of<'a>(&'a self, stage: &'a Stage, table: Option<usize>) -> Option<StagedRows<'a>> {
        let (table, StagedTable { layout, nulls }) = stage.tables.get_key_value(&table?)?;
        let [has_deletes, has_upserts] = [true, false].map(|is_delete| self.slots.contains(&slot(*table, is_delete)));
        let rows = StagedRows { layout, nulls, numbers: &self.numbers, has_deletes, has_upserts };
        (has_deletes || has_upserts).then_some(rows)
    }

    pub fn tables<'a>(&'a self, stage: &'a Stage) -> Vec<StagedRows<'a>> {
        stage.tables.keys().filter_map(|table| self.of(stage, Some(*table))).collect()
    }

    /// The condition on the temporary table.
    pub fn condition(&self) -> String {
        format!("n between {} and {} and state = {PENDING}", self.numbers.start(), self.numbers.end())
    }
}

/// The staged rows that meet `condition`, in their table's names and types, each with its number as `"$n"`.
pub(super) fn typed(layout: &TargetLayout, condition: &str) -> String {
    let values = layout.columns.iter().enumerate().map(|(at, (column, _))| {
        let text = if at < OWN_COLUMNS { format!("c{at}") } else { format!("rest[{}]", at - OWN_COLUMNS + 1) };
        format!("{text}::{} as {}", column.type_sql(), column.sql())
    });
    // The offset keeps the casts from the rows of other tables.
    format!(r#"(select n as "$n", {} from {STAGE} where {condition} offset 0)"#, list(values))
}

impl StagedRows<'_> {
    fn within(&self, first_is_delete: bool, last_is_delete: bool) -> String {
        let table = self.layout.plan.index;
        let first = (slot(table, first_is_delete) << PLACE_BITS).max(*self.numbers.start());
        let last = (((slot(table, last_is_delete) + 1) << PLACE_BITS) - 1).min(*self.numbers.end());
        typed(self.layout, &format!("n between {first} and {last} and state = {PENDING}"))
    }

    pub fn deletes(&self) -> String {
        self.within(true, true)
    }

    pub fn upserts(&self) -> String {
        self.within(false, false)
    }

    pub fn all(&self) -> String {
        self.within(true, false)
    }

    pub fn writes(&self, columns: &[String]) -> bool {
        columns.iter().all(|column| self.layout.position(column).is_some())
    }

    /// Whether these columns are its key, whose value no upsert changes and no other row takes over.
    pub fn is_key(&self, columns: &[String]) -> bool {
        let layout = self.layout;
        let is_among = |key: &usize| columns.contains(&layout.columns[*key].0.name) && !layout.is_loose_key(*key);
        columns.len() == layout.key.len() && layout.key.iter().all(is_among)
    }

    /// A value list of the upserts for which `condition` holds, with these expressions, unless one is null.
    pub fn wanted(&self, terms: &[String], condition: &str) -> String {
        format!(
            r#"(select "$n" as n, null::oid as relation, null::tid as place{} from {} as changed where {condition}{})"#,
            values(terms),
            self.upserts(),
            String::from_iter(terms.iter().map(|term| format!(" and ({term}) is not null"))),
        )
    }

    /// A value list of the stored rows that are deleted or replaced, with these columns.
    pub fn replaced(&self, columns: &[String]) -> String {
        let (layout, table) = (self.layout, &self.layout.table.sql);
        let stored = values(&Vec::from_iter(columns.iter().map(|column| format!("stored.{}", quoted(column)))));
        let stored = format!("stored.tableoid as relation, stored.ctid as place{stored}");
        if layout.plan.takes == Takes::ChangesByRow {
            return self.replaced_by_row(&stored, columns.len());
        }
        let meet = if layout.key.is_empty() { "false".to_owned() } else { layout.meet(&[]) };
        format!(r#"(select "$n" as n, {stored} from {table} as stored join {} as changed on {meet})"#, self.all())
    }

    /// Pairs the first delete of a row with its first copy, the second with its second, and so on, in one pass over the
    /// table. Rows are compared as text, since a type such as `json` has no equality and that of `box` is by area.
    fn replaced_by_row(&self, stored: &str, count: usize) -> String {
        let (layout, deletes) = (self.layout, self.deletes());
        let both = |(at, kind): &(usize, String)| {
            let name = layout.columns[*at].0.sql();
            (format!("stored.{name}"), format!("changed.{name}::{kind}"))
        };
        let (own, given): (Vec<_>, Vec<_>) = layout.compared.iter().map(both).unzip();
        let [own, given] = [own, given].map(|row| format!(r#"row({})::text collate "C""#, list(row)));
        // This spares most rows their text, and can use an index.
        let plain = layout.compared.iter().filter(|(at, _)| {
            let column = &layout.columns[*at].0;
            !column.is_array && PLAIN_TYPES.contains(&column.item) && !self.nulls.contains(at)
        });
        let filter = match plain.map(both).unzip::<_, _, Vec<_>, Vec<_>>() {
            (own, _) if own.is_empty() => "true".to_owned(),
            (own, given) => format!("({}) in (select {} from {deletes} as changed)", list(own), list(given)),
        };
        format!(
            r#"(select n, relation, place{} from (select * from
                (select *, row_number() over (partition by content order by relation, place) as copy from
                    (select {stored}, {own} as content from {} as stored where {filter}) as stored) as stored
                full join (select *, row_number() over (partition by content order by n) as copy from
                    (select "$n" as n, {given} as content from {deletes} as changed) as changed) as changed
                using (content, copy) offset 0) as pairs where n is not null and place is not null)"#,
            value_names(count),
            layout.table.sql,
        )
    }
}

pub(super) fn quoted_all(columns: &[String]) -> Vec<String> {
    columns.iter().map(|column| quoted(column)).collect()
}

/// The end of a value list's `select`.
pub(super) fn values(terms: &[String]) -> String {
    terms.iter().enumerate().map(|(at, term)| format!(", ({term}) as v{at}")).collect()
}

fn value_names(count: usize) -> String {
    (0..count).map(|at| format!(", v{at}")).collect()
}

/// The condition that these expressions equal the values of the list `alias`.
pub(super) fn equal(terms: impl IntoIterator<Item = String>, alias: &str) -> String {
    Vec::from_iter(terms.into_iter().enumerate().map(|(at, term)| format!("{term} = {alias}.v{at}"))).join(" and ")
}

/// Which rows of a value list are kept, by their match in another.
#[derive(Clone, Copy)]
pub(super) enum Keep {
    Unmatched,
    Matched,
    MatchedByAnother,
}

/// Compares two value lists by `count` values, or with none by their stored rows. The server has no statistics of
/// either, and a full join is the one kind that it never runs as a nested loop.
pub(super) fn compare(left: &str, right: &str, count: usize, keep: Keep) -> String {
    let on = match count {
        0 => "l.relation = r.relation and l.place = r.place".to_owned(),
        _ => equal((0..count).map(|at| format!("l.v{at}")), "r"),
    };
    let keep = match keep {
        Keep::Unmatched => "other is null",
        Keep::Matched => "other is not null",
        Keep::MatchedByAnother => "other <> n",
    };
    format!(
        "(select n, relation, place{} from (select l.*, r.n as other from {left} as l full join {right} as r on {on} \
         offset 0) as pairs where n is not null and {keep})",
        value_names(count)
    )
}
