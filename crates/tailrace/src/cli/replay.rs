//! `tailrace dead-letters replay` and `discard`: a run that goes through the dead letters, and what came of it.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use tailrace_core::Registry;
use tailrace_engine::{Ending, Fate, RunError, RunOptions};

use super::console::Console;
use super::dead_letters::Selection;
use super::pipeline::can_be_sampled;
use super::{Failure, stop_on_signal};
use crate::launch::launch;
use crate::store::visit_dead_letters;

/// Gives the selected dead letters their `fate`.
pub(super) async fn execute(
    selection: Selection,
    fate: Fate,
    registry: &Registry,
    console: &Console,
) -> Result<(), Failure> {
    let (pipeline, filter) = (selection.read(console).await?, selection.filter);
    let stop = stop_on_signal(console.clone()).map_err(Failure::running)?;
    let planning = pipeline.plan(registry, console, |_| false, can_be_sampled);
    let Some(planned) = stop.run_until_cancelled(planning).await.transpose()? else { return Ok(()) };

    // With nothing to do, no state is made or locked, and no sink is opened.
    let (mut before, mut chosen) = (0_usize, HashSet::new());
    let read = visit_dead_letters(&pipeline.state, |letter| {
        before += 1;
        chosen.extend(filter.takes(&letter).then_some(letter.id));
        Ok(())
    });
    read.await.map_err(Failure::running)?;
    if chosen.is_empty() {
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
    let options = RunOptions { stop, replay: Some(choose), ..RunOptions::default() };
    match launch(&planned, Some(&pipeline.state), None, options).await {
        Ok(Ending::InputEnded) => {}
        Ok(Ending::Stopped) => console.say("stopped before the last dead letter"),
        Err(RunError::Unfit(message)) => return Err(Failure::mistake(message)),
        Err(RunError::Failed(error)) => return Err(Failure::running(error)),
    }
    let (after, stayed) = count(&pipeline.state, &chosen).await?;
    let (gone, of) = (chosen.len() - stayed, chosen.len());
    let letters = if of == 1 { "dead letter" } else { "dead letters" };
    if fate == Fate::Discard {
        console.say(format_args!("discarded {gone} of {of} {letters}"));
        return Ok(());
    }
    console.say(format_args!("{gone} of {of} {letters} passed"));
    if let new @ 1.. = (after + gone).saturating_sub(before) {
        console.warn(format_args!("{new} failed further on, and will be replayed from there"));
    }
    if stayed > 0 {
        console.warn(format_args!("{stayed} did not; `tailrace dead-letters list` says why"));
    }
    Ok(())
}

/// How many dead letters there are, and how many of them are `chosen`.
async fn count(state: &Path, chosen: &HashSet<String>) -> Result<(usize, usize), Failure> {
    let (mut all, mut among) = (0, 0);
    let read = visit_dead_letters(state, |letter| {
        (all, among) = (all + 1, among + usize::from(chosen.contains(&letter.id)));
        Ok(())
    });
    read.await.map_err(Failure::running)?;
    Ok((all, among))
}
