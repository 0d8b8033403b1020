//! A registry's answer, for inference, which is not async.

use tailrace_core::{Error, Result};

/// Runs `asking` to its end. It has a thread of its own, since the caller's may be inside a runtime or outside any.
pub(crate) fn wait_for<T: Send>(asking: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let ask = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(asking);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("registry".into()).spawn_scoped(scope, ask)?;
        thread.join().unwrap_or_else(|_| Err(Error::fatal("the thread that asks the schema registry failed")))
    })
}
