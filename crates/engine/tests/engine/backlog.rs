//! Epochs grow only while the input is ahead of a pipeline whose barriers are slow.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use parking_lot::Mutex;
use tailrace_core::host::Opaque;
use tailrace_core::{Barrier, Output, Processor, ProcessorPlan, Result, Stateful};
use tailrace_engine::{NodeRole, run};
use tokio::time::{Instant, sleep};

use crate::behaviour::options;
use crate::event_time::{chunk, source};
use crate::operators::{Collect, columns, graph, node};
use crate::simulator::World;

/// Takes 20 ms for each chunk, and notes when each barrier begins.
#[derive(Clone)]
struct Slow {
    barrier: Duration,
    barriers: Arc<Mutex<Vec<Instant>>>,
}

#[async_trait]
impl Processor for Slow {
    async fn process(&mut self, _port: usize, _rows: &RecordBatch, _out: &mut Output) -> Result<()> {
        sleep(Duration::from_millis(20)).await;
        Ok(())
    }
}

#[async_trait]
impl Stateful for Slow {
    async fn advance(&mut self, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    async fn barrier(&mut self, _barrier: &mut dyn Barrier) -> Result<()> {
        self.barriers.lock().push(Instant::now());
        sleep(self.barrier).await;
        Ok(())
    }
}

/// The whole seconds from the end of one barrier to the next, with an interval of one second.
async fn pause(chunks: usize, wait_seconds: u64, barrier_millis: u64) -> u64 {
    let slow = Slow { barrier: Duration::from_millis(barrier_millis), barriers: Arc::default() };
    let own = slow.clone();
    let plan = ProcessorPlan::stateful(columns(), "slow", move |_| own.clone()).detaches().at_barriers();
    let mut graph = graph(vec![
        source("in", vec![(wait_seconds, chunk("x", &[1])); chunks]),
        node("slow", &[0], NodeRole::Processor(plan.into_inner())),
        Collect::new().node("out", &[1]),
    ]);
    graph.checkpoint_interval = Duration::from_secs(1);
    run(graph, options(&World::new(0, None))).await.unwrap();
    let barriers = slow.barriers.lock();
    (barriers[2] - barriers[1] - slow.barrier).as_secs()
}

#[tokio::test(start_paused = true)]
async fn a_backlog_stretches_the_interval_by_the_barriers_cost_and_no_more_than_five_times() {
    assert_eq!([pause(1000, 0, 10).await, pause(1000, 0, 750).await, pause(1000, 0, 9000).await], [1, 3, 5]);
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_that_keeps_up_keeps_its_interval() {
    assert_eq!(pause(20, 1, 2000).await, 1);
}
