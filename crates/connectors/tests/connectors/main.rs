//! The connectors, driven through the public traits.
mod file_sink;
mod sources;
