//! When an operator forgets a key. A key's state is stored with a time, and expires when the horizon passes that.

use std::time::Duration;

use arrow::datatypes::FieldRef;
use tailrace_core::{Result, Time, row};

/// When an operator forgets a key. Forgetting emits nothing, so the key's last result stays.
#[derive(Clone, Default)]
pub enum Expiry {
    /// It keeps each key until its rows are gone.
    #[default]
    Never,
    /// When the key has not changed for so long.
    Idle(Duration),
    /// When the key's window can no longer be corrected.
    Window(WindowEnd),
}

/// A column of a key that is an edge of a window.
#[derive(Clone)]
pub struct WindowEnd {
    /// The key's columns before it.
    pub before: Vec<FieldRef>,
    /// The key expires when the watermark is further than this past its value.
    pub lag_micros: i64,
}

impl Expiry {
    /// The time that a key is stored with, when it changes now.
    #[inline]
    pub(crate) fn stamp(&self, key: &[u8], time: &Time) -> Result<i64> {
        Ok(match self {
            Self::Never => i64::MAX,
            Self::Idle(_) => time.now,
            Self::Window(end) => match key[row::first_columns(&end.before, key)?.len()..] {
                [1, ref value @ ..] => value.first_chunk().map_or(i64::MAX, |value| i64::from_le_bytes(*value)),
                _ => i64::MAX,
            },
        })
    }

    /// The keys that are stored with a time before this have expired.
    pub(crate) fn horizon(&self, time: &Time) -> Option<i64> {
        match self {
            Self::Never => None,
            Self::Idle(ttl) => Some(time.now.saturating_sub(ttl.as_micros().try_into().unwrap_or(i64::MAX))),
            // A later run may bring more rows, so the end of the input forgets nothing.
            Self::Window(_) if time.watermark == i64::MAX => None,
            Self::Window(end) => Some(time.watermark.saturating_sub(end.lag_micros)),
        }
    }
}
