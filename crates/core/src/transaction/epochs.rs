//! Compares the epoch that a sink's service holds with the one that the state expects.

use serde::{Deserialize, Serialize};

use super::sink::TransactionalSink;
use crate::{Error, Result};

/// What a snapshot holds of a transactional sink whose epoch has rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Intent {
    /// The epoch that is about to commit.
    pub epoch: u64,
    /// What the service held before that.
    pub before: Option<u64>,
    /// The state file with its rows, unless its transaction decides the epoch.
    pub rows: Option<String>,
    /// The state files with the rows that came before those, where they were too many for memory. Each has the
    /// indexes of the rejected rows of each of its writes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spilled: Vec<(String, Vec<Vec<usize>>)>,
}

impl Intent {
    /// Whether its commit went through, given the epoch that the service of `sink` holds.
    pub fn is_committed(&self, found: Option<u64>, sink: &dyn TransactionalSink, operator: &str) -> Result<bool> {
        if found == Some(self.epoch) {
            return Ok(true);
        }
        expect(self.before, found, sink, operator).map(|()| false).map_err(|error| {
            let epoch = self.epoch;
            Error::fatal(format_args!(
                "{error}. The rows of epoch {epoch}, which was in doubt, may be lost or repeated"
            ))
        })
    }
}

/// Fails unless the service holds the epoch that was `committed` to it last.
pub(super) fn expect(
    committed: Option<u64>,
    found: Option<u64>,
    sink: &dyn TransactionalSink,
    operator: &str,
) -> Result<()> {
    let (committed, what) = match (committed, found) {
        (_, Some(found)) if Some(found) > committed => return Err(state_is_older(found, operator)),
        (Some(committed), Some(found)) if found < committed => (
            committed,
            format!(
                "the service has lost commits, as after a restore or a failover: epoch {committed} was committed, but \
                 it holds epoch {found}, so the rows that were written after epoch {found} are missing"
            ),
        ),
        (Some(committed), None) => (
            committed,
            format!(
                "epoch {committed} was committed, but the service has no record of any epoch of this sink. Either it \
                 has lost those commits and their rows are missing, or the sink now points elsewhere, or only the \
                 record was deleted"
            ),
        ),
        _ => return Ok(()),
    };
    let by_hand =
        sink.how_to_store(committed).map(|how| format!(". A cluster has neither flag: to go on there, {how}"));
    Err(Error::fatal(format_args!(
        "{what}. Point the sink at a copy that has epoch {committed}; or empty its target and read the sources again \
         with `--fresh`; or go on from here, without the missing rows, with `--reset {operator}`{}",
        by_hand.unwrap_or_default()
    )))
}

/// The error of a service that holds an epoch of which the state does not know.
pub(super) fn state_is_older(found: u64, operator: &str) -> Error {
    Error::fatal(format_args!(
        "the service holds epoch {found}, which this state did not commit, so the state is an older copy. Use the \
         newest, or write those rows again with `--reset {operator}`"
    ))
}
