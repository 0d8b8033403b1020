//! The publication, which says whose changes the log gives.

use std::time::Duration;

use tailrace_core::{Error, Result};
use tokio::time::timeout;
use tokio_postgres::Client;

use crate::postgres::catalog::{Form, Table};
use crate::postgres::fault::Explain;
use crate::postgres::name::quoted;
use crate::postgres::server::Server;

const REMOVING: Duration = Duration::from_secs(3);
/// The table or one of its partitions, if the log could not say which of its rows has changed.
const NAMELESS: &str = "select c.oid::regclass::text from pg_class c \
    where (c.oid = $1 or c.oid in (select relid from pg_partition_tree($1::oid))) and relkind = 'r' and relreplident <> 'f' \
    and not exists (select from pg_index where indrelid = c.oid and indisvalid and indimmediate \
        and (relreplident = 'd' and indisprimary or relreplident = 'i' and indisreplident)) limit 1";
const FIND: &str = "select exists (select from pg_publication_tables t where t.pubname = p.pubname \
    and to_regclass(format('%I.%I', schemaname, tablename)) = $2::oid) from pg_publication p where pubname = $1";

/// Fails unless the table can be published, and with no harm to those who write to it.
pub(super) async fn check_table(client: &Client, table: &Table) -> Result<()> {
    let doing = "see whether it can follow the table";
    if table.form == Form::Other {
        return Err(Error::fatal(format_args!("`{}` is not a table, so it has no changes: poll it", table.name)));
    }
    let level: String = client.query_one("select current_setting('wal_level')", &[]).await.trying(doing)?.get(0);
    if level != "logical" {
        return Err(Error::fatal("`cdc` needs `wal_level = logical`: set that on the server, and restart it"));
    }
    match client.query_opt(NAMELESS, &[&table.oid]).await.trying(doing)? {
        Some(found) => Err(Error::fatal(format_args!(
            "`{0}` has no replica identity, so publishing it would make its updates and deletes fail: give it a \
             primary key, or run `alter table {0} replica identity full`",
            found.get::<_, &str>(0)
        ))),
        None => Ok(()),
    }
}

/// Whether the publication has the table, if there is such a publication.
pub(super) async fn has(client: &Client, name: &str, table: &Table) -> Result<Option<bool>> {
    let found = client.query_opt(FIND, &[&name, &table.oid]).await.trying("look at its publication")?;
    Ok(found.map(|found| found.get(0)))
}

/// Only one that `is_own` is changed.
pub(super) async fn ensure(client: &Client, name: &str, is_own: bool, table: &Table) -> Result<()> {
    let (publication, only) = (quoted(name), format!("table only {}", table.sql));
    let statement = match has(client, name, table).await? {
        Some(true) => return Ok(()),
        Some(false) if is_own => format!("alter publication {publication} set {only}"),
        Some(false) => {
            let hint = if table.form == Form::Partitioned { ", or lacks `publish_via_partition_root`" } else { "" };
            return Err(Error::fatal(format_args!("the publication `{name}` does not have `{}`{hint}", table.name)));
        }
        None => format!("create publication {publication} for {only} with (publish_via_partition_root)"),
    };
    client.batch_execute(&statement).await.trying("publish the table (its owner can, for the option `publication`)")
}

/// It does no harm if it stays.
pub(super) async fn remove(server: &Server, name: &str) {
    let removing = async {
        let connection = server.connect().await.ok()?;
        connection.batch_execute(&format!("drop publication if exists {}", quoted(name))).await.ok()
    };
    drop(timeout(REMOVING, removing).await);
}
