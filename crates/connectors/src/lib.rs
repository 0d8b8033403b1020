//! The built-in sources and sinks.

mod blackhole;
mod dedupe;
mod exec;
pub mod file;
mod generate;
#[cfg(feature = "hive")]
mod hive;
#[cfg(feature = "kafka")]
mod kafka;
mod stdin;
mod stdout;

use tailrace_core::Registry;

/// Adds the built-in sources and sinks.
pub fn register(registry: Registry) -> Registry {
    #[cfg(feature = "hive")]
    let registry = registry.with::<hive::HiveSink>();
    #[cfg(not(feature = "hive"))]
    let registry = registry.without(tailrace_core::Kind::Sink, "hive", "hive");
    #[cfg(feature = "kafka")]
    let registry = registry.with::<kafka::KafkaSource>().with::<kafka::KafkaSink>();
    #[cfg(not(feature = "kafka"))]
    let registry = [tailrace_core::Kind::Source, tailrace_core::Kind::Sink]
        .into_iter()
        .fold(registry, |registry, kind| registry.without(kind, "kafka", "kafka"));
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
