//! A pipeline's state: the last decided manifest, what it refers to, and the dead letters.
//!
//! Everything else is written first and the manifest last, so a crash leaves either epoch whole.

mod attachments;
mod doubt;
mod fit;
mod letters;
mod manifest;
mod seal;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tailrace_core::{Attachments, Error, Result};

use crate::patience::patiently;
use crate::{DeadLetter, Graph, RunError, RunOptions, Store};
pub use letters::read_dead_letters;
pub(crate) use manifest::Manifest;

/// How many attachments are written at a time.
const CONCURRENT_WRITES: usize = 8;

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
    /// What the last decision made needless.
    garbage: Vec<String>,
}

impl State {
    /// Loads the state, fits it to the pipeline, and discards whatever an undecided epoch left.
    pub async fn recover(graph: &Graph, options: &RunOptions) -> Result<Self, RunError> {
        let store = options.store.clone();
        let found = match &store {
            Some(store) => load(&**store).await?,
            None => None,
        };
        let (generation, mut decided) = found.unwrap_or_default();
        if let (Some(store), Some(decider)) = (&store, &decided.decider)
            && let Some(before) = manifest::fallback(&**store, generation, &decided).await?
            && !doubt::is_committed(&decided, decider, graph, options).await?
        {
            decided = Manifest { decider: decided.decider, ..before };
        }
        // With no decider it differs from a manifest that had one, and so is written, which ends any doubt.
        let fitted = fit::fit(Manifest { decider: None, ..decided.clone() }, graph, options);
        let mut fitted = fitted.map_err(RunError::Unfit)?;
        if fitted.state_id.is_empty() {
            fitted.state_id = format!("{:012x}", fastrand::u64(..1 << 48));
        }
        let mut state = Self { store, generation, decided, garbage: Vec::new() };
        state.find_leftovers().await?;
        // The id, and a decision to drop state, must be durable before any sink acts on them.
        state.decide(Snapshot { manifest: fitted, attached: Vec::new(), letters: Vec::new() }).await?;
        state.collect_garbage().await?;
        Ok(state)
    }

    async fn find_leftovers(&mut self) -> Result<()> {
        let Some(store) = self.store.as_deref() else { return Ok(()) };
        letters::discard_after(store, self.decided.epoch).await?;
        let kept = attachments::named_by(&self.decided)?;
        let attachments = patiently!("state", store.list(attachments::FOLDER).await)?;
        self.garbage.extend(attachments.into_iter().filter(|name| !kept.contains(name)));
        let manifests = numbered(store, manifest::FOLDER).await?;
        self.garbage.extend(manifests.into_iter().filter(|(other, _)| *other < self.generation).map(|(_, name)| name));
        Ok(())
    }

    pub fn decided(&self) -> &Manifest {
        &self.decided
    }

    pub fn attachments(&self, operator: &str) -> Option<Arc<dyn Attachments>> {
        Some(Arc::new(attachments::OfOperator { store: self.store.clone()?, operator: operator.to_owned() }))
    }

    /// Whether anything outlasts the run.
    pub fn is_kept(&self) -> bool {
        self.store.is_some()
    }

    /// Makes an epoch durable. One that changes nothing is not written. One that names a decider is in doubt until
    /// the garbage is collected.
    pub async fn decide(&mut self, snapshot: Snapshot) -> Result<()> {
        let Snapshot { manifest, attached, letters } = snapshot;
        let Manifest { state_id, epoch: _, closed, proven, decider, operators } = &self.decided;
        let is_same = (state_id, closed, proven, decider, operators)
            == (&manifest.state_id, &manifest.closed, &manifest.proven, &manifest.decider, &manifest.operators);
        if let Some(store) = self.store.as_deref()
            && !(is_same && attached.is_empty() && letters.is_empty())
        {
            let writes: Vec<_> = attached.into_iter().map(|attachment| attach(store, attachment)).collect();
            futures::stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).try_collect::<()>().await?;
            if !letters.is_empty() {
                letters::write(store, manifest.epoch, &letters).await?;
            }
            create(store, self.generation + 1, &manifest).await?;
            let (before, after) = (attachments::named_by(&self.decided)?, attachments::named_by(&manifest)?);
            self.garbage.push(manifest::name(self.generation));
            self.garbage.extend(before.difference(&after).cloned());
            self.generation += 1;
        }
        self.decided = manifest;
        Ok(())
    }

    pub async fn collect_garbage(&mut self) -> Result<()> {
        let Some(store) = self.store.as_deref() else { return Ok(()) };
        for name in std::mem::take(&mut self.garbage) {
            patiently!("state", store.delete(&name).await)?;
        }
        Ok(())
    }
}

async fn load(store: &dyn Store) -> Result<Option<(u64, Manifest)>> {
    let found = manifest::latest(store).await?;
    if found.is_none() {
        for folder in [letters::FOLDER, attachments::FOLDER] {
            if !patiently!("state", store.list(folder).await)?.is_empty() {
                return Err(seal::damaged(store, manifest::FOLDER, "holds no manifest"));
            }
        }
    }
    Ok(found)
}

async fn attach(store: &dyn Store, (operator, name, bytes): (String, String, Bytes)) -> Result<()> {
    let (name, sealed) = (attachments::name(&operator, &name)?, seal::seal(bytes));
    patiently!("state", store.put(&name, sealed.clone()).await)
}

async fn create(store: &dyn Store, generation: u64, manifest: &Manifest) -> Result<()> {
    let content = Bytes::from(serde_json::to_vec(manifest).map_err(Error::fatal)?);
    let (name, sealed) = (manifest::name(generation), seal::seal(content.clone()));
    // A try that seemed to fail may have gone through, and the next then finds this very manifest.
    if patiently!("state", store.create(&name, sealed.clone()).await)?
        || seal::read(store, &name).await? == Some(content)
    {
        return Ok(());
    }
    Err(Error::fatal(format_args!("another process has taken over the state in {}", store.locate(""))))
}

/// The objects in a folder whose names are numbers, in ascending order.
async fn numbered(store: &dyn Store, folder: &str) -> Result<Vec<(u64, String)>> {
    let names = patiently!("state", store.list(folder).await)?;
    let mut numbered: Vec<_> =
        names.into_iter().filter_map(|name| Some((name.rsplit('/').next()?.parse().ok()?, name))).collect();
    numbered.sort();
    Ok(numbered)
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
