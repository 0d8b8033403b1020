//! Dead letters in state: an object of JSON lines for each epoch that had any.
//!
//! It is written before the epoch's manifest, and counts once a manifest has reached its number, unless a later run
//! passed over that number.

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

pub(super) async fn discard_voided(store: &dyn Store, decided: &Manifest) -> Result<()> {
    let is_voided = |epoch: u64| epoch <= decided.epoch && !decided.counts(epoch);
    for (_, name) in numbered(store, FOLDER).await?.iter().filter(|(epoch, _)| is_voided(*epoch)) {
        patiently!("state", store.delete(name).await)?;
    }
    Ok(())
}

/// Calls `visit` with each committed dead letter, oldest first. A pipeline may be running on the store.
pub async fn read_dead_letters(store: &dyn Store, mut visit: impl FnMut(DeadLetter) -> Result<()>) -> Result<()> {
    let Some(decided) = manifest::certain(store).await? else { return Ok(()) };
    for (_, name) in numbered(store, FOLDER).await?.iter().filter(|(epoch, _)| decided.counts(*epoch)) {
        let lines = seal::read(store, name).await?.unwrap_or_default();
        for letter in serde_json::Deserializer::from_slice(&lines).into_iter() {
            visit(letter.map_err(|error| seal::damaged(store, name, format_args!("is unreadable ({error})")))?)?;
        }
    }
    Ok(())
}
