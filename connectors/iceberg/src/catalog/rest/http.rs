//! One exchange with a REST catalog or its OAuth server, and what their errors say.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::{self, HeaderMap};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;
use tailrace_core::tls::{self, rustls};
use tailrace_core::{Error, PlanError, Result};
use tailrace_file::s3;
use tokio_util::task::AbortOnDropHandle;
use url::{Host, Url};

use crate::catalog::metadata_file::MAX_BYTES;

const MAX_MESSAGE_CHARS: usize = 500;
const CONNECTING: Duration = Duration::from_secs(10);
/// Servers commonly close a connection after 30 s. A commit that is sent just then would have an unknown outcome.
const IDLING: Duration = Duration::from_secs(20);

pub fn plan_url(text: &str) -> Result<Url, PlanError> {
    let wrong = |why: &dyn std::fmt::Display| {
        PlanError::new(format_args!("this is not a URL: {why}")).hint("write one such as `https://HOST/PATH`")
    };
    let url = Url::parse(text.trim()).map_err(|error| wrong(&error))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(wrong(&"it starts with neither `http://` nor `https://`"));
    } else if !url.username().is_empty() || url.password().is_some() {
        return Err(PlanError::new("this URL cannot hold a user or a password")
            .hint("use `token`, or `client_id` and `client_secret`"));
    }
    Ok(url)
}

pub struct Http {
    tls: rustls::ClientConfig,
    timeout: Duration,
    /// What an error might repeat from its request, longest first.
    secrets: Arc<[String]>,
    /// For other machines, and for this one, which is not reached through a proxy.
    clients: [OnceLock<Result<Client>>; 2],
}

pub struct Reply {
    pub status: u16,
    pub tag: Option<String>,
    pub body: Vec<u8>,
    /// The `type` of an error, such as `NoSuchTableException`.
    pub kind: String,
    /// An error in the server's words, with no secret in them.
    pub said: String,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Whether the same request may pass later.
    pub fn is_passing(&self) -> bool {
        matches!(self.status, 408 | 429 | 500 | 502..)
    }

    fn new(status: u16, headers: &HeaderMap, body: Vec<u8>, secrets: &[&str]) -> Self {
        let tag = headers.get(header::ETAG).and_then(|tag| tag.to_str().ok()).map(str::to_owned);
        let mut reply = Self { status, tag, body, kind: String::new(), said: format!("status {status}") };
        if reply.is_success() {
            return reply;
        }
        let json = serde_json::from_slice::<Value>(&reply.body).unwrap_or_default();
        // The catalog's form, OAuth's, and a gateway's.
        let texts = |paths: &[&str]| paths.iter().find_map(|path| json.pointer(path)?.as_str()).unwrap_or_default();
        let (kind, message) =
            (texts(&["/error/type", "/error"]), texts(&["/error/message", "/error_description", "/message"]));
        let words = [kind, message].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ");
        let words = secrets.iter().fold(words, |words, secret| words.replace(secret, "***"));
        let words = words.lines().next().unwrap_or_default().replace(char::is_control, " ");
        if !words.is_empty() {
            reply.said = format!("{:.MAX_MESSAGE_CHARS$} (status {status})", words.trim_end_matches('.'));
        }
        reply.kind = kind.to_owned();
        reply
    }
}

impl Http {
    pub fn new(tls: rustls::ClientConfig, timeout: Duration, secrets: impl IntoIterator<Item = String>) -> Self {
        let encoded = |secret: &str| url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let mut secrets = Vec::from_iter(secrets.into_iter().flat_map(|secret| [encoded(&secret), secret]));
        // A shorter one would blot out parts of ordinary words.
        secrets.retain(|secret| secret.len() > 4);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { tls, timeout, secrets: secrets.into(), clients: Default::default() }
    }

    pub fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder> {
        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let client = self.clients[usize::from(is_local)].get_or_init(|| {
            // A redirect would take the client's secret to a server that the user did not name.
            let builder = Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .tls_backend_preconfigured(self.tls.clone())
                .user_agent(concat!("tailrace/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECTING)
                .pool_idle_timeout(IDLING)
                .timeout(self.timeout);
            if is_local { builder.no_proxy() } else { builder }.build().map_err(Error::fatal)
        });
        Ok(client.clone()?.request(method, url.clone()).header(header::ACCEPT, "application/json"))
    }

    pub async fn send(&self, mut request: RequestBuilder, url: &Url, token: Option<&str>) -> Result<Reply> {
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        let exchange = async move {
            let (mut response, mut body) = (request.send().await?, Vec::new());
            while let Some(chunk) = response.chunk().await?.filter(|_| body.len() < MAX_BYTES) {
                body.extend_from_slice(&chunk);
            }
            Ok::<_, reqwest::Error>((response, body))
        };
        let error = match AbortOnDropHandle::new(s3::spawn(exchange)?).await.map_err(Error::fatal)? {
            Ok((response, body)) => {
                let secrets = Vec::from_iter(token.into_iter().chain(self.secrets.iter().map(String::as_str)));
                return Ok(Reply::new(response.status().as_u16(), response.headers(), body, &secrets));
            }
            Err(error) => error.without_url(),
        };
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let why = match causes.last() {
            Some(cause) if error.is_connect() || !error.is_timeout() => format!("no answer ({cause})"),
            _ => format!("no answer within `catalog.timeout` ({:?})", self.timeout),
        };
        Err(tls::refusal(&error).unwrap_or_else(|| Error::unavailable(why)).context(url.origin().ascii_serialization()))
    }
}
