//! The `storm` protocol of a processor: tuples in; emits, acks and fails out, in any order.
//!
//! A heartbeat follows the tuples. Its `sync` says that the bolt has read them all, and has printed whatever it emits
//! after an ack. A bolt that still holds tuples then is waiting for time to pass, as one that batches does. Unless it
//! [may hold them](super::holding), it gets no more input until it answers, so its ticks are brought forward.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use serde_json::Value;
use tailrace_core::{Context, Error, Result};

use super::ledger::{Ledger, Origin};
use super::setup::Setup;
use super::supervisor::{Conversation, Record};
use super::turns::Turns;
use crate::alarm::Alarm;
use crate::child::Child;
use crate::fault::Fault;
use crate::multilang::tuple::DEFAULT_STREAM;
use crate::multilang::{Emit, Event, Handshake, START_TIMEOUT, Session, tuple};

pub const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);
const HEARTBEAT: &str = r#"{"id":"-1","comp":"__system","stream":"__heartbeat","task":-1,"tuple":[]}"#;
/// The wait before the first early tick. It doubles with each, up to their usual period.
const FIRST_NUDGE: Duration = Duration::from_millis(2);
/// How much a bolt may emit between two answers.
const MOST_EMITTED_BYTES: usize = 256 << 20;
/// About what the ledger spends on an emit besides its tuple.
const EMIT_BYTES: usize = 64;

pub(crate) struct Bolt {
    setup: Arc<Setup>,
    session: Session,
    /// By port, the `comp` and the `task` of a tuple's message.
    senders: Vec<String>,
    turns: Turns,
    timeout: Duration,
    /// What it reported since its last ack.
    last_error: Option<String>,
    last_answer_was_fail: bool,
    emitted_bytes: usize,
}

#[async_trait]
impl Conversation for Bolt {
    async fn start(setup: &Arc<Setup>, cx: &Context, ledger: &mut Ledger) -> Result<Self> {
        let handshake = Handshake { conf: &setup.conf, inputs: &setup.inputs, outputs: &setup.outputs };
        let senders = setup.inputs.iter().map(|input| {
            format!(r#""comp":{},"task":{}"#, Value::from(input.origin().0), handshake.task_of(input, cx))
        });
        let mut bolt = Self {
            setup: setup.clone(),
            session: Session::start(&setup.program, &handshake, setup.max_record_bytes, cx)?,
            senders: senders.collect(),
            turns: Turns::default(),
            timeout: cx.message_timeout.max(START_TIMEOUT),
            last_error: None,
            last_answer_was_fail: false,
            emitted_bytes: 0,
        };
        // A bolt sets itself up after the handshake. With a heartbeat first, no tuple is charged for that.
        let ready = async {
            bolt.listen(&[], false, ledger).await?;
            bolt.ask(&[], ledger).await
        };
        if let Err(fault) = ready.await {
            bolt.into_child().kill().await;
            return Err(Error::fatal(format_args!("`{}` did not start as a Storm bolt: {fault}", setup.program.name)));
        }
        bolt.timeout = cx.message_timeout;
        Ok(bolt)
    }

    async fn ask(&mut self, records: &[Record<'_>], ledger: &mut Ledger) -> Result<(), Fault> {
        self.send(records, ledger);
        self.listen(records, false, ledger).await
    }

    fn catch_up(&mut self, ledger: &mut Ledger) -> Result<(), Fault> {
        self.take_answers(&[], ledger)
    }

    async fn tick(&mut self, ledger: &mut Ledger) -> Result<(), Fault> {
        self.nudge();
        self.listen(&[], false, ledger).await
    }

    /// On an exception, pystorm fails the tuple and then exits.
    fn charge(&self, fault: &Fault) -> Option<Error> {
        let is_sequel = self.last_answer_was_fail && matches!(fault, Fault::Exited(_));
        (!is_sequel).then(|| self.failure(fault))
    }

    fn into_child(self) -> Child {
        self.session.child
    }
}

impl Bolt {
    /// Sends tuples, and a heartbeat behind them.
    pub fn send(&mut self, records: &[Record<'_>], ledger: &mut Ledger) {
        for &Record { row, port, line } in records {
            let (id, sender) = (ledger.id(row), &self.senders[port]);
            match tuple::Tuple::of(line, &self.setup.inputs[port]) {
                Ok(tuple) => self.session.send(format_args!(r#"{{"id":"{id}",{sender},{tuple}}}"#)),
                Err(error) => ledger.fail(row, error),
            }
            if self.turns.are_needed() && !self.setup.outputs.is_empty() {
                self.heartbeat(Some(row));
            }
        }
        self.heartbeat(None);
    }

    /// Takes in what it has printed while it held `records`, without waiting.
    pub fn take_answers(&mut self, mut records: &[Record<'_>], ledger: &mut Ledger) -> Result<(), Fault> {
        loop {
            self.take_events(&mut records, ledger)?;
            if self.session.exchange().now_or_never().transpose()?.is_none() {
                return Ok(());
            }
        }
    }

    /// Waits until all heartbeats are answered, and `records` too unless it `may_hold` them. After an error it may not,
    /// since the `fail` that follows can come behind a `sync`.
    pub async fn listen(
        &mut self,
        mut records: &[Record<'_>],
        may_hold: bool,
        ledger: &mut Ledger,
    ) -> Result<(), Fault> {
        let (mut alarm, mut deadline) = (Alarm::default(), Instant::now() + self.timeout);
        let (mut nudge_gap, mut nudge_at) = (FIRST_NUDGE, None);
        self.emitted_bytes = 0;
        loop {
            let (answered, now) = (self.take_events(&mut records, ledger)?, Instant::now());
            if answered {
                (deadline, nudge_at) = (now + self.timeout, None);
            }
            if self.session.is_synced() && (records.is_empty() || may_hold && !ledger.is_troubled()) {
                return Ok(());
            }
            if now >= deadline {
                return Err(Fault::Silent { waited: self.timeout, hint: self.hint() });
            }
            if self.session.is_synced() && *nudge_at.get_or_insert(now + nudge_gap) <= now {
                self.nudge();
                (nudge_gap, nudge_at) = ((nudge_gap * 2).min(self.setup.tick.unwrap_or(HEARTBEAT_PERIOD)), None);
            }
            alarm.before(nudge_at.unwrap_or(deadline).min(deadline), self.session.exchange()).await.transpose()?;
        }
    }

    /// Sends a tick, if it gets any.
    pub fn nudge(&mut self) {
        if let Some(seconds) = self.setup.tick.map(|tick| tick.as_secs().max(1)) {
            let tick = format!(r#"{{"id":"-2","comp":"__system","stream":"__tick","task":-1,"tuple":[{seconds}]}}"#);
            self.session.send(tick);
        }
        self.heartbeat(None);
    }

    /// Ends the turn of `row`, or of whatever else was sent since the last one.
    fn heartbeat(&mut self, row: Option<u32>) {
        self.session.request(HEARTBEAT);
        self.turns.push(row);
    }

    fn failure(&self, what: impl Display) -> Error {
        match &self.last_error {
            Some(error) => Error::record(format_args!("{what}; its last error: {error}")),
            None => Error::record(what),
        }
    }

    fn hint(&self) -> &'static str {
        match (self.session.is_greeted(), self.session.is_synced(), self.setup.tick) {
            (false, ..) => "it must answer the handshake with its process id",
            (_, false, _) => "it hangs, or does not answer a heartbeat with `sync`",
            (_, _, Some(_)) => "it must ack or fail each tuple",
            (_, _, None) => "it must ack or fail each tuple; if it does so on ticks, set `tick`",
        }
    }

    /// Says whether any of `records` was answered, and leaves them starting at the oldest that is not.
    fn take_events(&mut self, records: &mut &[Record<'_>], ledger: &mut Ledger) -> Result<bool, Fault> {
        let mut answered = false;
        loop {
            *records = &records[records.iter().take_while(|record| !ledger.is_open(record.row)).count()..];
            let Some(event) = self.session.next()? else { return Ok(answered) };
            self.turns.hear(&event);
            let (id, failed) = match event {
                Event::Ack(id) => (id, false),
                Event::Fail(id) => (id, true),
                Event::Sync => continue,
                // As on Storm, what nobody reads is dropped.
                Event::Emit(_) if self.setup.outputs.is_empty() => continue,
                Event::Emit(emit) => {
                    self.emit(&emit, records.first().map(|record| record.row), ledger)?;
                    continue;
                }
                Event::Error(error) => {
                    self.last_error = Some(error);
                    ledger.note_trouble();
                    continue;
                }
            };
            // The answer to a tick, and a second answer to a tuple, mean nothing.
            let is_awaited = |row: &u32| ledger.is_open(*row) && records.binary_search_by_key(row, |at| at.row).is_ok();
            let Some(row) = row(&id, ledger).filter(is_awaited) else { continue };
            if failed {
                ledger.fail(row, self.failure("the bolt failed the tuple"));
            } else {
                self.last_error = None;
                ledger.pass(row);
            }
            (answered, self.last_answer_was_fail, self.emitted_bytes) = (true, failed, 0);
        }
    }

    fn emit(&mut self, emit: &Emit, oldest: Option<u32>, ledger: &mut Ledger) -> Result<(), Fault> {
        self.emitted_bytes += emit.tuple.get().len() + EMIT_BYTES;
        if self.emitted_bytes > MOST_EMITTED_BYTES.max(2 * self.setup.max_record_bytes) {
            return Err(Fault::rubbish(emit.tuple.get().as_bytes(), "it emits over 256MiB with no ack or fail"));
        }
        let mut anchors: Vec<u32> = emit.anchors.iter().filter_map(|id| row(id, ledger)).collect();
        if emit.anchors.is_empty() {
            // While the bolt holds earlier tuples, the emit may be of those.
            anchors.extend(self.turns.current().filter(|row| oldest.is_none_or(|oldest| oldest >= *row)));
        }
        let origin = if anchors.is_empty() { Origin::Loose(oldest) } else { Origin::Anchored(&anchors) };
        let (name, outputs) = (emit.stream.as_deref().unwrap_or(DEFAULT_STREAM), &self.setup.outputs);
        let made = match outputs.iter().position(|(declared, _)| declared == name) {
            Some(stream) => tuple::record(&emit.tuple, &outputs[stream].1).map(|record| (stream, record)),
            None => Err(Error::invalid(format_args!("there is no stream `{name}`: add it to `streams`"))),
        };
        match made {
            Ok((stream, record)) => ledger.add(stream, &record, origin),
            Err(error) => ledger.add_flaw(error, origin),
        }
        Ok(())
    }
}

/// The row of this batch that a tuple's id stands for.
fn row(id: &Value, ledger: &Ledger) -> Option<u32> {
    ledger.row(id.as_u64().or_else(|| id.as_str()?.parse().ok())?)
}
