//! The client of a schema registry that speaks Confluent's API. The workers share one, and so ask for each id once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tailrace_core::{Error, ErrorKind, PlanError, Planning, Result, tls};
use tokio::sync::Mutex;
use url::Url;

use super::options::RegistryOptions;
use super::schema::{Library, Schema};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const TIMEOUT: Duration = Duration::from_secs(30);
/// A replica may learn of a schema after its first message, so an id is not unknown for good.
const UNKNOWN_FOR: Duration = Duration::from_secs(5);
const MAX_CACHED: usize = 4096;
const MAX_REFERENCES: usize = 1000;
const ANSWER_BYTES: usize = 16 << 20;

type Lookup = (Result<Arc<Schema>>, Instant);

pub(super) struct Registry {
    client: Client,
    /// With no credentials, so that a message may show it.
    url: Url,
    login: Option<(String, Option<String>)>,
    registers: bool,
    schemas: Mutex<HashMap<u32, Lookup>>,
}

#[derive(Deserialize)]
struct Stored {
    schema: String,
    #[serde(rename = "schemaType")]
    language: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
struct Reference {
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Registered {
    id: u32,
}

impl Registry {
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
        let client = if is_local { Client::builder().no_proxy() } else { Client::builder() }
            .tls_backend_preconfigured(tls)
            .timeout(TIMEOUT)
            .redirect(redirect::Policy::none())
            // A kept connection would be driven by the worker that opened it, however busy that one is.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| PlanError::new(error).at("registry"))?;
        let login = user.map(|user| (user, password));
        Ok(Self { client, url, login, registers: options.register, schemas: Mutex::default() })
    }

    /// Asks for what a reader may, and takes the lack of it for an answer too.
    pub async fn probe(&self) -> Result<()> {
        match self.ask::<Stored>(&["schemas", "ids", "1"], None).await {
            Err(error) if !error.is_about_a_record() => Err(error),
            _ => Ok(()),
        }
    }

    /// The schema of this id. If there is none that can be read, the error is about the record.
    pub async fn schema(&self, id: u32) -> Result<Arc<Schema>> {
        let mut schemas = self.schemas.lock().await;
        if let Some((known, _)) = schemas.get(&id).filter(|(known, at)| known.is_ok() || at.elapsed() < UNKNOWN_FOR) {
            return known.clone();
        }
        let found = match self.fetch(id).await {
            Err(error) if !error.is_about_a_record() => return Err(error),
            found => found.map_err(|error| error.context(format_args!("the schema id {id}"))),
        };
        if schemas.len() >= MAX_CACHED {
            schemas.clear();
        }
        schemas.insert(id, (found.clone(), Instant::now()));
        found
    }

    async fn fetch(&self, id: u32) -> Result<Arc<Schema>> {
        // An id is a signed number, and a registry takes a larger one for a wrong path.
        let id = i32::try_from(id).map_err(|_| Error::invalid("no registry gives such an id"))?;
        let stored: Stored = self.ask(&["schemas", "ids", &id.to_string()], None).await?;
        if let Some(language) = stored.language.filter(|language| language != "AVRO") {
            return Err(Error::invalid(format_args!("it is {language}, not Avro")));
        }
        let (mut library, mut seen) = (Library::default(), HashSet::new());
        let mut pending = stored.references.unwrap_or_default();
        while let Some(reference) = pending.pop() {
            if seen.len() == MAX_REFERENCES {
                return Err(Error::invalid(format_args!("it refers to over {MAX_REFERENCES} others")));
            }
            if seen.insert(reference.clone()) {
                let Reference { subject, version } = reference;
                let mut url = self.url_of(&["subjects", &subject, "versions", &version.to_string()]);
                // Old messages still need a version that has since been deleted, which the registry only hides.
                url.query_pairs_mut().append_pair("deleted", "true");
                let other: Stored = self.send(url, None).await?;
                library.add(&format!("{subject}/{version}"), other.schema.as_bytes()).map_err(Error::invalid)?;
                pending.extend(other.references.into_iter().flatten());
            }
        }
        library.parse(stored.schema.as_bytes()).map(Arc::new).map_err(Error::invalid)
    }

    /// The id of `schema` under `subject`, or `None` if it is to be registered.
    pub async fn look_up(&self, subject: &str, schema: &Schema) -> Result<Option<u32>> {
        match self.ask::<Registered>(&["subjects", subject], Some(&json!({"schema": schema.text}))).await {
            Err(error) if error.is_about_a_record() && self.registers => Ok(None),
            Err(error) if error.is_about_a_record() => {
                Err(Error::fatal(format_args!("{error}: register the schema, or set `register: true`")))
            }
            found => found.map(|registered| Some(registered.id)),
        }
    }

    /// The subject's last version, if it has one that this client may read.
    pub async fn latest(&self, subject: &str) -> Result<Option<Arc<Schema>>> {
        let latest = async {
            self.schema(self.ask::<Registered>(&["subjects", subject, "versions", "latest"], None).await?.id).await
        };
        match latest.await {
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            found => Ok(found.ok()),
        }
    }

    /// Makes `schema` a version of `subject`, and gives its id or the registry's refusal.
    pub async fn register(&self, subject: &str, schema: &Schema) -> Result<Result<u32>> {
        // Some registries give a schema two versions if it is registered twice at once.
        let _turn = self.schemas.lock().await;
        if let Some(id) = self.look_up(subject, schema).await? {
            return Ok(Ok(id));
        }
        match self.ask::<Registered>(&["subjects", subject, "versions"], Some(&json!({"schema": schema.text}))).await {
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            outcome => Ok(outcome.map(|registered| registered.id)),
        }
    }

    fn url_of(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    async fn ask<T: DeserializeOwned>(&self, path: &[&str], body: Option<&Value>) -> Result<T> {
        self.send(self.url_of(path), body).await
    }

    /// Gets `url`, or posts `body` to it. The error for what the registry does not have is about the record.
    async fn send<T: DeserializeOwned>(&self, url: Url, body: Option<&Value>) -> Result<T> {
        let mut request = match body {
            Some(body) => self.client.post(url).header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_string()),
            None => self.client.get(url),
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

impl std::fmt::Display for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the schema registry at {}", self.url)
    }
}
