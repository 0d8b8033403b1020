//! Keeps track of the rows that its readers hold, so that it can take them all away.
//!
//! It follows a database's source, where a truncate or a new copy of a table says only that all earlier rows go. It also
//! stands before a sink whose input may be rebuilt. Each table has a *generation*, which rises when the table is
//! cleared, and each stored key has the generation in which its row last came:
//!
//! ```text
//! rows ──▶ pending changes ──barrier──▶ the last change of each key ──▶ upserts and deletes
//! clear ─▶ generation + 1  ──barrier──▶ keys of an earlier generation ─▶ deletes
//! ```
//!
//! One instance serves all tables, so a database costs a job no more than one table does. Each stored row names the
//! version of the columns that it has, so the columns may change between runs with no migration.

mod batches;
mod input;
mod output;
mod running;
mod table;

use std::sync::Arc;

use arrow::datatypes::{Fields, Schema, SchemaRef};
use tailrace_core::host::Opaque;
use tailrace_core::{Mode, PlanError, ProcessorPlan, changes, evolution, row, schema};

use running::Running;

/// One of the tables of a mirror. Its index is that of its port and of its stream.
#[derive(Clone)]
pub struct Mirrored {
    /// Tells it from the others in state.
    pub name: String,
    /// Its columns. One that is [pruned](schema::pruned) is not kept.
    pub columns: SchemaRef,
    /// With a key its changes are upserts, and with none they are retractions.
    pub key: Option<Vec<usize>>,
    /// What is kept of a table with a key. One with none has each row kept, with its number of copies.
    pub keeps: Keeps,
}

/// What a mirror keeps of each row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keeps {
    /// Its key. The last change of each key is passed on.
    Keys,
    /// All of it, to fill in [unchanged](changes::unchanged_field) values. Only a change that changes it is passed on.
    Rows,
    /// The same, and an update is given as the retraction of the old row and then the new one.
    OldRows,
}

impl Mirrored {
    fn mode(&self) -> Mode {
        match (&self.key, self.keeps) {
            (Some(key), Keeps::Keys | Keeps::Rows) => Mode::Upsert { key: key.clone() },
            (key, _) => Mode::Retract { key: key.clone() },
        }
    }

    fn key_fields(&self) -> Fields {
        let fields = self.key.iter().flatten().map(|column| self.columns.field(*column));
        fields.map(|field| arrow::datatypes::Field::new("key", evolution::key_type(field.data_type()), true)).collect()
    }
}

/// The step after a source. A row with the weight 0 clears its table.
pub fn mirror(tables: Vec<Mirrored>) -> Result<ProcessorPlan, PlanError> {
    plan(tables, "what the readers hold of each table".to_owned(), true)
}

/// The last step with state before a sink. It clears its table when the results before it are rebuilt.
pub(crate) fn before_sink(columns: &Schema, key: Option<&[usize]>, keeps: Keeps) -> Result<ProcessorPlan, PlanError> {
    let nullable = columns.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let columns = Arc::new(Schema::new(Vec::from_iter(nullable)));
    let table = Mirrored { name: String::new(), columns, key: key.map(<[usize]>::to_vec), keeps };
    let key = Vec::from_iter(table.key_fields().iter().map(|field| schema::type_name(field.data_type())));
    let kept = if keeps == Keeps::Keys { "keys" } else { "rows" };
    let key = if table.key.is_some() { format!("by a key of ({})", key.join(", ")) } else { "with no key".to_owned() };
    let mut plan = plan(vec![table], format!("the {kept} that the sink holds, {key}"), keeps == Keeps::Keys)?;
    plan.inner_mut().outlasts_rebuilds = true;
    Ok(plan)
}

fn plan(tables: Vec<Mirrored>, fingerprint: String, shows_snapshots: bool) -> Result<ProcessorPlan, PlanError> {
    tables.iter().try_for_each(|table| row::layout(table.columns.fields()).map(drop)).map_err(PlanError::new)?;
    let tables = Arc::<[Mirrored]>::from(tables);
    let (first, own) = (tables.first().ok_or_else(|| PlanError::new("there is no table"))?, tables.clone());
    let make = move |state| Running::new(own.clone(), state, shows_snapshots);
    let mut plan = ProcessorPlan::stateful(first.columns.clone(), fingerprint, make).gives(first.mode()).at_barriers();
    for (port, table) in tables.iter().enumerate() {
        let fields = table.columns.fields();
        plan = plan.reads(port, (0..fields.len()).filter(|column| !fields[*column].data_type().is_null()));
        if port > 0 {
            plan = plan.stream(&table.name, changes::weighted(&table.columns));
        }
    }
    Ok(plan)
}
