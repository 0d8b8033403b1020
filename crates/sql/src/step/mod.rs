//! The steps that a query runs as: a tree that one input batch is pulled through.
//!
//! A row that fails in a step is noted under the input row that it came from, and goes on as a null. Whatever was
//! made from a failed input row, in any branch, is dropped once, at the end.

pub(crate) mod formula;
mod rows;
mod tree;
mod unnest;

use arrow::array::{AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::SchemaRef;
use tailrace_core::{Context, Error, Feed, Output, Result, Time, async_trait, changes};

use formula::Failures;

pub(crate) use self::formula::Formula;
pub(crate) use self::rows::{Rows, assemble};
pub(crate) use self::tree::Tree;

/// One batch's way through a tree of steps.
pub(crate) struct Call<'a> {
    feed: Feed,
    batch: &'a RecordBatch,
    /// Its rows are the batch's, which is to say the parents.
    pub(crate) time: &'a Time,
    pub(crate) failures: Failures,
}

impl Call<'_> {
    /// Fails a [parent](Rows::parent), unless it has failed already.
    pub(crate) fn fail(&mut self, parent: u32, why: impl FnOnce() -> Error) {
        self.failures.entry(parent).or_insert_with(why);
    }
}

/// A step that is defined elsewhere. It keeps nothing from one batch to the next, and all workers share it.
#[async_trait]
pub(crate) trait Transform: Send + Sync {
    /// Gets ready. Each worker calls it.
    async fn open(&self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// What `explain` calls it, if a user would care.
    fn describe(&self) -> Option<String> {
        None
    }

    /// Gives rows of the step's schema, in the order of their parents. `rows` is never empty.
    fn apply(&self, rows: Rows, call: &mut Call<'_>) -> Result<Rows>;
}

pub(crate) struct Step {
    /// A column that nothing later needs has the type `Null`.
    schema: SchemaRef,
    action: Action,
}

pub(crate) enum Action {
    Scan {
        feed: Feed,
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
    Transform {
        input: Box<Step>,
        transform: Box<dyn Transform>,
    },
}

impl Step {
    pub(crate) fn new(schema: SchemaRef, action: Action) -> Self {
        Self { schema, action }
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// This step, and then `transform`, which gives rows of `schema`.
    pub(crate) fn then(self, schema: SchemaRef, transform: impl Transform + 'static) -> Self {
        Self::new(schema, Action::Transform { input: self.into(), transform: Box::new(transform) })
    }

    /// What it does, and what each step before it does.
    pub(crate) fn actions(&self) -> Vec<&Action> {
        let (mut actions, mut waiting) = (Vec::new(), vec![self]);
        while let Some(step) = waiting.pop() {
            match &step.action {
                Action::Scan { .. } => {}
                Action::Project { input, .. }
                | Action::Filter { input, .. }
                | Action::Unnest { input, .. }
                | Action::Transform { input, .. } => waiting.push(input),
                Action::Union { inputs } => waiting.extend(inputs.iter().rev()),
            }
            actions.push(&step.action);
        }
        actions
    }

    /// What it does and what those before it do, in words and in that order.
    pub(crate) fn describe(&self) -> Vec<String> {
        let words = self.actions().into_iter().rev().filter_map(|action| match action {
            Action::Scan { .. } => None,
            Action::Project { formulas, .. } => {
                let computed = Vec::from_iter(formulas.iter().flatten().filter_map(Formula::computes));
                (!computed.is_empty()).then(|| format!("compute {}", computed.join(", ")))
            }
            Action::Filter { .. } => Some("filter".to_owned()),
            Action::Unnest { .. } => Some("unnest".to_owned()),
            Action::Union { .. } => Some("union".to_owned()),
            Action::Transform { transform, .. } => transform.describe(),
        });
        let mut words = Vec::from_iter(words);
        words.dedup();
        words
    }

    /// What this step makes of a batch from `feed`, less all that was made from the rows that fail in `out`.
    pub(crate) fn pull(&self, feed: Feed, batch: &RecordBatch, out: &mut Output) -> Result<Option<Rows>> {
        let mut call = Call { feed, batch, time: out.time(), failures: Failures::default() };
        let (mut made, failures) = (self.run(&mut call)?, call.failures);
        if let Some(rows) = made.take_if(|_| !failures.is_empty()) {
            let mut passed = vec![true; batch.num_rows()];
            failures.keys().for_each(|&row| passed[row as usize] = false);
            let keep: Vec<bool> = (0..rows.batch.num_rows()).map(|row| passed[rows.parent(row) as usize]).collect();
            made = Some(rows.filter(&BooleanArray::from(keep), &self.schema)?);
        }
        // A row that is taken away fails as it did when it came, and was a dead letter then.
        let is_added = |row: &u32| changes::weights(batch).is_none_or(|weights| weights[*row as usize] > 0);
        failures.into_iter().filter(|(row, _)| is_added(row)).for_each(|(row, error)| out.fail(row as usize, error));
        Ok(made.filter(|rows| rows.batch.num_rows() > 0))
    }

    fn run(&self, call: &mut Call<'_>) -> Result<Option<Rows>> {
        let rows = stacker::maybe_grow(128 << 10, 4 << 20, || self.act(call))?;
        Ok(rows.filter(|rows| rows.batch.num_rows() > 0))
    }

    fn act(&self, call: &mut Call<'_>) -> Result<Option<Rows>> {
        Ok(Some(match &self.action {
            Action::Scan { feed } if *feed != call.feed => return Ok(None),
            Action::Scan { .. } => {
                let batch =
                    assemble(&self.schema, call.batch.num_rows(), |index| Ok(call.batch.column(index).clone()))?;
                Rows { batch, parents: None }
            }
            Action::Project { input, formulas } => {
                let Some(rows) = input.run(call)? else { return Ok(None) };
                let values = formulas
                    .iter()
                    .map(|formula| formula.as_ref().map(|it| it.evaluate(&rows, &mut call.failures)).transpose());
                let mut values = values.collect::<Result<Vec<_>>>()?;
                let batch = assemble(&self.schema, rows.batch.num_rows(), |index| {
                    values[index].take().ok_or_else(|| Error::fatal("a column of the query was not computed"))
                })?;
                Rows { batch, parents: rows.parents }
            }
            Action::Filter { input, condition } => {
                let Some(rows) = input.run(call)? else { return Ok(None) };
                let keep = condition.evaluate(&rows, &mut call.failures)?;
                rows.filter(keep.as_boolean(), &self.schema)?
            }
            Action::Unnest { input, lists, sources } => {
                let Some(rows) = input.run(call)? else { return Ok(None) };
                unnest::unnest(&rows, lists, sources, &self.schema)?
            }
            Action::Union { inputs } => {
                let branches = inputs.iter().filter_map(|input| input.run(call).transpose());
                self.merge(branches.collect::<Result<_>>()?)?
            }
            Action::Transform { input, transform } => {
                let Some(rows) = input.run(call)? else { return Ok(None) };
                transform.apply(rows, call)?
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
