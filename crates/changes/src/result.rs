//! Keeps all the rows of an updating stream, and gives them all whenever they have changed.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use tailrace_core::{Mode, Output, PlanError, ProcessorPlan, Result, changes, row, schema};

use crate::emitter::Emitter;
use crate::expiry::Expiry;
use crate::items;
use crate::multiset::{Direction, Multiset};
use crate::pending::Pending;
use crate::stage::{Incremental, KeyStep, Stage};

/// The first byte of its state says whether the sink has the rows that follow it.
const SHOWN: u8 = 1;

#[derive(Clone)]
struct WholeResult {
    columns: usize,
    sort_key: Option<usize>,
    is_only_at_end: bool,
    has_begun: bool,
    /// Each run gives the result once, since the sink may have lost it or now write it elsewhere.
    has_shown: bool,
}

/// From retractions with these batches to results, each of which begins with a row of the weight 0.
pub(crate) fn plan(batches: &SchemaRef, is_only_at_end: bool) -> Result<ProcessorPlan, PlanError> {
    let (columns, sort_key) = (changes::columns(batches).fields().clone(), changes::sort_key(batches));
    let order = if sort_key.is_some() { ", in order" } else { "" };
    let fingerprint = format!("all rows of ({}){order}", schema::describe(&columns));
    let operator = WholeResult { columns: columns.len(), sort_key, is_only_at_end, has_begun: false, has_shown: false };
    Stage { columns, fingerprint, expiry: Expiry::Never }.plan(Mode::Retract { key: None }, move || operator.clone())
}

impl Incremental for WholeResult {
    fn take(&mut self, _port: usize, rows: &RecordBatch, pending: &mut Pending, _out: &mut Output) -> Result<()> {
        let (values, mut item) = (row::encode(&rows.columns()[..self.columns], rows.num_rows())?, Vec::new());
        let sort_keys = self.sort_key.map(|column| rows.column(column).as_binary::<i32>());
        for (index, weight) in changes::weights(rows).unwrap_or_default().iter().enumerate() {
            item.clear();
            items::put_sorted(&mut item, sort_keys.map_or(&[], |keys| keys.value(index)), values.row(index));
            pending.push(&[], &[&item], *weight);
        }
        Ok(())
    }

    fn is_due(&mut self, is_last: bool) -> bool {
        !std::mem::replace(&mut self.has_begun, true) || is_last
    }

    async fn apply(&mut self, step: &mut KeyStep<'_, '_>, out: &mut Emitter<'_>) -> Result<()> {
        let (mut is_shown, root) = step.old.split_first().map_or((false, step.old), |(it, root)| (*it == SHOWN, root));
        is_shown &= self.has_shown;
        let mut rows = Multiset::open(root);
        items::consolidate(step.changes);
        rows.apply(step.changes, &mut step.pages, &mut |_, _, _| is_shown = false).await?;
        if !is_shown && !step.has_more && (out.is_last() || !self.is_only_at_end) {
            out.push_any(&[&vec![0; self.columns]], 0);
            let mut leaves = rows.leaves(Direction::Forward, None);
            while let Some(leaf) = leaves.next(&mut step.pages).await? {
                for (item, weight) in items::iter(leaf) {
                    for _ in 0..weight {
                        out.push(&[items::split_sorted(item).1], 1);
                        out.pace().await?;
                    }
                }
            }
            (is_shown, self.has_shown) = (true, true);
        }
        step.new.push(if is_shown { SHOWN } else { 0 });
        step.new.extend_from_slice(rows.root());
        Ok(())
    }
}
