//! Standard error, which messages, the log and the progress bar share; and standard output, which carries data only.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, OnceLock};

use indicatif::ProgressBar;

use super::Failure;
use crate::file::Secrets;

#[derive(Clone)]
pub(crate) struct Console {
    /// Hidden until a run shows it.
    pub bar: ProgressBar,
    secrets: Arc<OnceLock<Secrets>>,
}

impl Console {
    /// Also takes the log, unless the binary has set up its own.
    pub fn open() -> Self {
        let console = Self { bar: ProgressBar::hidden(), secrets: Arc::default() };
        let writer = console.clone();
        let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let log = tracing_subscriber::fmt().with_writer(move || writer.clone()).with_ansi(colour).with_target(false);
        log.log_internal_errors(false).try_init().ok();
        console
    }

    /// Keeps these out of all that is written from now on, whichever operator logs it.
    pub fn hide(&self, secrets: &Secrets) {
        self.secrets.get_or_init(|| secrets.clone());
    }

    /// Writes a line to standard error. If that is closed, there is nobody left to tell.
    pub fn say(&self, message: impl fmt::Display) {
        self.clone().write_all(format!("{message}\n").as_bytes()).ok();
    }

    pub fn warn(&self, message: impl fmt::Display) {
        self.say(format_args!("warning: {message}"));
    }
}

impl Write for Console {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Each message comes in one write, so no secret is split.
        let masked = self.secrets.get().map(|secrets| secrets.mask_message(&String::from_utf8_lossy(bytes)));
        let shown = masked.as_ref().map_or(bytes, String::as_bytes);
        self.bar.suspend(|| io::stderr().write_all(shown)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Judges a write to standard output. A reader that has seen enough, as `head` does, is no failure.
pub(super) fn printed(outcome: io::Result<()>) -> Result<(), Failure> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::running(format_args!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}
