//! From a plan to stages.
//!
//! Each node of the plan becomes a [`Step`]. It is told which of its columns are needed, and asks its input for no
//! more than that takes. The others keep their places with the type `Null`, so no index changes.
//!
//! A node with no state puts its own step after its input's, with [`Step::then`]. One with state ends each input's
//! steps with [`Lowering::feed`], adds itself with [`Lowering::stage`], and goes on from the step which that gives.
//! What a node does to the columns that tell the time is said in [`Timing::of`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::{DFSchema, Result, plan_err};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan, TableScan, Unnest};
use tailrace_changes::last_by_key;
use tailrace_core::host::Opaque;
use tailrace_core::schema::pruned;
use tailrace_core::{Feed, Mode, PlanError, ProcessorPlan, Stage, TableView, changes};

use crate::canonical;
use crate::extension::Extension;
use crate::incremental::{self, Shares, Stored};
use crate::message::mistake;
use crate::plan::{Stream, UNNESTED};
use crate::properties::Properties;
use crate::rewrite;
use crate::running;
use crate::step::{Action, Formula, Step, Tree};
use crate::timing::Timing;
use crate::window::{self, Windowed};

/// The indexes of some columns.
pub(crate) type Needed = BTreeSet<usize>;

/// The last column of `plan` is a sort key if it `is_ordered`.
pub(crate) fn lower(plan: &LogicalPlan, is_ordered: bool, ttl: Option<Duration>) -> Result<ProcessorPlan, PlanError> {
    let mut lowering = Lowering { ttl, ..Lowering::default() };
    let last = loop {
        let (wanted, last) = (lowering.shares.wanted.clone(), lowering.output(plan, is_ordered).map_err(mistake)?);
        if lowering.shares.wanted == wanted {
            break last;
        }
        // What is computed once must have the columns of all its readers, which only lowering them has told.
        lowering = Lowering { ttl, shares: lowering.shares.anew(), ..Lowering::default() };
    };
    let Properties { is_updating, has_deletes, keys } = Properties::of(plan);
    let visible = plan.schema().fields().len() - usize::from(is_ordered);
    let key = keys.into_iter().find(|key| key.iter().all(|column| *column < visible)).map(Vec::from_iter);
    let mut mode = if is_updating || is_ordered { Mode::Retract { key } } else { Mode::Append };
    let last = Tree::new(last).updating(mode.is_updating());
    let Lowering { reads, views, mut stages, .. } = lowering;
    let whole = if stages.is_empty() {
        last.by_port()
    } else {
        stages.push(last.stage());
        // A key that was forgotten comes back with no delete of its old row, so the new row must replace that.
        if let Some(key) = mode.key().filter(|key| ttl.is_some() && !key.is_empty()).map(<[usize]>::to_vec) {
            let upserts = last_by_key(&changes::unweighted(&stages[stages.len() - 1].plan.schema), &key)?;
            stages.push(Stage::new(upserts, vec![Feed::Stage(stages.len() - 1)]));
            mode = Mode::Upsert { key };
        }
        ProcessorPlan::staged(stages[stages.len() - 1].plan.schema.clone(), stages)
    };
    let whole = reads.into_iter().fold(whole.views(views), |whole, (port, columns)| whole.reads(port, columns));
    let whole = whole.only_inserts(!has_deletes && matches!(mode, Mode::Retract { .. }));
    let timing = if mode.is_updating() { Timing::default() } else { Timing::of(plan).held() };
    Ok(timing.event_times().fold(whole.gives(mode), ProcessorPlan::time_column))
}

#[derive(Default)]
pub(crate) struct Lowering {
    /// The columns that are read, by port.
    pub(crate) reads: BTreeMap<usize, Needed>,
    /// What each join keeps of a table.
    pub(crate) views: Vec<Arc<dyn TableView>>,
    stages: Vec<Stage>,
    pub(crate) shares: Shares,
    /// The processor's `state_ttl`.
    pub(crate) ttl: Option<Duration>,
    /// Whether the aggregate that is being lowered puts rows into the nearest window function's windows itself.
    pub(crate) groups_windows: bool,
    /// Whether a `group by` or an `over` reads what is being lowered.
    pub(crate) is_under_groups: bool,
    /// The highest number that the nearest filter lets through, of the `row_number()` that is lowered next.
    pub(crate) last_rank: Option<usize>,
}

impl Lowering {
    pub(crate) fn ttl_micros(&self) -> Option<i64> {
        self.ttl.map(|ttl| ttl.as_micros().try_into().unwrap_or(i64::MAX))
    }

    /// Ends a tree of steps as a stage that runs on each worker.
    pub(crate) fn feed(&mut self, step: Step) -> Feed {
        self.add(Tree::new(step).stage())
    }

    /// The same, for a stage that takes retractions.
    pub(crate) fn feed_changes(&mut self, step: Step) -> Feed {
        self.add(Tree::new(step).updating(true).stage())
    }

    /// Adds a stage, and gives the step that reads its rows.
    pub(crate) fn stage(&mut self, plan: ProcessorPlan, feeds: Vec<Feed>) -> Step {
        Step::new(changes::unweighted(&plan.inner().schema), Action::Scan { feed: self.add(Stage::new(plan, feeds)) })
    }

    pub(crate) fn add(&mut self, stage: Stage) -> Feed {
        self.stages.push(stage);
        Feed::Stage(self.stages.len() - 1)
    }

    /// A step whose only columns are these named expressions of `plan`'s rows.
    pub(crate) fn computed(&mut self, plan: &LogicalPlan, columns: Vec<(String, Expr)>) -> Result<Step> {
        let all = (0..columns.len()).collect();
        self.computed_only(plan, columns, &all)
    }

    fn computed_only(&mut self, plan: &LogicalPlan, columns: Vec<(String, Expr)>, needed: &Needed) -> Result<Step> {
        let fields = columns.iter().map(|(name, expr)| Ok(Field::new(name, expr.get_type(plan.schema())?, true)));
        let schema = Schema::new(fields.collect::<Result<Vec<_>>>()?);
        let exprs: Vec<Expr> = columns.into_iter().map(|(_, expr)| expr).collect();
        self.project(&exprs, &schema, plan, needed)
    }

    /// A step with some named expressions of `plan`'s rows, and then its columns, of which those `needed` have values.
    pub(crate) fn prefixed(&mut self, plan: &LogicalPlan, first: Vec<(String, Expr)>, needed: &Needed) -> Result<Step> {
        let (count, own) = (first.len(), plan.schema().columns().into_iter().map(|it| (it.name.clone(), it.into())));
        let needed = (0..count).chain(needed.iter().map(|column| column + count)).collect();
        self.computed_only(plan, first.into_iter().chain(own).collect(), &needed)
    }

    /// `plan`, with its columns in the types that other operators expect.
    fn output(&mut self, plan: &LogicalPlan, is_ordered: bool) -> Result<Step> {
        let columns = plan.schema().columns();
        if columns.is_empty() {
            return plan_err!("the query selects no column");
        }
        let input = self.step(plan, &(0..columns.len()).collect())?;
        let (mut fields, mut formulas) = (Vec::new(), Vec::new());
        for (column, field) in columns.into_iter().zip(input.schema().fields()) {
            let (name, kind) = (column.name.clone(), canonical::type_of(field.data_type()));
            let mut expr = Expr::Column(column);
            let as_it_is = kind == *field.data_type() && !kind.is_nested();
            if !as_it_is {
                expr = canonical::of(expr, field.data_type());
            }
            formulas.push(Some(Formula::new(rewrite::value(expr, plan.schema())?, kind.clone(), place(&name))));
            let nullable = field.is_nullable() || kind != *field.data_type();
            fields.push(Field::new(name, kind, nullable));
        }
        if let Some(last) = fields.last_mut().filter(|_| is_ordered) {
            *last = changes::sort_key_field().as_ref().clone();
        }
        Ok(Step::new(Schema::new(fields).into(), Action::Project { input: input.into(), formulas }))
    }

    /// `plan` as a step, in which the `needed` columns have their values.
    pub(crate) fn step(&mut self, plan: &LogicalPlan, needed: &Needed) -> Result<Step> {
        let outer = self.is_under_groups;
        self.is_under_groups |= matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_));
        let step = self.node(plan, needed);
        self.is_under_groups = outer;
        step
    }

    fn node(&mut self, plan: &LogicalPlan, needed: &Needed) -> Result<Step> {
        if let Some(step) = incremental::lower(self, plan, needed)? {
            return Ok(step);
        }
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan, needed),
            LogicalPlan::Join(join) => crate::join::lower(self, join, needed),
            LogicalPlan::SubqueryAlias(alias) => self.step(&alias.input, needed),
            LogicalPlan::Projection(projection) => {
                self.project(&projection.expr, plan.schema().as_arrow(), &projection.input, needed)
            }
            LogicalPlan::Filter(filter) => {
                let mut read = needed.clone();
                read.extend(columns_of(&filter.predicate, filter.input.schema())?);
                let stored = Stored::of([&filter.predicate], &filter.input, &mut read)?;
                self.last_rank = window::last_rank(filter);
                let mut input = self.step(&filter.input, &read)?;
                let condition = rewrite::condition(filter.predicate.clone(), filter.input.schema())?;
                let mut condition = Formula::new(condition, DataType::Boolean, "`where`".to_owned());
                let schema = only(input.schema(), needed);
                if let Some(stored) = stored {
                    input = stored.lower(self, input, [&mut condition])?;
                }
                Ok(Step::new(schema, Action::Filter { input: input.into(), condition }))
            }
            LogicalPlan::Aggregate(aggregate) => window::lower_aggregate(self, aggregate, needed),
            LogicalPlan::Window(over) => match running::Over::of(over).filter(|_| !window::closes(plan)) {
                Some(running) => running.lower(self, needed),
                None => window::lower_ranking(self, over, needed),
            },
            LogicalPlan::Unnest(unnest) => self.unnest(unnest, needed),
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.step(input, needed)).collect::<Result<Vec<_>>>()?;
                let fields = union.schema.fields().iter().enumerate().map(|(index, field)| {
                    let nullable = inputs.iter().any(|input| input.schema().field(index).is_nullable());
                    Field::new(field.name(), field.data_type().clone(), nullable)
                });
                Ok(Step::new(only(&Schema::new(fields.collect::<Vec<_>>()), needed), Action::Union { inputs }))
            }
            other => match (Windowed::of(other), Extension::of(other)) {
                (Some(windowed), _) => windowed.lower(self, needed),
                (_, Some(own)) => own.operator.lower(self, &own.inputs, needed),
                _ => plan_err!("this cannot run on a stream: {}", other.display()),
            },
        }
    }

    fn scan(&mut self, scan: &TableScan, needed: &Needed) -> Result<Step> {
        let Some(input) = Stream::of(scan) else {
            return plan_err!("a table is no stream");
        };
        self.reads.entry(input.port).or_default().extend(needed);
        Ok(Step::new(only(&input.schema, needed), Action::Scan { feed: Feed::Port(input.port) }))
    }

    fn project(&mut self, exprs: &[Expr], schema: &Schema, input: &LogicalPlan, needed: &Needed) -> Result<Step> {
        let from = input.schema();
        let mut read = Needed::new();
        for &index in needed {
            read.extend(columns_of(&exprs[index], from)?);
        }
        let stored = Stored::of(needed.iter().map(|index| &exprs[*index]), input, &mut read)?;
        let mut input = self.step(input, &read)?;
        let (mut fields, mut formulas) = (Vec::new(), Vec::new());
        for (index, (expr, field)) in exprs.iter().zip(schema.fields()).enumerate() {
            // Anything computed holds a null for a row that failed.
            let nullable = match expr.clone().unalias_nested().data {
                Expr::Column(column) => input.schema().field(from.index_of_column(&column)?).is_nullable(),
                _ => true,
            };
            fields.push(Field::new(field.name(), field.data_type().clone(), nullable));
            let value = needed.contains(&index).then(|| rewrite::value(expr.clone(), from)).transpose()?;
            formulas.push(value.map(|value| Formula::new(value, field.data_type().clone(), place(field.name()))));
        }
        if let Some(stored) = stored {
            input = stored.lower(self, input, formulas.iter_mut().flatten())?;
        }
        Ok(Step::new(only(&Schema::new(fields), needed), Action::Project { input: input.into(), formulas }))
    }

    fn unnest(&mut self, unnest: &Unnest, needed: &Needed) -> Result<Step> {
        let lists: Vec<usize> = unnest.list_type_columns.iter().map(|(index, _)| *index).collect();
        let sources = unnest.dependency_indices.clone();
        let read = needed.iter().map(|&index| sources[index]).chain(lists.iter().copied()).collect();
        let input = self.step(&unnest.input, &read)?;
        let fields = unnest.schema.fields().iter().zip(&sources).map(|(field, source)| {
            let nullable = lists.contains(source) || input.schema().field(*source).is_nullable();
            Field::new(field.name(), field.data_type().clone(), nullable)
        });
        let schema = only(&Schema::new(fields.collect::<Vec<_>>()), needed);
        Ok(Step::new(schema, Action::Unnest { input: input.into(), lists, sources }))
    }
}

pub(crate) fn columns_of(expr: &Expr, schema: &DFSchema) -> Result<Needed> {
    expr.column_refs().into_iter().map(|column| schema.index_of_column(column)).collect()
}

pub(crate) fn only(schema: &Schema, needed: &Needed) -> SchemaRef {
    pruned(schema, &needed.iter().copied().collect::<Vec<_>>())
}

/// What a row's error calls this column.
fn place(name: &str) -> String {
    match name.starts_with(UNNESTED) {
        true => "`unnest`".to_owned(),
        false => format!("column `{name}`"),
    }
}
