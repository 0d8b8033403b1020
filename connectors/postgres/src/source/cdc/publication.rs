//! The publication, which says whose changes the log gives.

use std::collections::BTreeMap;

use tailrace_core::Result;
use tokio_postgres::Client;

use super::survey::Found;
use crate::catalog::Form;
use crate::fault::Explain;
use crate::name::{list, quoted};

const LOOKING: &str = "look at its publication";
const PUBLISHING: &str = "publish its tables (their owner can, for the option `publication`)";
const GENERATED: &str = "publish_generated_columns = stored";
/// The comment on a publication that a source has made, and so may alter and drop.
const OWN: &str = "Made by tailrace, which alters it as tables come and go";
/// What older servers lack is read through JSON, where it is null.
const FIND: &str = "select pubinsert and pubupdate and pubdelete and pubtruncate, \
    coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false), coalesce(obj_description(oid, 'pg_publication') = $2, false) \
    from pg_publication p where pubname = $1";
const TABLES: &str = "select c.oid, c.oid::regclass::text, to_jsonb(t) ->> 'rowfilter' is not null, to_jsonb(t) ->> 'attnames' \
    from pg_publication_tables t join pg_namespace n on nspname = schemaname \
    join pg_class c on relnamespace = n.oid and relname = tablename where pubname = $1";
/// Each table takes a lock until its statement is committed.
const TABLES_AT_ONCE: usize = 100;

pub(super) struct Publication {
    name: String,
    /// The source may alter it.
    pub is_own: bool,
    has_all_kinds: bool,
    /// It leaves out generated columns, on a server that could publish them.
    lacks_generated: bool,
    tables: BTreeMap<u32, Published>,
}

struct Published {
    name: String,
    has_row_filter: bool,
    columns: Option<Vec<String>>,
}

impl Publication {
    /// One that is `is_default` has the name that the source gave it.
    pub async fn find(client: &Client, name: &str, is_default: bool, has_generated: bool) -> Result<Option<Self>> {
        let Some(found) = client.query_opt(FIND, &[&name, &OWN]).await.trying(LOOKING)? else { return Ok(None) };
        let tables = client.query(TABLES, &[&name]).await.trying(LOOKING)?.into_iter().map(|row| {
            let columns = row.get::<_, Option<&str>>(3).and_then(|names| serde_json::from_str(names).ok());
            (row.get(0), Published { name: row.get(1), has_row_filter: row.get(2), columns })
        });
        let (is_own, lacks_generated) = (is_default || found.get(2), has_generated && !found.get::<_, bool>(1));
        Ok(Some(Self {
            name: name.to_owned(),
            is_own,
            has_all_kinds: found.get(0),
            lacks_generated,
            tables: tables.collect(),
        }))
    }

    /// Makes one with no tables.
    pub async fn create(client: &Client, name: &str, has_generated: bool) -> Result<Self> {
        let statement = format!("create publication {0}; comment on publication {0} is '{OWN}'", quoted(name));
        client.batch_execute(&statement).await.trying(PUBLISHING)?;
        let (name, tables) = (name.to_owned(), BTreeMap::new());
        let mut made = Self { name, is_own: true, has_all_kinds: false, lacks_generated: has_generated, tables };
        made.publish_all_kinds(client).await?;
        Ok(made)
    }

    pub async fn publish_all_kinds(&mut self, client: &Client) -> Result<()> {
        self.alter(client, "set (publish = 'insert, update, delete, truncate', publish_via_partition_root)").await?;
        self.has_all_kinds = true;
        Ok(())
    }

    async fn alter(&self, client: &Client, change: &str) -> Result<()> {
        let statement = format!("set local lock_timeout = '10s'; alter publication {} {change}", quoted(&self.name));
        client.batch_execute(&statement).await.trying(PUBLISHING)
    }

    /// Has one of the source's own publish exactly these tables. Publishing generated columns also protects a table
    /// that gains one later.
    pub async fn set_tables(&mut self, client: &Client, wanted: &BTreeMap<u32, &str>) -> Result<()> {
        if std::mem::take(&mut self.lacks_generated) {
            self.alter(client, &format!("set ({GENERATED})")).await?;
        }
        self.keep_tables(client, wanted).await?;
        let new = Vec::from_iter(wanted.iter().filter(|(oid, _)| !self.tables.contains_key(oid)));
        self.alter_tables(client, "add", &Vec::from_iter(new.iter().map(|(_, name)| name.to_string()))).await?;
        let published = |name: &str| Published { name: name.to_owned(), has_row_filter: false, columns: None };
        self.tables.extend(new.into_iter().map(|(oid, name)| (*oid, published(name))));
        Ok(())
    }

    /// Takes all but these tables out of one of the source's own.
    pub async fn keep_tables(&mut self, client: &Client, wanted: &BTreeMap<u32, &str>) -> Result<()> {
        let unwanted = self.tables.extract_if(.., |oid, table| !wanted.contains_key(oid) || table.has_row_filter);
        let names = Vec::from_iter(unwanted.map(|(_, table)| table.name));
        self.alter_tables(client, "drop", &names).await
    }

    async fn alter_tables(&self, client: &Client, verb: &str, names: &[String]) -> Result<()> {
        for names in names.chunks(TABLES_AT_ONCE) {
            self.alter(client, &format!("{verb} table {}", list(names.iter().map(|name| format!("only {name}")))))
                .await?;
        }
        Ok(())
    }

    /// Why it gives no table every change.
    pub fn missing_kinds(&self) -> Option<String> {
        let name = &self.name;
        (!self.has_all_kinds)
            .then(|| format!("the publication `{name}` does not `publish` all of insert, update, delete and truncate"))
    }

    /// Why it would not give every change to these columns of a table.
    pub fn gap(&self, Found { table, family, .. }: &Found, columns: &[&str]) -> Option<String> {
        let gap = family.published(table).into_iter().find_map(|(oid, member)| match self.tables.get(&oid) {
            None if table.form == Form::Partitioned => {
                Some(format!("does not have `{member}`, or lacks `publish_via_partition_root`"))
            }
            None => Some(format!("does not have `{member}`")),
            Some(published) if published.has_row_filter => Some(format!("has a row filter on `{member}`")),
            Some(published) => {
                let listed = published.columns.as_ref().filter(|_| !self.is_own)?;
                let column = columns.iter().find(|column| !listed.iter().any(|listed| listed == *column))?;
                Some(format!("leaves out the column `{column}` of `{member}`"))
            }
        });
        gap.map(|gap| format!("the publication `{}` {gap}", self.name))
    }

    /// Why another's publication makes a table's updates fail, by leaving out generated columns.
    pub fn harm(&self, found: &Found) -> Option<String> {
        let member = found.family.needs_generated().filter(|_| self.lacks_generated && !self.is_own)?;
        Some(format!(
            "the publication `{}` leaves out a generated column of the replica identity of `{}`, so that table's \
             updates and deletes fail: run `alter publication {} set ({GENERATED})`",
            self.name,
            member.name,
            quoted(&self.name)
        ))
    }
}

pub(super) async fn remove(client: &Client, name: &str) -> Result<()> {
    client.batch_execute(&format!("drop publication if exists {}", quoted(name))).await.trying("drop its publication")
}
