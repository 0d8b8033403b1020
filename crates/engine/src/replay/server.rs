//! A run's side of the [requests](super::request): it takes them up one at a time, the oldest first.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tailrace_core::{Error, Result};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::request::{FOLDER, HEARTBEAT, StoredRequest};
use super::{PipelineDigest, Replayer, RequestChanges, RequestProgress};
use crate::failures::Failures;
use crate::intake::Intake;
use crate::state::names::random_id;
use crate::state::{Manifest, certain_manifest, seal};
use crate::{DeadLetter, Store};

/// The time between looks for requests: in a folder of this machine, and where each look is a call to a service.
const LOCAL_POLL: Duration = Duration::from_millis(500);
const REMOTE_POLL: Duration = Duration::from_secs(2);
/// A request that has been done for this long was left by a command that was killed.
const LEFT_AFTER: Duration = Duration::from_secs(600);
/// How long a run that has failed tries to drop its request.
const GIVING_UP: Duration = Duration::from_secs(5);

pub struct RequestServer {
    store: Arc<dyn Store>,
    pipeline: PipelineDigest,
    owner: String,
    poll: Duration,
    /// The requests at the last look.
    listed: watch::Sender<Option<BTreeSet<String>>>,
    /// The last epoch that this run has committed.
    pub committed: watch::Sender<u64>,
    active: Mutex<Option<String>>,
}

impl RequestServer {
    pub fn new(store: Arc<dyn Store>, pipeline: PipelineDigest, decided: &Manifest) -> Self {
        let poll = if store.local_path(FOLDER).is_some() { LOCAL_POLL } else { REMOTE_POLL };
        let (listed, committed, active) = Default::default();
        Self { store, pipeline, owner: decided.owner.clone(), poll, listed, committed, active }
    }

    /// Looks for requests and shows that the run is alive, also while it cannot commit. A request is no reason to fail.
    pub async fn listen(&self, failures: &Failures) -> Result<Infallible> {
        let (mut is_idle, mut has_warned) = (false, false);
        loop {
            // With no dead letters there is nothing to ask for, and a bucket charges for each look.
            if !is_idle || failures.has_letters() {
                match self.look().await {
                    Ok(is_empty) => (is_idle, has_warned) = (is_empty, false),
                    Err(_) if has_warned => {}
                    Err(error) => {
                        tracing::warn!("cannot look for requests to replay dead letters: {error}");
                        has_warned = true;
                    }
                }
            }
            sleep(self.poll).await;
        }
    }

    /// Says whether there is no request.
    async fn look(&self) -> Result<bool> {
        let names = BTreeSet::from_iter(self.store.list(FOLDER).await?);
        let (is_empty, names) = (names.is_empty(), Some(names));
        self.listed.send_if_modified(|listed| std::mem::replace(listed, names) != *listed);
        if !is_empty {
            self.store.put(HEARTBEAT, seal::seal(random_id().into())).await?;
        }
        Ok(is_empty)
    }

    /// Carries requests out. It may be dropped at any point, and the next run then goes on from the last commit.
    pub async fn serve(&self, intake: &Arc<Intake>, cut_wanted: &Notify) -> Result<Infallible> {
        let mut listed = self.listed.subscribe();
        loop {
            let Some(names) = listed.borrow_and_update().clone() else {
                drop(listed.changed().await);
                continue;
            };
            // Each turn ends with a commit, so this has the front where the last request left it.
            let decided = self.decided().await?;
            let known = || decided.requests.iter();
            let gone = Vec::from_iter(known().map(|it| it.name.clone()).filter(|name| !names.contains(name)));
            let unfinished = known().find(|request| !request.is_done).map(|request| &request.name);
            let next = unfinished.or(names.iter().find(|name| known().all(|request| request.name != **name)));
            if !gone.is_empty() {
                self.commit(intake, cut_wanted, |changes| changes.forgotten = gone).await;
            } else if let Some(name) = next {
                *self.active.lock() = Some(name.clone());
                let is_gone = |names: &Option<BTreeSet<String>>| names.as_ref().is_some_and(|it| !it.contains(name));
                let end = tokio::select! {
                    biased;
                    () = async { drop(listed.wait_for(is_gone).await) } => None,
                    refusal = self.carry_out(name, &decided, intake, cut_wanted) => Some(refusal?),
                };
                let finish =
                    |changes: &mut RequestChanges| (changes.is_done, changes.refusal) = (end.is_some(), end.flatten());
                self.commit(intake, cut_wanted, finish).await;
                *self.active.lock() = None;
            } else if names.is_empty() {
                drop(listed.changed().await);
            } else if timeout(LEFT_AFTER, listed.changed()).await.is_err() {
                for name in names {
                    if let Err(error) = self.store.delete(&name).await {
                        tracing::warn!("cannot delete a request that is done: {error}");
                    }
                }
            }
        }
    }

    /// Gives the reason if it refuses.
    async fn carry_out(
        &self,
        name: &str,
        decided: &Manifest,
        intake: &Arc<Intake>,
        cut_wanted: &Notify,
    ) -> Result<Option<String>> {
        // One that is gone was withdrawn, which the next look shows.
        let Some(stored) = seal::read(&*self.store, name).await.transpose() else {
            return std::future::pending().await;
        };
        let until = decided.requests.iter().find(|request| request.name == name).map(|request| request.until);
        let until = until.unwrap_or_else(|| {
            let begun = RequestProgress { name: name.to_owned(), until: decided.epoch, ..RequestProgress::default() };
            intake.note_requests(|changes| changes.begun = Some(begun));
            decided.epoch
        });
        let stored = match stored.and_then(|it| serde_json::from_slice::<StoredRequest>(&it).map_err(Error::fatal)) {
            Ok(stored) => stored,
            Err(error) => return Ok(Some(format!("the running pipeline cannot read the request: {error}"))),
        };
        let (discards, forces) = (stored.request.discards, stored.request.force);
        if let Some(part) = self.pipeline.difference(&stored.request.pipeline).filter(|_| !discards) {
            return Ok(Some(format!(
                "the running pipeline differs from this one in `{part}`, and a replay would go through the running one. \
                 Restart it with this file first, or give this command the file and the variables that it runs with"
            )));
        }
        tracing::info!("{} dead letters, as a command asks", if discards { "discarding" } else { "replaying" });
        let (graph, choose) = (intake.graph.clone(), Arc::new(move |letter: &DeadLetter| stored.fate(letter)));
        Replayer { graph, intake: intake.clone(), choose, forces }.feed(&*self.store, decided, until).await?;
        if !discards && !intake.buffers.all.is_empty() {
            self.commit(intake, cut_wanted, |_| ()).await;
            while self.decided().await?.buffers_replayed_rows() {
                sleep(self.poll).await;
            }
        }
        Ok(None)
    }

    /// Ends the epoch with a change, and waits for its commit.
    async fn commit(&self, intake: &Intake, cut_wanted: &Notify, change: impl FnOnce(&mut RequestChanges)) {
        let epoch = intake.note_requests(change);
        cut_wanted.notify_one();
        // The sender is in `self`, so the wait cannot fail.
        drop(self.committed.subscribe().wait_for(|committed| *committed >= epoch).await);
    }

    async fn decided(&self) -> Result<Manifest> {
        Ok(certain_manifest(&*self.store).await?.unwrap_or_default())
    }

    /// Drops the request during which the run has failed. It may be the cause, and would then end each later run too.
    pub async fn give_up(&self) {
        let Some(name) = self.active.lock().take() else { return };
        let dropping =
            async { if self.decided().await?.owner == self.owner { self.store.delete(&name).await } else { Ok(()) } };
        // The run's own error says more than this one would.
        drop(timeout(GIVING_UP, dropping).await);
    }
}
