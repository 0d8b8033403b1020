//! What the two ends of an exchange agree on.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_core::Migration;

/// What makes a source or a sink one end of an exchange.
#[derive(Clone)]
pub struct Exchange(pub(super) Arc<Route>);

impl Exchange {
    pub(crate) fn columns(&self, port: usize) -> SchemaRef {
        self.0.ports[port].schema.clone()
    }

    /// The partition that a shard reads.
    pub(crate) fn partition_of(&self, (shard, shards): (usize, usize)) -> usize {
        (shard + shards - self.0.first_reader % shards) % shards
    }
}

pub(super) struct Route {
    pub ports: Vec<Port>,
    /// The nodes whose watermarks cross it.
    pub generators: Vec<usize>,
    /// See [`Transport::first_reader`](super::Transport::first_reader).
    pub first_reader: usize,
}

pub(super) struct Port {
    pub schema: SchemaRef,
    pub key: Vec<usize>,
    /// For the rows that an earlier release left in the topic.
    pub migration: Option<Arc<dyn Migration>>,
}

/// The type of both ends of an exchange.
pub const EXCHANGE: &str = "exchange";
