//! A tree of steps as a processor.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use tailrace_core::{
    Context, Feed, InputOrder, Mode, Output, Parents, Processor, ProcessorPlan, Result, Stage, async_trait, changes,
};

use super::{Action, Rows, Step};

#[derive(Clone)]
pub(crate) struct Tree {
    last: Arc<Step>,
    /// The columns of its batches, if each row gets the weight of the row that it was made from.
    weighted: Option<SchemaRef>,
    /// What it reads, by port.
    pub(crate) feeds: Vec<Feed>,
}

impl Tree {
    pub(crate) fn new(last: Step) -> Self {
        let mut feeds = Vec::new();
        for action in last.actions() {
            match action {
                Action::Scan { feed } if !feeds.contains(feed) => feeds.push(*feed),
                _ => {}
            }
        }
        Self { last: Arc::new(last), weighted: None, feeds }
    }

    /// With `is_updating`, it gives retractions. An append-only row then has the weight 1.
    pub(crate) fn updating(self, is_updating: bool) -> Self {
        Self { weighted: is_updating.then(|| changes::weighted(self.last.schema())), ..self }
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        self.weighted.as_ref().unwrap_or(self.last.schema())
    }

    /// As one stage of several.
    pub(crate) fn stage(self) -> Stage {
        let (feeds, steps) = (self.feeds.clone(), self.last.describe());
        let mode = if self.weighted.is_some() { Mode::Retract { key: None } } else { Mode::Append };
        let plan = ProcessorPlan::new(self.schema().clone(), move || self.clone()).gives(mode);
        Stage::new(plan.input_order(InputOrder::Passed).steps(steps), feeds)
    }

    /// As the whole operator, whose ports are then its own.
    pub(crate) fn by_port(mut self) -> ProcessorPlan {
        let ports = self.feeds.iter().map(|feed| if let Feed::Port(port) = feed { port + 1 } else { 0 }).max();
        self.feeds = (0..ports.unwrap_or(0)).map(Feed::Port).collect();
        self.stage().plan.into()
    }

    /// See [`Step::pull`].
    pub(crate) fn pull(&self, port: usize, rows: &RecordBatch, out: &mut Output) -> Result<Option<Rows>> {
        self.feeds.get(port).map_or(Ok(None), |feed| self.last.pull(*feed, rows, out))
    }
}

#[async_trait]
impl Processor for Tree {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        for action in self.last.actions() {
            if let Action::Transform { transform, .. } = action {
                transform.open(cx).await?;
            }
        }
        Ok(())
    }

    async fn process(&mut self, port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        if let Some(mut made) = self.pull(port, rows, out)? {
            if let Some(schema) = &self.weighted {
                let (weights, count) = (changes::weights(rows), made.batch.num_rows());
                let weight = |row| weights.map_or(1, |weights| weights[made.parent(row) as usize]);
                let weights = Arc::new(Int64Array::from_iter_values((0..count).map(weight)));
                made.batch = RecordBatch::try_new(schema.clone(), [made.batch.columns(), &[weights]].concat())?;
            }
            out.emit(made.batch, made.parents.map_or(Parents::Same, Parents::Rows));
        }
        Ok(())
    }
}
