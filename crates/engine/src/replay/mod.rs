//! Dead letters on their way back into a pipeline: in a run that reads nothing else, or at the [request] of
//! another process, among the records of a run that goes on.
//!
//! The dead letters are a queue, and the manifest says where its front is. A replay takes all of them from the front.
//! Those that fail again, and those that it leaves alone, join the back. The front moves in the same epoch as the rows
//! and letters that come of it, so after a crash each is either delivered or still in the queue, and never both.

mod filter;
mod progress;
mod request;
mod route;
mod server;

use std::sync::Arc;

use tailrace_core::Result;
use tokio_util::sync::CancellationToken;

use crate::dead_letter::Ranked;
use crate::dead_letter::{Chooser, Fate};
use crate::intake::Intake;
use crate::job::Replayed;
use crate::lineage::Reading;
use crate::state::{Backlog, Front, Manifest};
use crate::{DeadLetter, Ending, Graph, OnError, Store, Then};
pub use filter::LetterFilter;
pub use progress::{ReplayOutcome, RequestChanges, RequestProgress};
pub use request::{LetterSurvey, PipelineDigest, ReplayAnswer, ReplayRequest};
pub use server::RequestServer;

/// Has whatever fails in a replay be a dead letter again, also at a barrier, where no row is known to come from one.
pub fn keep_failures(graph: &mut Graph) {
    for node in &mut graph.nodes {
        node.on_error = OnError { then: Then::DeadLetter, handler: None, written: true, ..node.on_error.clone() };
        node.skips_late = false;
    }
}

/// What a replay does with some consecutive letters.
pub struct Page {
    pub jobs: Vec<Replayed>,
    pub kept: Ranked,
    /// The place after them.
    pub front: Front,
    pub outcome: ReplayOutcome,
}

pub struct Replayer {
    pub graph: Arc<Graph>,
    pub intake: Arc<Intake>,
    pub choose: Chooser,
    /// See [`RunOptions::force`](crate::RunOptions::force).
    pub forces: bool,
}

impl Replayer {
    /// Goes through the dead letters that count in `decided`, as the only input of a run.
    pub async fn run(&self, store: &dyn Store, decided: &Manifest, stop: &CancellationToken) -> Result<Ending> {
        let Some(outcome) = stop.run_until_cancelled(self.feed(store, decided, decided.epoch)).await else {
            return Ok(Ending::Stopped);
        };
        outcome?.explanations().for_each(|explanation| tracing::warn!("{explanation}"));
        Ok(Ending::InputEnded)
    }

    /// Goes through those that were committed up to the epoch `until`. It may be dropped at any point. The outcome lacks
    /// what becomes of the letters that it feeds.
    async fn feed(&self, store: &dyn Store, decided: &Manifest, until: u64) -> Result<ReplayOutcome> {
        let mut backlog = Backlog::of(store, decided).await?.until(until);
        let (mut ranks, mut total) = (0.., ReplayOutcome::default());
        let reading = if self.forces { Reading::ForcedReplay } else { Reading::Replay };
        while let Some(page) = backlog.next(store).await? {
            let letters = page.letters.into_iter().zip(&mut ranks).map(|((_, letter), rank)| (rank, letter));
            let page = self.sort(letters.collect(), page.end, decided).await?;
            total.add(page.outcome.clone());
            self.intake.admit_again(page, reading).await?;
        }
        Ok(total)
    }

    async fn sort(&self, letters: Ranked, front: Front, decided: &Manifest) -> Result<Page> {
        let (mut fed, mut kept, mut outcome) = (Ranked::new(), Ranked::new(), ReplayOutcome::default());
        for (rank, letter) in letters {
            let fate = (self.choose)(&letter);
            outcome.chosen += usize::from(fate != Fate::Keep);
            match fate {
                Fate::Keep => kept.push((rank, letter)),
                Fate::Feed if let Some(why) = self.needs_force(&letter, decided) => {
                    outcome.hold(why, 1);
                    kept.push((rank, letter));
                }
                Fate::Feed => fed.push((rank, letter)),
                Fate::Discard => {}
            }
        }
        let (mut jobs, mut failed) = (Vec::new(), Ranked::new());
        for alike in fed.chunk_by(|(_, one), (_, other)| route::is_shared(one, other)) {
            match route::find(&self.graph, &alike[0].1) {
                Ok(route) => jobs.extend(route.prepare(&self.graph, alike, &mut failed).await?),
                Err(why) => {
                    outcome.hold(why, alike.len());
                    kept.extend_from_slice(alike);
                }
            }
        }
        outcome.stayed += failed.len();
        kept.append(&mut failed);
        Ok(Page { jobs, kept, front, outcome })
    }

    /// Why a letter is not fed, if `--force` would feed it.
    fn needs_force(&self, letter: &DeadLetter, decided: &Manifest) -> Option<String> {
        if self.forces {
            None
        } else if decided.is_reread(letter) && letter.digest().is_none() {
            let source = &letter.source;
            let why =
                format!("`{source}` was started over since, so they may have been delivered; `--force` replays them");
            Some(route::find(&self.graph, letter).err().unwrap_or(why))
        } else {
            let why = "a newer row may have their key; `--force` replays them as the newest";
            route::may_overwrite(&self.graph, letter).then(|| why.to_owned())
        }
    }
}
