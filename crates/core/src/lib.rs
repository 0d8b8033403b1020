//! What a tailrace operator is written against.
//!
//! An [`Operator`] is a struct of options that turns into a plan without any I/O. The plan makes instances: a
//! [`Source`], a [`Processor`] or a [`Sink`], which the engine opens with a [`Context`], feeds, and always closes.
//! An instance is called from one task at a time, so it needs no locks.
//!
//! The planner and the engine see the inside of plans, chunks and outputs through [`host`].

mod batch;
pub mod changes;
mod chunk;
mod context;
pub mod convert;
pub mod database;
mod error;
pub mod evolution;
pub mod format;
pub mod framing;
pub mod function;
mod guarantee;
pub mod host;
mod keyed_state;
mod metrics;
mod migration;
mod opaque;
pub mod options;
mod plan_error;
mod planning;
mod positions;
mod processor;
mod processor_plan;
mod registry;
pub mod row;
mod saved;
pub mod schema;
mod sharing;
mod sink;
mod sink_table;
mod source;
mod split_times;
mod stateful;
mod table;
mod table_progress;
mod target;
mod time;
pub mod tls;
mod transaction;
mod write_back;
pub mod zone;

pub use arrow;
pub use async_trait::async_trait;
pub use batch::Batch;
pub use bytes;
pub use changes::Mode;
pub use chunk::{Chunk, DeferredRows, Frames, Places, Rejected, Unfinished};
pub use context::Context;
pub use error::{Error, ErrorKind, Result};
pub use guarantee::{Delivery, Guarantee};
pub use keyed_state::{
    Combine, KeyedState, StateEntries, StateEntry, StateLookup, StateMatches, StatePage, StatePosition, StateTable,
};
pub use metrics::{Count, Metrics};
pub use migration::Migration;
pub use plan_error::{PlanError, nearest};
pub use planning::{Input, LateRows, Planning};
pub use positions::Positions;
pub use processor::{Output, Parents, Processor};
pub use processor_plan::{Feed, InputOrder, ProcessorPlan, Stage};
pub use registry::{Kind, Operator, Registry, Role};
pub use saved::Saved;
pub use sharing::Sharing;
pub use sink::{Cut, Sink, SinkPlan, Takes};
pub use sink_table::SinkTable;
pub use source::{Commit, Read, Source, SourcePlan};
pub use split_times::SplitTimes;
pub use stateful::{Barrier, Stateful};
pub use table::{Adopt, Lookup, Recheck, Table, TablePlan, TableView};
pub use table_progress::{TablePhase, TableProgress};
pub use target::{Fitted, Target};
pub use time::{SplitState, Time, TimeColumn, event_times};
pub use transaction::sink::TransactionalSink;

/// A future that can be sent to another thread and outlive its maker.
pub type BoxFuture<T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'static>>;
