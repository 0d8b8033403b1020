//! A sink with a buffer, and a replay that another process asks for while the run reads on, through the same faults.

use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tailrace_core::{Batch, Context, Error, Read, Result, Sink, SinkPlan, Source, SourcePlan};
use tailrace_engine::{Ending, Graph, Node, ReplayAnswer, ReplayRequest, RunError, RunOptions};
use tokio_util::sync::CancellationToken;

use super::models::{Log, Table};
use super::world::{Fault, World};
use super::{is_due, is_malformed, runtime, seeds};
use crate::operators::{Lines, dead_letters, flat_map, graph, line, numbers, sink, source};

/// The input up to here is read while the step is broken, and the rest beside the replay.
const BROKEN: i64 = 80;
const ALL: i64 = 200;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Broken,
    Replaying,
    Finishing,
}

#[derive(Clone)]
struct Slow(World, Lines, Phase);

#[async_trait]
impl Source for Slow {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.1.open(cx).await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        self.0.ask(|_| ()).await?;
        match self.1.read(limit.min(1 + self.0.below(4))).await? {
            Read::End if self.2 == Phase::Replaying => std::future::pending().await,
            read => Ok(read),
        }
    }
}

/// Like a webhook: it takes rows at once and for good, rejects some, and is often down for several commits.
#[derive(Clone)]
struct Hook(World);

impl Hook {
    fn rejects(n: i64) -> bool {
        n % 13 == 4
    }
}

#[async_trait]
impl Sink for Hook {
    async fn write(&mut self, batch: &Batch) -> Result<()> {
        if self.0.below(4) == 0 {
            tokio::time::sleep(Duration::from_millis(700)).await;
        }
        let all = numbers(batch.rows());
        let taken = all.iter().filter(|n| !Self::rejects(**n)).map(i64::to_string);
        self.0.ask(|durable| durable.logs.entry("hook".into()).or_default().extend(taken)).await?;
        (0..all.len())
            .filter(|row| Self::rejects(all[*row]))
            .for_each(|row| batch.reject(row, Error::invalid("never")));
        Ok(())
    }
}

fn is_replayed(n: i64) -> bool {
    n < BROKEN && n % 3 == 0
}

fn pipeline(world: &World, seed: u64, phase: Phase) -> Graph {
    let numbers = 1..if phase == Phase::Broken { BROKEN } else { ALL };
    let lines = Lines::new(numbers.map(|n| if is_malformed(n) { format!("bad {n}") } else { line(n) }));
    let (slow, hook, log) =
        (Slow(world.clone(), lines, phase), Hook(world.clone()), Log { world: world.clone(), name: "log" });
    let step =
        move |n| if phase == Phase::Broken && is_replayed(n) { Err(Error::invalid("not yet")) } else { Ok(vec![n]) };
    let buffer_bytes = Some([1 << 30, 2000][world.below(2)]);
    let mut nodes = vec![
        source("in", SourcePlan::new(move || slow.clone()).ends(phase != Phase::Replaying)),
        flat_map("step", &[0], step),
        sink("log", &[1], SinkPlan::new(move || log.clone()).single()),
        Node { buffer_bytes, ..sink("hook", &[1], SinkPlan::new(move || hook.clone())) },
    ];
    nodes.extend(seed.is_multiple_of(2).then(|| sink("decider", &[1], Table::plan(world, "decider"))));
    graph(nodes)
}

/// Runs one phase through faults, and gives their number. A crash takes the command too, whose request then stays.
fn run_phase(world: &World, seed: u64, phase: Phase) -> usize {
    for faults in 0.. {
        let fault = [Fault::Crash, Fault::Crash, Fault::IoError, Fault::Signal][world.below(4)];
        let (crashed, stop) = world.begin(Some((fault, world.below(200 + 40 * faults))));
        let (workers, digest) = (1 + world.below(4), Some(Default::default()));
        let options = RunOptions {
            workers,
            store: Some(Arc::new(world.clone())),
            stop,
            digest,
            threads: false,
            ..Default::default()
        };
        let command = async {
            let (request, store) = (ReplayRequest::default(), world.rival(seed));
            request.send(&store, &CancellationToken::new(), Duration::MAX).await
        };
        let has_finished = runtime().block_on(crashed.run_until_cancelled(async {
            tokio::select! {
                biased;
                outcome = tailrace_engine::run(pipeline(world, seed, phase), options) => match outcome {
                    Err(RunError::Failed(error)) if is_due(fault, world.is_in_outage(), &error) => false,
                    outcome => outcome.unwrap() == Ending::InputEnded,
                },
                Ok(answer) = command, if phase == Phase::Replaying => matches!(answer, ReplayAnswer::Done(_)),
            }
        }));
        if has_finished == Some(true) {
            return faults;
        }
    }
    unreachable!()
}

fn verify(world: &World, seed: u64) {
    world.begin(None);
    let letters = runtime().block_on(dead_letters(world));
    let durable = world.durable();
    let logged = |name: &str| Vec::from_iter(durable.logs[name].iter().map(|n| n.parse::<i64>().unwrap()));
    let sorted = |name| BinaryHeap::from(logged(name)).into_sorted_vec();
    let passing = || (1..ALL).filter(|n| !is_malformed(*n));
    assert_eq!(sorted("log"), Vec::from_iter(passing()), "seed {seed}");

    let mut seen = BTreeSet::new();
    let first_times = Vec::from_iter(logged("hook").into_iter().filter(|n| seen.insert(*n)));
    assert!(first_times.iter().filter(|n| !is_replayed(**n)).is_sorted(), "seed {seed}: {first_times:?}");
    assert_eq!(seen, passing().filter(|n| !Hook::rejects(*n)).collect(), "seed {seed}");

    let mut expected = Vec::from_iter((1..ALL).filter(|n| is_malformed(*n)).map(|n| format!("in:{n} in")));
    expected.extend(passing().filter(|n| Hook::rejects(*n)).map(|n| format!("in:{n} hook")));
    if seed.is_multiple_of(2) {
        assert_eq!(sorted("decider"), Vec::from_iter(passing().filter(|n| !Table::rejects(*n))), "seed {seed}");
        expected.extend(passing().filter(|n| Table::rejects(*n)).map(|n| format!("in:{n} decider")));
    }
    let mut found = Vec::from_iter(letters.iter().map(|letter| format!("{} {}", letter.position, letter.operator)));
    found.sort();
    expected.sort();
    assert_eq!(found, expected, "seed {seed}");
    assert!(durable.objects.keys().all(|name| !name.starts_with("attachments")), "seed {seed}");
}

#[test]
fn a_buffer_and_a_replay_beside_the_run_lose_nothing_through_any_faults() {
    let (seeds, mut faults) = (seeds().div_ceil(3), 0);
    for seed in 0..seeds {
        let world = World::new(seed, None);
        faults += [Phase::Broken, Phase::Replaying, Phase::Finishing]
            .map(|it| run_phase(&world, seed, it))
            .iter()
            .sum::<usize>();
        verify(&world, seed);
    }
    println!("{seeds} seeds, {faults} faults");
    assert!(faults as u64 > 3 * seeds);
}
