//! Waiting for a service that is away.

use std::time::Duration;

use tailrace_core::Error;
use tokio::time::{Instant, sleep};

const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const REMINDER: Duration = Duration::from_secs(30);

/// The backoff of one call. It warns at the first failure and then now and again.
#[derive(Default)]
pub struct Patience {
    wait: Duration,
    warned: Option<Instant>,
}

impl Patience {
    pub async fn wait(&mut self, who: &str, error: &Error) {
        if self.warned.is_none_or(|at| at.elapsed() >= REMINDER) {
            tracing::warn!("{who}: {error}; trying again until it is back");
            self.warned = Some(Instant::now());
        }
        self.wait = (self.wait * 2).clamp(FIRST_WAIT, LONGEST_WAIT);
        sleep(self.wait).await;
    }

    pub fn succeeded(&mut self, who: &str) {
        if std::mem::take(self).warned.is_some() {
            tracing::info!("{who}: it is back");
        }
    }
}

/// Evaluates `$call` until it gives anything but an unavailable error. It is a macro because the call borrows its
/// instance mutably on each try, in a future that must be `Send`.
macro_rules! patiently {
    ($who:expr, $call:expr) => {
        $crate::patience::patiently!(&mut $crate::patience::Patience::default(), $who, $call)
    };
    ($patience:expr, $who:expr, $call:expr) => {{
        let patience = $patience;
        loop {
            match $call {
                Err(error) if error.kind() == tailrace_core::ErrorKind::Unavailable => {
                    patience.wait($who, &error).await
                }
                Err(error) => break Err(error),
                Ok(value) => {
                    patience.succeeded($who);
                    break Ok(value);
                }
            }
        }
    }};
}

pub(crate) use patiently;
