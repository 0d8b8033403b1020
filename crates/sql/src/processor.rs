//! The `sql` processor.

use datafusion_expr::LogicalPlan;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::{Operator, PlanError, Planning, ProcessorPlan};

use crate::function::user::Functions;
use crate::properties::Properties;
use crate::text::Text;
use crate::window::{self, Windowed};
use crate::{lower, plan};

/// Holds the syntax tree of the longest query, which can be as deep as it is long. Only touched pages take memory.
pub(crate) const PLANNING_STACK_BYTES: usize = 256 << 20;

/// Filters, reshapes, aggregates and joins rows with a query.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Sql {
    /// One `select`. The names after `from` are its inputs.
    pub query: String,
}

impl Sql {
    /// A processor that runs `query`.
    pub fn new(query: impl Into<String>) -> Self {
        Self { query: query.into() }
    }
}

impl Operator for Sql {
    const TYPE: &'static str = "sql";
    type Plan = ProcessorPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<ProcessorPlan, PlanError> {
        stacker::grow(PLANNING_STACK_BYTES, || compile(&self.query, cx)).map_err(|error| error.at("query"))
    }
}

fn compile(query: &str, cx: &mut Planning<'_>) -> Result<ProcessorPlan, PlanError> {
    let (mut text, query) = Text::parse(query)?;
    text.functions = Functions::new(cx.functions());
    let (definition, is_ordered) = (query.to_string(), plan::is_ordered(&query));
    let plan = plan::plan(&text, query, cx)?;
    let ttl = if Properties::of(&plan).is_updating || keeps_keys(&plan) { cx.state_ttl() } else { None };
    Ok(lower::lower(&plan, is_ordered, ttl)?.defined_by(definition).calls(text.functions.called()))
}

/// Whether a plan whose results are append-only has keys that the watermark may never free.
fn keeps_keys(plan: &LogicalPlan) -> bool {
    let is_running = matches!(plan, LogicalPlan::Window(_)) && !window::closes(plan);
    is_running || Windowed::of(plan).is_some_and(Windowed::counts_rows) || plan.inputs().into_iter().any(keeps_keys)
}
