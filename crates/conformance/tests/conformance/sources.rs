//! Sources of a broker in memory, read by offset or as a queue with acks, with one flaw at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tailrace_conformance::{Scenario, SourceSuite};
use tailrace_core::framing::{MessageOptions, Reader};
use tailrace_core::{Context, Delivery, Error, Read, Registry, Result, Source, SourcePlan};

use crate::{PATIENCE, assert_caught, assert_passed};

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    StartsOver,
    SavesAPositionPastItsChunk,
    DropsLargeMessages,
    AcksAtRead,
    NeverAcks,
    AcksAFailure,
    LosesADroppedRead,
}

#[derive(Default)]
struct Broker {
    log: Vec<String>,
    acked: BTreeSet<usize>,
}

struct Consumer {
    flaw: Flaw,
    is_queue: bool,
    broker: Arc<Mutex<Broker>>,
    reader: Reader,
    /// The offsets that are not to be given again in this run.
    taken: BTreeSet<usize>,
    offsets: BTreeMap<u64, usize>,
}

#[async_trait]
impl Source for Consumer {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        let next = cx.positions.get("next").and_then(Value::as_u64).filter(|_| self.flaw != Flaw::StartsOver);
        self.taken =
            if self.is_queue { self.broker.lock().acked.clone() } else { (0..next.unwrap_or(0) as _).collect() };
        Ok(())
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        let mut messages = self.reader.messages(limit);
        while messages.is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
            let mut broker = self.broker.lock();
            for offset in 0..broker.log.len() {
                let is_dropped = self.flaw == Flaw::DropsLargeMessages && broker.log[offset].len() > 1000;
                if !messages.is_full() && self.taken.insert(offset) && !is_dropped {
                    let place = self.offsets.len() as u64;
                    self.offsets.insert(place, offset);
                    messages.push(place, &broker.log[offset]);
                    broker.acked.extend((self.flaw == Flaw::AcksAtRead).then_some(offset));
                }
            }
        }
        if self.flaw == Flaw::LosesADroppedRead {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let is_ahead = self.flaw == Flaw::SavesAPositionPastItsChunk;
        let next = if is_ahead { self.broker.lock().log.len() } else { self.taken.len() };
        Ok(Read::Chunk(messages.into_chunk("log").position("next", next)))
    }

    async fn ack(&mut self, messages: &[u64]) -> Result<()> {
        let offsets = messages.iter().map(|place| self.offsets[place]).filter(|_| self.flaw != Flaw::NeverAcks);
        self.broker.lock().acked.extend(offsets);
        Ok(())
    }

    async fn fail(&mut self, message: u64, _error: &Error) -> Result<()> {
        if self.flaw == Flaw::AcksAFailure {
            return self.ack(&[message]).await;
        }
        self.taken.remove(&self.offsets[&message]);
        Ok(())
    }
}

fn suite(flaw: Flaw, is_queue: bool) -> SourceSuite<'static> {
    let broker = Arc::<Mutex<Broker>>::default();
    let (reset, fed) = (broker.clone(), broker.clone());
    let registry = tailrace_formats::register(Registry::default());
    let registry = registry.with_closure("broker", move |options: MessageOptions, cx| {
        let (broker, frames) = (broker.clone(), options.plan(cx, Some("json"))?);
        let reader = frames.clone();
        let plan = SourcePlan::new(move || {
            let (taken, offsets) = Default::default();
            Consumer { flaw, is_queue, broker: broker.clone(), reader: reader.clone(), taken, offsets }
        });
        Ok(match is_queue {
            true => plan.frames(frames).guarantee(Delivery::AtLeastOnce, "it resends").acknowledged(16).resends(),
            false => plan.frames(frames).guarantee(Delivery::ExactlyOnce, "it has offsets").commits(),
        })
    });
    SourceSuite::new(registry, |_| json!({"type": "broker"}))
        .setup(async move |_| {
            *reset.lock() = Broker::default();
            Ok(())
        })
        .feed(async move |_, records| {
            fed.lock().log.extend(records.iter().map(|record| record.to_json()));
            Ok(())
        })
}

#[tokio::test]
async fn a_sound_source_with_offsets_passes_all_but_the_scenarios_of_acks() {
    assert_passed(suite(Flaw::None, false).report().await, 7);
}

#[tokio::test]
async fn a_sound_source_with_acks_passes_all_but_the_scenario_of_commits() {
    assert_passed(suite(Flaw::None, true).report().await, 8);
}

#[tokio::test]
async fn each_flaw_of_a_source_is_caught() {
    let cases = [
        (Flaw::StartsOver, false, Scenario::Resume, "repeated"),
        (Flaw::SavesAPositionPastItsChunk, false, Scenario::Resume, "lost"),
        (Flaw::DropsLargeMessages, false, Scenario::Oversize, "0 dead letters"),
        (Flaw::AcksAtRead, true, Scenario::Crash, "lost"),
        (Flaw::NeverAcks, true, Scenario::Acks, "repeated"),
        (Flaw::AcksAFailure, true, Scenario::Nack, "lost"),
        (Flaw::LosesADroppedRead, true, Scenario::Cancellation, "lost"),
    ];
    let tries = cases.map(async |(flaw, is_queue, scenario, words)| {
        assert_caught(suite(flaw, is_queue).patience(PATIENCE).only(scenario).report().await, words);
    });
    futures::future::join_all(tries).await;
}
