//! The `storm` protocol of a source: `next`, `ack` and `fail` in; emits and a `sync` for each out.
//!
//! `next` is sent in rounds, so that a quick spout never waits for us. A round grows only while it is short, since acks
//! queue behind it. All progress is kept in fields, because the engine drops `read` whenever it has an ack to give.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use tailrace_core::options::Size;
use tailrace_core::{Context, Error, Read, Result, Source};

use super::restarts::Restarts;
use super::tuples::Tuples;
use crate::alarm::Alarm;
use crate::fault::Fault;
use crate::multilang::tuple::DEFAULT_STREAM;
use crate::multilang::{Conf, Event, Handshake, START_TIMEOUT, Session};
use crate::program::Program;

/// How long a round should take at most, and how long a tuple waits for others to share its chunk.
const ROUND: Duration = Duration::from_millis(10);
const LARGEST_ROUND: usize = 256;
/// The rests after rounds that gave nothing.
const FIRST_REST: Duration = Duration::from_millis(1);
const LONGEST_REST: Duration = Duration::from_millis(50);
/// How long a spout has at the end of a run for the acks that it has yet to read.
const FAREWELL: Duration = Duration::from_secs(4);
/// A tuple that is too long must still be read whole, for its id. This is how much too long it may be.
const SURPLUS_BYTES: usize = 64 << 20;

pub struct Spout {
    program: Program,
    conf: Conf,
    max_record_size: Size,
    cx: Option<Context>,
    restarts: Restarts,
    run: Option<Run>,
    ended: bool,
    tuples: Tuples,
}

/// One child's life.
struct Run {
    session: Session,
    phase: Phase,
    round_size: usize,
    rest: Duration,
    /// Since when it has owed an answer and printed nothing.
    silent_since: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Phase {
    Greeting,
    Activating,
    Resting { until: Instant },
    Asking { since: Instant, fruitful: bool },
}

impl Spout {
    pub fn new(program: Program, conf: Conf, max_record_size: Size) -> Self {
        let (restarts, tuples) = (Restarts::new(), Tuples::default());
        Self { program, conf, max_record_size, cx: None, restarts, run: None, ended: false, tuples }
    }

    fn start(&self, cx: &Context) -> Result<Run> {
        let outputs = [(DEFAULT_STREAM.to_owned(), cx.schema.clone())];
        let handshake = Handshake { conf: &self.conf, inputs: &[], outputs: &outputs };
        let session = Session::start(&self.program, &handshake, self.max_record_size.0 as usize + SURPLUS_BYTES, cx)?;
        Ok(Run { session, phase: Phase::Greeting, round_size: 1, rest: Duration::ZERO, silent_since: None })
    }

    fn tell(&mut self, command: &str, ids: impl IntoIterator<Item = impl std::fmt::Display>) {
        let Some(run) = &mut self.run else { return };
        ids.into_iter().for_each(|id| run.session.request(format_args!(r#"{{"command":"{command}","id":{id}}}"#)));
        // This writes what fits in the pipe. `read` or `close` writes the rest, and meets any fault again.
        if let Some(Ok(())) = run.session.exchange().now_or_never() {
            run.silent_since = None;
        }
    }
}

#[async_trait]
impl Source for Spout {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        (self.run, self.cx) = (Some(self.start(cx)?), Some(cx.clone()));
        Ok(())
    }

    async fn check(&mut self, _cx: &Context) -> Result<()> {
        self.program.check()
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        let (Some(cx), limit) = (&self.cx, limit.max(1)) else { return Ok(Read::End) };
        while !self.tuples.has_ungiven() {
            match &mut self.run {
                // A tuple that fails from now on has to be given again, as a dead letter.
                None if self.ended && self.tuples.has_pending() => std::future::pending().await,
                None if self.ended => return Ok(Read::End),
                None => {
                    self.restarts.due().await;
                    self.run = Some(self.start(cx).map_err(Error::unavailable)?);
                }
                Some(run) => {
                    let Err(fault) = run.gather(&mut self.tuples, limit, self.max_record_size, cx).await else { break };
                    (self.run, self.ended) = (None, fault.is_clean_exit());
                    self.tuples.orphan();
                    if let Fault::Rubbish { text, truncated, .. } = &fault {
                        self.tuples.reject(text.clone(), *truncated, Error::invalid(&fault));
                    }
                    if !self.ended {
                        return Err(self.restarts.lost(&fault, cx));
                    }
                }
            }
        }
        Ok(Read::Chunk(self.tuples.give(&self.program.name, limit, cx)))
    }

    async fn ack(&mut self, messages: &[u64]) -> Result<()> {
        let ids: Vec<_> = messages.iter().filter_map(|place| self.tuples.ack(*place)).collect();
        self.tell("ack", ids);
        Ok(())
    }

    async fn fail(&mut self, message: u64, error: &Error) -> Result<()> {
        let id = self.cx.as_ref().and_then(|cx| self.tuples.fail(message, error, cx));
        self.tell("fail", id);
        Ok(())
    }

    async fn close(&mut self) {
        let Some(Run { mut session, phase, .. }) = self.run.take() else { return };
        if matches!(phase, Phase::Resting { .. } | Phase::Asking { .. }) {
            session.request(r#"{"command":"deactivate"}"#);
            // What it emits now gets no ack, so a later run has it again.
            let farewell = async {
                while !session.is_synced() {
                    if session.next()?.is_none() && !session.is_synced() {
                        session.exchange().await?;
                    }
                }
                Ok::<_, Fault>(())
            };
            Alarm::default().before(Instant::now() + FAREWELL, farewell).await;
        }
        session.child.close().await;
    }
}

impl Run {
    /// Goes on until `tuples` has some to give.
    async fn gather(&mut self, tuples: &mut Tuples, limit: usize, max_size: Size, cx: &Context) -> Result<(), Fault> {
        let (mut alarm, mut give_at) = (Alarm::default(), None);
        loop {
            while !tuples.fill_a_chunk(limit)
                && let Some(event) = self.session.next()?
            {
                if let Event::Emit(emit) = event {
                    tuples.add(emit, max_size, cx);
                    give_at.get_or_insert_with(|| Instant::now() + ROUND);
                    if let Phase::Asking { fruitful, .. } = &mut self.phase {
                        *fruitful = true;
                    }
                }
            }
            let now = Instant::now();
            self.end_round(now);
            if give_at.is_some_and(|at| at <= now || self.session.is_synced() || tuples.fill_a_chunk(limit)) {
                // Nobody listens while the chunk waits for room, so that time is not held against the spout.
                self.silent_since = None;
                return Ok(());
            }
            let wake_at = match self.phase {
                Phase::Resting { until } if self.session.is_synced() && until > now => until,
                _ => {
                    self.begin_round(now, limit);
                    self.deadline(now, cx)?
                }
            };
            let heard = alarm.before(give_at.unwrap_or(wake_at).min(wake_at), self.session.exchange()).await;
            if heard.transpose()?.is_some() {
                self.silent_since = None;
            }
        }
    }

    fn end_round(&mut self, now: Instant) {
        if !self.session.is_synced() {
            return;
        }
        (self.round_size, self.rest) = match self.phase {
            Phase::Greeting | Phase::Resting { .. } => return,
            Phase::Activating => (1, Duration::ZERO),
            Phase::Asking { fruitful: false, .. } => (1, (self.rest * 2).clamp(FIRST_REST, LONGEST_REST)),
            Phase::Asking { since, .. } if now - since > ROUND => (self.round_size.div_ceil(2), Duration::ZERO),
            Phase::Asking { .. } => ((self.round_size * 2).min(LARGEST_ROUND), Duration::ZERO),
        };
        self.phase = Phase::Resting { until: now + self.rest };
    }

    fn begin_round(&mut self, now: Instant, limit: usize) {
        match self.phase {
            _ if !self.session.is_synced() => {}
            Phase::Greeting => {
                self.session.request(r#"{"command":"activate"}"#);
                self.phase = Phase::Activating;
            }
            _ => {
                (0..self.round_size.min(limit)).for_each(|_| self.session.request(r#"{"command":"next"}"#));
                self.phase = Phase::Asking { since: now, fruitful: false };
            }
        }
    }

    /// When the spout must have printed something. As in Storm, any message shows that it is alive.
    fn deadline(&mut self, now: Instant, cx: &Context) -> Result<Instant, Fault> {
        let (waited, hint) = match self.phase {
            Phase::Greeting | Phase::Activating => {
                (cx.message_timeout.max(START_TIMEOUT), "a spout must answer the handshake, and then `activate`")
            }
            _ => (cx.message_timeout, "a spout must answer each command with `sync`, also when it has no tuple"),
        };
        let deadline = *self.silent_since.get_or_insert(now) + waited;
        if now < deadline { Ok(deadline) } else { Err(Fault::Silent { waited, hint }) }
    }
}
