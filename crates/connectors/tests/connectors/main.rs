//! The connectors, driven through the public traits.
