//! Comparing the files as they are now with the ledger, to find what there is to read.
//!
//! Files may be renamed or truncated meanwhile. So the ledger is changed only when all is known, and a file that is not
//! as it was listed fails the survey as unavailable, to be made again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tailrace_core::Result;
use tokio_util::sync::CancellationToken;

use super::follow::Follower;
use super::ledger::{Known, Ledger};
use super::listed::{Listed, find};
use super::logs::{Logs, Naming};
use super::plan::Files;
use super::position::Position;
use super::rotations::age_rank;
use super::surveyed::Findings;
use super::surveyed::Work;

#[derive(Default)]
pub(super) struct Survey {
    pub work: Vec<Work>,
    /// The names that now stand for other content.
    pub replaced: Vec<Arc<str>>,
}

pub(super) fn survey(
    files: &Files,
    ledger: &mut Ledger,
    mut follower: Option<&mut Follower>,
    stop: &CancellationToken,
) -> Result<Survey> {
    let Findings { listed, same, heirs, postponed, strays, missed, copies, logs } =
        Findings::of(files, ledger, follower.as_deref_mut(), stop)?;
    let mut survey = Survey::default();
    let mut inherited = HashMap::new();
    for file in listed.iter().filter(|file| !same.contains(&file.name)) {
        match heirs.get(&file.name) {
            Some(key) => drop(inherited.insert(&file.name, ledger.files[key].position.clone())),
            None if ledger.files.contains_key(&file.name) && !file.is_aside => survey.replaced.push(file.name.clone()),
            None => {}
        }
    }
    let claimed: HashSet<&Arc<str>> = heirs.values().collect();
    for key in &strays {
        match follower.as_deref_mut() {
            Some(follower) if !claimed.contains(key) => follower.miss(key, ledger, &listed, &postponed)?,
            _ => drop(ledger.forget(key)),
        }
    }
    for (name, position) in copies {
        ledger.set(&name, Known::at(position))?;
    }
    for file in &listed {
        let restamped = |position: &Position| Position {
            stamp: file.stamp,
            done: position.is_copy(),
            aside: file.is_aside,
            ..position.clone()
        };
        if let Some(position) = inherited.get(&file.name).map(restamped) {
            ledger.set(&file.name, Known::at(position))?;
        }
        let mut is_quiet = files.reader.joins_lines() && is_superseded(file, &listed, &logs);
        let is_due = match ledger.files.get_mut(&file.name) {
            Some(known) if known.position.is_copy() => false,
            Some(known) if known.position.stamp != file.stamp => {
                (known.position, known.is_read) = (restamped(&known.position), false);
                true
            }
            Some(known) if known.is_read => {
                is_quiet |= known.is_quiet();
                is_quiet && known.quiet_at.is_some()
            }
            Some(_) => true,
            None => !file.is_aside || missed.contains(&file.name),
        };
        if is_due && !postponed.contains(&file.name) {
            let (key, grows) = (file.name.clone(), files.may_grow(file));
            survey.work.push(Work { key, file: file.clone(), grows, is_quiet });
        }
    }
    // The rest of a rotated log is older than the new log, whose name comes first.
    let follows = follower.is_some();
    survey.work.sort_by_cached_key(|Work { key, file, .. }| {
        let is_begun = ledger.files.contains_key(key);
        let is_rotated = file.is_aside || (follows && logs.find(key).is_some());
        (!is_rotated, is_rotated.then(|| age_rank(file, is_begun)), follows && !is_begun)
    });
    if let Some(follower) = follower {
        follower.tend(ledger, &listed, &mut survey.work)?;
    }
    Ok(survey)
}

/// Whether it is a rotated log whose writer has gone on to the new one. Its last record then comes before the new
/// log's first, and does not wait for the `multiline` timeout.
fn is_superseded(file: &Listed, listed: &[Listed], logs: &Logs) -> bool {
    let log = logs.find(&file.name).filter(|(_, naming)| file.is_aside || *naming == Naming::Suffix);
    log.and_then(|(log, _)| find(listed, log)).map(|index| &listed[index]).is_some_and(|log| {
        log.stamp.file != file.stamp.file && log.size_bytes > 0 && log.modified_micros >= file.modified_micros
    })
}
