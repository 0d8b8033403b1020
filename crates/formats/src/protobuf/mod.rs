//! The `protobuf` format: messages that are bare, that follow their length, or that name their schema in a registry.

mod delimited;
mod header;
mod known;
mod options;
mod read;
mod schema;
mod wire;
mod write;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_core::format::{Decoder, Encoder, Format};
use tailrace_core::framing::{Charset, Scanner, Scanning};
use tailrace_core::{BoxFuture, Frames, Operator, PlanError, Planning, Result};

use crate::registry::Versions;
use crate::whole_stream::WholeStream;
use delimited::Delimited;
pub(crate) use options::Protobuf;
use options::Settings;
use read::ProtobufDecoder;
use write::ProtobufEncoder;

impl Operator for Protobuf {
    const TYPE: &'static str = "protobuf";
    type Plan = Arc<dyn Format>;

    fn plan(self, cx: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        let (settings, subject) = (Arc::new(self.settle(cx)?), self.subject);
        Ok(Arc::new(ProtobufFormat { settings, subject, versions: Versions::Any, reads_bodies: false }))
    }
}

#[derive(Clone)]
struct ProtobufFormat {
    settings: Arc<Settings>,
    subject: Option<String>,
    versions: Versions,
    reads_bodies: bool,
}

impl ProtobufFormat {
    fn with_subject(&self, default: String, versions: Versions) -> Option<Arc<dyn Format>> {
        Some(Arc::new(Self { subject: self.subject.clone().or(Some(default)), versions, ..self.clone() }))
    }
}

impl Format for ProtobufFormat {
    fn extension(&self) -> &str {
        "pb"
    }

    fn schema(&self) -> Option<SchemaRef> {
        let (_, message) = self.settings.own.as_ref()?;
        Some(Arc::new(arrow::datatypes::Schema::new(self.settings.columns(message).ok()?)))
    }

    fn infer(&self, samples: &[Frames]) -> Result<SchemaRef> {
        read::infer(&self.settings, samples)
    }

    fn charset(&self) -> Charset<'_> {
        Charset::Binary
    }

    fn scanner(&self, _scanning: &Scanning<'_>) -> Result<Option<Box<dyn Scanner>>> {
        match self.settings.delimited.unwrap_or(!self.reads_bodies) {
            true => Ok(Some(Box::<Delimited>::default())),
            false => Ok(Some(Box::new(WholeStream { may_be_empty: self.reads_bodies }))),
        }
    }

    fn decoder(&self, columns: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        Ok(Box::new(ProtobufDecoder::new(&self.settings, columns)?))
    }

    fn encoder(&self, columns: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        let versions = self.versions.if_evolved(columns);
        Ok(Box::new(ProtobufEncoder::new(&self.settings, columns, self.subject.as_deref(), versions)?))
    }

    fn for_topic(&self, topic: &str) -> Option<Arc<dyn Format>> {
        self.with_subject(format!("{topic}-value"), Versions::Any)
    }

    fn for_keys(&self, topic: &str) -> Option<Arc<dyn Format>> {
        self.with_subject(format!("{topic}-key"), Versions::OnlyFirst)
    }

    fn for_bodies(&self) -> Option<Arc<dyn Format>> {
        Some(Arc::new(Self { reads_bodies: true, ..self.clone() }))
    }

    fn probe(&self) -> Option<BoxFuture<Result<()>>> {
        Some(self.settings.registry.clone()?.probe())
    }
}
