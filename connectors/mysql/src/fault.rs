//! MySQL's errors, sorted by whose fault they are.

use mysql_async::{DriverError, IoError, ServerError, TlsError};
use tailrace_core::{Error, Result, tls};

/// A full disk, too many connections, timeouts, deadlocks, killed sessions, and a server that is read-only or offline.
const OUTAGES: [u16; 17] =
    [1021, 1037, 1040, 1041, 1114, 1203, 1205, 1213, 1226, 1290, 1317, 1836, 3024, 3032, 3101, 3169, 4031];
/// What is wrong with a row although its state does not say so: its size, its characters, a check, its partition, its
/// JSON, its geometry or its vector.
const BAD_ROWS: [u16; 16] =
    [1118, 1265, 1267, 1270, 1271, 1366, 1369, 1526, 3037, 3157, 3643, 3819, 3854, 3988, 6136, 6138];
/// A database, a column or a table is gone, or a table is newer than the snapshot.
const CHANGED_TABLES: [u16; 4] = [1049, 1054, 1146, 1412];

/// The server's number for an error.
pub(crate) fn code(error: &mysql_async::Error) -> Option<u16> {
    match error {
        mysql_async::Error::Server(told) => Some(told.code),
        _ => None,
    }
}

/// Whether a statement failed because its table is no longer as the catalog said.
pub(crate) fn is_stale(error: &mysql_async::Error) -> bool {
    code(error).is_some_and(|code| CHANGED_TABLES.contains(&code))
}

pub(crate) fn explain(error: &mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(ServerError { code, message, state }) => match state.get(..2) {
            _ if OUTAGES.contains(code) => Error::unavailable(message),
            Some("08") => Error::unavailable(message),
            // Values, constraints, and a trigger's signal.
            Some("22" | "23" | "45") => Error::invalid(message),
            _ if BAD_ROWS.contains(code) => Error::invalid(message),
            _ => Error::fatal(message),
        },
        mysql_async::Error::Io(IoError::Io(cause)) => tls::refusal(cause).unwrap_or_else(|| Error::unavailable(cause)),
        mysql_async::Error::Io(IoError::Tls(TlsError::Tls(cause))) => {
            tls::refusal(cause).unwrap_or_else(|| Error::fatal(cause))
        }
        mysql_async::Error::Driver(DriverError::ConnectionClosed | DriverError::PacketOutOfOrder) => {
            Error::unavailable("the connection was closed")
        }
        mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            Error::fatal("the server has no TLS, which `tls` or `ssl-mode` requires")
        }
        other => Error::fatal(other),
    }
}

/// What the client library gives, in the engine's terms.
pub(crate) trait Explain<T> {
    /// For a statement that carries no records. `doing` follows "cannot".
    fn trying(self, doing: &str) -> Result<T>;
}

impl<T> Explain<T> for mysql_async::Result<T> {
    fn trying(self, doing: &str) -> Result<T> {
        self.map_err(|error| failed_to(doing, explain(&error)))
    }
}

/// The failure of something that no record is behind.
pub(crate) fn failed_to(doing: &str, error: Error) -> Error {
    let error = if error.is_about_a_record() { Error::fatal(error) } else { error };
    error.context(format_args!("cannot {doing}"))
}
