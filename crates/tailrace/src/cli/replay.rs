//! `tailrace dead-letters replay` and `discard`: the running pipeline goes through the dead letters, or else a run of
//! this command's own does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use tailrace_core::{Registry, Result};
use tailrace_engine::cluster::parts_of;
use tailrace_engine::{
    DeadLetter, Ending, Fate, LocalStore, PipelineDigest, ReplayAnswer, ReplayOutcome, ReplayRequest, RunError,
    RunOptions, may_be_running,
};
use tokio_util::sync::CancellationToken;

use super::console::Console;
use super::failure::Failure;
use super::pipeline::{Pipeline, can_be_sampled};
use super::selection::Selection;
use super::stop_on_signal;
use crate::launch::launch;
use crate::plan::{Planned, Spread};
use crate::store::{self, Access, visit_dead_letters};

/// A pipeline that shows no sign of life for this long is taken to have ended.
const PATIENCE: Duration = Duration::from_secs(10);

/// The parts of a pipeline file that decide what becomes of a record.
const SECTIONS: [&str; 5] = ["sources", "tables", "functions", "processors", "sinks"];

/// What tells whether a command has read the same pipeline as a run. Secrets are left out, since it is stored.
pub(super) fn digest(pipeline: &Pipeline) -> PipelineDigest {
    let (mut tree, mut digest) = (pipeline.file.to_value(), PipelineDigest::default());
    for section in SECTIONS {
        for (name, options) in tree[section].as_object_mut().into_iter().flatten() {
            options.sort_all_objects();
            digest.add(format!("{section}.{name}"), &pipeline.file.secrets().mask_message(&Value::to_string(options)));
        }
    }
    digest
}

/// One command, and what has come of it so far.
struct Replay<'a> {
    request: ReplayRequest,
    pipeline: &'a Pipeline,
    planned: &'a Planned,
    stop: CancellationToken,
    outcome: ReplayOutcome,
    has_letters: bool,
    is_stopped: bool,
    /// The ids of the states, or of a cluster's parts, in which nothing is left to do.
    finished: BTreeSet<String>,
}

/// Gives the selected dead letters their `fate`.
pub(super) async fn execute(
    selection: Selection,
    fate: Fate,
    force: bool,
    registry: &Registry,
    console: &Console,
) -> Result<(), Failure> {
    let pipeline = selection.read(console).await?;
    let stop = stop_on_signal(console.clone()).map_err(Failure::running)?;
    let planning = pipeline.plan(registry, console, |_| false, can_be_sampled);
    let Some(planned) = stop.run_until_cancelled(planning).await.transpose()? else { return Ok(()) };

    let (filter, discards) = (selection.filter.to_engine(), fate == Fate::Discard);
    let request = ReplayRequest { filter, discards, force, pipeline: digest(&pipeline) };
    let (pipeline, planned, (outcome, finished)) = (&pipeline, &planned, Default::default());
    let mut replay =
        Replay { request, pipeline, planned, stop, outcome, has_letters: false, is_stopped: false, finished };
    if !(replay.is_in_use().await.map_err(Failure::running)? && replay.ask(console).await?) {
        replay.run().await?;
    }
    replay.report(console);
    Ok(())
}

impl Replay<'_> {
    /// Only a lone process in a local folder holds a lock. Any other state shows just that its last run has not ended.
    async fn is_in_use(&self) -> Result<bool> {
        let state = &self.pipeline.state;
        if store::url(state).is_none() && self.planned.spread.is_none() {
            return Ok(LocalStore::is_locked(state));
        }
        for part in parts_of(store::open(state, Access::Read)?).await? {
            if may_be_running(&*part).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Asks the run of each part of the state. Says whether that has settled it.
    async fn ask(&mut self, console: &Console) -> Result<bool, Failure> {
        let store = store::open(&self.pipeline.state, Access::Share).map_err(Failure::running)?;
        let mut asked = Vec::new();
        for part in parts_of(store).await.map_err(Failure::running)? {
            let found = self.request.survey(&*part).await.map_err(Failure::running)?;
            self.has_letters |= found.has_letters;
            match found.has_chosen {
                true => asked.push((found.state_id, part)),
                false => drop(self.finished.insert(found.state_id)),
            }
        }
        if !asked.is_empty() {
            console.say("the state is in use, so the running pipeline is asked to do this");
        }
        // A shard has no run while it moves to another instance.
        let patience = match &self.planned.spread {
            Some(Spread::Shards { session_timeout, .. }) => PATIENCE.saturating_add(session_timeout.saturating_mul(2)),
            _ => PATIENCE,
        };
        let answers = join_all(asked.iter().map(|(_, part)| self.request.send(&**part, &self.stop, patience))).await;
        let mut is_answered = true;
        for ((state_id, _), answer) in asked.into_iter().zip(answers) {
            match answer.map_err(Failure::running)? {
                ReplayAnswer::Done(outcome) => {
                    self.outcome.add(outcome);
                    self.finished.insert(state_id);
                }
                ReplayAnswer::Refused(why) => return Err(Failure::mistake(why)),
                ReplayAnswer::Withdrawn => self.is_stopped = true,
                // Those that stayed are tried, and counted, again.
                ReplayAnswer::Unanswered(ReplayOutcome { chosen, stayed, failed_further, .. }) => {
                    self.outcome.chosen += chosen.saturating_sub(stayed);
                    self.outcome.failed_further += failed_further;
                    is_answered = false;
                }
            }
        }
        if !is_answered && !self.is_stopped {
            console.say(format_args!("no pipeline has answered for {patience:?}, so this command goes on by itself"));
        }
        Ok(is_answered || self.is_stopped)
    }

    /// Takes the state, and runs the pipeline on the dead letters alone.
    async fn run(&mut self) -> Result<(), Failure> {
        let (state, finished) = (&self.pipeline.state, std::mem::take(&mut self.finished));
        let is_open = move |letter: &DeadLetter| letter.made_in().is_none_or(|(state, _)| !finished.contains(state));

        // With nothing to do, no state is made or locked, and no sink is opened.
        let (mut before, mut chosen, mut newest) = (0_usize, 0_usize, BTreeMap::new());
        let read = visit(state, &is_open, |letter| {
            before += 1;
            chosen += usize::from(self.request.filter.takes(letter));
            if let Some((state, epoch)) = letter.made_in().filter(|(state, epoch)| newest.get(*state) < Some(epoch)) {
                newest.insert(state.to_owned(), epoch);
            }
        });
        read.await?;
        self.has_letters |= before > 0;
        if chosen == 0 {
            return Ok(());
        }
        self.check_plan()?;

        let (request, is_wanted) = (self.request.clone(), is_open.clone());
        let choose = Arc::new(move |letter: &_| if is_wanted(letter) { request.fate(letter) } else { Fate::Keep });
        let (stop, force, digest) = (self.stop.clone(), self.request.force, Some(self.request.pipeline.clone()));
        let options = RunOptions { stop, replay: Some(choose), force, digest, ..RunOptions::default() };
        match launch(self.planned, Some(state), None, options, None).await {
            Ok(ending) => self.is_stopped = ending != Ending::InputEnded,
            Err(RunError::Unfit(message)) => return Err(Failure::mistake(message)),
            Err(RunError::Failed(error)) => return Err(Failure::running(error)),
        }

        let (mut left, mut failed_further) = (0, 0);
        let read = visit(state, &is_open, |letter| {
            match letter.made_in().is_some_and(|(state, epoch)| newest.get(state).is_none_or(|last| epoch > *last)) {
                true => failed_further += 1,
                false => left += 1,
            }
        });
        read.await?;
        let stayed = chosen.saturating_sub(before.saturating_sub(left));
        self.outcome.add(ReplayOutcome { chosen, stayed, failed_further, ..ReplayOutcome::default() });
        Ok(())
    }

    fn check_plan(&self) -> Result<(), Failure> {
        if let Some(name) = self.planned.unjudged.first() {
            Err(Failure::mistake(format_args!("the columns of `{name}` are not known: give it a `schema`")))
        } else if !self.pipeline.keeps_state(self.planned) {
            Err(Failure::mistake(format_args!(
                "the sinks of this pipeline keep nothing, so its dead letters would be lost: to do that on purpose, \
                 pass `--state {}`",
                self.pipeline.state.display()
            )))
        } else {
            Ok(())
        }
    }

    fn report(&self, console: &Console) {
        let ReplayOutcome { chosen, stayed, failed_further, .. } = self.outcome;
        self.outcome.explanations().for_each(|explanation| console.warn(explanation));
        if self.is_stopped {
            console.say("stopped before the last dead letter");
        } else if chosen == 0 {
            console.say(if self.has_letters {
                "no dead letter meets the filters"
            } else {
                "there are no dead letters"
            });
        }
        if chosen == 0 {
            return;
        }
        let (gone, letters) = (chosen.saturating_sub(stayed), if chosen == 1 { "dead letter" } else { "dead letters" });
        if self.request.discards {
            return console.say(format_args!("discarded {gone} of {chosen} {letters}"));
        }
        console.say(format_args!("{gone} of {chosen} {letters} passed"));
        if failed_further > 0 {
            console.warn(format_args!("{failed_further} failed further on, and will be replayed from there"));
        }
        if stayed > 0 {
            console.warn(format_args!("{stayed} did not; `tailrace dead-letters list` says why"));
        }
    }
}

async fn visit(
    state: &Path,
    is_wanted: &impl Fn(&DeadLetter) -> bool,
    mut visit: impl FnMut(&DeadLetter),
) -> Result<(), Failure> {
    let read = visit_dead_letters(state, |letter| {
        Some(&letter).into_iter().filter(|letter| is_wanted(letter)).for_each(&mut visit);
        Ok(())
    });
    read.await.map_err(Failure::running)
}
