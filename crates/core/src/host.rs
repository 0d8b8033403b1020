//! What a host of operators needs: the planner, the engine and the test kits. No operator of a user's needs any of it.

pub use crate::batch::Rejections;
pub use crate::chunk::{ChunkData, Content};
pub use crate::context::{RunLinks, StateFiles};
pub use crate::opaque::Opaque;
pub use crate::planning::{Streams, only_appends};
pub use crate::processor::{Emitted, OutputData};
pub use crate::processor_plan::{Make, MakeStateful, PlannedProcessor};
pub use crate::registry::Entry;
pub use crate::saved::SavedData;
pub use crate::sink::PlannedSink;
pub use crate::source::{Discover, FindMode, PlannedSource, Probe, ReadsFile, Retire};
pub use crate::table::PlannedTable;
pub use crate::transaction::Intent;
pub use crate::write_back::write_back;
