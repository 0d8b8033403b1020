//! The calls that the `hive` sink makes, all of which metastores 3 and 4 have. Numbers are those of `hive_metastore.thrift`.

use std::io::{self, ErrorKind};
use std::time::Duration;

use tailrace_core::{Error, PlanError, Result};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::catalog::{NO_STATISTICS, Partition, Table, TableName};
use super::thrift::{self, Answer, Struct, Value};

const DEFAULT_PORT: u16 = 9083;
const CONNECTING: Duration = Duration::from_secs(3);
pub(super) const ANSWERING: Duration = Duration::from_secs(60);
/// A new column is added to every partition, in one call.
const ALTERING: Duration = Duration::from_secs(3600);

/// The code of a call that failed inside the server.
const INTERNAL_ERROR: i32 = 6;
/// Without this capability, the metastore would refuse to describe some ACID tables.
const INSERT_ONLY_TABLES: i32 = 2;
/// How the metastore's message tells that the database behind it has failed.
const DATABASE_FAILURES: [&str; 4] =
    ["JDODataStoreException", "JDOFatalDataStoreException", "SQLTransient", "SQLNonTransientConnection"];
/// How MySQL and PostgreSQL say that a column's character set lacks a character.
const CHARSET_FAILURES: [&str; 5] = [
    "Cannot convert string",
    "Conversion from collation",
    "Illegal mix of collations",
    "Incorrect string value",
    "has no equivalent in encoding",
];

/// `HOST:PORT` for each address in `uris`, which is written as `hive.metastore.uris` is.
pub(super) fn addresses(uris: &str) -> Result<Vec<String>, PlanError> {
    let address = |uri: &str| {
        let rest = uri.trim().strip_prefix("thrift://").unwrap_or(uri.trim()).trim_end_matches('/');
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port > 0)?),
            None => (rest, DEFAULT_PORT),
        };
        let is_name = !host.is_empty() && host.chars().all(|c| c.is_alphanumeric() || "-._".contains(c));
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        (is_name || bracketed?.parse::<std::net::Ipv6Addr>().is_ok()).then(|| format!("{host}:{port}"))
    };
    let wrong = || PlanError::new("this is not the address of a metastore").hint("write `thrift://HOST:9083`");
    uris.split(',').map(|uri| address(uri).ok_or_else(wrong)).collect()
}

/// One connection. It is of no use after a call that failed or was dropped.
pub(super) struct Metastore {
    address: String,
    stream: BufReader<TcpStream>,
}

/// An exception that a method declares.
pub(super) struct Thrown {
    number: i16,
    pub message: String,
}

impl Metastore {
    /// Connects to the first that answers.
    pub(super) async fn connect(addresses: &[String]) -> Result<Self> {
        let mut failures = Vec::new();
        for address in addresses {
            match timeout(CONNECTING, TcpStream::connect(address)).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(stream) => return Ok(Self { address: address.clone(), stream: BufReader::new(stream) }),
                Err(error) => failures.push(format!("{address}: {error}")),
            }
        }
        Err(Error::unavailable(format_args!("cannot reach the metastore at {}", failures.join(", or at "))))
    }

    /// Whether it says that it is of Hive 4 or later. Earlier ones all say `3.0`.
    pub(super) async fn is_hive_4(&mut self) -> Result<bool> {
        let reply = match self.call("getVersion", Struct::new(), ANSWERING).await {
            Ok(reply) => reply.unwrap_or_default(),
            // A proxy may not know this call.
            Err(error) if error.kind() == tailrace_core::ErrorKind::Fatal => return Ok(false),
            Err(error) => return Err(error),
        };
        Ok(reply.text(0).split('.').next().and_then(|major| major.parse::<u32>().ok()).is_some_and(|major| major >= 4))
    }

    /// Whether its database has the characters of a partition's name.
    pub(super) async fn can_hold(&mut self, name: &TableName, partition: &str) -> Result<bool> {
        match self.call("get_partitions_by_names", named(name).with(3, Value::texts([partition])), ANSWERING).await? {
            Ok(_) => Ok(true),
            Err(thrown) if thrown.is_about_a_charset() => Ok(false),
            Err(thrown) => Err(thrown.into_error("read the partitions of", name)),
        }
    }

    pub(super) async fn database(&mut self, name: &TableName) -> Result<Option<Struct>> {
        match self.call("get_database", Struct::new().with(1, &*name.database), ANSWERING).await? {
            Ok(reply) => Ok(Some(reply.fields(0).clone())),
            Err(Thrown { number: 1, .. }) => Ok(None),
            Err(thrown) => Err(thrown.into_error("read the database of", name)),
        }
    }

    pub(super) async fn table(&mut self, name: &TableName) -> Result<Option<Table>> {
        let request = named(name).with(3, Struct::new().with(1, Value::numbers(&[INSERT_ONLY_TABLES])));
        match self.call("get_table_req", Struct::new().with(1, request), ANSWERING).await? {
            Ok(reply) => Ok(Some(Table(reply.fields(0).fields(1).clone()))),
            Err(Thrown { number: 2, .. }) => Ok(None),
            Err(thrown) => Err(thrown.into_error("read", name)),
        }
    }

    /// Gives `false` if someone else has just created it.
    pub(super) async fn create(&mut self, name: &TableName, table: Table) -> Result<bool> {
        // Otherwise it gathers statistics once, and drops the table's parameter that tells it not to.
        let context = Struct::new().with(1, Value::properties(&[NO_STATISTICS]));
        let arguments = Struct::new().with(1, table.0).with(2, context);
        match self.call("create_table_with_environment_context", arguments, ANSWERING).await? {
            Ok(_) => Ok(true),
            Err(Thrown { number: 1, .. }) => Ok(false),
            Err(thrown) => Err(thrown.into_error("create", name)),
        }
    }

    /// Partitions get the table's columns too, or Hive would not see the new ones in files that come later.
    pub(super) async fn alter(&mut self, name: &TableName, table: Table) -> Result<()> {
        let context = Struct::new().with(1, Value::properties(&[("CASCADE", "true")]));
        let arguments = named(name).with(3, table.0).with(4, context);
        let reply = self.call("alter_table_with_environment_context", arguments, ALTERING).await?;
        reply.map(drop).map_err(|thrown| thrown.into_error("change the columns of", name))
    }

    /// Leaves alone those that exist.
    pub(super) async fn add_partitions(&mut self, name: &TableName, partitions: Vec<Partition>) -> Result<()> {
        let partitions = Value::structs(partitions.into_iter().map(|partition| partition.0));
        let (if_not_exists, need_result) = (4, 5);
        let request = named(name).with(3, partitions).with(if_not_exists, true).with(need_result, false);
        match self.call("add_partitions_req", Struct::new().with(1, request), ANSWERING).await? {
            Ok(_) => Ok(()),
            Err(Thrown { number: 2, message }) => {
                Err(Error::unavailable(format_args!("another client is adding partitions to {name}: {message}")))
            }
            Err(thrown) => Err(thrown.into_error("add partitions to", name)),
        }
    }

    /// Those of the partitions, named as their folders are, that exist.
    pub(super) async fn partitions(&mut self, name: &TableName, names: Vec<&str>) -> Result<Vec<Partition>> {
        let reply = self.call("get_partitions_by_names", named(name).with(3, Value::texts(names)), ANSWERING).await?;
        let reply = reply.map_err(|thrown| thrown.into_error("read the partitions of", name))?;
        Ok(reply.list(0).iter().map(|partition| Partition(partition.fields().clone())).collect())
    }

    pub(super) async fn call(
        &mut self,
        method: &str,
        arguments: Struct,
        limit: Duration,
    ) -> Result<Result<Struct, Thrown>> {
        let exchange = async {
            self.stream.write_all(&thrift::call(method, arguments)).await?;
            thrift::answer(&mut self.stream).await
        };
        let answer = timeout(limit, exchange).await.unwrap_or_else(|late| Err(io::Error::from(late)));
        let address = &self.address;
        match answer {
            Ok(Answer::Reply(reply)) => {
                let thrown = reply.iter().find(|(number, _)| *number != 0);
                let thrown = thrown.map(|(number, error)| Thrown { number, message: error.fields().text(1).into() });
                Ok(thrown.map_or(Ok(reply), Err))
            }
            Ok(Answer::Exception(error)) if error.is(2, INTERNAL_ERROR) => {
                Err(Error::unavailable(format_args!("the metastore at {address} failed: {}", error.text(1))))
            }
            Ok(Answer::Exception(error)) => Err(Error::fatal(format_args!(
                "{address} is not a Hive metastore of version 3 or later: {}",
                error.text(1)
            ))),
            Err(error) if error.kind() == ErrorKind::InvalidData => Err(Error::fatal(format_args!(
                "{address} does not answer in plain Thrift: it is no metastore, or it wants Kerberos, TLS or HTTP, \
                 which tailrace does not speak"
            ))),
            Err(error) => Err(Error::unavailable(format_args!("no answer from the metastore at {address}: {error}"))),
        }
    }
}

impl Thrown {
    fn is_about_a_charset(&self) -> bool {
        CHARSET_FAILURES.iter().any(|failure| self.message.contains(failure))
    }

    pub(super) fn into_error(self, action: &str, name: &TableName) -> Error {
        if self.is_about_a_charset() {
            return Error::fatal(format_args!(
                "the metastore cannot {action} {name}, since its database lacks a character of a name: convert that \
                 database to UTF-8. Or go on with `--reset` of this sink, which leaves its files unregistered"
            ));
        }
        // A Java stack trace may follow.
        let message = format!("the metastore cannot {action} {name}: {}", self.message.lines().next().unwrap_or("?"));
        match DATABASE_FAILURES.iter().any(|failure| self.message.contains(failure)) {
            true => Error::unavailable(message),
            false => Error::fatal(message),
        }
    }
}

pub(super) fn named(name: &TableName) -> Struct {
    Struct::new().with(1, &*name.database).with(2, &*name.table)
}
