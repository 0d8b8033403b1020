//! VoltDB.

use tailrace_core::Registry;

pub(crate) fn register(registry: Registry) -> Registry {
    registry
}
