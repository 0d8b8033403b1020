//! The statements that write rows, on one connection.
//!
//! A statement that fails changes nothing, and leaves the transaction open. So the rows at fault are found by halves.

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tailrace_core::{Error, Result};

use super::layout::Encoded;
use super::plan::Writes;
use crate::fault::{Explain, code, explain, failed_to};
use crate::literals::{any_of, equal_to};
use crate::name::qualified;
use crate::server::{Server, text};

/// A value that does not fit is an error, and what MySQL can hold is taken as it is. Locks on gaps would hold up other
/// writers of the table.
const SETTINGS: &str = "set sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,\
    NO_ENGINE_SUBSTITUTION', transaction_isolation = if(@@binlog_format = 'STATEMENT', 'REPEATABLE-READ', 'READ-COMMITTED')";
const STATEMENT_BYTES: usize = 1 << 20;
/// With a longer list, the server gives up on the index.
const KEYS_IN_A_DELETE: usize = 1000;
/// Another row has its unique value, or a foreign key is not met.
const CONFLICTS: [u16; 5] = [1062, 1451, 1452, 1586, 1761];
/// See [`TargetLayout::on_duplicate`](super::layout::TargetLayout::on_duplicate).
const OVERFLOW: u16 = 1690;

pub(super) struct Writer {
    pub connection: Conn,
    pub checks_foreign_keys: bool,
    packet_bytes: usize,
}

/// A row that the server refused.
pub(super) struct Refused {
    pub row: usize,
    pub error: Error,
    /// It may pass once other rows have changed.
    pub is_conflict: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    Insert,
    Upsert,
    Delete,
}

impl Writer {
    pub async fn connect(server: &Server, checks_foreign_keys: bool) -> Result<Self> {
        let (mut connection, doing) = (server.connect().await?, "set up its session");
        connection.query_drop(SETTINGS).await.trying(doing)?;
        let packet_bytes = text(&mut connection, "select @@max_allowed_packet").await.trying(doing)?;
        let mut writer = Self { connection, checks_foreign_keys, packet_bytes: packet_bytes.parse().unwrap_or(0) };
        writer.check_foreign_keys(checks_foreign_keys).await?;
        Ok(writer)
    }

    pub async fn check_foreign_keys(&mut self, checks: bool) -> Result<()> {
        self.run(&format!("set foreign_key_checks = {}", u8::from(checks))).await
    }

    /// Runs a statement that has no rows in it.
    pub async fn run(&mut self, statement: &str) -> Result<()> {
        self.connection.query_drop(statement).await.trying(&format!("run `{statement}`"))
    }

    /// Writes these rows as their batch says, in their order.
    pub async fn write(&mut self, encoded: &Encoded, rows: &[usize]) -> Result<Vec<Refused>> {
        let verb = match encoded.layout.writes {
            _ if encoded.batch.deletes() => Verb::Delete,
            Writes::Appends | Writes::WholeRows => Verb::Insert,
            Writes::Replacements | Writes::Changes => Verb::Upsert,
        };
        self.write_as(verb, encoded, rows).await
    }

    pub async fn write_as(&mut self, verb: Verb, encoded: &Encoded, rows: &[usize]) -> Result<Vec<Refused>> {
        let (layout, mut refused) = (&encoded.layout, Vec::new());
        let mut parts = self.parts(verb, encoded, rows);
        parts.reverse();
        while let Some(part) = parts.pop() {
            let is_replaced = verb == Verb::Upsert && encoded.has_null_key(part[0]);
            let statement = statement(if is_replaced { Verb::Insert } else { verb }, encoded, part);
            if statement.len() + 16 > self.packet_bytes {
                match part {
                    [row] => {
                        let error = Error::invalid("the row is larger than the server's `max_allowed_packet`");
                        refused.extend((verb != Verb::Delete).then_some(Refused {
                            row: *row,
                            error,
                            is_conflict: false,
                        }));
                    }
                    _ => parts.extend(part.chunks(part.len().div_ceil(2)).rev()),
                }
                continue;
            }
            let written = if is_replaced {
                self.replace(encoded, part, statement).await?
            } else {
                self.connection.query_drop(statement).await
            };
            let Err(cause) = written else { continue };
            let error = match code(&cause) {
                Some(OVERFLOW) if cause.to_string().contains("exp(if(") => {
                    Error::invalid("a row with another key has one of its unique values")
                }
                _ => explain(&cause),
            };
            let is_conflict = code(&cause).is_some_and(|code| code == OVERFLOW || CONFLICTS.contains(&code));
            match part {
                _ if !error.is_about_a_record() => return Err(failed_to(&format!("write `{}`", layout.name), error)),
                // The table cannot have a row with a value that it cannot even compare.
                [_] if verb == Verb::Delete && !is_conflict && !is_signal(&cause) => {}
                [row] => refused.push(Refused { row: *row, error, is_conflict }),
                _ => parts.extend(part.chunks(part.len().div_ceil(2)).rev()),
            }
        }
        Ok(refused)
    }

    /// Deletes the row with this key and inserts the new one, or does neither.
    async fn replace(&mut self, encoded: &Encoded, row: &[usize], insert: String) -> Result<mysql_async::Result<()>> {
        self.run("savepoint replacing").await?;
        let written = match self.connection.query_drop(statement(Verb::Delete, encoded, row)).await {
            Ok(()) => self.connection.query_drop(insert).await,
            failed => failed,
        };
        if written.as_ref().is_err_and(|error| explain(error).is_about_a_record()) {
            self.run("rollback to savepoint replacing").await?;
        }
        Ok(written)
    }

    /// The rows of each statement.
    fn parts<'a>(&self, verb: Verb, encoded: &Encoded, mut rows: &'a [usize]) -> Vec<&'a [usize]> {
        let is_alone = |row: usize| verb != Verb::Insert && is_found_alone(encoded, row);
        let (most, mut parts) = (if verb == Verb::Delete { KEYS_IN_A_DELETE } else { usize::MAX }, Vec::new());
        while !rows.is_empty() {
            let mut size_bytes = 0;
            let together = rows.iter().take(most).take_while(|row| {
                size_bytes += encoded.row_bytes(**row);
                size_bytes <= STATEMENT_BYTES && !is_alone(**row)
            });
            let (part, rest) = rows.split_at(together.count().max(1));
            parts.push(part);
            rows = rest;
        }
        parts
    }
}

fn is_signal(error: &mysql_async::Error) -> bool {
    matches!(error, mysql_async::Error::Server(told) if told.state.starts_with("45"))
}

/// Whether no list of keys finds it.
fn is_found_alone(encoded: &Encoded, row: usize) -> bool {
    encoded.layout.writes == Writes::WholeRows || encoded.has_null_key(row)
}

fn statement(verb: Verb, encoded: &Encoded, rows: &[usize]) -> String {
    let layout = &encoded.layout;
    if verb == Verb::Delete {
        let condition = match rows {
            [row] if layout.writes == Writes::WholeRows => equal_to(&encoded.key(), *row) + " limit 1",
            [row] if encoded.has_null_key(*row) => equal_to(&encoded.key(), *row),
            _ => any_of(&encoded.key(), rows),
        };
        return format!("delete from {} where {condition}", qualified(&layout.name));
    }
    let mut statement = layout.insert.clone();
    for (index, row) in rows.iter().enumerate() {
        statement.push_str(if index > 0 { ",(" } else { "(" });
        for (index, values) in encoded.values.iter().enumerate() {
            statement.push_str(if index > 0 { "," } else { "" });
            statement.push_str(values.get(*row));
        }
        statement.push(')');
    }
    statement + if verb == Verb::Upsert { &layout.on_duplicate } else { "" }
}
