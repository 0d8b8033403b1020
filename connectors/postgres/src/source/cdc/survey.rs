//! The wanted tables, as the catalog has them at one moment. The log says nothing of most changes to a table's
//! definition, so a source keeps asking whether the catalog is still the one that it surveyed.

use std::collections::BTreeSet;
use std::time::Duration;

use tailrace_core::database;
use tailrace_core::{Error, Result};
use tokio::time::Instant;
use tokio_postgres::{Client, Statement};

use super::family::Family;
use super::moment::Moment;
use super::wanted::{Candidate, NamePattern, Wanted};
use crate::catalog::{self, Table};
use crate::fault::Explain;
use crate::name::TableName;

const SURVEYING: &str = "look at its tables";
/// Altering anything replaces its row in a catalog, which then bears another transaction's id. Temporary tables and the
/// server's own objects, whose ids are under 16384, are left out.
const VERSION: &str = "with own as (select oid, xmin, relkind from pg_class where oid >= 16384 and relpersistence <> 't') \
    select concat_ws(' ', count(*), sum(xmin::text::bigint)), txid_current_snapshot()::text from ( \
        select xmin from own \
        union all select a.xmin from own join pg_attribute a on attrelid = own.oid and attnum > 0 where relkind in ('r', 'p') \
        union all select i.xmin from pg_index i where indrelid in (select oid from own) \
        union all select xmin from pg_namespace where nspname !~ '^pg_' \
        union all select xmin from pg_inherits union all select xmin from pg_enum \
        union all select xmin from pg_publication union all select xmin from pg_publication_rel) as altered";
const CANDIDATES: &str = "select c.oid, nspname::text, relname::text, nspname = any (current_schemas(false)), relispartition \
    from pg_class c join pg_namespace n on n.oid = relnamespace \
    where relkind in ('r', 'p') and relpersistence <> 't' and nspname !~ '^pg_' and nspname <> 'information_schema' \
    order by nspname, relname";
/// Where a `postgres` sink notes its commits. Following that would make each commit cause another.
const EPOCH_TABLE: &str = "tailrace_epochs";
/// Asking takes at most one part in so many of the time.
const ASKING_SHARE: u32 = 20;

pub(super) struct Survey {
    pub found: Vec<Found>,
    /// The names in `tables` that no table has.
    pub missing: Vec<TableName>,
}

pub(super) struct Found {
    /// `None` for the one table of `table`.
    pub name: Option<database::TableName>,
    /// It was asked for by its name, and not by a pattern.
    pub is_named: bool,
    pub table: Table,
    pub family: Family,
}

/// Tells whether the catalog has changed.
pub(super) struct Version {
    statement: Statement,
    surveyed: String,
    /// When it may be asked again at little cost.
    pub due: Instant,
}

impl Version {
    pub async fn new(client: &Client) -> Result<Self> {
        let statement = client.prepare(VERSION).await.trying(SURVEYING)?;
        Ok(Self { statement, surveyed: String::new(), due: Instant::now() })
    }

    /// Whether the catalog is as it was surveyed, once the transactions `xids` can be seen. The log has a transaction
    /// a moment before that, or with a synchronous standby, when that has it too.
    pub async fn is_current(&mut self, client: &Client, xids: &[u32]) -> Result<bool> {
        loop {
            let started = Instant::now();
            let row = client.query_one(&self.statement, &[]).await.trying(SURVEYING)?;
            self.due = started + started.elapsed() * ASKING_SHARE;
            let moment = Moment::parse(row.get(1), u64::MAX)?;
            if xids.iter().all(|xid| moment.sees(*xid)) {
                return Ok(row.get::<_, &str>(0) == self.surveyed);
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    pub async fn survey(&mut self, client: &Client, wanted: &Wanted) -> Result<Survey> {
        client.batch_execute("begin isolation level repeatable read read only").await.trying(SURVEYING)?;
        let version = client.query_one(&self.statement, &[]).await.trying(SURVEYING)?.get(0);
        let survey = Survey::take(client, wanted).await?;
        client.batch_execute("commit").await.trying(SURVEYING)?;
        self.surveyed = version;
        Ok(survey)
    }
}

impl Survey {
    async fn take(client: &Client, wanted: &Wanted) -> Result<Self> {
        let (chosen, missing) = match wanted {
            Wanted::Table(name) => {
                let oid = client.query_one("select to_regclass($1)::oid", &[&name.sql()]).await.trying(SURVEYING)?;
                let oid = oid.get::<_, Option<u32>>(0).ok_or_else(|| catalog::missing(name))?;
                (vec![(oid, name.clone(), true)], Vec::new())
            }
            Wanted::Tables { include, exclude } => choose(client, include, exclude).await?,
        };
        let named = BTreeSet::from_iter(chosen.iter().filter(|(.., is_named)| *is_named).map(|(oid, ..)| *oid));
        let tables = Table::find_all(client, chosen.into_iter().map(|(oid, name, _)| (oid, name)).collect()).await?;
        let families = Family::find_all(client, &tables).await?;
        // The log gives a partition's changes as those of the highest table above it that is published.
        let within = BTreeSet::from_iter(families.iter().flat_map(|family| family.partitions.iter().copied()));
        let found = tables.into_iter().zip(families).filter(|(table, _)| !within.contains(&table.oid));
        let found = found.map(|(table, family)| {
            let name = table.name.schema().filter(|_| !wanted.is_one_table());
            let name = name
                .map(|schema| database::TableName { schema: schema.to_owned(), table: table.name.table().to_owned() });
            Found { name, is_named: named.contains(&table.oid), table, family }
        });
        let found = Vec::from_iter(found);
        if wanted.is_one_table() && found.is_empty() {
            return Err(Error::unavailable("its table is being replaced"));
        }
        Ok(Self { found, missing })
    }
}

type Chosen = (Vec<(u32, TableName, bool)>, Vec<TableName>);

async fn choose(client: &Client, include: &[NamePattern], exclude: &[NamePattern]) -> Result<Chosen> {
    let (mut chosen, mut missing) = (Vec::new(), Vec::from_iter(include.iter().filter(|pattern| pattern.is_exact())));
    for row in client.query(CANDIDATES, &[]).await.trying(SURVEYING)? {
        let candidate = Candidate { schema: row.get(1), table: row.get(2), is_in_search_path: row.get(3) };
        missing.retain(|pattern| !pattern.matches(&candidate));
        let is_named = include.iter().any(|pattern| pattern.is_exact() && pattern.matches(&candidate));
        let is_plain = !row.get::<_, bool>(4) && candidate.table != EPOCH_TABLE;
        let matches = |patterns: &[NamePattern]| patterns.iter().any(|pattern| pattern.matches(&candidate));
        if (is_named || is_plain && matches(include)) && !matches(exclude) {
            chosen.push((row.get(0), TableName::exact(Some(&candidate.schema), &candidate.table), is_named));
        }
    }
    Ok((chosen, missing.into_iter().map(|pattern| pattern.written.clone()).collect()))
}
