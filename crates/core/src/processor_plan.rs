//! A planned processor.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Fields, SchemaRef};

use crate::function::NamedFunction;
use crate::opaque::opaque;
use crate::{
    Combine, KeyedState, Migration, Mode, PlanError, Processor, StateTable, Stateful, TableView, TimeColumn, changes,
};

/// Makes an instance of a stateful processor, with its state.
pub type MakeStateful = Arc<dyn Fn(Arc<dyn KeyedState>) -> Box<dyn Stateful> + Send + Sync>;

/// How the instances of a processor are made.
#[derive(Clone)]
pub enum Make {
    /// With no state.
    Plain(Arc<dyn Fn() -> Box<dyn Processor> + Send + Sync>),
    /// With the fingerprint of its state.
    Stateful(MakeStateful, String),
    /// Each stage has its own.
    Staged(Vec<Stage>),
}

/// What one port of a [`Stage`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feed {
    /// The operator's input with this port.
    Port(usize),
    /// The earlier stage with this index.
    Stage(usize),
}

/// What a processor does with the order between rows of different splits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputOrder {
    /// Its results may depend on that order.
    #[default]
    Needed,
    /// Only the order of its output depends on it, as with a filter.
    Passed,
    /// Nothing that it promises depends on it, as with a sum over windows of event time.
    Ignored,
}

/// One part of a [staged](ProcessorPlan::staged) processor.
#[derive(Clone)]
#[non_exhaustive]
pub struct Stage {
    /// What it does.
    pub plan: PlannedProcessor,
    /// What it reads, by port.
    pub feeds: Vec<Feed>,
}

impl Stage {
    /// See the fields.
    pub fn new(plan: ProcessorPlan, feeds: Vec<Feed>) -> Self {
        Self { plan: plan.0, feeds }
    }
}

/// A planned processor: its output columns and how to make an instance.
#[derive(Clone)]
pub struct ProcessorPlan(PlannedProcessor);

/// What a [`ProcessorPlan`] says.
#[derive(Clone)]
pub struct PlannedProcessor {
    /// How its instances are made.
    pub make: Make,
    /// The columns of its main output.
    pub schema: SchemaRef,
    /// Its further outputs, each with its name.
    pub streams: Vec<(String, SchemaRef)>,
    /// By port, the columns that it looks at, unless it may look at all.
    pub reads: BTreeMap<usize, Vec<usize>>,
    /// What the rows of its main output mean.
    pub mode: Mode,
    /// Whether it never deletes a row, though it is updating.
    pub only_inserts: bool,
    /// Whether it emits at barriers.
    pub at_barriers: bool,
    /// Whether its state is what a sink holds, and so stays when the results before it are rebuilt.
    pub outlasts_rebuilds: bool,
    /// What decides its results, besides its inputs.
    pub definition: String,
    /// How often it ticks.
    pub tick: Option<Duration>,
    /// By port, the columns of its key.
    pub keys: BTreeMap<usize, Vec<usize>>,
    /// The columns of its output that hold event time.
    pub times: Vec<TimeColumn>,
    /// Whether it holds rows back.
    pub detaches: bool,
    /// What it does with the order of its input.
    pub order: InputOrder,
    /// What each of its joins keeps of a table.
    pub views: Vec<Arc<dyn TableView>>,
    /// The pipeline's functions that it calls.
    pub functions: Vec<NamedFunction>,
    /// What it does, in words, for `explain`.
    pub steps: Vec<String>,
    /// How it takes over state from version 1.
    pub migration: Option<Arc<dyn Migration>>,
    /// The [layouts](crate::row::layout) of the rows that it stores.
    pub layouts: Vec<String>,
    /// What folds the entries of each table that has that.
    pub combiners: BTreeMap<StateTable, Arc<dyn Combine>>,
}

opaque!(ProcessorPlan, PlannedProcessor);

impl ProcessorPlan {
    fn of(schema: SchemaRef, make: Make) -> Self {
        let (streams, reads, tick, keys, times, detaches, order, views, steps, migration) = Default::default();
        let (layouts, combiners, mode, at_barriers, outlasts_rebuilds, definition, functions) = Default::default();
        Self(PlannedProcessor {
            make,
            schema,
            streams,
            reads,
            tick,
            keys,
            times,
            detaches,
            order,
            views,
            functions,
            steps,
            migration,
            layouts,
            combiners,
            mode,
            only_inserts: false,
            at_barriers,
            outlasts_rebuilds,
            definition,
        })
    }

    /// A processor that emits rows of `schema`.
    pub fn new<P: Processor + 'static>(schema: SchemaRef, make: impl Fn() -> P + Send + Sync + 'static) -> Self {
        Self::of(schema, Make::Plain(Arc::new(move || Box::new(make()))))
    }

    /// A processor with state. With no [`key`](Self::key), one instance has all rows.
    ///
    /// `fingerprint` says in words what the state means, such as "10s windows of count(*) by k". Stored state fits only
    /// a plan with the same one, in this release and in every later one.
    pub fn stateful<S: Stateful + 'static>(
        schema: SchemaRef,
        fingerprint: impl Into<String>,
        make: impl Fn(Arc<dyn KeyedState>) -> S + Send + Sync + 'static,
    ) -> Self {
        Self::of(schema, Make::Stateful(Arc::new(move |state| Box::new(make(state))), fingerprint.into()))
    }

    /// Says that its state holds [encoded rows](crate::row) with these columns. State whose rows have another layout
    /// is then refused, and never misread.
    pub fn stores(mut self, columns: &Fields) -> Result<Self, PlanError> {
        self.0.layouts.push(crate::row::layout(columns).map_err(PlanError::new)?);
        Ok(self)
    }

    /// Has the store fold the entries of a table that have one key and time.
    pub fn combines(mut self, table: StateTable, combine: Arc<dyn Combine>) -> Self {
        self.0.combiners.insert(table, combine);
        self
    }

    /// Lets a stateful processor resume from state that an earlier release stored in another form.
    pub fn migrates(mut self, migration: impl Migration + 'static) -> Self {
        self.0.migration = Some(Arc::new(migration));
        self
    }

    /// A processor made of several, none of which is staged itself. The last one's rows are of `schema`.
    ///
    /// A row that fails in any stage is a failure of the operator's input row that it was made from, if there is one.
    /// Columns [read](Self::reads) and [event times](Self::time_column) are declared on the whole.
    pub fn staged(schema: SchemaRef, stages: Vec<Stage>) -> Self {
        let detaches = stages.iter().any(|stage| stage.plan.detaches);
        Self(PlannedProcessor { detaches, ..Self::of(schema, Make::Staged(stages)).0 })
    }

    /// Says what the rows of its main output mean. Unless they are append-only, each batch ends with a column of
    /// [weights](crate::changes::weighted).
    pub fn gives(mut self, mode: Mode) -> Self {
        if mode.is_updating() {
            self.0.schema = changes::weighted(&self.0.schema);
        }
        self.0.mode = mode;
        self
    }

    /// Says whether all weights of its updating output are positive, which spares its readers waiting for deletes.
    pub fn only_inserts(mut self, only_inserts: bool) -> Self {
        self.0.only_inserts = only_inserts;
        self
    }

    /// Asks for [`Stateful::barrier`] at the end of each epoch. [`Stateful::advance`] is then called only there.
    pub fn at_barriers(mut self) -> Self {
        self.0.at_barriers = true;
        self.detaches()
    }

    /// Gives the text that decides its results, such as a query. Where it reads or gives an updating stream, its
    /// earlier results fit only a plan with the same text.
    pub fn defined_by(mut self, definition: impl Into<String>) -> Self {
        self.0.definition = definition.into();
        self
    }

    /// Asks for [`Processor::tick`] on each instance, between batches, this often.
    pub fn ticks(mut self, period: Duration) -> Self {
        self.0.tick = Some(period);
        self
    }

    /// Adds a further output, which others read as `OPERATOR.NAME`.
    pub fn stream(mut self, name: impl Into<String>, schema: SchemaRef) -> Self {
        self.0.streams.push((name.into(), schema));
        self
    }

    /// Promises to look only at these columns of an input, so that a source need not decode the rest. Those may
    /// then arrive [pruned](crate::schema::pruned).
    pub fn reads(mut self, port: usize, columns: impl IntoIterator<Item = usize>) -> Self {
        self.0.reads.entry(port).or_default().extend(columns);
        self
    }

    /// Rows that are equal in these columns of an input reach the same instance, in the sources' order. The keys of
    /// all ports have the same types.
    pub fn key(mut self, port: usize, columns: impl IntoIterator<Item = usize>) -> Self {
        self.0.keys.insert(port, columns.into_iter().collect());
        self
    }

    /// Says that a column of its output holds its inputs' event time.
    pub fn time_column(mut self, column: TimeColumn) -> Self {
        self.0.times.push(column);
        self
    }

    /// Says what it does with the order of its input. Where nothing needs that order, a source may read several splits
    /// at once.
    pub fn input_order(mut self, order: InputOrder) -> Self {
        self.0.order = order;
        self
    }

    /// Has the engine load the tables that its joins look rows up in.
    pub fn views(mut self, views: Vec<Arc<dyn TableView>>) -> Self {
        self.0.views = views;
        self
    }

    /// Has the engine open and close the pipeline's functions that it calls.
    pub fn calls(mut self, functions: Vec<NamedFunction>) -> Self {
        self.0.functions = functions;
        self
    }

    /// Says in words what it does, for `explain`.
    pub fn steps(mut self, steps: Vec<String>) -> Self {
        self.0.steps = steps;
        self
    }

    /// Says that it holds rows back and emits them with no parents, as a window does. `then: nack` cannot follow it.
    pub fn detaches(mut self) -> Self {
        self.0.detaches = true;
        self
    }
}

impl PlannedProcessor {
    /// Whether its rows go to instances by key, or all to one. Otherwise each worker has an instance.
    pub fn is_keyed(&self) -> bool {
        !self.keys.is_empty() || matches!(self.make, Make::Stateful(..))
    }

    /// The plan of each stateful stage.
    pub fn stateful_stages(&self) -> Vec<&Self> {
        match &self.make {
            Make::Plain(_) => Vec::new(),
            Make::Stateful(..) => vec![self],
            Make::Staged(stages) => stages.iter().flat_map(|stage| stage.plan.stateful_stages()).collect(),
        }
    }

    /// An instance to drive by hand, unless it is staged or has state.
    pub fn instance(&self) -> Option<Box<dyn Processor>> {
        match &self.make {
            Make::Plain(make) => Some(make()),
            Make::Stateful(..) | Make::Staged(_) => None,
        }
    }

    /// What the state of each stateful stage means.
    pub fn fingerprints(&self) -> Vec<String> {
        match &self.make {
            Make::Plain(_) => Vec::new(),
            Make::Stateful(_, fingerprint) => vec![fingerprint.clone()],
            Make::Staged(stages) => stages.iter().flat_map(|stage| stage.plan.fingerprints()).collect(),
        }
    }

    /// What all its stages together do with the order of one input.
    pub fn order_at(&self, port: usize) -> InputOrder {
        let Make::Staged(stages) = &self.make else { return self.order };
        let mut is_passed = Vec::new();
        for Stage { plan, feeds } in stages {
            let is_fed = feeds.iter().any(|feed| match *feed {
                Feed::Port(own) => own == port,
                Feed::Stage(earlier) => is_passed[earlier],
            });
            if is_fed && plan.order == InputOrder::Needed {
                return InputOrder::Needed;
            }
            is_passed.push(is_fed && plan.order == InputOrder::Passed);
        }
        if is_passed.last() == Some(&true) { InputOrder::Passed } else { InputOrder::Ignored }
    }
}
