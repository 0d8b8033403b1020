//! The built-in operators. Each system has a crate of its own under `connectors/`, and the smallest operators are here.

mod blackhole;
mod dedupe;
mod generate;
mod stdin;
mod stdout;

use tailrace_core::Registry;
#[cfg(feature = "s3")]
pub use tailrace_file::s3;
#[cfg(feature = "kafka")]
pub use tailrace_kafka as kafka;

/// Adds the operators of a crate that a Cargo feature of its name brings, or notes that this build lacks them.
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
    optional!(registry, tailrace_elasticsearch, "elasticsearch": Sink);
    optional!(registry, tailrace_hive, "hive": Sink);
    optional!(registry, tailrace_http, "http": Source, Sink);
    optional!(registry, tailrace_iceberg, "iceberg": Source, Table, Sink);
    optional!(registry, tailrace_kafka, "kafka": Source, Sink);
    optional!(registry, tailrace_mqtt, "mqtt": Source, Sink);
    optional!(registry, tailrace_mysql, "mysql": Source, Table, Sink);
    optional!(registry, tailrace_postgres, "postgres": Source, Table, Sink);
    optional!(registry, tailrace_pulsar, "pulsar": Source, Sink);
    optional!(registry, tailrace_serial, "serial": Source);
    optional!(registry, tailrace_voltdb, "voltdb": Table, Sink);
    let registry = tailrace_exec::register(tailrace_file::register(tailrace_net::register(registry)));
    registry
        .with::<generate::Generate>()
        .with::<stdin::Stdin>()
        .with::<dedupe::Dedupe>()
        .with::<blackhole::Blackhole>()
        .with::<stdout::Stdout>()
}
