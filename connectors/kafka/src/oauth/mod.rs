//! SASL OAUTHBEARER with client credentials. librdkafka's own implementation needs libcurl, so tailrace takes its
//! properties and fetches the tokens itself.
//!
//! An operator's clients share one token. Each gets it when it is made, and asks again every second or two through
//! librdkafka's callback. That callback never waits, since it may run on a worker's thread: it starts the renewal of a
//! token that is half used, and a later call finds the new one.

mod endpoint;
mod sign_in;

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tailrace_core::{PlanError, Planning, Result};

use crate::aside::aside;
use endpoint::{Endpoint, Token};
pub(crate) use sign_in::SignIn;

const METHOD: &str = "sasl.oauthbearer.method";
const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const AUTHORITIES: &str = "https.ca.location";
/// With this, librdkafka makes unsigned tokens by itself.
const UNSECURED: &str = "enable.sasl.oauthbearer.unsecure.jwt";

/// The time between two tries at a renewal.
const BACKOFF: Duration = Duration::from_secs(2);

type Properties = BTreeMap<String, String>;

pub(crate) struct OAuth {
    endpoint: Endpoint,
    /// Names and values, in turn.
    extensions: Vec<CString>,
    token: Mutex<Option<Arc<Token>>>,
    /// Held during a request, with the time at which the last renewal failed.
    fetching: Mutex<Option<Instant>>,
}

impl OAuth {
    /// Takes its own out of `properties`. Paths of errors start within those.
    pub fn plan(properties: &mut Properties, cx: &Planning<'_>) -> Result<Option<Arc<Self>>, PlanError> {
        let names = [METHOD, URL, CLIENT_ID, CLIENT_SECRET, SCOPE, EXTENSIONS, AUTHORITIES];
        let own = Properties::from_iter(names.iter().filter_map(|name| properties.remove_entry(*name)));
        let is = |name: &str, values: &[&str]| {
            properties.get(name).is_some_and(|set| values.iter().any(|value| set.eq_ignore_ascii_case(value)))
        };
        if !is("sasl.mechanism", &["OAUTHBEARER"]) && !is("sasl.mechanisms", &["OAUTHBEARER"]) {
            let unused = |name| PlanError::new(format_args!("`{name}` needs `sasl.mechanism: OAUTHBEARER`"));
            return own.keys().next().map_or(Ok(None), |name| Err(unused(name).at_key(name)));
        } else if is(UNSECURED, &["true"]) && !own.contains_key(URL) {
            return Ok(None);
        } else if !is("security.protocol", &["sasl_ssl", "sasl_plaintext"]) {
            return Err(PlanError::new("OAuth needs `security.protocol: sasl_ssl`, or else `sasl_plaintext`"));
        } else if own.get(METHOD).is_some_and(|method| !method.eq_ignore_ascii_case("oidc")) {
            return Err(PlanError::new("the only method is `oidc`").hint("remove it").at(METHOD));
        }
        let extensions = own.get(EXTENSIONS).map(|list| extensions(list)).transpose()?.unwrap_or_default();
        let (endpoint, token, fetching) = (Endpoint::plan(&own, cx)?, Mutex::default(), Mutex::default());
        Ok(Some(Arc::new(Self { endpoint, extensions, token, fetching })))
    }

    fn current(&self) -> Option<Arc<Token>> {
        self.token.lock().clone()
    }

    /// A token for a new client. It blocks.
    fn token(&self) -> Result<Arc<Token>> {
        let mut failed_at = self.fetching.lock();
        let current = self.current();
        if let Some(current) = current.clone().filter(|token| !token.is_due()) {
            return Ok(current);
        }
        match self.endpoint.fetch() {
            Ok(token) => {
                *failed_at = None;
                Ok(self.token.lock().insert(token.into()).clone())
            }
            Err(error) => {
                let has_failed_before = failed_at.replace(Instant::now()).is_some();
                let current = current.filter(|token| token.is_usable()).ok_or_else(|| error.clone())?;
                if !has_failed_before {
                    tracing::warn!("{error}; using the last token until it expires");
                }
                Ok(current)
            }
        }
    }

    /// The newest token, whose renewal is started if that is due. It does not block.
    fn latest(self: &Arc<Self>) -> Option<Arc<Token>> {
        let is_free = || self.fetching.try_lock().is_some_and(|failed| failed.is_none_or(|at| at.elapsed() >= BACKOFF));
        let token = self.current()?;
        if token.is_due() && is_free() {
            let shared = self.clone();
            drop(aside(move || shared.token()));
        }
        Some(token)
    }
}

/// Reads `NAME=VALUE,NAME=VALUE`, by the rules of RFC 7628.
fn extensions(list: &str) -> Result<Vec<CString>, PlanError> {
    let is_name = |name: &str| !["", "auth"].contains(&name) && name.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_value = |value: &str| value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
    let extension = |pair: &str| {
        let (name, value) = pair.trim().split_once('=').filter(|(name, value)| is_name(name) && is_value(value))?;
        Some([CString::new(name).ok()?, CString::new(value).ok()?])
    };
    let pairs = list.split(',').filter(|pair| !pair.trim().is_empty()).map(extension).collect::<Option<Vec<_>>>();
    let error = || PlanError::new("expected `NAME=VALUE` pairs between commas, with only letters in each name");
    Ok(pairs.ok_or_else(|| error().at(EXTENSIONS))?.concat())
}
