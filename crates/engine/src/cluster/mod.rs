//! One pipeline on several processes, with no membership, consensus or transport of its own.
//!
//! The work is a fixed number of shards. Each is an ordinary [run](crate::run) with a state of its own, which reads its
//! share of the sources' splits. Whoever is told to run a shard takes its state, and that fences the last owner. A step
//! with a key is `cut` in two at an `exchange`, which is a sink and a source like any other, so rows cross it exactly
//! once.

mod check;
mod cut;
mod exchange;
mod member;
mod message;
mod part;
pub(crate) mod ports;
mod replay;
mod route;
mod state;
mod transport;
mod watermark;

pub use cut::exchanges;
pub(crate) use exchange::{Receiver, Sender};
pub use member::run_shards;
pub(crate) use ports::EXCHANGE;
pub use ports::Exchange;
pub use replay::replay_parts;
pub(crate) use route::route;
pub(crate) use state::refuse_cluster;
pub use state::{ClusterState, is_cluster, parts_of};
pub use transport::{Assignment, Transport};
