//! The crash simulator: the real engine on one thread and a virtual clock, with every delay and fault drawn from a
//! seed. A run is ended by a crash, an I/O error or a signal at any step, recovery included, and the next has another
//! number of workers, and perhaps so little memory that state spills after each chunk.
//! `TAILRACE_SEEDS` says how many seeds to try.

mod exchange;
mod models;
mod repairs;
mod rivals;
mod tally;
mod world;

use std::collections::BTreeSet;
use std::sync::Arc;

use tailrace_core::host::Opaque;
use tailrace_core::{Error, SinkPlan, SourcePlan};
use tailrace_engine::{Ending, Graph, NodeRole, RunError, RunOptions};
use tokio::runtime::{Builder, Runtime};

use crate::operators::{Lines, dead_letters, flat_map, graph, line, node, sink, source};
use models::{Folder, Log, Queue, Table};
use tally::Stamp;
pub use tally::Tally;
pub use world::World;
use world::{Fault, Sabotage};

/// Each source's name and numbers.
const SOURCES: [(&str, std::ops::Range<i64>); 2] = [("a", 1..150), ("b", 1000..1060)];

fn is_malformed(n: i64) -> bool {
    n % 23 == 0
}

/// What the processor makes of a row in the end.
fn step(n: i64) -> Option<Vec<i64>> {
    (n % 29 != 3).then(|| (0..n % 3).map(|child| n * 10 + child).collect())
}

/// The transactional sinks of a seed: the first decides each epoch, and the second follows.
fn tables(seed: u64) -> &'static [&'static str] {
    &["decider", "follower"][..seed as usize % 3]
}

fn pipeline(world: &World, seed: u64) -> Graph {
    let sources = SOURCES.map(|(name, numbers)| {
        let lines = Lines::new(numbers.map(|n| if is_malformed(n) { format!("bad {n}") } else { line(n) }));
        let queue = Queue { world: world.clone(), name, lines };
        source(name, SourcePlan::new(move || queue.clone()).ends(true).commits())
    });
    let mut tried = BTreeSet::new();
    let flaky = move |n| match n % 17 == 1 && tried.insert(n) {
        true => Err(Error::record("not now")),
        false => step(n).ok_or_else(|| Error::record("never")),
    };
    let log = |name| {
        let log = Log { world: world.clone(), name };
        SinkPlan::new(move || log.clone()).single()
    };
    let folder = Folder::new(world.clone());
    let folder = SinkPlan::new(move || folder.clone());
    let folder = if world.below(2) == 0 { folder.overlaps() } else { folder };

    let mut nodes = sources.to_vec();
    nodes.extend([flat_map("step", &[0, 1], flaky), sink("folder", &[2], folder), sink("log", &[2], log("log"))]);
    nodes.extend(tables(seed).iter().map(|name| sink(name, &[2], Table::plan(world, name))));
    let (first, digit) = (nodes.len(), |n| Ok(vec![n / 10 % 7]));
    nodes.extend([
        flat_map("digit", &[2], digit),
        node("tally", &[first], NodeRole::Processor(Tally::plan().into_inner())),
    ]);
    nodes.push(sink("tallies", &[first + 1], log("tallies")));
    let first = nodes.len();
    nodes.extend([Stamp::node(0), node("windows", &[first], NodeRole::Processor(Tally::plan().into_inner()))]);
    nodes.push(sink("fired", &[first + 1], log("fired")));
    Graph { dead_letters: Some(sink("copies", &[], log("copies"))), max_state_bytes: memory(world), ..graph(nodes) }
}

/// The memory for a run's state: plenty, or so little that every chunk makes a file.
fn memory(world: &World) -> Option<u64> {
    Some([1 << 30, 1][world.below(2)])
}

fn seeds() -> u64 {
    std::env::var("TAILRACE_SEEDS").map_or(60, |seeds| seeds.parse().unwrap())
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

/// Whether a run was right to fail. One that is asked to stop gives up on an outage, but has no other reason to be late.
fn is_due(fault: Fault, is_in_outage: bool, error: &Error) -> bool {
    match fault {
        Fault::IoError => error.to_string().contains("injected"),
        Fault::Signal => is_in_outage && error.to_string().contains("of being asked to stop"),
        Fault::Crash | Fault::Freeze(_) => false,
    }
}

/// Runs the pipeline through faults until its input has ended, and gives their number, or what went wrong.
fn simulate(seed: u64, sabotage: Option<Sabotage>) -> Result<usize, String> {
    let world = World::new(seed, sabotage);
    for faults in 0.. {
        let fault = [Fault::Crash, Fault::Crash, Fault::IoError, Fault::Signal][world.below(4)];
        let (crashed, stop) = world.begin(Some((fault, world.below(200 + 15 * faults))));
        let (workers, store) = (1 + world.below(4), Arc::new(world.clone()));
        let options = RunOptions { workers, store: Some(store), stop, threads: false, ..RunOptions::default() };
        let before = world.durable().visible.clone();
        // Dropping the runtime drops every task where it stands.
        let run = crashed.run_until_cancelled(tailrace_engine::run(pipeline(&world, seed), options));
        let (outcome, is_in_outage) = runtime().block_on(async { (run.await, world.is_in_outage()) });
        if before.iter().any(|(name, rows)| world.durable().visible.get(name) != Some(rows)) {
            return Err("a visible file changed".into());
        }
        match outcome {
            Some(Ok(Ending::InputEnded)) => return verify(&world, seed).map(|()| faults),
            Some(Err(RunError::Failed(error))) if is_due(fault, is_in_outage, &error) => {}
            Some(Err(error)) => return Err(error.to_string()),
            Some(Ok(_)) | None => {}
        }
    }
    unreachable!()
}

fn verify(world: &World, seed: u64) -> Result<(), String> {
    fn same<T: Ord + std::fmt::Debug>(what: &str, found: Vec<T>, expected: Vec<T>) -> Result<(), String> {
        if found == expected { Ok(()) } else { Err(format!("{what}: found {found:?}, expected {expected:?}")) }
    }
    fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items: Vec<_> = items.into_iter().collect();
        items.sort();
        items
    }
    world.begin(None);
    let letters = runtime().block_on(dead_letters(world));
    let durable = world.durable();
    let (mut rows, mut failures, mut tallies) = (Vec::new(), Vec::new(), [0; 7]);
    for (name, numbers) in SOURCES {
        let mut own = Vec::new();
        for (place, n) in (1..).zip(numbers.clone()) {
            let mut fail = |operator: &str| failures.push(format!("{name} in:{place} {operator}"));
            match step(n) {
                _ if is_malformed(n) => fail(name),
                None => fail("step"),
                Some(made) => {
                    made.iter().filter(|n| Folder::rejects(**n)).for_each(|_| fail("folder"));
                    for table in tables(seed) {
                        made.iter().filter(|n| Table::rejects(**n)).for_each(|_| fail(table));
                    }
                    made.iter().for_each(|n| tallies[(n / 10 % 7) as usize] += 1);
                    own.extend(made);
                }
            }
        }
        let logged = |log: &str| {
            let logged = durable.logs.get(log).into_iter().flatten().map(|n| n.parse::<i64>().unwrap());
            logged.filter(|n| numbers.contains(&(n / 10))).collect()
        };
        same("the log, in order", logged("log"), own.clone())?;
        for table in tables(seed) {
            same(table, logged(table), own.iter().copied().filter(|n| !Table::rejects(*n)).collect())?;
        }
        same("acknowledged", vec![durable.acknowledged[name]], vec![numbers.count()])?;
        rows.extend(own.into_iter().filter(|n| !Folder::rejects(*n)));
    }
    same("the folder", sorted(durable.visible.values().flatten().copied()), rows)?;
    let expected = (0..).zip(tallies).map(|(key, count)| Tally::result(Tally::ENDLESS, key, count).to_string());
    same("tallies", sorted(durable.logs["tallies"].clone()), sorted(expected))?;
    let expected = Stamp::results(SOURCES[0].1.clone().filter(|n| !is_malformed(*n)));
    same("windows", sorted(durable.logs["fired"].iter().map(|n| n.parse().unwrap())), expected)?;
    let found = letters.iter().map(|letter| format!("{} {} {}", letter.source, letter.position, letter.operator));
    same("dead letters", sorted(found), sorted(failures))?;
    let ids: BTreeSet<_> = letters.into_iter().map(|letter| letter.id).collect();
    same("copies of dead letters", sorted(durable.logs["copies"].clone()), ids.into_iter().collect())?;
    same("staged files", durable.staged.keys().collect(), Vec::new())?;
    let kept = durable.objects.keys().filter(|name| !name.starts_with("dead-letters"));
    same("state", kept.map(|name| name.starts_with("manifests")).collect(), vec![true])
}

#[test]
fn every_record_is_accounted_for_once_through_any_faults() {
    let seeds = seeds();
    let faults: usize =
        (0..seeds).map(|seed| simulate(seed, None).unwrap_or_else(|why| panic!("seed {seed}: {why}"))).sum();
    println!("{seeds} seeds, {faults} faults");
    assert!(faults as u64 > 3 * seeds);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    assert_eq!(
        (0..5).map(|seed| simulate(seed, None)).collect::<Vec<_>>(),
        (0..5).map(|seed| simulate(seed, None)).collect::<Vec<_>>()
    );
}

#[test]
fn steps_in_the_wrong_order_are_caught() {
    for sabotage in [Sabotage::CommitBeforeDecide, Sabotage::DecideBeforeDeadLetters, Sabotage::NumberAfterRows] {
        let caught = (0..100).find_map(|seed| Some((seed, simulate(seed, Some(sabotage)).err()?)));
        let (seed, why) = caught.unwrap_or_else(|| panic!("{sabotage:?} went unnoticed"));
        println!("{sabotage:?}: seed {seed}: {why:.40}");
    }
}
