//! Rows that wait in a temporary table until their epoch ends, and are then applied together.
//!
//! Changes come in no order, but the state after all of them satisfies the source's constraints. The server checks
//! foreign keys, and runs their cascades, when a statement ends. So [one statement](merging) applies the changes of all
//! tables. It checks unique values row by row, so rows that trade them are [lifted](lifting) out first. If the
//! statement fails even so, the rows at fault are [searched for](settling).
//!
//! One temporary table serves all tables, with values as text. A table for each would take several locks each.

mod lifting;
mod merging;
mod rows;
mod settling;
mod suspects;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tailrace_core::{Batch, Error, Result, Takes};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::constraints::Constraints;
use super::layout::TargetLayout;
use super::parcel::Parcel;
use super::plan::Plan;
use super::refusal::Refusal;
use super::sending;
use crate::fault::Explain;
use crate::name::list;

const STAGE: &str = "pg_temp.tailrace_stage";
/// So many values have a column each. Further ones share an array, which no number of them makes too wide for a page.
const OWN_COLUMNS: usize = 32;
/// A row's number is its [`slot`], and then so many bits of its place among all staged rows.
const PLACE_BITS: u32 = 40;
/// The values of the column `state`. A row that is set aside has failed, and is tried again after all others.
const PENDING: i16 = 0;
const SET_ASIDE: i16 = 1;
const DONE: i16 = 2;
/// The most memory for batches that are kept in case one of their rows is refused.
const KEPT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Stage {
    tables: BTreeMap<usize, StagedTable>,
    /// Those that have rows.
    slots: BTreeSet<i64>,
    count: i64,
    kept: Vec<(Arc<Parcel>, Vec<usize>, Batch)>,
    kept_bytes: usize,
    /// Its rows were applied in this transaction, and are still there.
    is_spent: bool,
}

struct StagedTable {
    layout: Arc<TargetLayout>,
    /// For a table with no key, the columns in which a delete has a null.
    nulls: BTreeSet<usize>,
}

/// Why rows were refused, by their [hashes](Parcel::hash).
#[derive(Default)]
pub(super) struct Verdicts(HashMap<i64, Vec<Error>>);

/// A table's deletes have one range of numbers, and its upserts the next.
fn slot(table: usize, is_delete: bool) -> i64 {
    2 * table as i64 + i64::from(!is_delete)
}

impl Stage {
    /// Creates the temporary tables, if any of the sink's tables may need them.
    pub async fn create(client: &Client, plan: &Plan, constraints: &Constraints) -> Result<Option<Self>> {
        let is_needed = plan.tables.iter().any(|at| constraints.is_linked(at) || at.takes == Takes::ChangesByRow);
        if !is_needed && !plan.tables.iter().any(|table| constraints.has_unique_values(table)) {
            return Ok(None);
        }
        let statements = format!(
            "create temporary table if not exists {STAGE} (n int8 primary key, hash int8, \
             state int2 default {PENDING}, {}, rest text[]) on commit delete rows; {}",
            list((0..OWN_COLUMNS).map(|at| format!("c{at} text"))),
            lifting::CREATE
        );
        let doing = "create the temporary table in which rows wait for their constraints, which takes the right \
            `temporary` on the database";
        match client.batch_execute(&statements).await {
            Err(error) if !is_needed && error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                tracing::warn!("cannot {doing}, so a unique value that moves between rows may be a dead letter");
                Ok(None)
            }
            created => created.trying(doing).map(|()| Some(Self::default())),
        }
    }

    /// Whether a row can be staged. One that keeps stored values, or whose key is empty or has a null, cannot.
    pub fn takes(parcel: &Parcel, row: usize) -> bool {
        let layout = &parcel.layout;
        let is_only_row = layout.plan.takes == Takes::ChangesByKey && layout.key.is_empty();
        layout.plan.unchanged.is_none() && !is_only_row && !parcel.has_null_key(row)
    }

    pub fn has_rows(&self) -> bool {
        self.count > 0
    }

    pub fn note_commit(&mut self) {
        *self = Self::default();
    }

    /// Empties it if its rows were applied, and says so.
    pub async fn reopen(&mut self, client: &Client) -> Result<bool> {
        let is_spent = std::mem::take(&mut self.is_spent);
        if is_spent {
            client.batch_execute(&format!("truncate {STAGE}")).await.trying("empty its temporary table")?;
        }
        Ok(is_spent)
    }

    pub async fn add(&mut self, client: &Client, parcel: &Parcel, rows: &[usize]) -> Result<(), Refusal> {
        let (layout, index, all) = (&parcel.layout, parcel.layout.plan.index, parcel.layout.all());
        let table = self.tables.entry(index);
        let table = table.or_insert_with(|| StagedTable { layout: layout.clone(), nulls: BTreeSet::new() });
        let has_null = |at: &usize| rows.iter().any(|row| parcel.is_delete(*row) && parcel.is_null(*row, *at));
        table.nulls.extend(layout.compared.iter().map(|(column, _)| *column).filter(has_null));
        let slots = rows.iter().map(|row| slot(index, parcel.is_delete(*row)));
        self.slots.extend(slots.clone());
        let numbers = Vec::from_iter(slots.zip(self.count..).map(|(slot, place)| slot << PLACE_BITS | place));
        let hashes = Vec::from_iter(rows.iter().map(|row| parcel.hash(*row)));
        self.count += rows.len() as i64;

        let arrays = parcel.arrays(&all, rows);
        let mut parameters = sending::parameters(&arrays);
        parameters.extend([(&numbers as _, Type::INT8_ARRAY), (&hashes as _, Type::INT8_ARRAY)]);
        client.execute_typed(&insert(layout), &parameters).await?;
        Ok(())
    }

    /// Keeps the batch of rows that were added, so that they can be rejected.
    pub fn keep(&mut self, parcel: &Arc<Parcel>, rows: &[usize], batch: &Batch) {
        self.kept_bytes += parcel.size_bytes() + batch.rows().get_array_memory_size();
        match self.kept_bytes <= KEPT_BYTES {
            true => self.kept.push((parcel.clone(), rows.to_vec(), batch.clone())),
            false => self.kept.clear(),
        }
    }

    /// Applies its rows and rejects those that are refused. If their batches were not kept, it has the epoch written
    /// again, and leaves in `verdicts` what to reject then.
    pub async fn apply(&mut self, client: &Client, constraints: &Constraints, verdicts: &mut Verdicts) -> Result<()> {
        let refused = settling::settle(client, self, constraints).await?;
        let (spent, count) = (std::mem::replace(self, Self { is_spent: true, ..Self::default() }), refused.len());
        refused.into_iter().for_each(|(hash, error)| verdicts.0.entry(hash).or_default().push(error));
        if count > 0 && spent.kept_bytes > KEPT_BYTES {
            return Err(Error::unavailable(format_args!("{count} rows of a large transaction break a constraint")));
        }
        for (parcel, rows, batch) in &spent.kept {
            rows.iter().for_each(|row| _ = verdicts.reject(parcel, *row, batch));
        }
        Ok(())
    }
}

/// The statement that stages rows. Each value is parsed on the way, so one that its type refuses fails at once.
fn insert(layout: &TargetLayout) -> String {
    let (all, count) = (layout.all(), layout.columns.len());
    let mut values = Vec::from_iter(layout.columns.iter().enumerate().map(|(at, (column, _))| match column.item {
        // As text, it would lose its trailing spaces.
        Type::BPCHAR => format!("c{at}"),
        _ => format!("c{at}::{}::text", column.type_sql()),
    }));
    let rest = values.split_off(count.min(OWN_COLUMNS));
    format!(
        "insert into {STAGE} (n, hash, {}, rest) select n, hash, {}, {} \
         from unnest({}, ${}, ${}) as given ({}, n, hash)",
        list((0..values.len()).map(|at| format!("c{at}"))),
        list(&values),
        if rest.is_empty() { "null".to_owned() } else { format!("array[{}]", list(rest)) },
        layout.parameters(&all),
        count + 1,
        count + 2,
        list(all.iter().map(|at| format!("c{at}"))),
    )
}

impl Verdicts {
    /// Rejects the rows of `parcel` that were refused when the epoch was written before, and leaves them out.
    pub fn reject_in(&mut self, parcel: &mut Parcel, batch: &Batch) {
        if !self.0.is_empty() {
            parcel.rows = parcel.rows.iter().copied().filter(|row| !self.reject(parcel, *row, batch)).collect();
        }
    }

    fn reject(&mut self, parcel: &Parcel, row: usize, batch: &Batch) -> bool {
        let error = if self.0.is_empty() { None } else { self.0.get_mut(&parcel.hash(row)).and_then(Vec::pop) };
        error.map(|error| batch.reject(parcel.origins[row], error)).is_some()
    }
}
