//! Tells when a table's files have changed, and whether their writer has finished.
//!
//! Nothing marks a file as complete. So a change counts once the file has been left alone for a while, and that while
//! is longer for a file that looks cut off.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use parking_lot::Mutex;
use tailrace_core::{Error, Result};

use super::io::blocking;
use super::listed::{Listed, Place, Stamp};
use super::listing::Selection;

/// How long a file must be left alone after any change, after it has shrunk, and after it was cut off.
const QUIET: Duration = Duration::from_secs(1);
const QUIET_SHRUNK: Duration = Duration::from_secs(3);
const QUIET_CUT_OFF: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);

pub(super) struct TableFiles {
    pub selection: Selection,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The files of the last version that was given.
    settled: Option<BTreeMap<Arc<str>, Edition>>,
    /// The newest version, and when it was first listed.
    newest: Option<(u64, Instant)>,
}

#[derive(Clone, Copy)]
struct Edition {
    stamp: Stamp,
    size_bytes: u64,
    ends_line: bool,
}

impl TableFiles {
    pub fn new(selection: Selection) -> Self {
        Self { selection, seen: Mutex::default() }
    }

    /// Waits until the files have settled, for a few seconds at most.
    pub async fn version(self: Arc<Self>) -> Result<Option<String>> {
        let started = Instant::now();
        loop {
            let files = self.clone();
            if let Some(version) = blocking(move || files.settle(started.elapsed())).await? {
                return Ok(Some(version.to_string()));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Whether these are the files of the last version that was given, if any was.
    pub fn are_settled(&self, stamps: &[Stamp]) -> bool {
        let seen = self.seen.lock();
        seen.settled.as_ref().is_none_or(|settled| settled.values().map(|file| &file.stamp).eq(stamps))
    }

    /// The version, or `None` if it is worth waiting longer than it has `waited`.
    fn settle(&self, waited: Duration) -> Result<Option<u64>> {
        let (listed, mut hasher) = (self.selection.list()?, DefaultHasher::new());
        listed.iter().for_each(|file| (&file.name, file.stamp).hash(&mut hasher));
        let (version, mut seen) = (hasher.finish(), self.seen.lock());
        let since = seen.newest.filter(|(newest, _)| *newest == version).map_or_else(Instant::now, |(_, since)| since);
        seen.newest = Some((version, since));

        let (mut editions, mut is_unsettled) = (BTreeMap::new(), false);
        for file in &listed {
            let before = seen.settled.as_ref().and_then(|settled| settled.get(&file.name)).copied();
            let unchanged = before.filter(|before| before.stamp == file.stamp);
            let edition = unchanged.unwrap_or_else(|| Edition::of(file));
            editions.insert(file.name.clone(), edition);
            // An object appears whole, and the first load takes the files as they are.
            if unchanged.is_some() || file.is_remote() || seen.settled.is_none() {
                continue;
            }
            let written = UNIX_EPOCH + Duration::from_micros(file.modified_micros.max(0).cast_unsigned());
            let quiet = written.elapsed().unwrap_or_default().max(since.elapsed());
            match edition.doubt(before) {
                Some((needed, _)) if quiet >= needed => {}
                Some((needed, why)) if waited > QUIET_SHRUNK + QUIET || needed > QUIET_SHRUNK && quiet >= QUIET => {
                    return Err(Error::unavailable(format_args!(
                        "`{}` {why}, so it may be half-written. It is read once it has not changed for {needed:?}",
                        file.name
                    )));
                }
                Some(_) => is_unsettled = true,
                // A file that is appended to may never rest.
                None => is_unsettled |= quiet.max(waited) < QUIET,
            }
        }
        // A file that has gone may be about to be written anew.
        let has_lost = seen.settled.iter().flatten().any(|(name, _)| !editions.contains_key(name));
        if is_unsettled || has_lost && since.elapsed().max(waited) < QUIET {
            return Ok(None);
        }
        seen.settled = Some(editions);
        Ok(Some(version))
    }
}

impl Edition {
    fn of(file: &Listed) -> Self {
        let mut last = [0];
        if let (Place::Path(path), None, Some(at)) = (&file.place, file.packing, file.size_bytes.checked_sub(1)) {
            // Reading the table reports a file that cannot be read.
            let _ = File::open(path).and_then(|file| file.read_at(&mut last, at));
        }
        Self { stamp: file.stamp, size_bytes: file.size_bytes, ends_line: last == *b"\n" }
    }

    /// Why it may be unfinished, with how long it must then be left alone.
    fn doubt(&self, before: Option<Self>) -> Option<(Duration, &'static str)> {
        let before = before?;
        if self.size_bytes == 0 && before.size_bytes > 0 {
            Some((QUIET_CUT_OFF, "is empty"))
        } else if self.stamp.file != before.stamp.file {
            None
        } else if before.ends_line && !self.ends_line {
            Some((QUIET_CUT_OFF, "ends in the middle of a line"))
        } else {
            (self.size_bytes < before.size_bytes).then_some((QUIET_SHRUNK, "has shrunk and is still changing"))
        }
    }
}
