//! Warnings about the keys of records, each given once however many workers meet the key.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

const MAX_WARNINGS: usize = 100;

/// The fields that any worker has warned about.
#[derive(Clone, Default)]
pub(super) struct Warnings {
    warned: Arc<Mutex<HashSet<String>>>,
    is_muted: bool,
}

impl Warnings {
    pub fn muted() -> Self {
        Self { is_muted: true, ..Self::default() }
    }

    /// `what` follows the field's name.
    pub fn once(&self, field: &str, what: &str) {
        let mut warned = self.warned.lock();
        if !self.is_muted && warned.len() < MAX_WARNINGS && warned.insert(field.to_owned()) {
            let last = if warned.len() == MAX_WARNINGS { " (no more such fields will be named)" } else { "" };
            tracing::warn!("the field `{field}` {what}{last}");
        }
    }
}
