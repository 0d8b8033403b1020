//! A schema registry that speaks Confluent's API. The workers share one client, and so ask for each id once.

#[cfg_attr(not(feature = "registry"), path = "no_client.rs")]
mod client;
mod options;
mod subject;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::datatypes::Fields;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailrace_core::{BoxFuture, Error, ErrorKind, Result};
use tokio::sync::Mutex;

use client::Client;
pub(crate) use options::{RegistryOptions, without_registry};
pub(crate) use subject::{Subject, Versions};

/// A replica may learn of a schema after its first message, so an id is not unknown for good.
const UNKNOWN_FOR: Duration = Duration::from_secs(5);
const MAX_CACHED: usize = 4096;
const MAX_REFERENCES: usize = 1000;
/// Apicurio may refuse a schema only because another client is registering one at that moment.
const REGISTER_TRIES: usize = 3;
/// The type of a schema that names none.
const AVRO: &str = "AVRO";

/// What a message begins with, if it is of the schema with this id.
pub(crate) fn header(id: u32) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes()].concat()
}

/// A message's schema id and the rest, if it begins as a registry's messages do.
pub(crate) fn split_id(message: &[u8]) -> Option<(u32, &[u8])> {
    let (id, record) = message.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), record))
}

/// The error for a message that has no [`header`].
pub(crate) fn without_header() -> Error {
    Error::invalid("the message does not begin with a zero byte and a schema's id, as those of a `registry` do")
}

/// A schema in one of the languages that a registry keeps.
pub(crate) trait Language: Sized + Send + Sync + 'static {
    /// The registry's `schemaType`.
    const TYPE: &'static str;
    /// What users call the language.
    const NAME: &'static str;

    /// Reads a stored schema, given the text of all that it refers to.
    fn from_registry(text: &str, imports: Vec<(Reference, String)>) -> Result<Self, String>;

    fn text(&self) -> &str;

    /// Its columns, which say how two versions differ.
    fn fields(&self) -> Option<Fields>;

    /// The body of a request to find or register a schema.
    fn request(text: &str, references: &[Reference]) -> Value {
        let mut request = json!({"schema": text});
        if Self::TYPE != AVRO {
            request["schemaType"] = Self::TYPE.into();
        }
        if !references.is_empty() {
            request["references"] = json!(references);
        }
        request
    }
}

/// Where a schema's import is kept.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Reference {
    #[serde(default)]
    pub name: String,
    pub subject: String,
    pub version: i64,
}

#[derive(Deserialize)]
struct Stored {
    schema: String,
    #[serde(rename = "schemaType")]
    language: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Registered {
    id: u32,
    version: Option<i64>,
}

type Lookup<S> = (Result<Arc<S>>, Instant);

pub(crate) struct Registry<S> {
    client: Client,
    /// Whether a schema that its subject lacks is registered.
    pub registers: bool,
    schemas: Mutex<HashMap<u32, Lookup<S>>>,
}

impl<S: Language> Registry<S> {
    fn new(client: Client, registers: bool) -> Self {
        Self { client, registers, schemas: Mutex::default() }
    }

    /// Asks for what a reader may, and takes the lack of it for an answer too.
    pub fn probe(self: Arc<Self>) -> BoxFuture<Result<()>> {
        Box::pin(async move {
            match self.client.ask::<Stored>(&["schemas", "ids", "1"], None).await {
                Err(error) if !error.is_about_a_record() => Err(error),
                _ => Ok(()),
            }
        })
    }

    /// The schema of this id. If there is none that can be read, the error is about the record.
    pub async fn schema(&self, id: u32) -> Result<Arc<S>> {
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

    async fn fetch(&self, id: u32) -> Result<Arc<S>> {
        // An id is a signed number, and a registry takes a larger one for a wrong path.
        let id = i32::try_from(id).map_err(|_| Error::invalid("no registry gives such an id"))?;
        let stored: Stored = self.client.ask(&["schemas", "ids", &id.to_string()], None).await?;
        let language = stored.language.as_deref().unwrap_or(AVRO);
        if language != S::TYPE {
            return Err(Error::invalid(format_args!("it is {language}, not {}", S::NAME)));
        }
        let (mut imports, mut seen) = (Vec::new(), HashSet::new());
        let mut pending = stored.references.unwrap_or_default();
        while let Some(reference) = pending.pop() {
            if seen.len() == MAX_REFERENCES {
                return Err(Error::invalid(format_args!("it refers to over {MAX_REFERENCES} others")));
            }
            if seen.insert(reference.clone()) {
                let version = reference.version.to_string();
                // Old messages still need a version that has since been deleted.
                let other: Stored =
                    self.client.get_even_deleted(&["subjects", &reference.subject, "versions", &version]).await?;
                pending.extend(other.references.into_iter().flatten());
                imports.push((reference, other.schema));
            }
        }
        S::from_registry(&stored.schema, imports).map(Arc::new).map_err(Error::invalid)
    }

    /// The id and the schema of the subject's last version.
    pub async fn newest(&self, subject: &str) -> Result<(u32, Arc<S>)> {
        let id = self.client.ask::<Registered>(&["subjects", subject, "versions", "latest"], None).await?.id;
        Ok((id, self.schema(id).await?))
    }

    /// The same, if it has one that this client may read.
    pub async fn latest(&self, subject: &str) -> Result<Option<(u32, Arc<S>)>> {
        match self.newest(subject).await {
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            found => Ok(found.ok()),
        }
    }

    /// The reference to an import, which is kept in the subject of its name, as Confluent's clients do.
    #[cfg_attr(not(feature = "protobuf"), expect(dead_code))]
    pub async fn import(&self, name: &str, text: &str, references: &[Reference]) -> Result<Reference> {
        let request = S::request(text, references);
        self.register(name, &request).await?.map_err(Error::fatal)?;
        let version = self.look_up(name, &request).await?.and_then(|known| known.version);
        let version = version.ok_or_else(|| Error::unavailable("the registry does not show its version yet"))?;
        Ok(Reference { name: name.to_owned(), subject: name.to_owned(), version })
    }

    /// The subject's version of a schema, or `None` if that is to be registered.
    async fn look_up(&self, subject: &str, request: &Value) -> Result<Option<Registered>> {
        match self.client.ask(&["subjects", subject], Some(request)).await {
            Err(error) if error.is_about_a_record() && self.registers => Ok(None),
            Err(error) if error.is_about_a_record() => {
                Err(Error::fatal(format_args!("{error}: register the schema, or set `register: true`")))
            }
            found => found.map(Some),
        }
    }

    /// Makes a schema a version of `subject`, and gives its id or the registry's refusal.
    async fn register(&self, subject: &str, request: &Value) -> Result<Result<u32>> {
        // Some registries give a schema two versions if it is registered twice at once.
        let _turn = self.schemas.lock().await;
        let mut tries_left = REGISTER_TRIES;
        loop {
            if let Some(known) = self.look_up(subject, request).await? {
                return Ok(Ok(known.id));
            }
            tries_left -= 1;
            match self.client.ask::<Registered>(&["subjects", subject, "versions"], Some(request)).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                Err(_) if tries_left > 0 => {}
                outcome => return Ok(outcome.map(|registered| registered.id)),
            }
        }
    }
}
