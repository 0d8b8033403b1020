//! The replication slot, for which the server keeps its log.

use std::time::Duration;

use tailrace_core::database::RETAINED_LOG_BYTES;
use tailrace_core::{Context, Error, PlanError, Result};
use tokio_postgres::Client;
use tokio_postgres::types::PgLsn;
use xxhash_rust::xxh3::xxh3_64;

use super::progress::LogPosition;
use super::session::{Session, broken};
use crate::fault::{Explain, failed_to};
use crate::name::LONGEST_BYTES;
use crate::source::position::start_anew;

const FIND: &str = "select confirmed_flush_lsn, active_pid, coalesce(wal_status = 'lost', false), \
    coalesce(plugin = 'pgoutput' and database = current_database(), false) from pg_replication_slots where slot_name = $1";

const MEASURE: &str = "select (ending - restart_lsn)::bigint, ending from pg_replication_slots, \
    lateral (select case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_lsn() end as ending) as log \
    where slot_name = $1 and restart_lsn is not null";
/// The slots that other pipelines have made in this database, and that nothing reads.
const UNREAD: &str = "select slot_name::text from pg_replication_slots \
    where slot_name like 'tailrace\\_%' and slot_name <> $1 and database = current_database() and not active";
pub(super) const MEASURING: Duration = Duration::from_secs(2);

/// Notes how much log the slot holds, and how much of that is unread.
pub(super) async fn measure(client: &Client, position: &LogPosition, cx: &Context) -> Result<()> {
    if let Some(found) = client.query_opt(MEASURE, &[&position.slot]).await.trying("look at its slot")? {
        cx.metrics.named(RETAINED_LOG_BYTES).set(found.get::<_, i64>(0).max(0) as u64);
        cx.metrics.lag("bytes").set(u64::from(found.get::<_, PgLsn>(1)).saturating_sub(position.lsn));
    }
    Ok(())
}

pub(super) struct Slot<'a> {
    pub name: &'a str,
    pub client: &'a Client,
    pub session: &'a mut Session,
    pub cx: &'a Context,
}

struct Found {
    confirmed: u64,
    /// The process that is reading it.
    reader: Option<i32>,
    is_lost: bool,
}

fn is_allowed(letter: char) -> bool {
    matches!(letter, 'a'..='z' | '0'..='9' | '_')
}

pub(super) fn check_name(name: &str) -> Result<(), PlanError> {
    if name.is_empty() || name.len() > LONGEST_BYTES || !name.chars().all(is_allowed) {
        let hint = format!("use up to {LONGEST_BYTES} lower-case letters, digits and `_`");
        return Err(PlanError::new("this cannot be a slot's name").hint(hint));
    }
    Ok(())
}

pub(super) fn default_name(cx: &Context) -> String {
    let plain = |text: &str| text.to_ascii_lowercase().replace(|letter| !is_allowed(letter), "_");
    // Names that differ may be the same once they are made plain and short.
    let id = format!(
        "_{:.12}_{:04x}",
        plain(&cx.state_id),
        xxh3_64(format!("{}/{}", cx.state_id, cx.operator).as_bytes()) as u16
    );
    let mut name = plain(&format!("tailrace_{}_{}", cx.pipeline, cx.operator));
    name.truncate(LONGEST_BYTES - id.len());
    name + &id
}

fn parse(lsn: Option<&String>) -> Result<u64> {
    lsn.and_then(|lsn| lsn.parse::<PgLsn>().ok()).map(u64::from).ok_or_else(|| broken("a place in its log"))
}

async fn find(client: &Client, name: &str) -> Result<Option<Found>> {
    let Some(found) = client.query_opt(FIND, &[&name]).await.trying("look at its slot")? else { return Ok(None) };
    if !found.get::<_, bool>(3) {
        return Err(Error::fatal(format_args!("the slot `{name}` is not one of this database with `pgoutput`")));
    }
    let confirmed = found.get::<_, Option<PgLsn>>(0).map_or(0, u64::from);
    Ok(Some(Found { confirmed, reader: found.get(1), is_lost: found.get(2) }))
}

/// Fails unless a slot that was `found` so can give every change from `lsn` on, in a log that goes as far as `end`.
fn check_found(found: Option<Found>, name: &str, lsn: u64, end: u64, cx: &Context) -> Result<()> {
    let why = match found {
        None => format!("the slot `{name}` is gone"),
        Some(Found { is_lost: true, .. }) => format!("the server has dropped the log that the slot `{name}` needs"),
        Some(Found { confirmed, reader: None, .. }) if confirmed > lsn => {
            format!("another reader has moved the slot `{name}` on")
        }
        Some(_) if end < lsn => "the server has lost a part of its log that was read".to_owned(),
        Some(_) => return Ok(()),
    };
    Err(start_anew(cx, &format!("{why}, so changes would be missed")))
}

/// As [`Slot::check`], with no replication session. A running pipeline may be reading the slot.
pub(super) async fn check_unopened(client: &Client, position: &LogPosition, cx: &Context) -> Result<()> {
    check_found(find(client, &position.slot).await?, &position.slot, position.lsn, u64::MAX, cx)
}

impl Slot<'_> {
    async fn find(&self) -> Result<Option<Found>> {
        match find(self.client, self.name).await? {
            Some(Found { reader: Some(process), .. }) => {
                Err(Error::unavailable(format_args!("the slot `{}` is in use by process {process}", self.name)))
            }
            found => Ok(found),
        }
    }

    async fn run(&mut self, doing: &str, command: &str) -> Result<Vec<String>> {
        self.session.run(command).await.map_err(|error| failed_to(doing, error))
    }

    /// Makes the slot unless it is there. It gives a place after the end of every transaction that is open.
    pub async fn begin(&mut self) -> Result<u64> {
        let (name, operator) = (self.name, &self.cx.operator);
        // One that a deleted state has left would otherwise go unnoticed.
        for other in self.client.query(UNREAD, &[&name]).await.trying("look at its slot")? {
            let other: &str = other.get(0);
            tracing::warn!(
                "{operator}: the server also keeps its log for the slot `{other}`, which nothing reads. If its pipeline \
                 is gone for good, run `select pg_drop_replication_slot('{other}')`"
            );
        }
        match self.find().await? {
            Some(Found { is_lost: false, .. }) => {
                let name = format!("tailrace_snapshot_{:016x}", fastrand::u64(..));
                let lsn = self.create(&name, true).await?;
                self.run("drop a temporary slot", &format!("DROP_REPLICATION_SLOT {name}")).await?;
                return Ok(lsn);
            }
            Some(_) => drop(self.run("drop its slot", &format!("DROP_REPLICATION_SLOT \"{name}\"")).await?),
            None => {}
        }
        // With no state to go on from, a slot that outlasted the run would only fill the server's disk.
        let lsn = self.create(name, !self.cx.keeps_state()).await?;
        if self.cx.keeps_state() {
            tracing::info!(
                "{operator}: made the slot `{name}`, for which the server keeps its log until `tailrace retire`"
            );
        }
        Ok(lsn)
    }

    async fn create(&mut self, name: &str, is_temporary: bool) -> Result<u64> {
        let lifetime = if is_temporary { "TEMPORARY" } else { "" };
        let command = format!("CREATE_REPLICATION_SLOT \"{name}\" {lifetime} LOGICAL pgoutput NOEXPORT_SNAPSHOT");
        parse(self.run("create a replication slot", &command).await?.get(1))
    }

    /// Fails unless the server can give every change from `lsn` on.
    pub async fn check(&mut self, lsn: u64) -> Result<()> {
        let (name, end) = (self.name, parse(self.run("find the end of its log", "IDENTIFY_SYSTEM").await?.get(2))?);
        match self.find().await? {
            None if !self.cx.keeps_state() => {
                Err(Error::fatal("its slot ended with its connection: give the pipeline a `state` to keep one"))
            }
            found => check_found(found, name, lsn, end, self.cx),
        }
    }
}
