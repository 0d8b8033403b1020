//! Whether the log can give all changes of a table, and whether publishing it is harmless to those who write to it.

use tailrace_core::{Error, Result};
use tokio_postgres::{Client, Row};

use crate::catalog::{FAMILY, Form, Table};
use crate::fault::Explain;

const CHECKING: &str = "see whether it can follow the table";
/// From this version on, a server refuses updates whose replica identity has a generated column that is not published.
const PUBLISHES_GENERATED: i32 = 180_000;

/// A table that holds rows of the followed one: itself, a partition, or a table that inherits from it.
pub(super) struct Member {
    pub oid: u32,
    pub name: String,
    is_logged: bool,
    pub is_full: bool,
    /// The columns that the log has of a deleted row.
    identity: Vec<String>,
    /// Those of them that are generated, by their kind.
    stored: Vec<String>,
    computed_on_read: Vec<String>,
    has_deferrable_key: bool,
}

/// A followed table with its members, as they are now.
pub(super) struct Family<'a> {
    pub table: &'a Table,
    pub members: Vec<Member>,
    pub is_dropped: bool,
    /// The server has `publish_generated_columns`.
    pub publishes_generated: bool,
}

impl Member {
    fn of(row: &Row) -> Self {
        Self {
            oid: row.get(0),
            name: row.get(1),
            is_logged: row.get(2),
            is_full: row.get(3),
            identity: row.get(4),
            stored: row.get(5),
            computed_on_read: row.get(6),
            has_deferrable_key: row.get(7),
        }
    }

    /// Why the log would not give all of its changes.
    fn gap(&self, key: &[&str]) -> Option<String> {
        let name = &self.name;
        let full = format!("run `alter table {name} replica identity full`");
        if !self.is_logged {
            return Some(format!("`{name}` is an unlogged or foreign table, so the log does not have its changes"));
        }
        if self.has_deferrable_key {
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

impl<'a> Family<'a> {
    pub async fn find(client: &Client, table: &'a Table) -> Result<Self> {
        let query = format!(
            "select c.oid, c.oid::regclass::text, relkind = 'r' and relpersistence = 'p', relreplident = 'f', \
                 coalesce(identity, '{{}}'), coalesce(stored, '{{}}'), coalesce(virtual, '{{}}'), \
                 relreplident <> 'i' and exists (select from pg_index where indrelid = c.oid and not indimmediate and \
                     indisunique and \
                     array(select attname::text from pg_attribute where attrelid = c.oid \
                         and attnum = any ((indkey::int2[])[0:indnkeyatts - 1])) operator(pg_catalog.<@) $2::text[]) \
             from pg_class c, lateral (select array_agg(attname::text) as identity, \
                     array_agg(attname::text) filter (where attgenerated = 's') as stored, \
                     array_agg(attname::text) filter (where attgenerated = 'v') as virtual \
                 from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped and (relreplident = 'f' or \
                     exists (select from pg_index where indrelid = c.oid and indisvalid and indimmediate \
                         and attnum = any ((indkey::int2[])[0:indnkeyatts - 1]) \
                         and (relreplident = 'd' and indisprimary or relreplident = 'i' and indisreplident)))) as columns \
             where c.oid in ({FAMILY}) and relkind <> 'p' and relpersistence <> 't' order by c.oid"
        );
        let members = client.query(&query, &[&table.oid, &key_of(table)]).await.trying(CHECKING)?;
        let query =
            "select current_setting('server_version_num')::int, not exists (select from pg_class where oid = $1)";
        let found = client.query_one(query, &[&table.oid]).await.trying(CHECKING)?;
        let (publishes_generated, is_dropped) = (found.get::<_, i32>(0) >= PUBLISHES_GENERATED, found.get(1));
        Ok(Self { table, members: members.iter().map(Member::of).collect(), is_dropped, publishes_generated })
    }

    /// The tables that inherit from it, each of which the log gives under its own id. Partitions are not among them,
    /// since the log gives their changes as the table's.
    pub fn children(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| self.table.form == Form::Plain && member.oid != self.table.oid)
    }

    /// A member whose updates fail in a publication that leaves out generated columns.
    pub fn needs_generated(&self) -> Option<&Member> {
        self.members.iter().find(|member| self.publishes_generated && !member.stored.is_empty())
    }

    /// Why any publication of it makes the application's own updates and deletes fail.
    pub fn harm(&self) -> Option<String> {
        self.members.iter().filter(|member| member.is_logged).find_map(|member| {
            let (name, harm) = (&member.name, "so its updates and deletes fail while it is published");
            match member.computed_on_read.first() {
                Some(column) => Some(format!(
                    "the replica identity of `{name}` has the virtual column `{column}`, {harm}: give it a primary key \
                     and run `alter table {name} replica identity default`, or make the column `stored`"
                )),
                None if member.identity.is_empty() && !member.has_deferrable_key => Some(format!(
                    "`{name}` has no replica identity, {harm}: give it a primary key, or run `alter table {name} \
                     replica identity full`"
                )),
                None => None,
            }
        })
    }

    /// Fails unless every change can be followed, and with no harm to those who write to the table.
    pub async fn check(&self, client: &Client) -> Result<()> {
        if self.table.form == Form::Other {
            let name = &self.table.name;
            return Err(Error::fatal(format_args!("`{name}` is not a table, so it has no changes: poll it")));
        }
        let level: String = client.query_one("select current_setting('wal_level')", &[]).await.trying(CHECKING)?.get(0);
        if level != "logical" {
            return Err(Error::fatal("`cdc` needs `wal_level = logical`: set that on the server, and restart it"));
        }
        let key = key_of(self.table);
        let flaw = self.harm().or_else(|| self.members.iter().find_map(|member| member.gap(&key)));
        flaw.map_or(Ok(()), |flaw| Err(Error::fatal(flaw)))
    }
}

fn key_of(table: &Table) -> Vec<&str> {
    table.key.iter().map(|column| table.columns[*column].name.as_str()).collect()
}

/// Fails if row security would hide rows from a snapshot. It hides none from the log.
pub(super) async fn check_sees_all_rows(client: &Client, table: &Table) -> Result<()> {
    match client.query_one("select row_security_active($1::oid)", &[&table.oid]).await.trying(CHECKING)?.get(0) {
        false => Ok(()),
        true => Err(Error::fatal(format_args!(
            "row security may hide rows of `{}` from the snapshot, while the log has the changes of all: run `alter \
             role ROLE bypassrls` for this role, or set `snapshot: false`",
            table.name
        ))),
    }
}
