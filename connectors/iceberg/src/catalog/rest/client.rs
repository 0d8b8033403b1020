//! The requests to a REST catalog: where its configuration sends them, and with which headers.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use tailrace_core::{Error, PlanError, Planning, Result};
use tokio::sync::{OnceCell, Semaphore};
use url::Url;

use super::auth::Auth;
use super::http::{Http, Reply, plan_url};
use crate::catalog::CatalogOptions;
use crate::spec::metadata::Properties;

const MAX_REQUESTS: usize = 16;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct Client {
    /// It ends in `/v1/`.
    pub root: Url,
    pub warehouse: Option<String>,
    http: Http,
    auth: Auth,
    headers: HeaderMap,
    config: OnceCell<Config>,
    requests: Semaphore,
}

/// What the catalog says of itself.
pub struct Config {
    /// With its prefix. It ends in `/`.
    root: Url,
    pub properties: Properties,
}

/// What a request has besides its URL. One with a body is a POST.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub body: Option<&'a Value>,
    pub unless_tag: Option<&'a str>,
    /// It is tried before the catalog's own.
    pub token: Option<&'a str>,
}

fn with_version(mut url: Url) -> Url {
    let path = url.path().trim_end_matches('/');
    url.set_path(&format!("{}/v1/", path.strip_suffix("/v1").unwrap_or(path)));
    url
}

fn plan_headers(options: &CatalogOptions, auth: &Auth, is_vending: bool) -> Result<HeaderMap, PlanError> {
    let mut headers = HeaderMap::new();
    if is_vending {
        headers.insert("x-iceberg-access-delegation", HeaderValue::from_static("vended-credentials"));
    }
    for (key, value) in &options.headers {
        let wrong = |why| PlanError::new(format_args!("the header `{key}` {why}")).at_key(key).at("headers");
        let name = HeaderName::try_from(key).map_err(|_| wrong("has a character that no name may have"))?;
        if name.as_str().starts_with("content-") || name == header::TRANSFER_ENCODING {
            return Err(wrong("describes the body, so tailrace sets it"));
        } else if name == header::AUTHORIZATION && !matches!(auth, Auth::None) {
            return Err(wrong("is set by `token` or `client_id`"));
        }
        let value =
            HeaderValue::try_from(value.trim()).map_err(|_| wrong("has a line break or a control character"))?;
        headers.try_insert(name, value).map_err(|_| wrong("is one too many"))?;
    }
    Ok(headers)
}

impl Client {
    pub fn plan(cx: &Planning<'_>, options: &CatalogOptions, is_vending: bool) -> Result<Self, PlanError> {
        let root = with_version(plan_url(&options.url).map_err(|error| error.at("url"))?);
        if root.query().is_some() || root.fragment().is_some() {
            let error = PlanError::new("a catalog's URL has no `?` or `#`");
            return Err(error.hint("name a warehouse with `warehouse`").at("url"));
        }
        let auth = Auth::plan(options, &root)?;
        let is_secure =
            root.scheme() == "https" || matches!(&auth, Auth::Client(oauth) if oauth.url.scheme() == "https");
        if options.tls.is_some() && !is_secure {
            return Err(PlanError::new("`tls` needs a `url` with `https://`").at_key("tls"));
        }
        let tls = options.tls.clone().unwrap_or_default().plan(cx).map_err(|error| error.at("tls"))?;
        let timeout = options.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0);
        if timeout.is_zero() {
            return Err(PlanError::new("it must be longer than 0").at("timeout"));
        }
        let in_headers = options.headers.values().filter_map(|value| value.split_whitespace().last());
        let secrets = options.client_secret.as_deref().map(str::trim).into_iter().chain(in_headers);
        Ok(Self {
            http: Http::new(tls, timeout, secrets.map(str::to_owned)),
            headers: plan_headers(options, &auth, is_vending)?,
            warehouse: options.warehouse.clone(),
            config: OnceCell::new(),
            requests: Semaphore::new(MAX_REQUESTS),
            root,
            auth,
        })
    }

    pub async fn config(&self) -> Result<&Config> {
        self.config.get_or_try_init(|| self.fetch_config()).await
    }

    pub async fn fetch_config(&self) -> Result<Config> {
        #[derive(Deserialize)]
        struct Answer {
            #[serde(default)]
            defaults: Value,
            #[serde(default)]
            overrides: Value,
        }

        let mut url = self.root.join("config").map_err(Error::fatal)?;
        if let Some(warehouse) = &self.warehouse {
            url.query_pairs_mut().append_pair("warehouse", warehouse);
        }
        let reply = self.send(&url, Request::default()).await?;
        if !reply.is_success() {
            return Err(self.refusal(
                &reply,
                "give its configuration",
                ": check `catalog.url` and `catalog.warehouse`",
            ));
        }
        let answer = serde_json::from_slice::<Answer>(&reply.body).ok();
        let answer = answer.filter(|answer| answer.defaults.is_object() || answer.overrides.is_object());
        let Answer { defaults, overrides } = answer.ok_or_else(|| {
            Error::fatal(format_args!("{}config is not an Iceberg REST catalog's: check `catalog.url`", self.root))
        })?;
        // The credentials are for the server that the user named, so the catalog may move us only within that.
        let moved = overrides["uri"].as_str().and_then(|uri| plan_url(uri).ok());
        let mut root = moved.filter(|uri| uri.origin() == self.root.origin()).map_or(self.root.clone(), with_version);
        let properties = Properties::from_iter(properties(&defaults).chain(properties(&overrides)));
        if let Some(prefix) = properties.get("prefix").map(|it| it.trim_matches('/')).filter(|it| !it.is_empty()) {
            root.set_path(&format!("{}{prefix}/", root.path()));
        }
        Ok(Config { root, properties })
    }

    /// Sends a request again only if the catalog did not accept its token, and so did nothing.
    pub async fn send(&self, url: &Url, request: Request<'_>) -> Result<Reply> {
        let _permit = self.requests.acquire().await;
        let is_refused = |reply: &Reply| matches!(reply.status, 401 | 419);
        if request.token.is_some() {
            let reply = self.exchange(url, &request, request.token).await?;
            if !is_refused(&reply) {
                return Ok(reply);
            }
        }
        let token = self.auth.token(&self.http, None).await?;
        let reply = self.exchange(url, &request, token.as_deref()).await?;
        if !is_refused(&reply) || !matches!(self.auth, Auth::Client(_)) {
            return Ok(reply);
        }
        let token = self.auth.token(&self.http, token.as_deref()).await?;
        self.exchange(url, &request, token.as_deref()).await
    }

    async fn exchange(&self, url: &Url, request: &Request<'_>, token: Option<&str>) -> Result<Reply> {
        let mut builder = match request.body {
            Some(body) => self.http.request(Method::POST, url)?.json(body),
            None => self.http.request(Method::GET, url)?,
        };
        if let Some(tag) = request.unless_tag {
            builder = builder.header(header::IF_NONE_MATCH, tag);
        }
        self.http.send(builder.headers(self.headers.clone()), url, token).await
    }

    /// The error for a reply that is no success. `remedy` is for a request that is wrong in itself.
    pub fn refusal(&self, reply: &Reply, action: &str, remedy: &str) -> Error {
        let origin = self.root.origin().ascii_serialization();
        let message = format!("the catalog at {origin} cannot {action}: {}", reply.said);
        match reply.status {
            _ if reply.is_passing() => Error::unavailable(message),
            300..=399 => Error::fatal(format_args!("{message}: set `catalog.url` to where it redirects")),
            401 | 419 => Error::fatal(format_args!("{message}: {}", self.auth.remedy())),
            403 => Error::fatal(format_args!("{message}: grant that right in the catalog")),
            _ => Error::fatal(format_args!("{message}{remedy}")),
        }
    }
}

impl Config {
    pub fn namespaces(&self) -> Url {
        self.url("namespaces")
    }

    /// The tables of a namespace, whose levels have dots between, or else one of those tables.
    pub fn tables(&self, namespace: &str, table: Option<&str>) -> Url {
        let escaped = |name| utf8_percent_encode(name, ESCAPED).to_string();
        // The catalog gives it escaped.
        let separator = self.properties.get("namespace-separator").filter(|it| !it.is_empty()).map_or("%1F", |it| it);
        let namespace = Vec::from_iter(namespace.split('.').map(escaped)).join(separator);
        let table = table.map(|table| format!("/{}", escaped(table))).unwrap_or_default();
        self.url(&format!("namespaces/{namespace}/tables{table}"))
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.root.clone();
        url.set_path(&format!("{}{path}", self.root.path()));
        url
    }
}

/// The entries of a JSON object. Some servers send a number or a null where text is due.
pub fn properties(object: &Value) -> impl Iterator<Item = (String, String)> {
    object.as_object().into_iter().flatten().filter_map(|(name, value)| match value {
        Value::Null => None,
        Value::String(text) => Some((name.clone(), text.clone())),
        other => Some((name.clone(), other.to_string())),
    })
}
