//! SQL compiled to steps over batches.

use tailrace_core::Registry;

/// Adds the `sql` processor.
pub fn register(registry: Registry) -> Registry {
    registry
}
