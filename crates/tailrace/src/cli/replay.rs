//! `tailrace dead-letters replay` and `discard`: a run that goes through the dead letters, and what came of it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use tailrace_core::Registry;
use tailrace_engine::{Ending, Fate, RunError, RunOptions};

use super::console::Console;
use super::failure::Failure;
use super::pipeline::can_be_sampled;
use super::selection::Selection;
use super::stop_on_signal;
use crate::launch::launch;
use crate::store::visit_dead_letters;

/// Gives the selected dead letters their `fate`.
pub(super) async fn execute(
    selection: Selection,
    fate: Fate,
    force: bool,
    registry: &Registry,
    console: &Console,
) -> Result<(), Failure> {
    let (pipeline, filter) = (selection.read(console).await?, selection.filter);
    let stop = stop_on_signal(console.clone()).map_err(Failure::running)?;
    let planning = pipeline.plan(registry, console, |_| false, can_be_sampled);
    let Some(planned) = stop.run_until_cancelled(planning).await.transpose()? else { return Ok(()) };

    // With nothing to do, no state is made or locked, and no sink is opened.
    let (mut before, mut chosen, mut newest) = (0_usize, 0_usize, BTreeMap::new());
    let read = visit_dead_letters(&pipeline.state, |letter| {
        before += 1;
        chosen += usize::from(filter.takes(&letter));
        if let Some((state, epoch)) = letter.made_in().filter(|(state, epoch)| newest.get(*state) < Some(epoch)) {
            newest.insert(state.to_owned(), epoch);
        }
        Ok(())
    });
    read.await.map_err(Failure::running)?;
    if chosen == 0 {
        console.say(if before == 0 { "there are no dead letters" } else { "no dead letter meets the filters" });
        return Ok(());
    } else if let Some(name) = planned.unjudged.first() {
        return Err(Failure::mistake(format_args!("the columns of `{name}` are not known: give it a `schema`")));
    } else if !pipeline.keeps_state(&planned) {
        return Err(Failure::mistake(format_args!(
            "the sinks of this pipeline keep nothing, so its dead letters would be lost: to do that on purpose, pass \
             `--state {}`",
            pipeline.state.display()
        )));
    }

    let choose = Arc::new(move |letter: &_| if filter.takes(letter) { fate } else { Fate::Keep });
    let options = RunOptions { stop, replay: Some(choose), force, ..RunOptions::default() };
    match launch(&planned, Some(&pipeline.state), None, options, None).await {
        Ok(Ending::InputEnded) => {}
        Ok(_) => console.say("stopped before the last dead letter"),
        Err(RunError::Unfit(message)) => return Err(Failure::mistake(message)),
        Err(RunError::Failed(error)) => return Err(Failure::running(error)),
    }
    let (left, new) = count(&pipeline.state, &newest).await?;
    let (gone, of) = (before.saturating_sub(left), chosen);
    let stayed = chosen.saturating_sub(gone);
    let letters = if of == 1 { "dead letter" } else { "dead letters" };
    if fate == Fate::Discard {
        console.say(format_args!("discarded {gone} of {of} {letters}"));
        return Ok(());
    }
    console.say(format_args!("{gone} of {of} {letters} passed"));
    if new > 0 {
        console.warn(format_args!("{new} failed further on, and will be replayed from there"));
    }
    if stayed > 0 {
        console.warn(format_args!("{stayed} did not; `tailrace dead-letters list` says why"));
    }
    Ok(())
}

/// How many dead letters are left of those from before a replay, and how many are new. `newest` has the last epoch in
/// which each state had made one.
async fn count(state: &Path, newest: &BTreeMap<String, u64>) -> Result<(usize, usize), Failure> {
    let (mut old, mut new) = (0, 0);
    let read = visit_dead_letters(state, |letter| {
        let is_new = letter.made_in().is_some_and(|(state, epoch)| newest.get(state).is_none_or(|last| epoch > *last));
        (old, new) = (old + usize::from(!is_new), new + usize::from(is_new));
        Ok(())
    });
    read.await.map_err(Failure::running)?;
    Ok((old, new))
}
