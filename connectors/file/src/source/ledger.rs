//! Every file's position as this run has it, and the changes that the engine is yet to hear of.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use tailrace_core::{Chunk, Error, Positions, Result};

use super::position::Position;
use super::witness::Witness;

/// No file has this name. That the key is there also tells that the source has started before.
const VERSION_KEY: &str = "/version/";
const VERSION: u64 = 1;
/// Begins the key of a file that has lost its name. No name begins so.
const GONE: &str = "//gone/";

pub(super) struct Known {
    pub position: Position,
    /// The edition in the position has nothing more, unless it is an unfinished record.
    pub is_read: bool,
    pub witness: Option<Witness>,
    /// When its open record of several lines ends, unless the file grows first.
    pub quiet_at: Option<Instant>,
}

impl Known {
    /// A position that this run has not read up to.
    pub fn at(position: Position) -> Self {
        Self { is_read: position.done, position, witness: None, quiet_at: None }
    }

    pub fn is_quiet(&self) -> bool {
        self.quiet_at.is_some_and(|at| at <= Instant::now())
    }
}

/// A position's key is its file's name, or one that [`gone_key`] made.
#[derive(Default)]
pub(super) struct Ledger {
    pub files: BTreeMap<Arc<str>, Known>,
    /// They ride on the next chunk, all in one epoch.
    news: Vec<(String, Option<Value>)>,
    pub is_first_run: bool,
}

impl Ledger {
    pub fn load(positions: &Positions) -> Result<Self> {
        let advice = "use the tailrace that saved it, or start again with `--fresh`";
        let mut ledger = Self { is_first_run: !positions.contains_key(VERSION_KEY), ..Self::default() };
        if ledger.is_first_run {
            ledger.news.push((VERSION_KEY.to_owned(), Some(VERSION.into())));
        } else if positions[VERSION_KEY] != VERSION {
            return Err(Error::fatal(format_args!("its position is of a newer version: {advice}")));
        }
        let keys = positions.keys().filter(|key| *key != VERSION_KEY);
        for (key, position) in keys.filter_map(|key| Some((key, positions.parse::<Position>(key)?))) {
            let position = position.map_err(|error| {
                Error::fatal(format_args!("the position in `{key}` is unknown ({error}): {advice}"))
            })?;
            ledger.files.insert(key.into(), Known::at(position));
        }
        Ok(ledger)
    }

    pub fn set(&mut self, key: &Arc<str>, known: Known) -> Result<()> {
        self.news.push((key.to_string(), Some(serde_json::to_value(&known.position).map_err(Error::fatal)?)));
        self.files.insert(key.clone(), known);
        Ok(())
    }

    pub fn forget(&mut self, key: &str) -> Option<Known> {
        self.news.push((key.to_owned(), None));
        self.files.remove(key)
    }

    /// The keys of the files that have lost their names.
    pub fn gone(&self) -> Vec<Arc<str>> {
        let from = self.files.range(Arc::from(GONE)..);
        from.map(|(key, _)| key.clone()).take_while(|key| is_gone(key)).collect()
    }

    pub fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    pub fn tell(&mut self, chunk: Chunk) -> Chunk {
        self.news.drain(..).fold(chunk, |chunk, (key, value)| match value {
            Some(value) => chunk.position(key, value),
            None => chunk.forget(key),
        })
    }
}

/// The key under which a position waits for its file to turn up again.
pub(super) fn gone_key(name: &str, position: &Position) -> Arc<str> {
    format!("{GONE}{:016x}/{name}", position.stamp.file ^ position.stamp.edition).into()
}

pub(super) fn is_gone(key: &str) -> bool {
    key.starts_with(GONE)
}

/// The name that a key's file has, or had last.
pub(super) fn name_of(key: &str) -> &str {
    key.strip_prefix(GONE).and_then(|rest| rest.split_once('/')).map_or(key, |(_, name)| name)
}
