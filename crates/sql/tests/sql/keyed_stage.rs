//! The keyed stage of a window, driven by hand, as it is where it runs apart from the stages before it.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::json::ReaderBuilder;
use futures::executor::block_on;
use serde_json::json;
use tailrace_core::host::{Make, Opaque};
use tailrace_core::{
    ErrorKind, KeyedState, Output, Result, Stage, StateEntries, StateLookup, StateMatches, StatePage, StatePosition,
    StateTable, Stateful, Time, async_trait,
};

use crate::harness::{Stream, plan};

const SECOND: i64 = 1_000_000;

/// A store that stays empty, since nothing here is saved.
struct Unused;

#[async_trait]
impl KeyedState for Unused {
    fn resumed_at(&self) -> Option<Time> {
        None
    }

    fn write(&self, _: StateTable, _: &StateEntries) -> Result<()> {
        unreachable!()
    }

    fn expire(&self, _: StateTable, _: i64) {}

    fn new_ids(&self, _: u64) -> u64 {
        unreachable!()
    }

    fn latest(&self, _: StateTable) -> Option<i64> {
        None
    }

    fn room_bytes(&self) -> usize {
        unreachable!()
    }

    async fn get(&self, _: StateTable, _: &[u8], _: RangeInclusive<i64>) -> Result<StateEntries> {
        unreachable!()
    }

    async fn find(&self, _: StateTable, _: &[StateLookup<'_>]) -> Result<StateMatches> {
        unreachable!()
    }

    async fn scan(&self, _: StateTable, _: &mut StatePosition, _: i64, _: usize) -> Result<StatePage> {
        Ok(StatePage::default())
    }

    async fn size_bytes(&self, _: StateTable, _: Range<i64>) -> Result<u64> {
        unreachable!()
    }

    async fn slice(&self, _: StateTable, _: Range<i64>, _: u64, _: u64) -> Result<StateEntries> {
        unreachable!()
    }
}

struct Apart {
    stream: Stream,
    before: Vec<Stage>,
    keyed: Box<dyn Stateful>,
    time: Time,
}

impl Apart {
    fn new(window: &str) -> Self {
        let stream = Stream::new("t", &json!({"event_time": "timestamp", "k": "text"}), Vec::new());
        let query = format!("select k, count(*) from {window} group by k, window_start");
        let Make::Staged(mut before) = plan(&query, std::slice::from_ref(&stream)).unwrap().plan.into_inner().make
        else {
            panic!("a window has stages")
        };
        let first = before.iter().position(|stage| !stage.plan.keys.is_empty()).unwrap();
        let Make::Stateful(make, _) = before.split_off(first).remove(0).plan.make else { panic!("it has state") };
        Self { stream, before, keyed: make(Arc::new(Unused)), time: Time::default() }
    }

    /// The partial aggregate of one row, from stages that have seen no watermark.
    fn partial(&self, second: i64) -> RecordBatch {
        let mut decoder = ReaderBuilder::new(self.stream.schema.clone()).build_decoder().unwrap();
        decoder.serialize(&[json!({"event_time": second * SECOND, "k": "a"})]).unwrap();
        self.before.iter().fold(decoder.flush().unwrap().unwrap(), |rows, stage| {
            let mut out = Output::default();
            block_on(stage.plan.instance().unwrap().process(0, &rows, &mut out)).unwrap();
            out.inner_mut().emitted.remove(0).rows
        })
    }

    /// Whether the keyed stage takes a row of this time.
    fn takes(&mut self, second: i64) -> bool {
        let (partial, mut out) = (self.partial(second), Output::at(self.time.clone()));
        block_on(self.keyed.process(0, &partial, &mut out)).unwrap();
        assert!(out.inner().failed.iter().all(|(_, error)| error.kind() == ErrorKind::Late));
        out.inner().failed.is_empty()
    }

    /// How many results leave.
    fn advance(&mut self, second: i64) -> usize {
        self.time.watermark = second * SECOND;
        let mut out = Output::at(self.time.clone());
        block_on(self.keyed.advance(&mut out)).unwrap();
        out.inner().emitted.iter().map(|emitted| emitted.rows.num_rows()).sum()
    }
}

#[test]
fn a_partial_aggregate_is_late_once_its_first_window_has_fired() {
    let mut hop = Apart::new("hop(t, event_time, interval '4 seconds', interval '10 seconds')");
    assert!(hop.takes(1));
    assert_eq!(hop.advance(5), 1);
    assert!(!hop.takes(1), "the window that ends at 2 has fired");
    assert!(hop.takes(3), "its first window ends at 6");
    assert_eq!(hop.advance(100), 2);
    assert_eq!(hop.keyed.size_bytes(), 0);
}

#[test]
fn a_partial_aggregate_does_not_open_a_session_that_has_fired_again() {
    let mut session = Apart::new("session(t, event_time, interval '3 seconds')");
    assert!(session.takes(1));
    assert_eq!(session.advance(4), 1);
    assert!(!session.takes(3) && session.takes(4));
    assert_eq!(session.advance(100), 1);
    assert_eq!(session.keyed.size_bytes(), 0);
}

#[test]
fn a_partial_aggregate_is_late_for_a_window_that_an_earlier_end_has_fired() {
    let mut tumble = Apart::new("tumble(t, event_time, interval '10 seconds')");
    tumble.time.flushed = 12 * SECOND;
    assert!(!tumble.takes(19) && tumble.takes(20));
}
