//! The built-in sources and sinks.

use tailrace_core::Registry;

/// Adds the built-in sources and sinks.
pub fn register(registry: Registry) -> Registry {
    registry
}
