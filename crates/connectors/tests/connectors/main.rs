//! The connectors, driven through the public traits.
mod conformance;
mod exec;
mod file_sink;
#[cfg(feature = "hive")]
mod hive;
#[cfg(feature = "kafka")]
mod kafka;
mod sources;
