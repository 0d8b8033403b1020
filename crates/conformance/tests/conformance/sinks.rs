//! A sink that stages each epoch in a server in memory, with one flaw at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tailrace_conformance::{Record, Scenario, SinkSuite};
use tailrace_core::format::Writer;
use tailrace_core::{Batch, Context, Cut, Delivery, Error, Registry, Result, Saved, Sink, SinkPlan};

use crate::{PATIENCE, assert_caught, assert_passed};

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    PublishesAtPrepare,
    ForgetsADecidedEpoch,
    PublishesAnUndecidedEpoch,
    RecoversOneWorker,
    PublishesAtEachCommit,
    CutsLargeRecords,
    FailsTheBatchOfALargeRecord,
    PanicsInClose,
    HangsInClose,
}

#[derive(Default)]
struct Server {
    staged: BTreeMap<(u64, usize), Vec<Record>>,
    visible: Vec<Record>,
}

struct Staging {
    flaw: Flaw,
    server: Arc<Mutex<Server>>,
    worker: Option<usize>,
    rows: Vec<Record>,
}

#[async_trait]
impl Sink for Staging {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.worker = Some(cx.worker);
        Ok(())
    }

    async fn recover(&mut self, decided: u64, _saved: &[Value]) -> Result<()> {
        let mut server = self.server.lock();
        for ((epoch, worker), rows) in std::mem::take(&mut server.staged) {
            let publishes = match self.flaw {
                Flaw::ForgetsADecidedEpoch => false,
                Flaw::PublishesAnUndecidedEpoch => true,
                Flaw::RecoversOneWorker => epoch <= decided && worker == 0,
                _ => epoch <= decided,
            };
            server.visible.extend(rows.into_iter().filter(|_| publishes));
        }
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let mut records = Record::from_lines(batch.encoded().bytes()).map_err(Error::fatal)?;
        for record in records.iter_mut().filter(|record| record.text.len() > 1000) {
            match self.flaw {
                Flaw::CutsLargeRecords => record.text.truncate(1000),
                Flaw::FailsTheBatchOfALargeRecord => return Err(Error::invalid("too large")),
                _ => {}
            }
        }
        self.rows.extend(records);
        Ok(())
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        let (rows, mut server) = (std::mem::take(&mut self.rows), self.server.lock());
        match self.flaw {
            Flaw::PublishesAtPrepare => server.visible.extend(rows),
            _ => drop(server.staged.insert((cut.epoch, self.worker.unwrap()), rows)),
        }
        Ok(Saved::default())
    }

    async fn commit(&mut self, epoch: u64) -> Result<()> {
        let (key, mut server) = ((epoch, self.worker.unwrap()), self.server.lock());
        let rows = match self.flaw {
            Flaw::PublishesAtEachCommit => server.staged.get(&key).cloned(),
            _ => server.staged.remove(&key),
        };
        server.visible.extend(rows.into_iter().flatten());
        Ok(())
    }

    async fn close(&mut self) {
        assert!(self.flaw != Flaw::PanicsInClose || self.worker.is_some(), "it was never opened");
        if self.flaw == Flaw::HangsInClose {
            std::future::pending().await
        }
    }
}

fn suite(flaw: Flaw, delivery: Delivery) -> SinkSuite<'static> {
    let server = Arc::<Mutex<Server>>::default();
    let (reset, read) = (server.clone(), server.clone());
    let registry = tailrace_formats::register(Registry::default()).with_closure("staging", move |_: Value, cx| {
        let (server, writer) =
            (server.clone(), Writer::new(cx.format(None, Some("json"))?, &cx.input()?.schema, None)?);
        let plan = SinkPlan::new(move || Staging { flaw, server: server.clone(), worker: None, rows: Vec::new() });
        Ok(plan.encoded(writer).guarantee(delivery, "the test says so"))
    });
    SinkSuite::new(registry, |_| json!({"type": "staging"}))
        .setup(async move |_| {
            *reset.lock() = Server::default();
            Ok(())
        })
        .read_back(async move |_| Ok(read.lock().visible.clone()))
}

#[tokio::test]
async fn a_sound_sink_passes_every_scenario() {
    assert_passed(suite(Flaw::None, Delivery::ExactlyOnce).report().await, 7);
}

#[tokio::test]
async fn a_sink_that_promises_at_least_once_may_repeat_after_a_kill() {
    assert_passed(suite(Flaw::PublishesAtPrepare, Delivery::AtLeastOnce).report().await, 7);
}

#[tokio::test]
async fn each_flaw_of_a_sink_is_caught() {
    let cases = [
        (Flaw::PublishesAtPrepare, Scenario::Crash, "repeated"),
        (Flaw::ForgetsADecidedEpoch, Scenario::Crash, "lost"),
        (Flaw::PublishesAnUndecidedEpoch, Scenario::Crash, "repeated"),
        (Flaw::RecoversOneWorker, Scenario::Crash, "lost"),
        (Flaw::PublishesAtEachCommit, Scenario::RepeatedCommit, "repeated"),
        (Flaw::CutsLargeRecords, Scenario::Oversize, "altered"),
        (Flaw::FailsTheBatchOfALargeRecord, Scenario::Oversize, "5 dead letters"),
        (Flaw::PanicsInClose, Scenario::FailedOpen, "never opened"),
        (Flaw::HangsInClose, Scenario::Cancellation, "after a stop"),
    ];
    let tries = cases.map(async |(flaw, scenario, words)| {
        assert_caught(suite(flaw, Delivery::ExactlyOnce).patience(PATIENCE).only(scenario).report().await, words);
    });
    futures::future::join_all(tries).await;
}
