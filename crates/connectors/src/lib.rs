//! The built-in sources and sinks.

mod blackhole;
pub mod file;
mod generate;
mod stdin;
mod stdout;

use tailrace_core::Registry;

/// Adds the built-in sources and sinks.
pub fn register(registry: Registry) -> Registry {
    registry
        .with::<file::source::FileSource>()
        .with::<generate::Generate>()
        .with::<stdin::Stdin>()
        .with::<blackhole::Blackhole>()
        .with::<stdout::Stdout>()
        .with::<file::FileSink>()
}
