//! Stages whose rows go by key.
//!
//! A key belongs to one of 256 key groups, and each instance of a stage has a range of those. An instance stays on one
//! worker's thread. The worker that has a chunk splits it by instance and puts the parts in their inboxes, in the order of the
//! jobs' sequence numbers. So the instances work in parallel, and each sees its rows in the sources' order.

mod barrier;
mod instance;
mod partition;
mod request;
mod stage;

pub use partition::{InstanceRows, partition};
pub use request::{InstanceInput, JobPart, Reply};
pub use stage::{KeyedStage, SavingStage, StageStart};
