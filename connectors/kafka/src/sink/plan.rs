//! The sink's options, settled.

use super::envelope::Envelope;
use crate::cluster::Cluster;

pub(super) struct Plan {
    pub cluster: Cluster,
    pub topic: String,
    pub create: bool,
    pub envelope: Envelope,
    /// Whether its input is updating.
    pub applies_changes: bool,
    /// There is none without transactions.
    pub epoch_topic: Option<String>,
}
