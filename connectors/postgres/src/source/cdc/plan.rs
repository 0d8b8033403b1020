//! The options of `mode: cdc`, settled, and what they make of a table's changes.

use arrow::datatypes::Schema;
use tailrace_core::framing::Reader;
use tailrace_core::{Mode, PlanError, database};

use super::wanted::Wanted;
use crate::server::Server;
use crate::source::metadata::{OP, UNCHANGED};

const AS_A_LOG: &str = "add `metadata: {op: op}` for an append-only log of the changes";

pub(in crate::source) struct Cdc {
    pub server: Server,
    pub wanted: Wanted,
    pub key: Option<Vec<String>>,
    pub takes_snapshot: bool,
    pub ends: bool,
    pub slot: Option<String>,
    pub publication: Option<String>,
    pub parallel_copies: usize,
    /// How much of the log one query reads of a backlog. With 0 the log is always streamed.
    pub catch_up_bytes: u64,
    pub max_record_bytes: usize,
    /// Only gathers records and keeps their size limit.
    pub gatherer: Reader,
}

impl Cdc {
    /// For a pipeline that reads these columns of a table and these fields of metadata.
    pub(super) fn plan_mode(&self, columns: &Schema, metadata: &[&str]) -> Result<Mode, PlanError> {
        let refuse = |option: &str, why: &str, hint: &str| Err(PlanError::new(why).hint(hint).at_key(option));
        if metadata.contains(&OP) {
            return match self.key {
                Some(_) => {
                    refuse("key", "with the metadata `op` it gives a log, which has no `key`", "remove one of them")
                }
                None => Ok(Mode::Append),
            };
        }
        match self.updating_mode(columns)? {
            _ if metadata.contains(&UNCHANGED) => {
                refuse("metadata", "an updating stream has whole rows, so it has no `unchanged`", AS_A_LOG)
            }
            Mode::Retract { .. } if !metadata.is_empty() => refuse(
                "metadata",
                "with no key, a delete must equal its row, and their metadata would differ",
                AS_A_LOG,
            ),
            Mode::Retract { .. } if !self.takes_snapshot => refuse(
                "snapshot",
                "with no key and no snapshot, a delete may take away a row that never came",
                AS_A_LOG,
            ),
            mode => Ok(mode),
        }
    }

    pub(super) fn updating_mode(&self, columns: &Schema) -> Result<Mode, PlanError> {
        let Some(key) = self.key.clone().or_else(|| database::key(columns)) else {
            return Err(PlanError::new("`cdc` needs the table's `key`, which does not come with these columns")
                .hint(format_args!("add it, as in `key: id`, or `key: []` if the table has none; or {AS_A_LOG}"))
                .at("mode"));
        };
        database::mode(columns, &key).map_err(|error| error.at("key"))
    }
}
