//! Which run owns a state that two can reach, as in a bucket, where no lock keeps the second out.
//!
//! A run takes the state by creating the next manifest, so the other's next one is refused. Until it finds that out,
//! the other may write things that bear its epochs' numbers. So the new owner passes over every number that the old one
//! can have reached, and those never count.

use bytes::Bytes;
use tailrace_core::{Error, Result};

use super::manifest::{self, Manifest};
use super::names::numbered;
use super::seal;
use crate::Store;
use crate::retry::retry;

/// A manifest is written at least every so many epochs, also when nothing has changed.
pub const UNWRITTEN_EPOCHS: u64 = 90;
const PASSED_OVER_EPOCHS: u64 = 100;
/// How often a new run races the old one for the next manifest.
pub const TAKEOVER_TRIES: usize = 100;
/// How many runs back a run that wakes from a freeze is still harmless.
const REMEMBERED_RUNS: usize = 32;

/// `holding`, as a new run's first manifest. `newest_epoch` is that of the newest manifest, which may not hold.
pub fn taken(mut holding: Manifest, newest_epoch: u64) -> Manifest {
    let epoch = newest_epoch + PASSED_OVER_EPOCHS;
    holding.resumed_epoch = holding.committed_epoch();
    holding.voided.drain(..holding.voided.len().saturating_sub(REMEMBERED_RUNS - 1));
    holding.voided.push(holding.epoch + 1..=epoch);
    Manifest { epoch, ..holding }
}

/// Creates a manifest, unless another run has taken the state.
pub async fn create(store: &dyn Store, generation: u64, manifest: &Manifest) -> Result<()> {
    let (version, content) = (manifest.version(), Bytes::from(manifest.to_json()?));
    let (name, sealed) = (manifest::name(generation), seal::seal_as(version, content.clone()));
    // A try that seemed to fail may have gone through, and the next then finds this very manifest.
    let is_created = retry!("state", store.create(&name, sealed.clone()).await)?
        || seal::read_up_to(manifest::VERSION, store, &name).await? == Some((version, content));
    // The name may have been free only because the new owner is so far on that it has deleted it.
    match is_created && numbered(store, manifest::FOLDER).await?.iter().all(|(other, _)| *other <= generation) {
        true => Ok(()),
        false => Err(lost(store)),
    }
}

/// Fails unless the newest manifest is by the run with this mark.
pub async fn check(store: &dyn Store, mark: &str) -> Result<()> {
    match manifest::latest(store).await? {
        Some((_, newest)) if newest.owner == mark => Ok(()),
        _ => Err(lost(store)),
    }
}

/// Whether a run has taken a state and not closed it. That run may have been killed since.
pub async fn may_be_running(store: &dyn Store) -> Result<bool> {
    // A run's first manifest has a number that is void, and still says how the run before it ended.
    Ok(manifest::latest(store).await?.is_some_and(|(_, newest)| !newest.closed || !newest.counts(newest.epoch)))
}

pub fn lost(store: &dyn Store) -> Error {
    Error::fatal(format_args!("another process has taken over the state in {}", store.locate("")))
}
