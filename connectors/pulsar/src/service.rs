//! Where the brokers are, and how a client signs in to them.

use std::fmt;
use std::io;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::tls::TlsOptions;
use tailrace_core::{PlanError, Planning};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::Url;

use crate::proto::{Connect, PROTOCOL_VERSION};

/// The options that the source and the sink share.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ServiceOptions {
    /// A broker or a proxy, as `pulsar://HOST:PORT`, or `pulsar+ssl://HOST:PORT` for TLS. Further hosts follow after commas.
    url: String,
    /// The token to sign in with.
    token: Option<String>,
    /// For `pulsar+ssl://`: whom to trust, and the client's own certificate, which signs it in if there is no `token`.
    tls: Option<TlsOptions>,
}

/// Planned [`ServiceOptions`].
pub(crate) struct Service {
    pub addresses: Vec<Address>,
    tls: Option<TlsConnector>,
    /// The name of the method, and its credentials.
    login: Option<(&'static str, String)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    host: String,
    port: u16,
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Address {
    /// Reads `HOST:PORT` or `HOST`, after any scheme.
    pub fn parse(text: &str, is_secure: bool) -> Option<Self> {
        let url = Url::parse(&format!("pulsar://{}", text.split_once("://").map_or(text, |(_, rest)| rest))).ok()?;
        let is_bare = !text.contains(['@', '?', '#']) && url.path().len() <= 1;
        let host = url.host_str().filter(|_| is_bare)?.to_owned();
        Some(Self { host, port: url.port().unwrap_or(if is_secure { 6651 } else { 6650 }) })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl ServiceOptions {
    pub fn plan(self, cx: &Planning<'_>) -> Result<Service, PlanError> {
        // The URL is never shown, since someone may have put a secret in it.
        let wrong = || {
            let error = PlanError::new("this is not the URL of a broker");
            error.hint("write `pulsar://HOST:6650`, or `pulsar+ssl://HOST:6651`").at("url")
        };
        let (is_secure, hosts) = match self.url.split_once("://") {
            Some(("pulsar", hosts)) => (false, hosts),
            Some(("pulsar+ssl", hosts)) => (true, hosts),
            _ => return Err(wrong()),
        };
        let addresses = hosts.split(',').map(|host| Address::parse(host.trim(), is_secure).ok_or_else(wrong));
        let addresses = addresses.collect::<Result<_, _>>()?;
        let has_certificate = self.tls.as_ref().is_some_and(|tls| tls.certificate.is_some());
        let tls = match (is_secure, self.tls) {
            (false, None) => None,
            (false, Some(_)) => {
                return Err(PlanError::new("`tls` needs a `url` that starts with `pulsar+ssl://`").at_key("tls"));
            }
            (true, tls) => Some(Arc::new(tls.unwrap_or_default().plan(cx).map_err(|error| error.at("tls"))?).into()),
        };
        let login = match self.token.as_deref().map(str::trim) {
            None | Some("") => has_certificate.then(|| ("tls", String::new())),
            Some(token) => Some(("token", token.to_owned())),
        };
        Ok(Service { addresses, tls, login })
    }
}

impl Service {
    pub fn is_secure(&self) -> bool {
        self.tls.is_some()
    }

    pub async fn open(&self, address: &Address) -> io::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect(address.to_string()).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(stream)) };
        let name = ServerName::try_from(address.host.trim_matches(['[', ']']).to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(tls.connect(name, stream).await?))
    }

    /// `behind_proxy` is the broker that a proxy is to pass the connection on to.
    pub fn greeting(&self, behind_proxy: Option<&Address>) -> Connect {
        let (method, credentials) = self.login.clone().unzip();
        Connect {
            client_version: concat!("tailrace-", env!("CARGO_PKG_VERSION")).to_owned(),
            protocol_version: PROTOCOL_VERSION,
            auth_method: method.map(str::to_owned),
            credentials,
            proxy_to_broker: behind_proxy.map(Address::to_string),
        }
    }
}

/// Its hosts, for messages.
impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.addresses.iter().map(Address::to_string)).join(","))
    }
}
