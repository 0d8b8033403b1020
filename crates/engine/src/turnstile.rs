//! A lock that turns pass in order.
//!
//! It is how workers share what must see rows in the sources' order, a clock or a shard of state, while each chunk
//! stays on its worker. Every turn must pass every turnstile, also one for which it has nothing.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard, watch};

pub struct Turnstile<T> {
    next: watch::Sender<u64>,
    inside: Arc<Mutex<T>>,
}

/// One turn's hold. The next turn enters when it is dropped.
pub struct Passing<'a, T> {
    inside: MutexGuard<'a, T>,
    next: &'a watch::Sender<u64>,
}

impl<T> Turnstile<T> {
    pub fn new(inside: T) -> Self {
        Self { next: watch::Sender::new(0), inside: Arc::new(Mutex::new(inside)) }
    }

    pub async fn enter(&self, turn: u64) -> Passing<'_, T> {
        // The sender is in `self`, so the wait cannot fail.
        drop(self.next.subscribe().wait_for(|next| *next == turn).await);
        Passing { inside: self.inside.lock().await, next: &self.next }
    }

    /// Holds it between turns.
    pub async fn hold(&self) -> OwnedMutexGuard<T> {
        self.inside.clone().lock_owned().await
    }
}

impl<T> Deref for Passing<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inside
    }
}

impl<T> DerefMut for Passing<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inside
    }
}

impl<T> Drop for Passing<'_, T> {
    fn drop(&mut self) {
        self.next.send_modify(|next| *next += 1);
    }
}
