//! How a command has a running pipeline replay or discard dead letters. The two share nothing but the state.
//!
//! | Object | Written by | Says |
//! |---|---|---|
//! | `requests/NAME` | The command | What to do. The command deletes it when it has the answer, or to withdraw it |
//! | `heartbeat` | The run | That it is alive. It changes at each look, for as long as there is a request |
//! | The manifest | The run | How far each request has come, and its outcome |
//!
//! Only the run that owns the state changes the dead letters, so nothing here needs a lock. A request outlasts a kill of
//! either process, and the next run goes on with it.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::Utc;
use serde::{Deserialize, Serialize};
use tailrace_core::{Error, Result};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{LetterFilter, ReplayOutcome};
use crate::retry::retry;
use crate::state::names::random_id;
use crate::state::{certain_manifest, seal, visit_letters};
use crate::{DeadLetter, Fate, Store};

pub(super) const FOLDER: &str = "requests";
pub(super) const HEARTBEAT: &str = "heartbeat";
/// The time between a command's looks for its answer.
const POLL: Duration = Duration::from_millis(250);

/// A hash of each part of a pipeline's description, by the part's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PipelineDigest(BTreeMap<String, u64>);

impl PipelineDigest {
    /// Adds a part.
    pub fn add(&mut self, name: String, text: &str) {
        self.0.insert(name, xxhash_rust::xxh3::xxh3_64(text.as_bytes()));
    }

    /// The first part that is not the same in both.
    pub(super) fn difference<'a>(&'a self, other: &'a Self) -> Option<&'a String> {
        self.0.keys().chain(other.0.keys()).find(|name| self.0.get(*name) != other.0.get(*name))
    }
}

/// What a command asks of a running pipeline.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReplayRequest {
    /// The letters that it is for.
    pub filter: LetterFilter,
    /// Whether they are deleted rather than replayed.
    pub discards: bool,
    /// See [`RunOptions::force`](crate::RunOptions::force).
    pub force: bool,
    /// The pipeline as the command has read it. A run of another refuses to replay.
    pub pipeline: PipelineDigest,
}

/// A request as it is stored.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredRequest {
    #[serde(flatten)]
    pub request: ReplayRequest,
    /// The last epoch when it was made. It leaves later letters alone, however long it has waited.
    made_in: u64,
}

/// See [`ReplayRequest::survey`].
pub struct LetterSurvey {
    /// The id that its letters were [made in](DeadLetter::made_in).
    pub state_id: String,
    /// Whether it has any dead letter.
    pub has_letters: bool,
    /// Whether it may have one that meets the filter.
    pub has_chosen: bool,
}

/// How a request ended.
#[derive(Clone, Debug, PartialEq)]
pub enum ReplayAnswer {
    /// The run went through all the letters.
    Done(ReplayOutcome),
    /// The run would not do it, for this reason.
    Refused(String),
    /// The command was asked to stop.
    Withdrawn,
    /// No run has shown a sign of life for too long. This much was done before.
    Unanswered(ReplayOutcome),
}

impl StoredRequest {
    pub fn fate(&self, letter: &DeadLetter) -> Fate {
        let is_newer = letter.made_in().is_some_and(|(_, epoch)| epoch > self.made_in);
        if is_newer { Fate::Keep } else { self.request.fate(letter) }
    }
}

impl ReplayRequest {
    /// What it does with a letter.
    pub fn fate(&self, letter: &DeadLetter) -> Fate {
        match (self.filter.takes(letter), self.discards) {
            (false, _) => Fate::Keep,
            (true, false) => Fate::Feed,
            (true, true) => Fate::Discard,
        }
    }

    /// What it would find in a state that may be in use.
    pub async fn survey(&self, store: &dyn Store) -> Result<LetterSurvey> {
        let state_id = certain_manifest(store).await?.unwrap_or_default().state_id;
        let mut found = LetterSurvey { state_id, has_letters: false, has_chosen: false };
        let is_whole = visit_letters(store, |letter| {
            (found.has_letters, found.has_chosen) = (true, found.has_chosen || self.filter.takes(&letter));
            Ok(())
        });
        // Another replay has moved the letters meanwhile, so only the run can tell.
        let may_have_more = !is_whole.await?;
        found.has_chosen |= may_have_more;
        Ok(found)
    }

    /// Leaves it in a state, and waits until it is done, or until no run has been heard for `patience`.
    pub async fn send(&self, store: &dyn Store, stop: &CancellationToken, patience: Duration) -> Result<ReplayAnswer> {
        let made_in = certain_manifest(store).await?.map_or(0, |manifest| manifest.epoch);
        let content = serde_json::to_vec(&StoredRequest { request: self.clone(), made_in }).map_err(Error::fatal)?;
        let (name, sealed) =
            (format!("{FOLDER}/{}-{}", Utc::now().timestamp_millis(), random_id()), seal::seal(content.into()));
        // A run that starts clears away the objects that are not yet whole, and this may be one of them.
        if store.put(&name, sealed.clone()).await.is_err() {
            retry!("state", store.put(&name, sealed.clone()).await)?;
        }
        let answer = stop.run_until_cancelled(await_answer(store, &name, patience)).await;
        retry!("state", store.delete(&name).await)?;
        answer.unwrap_or(Ok(ReplayAnswer::Withdrawn))
    }
}

async fn await_answer(store: &dyn Store, name: &str, patience: Duration) -> Result<ReplayAnswer> {
    let (mut heartbeat, mut heard) = (None, Instant::now());
    loop {
        let looked = Instant::now();
        let (is_there, newest) =
            (retry!("state", store.get(name).await)?.is_some(), retry!("state", store.get(HEARTBEAT).await)?);
        if newest != heartbeat {
            (heartbeat, heard) = (newest, Instant::now());
        }
        let requests = certain_manifest(store).await?.map(|manifest| manifest.requests).unwrap_or_default();
        let progress = requests.into_iter().find(|request| request.name == name).unwrap_or_default();
        if progress.is_done {
            return Ok(progress.refusal.map_or(ReplayAnswer::Done(progress.outcome), ReplayAnswer::Refused));
        } else if !is_there {
            return Err(Error::fatal(
                "the running pipeline failed before it was through the dead letters, and its log says why. Those that \
                 it has not delivered are still there",
            ));
        } else if looked.saturating_duration_since(heard) > patience {
            return Ok(ReplayAnswer::Unanswered(progress.outcome));
        }
        tokio::time::sleep(POLL).await;
    }
}
