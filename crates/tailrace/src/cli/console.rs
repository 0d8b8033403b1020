//! Standard error, which messages, the log and the progress bar share; and standard output, which carries data only.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, OnceLock};

use chrono::{SecondsFormat, Utc};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::failure::Failure;
use crate::file::Secrets;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

type Reword = fn(&str) -> String;

#[derive(Clone)]
pub(crate) struct Console {
    pub(super) format: LogFormat,
    /// Hidden until a run shows it.
    pub bar: ProgressBar,
    secrets: Arc<OnceLock<Secrets>>,
    /// Rewrites each message.
    pub(super) wording: Arc<OnceLock<Reword>>,
}

impl Console {
    /// Also takes the log, unless the binary has set up its own.
    pub fn open() -> Self {
        Self::open_as(LogFormat::Text)
    }

    pub(super) fn open_as(format: LogFormat) -> Self {
        let console = Self { format, bar: ProgressBar::hidden(), secrets: Arc::default(), wording: Arc::default() };
        let writer = console.clone();
        let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let log = tracing_subscriber::fmt().with_writer(move || writer.clone()).with_target(false);
        let log = log.log_internal_errors(false);
        match format {
            LogFormat::Text => log.with_ansi(colour).try_init().ok(),
            LogFormat::Json => log.json().flatten_event(true).with_span_list(false).try_init().ok(),
        };
        console
    }

    /// Keeps these out of all that is written from now on, whichever operator logs it.
    pub fn hide(&self, secrets: &Secrets) {
        self.secrets.get_or_init(|| secrets.clone());
    }

    /// `text` without them, for what is shown elsewhere.
    #[cfg(feature = "watch")]
    pub fn masked(&self, text: &str) -> String {
        self.secrets.get().map_or_else(|| text.to_owned(), |secrets| secrets.mask_message(text))
    }

    /// Writes a line to standard error. If that is closed, there is nobody left to tell.
    pub fn say(&self, message: impl fmt::Display) {
        let line = match self.format {
            LogFormat::Text => message.to_string(),
            LogFormat::Json => event(&message.to_string()).to_string(),
        };
        self.clone().write_all(format!("{line}\n").as_bytes()).ok();
    }

    /// As [`say`](Self::say), with facts that people get as `text` below the message, and programs as `fields`.
    pub(super) fn report(&self, message: impl fmt::Display, text: impl fmt::Display, fields: Value) {
        if self.format == LogFormat::Text {
            return self.say(format_args!("{message}\n{text}"));
        }
        let mut event = event(&message.to_string());
        fields.as_object().into_iter().flatten().for_each(|(key, value)| event[key] = value.clone());
        self.clone().write_all(format!("{event}\n").as_bytes()).ok();
    }

    pub fn warn(&self, message: impl fmt::Display) {
        self.say(format_args!("warning: {message}"));
    }
}

/// A message in the shape that the log's events have.
fn event(message: &str) -> Value {
    let mut levels = [("error: ", "ERROR"), ("warning: ", "WARN")].into_iter();
    let marked = levels.find_map(|(mark, level)| Some((level, message.strip_prefix(mark)?)));
    let (level, message) = marked.unwrap_or(("INFO", message));
    json!({"timestamp": Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true), "level": level, "message": message})
}

/// Masks each text of a JSON line by itself. Escaping would disguise a secret, and a mask could swallow a quote.
fn mask_json(line: &[u8], secrets: &Secrets) -> Option<String> {
    let mut event: serde_json::Map<_, _> = serde_json::from_slice(line).ok()?;
    for value in event.values_mut() {
        if let Value::String(text) = value {
            *text = secrets.mask_message(text);
        }
    }
    Some(format!("{}\n", Value::from(event)))
}

impl Write for Console {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let reworded = self.wording.get().map(|reword| reword(&String::from_utf8_lossy(bytes)));
        let (count, bytes) = (bytes.len(), reworded.as_ref().map_or(bytes, String::as_bytes));
        // Each message comes in one write, so no secret is split.
        let masked = self.secrets.get().map(|secrets| {
            let json = (self.format == LogFormat::Json).then(|| mask_json(bytes, secrets)).flatten();
            json.unwrap_or_else(|| secrets.mask_message(&String::from_utf8_lossy(bytes)))
        });
        let shown = masked.as_ref().map_or(bytes, String::as_bytes);
        self.bar.suspend(|| io::stderr().write_all(shown)).map(|()| count)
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
