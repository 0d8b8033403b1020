//! What turns an updating stream into the form that its reader takes. Each is given the columns of the stream's batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use tailrace_core::host::Opaque;
use tailrace_core::{
    Feed, InputOrder, Mode, Output, Parents, PlanError, Processor, ProcessorPlan, Result, Stage, async_trait, changes,
};

use crate::expiry::Expiry;
use crate::keyed_rows::{KeyedRows, Rule, materialize};
use crate::mirror::{Keeps, before_sink};

const OP: &str = "op";

/// What an adapter must know of the pipeline before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Upstream {
    /// Its columns are declared.
    #[default]
    Fixed,
    /// Its columns may change between runs.
    Evolving,
    /// They may, and its results may be computed again from the start. The adapter then takes away the rows that do not
    /// come again.
    Rebuildable,
    /// It is a cluster, whose shards commit separately.
    Cluster,
}

/// Each change as an append-only row, with a first column `op`. What cancels within an epoch is left out, and a key's
/// delete comes before its insert.
pub fn changelog(batches: &SchemaRef, mode: &Mode, upstream: Upstream) -> Result<ProcessorPlan, PlanError> {
    let columns = changes::columns(batches);
    let step = |rule, key| KeyedRows { rule, key, columns: columns.fields().clone() }.plan(Expiry::Never);
    let whole_row = || Vec::from_iter(0..columns.fields().len());
    let is_cluster = upstream == Upstream::Cluster;
    let mut stages = match mode {
        Mode::Upsert { key } if matches!(upstream, Upstream::Evolving | Upstream::Rebuildable) => {
            vec![before_sink(&columns, Some(key), Keeps::OldRows)?]
        }
        Mode::Retract { key: Some(key) } if upstream == Upstream::Rebuildable => {
            vec![step(Rule::Unique, key.clone())?, before_sink(&columns, Some(key), Keeps::OldRows)?]
        }
        Mode::Upsert { key } => vec![materialize(&columns, key, Expiry::Never)?],
        Mode::Retract { key: Some(key) } => vec![step(Rule::Consolidate, key.clone())?],
        // Across an exchange, a delete that passes at once could overtake the insert of its own row.
        Mode::Retract { key: None } if is_cluster => vec![step(Rule::Consolidate, whole_row())?],
        Mode::Retract { key: None } => {
            vec![step(Rule::Consolidate, whole_row())?, step(Rule::DeletesFirst, Vec::new())?]
        }
        _ => Vec::new(),
    };
    if upstream == Upstream::Rebuildable && *mode == (Mode::Retract { key: None }) {
        stages.insert(0, before_sink(&columns, None, Keeps::OldRows)?);
    }
    logged(&columns, stages)
}

/// The same for a stream that never deletes a row, so that nothing can cancel and no row has to wait.
pub fn changelog_of_inserts(batches: &SchemaRef) -> Result<ProcessorPlan, PlanError> {
    let columns = changes::columns(batches);
    let copies = KeyedRows { rule: Rule::Copies, key: Vec::new(), columns: columns.fields().clone() };
    logged(&columns, vec![copies.plan(Expiry::Never)?])
}

/// `stages`, and then one that names each row's weight.
fn logged(columns: &Schema, mut stages: Vec<ProcessorPlan>) -> Result<ProcessorPlan, PlanError> {
    if columns.fields().iter().any(|field| field.name().eq_ignore_ascii_case(OP)) {
        let error = PlanError::new("a changelog begins with the column `op`, and its input has one already");
        return Err(error.hint("rename that column in a query"));
    }
    let op = Arc::new(Field::new(OP, DataType::Utf8, false));
    let schema = Arc::new(Schema::new(Vec::from_iter([op].into_iter().chain(columns.fields().iter().cloned()))));
    let log = ProcessorPlan::new(schema.clone(), move || Log { schema: schema.clone() });
    stages.push(log.input_order(InputOrder::Passed).steps(vec![format!("compute `{OP}`")]));
    Ok(chain(stages, "changelog"))
}

/// Upserts by `key`, with each key at most once an epoch. In a cluster, a row's delete and the insert that replaces it
/// may come in either order and in different epochs.
pub fn by_key(batches: &SchemaRef, mode: &Mode, key: &[usize], upstream: Upstream) -> Result<ProcessorPlan, PlanError> {
    let columns = changes::columns(batches);
    let step = |rule| KeyedRows { rule, key: key.to_vec(), columns: columns.fields().clone() }.plan(Expiry::Never);
    let is_unique = mode.key().is_some_and(|own| own.iter().all(|column| key.contains(column)));
    let mut stages = Vec::new();
    if !matches!(mode, Mode::Upsert { key: own } if is_unique && own.len() == key.len()) {
        stages.extend(retractions(&columns, mode)?);
        stages.push(step(if is_unique && upstream != Upstream::Cluster { Rule::Unique } else { Rule::Checked })?);
    }
    if upstream == Upstream::Rebuildable {
        stages.push(before_sink(&columns, Some(key), Keeps::Keys)?);
    } else if stages.is_empty() {
        stages.push(step(Rule::Last)?);
    }
    Ok(chain(stages, "by key"))
}

/// All the current rows, after a row with the weight 0: in each epoch that changes them, or only in the last.
pub fn result(
    batches: &SchemaRef,
    mode: &Mode,
    is_only_at_end: bool,
    upstream: Upstream,
) -> Result<ProcessorPlan, PlanError> {
    let stages = match mode {
        Mode::Upsert { key } if upstream == Upstream::Evolving && !is_only_at_end => {
            Some(before_sink(&changes::unweighted(batches), Some(key), Keeps::OldRows)?)
        }
        _ => retractions(&changes::unweighted(batches), mode)?,
    };
    let stages = stages.into_iter();
    Ok(chain(stages.chain([crate::result::plan(batches, is_only_at_end)?]).collect(), "result"))
}

fn retractions(columns: &SchemaRef, mode: &Mode) -> Result<Option<ProcessorPlan>, PlanError> {
    let Mode::Upsert { key } = mode else { return Ok(None) };
    materialize(columns, key, Expiry::Never).map(Some)
}

/// Stages of which each reads the one before. `form` is stored, so its words never change.
fn chain(stages: Vec<ProcessorPlan>, form: &str) -> ProcessorPlan {
    let last = stages[stages.len() - 1].inner().clone();
    let definition = Vec::from_iter(stages.iter().flat_map(|stage| stage.inner().fingerprints())).join("; ");
    let feed = |index: usize| index.checked_sub(1).map_or(Feed::Port(0), Feed::Stage);
    let stages = stages.into_iter().enumerate().map(|(index, plan)| Stage::new(plan, vec![feed(index)]));
    ProcessorPlan::staged(last.schema, stages.collect()).gives(last.mode).defined_by(format!("{form}: {definition}"))
}

/// Names each row's weight, which is 1 or -1.
struct Log {
    schema: SchemaRef,
}

#[async_trait]
impl Processor for Log {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let weights = changes::weights(rows);
        let op = |row: usize| if weights.is_some_and(|weights| weights[row] < 0) { "delete" } else { "insert" };
        let ops: ArrayRef = Arc::new(StringArray::from_iter_values((0..rows.num_rows()).map(op)));
        out.emit(RecordBatch::try_new(self.schema.clone(), [&[ops], changes::values(rows)].concat())?, Parents::Same);
        Ok(())
    }
}
