//! The pages of one key's multisets, apart from their roots.

use std::collections::BTreeMap;

use tailrace_core::{Error, KeyedState, Result, StateEntries, StateLookup, StateTable};

/// Each page is an entry of its key, with its number as its time.
pub(crate) const PAGES: StateTable = StateTable::ByKey(2);

/// Reads and writes the pages of one key.
pub struct Pages<'a> {
    state: &'a dyn KeyedState,
    key: &'a [u8],
    /// `None` for a page that is deleted.
    changed: BTreeMap<i64, Option<Vec<u8>>>,
    is_used: bool,
}

impl<'a> Pages<'a> {
    #[inline]
    pub(crate) fn new(state: &'a dyn KeyedState, key: &'a [u8]) -> Self {
        Self { state, key, changed: BTreeMap::new(), is_used: false }
    }

    /// The pages with these numbers.
    pub(crate) async fn read(&mut self, numbers: &[i64]) -> Result<Vec<Vec<u8>>> {
        self.is_used = true;
        let mut stored = Vec::from_iter(numbers.iter().copied().filter(|number| !self.changed.contains_key(number)));
        stored.sort_unstable();
        let lookups = Vec::from_iter(stored.iter().map(|number| StateLookup { key: self.key, time: Some(*number) }));
        let found = if stored.is_empty() { Default::default() } else { self.state.find(PAGES, &lookups).await? };
        let page = |number: &i64| match stored.binary_search(number) {
            Ok(index) => found.get(index).map(|entry| entry.bytes().to_vec()),
            Err(_) => self.changed[number].clone(),
        };
        numbers.iter().map(page).collect::<Option<_>>().ok_or_else(|| Error::fatal("its state lacks a page of rows"))
    }

    /// Replaces a page, or adds one, and gives its number.
    pub(crate) fn write(&mut self, number: Option<i64>, page: Vec<u8>) -> i64 {
        let number = number.unwrap_or_else(|| self.state.new_ids(1).cast_signed());
        self.changed.insert(number, Some(page));
        number
    }

    pub(crate) fn delete(&mut self, number: i64) {
        self.changed.insert(number, None);
    }

    /// Adds its changes to `entries`, and says whether the key may have any page.
    #[inline]
    pub(crate) fn finish(self, entries: &mut StateEntries) -> bool {
        for (number, page) in &self.changed {
            match page {
                Some(page) => entries.put(self.key, *number, 0, page),
                None => entries.delete(self.key, *number, 0),
            }
        }
        self.is_used || !self.changed.is_empty()
    }
}

/// Adds the deletion of each page of a key to `entries`.
pub(crate) async fn delete_all(state: &dyn KeyedState, key: &[u8], entries: &mut StateEntries) -> Result<()> {
    state.get(PAGES, key, i64::MIN..=i64::MAX).await?.iter().for_each(|page| entries.delete(key, page.time, 0));
    Ok(())
}
