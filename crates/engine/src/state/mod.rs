//! A pipeline's state: the last decided manifest, what it refers to, and the dead letters.
//!
//! Everything else is written first and the manifest last, so a crash leaves either epoch whole.

mod buffers;
mod check;
mod columns;
mod fit;
mod held;
mod in_doubt;
mod letters;
mod manifest;
pub(crate) mod names;
mod overlay;
mod ownership;
mod positions;
mod rebuild;
mod reread;
mod reset;
pub(crate) mod seal;
mod state_files;
mod updating;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tailrace_core::Result;
use tailrace_core::host::StateFiles;

use crate::keyed_state::{self, Budget, Files, Garbage};
use crate::retry::retry;
use crate::store::damaged;
use crate::{DeadLetter, Graph, RunError, RunOptions, Store};
pub use check::{CheckOptions, Checked, check};
pub(crate) use held::warn_of_left;
pub use held::{forget_held, held};
use in_doubt::InDoubtTransaction;
pub use letters::read_dead_letters;
pub(crate) use letters::{Backlog, visit_letters};
pub(crate) use manifest::Front;
pub(crate) use manifest::Missed;
pub(crate) use manifest::{DecidingSink, FOLDER as MANIFESTS, Manifest, certain as certain_manifest, table_key};
use names::{numbered, random_id};
pub(crate) use overlay::Overlay;
pub use ownership::may_be_running;
pub(crate) use reread::Rereads;

/// How many objects are written at a time.
pub(crate) const CONCURRENT_WRITES: usize = 8;

/// What an epoch adds to the state.
pub(crate) struct Snapshot {
    pub manifest: Manifest,
    /// Each with its operator and its name.
    pub attached: Vec<(String, String, Bytes)>,
    pub letters: Vec<DeadLetter>,
}

pub(crate) struct State {
    /// `None` for a pipeline that keeps no state.
    store: Option<Arc<dyn Store>>,
    generation: u64,
    decided: Manifest,
    /// The epoch of the last manifest that was written.
    written_epoch: u64,
    /// What the last decision made needless.
    garbage: Vec<String>,
    unlisted_runs: Garbage,
    /// Whether it had any dead letter at the start of the run.
    pub has_letters: bool,
    pub rereads: Arc<Rereads>,
}

impl State {
    /// Takes the state, fits it to the pipeline, and discards whatever an undecided epoch left.
    pub async fn recover(graph: &Graph, options: &RunOptions) -> Result<Self, RunError> {
        let lost = options.store.as_deref().map(ownership::lost);
        for _ in 1..ownership::TAKEOVER_TRIES {
            match Self::take(graph, options).await {
                // The run that has it is alive, and has just made a checkpoint.
                Err(RunError::Failed(error)) if Some(&error) == lost.as_ref() => {}
                taken => return taken,
            }
        }
        Self::take(graph, options).await
    }

    async fn take(graph: &Graph, options: &RunOptions) -> Result<Self, RunError> {
        let (store, owner) = (options.store.clone(), random_id());
        let (mut generation, mut newest, mut fallback, mut garbage) = Default::default();
        if let Some(store) = store.as_deref() {
            crate::cluster::refuse_cluster(store).await?;
            (generation, newest) = load(store).await?.unwrap_or_default();
            fallback = manifest::fallback(store, &newest).await?;
            garbage = numbered(store, manifest::FOLDER).await?.into_iter().map(|(_, name)| name).collect::<Vec<_>>();
            for folder in [state_files::FOLDER, keyed_state::FOLDER] {
                garbage.extend(retry!("state", store.list(folder).await)?);
            }
        }
        let newest: Manifest = Manifest { owner: owner.clone(), ..newest };
        let (newest_epoch, mut holding) = (newest.epoch, newest.clone());
        if let (Some(store), Some(deciding_sink), Some(fallback)) = (store.as_deref(), &newest.deciding_sink, fallback)
        {
            let in_doubt = InDoubtTransaction::new(&newest, &deciding_sink.sink, graph, options)?;
            // The run that left the doubt may be alive, and must not commit once the sink has been asked.
            generation += 1;
            ownership::create(store, generation, &newest).await?;
            garbage.insert(0, manifest::name(generation));
            if !in_doubt.settle().await? {
                holding = fallback;
            }
        }
        let taken = Manifest { owner, deciding_sink: None, ..ownership::taken(holding, newest_epoch) };
        let mut decided = fit::fit(taken, graph, options).map_err(RunError::Unfit)?;
        if decided.state_id.is_empty() {
            decided.state_id = random_id();
        }
        let (mut has_letters, mut rereads) = Default::default();
        // The id, and a decision to drop state, must be durable before any sink acts on them.
        if let Some(store) = store.as_deref() {
            has_letters = letters::survey(store, &mut decided).await?;
            generation += 1;
            ownership::create(store, generation, &decided).await?;
            garbage.extend(letters::needless(store, &decided).await?);
            if options.replay.is_none() {
                rereads = Arc::new(Rereads::load(store, &mut decided).await?);
            }
        }
        let mut needed = state_files::named_by(&decided)?;
        garbage.retain(|name| !needed.remove(name));
        if let Some((store, name)) = store.as_deref().zip(needed.first()) {
            return Err(damaged(store, name, "is missing").into());
        }
        let (written_epoch, unlisted_runs) = (decided.epoch, Garbage::default());
        let mut state =
            Self { store, generation, written_epoch, decided, garbage, unlisted_runs, has_letters, rereads };
        state.load_positions().await?;
        state.collect_garbage().await?;
        Ok(state)
    }

    async fn load_positions(&mut self) -> Result<()> {
        for operator in Vec::from_iter(self.decided.operators.keys().cloned()) {
            let Some(stored) = self.state_files(&operator) else { break };
            let state = self.decided.operator(&operator);
            state.position_log.load(&mut state.positions, &*stored).await?;
        }
        Ok(())
    }

    /// What a manifest says to have `sink`'s transaction decide it.
    pub fn deciding_sink(&self, sink: String) -> DecidingSink {
        DecidingSink { sink, fallback: self.generation }
    }

    pub fn decided(&self) -> &Manifest {
        &self.decided
    }

    pub fn state_files(&self, operator: &str) -> Option<Arc<dyn StateFiles>> {
        let (operator, owner) = (operator.to_owned(), self.decided.owner.clone());
        Some(Arc::new(state_files::OfOperator { store: self.store.clone()?, operator, owner }))
    }

    /// Where an operator keeps the runs of its keyed state.
    pub fn run_files(&self, operator: &str, budget: Arc<Budget>) -> Arc<Files> {
        let (store, garbage) = (self.store.clone().zip(self.state_files(operator)), self.unlisted_runs.clone());
        Arc::new(Files { operator: operator.to_owned(), store, garbage, budget })
    }

    /// Whether anything outlasts the run.
    pub fn is_kept(&self) -> bool {
        self.store.is_some()
    }

    /// Makes an epoch durable. One that changes nothing is not written. One that names a decider is in doubt until
    /// the garbage is collected.
    pub async fn decide(&mut self, snapshot: Snapshot) -> Result<()> {
        let Snapshot { mut manifest, mut attached, letters } = snapshot;
        for (operator, state) in &mut manifest.operators {
            let Some(stored) = self.state_files(operator) else { break };
            let file = state.position_log.spill(&state.positions, manifest.epoch, &*stored).await?;
            attached.extend(file.map(|(name, bytes)| (operator.clone(), name, bytes)));
        }
        self.decided.epoch = manifest.epoch;
        let is_same = self.decided == manifest && manifest.epoch < self.written_epoch + ownership::UNWRITTEN_EPOCHS;
        if let Some(store) = self.store.as_deref()
            && !(is_same && attached.is_empty() && letters.is_empty())
        {
            let writes: Vec<_> = attached.into_iter().map(|state_file| attach(store, state_file)).collect();
            futures::stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).try_collect::<()>().await?;
            if !letters.is_empty() {
                letters::write(store, manifest.epoch, &letters).await?;
            }
            ownership::create(store, self.generation + 1, &manifest).await?;
            let (before, after) = (state_files::named_by(&self.decided)?, state_files::named_by(&manifest)?);
            self.garbage.push(manifest::name(self.generation));
            self.garbage.extend(before.difference(&after).cloned());
            if manifest.front != self.decided.front || manifest.removed != self.decided.removed {
                self.garbage.extend(letters::needless(store, &manifest).await?);
            }
            (self.generation, self.written_epoch) = (self.generation + 1, manifest.epoch);
        }
        self.decided = manifest;
        Ok(())
    }

    pub async fn collect_garbage(&mut self) -> Result<()> {
        let Some(store) = self.store.as_deref() else { return Ok(()) };
        self.garbage.append(&mut self.unlisted_runs.lock());
        for name in std::mem::take(&mut self.garbage) {
            retry!("state", store.delete(&name).await)?;
        }
        Ok(())
    }
}

async fn load(store: &dyn Store) -> Result<Option<(u64, Manifest)>> {
    let found = manifest::latest(store).await?;
    if found.is_none() {
        for folder in [letters::FOLDER, state_files::FOLDER, keyed_state::FOLDER] {
            if !retry!("state", store.list(folder).await)?.is_empty() {
                return Err(damaged(store, manifest::FOLDER, "holds no manifest"));
            }
        }
    }
    Ok(found)
}

async fn attach(store: &dyn Store, (operator, name, bytes): (String, String, Bytes)) -> Result<()> {
    let (name, sealed) = (state_files::name(&operator, &name)?, seal::seal(bytes));
    retry!("state", store.put(&name, sealed.clone()).await)
}

/// The columns that earlier runs inferred, by source.
pub async fn inferred_schemas(store: &dyn Store) -> Result<BTreeMap<String, SchemaRef>> {
    let operators = manifest::certain(store).await?.map(|manifest| manifest.operators).unwrap_or_default();
    let schemas = operators.into_iter().map(|(name, state)| Ok(state.inferred_schema()?.map(|schema| (name, schema))));
    schemas.filter_map(Result::transpose).collect()
}

/// The operators that have state, also those that the pipeline no longer has.
pub async fn stored_operators(store: &dyn Store) -> Result<Vec<String>> {
    Ok(manifest::latest(store).await?.into_iter().flat_map(|(_, manifest)| manifest.operators.into_keys()).collect())
}
