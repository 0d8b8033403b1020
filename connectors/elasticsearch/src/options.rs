//! The sink's options.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::options::{List, Period, Size};
use tailrace_core::tls::TlsOptions;

/// Writes each row as a document to Elasticsearch or OpenSearch. With an updating input, it also deletes documents.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Elasticsearch {
    /// A node's URL, or those of several. The next is tried when one is unavailable.
    pub url: List<String>,
    /// An index, an alias or a data stream. `{region}` is that column's value, and `{at:%Y.%m}` a time by that pattern.
    pub index: String,
    /// The columns of each document's id. The default is the key of an updating input. With neither, the server makes
    /// an id up, and a row that is sent again is there twice.
    pub id: Option<List<String>>,
    /// What happens when a document of that id exists.
    #[serde(default)]
    pub action: Action,
    /// Whom to sign in as. The default is the user in the URL.
    pub user: Option<String>,
    /// That user's password.
    pub password: Option<String>,
    /// An API key, in its `encoded` form or as `ID:KEY`.
    pub api_key: Option<String>,
    /// For an `https` URL.
    pub tls: Option<TlsOptions>,
    /// The most documents in one request. No request waits to be filled.
    #[serde(default = "default_batch")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub batch: u32,
    /// The most bytes in one request. A longer document is sent alone.
    #[serde(default = "default_max_body_size")]
    pub max_body_size: Size,
    /// How many requests may await their answers. Rows of one id stay in order.
    #[serde(default = "default_concurrency")]
    #[schemars(range(min = 1, max = 64))]
    pub concurrency: u8,
    /// How long a request may take before it is sent again.
    #[serde(default = "default_timeout")]
    pub timeout: Period,
}

pub(crate) fn default_batch() -> u32 {
    1000
}

pub(crate) fn default_max_body_size() -> Size {
    Size::mebibytes(5)
}

pub(crate) fn default_concurrency() -> u8 {
    4
}

/// The server itself waits a minute for a shard, and then says so for each document.
pub(crate) fn default_timeout() -> Period {
    Period::seconds(90)
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    /// The row replaces it.
    #[default]
    Index,
    /// It stays, and the row counts as delivered. A data stream needs this.
    Create,
}
