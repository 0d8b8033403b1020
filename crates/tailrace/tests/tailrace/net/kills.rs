//! What a connector with no transactions must do when its pipeline is killed in mid-stream.

use std::time::Duration;

use super::*;
use crate::running::kills;

/// Few enough for the buffer of a UDP socket or a terminal.
const ROUND: i64 = 50;

/// Holds the source of a [`reading`] pipeline to at most once: what was committed stays, and nothing comes twice.
/// `connect` gives the way to send one line to a run that has just started.
pub fn a_source_loses_only_what_was_in_flight<S: FnMut(&str)>(
    project: &Project,
    mut connect: impl FnMut(&mut Running) -> S,
) {
    assert_promises(project, "at most once (in:");
    let (mut chance, mut committed) = (fastrand::Rng::with_seed(6), Vec::new());
    for round in 0..=i64::from(kills()) {
        let mut run = start(project);
        let (mut send, first, marker) = (connect(&mut run), 2 * round * ROUND, format!("marker {round}"));
        format!("{}{marker}\n", numbered(first..first + ROUND)).split_inclusive('\n').for_each(&mut send);
        // A dead letter is listed once it is committed, and with it all that came before.
        run.until("the round is committed", || dead(project, "payload").contains(&marker));
        committed.extend(first..first + ROUND);
        if round == i64::from(kills()) {
            run.stop();
            break;
        }
        numbered(first + ROUND..first + 2 * ROUND).split_inclusive('\n').for_each(&mut send);
        std::thread::sleep(Duration::from_millis(chance.u64(..120)));
    }
    let written = written(project);
    assert_rising(&written);
    assert_eq!(committed.iter().find(|n| written.binary_search(n).is_err()), None);
}

/// Kills a [`sending`] pipeline, which may go back to its last commit each time but must repeat nothing otherwise.
/// `received` gives all that has arrived, in order. Says how many rows never did.
pub fn a_sink_repeats_only_after_a_kill(project: &Project, mut received: impl FnMut() -> Vec<i64>) -> usize {
    let mut chance = fastrand::Rng::with_seed(6);
    for round in 0..=kills() {
        let (mut run, goal) = (start(project), received().into_iter().max().unwrap_or(0) + chance.i64(50..200));
        run.until("it has gone further", || received().last() > Some(&goal));
        if round == kills() {
            run.stop();
        }
    }
    let mut numbers = received();
    let steps_back = numbers.windows(2).filter(|pair| pair[0] >= pair[1]).count();
    assert!(steps_back <= kills() as usize, "it went back {steps_back} times");
    numbers.sort_unstable();
    numbers.dedup();
    *numbers.last().unwrap() as usize + 1 - numbers.len()
}
