//! The `json` format with a registry: each message is the id of a JSON Schema, and then an object.

mod decoder;
mod encoder;
mod schema;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde::Deserialize;
use tailrace_core::format::{Decoder, Encoder, Format};
use tailrace_core::framing::{Charset, Scanner, Scanning};
use tailrace_core::{BoxFuture, Error, Frames, PlanError, Planning, Result};

use crate::registry::{Registry, RegistryOptions, Subject, Versions, without_registry};
use crate::values::Spelling;
use crate::whole_stream::WholeStream;
use decoder::{FramedDecoder, Objects};
use encoder::FramedEncoder;
use schema::Schema;

/// The options of `json` for a registry.
#[derive(Clone, Deserialize, schemars::JsonSchema)]
pub(crate) struct JsonRegistryOptions {
    #[serde(flatten)]
    registry: RegistryOptions,
    /// The registry's subject for the JSON Schema that is written. The default is `TOPIC-value`, or else `Row`.
    subject: Option<String>,
}

impl JsonRegistryOptions {
    /// `json`, in the registry's framing if there is a registry. `spelling` is how `json` writes values.
    pub fn wrap(
        self,
        json: Arc<dyn Format>,
        spelling: Spelling,
        cx: &Planning<'_>,
    ) -> Result<Arc<dyn Format>, PlanError> {
        match (self.registry.plan(cx)?, self.subject) {
            (Some(registry), subject) => {
                Ok(Arc::new(Framed { json, spelling, registry, subject, versions: Versions::Any }))
            }
            (None, Some(_)) => Err(without_registry("subject")),
            (None, None) => Ok(json),
        }
    }
}

#[derive(Clone)]
struct Framed {
    json: Arc<dyn Format>,
    spelling: Spelling,
    registry: Arc<Registry<Schema>>,
    subject: Option<String>,
    versions: Versions,
}

impl Framed {
    fn with_subject(&self, default: String, versions: Versions) -> Option<Arc<dyn Format>> {
        Some(Arc::new(Self { subject: self.subject.clone().or(Some(default)), versions, ..self.clone() }))
    }
}

impl Format for Framed {
    fn extension(&self) -> &str {
        "json-schema"
    }

    fn infer(&self, samples: &[Frames]) -> Result<SchemaRef> {
        let samples = Vec::from_iter(samples.iter().map(Objects::of));
        if samples.iter().all(|sample| sample.frames.is_empty())
            && let Some((_, error)) = samples.iter().flat_map(|sample| &sample.failed).next()
        {
            return Err(Error::fatal(format_args!("no record tells the columns: {error}")));
        }
        self.json.infer(&Vec::from_iter(samples.into_iter().map(|sample| sample.frames)))
    }

    fn charset(&self) -> Charset<'_> {
        Charset::Binary
    }

    fn scanner(&self, _scanning: &Scanning<'_>) -> Result<Option<Box<dyn Scanner>>> {
        Ok(Some(Box::new(WholeStream { may_be_empty: false })))
    }

    fn decoder(&self, columns: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        Ok(Box::new(FramedDecoder(self.json.decoder(columns)?)))
    }

    fn encoder(&self, columns: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        let name = self.subject.clone().unwrap_or_else(|| schema::TITLE.to_owned());
        Ok(Box::new(FramedEncoder {
            json: self.json.encoder(columns)?,
            schema: Schema::derive(columns.fields(), &self.spelling)?,
            registry: self.registry.clone(),
            subject: Subject { name, versions: self.versions.if_evolved(columns) },
            id: None,
        }))
    }

    fn for_topic(&self, topic: &str) -> Option<Arc<dyn Format>> {
        self.with_subject(format!("{topic}-value"), Versions::Any)
    }

    fn for_keys(&self, topic: &str) -> Option<Arc<dyn Format>> {
        self.with_subject(format!("{topic}-key"), Versions::OnlyFirst)
    }

    fn probe(&self) -> Option<BoxFuture<Result<()>>> {
        Some(self.registry.clone().probe())
    }
}
