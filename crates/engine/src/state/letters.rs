//! Dead letters in state: an object of JSON lines for each epoch that had any.
//!
//! It is written before the epoch's manifest, and counts once a manifest has reached its number, unless a later run
//! passed over that number, and until the manifest's [`Front`] has passed it. The manifest also lists the letters that
//! were [removed](Removed) from an object.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Write};

use tailrace_core::{Error, Result};

use super::manifest::Front;
use super::manifest::Removed;
use super::names::numbered;
use super::{Manifest, manifest, seal};
use crate::retry::retry;
use crate::store::damaged;
use crate::{DeadLetter, Store};

pub(super) const FOLDER: &str = "dead-letters";
/// From this version on, the lines are compressed with Zstandard.
const COMPRESSED: u32 = 2;
/// A page ends after this many letters, or bytes of them.
const PAGE_LETTERS: usize = 1024;
const PAGE_BYTES: usize = 4 << 20;

pub(super) async fn write(store: &dyn Store, epoch: u64, letters: &[DeadLetter]) -> Result<()> {
    let compress = || -> io::Result<Vec<u8>> {
        let mut lines = BufWriter::new(zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?);
        for letter in letters {
            serde_json::to_writer(&mut lines, letter)?;
            lines.write_all(b"\n")?;
        }
        lines.into_inner().map_err(io::IntoInnerError::into_error)?.finish()
    };
    let (name, sealed) = (format!("{FOLDER}/{epoch:020}"), seal::seal_as(COMPRESSED, compress()?.into()));
    retry!("state", store.put(&name, sealed.clone()).await)
}

/// The objects that are void, that a replay has taken whole, or whose letters were all removed.
pub(super) async fn needless(store: &dyn Store, decided: &Manifest) -> Result<Vec<String>> {
    let objects = numbered(store, FOLDER).await?.into_iter();
    Ok(objects
        .filter(|(epoch, _)| *epoch <= decided.epoch && !holds_any(decided, *epoch))
        .map(|(_, name)| name)
        .collect())
}

fn holds_any(decided: &Manifest, epoch: u64) -> bool {
    epoch >= decided.front.epoch && decided.counts(epoch) && !decided.removed.get(&epoch).is_some_and(Removed::is_all)
}

/// Reads the letters that count in one manifest, a page at a time.
pub struct Backlog {
    objects: std::vec::IntoIter<(u64, String)>,
    front: Front,
    removed: BTreeMap<u64, Removed>,
    open: Option<Object>,
}

struct Object {
    epoch: u64,
    name: String,
    lines: Box<dyn BufRead + Send>,
    read: usize,
}

/// Consecutive letters of one epoch. There may be none.
pub struct Page {
    pub epoch: u64,
    /// Each with its index in the epoch's object.
    pub letters: Vec<(usize, DeadLetter)>,
    /// How many letters the object has up to the end of this page, with those that no longer count.
    pub read: usize,
    /// The place after it.
    pub end: Front,
}

impl Backlog {
    pub async fn of(store: &dyn Store, decided: &Manifest) -> Result<Self> {
        let mut objects = numbered(store, FOLDER).await?;
        objects.retain(|(epoch, _)| holds_any(decided, *epoch));
        Ok(Self { objects: objects.into_iter(), front: decided.front, removed: decided.removed.clone(), open: None })
    }

    /// Leaves out the letters that were committed after an epoch.
    pub fn until(self, last: u64) -> Self {
        Self { objects: Vec::from_iter(self.objects.filter(|(epoch, _)| *epoch <= last)).into_iter(), ..self }
    }

    pub async fn next(&mut self, store: &dyn Store) -> Result<Option<Page>> {
        let mut object = match self.open.take() {
            Some(object) => object,
            None => match self.objects.next() {
                Some((epoch, name)) => Object::open(store, epoch, name).await?,
                None => return Ok(None),
            },
        };
        let page = self.read_page(&mut object);
        let page = page.map_err(|error| damaged(store, &object.name, format_args!("is unreadable ({error})")))?;
        self.open = (page.end.epoch == object.epoch).then_some(object);
        Ok(Some(page))
    }

    fn read_page(&self, Object { epoch, lines, read, .. }: &mut Object) -> io::Result<Page> {
        let first = if *epoch == self.front.epoch { self.front.taken } else { 0 };
        let (mut letters, mut line, mut size_bytes) = (Vec::new(), Vec::new(), 0);
        while letters.len() < PAGE_LETTERS && size_bytes < PAGE_BYTES && lines.read_until(b'\n', &mut line)? > 0 {
            if *read >= first && !self.removed.get(epoch).is_some_and(|removed| removed.contains(*read)) {
                letters.push((*read, serde_json::from_slice(&line)?));
                size_bytes += line.len();
            }
            *read += 1;
            line.clear();
        }
        let end = match lines.fill_buf()?.is_empty() {
            true => Front { epoch: *epoch + 1, taken: 0 },
            false => Front { epoch: *epoch, taken: *read },
        };
        Ok(Page { epoch: *epoch, letters, read: *read, end })
    }
}

impl Object {
    async fn open(store: &dyn Store, epoch: u64, name: String) -> Result<Self> {
        let lines: Box<dyn BufRead + Send> = match seal::read_up_to(COMPRESSED, store, &name).await? {
            Some((COMPRESSED, content)) => Box::new(BufReader::new(zstd::Decoder::with_buffer(Cursor::new(content))?)),
            Some((_, content)) => Box::new(Cursor::new(content)),
            None => Box::new(io::empty()),
        };
        Ok(Self { epoch, name, lines, read: 0 })
    }
}

/// Forgets what was removed from objects that are gone, and says whether any letter counts.
pub(super) async fn survey(store: &dyn Store, decided: &mut Manifest) -> Result<bool> {
    let objects = numbered(store, FOLDER).await?;
    decided.removed.retain(|epoch, _| objects.binary_search_by_key(epoch, |(epoch, _)| *epoch).is_ok());
    Ok(objects.iter().any(|(epoch, _)| holds_any(decided, *epoch)))
}

/// Calls `visit` with each committed dead letter that no replay has delivered, oldest first. A pipeline may be running
/// on the store.
pub async fn read_dead_letters(store: &dyn Store, visit: impl FnMut(DeadLetter) -> Result<()>) -> Result<()> {
    match visit_letters(store, visit).await? {
        true => Ok(()),
        false => Err(Error::fatal("a replay moved the dead letters while they were read, so some may be missing")),
    }
}

/// As [`read_dead_letters`], and says whether it has seen them all.
pub async fn visit_letters(store: &dyn Store, mut visit: impl FnMut(DeadLetter) -> Result<()>) -> Result<bool> {
    let Some(decided) = manifest::certain(store).await? else { return Ok(true) };
    let mut backlog = Backlog::of(store, &decided).await?;
    while let Some(page) = backlog.next(store).await? {
        page.letters.into_iter().try_for_each(|(_, letter)| visit(letter))?;
    }
    Ok(manifest::certain(store).await?.is_none_or(|now| now.front == decided.front))
}
