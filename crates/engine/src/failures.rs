//! The end of a record that has no try left: each operator's `on_error`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arrow::array::RecordBatch;
use chrono::{DateTime, SubsecRound, Utc};
use parking_lot::Mutex;
use tailrace_core::format::Encoding;
use tailrace_core::{Error, ErrorKind, Result};
use tokio::sync::{Notify, mpsc};

use crate::dead_letter::Ranked;
use crate::dead_letter::{Payload, Replay};
use crate::fail_fast::FailFast;
use crate::letter_buffer::{Cause, Letter, LetterBuffer};
use crate::lineage::{Origin, Reading, Traced};
use crate::notice::Notice;
use crate::run_options::Print;
use crate::state::State;
use crate::{DeadLetter, Graph, Node, Then};

/// A row that has no try left.
pub struct FailedRow {
    pub row: usize,
    pub error: Error,
    pub attempts: u32,
}

/// A record, or a row made from it, that has no try left.
pub struct Failure {
    /// The record's index in its chunk.
    pub record: usize,
    pub place: u64,
    pub error: Error,
    pub attempts: u32,
    pub payload: Payload,
    pub truncated: bool,
    pub replay: Replay,
}

pub struct Failures {
    pub graph: Arc<Graph>,
    state_id: Arc<str>,
    /// Where dead letters go if there is no state.
    print: Option<Print>,
    pub waiting: LetterBuffer,
    made: AtomicU64,
    has_letters: AtomicBool,
    /// The sources that can be told of a failure, by node.
    told: Mutex<BTreeMap<usize, mpsc::WeakUnboundedSender<Notice>>>,
    pub fail_fast: Mutex<FailFast>,
}

impl Failures {
    pub fn new(graph: Arc<Graph>, state: &State, cut_wanted: Arc<Notify>, print: &Print) -> Self {
        let fail_fast = FailFast::new(state.decided().proven, graph.sources().all(|(_, _, source)| source.plan.ends));
        Self {
            graph,
            state_id: state.decided().state_id.as_str().into(),
            print: (!state.is_kept()).then(|| print.clone()),
            waiting: LetterBuffer::new(cut_wanted),
            made: AtomicU64::new(0),
            has_letters: state.has_letters.into(),
            told: Mutex::default(),
            fail_fast: Mutex::new(fail_fast),
        }
    }

    /// Sets where `then: nack` tells a source of its failed messages.
    pub fn tell(&self, source: usize, notices: Option<mpsc::WeakUnboundedSender<Notice>>) {
        match notices {
            Some(notices) => self.told.lock().insert(source, notices),
            None => self.told.lock().remove(&source),
        };
    }

    /// Applies `node`'s `on_error`. `Err` ends the run.
    pub fn settle(&self, node: &Node, origin: &Origin, mut failures: Vec<Failure>) -> Result<()> {
        if failures.is_empty() {
            return Ok(());
        }
        failures.sort_by_key(|failure| failure.place);
        let time = Utc::now().trunc_subsecs(6);
        for failure in failures {
            let (record, place, error) = (failure.record, failure.place, failure.error.clone());
            let letter = self.letter(node, origin, failure, time);
            // What fails in a replay stays a dead letter, whatever its operator would do with a new record.
            if error.kind() == ErrorKind::Late || origin.reading != Reading::First {
                self.keep(node, origin, place, letter);
                continue;
            }
            let why = || format!("{} in `{}`: {error}", letter.position, node.name);
            if !node.on_error.written && origin.records.is_some() && origin.buffered.is_none() {
                self.fail_fast.lock().failed(&node.name, origin.sequence, record, place, why)?;
            }
            match node.on_error.handler.as_ref().map_or(node.on_error.then, |handler| handler(&letter)) {
                Then::Skip => node.metrics.skipped.add(1),
                Then::Stop => {
                    return Err(Error::fatal(format_args!(
                        "{}\nIts `on_error` says `stop`, and the next run reads the record again",
                        why()
                    )));
                }
                Then::Nack if self.nack(origin, place, error.clone().context(&node.name)) => {
                    node.metrics.skipped.add(1);
                    node.metrics.named("nacked").add(1);
                }
                Then::DeadLetter | Then::Nack => self.keep(node, origin, place, letter),
            }
        }
        Ok(())
    }

    /// Counts the late ones among failed rows, and drops them if that is all that `node` asks for.
    pub fn count_late(&self, node: &Node, reading: Reading, failed: &mut Vec<FailedRow>) {
        let late = failed.iter().filter(|failed| failed.error.kind() == ErrorKind::Late).count();
        node.metrics.late.add(late);
        if node.skips_late && reading == Reading::First {
            node.metrics.skipped.add(late);
            failed.retain(|failed| failed.error.kind() != ErrorKind::Late);
        }
    }

    /// Tells the source that a message failed, if it can be told.
    fn nack(&self, origin: &Origin, place: u64, error: Error) -> bool {
        let told = self.told.lock();
        let notices = told.get(&origin.node).and_then(mpsc::WeakUnboundedSender::upgrade);
        notices.is_some_and(|notices| notices.send(Notice::Failed(place, error)).is_ok())
    }

    /// As [`settle`](Self::settle), for rows that `node` read from the stream `input` with all their columns.
    pub async fn settle_rows(&self, node: &Node, input: &str, rows: &Traced, failed: Vec<FailedRow>) -> Result<()> {
        if failed.is_empty() {
            return Ok(());
        }
        let payloads = self.as_json(&rows.select(failed.iter().map(|failed| failed.row))?.rows).await?;
        let failures = failed.into_iter().zip(payloads).map(|(failed, payload)| failed.with(rows, input, payload));
        self.settle(node, &rows.origin, failures.collect())
    }

    /// Each row as a JSON object.
    pub async fn as_json(&self, rows: &RecordBatch) -> Result<Vec<Payload>> {
        let mut out = Encoding::new(None, 0);
        self.graph.json.encoder(&rows.schema()).map_err(Error::fatal)?.encode(rows, &mut out).await?;
        let (encoded, failed) = out.finish();
        let (mut records, mut failed) = (encoded.iter(), failed.iter().peekable());
        let payloads = (0..rows.num_rows()).map(|row| match failed.next_if(|(failed, _)| *failed == row) {
            Some(_) => Payload::Text(displayed(rows, row)),
            None => Payload::new(records.next().unwrap_or_default()),
        });
        Ok(payloads.collect())
    }

    /// The dead letter that a failure would be, as yet with no id.
    fn letter(&self, node: &Node, origin: &Origin, failure: Failure, time: DateTime<Utc>) -> DeadLetter {
        DeadLetter {
            id: String::new(),
            time,
            pipeline: self.graph.name.clone(),
            operator: node.operator().to_owned(),
            source: origin.source(&self.graph, failure.record).to_owned(),
            position: origin.position(&self.graph, failure.record, failure.place),
            error: failure.error.to_string(),
            attempts: failure.attempts,
            payload: failure.payload,
            truncated: failure.truncated,
            replay: failure.replay,
        }
    }

    fn keep(&self, node: &Node, origin: &Origin, place: u64, mut letter: DeadLetter) {
        node.metrics.dead_lettered.add(1);
        self.has_letters.store(true, Relaxed);
        let letter = match origin.letters.get(place as usize) {
            None => Letter { rank: (origin.sequence, place), cause: Cause::Failed, letter },
            Some((rank, fed)) if fed.operator == node.operator() => {
                let letter = fed.clone().failed_again(letter.error, letter.attempts);
                Letter { rank: (*rank, 0), cause: Cause::FailedAgain, letter }
            }
            Some((rank, fed)) => {
                (letter.source, letter.position) = (fed.source.clone(), fed.position.clone());
                letter.replay.digest = fed.digest();
                Letter { rank: (*rank, 0), cause: Cause::FailedFurther, letter }
            }
        };
        match &origin.buffered {
            Some(stored) => stored.letters.lock().push(letter),
            None => self.add(origin.epoch, letter),
        }
    }

    /// Has a letter committed with `epoch`, and gives a new one its id.
    pub fn add(&self, epoch: u64, mut added: Letter) {
        if added.cause.is_new() {
            added.letter.id = format!("{}-{epoch}-{}", self.state_id, self.made.fetch_add(1, Relaxed) + 1);
            if let Some(print) = &self.print {
                print(format!("{}\n", added.letter.to_json()).as_bytes());
            }
        }
        self.waiting.add(epoch, added);
    }

    /// Puts a letter that a replay took back among those of `epoch`.
    pub fn carry(&self, epoch: u64, rank: u64, letter: DeadLetter) {
        self.add(epoch, Letter { rank: (rank, 0), cause: Cause::Carried, letter });
    }

    /// Counts letters that a replay feeds. A sink may keep them until the commit, so they are limited like the others.
    pub fn count_replayed(&self, letters: &Ranked) {
        self.waiting.count(letters.iter().map(|(_, letter)| letter));
    }

    /// Waits until more records may enter, which is when the dead letters that fill the buffer are being committed.
    pub async fn room(&self) {
        self.waiting.room().await;
    }

    /// Whether any dead letter may be in state, or on its way there.
    pub fn has_letters(&self) -> bool {
        self.has_letters.load(Relaxed)
    }
}

impl FailedRow {
    /// The failure of this one of `rows`, which came by the stream `input`.
    pub fn with(self, rows: &Traced, input: &str, payload: Payload) -> Failure {
        let record = rows.record(self.row);
        let (order, digest) = (rows.origin.order(record), rows.origin.digest(record));
        Failure {
            record,
            place: rows.origin.place(record),
            error: self.error,
            attempts: self.attempts,
            payload,
            truncated: false,
            replay: Replay { input: Some(input.to_owned()), order, digest, ..Replay::default() },
        }
    }
}

/// A row that the JSON format refuses, with each value as text.
fn displayed(rows: &RecordBatch, row: usize) -> String {
    let cells = rows.schema_ref().fields().iter().zip(rows.columns()).map(|(field, column)| {
        let text = arrow::util::display::array_value_to_string(column, row).unwrap_or_else(|error| error.to_string());
        (field.name().clone(), column.is_valid(row).then_some(text))
    });
    cells.collect::<serde_json::Value>().to_string()
}
