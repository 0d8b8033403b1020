//! The sink's options, settled.

use std::sync::Arc;

use tailrace_core::format::Writer;

use super::envelope::Envelope;
use super::routing::Routing;
use crate::cluster::Cluster;

pub(super) struct Plan {
    pub cluster: Cluster,
    /// One for each table of the input, in their order.
    pub topics: Vec<Arc<Topic>>,
    /// Set if a column names the topic. There are then no `topics`.
    pub routing: Option<Routing>,
    pub create: bool,
    /// There is none without transactions.
    pub epoch_topic: Option<String>,
}

/// Where one table's rows go, and as what.
pub(super) struct Topic {
    pub name: String,
    pub envelope: Envelope,
    /// Whether its input is updating.
    pub applies_changes: bool,
    /// What writes the event that goes before a delete's tombstone, if the format has one.
    pub deletes: Option<Writer>,
}

impl Plan {
    pub fn topic_names(&self) -> Vec<&str> {
        self.topics.iter().map(|topic| &*topic.name).collect()
    }
}
