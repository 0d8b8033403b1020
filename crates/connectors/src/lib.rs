//! The built-in sources and sinks.

mod blackhole;
mod dedupe;
#[cfg(feature = "elasticsearch")]
mod elasticsearch;
mod exec;
pub mod file;
mod generate;
#[cfg(feature = "hive")]
mod hive;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "kafka")]
pub mod kafka;
#[cfg(feature = "mqtt")]
mod mqtt;
mod net;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "s3")]
pub mod s3;
#[cfg(feature = "serial")]
mod serial;
mod stdin;
mod stdout;
#[cfg(feature = "voltdb")]
mod voltdb;

use tailrace_core::Registry;

/// Adds the operators of a module that a Cargo feature of its name brings, or notes that this build lacks them.
macro_rules! optional {
    ($registry:ident, $module:ident, $name:literal: $($kind:ident),+) => {
        #[cfg(feature = $name)]
        let $registry = $module::register($registry);
        #[cfg(not(feature = $name))]
        let $registry = $registry$(.without(tailrace_core::Kind::$kind, $name, $name))+;
    };
}

/// Adds the built-in sources and sinks.
pub fn register(registry: Registry) -> Registry {
    optional!(registry, elasticsearch, "elasticsearch": Sink);
    optional!(registry, hive, "hive": Sink);
    optional!(registry, http, "http": Source, Sink);
    optional!(registry, kafka, "kafka": Source, Sink);
    optional!(registry, mqtt, "mqtt": Source, Sink);
    optional!(registry, postgres, "postgres": Source, Table, Sink);
    optional!(registry, serial, "serial": Source);
    optional!(registry, voltdb, "voltdb": Table, Sink);
    net::register(registry)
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
