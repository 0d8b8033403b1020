//! The `avro` format: container files, and messages that are bare or name their schema.

mod binary;
pub(crate) mod connect;
mod container;
pub(crate) mod options;
mod read;
mod registry;
mod schema;
mod settings;
mod write;

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_core::format::{Decoder, Encoder, FileWriting, Format};
use tailrace_core::framing::{Charset, Scanner, Scanning};
use tailrace_core::{BoxFuture, Frames, Operator, PlanError, Planning, Result};

use crate::registry::{Subject, Versions, without_registry};
use container::{ContainerScanner, ContainerWriting};
use options::{Avro, SINGLE_OBJECT};
use read::AvroDecoder;
use schema::Schema;
use settings::Settings;
use write::{AvroEncoder, Heading};

fn load(folder: &Path, path: &str) -> Result<Arc<Schema>, PlanError> {
    if path.trim_start().starts_with(['{', '[']) {
        return Err(PlanError::new("expected the path of an .avsc file, not its content"));
    }
    let failed = |reason| PlanError::new(format_args!("cannot read the Avro schema `{path}`: {reason}"));
    Schema::load(&folder.join(path)).map(Arc::new).map_err(failed)
}

impl Operator for Avro {
    const TYPE: &'static str = "avro";
    type Plan = Arc<dyn Format>;

    fn plan(self, cx: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        if self.subject.is_some() && self.registry.registry.is_none() {
            return Err(without_registry("subject"));
        }
        let listed = |(index, path): (usize, &String)| load(cx.folder(), path).map_err(|error| error.at(index));
        let schemas = self.schemas.iter().enumerate().map(listed).collect::<Result<Vec<_>, _>>();
        let schemas = schemas.map_err(|error| error.at("schemas"))?;
        let schema = self.schema.as_ref().map(|path| load(cx.folder(), path).map_err(|error| error.at("schema")));
        let settings = Settings {
            schema: schema.transpose()?.or_else(|| schemas.last().cloned()),
            schemas,
            registry: self.registry.plan(cx)?,
            compression: self.compression,
            spelling: self.times.plan()?,
            warned: Default::default(),
        };
        Ok(Arc::new(AvroFormat { settings: Arc::new(settings), subject: self.subject, versions: Versions::SameScales }))
    }
}

struct AvroFormat {
    settings: Arc<Settings>,
    subject: Option<String>,
    versions: Versions,
}

impl AvroFormat {
    fn with_subject(&self, default: String, versions: Versions) -> Arc<dyn Format> {
        Arc::new(Self { settings: self.settings.clone(), subject: self.subject.clone().or(Some(default)), versions })
    }
}

impl Format for AvroFormat {
    fn extension(&self) -> &str {
        "avro"
    }

    fn schema(&self) -> Option<SchemaRef> {
        self.settings.schema.as_ref()?.reader_columns().ok()
    }

    fn infer(&self, samples: &[Frames]) -> Result<SchemaRef> {
        AvroDecoder::infer(&self.settings, samples)
    }

    fn charset(&self) -> Charset<'_> {
        Charset::Binary
    }

    fn scanner(&self, scanning: &Scanning<'_>) -> Result<Option<Box<dyn Scanner>>> {
        Ok(Some(Box::new(ContainerScanner::resume(scanning)?)))
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        Ok(Box::new(AvroDecoder::new(&self.settings, schema)?))
    }

    fn encoder(&self, columns: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        let records = self.settings.records(columns)?;
        let schema = records.schema();
        let heading = match &self.settings.registry {
            Some(registry) => {
                let own_name = Some(&schema[schema.root].name).filter(|name| !name.is_empty());
                let subject = self.subject.as_ref().or(own_name).ok_or_else(|| PlanError::new("it needs a `subject`"));
                let subject = Subject { name: subject?.clone(), versions: self.versions.if_evolved(columns) };
                Heading::Registered(registry.clone(), subject)
            }
            None if self.settings.schemas.is_empty() => Heading::Known(Vec::new()),
            None => Heading::Known([&SINGLE_OBJECT[..], &schema.fingerprint().to_le_bytes()].concat()),
        };
        let is_raw = self.settings.registry.is_some() && schema.is_bytes();
        Ok(Box::new(AvroEncoder { records, heading, is_raw }))
    }

    fn for_topic(&self, topic: &str) -> Option<Arc<dyn Format>> {
        Some(self.with_subject(format!("{topic}-value"), Versions::SameScales))
    }

    fn for_keys(&self, topic: &str) -> Option<Arc<dyn Format>> {
        Some(self.with_subject(format!("{topic}-key"), Versions::OnlyFirst))
    }

    fn probe(&self) -> Option<BoxFuture<Result<()>>> {
        Some(self.settings.registry.clone()?.probe())
    }

    fn file_writing(&self, columns: &SchemaRef) -> Result<Option<Arc<dyn FileWriting>>, PlanError> {
        let records = (!columns.fields().is_empty()).then(|| self.settings.records(columns)).transpose()?;
        Ok(Some(Arc::new(ContainerWriting { records, codec: self.settings.compression })))
    }
}
