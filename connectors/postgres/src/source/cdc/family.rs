//! The tables that hold a followed table's rows, whether the log can give all of their changes, and whether publishing
//! them is harmless to those who write to them.

use tailrace_core::{Error, Result};
use tokio_postgres::{Client, Row};

use crate::catalog::{Form, Table, by_table};
use crate::fault::Explain;
use crate::name::list;

const CHECKING: &str = "see whether it can follow its tables";
/// Each of the tables `$1`, with its partitions and the tables that inherit from it, at any depth.
const MEMBERS: &str = "with recursive family (root, member) as (select root, root from unnest($1::oid[]) as root \
        union select root, inhrelid from pg_inherits join family on inhparent = member) \
    select root, c.oid, c.oid::regclass::text, relkind = 'r' and relpersistence = 'p', relreplident = 'f', \
        coalesce(identity, '{}'), coalesce(stored, '{}'), coalesce(virtual, '{}'), \
        array(select (select to_json(array_agg(attname))::text from pg_attribute where attrelid = c.oid \
                and attnum = any ((indkey::int2[])[0:indnkeyatts - 1])) \
            from pg_index where indrelid = c.oid and relreplident <> 'i' and indisunique and not indimmediate), \
        relfilenode, array(select attname::text from pg_attribute where attrelid = c.oid and atthasmissing), \
        exists (select from pg_inherits i, pg_type t where inhrelid = c.oid and t.oid = reltype and i.xmin = t.xmin), \
        relkind = 'p', relispartition, pg_has_role(relowner, 'usage'), has_table_privilege(c.oid, 'select') is not false, \
        row_security_active(c.oid), (select coalesce(sum(xmin::text::bigint), 0)::bigint from pg_inherits where inhrelid = c.oid) \
    from family join pg_class c on c.oid = member, lateral (select array_agg(attname::text) as identity, \
            array_agg(attname::text) filter (where attgenerated = 's') as stored, \
            array_agg(attname::text) filter (where attgenerated = 'v') as virtual \
        from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped and (relreplident = 'f' or \
            exists (select from pg_index where indrelid = c.oid and indisvalid and indimmediate \
                and attnum = any ((indkey::int2[])[0:indnkeyatts - 1]) \
                and (relreplident = 'd' and indisprimary or relreplident = 'i' and indisreplident)))) as columns \
    where relpersistence <> 't' order by root, c.oid";

/// A table that holds rows of the followed one: itself, a partition, or a table that inherits from it.
#[derive(Clone)]
pub(super) struct Member {
    pub oid: u32,
    pub name: String,
    /// The file of its rows, which is another after they were rewritten or truncated.
    pub file: u32,
    /// The columns that were added with a default, which its older rows have without storing it.
    pub defaulted: Vec<String>,
    /// It was created in the transaction that made it a member.
    pub was_born_a_member: bool,
    /// Tells when it became a member.
    pub joined_in: i64,
    pub is_full: bool,
    is_logged: bool,
    /// The columns that the log has of a deleted row.
    identity: Vec<String>,
    /// Those of them that are generated, by their kind.
    stored: Vec<String>,
    computed_on_read: Vec<String>,
    deferrable_keys: Vec<Vec<String>>,
}

/// A followed table's members, and what the role may do with it.
#[derive(Clone, Default)]
pub(super) struct Family {
    pub members: Vec<Member>,
    /// All tables below it, if it is partitioned.
    pub partitions: Vec<u32>,
    pub is_owned: bool,
    pub is_readable: bool,
    pub hides_rows: bool,
}

impl Member {
    fn of(row: &Row) -> Self {
        let deferrable = row.get::<_, Vec<&str>>(8).into_iter().filter_map(|key| serde_json::from_str(key).ok());
        Self {
            oid: row.get(1),
            name: row.get(2),
            is_logged: row.get(3),
            is_full: row.get(4),
            identity: row.get(5),
            stored: row.get(6),
            computed_on_read: row.get(7),
            deferrable_keys: deferrable.collect(),
            file: row.get(9),
            defaulted: row.get(10),
            was_born_a_member: row.get(11),
            joined_in: row.get(17),
        }
    }

    fn has_deferrable(&self, key: &[&str]) -> bool {
        self.deferrable_keys.iter().any(|own| own.iter().all(|column| key.contains(&column.as_str())))
    }

    /// Why the log would not give all of its changes.
    fn gap(&self, key: &[&str]) -> Option<String> {
        let name = &self.name;
        let full = format!("run `alter table {name} replica identity full`");
        if !self.is_logged {
            return Some(format!("`{name}` is an unlogged or foreign table, so the log does not have its changes"));
        }
        if self.has_deferrable(key) {
            return Some(format!(
                "the key of `{name}` is deferrable, so two rows can share it for a moment, and a copy would lose one of \
                 them: make it `not deferrable`, or run `alter table {name} replica identity using index INDEX` with \
                 another unique index"
            ));
        }
        if let Some(column) = self.stored.first().filter(|_| !self.is_full) {
            return Some(format!("the log names a deleted row of `{name}` by `{column}`, which is generated: {full}"));
        }
        let lacking = key.iter().find(|column| !self.identity.iter().any(|logged| logged == *column))?;
        Some(format!("the log would not have the key `{lacking}` of a row that is deleted from `{name}`: {full}"))
    }
}

impl Family {
    /// One for each table.
    pub async fn find_all(client: &Client, tables: &[Table]) -> Result<Vec<Self>> {
        let oids = Vec::from_iter(tables.iter().map(|table| table.oid));
        let mut rows = by_table(client.query(MEMBERS, &[&oids]).await.trying(CHECKING)?);
        let families = tables.iter().map(|table| {
            let rows = rows.remove(&table.oid).unwrap_or_default();
            let is_own = |row: &&Row| row.get::<_, u32>(1) == table.oid;
            let own = |column: usize| rows.iter().find(is_own).is_some_and(|row| row.get(column));
            let partitions = rows.iter().filter(|row| row.get(13) && !is_own(row)).map(|row| row.get(1)).collect();
            let members = rows.iter().filter(|row| !row.get::<_, bool>(12)).map(Member::of).collect();
            Self { members, partitions, is_owned: own(14), is_readable: own(15), hides_rows: own(16) }
        });
        Ok(families.collect())
    }

    /// The tables under whose ids the log gives its changes, each with its name. It gives those of partitions as the
    /// table's.
    pub fn published<'a>(&'a self, table: &'a Table) -> Vec<(u32, &'a str)> {
        let children = self.members.iter().filter(|member| table.form == Form::Plain && member.oid != table.oid);
        [(table.oid, table.sql.as_str())]
            .into_iter()
            .chain(children.map(|child| (child.oid, child.name.as_str())))
            .collect()
    }

    pub fn is_full(&self) -> bool {
        self.members.iter().all(|member| member.is_full)
    }

    /// A member whose updates fail in a publication that leaves out generated columns, from PostgreSQL 18 on.
    pub fn needs_generated(&self) -> Option<&Member> {
        self.members.iter().find(|member| !member.stored.is_empty())
    }

    /// Why any publication of it makes the application's own updates and deletes fail.
    pub fn harm(&self, table: &Table) -> Option<String> {
        self.members.iter().filter(|member| member.is_logged).find_map(|member| {
            let (name, harm) = (&member.name, "so its updates and deletes fail while it is published");
            match member.computed_on_read.first() {
                Some(column) => Some(format!(
                    "the replica identity of `{name}` has the virtual column `{column}`, {harm}: give it a primary key \
                     and run `alter table {name} replica identity default`, or make the column `stored`"
                )),
                None if member.identity.is_empty() && !member.has_deferrable(&key_of(table)) => Some(format!(
                    "`{name}` has no replica identity, {harm}: give it a primary key, or run `alter table {name} \
                     replica identity full`"
                )),
                None => None,
            }
        })
    }

    /// Why the log would not give all of its changes.
    pub fn gap(&self, table: &Table) -> Option<String> {
        if table.form == Form::Other {
            return Some(format!("`{}` is not a table, so it has no changes: poll it", table.name));
        }
        self.members.iter().find_map(|member| member.gap(&key_of(table)))
    }

    /// Why a copy would lack rows that the log has. Row security hides none from the log.
    pub fn hidden_rows(&self, table: &Table) -> Option<String> {
        self.hides_rows.then(|| {
            format!(
                "row security may hide rows of `{}` from the snapshot, while the log has the changes of all: run `alter \
                 role ROLE bypassrls` for this role, or set `snapshot: false`",
                table.name
            )
        })
    }

    /// The key of its updating stream, which was `before` so far. With none, its rows are told apart by all columns.
    pub fn stream_key<'a>(&self, table: &'a Table, before: Option<&[String]>) -> Vec<&'a str> {
        let is_generated = table.key.iter().any(|column| table.columns[*column].is_generated);
        let is_keyless = before.map_or(table.has_children, <[String]>::is_empty) && self.is_full();
        if is_generated || is_keyless { Vec::new() } else { key_of(table) }
    }

    /// Fails unless the log names a changed row by these columns, or with none, gives the whole row.
    pub fn check_key(&self, table: &Table, names: &[String]) -> Result<()> {
        let own = list(key_of(table));
        if names.is_empty() {
            let Some(name) = self.members.iter().find(|member| !member.is_full).map(|member| &member.name) else {
                return Ok(());
            };
            let by_key = format!(", or set `key: [{own}]`");
            return Err(Error::fatal(format_args!(
                "with no key, a delete needs its whole row, which the log does not have: run `alter table {name} replica \
                 identity full`{}",
                if own.is_empty() { "" } else { &by_key }
            )));
        }
        let key = names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>()?;
        if key.len() == table.key.len() && key.iter().all(|column| table.key.contains(column)) {
            return Ok(());
        }
        let (name, names) = (&table.name, list(names));
        Err(Error::fatal(format_args!("the log does not name the rows of `{name}` by ({names}): set `key: [{own}]`")))
    }
}

fn key_of(table: &Table) -> Vec<&str> {
    table.key.iter().map(|column| table.columns[*column].name.as_str()).collect()
}

/// Fails unless the server's log has rows. Says whether the server has `publish_generated_columns`.
pub(super) async fn check_server(client: &Client) -> Result<bool> {
    let query = "select current_setting('wal_level'), current_setting('server_version_num')::int >= 180000";
    let row = client.query_one(query, &[]).await.trying(CHECKING)?;
    if row.get::<_, &str>(0) != "logical" {
        return Err(Error::fatal("`cdc` needs `wal_level = logical`: set that on the server, and restart it"));
    }
    Ok(row.get(1))
}
