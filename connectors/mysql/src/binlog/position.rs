//! Positions in the binlog, and what the server says of its own.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use serde::{Deserialize, Serialize};
use tailrace_core::{Error, Result};

use crate::catalog::Case;
use crate::fault::Explain;
use crate::server::{Server, texts};

const FINDING: &str = "find the binlog's position";
const LONGEST_COMMIT: Duration = Duration::from_secs(60);

/// A point between two transactions. A transaction is at the position where it begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    /// The number that the file's name ends with.
    pub file: u32,
    pub offset: u64,
}

/// A server whose binlog can be followed.
#[derive(Clone)]
pub(crate) struct Binlog {
    pub server: Server,
    pub case: Case,
    pub server_uuid: String,
    /// Whether it logs the rows that a foreign key changes, as MySQL 9.6 does.
    pub logs_cascades: bool,
    /// The name of its files, less their number.
    stem: String,
    /// The only databases that are logged, and those that are not.
    filters: [String; 2],
}

impl Position {
    pub const NEVER: Self = Self { file: u32::MAX, offset: 0 };

    /// One number that rises with it.
    pub fn number(self) -> i64 {
        i64::from(self.file) << 40 | self.offset.cast_signed()
    }

    pub fn of(file: &str, offset: &str) -> Option<Self> {
        Some(Self { file: file.rsplit_once('.')?.1.parse().ok()?, offset: offset.parse().ok()? })
    }

    /// Where the binlog ends. Whatever a query has seen by now is before it.
    pub async fn latest(connection: &mut Conn) -> Result<Self> {
        let status = status(connection).await?;
        Self::of(&status[0], &status[1]).ok_or_else(|| Error::fatal(format_args!("cannot {FINDING} in {status:?}")))
    }

    /// A position before which every transaction is visible to a query that begins now.
    ///
    /// A transaction is in the binlog before it is visible, for as long as the disk or a semi-synchronous replica
    /// takes. So this waits for the sessions that are committing.
    pub async fn settled(connection: &mut Conn) -> Result<Self> {
        let position = Self::latest(connection).await?;
        let (started, mut waited_for) = (Instant::now(), committing(connection).await?);
        while !waited_for.is_empty() {
            let elapsed = started.elapsed();
            if elapsed > LONGEST_COMMIT {
                return Err(Error::unavailable("another session is still committing its transaction"));
            }
            tokio::time::sleep(elapsed / 8).await;
            let now = committing(connection).await?;
            // A session that has been committing for less long than this has waited is at a later transaction.
            waited_for.retain(|id, (statement, _)| {
                now.get(id).is_some_and(|(own, seconds)| own == statement && seconds + 1 >= elapsed.as_secs())
            });
        }
        Ok(position)
    }

    /// How many bytes of binlog follow it.
    pub async fn bytes_behind(self, connection: &mut Conn) -> Result<u64> {
        let files = texts(connection, "show binary logs").await.trying(FINDING)?;
        let ends = files.iter().filter_map(|file| Self::of(&file[0], &file[1])).filter(|end| *end > self);
        Ok(ends.map(|end| end.offset - if end.file == self.file { self.offset } else { 0 }).sum())
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "byte {} of the binlog's file {:06}", self.offset, self.file)
    }
}

async fn status(connection: &mut Conn) -> Result<Vec<String>> {
    let query = if connection.server_version() < (8, 2, 0) { "show master status" } else { "show binary log status" };
    let status = texts(connection, query).await.trying(FINDING)?.into_iter().find(|row| row.len() >= 4);
    status.ok_or_else(|| Error::fatal("the server keeps no binlog: start it without `skip-log-bin`"))
}

/// The sessions that are committing, each with its statement and the seconds that it has taken.
async fn committing(connection: &mut Conn) -> Result<BTreeMap<String, (String, u64)>> {
    let sessions = texts(connection, "show processlist").await.trying(FINDING)?;
    let found = sessions.iter().filter_map(|session| {
        let [id, _, _, _, _, seconds, state, statement, ..] = &session[..] else { return None };
        let is_xa = statement.get(..3).is_some_and(|word| word.eq_ignore_ascii_case("xa "));
        (state == "waiting for handler commit" || state.starts_with("Waiting for semi-sync ACK") || is_xa)
            .then(|| (id.clone(), (statement.clone(), seconds.parse().unwrap_or(0))))
    });
    Ok(found.collect())
}

impl Binlog {
    /// Fails for settings and rights with which changes would be missed.
    pub async fn check(server: &Server, connection: &mut Conn) -> Result<Self> {
        let query = "show global variables where variable_name in ('server_uuid', 'binlog_format', 'binlog_row_image', \
            'binlog_row_value_options', 'innodb_native_foreign_keys')";
        let settings = texts(connection, query).await.trying("read the server's settings")?;
        let setting = |name: &str| settings.iter().find(|row| row[0] == name).map(|row| row[1].clone());
        let server_uuid = setting("server_uuid").ok_or_else(|| Error::fatal("`cdc` needs MySQL 8 or later"))?;
        for (name, wanted) in [("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_row_value_options", "")]
        {
            if let Some(found) = setting(name).filter(|found| found != wanted) {
                return Err(Error::fatal(format_args!(
                    "the server's `{name}` is {found}, so its binlog lacks whole rows: run `set persist {name} = \
                     '{wanted}'`, and let the application connect again"
                )));
            }
        }
        let status = status(connection).await?;
        // Without this right, the list of sessions lacks those of other users.
        connection.query_drop("show engine innodb mutex").await.trying("see which sessions are committing")?;
        Ok(Self {
            server: server.clone(),
            case: Case::of(connection).await?,
            server_uuid,
            logs_cascades: setting("innodb_native_foreign_keys").is_some_and(|value| value == "OFF"),
            stem: status[0].rsplit_once('.').unwrap_or_default().0.to_owned(),
            filters: [status[2].clone(), status[3].clone()],
        })
    }

    /// Fails if the binlog leaves this database out.
    pub fn check_database(&self, name: &str) -> Result<()> {
        let [is_chosen, is_ignored] = self.filters.each_ref().map(|names| names.split(',').any(|own| own == name));
        if if self.filters[0].is_empty() { is_ignored } else { !is_chosen } {
            return Err(Error::fatal(format_args!(
                "the binlog leaves out the database `{name}`: change the server's `binlog-do-db` or `binlog-ignore-db`"
            )));
        }
        Ok(())
    }

    pub fn file_name(&self, position: Position) -> String {
        format!("{}.{:06}", self.stem, position.file)
    }
}
