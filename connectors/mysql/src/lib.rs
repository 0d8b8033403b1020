//! MySQL, as a source, a table and a sink.

use tailrace_core::Registry;

/// Adds its operators.
pub fn register(registry: Registry) -> Registry {
    registry
}
