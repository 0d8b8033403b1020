//! The format's options.

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::options::List;

use super::container::Compression;
use crate::registry::RegistryOptions;
use crate::values::TimeOptions;

/// What a single-object message begins with, before its schema's fingerprint.
pub(super) const SINGLE_OBJECT: [u8; 2] = [0xc3, 0x01];

/// Apache Avro. A file is a container file. A message is bare, unless `schemas` or `registry` is set.
#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Avro {
    /// An .avsc file: the schema that is written, or that bare messages were written with. The default is the source's
    /// `schema`, or one derived from a sink's columns.
    pub schema: Option<String>,
    /// The .avsc files of single-object messages, oldest first. The last is the default `schema`.
    #[serde(default)]
    pub schemas: List<String>,
    #[serde(flatten)]
    pub registry: RegistryOptions,
    /// The registry's subject for the schema that is written. The default is `TOPIC-value`, or else the record's name.
    pub subject: Option<String>,
    /// How the blocks of a file are compressed when it is written.
    #[serde(default)]
    pub(super) compression: Compression,
    #[serde(flatten)]
    pub times: TimeOptions,
}
