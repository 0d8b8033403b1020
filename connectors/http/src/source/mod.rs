//! The `http` source: a request is answered when its records are committed.
//!
//! Each connection's task receives, unpacks and frames its own requests, so a slow client delays no other. The source
//! then gives each record a place, and hears from the engine what became of it.

mod answer;
mod body;
mod ledger;
mod plan;
mod server;

use std::sync::Arc;

use arrow::datatypes::DataType;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::framing::ReadOptions;
use tailrace_core::options::{Period, Size};
use tailrace_core::tls::TlsOptions;
use tailrace_core::{Delivery, Operator, PlanError, Planning, Sharing, SourcePlan};
use tailrace_net::listener::Endpoint;

use crate::options::bearer_token;
use crate::options::check_timeout;
use crate::options::default_timeout;
use crate::options::size_bytes;
use ledger::Ledger;
use plan::Plan;

/// How many records may await their commit.
const MAX_PENDING: usize = 1 << 18;

/// Takes records by POST, and answers 200 once they are committed. The default format is `json`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct HttpSource {
    /// The `HOST:PORT` at which to accept requests. A bare port is one of 127.0.0.1.
    listen: String,
    /// The one path that is served.
    #[serde(default = "default_path")]
    path: String,
    /// What each request must have in `Authorization: Bearer`. Without it, anyone who reaches the port may post.
    token: Option<String>,
    /// Turns HTTPS on. It needs `certificate` and `key`.
    tls: Option<TlsOptions>,
    /// A longer body gets 413, also if it is longer only once it is unpacked. At most 1GiB.
    #[serde(default = "default_max_body_size")]
    max_body_size: Size,
    /// What the bodies that await their commit may take together, past which requests get 503. The default is four
    /// times `max_body_size`, and at least 64MiB.
    buffer: Option<Size>,
    /// How long a client has for a request's head, and again for its body, and how long a request waits for room.
    #[serde(default = "default_timeout")]
    timeout: Period,
    /// Further clients wait. The default is half of the process's limit on open files.
    #[schemars(range(min = 1, max = 1_000_000))]
    max_connections: Option<u32>,
    #[serde(flatten)]
    read: ReadOptions,
}

fn default_path() -> String {
    "/".to_owned()
}

fn default_max_body_size() -> Size {
    Size::mebibytes(16)
}

impl Operator for HttpSource {
    const TYPE: &'static str = "http";
    type Plan = SourcePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"?#".contains(&byte);
        if !self.path.starts_with('/') || !self.path.bytes().all(is_plain) {
            let error = PlanError::new(format_args!("`{}` is not the path of a URL", self.path));
            return Err(error.hint("write one such as `/events`, with no query, and `%20` for a space").at("path"));
        }
        check_timeout(self.timeout)?;
        let max_body_bytes = size_bytes("max_body_size", self.max_body_size)?;
        let buffer = self.buffer.unwrap_or(Size(4 * self.max_body_size.0).max(Size::mebibytes(64)));
        if buffer < self.max_body_size {
            let error = PlanError::new(format_args!("`{buffer}` cannot hold one body of {}", self.max_body_size));
            return Err(error.hint("raise it, or lower `max_body_size`").at("buffer"));
        }
        let plan = Arc::new(Plan {
            endpoint: Endpoint::plan(cx, &self.listen, self.tls.as_ref(), self.max_connections)?,
            token: self.token.as_deref().map(bearer_token).transpose()?.map(str::to_owned),
            path: self.path,
            max_body_bytes,
            buffer_bytes: usize::try_from(buffer.0).unwrap_or(usize::MAX).min(tokio::sync::Semaphore::MAX_PERMITS),
            timeout: self.timeout,
            reader: self.read.plan(cx, Some("json"))?.of_bodies(),
        });
        let (endpoint, reader) = (plan.endpoint.clone(), plan.reader.clone());
        Ok(SourcePlan::new(move || Ledger::new(plan.clone()))
            .frames(reader)
            .metadata("peer", DataType::Utf8)
            .acknowledged(MAX_PENDING)
            .resends()
            .guarantee(Delivery::AtLeastOnce, "a client sends again what got no 200")
            .claims(endpoint.claim())
            .sharing(Ok(Sharing::Processes))
            .probe(move || endpoint.clone().probe()))
    }
}
