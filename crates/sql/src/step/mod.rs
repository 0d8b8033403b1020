//! The steps that a query runs as: a tree that one input batch is pulled through.
//!
//! A row that fails in a step is noted under the input row that it came from, and goes on as a null. Whatever was
//! made from a failed input row, in any branch, is dropped once, at the end.

mod formula;
mod rows;
mod unnest;

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::SchemaRef;
use tailrace_core::{Error, Result};

pub(crate) use self::formula::Formula;
pub(crate) use self::rows::Rows;
use self::rows::assemble;

/// The first error of each input row that failed.
pub(crate) type Failures = BTreeMap<u32, Error>;

pub(crate) struct Step {
    /// A column that nothing later needs has the type `Null`.
    schema: SchemaRef,
    action: Action,
}

pub(crate) enum Action {
    Scan {
        port: usize,
    },
    /// There is a formula for each column that is needed.
    Project {
        input: Box<Step>,
        formulas: Vec<Option<Formula>>,
    },
    Filter {
        input: Box<Step>,
        condition: Formula,
    },
    /// `sources` has the input column of each output column, and `lists` those of them that are opened.
    Unnest {
        input: Box<Step>,
        lists: Vec<usize>,
        sources: Vec<usize>,
    },
    Union {
        inputs: Vec<Step>,
    },
}

impl Step {
    pub(crate) fn new(schema: SchemaRef, action: Action) -> Self {
        Self { schema, action }
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// What this step makes of a batch that came in at `port`, if anything.
    pub(crate) fn run(&self, port: usize, batch: &RecordBatch, failures: &mut Failures) -> Result<Option<Rows>> {
        let rows = stacker::maybe_grow(128 << 10, 4 << 20, || self.act(port, batch, failures))?;
        Ok(rows.filter(|rows| rows.batch.num_rows() > 0))
    }

    fn act(&self, port: usize, batch: &RecordBatch, failures: &mut Failures) -> Result<Option<Rows>> {
        Ok(Some(match &self.action {
            Action::Scan { port: own } if *own != port => return Ok(None),
            Action::Scan { .. } => {
                let batch = assemble(&self.schema, batch.num_rows(), |index| Ok(batch.column(index).clone()))?;
                Rows { batch, parents: None }
            }
            Action::Project { input, formulas } => {
                let Some(rows) = input.run(port, batch, failures)? else { return Ok(None) };
                let values =
                    formulas.iter().map(|formula| formula.as_ref().map(|it| it.evaluate(&rows, failures)).transpose());
                let mut values = values.collect::<Result<Vec<_>>>()?;
                let batch = assemble(&self.schema, rows.batch.num_rows(), |index| {
                    values[index].take().ok_or_else(|| Error::fatal("a column of the query was not computed"))
                })?;
                Rows { batch, parents: rows.parents }
            }
            Action::Filter { input, condition } => {
                let Some(rows) = input.run(port, batch, failures)? else { return Ok(None) };
                let keep = condition.evaluate(&rows, failures)?;
                rows.filter(keep.as_boolean(), &self.schema)?
            }
            Action::Unnest { input, lists, sources } => {
                let Some(rows) = input.run(port, batch, failures)? else { return Ok(None) };
                unnest::unnest(&rows, lists, sources, &self.schema)?
            }
            Action::Union { inputs } => {
                let branches = inputs.iter().filter_map(|input| input.run(port, batch, failures).transpose());
                self.merge(branches.collect::<Result<_>>()?)?
            }
        }))
    }

    /// Rows keep the order of their parents, so the result does not depend on where batches end.
    fn merge(&self, mut branches: Vec<Rows>) -> Result<Rows> {
        for rows in &mut branches {
            rows.batch = assemble(&self.schema, rows.batch.num_rows(), |index| Ok(rows.batch.column(index).clone()))?;
        }
        if branches.len() == 1 {
            return Ok(branches.remove(0));
        }
        let all = concat_batches(&self.schema, branches.iter().map(|rows| &rows.batch))?;
        let parents = branches.iter().flat_map(|rows| (0..rows.batch.num_rows()).map(|row| rows.parent(row)));
        let mut order: Vec<(u32, u32)> = parents.zip(0..).collect();
        order.sort();
        let (parents, order): (Vec<u32>, Vec<u32>) = order.into_iter().unzip();
        let order = UInt32Array::from(order);
        let batch = assemble(&self.schema, order.len(), |index| Ok(take(all.column(index), &order, None)?))?;
        Ok(Rows { batch, parents: Some(parents) })
    }
}
