//! Runs a planned pipeline: workers, epochs, snapshots and recovery.
//!
//! Sources put chunks through the `intake` to the `worker`s, which feed the `sink`s. The `coordinator` cuts that flow
//! into epochs and has each decided in the `state`.

mod arrival;
pub mod cluster;
mod coordinator;
mod dead_letter;
mod definition;
mod fail_fast;
mod failures;
mod function;
mod graph;
mod intake;
mod job;
mod keyed;
mod keyed_state;
mod letter_buffer;
mod letter_warning;
mod lineage;
mod migration;
mod notice;
mod on_error;
mod order;
mod ordered_lock;
mod outgrown;
mod pace;
mod pending;
mod processing;
mod queue;
mod replay;
mod retry;
mod row_log;
mod run;
mod run_options;
mod shared;
mod sink;
mod source;
mod state;
mod status;
mod store;
mod supervisor;
mod table;
mod threads;
mod ticker;
mod watermark;
mod worker;

pub use arrival::{RECEIVED_AT, offer_arrival_time};
pub use dead_letter::{Chooser, Fate};
pub use dead_letter::{DeadLetter, Payload};
pub use graph::{ADAPTER, Definition, Edge, Graph, MIRROR, Node, NodeRole, SinkNode, SourceNode, SourceTable};
pub use on_error::{ErrorHandler, OnError, Then};
pub use replay::{LetterFilter, LetterSurvey, PipelineDigest, ReplayAnswer, ReplayOutcome, ReplayRequest};
pub use retry::when_available;
pub use run::run;
pub use run_options::{Ending, RunError, RunOptions};
pub use state::{CheckOptions, Checked, check};
pub use state::{forget_held, held, inferred_schemas, may_be_running, read_dead_letters, stored_operators};
pub use status::{BufferLevel, Checkpoint, Gauges, History, Problem, Severity, SplitsSeen, Status, Stopwatch};
pub use store::{LocalStore, Store};
pub use watermark::options::EventTime;
