//! The `kafka` source and sink, on librdkafka.
//!
//! Both answer trouble in one way: they drop their client, and make a new one from what they know to be true. For the
//! source that is its positions, and for the sink the epoch that it committed last.

mod absence;
mod aside;
mod cluster;
mod fetcher;
mod group;
mod key_format;
mod oauth;
mod sink;
mod source;
mod topics;
mod transport;
mod watch;

pub(crate) use sink::KafkaSink;
pub(crate) use source::KafkaSource;
pub use transport::KafkaTransport;

/// Adds its operators.
pub fn register(registry: tailrace_core::Registry) -> tailrace_core::Registry {
    registry.with::<KafkaSource>().with::<KafkaSink>()
}
