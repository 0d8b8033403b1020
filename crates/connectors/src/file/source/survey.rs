//! Comparing the files as they are now with the ledger, to find what there is to read.
//!
//! Files may be renamed or truncated meanwhile. So the ledger is changed only when all is known, and a file that is not
//! as it was listed fails the survey as unavailable, to be made again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tailrace_core::Result;
use tokio_util::sync::CancellationToken;

use super::follow::Follower;
use super::ledger::{Known, Ledger, is_gone, name_of};
use super::listed::{Listed, find};
use super::position::Position;
use super::recognition::{Stray, begins_as, original, recognise};
use super::stream::Stream;
use super::{Files, Start, unreadable};

/// A file to read, from its position if the ledger has one.
pub(super) struct Work {
    pub key: Arc<str>,
    pub file: Listed,
    /// More may be appended, so its last record needs its line end.
    pub grows: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    pub work: Vec<Work>,
    /// The names that now stand for other content.
    pub replaced: Vec<Arc<str>>,
}

/// What became of the files that have changed, and of the positions that have lost theirs.
#[derive(Default)]
struct Findings {
    listed: Vec<Listed>,
    /// The files that still fit the position under their name.
    same: HashSet<Arc<str>>,
    /// Those that fit another, with its key.
    heirs: HashMap<Arc<str>, Arc<str>>,
    /// Those that are left for a later survey.
    postponed: HashSet<Arc<str>>,
    /// The keys of the positions that no longer fit, less those of files that are merely not selected today.
    strays: Vec<Arc<str>>,
}

pub(super) fn survey(
    files: &Files,
    ledger: &mut Ledger,
    mut follower: Option<&mut Follower>,
    stop: &CancellationToken,
) -> Result<Survey> {
    let Findings { listed, same, heirs, postponed, strays } = examine(files, ledger, follower.as_deref_mut(), stop)?;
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
    for file in &listed {
        let restamped =
            |position: &Position| Position { stamp: file.stamp, done: false, aside: file.is_aside, ..position.clone() };
        if let Some(position) = inherited.get(&file.name) {
            ledger.set(&file.name, Known { position: restamped(position), is_read: false, witness: None })?;
        }
        let is_due = match ledger.files.get_mut(&file.name) {
            Some(known) if known.position.stamp != file.stamp => {
                (known.position, known.is_read) = (restamped(&known.position), false);
                true
            }
            Some(known) => !known.is_read,
            None => !file.is_aside,
        };
        if is_due && !postponed.contains(&file.name) {
            survey.work.push(Work { key: file.name.clone(), file: file.clone(), grows: files.may_grow(file) });
        }
    }
    if let Some(follower) = follower {
        // The rest of a rotated log is older than the new log, whose name comes first.
        survey.work.sort_by_key(|work| !ledger.files.contains_key(&work.key));
        follower.tend(ledger, &listed, &mut survey.work)?;
    }
    Ok(survey)
}

fn examine(
    files: &Files,
    ledger: &Ledger,
    follower: Option<&mut Follower>,
    stop: &CancellationToken,
) -> Result<Findings> {
    let mut found = Findings { listed: files.list()?, ..Findings::default() };
    let Findings { listed, same, heirs, postponed, strays } = &mut found;
    if follower.is_some() {
        let aside = ledger.files.iter().filter(|(key, known)| known.position.aside && !is_gone(key));
        add(listed, aside.filter_map(|(name, _)| files.selection.aside(name)).collect());
    }
    for file in listed.iter() {
        if ledger.files.get(&file.name).map(|known| fits(file, known)).transpose()? == Some(true) {
            same.insert(file.name.clone());
        }
    }
    // A file that `path` or `exclude` leaves out today may be wanted again tomorrow.
    let is_left_out = |key: &str| !is_gone(key) && find(listed, key).is_none() && files.selection.leaves_out(key);
    strays.extend(ledger.files.keys().filter(|key| !same.contains(*key) && !is_left_out(key)).cloned());
    let candidates = strays.iter().map(|key| Stray {
        name: name_of(key),
        position: &ledger.files[key].position,
        has_name: !is_gone(key),
    });
    let candidates: Vec<_> = candidates.collect();

    let mut doubts = follower.map(|follower| &mut follower.doubts);
    if let Some(doubts) = &mut doubts {
        add(listed, files.selection.neighbours(&candidates));
        check_for_renames(listed, same)?;
        doubts.postpone_unfinished(files, listed, same, &candidates, postponed, stop);
    }
    let is_open = |index: usize| !same.contains(&listed[index].name) && !postponed.contains(&listed[index].name);
    for (file, stray) in listed.iter().zip(recognise(listed, is_open, &candidates, stop)?) {
        // That a file begins with nothing is no reason to take it in from outside the selection.
        let is_proven = |stray: &usize| {
            let position = candidates[*stray].position;
            !file.is_aside || position.read.bytes > 0 || position.stamp.file == file.stamp.file
        };
        heirs.extend(stray.filter(is_proven).map(|stray| (file.name.clone(), strays[stray].clone())));
    }

    let mut new = Vec::new();
    for (index, file) in listed.iter().enumerate() {
        if !is_open(index) || file.is_aside || heirs.contains_key(&file.name) {
            continue;
        }
        let original = original(listed, file).map(|index| &listed[index].name);
        match original.and_then(|name| same.get(name).or(heirs.get(name))).cloned() {
            Some(key) if begins_as(file, &ledger.files[&key].position, stop)? => {
                drop(heirs.insert(file.name.clone(), key))
            }
            _ => new.push(file),
        }
    }
    // What `start: latest` left for later would be taken for new.
    if let Some(doubts) = doubts.filter(|_| !(ledger.is_first_run && files.start == Start::Latest)) {
        doubts.postpone_copies(listed, &new, postponed)?;
    }
    Ok(found)
}

/// Adds files whose names are not yet among the `listed`.
fn add(listed: &mut Vec<Listed>, more: Vec<Listed>) {
    if !more.is_empty() {
        listed.extend(more);
        listed.sort_by(|one, other| one.name.cmp(&other.name));
        listed.dedup_by(|later, first| later.name == first.name);
    }
}

/// Whether a file is untouched, or has only grown.
fn fits(file: &Listed, known: &Known) -> Result<bool> {
    if known.position.stamp == file.stamp {
        return Ok(true);
    }
    let Some(witness) = known.witness.filter(|_| known.position.stamp.file == file.stamp.file) else {
        return Ok(false);
    };
    let holds = Stream::open(file).and_then(|stream| stream.bears_out(known.position.head, witness));
    holds.map_err(|error| unreadable(&file.name, error))
}

/// A file that is renamed during the listing can be in it twice, and would be new under its new name.
fn check_for_renames(listed: &[Listed], same: &HashSet<Arc<str>>) -> Result<()> {
    let changed = listed.iter().filter(|file| !same.contains(&file.name));
    let changed: HashSet<u64> = changed.map(|file| file.stamp.file).collect();
    let mut doubles = listed.iter().filter(|file| changed.contains(&file.stamp.file) && same.contains(&file.name));
    doubles.try_for_each(|file| Stream::open(file).map(drop).map_err(|error| unreadable(&file.name, error)))
}
