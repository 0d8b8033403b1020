//! Requests to a registry, and what its refusals mean.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{StatusCode, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tailrace_core::{Error, PlanError, Planning, Result, tls};
use url::Url;

use super::RegistryOptions;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const TIMEOUT: Duration = Duration::from_secs(30);
const ANSWER_BYTES: usize = 16 << 20;

pub(super) struct Client {
    http: reqwest::Client,
    /// With no credentials, so that a message may show it.
    url: Url,
    login: Option<(String, Option<String>)>,
}

impl Client {
    pub fn new(url: &str, options: &RegistryOptions, cx: &Planning<'_>) -> Result<Self, PlanError> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let not_a_url = || PlanError::new("this is not the URL of a registry").hint("such as `http://localhost:8081`");
        let mut url = parsed.ok_or_else(|| not_a_url().at("registry"))?;
        let unescape = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = options.user.clone().or_else(|| Some(unescape(url.username())).filter(|user| !user.is_empty()));
        let password = options.password.clone().or_else(|| url.password().map(unescape));
        if user.is_none() && password.is_some() {
            return Err(PlanError::new("a password needs a `user`").at_key("password"));
        }
        url.set_username("").and(url.set_password(None)).map_err(|()| not_a_url().at("registry"))?;
        if options.tls.is_some() && url.scheme() == "http" {
            return Err(PlanError::new("`tls` is for a registry whose URL starts with `https://`").at_key("tls"));
        }
        let tls = options.tls.clone().unwrap_or_default().plan(cx).map_err(|error| error.at("tls"))?;
        let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let http = if is_local { reqwest::Client::builder().no_proxy() } else { reqwest::Client::builder() }
            .tls_backend_preconfigured(tls)
            .timeout(TIMEOUT)
            .redirect(redirect::Policy::none())
            // A kept connection would be driven by the worker that opened it, however busy that one is.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| PlanError::new(error).at("registry"))?;
        Ok(Self { http, url, login: user.map(|user| (user, password)) })
    }

    fn url_of(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    pub async fn ask<T: DeserializeOwned>(&self, path: &[&str], body: Option<&Value>) -> Result<T> {
        self.send(self.url_of(path), body).await
    }

    /// Gets a version even if it has since been deleted, which the registry only hides.
    pub async fn get_even_deleted<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        let mut url = self.url_of(path);
        url.query_pairs_mut().append_pair("deleted", "true");
        self.send(url, None).await
    }

    /// Gets `url`, or posts `body` to it. The error for what the registry does not have is about the record.
    async fn send<T: DeserializeOwned>(&self, url: Url, body: Option<&Value>) -> Result<T> {
        let mut request = match body {
            Some(body) => self.http.post(url).header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_string()),
            None => self.http.get(url),
        };
        if let Some((user, password)) = &self.login {
            request = request.basic_auth(user, password.as_ref());
        }
        let request = request.header(ACCEPT, format!("{MEDIA_TYPE}, application/json"));
        let mut response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let mut answer = Vec::new();
        while let Some(part) = response.chunk().await.map_err(|error| self.unreachable(&error))? {
            answer.extend_from_slice(&part);
            if answer.len() > ANSWER_BYTES {
                return Err(Error::fatal(format_args!("{self} gave an answer of over 16MiB")));
            }
        }
        match response.status() {
            status if status.is_success() => serde_json::from_slice(&answer).map_err(|_| {
                Error::fatal(format_args!("{self} does not answer as a schema registry does: check `registry`"))
            }),
            status => Err(self.refusal(status, &serde_json::from_slice(&answer).unwrap_or_default())),
        }
    }

    fn unreachable(&self, error: &reqwest::Error) -> Error {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        match (tls::refusal(error), causes.last()) {
            (Some(refusal), _) => refusal.context(self),
            (None, cause) => Error::unavailable(format_args!("cannot reach {self}: {}", cause.unwrap_or(error))),
        }
    }

    fn refusal(&self, status: StatusCode, answer: &Value) -> Error {
        let said: String = answer["message"].as_str().unwrap_or_default().chars().take(1000).collect();
        let said = if said.is_empty() { status.to_string() } else { format!("{status}: {said}") };
        match (status.as_u16(), answer["error_code"].as_u64()) {
            (401 | 403, _) => {
                Error::fatal(format_args!("{self} refused access ({status}): check `user` and `password`"))
            }
            // A bare 404 is for a wrong path, which is no record's fault.
            (404, Some(40400..40500)) => Error::invalid(format_args!("{self} does not have it")),
            (408 | 429 | 500.., _) => Error::unavailable(format_args!("{self} answered {said}")),
            (409 | 422, _) => Error::fatal(format_args!("{self} refused the schema ({said})")),
            _ => Error::fatal(format_args!("{self} answered {said}: check `registry`")),
        }
    }
}

impl std::fmt::Display for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the schema registry at {}", self.url)
    }
}
