//! The options that name a registry.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::tls::TlsOptions;
use tailrace_core::{PlanError, Planning};

use super::client::Client;
use super::{Language, Registry};

/// The options of a format whose messages may name their schema in a registry.
#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct RegistryOptions {
    /// The URL of a schema registry, for messages that begin with their schema's id.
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
    pub fn plan<S: Language>(&self, cx: &Planning<'_>) -> Result<Option<Arc<Registry<S>>>, PlanError> {
        let Self { registry, user, password, tls, register } = self;
        let set = [
            ("user", user.is_some()),
            ("password", password.is_some()),
            ("tls", tls.is_some()),
            ("register", !register),
        ];
        match (registry, set.into_iter().find(|(_, is_set)| *is_set)) {
            (Some(url), _) => Ok(Some(Arc::new(Registry::new(Client::new(url, self, cx)?, *register)))),
            (None, Some((option, _))) => Err(without_registry(option)),
            (None, None) => Ok(None),
        }
    }
}

pub(crate) fn without_registry(option: &str) -> PlanError {
    PlanError::new(format_args!("`{option}` needs a `registry`")).at_key(option)
}

fn yes() -> bool {
    true
}
