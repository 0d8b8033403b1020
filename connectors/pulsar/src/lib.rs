//! The `pulsar` source and sink.
//!
//! They speak Pulsar's binary protocol themselves, since the `pulsar` crate does not build without `protoc`.

mod client;
mod compression;
mod connection;
mod frame;
mod proto;
mod service;
mod sink;
mod source;
mod topic;

use tailrace_core::Registry;

/// Adds its operators.
pub fn register(registry: Registry) -> Registry {
    registry.with::<source::PulsarSource>().with::<sink::PulsarSink>()
}
