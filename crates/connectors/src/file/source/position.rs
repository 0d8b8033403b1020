//! What is saved for each file, under its name: which file it was, what was read of it, and where to go on.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailrace_core::framing::Mark;
use tailrace_core::{Error, Positions, Result};
use xxhash_rust::xxh3::xxh3_64;

/// No file has this name. That the key is there also tells that the source has started before.
pub(super) const VERSION_KEY: &str = "/version/";
pub(super) const VERSION: u64 = 1;

/// How many of a file's first bytes go into [`Position::head`].
pub(super) const HEAD_BYTES: usize = 256;

/// What can be known of a file without reading it. Both parts are hashes, so any store can supply them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    /// Lasts through renames and appends.
    pub file: u64,
    /// Changes whenever the content may have.
    pub edition: u64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        // Inode numbers are reused at once, hence the time of birth. Device numbers may change at a reboot.
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        let file = [metadata.ino(), born.as_secs(), born.subsec_nanos().into()];
        let edition = [metadata.len(), metadata.ctime() as u64, metadata.ctime_nsec() as u64];
        let hash = |words: [u64; 3]| xxh3_64(words.map(u64::to_le_bytes).as_flattened());
        Self { file: hash(file), edition: hash(edition) }
    }
}

/// The length and checksum of a file's beginning, unpacked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Prefix {
    pub bytes: u64,
    pub crc: u32,
}

impl Prefix {
    pub fn extend(&mut self, more: &[u8]) {
        let mut hasher = Hasher::new_with_initial(self.crc);
        hasher.update(more);
        *self = Self { bytes: self.bytes + more.len() as u64, crc: hasher.finalize() };
    }

    /// Undoes [`extend`](Self::extend). Bytes are summed as they are read, since a framer gives them away when it takes
    /// them, and this takes back those that it has not taken.
    pub fn less(self, last: &[u8]) -> Self {
        // crc(a + b) is crc(a) shifted by the length of b, xor crc(b); and shifts come round after 2^32 - 1 bytes.
        let mut hasher = Hasher::new_with_initial(self.crc ^ crc32fast::hash(last));
        hasher.combine(&Hasher::new_with_initial_len(0, u64::from(u32::MAX) - last.len() as u64));
        Self { bytes: self.bytes - last.len() as u64, crc: hasher.finalize() }
    }
}

/// Where to go on in a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Resume {
    Mark(Mark),
    Rows(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    pub stamp: Stamp,
    /// What `resume` depends on: it holds in any file that begins so.
    pub read: Prefix,
    /// A hash of the first bytes, once `read` covers them, to tell most other files apart without reading them.
    pub head: Option<u64>,
    pub resume: Resume,
    /// The edition in `stamp` has nothing more.
    pub done: bool,
}

impl Position {
    pub fn to_value(&self) -> Result<Value> {
        serde_json::to_value(self).map_err(Error::fatal)
    }

    /// Every file's position, by name.
    pub fn load(positions: &Positions) -> Result<BTreeMap<&str, Self>> {
        let advice = "use the tailrace that saved it, or start again with `--fresh`";
        if positions.get(VERSION_KEY).is_some_and(|version| *version != VERSION) {
            return Err(Error::fatal(format_args!("its position is of a newer version: {advice}")));
        }
        let files = positions.iter().filter(|(name, _)| *name != VERSION_KEY);
        files
            .map(|(name, value)| match Self::deserialize(value) {
                Ok(position) => Ok((name.as_str(), position)),
                Err(error) => {
                    Err(Error::fatal(format_args!("the position in `{name}` is unknown ({error}): {advice}")))
                }
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_less_its_end_is_the_prefix_of_the_rest() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes: Vec<u8> = (0..5000).map(|_| random.u8(..)).collect();
        let mut whole = Prefix::default();
        whole.extend(&bytes);
        for cut in [0, 1, 255, 4096, 4999, 5000] {
            assert_eq!(whole.less(&bytes[cut..]), Prefix { bytes: cut as u64, crc: crc32fast::hash(&bytes[..cut]) });
        }
    }
}
