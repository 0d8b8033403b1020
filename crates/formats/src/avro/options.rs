//! The format's options, and the bytes that begin each framing.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::options::List;
use tailrace_core::tls::TlsOptions;
use tailrace_core::{PlanError, Planning};

use super::container::Compression;
use super::registry::Registry;
use crate::values::TimeOptions;

/// What a message begins with, before its schema's id or fingerprint.
pub(super) const CONFLUENT: [u8; 1] = [0];

pub(super) const SINGLE_OBJECT: [u8; 2] = [0xc3, 0x01];

/// A message's schema id and its record, if it begins as a registry's messages do.
pub(super) fn split_id(message: &[u8]) -> Option<(u32, &[u8])> {
    let (id, record) = message.strip_prefix(&CONFLUENT)?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), record))
}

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

/// The options of a format whose messages may name their schema in a registry.
#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct RegistryOptions {
    /// The URL of a schema registry, for Avro messages that begin with their schema's id.
    pub registry: Option<String>,
    /// Whom to sign in to the registry as.
    pub user: Option<String>,
    /// That user's password.
    pub password: Option<String>,
    /// For a registry at an `https://` URL.
    pub tls: Option<TlsOptions>,
    /// Whether a schema that the subject lacks is registered. Otherwise it is an error.
    #[serde(default = "yes")]
    pub register: bool,
}

impl RegistryOptions {
    pub(super) fn plan(&self, cx: &Planning<'_>) -> Result<Option<Arc<Registry>>, PlanError> {
        let Self { registry, user, password, tls, register } = self;
        let set = [
            ("user", user.is_some()),
            ("password", password.is_some()),
            ("tls", tls.is_some()),
            ("register", !register),
        ];
        match (registry, set.into_iter().find(|(_, is_set)| *is_set)) {
            (Some(url), _) => Ok(Some(Arc::new(Registry::new(url, self, cx)?))),
            (None, Some((option, _))) => Err(without_registry(option)),
            (None, None) => Ok(None),
        }
    }
}

pub(super) fn without_registry(option: &str) -> PlanError {
    PlanError::new(format_args!("`{option}` needs a `registry`")).at_key(option)
}

pub(super) fn yes() -> bool {
    true
}
