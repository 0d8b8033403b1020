//! Storm's multilang protocol: the part that bolts and spouts share.

mod handshake;
pub mod tuple;

use std::collections::HashMap;
use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tailrace_core::{Context, Count, Error, Result};
use tempfile::TempDir;

use super::child::Child;
use super::fault::{Fault, excerpt};
use super::inbox::Inbox;
use super::program::Program;
pub use handshake::{Conf, Handshake, Inlet, OUTPUT_TASK, TICK_SECONDS};
use tuple::DEFAULT_STREAM;

/// The least time that a child has to start, since loading may take longer than any record does.
pub const START_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_METRICS: usize = 100;
const MOST_UNREAD_BYTES: usize = 1 << 30;

/// A message that a [`Session`] cannot deal with by itself.
pub enum Event {
    Emit(Emit),
    Ack(Value),
    Fail(Value),
    /// An error, in one line. All of it is in the log.
    Error(String),
    /// It has dealt with a [request](Session::request), and with all that came before.
    Sync,
}

pub struct Emit {
    pub tuple: Box<RawValue>,
    /// `None` for the default one.
    pub stream: Option<String>,
    pub anchors: Vec<Value>,
    /// A spout's own name for the tuple, kept as it was written.
    pub id: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Command {
    Emit,
    Ack,
    Fail,
    Sync,
    Log,
    Error,
    Metrics,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    command: Option<Command>,
    pid: Option<Value>,
    id: Option<Box<RawValue>>,
    tuple: Option<Box<RawValue>>,
    stream: Option<String>,
    anchors: Option<Vec<Value>>,
    task: Option<Value>,
    need_task_ids: Option<bool>,
    msg: Value,
    level: Value,
    name: Option<String>,
    params: Value,
}

/// One child, from its handshake on.
pub struct Session {
    pub child: Child,
    inbox: Inbox,
    cx: Context,
    pid_folder: Option<TempDir>,
    greeted: bool,
    unsynced: usize,
    metrics: HashMap<String, Count>,
}

impl Session {
    pub fn start(program: &Program, handshake: &Handshake<'_>, max_bytes: usize, cx: &Context) -> Result<Self> {
        let pid_folder = TempDir::with_prefix("tailrace-pid-").map_err(|error| {
            Error::fatal(format_args!("cannot make a folder for the child's process id: {error}; see TMPDIR"))
        })?;
        let greeting = handshake.message(pid_folder.path(), cx);
        let mut session = Self {
            child: Child::start(program, &cx.operator, Stdio::piped())?,
            inbox: Inbox::new(max_bytes),
            cx: cx.clone(),
            pid_folder: Some(pid_folder),
            greeted: false,
            unsynced: 0,
            metrics: HashMap::new(),
        };
        session.send(greeting);
        Ok(session)
    }

    /// Whether it has answered the handshake.
    pub fn is_greeted(&self) -> bool {
        self.greeted
    }

    /// Whether it has answered the handshake and every [request](Self::request).
    pub fn is_synced(&self) -> bool {
        self.greeted && self.unsynced == 0
    }

    pub fn send(&mut self, message: impl fmt::Display) {
        // Writing to a growing buffer cannot fail.
        let _ = fmt::Write::write_fmt(&mut self.child.outbox, format_args!("{message}\nend\n"));
    }

    /// Sends a message that the child answers with `sync`.
    pub fn request(&mut self, message: impl fmt::Display) {
        self.send(message);
        self.unsynced += 1;
    }

    /// Waits until there is more for [`next`](Self::next). It loses nothing when dropped.
    pub async fn exchange(&mut self) -> Result<(), Fault> {
        self.child.exchange(self.inbox.buffer()).await.map(drop)
    }

    /// The next event among what has been read.
    pub fn next(&mut self) -> Result<Option<Event>, Fault> {
        while let Some(text) = self.inbox.message()? {
            let rubbish = |why: &dyn fmt::Display| Fault::rubbish(text, format_args!("not a multilang message: {why}"));
            let message: Message = serde_json::from_slice(text).map_err(|error| rubbish(&error))?;
            let id = || match &message.id {
                Some(id) => serde_json::from_str(id.get()).map_err(|error| rubbish(&error)),
                None => Err(rubbish(&"it has no `id`")),
            };
            match message.command {
                None if !self.greeted && message.pid.is_some() => self.greeted = true,
                None => return Err(rubbish(&"it has no `command`")),
                Some(Command::Emit) => {
                    let tuple = message.tuple.ok_or_else(|| rubbish(&"it has no `tuple`"))?;
                    // A direct emit names its task, and waits for none.
                    if message.need_task_ids != Some(false) && message.task.is_none() {
                        if self.child.outbox.len() > MOST_UNREAD_BYTES {
                            return Err(Fault::rubbish(text, "it asks for task ids, and does not read them"));
                        }
                        self.send(format_args!("[{OUTPUT_TASK}]"));
                    }
                    let stream = message.stream.filter(|stream| stream != DEFAULT_STREAM);
                    let anchors = message.anchors.unwrap_or_default();
                    return Ok(Some(Event::Emit(Emit { tuple, stream, anchors, id: message.id })));
                }
                Some(Command::Ack) => return Ok(Some(Event::Ack(id()?))),
                Some(Command::Fail) => return Ok(Some(Event::Fail(id()?))),
                Some(Command::Sync) => {
                    // pystorm also sends one, unasked, after each error.
                    self.unsynced = self.unsynced.saturating_sub(1);
                    // Some children write their file after they answer the handshake, but none after this. With the
                    // folder gone, a kill leaves nothing behind.
                    self.pid_folder = None;
                    return Ok(Some(Event::Sync));
                }
                Some(Command::Log) => self.log(message.level.as_u64(), &words(message.msg)),
                Some(Command::Error) => {
                    let error = words(message.msg);
                    tracing::error!("{}: {}", self.cx.operator, error.trim_end());
                    return Ok(Some(Event::Error(gist(&error))));
                }
                Some(Command::Metrics) => self.count(message.name.unwrap_or_default(), &message.params),
            }
        }
        Ok(None)
    }

    fn log(&self, level: Option<u64>, text: &str) {
        let (operator, text) = (&self.cx.operator, text.trim_end());
        match level {
            Some(0) => tracing::trace!("{operator}: {text}"),
            Some(1) => tracing::debug!("{operator}: {text}"),
            Some(3) => tracing::warn!("{operator}: {text}"),
            Some(4) => tracing::error!("{operator}: {text}"),
            _ => tracing::info!("{operator}: {text}"),
        }
    }

    /// Counts as Storm's `CountShellMetric` does: by a whole number, or by one when there is none.
    fn count(&mut self, name: String, amount: &Value) {
        let has_room = self.metrics.len() < MOST_METRICS || self.metrics.contains_key(&name);
        match if amount.is_null() { Some(1) } else { amount.as_u64() } {
            Some(amount) if has_room && !name.is_empty() => {
                let count = self.metrics.entry(name).or_insert_with_key(|name| self.cx.metrics.named(name));
                count.add(amount as usize);
            }
            _ => tracing::debug!("{}: the metric `{name}` is not counted: {amount}", self.cx.operator),
        }
    }
}

fn words(message: Value) -> String {
    match message {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// A traceback's first and last lines: languages differ in which of them has the cause.
fn gist(error: &str) -> String {
    let mut lines = error.trim().lines().map(excerpt);
    [lines.next(), lines.next_back()].into_iter().flatten().collect::<Vec<_>>().join(" … ")
}
