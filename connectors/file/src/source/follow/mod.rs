//! What `follow` adds to a run: when to look again, and what becomes of a file that has lost its name.

mod doubts;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use tailrace_core::Result;

use super::ledger::{Ledger, gone_key, is_gone, name_of};
use super::listed::Stamp;
use super::listed::{Listed, Place};
use super::position::Position;
use super::surveyed::Work;
use doubts::Doubts;
pub(super) use doubts::{YOUNG, is_being_packed, postpone_copies};

/// How long a position waits for its file to turn up again, and a nameless file for more from its writer.
const GRACE: Duration = Duration::from_secs(10);
/// A survey is followed by a rest so many times as long, or with a file known to have changed, the shorter one.
pub(super) const IDLE_REST: u32 = 50;
const BUSY_REST: u32 = 10;

/// A file that was read lately, and is kept open.
struct Handle {
    name: Arc<str>,
    file: Arc<File>,
    /// The edition that was read.
    stamp: Stamp,
}

impl Handle {
    fn as_now(&self) -> Option<Listed> {
        Some(Listed::local(self.name.clone(), Place::Handle(self.file.clone()), &self.file.metadata().ok()?))
    }
}

pub(super) struct Follower {
    pub doubts: Doubts,
    pub interval: Duration,
    surveyed: Instant,
    /// How long the last surveys took. The shortest counts: the others read files, or waited for a core.
    costs: [Option<Duration>; 4],
    /// By [`Stamp::file`], the least recently read first.
    handles: IndexMap<u64, Handle>,
    max_handles: usize,
    /// When each position that has lost its file was last of use.
    missed: HashMap<Arc<str>, Instant>,
    /// The files whose unfinished records the log has told of.
    reported: HashSet<u64>,
}

impl Follower {
    pub fn new(interval: Duration) -> Self {
        let (doubts, costs, handles, missed, reported) = Default::default();
        Self {
            doubts,
            interval,
            surveyed: Instant::now(),
            costs,
            handles,
            max_handles: max_handles(),
            missed,
            reported,
        }
    }

    pub fn is_due(&self) -> bool {
        let (rested, cost) = (self.surveyed.elapsed(), self.costs.into_iter().flatten().min().unwrap_or_default());
        rested >= self.interval
            && (rested >= cost * IDLE_REST || (rested >= cost * BUSY_REST && self.changed().next().is_some()))
    }

    pub fn has_surveyed(&mut self, cost: Duration) {
        self.costs.rotate_left(1);
        (self.costs[0], self.surveyed) = (Some(cost), Instant::now());
    }

    /// The names of the open files that have changed since they were read.
    pub fn changed(&self) -> impl Iterator<Item = &Arc<str>> {
        let handles = self.handles.values();
        handles.filter(|handle| handle.as_now().is_some_and(|now| now.stamp != handle.stamp)).map(|handle| &handle.name)
    }

    /// Whether a file is open, and has got content since it was read.
    pub fn has_news(&self, file: u64) -> bool {
        let Some(handle) = self.handles.get(&file) else { return false };
        handle.as_now().is_some_and(|now| now.stamp != handle.stamp && now.size_bytes > 0)
    }

    /// Keeps a file open, so that its rest can be read should it be deleted or moved out of sight.
    pub fn hold(&mut self, listed: &Listed, file: Arc<File>) {
        self.handles.shift_remove(&listed.stamp.file);
        if self.handles.len() == self.max_handles {
            self.handles.shift_remove_index(0);
        }
        self.handles.insert(listed.stamp.file, Handle { name: listed.name.clone(), file, stamp: listed.stamp });
    }

    /// Sets aside a position that no file fits. A rename may have hidden its file from this one listing.
    pub fn miss(
        &mut self,
        key: &Arc<str>,
        ledger: &mut Ledger,
        listed: &[Listed],
        postponed: &HashSet<Arc<str>>,
    ) -> Result<()> {
        let file = ledger.files[key].position.stamp.file;
        let now = listed.iter().find(|listed| listed.stamp.file == file);
        let is_postponed = now.is_some_and(|now| postponed.contains(&now.name));
        if is_gone(key) {
            if is_postponed {
                self.missed.remove(key);
            }
        } else if let Some(mut known) = ledger.forget(key) {
            let key = gone_key(key, &known.position);
            if now.is_some() && !is_postponed {
                // It was truncated. Whatever is written to it now is new, also if it is the same again.
                known.position.stamp.file = 0;
            }
            ledger.set(&key, known)?;
        }
        Ok(())
    }

    /// Puts what is left of nameless files ahead of the other `work`, and forgets those whose time is up.
    pub fn tend(&mut self, ledger: &mut Ledger, listed: &[Listed], work: &mut Vec<Work>) -> Result<()> {
        self.missed.retain(|key, _| ledger.files.contains_key(key));
        for key in ledger.gone() {
            let (known, since) = (&ledger.files[&key], self.missed.entry(key.clone()).or_insert_with(Instant::now));
            let (stamp, is_done) = (known.position.stamp, known.position.done);
            match self.handles.get(&stamp.file).and_then(|handle| Some((handle.stamp, handle.as_now()?))) {
                Some((read, file)) if file.stamp != read && file.size_bytes > known.position.read.bytes => {
                    *since = Instant::now();
                    self.handles[&stamp.file].stamp = file.stamp;
                    work.insert(0, Work { key, file, grows: true, is_quiet: false });
                }
                Some((_, file)) if known.is_quiet() && since.elapsed() < GRACE => {
                    work.insert(0, Work { key, file, grows: true, is_quiet: true });
                }
                _ if since.elapsed() < GRACE => {}
                // Nobody is going to end its last line.
                Some((_, file)) if !is_done => {
                    self.handles.shift_remove(&stamp.file);
                    work.insert(0, Work { key, file, grows: false, is_quiet: false });
                }
                _ => {
                    if !is_done {
                        tracing::warn!("`{}` was deleted or truncated before all of it was read", name_of(&key));
                    }
                    ledger.forget(&key);
                }
            }
        }
        // An open handle keeps a deleted file's room.
        let known: HashSet<u64> = ledger.files.values().map(|known| known.position.stamp.file).collect();
        self.handles.retain(|file, _| known.contains(file));
        self.reported.retain(|file| known.contains(file));

        for file in listed.iter().filter(|file| !file.is_remote() && file.packing.is_none()) {
            let waits = |at: &Position| !at.done && at.read.bytes < file.size_bytes && file.age() > YOUNG;
            if ledger.files.get(&file.name).is_some_and(|known| known.is_read && waits(&known.position))
                && self.reported.insert(file.stamp.file)
            {
                tracing::warn!("the last record of `{}` is not read until it has its line end", file.name);
            }
        }
        Ok(())
    }
}

/// An eighth of the files that the process may have open. Every handle is checked for changes, hence the upper bound.
fn max_handles() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it writes one `rlimit` through a valid pointer, or fails and writes nothing.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) };
    (limit.rlim_cur / 8).clamp(64, 1024) as usize
}
