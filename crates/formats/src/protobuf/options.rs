//! The format's options, as they are written and once they are settled.

use std::sync::Arc;

use arrow::datatypes::Fields;
use prost_reflect::MessageDescriptor;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::options::List;
use tailrace_core::{PlanError, Planning};

use super::schema::{self, Schema};
use crate::registry::{Registry, RegistryOptions, without_registry};
use crate::values::{Spelling, TimeOptions};
use crate::warned::Warned;

/// Protocol Buffers, by a .proto file or a schema registry. In a file or a byte stream, each message follows its length.
#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Protobuf {
    /// A .proto file. With a `registry`, the default is each message's own schema, or one derived from a sink's columns.
    schema: Option<String>,
    /// The name of the message, if the schema has several.
    message: Option<String>,
    /// Folders in which to look for the imports of `schema`, before each folder of its own path.
    #[serde(default)]
    imports: List<String>,
    /// Whether each message of a byte stream follows its length, as a varint. Otherwise the stream is one message. The
    /// default is true, except for a request to the `http` source.
    delimited: Option<bool>,
    /// Whether a `Timestamp` is read as `timestamp(9)`, the default. Otherwise it is a `timestamp`, and loses its last
    /// three digits.
    nanoseconds: Option<bool>,
    #[serde(flatten)]
    registry: RegistryOptions,
    /// The registry's subject for the schema that is written. The default is `TOPIC-value`, or else the message's name.
    pub(super) subject: Option<String>,
    #[serde(flatten)]
    times: TimeOptions,
}

pub(super) struct Settings {
    /// The file of `schema`, and the chosen message. There is one unless there is a registry.
    pub own: Option<(Arc<Schema>, MessageDescriptor)>,
    pub message: Option<String>,
    pub registry: Option<Arc<Registry<Schema>>>,
    pub delimited: Option<bool>,
    pub keeps_nanoseconds: bool,
    pub spelling: Spelling,
    pub warned: Warned,
}

impl Protobuf {
    pub(super) fn settle(&self, cx: &Planning<'_>) -> Result<Settings, PlanError> {
        let registry = self.registry.plan(cx)?;
        if self.subject.is_some() && registry.is_none() {
            return Err(without_registry("subject"));
        }
        let own = match &self.schema {
            Some(path) => {
                let schema = Schema::load(cx.folder(), path, &self.imports).map_err(|error| error.at("schema"))?;
                let option = if self.message.is_some() { "message" } else { "schema" };
                let message = schema.message(self.message.as_deref()).map_err(|error| error.at(option))?;
                Some((Arc::new(schema), message))
            }
            None if registry.is_none() => {
                let error = PlanError::new("a Protobuf message does not hold its schema");
                return Err(error.hint("write `format: {type: protobuf, schema: FILE.proto}`, or name a `registry`"));
            }
            None if !self.imports.is_empty() => {
                return Err(PlanError::new("`imports` needs a `schema`").at_key("imports"));
            }
            None => None,
        };
        Ok(Settings {
            own,
            message: self.message.clone(),
            registry,
            delimited: self.delimited,
            keeps_nanoseconds: self.nanoseconds.unwrap_or(true),
            spelling: self.times.plan()?,
            warned: Warned::default(),
        })
    }
}

impl Settings {
    pub fn columns(&self, message: &MessageDescriptor) -> Result<Fields, String> {
        schema::columns(message, self.keeps_nanoseconds)
    }
}
