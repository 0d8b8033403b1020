//! Dead letters whose records are read again, after `--fresh` or `--reset` of a source.
//!
//! A record that is read again passes or fails anew, so its old letter must go. The old letter cannot go at the reset,
//! because its file may be gone or hold something else by now. It is removed in the epoch that reads a record with the
//! same position and digest, or that makes the same letter again.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use tailrace_core::Result;
use tailrace_core::host::{ChunkData, Content};
use xxhash_rust::xxh3::Xxh3;

use super::manifest::{Removed, Reread};
use super::{Backlog, Manifest};
use crate::dead_letter::{Payload, digest};
use crate::letter_buffer::Cause;
use crate::{DeadLetter, Store};

/// A letter's place, digest and number.
type PlacedLetter = (u64, u32, u32);

/// The letters that wait for their records, at 16 bytes each. They are numbered through all objects.
#[derive(Default)]
pub struct Rereads {
    /// By source and split, in order.
    by_place: BTreeMap<String, BTreeMap<String, Vec<PlacedLetter>>>,
    /// For letters with no digest: the hash of the whole letter and its number, in order.
    by_content: Vec<(u64, u32)>,
    /// Each object's first number, its epoch, and how many letters it has.
    objects: Vec<(usize, u64, usize)>,
    moves: Mutex<Moves>,
}

/// A replay beside the run moves letters to later objects, where they must be removed too.
#[derive(Default)]
struct Moves {
    /// By number, whether a letter's record has been read again.
    is_found: Vec<bool>,
    /// By number, each later place of a letter: its object's epoch, its index, and how many letters that object has.
    places: BTreeMap<u32, Vec<(u64, usize, usize)>>,
}

impl Manifest {
    /// Whether a letter's source was started over after the letter's record was read.
    pub fn is_reread(&self, letter: &DeadLetter) -> bool {
        let covers =
            |reread: &Reread| letter.replay.order.0 <= reread.after && !reread.except.contains(&letter.operator);
        self.rereads.get(&letter.source).is_some_and(covers)
    }
}

impl Rereads {
    /// Finds the letters that wait, and forgets the resets that have none left.
    pub async fn load(store: &dyn Store, decided: &mut Manifest) -> Result<Self> {
        let (mut found, mut sources) = (Self::default(), BTreeSet::new());
        if decided.rereads.is_empty() {
            return Ok(found);
        }
        let mut backlog = Backlog::of(store, decided).await?;
        while let Some(page) = backlog.next(store).await? {
            let first = match found.objects.pop_if(|(_, epoch, _)| *epoch == page.epoch) {
                Some((first, ..)) => first,
                None => found.objects.last().map_or(0, |(first, _, count)| first + count),
            };
            found.objects.push((first, page.epoch, page.read));
            for (index, letter) in page.letters.into_iter().filter(|(_, letter)| decided.is_reread(letter)) {
                if let Ok(number) = u32::try_from(first + index) {
                    found.add(&letter, number);
                }
                sources.insert(letter.source);
            }
        }
        found.by_place.values_mut().flat_map(BTreeMap::values_mut).for_each(|letters| letters.sort_unstable());
        found.by_content.sort_unstable();
        found.moves.get_mut().is_found = vec![false; found.objects.last().map_or(0, |(first, _, count)| first + count)];
        decided.rereads.retain(|source, _| sources.contains(source));
        Ok(found)
    }

    fn add(&mut self, letter: &DeadLetter, number: u32) {
        match record(letter) {
            Some((split, place, digest)) => {
                let splits = self.by_place.entry(letter.source.clone()).or_default();
                splits.entry(split.to_owned()).or_default().push((place, digest, number));
            }
            None => self.by_content.push((content(letter), number)),
        }
    }

    /// The number of a letter that waits for the same record as this one.
    fn number(&self, letter: &DeadLetter) -> Option<u32> {
        let Some((split, place, digest)) = record(letter) else {
            let found = self.by_content.binary_search_by_key(&content(letter), |(hash, _)| *hash);
            return Some(self.by_content[found.ok()?].1);
        };
        let letters = self.by_place.get(&letter.source)?.get(split)?;
        Some(letters[letters.binary_search_by_key(&(place, digest), |(place, digest, _)| (*place, *digest)).ok()?].2)
    }

    /// The letters whose records are in a chunk of `source`.
    pub fn in_chunk(&self, source: &str, chunk: &ChunkData) -> Vec<u32> {
        let letters = self.by_place.get(source).and_then(|splits| splits.get(&*chunk.split));
        let (Some(letters), Content::Frames(frames), false) = (letters, &chunk.content, chunk.is_empty()) else {
            return Vec::new();
        };
        let of_record = |(record, frame): (usize, &[u8])| {
            let place = chunk.places.get(record);
            let at_place = letters[letters.partition_point(|(at, ..)| *at < place)..].iter();
            let same = at_place.take_while(|(at, ..)| *at == place).filter(|(_, own, _)| digest(frame) == *own);
            Vec::from_iter(same.map(|(.., number)| *number))
        };
        let mut numbers = Vec::from_iter(frames.iter().enumerate().flat_map(of_record));
        // Equal records may share a place, as they do on one line of JSON.
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    /// Removes the letters that were found [in chunks](Self::in_chunk), and those that a new letter repeats. `letters` are
    /// those of the manifest's epoch.
    pub fn remove(&self, mut numbers: Vec<u32>, letters: &[DeadLetter], causes: &[Cause], manifest: &mut Manifest) {
        if self.objects.is_empty() {
            return;
        }
        let new = letters.iter().zip(causes).filter(|(_, cause)| **cause == Cause::Failed);
        for hash in new.filter(|_| !self.by_content.is_empty()).map(|(letter, _)| content(letter)) {
            let later = self.by_content[self.by_content.partition_point(|(own, _)| *own < hash)..].iter();
            numbers.extend(later.take_while(|(own, _)| *own == hash).map(|(_, number)| *number));
        }
        self.follow_moves(&numbers, letters, causes, manifest);
        numbers.sort_unstable();
        let object = |number: &u32| self.objects.partition_point(|(first, ..)| *first <= *number as usize) - 1;
        for alike in numbers.chunk_by(|one, other| object(one) == object(other)) {
            let (first, epoch, of) = self.objects[object(&alike[0])];
            let removed = manifest.removed.entry(epoch).or_insert(Removed { ranges: Vec::new(), of });
            removed.add(alike.iter().map(|number| *number as usize - first));
        }
    }

    fn follow_moves(&self, found: &[u32], letters: &[DeadLetter], causes: &[Cause], manifest: &mut Manifest) {
        let (Moves { is_found, places }, mut due) = (&mut *self.moves.lock(), found.to_vec());
        found.iter().for_each(|number| is_found[*number as usize] = true);
        for (index, letter) in letters.iter().enumerate().filter(|(index, _)| causes[*index] != Cause::Failed) {
            let Some(number) = self.number(letter).filter(|_| manifest.is_reread(letter)) else { continue };
            places.entry(number).or_default().push((manifest.epoch, index, letters.len()));
            due.extend(is_found[number as usize].then_some(number));
        }
        let mut due = Vec::from_iter(due.iter().filter_map(|number| places.remove(number)).flatten());
        due.sort_unstable();
        for alike in due.chunk_by(|one, other| one.0 == other.0) {
            let (epoch, _, of) = alike[0];
            let removed = manifest.removed.entry(epoch).or_insert(Removed { ranges: Vec::new(), of });
            removed.add(alike.iter().map(|(_, index, _)| *index));
        }
    }
}

/// The split, the place and the digest of a letter's record, if it has them.
fn record(letter: &DeadLetter) -> Option<(&str, u64, u32)> {
    let (split, place) = letter.position.rsplit_once(':')?;
    Some((split, place.parse().ok()?, letter.digest()?))
}

fn content(letter: &DeadLetter) -> u64 {
    let (Payload::Text(payload) | Payload::Base64(payload), mut hash) = (&letter.payload, Xxh3::new());
    for part in [&letter.operator, &letter.source, &letter.position, payload] {
        hash.update(part.as_bytes());
        hash.update(&[0xff]);
    }
    hash.digest()
}
