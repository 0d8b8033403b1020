//! Applies all staged rows that can be applied, and finds out why the others cannot.
//!
//! Halving alone would blame rows that only need each other. So rows are set aside until the rest passes as a whole:
//! first those that a query [suspects](super::suspects), and then those that fail by themselves. Each is tried once
//! more at the end, and only the server's refusal of it makes a dead letter.

use tailrace_core::{Error, ErrorKind, Result, Takes};
use tokio_postgres::Client;

use super::merging::{DOING, Merge};
use super::rows::Selection;
use super::{DONE, PENDING, PLACE_BITS, SET_ASIDE, STAGE, Stage};
use crate::fault::Explain;
use crate::sink::constraints::Constraints;
use crate::sink::refusal::Cause;

/// With more rows than this, a plan that was made without statistics can be slow.
const ANALYZED_ROWS: i64 = 20;
/// Each round of suspects reads all staged rows, and finds those that needed the suspects of the round before. A chain
/// that outlasts both of these limits is left to halving, which is linear.
const SUSPECT_ROUNDS: i64 = 50;
const SUSPECT_ROWS_READ: i64 = 500_000;

/// Gives the hash of each row that was refused, and the reason.
pub(super) async fn settle(client: &Client, stage: &Stage, constraints: &Constraints) -> Result<Vec<(i64, Error)>> {
    let all = Selection { numbers: 0..=i64::MAX, slots: stage.slots.clone() };
    let settling = Settling(Merge { client, stage, constraints, selection: &all });
    if stage.count > ANALYZED_ROWS {
        settling.execute(&format!("analyze {STAGE} (n, state)")).await?;
    }
    settling.drop_overwritten().await?;
    let Some(refusal) = settling.0.attempt(false).await? else { return Ok(Vec::new()) };
    settling.apply_most(refusal.cause).await?;
    settling.execute(&format!("update {STAGE} set state = {PENDING} where state = {SET_ASIDE}")).await?;
    loop {
        let pass = settling.pass(Depth::Final).await?;
        if !pass.has_progressed {
            return Ok(pass.refused);
        }
    }
}

/// A merge of all pending rows.
struct Settling<'a>(Merge<'a>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// Foreign keys are checked last, so rows that fail only for one have no fault of their own, and are not halved.
    OwnFaults,
    EachRow,
    /// As `EachRow`, but no row is set aside.
    Final,
}

#[derive(Default)]
struct Pass {
    has_progressed: bool,
    /// Some rows failed together, and were not halved.
    has_skipped: bool,
    refused: Vec<(i64, Error)>,
}

impl Settling<'_> {
    async fn execute(&self, statement: &str) -> Result<u64> {
        self.0.client.execute_typed(statement, &[]).await.trying(DOING)
    }

    async fn mark(&self, selection: &Selection, state: i16) -> Result<()> {
        self.execute(&format!("update {STAGE} set state = {state} where {}", selection.condition())).await.map(drop)
    }

    /// In a log, the last row of a key wins.
    async fn drop_overwritten(&self) -> Result<()> {
        for rows in self.0.selection.tables(self.0.stage) {
            let (layout, mask) = (rows.layout, (1i64 << PLACE_BITS) - 1);
            if layout.plan.takes == Takes::Appends && !layout.key.is_empty() {
                let statement = format!(
                    r#"delete from {STAGE} where n in (select n from (select "$n" as n, row_number() over
                        (partition by {} order by "$n" & {mask} desc) as age from {} as changed) as aged
                        where age > 1)"#,
                    layout.names(&layout.key),
                    rows.all()
                );
                self.execute(&statement).await?;
            }
        }
        Ok(())
    }

    /// Goes on until the pending rows pass together, or nothing more can be set aside or applied.
    async fn apply_most(&self, mut cause: Cause) -> Result<()> {
        let mut rounds_left = SUSPECT_ROUNDS.max(SUSPECT_ROWS_READ / self.0.stage.count);
        loop {
            let mut has_suspects = false;
            while rounds_left > 0 && self.set_suspects_aside().await? {
                (has_suspects, rounds_left) = (true, rounds_left - 1);
            }
            if !has_suspects {
                if cause == Cause::Conflict && self.0.attempt(true).await?.is_none() {
                    break;
                }
                let mut pass = self.pass(Depth::OwnFaults).await?;
                if !pass.has_progressed && pass.has_skipped {
                    pass = self.pass(Depth::EachRow).await?;
                }
                if !pass.has_progressed {
                    return Ok(());
                }
            }
            let Some(refusal) = self.0.attempt(false).await? else { break };
            cause = refusal.cause;
        }
        self.mark(self.0.selection, DONE).await
    }

    /// Says whether it found any. A query may fail, as for a table that the role cannot read, and then finds none.
    async fn set_suspects_aside(&self) -> Result<bool> {
        let mut count = 0;
        for query in self.0.suspects() {
            self.execute("savepoint suspecting").await?;
            let statement =
                format!("update {STAGE} set state = {SET_ASIDE} where n in (select n from {query} as suspects)");
            match self.0.client.execute_typed(&statement, &[]).await.of_records() {
                Ok(found) => count += found,
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                Err(error) => {
                    tracing::debug!("cannot look for the rows that break a constraint: {error}");
                    self.execute("rollback to suspecting").await?;
                }
            }
            self.execute("release suspecting").await?;
        }
        Ok(count > 0)
    }

    /// Goes through the pending rows by halving, and applies those that pass.
    async fn pass(&self, depth: Depth) -> Result<Pass> {
        let (mut pass, mut first, mut width) = (Pass::default(), 0, self.0.stage.count);
        while let Some((selection, count, hash)) = self.next(first, width).await? {
            let refusal = Merge { selection: &selection, ..self.0 }.attempt(false).await?;
            match refusal {
                None => {
                    self.mark(&selection, DONE).await?;
                    (pass.has_progressed, width) = (true, 2 * count);
                }
                Some(refusal) if refusal.cause == Cause::ForeignKey && depth == Depth::OwnFaults => {
                    (pass.has_skipped, width) = (pass.has_skipped || count > 1, 2 * count);
                }
                Some(_) if count > 1 => {
                    width = (count + 1) / 2;
                    continue;
                }
                Some(refusal) if depth == Depth::Final => pass.refused.push((hash, refusal.error)),
                Some(refusal) if refusal.cause == Cause::Other => {
                    self.mark(&selection, SET_ASIDE).await?;
                    pass.has_progressed = true;
                }
                Some(_) => {}
            }
            first = selection.numbers.end() + 1;
        }
        Ok(pass)
    }

    /// Up to `width` pending rows from the number `first` on, how many they are, and the hash of one of them.
    async fn next(&self, first: i64, width: i64) -> Result<Option<(Selection, i64, i64)>> {
        let query = format!(
            "select max(n), count(*), max(hash), array_agg(distinct n >> {PLACE_BITS}) \
             from (select n, hash from {STAGE} where n >= {first} and state = {PENDING} order by n limit {width}) \
             as next having count(*) > 0"
        );
        Ok(self.0.client.query_typed_opt(&query, &[]).await.trying(DOING)?.map(|row| {
            let slots = row.get::<_, Vec<i64>>(3).into_iter().collect();
            (Selection { numbers: first..=row.get(0), slots }, row.get(1), row.get(2))
        }))
    }
}
