//! How many times a record may arrive, and why.

use std::fmt;

/// How many times a record may arrive. The weakest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Delivery {
    /// What is in flight at a kill may be lost.
    AtMostOnce,
    /// What is in flight at a kill may be repeated.
    AtLeastOnce,
    /// Nothing is lost or repeated.
    ExactlyOnce,
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AtMostOnce => "at most once",
            Self::AtLeastOnce => "at least once",
            Self::ExactlyOnce => "exactly once",
        })
    }
}

/// What a source or sink promises, with the cause that `check` prints.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Guarantee {
    /// The promise.
    pub delivery: Delivery,
    /// Why it holds, or why it is no stronger, as a clause: "standard input cannot be read again".
    pub cause: String,
}

impl Guarantee {
    /// A promise and its cause.
    pub fn new(delivery: Delivery, cause: impl Into<String>) -> Self {
        Self { delivery, cause: cause.into() }
    }
}
