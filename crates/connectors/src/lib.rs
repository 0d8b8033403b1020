//! The built-in sources and sinks.

mod blackhole;
mod dedupe;
mod exec;
pub mod file;
mod generate;
mod stdin;
mod stdout;

use tailrace_core::Registry;

/// Adds the built-in sources and sinks.
pub fn register(registry: Registry) -> Registry {
    registry
        .with::<file::source::FileSource>()
        .with::<file::source::table::FileTable>()
        .with::<generate::Generate>()
        .with::<stdin::Stdin>()
        .with::<exec::ExecSource>()
        .with::<exec::ExecProcessor>()
        .with::<dedupe::Dedupe>()
        .with::<blackhole::Blackhole>()
        .with::<stdout::Stdout>()
        .with::<file::FileSink>()
}
