//! The OAuth server's token endpoint.

use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chrono::Utc;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, StatusCode};
use serde_json::Value;
use tailrace_core::tls::rustls::ClientConfig;
use tailrace_core::tls::{self, TlsOptions};
use tailrace_core::{Error, PlanError, Planning, Result};
use url::{Host, Url};

use super::{AUTHORITIES, CLIENT_ID, CLIENT_SECRET, Properties, SCOPE, URL};

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 1 << 20;
/// The life of a token of which neither the answer nor the token itself tells one.
const DEFAULT_LIFE_MS: i64 = 300_000;
const YOUTH_MS: i64 = 60_000;
/// The codes of RFC 6749. Nothing else of a refusal is shown, since it may quote the request.
const REFUSALS: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

pub(super) struct Endpoint {
    url: Url,
    client_id: String,
    client_secret: String,
    form: String,
    tls: ClientConfig,
}

/// Its times are the machine's, which unlike the monotonic clock go on while the machine is suspended.
pub(super) struct Token {
    pub text: CString,
    asked_ms: i64,
    life_ms: i64,
    is_refused: AtomicBool,
}

impl Token {
    fn age_ms(&self) -> i64 {
        Utc::now().timestamp_millis() - self.asked_ms
    }

    pub fn is_usable(&self) -> bool {
        !self.is_refused.load(Relaxed) && self.age_ms() < self.life_ms
    }

    /// Whether it is time for the next one.
    pub fn is_due(&self) -> bool {
        !self.is_usable() || self.age_ms() >= self.life_ms / 2
    }

    /// Whether a new one would fare no better with the brokers.
    pub fn is_new(&self) -> bool {
        self.age_ms() < YOUTH_MS.min(self.life_ms / 2)
    }

    pub fn note_refusal(&self) {
        self.is_refused.store(true, Relaxed);
    }
}

impl Endpoint {
    pub fn plan(properties: &Properties, cx: &Planning<'_>) -> Result<Self, PlanError> {
        // A secret from a file or a variable often ends in a line break.
        let optional = |name: &str| properties.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let required = |name| optional(name).ok_or_else(|| PlanError::new(format_args!("OAuth needs `{name}`")));
        let is_fit = |url: &Url| {
            ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.password().is_none()
        };
        let url = Url::parse(required(URL)?).ok().filter(is_fit);
        let url = url.ok_or_else(|| PlanError::new("expected an `https://` URL with no user or password").at(URL))?;
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials").extend_pairs(optional(SCOPE).map(|it| ("scope", it)));
        let mut tls = TlsOptions::default();
        tls.ca = optional(AUTHORITIES).filter(|path| *path != "probe").map(str::to_owned);
        let tls = tls.plan(cx).map_err(|error| PlanError::new(error.message).at(AUTHORITIES))?;
        let (client_id, client_secret) = (required(CLIENT_ID)?.to_owned(), required(CLIENT_SECRET)?.to_owned());
        Ok(Self { url, client_id, client_secret, form: form.finish(), tls })
    }

    /// It blocks, and so must not run on a runtime's thread.
    pub fn fetch(&self) -> Result<Token> {
        let (asked_ms, runtime) =
            (Utc::now().timestamp_millis(), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
        let answer = runtime.block_on(self.request());
        // A look-up of the host's name may still hang.
        runtime.shutdown_background();
        let token = answer.map_err(explain).and_then(|(status, body)| token(status, &body, asked_ms));
        let origin = self.url.origin().ascii_serialization();
        token.map_err(|error| error.context(format_args!("cannot get an OAuth token from {origin}")))
    }

    async fn request(&self) -> reqwest::Result<(StatusCode, Vec<u8>)> {
        let is_local = match self.url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        // A redirect would take the secret to a server that the user did not name.
        let builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .tls_backend_preconfigured(self.tls.clone())
            .user_agent(concat!("tailrace/", env!("CARGO_PKG_VERSION")))
            .timeout(TIMEOUT);
        let request = if is_local { builder.no_proxy() } else { builder }
            .build()?
            .post(self.url.clone())
            .basic_auth(&self.client_id, Some(&self.client_secret))
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(self.form.clone());
        let (mut response, mut body) = (request.send().await?, Vec::new());
        while let Some(chunk) = response.chunk().await?.filter(|_| body.len() < MOST_BYTES) {
            body.extend_from_slice(&chunk);
        }
        Ok((response.status(), body))
    }
}

fn explain(error: reqwest::Error) -> Error {
    let error = error.without_url();
    if let Some(refusal) = tls::refusal(&error) {
        return Error::fatal(refusal.to_string().replace("tls.ca`", &format!("{AUTHORITIES}`")));
    }
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Error::unavailable(format_args!("no answer ({})", causes.last().unwrap_or(&error)))
}

fn token(status: StatusCode, body: &[u8], asked_ms: i64) -> Result<Token> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let code = REFUSALS.iter().find(|code| answer["error"] == **code).map(|code| format!(" ({code})"));
    let said = format!("it answered {status}{}", code.unwrap_or_default());
    match status.as_u16() {
        200..=299 => {}
        408 | 429 | 500 | 502.. => return Err(Error::unavailable(said)),
        400 | 401 | 403 => {
            return Err(Error::fatal(format_args!("{said}: check `{CLIENT_ID}`, `{CLIENT_SECRET}` and `{SCOPE}`")));
        }
        _ => return Err(Error::fatal(format_args!("{said}: check `{URL}`"))),
    }
    let is_token = |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
    let missing = || Error::fatal(format_args!("its answer has no `access_token`: check `{URL}`"));
    let text = answer["access_token"].as_str().filter(is_token).ok_or_else(missing)?;
    // Some servers send the number as text.
    let seconds = answer["expires_in"].as_f64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
    let life_ms = seconds.map(|seconds| (seconds * 1000.0) as i64);
    let life_ms = life_ms.or_else(|| Some(expiry_ms(text)?.saturating_sub(asked_ms))).filter(|life_ms| *life_ms > 0);
    let (text, is_refused) = (CString::new(text).map_err(|_| missing())?, AtomicBool::new(false));
    Ok(Token { text, asked_ms, life_ms: life_ms.unwrap_or(DEFAULT_LIFE_MS), is_refused })
}

/// The claim `exp`, if the token is a JWT.
fn expiry_ms(token: &str) -> Option<i64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Some((serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()? * 1000.0) as i64)
}
