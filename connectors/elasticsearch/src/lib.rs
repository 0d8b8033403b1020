//! The `elasticsearch` sink, also for OpenSearch: each row is a document, sent by the bulk API.

mod address;
mod answer;
mod cluster;
mod id;
mod indexer;
mod options;
mod template;

use std::sync::Arc;

use tailrace_core::format::Writer;
use tailrace_core::framing::Framing;
use tailrace_core::{Delivery, Operator, PlanError, Planning, Registry, SinkPlan};

use address::Addressing;
use cluster::Cluster;
use indexer::{Indexer, Limits};
use options::Elasticsearch;

/// Adds its operators.
pub fn register(registry: Registry) -> Registry {
    registry.with::<Elasticsearch>()
}

impl Operator for Elasticsearch {
    const TYPE: &'static str = "elasticsearch";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        if self.timeout.0.is_zero() {
            return Err(PlanError::new("it must be longer than 0").at("timeout"));
        }
        if !(1..=1 << 30).contains(&self.max_body_size.0) {
            let error = PlanError::new(format_args!("`{}` is out of range", self.max_body_size));
            return Err(error.hint("it must be from 1 byte to 1GiB").at("max_body_size"));
        }
        let limits = Limits {
            documents: self.batch as usize,
            body_bytes: self.max_body_size.0 as usize,
            requests: self.concurrency.into(),
        };
        let (input, cluster) = (cx.changes()?, Arc::new(Cluster::plan(&self, cx)?));
        let addressing = Arc::new(Addressing::plan(&self, &input)?);
        let (json, fields) = (cx.format(None, Some("json"))?, addressing.document_columns(&input.schema)?);
        let writer = Writer::of_columns(json, &input.schema, fields, Some(Framing::Lines))?;
        let cause = match addressing.has_ids() {
            true => "a document may be sent again after a kill or an outage, under the same id",
            false => "it has no `id`, so a document that is sent again after a kill or an outage is there twice",
        };
        let (probed, shared) = (cluster.clone(), addressing.clone());
        let sink = SinkPlan::new(move || Indexer::new(cluster.clone(), shared.clone(), limits));
        let sink = match input.mode.is_updating() {
            true => sink.applies_changes(self.index, addressing.key_of_changes()?),
            false => addressing.key().into_iter().fold(sink, SinkPlan::key),
        };
        Ok(sink.encoded(writer).guarantee(Delivery::AtLeastOnce, cause).single().overlaps().probe(move || {
            let cluster = probed.clone();
            async move { cluster.connect().await.map(drop) }
        }))
    }
}
