//! Dead letters in state: an object of JSON lines for each epoch that had any.
//!
//! It is written before the epoch's manifest, and counts once a manifest has reached its number, unless a later run
//! passed over that number, and until the manifest's [`Front`] has passed it.

use serde::{Deserialize, Serialize};
use tailrace_core::{Error, Result};

use super::{Manifest, manifest, numbered, seal};
use crate::patience::patiently;
use crate::{DeadLetter, Store};

pub(super) const FOLDER: &str = "dead-letters";

pub(super) async fn write(store: &dyn Store, epoch: u64, letters: &[DeadLetter]) -> Result<()> {
    let mut lines = Vec::new();
    for letter in letters {
        serde_json::to_writer(&mut lines, letter).map_err(Error::fatal)?;
        lines.push(b'\n');
    }
    let (name, sealed) = (format!("{FOLDER}/{epoch:020}"), seal::seal(lines.into()));
    patiently!("state", store.put(&name, sealed.clone()).await)
}

/// The objects that are void, or that a replay has taken whole.
pub(super) async fn needless(store: &dyn Store, decided: &Manifest) -> Result<Vec<String>> {
    let is_needless = |epoch: u64| epoch < decided.front.epoch || (epoch <= decided.epoch && !decided.counts(epoch));
    Ok(numbered(store, FOLDER)
        .await?
        .into_iter()
        .filter(|(epoch, _)| is_needless(*epoch))
        .map(|(_, name)| name)
        .collect())
}

/// A place among the dead letters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Front {
    pub epoch: u64,
    /// How many of that epoch's are before it.
    taken: usize,
}

impl Front {
    pub fn after(epoch: u64) -> Self {
        Self { epoch: epoch + 1, taken: 0 }
    }

    pub fn past(self, letters: usize) -> Self {
        Self { taken: self.taken + letters, ..self }
    }
}

/// The objects whose letters count in one manifest, each with the place of the first that does.
pub struct Backlog(std::vec::IntoIter<(Front, String)>);

impl Backlog {
    pub async fn of(store: &dyn Store, decided: &Manifest) -> Result<Self> {
        let (front, objects) = (decided.front, numbered(store, FOLDER).await?.into_iter());
        let objects = objects.filter(|(epoch, _)| *epoch >= front.epoch && decided.counts(*epoch));
        let first = |epoch| if epoch == front.epoch { front } else { Front { epoch, taken: 0 } };
        Ok(Self(Vec::from_iter(objects.map(|(epoch, name)| (first(epoch), name))).into_iter()))
    }

    /// The letters of the next epoch that has any, and the place of the first.
    pub async fn next(&mut self, store: &dyn Store) -> Result<Option<(Front, Vec<DeadLetter>)>> {
        let Some((front, name)) = self.0.next() else { return Ok(None) };
        let lines = seal::read(store, &name).await?.unwrap_or_default();
        let letters: Result<Vec<_>, _> = serde_json::Deserializer::from_slice(&lines).into_iter().collect();
        let mut letters =
            letters.map_err(|error| seal::damaged(store, &name, format_args!("is unreadable ({error})")))?;
        letters.drain(..front.taken.min(letters.len()));
        Ok(Some((front, letters)))
    }
}

/// Calls `visit` with each committed dead letter that no replay has delivered, oldest first. A pipeline may be running
/// on the store.
pub async fn read_dead_letters(store: &dyn Store, mut visit: impl FnMut(DeadLetter) -> Result<()>) -> Result<()> {
    let Some(decided) = manifest::certain(store).await? else { return Ok(()) };
    let mut backlog = Backlog::of(store, &decided).await?;
    while let Some((_, letters)) = backlog.next(store).await? {
        letters.into_iter().try_for_each(&mut visit)?;
    }
    match manifest::certain(store).await?.is_some_and(|now| now.front != decided.front) {
        true => Err(Error::fatal("a replay moved the dead letters while they were read, so some may be missing")),
        false => Ok(()),
    }
}
