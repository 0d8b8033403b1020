//! Failing records, pacing and stopping.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use tailrace_core::{Batch, Error, Result, Sink, SinkPlan};
use tailrace_engine::{Ending, Graph, NodeRole, Payload, RunError, RunOptions, Then, run};
use tokio::time::{Instant, sleep};

use crate::operators::{Collect, Lines, dead_letters, flat_map, graph, line, sink};
use crate::simulator::World;

pub fn options(store: &World) -> RunOptions {
    RunOptions { workers: 3, store: Some(Arc::new(store.clone())), threads: false, ..RunOptions::default() }
}

pub fn counting(count: i64) -> Lines {
    Lines::new((0..count).map(line))
}

pub fn limited(mut graph: Graph, rate: f64) -> Graph {
    let NodeRole::Source(source) = &mut graph.nodes[0].role else { unreachable!() };
    source.max_rate = Some(rate);
    graph
}

#[tokio::test]
async fn a_single_sink_gets_rows_in_order_from_many_threads() {
    let out = Collect::new();
    let pipeline = graph(vec![counting(50_000).node("in"), out.node("out", &[0])]);
    run(pipeline, RunOptions { workers: 4, ..RunOptions::default() }).await.unwrap();
    assert!(out.take().into_iter().eq(0..50_000));
}

#[tokio::test(start_paused = true)]
async fn a_failing_row_spends_its_retries_and_the_counts_add_up() {
    let (store, mut out) = (World::new(0, None), Collect::new());
    out.refuse = |n| (n == 4).then(|| Error::invalid("too large"));
    let step = flat_map("step", &[0], |n| if n == 2 { Err(Error::record("no")) } else { Ok(vec![n]) });
    let pipeline = graph(vec![counting(6).node("in"), step, out.node("out", &[1])]);
    run(pipeline.clone(), options(&store)).await.unwrap();

    assert_eq!(out.take(), [0, 1, 3, 5]);
    let letters = dead_letters(&store).await;
    let letters: Vec<_> = letters.iter().map(|l| (&*l.position, &*l.operator, l.attempts, l.payload.clone())).collect();
    assert_eq!(letters, [("in:3", "step", 4, Payload::Text(line(2))), ("in:5", "out", 1, Payload::Text(line(4)))]);
    let counts = pipeline.nodes.iter().map(|node| &node.metrics);
    let counts: Vec<_> = counts.map(|m| [m.records_in.get(), m.records_out.get(), m.dead_lettered.get()]).collect();
    assert_eq!(counts, [[6, 6, 0], [6, 5, 1], [5, 4, 1]]);
}

#[tokio::test(start_paused = true)]
async fn a_new_pipeline_whose_records_all_fail_commits_nothing_however_slowly_they_come() {
    for count in [1, 30, 500] {
        let store = World::new(0, None);
        let lines = Lines::new((0..count).map(|n| if n < 100 { "bad".into() } else { line(n) }));
        let mut pipeline = limited(graph(vec![lines.node("in"), Collect::new().node("out", &[0])]), 20.0);
        let error = run(pipeline.clone(), options(&store)).await.unwrap_err().to_string();
        assert!(error.contains("in:1") && error.contains("Nothing was committed"), "{error}");
        assert_eq!(dead_letters(&store).await, []);

        pipeline.nodes[0].on_error.written = true;
        run(pipeline, options(&store)).await.unwrap();
        assert_eq!(dead_letters(&store).await.len() as i64, count.min(100));
    }
}

#[tokio::test(start_paused = true)]
async fn one_good_record_among_the_first_hundred_proves_a_pipeline_for_later_runs_too() {
    let (store, out) = (World::new(0, None), Collect::new());
    for count in [100, 400] {
        let lines = Lines::new((0..count).map(|n| if n == 99 { line(n) } else { "bad".into() }));
        run(graph(vec![lines.node("in"), out.node("out", &[0])]), options(&store)).await.unwrap();
    }
    assert_eq!((out.take(), dead_letters(&store).await.len()), (vec![99], 399));
}

#[tokio::test(start_paused = true)]
async fn stop_names_the_record_and_leaves_it_unread() {
    let store = World::new(0, None);
    let mut pipeline = graph(vec![Lines::new([line(1), "bad".into()]).node("in"), Collect::new().node("out", &[0])]);
    pipeline.nodes[0].on_error.then = Then::Stop;
    for _ in 0..2 {
        assert!(run(pipeline.clone(), options(&store)).await.unwrap_err().to_string().contains("in:2"));
    }
}

#[tokio::test(start_paused = true)]
async fn max_rate_is_even() {
    let times = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let seen = times.clone();
    let step = flat_map("step", &[0], move |_| {
        seen.lock().push(Instant::now());
        Ok(Vec::new())
    });
    run(limited(graph(vec![counting(3000).node("in"), step]), 1000.0), options(&World::new(0, None))).await.unwrap();
    let times = times.lock();
    assert!((2900..3100).contains(&(times[2999] - times[0]).as_millis()));
    assert!(times.windows(101).all(|burst| burst[100] > burst[0]));
}

/// Its first commits of each epoch never end.
#[derive(Clone)]
struct Stuck {
    hangs: usize,
    tries: usize,
    is_open: bool,
    closed: Arc<AtomicUsize>,
}

#[async_trait]
impl Sink for Stuck {
    async fn write(&mut self, _batch: &Batch) -> Result<()> {
        Ok(())
    }

    async fn commit(&mut self, _epoch: u64) -> Result<()> {
        self.tries += 1;
        if std::mem::replace(&mut self.is_open, true) && self.tries <= self.hangs {
            std::future::pending::<()>().await;
        }
        self.tries = 0;
        Ok(())
    }

    async fn close(&mut self) {
        self.closed.fetch_add(1, Relaxed);
    }
}

fn stuck(hangs: usize) -> (Graph, Arc<AtomicUsize>) {
    let stuck = Stuck { hangs, tries: 0, is_open: false, closed: Arc::default() };
    let closed = stuck.closed.clone();
    (graph(vec![counting(5).node("in"), sink("out", &[0], SinkPlan::new(move || stuck.clone()))]), closed)
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_outlasts_its_timeout_is_repeated() {
    assert_eq!(run(stuck(2).0, options(&World::new(0, None))).await.unwrap(), Ending::InputEnded);
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_cannot_commit_in_time_fails_and_still_closes() {
    let ((pipeline, closed), options) = (stuck(usize::MAX), options(&World::new(0, None)));
    let stop = options.stop.clone();
    tokio::spawn(async move {
        sleep(Duration::from_secs(60)).await;
        stop.cancel();
    });
    assert!(run(pipeline, options).await.unwrap_err().to_string().contains("could not commit"));
    assert_eq!(closed.load(Relaxed), 3);
}

#[tokio::test]
async fn a_panic_in_an_operator_fails_the_run() {
    let pipeline = graph(vec![counting(5).node("in"), flat_map("step", &[0], |_| panic!("oops"))]);
    let outcome = run(pipeline, RunOptions::default()).await;
    assert!(matches!(outcome, Err(RunError::Failed(error)) if error.to_string().contains("oops")));
}
