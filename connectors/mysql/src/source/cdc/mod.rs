//! `mode: cdc`: a copy of each table, and then its changes from the binlog.
//!
//! One rule keeps the tables right. A table's changes are given only from the position at which its copy began, and only
//! while its [shape](crate::shape) there is known. Whenever the log cannot tell what happened to a table, that table is
//! copied again, and nothing is shown until the log has passed the end of the copy.

mod boundaries;
mod cascades;
mod changes;
mod copying;
mod follower;
mod migration;
mod recent;
mod state;
mod survey;

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use async_trait::async_trait;
use tailrace_core::{Error, Mode, PlanError, Read, Result, SourcePlan, database, schema};

use super::output::{COMMITTED_AT, LSN, OP, Output, SEQUENCE};
use super::plan::Plan;
use super::task::{Reading, Task};
use crate::binlog::{Binlog, Position};
use follower::Follower;

const AS_A_LOG: &str = "add `metadata: {op: op}` for an append-only log of the changes";

#[derive(Clone)]
struct Cdc {
    plan: Arc<Plan>,
    takes_snapshot: bool,
    ends: bool,
    /// Where the binlog ended when the source was opened.
    opened_at: Position,
}

pub(super) fn plan(plan: &Arc<Plan>, takes_snapshot: bool, ends: bool) -> SourcePlan {
    let cdc = Cdc { plan: plan.clone(), takes_snapshot, ends, opened_at: Position::default() };
    let planning = cdc.clone();
    let source = SourcePlan::new(move || Task::new(cdc.clone())).ends(ends).begins_with_snapshot(takes_snapshot);
    let source = source.changes(move |columns, metadata| planning.mode(columns, metadata)).clears(true);
    source
        .metadata(LSN, DataType::Int64)
        .metadata(SEQUENCE, DataType::Int64)
        .metadata(COMMITTED_AT, schema::timestamp())
}

impl Cdc {
    /// For a table with these columns, of which the pipeline asks for these fields of metadata.
    fn mode(&self, columns: &Schema, metadata: &[&str]) -> Result<Mode, PlanError> {
        let refuse = |option: &str, why: &str| Err(PlanError::new(why).hint(AS_A_LOG).at_key(option));
        if metadata.contains(&OP) {
            return Ok(Mode::Append);
        }
        match self.plan.key.clone().or_else(|| database::key(columns)) {
            None => Err(PlanError::new("`cdc` needs the table's `key`, which does not come with these columns")
                .hint(format_args!("add it, as in `key: id`, or `key: []` if the table has none; or {AS_A_LOG}"))
                .at("mode")),
            Some(key) if key.is_empty() && !metadata.is_empty() => {
                refuse("metadata", "with no key, a delete must equal its row, and their metadata would differ")
            }
            Some(key) if key.is_empty() && !self.takes_snapshot => {
                refuse("snapshot", "with no key and no snapshot, a delete may take away a row that never came")
            }
            Some(key) => database::mode(columns, &key).map_err(|error| error.at("key")),
        }
    }
}

#[async_trait]
impl Reading for Cdc {
    async fn open(&mut self) -> Result<()> {
        let mut connection = self.plan.server.connect().await?;
        Binlog::check(&self.plan.server, &mut connection).await?;
        self.opened_at = Position::settled(&mut connection).await?;
        Ok(())
    }

    async fn check(mut self, output: Output) -> Result<()> {
        self.open().await?;
        Follower::new(self, output).await.map(drop)
    }

    async fn run(self, output: Output) -> Result<Read, Error> {
        Follower::new(self, output).await?.run().await
    }
}
