//! Decoding, away from the threads that run async tasks.

use tailrace_core::{Error, Result};

/// The work starts at once. A decoder that panics on a damaged file gives an error.
pub fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> + Send {
    let task = tokio::task::spawn_blocking(work);
    async { task.await.unwrap_or_else(|error| Err(Error::fatal(format_args!("it cannot be decoded: {error}")))) }
}
