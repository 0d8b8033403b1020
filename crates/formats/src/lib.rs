//! The built-in formats: bytes to batches and back.

use tailrace_core::Registry;

/// Adds the built-in formats.
pub fn register(registry: Registry) -> Registry {
    registry
}
