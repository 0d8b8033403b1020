//! A run that reads the dead letters in place of its sources.
//!
//! The dead letters are a queue, and the manifest says where its front is. A replay takes all of them from the front.
//! Those that fail again, and those that it leaves alone, join the back. The front moves in the same epoch as the rows
//! and letters that come of it, so after a crash each is either delivered or still in the queue, and never both.

mod route;

use std::collections::BTreeMap;
use std::sync::Arc;

use tailrace_core::Result;
use tokio_util::sync::CancellationToken;

use crate::dead_letter::Ranked;
use crate::dead_letter::{Chooser, Fate};
use crate::intake::Intake;
use crate::state::{Backlog, Manifest};
use crate::{Ending, Graph, OnError, Store, Then};

/// Has whatever fails in a replay be a dead letter again, whatever its operator would do with a new record.
pub fn keep_failures(graph: &mut Graph) {
    for node in &mut graph.nodes {
        node.on_error = OnError { then: Then::DeadLetter, handler: None, written: true, ..node.on_error.clone() };
        node.skips_late = false;
    }
}

pub struct Replayer {
    pub graph: Arc<Graph>,
    pub intake: Arc<Intake>,
    pub choose: Chooser,
    /// See [`RunOptions::force`](crate::RunOptions::force).
    pub forces: bool,
    pub stop: CancellationToken,
}

impl Replayer {
    /// Goes through the dead letters that count in `decided`.
    pub async fn run(&self, store: &dyn Store, decided: &Manifest) -> Result<Ending> {
        let mut backlog = Backlog::of(store, decided).await?;
        let (mut ranks, mut obstacles) = (0.., BTreeMap::<String, usize>::new());
        while let Some(page) = backlog.next(store).await? {
            if self.stop.is_cancelled() {
                return Ok(Ending::Stopped);
            }
            let (mut fed, mut kept) = (Ranked::new(), Ranked::new());
            for ((_, letter), rank) in page.letters.into_iter().zip(&mut ranks) {
                match (self.choose)(&letter) {
                    Fate::Keep => kept.push((rank, letter)),
                    Fate::Feed if !self.forces && decided.is_reread(&letter) && letter.digest().is_none() => {
                        let why = format!(
                            "`{}` was started over since, so they may have been delivered; `--force` replays them",
                            letter.source
                        );
                        *obstacles.entry(route::find(&self.graph, &letter).err().unwrap_or(why)).or_default() += 1;
                        kept.push((rank, letter));
                    }
                    Fate::Feed if !self.forces && route::may_overwrite(&self.graph, &letter) => {
                        let why = "a newer row may have their key; `--force` replays them as the newest";
                        *obstacles.entry(why.to_owned()).or_default() += 1;
                        kept.push((rank, letter));
                    }
                    Fate::Feed => fed.push((rank, letter)),
                    Fate::Discard => {}
                }
            }
            let mut jobs = Vec::new();
            for alike in fed.chunk_by(|(_, one), (_, other)| route::is_shared(one, other)) {
                match route::find(&self.graph, &alike[0].1) {
                    Ok(route) => jobs.extend(route.prepare(&self.graph, alike, &mut kept).await?),
                    Err(why) => {
                        *obstacles.entry(why).or_default() += alike.len();
                        kept.extend_from_slice(alike);
                    }
                }
            }
            self.intake.admit_again(jobs, kept, page.end).await?;
        }
        for (why, count) in obstacles {
            tracing::warn!("{count} of the dead letters cannot be replayed: {why}");
        }
        Ok(Ending::InputEnded)
    }
}
