//! The constraints for which the order of rows matters: foreign keys, and unique values other than the key.

use std::collections::{HashMap, HashSet};

use tailrace_core::schema::loose_name;
use tailrace_core::{Error, Result, Takes};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Row};

use super::layout::TargetLayout;
use super::plan::{Plan, TablePlan};
use super::schema::survey::FoundTable;
use crate::fault::Explain;

const DOING: &str = "look at the constraints of its tables";
/// A number for each table, which changes when it gains or loses such a constraint.
const FINGERPRINTS: &str = "select ((select coalesce(sum(oid::int8), 0) from pg_trigger \
    where tgrelid = member and tgconstraint <> 0) + (select coalesce(sum(indexrelid::int8), 0) from pg_index \
    where indrelid = member and (indisunique or indisexclusion)))::int8 \
    from unnest($1) with ordinality as given (member, place) order by place";
const FOREIGN_KEYS: &str = "select conname::text, conparentid <> 0, confdeltype::text, confupdtype::text, \
    conrelid, coalesce(pg_partition_root(conrelid)::oid, conrelid), conrelid::regclass::text, \
    array(select attname::text from unnest(conkey) with ordinality as part (number, place) \
        join pg_attribute on attrelid = conrelid and attnum = number order by place), \
    confrelid, coalesce(pg_partition_root(confrelid)::oid, confrelid), confrelid::regclass::text, \
    array(select attname::text from unnest(confkey) with ordinality as part (number, place) \
        join pg_attribute on attrelid = confrelid and attnum = number order by place) \
    from pg_constraint where contype = 'f' \
    and (conrelid = any($1) or confrelid = any($1) or pg_partition_root(confrelid)::oid = any($1)) order by oid";
const UNIQUE_INDEXES: &str = "select indrelid, indisexclusion, \
    array(select attname::text from pg_attribute where attrelid = indrelid \
        and attnum = any((indkey::int2[])[0:indnkeyatts - 1])), \
    array(select attname::text from pg_depend join pg_attribute on attrelid = refobjid and attnum = refobjsubid \
        where classid = 'pg_class'::regclass and objid = indexrelid and refobjid = indrelid), \
    array(select pg_get_indexdef(indexrelid, place, false) from generate_series(1, indnkeyatts) as place), \
    coalesce(pg_get_expr(indpred, indrelid), 'true') \
    from pg_index where indrelid = any($1) and (indisunique or indisexclusion) order by indexrelid";

pub(super) struct Constraints {
    /// Those with an end in one of the sink's tables.
    pub foreign_keys: Vec<ForeignKey>,
    /// For each of the sink's tables.
    pub unique: Vec<Vec<UniqueIndex>>,
    /// The tables whose deletes change the rows of a table that the sink does not write.
    pub cascading_out: HashSet<usize>,
    /// The tables at an end of a foreign key whose other end is the sink's too.
    linked: HashSet<usize>,
    fingerprints: Vec<i64>,
}

pub(super) struct ForeignKey {
    pub name: String,
    pub child: End,
    pub parent: End,
    pub on_delete: Action,
    pub on_update: Action,
}

pub(super) struct End {
    /// Among the sink's tables, if it is one.
    pub table: Option<usize>,
    /// The table's name, for a statement.
    pub sql: String,
    pub columns: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// `no action`: it is enough that some row has the value when the statement ends.
    Check,
    Restrict,
    /// It deletes or changes the children: `cascade`, `set null` or `set default`.
    Cascade,
}

/// A unique index or an exclusion constraint.
pub(super) struct UniqueIndex {
    /// Those that it reads.
    pub columns: Vec<String>,
    /// The expressions in which no two rows may be equal. An exclusion constraint has none.
    pub terms: Vec<String>,
    /// The condition of the rows that it holds.
    pub predicate: String,
}

impl Constraints {
    pub async fn find(client: &Client, plan: &Plan, found: &[FoundTable]) -> Result<Self> {
        let oids = Vec::from_iter(found.iter().map(|table| table.oid));
        let indexes: HashMap<_, _> = oids.iter().copied().zip(0..).collect();
        let mut constraints = Self {
            foreign_keys: Vec::new(),
            unique: found.iter().map(|_| Vec::new()).collect(),
            cascading_out: HashSet::new(),
            linked: HashSet::new(),
            // It comes first, so that a constraint which is added meanwhile is noticed.
            fingerprints: query(client, FINGERPRINTS, &oids).await?.iter().map(|row| row.get(0)).collect(),
        };
        for row in query(client, FOREIGN_KEYS, &oids).await? {
            constraints.add_foreign_key(&row, &indexes, found);
        }
        for row in query(client, UNIQUE_INDEXES, &oids).await? {
            let table = &plan.tables[indexes[&row.get::<_, u32>(0)]];
            let (is_exclusion, mut columns): (bool, Vec<String>) = (row.get(1), row.get(2));
            let has = |key: &usize| {
                let name = loose_name(table.written.field(*key).name());
                columns.iter().any(|column| loose_name(column) == name)
            };
            // Rows with different keys cannot meet in an index that has the whole key.
            if is_exclusion || table.key.is_empty() || !table.key.iter().all(has) {
                columns.extend(row.get::<_, Vec<String>>(3));
                let terms = if is_exclusion { Vec::new() } else { row.get(4) };
                constraints.unique[table.index].push(UniqueIndex { columns, terms, predicate: row.get(5) });
            }
        }
        Ok(constraints)
    }

    fn add_foreign_key(&mut self, row: &Row, indexes: &HashMap<u32, usize>, found: &[FoundTable]) {
        let table = |at: usize| indexes.get(&row.get::<_, u32>(at)).copied();
        let end = |at: usize| {
            let sql = table(at).map_or_else(|| row.get(at + 2), |table| found[table].sql.clone());
            End { table: table(at), sql, columns: row.get(at + 3) }
        };
        let action = |at: usize| match row.get(at) {
            "a" => Action::Check,
            "r" => Action::Restrict,
            _ => Action::Cascade,
        };
        let key =
            ForeignKey { name: row.get(0), on_delete: action(2), on_update: action(3), child: end(4), parent: end(8) };
        // A partition's copy of a key is covered by the key of the partitioned table.
        if row.get(1) && table(5).is_some() && table(9).is_some() {
            return;
        }
        match (key.child.table, key.parent.table) {
            (Some(child), Some(parent)) => self.linked.extend([child, parent]),
            _ if key.on_delete == Action::Cascade => self.cascading_out.extend(key.parent.table.or(table(9))),
            _ => {}
        }
        if !row.get::<_, bool>(1) || key.child.table.is_some() && key.parent.table.is_some() {
            self.foreign_keys.push(key);
        }
    }

    /// Whether a table's rows wait for the end of the epoch, because of a foreign key among the sink's tables. A lone
    /// append-only stream has an order of its own, which is kept.
    pub fn is_linked(&self, table: &TablePlan) -> bool {
        self.linked.contains(&table.index) && (table.is_updating() || table.is_of_database)
    }

    /// Whether a unique value can move from one of a table's rows to another.
    pub fn has_unique_values(&self, table: &TablePlan) -> bool {
        table.takes != Takes::Appends && !self.unique[table.index].is_empty()
    }

    /// Fails if a table's constraints have changed since they were found.
    pub async fn check(&self, client: &Client, layout: &TargetLayout) -> Result<()> {
        let rows = query(client, FINGERPRINTS, &[layout.table.oid]).await?;
        match rows.first().map(|row| row.get(0)) == Some(self.fingerprints[layout.plan.index]) {
            true => Ok(()),
            false => Err(Error::unavailable(format_args!("the constraints of `{}` have changed", layout.table.name))),
        }
    }
}

async fn query(client: &Client, query: &str, oids: &[u32]) -> Result<Vec<Row>> {
    client.query_typed(query, &[(&oids, Type::OID_ARRAY)]).await.trying(DOING)
}
