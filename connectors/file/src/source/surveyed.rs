//! What a survey finds: how the files compare with the ledger, and what there is to read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::listed::Listed;
use super::logs::Logs;
use super::position::Position;

/// A file to read, from its position if the ledger has one.
pub(super) struct Work {
    pub key: Arc<str>,
    pub file: Listed,
    /// More may be appended, so its last record needs its line end.
    pub grows: bool,
    /// Nothing more is expected for an open record of several lines.
    pub is_quiet: bool,
}

/// What became of the files that have changed, and of the positions that have lost theirs.
#[derive(Default)]
pub(super) struct Findings {
    pub listed: Vec<Listed>,
    /// The files that still fit the position under their name.
    pub same: HashSet<Arc<str>>,
    /// Those that fit another, with its key.
    pub heirs: HashMap<Arc<str>, Arc<str>>,
    /// Those that are left for a later survey.
    pub postponed: HashSet<Arc<str>>,
    /// The keys of the positions that no longer fit, less those of files that are merely not selected today.
    pub strays: Vec<Arc<str>>,
    /// The files that are not selected, and were a selected log while the source was not looking.
    pub missed: HashSet<Arc<str>>,
    /// The new files that only repeat their logs, each with its position.
    pub copies: Vec<(Arc<str>, Position)>,
    pub logs: Logs,
}
