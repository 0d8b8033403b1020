//! The binlog's events from a position on, as transactions.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use mysql_async::binlog::events::{Event, EventData, QueryEvent, RotateEvent, StatusVarVal, TableMapEvent};
use mysql_async::binlog::{EventType, StatusVarKey};
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest};
use tailrace_core::database::TableName;
use tailrace_core::{Error, Result};

use super::position::{Binlog, Position};
use super::statement::{self, Effects, Statement};
use crate::catalog::Case;
use crate::fault::{Explain, code};

const READING: &str = "read the binlog";
const SETTINGS: &str =
    "set @source_heartbeat_period = 1000000000, @master_heartbeat_period = 1000000000, net_write_timeout = 3600";
/// The server sends a heartbeat each second, but may first have a large event to read.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const FIRST_OFFSET: u64 = 4;
const CANNOT_SEND: u16 = 1236;
const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;

pub(crate) enum Item {
    /// A transaction begins, which committed so many microseconds after the Unix epoch.
    Begin(i64),
    /// The rows that follow with this id are of this table.
    Table(u64, TableName, Event),
    Rows(Event),
    /// A statement that may have changed tables, or which of them can be seen.
    Statement(Effects),
    /// Some of the transaction's rows were rolled back, and are in the log even so.
    Undone,
    /// The rows that follow are those of an XA transaction with this id.
    XaStart(String),
    /// That transaction is prepared, or is committed in one phase.
    XaPrepared {
        is_committed: bool,
    },
    XaEnded {
        id: String,
        is_committed: bool,
    },
    /// The transaction has ended, or there was an event outside any.
    End,
}

pub(crate) struct Log {
    stream: BinlogStream,
    case: Case,
    /// Where the transaction that is being read begins, or else the next one.
    pub at: Position,
    /// When the file of `at` was begun, which tells it from another with its number.
    pub file_time: Option<u32>,
    pub is_inside: bool,
    /// The end of the last event.
    read_to: Position,
    /// The transaction is more than one statement.
    has_begin: bool,
    is_ending: bool,
    has_format: bool,
    /// What a user can do if the position is lost.
    remedy: String,
}

impl Log {
    pub async fn open(binlog: &Binlog, at: Position, file_time: Option<u32>, operator: &str) -> Result<Self> {
        let mut connection = binlog.server.connect().await?;
        connection.query_drop(SETTINGS).await.trying(READING)?;
        // A request has four bytes for its offset, and one large transaction can take a file beyond that.
        let offset = if at.offset > u32::MAX.into() { FIRST_OFFSET } else { at.offset };
        // The server ends a reader when another with its id connects.
        let (id, file) = (fastrand::u32(1 << 30..), binlog.file_name(at));
        let request = BinlogStreamRequest::new(id).with_filename(file.as_bytes()).with_pos(offset);
        let stream = connection.get_binlog_stream(request).await.map_err(|error| match code(&error) {
            Some(1045) => Error::fatal(format_args!("cannot {READING}: the user needs `replication slave` on *.*")),
            _ => crate::fault::failed_to(READING, crate::fault::explain(&error)),
        })?;
        let (case, read_to, remedy) = (binlog.case, Position { offset, ..at }, remedy(operator));
        let (is_inside, has_begin, is_ending, has_format) = Default::default();
        Ok(Self { stream, case, at, file_time, is_inside, read_to, has_begin, is_ending, has_format, remedy })
    }

    /// It loses nothing when it is dropped.
    pub async fn next(&mut self) -> Result<Item> {
        loop {
            if std::mem::take(&mut self.is_ending) {
                return Ok(self.end());
            }
            let next = match self.stream.next().now_or_never() {
                Some(next) => next,
                None => tokio::time::timeout(LONGEST_SILENCE, self.stream.next()).await.unwrap_or(None),
            };
            let event = match next {
                None => {
                    return Err(Error::unavailable(format_args!("cannot {READING}: the server has stopped sending")));
                }
                Some(Err(mysql_async::Error::Server(told))) if told.code == CANNOT_SEND => {
                    return Err(match told.message.contains("same server") {
                        true => Error::unavailable(told.message),
                        false => self.lost(&format!("the server says: {}", told.message.trim_end_matches('.'))),
                    });
                }
                Some(event) => event.trying(READING)?,
            };
            let item = self.read(event).map_err(|error| match error.kind() {
                std::io::ErrorKind::NotFound => self.lost(&error.to_string()),
                _ => Error::fatal(format_args!("cannot {READING} at {}: {error}", self.at)),
            })?;
            if let Some(item) = item {
                return Ok(item);
            }
        }
    }

    fn lost(&self, why: &str) -> Error {
        let Self { at, remedy, .. } = self;
        Error::fatal(format_args!(
            "the binlog was purged or reset, so its changes from {at} on are gone ({why}). {remedy}"
        ))
    }

    fn end(&mut self) -> Item {
        (self.at, self.is_inside, self.has_begin) = (self.at.max(self.read_to), false, false);
        Item::End
    }

    fn read(&mut self, event: Event) -> std::io::Result<Option<Item>> {
        use EventType::*;
        let (header, kind) = (event.header(), event.header().event_type().unwrap_or(UNKNOWN_EVENT));
        if kind == HEARTBEAT_EVENT {
            return Ok((!self.is_inside).then_some(Item::End));
        }
        // An event's own position is cut to four bytes, and is zero inside a compressed transaction.
        let end = self.read_to.offset + u64::from(header.event_size());
        self.read_to.offset =
            if end as u32 == header.log_pos() { end } else { self.read_to.offset.max(header.log_pos().into()) };
        Ok(Some(match kind {
            FORMAT_DESCRIPTION_EVENT => {
                self.has_format = true;
                if self.file_time.replace(header.timestamp()).is_some_and(|time| time != header.timestamp()) {
                    return Err(std::io::Error::new(std::io::ErrorKind::NotFound, "that file was begun anew"));
                }
                self.end()
            }
            // The one before the first format only repeats the request.
            ROTATE_EVENT if self.has_format && !self.is_inside => {
                let next = Position::of(&event.read_event::<RotateEvent<'_>>()?.name(), "4");
                let next = next.ok_or_else(|| std::io::Error::other("the next file has no number"))?;
                if next.file != self.read_to.file {
                    (self.read_to, self.file_time) = (next, None);
                }
                self.end()
            }
            _ if self.read_to <= self.at && !self.is_inside => return Ok(None),
            GTID_EVENT | ANONYMOUS_GTID_EVENT | GTID_TAGGED_LOG_EVENT => {
                if std::mem::replace(&mut self.is_inside, true) {
                    return Err(std::io::Error::other("the transaction has no end"));
                }
                Item::Begin(match event.read_data() {
                    Ok(Some(EventData::GtidEvent(id))) => id.immediate_commit_timestamp().cast_signed(),
                    Ok(Some(EventData::AnonymousGtidEvent(id))) => id.0.immediate_commit_timestamp().cast_signed(),
                    _ => i64::from(header.timestamp()) * 1_000_000,
                })
            }
            TABLE_MAP_EVENT => {
                let map = event.read_event::<TableMapEvent<'_>>()?;
                let (id, name) = (map.table_id(), self.case.table(&map.database_name(), &map.table_name()));
                Item::Table(id, name, event)
            }
            WRITE_ROWS_EVENT | UPDATE_ROWS_EVENT | DELETE_ROWS_EVENT | PARTIAL_UPDATE_ROWS_EVENT => Item::Rows(event),
            WRITE_ROWS_EVENT_V1 | UPDATE_ROWS_EVENT_V1 | DELETE_ROWS_EVENT_V1 => Item::Rows(event),
            QUERY_EVENT => return Ok(self.statement(&event.read_event()?)),
            XID_EVENT => self.end(),
            XA_PREPARE_LOG_EVENT => {
                self.is_ending = true;
                Item::XaPrepared { is_committed: event.data().first() == Some(&1) }
            }
            // The server failed to log some change, or logged a `load data` as a statement.
            INCIDENT_EVENT | EXECUTE_LOAD_QUERY_EVENT => {
                self.is_ending = !self.has_begin;
                Item::Statement(Effects::unknown())
            }
            _ if self.is_inside => return Ok(None),
            _ => self.end(),
        }))
    }

    fn statement(&mut self, query: &QueryEvent<'_>) -> Option<Item> {
        let mode = query.status_vars().get_status_var(StatusVarKey::SqlMode);
        let has_escapes = !mode.is_some_and(
            |mode| matches!(mode.get_value(), Ok(StatusVarVal::SqlMode(mode)) if mode.0 & NO_BACKSLASH_ESCAPES != 0),
        );
        let statement = statement::parse(query.query_raw(), &query.schema(), has_escapes, self.case);
        self.has_begin |= matches!(statement, Statement::Begin | Statement::XaStart(_));
        self.is_ending = !self.has_begin || matches!(statement, Statement::Commit | Statement::Rollback);
        match statement {
            Statement::Begin | Statement::Commit | Statement::Other => None,
            Statement::Rollback | Statement::RollbackToSavepoint => Some(Item::Undone),
            Statement::XaStart(id) => Some(Item::XaStart(id)),
            Statement::XaEnded { id, is_committed } => Some(Item::XaEnded { id, is_committed }),
            Statement::Changes(effects) => Some(Item::Statement(effects)),
        }
    }
}

fn remedy(operator: &str) -> String {
    format!(
        "Run with `--reset {operator}` to copy the tables again, and raise the server's `binlog_expire_logs_seconds` if \
         the pipeline may be stopped for as long again"
    )
}
