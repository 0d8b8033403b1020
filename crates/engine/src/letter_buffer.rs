//! The dead letters that wait for their epoch to be committed.
//!
//! A dead letter takes far more memory than a short record does. So a full buffer ends the epoch early, and holds the
//! sources up until the coordinator has taken its letters.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::DeadLetter;

pub const FULL_BYTES: usize = 8 << 20;
/// About what a dead letter takes besides its payload.
const LETTER_BYTES: usize = 512;
/// The most records in a chunk while the buffer keeps filling, since every record in flight may still be added to it.
const FLOODED_CHUNK_RECORDS: usize = 2048;

/// Why a dead letter is among those of an epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// A record has failed for the first time.
    Failed,
    /// A replayed letter has passed its operator, and failed in a later one.
    FailedFurther,
    /// A replayed letter has failed where it did before.
    FailedAgain,
    /// A replay has put it back without feeding it.
    Carried,
}

impl Cause {
    /// Whether the letter has a new id.
    pub fn is_new(self) -> bool {
        matches!(self, Self::Failed | Self::FailedFurther)
    }
}

/// A dead letter on its way into state.
pub struct Letter {
    /// Its record's sequence number and place; in a replay, its rank in the queue.
    pub rank: (u64, u64),
    pub cause: Cause,
    pub letter: DeadLetter,
}

#[derive(Default)]
struct Letters {
    /// Each with its epoch.
    letters: Vec<(u64, Letter)>,
    size_bytes: usize,
}

pub struct LetterBuffer {
    letters: Mutex<Letters>,
    cut_wanted: Arc<Notify>,
    is_full: watch::Sender<bool>,
    /// It has been full in this epoch or the last.
    is_flooded: AtomicBool,
}

pub fn weigh(letter: &DeadLetter) -> usize {
    letter.payload.size_bytes() + LETTER_BYTES
}

impl LetterBuffer {
    pub fn new(cut_wanted: Arc<Notify>) -> Self {
        let (letters, is_full, is_flooded) = Default::default();
        Self { letters, cut_wanted, is_full, is_flooded }
    }

    pub fn add(&self, epoch: u64, letter: Letter) {
        let mut letters = self.letters.lock();
        self.grow(&mut letters, weigh(&letter.letter));
        letters.letters.push((epoch, letter));
    }

    /// Counts letters that are kept elsewhere until the epoch ends.
    pub fn count<'a>(&self, letters: impl Iterator<Item = &'a DeadLetter>) {
        self.grow(&mut self.letters.lock(), letters.map(weigh).sum());
    }

    fn grow(&self, letters: &mut Letters, size_bytes: usize) {
        letters.size_bytes += size_bytes;
        if letters.size_bytes > FULL_BYTES && !*self.is_full.borrow() {
            self.is_full.send_replace(true);
            self.is_flooded.store(true, Relaxed);
            self.cut_wanted.notify_one();
        }
    }

    /// The most records that a source should be asked for.
    pub fn chunk_limit(&self) -> usize {
        if self.is_flooded.load(Relaxed) { FLOODED_CHUNK_RECORDS } else { usize::MAX }
    }

    /// Waits until it is not full.
    pub async fn room(&self) {
        // The sender is in `self`, so the wait cannot fail.
        drop(self.is_full.subscribe().wait_for(|is_full| !is_full).await);
    }

    /// Lets more records in although nothing was taken, for when only they can tell whether to commit at all.
    pub fn reopen(&self) {
        let mut letters = self.letters.lock();
        letters.size_bytes = 0;
        self.is_full.send_replace(false);
    }

    /// The letters of an epoch in which nothing more can fail, in the order of their records, and the cause of each.
    pub fn take(&self, epoch: u64) -> (Vec<DeadLetter>, Vec<Cause>) {
        let mut letters = self.letters.lock();
        let mut taken: Vec<_> = letters.letters.extract_if(.., |(own, _)| *own <= epoch).collect();
        self.is_flooded.store(self.is_full.send_replace(false), Relaxed);
        let left_bytes = letters.letters.iter().map(|(_, left)| weigh(&left.letter)).sum();
        letters.size_bytes = 0;
        self.grow(&mut letters, left_bytes);
        drop(letters);
        taken.sort_by_cached_key(|(epoch, letter)| (*epoch, letter.rank));
        taken.into_iter().map(|(_, Letter { letter, cause, .. })| (letter, cause)).unzip()
    }
}
