//! Warnings that all the decoders of a source give once between them.

use std::collections::HashSet;

use parking_lot::Mutex;

const MAX_WARNINGS: usize = 100;

#[derive(Default)]
pub(crate) struct Warned(Mutex<HashSet<String>>);

impl Warned {
    pub fn once(&self, message: String) {
        let mut warned = self.0.lock();
        if warned.len() < MAX_WARNINGS && !warned.contains(&message) {
            tracing::warn!("{message}");
            warned.insert(message);
        }
    }
}
