//! The bearer token of a request: the user's own, or one that is fetched with OAuth client credentials.

use std::time::{Duration, Instant};

use reqwest::header;
use serde::Deserialize;
use serde_json::Value;
use tailrace_core::{Error, PlanError, Result};
use tokio::sync::Mutex;
use url::Url;

use super::http::{Http, plan_url};
use crate::catalog::CatalogOptions;

/// A token is renewed this long before it expires, or else when half of its time has passed.
const MARGIN: Duration = Duration::from_secs(300);

pub enum Auth {
    None,
    Token(String),
    Client(Box<OAuth>),
}

pub struct OAuth {
    pub url: Url,
    form: String,
    /// The token, and when to renew it.
    current: Mutex<Option<(String, Option<Instant>)>>,
}

pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

impl Auth {
    /// `root` is the catalog's URL, with `/v1/`.
    pub fn plan(options: &CatalogOptions, root: &Url) -> Result<Self, PlanError> {
        let for_oauth =
            [("client_secret", &options.client_secret), ("scope", &options.scope), ("token_url", &options.token_url)];
        match (&options.token, &options.client_id, &options.client_secret) {
            (Some(_), Some(_), _) => Err(PlanError::new("`token` and `client_id` are two ways to sign in")
                .hint("remove one")
                .at_key("token")),
            (_, None, _) if let Some((option, _)) = for_oauth.iter().find(|(_, value)| value.is_some()) => {
                Err(PlanError::new(format_args!("`{option}` needs a `client_id`")).at_key(option))
            }
            (None, None, _) => Ok(Self::None),
            // A token from a file or a variable often ends in a line break.
            (Some(token), None, _) if is_token(token.trim()) => Ok(Self::Token(token.trim().to_owned())),
            (Some(_), None, _) => {
                Err(PlanError::new("a token has one or more ASCII characters, and no space").at("token"))
            }
            (None, Some(_), None) => Err(PlanError::new("`client_id` needs a `client_secret`").at_key("client_id")),
            (None, Some(id), Some(secret)) => {
                let own = || format!("{root}oauth/tokens");
                let url =
                    plan_url(&options.token_url.clone().unwrap_or_else(own)).map_err(|error| error.at("token_url"))?;
                let mut form = url::form_urlencoded::Serializer::new(String::new());
                form.append_pair("grant_type", "client_credentials");
                form.append_pair("client_id", id.trim()).append_pair("client_secret", secret.trim());
                match options.scope.as_deref().unwrap_or("catalog") {
                    "" => {}
                    scope => drop(form.append_pair("scope", scope)),
                }
                Ok(Self::Client(Box::new(OAuth { url, form: form.finish(), current: Mutex::default() })))
            }
        }
    }

    /// The token for the next request. With OAuth it is newer than `refused`.
    pub async fn token(&self, http: &Http, refused: Option<&str>) -> Result<Option<String>> {
        let oauth = match self {
            Self::None => return Ok(None),
            Self::Token(token) => return Ok(Some(token.clone())),
            Self::Client(oauth) => oauth,
        };
        let mut current = oauth.current.lock().await;
        let is_good = |(token, renewal): &(String, Option<Instant>)| {
            Some(token.as_str()) != refused && renewal.is_none_or(|renewal| Instant::now() < renewal)
        };
        if !current.as_ref().is_some_and(is_good) {
            *current = Some(oauth.fetch(http).await?);
        }
        Ok(current.as_ref().map(|(token, _)| token.clone()))
    }

    /// What to do when the catalog does not know who we are.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::None => "give `catalog` a `token`, or a `client_id` and a `client_secret`",
            Self::Token(_) => "check `catalog.token`, which may have expired",
            Self::Client(_) => "check `catalog.scope` and `catalog.token_url`, since it refuses a new token",
        }
    }
}

impl OAuth {
    async fn fetch(&self, http: &Http) -> Result<(String, Option<Instant>)> {
        #[derive(Deserialize)]
        struct Issued {
            access_token: String,
            /// Some servers send it as text.
            #[serde(default)]
            expires_in: Value,
        }

        let start = Instant::now();
        let request = http.request(reqwest::Method::POST, &self.url)?;
        let request = request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(self.form.clone());
        let reply = http.send(request, &self.url, None).await?;
        let refused = format!("cannot get a token from {}", self.url.origin().ascii_serialization());
        if reply.is_passing() {
            return Err(Error::unavailable(reply.said).context(refused));
        } else if !reply.is_success() {
            let remedy = match reply.status {
                300..=399 | 404 | 405 | 501 => "name the OAuth server's token endpoint in `catalog.token_url`",
                _ => "check `client_id`, `client_secret` and `scope` of `catalog`",
            };
            return Err(Error::fatal(format_args!("{refused}: {}: {remedy}", reply.said)));
        }
        // The parser's error might quote the token.
        let issued = serde_json::from_slice::<Issued>(&reply.body).ok().filter(|issued| is_token(&issued.access_token));
        let Issued { access_token, expires_in } = issued.ok_or_else(|| {
            Error::fatal(format_args!("{refused}: its answer has no `access_token`. Check `catalog.token_url`"))
        })?;
        let life = expires_in.as_u64().or_else(|| expires_in.as_str()?.parse().ok()).map(Duration::from_secs);
        Ok((access_token, life.and_then(|life| start.checked_add(life - MARGIN.min(life / 2)))))
    }
}
