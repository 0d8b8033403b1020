//! Which listed file has which position, and which are new.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tailrace_core::Result;
use tokio_util::sync::CancellationToken;

use super::follow::{Follower, is_being_packed, postpone_copies};
use super::ledger::{Known, Ledger, is_gone, name_of};
use super::listed::{Listed, find};
use super::position::Position;
use super::recognition::{Stray, begins_as, original, recognise};
use super::stream::Stream;
use super::{Files, Start, unreadable};

/// What became of the files that have changed, and of the positions that have lost theirs.
#[derive(Default)]
pub(super) struct Findings {
    pub listed: Vec<Listed>,
    /// The files that still fit the position under their name.
    pub same: HashSet<Arc<str>>,
    /// Those that fit another, with its key.
    pub heirs: HashMap<Arc<str>, Arc<str>>,
    /// Those that are left for a later survey.
    pub postponed: HashSet<Arc<str>>,
    /// The keys of the positions that no longer fit, less those of files that are merely not selected today.
    pub strays: Vec<Arc<str>>,
}

impl Findings {
    pub fn of(
        files: &Files,
        ledger: &Ledger,
        mut follower: Option<&mut Follower>,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let mut found = Self { listed: files.list()?, ..Self::default() };
        if follower.is_some() {
            found.add_rotated(files, ledger);
        }
        found.place_positions(files, ledger, follower.as_deref_mut(), stop)?;
        found.sort_out_new(files, ledger, follower.as_deref(), stop)?;
        Ok(found)
    }

    fn add_rotated(&mut self, files: &Files, ledger: &Ledger) {
        let has_changed =
            |file: &&Listed| ledger.files.get(&file.name).is_none_or(|known| known.position.stamp != file.stamp);
        let logs = self.listed.iter().filter(|file| files.may_grow(file)).filter(has_changed);
        let late = files.selection.late_copies(logs, &self.listed);
        add(&mut self.listed, late);
        let aside = ledger.files.iter().filter(|(key, known)| known.position.aside && !is_gone(key));
        add(&mut self.listed, aside.filter_map(|(name, _)| files.selection.aside(name)).collect());
    }

    fn place_positions(
        &mut self,
        files: &Files,
        ledger: &Ledger,
        follower: Option<&mut Follower>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let Self { listed, same, heirs, postponed, strays } = self;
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

        if let Some(Follower { doubts, .. }) = follower {
            add(listed, files.selection.neighbours(&candidates));
            check_for_renames(listed, same)?;
            doubts.postpone_unfinished(files, listed, same, &candidates, postponed, stop);
        }
        let is_open = |index: usize| !same.contains(&listed[index].name) && !postponed.contains(&listed[index].name);
        for (file, stray) in listed.iter().zip(recognise(listed, is_open, &candidates, stop)?) {
            heirs.extend(stray.map(|stray| (file.name.clone(), strays[stray].clone())));
        }
        Ok(())
    }

    /// Among the files without a position, finds those that only repeat another, or may turn out to.
    fn sort_out_new(
        &mut self,
        files: &Files,
        ledger: &Ledger,
        follower: Option<&Follower>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let Self { listed, same, heirs, postponed, strays } = self;
        let mut new = Vec::new();
        for file in listed.iter().filter(|file| !file.is_aside && !same.contains(&file.name)) {
            if postponed.contains(&file.name) || heirs.contains_key(&file.name) {
                continue;
            }
            if follower.is_some() && is_being_packed(listed, file) {
                postponed.insert(file.name.clone());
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
        if let Some(follower) = follower.filter(|_| !(ledger.is_first_run && files.start == Start::Latest)) {
            // A deleted log of which nothing was read cannot be known in its archive, until it is read through its handle.
            let is_unread = |position: &Position| position.read.bytes == 0 && follower.has_news(position.stamp.file);
            if strays.iter().any(|key| is_unread(&ledger.files[key].position) && heirs.values().all(|it| it != key)) {
                postponed.extend(new.iter().map(|file| file.name.clone()));
            }
            let position_of = |name: &str| Some(&ledger.files[same.get(name).or(heirs.get(name))?].position);
            postpone_copies(listed, &new, position_of, postponed, stop)?;
        }
        Ok(())
    }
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
