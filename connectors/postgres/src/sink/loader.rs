//! Rows into the open transaction, less those that a table refuses.
//!
//! A statement that fails is undone and tried with half of its rows, down to the row at fault, so a table ends as if
//! each row had been written by itself. Undoing takes a savepoint, and over 64 of those in one transaction slow down
//! the whole server. So one savepoint serves many statements, which are kept, and sent again if a later one fails.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tailrace_core::{Batch, Error, Result, Takes};

use super::constraints::Constraints;
use super::layout::TargetLayout;
use super::parcel::Parcel;
use super::refusal::{self, Cause, Refusal};
use super::sending;
use super::staging::{Stage, Verdicts};
use crate::fault::Explain;
use crate::server::Connection;

/// A deferred constraint would fail the commit, when it is too late to tell which row broke it.
const BEGIN: &str = "begin isolation level read committed; set constraints all immediate; savepoint passed";
const SAVEPOINT_BYTES: usize = 32 << 20;
/// Fewer rows gain too little from `COPY` to risk a conflict.
const FEWEST_COPIED_ROWS: usize = 200;
/// So many rows are upserted after a table's first conflict, and four times as many after each further one.
const FIRST_BACKOFF_ROWS: usize = 50_000;

pub(super) struct Loader {
    pub connection: Connection,
    constraints: Constraints,
    /// `None` if no table needs one, or the role may not have one.
    stage: Option<Stage>,
    pub is_open: bool,
    /// The tables that this transaction has found unaltered.
    held: HashSet<usize>,
    /// What was done since the savepoint.
    steps: Vec<Step>,
    steps_bytes: usize,
    backoffs: HashMap<usize, Backoff>,
}

enum Step {
    Hold(Arc<TargetLayout>),
    Send(Arc<Parcel>, Vec<usize>, Way),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Append,
    Apply,
    Stage,
}

/// When a table's keys are next presumed to be new.
#[derive(Default)]
struct Backoff {
    rows_left: usize,
    rows: usize,
}

impl Loader {
    pub fn new(connection: Connection, constraints: Constraints, stage: Option<Stage>) -> Self {
        let (held, steps, backoffs) = Default::default();
        Self { connection, constraints, stage, is_open: false, held, steps, steps_bytes: 0, backoffs }
    }

    pub async fn begin(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_open, true) {
            self.connection.batch_execute(BEGIN).await.trying("begin a transaction")?;
        }
        Ok(())
    }

    pub fn note_commit(&mut self) {
        (self.is_open, self.held, self.steps, self.steps_bytes) = Default::default();
        self.stage.iter_mut().for_each(Stage::note_commit);
    }

    pub async fn load(&mut self, parcel: Arc<Parcel>, batch: &Batch) -> Result<()> {
        let (layout, plan) = (&parcel.layout, &parcel.layout.plan);
        self.begin().await?;
        if let Some(stage) = &mut self.stage
            && stage.reopen(&self.connection).await?
        {
            self.renew_savepoint().await?;
        }
        if self.held.insert(plan.index) {
            self.hold(layout).await?;
            self.steps.push(Step::Hold(layout.clone()));
        }
        let is_linked = self.constraints.is_linked(plan);
        let (mut staged, direct): (Vec<_>, Vec<_>) = parcel.rows.iter().partition(|row| {
            is_linked && Stage::takes(&parcel, **row) || plan.takes == Takes::ChangesByRow && parcel.is_delete(**row)
        });
        if layout.key.is_empty() && plan.takes != Takes::ChangesByKey {
            staged.extend(self.send(&parcel, &direct, Way::Append, batch).await?);
        } else if !self.append_new_keys(&parcel, &direct).await? {
            staged.extend(self.send(&parcel, &direct, Way::Apply, batch).await?);
        }
        self.send(&parcel, &staged, Way::Stage, batch).await.map(drop)
    }

    /// Applies the staged rows. Those that are refused are rejected, or added to `verdicts` if their batches are gone.
    pub async fn flush(&mut self, verdicts: &mut Verdicts) -> Result<()> {
        let Some(stage) = self.stage.as_mut().filter(|stage| stage.has_rows()) else { return Ok(()) };
        stage.apply(&self.connection, &self.constraints, verdicts).await?;
        self.renew_savepoint().await
    }

    /// Values are sent in binary, which a column of another type could take for other values.
    async fn hold(&self, layout: &TargetLayout) -> Result<()> {
        let client = &self.connection;
        futures::try_join!(layout.table.hold(client), self.constraints.check(client, layout)).map(drop)
    }

    /// Tries rows as if none of their keys were there, as in a first copy. Says whether that was so.
    async fn append_new_keys(&mut self, parcel: &Arc<Parcel>, rows: &[usize]) -> Result<bool> {
        let layout = &parcel.layout;
        let is_whole =
            |row: &usize| !parcel.is_delete(*row) && !parcel.has_null_key(*row) && parcel.unchanged(*row).is_empty();
        if rows.len() < FEWEST_COPIED_ROWS || layout.key.is_empty() || !rows.iter().all(is_whole) {
            return Ok(false);
        }
        let backoff = self.backoffs.entry(layout.plan.index).or_default();
        if backoff.rows_left > 0 {
            backoff.rows_left = backoff.rows_left.saturating_sub(rows.len());
            return Ok(false);
        }
        let has_passed = self.attempt(parcel, rows, Way::Append).await?.is_none();
        if !has_passed {
            let backoff = self.backoffs.entry(layout.plan.index).or_default();
            backoff.rows = backoff.rows.saturating_mul(4).max(FIRST_BACKOFF_ROWS);
            backoff.rows_left = backoff.rows;
        }
        Ok(has_passed)
    }

    /// Gives the rows that are to be staged instead, since a unique value that one wants may yet be freed.
    async fn send(&mut self, parcel: &Arc<Parcel>, rows: &[usize], way: Way, batch: &Batch) -> Result<Vec<usize>> {
        let may_wait =
            way != Way::Stage && self.stage.is_some() && self.constraints.has_unique_values(&parcel.layout.plan);
        let (mut rest, mut width) = (rows, rows.len());
        while !rest.is_empty() {
            let (rows, after) = rest.split_at(width.min(rest.len()));
            let Some(Refusal { error, cause }) = self.attempt(parcel, rows, way).await? else {
                self.stage.iter_mut().filter(|_| way == Way::Stage).for_each(|stage| stage.keep(parcel, rows, batch));
                (rest, width) = (after, rows.len() * 2);
                continue;
            };
            if may_wait && cause == Cause::Conflict && rest.iter().all(|row| Stage::takes(parcel, *row)) {
                break;
            }
            if let [row] = rows {
                batch.reject(parcel.origins[*row], error);
                rest = after;
            }
            width = rows.len().div_ceil(2);
        }
        Ok(rest.to_vec())
    }

    /// Sends all of `rows` or none.
    async fn attempt(&mut self, parcel: &Arc<Parcel>, rows: &[usize], way: Way) -> Result<Option<Refusal>> {
        let (step, doing) = (Step::Send(parcel.clone(), rows.to_vec(), way), &doing(&parcel.layout));
        let refusal = refusal::of_rows(self.run(&step).await, doing)?;
        if refusal.is_some() {
            self.connection.batch_execute("rollback to passed").await.trying(doing)?;
            self.repeat_steps(doing).await?;
            return Ok(refusal);
        }
        self.steps.push(step);
        self.steps_bytes += parcel.size_bytes();
        if self.steps_bytes > SAVEPOINT_BYTES {
            self.renew_savepoint().await?;
        }
        Ok(None)
    }

    async fn repeat_steps(&mut self, doing: &str) -> Result<()> {
        if self.steps.is_empty() {
            return Ok(());
        }
        for step in std::mem::take(&mut self.steps) {
            if let Some(Refusal { error, .. }) = refusal::of_rows(self.run(&step).await, doing)? {
                return Err(Error::unavailable(format_args!("a row that had passed was refused: {error}")));
            }
        }
        self.renew_savepoint().await
    }

    async fn run(&mut self, step: &Step) -> Result<(), Refusal> {
        let client = &self.connection;
        match step {
            Step::Hold(layout) => Ok(self.hold(layout).await?),
            Step::Send(parcel, rows, Way::Append) => sending::append(client, parcel, rows).await,
            Step::Send(parcel, rows, Way::Apply) => sending::apply(client, parcel, rows).await,
            Step::Send(parcel, rows, Way::Stage) => match &mut self.stage {
                Some(stage) => stage.add(client, parcel, rows).await,
                None => Err(Error::fatal("it has no temporary table").into()),
            },
        }
    }

    async fn renew_savepoint(&mut self) -> Result<()> {
        (self.steps, self.steps_bytes) = Default::default();
        self.connection.batch_execute("release passed; savepoint passed").await.trying("set a savepoint")
    }
}

fn doing(layout: &TargetLayout) -> String {
    format!("write to the table `{}`", layout.table.name)
}
