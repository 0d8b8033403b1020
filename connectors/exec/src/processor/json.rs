//! The `json` protocol: a record a line in, and one line out for each, in the same order.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tailrace_core::{Context, Error, Result};

use super::ledger::{Ledger, Origin};
use super::setup::Setup;
use super::supervisor::{Conversation, Record};
use crate::alarm::Alarm;
use crate::child::Child;
use crate::fault::Fault;
use crate::inbox::Inbox;

/// A child flushes each line, and waking a reader for each would cost it about as much as the line itself. So after a
/// small read, with many answers to come, the worker's thread stays out of `epoll` for this long.
const NAP: Duration = Duration::from_micros(200);
const SMALL_READ_BYTES: usize = 16 * 1024;
const MANY_ANSWERS: usize = 32;
/// How long a child may be silent after its input is closed, in a run that is stopping and has yet to commit.
const STOPPING_SILENCE: Duration = Duration::from_secs(5);
/// A .NET program begins its output with one.
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub(super) struct JsonLines {
    child: Child,
    inbox: Inbox,
    timeout: Duration,
    has_answered: bool,
}

enum Answer<'a> {
    Records(Vec<&'a RawValue>),
    Error(Value),
}

impl<'a> Answer<'a> {
    fn parse(line: &'a [u8]) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        struct Refusal {
            error: Option<Value>,
        }
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        let answer = match line.trim_ascii_start().first() {
            Some(b'[') => serde_json::from_slice(line).map(|records| Some(Self::Records(records))),
            Some(b'{') => serde_json::from_slice(line).map(|refusal: Refusal| refusal.error.map(Self::Error)),
            _ => Ok(None),
        };
        answer.map_err(|error| Fault::rubbish(line, format_args!("not JSON: {error}")))?.ok_or_else(|| {
            let why = r#"an answer is an array of records or {"error": "why"}; print all else to standard error"#;
            Fault::rubbish(line, why)
        })
    }
}

#[async_trait]
impl Conversation for JsonLines {
    async fn start(setup: &Arc<Setup>, cx: &Context, _ledger: &mut Ledger) -> Result<Self> {
        let child = Child::start(&setup.program, &cx.operator, Stdio::piped())?;
        Ok(Self { child, inbox: Inbox::new(setup.max_record_bytes), timeout: cx.message_timeout, has_answered: false })
    }

    async fn ask(&mut self, records: &[Record<'_>], ledger: &mut Ledger) -> Result<(), Fault> {
        records.iter().for_each(|record| self.child.outbox.extend_from_slice(record.line));
        let (mut unanswered, mut alarm, mut deadline) = (records, Alarm::default(), Instant::now() + self.timeout);
        while !unanswered.is_empty() {
            let read_bytes = alarm.before(deadline, self.child.exchange(self.inbox.buffer())).await.transpose()?;
            let answered = self.take_answers(unanswered, ledger)?;
            unanswered = &unanswered[answered..];
            if answered > 0 {
                // A record's time runs from when it is first in line.
                deadline = Instant::now() + self.timeout;
            } else if Instant::now() >= deadline {
                let hint = "it must print and flush a line for each record";
                return Err(Fault::Silent { waited: self.timeout, hint });
            }
            if unanswered.len() >= MANY_ANSWERS && read_bytes < Some(SMALL_READ_BYTES) {
                std::thread::sleep(NAP);
            }
        }
        self.catch_up(ledger)
    }

    fn catch_up(&mut self, _ledger: &mut Ledger) -> Result<(), Fault> {
        loop {
            if let Some(line) = self.inbox.line()? {
                return Answer::parse(line).and(Err(Fault::OutOfStep));
            }
            if self.child.exchange(self.inbox.buffer()).now_or_never().transpose()?.is_none() {
                return Ok(());
            }
        }
    }

    /// Each line that the child prints after the end of its input is an answer that belongs to no record.
    async fn finish(&mut self, cx: &Context, ledger: &mut Ledger) -> Result<bool, Fault> {
        match self.catch_up(ledger) {
            Err(fault) if fault.is_clean_exit() => return Ok(true),
            other => other?,
        }
        self.child.close_input();
        let waited = if cx.stop.is_cancelled() { self.timeout.min(STOPPING_SILENCE) } else { self.timeout };
        let mut alarm = Alarm::default();
        loop {
            let read = alarm.before(Instant::now() + waited, self.child.exchange(self.inbox.buffer())).await;
            let read = read.unwrap_or(Err(Fault::Silent { waited, hint: "it must exit when its input is closed" }));
            if read.is_err() {
                // Its last line may lack a line end.
                self.inbox.buffer().extend_from_slice(b"\n");
            }
            self.take_last_answers(ledger)?;
            match read {
                Ok(_) => {}
                Err(fault) if fault.is_clean_exit() => return Ok(true),
                Err(fault) => return Err(fault),
            }
        }
    }

    /// A child may retire after some records, as one that leaks does.
    fn charge(&self, fault: &Fault) -> Option<Error> {
        let has_retired = self.has_answered && fault.is_clean_exit();
        (!has_retired).then(|| Error::record(fault))
    }

    fn into_child(self) -> Child {
        self.child
    }
}

impl JsonLines {
    fn take_last_answers(&mut self, ledger: &mut Ledger) -> Result<(), Fault> {
        while let Some(line) = self.inbox.line()? {
            match Answer::parse(line) {
                _ if line.trim_ascii().is_empty() => {}
                Ok(Answer::Records(made)) => {
                    made.iter().for_each(|record| ledger.add(0, record.get().as_bytes(), Origin::Loose(None)));
                }
                Ok(Answer::Error(Value::String(why))) => ledger.add_stray(line, Error::invalid(why)),
                Ok(Answer::Error(why)) => ledger.add_stray(line, Error::invalid(why)),
                Err(fault) => ledger.add_stray(line, Error::invalid(fault)),
            }
        }
        Ok(())
    }

    /// Says how many of `records` the lines at hand answer.
    fn take_answers(&mut self, records: &[Record<'_>], ledger: &mut Ledger) -> Result<usize, Fault> {
        for (answered, &Record { row, .. }) in records.iter().enumerate() {
            let Some(line) = self.inbox.line()? else { return Ok(answered) };
            match Answer::parse(line)? {
                Answer::Records(made) => {
                    made.iter().for_each(|record| ledger.add(0, record.get().as_bytes(), Origin::Anchored(&[row])));
                    ledger.pass(row);
                }
                Answer::Error(Value::String(why)) => ledger.fail(row, Error::record(why)),
                Answer::Error(why) => ledger.fail(row, Error::record(why)),
            }
            self.has_answered = true;
        }
        Ok(records.len())
    }
}
