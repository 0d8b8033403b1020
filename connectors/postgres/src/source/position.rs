//! A source's one position in state, with what it is a position in.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tailrace_core::{Chunk, Context, Error, Result};

pub(super) const KEY: &str = "table";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    subject: String,
    at: T,
}

/// `chunk`, after which a run would go on from `at`.
pub(super) fn save(chunk: Chunk, subject: &str, at: &impl Serialize) -> Result<Chunk> {
    let stored = Stored { version: VERSION, subject: subject.to_owned(), at };
    Ok(chunk.position(KEY, serde_json::to_value(stored).map_err(Error::fatal)?))
}

/// Where a source stands in this run.
pub(super) struct Position<T> {
    pub subject: String,
    pub at: T,
}

/// The position to go on from: this run's, or else the state's. It must be one in `subject`.
pub(super) fn resume<T: DeserializeOwned + Clone>(
    cx: &Context,
    reached: Option<&Position<T>>,
    subject: &str,
) -> Result<Option<T>> {
    let other = |was: &str| start_anew(cx, &format!("its position is in {was}, and it would now read {subject}"));
    if let Some(reached) = reached {
        return if reached.subject == subject { Ok(Some(reached.at.clone())) } else { Err(other(&reached.subject)) };
    }
    let Some(stored) = cx.positions.get(KEY) else { return Ok(None) };
    let newer = || start_anew(cx, "its position was stored by a newer release");
    let stored = Stored::<serde_json::Value>::deserialize(stored).ok().filter(|stored| stored.version == VERSION);
    match stored.ok_or_else(newer)? {
        stored if stored.subject == subject => T::deserialize(stored.at).map(Some).map_err(|_| newer()),
        stored => Err(other(&stored.subject)),
    }
}

/// The error of a source that cannot go on where it was.
pub(super) fn start_anew(cx: &Context, why: &str) -> Error {
    Error::fatal(format_args!("{why}. `--reset {}` reads from the beginning again", cx.operator))
}
