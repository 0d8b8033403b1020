//! Where the database is, and connections to it.

use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, Opts, OptsBuilder, Row, SslOpts, Value};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::tls::TlsOptions;
use tailrace_core::{Error, PlanError, Planning, Result};
use tokio::time::timeout;
use url::Url;

use crate::fault::Explain;

const LOGGING_IN: Duration = Duration::from_secs(30);
const KEEPALIVE: Duration = Duration::from_secs(20);
/// The most that the protocol carries. A row in the binlog may be larger than the server's `max_allowed_packet`.
const PACKET_BYTES: usize = 1 << 30;
const FORM: &str = "write `mysql://USER:PASSWORD@HOST:PORT/DATABASE`";

/// Text comes in its column's character set, as it does in the binlog. The rest undoes what a server may have set for
/// its sessions.
const SETTINGS: &str = "set names utf8mb4, character_set_results = binary, time_zone = '+00:00', \
    sql_mode = 'ALLOW_INVALID_DATES', autocommit = 1, completion_type = 0, transaction_isolation = 'REPEATABLE-READ', \
    max_execution_time = 0, sql_select_limit = 18446744073709551615, sql_safe_updates = 0, sql_quote_show_create = 1, \
    wait_timeout = 2147483, lock_wait_timeout = 30";

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ServerOptions {
    /// `mysql://USER:PASSWORD@HOST:PORT/DATABASE`, and after a `?` the parameter `ssl-mode`.
    url: String,
    /// The password, in place of one in the URL. It needs no escapes.
    password: Option<String>,
    /// Requires TLS, and verifies the server's certificate and name.
    tls: Option<TlsOptions>,
}

#[derive(Clone)]
pub(crate) struct Server {
    options: Opts,
    /// A server with no TLS will do.
    tls_is_optional: bool,
}

impl ServerOptions {
    pub fn plan(self, cx: &Planning<'_>) -> Result<Server, PlanError> {
        let (options, mode) = parse(&self.url).map_err(|error| error.at("url"))?;
        let tls_is_optional = mode == "preferred" && self.tls.is_none();
        let tls = match (self.tls, mode.as_str()) {
            (Some(_), "disabled") => {
                let error = PlanError::new("the URL says `ssl-mode=disabled`");
                return Err(error.hint("remove one of them").at_key("tls"));
            }
            (None, "disabled") => None,
            (None, "preferred" | "required") => {
                Some(SslOpts::default().with_danger_accept_invalid_certs(true).with_danger_skip_domain_validation(true))
            }
            (options, _) => Some(verified(&options.unwrap_or_default(), cx).map_err(|error| error.at("tls"))?),
        };
        let password = self.password.or(options.pass().map(str::to_owned));
        let options = OptsBuilder::from_opts(options).pass(password).ssl_opts(tls).prefer_socket(false);
        let options = options.tcp_keepalive(Some(KEEPALIVE)).max_allowed_packet(Some(PACKET_BYTES));
        let options = options.stmt_cache_size(2).connect_attribute("program_name", "tailrace");
        Ok(Server { options: options.into(), tls_is_optional })
    }
}

/// The options and the `ssl-mode` of a URL. No message repeats the URL, which may hold a password.
fn parse(url: &str) -> Result<(Opts, String), PlanError> {
    let invalid = |why: &dyn std::fmt::Display| PlanError::new(format_args!("the URL is not valid: {why}")).hint(FORM);
    if !url.starts_with("mysql://") {
        return Err(PlanError::new("this is not a MySQL URL").hint(FORM));
    }
    let (mut url, mut mode) = (Url::parse(url).map_err(|error| invalid(&error))?, "preferred".to_owned());
    for (name, value) in url.query_pairs() {
        mode = value.to_lowercase().replace('-', "_");
        let modes = ["disabled", "preferred", "required", "verify_ca", "verify_identity"];
        if name != "ssl-mode" || !modes.contains(&mode.as_str()) {
            let hint = format!("the only parameter is `ssl-mode`, which is one of {}", modes.join(", "));
            return Err(PlanError::new("the URL has a parameter that is not known").hint(hint));
        }
    }
    url.set_query(None);
    Ok((Opts::from_url(url.as_str()).map_err(|error| invalid(&error))?, mode))
}

fn verified(options: &TlsOptions, cx: &Planning<'_>) -> Result<SslOpts, PlanError> {
    // The library reads the files only when it connects, and says less about what is wrong with them.
    options.plan(cx)?;
    let roots = match &options.ca {
        Some(path) => vec![cx.path(path).into()],
        None => rustls_native_certs::load_native_certs().certs.iter().map(|root| root.to_vec().into()).collect(),
    };
    let identity = options.certificate.as_ref().zip(options.key.as_ref());
    let identity = identity.map(|(chain, key)| ClientIdentity::new(cx.path(chain).into(), cx.path(key).into()));
    Ok(SslOpts::default().with_root_certs(roots).with_disable_built_in_roots(true).with_client_identity(identity))
}

impl Server {
    /// Its host and port, for a message.
    pub fn address(&self) -> String {
        format!("{}:{}", self.options.ip_or_hostname(), self.options.tcp_port())
    }

    /// The database that the URL names.
    pub fn database(&self) -> Option<&str> {
        self.options.db_name().filter(|name| !name.is_empty())
    }

    pub async fn connect(&self) -> Result<Conn> {
        let doing = format!("connect to {}", self.address());
        let late = |_| Error::unavailable(format_args!("cannot {doing}: it does not answer"));
        timeout(LOGGING_IN, self.log_in()).await.map_err(late)?.trying(&doing)
    }

    async fn log_in(&self) -> mysql_async::Result<Conn> {
        // Every statement names its tables in full, and a sink may have yet to create the database.
        let options = OptsBuilder::from_opts(self.options.clone()).db_name(None::<String>);
        let mut connection = match Conn::new(options.clone()).await {
            Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) if self.tls_is_optional => {
                Conn::new(options.ssl_opts(None)).await?
            }
            other => other?,
        };
        connection.query_drop(SETTINGS).await?;
        Ok(connection)
    }
}

/// The rows of a query, with each value as text. A null is empty.
pub(crate) async fn texts(connection: &mut Conn, query: &str) -> mysql_async::Result<Vec<Vec<String>>> {
    let text = |value: Value| match value {
        Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        _ => String::new(),
    };
    connection.query_map(query, |row: Row| row.unwrap().into_iter().map(text).collect()).await
}

/// The first value that a query gives, as in [`texts`].
pub(crate) async fn text(connection: &mut Conn, query: &str) -> mysql_async::Result<String> {
    Ok(texts(connection, query).await?.into_iter().flatten().next().unwrap_or_default())
}
