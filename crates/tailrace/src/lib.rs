//! A stream processor that accounts for every record.
//!
//! A [`Pipeline`] is written in Rust, with serde types and closures, and [`testing`] runs one in memory.
//!
//! A binary with operators of its own writes them against [`operator`], adds them to the standard [`Registry`], and
//! gets every command:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     tailrace::main(tailrace::Registry::standard()) // .with::<MySink>()
//! }
//! ```

mod builder;
mod cli;
mod cluster;
mod file;
mod launch;
mod plan;
mod registry;
mod signal;
mod store;
pub mod testing;
#[cfg(feature = "watch")]
mod watch;

pub use builder::{Aggregate, Bounds, Keyed, KeyedProcessor, KeyedStream, Stored, Window};
pub use builder::{
    AnyError, Configure, FieldKey, Files, Json, OnError, Pipeline, PipelineError, Record, Report, Row, RowProcessor,
    Spec, Stream, Timestamp, TimestampNanos, by_row, row_function,
};
pub use cli::main;
pub use registry::Registry;
pub use tailrace_core::{arrow, bytes};
pub use tailrace_engine::{DeadLetter, Payload, Then};

/// What a source, processor, sink or format of your own is written against. `docs/operators.md` is the guide.
///
/// An [`Operator`](operator::Operator) is a struct of options, which turns into a plan with no I/O. The plan makes
/// instances, which are opened with a [`Context`](operator::Context), called from one task at a time, and always
/// closed.
///
/// | It | Its instance is a | Its plan is |
/// |---|---|---|
/// | Gives messages or rows | [`Source`](operator::Source) | [`SourcePlan::new`](operator::SourcePlan::new) |
/// | Gives a stream of bytes | [`ByteSource`](operator::ByteSource) | [`SourcePlan::bytes`](operator::SourcePlan::bytes) |
/// | Answers a join by key | [`Lookup`](operator::Lookup) | [`TablePlan::by_key`](operator::TablePlan::by_key) |
/// | Is called by a query | [`Call`](operator::Call) | An `Arc` of a [`Function`](operator::Function) |
/// | Turns rows into rows | [`Processor`](operator::Processor) | [`ProcessorPlan::new`](operator::ProcessorPlan::new) |
/// | Remembers rows across runs | [`Stateful`](operator::Stateful) | [`ProcessorPlan::stateful`](operator::ProcessorPlan::stateful) |
/// | Takes rows | [`Sink`](operator::Sink) | [`SinkPlan::new`](operator::SinkPlan::new) |
/// | Turns bytes into rows, and back | [`Decoder`](operator::Decoder), [`Encoder`](operator::Encoder) | An `Arc` of a [`Format`](operator::Format) |
pub mod operator {
    // Options and planning.
    pub use tailrace_core::options::{List, Period, Size};
    pub use tailrace_core::{Delivery, Input, Operator, PlanError, Planning, schema};
    // What every instance meets.
    pub use tailrace_core::{Context, Count, Error, ErrorKind, Metrics, Result, async_trait};
    // Sources.
    pub use tailrace_core::framing::{ByteSource, Fill, Framing, MessageOptions, Messages, ReadOptions, Reader};
    pub use tailrace_core::{
        Chunk, Commit, Frames, Places, Positions, Read, Rejected, Source, SourcePlan, SplitState, SplitTimes,
    };
    // Tables.
    pub use tailrace_core::{Lookup, TablePlan};
    // Functions.
    pub use tailrace_core::function::{Answers, Argument, Call, Function, Parameter};
    // Processors.
    pub use tailrace_core::{InputOrder, Output, Parents, Processor, ProcessorPlan, Stateful, Time, TimeColumn};
    // Rows that change.
    pub use tailrace_core::{Barrier, LateRows, Mode, Unfinished, changes};
    // Whole databases, and columns that change.
    pub use tailrace_core::{SinkTable, TablePhase, TableProgress, database, evolution};
    // State.
    pub use tailrace_core::{Combine, KeyedState, StateEntries, StateEntry, StatePage, StatePosition, StateTable, row};
    pub use tailrace_core::{StateLookup, StateMatches};
    // Sinks.
    pub use tailrace_core::{Batch, Cut, Saved, Sink, SinkPlan, TransactionalSink};
    // Formats. The modules hold what few need: scanners of their own, and formats of whole files.
    pub use tailrace_core::format::{Decoded, Decoder, Encoded, Encoder, Encoding, Format, FormatOption, Writer};
    pub use tailrace_core::{format, framing};
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/operators.md")]
struct OperatorsGuide;
